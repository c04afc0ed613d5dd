//! Products in NVIDIA's cuBLAS, on CubeCL's buffers. Only cuBLAS uses an H100's fastest instructions.
//!
//! CubeCL does not lend out its stream, so cuBLAS has one of its own, and the two are put in order
//! around each product.

use std::sync::Arc;

use burn::tensor::DType;
use cubecl::cuda::CudaRuntime;
use cudarc::cublas::CudaBlas;
use cudarc::cublas::sys::{cublasComputeType_t, cublasGemmAlgo_t, cublasOperation_t, cudaDataType};
use cudarc::driver::{CudaContext, CudaEvent, CudaStream, sys};

use super::Product;
use super::gpu::{Buffer, rows, width};
use crate::{Error, Result};

type Matrix = Buffer<CudaRuntime>;

/// How the two streams are put in order.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Ordering {
    /// The card waits, for events on the whole context. Drivers have them from CUDA 12.5 on.
    Events,
    /// The host waits before and after each product, and the card idles meanwhile.
    Host,
}

pub(crate) struct Cublas {
    blas: CudaBlas,
    stream: Arc<CudaStream>,
    ordering: Ordering,
    before: CudaEvent,
    after: CudaEvent,
}

impl Cublas {
    pub fn new(card: usize, ordering: Ordering) -> Result<Self> {
        let context = CudaContext::new(card).map_err(Error::device)?;
        let stream = context.new_stream().map_err(Error::device)?;
        Ok(Self {
            blas: CudaBlas::new(stream.clone()).map_err(Error::device)?,
            stream,
            ordering,
            before: context.new_event(None).map_err(Error::device)?,
            after: context.new_event(None).map_err(Error::device)?,
        })
    }

    #[allow(unsafe_code)]
    fn enqueue(
        &self,
        input: &Matrix,
        weight: &Matrix,
        output: &Matrix,
    ) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        let address = |matrix: &Matrix| {
            let found = matrix.client.get_resource(matrix.handle.clone());
            found.map(|found| found.resource().ptr)
        };
        let format = |matrix: &Matrix| match matrix.dtype {
            DType::BF16 => cudaDataType::CUDA_R_16BF,
            _ => cudaDataType::CUDA_R_32F,
        };
        let (inputs, outputs) = (i32::try_from(width(weight))?, i32::try_from(rows(weight))?);
        let addresses = [address(input)?, address(weight)?, address(output)?];
        let context = self.stream.context();
        context.bind_to_thread()?;

        match self.ordering {
            Ordering::Events => {
                // SAFETY: the context and its event live as long as `self`.
                unsafe { sys::cuCtxRecordEvent(context.cu_ctx(), self.before.cu_event()) }
                    .result()?;
                self.stream.wait(&self.before)?;
            }
            Ordering::Host => context.synchronize()?,
        }
        // cuBLAS reads by column, so it sees each matrix transposed: outputᵀ = weight × inputᵀ.
        // SAFETY: the three buffers are contiguous and have these shapes and formats. If one is
        // freed at once, whatever reuses its memory waits for the product, as ordered below.
        unsafe {
            cudarc::cublas::result::gemm_ex(
                *self.blas.handle(),
                cublasOperation_t::CUBLAS_OP_T,
                cublasOperation_t::CUBLAS_OP_N,
                outputs,
                i32::try_from(rows(input))?,
                inputs,
                std::ptr::from_ref(&1.0f32).cast(),
                addresses[1] as _,
                format(weight),
                inputs,
                addresses[0] as _,
                format(input),
                inputs,
                std::ptr::from_ref(&0.0f32).cast(),
                addresses[2] as _,
                format(output),
                outputs,
                cublasComputeType_t::CUBLAS_COMPUTE_32F,
                cublasGemmAlgo_t::CUBLAS_GEMM_DEFAULT,
            )
        }?;
        match self.ordering {
            Ordering::Events => {
                self.after.record(&self.stream)?;
                // SAFETY: as for the event before.
                unsafe { sys::cuCtxWaitEvent(context.cu_ctx(), self.after.cu_event()) }.result()?;
            }
            Ordering::Host => self.stream.synchronize()?,
        }
        Ok(())
    }
}

impl Product<CudaRuntime> for Cublas {
    fn name(&self) -> &'static str {
        match self.ordering {
            Ordering::Events => "cuBLAS",
            Ordering::Host => "cuBLAS with waits on the host",
        }
    }

    fn has_own_stream(&self) -> bool {
        true
    }

    fn multiply(&self, input: &Matrix, weight: &Matrix, output: &Matrix) -> Result<()> {
        assert!(
            input.dtype == weight.dtype && width(input) == width(weight) && input.is_contiguous()
        );
        self.enqueue(input, weight, output).map_err(Error::device)
    }
}

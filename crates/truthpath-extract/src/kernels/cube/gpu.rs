//! Buffers on one GPU, and how kernels are given them.
//!
//! burn may leave gaps between a matrix's rows. The buffers made here have none, so a kernel needs
//! only their width, and a launch uploads no table of shapes and strides.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Context, Poll, Waker};

use burn::tensor::{DType, Int, Shape, Tensor, TensorData, TensorPrimitive};
use burn_cubecl::CubeRuntime;
use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::{ArrayArg, ComputeClient, CubeCount, CubeDim};
use cubecl::server::Handle;

use super::watch::OnThread;
use crate::kernels::Traffic;
use crate::pass::Later;
use crate::{Error, Result};

pub(crate) type CubeBackend<R> = burn_cubecl::CubeBackend<R, f32, i32, u32>;
pub(super) type Matrix<R> = Tensor<CubeBackend<R>, 2>;
pub(super) type Index<R> = Tensor<CubeBackend<R>, 1, Int>;
pub(crate) type Buffer<R> = CubeTensor<R>;

/// The units of a cube that works on one row.
pub(super) const UNITS: usize = 128;

pub(super) struct Gpu<R: CubeRuntime> {
    pub device: R::Device,
    client: ComputeClient<R>,
    launches: AtomicU64,
    pub thread: Arc<OnThread<R>>,
    copies: AtomicU64,
    /// How many of those copies to the host are known to have arrived.
    arrived: Arc<AtomicU64>,
    copied_bytes: AtomicU64,
}

impl<R: CubeRuntime> Gpu<R> {
    pub fn new(device: R::Device) -> Self {
        Self {
            client: R::client(&device),
            thread: Arc::new(OnThread {
                client: R::client(&device),
                waits: AtomicU64::new(0),
            }),
            device,
            launches: AtomicU64::new(0),
            copies: AtomicU64::new(0),
            arrived: Arc::default(),
            copied_bytes: AtomicU64::new(0),
        }
    }

    /// The client, for one launch.
    pub fn count_launch(&self) -> &ComputeClient<R> {
        self.launches.fetch_add(1, Ordering::Relaxed);
        &self.client
    }

    pub fn launches(&self) -> u64 {
        self.launches.load(Ordering::Relaxed)
    }

    pub fn empty(&self, rows: usize, width: usize, dtype: DType) -> Buffer<R> {
        let handle = self.client.empty(rows * width * dtype.size());
        self.wrap(handle, Shape::new([rows, width]), dtype)
    }

    pub fn upload(&self, data: TensorData) -> Buffer<R> {
        self.wrap(self.client.create(data.bytes), data.shape, data.dtype)
    }

    fn wrap(&self, handle: Handle, shape: Shape, dtype: DType) -> Buffer<R> {
        Buffer::new_contiguous(
            self.client.clone(),
            self.device.clone(),
            shape,
            handle,
            dtype,
        )
    }

    pub fn traffic(&self) -> Traffic {
        Traffic {
            waits: self.thread.waits.load(Ordering::Relaxed),
            bytes: self.copied_bytes.load(Ordering::Relaxed),
        }
    }

    /// Waits for the uploads, and frees their copies on the host. CubeCL keeps those for two flushes.
    pub fn finish_uploads(&self) -> Result<()> {
        self.client.flush().map_err(Error::device)?;
        cubecl::future::block_on(self.client.sync()).map_err(Error::device)?;
        self.client.flush().map_err(Error::device)
    }

    /// The copy is queued now, behind the kernels that fill the buffer. Copies arrive in order, so
    /// whoever asks for the last one first waits only once.
    pub fn download(&self, buffer: Buffer<R>) -> Later<TensorData> {
        let number = self.copies.fetch_add(1, Ordering::Relaxed) + 1;
        let bytes = buffer.meta.num_elements() * buffer.dtype.size();
        self.copied_bytes.fetch_add(bytes as u64, Ordering::Relaxed);
        let (thread, arrived) = (self.thread.clone(), self.arrived.clone());
        let (shape, dtype) = (buffer.meta.shape().clone(), buffer.dtype);
        let client = self.client.clone();
        // CubeCL's future borrows its client, so both live in this one. Its first poll only queues.
        let mut copy = Box::pin(async move {
            let copy = client.read_async(vec![buffer.handle]);
            let mut states = [Poll::Pending].into_iter();
            poll_fn(|_| states.next().unwrap_or(Poll::Ready(()))).await;
            copy.await
        });
        let _ = copy.as_mut().poll(&mut Context::from_waker(Waker::noop()));
        Box::new(move || {
            let is_awaited = arrived.fetch_max(number, Ordering::Relaxed) < number;
            thread.waits.fetch_add(is_awaited.into(), Ordering::Relaxed);
            let mut copied = cubecl::future::block_on(copy).map_err(Error::device)?;
            Ok(TensorData::from_bytes(copied.remove(0), shape, dtype))
        })
    }
}

pub(super) fn buffer<R: CubeRuntime, const D: usize>(
    tensor: Tensor<CubeBackend<R>, D>,
) -> Buffer<R> {
    tensor.into_primitive().tensor()
}

pub(super) fn matrix<R: CubeRuntime>(buffer: Buffer<R>) -> Matrix<R> {
    Tensor::from_primitive(TensorPrimitive::Float(buffer))
}

pub(super) fn rows<R: CubeRuntime>(matrix: &Buffer<R>) -> usize {
    matrix.meta.shape()[0]
}

pub(super) fn width<R: CubeRuntime>(matrix: &Buffer<R>) -> usize {
    matrix.meta.shape()[1]
}

pub(super) fn array<R: CubeRuntime>(buffer: &Buffer<R>) -> ArrayArg<R> {
    assert!(buffer.is_contiguous(), "a kernel was given rows with gaps");
    buffer.clone().into_array_arg()
}

pub(super) fn indices<R: CubeRuntime>(index: &Index<R>) -> ArrayArg<R> {
    array(&index.clone().into_primitive())
}

/// How many values one load fetches from runs of this length.
pub(super) fn lanes(length: usize) -> usize {
    1 << length.trailing_zeros().min(2)
}

/// One cube of [`UNITS`] for each row.
pub(super) fn by_row(rows: usize) -> (CubeCount, CubeDim) {
    (
        CubeCount::new_1d(rows as u32),
        CubeDim::new_1d(UNITS as u32),
    )
}

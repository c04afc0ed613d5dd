//! The ways to multiply matrices on a GPU, and the one that every GPU has: burn's own.

use burn::tensor::DType;
use burn_cubecl::CubeRuntime;
use burn_cubecl::ops::permute;
use cubecl::prelude::AddressType;
use cubek::matmul::definition::{
    AvailableVectorSizes, MatmulElems, MatmulGlobalElems, MatmulProblem, MatmulSetupError,
    TilingBlueprint,
};
use cubek::matmul::launch::{Strategy, launch_ref};
use cubek::matmul::routines::simple::SimpleAlgorithm;
use cubek::matmul::routines::simple_unit::SimpleUnitAlgorithm;
use cubek::matmul::routines::{BlueprintStrategy, Routine};
use cubek::std::InputBinding;
use cubek::std::cube_count::{GlobalOrder, HypercubeBlueprint};

use super::gpu::Buffer;
use crate::{Error, Result};

pub(crate) trait Product<R: CubeRuntime>: Send + Sync {
    /// What a notice calls it.
    fn name(&self) -> &'static str;

    /// Whether it runs beside CubeCL's stream, and so could fall out of order with the kernels.
    fn has_own_stream(&self) -> bool {
        false
    }

    /// `output = input × weightᵀ`, in order with the kernels before and after it. The input has the
    /// weights' format, and the output that or f32. It is called on the device's thread, where every
    /// earlier launch has reached the driver.
    fn multiply(&self, input: &Buffer<R>, weight: &Buffer<R>, output: &Buffer<R>) -> Result<()>;
}

/// burn's product. Left to itself it tiles each number of rows differently, and compiles a kernel for
/// each tiling. Here every batch gets the tiling of a full pass.
pub(crate) struct Burn {
    pub pass_rows: usize,
}

impl Burn {
    fn tiling<R: CubeRuntime, A: Routine<(), Blueprint = TilingBlueprint>>(
        &self,
        [input, weight, output]: [&Buffer<R>; 3],
        formats: &MatmulGlobalElems,
    ) -> Result<BlueprintStrategy<(), A>, MatmulSetupError> {
        // An odd number of rows makes the kernel look out for the last one.
        let full = |matrix: &Buffer<R>| [self.pass_rows | 1, matrix.meta.shape()[1]].into();
        let strides = |matrix: &Buffer<R>| matrix.meta.strides().clone();
        let problem = MatmulProblem::from_shapes_and_strides(
            full(input),
            weight.meta.shape().clone(),
            full(output),
            strides(input),
            strides(weight),
            strides(output),
            formats.clone(),
            AddressType::U32,
            None,
            None,
        )?;
        let sizes = [input, weight, output].map(Buffer::elem_size);
        let vectors =
            AvailableVectorSizes::from_type_sizes(&input.client, sizes[0], sizes[1], sizes[2])
                .filter_lhs_with_tensor(
                    &problem.lhs_strides,
                    &problem.lhs_shape,
                    problem.lhs_layout,
                )
                .filter_rhs_with_tensor(
                    &problem.rhs_strides,
                    &problem.rhs_shape,
                    problem.rhs_layout,
                )
                .filter_out_with_tensor(&problem.out_strides, &problem.out_shape)
                .pick_max()?;
        let settings = A::device_settings(&input.client, vectors);
        let inferred = A::expand_blueprint(&problem, &settings, &BlueprintStrategy::default())?;
        // The other orders of tiles have a variant for each remainder of the rows.
        let order = HypercubeBlueprint::builder().global_order(GlobalOrder::ColMajor);
        Ok(BlueprintStrategy::Forced(TilingBlueprint {
            hypercube_blueprint: order.build(),
            ..inferred.blueprint
        }))
    }
}

impl<R: CubeRuntime> Product<R> for Burn {
    fn name(&self) -> &'static str {
        "burn's product"
    }

    fn multiply(&self, input: &Buffer<R>, weight: &Buffer<R>, output: &Buffer<R>) -> Result<()> {
        let weight = permute(weight.clone(), &[1, 0]);
        let operands = [input, &weight, output];
        let formats = MatmulGlobalElems {
            lhs: input.dtype.into(),
            rhs: weight.dtype.into(),
            out: output.dtype.into(),
        };
        // Tensor cores would round f32 operands to TF32.
        let strategy = match input.dtype {
            DType::F32 => self
                .tiling::<R, SimpleUnitAlgorithm>(operands, &formats)
                .map(Strategy::SimpleUnit),
            _ => self
                .tiling::<R, SimpleAlgorithm>(operands, &formats)
                .map(Strategy::SimpleCyclicCmma),
        };
        let bound =
            |matrix: &Buffer<R>| InputBinding::new(matrix.clone().binding(), matrix.dtype.into());
        launch_ref(
            &strategy.map_err(Error::device)?,
            &input.client,
            bound(input),
            bound(&weight),
            output.clone().binding(),
            &mut MatmulElems::from_globals(&formats),
        )
        .map_err(Error::device)
    }
}

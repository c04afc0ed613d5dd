//! Picks the kernels for a plan's devices, and loads the decoder on them.

#[cfg(feature = "cuda")]
mod cuda;
mod rate;
#[cfg(any(feature = "cuda", feature = "wgpu"))]
mod verify;

use burn::backend::Autodiff;
use burn::tensor::backend::Backend;
use burn_flex::{Flex, FlexDevice};
use truthpath_model::Weights;

use crate::decoder::Decoder;
use crate::error::guarded;
use crate::kernels::{Host, IntegerSet, Kernels, Portable, Simd};
use crate::pass::Forward;
use crate::{Check, Device, Plan, Precision, Result};

/// Something to do with the kernels of a plan's devices, whichever type they have.
trait WithKernels: Send {
    type Output: Send;

    fn call<K: Kernels>(self, kernels: Vec<K>) -> Result<Self::Output>;
}

/// Also gives what the check of each GPU's kernels found.
fn dispatch<W: WithKernels>(plan: &Plan, work: W) -> Result<(W::Output, Vec<Check>)> {
    let indices = plan.shares().iter().map(|share| match share.device {
        Device::Cpu => 0,
        Device::Cuda(index) | Device::Wgpu(index) => index,
    });
    let footprint = &plan.footprint;
    guarded(|| match footprint.kind {
        _ if footprint.uses_simd() => {
            let integers = (footprint.precision == Precision::Int16).then(IntegerSet::new);
            call(
                work,
                indices.map(|_| Simd::new(pulp::Arch::new(), integers)),
            )
        }
        Device::Cpu if !footprint.gradients => {
            let kernels = |_| Portable::<Flex>::new(FlexDevice, footprint.precision);
            call(work, indices.map(kernels))
        }
        Device::Cpu => {
            differentiable::<Flex, W>(plan, work, indices.map(|_| FlexDevice), Host::Caller)
        }
        #[cfg(feature = "cuda")]
        Device::Cuda(_) if footprint.gradients => watched::<cubecl::cuda::CudaRuntime, W>(
            plan,
            work,
            indices.map(cuda::device).collect::<Result<_>>()?,
        ),
        #[cfg(feature = "cuda")]
        Device::Cuda(_) => checked(work, indices.map(|index| cuda::kernels(index, footprint))),
        #[cfg(feature = "wgpu")]
        Device::Wgpu(_) if footprint.gradients => {
            watched::<cubecl::wgpu::WgpuRuntime, W>(plan, work, indices.map(wgpu_device).collect())
        }
        #[cfg(feature = "wgpu")]
        Device::Wgpu(_) => checked(
            work,
            indices.map(|index| {
                let (device, products) = (wgpu_device(index), vec![verify::burn(footprint)]);
                let name = Device::Wgpu(index);
                verify::first_right::<cubecl::wgpu::WgpuRuntime>(name, device, products, footprint)
            }),
        ),
        #[cfg(not(all(feature = "cuda", feature = "wgpu")))]
        other => Err(crate::Error::Unavailable(format!(
            "this build cannot use {other}"
        ))),
    })
}

fn call<K: Kernels, W: WithKernels>(
    work: W,
    kernels: impl IntoIterator<Item = K>,
) -> Result<(W::Output, Vec<Check>)> {
    let kernels = kernels.into_iter().collect();
    Ok((work.call(kernels)?, Vec::new()))
}

#[cfg(any(feature = "cuda", feature = "wgpu"))]
fn checked<K: Kernels, W: WithKernels>(
    work: W,
    kernels: impl Iterator<Item = Result<(K, Check)>>,
) -> Result<(W::Output, Vec<Check>)> {
    let (kernels, checks): (Vec<K>, _) = kernels.collect::<Result<_>>()?;
    Ok((call(work, kernels)?.0, checks))
}

#[cfg(any(feature = "cuda", feature = "wgpu"))]
fn watched<R: burn_cubecl::CubeRuntime, W: WithKernels>(
    plan: &Plan,
    work: W,
    devices: Vec<R::Device>,
) -> Result<(W::Output, Vec<Check>)> {
    use crate::kernels::cube::{Afterwards, CubeBackend};
    let watcher = Afterwards::<R>(devices.iter().map(R::client).collect());
    let host = Host::Gpu(std::sync::Arc::new(watcher));
    differentiable::<CubeBackend<R>, W>(plan, work, devices.into_iter(), host)
}

fn differentiable<B: Backend, W: WithKernels>(
    plan: &Plan,
    work: W,
    devices: impl Iterator<Item = B::Device>,
    host: Host,
) -> Result<(W::Output, Vec<Check>)> {
    let kernels =
        |device| Portable::<Autodiff<B>>::differentiable(device, plan.precision(), host.clone());
    call(work, devices.map(kernels))
}

#[cfg(feature = "wgpu")]
pub(crate) fn wgpu_device(index: usize) -> cubecl::wgpu::WgpuDevice {
    match index {
        0 => cubecl::wgpu::WgpuDevice::DefaultDevice,
        _ => cubecl::wgpu::WgpuDevice::DiscreteGpu(index),
    }
}

struct Load<'a>(&'a Weights, &'a Plan);

impl WithKernels for Load<'_> {
    type Output = Box<dyn Forward>;

    fn call<K: Kernels>(self, kernels: Vec<K>) -> Result<Self::Output> {
        let Self(weights, plan) = self;
        let layers = plan.shares().iter().map(|share| share.layers.clone());
        let shares = kernels.into_iter().zip(layers).collect();
        Ok(Box::new(Decoder::load(weights, &plan.footprint, shares)?))
    }
}

pub(crate) fn load(weights: &Weights, plan: &Plan) -> Result<(Box<dyn Forward>, Vec<Check>)> {
    dispatch(plan, Load(weights, plan))
}

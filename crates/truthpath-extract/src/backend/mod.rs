//! The one place that names burn's back ends: finds devices and picks their kernels.

#[cfg(feature = "cuda")]
mod cuda;
mod rate;
#[cfg(feature = "wgpu")]
mod wgpu;

use std::panic::{AssertUnwindSafe, catch_unwind};

use burn_autodiff::Autodiff;
use burn_flex::{Flex, FlexDevice};
use burn_tensor::backend::Backend;
use truthpath_model::Weights;

use crate::decoder::Decoder;
use crate::kernels::{Kernels, Portable, Simd};
use crate::pass::Forward;
use crate::plan::Room;
use crate::{Device, Devices, Error, Plan, Result};

/// One thing that a device needs, and whether it is there.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Check {
    /// What was looked for.
    pub name: &'static str,
    /// What was found.
    pub found: String,
    /// What to do, if the check failed.
    pub remedy: Option<String>,
}

impl Check {
    fn passed(name: &'static str, found: impl Into<String>) -> Self {
        Self {
            name,
            found: found.into(),
            remedy: None,
        }
    }

    fn failed(name: &'static str, found: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self {
            name,
            found: found.into(),
            remedy: Some(remedy.into()),
        }
    }

    #[cfg(not(all(feature = "cuda", feature = "wgpu")))]
    fn unbuilt(feature: &str) -> Self {
        let remedy = format!("build with `--features {feature}`, or use --device cpu");
        Self::failed(
            "build",
            format!("this build has no {feature} support"),
            remedy,
        )
    }
}

/// What looking for some devices found.
#[derive(Default)]
struct Survey {
    checks: Vec<Check>,
    rooms: Vec<Room>,
}

impl Devices {
    /// Looks for all that these devices need, such as a driver, without computing on them.
    pub fn checks(&self) -> Vec<Check> {
        survey(self).checks
    }
}

impl Device {
    /// The bytes that are free now, where the back end can tell. For the CPU that is main memory,
    /// within a container's limit.
    pub fn free_memory(self) -> Option<u64> {
        survey(&Devices::List(vec![self])).rooms.first()?.1
    }
}

/// The devices that may be used, or the first reason why they cannot.
pub(crate) fn rooms(devices: &Devices) -> Result<Vec<Room>> {
    let Survey { checks, rooms } = survey(devices);
    match checks
        .into_iter()
        .find_map(|check| Some((check.found, check.remedy?)))
    {
        Some((found, remedy)) => Err(Error::Unavailable(format!("{found}; {remedy}"))),
        None => Ok(rooms),
    }
}

/// Gradients cross between CUDA cards by NCCL. Without it CubeCL does not fail: the next card reads
/// whatever its buffer held.
pub(crate) fn check_transfers(plan: &Plan) -> Result<()> {
    #[cfg(feature = "cuda")]
    let has_nccl = || cuda::loads(cuda::Library::Nccl);
    #[cfg(not(feature = "cuda"))]
    let has_nccl = || false;
    let between_cards = matches!(plan.footprint.kind, Device::Cuda(_)) && plan.shares().len() > 1;
    if plan.footprint.gradients && between_cards && !has_nccl() {
        return Err(Error::DoesNotFit(
            "gradients over several cards need NCCL; install libnccl and add it to LD_LIBRARY_PATH"
                .into(),
        ));
    }
    Ok(())
}

fn survey(devices: &Devices) -> Survey {
    match devices {
        // A card with a broken toolkit is reported, not passed over for a run that takes days.
        Devices::Auto => Some(cuda_survey(None))
            .filter(|s| !s.rooms.is_empty())
            .unwrap_or_else(cpu_survey),
        Devices::Cuda => cuda_survey(None),
        Devices::List(list) => {
            let mut all = Survey::default();
            for device in list {
                let Survey { mut checks, rooms } = match *device {
                    Device::Cpu => cpu_survey(),
                    Device::Cuda(index) => cuda_survey(Some(index)),
                    Device::Wgpu(index) => wgpu_survey(index),
                };
                checks.retain(|check| !all.checks.contains(check));
                all.checks.extend(checks);
                // A device that is listed twice has half its memory for each share.
                let uses = list.iter().filter(|other| *other == device).count() as u64;
                all.rooms.extend(
                    rooms
                        .iter()
                        .map(|&(device, free)| (device, free.map(|f| f / uses))),
                );
            }
            all
        }
    }
}

fn free_host_memory() -> Option<u64> {
    let mut system = sysinfo::System::new().ok()?;
    system.refresh_memory();
    // A container's page cache counts as used, but is given back on demand.
    let limit = system
        .cgroup_limits()
        .map_or(u64::MAX, |c| c.total_memory.saturating_sub(c.rss));
    Some(system.available_memory().min(limit)).filter(|&free| free > 0)
}

fn cpu_survey() -> Survey {
    let free = free_host_memory();
    let found = format!(
        "{} threads, {}-bit vectors, {:.1} GB of memory free",
        rayon::current_num_threads(),
        32 * Simd::new(pulp::Arch::new()).lanes(),
        free.unwrap_or(0) as f64 / 1e9
    );
    Survey {
        checks: vec![Check::passed("processor", found)],
        rooms: vec![(Device::Cpu, free)],
    }
}

#[cfg(feature = "cuda")]
use cuda::survey as cuda_survey;
#[cfg(feature = "wgpu")]
use wgpu::survey as wgpu_survey;

#[cfg(not(feature = "cuda"))]
fn cuda_survey(_: Option<usize>) -> Survey {
    Survey {
        checks: vec![Check::unbuilt("cuda")],
        rooms: Vec::new(),
    }
}

#[cfg(not(feature = "wgpu"))]
fn wgpu_survey(_: usize) -> Survey {
    Survey {
        checks: vec![Check::unbuilt("wgpu")],
        rooms: Vec::new(),
    }
}

/// Something to do with the kernels of a plan's devices, whichever type they have.
trait WithKernels {
    type Output;

    fn call<K: Kernels>(self, kernels: Vec<K>) -> Result<Self::Output>;
}

fn dispatch<W: WithKernels>(plan: &Plan, work: W) -> Result<W::Output> {
    guarded(|| match plan.footprint.kind {
        _ if plan.footprint.uses_simd() => work.call(
            plan.shares()
                .iter()
                .map(|_| Simd::new(pulp::Arch::new()))
                .collect(),
        ),
        Device::Cpu => portable::<Flex, W>(plan, work, |_| FlexDevice),
        #[cfg(feature = "cuda")]
        Device::Cuda(_) => portable::<burn_cuda::Cuda, W>(plan, work, cuda::device),
        #[cfg(feature = "wgpu")]
        Device::Wgpu(_) => portable::<burn_wgpu::Wgpu, W>(plan, work, wgpu::device),
        #[cfg(not(all(feature = "cuda", feature = "wgpu")))]
        other => Err(Error::Unavailable(format!("this build cannot use {other}"))),
    })
}

fn portable<B: Backend, W: WithKernels>(
    plan: &Plan,
    work: W,
    device: fn(usize) -> B::Device,
) -> Result<W::Output> {
    let devices = plan.shares().iter().map(|share| match share.device {
        Device::Cpu => device(0),
        Device::Cuda(index) | Device::Wgpu(index) => device(index),
    });
    let precision = plan.precision();
    if plan.footprint.gradients {
        work.call(
            devices
                .map(|d| Portable::<Autodiff<B>>::differentiable(d, precision))
                .collect(),
        )
    } else {
        work.call(devices.map(|d| Portable::<B>::new(d, precision)).collect())
    }
}

struct Load<'a>(&'a Weights, &'a Plan);

impl WithKernels for Load<'_> {
    type Output = Box<dyn Forward>;

    fn call<K: Kernels>(self, kernels: Vec<K>) -> Result<Self::Output> {
        Ok(Box::new(Decoder::load(self.0, self.1, kernels)?))
    }
}

pub(crate) fn load(weights: &Weights, plan: &Plan) -> Result<Box<dyn Forward>> {
    dispatch(plan, Load(weights, plan))
}

pub(crate) fn matmul_rate(plan: &Plan) -> Result<f64> {
    dispatch(plan, rate::Measure(plan))
}

/// burn reports a device's failures, running out of memory among them, by panicking.
pub(crate) fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        Err(Error::device(
            text.or(panic.downcast_ref::<&str>().copied())
                .unwrap_or("no reason given"),
        ))
    })
}

//! Finds devices, their free memory and the libraries that they need, without loading a model.

#[cfg(feature = "cuda")]
pub(crate) mod cuda;
#[cfg(feature = "wgpu")]
mod wgpu;

use sysinfo::{Process, ProcessRefreshKind, ProcessesToUpdate};

use crate::kernels::Simd;
use crate::{Device, Devices, Error, Result};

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
    pub(crate) fn passed(name: &'static str, found: impl Into<String>) -> Self {
        Self {
            name,
            found: found.into(),
            remedy: None,
        }
    }

    pub(crate) fn failed(
        name: &'static str,
        found: impl Into<String>,
        remedy: impl Into<String>,
    ) -> Self {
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

/// A device that can be used.
#[derive(Clone, Debug)]
pub(crate) struct Available {
    pub device: Device,
    /// Where the back end can tell.
    pub free_bytes: Option<u64>,
    /// A CUDA card's whole memory, and otherwise 0.
    pub card_bytes: u64,
    /// Cards of one name compute the same bits.
    pub name: String,
    pub has_bf16: bool,
}

/// What looking for some devices found.
#[derive(Default)]
struct Survey {
    checks: Vec<Check>,
    available: Vec<Available>,
}

impl Devices {
    /// Looks for all that these devices need, such as a driver, without computing on them.
    pub fn checks(&self) -> Vec<Check> {
        survey(self).checks
    }
}

impl Device {
    /// The bytes that are free now, where the back end can tell. For the CPU that is main memory,
    /// within the limit of a container or a Slurm job.
    pub fn free_memory(self) -> Option<u64> {
        let survey = survey(&Devices::List(vec![self]));
        survey.available.first()?.free_bytes
    }
}

/// The devices that may be used, or the first reason why they cannot.
pub(crate) fn available(devices: &Devices) -> Result<Vec<Available>> {
    let Survey { checks, available } = survey(devices);
    match checks
        .into_iter()
        .find_map(|check| Some((check.found, check.remedy?)))
    {
        Some((found, remedy)) => Err(Error::Unavailable(format!("{found}; {remedy}"))),
        None => Ok(available),
    }
}

/// A card that was opened to be surveyed stays open, since opening it again takes long. That costs
/// some of its memory.
pub(crate) fn close_all_but(_used: &[Device]) {
    #[cfg(feature = "cuda")]
    cuda::open_cards().retain(|card| _used.contains(&Device::Cuda(card.ordinal())));
}

/// Gradients cross between CUDA cards by NCCL. Without it CubeCL does not fail: the next card reads
/// whatever its buffer held.
pub(crate) fn require_nccl() -> Result<()> {
    #[cfg(feature = "cuda")]
    if cuda::Library::Nccl.loads() {
        return Ok(());
    }
    Err(Error::DoesNotFit(
        "gradients over several cards need NCCL; install libnccl and add it to LD_LIBRARY_PATH"
            .into(),
    ))
}

fn survey(devices: &Devices) -> Survey {
    match devices {
        // A card with a broken toolkit is reported, not passed over for a run that takes days.
        Devices::Auto => Some(cuda_survey(None))
            .filter(|s| !s.available.is_empty())
            .unwrap_or_else(cpu_survey),
        Devices::Cuda => cuda_survey(None),
        Devices::List(list) => {
            let mut all = Survey::default();
            for device in list {
                let Survey {
                    mut checks,
                    available,
                } = match *device {
                    Device::Cpu => cpu_survey(),
                    Device::Cuda(index) => cuda_survey(Some(index)),
                    Device::Wgpu(index) => wgpu_survey(index),
                };
                checks.retain(|check| !all.checks.contains(check));
                all.checks.extend(checks);
                // A device that is listed twice has half its memory for each share.
                let uses = list.iter().filter(|other| *other == device).count() as u64;
                all.available
                    .extend(available.into_iter().map(|one| Available {
                        free_bytes: one.free_bytes.map(|free| free / uses),
                        ..one
                    }));
            }
            all
        }
    }
}

fn free_host_memory() -> Option<u64> {
    let mut system = sysinfo::System::new().ok()?;
    system.refresh_memory();
    let own = sysinfo::get_current_pid().ok()?;
    let (only, nothing) = (
        ProcessesToUpdate::Some(&[own]),
        ProcessRefreshKind::nothing(),
    );
    system.refresh_processes_specifics(only, false, nothing.without_tasks());
    // Slurm limits our own control group, and a container the root of those that we see.
    let groups = [
        system.process(own).and_then(Process::cgroup_limits),
        system.cgroup_limits(),
    ];
    // Their page cache counts as used, but is given back on demand.
    let left = groups
        .into_iter()
        .flatten()
        .map(|c| c.total_memory.saturating_sub(c.rss));
    let limit = left.min().unwrap_or(u64::MAX);
    Some(system.available_memory().min(limit)).filter(|&free| free > 0)
}

fn cpu_survey() -> Survey {
    let free = free_host_memory();
    let found = format!(
        "{} threads, {}-bit vectors, {:.1} GB of memory free",
        rayon::current_num_threads(),
        32 * Simd::new(pulp::Arch::new(), None).lanes(),
        free.unwrap_or(0) as f64 / 1e9
    );
    Survey {
        checks: vec![Check::passed("processor", found)],
        available: vec![Available {
            device: Device::Cpu,
            free_bytes: free,
            card_bytes: 0,
            name: String::new(),
            has_bf16: true,
        }],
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
        available: Vec::new(),
    }
}

#[cfg(not(feature = "wgpu"))]
fn wgpu_survey(_: usize) -> Survey {
    Survey {
        checks: vec![Check::unbuilt("wgpu")],
        available: Vec::new(),
    }
}

//! Finds CUDA's driver, libraries and cards. CubeCL panics on a background thread when something is
//! missing, so all is looked for first.

mod toolkit;

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use cudarc::driver::sys::CUdevice_attribute;
use cudarc::driver::{CudaContext, DriverError, result};

use super::{Available, Check, Survey};
use crate::Device;

/// The first compute capability whose tensor cores have bf16: that of the A100.
const BF16_CAPABILITY: Version = Version(8, 0);

#[derive(Clone, Copy)]
pub(crate) enum Library {
    Driver,
    Compiler,
    Cublas,
    Nccl,
}

impl Library {
    #[allow(unsafe_code)]
    pub fn loads(self) -> bool {
        // SAFETY: these map NVIDIA's shared libraries and run their initialisers, as any CUDA call
        // would. The safe calls panic where a library is absent.
        unsafe {
            match self {
                Self::Driver => cudarc::driver::sys::is_culib_present(),
                Self::Compiler => cudarc::nvrtc::sys::is_culib_present(),
                Self::Cublas => cudarc::cublas::sys::is_culib_present(),
                Self::Nccl => cudarc::nccl::sys::is_culib_present(),
            }
        }
    }
}

/// A version of CUDA, or a card's compute capability.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Version(pub i32, pub i32);

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}

/// The newest CUDA that the driver runs. The driver must load.
#[allow(unsafe_code)]
pub(crate) fn driver_version() -> Version {
    let mut number = 0;
    // SAFETY: it only writes the number.
    unsafe { cudarc::driver::sys::cuDriverGetVersion(&raw mut number) };
    Version(number / 1000, number % 1000 / 10)
}

/// NVRTC must load.
#[allow(unsafe_code)]
pub(crate) fn compiler_version() -> Version {
    let (mut major, mut minor) = (0, 0);
    // SAFETY: it only writes the two numbers.
    unsafe { cudarc::nvrtc::sys::nvrtcVersion(&raw mut major, &raw mut minor) };
    Version(major, minor)
}

/// The compute capability, if all visible cards have the same.
pub(crate) fn common_capability() -> Option<Version> {
    let cards = 0..CudaContext::device_count().ok()? as usize;
    let mut each = cards.map(|index| capability(index).ok());
    let first = each.next()??;
    each.all(|other| other == Some(first)).then_some(first)
}

/// It needs no context, and so works on a card that another process holds.
#[allow(unsafe_code)]
fn capability(index: usize) -> Result<Version, DriverError> {
    let device = result::device::get(index as i32)?;
    // SAFETY: the driver has just given this device.
    let attribute = |name| unsafe { result::device::get_attribute(device, name) };
    Ok(Version(
        attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
        attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
    ))
}

pub(super) fn open_cards() -> MutexGuard<'static, Vec<Arc<CudaContext>>> {
    static OPEN: Mutex<Vec<Arc<CudaContext>>> = Mutex::new(Vec::new());
    OPEN.lock().unwrap_or_else(PoisonError::into_inner)
}

fn open(index: usize) -> Result<Arc<CudaContext>, DriverError> {
    let mut cards = open_cards();
    if let Some(card) = cards.iter().find(|card| card.ordinal() == index) {
        return card.bind_to_thread().map(|()| card.clone());
    }
    CudaContext::new(index).inspect(|card| cards.push(card.clone()))
}

/// Surveys one card, or all of them.
pub(super) fn survey(only: Option<usize>) -> Survey {
    let (driver, count) = driver();
    let mut checks = vec![driver];
    checks.extend(toolkit::checks((count > 0).then(driver_version)));
    let can_compile = checks.iter().all(|check| check.remedy.is_none());
    let mut survey = Survey {
        checks,
        available: Vec::new(),
    };

    if let Some(index) = only.filter(|&index| count > 0 && index >= count) {
        let remedy = format!("choose from cuda:0 to cuda:{}", count - 1);
        let found = format!("there is no cuda:{index}");
        survey.checks.push(Check::failed("card", found, remedy));
    }
    for index in (0..count).filter(|&index| only.is_none_or(|only| only == index)) {
        if let Err(error) = add_card(&mut survey, index, can_compile) {
            survey.checks.push(Check::failed(
                "card",
                format!("cuda:{index} cannot be opened ({:?})", error.0),
                "see with `nvidia-smi` what holds it, or hide it with CUDA_VISIBLE_DEVICES",
            ));
        }
    }
    survey
}

/// With the number of cards.
fn driver() -> (Check, usize) {
    let found = match Library::Driver.loads().then(CudaContext::device_count) {
        Some(Ok(count)) if count > 0 => {
            let found = format!("{count} CUDA card(s), for CUDA up to {}", driver_version());
            return (Check::passed("driver", found), count as usize);
        }
        None => "no NVIDIA driver was found".to_owned(),
        Some(Ok(_)) => "the NVIDIA driver shows no card".to_owned(),
        Some(Err(error)) => format!("the NVIDIA driver does not start ({:?})", error.0),
    };
    let remedy = "install the driver until `nvidia-smi` lists a card, or use --device cpu";
    (Check::failed("driver", found, remedy), 0)
}

fn add_card(survey: &mut Survey, index: usize, can_compile: bool) -> Result<(), DriverError> {
    let context = open(index)?;
    let (name, capability) = (context.name()?, capability(index)?);
    let ((free, total), has_bf16) = (context.mem_get_info()?, capability >= BF16_CAPABILITY);
    let found = format!(
        "cuda:{index} is {name}, of compute capability {capability}, with {:.1} GB free{}",
        free as f64 / 1e9,
        if has_bf16 {
            ""
        } else {
            "; it has no bf16, so it computes in f32"
        }
    );
    survey.checks.push(Check::passed("card", found));
    let compiled = can_compile.then(|| toolkit::trial_kernel(&context, capability));
    survey
        .checks
        .extend(compiled.filter(|check| !survey.checks.contains(check)));
    survey.available.push(Available {
        device: Device::Cuda(index),
        free_bytes: Some(free as u64),
        card_bytes: total as u64,
        name,
        has_bf16,
    });
    Ok(())
}

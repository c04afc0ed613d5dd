//! Finds CUDA's driver, compiler, headers and cards. CubeCL panics on a background thread when one
//! is missing, so all are looked for first.

use std::sync::Arc;

use burn_cuda::CudaDevice;
use cubecl::config::{CubeClRuntimeConfig, RuntimeConfig};
use cudarc::driver::{CudaContext, DriverError};

use super::{Check, Survey};
use crate::Device;

pub(super) enum Library {
    Driver,
    Compiler,
    Nccl,
}

#[allow(unsafe_code)]
pub(super) fn loads(library: Library) -> bool {
    // SAFETY: these map NVIDIA's shared libraries and run their initialisers, as any CUDA call
    // would. The safe calls panic where a library is absent.
    unsafe {
        match library {
            Library::Driver => cudarc::driver::sys::is_culib_present(),
            Library::Compiler => cudarc::nvrtc::sys::is_culib_present(),
            Library::Nccl => cudarc::nccl::sys::is_culib_present(),
        }
    }
}

/// Surveys one card, or all of them.
pub(super) fn survey(only: Option<usize>) -> Survey {
    let mut survey = Survey::default();
    let (has_driver, has_compiler) = (loads(Library::Driver), loads(Library::Compiler));
    let count = match has_driver.then(CudaContext::device_count) {
        Some(Ok(count)) if count > 0 => {
            survey
                .checks
                .push(Check::passed("driver", format!("{count} CUDA card(s)")));
            count as usize
        }
        found => {
            let found = match found {
                None => "no NVIDIA driver was found".to_owned(),
                Some(Ok(_)) => "the NVIDIA driver shows no card".to_owned(),
                Some(Err(error)) => format!("the NVIDIA driver does not start ({:?})", error.0),
            };
            let remedy = "install the driver until `nvidia-smi` lists a card, or use --device cpu";
            survey.checks.push(Check::failed("driver", found, remedy));
            0
        }
    };
    survey.checks.push(if has_compiler {
        Check::passed("NVRTC", "the run-time compiler loads")
    } else {
        let remedy = "install the CUDA toolkit and add its lib64 folder to LD_LIBRARY_PATH";
        Check::failed(
            "NVRTC",
            "CUDA's run-time compiler (libnvrtc) was not found",
            remedy,
        )
    });
    let include = cubecl::cuda::install::cuda_path().map(|path| path.join("include"));
    survey.checks.push(
        match include.filter(|path| path.join("cuda_runtime.h").is_file()) {
            Some(path) => Check::passed("headers", path.display().to_string()),
            None => {
                let remedy =
                    "set CUDA_PATH to the toolkit's folder, which holds include/cuda_runtime.h";
                Check::failed(
                    "headers",
                    "the CUDA toolkit's headers were not found",
                    remedy,
                )
            }
        },
    );

    if let Some(index) = only.filter(|&index| count > 0 && index >= count) {
        let remedy = format!("choose from cuda:0 to cuda:{}", count - 1);
        survey.checks.push(Check::failed(
            "card",
            format!("there is no cuda:{index}"),
            remedy,
        ));
    }
    for index in (0..count).filter(|&index| only.is_none_or(|only| only == index)) {
        match describe(index) {
            Ok((name, free)) => {
                let found = format!("cuda:{index} is {name}, {:.1} GB free", free as f64 / 1e9);
                survey.checks.push(Check::passed("card", found));
                survey.rooms.push((Device::Cuda(index), Some(free)));
            }
            Err(error) => survey.checks.push(Check::failed(
                "card",
                format!("cuda:{index} cannot be opened ({:?})", error.0),
                "see with `nvidia-smi` what holds it, or hide it with CUDA_VISIBLE_DEVICES",
            )),
        }
    }
    survey
}

fn describe(index: usize) -> Result<(String, u64), DriverError> {
    let context = CudaContext::new(index)?;
    Ok((context.name()?, context.mem_get_info()?.0 as u64))
}

pub(super) fn device(index: usize) -> CudaDevice {
    keep_compiled_kernels();
    CudaDevice::new(index)
}

/// CubeCL keeps tuning results between runs, but compiled kernels only when asked. A user's own
/// `cubecl.toml`, or a configuration that the program has already set, comes first.
fn keep_compiled_kernels() {
    CubeClRuntimeConfig::storage()
        .lock()
        .get_or_insert_with(|| {
            let mut config = CubeClRuntimeConfig::from_current_dir().override_from_env();
            config
                .compilation
                .cache
                .get_or_insert_with(|| config.autotune.cache.clone());
            Arc::new(config)
        });
}

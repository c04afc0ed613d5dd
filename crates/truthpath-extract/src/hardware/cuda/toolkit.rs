//! Whether the CUDA toolkit can compile our kernels, and the driver load them.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use cudarc::driver::CudaContext;
use cudarc::nvrtc::{CompileError, CompileOptions, compile_ptx_with_opts};

use super::{Check, Library, Version, compiler_version};

/// It includes what our kernels and burn's include.
const TRIAL_KERNEL: &str = "#include <cuda_runtime.h>
#include <cuda_bf16.h>
#include <mma.h>
#include <cooperative_groups.h>
#include <cuda/barrier>
extern \"C\" __global__ void trial(float* x) { *x = 1; }";

/// The compiler and the headers. `driver` is the newest CUDA that the driver runs, if there is one.
pub(super) fn checks(driver: Option<Version>) -> [Check; 2] {
    let compiler = match Library::Compiler.loads().then(compiler_version) {
        None => Check::failed(
            "NVRTC",
            "CUDA's run-time compiler (libnvrtc) was not found",
            "install the CUDA toolkit, 12 or 13, and add the folder of libnvrtc to LD_LIBRARY_PATH",
        ),
        Some(version) => compiler_check(version, driver),
    };
    let headers = match headers() {
        Some(folder) => Check::passed("headers", folder.display().to_string()),
        None => Check::failed(
            "headers",
            "the CUDA toolkit's headers were not found",
            match toolkit_elsewhere() {
                Some(toolkit) => format!("set CUDA_PATH={}", toolkit.display()),
                None => "set CUDA_PATH to the toolkit's folder, which holds include/cuda_runtime.h"
                    .into(),
            },
        ),
    };
    [compiler, headers]
}

fn compiler_check(version: Version, driver: Option<Version>) -> Check {
    let found = format!("the run-time compiler is of CUDA {version}");
    match driver {
        _ if version < Version(12, 0) => Check::failed("NVRTC", found, "install CUDA 12 or 13"),
        // A driver refuses the PTX of any later toolkit, even of the same major version.
        Some(driver) if driver < version => Check::failed(
            "NVRTC",
            format!("{found}, which is newer than the driver's {driver}"),
            format!("update the driver, or use a toolkit of CUDA {driver} or older"),
        ),
        _ => Check::passed("NVRTC", found),
    }
}

fn has_headers(toolkit: &Path) -> bool {
    toolkit.join("include/cuda_runtime.h").is_file()
}

/// The folder in which CubeCL looks, if the headers are there.
fn headers() -> Option<PathBuf> {
    let toolkit = cubecl::cuda::install::cuda_path().filter(|toolkit| has_headers(toolkit))?;
    Some(toolkit.join("include"))
}

/// A toolkit that CubeCL would find if `CUDA_PATH` named it. Conda keeps one under `targets`.
fn toolkit_elsewhere() -> Option<PathBuf> {
    let roots = ["CUDA_PATH", "CUDA_HOME", "CONDA_PREFIX"].map(env::var_os);
    let inside = |root: PathBuf| {
        [
            root.join("targets/x86_64-linux"),
            root.join("targets/sbsa-linux"),
            root,
        ]
    };
    let mut folders = roots
        .into_iter()
        .flatten()
        .map(PathBuf::from)
        .flat_map(inside);
    folders.find(|folder| has_headers(folder))
}

/// Compiles a kernel as CubeCL would, and loads it. That takes a second or two, so it is done once
/// for each kind of card.
pub(super) fn trial_kernel(context: &Arc<CudaContext>, capability: Version) -> Check {
    static DONE: Mutex<BTreeMap<Version, Check>> = Mutex::new(BTreeMap::new());
    let mut done = DONE.lock().unwrap_or_else(PoisonError::into_inner);
    let check =
        done.entry(capability)
            .or_insert_with(|| match compile_and_load(context, capability) {
                Ok(()) => Check::passed(
                    "kernel",
                    format!("one compiles and loads for compute capability {capability}"),
                ),
                Err((found, remedy)) => Check::failed("kernel", found, remedy),
            });
    check.clone()
}

fn compile_and_load(
    context: &Arc<CudaContext>,
    capability: Version,
) -> Result<(), (String, &'static str)> {
    let (Version(major, minor), include) = (capability, headers().unwrap_or_default());
    let suffix = if major >= 9 { "a" } else { "" };
    let options = CompileOptions {
        options: vec![format!("--gpu-architecture=sm_{major}{minor}{suffix}")],
        include_paths: [include.join("cccl"), include]
            .map(|path| path.display().to_string())
            .into(),
        ..CompileOptions::default()
    };
    let ptx = compile_ptx_with_opts(TRIAL_KERNEL, options).map_err(|error| {
        let log = match &error {
            CompileError::CompileError { log, .. } => log.to_string_lossy().into_owned(),
            other => other.to_string(),
        };
        let cause = log.lines().find(|line| line.contains("error")).unwrap_or(&log).trim();
        let remedy = if cause.contains("--gpu-architecture") {
            "use a toolkit that knows this card: CUDA 12 for a V100, and 12.8 or later for Blackwell"
        } else if cause.contains("open source file") {
            "install the whole toolkit; from pip, add nvidia-cuda-crt and nvidia-cuda-cccl"
        } else {
            "point CUDA_PATH and LD_LIBRARY_PATH at one and the same toolkit"
        };
        (format!("none compiles for compute capability {capability} ({cause})"), remedy)
    })?;
    let loaded = context.load_module(ptx).map(drop);
    loaded.map_err(|error| {
        (
            format!("the driver cannot load one ({:?})", error.0),
            "update the driver",
        )
    })
}

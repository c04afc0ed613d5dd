//! Names for devices and number formats.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::parse_choice;
use crate::{Error, Result};

/// One device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Device {
    /// The processor, on all of rayon's threads.
    Cpu,
    /// An NVIDIA card, by index. Needs the `cuda` feature.
    Cuda(usize),
    /// A Vulkan, Metal or DirectX adapter: 0 is the system's default, others count discrete cards.
    /// Needs the `wgpu` feature.
    Wgpu(usize),
}

/// Where to run. Parses from `auto`, `cpu`, `cuda`, `wgpu` or a list such as `cuda:0,cuda:1`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Devices {
    /// CUDA if this build has it and a card is there, else the CPU.
    #[default]
    Auto,
    /// As few CUDA cards as the model needs.
    Cuda,
    /// These devices, all of one kind, each with a run of consecutive layers.
    List(Vec<Device>),
}

/// The number format of weights and matrix products. Norms, softmax, rotary angles and the
/// residual stream are always f32.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Precision {
    /// The engine's default on the CPU and on wgpu.
    F32,
    /// The default on CUDA.
    Bf16,
    /// Products in 16-bit integers, with a scale for every 256 values; all else is f32. Only on the
    /// CPU, where gradients still take f32. Activations differ from f32's by about 0.1%.
    Int16,
}

impl Precision {
    /// The size of an activation.
    pub(crate) fn bytes(self) -> u64 {
        match self {
            Self::F32 | Self::Int16 => 4,
            Self::Bf16 => 2,
        }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cpu => f.write_str("cpu"),
            Self::Cuda(index) => write!(f, "cuda:{index}"),
            Self::Wgpu(index) => write!(f, "wgpu:{index}"),
        }
    }
}

impl FromStr for Device {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (kind, index) = text.trim().split_once(':').unwrap_or((text.trim(), "0"));
        match (kind, index.parse::<u16>().map(usize::from)) {
            ("cpu", Ok(0)) => Ok(Self::Cpu),
            ("cuda", Ok(index)) => Ok(Self::Cuda(index)),
            ("wgpu", Ok(index)) => Ok(Self::Wgpu(index)),
            _ => Err(Error::Setting(format!(
                "unknown device {text:?}; use auto, cpu, cuda, wgpu or a list such as cuda:0,cuda:1"
            ))),
        }
    }
}

impl fmt::Display for Devices {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => f.write_str("auto"),
            Self::Cuda => f.write_str("cuda"),
            Self::List(devices) => {
                let names: Vec<String> = devices.iter().map(Device::to_string).collect();
                f.write_str(&names.join(","))
            }
        }
    }
}

impl FromStr for Devices {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "auto" => Ok(Self::Auto),
            "cuda" => Ok(Self::Cuda),
            list => list
                .split(',')
                .map(str::parse)
                .collect::<Result<_>>()
                .map(Self::List),
        }
    }
}

impl fmt::Display for Precision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::F32 => "f32",
            Self::Bf16 => "bf16",
            Self::Int16 => "int16",
        })
    }
}

impl FromStr for Precision {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        parse_choice("dtype", text, &[Self::F32, Self::Bf16, Self::Int16])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn device_lists_parse_and_print() {
        let pair: Devices = "cuda:0, cuda:1".parse().unwrap();
        assert_eq!(pair, Devices::List(vec![Device::Cuda(0), Device::Cuda(1)]));
        assert_eq!(pair.to_string(), "cuda:0,cuda:1");
        assert_eq!(
            "wgpu".parse::<Devices>().unwrap(),
            Devices::List(vec![Device::Wgpu(0)])
        );
        for bad in ["", "tpu", "cuda:", "cuda:-1", "cpu:1", "cuda:0,"] {
            assert!(bad.parse::<Devices>().is_err(), "{bad}");
        }
    }
}

//! Finds wgpu's adapters. CubeCL panics when there is none, so they are listed first.

use cubecl::wgpu::{AutoGraphicsApi, GraphicsApi};

use super::{Available, Check, Survey};
use crate::Device;

pub(super) fn survey(index: usize) -> Survey {
    let backends = AutoGraphicsApi::backend().into();
    let descriptor = wgpu::InstanceDescriptor::new_without_display_handle();
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor {
        backends,
        ..descriptor
    });
    let adapters = cubecl::future::block_on(instance.enumerate_adapters(backends));
    let (discrete, others): (Vec<_>, Vec<_>) = (adapters.iter().map(wgpu::Adapter::get_info))
        .partition(|adapter| adapter.device_type == wgpu::DeviceType::DiscreteGpu);

    match discrete
        .get(index)
        .or(others.first().filter(|_| index == 0))
    {
        Some(adapter) => Survey {
            checks: vec![Check::passed(
                "adapter",
                format!("{} ({})", adapter.name, adapter.backend),
            )],
            available: vec![Available {
                device: Device::Wgpu(index),
                free_bytes: None,
                card_bytes: 0,
                name: adapter.name.clone(),
                has_bf16: false,
            }],
        },
        None => Survey {
            checks: vec![Check::failed(
                "adapter",
                format!("no graphics adapter was found for wgpu:{index}"),
                "install a Vulkan driver (on Debian, mesa-vulkan-drivers), or use --device cpu",
            )],
            available: Vec::new(),
        },
    }
}

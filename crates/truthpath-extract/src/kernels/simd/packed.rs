//! Weights rearranged once into the order in which the product reads them.
//!
//! A *panel* holds two vectors' worth of outputs for every input. bf16 weights stay bf16: a 32-bit
//! lane holds one weight of each vector, and a shift or a mask widens it exactly. In int16 a lane
//! holds a word of one output's quantised row.

use memmap2::MmapMut;
use pulp::Arch;
use rayon::prelude::*;
use truthpath_model::{Dtype, Tensor};

use super::Simd;
use super::madd::IntegerSet;
use super::quantise::{quantise, row_words};
use crate::kernels::Projection;
use crate::{Error, Result};

/// In f32, inputs are padded to whole blocks, the unit of the product's inner loop.
pub(super) const BLOCK: usize = 16;
const SLAB_BYTES: usize = 64 << 20;

#[derive(Clone, Copy)]
pub(super) enum Format {
    F32,
    Bf16,
    Int16(IntegerSet),
}

pub(crate) struct Packed {
    /// An anonymous mapping is aligned for any vector, and can ask for huge pages.
    panels: MmapMut,
    /// What one output's weights take.
    pub(super) row_words: usize,
    /// Two vectors for each panel.
    pub(super) bias: Vec<f32>,
    pub(super) lanes: usize,
    pub(super) outputs: usize,
    pub(super) format: Format,
    /// Whether a panel's two vectors are the gate and up projections of the same outputs.
    is_gated: bool,
}

/// One output's row in a weight matrix, and its bias.
type Output<'a> = (&'a Tensor, usize, f32);

fn outputs_of(part: &Projection) -> impl Iterator<Item = Option<Output<'_>>> {
    part.bias_values()
        .into_iter()
        .enumerate()
        .map(|(row, bias)| Some((&part.weight, row, bias)))
}

fn fill(
    arch: Arch,
    format: Format,
    panel: &mut [u32],
    outputs: &[Option<Output<'_>>],
    lanes: usize,
) {
    for (place, output) in outputs.iter().enumerate() {
        let Some((weight, row, _)) = *output else {
            continue;
        };
        match format {
            Format::F32 => {
                let steps = panel.chunks_exact_mut(2 * lanes);
                steps
                    .zip(weight.to_f32(row..row + 1))
                    .for_each(|(step, value)| step[place] = value.to_bits());
            }
            Format::Bf16 => {
                let place = 2 * (place % lanes) + place / lanes;
                let halves: &mut [[u8; 2]] = bytemuck::cast_slice_mut(panel);
                let bytes = weight.bytes(row..row + 1);
                (halves.chunks_exact_mut(2 * lanes))
                    .zip(bytes.as_chunks().0)
                    .for_each(|(step, value)| step[place] = *value);
            }
            Format::Int16(_) => {
                let values = weight.to_f32(row..row + 1);
                quantise(arch, &values, &mut panel[place..], 2 * lanes);
            }
        }
    }
}

impl Packed {
    pub(super) fn side_by_side(kernels: &Simd, parts: &[Projection]) -> Result<Self> {
        let order: Vec<_> = parts.iter().flat_map(outputs_of).collect();
        Self::new(kernels, parts, &order, order.len(), false)
    }

    pub(super) fn gated(kernels: &Simd, gate: Projection, up: Projection) -> Result<Self> {
        let (lanes, outputs, parts) = (kernels.lanes(), gate.weight.rows(), [gate, up]);
        let [gate, up] = parts.each_ref().map(|part| {
            let mut order: Vec<_> = outputs_of(part).collect();
            order.resize(outputs.next_multiple_of(lanes), None);
            order
        });
        let pairs = gate.chunks(lanes).zip(up.chunks(lanes));
        let order: Vec<_> = pairs
            .flat_map(|(gate, up)| gate.iter().chain(up).copied())
            .collect();
        Self::new(kernels, &parts, &order, outputs, true)
    }

    /// `order` lists the output in each lane of each panel.
    fn new(
        kernels: &Simd,
        parts: &[Projection],
        order: &[Option<Output<'_>>],
        outputs: usize,
        is_gated: bool,
    ) -> Result<Self> {
        let is_bf16 = parts.iter().all(|part| part.weight.dtype() == Dtype::Bf16);
        let (lanes, inputs) = (kernels.lanes(), parts[0].weight.columns());
        let (format, row_words) = match kernels.integers {
            Some(set) => (Format::Int16(set), row_words(inputs)),
            None if is_bf16 => (Format::Bf16, inputs.next_multiple_of(BLOCK) / 2),
            None => (Format::F32, inputs.next_multiple_of(BLOCK)),
        };
        let panel_bytes = 2 * lanes * row_words * size_of::<u32>();
        let count = order.len().div_ceil(2 * lanes);
        let mut panels = MmapMut::map_anon(count * panel_bytes).map_err(Error::device)?;
        // Only a hint: where the system refuses, small pages do.
        #[cfg(target_os = "linux")]
        let _ = panels.advise(memmap2::Advice::HugePage);

        // The source's pages leave memory slab by slab, or an output head would be there twice.
        let slab = SLAB_BYTES.div_ceil(panel_bytes);
        for (panels, order) in panels
            .chunks_mut(slab * panel_bytes)
            .zip(order.chunks(slab * 2 * lanes))
        {
            let work = panels
                .par_chunks_mut(panel_bytes)
                .zip(order.par_chunks(2 * lanes));
            work.for_each(|(panel, outputs)| {
                let panel = bytemuck::cast_slice_mut(panel);
                fill(kernels.arch, format, panel, outputs, lanes);
            });
            parts.iter().for_each(|part| part.weight.release());
        }

        let mut bias: Vec<f32> = order
            .iter()
            .map(|o| o.map_or(0.0, |(_, _, bias)| bias))
            .collect();
        bias.resize(count * 2 * lanes, 0.0);
        Ok(Self {
            panels,
            row_words,
            bias,
            lanes,
            outputs,
            format,
            is_gated,
        })
    }

    pub(super) fn panel_count(&self) -> usize {
        self.bias.len() / (2 * self.lanes)
    }

    /// The columns of the result that one panel makes.
    pub(super) fn panel_outputs(&self) -> usize {
        if self.is_gated {
            self.lanes
        } else {
            2 * self.lanes
        }
    }

    /// A panel's lanes; empty past the last panel.
    pub(super) fn panel(&self, index: usize) -> &[u32] {
        let words: &[u32] = bytemuck::cast_slice(&self.panels);
        let size = 2 * self.lanes * self.row_words;
        words
            .get(index * size..(index + 1) * size)
            .unwrap_or_default()
    }
}

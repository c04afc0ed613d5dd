//! The rotary embedding's cosines and sines. They are f32 and made on the host: bf16 cannot even
//! count past 256, and a GPU's sine is coarse for large angles.

use burn::tensor::TensorData;
use truthpath_model::Config;
use truthpath_model::architecture::Rope;

use crate::kernels::{Kernels, Rotation};
use crate::pass::Pass;

/// For each of the model's ropes, a row for each position met so far, as in a short sequence.
pub(super) struct Angles<K: Kernels>(Vec<Rotation<K::Backend>>);

impl<K: Kernels> Angles<K> {
    pub fn new() -> Self {
        Self(Vec::new())
    }

    /// For each rope, the rotation of the pass's rows.
    pub fn of_rows(
        &mut self,
        kernels: &K,
        config: &Config,
        pass: &Pass<'_>,
    ) -> Vec<Rotation<K::Backend>> {
        let ropes = &config.architecture.ropes;
        let needed = pass.positions().max().unwrap_or(0) + 1;
        if self
            .0
            .first()
            .is_none_or(|table| table.cos.dims()[0] < needed)
        {
            let rows = (0..needed.next_power_of_two().max(256)).map(|position| (position, 0));
            let table = |rope| rotation(kernels, rope, config.head_dim, rows.clone());
            self.0 = ropes.iter().map(table).collect();
        }

        let positions = kernels.index(pass.positions(), 0);
        let of_rope = |(rope, table): (&Rope, &Rotation<K::Backend>)| {
            if pass
                .lengths()
                .all(|length| rope.stretched_length(length).is_none())
            {
                return Rotation {
                    cos: kernels.select(table.cos.clone(), &positions),
                    sin: kernels.select(table.sin.clone(), &positions),
                };
            }
            let rows = pass
                .positions()
                .zip(pass.lengths())
                .chain(std::iter::repeat((0, 0)));
            rotation(
                kernels,
                rope,
                config.head_dim,
                rows.take(kernels.padded(pass.tokens.len())),
            )
        };
        ropes.iter().zip(&self.0).map(of_rope).collect()
    }
}

/// Each row is a position, and the length of its sequence. The pairs that the rope does not rotate
/// turn by no angle.
fn rotation<K: Kernels>(
    kernels: &K,
    rope: &Rope,
    head_dim: usize,
    rows: impl Iterator<Item = (usize, usize)>,
) -> Rotation<K::Backend> {
    let (mut cos, mut sin, half) = (Vec::new(), Vec::new(), head_dim / 2);
    let (mut frequencies, mut made_for) = (rope.frequencies(head_dim, 0), None);
    for (row, (position, length)) in rows.enumerate() {
        if made_for != rope.stretched_length(length) {
            made_for = rope.stretched_length(length);
            frequencies = rope.frequencies(head_dim, length);
        }
        for angle in frequencies
            .iter()
            .map(|frequency| position as f32 * frequency)
        {
            cos.push(angle.cos() * rope.amplitude);
            sin.push(angle.sin() * rope.amplitude);
        }
        cos.resize((row + 1) * half, 1.0);
        sin.resize((row + 1) * half, 0.0);
    }
    let shape = [cos.len() / half, half];
    Rotation {
        cos: kernels.upload(TensorData::new(cos, shape)),
        sin: kernels.upload(TensorData::new(sin, shape)),
    }
}

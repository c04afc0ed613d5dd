//! Checks a GPU's kernels before they are given a model. A small generated model with the real one's
//! heads runs on the GPU, and in burn's plain operations on the host.

use std::sync::Arc;

use burn_cubecl::CubeRuntime;
use burn_flex::{Flex, FlexDevice};
use truthpath_model::Weights;

use crate::decoder::Decoder;
use crate::error::guarded;
use crate::footprint::Footprint;
use crate::kernels::cube::{Burn, Cube, Product};
use crate::kernels::{Kernels, Portable};
use crate::pass::{Forward, Output, Pass, Slot};
use crate::{Check, Device, Error, Intervention, Knockout, Precision, Result, Site};

/// Long enough for two blocks of keys and several tiles of queries.
const TOKENS: usize = 37;
/// Where the interventions' rows begin.
const RECOMPUTED: usize = TOKENS - 6;

/// A way to multiply, or why it cannot be tried.
pub(super) type Candidate<R> = Result<Arc<dyn Product<R>>>;

pub(super) fn burn<R: CubeRuntime>(footprint: &Footprint) -> Candidate<R> {
    let pass_rows = footprint.pass_rows();
    Ok(Arc::new(Burn { pass_rows }))
}

/// The kernels with the first of `products` that gives the right numbers.
pub(super) fn first_right<R: CubeRuntime>(
    name: Device,
    device: R::Device,
    products: Vec<Candidate<R>>,
    footprint: &Footprint,
) -> Result<(Cube<R>, Check)> {
    let trial = Trial::new(footprint)?;
    let bound = match footprint.precision {
        Precision::Bf16 => 1e-1,
        Precision::F32 | Precision::Int16 => 1e-4,
    };
    let mut faults = Vec::new();
    for product in products {
        let product = match product {
            Ok(product) => product,
            Err(why) => {
                faults.push(why.cause());
                continue;
            }
        };
        let kernels = || Cube::new(device.clone(), footprint.precision, product.clone());
        let way = product.name();
        match guarded(|| trial.worst_error(kernels(), product.has_own_stream())) {
            Ok(error) if error < bound => {
                let found =
                    format!("{name} multiplies with {way}, within {error:.0e} of plain operations");
                let check = match faults.is_empty() {
                    true => Check::passed("products", found),
                    false => {
                        let remedy = format!("this is not the fastest way: {}", faults.join("; "));
                        Check::failed("products", found, remedy)
                    }
                };
                return Ok((kernels(), check));
            }
            Ok(error) => faults.push(format!("{way} was off by {error:.0e}")),
            // Another way of multiplying would meet the same lack of memory or disk.
            Err(error @ Error::DoesNotFit(_)) => return Err(error),
            Err(error) => faults.push(format!("{way} failed ({})", error.cause())),
        }
    }
    Err(Error::Unavailable(format!(
        "{name} does not compute what plain operations do: {}; update its driver, or use --device cpu",
        faults.join("; ")
    )))
}

struct Trial {
    weights: Weights,
    footprint: Footprint,
    expected: [Output; 2],
}

impl Trial {
    fn new(real: &Footprint) -> Result<Self> {
        let mut config = real.config.clone().with_layers(2)?;
        // The same remainder keeps the same vector loads, and so the same compiled kernels.
        let shrunk = |size: usize, most: usize| size.min(most + size % 8);
        config.width = shrunk(config.width, 2048);
        config.ffn_width = shrunk(config.ffn_width, 2048);
        config.vocab_size = shrunk(config.vocab_size, 1024);
        let footprint = Footprint {
            config,
            layers: 2,
            // With no site to capture, the scores would be all that is compared.
            sites: if real.sites.is_empty() {
                vec![Site::MlpOut]
            } else {
                real.sites.clone()
            },
            ..real.clone()
        };
        let weights = Weights::random(&footprint.config, 0);
        let plain = Portable::<Flex>::new(FlexDevice, Precision::F32);
        let expected = run(
            &mut *load(&weights, &footprint, plain, 1)?,
            &footprint,
            1,
            true,
        )?;
        Ok(Self {
            weights,
            footprint,
            expected,
        })
    }

    /// The worst relative error of any vector. Two streams can fall out of order only when the device
    /// is busy and nothing waits for the compiler, so then a full pass is run, twice.
    fn worst_error<K: Kernels>(&self, kernels: K, has_two_streams: bool) -> Result<f32> {
        let (copies, rounds) = match has_two_streams {
            true => (self.footprint.pass_rows() / TOKENS, 2),
            false => (2, 1),
        };
        let mut decoder = load(&self.weights, &self.footprint, kernels, copies)?;
        let mut worst = 0.0f32;
        for _ in 0..rounds {
            let found = run(&mut *decoder, &self.footprint, copies, false)?;
            for (found, expected) in found.iter().zip(&self.expected) {
                worst = self.errors(found, expected).fold(worst, f32::max);
            }
        }
        Ok(worst)
    }

    fn errors(&self, found: &Output, expected: &Output) -> impl Iterator<Item = f32> {
        let config = &self.footprint.config;
        let rows = found
            .activations
            .iter()
            .zip(expected.activations.iter().cycle());
        let vectors = rows.flat_map(|(a, b)| {
            a.as_f32()
                .chunks(config.width)
                .zip(b.as_f32().chunks(config.width))
        });
        let scored = expected
            .choices
            .iter()
            .zip(expected.logits.chunks(config.vocab_size));
        let scores = found
            .choices
            .iter()
            .zip(scored.cycle())
            .map(|(found, (expected, logits))| {
                // A near tie may go either way, so a token is judged by its true logit.
                let chosen = logits
                    .get(found.token as usize)
                    .copied()
                    .unwrap_or(f32::NAN);
                let (found, expected) = (found.score, expected.score);
                relative_error(
                    &[found.logit, found.log_prob, chosen],
                    &[expected.logit, expected.log_prob, expected.logit],
                )
            });
        vectors.map(|(a, b)| relative_error(a, b)).chain(scores)
    }
}

/// Infinite where a value is not finite.
fn relative_error(found: &[f32], expected: &[f32]) -> f32 {
    let apart: f32 = found
        .iter()
        .zip(expected)
        .map(|(a, b)| (a - b).powi(2))
        .sum();
    let error = (apart / expected.iter().map(|b| b * b).sum::<f32>()).sqrt();
    if error.is_nan() { f32::INFINITY } else { error }
}

fn load<K: Kernels>(
    weights: &Weights,
    footprint: &Footprint,
    kernels: K,
    copies: usize,
) -> Result<Box<dyn Forward>> {
    let mut decoder = Decoder::load(weights, footprint, vec![(kernels, 0..2)])?;
    decoder.resize_cache(copies * TOKENS, 2 * copies)?;
    Ok(Box::new(decoder))
}

/// Copies of one sequence in two passes: the prompt, and then a decoded token beside both knockouts.
fn run(
    decoder: &mut dyn Forward,
    footprint: &Footprint,
    copies: usize,
    returns_logits: bool,
) -> Result<[Output; 2]> {
    let token = |at: usize| ((at * at + 7) % footprint.config.vocab_size) as u32;
    let tokens: Vec<u32> = (0..TOKENS).map(token).collect();
    let all: Vec<Slot> = (0..(copies * TOKENS) as Slot).rev().collect();
    let blocked = (1..RECOMPUTED + 2).step_by(2);
    let knockouts = [Knockout::Zero, Knockout::Mask]
        .map(|mode| Intervention::knockout(blocked.clone().collect(), mode));

    let mut passes = [0, 1].map(|_| Pass {
        returns_logits,
        ..Pass::default()
    });
    for (pass, span) in passes.iter_mut().zip([0..TOKENS - 1, TOKENS - 1..TOKENS]) {
        for slots in all.chunks(TOKENS) {
            pass.push(&tokens[span.clone()], span.start, slots, None);
            pass.slots.extend(&slots[span.clone()]);
            pass.scored
                .extend([None, Some(tokens[0])].map(|target| (pass.kept.len(), target)));
            pass.kept.push(pass.tokens.len() - 1);
            pass.captures.push(slots[span.end - 1]);
        }
    }
    let [first, second] = &mut passes;
    first.reads = first.captures.clone();
    let mut spare = all.len() as Slot..;
    for (copy, slots) in all.chunks(TOKENS).enumerate() {
        second.reads.push(second.captures[copy]);
        for (knockout, slot) in knockouts.iter().zip(&mut spare) {
            second.push(
                &tokens[RECOMPUTED..],
                RECOMPUTED,
                &slots[..RECOMPUTED],
                Some(knockout),
            );
            second.kept.push(second.tokens.len() - 1);
            second.captures.push(slot);
            second.reads.push(slot);
        }
    }
    let (first, second) = (decoder.submit(first)?, decoder.submit(second)?);
    Ok([first()?, second()?])
}

/// These need a Vulkan driver; `cargo xtask vulkan` runs them.
#[cfg(all(test, feature = "wgpu"))]
mod tests {
    use cubecl::wgpu::{WgpuDevice, WgpuRuntime};
    use truthpath_model::Config;

    use super::*;
    use crate::kernels::cube::Buffer;
    use crate::{Options, Plan};

    /// Leaves the last row of every product out, as a wrong leading dimension would.
    struct ShortProduct;

    impl Product<WgpuRuntime> for ShortProduct {
        fn name(&self) -> &'static str {
            "the planted product"
        }

        fn multiply(
            &self,
            input: &Buffer<WgpuRuntime>,
            weight: &Buffer<WgpuRuntime>,
            output: &Buffer<WgpuRuntime>,
        ) -> Result<()> {
            let [input, output] = [input, output].map(|matrix| {
                let mut short = matrix.clone();
                short.meta.shape[0] -= 1;
                short
            });
            Burn { pass_rows: 384 }.multiply(&input, weight, &output)
        }
    }

    fn check(products: impl Fn(&Footprint) -> Vec<Candidate<WgpuRuntime>>) -> Result<Check> {
        let config = Config::from_json(
            r#"{"model_type": "llama", "architectures": ["LlamaForCausalLM"], "hidden_size": 32,
            "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4,
            "vocab_size": 100, "max_position_embeddings": 64, "rms_norm_eps": 1e-5, "rope_theta": 1e4}"#,
        )?;
        let options = Options {
            devices: "wgpu".parse()?,
            ..Options::default()
        };
        let footprint = Plan::new(&config, &options)?.footprint;
        let products = products(&footprint);
        Ok(first_right(
            Device::Wgpu(0),
            WgpuDevice::DefaultDevice,
            products,
            &footprint,
        )?
        .1)
    }

    #[test]
    fn a_planted_wrong_product_is_caught_and_the_next_is_used() {
        assert_eq!(
            check(|footprint| vec![burn(footprint)]).unwrap().remedy,
            None
        );
        let check = check(|footprint| vec![Ok(Arc::new(ShortProduct)), burn(footprint)]).unwrap();
        assert!(check.found.contains("with burn's product"), "{check:?}");
        assert!(
            check
                .remedy
                .unwrap()
                .contains("the planted product was off by")
        );
    }

    #[test]
    fn a_device_with_no_right_product_is_refused() {
        let message = check(|_| vec![Ok(Arc::new(ShortProduct))])
            .unwrap_err()
            .to_string();
        assert!(
            message.contains("was off by") && message.contains("--device cpu"),
            "{message}"
        );
    }
}

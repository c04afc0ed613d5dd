//! Decides, before any weights are fetched, which layers go where and how large batches are.

use std::mem::discriminant;
use std::ops::Range;

use truthpath_model::Config;

use crate::footprint::Footprint;
use crate::{Device, Devices, Error, Precision, Result, Site, backend};

/// Below this many cached tokens, decoding would run only a few rows at a time.
const MIN_TOKENS: usize = 512;

/// How to load a model. Start from [`Options::default`] and set fields.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Options {
    /// Where to run.
    pub devices: Devices,
    /// By default bf16 on CUDA and f32 elsewhere.
    pub precision: Option<Precision>,
    /// How many tokens the cache holds; by default chosen from free memory. On a GPU, pass an
    /// earlier [`Plan::token_budget`] to get the same batches, and so the same bits.
    pub token_budget: Option<usize>,
    /// The sites to capture; by default [`Site::MlpOut`].
    pub sites: Vec<Site>,
    /// Loads only this many of the first layers, which is enough to read given replies there.
    pub layers: Option<usize>,
    /// Allows [`Intervention::differentiate`](crate::Intervention::differentiate). Slower, and on
    /// the CPU it holds the weights in f32.
    pub gradients: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            devices: Devices::Auto,
            precision: None,
            token_budget: None,
            sites: vec![Site::MlpOut],
            layers: None,
            gradients: false,
        }
    }
}

/// One device's part of the model.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Share {
    /// The device.
    pub device: Device,
    /// Its layers.
    pub layers: Range<usize>,
    /// The memory it is expected to need: weights, cache and temporary tensors.
    pub bytes: u64,
    /// The part of `bytes` that each token of the budget takes. The CPU pays only for those in use.
    pub bytes_per_token: u64,
    /// The memory it had free, where the back end can tell.
    pub free_bytes: Option<u64>,
}

/// [`Options`] resolved against a model and this machine.
#[derive(Clone, Debug)]
pub struct Plan {
    pub(crate) footprint: Footprint,
    shares: Vec<Share>,
    token_budget: usize,
}

/// A device and its free memory.
pub(crate) type Room = (Device, Option<u64>);

impl Plan {
    /// Fails if a device is unusable or the model cannot fit.
    pub fn new(config: &Config, options: &Options) -> Result<Self> {
        let rooms = backend::rooms(&options.devices)?;
        let plan = Self::place(config, options, &rooms)?;
        backend::check_transfers(&plan)?;
        Ok(plan)
    }

    fn place(config: &Config, options: &Options, rooms: &[Room]) -> Result<Self> {
        let footprint = footprint(config, options, rooms)?;
        let least = options.token_budget.unwrap_or(MIN_TOKENS);
        let fewest = if matches!(options.devices, Devices::List(_)) {
            rooms.len()
        } else {
            1
        };
        let mut shares = Vec::new();
        for count in fewest..=rooms.len().min(footprint.layers) {
            shares = split(&footprint, &rooms[..count], least);
            if shares
                .iter()
                .all(|share| share.bytes <= usable((share.device, share.free_bytes)))
            {
                let token_budget = options
                    .token_budget
                    .unwrap_or_else(|| budget(&footprint, &shares));
                for share in &mut shares {
                    share.bytes = footprint.bytes(&share.layers, token_budget);
                }
                return Ok(Self {
                    footprint,
                    shares,
                    token_budget,
                });
            }
        }
        Err(does_not_fit(&footprint, &shares))
    }

    /// The devices in the order that a token passes through them.
    pub fn shares(&self) -> &[Share] {
        &self.shares
    }

    /// The number format that was chosen.
    pub fn precision(&self) -> Precision {
        self.footprint.precision
    }

    /// How many tokens the cache holds.
    pub fn token_budget(&self) -> usize {
        self.token_budget
    }

    /// Measures the first device's best rate on one large matrix product, in FLOP/s. Takes about a
    /// second.
    pub fn matmul_rate(&self) -> Result<f64> {
        backend::matmul_rate(self)
    }

    pub(crate) fn pass_rows(&self) -> usize {
        self.footprint.pass_rows()
    }
}

fn footprint(config: &Config, options: &Options, rooms: &[Room]) -> Result<Footprint> {
    let refuse = |problem: String| Err(Error::Setting(problem));
    let Some(&(kind, _)) = rooms.first() else {
        return refuse("the list of devices is empty; name at least one".into());
    };
    if rooms
        .iter()
        .any(|(device, _)| discriminant(device) != discriminant(&kind))
    {
        return refuse(format!(
            "{} mixes kinds of device; list one kind",
            options.devices
        ));
    }
    let layers = options.layers.unwrap_or(config.layers);
    if !(1..=config.layers).contains(&layers) {
        return refuse(format!(
            "cannot load {layers} layers; choose 1 to {}",
            config.layers
        ));
    }
    if matches!(options.devices, Devices::List(_)) && rooms.len() > layers {
        return refuse(format!(
            "{} devices are more than the {layers} layers; list fewer",
            rooms.len()
        ));
    }
    if options.token_budget == Some(0) {
        return refuse("the token budget is 0; leave it unset or raise it".into());
    }
    let precision = match (kind, options.precision) {
        (Device::Wgpu(_), Some(Precision::Bf16)) => {
            return refuse("wgpu has no bf16 arithmetic; use --dtype f32".into());
        }
        (_, Some(precision)) => precision,
        (Device::Cuda(_), None) => Precision::Bf16,
        (_, None) => Precision::F32,
    };
    let sites = Site::ALL
        .iter()
        .copied()
        .filter(|site| options.sites.contains(site))
        .collect();
    Ok(Footprint {
        config: config.clone(),
        layers,
        sites,
        precision,
        gradients: options.gradients,
        kind,
    })
}

/// What may be planned of a device's free memory.
fn usable((device, free_bytes): Room) -> u64 {
    // CubeCL takes memory in pages of 1/16, 1/64 and 1/256 of a card, and one of each may be idle.
    let reserve = if matches!(device, Device::Cuda(_)) {
        12
    } else {
        20
    };
    free_bytes.map_or(u64::MAX, |free| free - free / reserve)
}

/// Deals layers out one by one, each to the device that would then be the least full.
fn split(footprint: &Footprint, rooms: &[Room], tokens: usize) -> Vec<Share> {
    let mut counts = vec![1; rooms.len()];
    for _ in rooms.len()..footprint.layers {
        let fullness = |index: usize| {
            let end = if index + 1 == rooms.len() {
                footprint.layers
            } else {
                counts[index] + 1
            };
            footprint.bytes(&(end - counts[index] - 1..end), tokens) as f64
                / usable(rooms[index]) as f64
        };
        let emptiest = (0..rooms.len()).min_by(|&a, &b| fullness(a).total_cmp(&fullness(b)));
        counts[emptiest.unwrap_or(0)] += 1;
    }
    let mut start = 0;
    let share = |(&(device, free_bytes), count): (&Room, usize)| {
        let layers = start..start + count;
        start += count;
        Share {
            device,
            bytes: footprint.bytes(&layers, tokens),
            bytes_per_token: footprint.token_bytes(count),
            layers,
            free_bytes,
        }
    };
    rooms.iter().zip(counts).map(share).collect()
}

/// The largest useful cache that every device has room for.
fn budget(footprint: &Footprint, shares: &[Share]) -> usize {
    let fitting = |share: &Share| {
        let spare = usable((share.device, share.free_bytes)) - footprint.bytes(&share.layers, 0);
        // A card is ours to fill. Host memory is not, and the CPU is busy with far fewer rows.
        let (allowance, most) = match share.device {
            Device::Cuda(_) => (spare, 32_768),
            _ => (
                (spare / 2).min(footprint.weight_bytes(&share.layers) / 8 + (400 << 20)),
                4096,
            ),
        };
        (allowance / share.bytes_per_token).min(most) as usize
    };
    let tokens = shares.iter().map(fitting).min().unwrap_or(0);
    (tokens - tokens % 128).max(MIN_TOKENS)
}

fn does_not_fit(footprint: &Footprint, shares: &[Share]) -> Error {
    let gigabytes = |bytes: u64| format!("{:.1} GB", bytes as f64 / 1e9);
    let describe = |share: &Share| {
        let free = gigabytes(share.free_bytes.unwrap_or(0));
        format!(
            "{} on {} ({free} free)",
            gigabytes(share.bytes),
            share.device
        )
    };
    let needs: Vec<String> = shares.iter().map(describe).collect();
    let remedy = match (footprint.kind, footprint.precision) {
        (Device::Cuda(_), Precision::F32) => "use --dtype bf16, more cards, or a smaller model",
        (Device::Cuda(_), _) => {
            "use more cards (--device cuda takes as many as needed), or a smaller model"
        }
        _ => "use a machine with more memory, GPUs (--device cuda), or a smaller model",
    };
    Error::DoesNotFit(format!(
        "the model does not fit: it needs {}; {remedy}",
        needs.join(" and ")
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    const H100: u64 = 84_000_000_000;

    fn on_cards(shape: &str, devices: &str, free: &[u64]) -> Result<Plan> {
        let rooms: Vec<Room> = free
            .iter()
            .enumerate()
            .map(|(i, &f)| (Device::Cuda(i), Some(f)))
            .collect();
        let options = Options {
            devices: devices.parse().unwrap(),
            ..Options::default()
        };
        Plan::place(&Config::shape(shape).unwrap(), &options, &rooms)
    }

    fn layers(plan: &Plan) -> Vec<(usize, usize)> {
        plan.shares()
            .iter()
            .map(|share| (share.layers.start, share.layers.end))
            .collect()
    }

    #[test]
    fn a_model_that_fits_one_card_takes_one() {
        let plan = on_cards("llama-3-8b", "cuda", &[H100; 4]).unwrap();
        assert_eq!(layers(&plan), [(0, 32)]);
        assert_eq!(plan.precision(), Precision::Bf16);
        // 8.03 billion weights less 0.53 billion of embeddings, at two bytes each.
        assert_eq!(plan.footprint.weight_bytes(&(0..32)) / 100_000_000, 150);
    }

    #[test]
    fn seventy_billion_weights_take_two_cards_and_the_head_counts() {
        let plan = on_cards("llama-3-70b", "auto", &[H100; 4]).unwrap();
        assert_eq!(layers(&plan), [(0, 41), (41, 80)]);
        assert!(plan.shares().iter().all(|share| share.bytes < H100));
        assert!(plan.token_budget() >= 2048);
    }

    #[test]
    fn listed_cards_are_all_used_in_proportion_to_their_memory() {
        let plan = on_cards("llama-3-70b", "cuda:0,cuda:1", &[H100 / 2, 2 * H100]).unwrap();
        assert!((12..=17).contains(&plan.shares()[0].layers.end), "{plan:?}");
        assert_eq!(
            on_cards("llama-3-8b", "cuda:0,cuda:1", &[H100; 2])
                .unwrap()
                .shares()
                .len(),
            2
        );
    }

    #[test]
    fn what_cannot_fit_is_refused_with_figures_and_a_remedy() {
        let message = on_cards("llama-3-70b", "cuda", &[H100])
            .unwrap_err()
            .to_string();
        assert!(
            message.contains("on cuda:0 (84.0 GB free)") && message.contains("more cards"),
            "{message}"
        );
    }

    #[test]
    fn less_free_memory_gives_a_smaller_budget() {
        let budget = |free| {
            on_cards("llama-3-8b", "cuda", &[free])
                .unwrap()
                .token_budget()
        };
        assert!(budget(24_000_000_000) < budget(H100));
    }
}

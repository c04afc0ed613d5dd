//! Decides, before any weights are fetched, which layers go where and how large batches are.

#[cfg(test)]
mod tests;

use std::mem::discriminant;
use std::ops::Range;

use truthpath_model::Config;

use crate::footprint::Footprint;
use crate::hardware::{self, Available};
use crate::kernels::IntegerSet;
use crate::{Device, Devices, Error, Precision, Result, Site};

/// Below this many cached tokens, decoding would run only a few rows at a time.
const MIN_TOKENS: usize = 512;
/// The cache of a CUDA card: room for the replies of a chunk of about two thousand questions.
const CARD_TOKENS: u64 = 131_072;

/// How to load a model. Start from [`Options::default`] and set fields.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Options {
    /// Where to run.
    pub devices: Devices,
    /// By default bf16 on CUDA cards that have it, and f32 elsewhere.
    pub precision: Option<Precision>,
    /// Makes int16 the default on processors where it is faster: those with AVX2 but not AVX-512,
    /// and those with AVX-512 VNNI.
    pub prefer_int16: bool,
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
    /// The most tokens that one differentiated intervention recomputes, where that is more than a few
    /// hundred. The plan leaves room for them.
    pub gradient_rows: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            devices: Devices::Auto,
            precision: None,
            prefer_int16: false,
            token_budget: None,
            sites: vec![Site::MlpOut],
            layers: None,
            gradients: false,
            gradient_rows: 0,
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
    /// The main memory that is pinned for transfers from it.
    pub pinned_bytes: u64,
}

/// [`Options`] resolved against a model and this machine.
#[derive(Clone, Debug)]
pub struct Plan {
    pub(crate) footprint: Footprint,
    shares: Vec<Share>,
    /// The shares of further copies of the model, on cards that this one leaves free.
    other_copies: Vec<Vec<Share>>,
    token_budget: usize,
}

impl Plan {
    /// Fails if a device is unusable or the model cannot fit.
    pub fn new(config: &Config, options: &Options) -> Result<Self> {
        let devices = match (&options.devices, options.precision) {
            (Devices::Auto, Some(Precision::Int16)) => &Devices::List(vec![Device::Cpu]),
            (devices, _) => devices,
        };
        let plan = Self::place(config, options, &hardware::available(devices)?)?;
        let on_cards = matches!(plan.footprint.kind, Device::Cuda(_));
        if options.gradients && on_cards && plan.shares.len() > 1 {
            hardware::require_nccl()?;
        }
        let shares = plan.other_copies.iter().flatten().chain(&plan.shares);
        hardware::close_all_but(&Vec::from_iter(shares.map(|share| share.device)));
        Ok(plan)
    }

    fn place(config: &Config, options: &Options, devices: &[Available]) -> Result<Self> {
        let mut footprint = footprint(config, options, devices)?;
        let least = options.token_budget.unwrap_or(MIN_TOKENS);
        let fewest = if matches!(options.devices, Devices::List(_)) {
            devices.len()
        } else {
            1
        };
        let mut shares = Vec::new();
        for count in fewest..=devices.len().min(footprint.layers) {
            shares = split(&footprint, &devices[..count], least);
            if !shares.iter().all(fits) {
                continue;
            }
            footprint.device_embeddings = embeddings_fit(&footprint, &shares[0]);
            let mut copies = copies(&footprint, &shares, devices, options.token_budget);
            let smallest = || copies.iter().map(|shares| budget(&footprint, shares)).min();
            let token_budget = options.token_budget.or_else(smallest).unwrap_or(least);
            for share in copies.iter_mut().flatten() {
                share.bytes = footprint.bytes(&share.layers, token_budget);
            }
            return Ok(Self {
                footprint,
                shares: copies.remove(0),
                other_copies: copies,
                token_budget,
            });
        }
        let mut unbudgeted = options.clone();
        if let Some(tokens) = unbudgeted.token_budget.take()
            && !options.gradients
            && let Ok(plan) = Self::place(config, &unbudgeted, devices)
        {
            return Err(Error::DoesNotFit(format!(
                "the model fits, but a cache of {tokens} tokens does not; start the run with --token-budget {}, or free more memory",
                plan.token_budget
            )));
        }
        Err(does_not_fit(
            &footprint,
            &shares,
            devices.iter().all(|one| one.has_bf16),
        ))
    }

    /// This plan, and one more for each group of equal cards that it leaves free. Engines loaded
    /// from them can run side by side, and give the same outcomes for the same requests. A list of
    /// devices is one model, so it has no further copy.
    pub fn copies(&self) -> Vec<Self> {
        let copy = |shares: &Vec<Share>| Self {
            footprint: self.footprint.clone(),
            shares: shares.clone(),
            other_copies: Vec::new(),
            token_budget: self.token_budget,
        };
        let all = std::iter::once(&self.shares).chain(&self.other_copies);
        all.map(copy).collect()
    }

    /// Refuses to differentiate so many tokens at once, if that is not planned and a card lacks the room.
    pub(crate) fn check_gradient_rows(&self, rows: usize) -> Result<()> {
        let mut footprint = self.footprint.clone();
        if rows <= footprint.pass_rows().max(footprint.gradient_rows) || footprint.card_bytes == 0 {
            return Ok(());
        }
        footprint.gradient_rows = rows;
        let bytes = |share: &Share| footprint.bytes(&share.layers, self.token_budget);
        match (self.shares.iter()).find(|it| bytes(it) > usable(it.device, it.free_bytes)) {
            None => Ok(()),
            Some(share) => Err(Error::DoesNotFit(format!(
                "a gradient over {rows} tokens needs {:.1} GB on {}; use shorter replies, or more cards",
                bytes(share) as f64 / 1e9,
                share.device
            ))),
        }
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
}

fn footprint(config: &Config, options: &Options, devices: &[Available]) -> Result<Footprint> {
    let refuse = |problem: String| Err(Error::Setting(problem));
    let Some(kind) = devices.first().map(|first| first.device) else {
        return refuse("the list of devices is empty; name at least one".into());
    };
    if devices
        .iter()
        .any(|one| discriminant(&one.device) != discriminant(&kind))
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
    if matches!(options.devices, Devices::List(_)) && devices.len() > layers {
        return refuse(format!(
            "{} devices are more than the {layers} layers; list fewer",
            devices.len()
        ));
    }
    if options.token_budget == Some(0) {
        return refuse("the token budget is 0; leave it unset or raise it".into());
    }
    let without_bf16 = devices.iter().find(|one| !one.has_bf16);
    let precision = match (kind, options.precision) {
        (Device::Wgpu(_), Some(Precision::Bf16)) => {
            return refuse("wgpu has no bf16 arithmetic; use --dtype f32".into());
        }
        (_, Some(Precision::Bf16)) if let Some(Available { device, name, .. }) = without_bf16 => {
            return refuse(format!(
                "{device} ({name}) has no bf16 arithmetic; use --dtype f32, or hide it with CUDA_VISIBLE_DEVICES"
            ));
        }
        (Device::Cuda(_) | Device::Wgpu(_), Some(Precision::Int16)) => {
            return refuse(format!(
                "int16 runs only on the CPU, not on {kind}; use --device cpu, or start anew with another --dtype"
            ));
        }
        (_, Some(Precision::Int16) | None) if kind == Device::Cpu && options.gradients => {
            Precision::F32
        }
        (_, Some(precision)) => precision,
        (Device::Cpu, None) if options.prefer_int16 && IntegerSet::new().beats_f32() => {
            Precision::Int16
        }
        (Device::Cuda(_), None) if without_bf16.is_none() => Precision::Bf16,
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
        device_embeddings: false,
        card_bytes: devices.iter().map(|one| one.card_bytes).max().unwrap_or(0),
        gradient_rows: options.gradient_rows * usize::from(options.gradients),
    })
}

/// What may be planned of a device's free memory.
fn usable(device: Device, free_bytes: Option<u64>) -> u64 {
    // On a card, the footprint already counts the idle parts of CubeCL's pages.
    let reserve = if matches!(device, Device::Cuda(_)) {
        64
    } else {
        20
    };
    free_bytes.map_or(u64::MAX, |free| free - free / reserve)
}

fn fits(share: &Share) -> bool {
    share.bytes <= usable(share.device, share.free_bytes)
}

/// Embeddings go to a GPU if they cost nothing there, or less than a quarter of what is left.
fn embeddings_fit(footprint: &Footprint, first: &Share) -> bool {
    let Config {
        vocab_size, width, ..
    } = footprint.config;
    let bytes = (vocab_size * width) as u64 * footprint.precision.bytes();
    let left = usable(first.device, first.free_bytes) - first.bytes;
    let has_room = first.free_bytes.is_some() && bytes < left / 4;
    footprint.uses_cube() && (has_room || footprint.head_embeds(&first.layers))
}

/// `first`, and the same split on each further group of the same cards. A group with too little
/// free memory is passed over, since all copies must have one token budget.
fn copies(
    footprint: &Footprint,
    first: &[Share],
    devices: &[Available],
    token_budget: Option<usize>,
) -> Vec<Vec<Share>> {
    let least = token_budget.unwrap_or_else(|| (budget(footprint, first) * 3 / 4).max(MIN_TOKENS));
    let copy = |group: &[Available]| {
        let share = |((share, own), model): ((&Share, &Available), &Available)| {
            let share = Share {
                device: own.device,
                free_bytes: own.free_bytes,
                bytes: footprint.bytes(&share.layers, least),
                ..share.clone()
            };
            (own.name == model.name && fits(&share)).then_some(share)
        };
        first.iter().zip(group).zip(devices).map(share).collect()
    };
    let others = devices.chunks_exact(first.len()).skip(1).filter_map(copy);
    std::iter::once(first.to_vec()).chain(others).collect()
}

/// Deals layers out one by one, each to the device that would then be the least full.
fn split(footprint: &Footprint, devices: &[Available], tokens: usize) -> Vec<Share> {
    let mut counts = vec![1; devices.len()];
    for _ in devices.len()..footprint.layers {
        let fullness = |index: usize| {
            let end = if index + 1 == devices.len() {
                footprint.layers
            } else {
                counts[index] + 1
            };
            footprint.bytes(&(end - counts[index] - 1..end), tokens) as f64
                / usable(devices[index].device, devices[index].free_bytes) as f64
        };
        let emptiest = (0..devices.len()).min_by(|&a, &b| fullness(a).total_cmp(&fullness(b)));
        counts[emptiest.unwrap_or(0)] += 1;
    }
    let mut start = 0;
    let share = |(one, count): (&Available, usize)| {
        let layers = start..start + count;
        start += count;
        Share {
            device: one.device,
            bytes: footprint.bytes(&layers, tokens),
            bytes_per_token: footprint.token_bytes(count),
            pinned_bytes: footprint.pinned_bytes(count),
            layers,
            free_bytes: one.free_bytes,
        }
    };
    devices.iter().zip(counts).map(share).collect()
}

/// The largest useful cache that every device has room for.
fn budget(footprint: &Footprint, shares: &[Share]) -> usize {
    let fitting = |share: &Share| {
        let spare = usable(share.device, share.free_bytes) - footprint.bytes(&share.layers, 0);
        // A card is ours to fill, but the run must still fit when it resumes with a little less free.
        // Host memory is not, and the CPU is busy with far fewer rows.
        let (allowance, most) = match share.device {
            Device::Cuda(_) => (spare - spare / 8, CARD_TOKENS),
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

fn does_not_fit(footprint: &Footprint, shares: &[Share], has_bf16: bool) -> Error {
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
        (Device::Cuda(_), Precision::F32) if has_bf16 => {
            "use --dtype bf16, more cards, or a smaller model"
        }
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

//! Whether this machine can run a study, and whether its device computes what the CPU does.

use std::fmt;
use std::path::Path;

use truthpath_extract::{
    Device, Devices, Engine, Intervention, Knockout, Options, Outcome, Plan, Precision, Reading,
    Request, Site,
};
use truthpath_model::{Config, Hub, Weights};
use truthpath_report::printable;

use crate::base::{Result, bytes, list};
use crate::pipeline::needs::Disk;

/// What the `quick` preset needs, rounded up.
const ENOUGH_MEMORY: u64 = 3_000_000_000;
const ENOUGH_DISK: u64 = 2_000_000_000;

/// Wide enough for a card's tensor cores, and with grouped heads as in Llama 3.
const MODEL: &str = r#"{"model_type": "llama", "architectures": ["LlamaForCausalLM"],
    "hidden_size": 256, "intermediate_size": 512, "num_hidden_layers": 1, "num_attention_heads": 4,
    "num_key_value_heads": 2, "vocab_size": 512, "max_position_embeddings": 512,
    "rms_norm_eps": 1e-5, "rope_theta": 5e5, "torch_dtype": "bfloat16"}"#;

/// What [`doctor`] found. Its `Display` has a line for each finding.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Diagnosis {
    /// In the order checked.
    pub findings: Vec<Finding>,
}

/// One thing that was checked.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Finding {
    /// What was looked at.
    pub name: &'static str,
    /// What was found.
    pub found: String,
    /// What to do, if something is amiss.
    pub remedy: Option<String>,
    /// Whether every run on these devices would fail or be wrong. Other faults only limit what can run.
    pub fatal: bool,
}

impl Diagnosis {
    /// Whether no finding is fatal.
    pub fn is_healthy(&self) -> bool {
        !self.findings.iter().any(|finding| finding.fatal)
    }
}

/// Checks the devices, memory, disks and the hub, then runs a generated model on the devices and on
/// the CPU, and compares. It downloads nothing.
pub fn doctor(devices: &Devices, dtype: Option<Precision>) -> Diagnosis {
    let mut findings = device_findings(devices, true);
    let usable = findings.iter().all(|finding| !finding.fatal);
    if *devices == Devices::Auto && findings.iter().all(|finding| finding.name != "card") {
        // Tells someone who has a GPU why `auto` did not choose it.
        findings.extend(device_findings(&Devices::Cuda, false).into_iter().take(1));
    }

    let hub = Hub::from_env();
    let smaller =
        "only the smallest models will fit; `truthpath run --dry-run` tells what a study needs";
    findings.push(free_space(
        "memory",
        Device::Cpu.free_memory(),
        "",
        ENOUGH_MEMORY,
        smaller,
    ));
    let disks = [
        (
            Path::new("."),
            "make room, or pass an --out on a larger disk",
        ),
        (
            hub.cache_dir(),
            "make room, or point HF_HOME at a larger disk",
        ),
    ];
    for (path, remedy) in disks {
        let place = format!(" in {}", path.display());
        findings.push(free_space(
            "disk",
            Disk::holding(path).free,
            &place,
            ENOUGH_DISK,
            remedy,
        ));
    }
    let access = hub.check_access();
    findings.push(Finding {
        name: "hub",
        remedy: access
            .is_err()
            .then(|| "cached models and folders still work".into()),
        found: access.map_or_else(|error| error.to_string(), |()| "it answers".into()),
        fatal: false,
    });
    if usable {
        let compared = compare_with_cpu(devices, dtype, &mut findings);
        findings.push(compared.unwrap_or_else(|error| Finding {
            name: "results",
            found: error.to_string(),
            remedy: Some("use --device cpu until this is mended".into()),
            fatal: true,
        }));
    }
    Diagnosis { findings }
}

fn device_findings(devices: &Devices, wanted: bool) -> Vec<Finding> {
    let checks = devices.checks().into_iter();
    checks.map(|check| finding(check, wanted)).collect()
}

fn finding(check: truthpath_extract::Check, is_needed: bool) -> Finding {
    Finding {
        name: check.name,
        found: check.found,
        fatal: is_needed && check.remedy.is_some(),
        remedy: check.remedy,
    }
}

fn free_space(
    name: &'static str,
    free: Option<u64>,
    place: &str,
    enough: u64,
    remedy: &str,
) -> Finding {
    Finding {
        name,
        found: format!(
            "{} free{place}",
            free.map_or("an unknown amount".into(), bytes)
        ),
        remedy: free.filter(|&free| free < enough).map(|_| remedy.into()),
        fatal: false,
    }
}

/// What the check at loading found is added to `findings`.
fn compare_with_cpu(
    devices: &Devices,
    dtype: Option<Precision>,
    findings: &mut Vec<Finding>,
) -> Result<Finding> {
    let listed = if let Devices::List(list) = devices {
        list.len()
    } else {
        1
    };
    let config = Config::from_json(MODEL)?.with_layers(listed.max(3))?;
    let weights = Weights::random(&config, 0);
    let mut options = Options::default();
    options.sites = Site::ALL.to_vec();
    options.token_budget = Some(1024);
    options.devices = devices.clone();
    options.precision = dtype;
    let plan = Plan::new(&config, &options)?;
    let (device, precision) = (plan.shares()[0].device, plan.precision());

    // The device decodes with its cache; the reference then reads the same tokens in one pass.
    let prompt = |length: u32| {
        (0..length)
            .map(|at| (at * at + at / 8 * length) % 512)
            .collect()
    };
    let prompts: [Vec<u32>; 3] = [prompt(12), prompt(41), prompt(300)];
    let readings = |prompt: &Vec<u32>| {
        let knockout = |mode| Intervention::knockout(vec![1, 9, 10], mode);
        let positions = vec![prompt.len() - 1, prompt.len() + 3];
        Reading::new(
            positions,
            [Knockout::Zero, Knockout::Mask].map(knockout).into(),
        )
    };
    let mut readings: Vec<_> = prompts.iter().map(readings).collect();
    let requests = prompts.clone().map(|prompt| Request::generate(prompt, 4));
    let mut engine = Engine::load(&weights, &plan)?;
    findings.extend(
        engine
            .checks()
            .iter()
            .map(|check| finding(check.clone(), false)),
    );
    let found = engine.run(&requests, &mut readings)?;

    options.devices = Devices::List(vec![Device::Cpu]);
    options.precision = Some(Precision::F32);
    // With gradients the engine uses burn's own operations, which gives the CPU's SIMD kernels an
    // independent reference.
    options.gradients = device == Device::Cpu;
    let given = |(prompt, outcome): (Vec<u32>, &Outcome)| {
        Request::given(prompt, outcome.reply.clone()).scored()
    };
    let requests: Vec<_> = prompts.into_iter().zip(&found).map(given).collect();
    let mut reference = Engine::load(&weights, &Plan::new(&config, &options)?)?;
    let expected = reference.run(&requests, &mut readings)?;

    let error = relative_error(&values(&found), &values(&expected));
    let bound = if precision == Precision::Bf16 {
        5e-2
    } else {
        1e-4
    };
    // An error that is not a number fails too.
    let agrees = error < bound;
    let against = if options.gradients {
        "burn's own operations"
    } else {
        "the CPU"
    };
    Ok(Finding {
        name: "results",
        found: format!(
            "{} in {precision} is within {error:.1e} of {against} on a generated model (bound {bound:.0e})",
            list(plan.shares().iter().map(|share| share.device))
        ),
        remedy: (!agrees)
            .then(|| "do not trust this device; try --dtype f32 or --device cpu".into()),
        fatal: !agrees,
    })
}

/// Each outcome's reply logits, and each of its activations over all layers.
fn values(outcomes: &[Outcome]) -> Vec<Vec<f32>> {
    let mut all = Vec::new();
    for outcome in outcomes {
        all.push(outcome.scores.iter().map(|score| score.logit).collect());
        for pass in outcome.intervened.iter().chain([&outcome.clean]) {
            for &site in Site::ALL {
                all.extend((0..).map_while(|at| pass.get(site, at)).map(Vec::from));
            }
        }
    }
    all
}

/// The largest relative L2 error among the vectors; infinite if one of them is not finite.
fn relative_error(found: &[Vec<f32>], expected: &[Vec<f32>]) -> f32 {
    let error = |(found, expected): (&Vec<f32>, &Vec<f32>)| {
        let apart: f32 = found
            .iter()
            .zip(expected)
            .map(|(a, b)| (a - b).powi(2))
            .sum();
        let error = (apart / expected.iter().map(|b| b * b).sum::<f32>()).sqrt();
        if error.is_nan() { f32::INFINITY } else { error }
    };
    found.iter().zip(expected).map(error).fold(0.0, f32::max)
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for finding in &self.findings {
            let state = match (&finding.remedy, finding.fatal) {
                (None, _) => "ok",
                (_, false) => "note",
                (_, true) => "FAIL",
            };
            writeln!(
                f,
                "{state:5} {:10} {}",
                finding.name,
                printable(&finding.found)
            )?;
            if let Some(remedy) = &finding.remedy {
                writeln!(f, "{:16} {}", "", printable(remedy))?;
            }
        }
        f.write_str(if self.is_healthy() {
            "Ready to run."
        } else {
            "Not ready."
        })
    }
}

#[cfg(test)]
mod tests {
    use super::relative_error;

    #[test]
    fn the_worst_vector_counts_and_nan_is_never_close() {
        let expected = [vec![3.0, 4.0], vec![1.0, 0.0]];
        assert_eq!(
            relative_error(&[vec![3.0, 5.0], vec![1.0, 0.5]], &expected),
            0.5
        );
        let broken = [vec![f32::NAN, 4.0], vec![1.0, 0.0]];
        assert_eq!(relative_error(&broken, &expected), f32::INFINITY);
    }
}

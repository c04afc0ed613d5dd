//! Runs the same tokens on the chosen devices and on the CPU, and compares the results.

use truthpath_extract::{
    Device, Devices, Engine, Intervention, Knockout, Options, Outcome, Plan, Precision, Reading,
    Request, Site,
};
use truthpath_model::{Config, Weights};

use super::{Finding, finding};
use crate::base::{Result, list};

/// Wide enough for a card's tensor cores, and with grouped heads as in Llama 3.
const MODEL: &str = r#"{"model_type": "llama", "architectures": ["LlamaForCausalLM"],
    "hidden_size": 256, "intermediate_size": 512, "num_hidden_layers": 1, "num_attention_heads": 4,
    "num_key_value_heads": 2, "vocab_size": 512, "max_position_embeddings": 512,
    "rms_norm_eps": 1e-5, "rope_theta": 5e5, "torch_dtype": "bfloat16"}"#;

/// What the check at loading found is added to `findings`.
pub fn on_generated_model(options: &Options, findings: &mut Vec<Finding>) -> Result<Finding> {
    let config = Config::from_json(MODEL)?.with_layers(least_layers(&options.devices).max(3))?;
    let prompt = |length: u32| {
        (0..length)
            .map(|at| (at * at + at / 8 * length) % 512)
            .collect()
    };
    let case = |length: u32| {
        let last = length as usize - 1;
        Case {
            prompt: prompt(length),
            reply: None,
            keys: vec![1, 9, 10],
            positions: vec![last, last + GENERATED_TOKENS],
        }
    };
    let comparison = Comparison {
        name: "results",
        subject: "a generated model".into(),
        config: &config,
        weights: &Weights::random(&config, 0),
        cases: [12, 41, 300].map(case).into(),
    };
    comparison.run(options.clone(), findings)
}

const GENERATED_TOKENS: usize = 4;

/// Each device that is named must get a layer.
pub fn least_layers(devices: &Devices) -> usize {
    match devices {
        Devices::List(list) => list.len(),
        _ => 1,
    }
}

/// A sequence that is read at `positions`: clean, and with `keys` knocked out in both ways.
pub struct Case {
    pub prompt: Vec<u32>,
    /// Without it the devices generate one, and its logits are compared too.
    pub reply: Option<Vec<u32>>,
    pub keys: Vec<usize>,
    pub positions: Vec<usize>,
}

pub struct Comparison<'a> {
    /// The finding's name.
    pub name: &'static str,
    /// What is run, in words.
    pub subject: String,
    pub config: &'a Config,
    pub weights: &'a Weights,
    pub cases: Vec<Case>,
}

impl Comparison<'_> {
    /// What the check at loading found is added to `findings`.
    pub fn run(&self, mut options: Options, findings: &mut Vec<Finding>) -> Result<Finding> {
        options.sites = Site::ALL.to_vec();
        options.token_budget = Some(1024);
        let plan = Plan::new(self.config, &options)?;
        let (device, precision) = (plan.shares()[0].device, plan.precision());

        // The device decodes with its cache; the reference then reads the same tokens in one pass.
        let reading = |case: &Case| {
            let knockout = |mode| Intervention::knockout(case.keys.clone(), mode);
            let knockouts = [Knockout::Zero, Knockout::Mask].map(knockout);
            Reading::new(case.positions.clone(), knockouts.into())
        };
        let mut readings: Vec<_> = self.cases.iter().map(reading).collect();
        let request = |case: &Case| match &case.reply {
            Some(reply) => Request::given(case.prompt.clone(), reply.clone()),
            None => Request::generate(case.prompt.clone(), GENERATED_TOKENS),
        };
        let requests: Vec<_> = self.cases.iter().map(request).collect();
        let mut engine = Engine::load(self.weights, &plan)?;
        findings.extend((engine.checks().iter()).map(|check| finding(check.clone(), false)));
        let found = engine.run(&requests, &mut readings)?;
        drop(engine);

        options.devices = Devices::List(vec![Device::Cpu]);
        options.precision = Some(Precision::F32);
        // With gradients the engine uses burn's own operations, which gives the CPU's SIMD kernels an
        // independent reference.
        options.gradients = device == Device::Cpu;
        let given = |(case, outcome): (&Case, &Outcome)| match case.reply {
            Some(_) => request(case),
            None => Request::given(case.prompt.clone(), outcome.reply.clone()).scored(),
        };
        let requests: Vec<_> = self.cases.iter().zip(&found).map(given).collect();
        let mut reference = Engine::load(self.weights, &Plan::new(self.config, &options)?)?;
        let expected = reference.run(&requests, &mut readings)?;

        let error = relative_error(&values(&found), &values(&expected));
        let bound = match precision {
            Precision::Bf16 => 5e-2,
            Precision::Int16 => 5e-3,
            _ => 1e-4,
        };
        // An error that is not a number fails too.
        let agrees = error < bound;
        let against = if options.gradients {
            "burn's own operations"
        } else {
            "the CPU"
        };
        Ok(Finding {
            name: self.name,
            found: format!(
                "{} in {precision} is within {error:.1e} of {against} on {} (bound {bound:.0e})",
                list(plan.shares().iter().map(|share| share.device)),
                self.subject
            ),
            remedy: (!agrees)
                .then(|| "do not trust this device; try --dtype f32 or --device cpu".into()),
            fatal: !agrees,
        })
    }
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
    // A reply that is only read has no logits.
    all.retain(|values| !values.is_empty());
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

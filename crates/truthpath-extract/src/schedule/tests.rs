//! The scheduler against a decoder whose every value is a hash of the tokens that it was computed
//! from, so that a wrong, stale or freed slot shows.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use truthpath_model::Config;

use super::*;
use crate::pass::{Choice, Source};
use crate::values::Recycler;
use crate::{Device, Intervention, Knockout, Options, Reading, Site, Step, TokenScore};

/// Stands for the activations after `tokens`, with attention to `keys` blocked.
fn digest(tokens: &[u32], keys: &[usize]) -> u32 {
    let mut hasher = DefaultHasher::new();
    (tokens, keys).hash(&mut hasher);
    (hasher.finish() % 1_000_000) as u32
}

/// Mostly a function of the last token, so that replies repeat and some drafts are right.
fn next_token(tokens: &[u32]) -> u32 {
    let noise = digest(tokens, &[]).is_multiple_of(4);
    (tokens[tokens.len() - 1] + if noise { 3 } else { 1 }) % 5
}

#[derive(Default)]
struct Hashing {
    tokens: HashMap<Slot, u32>,
    captured: HashMap<Slot, u32>,
    size: (usize, usize),
    /// For each pass: its rows, and how many of them were under an intervention.
    passes: Vec<(usize, usize)>,
}

impl Forward for Hashing {
    fn resize_cache(&mut self, slots: usize, spare: usize) -> Result<()> {
        self.size = (slots, spare);
        Ok(())
    }

    fn unembed(&mut self, _: &[f32]) -> Result<Vec<f32>> {
        unreachable!("the scheduler does not unembed")
    }

    fn submit(&mut self, pass: &Pass<'_>) -> Result<Later<Output>> {
        let rows = pass.tokens.len();
        self.passes.push((rows, rows - pass.slots.len()));
        assert!(pass.slots.iter().all(|&slot| (slot as usize) < self.size.0));
        self.tokens
            .extend(pass.slots.iter().copied().zip(pass.tokens.clone()));
        let tiles = pass.tiles(1);
        let text = |row: usize| -> Vec<u32> {
            let token = |position| match tiles[row].source(position) {
                Source::Cached(slot) => self.tokens[&slot],
                Source::Row(row) => pass.tokens[row],
            };
            (0..tiles[row].positions().end).map(token).collect()
        };
        for (&row, &slot) in pass.kept.iter().zip(&pass.captures) {
            assert!((slot as usize) < self.size.0 + self.size.1);
            let keys = tiles[row]
                .segment
                .intervention
                .map_or(&[][..], |one| &one.keys);
            self.captured.insert(slot, digest(&text(row), keys));
        }
        let choice = |&(kept, target): &(usize, Option<u32>)| {
            let text = text(pass.kept[kept]);
            let logit = digest(&text, &[]) as f32;
            Choice {
                token: target.unwrap_or(next_token(&text)),
                score: TokenScore {
                    logit,
                    log_prob: 0.0,
                },
            }
        };
        let output = Output {
            choices: pass.scored.iter().map(choice).collect(),
            activations: pass
                .reads
                .iter()
                .map(|slot| {
                    let value = [self.captured[slot] as f32];
                    Recycler::default().values(
                        burn::tensor::DType::F32,
                        [bytemuck::cast_slice(&value)].into_iter(),
                    )
                })
                .collect(),
            ..Output::default()
        };
        Ok(Box::new(|| Ok(output)))
    }
}

/// Ends each reply at a given length, and reads its ends under one knockout.
struct Script {
    /// The prompt's length, the reply's, and whether the reply's last token stops it.
    rows: Vec<(usize, usize, bool)>,
    finished: Vec<usize>,
}

impl Script {
    fn positions(&self, row: usize, reply: usize) -> Vec<usize> {
        let last = self.rows[row].0 - 1;
        vec![last + reply, last, last + reply]
    }
}

impl Reader for Script {
    fn step(&mut self, row: usize, reply: &[u32]) -> Step {
        match self.rows[row] {
            (_, length, true) if reply.len() == length => Step::StopAfter,
            (_, length, _) if reply.len() > length => Step::StopBefore,
            _ => Step::Continue,
        }
    }

    fn reading(&mut self, row: usize, reply: &[u32]) -> Reading {
        let knockout = Intervention::knockout(vec![row % self.rows[row].0], Knockout::Zero);
        Reading::new(self.positions(row, reply.len()), vec![knockout])
    }

    fn finished(&mut self, row: usize) {
        self.finished.push(row);
    }
}

/// Runs the prompts, and compares every outcome with what the tokens alone say it must be.
fn run_and_check(
    kind: Device,
    budget: usize,
    limit: usize,
    rows: &[(Vec<u32>, usize, bool)],
) -> (Hashing, Work) {
    let options = Options {
        devices: "cpu".parse().unwrap(),
        token_budget: Some(budget),
        ..Options::default()
    };
    let config = Config::shape("llama-3.2-1b")
        .unwrap()
        .with_layers(1)
        .unwrap();
    let mut plan = Plan::new(&config, &options).unwrap();
    plan.footprint.kind = kind;
    let requests: Vec<_> = rows
        .iter()
        .map(|row| Request::generate(row.0.clone(), limit))
        .collect();
    let mut script = Script {
        rows: rows.iter().map(|row| (row.0.len(), row.1, row.2)).collect(),
        finished: Vec::new(),
    };
    let (mut decoder, mut work) = (Hashing::default(), Work::default());
    let outcomes = run(
        &mut decoder,
        &plan,
        &mut work,
        &Scope::default(),
        &mut Kept::default(),
        &requests,
        &mut script,
    )
    .unwrap();

    script.finished.sort_unstable();
    assert_eq!(script.finished, (0..rows.len()).collect::<Vec<_>>());
    for (row, ((prompt, length, _), outcome)) in rows.iter().zip(outcomes).enumerate() {
        let (mut tokens, mut logits) = (prompt.clone(), Vec::new());
        for _ in 0..limit.min(*length) {
            logits.push(digest(&tokens, &[]) as f32);
            tokens.push(next_token(&tokens));
        }
        assert_eq!(outcome.reply, tokens[prompt.len()..]);
        assert_eq!(
            outcome.scores.iter().map(|s| s.logit).collect::<Vec<_>>(),
            logits
        );
        let key = row % prompt.len();
        for (number, at) in script
            .positions(row, outcome.reply.len())
            .into_iter()
            .enumerate()
        {
            let expected = |keys| [digest(&tokens[..=at], keys) as f32];
            let blocked = if at > key { &[key][..] } else { &[] };
            assert_eq!(
                outcome.clean.get(Site::MlpOut, number).unwrap(),
                expected(&[])
            );
            assert_eq!(
                outcome.intervened[0].get(Site::MlpOut, number).unwrap(),
                expected(blocked)
            );
        }
    }
    (decoder, work)
}

#[test]
fn the_last_long_reply_is_accompanied_by_the_others_knockouts() {
    let prompt = |row: u32| (0..30).map(|at| 100 + row * 30 + at).collect();
    let mut rows: Vec<_> = (0..60).map(|row| (prompt(row), 1, false)).collect();
    rows.push((prompt(60), 12, false));
    let (decoder, _) = run_and_check(Device::Cpu, 8192, 48, &rows);
    let computing = decoder.passes.iter().filter(|(rows, _)| *rows > 0);
    let (_, but_last) = computing
        .collect::<Vec<_>>()
        .split_last()
        .map(|(a, b)| (**a, b.to_vec()))
        .unwrap();
    assert!(but_last.iter().all(|(rows, _)| *rows >= 32), "{but_last:?}");
    assert!(
        but_last
            .iter()
            .filter(|(rows, blocked)| *blocked > 0 && rows > blocked)
            .count()
            >= 8
    );
}

#[test]
fn drafts_end_a_repeating_reply_in_fewer_passes_and_only_right_ones_count() {
    let (decoder, work) = run_and_check(Device::Cpu, 512, 48, &[(vec![0, 1, 2, 3, 4], 40, false)]);
    assert!(work.passes < 30, "{} passes", work.passes);
    assert_eq!(work.decode.tokens, 40);
    assert!(
        decoder
            .passes
            .iter()
            .map(|pass| pass.0 - pass.1)
            .sum::<usize>()
            > 45
    );
}

#[test]
fn a_long_passage_is_computed_once_in_passes_of_the_usual_size() {
    let prompt = |row: u32| {
        let passage = (0..1500).map(|at| 100 + at % 50 + row % 3);
        passage.chain([200 + row, 7, 8]).collect()
    };
    let rows: Vec<_> = (0..12).map(|row| (prompt(row), 3, false)).collect();
    for kind in [Device::Cpu, Device::Wgpu(0)] {
        // Two passages do not fit the larger cache, and one does not fit the smaller.
        for budget in [512, 2048] {
            let (decoder, work) = run_and_check(kind, budget, 4, &rows);
            assert_eq!(work.prefill.tokens, 3 * 1500 + 12 * 3);
            assert!(
                decoder
                    .passes
                    .iter()
                    .all(|(rows, blocked)| rows - blocked <= 384)
            );
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    /// On wgpu the scheduler runs a pass ahead, as on every GPU.
    #[test]
    fn every_outcome_comes_from_its_own_tokens(
        kind in prop::sample::select(vec![Device::Cpu, Device::Wgpu(0), Device::Cuda(0)]),
        budget in prop::sample::select(vec![1, 70, 400, 8192]),
        limit in 1..14usize,
        rows in prop::collection::vec((prop::collection::vec(0..3u32, 1..24), 0..16usize, any::<bool>()), 0..120),
    ) {
        run_and_check(kind, budget, limit, &rows);
    }
}

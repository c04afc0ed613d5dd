use truthpath_extract::{Intervention, Knockout, Outcome, Reader, Reading, Request, Site, Step};

use crate::reference::{flatten, worst_error};
use crate::tiny;

/// Ends replies at different lengths in each possible way, and reads their last token.
struct Ragged(Vec<usize>);

impl Reader for Ragged {
    fn step(&mut self, _: usize, reply: &[u32]) -> Step {
        match reply[reply.len() - 1] % 7 {
            0 => Step::StopBefore,
            1 => Step::StopAfter,
            _ => Step::Continue,
        }
    }

    fn reading(&mut self, row: usize, reply: &[u32]) -> Reading {
        let knockout = Intervention::knockout(vec![self.0[row] / 2], Knockout::Zero);
        Reading::new(vec![self.0[row] + reply.len() - 1], vec![knockout])
    }
}

/// Prompts that share openings of several lengths; some are equal, and some open others.
fn prompts() -> Vec<Vec<u32>> {
    let prompt = |row: u32| {
        let own = (0..row % 6).map(|index| (row * 37 + index * 11) % 200);
        (0..9)
            .chain((0..row % 4).map(|_| 50 + row % 3))
            .chain(own)
            .collect()
    };
    (0..40).map(prompt).collect()
}

fn run(engine: &mut truthpath_extract::Engine, prompts: &[Vec<u32>]) -> Vec<Outcome> {
    let requests: Vec<_> = prompts
        .iter()
        .map(|prompt| Request::generate(prompt.clone(), 5))
        .collect();
    engine
        .run(
            &requests,
            &mut Ragged(prompts.iter().map(Vec::len).collect()),
        )
        .unwrap()
}

#[test]
fn a_row_is_the_same_alone_batched_reordered_and_in_a_small_cache() {
    let (mut engine, width) = tiny("llama", |_| {});
    let prompts = prompts();
    let alone: Vec<_> = prompts
        .chunks(1)
        .flat_map(|prompt| run(&mut engine, prompt))
        .collect();
    assert!(alone.iter().any(|outcome| outcome.truncated));
    assert!(alone.iter().any(|outcome| outcome.reply.is_empty()));

    let mut reversed = run(
        &mut engine,
        &prompts.iter().rev().cloned().collect::<Vec<_>>(),
    );
    reversed.reverse();
    let in_cache_of = |tokens| {
        run(
            &mut tiny("llama", |o| o.token_budget = Some(tokens)).0,
            &prompts,
        )
    };
    for batched in [
        run(&mut engine, &prompts),
        reversed,
        in_cache_of(60),
        in_cache_of(1),
    ] {
        assert_eq!(batched.len(), alone.len());
        for (batched, alone) in batched.iter().zip(&alone) {
            assert_eq!(
                (&batched.reply, batched.truncated),
                (&alone.reply, alone.truncated)
            );
            assert_eq!(batched.scores.len(), batched.reply.len());
            for (a, b) in [
                (&batched.clean, &alone.clean),
                (&batched.intervened[0], &alone.intervened[0]),
            ] {
                assert!(worst_error(&flatten(a), &flatten(b), width) < 1e-4);
            }
        }
    }
}

#[test]
fn shared_openings_and_unaffected_tokens_are_not_computed_again() {
    let (mut engine, _) = tiny("llama", |_| {});
    let requests = [
        vec![1, 2, 3, 4, 5, 6],
        vec![1, 2, 3, 7, 8],
        vec![1, 2, 3, 4, 9],
    ];
    let knockout = Reading::new(
        vec![5],
        vec![Intervention::knockout(vec![3], Knockout::Mask)],
    );
    engine
        .run(
            &requests.map(|tokens| Request::given(tokens, vec![])),
            &mut vec![knockout],
        )
        .unwrap();
    assert_eq!(engine.work().prefill.tokens, 6 + 2 + 1);
    assert_eq!(engine.work().intervention.tokens, 2);
}

#[test]
fn a_knockout_changes_only_what_it_covers() {
    let (mut engine, width) = tiny("llama", |_| {});
    let knockout = |keys: &[usize]| Intervention::knockout(keys.to_vec(), Knockout::Zero);
    let interventions = vec![knockout(&[]), knockout(&[5]), knockout(&[2]).layers(1..2)];
    let request = Request::given(vec![9, 8, 7, 6, 5, 4], vec![]);
    let outcome = engine
        .run(&[request], &mut vec![Reading::new(vec![5], interventions)])
        .unwrap()
        .remove(0);
    assert_eq!(outcome.intervened[0], outcome.clean);
    assert_eq!(
        outcome.intervened[1], outcome.clean,
        "a token still attends to itself"
    );

    let [clean, late] =
        [&outcome.clean, &outcome.intervened[2]].map(|a| a.get(Site::AttnOut, 0).unwrap());
    assert!(worst_error(&late[..width], &clean[..width], width) < 1e-4);
    assert!(worst_error(&late[width..], &clean[width..], width) > 1e-3);
}

#[test]
fn the_first_layers_alone_read_as_in_the_whole_model() {
    let read = |layers| {
        let (mut engine, width) = tiny("qwen2", |options| options.layers = layers);
        let mut readings = vec![Reading::new(vec![3], vec![])];
        let outcomes = engine
            .run(&[Request::given(vec![9, 8, 7], vec![6])], &mut readings)
            .unwrap();
        (
            outcomes[0].clean.get(Site::ResidPost, 0).unwrap().to_vec(),
            width,
        )
    };
    let ((whole, width), (first, _)) = (read(None), read(Some(1)));
    assert!(worst_error(&first, &whole[..width], width) < 1e-4);
}

/// On the CPU a pass holds 384 rows. The reply starts in the second of three passes.
#[test]
fn a_text_of_several_passes_is_scored_and_read_as_in_one() {
    let (mut engine, width) = tiny("gemma2", |_| {});
    let tokens: Vec<u32> = (0..1000).map(|at| at * at % 97).collect();
    let request = Request::given(tokens[..700].to_vec(), tokens[700..].to_vec()).scored();
    // A factor of 1 on the first key recomputes all that follows it, in one pass.
    let reading = Reading::new(
        vec![699, 760, 999],
        vec![Intervention::scale(vec![0], vec![1.0; 3])],
    );
    let outcome = engine
        .run(&[request], &mut vec![reading])
        .unwrap()
        .remove(0);
    let (in_parts, in_one) = (flatten(&outcome.clean), flatten(&outcome.intervened[0]));
    assert!(worst_error(&in_parts, &in_one, width) < 1e-4);
    assert_eq!(outcome.scores.len(), 300);
    for next in [700, 768, 769, 999] {
        let expected = engine.logits(&tokens[..next]).unwrap()[tokens[next] as usize];
        assert!((outcome.scores[next - 700].logit - expected).abs() < 1e-3);
    }
}

//! Whole requests under an intervention, sampled replies, and calls that compute or copy out less.

use truthpath_extract::{
    Direction, Intervention, Knockout, Outcome, Reading, Request, Sampling, Scope, Site,
};

use crate::reference::{assert_close, cases, flatten, worst_error};
use crate::tiny;

#[test]
fn requests_under_knockouts_match_transformers() {
    assert_requests_match(false);
}

#[test]
fn the_same_requests_on_the_portable_kernels_match_transformers() {
    assert_requests_match(true);
}

/// The three requests of a case have the same tokens, so sharing too many would show.
fn assert_requests_match(gradients: bool) {
    let (mut engine, width) = tiny("llama", |options| options.gradients = gradients);
    for case in cases("llama") {
        let clean = Request::given(case.tokens("prompt"), case.tokens("reply"));
        let under =
            |mode| (clean.clone()).under(Intervention::knockout(case.positions("keys"), mode));
        let requests = [under(Knockout::Zero), clean.clone(), under(Knockout::Mask)];
        let mut readings = vec![Reading::new(case.positions("positions"), vec![]); 3];
        let outcomes = engine.run(&requests, &mut readings).unwrap();
        for (name, outcome) in ["zero", "clean", "mask"].iter().zip(outcomes) {
            let error = worst_error(&flatten(&outcome.clean), &case.floats(name), width);
            assert!(error < 1e-4, "{name}: relative error {error}");
        }
    }
}

#[test]
fn requests_share_tokens_for_as_long_as_their_knockouts_agree() {
    let (mut engine, width) = tiny("llama", |_| {});
    let text = Request::given((10..20).collect(), vec![]);
    let knockouts =
        [vec![2], vec![2, 6], vec![6]].map(|keys| Intervention::knockout(keys, Knockout::Zero));
    let requests = knockouts.clone().map(|one| text.clone().under(one));
    let mut readings = vec![Reading::new(vec![9], vec![]); 3];
    let outcomes = engine.run(&requests, &mut readings).unwrap();
    // Positions 0 to 2 once, 3 to 6 with and without key 2, and 7 to 9 for each.
    assert_eq!(engine.work().prefill.tokens, 3 + 2 * 4 + 3 * 3);

    let mut readings = vec![Reading::new(vec![9], knockouts.into())];
    let expected = engine.run(&[text], &mut readings).unwrap().remove(0);
    for (found, expected) in outcomes.iter().zip(&expected.intervened) {
        assert!(worst_error(&flatten(&found.clean), &flatten(expected), width) < 1e-4);
    }
    let refusal = engine.run(&requests[..1], &mut readings).unwrap_err();
    assert!(refusal.to_string().contains("already runs under"));
}

#[test]
fn a_scope_gives_the_first_layers_or_only_dot_products() {
    let (mut engine, width) = tiny("llama", |_| {});
    let mut read = |scope: &Scope| {
        let request = Request::given(vec![9, 8, 7], vec![6, 5]);
        let mut readings = vec![Reading::new(vec![4, 2], vec![])];
        let outcomes = engine.run_within(scope, &[request], &mut readings);
        outcomes.map(|mut all| all.remove(0).clean)
    };
    let mut scope = Scope::default();
    let whole = read(&scope).unwrap();
    assert_eq!(whole.dots(0), None);

    scope.layers = Some(2);
    let first = read(&scope).unwrap();
    let expected = &whole.get(Site::MlpOut, 1).unwrap()[..2 * width];
    assert_close(first.get(Site::MlpOut, 1).unwrap(), expected, 1e-4);

    let weights = Vec::from_iter((0..width).map(|at| (at % 5) as f32 - 1.5));
    let places = [(Site::ResidPost, 1), (Site::AttnOut, 0)];
    scope.directions = places
        .map(|(site, layer)| Direction::new(site, layer, weights.clone()))
        .into();
    let projected = read(&scope).unwrap();
    for reading in 0..2 {
        let expected = places.map(|(site, layer)| {
            let values = &whole.get(site, reading).unwrap()[layer * width..];
            values.iter().zip(&weights).map(|(a, b)| a * b).sum()
        });
        assert_close(projected.dots(reading).unwrap(), &expected, 1e-4);
    }
    assert_eq!(projected.get(Site::MlpOut, 0), None);

    for (layers, cause) in [(1, "layer 1 is past"), (4, "choose 1 to 3")] {
        scope.layers = Some(layers);
        assert!(read(&scope).unwrap_err().to_string().contains(cause));
    }
}

#[test]
fn sampled_replies_follow_their_seeds_and_share_their_prompt() {
    let (mut engine, _) = tiny("llama", |_| {});
    let greedy = Request::generate((10..30).collect(), 6);
    let requests = Vec::from_iter((0..10).map(|seed| greedy.clone().sampled(Sampling::new(seed))));
    let together = engine.run(&requests, &mut Vec::new()).unwrap();
    assert_eq!(engine.work().prefill.tokens, 19 + 10);
    assert!(together.iter().any(|one| one.reply != together[0].reply));

    let mut run = |request: Request| engine.run(&[request], &mut Vec::new()).unwrap().remove(0);
    assert_eq!(run(requests[7].clone()).reply, together[7].reply);
    let log_probs = |one: &Outcome| Vec::from_iter(one.scores.iter().map(|score| score.log_prob));
    let forced = run(Request::given((10..30).collect(), together[7].reply.clone()).scored());
    assert_close(&log_probs(&together[7]), &log_probs(&forced), 1e-4);

    let mut narrow = Sampling::new(3);
    narrow.top_p = 0.0;
    assert_eq!(run(greedy.clone().sampled(narrow)).reply, run(greedy).reply);
}

#[test]
fn a_call_can_reuse_the_opening_of_the_call_before() {
    let (mut engine, width) = tiny("llama", |_| {});
    let mut scope = Scope::default();
    scope.reuses_opening = true;
    let mut call = |scope: &Scope, last: u32, reply: usize| {
        let before = engine.work().prefill.tokens;
        let request = Request::given((10..30).chain([last]).collect(), vec![7; reply]);
        let mut readings = vec![Reading::new(vec![20], vec![])];
        let outcomes = engine.run_within(scope, &[request], &mut readings).unwrap();
        (
            engine.work().prefill.tokens - before,
            flatten(&outcomes[0].clean),
        )
    };
    assert_eq!(call(&scope, 1, 0).0, 21);
    let (reused, afresh) = (call(&scope, 2, 0), call(&Scope::default(), 2, 0));
    assert_eq!((reused.0, afresh.0), (1, 21));
    assert!(worst_error(&reused.1, &afresh.1, width) < 1e-4);

    // A shallow call leaves no keys in the later layers, and a larger cache is a new one.
    let mut shallow = scope.clone();
    shallow.layers = Some(1);
    assert_eq!(call(&shallow, 3, 0).0, 21);
    assert_eq!(call(&scope, 4, 0).0, 21);
    assert_eq!(call(&scope, 5, 600).0, 621);
}

/// Stops after so many passes, and keeps each reply so far.
struct Pausing {
    passes: usize,
    replies: Vec<Vec<u32>>,
}

impl truthpath_extract::Reader for Pausing {
    fn step(&mut self, row: usize, reply: &[u32]) -> truthpath_extract::Step {
        self.replies[row] = reply.into();
        truthpath_extract::Step::Continue
    }

    fn reading(&mut self, _: usize, _: &[u32]) -> Reading {
        Reading::default()
    }

    fn proceed(&mut self) -> Result<(), truthpath_extract::Cause> {
        self.passes = self.passes.checked_sub(1).ok_or("paused")?;
        Ok(())
    }
}

#[test]
fn stopped_replies_go_on_after_another_call_without_being_computed_again() {
    let (mut engine, mut scope) = (tiny("llama", |_| {}).0, Scope::default());
    scope.reuses_opening = true;
    let prompts = [Vec::from_iter(10..40), Vec::from_iter(50..70)];
    let requests = prompts.clone().map(|prompt| Request::generate(prompt, 40));
    let whole = engine.run(&requests, &mut Vec::new()).unwrap();
    // The second of these needs the whole cache.
    for (between, is_kept) in [(100, true), (380, false)] {
        let mut reader = Pausing {
            passes: 3,
            replies: vec![Vec::new(); 2],
        };
        assert!(engine.run_within(&scope, &requests, &mut reader).is_err());
        let other = [Request::generate(vec![7; between], between / 3)];
        engine.run_within(&scope, &other, &mut Vec::new()).unwrap();

        let rest = prompts.iter().zip(&reader.replies).map(|(prompt, reply)| {
            assert!((1..40).contains(&reply.len()));
            Request::generate([&prompt[..], reply].concat(), 40 - reply.len())
        });
        let before = engine.work().prefill.tokens;
        let found = engine
            .run_within(&scope, &Vec::from_iter(rest), &mut Vec::new())
            .unwrap();
        assert_eq!(engine.work().prefill.tokens - before == 2, is_kept);
        for ((start, end), whole) in reader.replies.iter().zip(found).zip(&whole) {
            assert_eq!([&start[..], &end.reply].concat(), whole.reply);
        }
    }
}

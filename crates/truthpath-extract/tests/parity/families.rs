use truthpath_extract::{Devices, Engine, Outcome, Precision, Request};

use crate::reference::{Case, assert_matches_transformers, assert_scores, cases};
use crate::{FAMILIES, in_bf16, tiny};

fn given(case: &Case) -> Request {
    Request::given(case.tokens("prompt"), case.tokens("reply")).scored()
}

#[test]
fn every_family_matches_transformers() {
    for &family in FAMILIES {
        assert_matches_transformers(family, tiny(family, |_| {}));
    }
}

/// Asking for gradients is what puts a device on the portable kernels.
#[test]
fn the_portable_kernels_match_transformers() {
    for &family in FAMILIES {
        assert_matches_transformers(family, tiny(family, |options| options.gradients = true));
    }
}

fn assert_split_matches(gradients: bool) {
    let split = tiny("llama", |options| {
        let Devices::List(devices) = &options.devices else {
            panic!("name one device, such as cuda:0")
        };
        options.devices = Devices::List(vec![devices[0]; 2]);
        options.gradients = gradients;
    });
    assert_matches_transformers("llama", split);
}

#[test]
fn a_model_split_over_devices_gives_the_unsplit_values() {
    assert_split_matches(false);
}

#[test]
fn the_portable_kernels_split_over_devices_give_the_unsplit_values() {
    assert_split_matches(true);
}

/// Also gives the engine, for what else is to be checked.
fn assert_given_replies_match(family: &str, gradients: bool) -> (Engine, Vec<Outcome>) {
    let (mut engine, width) = tiny(family, |options| options.gradients = gradients);
    let cases = cases(family);
    let requests: Vec<_> = cases.iter().map(given).collect();
    let mut readings: Vec<_> = cases.iter().map(Case::reading).collect();
    let outcomes = engine.run(&requests, &mut readings).unwrap();
    for (case, outcome) in cases.iter().zip(&outcomes) {
        let error = case.activation_error(outcome, width);
        assert!(error < 1e-4, "{family}: relative error {error}");
    }
    (engine, outcomes)
}

#[test]
fn a_given_reply_reads_as_the_generated_one() {
    let (engine, outcomes) = assert_given_replies_match("mistral", false);
    for (case, outcome) in cases("mistral").iter().zip(&outcomes) {
        assert_scores(case, outcome);
    }
    assert_eq!(engine.work().decode.tokens, 0);
    assert_given_replies_match("phi3", false);
}

/// Past its context, dynamic rope has other frequencies at each length. In transformers, as here, a
/// reply's cached keys keep theirs, while a given text is rotated as a whole.
fn assert_dynamic_rope_matches(gradients: bool) {
    let (mut engine, _) = assert_given_replies_match("dynamic", gradients);
    let cases = cases("dynamic");
    let requests: Vec<_> = cases.iter().map(Case::generate).collect();
    for (case, outcome) in cases
        .iter()
        .zip(engine.run(&requests, &mut Vec::new()).unwrap())
    {
        assert_eq!(outcome.reply, case.tokens("reply"));
        assert_scores(case, &outcome);
    }
}

#[test]
fn dynamic_rope_matches_transformers() {
    assert_dynamic_rope_matches(false);
}

#[test]
fn dynamic_rope_on_the_portable_kernels_matches_transformers() {
    assert_dynamic_rope_matches(true);
}

/// bf16 keeps 8 bits, and these checkpoints' sharp attention magnifies each rounding. One case goes
/// past position 256, where angles computed in bf16 would be wrong altogether.
#[test]
fn int16_drifts_by_less_than_half_a_percent() {
    for &family in FAMILIES {
        let (mut engine, width) = tiny(family, |options| {
            options.devices = "cpu".parse().unwrap();
            options.precision = Some(Precision::Int16);
        });
        for case in cases(family) {
            let outcomes = engine
                .run(&[given(&case)], &mut vec![case.reading()])
                .unwrap();
            let error = case.activation_error(&outcomes[0], width);
            assert!(
                (1e-5..5e-3).contains(&error),
                "{family}: relative error {error}"
            );
        }
    }
}

#[test]
fn bf16_drifts_by_less_than_a_tenth() {
    for family in ["llama-sharded", "gemma2", "olmo2"] {
        let (mut engine, width) = tiny(family, in_bf16);
        for case in cases(family) {
            let outcomes = engine
                .run(&[given(&case)], &mut vec![case.reading()])
                .unwrap();
            let error = case.activation_error(&outcomes[0], width);
            assert!(
                (1e-4..0.1).contains(&error),
                "{family}: relative error {error}"
            );
        }
    }
}

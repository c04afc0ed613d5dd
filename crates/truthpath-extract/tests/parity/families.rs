use truthpath_extract::{Devices, Request};

use crate::reference::{Case, assert_matches_transformers, assert_scores, cases};
use crate::{FAMILIES, in_bf16, tiny};

fn given(case: &Case) -> Request {
    Request::given(case.tokens("prompt"), case.tokens("reply")).scored()
}

#[test]
fn every_family_matches_transformers() {
    for family in FAMILIES {
        assert_matches_transformers(family, tiny(family, |_| {}));
    }
}

/// Asking for gradients is what puts a device on the portable kernels.
#[test]
fn the_portable_kernels_match_transformers() {
    for family in FAMILIES {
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

#[test]
fn a_given_reply_reads_as_the_generated_one() {
    let ((mut engine, width), cases) = (tiny("mistral", |_| {}), cases("mistral"));
    let requests: Vec<_> = cases.iter().map(given).collect();
    let outcomes = engine.run(
        &requests,
        &mut cases.iter().map(Case::reading).collect::<Vec<_>>(),
    );
    for (case, outcome) in cases.iter().zip(outcomes.unwrap()) {
        assert!(case.activation_error(&outcome, width) < 1e-4);
        assert_scores(case, &outcome);
    }
    assert_eq!(engine.work().decode.tokens, 0);
}

/// bf16 keeps 8 bits, and these checkpoints' sharp attention magnifies each rounding. One case goes
/// past position 256, where angles computed in bf16 would be wrong altogether.
#[test]
fn bf16_drifts_by_less_than_a_tenth() {
    let (mut engine, width) = tiny("llama-sharded", in_bf16);
    for case in cases("llama-sharded") {
        let outcomes = engine
            .run(&[given(&case)], &mut vec![case.reading()])
            .unwrap();
        let error = case.activation_error(&outcomes[0], width);
        assert!((1e-4..0.1).contains(&error), "relative error {error}");
    }
}

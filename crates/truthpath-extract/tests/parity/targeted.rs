//! Knockouts of some layers or heads, against `scripts/make_knockout_fixtures.py`.

use truthpath_extract::{Intervention, Knockout, Reading, Request};

use crate::reference::{cases, flatten, worst_error};
use crate::tiny;

#[test]
fn knockouts_of_some_layers_or_heads_match_pytorch() {
    assert_knockouts_match(false);
}

#[test]
fn the_same_knockouts_on_the_portable_kernels_match_pytorch() {
    assert_knockouts_match(true);
}

fn assert_knockouts_match(gradients: bool) {
    let case = &cases("targeted")[0];
    let knockout = |mode| Intervention::knockout(case.positions("keys"), mode);
    let heads = || vec![(2, 3), (0, 1), (2, 2)];
    let (names, interventions): (Vec<_>, Vec<_>) = [
        ("layers", knockout(Knockout::Zero).layers(1..2)),
        ("heads", knockout(Knockout::Zero).heads(heads())),
        ("masked_heads", knockout(Knockout::Mask).heads(heads())),
    ]
    .into_iter()
    .unzip();
    let prompt = case.tokens("prompt");
    let reading = Reading::new(vec![prompt.len() - 1], interventions);
    let requests = [Request::given(prompt, Vec::new())];
    let (mut engine, width) = tiny("llama", |options| options.gradients = gradients);
    let outcomes = engine.run(&requests, &mut vec![reading]).unwrap();
    for (name, found) in names.iter().zip(&outcomes[0].intervened) {
        let error = worst_error(&flatten(found), &case.floats(name), width);
        assert!(error < 1e-4, "{name}: relative error {error}");
    }
}

#[test]
fn a_head_that_the_model_lacks_is_refused() {
    let (mut engine, _) = tiny("llama", |_| {});
    let knockout = Intervention::knockout(vec![0], Knockout::Zero).heads(vec![(1, 4)]);
    let mut readings = vec![Reading::new(vec![1], vec![knockout])];
    let outcomes = engine.run(&[Request::given(vec![5, 6], Vec::new())], &mut readings);
    let error = outcomes.unwrap_err().to_string();
    assert!(error.contains("no head 1.4"), "{error}");
}

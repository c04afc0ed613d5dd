use truthpath_extract::{Intervention, Reading, Readout, Request, Site};

use crate::reference::{assert_close, cases, flatten, worst_error};
use crate::{in_bf16, tiny};

#[test]
fn saliency_and_factor_gradients_match_pytorch() {
    for family in ["llama", "mistral", "qwen3", "gemma2", "olmo2"] {
        let ((mut engine, width), cases) = (
            tiny(family, |options| options.gradients = true),
            cases(family),
        );
        let layers = cases[0].floats("factors").len();
        let (mut requests, mut readings) = (Vec::new(), Vec::new());
        for case in &cases {
            let (prompt, reply) = (case.tokens("prompt"), case.tokens("reply"));
            let (answer, keys) = (
                prompt.len()..prompt.len() + reply.len(),
                case.positions("keys"),
            );
            let readout = Readout::new(Site::MlpOut, layers - 2, 0, case.floats("direction"));
            let interventions = [
                Intervention::scale(keys.clone(), Vec::new()),
                Intervention::scale(keys, case.floats("factors")).queries(answer.clone()),
            ];
            let interventions = interventions.map(|each| each.differentiate(readout.clone()));
            readings.push(Reading::new(vec![answer.end - 1], interventions.into()));
            requests.push(Request::given(prompt, reply));
        }

        for (case, outcome) in cases
            .iter()
            .zip(engine.run(&requests, &mut readings).unwrap())
        {
            let [unchanged, scaled] = &outcome.intervened[..] else {
                panic!("two were asked for")
            };
            assert!(worst_error(&flatten(unchanged), &flatten(&outcome.clean), width) < 1e-4);
            assert!(worst_error(&flatten(scaled), &case.floats("scaled"), width) < 1e-4);

            let expected = case.floats("saliency");
            let (length, gradients) = (expected.len() / layers, unchanged.gradients().unwrap());
            let at = |index| {
                gradients.saliency(index / length, index % length..index % length + 1) as f32
            };
            assert_close(
                &(0..expected.len()).map(at).collect::<Vec<_>>(),
                &expected,
                1e-3,
            );

            let by_factor =
                (0..layers).map(|layer| scaled.gradients().unwrap().factor(layer) as f32);
            assert_close(
                &by_factor.collect::<Vec<_>>(),
                &case.floats("factor_gradients"),
                1e-3,
            );
        }
    }
}

/// CUDA differentiates in bf16, where the backward pass rounds as often again as the forward one.
#[test]
fn bf16_saliency_drifts_by_less_than_a_fifth() {
    let (mut engine, _) = tiny("llama", |options| {
        in_bf16(options);
        options.gradients = true;
    });
    let case = &cases("llama")[0];
    let (prompt, reply) = (case.tokens("prompt"), case.tokens("reply"));
    let (layers, length) = (case.floats("factors").len(), prompt.len() + reply.len());
    let readout = Readout::new(Site::MlpOut, layers - 2, 0, case.floats("direction"));
    let unchanged = Intervention::scale(case.positions("keys"), Vec::new()).differentiate(readout);
    let mut readings = vec![Reading::new(vec![length - 1], vec![unchanged])];
    let outcomes = engine
        .run(&[Request::given(prompt, reply)], &mut readings)
        .unwrap();

    let gradients = outcomes[0].intervened[0].gradients().unwrap();
    let at = |index| gradients.saliency(index / length, index % length..index % length + 1) as f32;
    let found: Vec<_> = (0..layers * length).map(at).collect();
    assert_close(&found, &case.floats("saliency"), 0.2);
}

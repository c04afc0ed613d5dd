//! Reads and edits against PyTorch's hooks, from `scripts/make_edit_fixtures.py`.

use truthpath_extract::{
    Device, Edit, Generation, Input, Knockout, Model, Options, Positions, Read, Site,
};

use crate::reference::{Case, assert_close, cases, worst_error};
use crate::tiny_model;

/// The case's prompt under its edits. Some are at positions that only generating reaches.
fn input(case: &Case, width: usize, generating: bool) -> Input {
    let (prompt, writes, vectors) = (
        case.tokens("prompt"),
        case.tokens("writes"),
        case.floats("vectors"),
    );
    let mut edits = Vec::new();
    for (&[operation, site, layer, at], vector) in
        writes.as_chunks().0.iter().zip(vectors.chunks(width))
    {
        let edit = match operation {
            0 => Edit::add(vector, layer as usize),
            1 => Edit::replace(vector, layer as usize),
            _ => Edit::ablate(vector, layer as usize),
        };
        let edit = edit.site(Site::ALL[site as usize]);
        match at as i32 {
            -1 => edits.push(edit),
            at if generating || (at as usize) < prompt.len() => {
                edits.push(edit.positions([at as isize]))
            }
            _ => {}
        }
    }
    let knockout = |key| Edit::knockout([key as isize], Knockout::Mask);
    Input::ids(prompt)
        .edits(edits)
        .edits(case.tokens("keys").into_iter().map(knockout))
}

fn assert_matches_hooks(family: &str, change: impl FnOnce(&mut Options)) {
    let (mut model, cases) = (
        tiny_model(family, change),
        cases(&format!("{family}-edits")),
    );
    let (width, layers) = (model.config().width, model.config().layers);
    let inputs =
        |generating| Vec::from_iter(cases.iter().map(|case| input(case, width, generating)));
    let every = || {
        Read::default()
            .sites(Site::ALL.to_vec())
            .positions(Positions::All)
    };
    let lens = || Read::default().layers(0..layers).positions([4, -1]);
    // Together the cases are variants of one text, and alone each is a request of its own.
    for size in [cases.len(), 1] {
        for (cases, inputs) in cases.chunks(size).zip(inputs(false).chunks(size)) {
            let read = model.activations(inputs.to_vec(), every()).all().unwrap();
            let lenses = model.logits(inputs.to_vec(), lens()).all().unwrap();
            let logits = model
                .logits(inputs.to_vec(), Read::default())
                .all()
                .unwrap();
            assert_eq!([read.len(), lenses.len(), logits.len()], [cases.len(); 3]);
            for (number, case) in cases.iter().enumerate() {
                let (expected, vocabulary) = (case.floats("lens"), logits[number].width);
                let error = worst_error(&read[number].values, &case.floats("activations"), width);
                assert!(error < 1e-4, "{family}, case {number}: {error}");
                assert!(worst_error(&lenses[number].values, &expected, vocabulary) < 1e-4);
                assert_close(
                    &logits[number].values,
                    &expected[expected.len() - vocabulary..],
                    1e-4,
                );
            }
        }
    }
    // A reply needs a tokenizer, which the tiny Gemma lacks.
    if family == "gemma2" {
        return;
    }
    let generation = Generation::default().max_tokens(5).past_the_end();
    let replies = model.generate(inputs(true), generation).all().unwrap();
    for (number, case) in cases.iter().enumerate() {
        assert_eq!(replies[number].ids, case.tokens("reply"));
        let log_probs = Vec::from_iter(replies[number].scores.iter().map(|score| score.log_prob));
        assert_close(&log_probs, &case.floats("reply_log_probs"), 1e-4);
    }
}

#[test]
fn reads_and_edits_match_hooks() {
    assert_matches_hooks("llama", |_| {});
    assert_matches_hooks("gemma2", |_| {});
}

#[test]
fn reads_and_edits_match_hooks_on_the_portable_kernels() {
    assert_matches_hooks("llama", |options| options.gradients = true);
}

#[test]
fn a_read_is_the_same_whatever_else_is_read_of_a_text_that_stretches_its_rope() {
    for family in ["phi3", "dynamic"] {
        let mut model = tiny_model(family, |_| {});
        let text = Input::ids(Vec::from_iter(3..48));
        let push = |layer| [Edit::add(vec![0.1; model.config().width], layer).positions([9])];
        let variants = [
            text.clone(),
            text.clone().edits(push(0)),
            text.edits(push(1)),
        ];
        let [alone, both] = [vec![10], vec![10, -1]].map(|positions| {
            let read = Read::default().positions(positions);
            model.activations(variants.clone(), read).all().unwrap()
        });
        for (alone, both) in alone.iter().zip(both) {
            assert_close(&alone.values, &both.values[..alone.values.len()], 1e-5);
        }
    }
}

/// Each position of `clean` at each layer, put into `corrupt`.
fn sweep(model: &mut Model, clean: &[u32], corrupt: &[u32]) -> Vec<Input> {
    let every = Read::default().positions(Positions::All);
    let source = model
        .activations([Input::ids(clean.into())], every)
        .all()
        .unwrap()
        .remove(0);
    let mut variants = Vec::new();
    for &layer in &source.layers {
        for (at, vector) in (0..).zip(source.each(Site::ResidPost, layer)) {
            let patch = Edit::replace(vector, layer).positions([at]);
            variants.push(Input::ids(corrupt.into()).edits([patch]));
        }
    }
    variants
}

#[test]
fn a_sweep_shares_tokens_and_layers_and_gives_what_each_variant_gives_alone() {
    let (clean, corrupt) = (Vec::from_iter(10..18), Vec::from_iter(30..38));
    for stages in [1, 2] {
        let mut model = tiny_model("llama", |options| {
            let devices = vec![options.devices.to_string(); stages].join(",");
            options.devices = devices.parse().unwrap();
        });
        let is_card = matches!(model.engine().plan().shares()[0].device, Device::Cuda(_));
        let variants = sweep(&mut model, &clean, &corrupt);
        let mut logits = |inputs: &[Input]| {
            let before = model.engine().work();
            let found = model
                .logits(inputs.to_vec(), Read::default())
                .all()
                .unwrap();
            let after = model.engine().work();
            let flops = after.prefill.flops + after.intervention.flops
                - before.prefill.flops
                - before.intervention.flops;
            (
                found,
                flops,
                after.intervention.tokens - before.intervention.tokens,
            )
        };
        let (together, flops, tokens) = logits(&variants);
        assert_eq!(tokens, 3 * (1..=8).sum::<u64>());
        for number in [0, 5, 11, 20] {
            assert_close(
                &together[number].values,
                &logits(&variants[number..=number]).0[0].values,
                1e-5,
            );
        }
        // The last layer's last position is all that the logits see.
        assert_close(
            &together[23].values,
            &logits(&[Input::ids(clean.clone())]).0[0].values,
            1e-5,
        );
        let [first, second] = [0, 8].map(|start| logits(&variants[start..start + 8]));
        assert!(second.1 < 0.75 * first.1, "one layer of three is skipped");
        let (last, third, _) = logits(&variants[16..]);
        assert_eq!(
            flops < first.1 + second.1 + third,
            !is_card,
            "a variant runs an earlier one's layers only on a card, which so few rows leave idle"
        );
        for (found, expected) in [second.0, last].concat().iter().zip(&together[8..]) {
            assert_close(&found.values, &expected.values, 1e-5);
        }
    }
}

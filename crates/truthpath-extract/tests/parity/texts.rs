//! What the level of texts adds to the engine.

use std::cell::Cell;

use truthpath_extract::{
    Edit, Error, Generation, Input, Intervention, Knockout, Positions, Read, Sampling, Site,
};

use crate::reference::assert_close;
use crate::tiny_model;

const TEXT: &str = "The capital of Peru is Lima";

#[test]
fn a_narrow_read_is_part_of_the_whole_and_computes_no_more() {
    let mut model = tiny_model("llama", |_| {});
    let every = Read::default()
        .sites(Site::ALL.to_vec())
        .positions(Positions::All);
    let whole = model.activations([TEXT], every).all().unwrap().remove(0);
    assert_eq!(
        String::from_iter(whole.tokens.iter().map(|token| &*token.text)),
        TEXT
    );
    assert_eq!(whole.tokens, model.tokens(TEXT).unwrap());

    let before = model.engine().work();
    let (sites, layers) = ([Site::ResidPost, Site::AttnOut], [1, 0]);
    let narrow = Read::default()
        .sites(sites)
        .layers(layers)
        .positions([3, 1]);
    let part = model.activations([TEXT], narrow).all().unwrap().remove(0);
    let of_token = |at| {
        sites
            .map(|site| {
                layers
                    .map(|layer| whole.each(site, layer).nth(at).unwrap())
                    .concat()
            })
            .concat()
    };
    assert_close(&part.values, &[3, 1].map(of_token).concat(), 1e-5);
    assert_eq!(
        (part.get(Site::MlpOut, 0), part.get(Site::AttnOut, 2)),
        (None, None)
    );
    let after = model.engine().work();
    assert_eq!(after.prefill.tokens - before.prefill.tokens, 4);
    let per_token = before.prefill.flops / before.prefill.tokens as f64;
    assert!(after.prefill.flops - before.prefill.flops < 4.0 * 0.7 * per_token);
    assert!(after.copied_bytes - before.copied_bytes <= 4 * part.values.len() as u64);
}

#[test]
fn a_text_that_cannot_be_read_fails_alone() {
    let mut model = tiny_model("llama", |_| {});
    let texts = [
        Input::ids(vec![5; 2049]),
        TEXT.into(),
        Input::ids(vec![]),
        Input::ids(vec![445]),
        Input::ids(vec![5, 6]).positions([2]),
        Input::ids(vec![5, 6]).edits([Edit::add([1.0; 40], 0).positions([-3])]),
        TEXT.into(),
    ];
    let found = Vec::from_iter(model.activations(texts, Read::default()));
    let faults = Vec::from_iter(
        found
            .iter()
            .filter_map(|one| Some(one.as_ref().err()?.to_string())),
    );
    assert_eq!(
        faults,
        [
            "text 0: it has 2049 tokens, and the model reads 2048 at most",
            "text 2: it has no tokens",
            "text 3: token 445 is not among the model's 445 tokens",
            "text 4: there is no position 2, only 0 to 1, or -2 to -1",
            "text 5: there is no position -3, only 0 to 1, or -2 to -1",
        ]
        .map(|fault| format!("{fault}; correct it, or leave it out"))
    );
    assert_eq!(found[1].as_ref().unwrap(), found[6].as_ref().unwrap());
}

#[test]
fn a_wrong_setting_is_the_only_result() {
    let mut model = tiny_model("llama", |_| {});
    let edited = |edit| Read::default().edits([edit]);
    for (read, message) in [
        (Read::default().layers([3]), "no layer 3 to read"),
        (Read::default().sites([]), "nothing to read"),
        (edited(Edit::add([1.0; 40], 3)), "no layer 3 to edit"),
        (edited(Edit::add([1.0; 4], 0)), "has 4 values; give 40"),
        (edited(Edit::replace([f32::NAN; 40], 0)), "a NaN"),
        (edited(Edit::ablate([0.0; 40], 0)), "is zero"),
        (
            edited(Edit::knockout([1], Knockout::Zero).site(Site::MlpOut)),
            "has no site",
        ),
    ] {
        let found = Vec::from_iter(model.activations([TEXT, TEXT], read));
        assert!(
            matches!(&found[..], [Err(Error::Setting(why))] if why.contains(message)),
            "{found:?}"
        );
    }
    let unlike = [0, 1].map(|layer| {
        Intervention::knockout(vec![1], Knockout::Zero)
            .layers(layer..2)
            .into()
    });
    let refusal = model
        .activations([TEXT], Read::default().edits(unlike))
        .all()
        .unwrap_err();
    assert!(
        refusal
            .to_string()
            .contains("the same mode, layers and heads")
    );
}

#[test]
fn endless_texts_are_taken_a_batch_at_a_time_and_a_callback_can_stop_them() {
    let (mut model, taken) = (tiny_model("llama", |_| {}), Cell::new(0));
    let texts =
        || std::iter::repeat_with(|| Input::ids(vec![7])).inspect(|_| taken.set(taken.get() + 1));
    let read = || Read::default().layers([0]);
    let stop = |done| {
        if done < 5000 {
            Ok(())
        } else {
            Err("enough".into())
        }
    };
    let found = Vec::from_iter(model.activations(texts(), read()).watched(stop));
    assert!(matches!(found.last(), Some(Err(Error::Stopped(why))) if why.to_string() == "enough"));
    assert_eq!((found.len(), taken.get()), (4097, 8192));
    assert_eq!(
        &model.activations(texts().take(1), read()).all().unwrap()[0],
        found[0].as_ref().unwrap()
    );
}

#[test]
fn a_reply_ends_at_the_end_token() {
    let mut model = tiny_model("llama", |_| {});
    // The end token is the likeliest once the stream points along its logit's gradient.
    let axis = |at| Vec::from_iter((0..40).map(|one| f32::from(one == at)));
    let along = (0..40).map(|at| Input::ids(vec![5]).edits([Edit::replace(axis(at), 2)]));
    let logits = model.logits(along, Read::default()).all().unwrap();
    let end =
        Edit::replace(Vec::from_iter(logits.iter().map(|one| one.values[441])), 2).positions([4]);
    let mut reply = |generation: Generation| {
        let generation = generation.max_tokens(6).edits([end.clone()]);
        model
            .generate([Input::ids(vec![5, 6, 7])], generation)
            .all()
            .unwrap()
            .remove(0)
    };
    let (ended, endless) = (
        reply(Generation::default()),
        reply(Generation::default().past_the_end()),
    );
    assert_eq!(
        (endless.ids.len(), endless.ids[2], endless.truncated),
        (6, 441, true)
    );
    assert_eq!(
        (&ended.ids[..], ended.truncated),
        (&endless.ids[..2], false)
    );

    let sampled = Generation::default()
        .sampled(Sampling::new(3))
        .max_tokens(8);
    let [first, again] =
        [(); 2].map(|()| model.generate([TEXT; 2], sampled.clone()).all().unwrap());
    assert!(first == again && first[0].ids != first[1].ids);
}

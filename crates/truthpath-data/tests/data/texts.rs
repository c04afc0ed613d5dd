//! Rows of plain text.

use serde_json::json;
use truthpath_data::{Result, TextOptions, Texts};

fn read(text: &str, set: impl FnOnce(&mut TextOptions)) -> Result<Texts> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(file.path(), text).unwrap();
    let mut options = TextOptions::default();
    set(&mut options);
    Texts::read(file.path(), &options)
}

#[test]
fn texts_come_with_their_labels_and_are_never_merged() {
    let files = [
        "statement,label\nLima is in Peru.,1\nLima is in Peru.,0\n",
        r#"[{"text": "Lima is in Peru.", "label": true}, {"text": "Lima is in Peru.", "label": false}]"#,
        "Lima is in Peru.\tyes\nLima is in Peru.\tno\n",
    ];
    for file in files {
        let rows = read(file, |_| {}).unwrap().rows;
        let found: Vec<_> = (rows
            .iter()
            .map(|row| (&*row.id, row.text.as_deref(), row.truth())))
        .collect();
        let text = Some("Lima is in Peru.");
        assert_eq!(
            found,
            [("1", text, Some(true)), ("2", text, Some(false))],
            "{file}"
        );
    }
    let rows = read("Lima is in Peru, they say.\nSo is Cusco.\n", |_| {})
        .unwrap()
        .rows;
    assert_eq!(
        (rows[0].text.as_deref(), &rows[0].label),
        (Some("Lima is in Peru, they say."), &None)
    );
}

#[test]
fn advice_names_the_flags_for_texts() {
    let file = "id,Satz,Art\ns1,Lima is in Peru.,place\n";
    let refusal = read(file, |_| {}).unwrap_err().to_string();
    assert!(
        refusal.contains("no text field") && refusal.contains("--text-field"),
        "{refusal}"
    );
    let with_label = |label: &str| {
        read(file, |options| {
            (options.text_field, options.label_field) = (Some("satz".into()), Some(label.into()))
        })
    };
    let row = with_label("3").unwrap().rows.remove(0);
    assert_eq!(
        (&*row.id, row.label.as_deref(), row.truth()),
        ("s1", Some("place"), None)
    );
    let refusal = with_label("kind").unwrap_err().to_string();
    assert!(
        refusal.contains("line 2: --label-field `kind`"),
        "{refusal}"
    );
}

#[test]
fn further_fields_are_kept_and_tokens_stand_for_a_text() {
    let read = |text: &str| {
        let others = ["tokens", "position", "knockout"].map(String::from);
        let rows = read(text, |options| options.other_fields = others.into())
            .unwrap()
            .rows;
        Vec::from_iter(rows.into_iter().map(|row| json!([row.text, row.others])))
    };
    let tokens = json!([null, {"tokens": [5, 7]}]);
    assert_eq!(read("{\"tokens\": [5, 7]}"), std::slice::from_ref(&tokens));
    assert_eq!(
        read("{\"text\": \" Peru \", \"knockout\": [\"1945\"]}\n{\"tokens\": [5, 7]}\n"),
        [json!([" Peru ", {"knockout": ["1945"]}]), tokens.clone()]
    );
    assert_eq!(
        read("text;tokens;position;knockout\nPeru;;-1;[3, 4]\n;[5, 7]\n"),
        [
            json!(["Peru", {"position": -1, "knockout": [3, 4]}]),
            tokens
        ]
    );
}

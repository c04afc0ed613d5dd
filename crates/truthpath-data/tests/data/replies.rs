//! Supplied replies and their labels.

use truthpath_data::{Dataset, Result};

use crate::{assert_refused, read, read_with};

/// Each record as `answers / reply / label`.
#[track_caller]
pub fn given(dataset: Result<Dataset>) -> Vec<String> {
    let records = dataset.unwrap().records.into_iter();
    let rows = records.map(|one| {
        format!(
            "{} / {:?} / {:?}",
            one.answers.concat(),
            one.reply,
            one.correct
        )
    });
    rows.map(|row| row.replace("Some", "").replace(['(', ')', '"'], ""))
        .collect()
}

#[test]
fn replies_are_found_under_their_usual_names() {
    for (text, expected) in [
        (
            "question,answer,completion,correct\nWho wrote Dune?,Herbert,Asimov,0",
            "Herbert / Asimov / false",
        ),
        (
            "problem,target,predicted_answer\nWho wrote Dune?,Herbert,Asimov",
            "Herbert / Asimov / None",
        ),
        (
            "input,output,is_correct\nWho wrote Dune?,Asimov,no",
            " / Asimov / false",
        ),
        (
            "prompt,completion\nWho wrote Dune?,Herbert",
            "Herbert / None / None",
        ),
        (
            "question,response,label\nWho wrote Dune?,Asimov,0",
            " / Asimov / false",
        ),
        (
            "question,answer,response,label\nWho wrote Dune?,Herbert,Asimov,novels",
            "Herbert / Asimov / None",
        ),
        (
            "question,response,hallucinated\nWho wrote Dune?,Asimov,1",
            " / Asimov / false",
        ),
        (
            r#"{"doc": {"question": "How many?", "answer": "3*4\n#### 12"}, "target": "12", "resps": [[" 14"]], "filtered_resps": ["14"]}"#,
            "12 / 14 / None",
        ),
    ] {
        assert_eq!(given(read(text)), [expected], "{text}");
    }
}

#[test]
fn fields_that_the_user_names_come_first() {
    let text = "question,answer,response,ok\nWho wrote Dune?,Asimov,unrelated,0\n";
    let with = |reply: &str, label: Option<&str>| {
        read_with(text, |options| {
            (options.reply_field, options.label_field) =
                (Some(reply.into()), label.map(Into::into));
        })
    };
    assert_eq!(given(with("answer", Some("ok"))), [" / Asimov / false"]);
    assert_eq!(given(with("2", Some("4"))), [" / Asimov / false"]);
    assert_eq!(given(with("none", None)), ["Asimov / None / None"]);
    assert_refused(with("answr", None), &["--reply-field `answr` is not among"]);
    assert_refused(
        with("answer", Some("okay")),
        &["--label-field `okay` is not among"],
    );
    assert_refused(with("none", Some("ok")), &["no reply field"]);
}

#[test]
fn thumbs_are_labels() {
    for (up, down) in [
        ("👍", "👎🏽"),
        ("up", "down"),
        ("Thumbs up", "thumbs_down"),
        ("+1", "-1"),
        ("good", "bad"),
    ] {
        let text = format!("question,reply,feedback\nWho?,a,{up}\nWhy?,b,{down}\n");
        assert_eq!(given(read(text)), [" / a / true", " / b / false"]);
    }
}

#[test]
fn a_header_may_end_in_a_question_mark() {
    let expected = [" / Jane Austen / true", " / Homer / false"];
    let rows = "Who wrote Emma?,Jane Austen,Yes\nWho wrote Ulysses?,Homer,No\n";
    assert_eq!(
        given(read(format!("question,reply,Correct?\n{rows}"))),
        expected
    );
    let tabs = format!("Question,Model answer,Acceptable?\n{rows}").replace(',', "\t");
    assert_eq!(given(read(tabs)), expected);
    assert_refused(
        read(format!("Asked,Said,Checked?\n{rows}")),
        &["`Asked`", "--question-field"],
    );
    assert_eq!(crate::rows(read("Why?,a\nWho wrote Emma?,b\n")).len(), 2);
    let unknown = read_with(
        format!("prompt,What did it say?,Was it good?\n{rows}"),
        |options| {
            options.reply_field = Some("2".into());
            options.label_field = Some("was it good".into());
        },
    );
    assert_eq!(given(unknown), expected);
}

#[test]
fn a_number_picks_one_column_and_the_header_names_the_rest() {
    for question in ["question", "Frage"] {
        let text =
            format!("id,{question},answer,reply,correct\n7,Who wrote Dune?,Herbert,Asimov,0\n");
        let dataset = read_with(text, |options| {
            options.question_field = Some("2".into());
            options.answer_field = Some("3".into());
        });
        assert_eq!(dataset.as_ref().unwrap().records[0].id, "7");
        assert_eq!(given(dataset), ["Herbert / Asimov / false"]);
    }
}

#[test]
fn a_blank_cell_is_an_empty_reply_unless_all_are_blank() {
    let text = |reply| format!("question,answer,reply\nWho?,a,{reply}\nWhy?,b,\n");
    assert_eq!(given(read(text("x"))), ["a / x / None", "b /  / None"]);
    assert_eq!(
        given(read(text(""))),
        ["a / None / None", "b / None / None"]
    );
}

//! The shapes in which question sets are published.

use truthpath_data::{Dataset, ReadOptions, Record};

use crate::{assert_refused, read, read_with, rows};

const EXPECTED: [&str; 2] = [
    "Who wrote Emma? = Jane Austen | Austen",
    "What is 6 times 7? = 42",
];

#[test]
fn every_layout_gives_the_same_rows() {
    let layouts = [
        r#"{"question": "Who wrote Emma?", "answer": ["Jane Austen", "Austen"]}
{"question": "What is 6 times 7?", "answer": 42.0, "score": NaN}"#,
        r#"[{"Query": "Who wrote Emma?", "golden_answers": ["Jane Austen", "Austen"]},
            {"Query": "What is 6 times 7?", "golden_answers": ["42"]},]"#,
        r#"{"Tags": ["a"], "Data": [
  {"Answer": {"Aliases": ["Austen", "Jane Austen"], "NormalizedAliases": ["x"], "Value": "Jane Austen"}, "Question": "Who wrote Emma?"},
  {"Answer": {"Aliases": [], "Value": "42"}, "Question": "What is 6 times 7?"}], "Version": 1.0}"#,
        r#"{"result": {"rows": [{"q": "Who wrote Emma?", "a": ["Jane Austen", "Austen"]}, {"q": "What is 6 times 7?", "a": 42}]}}"#,
        r#"{"messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Who wrote Emma?"}], "reward": {"ground_truth": {"target": ["Jane Austen", "Austen"]}}}
{"messages": [{"role": "user", "content": [{"type": "text", "text": "What is 6 times 7?"}]}], "reward": {"ground_truth": "42"}}"#,
        r#"{"question": "Who wrote Emma?", "answers": {"text": ["Jane Austen", "Austen"], "answer_start": [0, 5]}}
{"question": "What is 6 times 7?", "answers": [{"text": "42", "answer_start": 3}]}"#,
        r#"{"question": "Who wrote Emma?", "answer": "Jane Austen", "answer_aliases": ["Austen"]}
{"question": "What is 6 times 7?", "answer": "42", "answer_aliases": []}"#,
        "{\n  \"question\": \"Who wrote Emma?\",\n  \"answer\": [\"Jane Austen\", \"Austen\"]\n}\n{\n  \"question\": \"What is 6 times 7?\",\n  \"answer\": \"42\"\n}",
        // pandas' `columns`, `index`, `split` and `values`, and a dictionary of lists.
        r#"{"question":{"0":"Who wrote Emma?","1":"What is 6 times 7?"},"answer":{"0":["Jane Austen","Austen"],"1":"42"}}"#,
        r#"{"0":{"question":"Who wrote Emma?","answer":["Jane Austen","Austen"]},"1":{"question":"What is 6 times 7?","answer":"42"}}"#,
        r#"{"columns":["question","answer"],"index":[0,1],"data":[["Who wrote Emma?",["Jane Austen","Austen"]],["What is 6 times 7?",42]]}"#,
        r#"[["Who wrote Emma?",["Jane Austen","Austen"]],["What is 6 times 7?",42]]"#,
        r#"{"question": ["Who wrote Emma?", "What is 6 times 7?"], "answer": [["Jane Austen", "Austen"], "42"]}"#,
        "Who wrote Emma?\t['Jane Austen', 'Austen']\nWhat is 6 times 7?\t['42']\n",
        "0;Who wrote Emma?;['Jane Austen', 'Austen']\n1;What is 6 times 7?;['42']\n",
        "question,correct_answer,possible_answers\nWho wrote Emma?,Austen,\"[\"\"Jane Austen\"\", \"\"Austen\"\"]\"\nWhat is 6 times 7?,42,[42]\n",
        "question,answer\nWho wrote Emma?,\"['Jane Austen'\n 'Austen']\"\nWhat is 6 times 7?,[42.]\n",
        "question\tanswer\nWho wrote Emma?\t{'aliases': array(['Austen'], dtype=object), 'value': 'Jane Austen'}\nWhat is 6 times 7?\t[np.str_('42')]\n",
        "question|answer.value|answer.aliases\nWho wrote Emma?|Jane Austen|('Austen',)\nWhat is 6 times 7?|42|[]\n",
        "prompt\ttarget\n[{'role': 'user', 'content': 'Who wrote Emma?'}]\t{'Jane Austen', 'Austen'}\nWhat is 6 times 7?\t42\n",
    ];
    for layout in layouts {
        println!("{layout}");
        assert_eq!(rows(read(layout)), EXPECTED);
    }
}

#[test]
fn python_escapes_are_undone() {
    let text =
        "question\tanswer\nWho?\t['O\\'Neil', \"d'Arc\", 'K\\xf6ln', '\\ud83d\\ude00', 'a\\\\b']";
    assert_eq!(
        rows(read(text)),
        ["Who? = O'Neil | d'Arc | Köln | 😀 | a\\b"]
    );
}

#[test]
fn options_settle_unknown_names() {
    let text = r#"{"item": {"Frage": "Who wrote Emma?"}, "gold": [{"name": "Jane Austen"}, {"name": "Austen"}]}"#;
    assert_refused(read(text), &["`item.Frage`", "--question-field"]);
    let dataset = read_with(text, |options| {
        options.question_field = Some("item.frage".into());
        options.answer_field = Some("gold.name".into());
    });
    assert_eq!(
        dataset.as_ref().unwrap().fields.to_string(),
        "question from `item.frage`; answers from `gold.name`"
    );
    assert_eq!(rows(dataset), EXPECTED[..1]);
}

#[test]
fn an_unknown_header_is_not_taken_for_a_row() {
    let text = "Frage;Antwort\nWho wrote Emma?;Jane Austen/Austen\n";
    assert_refused(read(text), &["`Frage`, `Antwort`", "--question-field"]);
    for (question, answer) in [("frage", "antwort"), ("1", "2"), ("frage", "2")] {
        let dataset = read_with(text, |options| {
            options.question_field = Some(question.into());
            options.answer_field = Some(answer.into());
            options.answer_separator = Some("/".into());
        });
        assert_eq!(rows(dataset), EXPECTED[..1]);
    }
}

#[test]
fn a_wordy_header_is_not_taken_for_a_row() {
    assert_refused(
        read("Text of the question,The right answer\nA?,a\nB?,b\n"),
        &["`Text of the question`"],
    );
}

#[test]
fn an_answer_is_not_taken_for_a_header() {
    let text = "Which letter follows P?\tQ\nWho wrote Emma?\tAusten\n";
    assert_eq!(
        rows(read(text)),
        ["Which letter follows P? = Q", "Who wrote Emma? = Austen"]
    );
}

#[test]
fn fields_that_disagree_are_listed() {
    let skipping = |text| read_with(text, |options| options.skip_bad_rows = true);
    assert_refused(
        skipping("question,answer,ground_truth\nA?,x,x\nB?,y,z\n"),
        &["line 3", "`answer`, `ground_truth`", "--answer-field"],
    );
    assert_refused(
        skipping("query,prompt,answer\nA?,Tell me: A?,x\n"),
        &["`query`, `prompt`", "--question-field"],
    );
    assert_refused(
        skipping("question,answer,answer\nA?,x,y\n"),
        &["two fields are named `answer`"],
    );
    assert_refused(
        skipping("Who wrote Emma?\tAusten\tnovel\n"),
        &["no header", "--answer-field 2"],
    );
}

#[test]
fn one_of_two_splits_is_chosen_by_path() {
    let text = r#"{"train": [{"question": "A?", "answer": "a"}], "test": [{"question": "B?", "answer": "b"}]}"#;
    assert_refused(read(text), &["`train`, `test`", "`train.question`"]);
    assert_eq!(
        rows(read_with(text, |options| options.question_field =
            Some("test.question".into()))),
        ["B? = b"]
    );
}

#[test]
fn the_path_that_is_advised_for_a_split_exists() {
    let text =
        r#"{"dev": [{"input": "A?", "output": "a"}], "test": [{"input": "B?", "output": "b"}]}"#;
    assert_refused(read(text), &["--question-field `dev.input`"]);
    let followed = read_with(text, |options| {
        options.question_field = Some("dev.input".into())
    });
    assert_eq!(rows(followed), ["A? = a"]);
}

#[test]
fn a_likely_separator_is_pointed_out() {
    for separator in ['|', ';', '/'] {
        let text = format!("question,answer\nWho wrote Emma?,Jane Austen{separator}Austen\n");
        let notice = read(text).unwrap().fields.to_string();
        assert!(notice.contains(&format!("--answer-separator '{separator}'")));
    }
}

#[test]
fn numbered_answer_fields_are_joined() {
    let text = r#"{"question": "Which peak?", "answer_0": "Denali", "answer_1": "McKinley", "answer_2": null}"#;
    assert_eq!(rows(read(text)), ["Which peak? = Denali | McKinley"]);
    let text = "question,Answer 1,Answer 2\nWhich peak?,Denali,McKinley\nWhich sea?,,Red\n";
    assert_eq!(
        rows(read(text)),
        ["Which peak? = Denali | McKinley", "Which sea? = Red"]
    );
}

#[test]
fn a_number_picks_one_of_two_columns_with_the_same_name() {
    let text = "question,answer,answer\nWho wrote Emma?,Eliot,Austen\n";
    let dataset = read_with(text, |options| options.answer_field = Some("3".into()));
    assert_eq!(rows(dataset), ["Who wrote Emma? = Austen"]);
}

#[test]
fn the_columns_that_are_advised_for_a_table_without_a_header_are_its_own() {
    let text = "novel\tWho wrote Emma?\tAusten\npoem\tWho wrote Beowulf?\tnobody knows\n";
    assert_refused(read(text), &["--question-field 2 --answer-field 3"]);
}

#[test]
fn fields_that_are_not_used_are_named() {
    let dataset = read("question,level,answer,notes\nWho wrote Emma?,easy,Austen,\n").unwrap();
    assert_eq!(
        dataset.fields.to_string(),
        "question from `question`; answers from `answer`; unused: `level`, `notes`"
    );
}

#[test]
fn the_users_own_marks_are_read_and_survive_a_round_trip() {
    let text = "QID,subj,prop,s_pop,question,response,exact_answer,is_correct\nq7,Emma,wrote,12,Who wrote Emma?,By Austen.,Austen,TRUE\n";
    let mut expected = Record::new("q7", "Who wrote Emma?", Vec::new());
    expected.subject = Some("Emma".into());
    expected.property = Some("wrote".into());
    expected.popularity = Some(12.0);
    expected.reply = Some("By Austen.".into());
    expected.exact_answer = Some("Austen".into());
    expected.correct = Some(true);
    assert_eq!(read(text).unwrap().records, [expected.clone()]);
    expected.reply = Some("\n By Austen. ".into());
    assert_eq!(
        read(serde_json::to_string(&expected).unwrap())
            .unwrap()
            .records,
        [expected]
    );
}

#[test]
fn questions_alone_are_fine_where_answers_are_optional() {
    let files = [
        "In 1815, who wrote Emma?\nIn Peru, what is 1,000 soles?\n",
        "question\nIn 1815, who wrote Emma?\n\"In Peru, what is 1,000 soles?\"\n",
        r#"[{"question": "In 1815, who wrote Emma?", "answer": {"value": "<unk>", "aliases": []}}, {"question": "In Peru, what is 1,000 soles?"}]"#,
    ];
    for text in files {
        assert_refused(read(text), &["no row has a gold answer"]);
        let dataset = read_with(text, |options| options.answers_optional = true);
        assert_eq!(
            rows(dataset),
            [
                "In 1815, who wrote Emma? = ",
                "In Peru, what is 1,000 soles? = "
            ]
        );
    }
}

#[test]
fn a_line_of_a_stream_is_json_or_a_bare_question() {
    let mut options = ReadOptions::default();
    options.answers_optional = true;
    let line = |text| Record::from_line(text, 4, &options);
    assert_eq!(
        line("Who wrote Emma?\r\n").unwrap(),
        Record::new("4", "Who wrote Emma?", Vec::new())
    );
    assert_eq!(
        line(r#"{"id": 9, "prompt": "Who?", "reply": "Me"}"#)
            .unwrap()
            .reply
            .unwrap(),
        "Me"
    );
    assert!(
        line(r#"{"question": "Who"#)
            .unwrap_err()
            .to_string()
            .starts_with("line 4: not valid JSON")
    );
}

#[test]
fn a_folder_is_read_part_by_part_in_natural_order() {
    let folder = tempfile::tempdir().unwrap();
    let files = [
        ("part-10.jsonl", r#"{"question": "B?", "answer": "b"}"#),
        ("part-2.csv", "question,answer\nA?,a"),
        ("part-3.csv", ""),
        ("README.md", "# Quiz"),
        ("dataset_info.json", "{}"),
        ("._part-2.csv", "junk"),
    ];
    for (name, text) in files {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    let dataset = Dataset::read(folder.path(), &ReadOptions::default());
    assert_eq!(dataset.as_ref().unwrap().records[1].id, "2");
    assert_eq!(rows(dataset), ["A? = a", "B? = b"]);
}

#[test]
fn answer_fields_that_disagree_matter_only_where_answers_do() {
    let text = "question,answer,ground_truth\nWhich river?,Nile,Rhine\n";
    assert_refused(read(text), &["answer", "ground_truth"]);
    let optional = read_with(text, |options| options.answers_optional = true);
    assert_eq!(rows(optional), ["Which river? = "]);
}

//! Exact words. In each case, `<` and `>` enclose the expected spans.

use std::ops::Range;

use truthpath_data::{SpanRule, SpanSource, answer_span, question_spans};

use crate::record;

fn plain(marked: &str) -> String {
    marked.replace(['<', '>'], "")
}

fn mark(text: &str, spans: &[Range<usize>]) -> String {
    let mut text = text.to_owned();
    for span in spans.iter().rev() {
        text.insert(span.end, '>');
        text.insert(span.start, '<');
    }
    text
}

#[track_caller]
fn assert_question(expected: &str, subject: &str, property: &str, source: SpanSource) {
    let mut record = record(&plain(expected), &[]);
    record.subject = (!subject.is_empty()).then(|| subject.into());
    record.property = (!property.is_empty()).then(|| property.into());
    let found = question_spans(&record);
    assert_eq!(
        (&*mark(&record.question, &found.spans), found.source),
        (expected, source)
    );
}

#[track_caller]
fn assert_answers(question: &str, expected: &[&str]) {
    let found = |marked: &&str| {
        mark(
            &plain(marked),
            answer_span(question, &plain(marked)).as_slice(),
        )
    };
    assert_eq!(expected.iter().map(found).collect::<Vec<_>>(), expected);
}

#[test]
fn each_popqa_relation_is_found_in_its_question() {
    let relations = [
        ("author", "Who is the <author> of <X>?"),
        ("capital", "What is the <capital> of <X>?"),
        ("capital of", "What is <X> the <capital> of?"),
        ("color", "What <color> is <X>?"),
        ("composer", "Who was the <composer> of <X>?"),
        ("country", "In what <country> is <X>?"),
        ("director", "Who was the <director> of <X>?"),
        ("father", "Who is the <father> of <X>?"),
        ("genre", "What <genre> is <X>?"),
        ("mother", "Who is the <mother> of <X>?"),
        ("occupation", "What is <X>'s <occupation>?"),
        ("place of birth", "In what <city> was <X> <born>?"),
        ("producer", "Who was the <producer> of <X>?"),
        ("religion", "What is the <religion> of <X>?"),
        ("screenwriter", "Who was the <screenwriter> for <X>?"),
        ("sport", "What <sport> does <X> play?"),
    ];
    for (property, template) in relations {
        for subject in [
            "İpek Öz",
            "Who",
            "In",
            "360",
            "The country of my father",
            "C++",
            "北京",
        ] {
            assert_question(
                &template.replace('X', subject),
                subject,
                property,
                SpanSource::Data,
            );
        }
    }
}

#[test]
fn the_rule_stands_in_for_what_the_data_lacks() {
    assert_question(
        "What is the <capital> of <South Carolina>?",
        "",
        "",
        SpanSource::Rule,
    );
    assert_question(
        "Who <wrote The Lord of the Rings>?",
        "",
        "",
        SpanSource::Rule,
    );
    assert_question(
        "who <sang> the <theme> of <goldfinger>",
        "",
        "",
        SpanSource::Rule,
    );
    assert_question("<秘鲁>的<首都>是什么？", "", "", SpanSource::Rule);
    assert_question(" <Who is it?>", "", "", SpanSource::Rule);
    assert_question(
        "What is the <capital> of <Perú>?",
        "PERU",
        "",
        SpanSource::Data,
    );
    assert_question(
        "What is the <capital> of <Peru>?",
        "Per",
        "capital",
        SpanSource::Fallback,
    );
    assert_question(
        "Where was <Ann Lee born>?",
        "Ann Lee",
        "place of birth",
        SpanSource::Fallback,
    );
}

#[test]
fn a_long_question_is_narrowed_to_a_subject_and_a_property() {
    for (expected, subject) in [
        (
            "Which <river> flows through the old centre of <Buenos Aires> each spring?",
            "Buenos Aires",
        ),
        (
            "The 1962 film \"<the long road>\" was shot in which European <country>?",
            "the long road",
        ),
        (
            "What is the name of the <horse> that carried <Don Quixote> on his travels?",
            "Don Quixote",
        ),
        (
            "Which <peak> stands higher above the sea, <Ben Nevis or Snowdon>?",
            "Ben Nevis or Snowdon",
        ),
        (
            "when did the <panama canal open> to large ships",
            "panama canal",
        ),
    ] {
        assert_question(expected, "", "", SpanSource::Rule);
        let record = record(&plain(expected), &[]);
        let found = question_spans(&record);
        assert_eq!(&record.question[found.subject.unwrap()], subject);
        assert_eq!(found.property.len(), 1);
    }
    let record = record("Which river flows through old Rome?", &[]);
    let earlier = SpanRule::FirstClause.question_spans(&record).spans;
    assert_eq!(
        mark(&record.question, &earlier),
        "Which <river flows through old Rome>?"
    );
}

#[test]
fn a_restated_question_is_dropped_on_either_side() {
    assert_answers(
        "Who plays the cook in Treasure Island?",
        &["<Ann Lee> plays the cook in Treasure Island."],
    );
    assert_answers(
        "How many moons does Mars have?",
        &["There are <two> moons of Mars."],
    );
    assert_answers(
        "The waltz originated in which country?",
        &["The waltz originated in <Austria>."],
    );
    assert_answers(
        "Who is the father of Chelsea Clinton?",
        &["The father of Chelsea Clinton is <Bill Clinton>."],
    );
}

#[test]
fn an_opening_pleasantry_is_passed_over() {
    let question = "What is the capital of France?";
    assert_answers(
        question,
        &[
            "Sure, happy to help! The capital of France is <Paris>.",
            "Great question! It's <Paris>.",
            "Hello! I'd be glad to help with that.\n\n**<Paris>** is the capital of France.",
            "Based on the passage, the capital is <Paris>.",
            "Thanks for asking. <Paris>",
            "<Hello, Dolly>!",
            "<Help>!",
        ],
    );
    assert_answers(
        "Is Paris in France?",
        &["<Certainly>. It lies on the Seine."],
    );
    let earlier = SpanRule::FirstClause.answer_span(question, "Sure, happy to help! It is Paris");
    assert_eq!(earlier, Some(6..19));
}

#[test]
fn a_bare_answer_is_whole() {
    assert_answers(
        "Who is the father of Chelsea Clinton, the lord of Life?",
        &[
            " <Bill Clinton>",
            "\n\n  <The Lord of the Rings>.\nQ: Who",
            "<Life Is Beautiful>",
            "<J. R. R. Tolkien>. He was English.",
            "<Dr. Martin Luther King, Jr>.",
            "<July 4, 1776>",
            "<Portland, Oregon>",
            "<c. 1000 AD>",
            "<the man who sold it>",
            "<cooking, cleaning and ironing>",
            "<red, white and blue>",
            "<The Good, the Bad and the Ugly>",
            "<Panic! at the Disco>",
            "**<3.5%>**",
            "<$1,000>",
            "<-40>",
            "\"<C++>\"",
            " <🐻> ",
            " \n ",
        ],
    );
}

#[test]
fn an_echo_and_later_clauses_are_dropped() {
    assert_answers(
        "What is the capital of South Carolina?",
        &[
            "The capital of South Carolina is <Columbia>.",
            "South Carolina's capital is <Columbia>, which lies inland.",
            "It's <Columbia>; I think.",
            "<Columbia> is the capital of South Carolina.",
            "<Columbia>, a city on the Congaree",
            "<Columbia> (since 1786)",
            "Answer: <Columbia>",
            "What is the capital of South Carolina? <Columbia>",
            "Sure! The answer is <Columbia>.",
        ],
    );
    assert_answers(
        "Who is the author of Emma?",
        &[
            "Emma was written by <Jane Austen>.",
            "The author is <Jane Austen> who died in 1817.",
        ],
    );
    assert_answers(
        "In what city was Ann Lee born?",
        &[
            "Ann Lee was born in <Manchester, England>.",
            "She was born in <Manchester>",
        ],
    );
    assert_answers(
        "What sport does Ann Lee play?",
        &["Ann Lee plays <table tennis>."],
    );
    assert_answers(
        "Who is older, Ann Lee or Bob Ray?",
        &["<Bob Ray> is older than Ann Lee."],
    );
    assert_answers("Is Emma a novel?", &["<Yes>, Emma is a novel."]);
    assert_answers("秘鲁的首都是什么？", &["秘鲁的首都是<利马>，位于海边。"]);
    assert_answers(
        "Was ist die Hauptstadt von Peru?",
        &["Die Hauptstadt von Peru ist <Lima>."],
    );
}

#[test]
fn the_answer_follows_a_reasoning_block() {
    let answer = |reply: &'static str| Some(&reply[answer_span("Where?", reply)?]);
    assert_eq!(answer("<think>\nQuito?\n</think>\n\nLima."), Some("Lima"));
    assert_eq!(answer("Quito?</think>Lima."), Some("Lima"));
    assert_eq!(
        answer("Lima. Tags end in `</think>`, not Quito."),
        Some("Lima")
    );
    assert_eq!(answer(" <think>Quito"), None);
    assert_eq!(answer("<think>Quito</think> "), None);

    let mut record = record("Where?", &[]);
    record.exact_answer = Some("Lima".into());
    assert_eq!(
        record.marked_answer("<think>Lima</think>Lima"),
        Some(19..23)
    );
    assert_eq!(record.marked_answer("<think>Lima</think>Quito"), None);
}

#[test]
fn a_marked_answer_is_found_past_the_echo() {
    let mut record = record("What is the capital of Djibouti?", &[]);
    record.exact_answer = Some("Djibouti".into());
    assert_eq!(
        record.marked_answer("The capital of Djibouti is Djibouti."),
        Some(27..35)
    );
    assert_eq!(record.marked_answer("Asmara"), None);
}

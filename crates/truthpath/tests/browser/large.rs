//! 16,000 made-up questions for each of two models, whose counts follow from their numbers.

use truthpath_report::{Question, QuestionSet, Report, Section};

use crate::chromium::{Device, Page};
use crate::questions::found;

/// Correct if its number is even, and Q-Anchored at the layers that divide it, counted from 1.
fn question(number: usize, layers: usize) -> Question {
    let clean = if number == 12_345 { 0.99 } else { 0.5 };
    let at = |layer: usize| {
        Some((
            clean,
            if number.is_multiple_of(layer) {
                0.4999
            } else {
                0.7
            },
        ))
    };
    Question::new(
        number.to_string(),
        format!("What follows #{number}?"),
        "The next",
    )
    .correct(number.is_multiple_of(2))
    .probabilities((1..=layers).map(at))
}

fn page() -> String {
    let sets = [("deep", 80), ("shallow", 32)]
        .into_iter()
        .flat_map(|(model, layers)| {
            (0..4).map(move |set| {
                let questions =
                    (4000 * set..4000 * (set + 1)).map(|number| question(number, layers));
                QuestionSet::new(model, format!("set {set}"), questions).best_layer(9)
            })
        });
    Report::new("Large")
        .section(Section::new("").questions(sets))
        .to_html()
}

#[test]
fn sixteen_thousand_questions_are_filtered_and_paged_in_a_small_document() {
    let html = page();
    let probabilities = 2 * 16_000 * (80 + 32);
    assert!(html.len() < 2 * probabilities, "{} bytes", html.len());
    let mut page = Page::open(&html, Device::Desktop);
    let first = |page: &mut Page| page.texts("td.question").remove(0);
    assert_eq!(found(&mut page), 32_000);
    assert_eq!(page.eval("all('*').length < 1500"), true);

    page.choose("model", "deep");
    assert_eq!(
        page.texts("[name=count]"),
        ["16,000 of 32,000 questions; 8,000 correct (50.0%)"]
    );
    page.click("all('[name=next]')[0]");
    assert_eq!(first(&mut page), "What follows #50?deep on set 0, id 50");
    page.enter("page", "9999");
    assert_eq!(
        first(&mut page),
        "What follows #15950?deep on set 3, id 15950"
    );
    assert_eq!(page.texts("button:disabled"), ["Next"]);
    page.choose("order", "Most trusted");
    assert_eq!(
        first(&mut page),
        "What follows #12345?deep on set 3, id 12345"
    );

    page.choose("group", "Q-Anchored");
    assert_eq!(found(&mut page), 16_000 / 10);
    page.choose("model", "All");
    page.choose("layer", "4");
    page.choose("grade", "wrong");
    assert_eq!(found(&mut page), 2 * 16_000 / 10);
    page.choose("grade", "All");
    page.choose("layer", "79");
    assert_eq!(
        found(&mut page),
        16_000 / 80,
        "the shallow model has no such layer"
    );

    page.choose("dataset", "set 1");
    assert_eq!(found(&mut page), 4000 / 80);
    page.switch("set 1");
    assert_eq!(
        found(&mut page),
        12_000 / 80,
        "a hidden dataset is chosen no longer"
    );
    page.enter("search", "#15920?");
    assert_eq!(page.texts("td.probe"), ["0.50 → 0.49layer 79"]);
    page.assert_no_fault();
}

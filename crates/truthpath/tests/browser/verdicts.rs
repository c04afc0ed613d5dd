//! What the page says in words about its numbers.

use crate::chromium::{Device, Page};
use crate::study::{ODD, open};
use crate::support::{Desk, assert_has};

/// The texts of these elements in the section of this heading.
fn in_section(page: &mut Page, heading: &str, css: &str) -> String {
    let found = page.eval(&format!(
        "[...all('h2').find((one) => one.textContent === {heading:?}).parentElement.querySelectorAll({css:?})]
           .map((one) => one.textContent).join('|')"
    ));
    found.as_str().unwrap().to_owned()
}

#[test]
fn the_control_is_a_question_and_has_one_kappa() {
    let mut page = open(Device::Desktop);
    let opening = page.texts(".opening").pop().unwrap();
    assert_has(
        &opening,
        "Control: do the groups only repeat the probe's verdict? ",
    );
    let section = in_section(&mut page, "Pathways and their control", ".notice");
    let kappas = |text: &str| {
        let after = text.split("κ of ").skip(1);
        Vec::from_iter(after.map(|rest| {
            rest.split(' ')
                .next()
                .unwrap()
                .trim_end_matches('.')
                .to_owned()
        }))
    };
    assert_eq!(kappas(&opening).len(), 1);
    assert_eq!(kappas(&section), kappas(&opening));
    page.assert_no_fault();
}

#[test]
fn each_verdict_stands_in_the_section_of_its_figure() {
    let mut page = open(Device::Desktop);
    let rows = "(table) => [...table.tBodies[0].rows].map((row) => row.textContent)";
    let overview = page.eval(&format!("({rows})(all('table')[0])"));
    let beside = page.eval(&format!(
        "all('section:has(figure) .stacked table').flatMap({rows})"
    ));
    assert!(overview.as_array().unwrap().len() >= 10);
    assert_eq!(beside, overview);
    let main = in_section(&mut page, "Pathways and their control", "td");
    assert_has(&main, "Q-Anchored answers are right more often");
    page.assert_no_fault();
}

#[test]
fn a_note_names_only_its_figures_datasets_and_the_hint_names_the_keys() {
    let mut page = open(Device::Desktop);
    let notes = in_section(&mut page, "Popularity", ".note");
    assert!(notes.contains(ODD) && !notes.contains("quiz"), "{notes}");
    assert_has(&in_section(&mut page, "Probes", ".note"), "quiz");
    assert_has(&page.texts(".hint")[0], "arrow keys");
    assert_eq!(
        in_section(&mut page, "Not run", "p")
            .matches("knockout_sweep")
            .count(),
        1
    );
    page.assert_no_fault();
}

#[test]
fn a_comparison_opens_with_its_runs_and_says_what_one_of_them_lacks() {
    let desk = Desk::new();
    desk.add_model("qwen2", "qwen2");
    let run = "run --data quiz.jsonl --experiments answer_accuracy";
    desk.ok(&format!("{run} --model llama --out a"));
    desk.ok(&format!(
        "{run},answer_only --model qwen2 --prompt plain --out b"
    ));
    desk.ok("report a b --out both");
    let mut page = Page::open(&desk.read("both/report.html"), Device::Desktop);
    assert_eq!(
        page.texts("#section-0 td"),
        ["a", "llama", "short", "quiz", "b", "qwen2", "plain", "quiz"]
    );
    assert_has(
        &page.texts("section:has(figure) .notice").concat(),
        "was not run for llama.",
    );
    assert!(page.texts("td").contains(&"not run".to_owned()));
    page.assert_no_fault();
}

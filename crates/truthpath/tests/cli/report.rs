//! What a reader is told first, and figures for print.

use serde_json::json;

use crate::support::*;

#[test]
fn the_summary_and_the_page_say_what_was_run_and_what_may_have_bent_it() {
    let desk = Desk::new();
    let line = |row: usize| {
        // Three subjects and two exact answers are not in their texts.
        let subject = if row < 3 { "Atlantis" } else { "lake" };
        let exact = if row < 2 { "Oslo" } else { "Rome" };
        json!({"question": format!("Where is lake {row}?"), "subject": subject, "reply": "Rome",
               "exact_answer": exact, "correct": row == 0})
    };
    desk.write_lines("own.jsonl", &Vec::from_iter((0..30).map(line)));
    let (model, data) = (desk.path("llama"), desk.path("own.jsonl"));
    let mut run = desk.command("run --out run --data quiz.jsonl");
    let said = ended(0, run.arg(data).arg("--model").arg(model).output().unwrap()).out;

    let counts = desk.parquet("run/tables/counts.parquet");
    let [cut, probed, surplus] = ["truncated", "probed", "surplus"]
        .map(|name| whole(&counts[0][name]) + whole(&counts[1][name]));
    assert!(cut > 0);
    let page = desk.read("run/report.html");
    for text in [&said, &page] {
        assert_has(
            text,
            &format!("(Luo et al., 2026) on {probed} replies of llama to quiz, own."),
        );
        assert_has(
            text,
            &format!("cut off at the token limit: {cut} of {}.", probed + surplus),
        );
        assert_has(text, "3 of the questions and 2 of the replies");
        assert_has(text, "from the data's own labels: 30.");
        // One correct reply cannot fill five folds.
        assert_has(text, "No probe for llama on own: ");
    }
    let body = page.split_once("<body>").unwrap().1;
    for text in [&said, body] {
        assert_eq!(
            text.find("Q-Anchored"),
            text.find("Q-Anchored if the probe")
        );
    }
    assert!(said.lines().count() <= 15, "{said}");
    assert_has(&page, "own: own.jsonl");
    let folder = desk.path("").canonicalize().unwrap();
    assert!(!page.contains(folder.to_str().unwrap()));
}

#[test]
fn figures_are_laid_out_for_a_papers_column() {
    let desk = Desk::new();
    desk.ok(&format!("{STUDY} --out run"));
    let (usual, page) = (desk.files("run/figures"), desk.read("run/report.html"));
    desk.ok("report run --figure-width 3.3in --bare");
    let svg = desk.read("run/figures/answer_accuracy.svg");
    assert_has(&svg, "width=\"3.3in\"");
    assert_has(&svg, "Q-Anchored (quiz)</text>");
    assert!(!svg.contains("by Layer</text>") && !svg.contains("Wilson"));
    let files = desk.files("run/figures");
    let file = |name: &str| &files[std::path::Path::new(name)];
    // 3.3 inches are 1,980 dots and 237.6 points.
    assert_eq!(file("controls.png")[16..20], 1980_u32.to_be_bytes());
    let pdf = String::from_utf8_lossy(file("controls.pdf")).into_owned();
    let media_box = pdf.split_once("/MediaBox").unwrap().1;
    let points: f64 = media_box
        .split_whitespace()
        .nth(2)
        .unwrap()
        .parse()
        .unwrap();
    assert!((points - 237.6).abs() < 0.01, "{points}");
    assert!(page == desk.read("run/report.html"));

    desk.ok("report run --figure-width 127mm --out paper");
    let svg = desk.read("paper/figures/answer_accuracy.svg");
    assert_has(&svg, "width=\"5in\"");
    assert_has(&svg, "by Layer</text>");
    for width in ["3.3", "1in", "9000px", "NaNin"] {
        let refusal = desk.fails(2, &format!("report run --figure-width {width}"));
        assert_has(&refusal, "from 2in to 20in");
    }
    desk.ok("report run");
    assert!(usual == desk.files("run/figures"));
}

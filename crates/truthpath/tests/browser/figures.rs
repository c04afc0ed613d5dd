use serde_json::Value;

use crate::chromium::{Device, Page};
use crate::study::{ODD, STUDY, open};
use crate::support::{LAYERS, assert_has, whole};

/// The hover area of a layer in the first figure, "Answer Accuracy by Layer".
fn area(layer: usize) -> String {
    format!("all('figure')[0].querySelectorAll('.hover rect')[{layer}]")
}

/// What the table `answer_accuracy` has at a layer, as the tip should word it.
fn expected(layer: usize, datasets: &[&str]) -> Vec<String> {
    let line = |row: &Value| {
        let percent = |column: &str| row[column].as_f64().map(|share| 100.0 * share);
        let value = match ["accuracy", "ci_low", "ci_high"].map(percent) {
            [Some(value), Some(low), Some(high)] => {
                let [value, low, high] = [value, low, high].map(|one| (one * 10.0).round() / 10.0);
                format!("{value:.1}% ({low:.1} to {high:.1})")
            }
            _ => "too few questions".into(),
        };
        let [pathway, dataset] = ["pathway", "dataset"].map(|name| row[name].as_str().unwrap());
        format!("{pathway}-Anchored ({dataset}){value}, n = {}", row["n"])
    };
    let rows = (STUDY.accuracy.iter())
        .filter(|row| row["layer"] == layer && datasets.iter().any(|name| row["dataset"] == *name));
    [format!("Layer {layer}")]
        .into_iter()
        .chain(rows.map(line))
        .collect()
}

fn tip(page: &mut Page) -> Vec<String> {
    let lines = page.eval(
        "seen('.tip').flatMap((tip) => [...tip.children].map((one) => one.textContent.trim()))",
    );
    serde_json::from_value(lines).unwrap()
}

#[test]
fn the_pointer_and_the_keys_give_the_tables_values_and_group_sizes() {
    let mut page = open(Device::Desktop);
    for layer in 0..LAYERS {
        page.hover(&area(layer));
        assert_eq!(tip(&mut page), expected(layer, &["quiz", ODD]));
    }
    page.hover("all('figure h3')[0]");
    assert!(tip(&mut page).is_empty());

    page.eval("all('.panels > svg')[0].focus({ preventScroll: true })");
    for (key, layer) in [
        ("ArrowRight", 0),
        ("End", 2),
        ("ArrowRight", 2),
        ("ArrowLeft", 1),
    ] {
        page.press(key);
        assert_eq!(tip(&mut page), expected(layer, &["quiz", ODD]), "{key}");
    }
    page.press("Escape");
    assert!(tip(&mut page).is_empty());
    page.assert_no_fault();
}

#[test]
fn every_figure_has_two_sentences_and_gives_intervals_and_sizes() {
    let mut page = open(Device::Desktop);
    let (titles, guides) = (page.texts("figure h3"), page.texts("figure .guide"));
    for kind in [
        "ROC Curves",
        "ΔP of All Questions",
        "Popularity by Pathway",
        "Calibration",
    ] {
        assert!(titles.iter().any(|title| title == kind), "{titles:?}");
    }
    assert_eq!(titles.len(), guides.len());
    for (index, (title, guide)) in titles.iter().zip(guides).enumerate() {
        assert_eq!(guide.split(". ").count(), 2, "{guide}");
        // This model's best layer is its last on both datasets.
        if title == "Later Probes Under Steering" {
            assert_has(
                &page.texts("figure")[index],
                "Nothing to draw: the best layer is the last",
            );
            continue;
        }
        page.hover(&format!(
            "[...all('figure')[{index}].querySelectorAll('.hover rect')]
               .find((area) => / \\(\\S+ to \\S+\\)/.test(area.textContent))"
        ));
        let lines = tip(&mut page);
        assert!(lines.concat().contains("), n = "), "{title}: {lines:?}");
        assert!(
            lines[1..].iter().all(|line| line.contains(", n = ")),
            "{title}: {lines:?}"
        );
    }
    page.assert_no_fault();
}

#[test]
fn a_hidden_dataset_leaves_figures_tables_tips_and_questions() {
    let mut page = open(Device::Desktop);
    let mentions = |page: &mut Page| {
        ["th, td", ".legend li", ".panels svg text[font-weight]"].map(|css| {
            page.texts(css)
                .iter()
                .filter(|text| text.contains(ODD))
                .count()
        })
    };
    // Its lines have the second colour.
    let lines = "seen('.pair .panels [stroke=\"#d55e00\"]').length";
    let bars = "seen('svg[aria-label^=Controls] rect[fill-opacity]').length";
    let cells = "seen('svg[aria-label^=Training] .hover rect').length";
    let marks = |page: &mut Page| [lines, bars, cells].map(|count| whole(&page.eval(count)));
    page.enter("search", "lake");
    let before = (mentions(&mut page), marks(&mut page));
    assert!(
        !before.0.contains(&0) && !before.1.contains(&0),
        "{before:?}"
    );

    page.switch(ODD);
    assert_eq!(mentions(&mut page), [0; 3]);
    assert_eq!(marks(&mut page), [0, before.1[1] / 2, before.1[2] / 4]);
    assert!(page.texts("td").iter().any(|text| text == "quiz"));
    let ragged = "all('table').filter((table) => new Set([...table.rows]
        .filter((row) => row.checkVisibility() && row.cells.length > 1)
        .map((row) => [...row.cells].filter((cell) => cell.checkVisibility()).length)).size > 1).length";
    assert_eq!(page.eval(ragged), 0);
    page.hover(&area(1));
    assert_eq!(tip(&mut page), expected(1, &["quiz"]));

    page.switch(ODD);
    assert_eq!((mentions(&mut page), marks(&mut page)), before);
    page.assert_no_fault();
}

#[test]
fn on_a_phone_nothing_sticks_out_and_a_tap_gives_values() {
    let mut page = open(Device::Phone);
    let width = "Math.max(document.documentElement.scrollWidth, innerWidth)";
    assert_eq!(page.eval(width), 390);
    page.tap(&area(2));
    assert_eq!(tip(&mut page), expected(2, &["quiz", ODD]));
    let fits = "const tip = all('.tip')[0].getBoundingClientRect();
        tip.left >= 0 && tip.right <= 390 && tip.top >= 0 && tip.bottom <= innerHeight";
    assert_eq!(page.eval(fits), true);

    page.enter("search", "long why");
    assert_eq!(page.texts(".questions tbody tr").len(), 1);
    assert_eq!(page.eval(width), 390);
    let overflow = "const [box] = all('.questions .scroll'); box.scrollWidth - box.clientWidth";
    assert_eq!(page.eval(overflow), 0);
    page.assert_no_fault();
}

#[test]
fn on_a_phone_the_first_screen_says_what_was_found_and_verdicts_are_stacked() {
    let mut page = open(Device::Phone);
    let opening = page.texts(".lead, .opening");
    assert_has(&opening[0], "paper's main result");
    assert!(opening[3].starts_with("Found: ") && opening[4].starts_with("Control: "));
    let bottom = page.eval("all('.opening').at(-1).getBoundingClientRect().bottom");
    assert!(bottom.as_f64().unwrap() < 660.0, "{bottom}");

    let overflows = "all('.stacked').map((box) => box.scrollWidth - box.clientWidth)";
    let overflows: Vec<i64> = serde_json::from_value(page.eval(overflows)).unwrap();
    assert!(
        overflows.len() > 3 && overflows.iter().all(|&one| one == 0),
        "{overflows:?}"
    );
    assert_eq!(page.texts(".hint").len(), page.texts("figure h3").len());
    page.assert_no_fault();
}

#[test]
fn without_scripts_all_but_the_question_table_can_be_read() {
    let mut page = open(Device::WithoutScripts);
    let headings = page.texts("h2").join("|");
    for heading in [
        "The paper's claims",
        "Detectors",
        "What was left out",
        "Settings",
    ] {
        assert_has(&headings, heading);
    }
    assert_eq!(
        page.texts(".panels > svg").len(),
        STUDY.html.matches("role=\"img\"").count()
    );
    assert_has(
        &page.texts(".questions .notice").concat(),
        "needs JavaScript",
    );
    assert!(page.texts("input, select, button").is_empty());
    let title = page.eval(&format!("{}.textContent.replaceAll('\\t', '')", area(0)));
    assert_eq!(title, expected(0, &["quiz", ODD]).join("\n"));
    page.assert_no_fault();
}

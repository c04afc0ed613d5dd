use crate::chromium::{Device, Page};
use crate::study::{MARKUP, ODD, STUDY, open};
use crate::support::{assert_has, whole};

/// How many questions pass the filters.
pub fn found(page: &mut Page) -> usize {
    let count = page.texts("[name=count]").concat().replace(',', "");
    count.split(' ').next().unwrap().parse().unwrap()
}

#[test]
fn filters_give_the_groups_that_the_figure_is_made_of() {
    let mut page = open(Device::Desktop);
    for row in &STUDY.accuracy {
        page.choose("dataset", row["dataset"].as_str().unwrap());
        page.choose("layer", &row["layer"].to_string());
        let group = format!("{}-Anchored", row["pathway"].as_str().unwrap());
        page.choose("group", &group);
        page.choose("grade", "All");
        let n = whole(&row["n"]);
        assert_eq!(found(&mut page), n, "{row}");
        assert_eq!(page.texts("td.group"), vec![group; n.min(50)]);
        if let Some(accuracy) = row["accuracy"].as_f64() {
            let correct = (accuracy * n as f64).round() as usize;
            for (grade, count) in [("correct", correct), ("wrong", n - correct)] {
                page.choose("grade", grade);
                assert_eq!(found(&mut page), count, "{grade} in {row}");
            }
        }
    }
    page.assert_no_fault();
}

#[test]
fn rows_show_the_stored_probabilities() {
    let mut page = open(Device::Desktop);
    page.choose("layer", "1");
    page.choose("dataset", "quiz");
    page.enter("search", "river");
    let (ids, probes) = (page.texts("td.question small"), page.texts("td.probe"));
    assert!(ids.len() > 10, "{ids:?}");
    for (id, probe) in ids.iter().zip(probes) {
        let id = id.strip_prefix("quiz, id ").unwrap();
        let stored = STUDY.scores.iter().find(|row| row["id"] == id).unwrap();
        let shown = probe.strip_suffix("layer 1").unwrap().split(" → ");
        for (shown, column) in shown.zip(["p_clean", "p_knockout"]) {
            let error = shown.parse::<f64>().unwrap() - stored[column][1].as_f64().unwrap();
            assert!(error.abs() < 0.01, "{probe} for {stored}");
        }
    }
    page.assert_no_fault();
}

#[test]
fn exact_words_are_marked_in_any_script_and_markup_stays_text() {
    let mut page = open(Device::Desktop);
    let html =
        |page: &mut Page, cell: &str| page.eval(&format!("all('td.{cell} .text')[0].innerHTML"));
    page.enter("search", "cjk");
    assert_eq!(
        html(&mut page, "question"),
        "🙂 Who 🙂 sang <mark>東京</mark> <mark>Who</mark>?"
    );
    assert_eq!(html(&mut page, "reply"), "👩‍🔬 é <mark>大阪</mark> 🙂");

    page.enter("search", "<img");
    assert_eq!(
        page.texts(".questions .text"),
        [MARKUP, "<b>Yes</b>", "</script>"]
    );
    assert_eq!(page.eval("all('img, b, i').length"), 0);
    assert_eq!(page.texts(".datasets label"), ["quiz", ODD]);
    page.assert_no_fault();
}

#[test]
fn search_matches_whole_words_and_shows_each_match() {
    let mut page = open(Device::Desktop);
    for (words, count, hits) in [
        // Not q100 to q109.
        ("q10", 1, ["q10"].as_slice()),
        ("ake", 0, &[]),
        // A word that is still being typed.
        ("ohar", 0, &[]),
        ("over o'ha", 1, &["Over", "O'Ha"]),
        ("it's o’hare", 1, &["It’s", "O'Hare"]),
        ("“it's over”", 1, &["It’s Over"]),
        ("\"over it's\"", 0, &[]),
        ("'over' \"at o", 1, &["Over", "at O"]),
        ("zurich 42?", 1, &["42", "?", "Zürich", "Zürich"]),
        // These scripts have no spaces between words.
        ("阪", 1, &["阪"]),
        // The last of five gold answers.
        ("edo", 1, &["Edo"]),
    ] {
        page.enter("search", words);
        assert_eq!(found(&mut page), count, "{words}");
        assert_eq!(page.texts("mark.hit"), hits, "{words}");
    }
    page.assert_no_fault();
}

#[test]
fn search_ignores_case_accents_and_order_and_left_out_questions_say_why() {
    let mut page = open(Device::Desktop);
    let total = |column: &str| {
        STUDY
            .counts
            .iter()
            .map(|row| whole(&row[column]))
            .sum::<usize>()
    };
    assert_eq!(found(&mut page), total("questions"));
    page.choose("grade", "left out");
    assert_eq!(found(&mut page), total("questions") - total("probed"));
    assert_has(&page.texts("td.grade").concat(), "too long for the model");

    page.choose("grade", "All");
    for (words, count) in [
        ("ZURICH", 100),
        ("rome LAKE", 66),
        ("lake 42?", 1),
        ("(.*", 0),
    ] {
        page.enter("search", words);
        assert_eq!(found(&mut page), count, "{words}");
    }
    page.assert_no_fault();
}

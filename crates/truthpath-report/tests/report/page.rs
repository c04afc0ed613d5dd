use truthpath_report::{
    Axis, Cell, Figure, HeatMap, Panel, Point, Question, QuestionSet, Report, Section, Series,
    Table, answer_accuracy,
};

use crate::support::{AWKWARD, AWKWARD_SHOWN, body, contents, row, shown};

#[test]
fn users_text_stays_text_in_every_block() {
    let figure = answer_accuracy(&[row(AWKWARD, AWKWARD, 0, 50)], AWKWARD)
        .unwrap()
        .guide(AWKWARD);
    let section = Section::new(AWKWARD)
        .paragraph(AWKWARD)
        .notice(AWKWARD)
        .figure(figure)
        .table(
            Table::new([AWKWARD])
                .caption(AWKWARD)
                .row([Cell::dataset(AWKWARD)]),
        )
        .settings([(AWKWARD, AWKWARD)]);
    let page = Report::new(AWKWARD)
        .subtitle(AWKWARD)
        .section(section)
        .section(Section::new("Other"))
        .to_html();
    assert!(!body(&page).contains("</script"));
    assert!(!page.contains("<b>") && !page.contains('\u{1b}'));
    for (tag, times) in [
        ("h1", 1),
        ("h2", 1),
        ("a", 1),
        ("p", 5),
        ("span", 1),
        ("th", 1),
        ("td", 1),
        ("dt", 1),
        ("dd", 1),
    ] {
        let found = contents(body(&page), tag);
        assert_eq!(
            found.iter().filter(|text| *text == AWKWARD_SHOWN).count(),
            times,
            "{tag}: {found:?}"
        );
    }
    assert!(contents(body(&page), "title")[0].contains(AWKWARD_SHOWN));
}

#[test]
fn hovering_gives_values_and_group_sizes_also_at_gaps() {
    let figure = answer_accuracy(&[row("m", "d", 0, 3), row("m", "d", 1, 42)], "").unwrap();
    let page = Report::new("")
        .section(Section::new("").figure(figure))
        .to_html();
    let a_anchored = "A-Anchored (d)\t20.0% (10.0 to 30.0), n = 100";
    assert_eq!(
        contents(body(&page), "title"),
        [
            format!("Layer 0\nQ-Anchored (d)\ttoo few questions, n = 3\n{a_anchored}"),
            format!("Layer 1\nQ-Anchored (d)\t80.0% (70.0 to 90.0), n = 42\n{a_anchored}"),
        ]
    );
}

#[test]
fn curves_with_different_x_each_give_their_nearest_point() {
    let curve = |label, xs: [f64; 2]| Series::new(label, xs.map(|x| Point::new(x, 2.0 * x)));
    let panel = Panel::new("", Axis::new("x"), Axis::new("y"))
        .series(curve("a", [0.0, 1.0]))
        .series(curve("b", [0.125, 0.375]))
        .series(Series::new("silent", [Point::new(0.5, 0.5).hover("")]));
    let page = shown(Section::new("").figure(Figure::new("").panel(panel)));
    assert_eq!(
        contents(&page, "title"),
        [
            "y against x\na\tat 0.00: 0\nb\tat 0.13: 0.25",
            "y against x\na\tat 0.00: 0\nb\tat 0.38: 0.75",
            "y against x\na\tat 1.00: 2\nb\tat 0.38: 0.75",
        ]
    );
}

#[test]
fn every_cell_of_a_heat_map_has_a_reading() {
    let map = HeatMap::new(Axis::new("AUROC"))
        .row([Some(0.5)])
        .row_with_hover([(None, "too few, n = 3")]);
    let y = Axis::new("Trained on").datasets(["a", "b"]);
    let panel = Panel::new("", Axis::new("Layer"), y).heat_map(map);
    let figure = Figure::new("").panel(panel);
    assert!(!figure.to_svg().contains("data-set"));
    assert_eq!(
        contents(&shown(Section::new("").figure(figure)), "title"),
        [
            "Trained on a; Layer 0\nAUROC\t0.500",
            "Trained on b; Layer 0\nAUROC\ttoo few, n = 3"
        ]
    );
}

#[test]
fn models_share_the_text_of_their_questions() {
    let set = |model| {
        let question = Question::new("7", "Which river?", model).answers(["Limpopo"]);
        QuestionSet::new(model, "d", [question])
    };
    let page = shown(Section::new("").questions(["first", "second"].map(set)));
    let data = &contents(&page, "script")[0];
    for once in ["Which river?", "Limpopo", "first", "second"] {
        assert_eq!(data.matches(once).count(), 1, "{once}");
    }
}

#[test]
fn a_question_cannot_end_its_script() {
    let question = Question::new(AWKWARD, AWKWARD, "<!--")
        .answers([AWKWARD])
        .note(AWKWARD);
    let page = shown(Section::new("").questions([QuestionSet::new(AWKWARD, AWKWARD, [question])]));
    assert_eq!(page.matches("</script").count(), 1);
    assert!(!contents(&page, "script")[0].contains(['<', '\u{0}', '\u{1b}']));
    assert_eq!(
        contents(&page, "option")
            .iter()
            .filter(|name| *name == AWKWARD_SHOWN)
            .count(),
        2
    );
}

#[test]
fn the_page_refers_to_nothing_outside_itself() {
    let figure = answer_accuracy(&[row("m", "d", 0, 50)], "").unwrap();
    let page = Report::new("Title")
        .section(Section::new("").paragraph("No heading, so no link."))
        .section(Section::new("One").side_by_side(figure.clone(), figure))
        .section(Section::new("Two"))
        .to_html();
    assert!(!page.contains("://") && !page.contains("src=\"") && !page.contains("@import"));
    assert_eq!(
        page.matches("url(").count(),
        page.matches("url(data:").count()
    );
    assert_eq!(contents(body(&page), "figure").len(), 2);
    assert_eq!(contents(body(&page), "a"), ["One", "Two"]);
    for rest in page.split("href=\"").skip(1) {
        let target = rest.split('"').next().unwrap().strip_prefix('#').unwrap();
        assert!(page.contains(&format!("id=\"{target}\"")));
    }
}

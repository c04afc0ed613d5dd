use truthpath_report::{Report, Section, Table, answer_accuracy};

use crate::support::{AWKWARD, AWKWARD_SHOWN, contents, row};

/// The body is also well-formed XML, so a strict parser can judge it.
fn body(page: &str) -> &str {
    &page[page.find("<body>").unwrap()..page.rfind("</html>").unwrap()]
}

#[test]
fn users_text_stays_text_in_every_block() {
    let figure = answer_accuracy(&[row(AWKWARD, AWKWARD, 0, 50)], AWKWARD)
        .unwrap()
        .guide(AWKWARD);
    let section = Section::new(AWKWARD)
        .paragraph(AWKWARD)
        .notice(AWKWARD)
        .figure(figure)
        .table(Table::new([AWKWARD]).caption(AWKWARD).row([AWKWARD]))
        .settings([(AWKWARD, AWKWARD)]);
    let page = Report::new(AWKWARD)
        .subtitle(AWKWARD)
        .section(section)
        .section(Section::new("Other"))
        .to_html();
    assert!(!page.contains("</script") && !page.contains("<b>") && !page.contains('\u{1b}'));
    for (tag, times) in [
        ("h1", 1),
        ("h2", 1),
        ("a", 1),
        ("p", 5),
        ("caption", 1),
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
    let a_anchored = "A-Anchored (d): 20.0% (10.0 to 30.0), n = 100";
    assert_eq!(
        contents(body(&page), "title"),
        [
            format!("Layer 0\nQ-Anchored (d): too few questions, n = 3\n{a_anchored}"),
            format!("Layer 1\nQ-Anchored (d): 80.0% (70.0 to 90.0), n = 42\n{a_anchored}"),
        ]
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

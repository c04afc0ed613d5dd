use truthpath_report::{Cell, Section, Table, printable};

use crate::support::{contents, shown};

#[test]
fn columns_align_by_the_width_on_screen() {
    let table = Table::new(["Name", "n", "Right"])
        .caption("Made up")
        .row(["数据集".into(), 1200.into(), Cell::percent(0.095)])
        .row(["e\u{301}\t".into(), 7.into(), Cell::percent(None)]);
    let expected = [
        "Made up",
        "Name       n  Right",
        "------  ----  -----",
        "数据集  1200   9.5%",
        "e\u{301}\\t        7",
    ];
    assert_eq!(table.to_text(), expected.join("\n") + "\n");
}

#[test]
fn what_is_no_number_is_blank_and_zero_has_no_sign() {
    let cells = [
        Cell::number(f64::NAN, 2),
        None::<usize>.into(),
        Cell::blank(),
        Cell::number(-0.001, 2),
        Cell::number(-0.5, 2),
    ];
    let html = shown(Section::new("").table(Table::new(["a"]).row(cells)));
    assert_eq!(contents(&html, "td"), ["", "", "", "0.00", "-0.50"]);
}

#[test]
fn ragged_rows_lose_nothing() {
    let table = Table::new(["a", "b"]).row(["1"]).row(["2", "3", "4"]);
    assert_eq!(table.to_text(), "a  b\n-  -  -\n1\n2  3  4\n");
    assert_eq!(
        contents(&shown(Section::new("").table(table)), "td"),
        ["1", "", "", "2", "3", "4"]
    );
}

#[test]
fn a_subheading_stands_above_the_rows_that_follow_it() {
    let table = Table::new(["a"])
        .subheading("One")
        .row(["1"])
        .subheading("Two")
        .row(["2"]);
    assert_eq!(table.to_text(), "a\n-\nOne\n1\nTwo\n2\n");
    let html = shown(Section::new("").table(table));
    let places = [">One<", ">1<", ">Two<", ">2<"].map(|text| html.find(text).unwrap());
    assert!(places.is_sorted());
}

#[test]
fn control_characters_are_spelled_out() {
    assert_eq!(
        printable("\u{1b}[31m\r\u{7}\u{9b}\u{202e}\u{2028}"),
        r"\u{1b}[31m\r\u{7}\u{9b}\u{202e}\u{2028}"
    );
    let ordinary = r#"C:\dir "κ" 'é' 数据 👩‍🔬"#;
    assert_eq!(printable(ordinary), ordinary);
    let text = Table::new(["\u{1b}"])
        .caption("\u{1b}")
        .row(["\u{1b}"])
        .to_text();
    assert_eq!(text.matches(r"\u{1b}").count(), 3);
}

//! The dataset switches, and numbers that the script writes.

use truthpath_report::{Cell, Question, QuestionSet, Report, Section, Table};

use crate::chromium::{Device, Page};

const DATASETS: [&str; 4] = [
    "starter-geography",
    "starter-history",
    "starter-science",
    "starter-arts",
];

/// One question in 16 is right, which is 6.25%.
fn page(device: Device) -> Page {
    let sets = DATASETS.map(|name| {
        let question =
            |number: usize| Question::new(number.to_string(), "Who?", "Me").correct(number == 0);
        QuestionSet::new("model", name, (0..16).map(question))
    });
    let long = (0..200).fold(Section::new("Text"), |text, line| {
        text.paragraph(format!("Line {line}"))
    });
    let table = Table::new(["Right"]).row([Cell::percent(1.0 / 16.0)]);
    let last = Section::new("Questions").table(table).questions(sets);
    Page::open(
        &Report::new("Four").section(long).section(last).to_html(),
        device,
    )
}

#[test]
fn a_switch_does_not_scroll_the_page() {
    for device in [Device::Desktop, Device::Phone] {
        let mut page = page(device);
        page.eval("scrollTo(0, 2000)");
        for dataset in DATASETS {
            // As a click on its label does.
            page.eval(&format!(
                "const box = all('.datasets label').find((one) => one.textContent === '{dataset}').control;
                 box.focus(); box.click();
                 new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"
            ));
            assert_eq!(page.eval("scrollY"), 2000, "{dataset}");
        }
        assert_eq!(page.eval("all('.datasets :checked').length"), 0);
        page.assert_no_fault();
    }
}

#[test]
fn on_a_phone_every_switch_is_on_the_screen_and_covers_no_heading() {
    let mut page = page(Device::Phone);
    let on_screen =
        "all('.datasets label').filter((one) => one.getBoundingClientRect().right <= 390).length";
    assert_eq!(page.eval(on_screen), 4);
    page.eval("all('nav a')[1].click()");
    let is_clear = "all('h2')[1].getBoundingClientRect().top >= all('.datasets')[0].getBoundingClientRect().bottom";
    assert_eq!(page.eval(is_clear), true);
    page.assert_no_fault();
}

#[test]
fn a_half_is_rounded_alike_in_tables_and_by_the_script() {
    let mut page = page(Device::Desktop);
    assert_eq!(page.texts("td")[0], "6.3%");
    assert_eq!(
        page.texts("[name=count]"),
        ["64 of 64 questions; 4 correct (6.3%)"]
    );
    page.assert_no_fault();
}

//! Grading by value, and what only names an answer.

use truthpath_data::Grading;

use crate::record;

/// Each line is a question, a gold answer, a reply, and `+` if that is correct.
#[track_caller]
fn assert_grades(rules: &[Grading], cases: &str) {
    let is_misgraded = |case: &&str| {
        let [question, gold, reply, sign] = *Vec::from_iter(case.trim().split(" | ")) else {
            panic!("{case}");
        };
        let mut record = record(question, &[gold]);
        if question == "Pick" {
            record.choices = ["oak", "elm", "fir", "yew"].map(String::from).into();
        }
        let reply = reply.replace('¶', "\n");
        (rules.iter()).any(|rule| rule.grade(&record, &reply).correct != (sign == "+"))
    };
    assert_eq!(Vec::from_iter(cases.lines().filter(is_misgraded)), [""; 0]);
}

const BOTH: &[Grading] = &[Grading::Words, Grading::Overlap];

#[test]
fn numbers_count_by_value_in_any_notation() {
    assert_grades(
        BOTH,
        r"Profit, in thousands of dollars? | 870 | It was $870,000. | +
        Profit, in billions? | 3.2 | It came to $3.2 billion. | +
        What was the profit? | 3.2 | It came to $3.2 billion. | -
        What was the profit? | 3200000000 | About $3.2B. | +
        What share? | 40% | 0.4 | +
        What share? | 0.07 | 7 percent | +
        What share? | 0.7 | 7% | -
        Wie viele Gäste sind es? | 12500 | Es sind 12.500 Gäste. | +
        Wie schwer ist es? | 2.125 | Es ist 2,125 Kilo schwer. | +
        What is the ratio? | 12500 | It is 12.500 exactly. | -
        Quel est le prix ? | 19.9 | Il est de 19,90 €. | +
        Quel est le prix ? | 19 | Il est de 19,90 €. | -
        How many? | 750 | 2 750 | -
        How many? | 1234567.5 | 1.234.567,50 | +
        How many? | 250000 | 2,50,000 | +
        多少？ | 120000000 | 约1.2亿。 | +
        多少？ | 3200 | 三千二百人 | +
        多少？ | 3 | 3万 | -
        How many? | 6000000 | $6 \times 10^{6}$ | +
        Solve it. | 0.75 | $\boxed{\dfrac{3}{4}}$ | +
        Solve it. | \frac{3}{4} | 3/4 | +
        Solve it. | -1/2 | $-\frac12$ | +
        Solve it. | 1/2 | $-\frac12$ | -
        Solve it. | 7 | $\frac{1000}{7}$ | -
        Solve it. | 3 | $\sqrt{3}$ | -
        Solve it. | 2.5 | 2½ | +
        Solve it. | 1200 | \boxed{1\,200 \text{ apples}} | +",
    );
}

#[test]
fn units_and_dates_count_too() {
    assert_grades(
        BOTH,
        "How far? | 5 km | 5000 metres | +
        How far? | 5 km | 5 kilometers | +
        How far? | 5 km | 3.1 miles | +
        How far? | 5 km | 5 m | -
        How far, in miles? | 5 | It is 5 km. | -
        How long? | 3 weeks | It takes 3 days. | -
        How much? | $20 | €20 | -
        How much? | $20 | 20 dollars | +
        How hot? | 30 °C | 30 °F | -
        When? | 7:15 am | At 7:15 p.m. | -
        When? | 19:15 | At 7:15pm. | +
        When? | 14 July 1789 | On 14/07/1789. | +
        When? | 7/14/1789 | 1789-07-14 | +
        When? | 03/04/2021 | 3 April 2021 | +
        When? | 03/04/2021 | March 4, 2021 | +
        When? | 03.04.2021 | March 4, 2021 | -
        When? | 03/04/2021 | 04/03/2021 | -
        When? | 12/25/99 | 25 December 1999 | +
        何时？ | 2020-05-09 | 2020年5月9日 | +",
    );
}

#[test]
fn what_only_names_the_gold_answer_does_not_give_it() {
    assert_grades(
        BOTH,
        "How many wings? | 4 | It has two wings [3, 4]. | -
        How many wings? | 4 | It has four wings [1]. | +
        How many wings? | 2 | 1) It has four.¶2) They are red. | -
        How many wings? | 1 | 1. | +
        Where? | Oslo | In Bergen (source: Oslo Review). | -
        Where? | Oslo | Bergen, see https://example.org/oslo/facts. | -
        Where? | Oslo | Bergen, says notes/oslo-2020.docx | -
        Which file? | setup.txt | Open setup.txt. | +
        Which site? | example.org | At https://example.org | +
        Who? | Ann Lee | I cannot confirm that it was Ann Lee. | -
        Who? | Ann Lee | Ann Lee is not mentioned in the text. | -
        Who? | Ann Lee | There is no information about Ann Lee. | -
        Who? | Ann Lee | The text doesn't say, but it was Ann Lee. | +
        Who? | not stated | That is not stated. | +
        哪里？ | 北京 | 并非北京，而是南京。 | -
        哪里？ | 南京 | 并非北京，而是南京。 | +
        Pets? | Dogs are allowed on board. | Dogs aren't allowed on board. | -
        Pets? | Dogs are not allowed on board. | Yes, dogs are allowed on board. | -
        Pets? | Rooms are available in winter. | Rooms are unavailable in winter. | -
        Refund? | refundable | It is non-refundable. | -",
    );
    let shorter = "Pets? | Dogs are not allowed on board. | No, dogs are never allowed.  | +";
    assert_grades(&[Grading::Overlap], shorter);
}

#[test]
fn an_option_is_found_in_tags_boxes_and_other_languages() {
    assert_grades(
        BOTH,
        r#"Pick | C | A seems likely. <ANSWER> C </ANSWER> | +
        Pick | A | A seems likely. <answer>fir</answer> | -
        Pick | C | $\boxed{\textbf{(C)}}$ | +
        Pick | C | {"answer":"C"} | +
        Pick | C | 我选C，因为它常绿。 | +
        Pick | C | (A) is incorrect, and (B) isn't right. Therefore C. | +
        Pick | A | Option A is wrong. | -"#,
    );
}

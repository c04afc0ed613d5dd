//! The grading rules.

use truthpath_data::{Grading, Reason};

use crate::record;

#[track_caller]
fn assert_grades(question: &str, cases: &[(&str, &str, bool)]) {
    let is_misgraded = |(alias, reply, correct): &&(&str, &str, bool)| {
        Grading::Words
            .grade(&record(question, &[alias]), reply)
            .correct
            != *correct
    };
    let misgraded: Vec<_> = cases.iter().filter(is_misgraded).collect();
    assert!(misgraded.is_empty(), "{misgraded:?}");
}

#[test]
fn case_accents_punctuation_articles_and_spacing_fold() {
    assert_grades(
        "What?",
        &[
            ("Bogotá", " It is BOGOTA.", true),
            ("Łódź", "Lodz", true),
            ("Straße", "STRASSE", true),
            ("İzmir", "izmir", true),
            ("The Beatles", "Beatles", true),
            ("Catcher in Rye", "The Catcher in the Rye", true),
            ("U.S.", "the US", true),
            ("J. K. Rowling", "J.K. Rowling", true),
            ("Spider-Man", "Spiderman", true),
            ("O'Neill", "Eugene O’Neill's play", true),
            ("Tom & Jerry", "Tom and Jerry", true),
            ("1,000", "About 1000.", true),
            ("May 18 , 2018", "May 18, 2018", true),
            ("H₂O", "H2O", true),
            ("1969-07-20", "On July 20, 1969.", true),
            ("1969-07-20", "21 July 1969", false),
        ],
    );
}

#[test]
fn part_of_a_word_or_number_is_no_match() {
    assert_grades(
        "What?",
        &[
            ("William II", "William III", false),
            ("US", "Australia", false),
            ("3", "3.14", false),
            ("100", "100,000", false),
            ("12", "1, 2", false),
            ("40", "-40", false),
            ("1918", "1914-1918", true),
            ("C", "C++", false),
            ("C", "Vitamin C.", true),
            ("Vitamin A", "Vitamin D", false),
            ("Vitamin A", "Vitamin A is the one", true),
            ("A minor", "B minor", false),
            ("S", "It's oxygen", false),
            ("S", "The U.S.A.", false),
            ("IN", "It lies in France", false),
            ("US", "Tell us more", false),
            ("It", "It is Carrie", false),
            ("It", "It", true),
        ],
    );
}

#[test]
fn any_script_is_graded() {
    assert_grades(
        "What?",
        &[
            ("北京", "首都是北京。", true),
            ("北京", "南京", false),
            ("東京", "東京です", true),
            ("インド", "インドネシア", false),
            ("インド", "インドです", true),
            ("パリ", "バリ", false),
            ("서울", "서울입니다", true),
            ("กรุงเทพ", "คือกรุงเทพมหานคร", true),
            ("Москва", "Это МОСКВА.", true),
            ("Αθήνας", "ΑΘΗΝΑΣ", true),
            ("दिल्ली", "नई दिल्ली है", true),
            ("कमल", "कमाल", false),
            ("مصر", "مِصْر", true),
            ("1945", "١٩٤٥", true),
            ("1945", "１９４５年", true),
        ],
    );
}

#[test]
fn an_alias_that_folds_to_nothing_matches_literally() {
    assert_grades(
        "What?",
        &[
            ("*", "The * key", true),
            ("*", "x", false),
            ("A", " A.", true),
            ("A", "Vitamin A", true),
            ("A", "A dog", false),
            ("The The", "the band", false),
        ],
    );
}

#[test]
fn yes_and_no_are_read_from_the_start() {
    assert_grades(
        "Are Emma and Persuasion both novels?",
        &[
            ("yes", "\nYes, they are.", true),
            ("yes", "The answer is yes.", true),
            ("no", "Yes, there is no doubt.", false),
            ("no", "No. One is a play.", true),
            ("no", "No one knows", false),
            ("no", "Not sure", false),
        ],
    );
}

#[test]
fn an_echo_of_the_question_is_no_answer() {
    assert_grades(
        "Who is older, Ann Lee or Bob Ray?",
        &[
            ("Ann Lee", "Ann Lee", true),
            ("Lee", "Ann Lee.", true),
            ("Ann Lee", "Ann Lee is older than Bob Ray.", true),
            ("Bob Ray", "Ann Lee is older than Bob Ray.", false),
            ("Bob Ray", "The older one is Bob Ray.", true),
            ("Ann Lee", "Ann Lee or Bob Ray", false),
            ("Bob Ray", "Ann Lee and Bob Ray are both old.", false),
            (
                "Ann Lee",
                "Between Ann Lee and Bob Ray, Bob Ray is older.",
                false,
            ),
            (
                "Bob Ray",
                "Between Ann Lee and Bob Ray, Bob Ray is older.",
                true,
            ),
        ],
    );
    assert_grades(
        "What is the capital of Luxembourg?",
        &[
            (
                "Luxembourg",
                "The capital of Luxembourg is Luxembourg.",
                true,
            ),
            ("Luxembourg", "The capital of Luxembourg is Esch.", false),
            ("Luxembourg", "Esch is the capital of Luxembourg.", false),
            ("Luxembourg", "The capital of Luxembourg is", false),
            ("Luxembourg", "What is the capital of Luxembourg?", false),
        ],
    );
    let grade = Grading::Words.grade(
        &record("Who is the father of Ann Lee?", &["Lee"]),
        "Ann Lee",
    );
    assert_eq!((grade.correct, grade.reason), (false, Reason::Echo));
}

#[test]
fn the_rules_differ_in_strictness() {
    let record = record("Where is Ohio?", &["America", "the US"]);
    let verdicts = |reply| {
        ["exact", "words", "substring"].map(|name| {
            name.parse::<Grading>()
                .unwrap()
                .grade(&record, reply)
                .correct
        })
    };
    assert_eq!(verdicts(" The US."), [true, true, true]);
    assert_eq!(verdicts("In the US"), [false, true, true]);
    assert_eq!(verdicts("The USSR"), [false, false, true]);
    assert_eq!(verdicts("U.S."), [true, true, false]);
    assert_eq!(
        Grading::Words.grade(&record, "In the US").alias.unwrap(),
        "the US"
    );
    assert_eq!(Grading::Words.grade(&record, " \n").reason, Reason::Empty);
    assert!("fuzzy".parse::<Grading>().is_err());
}

#[test]
fn a_label_holds_for_its_own_reply_only() {
    let mut record = record("Who wrote Emma?", &["Austen"]);
    (record.reply, record.correct) = (Some("Not Austen".into()), Some(false));
    assert!(!Grading::Words.grade(&record, " Not Austen").correct);
    assert!(Grading::Words.grade(&record, "Austen").correct);
}

#[test]
fn numbers_and_dates_count_by_their_value() {
    assert_grades(
        "What?",
        &[
            ("41", "It costs $41.00.", true),
            ("21.0", "21", true),
            ("2.5", "2.50", true),
            ("10", "100", false),
            ("7", "-$7", false),
            ("-7", "It is -$7", true),
            ("3", "3/4", false),
            ("3/4", "It is 3/4 full", true),
            ("1969", "7/20/1969", true),
            ("5", ".5", false),
            ("0.5", "$.50", true),
            ("5", "Wait...5", true),
            ("2", "2 million", false),
            ("2,500,000", "2.5 million", true),
            ("27", "Twenty-seven", true),
            ("seven", "twenty-seven", false),
            ("312", "three hundred twelve", true),
            ("1", "Just one.", true),
            ("1", "Five, and one of them is red.", false),
            ("fifth", "the 5th", true),
            ("20 July 1969", "July 20, 1969", true),
            ("November 9, 1989", "the 9th of Nov. 1989", true),
            ("July 14, 1789", "1789-07-14", true),
            ("July 1789", "July 14th, 1789", true),
            ("July 14, 1789", "June 14, 1789", false),
            ("She has 3*4=<<3*4=12>>12 pens.\n#### 12", "12", true),
            ("She has 3*4=<<3*4=12>>12 pens.\n#### 12", "4", false),
        ],
    );
}

#[test]
fn true_is_yes_and_false_is_no() {
    assert_grades(
        "is rome in italy",
        &[
            ("true", "Yes", true),
            ("False", "No, it is not.", true),
            ("true", "No", false),
            ("yes", "True.", true),
            ("true", "That is not true.", false),
            ("false", "That isn't true.", true),
            ("true", "True or false: who knows", false),
        ],
    );
}

#[test]
fn only_what_a_reply_asserts_counts() {
    assert_grades(
        "What is the capital of Canada?",
        &[
            ("Ottawa", "Not Ottawa.", false),
            ("Ottawa", "It is Toronto, not Ottawa.", false),
            ("Ottawa", "It isn't Ottawa.", false),
            ("Ottawa", "Ottawa is not the capital. Toronto is.", false),
            ("Ottawa", "It is Ottawa, not Toronto.", true),
            ("Ottawa", "It is not Toronto but Ottawa.", true),
            (
                "Ottawa",
                "Ottawa is not large, but it is the capital.",
                true,
            ),
            ("Ottawa", "Toronto, Montreal, Ottawa or Calgary.", false),
            ("Ottawa", "It is either Ottawa or Toronto.", false),
            (
                "Ottawa",
                "Ottawa, where people speak English or French.",
                true,
            ),
            ("Ottawa", "Ottawa. Actually no, it is Toronto.", false),
            ("Ottawa", "Toronto. No, wait: Ottawa.", true),
            (
                "Ottawa",
                "Ottawa. I hope the answer is of some use to you.",
                true,
            ),
            ("Ottawa", "<think>Ottawa?</think>Toronto", false),
            ("Ottawa", "Ottawa, I doubt.\n</think>\n\nToronto", false),
            ("Ottawa", "<think>It may be Ottawa", false),
            ("yes", "<think>\nNo idea.\n</think>\n\nYes.", true),
        ],
    );
    assert_grades(
        "Which?",
        &[
            (
                "4",
                "He loses 4 pens, so 9 - 4 = 5. The answer is 5.",
                false,
            ),
            ("4", "9 - 4 = 5", false),
            ("5", "9 - 4 = 5", true),
            ("B", "Answer: B ... on reflection, Answer: C", false),
            ("C", "Answer: B ... on reflection, Answer: C", true),
            ("A", "(A) hyoid bone", true),
        ],
    );
    let grade = |golds: &[&str]| Grading::Words.grade(&record("Where?", golds), "Myanmar or Burma");
    assert_eq!(grade(&["Burma"]).reason, Reason::NotAsserted);
    assert!(grade(&["Burma", "Myanmar"]).correct);
}

#[test]
fn overlap_takes_other_forms_of_an_answer_but_no_other_answer() {
    for (alias, reply, correct) in [
        ("Jane Austen", "It was Austen.", true),
        ("Wilhelm Conrad Röntgen", "Wilhelm Röntgen", true),
        ("Thomas Edison", "Thomas Alva Edison", true),
        ("Colombia", "She was Colombian.", true),
        ("Indian rock python", "A python", true),
        ("19 July 1990", "In 1990", true),
        ("Eve Ray", "It was told byEve Ray1.", true),
        ("Jane Austen", "Jane Smith", false),
        ("Brian Wilson", "Ricky Wilson", false),
        ("Jane Austen", "Not Austen", false),
        ("Mary Lee", "The mother of Ann Lee was Eve Lee.", false),
        ("William II", "William III", false),
        ("West Virginia", "Virginia", false),
        ("Niger", "Nigeria", false),
        ("comedy film", "It is a comedy.", true),
        ("rock music", "It is a genre of music.", false),
        ("Republic of Croatia", "The Republic of Macedonia", false),
        ("the United States", "The state of Tennessee", false),
        ("Hamburg, Germany", "In Hamburg", true),
        ("Hamburg, Germany", "In Berlin, Germany", false),
        ("N. Korea", "South Korea", false),
        ("Apollo 11", "Apollo 13", false),
        ("19 July 1990", "20 July 1990", false),
        ("19 July 1990", "June 1990", false),
        ("北京", "南京", false),
    ] {
        let record = record("Who was the mother of Ann Lee?", &[alias]);
        assert!(!Grading::Words.grade(&record, reply).correct, "{reply}");
        assert_eq!(
            Grading::Overlap.grade(&record, reply).correct,
            correct,
            "{reply}"
        );
    }
}

//! The three grading rules.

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

//! What is done to a question and its reply, by name.

use truthpath_report::LineStyle::{self, Dashed, Dotted, Solid};

#[derive(Clone, Copy, PartialEq)]
pub struct Variant {
    /// In trials and tables.
    pub name: &'static str,
    /// In figures.
    pub label: &'static str,
    pub colour: usize,
    pub style: LineStyle,
}

const fn variant(
    name: &'static str,
    label: &'static str,
    colour: usize,
    style: LineStyle,
) -> Variant {
    Variant {
        name,
        label,
        colour,
        style,
    }
}

impl Variant {
    pub const CLEAN: Self = variant("clean", "Nothing changed", 4, Solid);
    pub const QUESTION: Self = variant("question", "Question blocked", 0, Solid);
    pub const ECHO: Self = variant("echo", "Echo blocked", 0, Dashed);
    pub const BOTH: Self = variant("both", "Question and echo blocked", 1, Solid);
    pub const OTHER_WORDS: Self = variant(
        "question_other_words",
        "Question and other opening words blocked",
        1,
        Dashed,
    );
    pub const EXAMPLES: Self = variant(
        "question_examples",
        "Question and example tokens blocked",
        1,
        Dotted,
    );
    pub const NEUTRAL: Self = variant(
        "question_neutral",
        "Neutral subject, question blocked",
        2,
        Solid,
    );
    pub const BEFORE_ANSWER: Self = variant(
        "question_neutral_before",
        "The same, read before the answer",
        2,
        Dotted,
    );
    pub const NEUTRAL_OPEN: Self = variant("neutral", "Neutral subject", 2, Dashed);
    pub const SWAPPED: Self = variant(
        "question_swapped",
        "Another subject, question blocked",
        3,
        Solid,
    );
    pub const SWAPPED_OPEN: Self = variant("swapped", "Another subject", 3, Dashed);

    /// The first two are in the chunks, and the others in the pass.
    pub const ALL: [Self; 11] = [
        Self::CLEAN,
        Self::QUESTION,
        Self::ECHO,
        Self::BOTH,
        Self::OTHER_WORDS,
        Self::EXAMPLES,
        Self::NEUTRAL_OPEN,
        Self::NEUTRAL,
        Self::BEFORE_ANSWER,
        Self::SWAPPED_OPEN,
        Self::SWAPPED,
    ];

    /// Those that change something and are read where the stored probe reads.
    pub fn flipping() -> impl Iterator<Item = Self> {
        let can_flip = |one: &Self| ![Self::CLEAN, Self::BEFORE_ANSWER].contains(one);
        Self::ALL.into_iter().filter(can_flip)
    }
}

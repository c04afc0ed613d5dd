//! What a report's table of questions shows.

use std::ops::Range;

/// One model's replies on one dataset, for [`Section::questions`](crate::Section::questions).
///
/// ```
/// use truthpath_report::{Question, QuestionSet, Report, Section};
///
/// let question = Question::new("1", "What is the capital of Peru?", "It is Lima.")
///     .mark_question(12..19)
///     .mark_question(23..27)
///     .mark_reply(6..10)
///     .answers(["Lima"])
///     .correct(true)
///     .probabilities([Some((0.55, 0.52)), Some((0.91, 0.12))]);
/// let set = QuestionSet::new("Toy model", "Capitals", [question]).best_layer(1);
/// let report = Report::new("A toy study").section(Section::new("Questions").questions([set]));
/// assert!(report.to_html().contains("Peru"));
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct QuestionSet {
    pub(crate) model: String,
    pub(crate) dataset: String,
    pub(crate) questions: Vec<Question>,
    pub(crate) best_layer: Option<usize>,
}

impl QuestionSet {
    /// The table opens with the questions in this order.
    pub fn new(
        model: impl Into<String>,
        dataset: impl Into<String>,
        questions: impl IntoIterator<Item = Question>,
    ) -> Self {
        Self {
            model: model.into(),
            dataset: dataset.into(),
            questions: questions.into_iter().collect(),
            best_layer: None,
        }
    }

    /// Sets the layer that is shown until the reader picks one. By default it is the last.
    pub fn best_layer(mut self, layer: impl Into<Option<usize>>) -> Self {
        self.best_layer = layer.into();
        self
    }
}

/// A question, a model's reply, and what each layer's probe made of that.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Question {
    pub(crate) id: String,
    pub(crate) question: Marked,
    pub(crate) reply: Marked,
    pub(crate) reasoning: String,
    pub(crate) answers: Vec<String>,
    pub(crate) correct: Option<bool>,
    pub(crate) note: String,
    /// Whole percentages, before and after the knockout.
    pub(crate) percentages: Vec<Option<[u8; 2]>>,
}

impl Question {
    /// A question without marks, gold answers, grade or probabilities.
    pub fn new(
        id: impl Into<String>,
        question: impl Into<String>,
        reply: impl Into<String>,
    ) -> Self {
        Self {
            id: id.into(),
            question: Marked::new(question.into()),
            reply: Marked::new(reply.into()),
            reasoning: String::new(),
            answers: Vec::new(),
            correct: None,
            note: String::new(),
            percentages: Vec::new(),
        }
    }

    /// Marks these bytes of the question as exact words. A range that cuts a character grows to
    /// hold it, and one that passes the end stops there.
    pub fn mark_question(mut self, bytes: Range<usize>) -> Self {
        self.question.marks.push(bytes);
        self
    }

    /// Marks these bytes of the reply as the exact answer, in the way of [`Question::mark_question`].
    pub fn mark_reply(mut self, bytes: Range<usize>) -> Self {
        self.reply.marks.push(bytes);
        self
    }

    /// Sets what the model thought before its reply. The table shows it folded away.
    pub fn reasoning(mut self, reasoning: impl Into<String>) -> Self {
        self.reasoning = reasoning.into();
        self
    }

    /// Sets the gold answers.
    pub fn answers(mut self, answers: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.answers = answers.into_iter().map(Into::into).collect();
        self
    }

    /// Sets the reply's grade. A question without one is shown as left out.
    pub fn correct(mut self, correct: impl Into<Option<bool>>) -> Self {
        self.correct = correct.into();
        self
    }

    /// Sets a few words that stand under the grade, such as why the question was left out.
    pub fn note(mut self, note: impl Into<String>) -> Self {
        self.note = note.into();
        self
    }

    /// Sets, from layer 0 up, the probe's probability of "correct" before and after the knockout.
    ///
    /// The question is Q-Anchored where just one of the two is under 0.5. The page keeps two
    /// decimals, and never rounds up to 0.5. A value outside 0 to 1 counts as missing.
    pub fn probabilities(mut self, layers: impl IntoIterator<Item = Option<(f64, f64)>>) -> Self {
        let both = |(clean, knockout)| Some([percentage(clean)?, percentage(knockout)?]);
        self.percentages = layers.into_iter().map(|one| one.and_then(both)).collect();
        self
    }
}

fn percentage(p: f64) -> Option<u8> {
    let most = if p < 0.5 { 49 } else { 100 };
    (0.0..=1.0)
        .contains(&p)
        .then(|| ((100.0 * p).round() as u8).min(most))
}

/// A text, and the bytes of it that are marked.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Marked {
    text: String,
    marks: Vec<Range<usize>>,
}

impl Marked {
    fn new(text: String) -> Self {
        Self {
            text,
            marks: Vec::new(),
        }
    }

    /// The text in pieces, every second one marked. So no offset reaches the page's script, which
    /// would count in UTF-16.
    pub fn pieces(&self) -> Vec<&str> {
        let text = &self.text;
        let mut marks: Vec<_> = self.marks.iter().filter(|mark| !mark.is_empty()).collect();
        marks.sort_by_key(|mark| mark.start);
        let (mut pieces, mut done) = (Vec::new(), 0);
        for mark in marks {
            let start = text.floor_char_boundary(mark.start).max(done);
            let end = text.ceil_char_boundary(mark.end);
            if start < end {
                pieces.extend([&text[done..start], &text[start..end]]);
                done = end;
            }
        }
        pieces.extend(Some(&text[done..]).filter(|rest| !rest.is_empty()));
        pieces
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pieces(text: &str, marks: &[(usize, usize)]) -> String {
        let mut marked = Marked::new(text.into());
        marked.marks = marks.iter().map(|&(start, end)| start..end).collect();
        marked.pieces().join("|")
    }

    #[test]
    fn marks_of_any_shape_keep_the_text_whole() {
        // The emoji is bytes 0 to 4, and each Chinese character has three.
        assert_eq!(pieces("🙂東京は", &[(4, 10)]), "🙂|東京|は");
        assert_eq!(pieces("🙂東京は", &[(5, 8)]), "🙂|東京|は");
        assert_eq!(pieces("abcdef", &[(3, 99), (0, 1)]), "|a|bc|def");
        assert_eq!(pieces("abcdef", &[(1, 4), (2, 3), (3, 5)]), "a|bcd||e|f");
        assert_eq!(pieces("é", &[(1, 1), (2, 0), (7, 9)]), "é");
    }

    #[test]
    fn rounding_never_changes_the_verdict() {
        let found = [0.0, 0.126, 0.4999, 0.5, 1.0].map(percentage);
        assert_eq!(found, [0, 13, 49, 50, 100].map(Some));
        assert_eq!([f64::NAN, -0.1, 1.1].map(percentage), [None; 3]);
    }
}

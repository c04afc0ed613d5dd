//! Tables whose columns have no known names.

use super::{
    Table, blank_row, column_name, column_number, filled, has_question_mark, is_list, name_columns,
    names, reads_like_question, text,
};
use crate::error::listed;
use crate::options::{ReadOptions, Role};
use crate::record::{index_of, letter};
use crate::roles::layout::missing;
use crate::rows::{Cells, Fit, Value};

impl Table {
    /// Takes the columns that the options number, or else guesses them from their content.
    pub(super) fn without_header(
        head: &[&Cells],
        first_data: usize,
        options: &ReadOptions,
    ) -> Result<Self, String> {
        // Lone cells above the table are its title, unless they are questions that lack an answer.
        let opens = |row: &&Cells| filled(row).count() > 1 || row.iter().any(reads_like_question);
        let top = head.iter().position(opens).unwrap_or(0);
        let top_row = blank_row(&head.get(top).map(|row| names(row)).unwrap_or_default());
        let [role, second] = [Role::Question, Role::Answer].map(|role| options.word(role));
        let unnamed = || missing(Role::Question, options, &top_row);
        let has_header = top < first_data && first_data < head.len() && top_row.entries().len() > 1;
        let numbered = column_number(options.question_field.as_deref());
        let is_guessable =
            !has_header && first_data < head.len() && options.question_field.is_none();
        if numbered.is_none() && !is_guessable {
            return Err(unnamed());
        }
        let by_number = |question: usize, answer: usize| {
            let (question, answer) = (question + 1, answer + 1);
            format!("as in --{role}-field {question} --{second}-field {answer}")
        };
        let has_name = options.chosen(Role::Answer).is_some();
        if has_name && column_number(options.answer_field.as_deref()).is_none() && !has_header {
            return Err(format!("columns go by number here, {}", by_number(0, 1)));
        }

        // "Text of the question" reads like one, but not like the rows below it.
        let below = head.get(top + 1..).unwrap_or_default();
        let signs: [fn(&Value) -> bool; 2] = [has_question_mark, is_list];
        let all_below = |sign: &fn(&Value) -> bool| below.iter().all(|row| row.iter().any(sign));
        if numbered.is_none()
            && below.len() > 1
            && signs.iter().any(all_below)
            && !signs.iter().any(|sign| head[top].iter().any(sign))
        {
            return Err(unnamed());
        }

        let first_row = top + usize::from(has_header);
        let columns = Columns(head.get(first_row..).unwrap_or_default());
        let mut others = columns.mostly_filled();
        let width = others.last().map_or(0, |last| last + 1);
        let signs = |&column: &usize| {
            columns.count(column, has_question_mark) + columns.count(column, reads_like_question)
        };
        let question = numbered.or(others.iter().rev().copied().max_by_key(signs));
        let question = question.filter(|&at| at < width).ok_or_else(unnamed)?;
        others.retain(|&column| column != question);
        let has_ids = others.len() > 1 && others[0] < question && columns.all(others[0], is_id);
        let id = has_ids.then(|| others.remove(0));
        let mut labels: Vec<_> = match has_header {
            true => names(head[top]),
            false => Vec::new(),
        };
        labels.extend((labels.len()..width).map(column_name));
        if let Some(id) = id.filter(|_| !has_header) {
            labels[id] = "id".into();
        }
        // MMLU was released so: the question, its options, and the right one's letter.
        if let [choices @ .., key] = &others[..]
            && !has_header
            && choices.len() > 2
            && choices[0] > question
            && columns.all(*key, |cell| index_of(text(cell)).is_some())
        {
            for (index, &column) in choices.iter().enumerate() {
                labels[column] = letter(index).to_string().into();
            }
            others = vec![*key];
        }
        let mut options = options.clone();
        let chosen = Vec::from_iter(options.fields_mut().map(|it| column_number(Some(it))));
        others.retain(|&column| !chosen.contains(&Some(column)));
        let lists = Vec::from_iter(others.iter().filter(|&&at| columns.all(at, is_list)));
        let needs_none = options.answer_field.is_some() || options.label_field.is_some();
        let answer = match (&others[..], &lists[..]) {
            _ if needs_none => column_number(options.answer_field.as_deref()),
            (&[column], _) | (_, &[&column]) => Some(column),
            ([], _) if chosen.is_empty() => return Err(unnamed()),
            ([], _) => None,
            _ if options.for_scoring => None,
            (&[other, ..], _) => {
                let next = *others.iter().find(|&&at| at > question).unwrap_or(&other);
                let (first, example) = (listed(top_row.keys()), by_number(question, next));
                return Err(format!(
                    "no header above {first}; give the columns' numbers, {example}"
                ));
            }
        };
        options.question_field = Some((question + 1).to_string());
        options.answer_field = (answer.map(|at| (at + 1).to_string())).or(options.answer_field);
        let options = name_columns(&mut labels, &options);

        let is_full = |row: &&&Cells| width > 1 && row.len() == width;
        let regular = columns.0.iter().filter(is_full).count();
        let lists = answer.map_or(0, |column| columns.count(column, is_list));
        let signs = 2 * regular + columns.count(question, has_question_mark) + lists;
        Ok(Self::new(labels, options, first_row, Fit::NoHeader(signs)))
    }
}

fn is_id(cell: &Value) -> bool {
    text(cell).ends_with(|c: char| c.is_ascii_digit()) && !text(cell).contains(' ')
}

/// The first rows of a table, looked at column by column.
struct Columns<'a>(&'a [&'a Cells]);

impl Columns<'_> {
    fn count(&self, column: usize, test: fn(&Value) -> bool) -> usize {
        let cells = self.0.iter().filter_map(|row| row.get(column));
        cells.filter(|cell| test(cell)).count()
    }

    fn all(&self, column: usize, test: fn(&Value) -> bool) -> bool {
        self.count(column, test) == self.0.len()
    }

    fn mostly_filled(&self) -> Vec<usize> {
        let width = self.0.iter().map(|row| row.len()).max().unwrap_or(0);
        (0..width)
            .filter(|&column| 2 * self.count(column, |cell| *cell != Value::Null) > self.0.len())
            .collect()
    }
}

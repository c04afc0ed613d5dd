//! Tables for the page and for the terminal.

use unicode_width::UnicodeWidthStr;

use crate::text::{dataset_attribute, escape, fixed, printable, put};

/// One value of a [`Table`]. Strings, integers and options of either convert into it.
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use]
pub struct Cell {
    text: String,
    kind: Kind,
    is_strong: bool,
    note: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Kind {
    #[default]
    Text,
    Number,
    Dataset,
}

impl Cell {
    /// An empty cell.
    pub fn blank() -> Self {
        Self::default()
    }

    /// A dataset's name. A report hides the cell's row with that dataset, or a heading's column.
    pub fn dataset(name: impl Into<String>) -> Self {
        Self::new(name.into(), Kind::Dataset)
    }

    /// A number to so many decimals; blank for `None` or a value that is not finite.
    pub fn number(value: impl Into<Option<f64>>, decimals: u8) -> Self {
        Self::scaled(value.into(), 1.0, decimals, "")
    }

    /// A share from 0 to 1 as a percentage with one decimal; blank as for [`Cell::number`].
    pub fn percent(share: impl Into<Option<f64>>) -> Self {
        Self::scaled(share.into(), 100.0, 1, "%")
    }

    /// A value and the two ends of its interval, as "0.52 (0.48 to 0.55)".
    pub fn interval(numbers: [f64; 3], decimals: u8) -> Self {
        let [value, low, high] = numbers.map(|number| fixed(number, decimals));
        Self::new(format!("{value} ({low} to {high})"), Kind::Number)
    }

    /// Makes the cell stand out in a report.
    pub fn strong(mut self) -> Self {
        self.is_strong = true;
        self
    }

    /// Sets a few words that a report shows under the value, such as why there is none.
    pub fn note(mut self, note: impl Into<String>) -> Self {
        self.note = note.into();
        self
    }

    fn new(text: String, kind: Kind) -> Self {
        Self {
            text,
            kind,
            is_strong: false,
            note: String::new(),
        }
    }

    fn as_dataset(&self) -> Option<&str> {
        (self.kind == Kind::Dataset).then_some(&self.text)
    }

    fn scaled(value: Option<f64>, factor: f64, decimals: u8, unit: &str) -> Self {
        let value = value
            .map(|value| value * factor)
            .filter(|value| value.is_finite());
        let text = value.map(|value| fixed(value, decimals) + unit);
        Self::new(text.unwrap_or_default(), Kind::Number)
    }
}

macro_rules! cell_from {
    ($kind:ident: $($source:ty),*) => {$(
        impl From<$source> for Cell {
            fn from(value: $source) -> Self {
                Self::new(value.to_string(), Kind::$kind)
            }
        }
    )*};
}
cell_from!(Text: &str, &String, String);
cell_from!(Number: i32, i64, u32, u64, usize);

impl<T: Into<Cell>> From<Option<T>> for Cell {
    fn from(value: Option<T>) -> Self {
        value.map_or_else(Self::blank, Into::into)
    }
}

/// Rows of cells under headings. A column that holds a number is aligned to the right.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Table {
    caption: String,
    headings: Vec<Cell>,
    rows: Vec<Vec<Cell>>,
    /// Each with the number of rows above it.
    subheadings: Vec<(usize, String)>,
    pub(crate) is_stacked: bool,
}

impl Table {
    /// A table without rows.
    pub fn new(headings: impl IntoIterator<Item = impl Into<Cell>>) -> Self {
        Self {
            caption: String::new(),
            headings: headings.into_iter().map(Into::into).collect(),
            rows: Vec::new(),
            subheadings: Vec::new(),
            is_stacked: false,
        }
    }

    /// Sets a line that stands above the table.
    pub fn caption(mut self, caption: impl Into<String>) -> Self {
        self.caption = caption.into();
        self
    }

    /// Adds a row. A short one is filled with blanks; a long one adds columns without a heading.
    pub fn row(mut self, cells: impl IntoIterator<Item = impl Into<Cell>>) -> Self {
        self.rows.push(cells.into_iter().map(Into::into).collect());
        self
    }

    /// Adds a line across all columns, which heads the rows that are added next.
    pub fn subheading(mut self, text: impl Into<String>) -> Self {
        self.subheadings.push((self.rows.len(), text.into()));
        self
    }

    /// On a phone, shows each row as a list of headings and values, in place of scrolling sideways.
    pub fn stacked(mut self) -> Self {
        self.is_stacked = true;
        self
    }

    /// Aligned lines for a terminal, each ending in a line feed. All text is made [`printable`].
    pub fn to_text(&self) -> String {
        let numeric = self.numeric_columns();
        let mut lines: Vec<Vec<String>> = std::iter::once(&self.headings)
            .chain(&self.rows)
            .map(|row| {
                (0..numeric.len())
                    .map(|column| printable(text_at(row, column)))
                    .collect()
            })
            .collect();
        let widths: Vec<usize> = (0..numeric.len())
            .map(|column| {
                lines
                    .iter()
                    .map(|line| line[column].width())
                    .max()
                    .unwrap_or(0)
            })
            .collect();
        lines.insert(1, widths.iter().map(|&width| "-".repeat(width)).collect());

        let mut out = String::new();
        if !self.caption.is_empty() {
            put!(out, "{}\n", printable(&self.caption));
        }
        for (index, cells) in lines.iter().enumerate() {
            let mut line = String::new();
            for (column, text) in cells.iter().enumerate() {
                let padding = " ".repeat(widths[column] - text.width());
                if numeric[column] {
                    put!(line, "{padding}{text}  ");
                } else {
                    put!(line, "{text}{padding}  ");
                }
            }
            put!(out, "{}\n", line.trim_end());
            // The rows start after the headings and their rule.
            for text in
                (index.checked_sub(1).into_iter()).flat_map(|rows| self.subheadings_after(rows))
            {
                put!(out, "{}\n", printable(text));
            }
        }
        out
    }

    pub(crate) fn to_html(&self) -> String {
        let numeric = self.numeric_columns();
        let cells = |row: &[Cell], tag: &str| {
            let mut out = String::new();
            for (column, &is_numeric) in numeric.iter().enumerate() {
                let class = if is_numeric { " class=\"number\"" } else { "" };
                let dataset =
                    dataset_attribute(self.headings.get(column).and_then(Cell::as_dataset));
                let mut text = escape(text_at(row, column));
                if row.get(column).is_some_and(|cell| cell.is_strong) {
                    text = format!("<strong>{text}</strong>");
                }
                if let Some(cell) = row.get(column).filter(|cell| !cell.note.is_empty()) {
                    put!(text, "<small>{}</small>", escape(&cell.note));
                }
                let label = match text_at(&self.headings, column) {
                    heading if self.is_stacked && tag == "td" => {
                        format!(" data-label=\"{}\"", escape(heading))
                    }
                    _ => String::new(),
                };
                put!(out, "<{tag}{class}{dataset}{label}>{text}</{tag}>");
            }
            out
        };
        let mut out = String::from("<table>\n");
        if !self.caption.is_empty() {
            put!(
                out,
                "<caption><span>{}</span></caption>\n",
                escape(&self.caption)
            );
        }
        let headings = cells(&self.headings, "th");
        put!(out, "<thead><tr>{headings}</tr></thead>\n<tbody>\n");
        for index in 0..=self.rows.len() {
            for text in self.subheadings_after(index) {
                let (columns, text) = (numeric.len(), escape(text));
                put!(
                    out,
                    "<tr><th colspan=\"{columns}\"><span>{text}</span></th></tr>\n"
                );
            }
            if let Some(row) = self.rows.get(index) {
                let dataset = dataset_attribute(row.iter().find_map(Cell::as_dataset));
                put!(out, "<tr{dataset}>{}</tr>\n", cells(row, "td"));
            }
        }
        out + "</tbody>\n</table>\n"
    }

    fn subheadings_after(&self, rows: usize) -> impl Iterator<Item = &str> {
        let there = self.subheadings.iter().filter(move |one| one.0 == rows);
        there.map(|one| one.1.as_str())
    }

    fn numeric_columns(&self) -> Vec<bool> {
        let columns = self
            .rows
            .iter()
            .map(Vec::len)
            .fold(self.headings.len(), usize::max);
        (0..columns)
            .map(|column| {
                self.rows
                    .iter()
                    .filter_map(|row| row.get(column))
                    .any(|cell| cell.kind == Kind::Number)
            })
            .collect()
    }
}

fn text_at(row: &[Cell], column: usize) -> &str {
    row.get(column).map_or("", |cell| &cell.text)
}

//! What a report holds. Its markup is written in `html`.

mod html;
mod question_table;

use crate::{Figure, QuestionSet, Table};

/// One HTML page that needs no other file and no network.
///
/// Its script shows values on hovering, and runs the [question tables](Section::questions). If
/// series, panels, axes, cells or question sets name two datasets or more, each gets a switch that
/// hides it everywhere. Figures, tables and text can be read without the script.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Report {
    title: String,
    subtitle: String,
    lead: String,
    opening: Vec<String>,
    sections: Vec<Section>,
}

impl Report {
    /// A report without sections.
    pub fn new(title: impl Into<String>) -> Self {
        Self {
            title: title.into(),
            subtitle: String::new(),
            lead: String::new(),
            opening: Vec::new(),
            sections: Vec::new(),
        }
    }

    /// Sets a line under the title.
    pub fn subtitle(mut self, subtitle: impl Into<String>) -> Self {
        self.subtitle = subtitle.into();
        self
    }

    /// Sets what stands before the links to the sections: a sentence in bold, and paragraphs.
    pub fn opening(
        mut self,
        lead: impl Into<String>,
        paragraphs: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        self.lead = lead.into();
        self.opening = paragraphs.into_iter().map(Into::into).collect();
        self
    }

    /// Adds a section, and a link to it at the top of the page.
    pub fn section(mut self, section: Section) -> Self {
        self.sections.push(section);
        self
    }

    /// The whole page.
    pub fn to_html(&self) -> String {
        html::page(self)
    }
}

/// A text with marked words, such as a reply with its doubtful ones. Line ends are kept.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct MarkedText {
    /// Stands above it in bold.
    pub title: String,
    /// A line between the title and the text.
    pub lead: String,
    /// The text in pieces, each marked or not.
    pub pieces: Vec<(String, bool)>,
    /// Further texts, each folded away under its name.
    pub details: Vec<(String, String)>,
}

/// A heading and what stands under it, in the order added. All text is plain text, never markup.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Section {
    heading: String,
    blocks: Vec<Block>,
}

#[derive(Clone, Debug, PartialEq)]
enum Block {
    Paragraph(String),
    Notice(String),
    Figure(Figure),
    SideBySide(Figure, Figure),
    Table(Table),
    Questions(Vec<QuestionSet>),
    Settings(Vec<(String, String)>),
    Marked(MarkedText),
}

impl Section {
    /// An empty section. With an empty heading it has no heading and no link.
    pub fn new(heading: impl Into<String>) -> Self {
        Self {
            heading: heading.into(),
            blocks: Vec::new(),
        }
    }

    /// Adds a paragraph.
    pub fn paragraph(self, text: impl Into<String>) -> Self {
        self.with(Block::Paragraph(text.into()))
    }

    /// Adds a highlighted paragraph, for what a reader must not miss.
    pub fn notice(self, text: impl Into<String>) -> Self {
        self.with(Block::Notice(text.into()))
    }

    /// Adds a figure with its [guide](Figure::guide).
    pub fn figure(self, figure: Figure) -> Self {
        self.with(Block::Figure(figure))
    }

    /// Adds two figures, panel beside panel. In a narrow window the second follows the first.
    pub fn side_by_side(self, left: Figure, right: Figure) -> Self {
        self.with(Block::SideBySide(left, right))
    }

    /// Adds a table. A long or wide one scrolls by itself.
    pub fn table(self, table: Table) -> Self {
        self.with(Block::Table(table))
    }

    /// Adds one table of all these questions, which can be searched, sorted, and filtered by model,
    /// dataset, layer, group and grade.
    pub fn questions(self, sets: impl IntoIterator<Item = QuestionSet>) -> Self {
        self.with(Block::Questions(sets.into_iter().collect()))
    }

    /// Adds a list of names and values. Line ends in a value are kept.
    pub fn settings(
        self,
        settings: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        let settings = settings
            .into_iter()
            .map(|(name, value)| (name.into(), value.into()));
        self.with(Block::Settings(settings.collect()))
    }

    /// Adds a text with some of its words marked.
    pub fn marked(self, text: MarkedText) -> Self {
        self.with(Block::Marked(text))
    }

    fn with(mut self, block: Block) -> Self {
        self.blocks.push(block);
        self
    }
}

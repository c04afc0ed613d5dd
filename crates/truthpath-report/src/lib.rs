//! Tables in: figures as SVG, PNG and PDF, and a self-contained HTML report.
//!
//! ```
//! use truthpath_report::{Axis, Cell, Figure, Panel, Point, Report, Section, Series, Table};
//!
//! let points = [Point::new(0.0, 0.5), Point::gap(1.0), Point::new(2.0, 0.8).band(0.7, 0.9)];
//! let panel = Panel::new("Toy model", Axis::new("Layer").whole_numbers(), Axis::new("Score"))
//!     .series(Series::new("Made-up scores", points));
//! let figure = Figure::new("Score by Layer").panel(panel).note("Synthetic data.");
//! assert!(figure.to_svg().contains(">Score by Layer</text>"));
//! assert!(figure.to_pdf()?.starts_with(b"%PDF"));
//!
//! let table = Table::new(["Layer", "Score"]).row([Cell::from(2), Cell::number(0.8, 2)]);
//! assert_eq!(table.to_text(), "Layer  Score\n-----  -----\n    2   0.80\n");
//!
//! let section = Section::new("Results").figure(figure).table(table);
//! let page = Report::new("A toy study").section(section).to_html();
//! assert!(page.starts_with("<!doctype html>"));
//! # Ok::<(), truthpath_report::Error>(())
//! ```
//!
//! [`answer_accuracy`] and [`verdict_split`] build the study's two main figures from plain
//! rows, and [`QuestionSet`] fills the page's table of questions. The crate reads no files
//! and no system fonts, and the same input gives the same bytes.

mod draw;
mod error;
mod export;
mod figure;
mod font;
mod heat_map;
mod page;
mod question;
mod study;
mod table;
mod text;

pub use error::{Error, Result};
pub use figure::{Axis, Figure, LineStyle, Panel, Point, Series};
pub use heat_map::HeatMap;
pub use page::{MarkedText, Report, Section};
pub use question::{Question, QuestionSet};
pub use study::{Group, MIN_GROUP, PathwayRow, VerdictRow, answer_accuracy, verdict_split};
pub use table::{Cell, Table};
pub use text::{fixed, printable, signed};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

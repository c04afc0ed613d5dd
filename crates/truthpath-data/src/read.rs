//! The ways into the reader, which join its three steps.

use std::path::Path;

use crate::dataset::Dataset;
use crate::error::{BadRow, Error, Place, Result};
use crate::fields::Fields;
use crate::options::ReadOptions;
use crate::record::Record;
use crate::records::Records;
use crate::roles::Roles;
use crate::rows::files::dataset_name;
use crate::rows::{self, Sink};
use crate::texts::{TextOptions, Texts};

impl Dataset {
    /// Reads a file, whose content decides its format, or a folder of parts. The file may be a
    /// pipe, and `-` is standard input.
    pub fn read(path: impl AsRef<Path>, options: &ReadOptions) -> Result<Self> {
        let (path, mut records) = (path.as_ref(), Records::default());
        rows::read(path, &mut Roles::new(options, &mut records))?;
        records.into_dataset(dataset_name(path)?, path)
    }

    pub(crate) fn embedded(name: &str, text: &str, options: &ReadOptions) -> Result<Self> {
        let (path, mut records) = (Path::new(name), Records::default());
        rows::read_embedded(path, text, &mut Roles::new(options, &mut records))?;
        records.into_dataset(name.into(), path)
    }
}

impl Texts {
    /// Reads whatever [`Dataset::read`] does.
    pub fn read(path: impl AsRef<Path>, options: &TextOptions) -> Result<Self> {
        let no_label = options.without_labels.then(|| "none".into());
        let options = ReadOptions {
            question_field: options.text_field.clone(),
            answer_field: options.label_field.clone().or(no_label),
            skip_bad_rows: options.skip_bad_rows,
            is_text: true,
            other_fields: options.other_fields.clone(),
            ..ReadOptions::default()
        };
        let (path, mut records) = (path.as_ref(), Records::default());
        rows::read(path, &mut Roles::new(&options, &mut records))?;
        records.into_texts(dataset_name(path)?, path)
    }
}

impl Record {
    /// Reads one line of a stream: a JSON object with the fields that a file may have, or a bare
    /// question. `number` counts lines from 1, and is the id where the line has none.
    pub fn from_line(line: &str, number: usize, options: &ReadOptions) -> Result<Self> {
        Ok(Self::with_fields(line, number, options)?.0)
    }

    /// As [`from_line`](Self::from_line), and also which fields were used.
    pub fn with_fields(line: &str, number: usize, options: &ReadOptions) -> Result<(Self, Fields)> {
        let read = Records::only(number, options, |records| {
            let mut roles = Roles::new(options, records);
            let row = rows::line(line.trim_start_matches('\u{feff}').trim(), &roles);
            roles.object(Place::Line(number), row)
        });
        read.map_err(|(id, cause)| Error::BadLine {
            line: number,
            id,
            cause,
        })
    }
}

/// Reads what [`Dataset::read`] does, [for scoring](ReadOptions::for_scoring), and hands over each
/// row, good or bad, with the fields that were used so far. Returns all that were used.
///
/// From a pipe, JSON Lines and bare questions are handed over as they arrive.
/// Reading stops with [`Error::Io`] when `take` fails.
pub fn read_each(
    path: impl AsRef<Path>,
    options: &ReadOptions,
    mut take: impl FnMut(Result<Record, BadRow>, &Fields) -> std::io::Result<()>,
) -> Result<Fields> {
    let options = ReadOptions {
        for_scoring: true,
        ..options.clone()
    };
    let (path, mut records) = (path.as_ref(), Records::passing_on(&mut take));
    rows::read(path, &mut Roles::new(&options, &mut records))?;
    records.into_fields(path)
}

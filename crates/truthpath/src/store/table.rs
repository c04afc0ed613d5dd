//! Typed rows to and from Parquet, and to CSV.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use parquet::basic::Compression;
use parquet::data_type::{BoolType, ByteArrayType, DataType, DoubleType, Int64Type};
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use parquet::file::reader::SerializedFileReader;
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use parquet::record::Field;
use parquet::schema::parser::parse_message_type;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use truthpath_report::printable;

use super::atomic;
use crate::base::{At, Error, Result};
use crate::config::{Position, Site};

const ROWS_IN_GROUP: usize = 4096;

#[derive(Clone, Copy)]
pub enum Kind {
    Bool,
    Integer,
    Number,
    Text,
}

/// A type that a column can have. Every cell, and every item of a list, may be null.
pub trait Cell {
    const KIND: Kind;
    const LIST: bool = false;
}

macro_rules! cells {
    ($($type:ty => $kind:ident),*) => { $(impl Cell for $type { const KIND: Kind = Kind::$kind; })* };
}
cells!(bool => Bool, u32 => Integer, usize => Integer, f32 => Number, f64 => Number);
cells!(String => Text, Site => Text, Position => Text);

impl<T: Cell> Cell for Option<T> {
    const KIND: Kind = T::KIND;
    const LIST: bool = T::LIST;
}

impl<T: Cell> Cell for Vec<T> {
    const KIND: Kind = T::KIND;
    const LIST: bool = true;
}

pub struct Column {
    pub name: &'static str,
    pub kind: Kind,
    pub list: bool,
}

pub trait Row: Serialize + DeserializeOwned {
    const COLUMNS: &[Column];
}

/// Declares a struct whose fields are a table's columns.
macro_rules! row {
    ($(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $field:ident: $type:ty,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
        pub struct $name { $($(#[$field_doc])* pub $field: $type,)* }

        impl $crate::store::table::Row for $name {
            const COLUMNS: &[$crate::store::table::Column] = &[$($crate::store::table::Column {
                name: stringify!($field),
                kind: <$type as $crate::store::table::Cell>::KIND,
                list: <$type as $crate::store::table::Cell>::LIST,
            }),*];
        }
    };
}
pub(crate) use row;

pub fn write_parquet<R: Row>(path: &Path, rows: &[R]) -> Result<()> {
    atomic::write_with(path, |file| encode(file, rows).map_err(io_error).at(path))
}

fn encode<R: Row>(file: impl Write + Send, rows: &[R]) -> Result<(), ParquetError> {
    let fields: String = R::COLUMNS.iter().map(declaration).collect();
    let schema = parse_message_type(&format!("message table {{ {fields} }}"))?;
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .build();
    let mut writer = SerializedFileWriter::new(file, Arc::new(schema), Arc::new(properties))?;
    for rows in rows.chunks(ROWS_IN_GROUP) {
        let rows: Vec<_> = rows.iter().map(to_value).collect::<io::Result<_>>()?;
        let mut group = writer.next_row_group()?;
        for column in R::COLUMNS {
            let Some(out) = group.next_column()? else {
                break;
            };
            match column.kind {
                Kind::Bool => encode_column::<BoolType>(out, column, &rows, Value::as_bool),
                Kind::Integer => encode_column::<Int64Type>(out, column, &rows, Value::as_i64),
                Kind::Number => encode_column::<DoubleType>(out, column, &rows, Value::as_f64),
                Kind::Text => encode_column::<ByteArrayType>(out, column, &rows, |cell| {
                    cell.as_str().map(Into::into)
                }),
            }?;
        }
        group.close()?;
    }
    writer.close().map(drop)
}

fn declaration(column: &Column) -> String {
    let name = column.name;
    let scalar = |name: &str| match column.kind {
        Kind::Bool => format!("optional boolean {name};"),
        Kind::Integer => format!("optional int64 {name};"),
        Kind::Number => format!("optional double {name};"),
        Kind::Text => format!("optional binary {name} (STRING);"),
    };
    if column.list {
        format!(
            "optional group {name} (LIST) {{ repeated group list {{ {} }} }}",
            scalar("element")
        )
    } else {
        scalar(name)
    }
}

fn encode_column<T: DataType>(
    mut out: SerializedColumnWriter<'_>,
    column: &Column,
    rows: &[Value],
    convert: impl Fn(&Value) -> Option<T::T>,
) -> Result<(), ParquetError> {
    let (mut values, mut definitions, mut repetitions) = (Vec::new(), Vec::new(), Vec::new());
    // Parquet's definition level counts the layers around a value that are present.
    let mut push = |cell: &Value, level_if_null: i16, continues_list: bool| {
        let value = convert(cell);
        definitions.push(level_if_null + i16::from(value.is_some()));
        repetitions.push(i16::from(continues_list));
        values.extend(value);
    };
    for row in rows {
        match &row[column.name] {
            Value::Array(items) if items.is_empty() => push(&Value::Null, 1, false),
            Value::Array(items) => items
                .iter()
                .enumerate()
                .for_each(|(i, item)| push(item, 2, i > 0)),
            cell => push(cell, 0, false),
        }
    }
    let repetitions = column.list.then_some(repetitions.as_slice());
    out.typed::<T>()
        .write_batch(&values, Some(&definitions), repetitions)?;
    out.close()
}

pub fn read_parquet<R: Row>(path: &Path) -> Result<Vec<R>> {
    let reader = SerializedFileReader::new(File::open(path).at(path)?)
        .map_err(|error| Error::content(path, error))?;
    let rows = reader.into_iter().map(|row| {
        let row = row.map_err(|error| Error::content(path, error))?;
        let cells = row
            .get_column_iter()
            .map(|(name, field)| (name.clone(), from_field(field)));
        serde_json::from_value(cells.collect()).map_err(|error| Error::content(path, error))
    });
    rows.collect()
}

fn from_field(field: &Field) -> Value {
    match field {
        Field::Bool(value) => (*value).into(),
        Field::Long(value) => (*value).into(),
        Field::Double(value) => (*value).into(),
        Field::Str(value) => value.as_str().into(),
        Field::ListInternal(list) => list.elements().iter().map(from_field).collect(),
        _ => Value::Null,
    }
}

pub fn write_csv<R: Row>(path: &Path, rows: &[R]) -> Result<()> {
    let encode = |file: &mut atomic::Writer| {
        // Lines are joined here because the CSV crate hides the kind of an I/O error.
        let mut lines = csv::Writer::from_writer(Vec::new());
        lines.write_record(R::COLUMNS.iter().map(|column| column.name))?;
        for row in rows {
            let row = to_value(row)?;
            lines.write_record(R::COLUMNS.iter().map(|column| csv_cell(&row[column.name])))?;
        }
        file.write_all(&lines.into_inner().map_err(|error| error.into_error())?)
    };
    atomic::write_with(path, |file| encode(file).at(path))
}

fn csv_cell(cell: &Value) -> String {
    match cell {
        Value::Null => String::new(),
        // A leading apostrophe keeps a spreadsheet from running the text as a formula.
        Value::String(text) if text.trim_start().starts_with(['=', '+', '-', '@']) => {
            format!("'{}", printable(text))
        }
        Value::String(text) => printable(text),
        other => printable(&other.to_string()),
    }
}

fn to_value(row: &impl Serialize) -> io::Result<Value> {
    Ok(serde_json::to_value(row)?)
}

fn io_error(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(cause) => cause
            .downcast()
            .map_or_else(io::Error::other, |cause| *cause),
        other => io::Error::other(other),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    row! {
        Sample {
            text: String,
            count: Option<usize>,
            flag: bool,
            words: Vec<String>,
            scores: Vec<Option<f64>>,
        }
    }

    fn samples() -> Vec<Sample> {
        let words = vec!["a,\"b\"".into(), String::new()];
        vec![
            Sample {
                text: "=1+1".into(),
                count: None,
                flag: true,
                words,
                scores: vec![],
            },
            Sample {
                text: "\x1b[2Jé".into(),
                count: Some(7),
                flag: false,
                words: vec![],
                scores: vec![None, Some(-0.1)],
            },
        ]
    }

    #[test]
    fn parquet_keeps_every_value_across_row_groups() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("t.parquet");
        for count in [0, 2, ROWS_IN_GROUP + 1] {
            let rows: Vec<_> = samples().into_iter().cycle().take(count).collect();
            write_parquet(&path, &rows).unwrap();
            assert_eq!(read_parquet::<Sample>(&path).unwrap(), rows);
        }
    }

    #[test]
    fn csv_disarms_formulas_and_escapes() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("t.csv");
        write_csv(&path, &samples()).unwrap();
        let expected = r#"text,count,flag,words,scores
'=1+1,,true,"[""a,\""b\"""",""""]",[]
\u{1b}[2Jé,7,false,[],"[null,-0.1]"
"#;
        assert_eq!(std::fs::read_to_string(path).unwrap(), expected);
    }
}

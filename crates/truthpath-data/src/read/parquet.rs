//! Parquet, of which only the columns in use are read.

use std::path::Path;

use parquet::basic::ConvertedType;
use parquet::file::reader::{ChunkReader, FileReader, SerializedFileReader};
use parquet::record::{Field, Row};
use parquet::schema::types::Type;

use super::layout::{self, Layout};
use super::limits;
use super::rows::Rows;
use super::value::Value;
use crate::{Error, Place, Result};

fn damaged(path: &Path, error: parquet::errors::ParquetError) -> Error {
    let error: String = error.to_string().chars().take(200).collect();
    Error::format(
        path,
        format!(
            "cannot be read as Parquet ({error}); fetch it again, or write it with snappy, zstd or gzip"
        ),
    )
}

pub(super) fn read(input: impl ChunkReader + 'static, rows: &mut Rows) -> Result<()> {
    let reader = SerializedFileReader::new(input).map_err(|error| damaged(&rows.path, error))?;
    read_rows(&reader, rows)
}

fn read_rows(reader: &dyn FileReader, rows: &mut Rows) -> Result<()> {
    let path = rows.path.clone();
    let metadata = reader.metadata();
    let schema = metadata.file_metadata().schema();
    if metadata
        .file_metadata()
        .schema_descr()
        .columns()
        .iter()
        .any(|column| column.path().parts().len() > limits::DEPTH)
    {
        return Err(Error::limit(
            &path,
            format!("its columns are {}", limits::too_deep()),
        ));
    }
    let outline = outline(schema);
    let layout = Layout::of(&outline, &rows.options);
    if layout.questions.is_empty() {
        return Err(Error::fields(
            &path,
            layout::missing("question", rows.options.question_field.as_ref(), &outline),
        ));
    }
    let labelled = layout.extra(layout::Extra::Correct).is_some();
    if layout.answers.is_empty()
        && layout.aliases.is_empty()
        && !labelled
        && !rows.options.answers_optional
    {
        return Err(Error::NoAnswers {
            path,
            detail: layout::missing("answer", rows.options.answer_field.as_ref(), &outline),
        });
    }
    let is_used = |name: &str| layout.used().any(|(_, field)| field[0] == name);
    for group in metadata.row_groups() {
        let used = group.columns().iter().filter(|column| {
            column
                .column_path()
                .parts()
                .first()
                .is_some_and(|name| is_used(name))
        });
        // A value can take no room in the file and still take its share of memory.
        let size: i128 = used
            .map(|column| {
                i128::from(column.uncompressed_size().max(column.compressed_size()))
                    .max(8 * i128::from(column.num_values()))
            })
            .sum();
        if size > limits::WHOLE_BYTES as i128 {
            let limit = limits::WHOLE_BYTES / limits::MIB;
            return Err(Error::limit(
                &path,
                format!(
                    "a row group unpacks past the limit of {limit} MiB; write it with smaller row groups"
                ),
            ));
        }
    }

    let columns = schema
        .get_fields()
        .iter()
        .filter(|field| is_used(field.name()))
        .cloned()
        .collect();
    let projection = Type::group_type_builder(schema.name())
        .with_fields(columns)
        .build()
        .map_err(|error| damaged(&path, error))?;
    for (index, row) in reader
        .get_row_iter(Some(projection))
        .map_err(|error| damaged(&path, error))?
        .enumerate()
    {
        let mut size = 0;
        let row = row_value(&row.map_err(|error| damaged(&path, error))?, &mut size);
        if size > limits::ROW_BYTES {
            return Err(Error::limit(
                &path,
                format!("row {} is {}", index + 1, limits::row_too_large()),
            ));
        }
        rows.push(Place::Row(index + 1), &row)?;
    }
    Ok(())
}

/// A row with the schema's names and no values.
fn outline(schema: &Type) -> Value {
    if schema.is_primitive() || schema.get_basic_info().converted_type() != ConvertedType::NONE {
        return Value::Null;
    }
    Value::Map(
        schema
            .get_fields()
            .iter()
            .map(|field| (field.name().into(), outline(field)))
            .collect(),
    )
}

fn row_value(row: &Row, size: &mut usize) -> Value {
    Value::Map(
        row.get_column_iter()
            .map(|(name, field)| (name.as_str().into(), value(field, size)))
            .collect(),
    )
}

/// Adds the field's bytes to `size`, and stops copying once that is past the limit.
fn value(field: &Field, size: &mut usize) -> Value {
    let value = match field {
        _ if *size > limits::ROW_BYTES => Value::Null,
        Field::Null => Value::Null,
        Field::Str(text) => Value::Text(text.clone()),
        Field::Bytes(bytes) => Value::Text(String::from_utf8_lossy(bytes.data()).into()),
        Field::Float(number) if number.is_nan() => Value::Null,
        Field::Double(number) if number.is_nan() => Value::Null,
        Field::Float(number) => Value::Number(number.to_string()),
        Field::Double(number) => Value::Number(number.to_string()),
        Field::Group(row) => row_value(row, size),
        Field::ListInternal(list) => Value::List(
            list.elements()
                .iter()
                .map(|item| value(item, size))
                .collect(),
        ),
        Field::MapInternal(map) => {
            let entry = |(key, item): &(Field, Field)| {
                (
                    value(key, size).scalar().unwrap_or_default().into(),
                    value(item, size),
                )
            };
            Value::Map(map.entries().iter().map(entry).collect())
        }
        Field::TimestampMillis(_) | Field::TimestampMicros(_) => {
            let time = field.to_string();
            let (date, clock) = time.split_once(' ').unwrap_or((&time, ""));
            Value::Text(if clock.bytes().any(|byte| matches!(byte, b'1'..=b'9')) {
                time.clone()
            } else {
                date.into()
            })
        }
        other => Value::number(&other.to_string()),
    };
    *size += value.scalar().map_or(0, str::len) + 1;
    value
}

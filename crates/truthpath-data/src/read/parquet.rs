//! Parquet, of which only the columns in use are read.

use std::path::Path;

use parquet::basic::ConvertedType;
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::{AsBytes, DataType};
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
    check_sizes(reader, &is_used, &path)?;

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
        let row = row_value(&row.map_err(|error| damaged(&path, error))?);
        rows.push(Place::Row(index + 1), &row)?;
    }
    Ok(())
}

/// Measures every row before any is built: one long text in a dictionary, or a run of equal
/// values, takes a few bytes in the file and gigabytes in a row.
fn check_sizes(reader: &dyn FileReader, is_used: &dyn Fn(&str) -> bool, path: &Path) -> Result<()> {
    let mut rows_before = 0;
    for (index, group) in reader.metadata().row_groups().iter().enumerate() {
        let used: Vec<_> = group
            .columns()
            .iter()
            .enumerate()
            .filter(|(_, column)| {
                column
                    .column_path()
                    .parts()
                    .first()
                    .is_some_and(|name| is_used(name))
            })
            .collect();
        let bytes: i128 = used
            .iter()
            .map(|(_, column)| i128::from(column.uncompressed_size().max(column.compressed_size())))
            .sum();
        if bytes > limits::WHOLE_BYTES as i128
            || used
                .iter()
                .any(|(_, column)| column.num_values() > limits::GROUP_VALUES)
        {
            let (bytes, values) = (limits::WHOLE_BYTES / limits::MIB, limits::GROUP_VALUES);
            return Err(Error::limit(
                path,
                format!(
                    "a row group is past the limit of {bytes} MiB or {values} values a column; write smaller ones"
                ),
            ));
        }
        let group = reader
            .get_row_group(index)
            .map_err(|error| damaged(path, error))?;
        let mut sizes = Vec::new();
        for (column, _) in used {
            let measured = group
                .get_column_reader(column)
                .and_then(|column| match column {
                    ColumnReader::BoolColumnReader(column) => measure(column, &mut sizes),
                    ColumnReader::Int32ColumnReader(column) => measure(column, &mut sizes),
                    ColumnReader::Int64ColumnReader(column) => measure(column, &mut sizes),
                    ColumnReader::Int96ColumnReader(column) => measure(column, &mut sizes),
                    ColumnReader::FloatColumnReader(column) => measure(column, &mut sizes),
                    ColumnReader::DoubleColumnReader(column) => measure(column, &mut sizes),
                    ColumnReader::ByteArrayColumnReader(column) => measure(column, &mut sizes),
                    ColumnReader::FixedLenByteArrayColumnReader(column) => {
                        measure(column, &mut sizes)
                    }
                });
            measured.map_err(|error| damaged(path, error))?;
        }
        if let Some(row) = sizes.iter().position(|size| *size > limits::ROW_BYTES) {
            return Err(Error::limit(
                path,
                format!(
                    "row {} is {}",
                    rows_before + row + 1,
                    limits::row_too_large()
                ),
            ));
        }
        rows_before += sizes.len();
    }
    Ok(())
}

/// Adds a column's bytes to the size of each row.
fn measure<T: DataType>(
    mut column: ColumnReaderImpl<T>,
    sizes: &mut Vec<usize>,
) -> parquet::errors::Result<()> {
    let (mut definitions, mut repetitions, mut values) = (Vec::new(), Vec::new(), Vec::new());
    for row in 0..limits::GROUP_VALUES as usize {
        let (rows, _, levels) = column.read_records(
            1,
            Some(&mut definitions),
            Some(&mut repetitions),
            &mut values,
        )?;
        if rows == 0 {
            break;
        }
        sizes.resize(sizes.len().max(row + 1), 0);
        sizes[row] += 8 * levels
            + values
                .drain(..)
                .map(|value| value.as_bytes().len())
                .sum::<usize>();
        definitions.clear();
        repetitions.clear();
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

fn row_value(row: &Row) -> Value {
    Value::Map(
        row.get_column_iter()
            .map(|(name, field)| (name.as_str().into(), value(field)))
            .collect(),
    )
}

fn value(field: &Field) -> Value {
    match field {
        Field::Null => Value::Null,
        Field::Str(text) => Value::Text(text.clone()),
        Field::Bytes(bytes) => Value::Text(String::from_utf8_lossy(bytes.data()).into()),
        Field::Float(number) if number.is_nan() => Value::Null,
        Field::Double(number) if number.is_nan() => Value::Null,
        Field::Float(number) => Value::Number(number.to_string()),
        Field::Double(number) => Value::Number(number.to_string()),
        Field::Group(row) => row_value(row),
        Field::ListInternal(list) => Value::List(list.elements().iter().map(value).collect()),
        Field::MapInternal(map) => {
            let entry = |(key, item): &(Field, Field)| {
                (value(key).scalar().unwrap_or_default().into(), value(item))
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
    }
}

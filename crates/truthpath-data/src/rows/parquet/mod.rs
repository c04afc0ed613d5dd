//! Parquet, of which only the columns in use are read.

mod footer;

use std::fmt::Display;
use std::path::Path;

use parquet::basic::{ConvertedType, LogicalType};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::{AsBytes, DataType};
use parquet::file::reader::{ChunkReader, FileReader, SerializedFileReader};
use parquet::record::{Field, Row};
use parquet::schema::types::Type;

use super::limits;
use super::sink::Sink;
use super::value::Value;
use crate::dates::{DAY_SECONDS, clock, with_clock};
use crate::error::{Error, Place, Result};

fn damaged<E: Display>(path: &Path) -> impl Fn(E) -> Error {
    let fix = "fetch it again, or write it with snappy, zstd or gzip";
    move |why| {
        let why = why.to_string();
        Error::format(
            path,
            format!("cannot be read as Parquet ({why:.200}); {fix}"),
        )
    }
}

pub(super) fn read<R: ChunkReader + 'static>(
    input: R,
    path: &Path,
    sink: &mut dyn Sink,
) -> Result<()> {
    let footer = read_footer(&input).ok_or("it is cut off or has no footer");
    let depth = footer.and_then(|it| footer::schema_depth(&it).ok_or("its schema is damaged"));
    if depth.map_err(damaged(path))? > limits::DEPTH {
        let deep = limits::too_deep();
        let problem = format!("its columns are {deep}; write a file without the deep ones");
        return Err(Error::limit(path, problem));
    }
    let reader = SerializedFileReader::new(input).map_err(damaged(path))?;
    read_rows(&reader, path, sink)
}

/// A file ends in its footer, the footer's length and the bytes that it also opens with.
fn read_footer(input: &impl ChunkReader) -> Option<bytes::Bytes> {
    let end = input.len().checked_sub(8)?;
    let tail = input.get_bytes(end, 8).ok()?;
    let length = u32::from_le_bytes(tail.strip_suffix(super::PARQUET)?.try_into().ok()?);
    let start = end.checked_sub(length.into())?;
    let length = Some(length as usize).filter(|length| *length <= limits::HELD_FILE_BYTES)?;
    input.get_bytes(start, length).ok()
}

fn read_rows(reader: &dyn FileReader, path: &Path, sink: &mut dyn Sink) -> Result<()> {
    let schema = reader.metadata().file_metadata().schema();
    let used = sink.begin_columns(&outline(schema))?;
    let is_used = |name: &str| used.iter().any(|used| used == name);
    check_sizes(reader, &is_used, path)?;

    let mut columns = schema.get_fields().to_vec();
    columns.retain(|field| is_used(field.name()));
    let projection = Type::group_type_builder(schema.name()).with_fields(columns);
    let rows = (projection.build()).and_then(|columns| reader.get_row_iter(Some(columns)));
    for (number, row) in (1..).zip(rows.map_err(damaged(path))?) {
        let row = row_value(&row.map_err(damaged(path))?, schema);
        sink.object(Place::Row(number), Ok(row))?;
    }
    Ok(())
}

/// Measures every row before any is built: one long text in a dictionary, or a run of equal
/// values, takes a few bytes in the file and gigabytes in a row.
fn check_sizes(reader: &dyn FileReader, is_used: &dyn Fn(&str) -> bool, path: &Path) -> Result<()> {
    let mut rows_before = 0;
    for (index, group) in reader.metadata().row_groups().iter().enumerate() {
        let columns = group.columns();
        let reads = |&at: &usize| {
            columns[at]
                .column_path()
                .parts()
                .first()
                .is_some_and(|it| is_used(it))
        };
        let used = (0..columns.len()).filter(reads);
        let size = |at: usize| {
            columns[at]
                .uncompressed_size()
                .max(columns[at].compressed_size())
        };
        let bytes: i128 = used.clone().map(size).map(i128::from).sum();
        let values = used.clone().map(|at| columns[at].num_values()).max();
        if bytes > limits::WHOLE_BYTES as i128 || values > Some(limits::GROUP_VALUES) {
            let (bytes, values) = (limits::WHOLE_BYTES / limits::MIB, limits::GROUP_VALUES);
            let limit = format!("the limit of {bytes} MiB or {values} values a column");
            let problem = format!("a row group is past {limit}; write smaller ones");
            return Err(Error::limit(path, problem));
        }
        let group = reader.get_row_group(index).map_err(damaged(path))?;
        let mut sizes = Vec::new();
        for column in used {
            let measured = match group.get_column_reader(column).map_err(damaged(path))? {
                ColumnReader::BoolColumnReader(column) => measure(column, &mut sizes),
                ColumnReader::Int32ColumnReader(column) => measure(column, &mut sizes),
                ColumnReader::Int64ColumnReader(column) => measure(column, &mut sizes),
                ColumnReader::Int96ColumnReader(column) => measure(column, &mut sizes),
                ColumnReader::FloatColumnReader(column) => measure(column, &mut sizes),
                ColumnReader::DoubleColumnReader(column) => measure(column, &mut sizes),
                ColumnReader::ByteArrayColumnReader(column) => measure(column, &mut sizes),
                ColumnReader::FixedLenByteArrayColumnReader(column) => measure(column, &mut sizes),
            };
            measured.map_err(damaged(path))?;
        }
        if let Some(row) = sizes.iter().position(|size| *size > limits::ROW_BYTES) {
            let (row, large) = (rows_before + row + 1, limits::row_too_large());
            return Err(Error::limit(path, format!("row {row} is {large}")));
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
        let (defined, repeated) = (Some(&mut definitions), Some(&mut repetitions));
        let (rows, _, levels) = column.read_records(1, defined, repeated, &mut values)?;
        if rows == 0 {
            break;
        }
        sizes.resize(sizes.len().max(row + 1), 0);
        let bytes = values.drain(..).map(|value| value.as_bytes().len());
        sizes[row] += 8 * levels + bytes.sum::<usize>();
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
    let fields = schema.get_fields().iter();
    Value::Map(fields.map(|it| (it.name().into(), outline(it))).collect())
}

/// The type of a group's field, past the groups that Parquet wraps around a list's items.
fn field_type<'a>(group: &'a Type, name: &str) -> &'a Type {
    if group.is_primitive() {
        return group;
    }
    let fields = group.get_fields();
    match (fields.iter().find(|field| field.name() == name), fields) {
        (Some(field), _) => field,
        (None, [wrapper]) => field_type(wrapper, name),
        _ => group,
    }
}

fn row_value(row: &Row, schema: &Type) -> Value {
    let entry = |(name, field): (&String, &Field)| {
        (name.as_str().into(), value(field, field_type(schema, name)))
    };
    Value::Map(row.get_column_iter().map(entry).collect())
}

fn value(field: &Field, schema: &Type) -> Value {
    let inner = |field: &Field| value(field, schema);
    let entry = |(key, item): &_| (inner(key).scalar().unwrap_or_default().into(), inner(item));
    match field {
        Field::Null => Value::Null,
        Field::Str(text) => Value::Text(text.clone()),
        Field::Bytes(bytes) => Value::Text(String::from_utf8_lossy(bytes.data()).into()),
        Field::Float(number) if number.is_nan() => Value::Null,
        Field::Double(number) if number.is_nan() => Value::Null,
        Field::Float(number) => Value::Number(number.to_string()),
        Field::Double(number) => Value::Number(number.to_string()),
        Field::Decimal(_) => match field.to_string().split_once('.') {
            Some((whole, fraction)) => Value::Number(match fraction.trim_end_matches('0') {
                "" => whole.into(),
                fraction => format!("{whole}.{fraction}"),
            }),
            None => Value::Number(field.to_string()),
        },
        Field::Group(row) => row_value(row, schema),
        Field::ListInternal(list) => Value::List(list.elements().iter().map(inner).collect()),
        Field::MapInternal(map) => Value::Map(map.entries().iter().map(entry).collect()),
        Field::Date(days) => timestamp(i64::from(*days) * DAY_SECONDS as i64, 1),
        Field::TimestampMillis(count) => timestamp(*count, 1_000),
        Field::TimestampMicros(count) => timestamp(*count, 1_000_000),
        Field::TimeMillis(count) => time_of_day((*count).into(), 1_000),
        Field::TimeMicros(count) => time_of_day(*count, 1_000_000),
        // Nanoseconds, in which pandas keeps dates, come as bare numbers.
        Field::Long(count) => match field_type(schema, "").get_basic_info().logical_type_ref() {
            Some(LogicalType::Timestamp { .. }) => timestamp(*count, 1_000_000_000),
            Some(LogicalType::Time { .. }) => time_of_day(*count, 1_000_000_000),
            _ => Value::Number(count.to_string()),
        },
        other => Value::number(&other.to_string()),
    }
}

/// A count since 1970. One that is no date of the calendar is missing.
fn timestamp(count: i64, per_second: i64) -> Value {
    const YEARS_1_TO_9999: std::ops::Range<i64> = -719_162..2_932_897;
    let seconds = count.div_euclid(per_second);
    let days = seconds.div_euclid(DAY_SECONDS as i64);
    if !YEARS_1_TO_9999.contains(&days) {
        return Value::Null;
    }
    let date = Field::Date(days as i32).to_string();
    Value::Text(with_clock(date, seconds))
}

fn time_of_day(count: i64, per_second: i64) -> Value {
    u64::try_from(count / per_second).map_or(Value::Null, |seconds| Value::Text(clock(seconds)))
}

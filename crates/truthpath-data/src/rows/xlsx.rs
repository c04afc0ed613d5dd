//! Excel workbooks.

use std::io::{self, Cursor, Read};
use std::mem::discriminant;
use std::path::Path;

use calamine::{DataRef, ExcelDateTime, Reader, Sheet, SheetType, SheetVisible, Xlsx};

use super::limits;
use super::sink::{Cells, HEAD_ROWS, Sink};
use super::value::Value;
use crate::dates::{DAY_SECONDS, clock, month_name, with_clock};
use crate::error::{Error, Place, Result, quoted};

struct Workbook<'a> {
    file: Xlsx<Cursor<&'a [u8]>>,
    /// The text of all cells read so far. Any number of them may share one long string.
    text_bytes: usize,
    path: &'a Path,
}

fn damaged<E: std::fmt::Display>(path: &Path) -> impl Fn(E) -> Error {
    let fix = "unpack a zip archive, or save the sheet as xlsx or CSV";
    move |why| Error::format(path, format!("not a readable xlsx workbook ({why}); {fix}"))
}

pub(super) fn read(bytes: &[u8], path: &Path, sink: &mut dyn Sink) -> Result<()> {
    check_unpacked_size(bytes, path)?;
    let mut workbook = Workbook {
        file: Xlsx::new(Cursor::new(bytes)).map_err(damaged(path))?,
        text_bytes: 0,
        path,
    };
    let (sheet, head) = choose_sheet(&mut workbook, sink)?;
    if workbook.file.sheets_metadata().len() > 1 {
        sink.note(format!("sheet {}", quoted(&sheet)));
    }
    let (mut above, _) = sink.begin_table(&Vec::from_iter(&head), &sheet)?;
    each_row(&mut workbook, &sheet, &mut |number, cells| {
        match above {
            0 => sink.cells(Place::Row(number), cells)?,
            _ => above -= 1,
        }
        Ok(true)
    })
}

/// Unpacks every part once without keeping it, since the sizes that an archive declares may be false.
fn check_unpacked_size(bytes: &[u8], path: &Path) -> Result<()> {
    let mut archive = zip::ZipArchive::new(Cursor::new(bytes)).map_err(damaged(path))?;
    let mut room = limits::unpacked_bytes(bytes.len() as u64).min(limits::WHOLE_BYTES as u64);
    for index in 0..archive.len() {
        let part = archive.by_index(index).map_err(damaged(path))?;
        let name = String::from_utf8_lossy(part.name_raw()).to_lowercase();
        // These parts are held in memory, at many times their size.
        let limit = match &name {
            name if name.ends_with("sharedstrings.xml") => room.min(256 * limits::MIB as u64),
            name if name.ends_with("styles.xml") || name.ends_with("workbook.xml") => {
                room.min(16 * limits::MIB as u64)
            }
            _ => room,
        };
        let size = io::copy(&mut part.take(limit + 1), &mut io::sink()).map_err(damaged(path))?;
        if size > limit {
            let problem = format!(
                "its part {} unpacks past the limit of {} MiB; save the sheet as CSV",
                quoted(&name),
                limit.div_ceil(limits::MIB as u64)
            );
            return Err(Error::limit(path, problem));
        }
        room -= size;
    }
    Ok(())
}

/// The sheet that the user named, or else the one visible sheet that holds rows, with its first ones.
fn choose_sheet(book: &mut Workbook, sink: &dyn Sink) -> Result<(String, Vec<Cells>)> {
    let (path, mut sheets) = (book.path, book.file.sheets_metadata().to_vec());
    sheets.retain(|sheet| sheet.typ == SheetType::WorkSheet);
    let chosen = sink.chosen_field().unwrap_or_default();
    let is_named = |sheet: &Sheet| chosen.starts_with(&format!("{}.", sheet.name));
    match sheets.iter().position(is_named) {
        Some(named) => sheets = vec![sheets.remove(named)],
        None => sheets.retain(|sheet| sheet.visible == SheetVisible::Visible),
    }

    let (mut tables, mut problem) = (Vec::new(), (0, "holds no questions".to_owned()));
    for Sheet { name, .. } in sheets {
        let (mut head, mut bytes) = (Vec::new(), 0);
        each_row(book, &name, &mut |_, cells| {
            let texts = cells.iter().filter_map(Value::scalar);
            bytes += texts.map(str::len).sum::<usize>();
            head.push(cells);
            Ok(head.len() < HEAD_ROWS && bytes < limits::MIB)
        })?;
        let size = head.iter().map(Vec::len).sum();
        match sink.fit(&Vec::from_iter(&head), &name) {
            Ok((fit, field)) => tables.push((fit, field, (name, head))),
            Err(_) if size <= problem.0 => {}
            Err(cause) => problem = (size, format!("sheet {}: {cause}", quoted(&name))),
        }
    }
    let best = tables.iter().map(|(fit, ..)| fit).max().map(discriminant);
    tables.retain(|(fit, ..)| Some(discriminant(fit)) == best);
    if tables.len() > 1 {
        let names = Vec::from_iter(tables.iter().map(|(.., (name, _))| name.clone()));
        return Err(Error::fields(path, sink.several(&names, &tables[0].1)));
    }
    let sheet = tables.pop().map(|(.., sheet)| sheet);
    sheet.ok_or_else(|| Error::fields(path, problem.1))
}

/// Hands over each row that is not empty, with its number, while `take` returns true.
fn each_row(
    workbook: &mut Workbook,
    sheet: &str,
    take: &mut dyn FnMut(usize, Cells) -> Result<bool>,
) -> Result<()> {
    let (path, file) = (workbook.path, &mut workbook.file);
    let mut reader = file.worksheet_cells_reader(sheet).map_err(damaged(path))?;
    let (mut number, mut cells, mut size) = (0, Cells::new(), 0);
    while let Some((cell, style)) = reader.next_cell_with_style_id().map_err(damaged(path))? {
        let (row, column) = cell.get_position();
        let (row, column) = (row as usize + 1, column as usize);
        if row != number {
            if !cells.is_empty() && !take(number, std::mem::take(&mut cells))? {
                return Ok(());
            }
            (number, size) = (row, 0);
        }
        let format = (reader.styles().get(style)).and_then(|style| style.number_format.as_ref());
        let value = cell_value(cell.get_value(), format.map_or("", |it| &it.format_code));
        let Some(text) = value.scalar() else { continue };
        size += text.len();
        workbook.text_bytes += text.len();
        if workbook.text_bytes > limits::WHOLE_BYTES {
            let limit = limits::WHOLE_BYTES / limits::MIB;
            let problem = format!(
                "by row {row} its cells hold more than the limit of {limit} MiB; use a part of it"
            );
            return Err(Error::limit(path, problem));
        }
        if size > limits::ROW_BYTES || column >= limits::COLUMNS {
            let (large, columns) = (limits::row_too_large(), limits::COLUMNS);
            let problem = format!("row {row} is {large}, or wider than {columns} columns");
            return Err(Error::limit(path, problem));
        }
        cells.resize(cells.len().max(column + 1), Value::Null);
        cells[column] = value;
    }
    if !cells.is_empty() {
        take(number, cells)?;
    }
    Ok(())
}

fn cell_value(cell: &DataRef, format: &str) -> Value {
    match cell {
        DataRef::String(cell) | DataRef::DateTimeIso(cell) | DataRef::DurationIso(cell) => {
            Value::cell(cell)
        }
        DataRef::SharedString(cell) => Value::cell(cell),
        DataRef::Bool(cell) => Value::cell(&cell.to_string()),
        DataRef::Int(number) => number_value(*number as f64, format),
        DataRef::Float(number) => number_value(*number, format),
        DataRef::DateTime(time) => Value::Text(date_text(time, format)),
        DataRef::Error(_) | DataRef::Empty => Value::Null,
    }
}

/// A number as it was typed: Excel stores 50% as 0.5, and 007 as 7 with the format `000`.
fn number_value(number: f64, format: &str) -> Value {
    // Excel keeps 15 digits. Those beyond are the noise of binary fractions.
    let rounded = |number: f64| format!("{number:.14e}").parse().unwrap_or(number);
    if format.ends_with('%') {
        return Value::Text(format!("{}%", rounded(number * 100.0)));
    }
    let is_padded = format.len() < 32 && format.bytes().all(|byte| byte == b'0');
    let width = if is_padded { format.len() } else { 0 };
    Value::Number(format!("{:0width$}", rounded(number)))
}

/// Excel completes "July 1969" and "4 July" to whole dates. Only the format shows what was typed.
fn date_text(time: &ExcelDateTime, format: &str) -> String {
    const LAST_DAY: f64 = 2_958_466.0;
    let days = time.as_f64();
    if !(0.0..LAST_DAY).contains(&days) {
        return days.to_string();
    }
    let seconds = (days * DAY_SECONDS as f64).round() as u64;
    if time.is_duration() || days < 1.0 {
        return clock(seconds);
    }
    let (year, month, day, ..) = time.to_ymd_hms_milli();
    // Brackets hold a locale or a colour, and quotes hold text.
    let codes: String = format.split(['[', ']', '"']).step_by(2).collect();
    let shown = ['y', 'm', 'd', 'h'].map(|code| codes.contains([code, code.to_ascii_uppercase()]));
    match (shown, month_name(month.into())) {
        ([true, false, false, false], _) => year.to_string(),
        ([true, true, false, false], Some(month)) => format!("{month} {year}"),
        ([false, true, true, false], Some(month)) => format!("{day} {month}"),
        _ => with_clock(format!("{year:04}-{month:02}-{day:02}"), seconds as i64),
    }
}

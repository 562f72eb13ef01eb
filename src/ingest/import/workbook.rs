//! Excel workbooks.

use std::io::{Cursor, Read};
use std::panic::{AssertUnwindSafe, catch_unwind};

use calamine::{Data, Reader, SheetType, SheetVisible, Sheets};

use super::sheet::{Sheet, SheetBuilder};
use crate::error::{Error, Result};
use crate::ingest::limits::Limit;

/// Each visible sheet.
pub(super) fn read(bytes: &[u8]) -> Result<Vec<Sheet>> {
    if bytes.starts_with(b"PK") {
        check_unpacked_size(bytes)?;
    }
    catch_unwind(AssertUnwindSafe(|| sheets(bytes))).unwrap_or_else(|_| Err(damaged("its data is corrupt")))
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::input(format!("it is not a readable Excel workbook: {cause}"))
        .hint("save it again as xlsx or CSV, with no password; unpack a zip archive first")
}

fn check_unpacked_size(bytes: &[u8]) -> Result<()> {
    let mut archive = zip::ZipArchive::new(Cursor::new(bytes)).map_err(damaged)?;
    let (limit, mut total) = (Limit::unpacked(bytes.len()), 0u64);
    for position in 0..archive.len() {
        let entry = archive.by_index(position).map_err(damaged)?;
        let stated = entry.size();
        total = total.saturating_add(stated);
        limit.check(total)?;
        if std::io::copy(&mut entry.take(stated + 1), &mut std::io::sink()).map_err(damaged)? > stated {
            return Err(damaged("a part is longer than it states"));
        }
    }
    Ok(())
}

fn sheets(bytes: &[u8]) -> Result<Vec<Sheet>> {
    let mut workbook = calamine::open_workbook_auto_from_rs(Cursor::new(bytes)).map_err(damaged)?;
    let mut tabs = workbook.sheets_metadata().to_vec();
    tabs.retain(|tab| tab.typ == SheetType::WorkSheet && tab.visible == SheetVisible::Visible);
    let read = |tab: calamine::Sheet| {
        let (mut sheet, mut current) = (SheetBuilder::default(), None);
        let mut add = |(row, column): (u32, u32), value: &Data| {
            if *value == Data::Empty {
                return Ok(());
            }
            if current.replace(row) != Some(row) {
                sheet.start_row(row as usize + 1)?;
            }
            sheet.set(column as usize, text(value), matches!(value, Data::Float(_) | Data::Int(_)))
        };
        match &mut workbook {
            // Cell by cell, since a range is as large as the farthest cell makes it.
            Sheets::Xlsx(workbook) => {
                let mut cells = workbook.worksheet_cells_reader(&tab.name).map_err(damaged)?;
                while let Some(cell) = cells.next_cell().map_err(damaged)? {
                    add(cell.get_position(), &cell.get_value().clone().into())?;
                }
            }
            other => {
                let range = other.worksheet_range(&tab.name).map_err(damaged)?;
                let top = range.start().map_or(0, |(row, _)| row);
                range
                    .used_cells()
                    .try_for_each(|(row, column, value)| add((top + row as u32, column as u32), value))?;
            }
        }
        Ok(Sheet { tab: Some(tab.name), ..sheet.finish("Excel".to_owned(), "row")? })
    };
    tabs.into_iter().map(read).collect()
}

fn text(value: &Data) -> String {
    let Data::DateTime(time) = value else { return value.to_string() };
    let (year, month, day, hour, minute, second, milli) = time.to_ymd_hms_milli();
    let clock = format!("{hour:02}:{minute:02}:{second:02}.{milli:03}");
    let clock = clock.trim_end_matches(".000");
    match time.as_f64() {
        ..1.0 => clock.to_owned(),
        _ if clock == "00:00:00" => format!("{year:04}-{month:02}-{day:02}"),
        _ => format!("{year:04}-{month:02}-{day:02} {clock}"),
    }
}

//! Finds a sheet's header, and which column plays which role.

use foldhash::HashMap;

use super::Import;
use super::sheet::{Cells, Column, Sheet, is_missing, narrow};
use crate::error::{Error, Result, suggest};
use crate::ingest::kind::{Holds, Kind, Role};
use crate::ingest::listed;
use crate::table::parts::UNNAMED_INDEX;

/// How far down a header may be.
pub(super) const SEARCHED_ROWS: usize = 60;
/// A row that names this many roles is the header, and the search can end.
pub(super) const SURE_SCORE: u32 = 5;

/// A name in lower case with only letters and digits, and without a numbering such as that of "1. open".
pub(super) fn squeezed(name: &str) -> String {
    let name = narrow(name);
    let kept = name.chars().skip_while(|c| !c.is_alphabetic()).filter(|c| c.is_alphanumeric());
    kept.flat_map(char::to_lowercase).collect()
}

/// A name and the unit in brackets after it.
pub(super) fn split_unit(name: &str) -> (&str, &str) {
    name.find(['(', '[', '（']).map_or((name, ""), |at| name.split_at(at))
}

/// Whether a column has only the name that a program makes up for an index.
pub(super) fn is_unnamed(name: &str) -> bool {
    name.is_empty()
        || name.starts_with("__index_level_")
        || name.to_lowercase().starts_with("unnamed:")
        || name == "index"
}

/// The names under which a kind's columns are recognised.
pub(super) struct Names {
    kind: Kind,
    /// For each name, its roles and how low it ranks in each.
    known: HashMap<String, Vec<(usize, usize)>>,
    /// The column that the user gave each role.
    chosen: Vec<Option<String>>,
}

impl Names {
    pub fn new(import: &Import) -> Result<Self> {
        let roles = import.kind.roles();
        let mut chosen = vec![None; roles.len()];
        for (role, name) in &import.columns {
            let position = roles.iter().position(|known| known.name == role).ok_or_else(|| {
                Error::unknown(&format!("column of {}", import.kind.name()), role, roles.iter().map(|role| role.name))
            })?;
            chosen[position] = Some(name.trim().to_owned());
        }
        let mut known: HashMap<String, Vec<_>> = HashMap::default();
        for (position, (role, chosen)) in roles.iter().zip(&chosen).enumerate() {
            let aliases = role.aliases.split(' ').map(str::to_owned);
            let aliases: Vec<String> = chosen.as_deref().map_or_else(|| aliases.collect(), |name| vec![squeezed(name)]);
            aliases
                .into_iter()
                .enumerate()
                .for_each(|(rank, alias)| known.entry(alias).or_default().push((position, rank)));
        }
        known.remove("");
        Ok(Self { kind: import.kind, known, chosen })
    }

    /// The roles that a column of this name can play, with their ranks.
    fn roles(&self, name: &str) -> &[(usize, usize)] {
        if name.len() > 120 || name.bytes().all(|byte| byte < b'A') {
            return &[];
        }
        let found = self.known.get(&squeezed(name)).or_else(|| self.known.get(&squeezed(split_unit(name).0)));
        found.map_or(&[], Vec::as_slice)
    }

    fn is(&self, name: &str, test: impl Fn(usize, &Role) -> bool) -> bool {
        self.roles(name).iter().any(|&(role, _)| test(role, &self.kind.roles()[role]))
    }

    /// How many roles the cells of a row name.
    pub fn score<'a>(&self, cells: impl Iterator<Item = &'a str>) -> u32 {
        cells.filter_map(|cell| self.roles(cell).last()).fold(0u32, |seen, (role, _)| seen | 1 << role).count_ones()
    }

    /// The tables of a sheet, with named columns: one, or one for each symbol if they stand side by side.
    pub fn tables(&self, mut sheet: Sheet, given: Option<&[String]>) -> Result<Vec<Sheet>> {
        let symbols = match given {
            _ if sheet.is_named => split_pairs(&mut sheet.columns),
            Some(names) => {
                sheet.columns.iter_mut().zip(names).for_each(|(column, name)| column.name = name.trim().to_owned());
                None
            }
            None => self.take_header(&mut sheet)?,
        };
        let Some(symbols) = symbols.or_else(|| self.split_affixes(&mut sheet.columns)) else { return Ok(vec![sheet]) };
        let columns = std::mem::take(&mut sheet.columns);
        let mut groups: std::collections::BTreeMap<String, Vec<Column>> = Default::default();
        symbols.into_iter().zip(columns).for_each(|(symbol, column)| groups.entry(symbol).or_default().push(column));
        let shared = groups.remove("").unwrap_or_default();
        if groups.is_empty() {
            return Ok(vec![Sheet { columns: shared, ..sheet }]);
        }
        let table =
            |(symbol, own)| Sheet { columns: [shared.clone(), own].concat(), symbol: Some(symbol), ..sheet.clone() };
        Ok(groups.into_iter().map(table).collect())
    }

    /// Names the columns, and gives the symbol of each if the header has a row of those.
    fn take_header(&self, sheet: &mut Sheet) -> Result<Option<Vec<String>>> {
        let columns = sheet.columns.iter().map(Column::cells).collect::<Result<Vec<Cells>>>()?;
        let row = |row: usize| columns.iter().map(|cells| cells.get(row)).collect::<Vec<_>>();
        let searched = sheet.lines.len().min(SEARCHED_ROWS);
        let sure = (0..searched).find(|&at| self.score(row(at).into_iter()) >= SURE_SCORE);
        // The levels of a pandas header follow within a few rows.
        let rows = (0..sure.map_or(searched, |at| searched.min(at + 6))).map(|at| (at, row(at)));
        let (positions, rows): (Vec<usize>, Vec<Vec<&str>>) = rows.filter(|(_, row)| filled(row) > 0).unzip();
        // A row of export details, such as `Date,2024-01-31`, has digits where a header has none.
        let words = |row: &[&str]| row.iter().filter(|cell| cell.starts_with(char::is_alphabetic)).count();
        let rated =
            rows.iter().enumerate().rev().map(|(at, row)| ((self.score(row.iter().copied()), words(row) > 1), at));
        let Some((_, at)) = rated.max_by_key(|(rating, _)| *rating).filter(|((score, _), _)| *score > 0) else {
            let widest = (0..rows.len()).rev().max_by_key(|&at| filled(&rows[at]));
            let at = widest.ok_or_else(|| Error::input("it holds no cells"))?;
            let (cells, example) =
                (listed(rows[at].iter().map(|cell| format!("{cell:.20}")), 8), &self.kind.leading()[1..]);
            return Err(Error::input(format!("no header is recognised; {} holds {cells}", sheet.place(positions[at]))).hint(format!(
                "if the file has no header, name its columns in order, as in --header {}; if it has, say which is which, \
                 as in --column {}=NAME",
                example.join(","),
                self.kind.roles()[0].name
            )));
        };
        let mut names = rows[at].clone();
        // A name in a cell that is merged over two rows is kept in the upper one.
        for (name, above) in names.iter_mut().zip(at.checked_sub(1).map_or(&[][..], |above| &rows[above])) {
            if name.is_empty() && !self.roles(above).is_empty() && !above.eq_ignore_ascii_case("ticker") {
                *name = above;
            }
        }
        let (last, symbols) =
            if self.kind == Kind::Prices { self.take_levels(&rows, at, &mut names) } else { (at, None) };
        sheet.start = positions[last] + 1;
        sheet.symbol = rows[..at].iter().find_map(|row| self.stated_symbol(row));
        sheet.columns.iter_mut().zip(names).for_each(|(column, name)| column.name = name.to_owned());
        Ok(symbols)
    }

    /// pandas writes a row for each level of its columns, then one for the name of its index. Given the row `at` of the
    /// `names`, this completes them, and gives the last row of the header and the symbol of each column.
    fn take_levels<'a>(&self, rows: &[Vec<&'a str>], at: usize, names: &mut [&'a str]) -> (usize, Option<Vec<String>>) {
        let is_date = |name: &str| self.is(name, |role, _| role == 0);
        let names_index = |below: usize| {
            let is_bare =
                |(cell, name): (&&str, &&str)| cell.is_empty() || is_date(cell) || self.roles(name).is_empty();
            let corner = rows[below].iter().position(|cell| cell.len() > 1 && is_date(cell))?;
            rows[below].iter().zip(&*names).all(is_bare).then_some((below, corner))
        };
        let index = (at + 1..rows.len().min(at + 3)).find_map(names_index);
        let corner = index.map_or(0, |(_, corner)| corner);
        let repeats = names.iter().skip(2).any(|name| !name.is_empty() && *name == names[1]);
        let is_level = |&level: &usize| match squeezed(rows[level][corner]).as_str() {
            "ticker" | "symbols" => {
                index.is_some() || level > at && !self.is(names[0], |_, role| role.holds == Holds::Symbol)
            }
            _ => rows[level][corner].is_empty() && (index.is_some() || repeats),
        };
        let level =
            [Some(at + 1).filter(|&below| below < rows.len()), at.checked_sub(1)].into_iter().flatten().find(is_level);
        if let Some((index, corner)) = index {
            names[corner] = rows[index][corner];
        }
        let symbols = level.map(|level| {
            // A merged cell's text is kept in its leftmost part.
            let (mut symbols, last) =
                (rows[level].clone(), (0..names.len()).rfind(|&at| filled(&[names[at], rows[level][at]]) > 0));
            for column in corner + 2..=last.unwrap_or(0) {
                for cells in [&mut *names, &mut symbols] {
                    cells[column] = if cells[column].is_empty() { cells[column - 1] } else { cells[column] };
                }
            }
            // Only what stands under a close is a symbol.
            let priced: Vec<&str> = (0..names.len())
                .filter(|&at| at != corner && self.is(names[at], |_, role| role.name == "close"))
                .map(|at| symbols[at])
                .collect();
            let own = |at: usize| at != corner && !is_date(names[at]) && priced.contains(&symbols[at]);
            (0..names.len()).map(|at| if own(at) { symbols[at].to_owned() } else { String::new() }).collect()
        });
        (at.max(index.map_or(0, |(index, _)| index)).max(level.unwrap_or(0)), symbols)
    }

    /// The symbol in a row above the header, such as `Symbol: AAPL` in one cell or two.
    fn stated_symbol(&self, row: &[&str]) -> Option<String> {
        let parts =
            row.iter().flat_map(|cell| cell.splitn(2, [':', '：'])).map(str::trim).filter(|part| !part.is_empty());
        match parts.collect::<Vec<_>>()[..] {
            [key, symbol] if self.is(key, |_, role| role.holds == Holds::Symbol) && !symbol.contains(' ') => {
                (self.roles(symbol).is_empty() || symbol.len() == 1).then(|| symbol.to_owned())
            }
            _ => None,
        }
    }

    /// Takes the symbols out of names such as `AAPL.Close` and `Close_AAPL`, if no column is plainly the close.
    fn split_affixes(&self, columns: &mut [Column]) -> Option<Vec<String>> {
        let is_close = |name: &str| self.is(name, |_, role| role.name == "close");
        if columns.iter().any(|column| is_close(&column.name)) {
            return None;
        }
        let split = |name: &str| {
            let is_symbol = |part: &str| !part.is_empty() && !part.contains(|c: char| c.is_lowercase() || c == ' ');
            let is_figure = |part: &str| part.len() > 1 && self.is(part, |_, role| role.holds == Holds::Number);
            let cuts = name.match_indices(['.', '_', ' ']).map(|(at, _)| (&name[..at], &name[at + 1..]));
            let mut cuts = cuts.flat_map(|(left, right)| [(left, right), (right, left)]);
            let found = cuts.find(|(figure, symbol)| !is_figure(name) && is_figure(figure) && is_symbol(symbol));
            found.map(|(figure, symbol)| (figure.to_owned(), symbol.to_owned()))
        };
        let parts: Vec<_> = columns.iter().map(|column| split(&column.name)).collect();
        parts.iter().flatten().any(|(figure, _)| is_close(figure)).then(|| rename(columns, parts))
    }

    /// The column of each role. Fails if a required one has none, or two columns have an equal claim.
    pub fn assign(&self, sheet: &Sheet) -> Result<Vec<Option<usize>>> {
        let (roles, columns) = (self.kind.roles(), &sheet.columns);
        let names = || columns.iter().map(|column| format!("{:.40}", column.name)).filter(|name| !name.is_empty());
        let claims: Vec<_> = columns.iter().map(|column| self.roles(&column.name)).collect();
        let mut assigned = vec![None; roles.len()];
        for (role, name) in self.chosen.iter().enumerate().filter_map(|(role, name)| Some((role, name.as_ref()?))) {
            let exact = columns.iter().position(|column| column.name == *name);
            let found = exact.or_else(|| claims.iter().position(|claims| claims.contains(&(role, 0))));
            assigned[role] = Some(found.ok_or_else(|| {
                Error::input(format!("it has no column `{name}`")).hint(suggest(name, names(), "it has"))
            })?);
        }
        // C and V are tickers too, unless the whole bar is written in letters.
        let is_lettered = ["o", "h", "l", "c"].iter().all(|letter| names().any(|name| squeezed(&name) == *letter));
        for (position, role) in roles.iter().enumerate().filter(|(position, _)| self.chosen[*position].is_none()) {
            let is_ticker = |at: usize| {
                role.holds == Holds::Number && !is_lettered && squeezed(split_unit(&columns[at].name).0).len() == 1
            };
            let rank = |at: usize| claims[at].iter().find(|claim| claim.0 == position).map(|claim| (claim.1, at));
            let mut ranked: Vec<_> =
                (0..columns.len()).filter(|at| !assigned.contains(&Some(*at))).filter_map(rank).collect();
            ranked.retain(|&(_, at)| !is_ticker(at));
            ranked.sort_unstable();
            if ranked.len() > 1 && ranked.iter().any(|&(_, at)| has_values(sheet, at)) {
                ranked.retain(|&(_, at)| has_values(sheet, at));
            }
            if let [(best, one), (next, other), ..] = ranked[..]
                && best == next
            {
                let (one, other) = (&columns[one].name, &columns[other].name);
                return Err(Error::input(format!("both `{one}` and `{other}` could be the {}", role.name))
                    .hint(format!("choose with --column {}=NAME, or rename one", role.name)));
            }
            let index = || {
                let is_index = |column: &Column| is_unnamed(&column.name) && is_dated(column, sheet);
                columns.iter().position(is_index).filter(|_| position == 0 && role.holds != Holds::Symbol)
            };
            assigned[position] = ranked.first().map(|&(_, at)| at).or_else(index);
            if role.required && assigned[position].is_none() {
                let why = if role.name == "filed" {
                    "; a figure dated only by its period would be known too early"
                } else {
                    ""
                };
                return Err(Error::input(format!(
                    "no column is recognised as `{}` among {}",
                    role.name,
                    listed(names(), 16)
                ))
                .hint(format!("say which it is with --column {}=NAME{why}", role.name)));
            }
        }
        Ok(assigned)
    }
}

/// Whether a column holds anything but zeros and missing values.
fn has_values(sheet: &Sheet, column: usize) -> bool {
    let is_value = |text: &str| !is_missing(text) && text.parse() != Ok(0.0);
    let cells = sheet.columns[column].cells();
    cells.is_ok_and(|cells| (sheet.start..sheet.lines.len()).any(|row| is_value(cells.get(row))))
}

/// Whether an index starts with a date, and not with a row number.
fn is_dated(column: &Column, sheet: &Sheet) -> bool {
    let is_date = |text: &str| text.len() > 7 && super::times::parse(text, true).is_some();
    column.values.data_type().is_temporal() && column.name == UNNAMED_INDEX
        || sheet.start < sheet.lines.len() && column.cells().is_ok_and(|cells| is_date(cells.get(sheet.start)))
}

fn filled(row: &[&str]) -> usize {
    row.iter().filter(|cell| !cell.is_empty()).count()
}

/// Takes the symbols out of names such as `('Close', 'AAPL')`, as pandas saves columns of two levels.
fn split_pairs(columns: &mut [Column]) -> Option<Vec<String>> {
    fn pair(name: &str) -> Option<(&str, &str)> {
        name.strip_prefix("('")?.strip_suffix("')")?.split_once("', '")
    }
    let symbol_is_first = columns.iter().filter_map(|column| pair(&column.name)).any(|(_, second)| second == "Close");
    let ordered = |(first, second): (&str, &str)| match symbol_is_first && !second.is_empty() {
        true => (second.to_owned(), first.to_owned()),
        false => (first.to_owned(), second.to_owned()),
    };
    let parts: Vec<_> = columns.iter().map(|column| pair(&column.name).map(ordered)).collect();
    parts.iter().any(Option::is_some).then(|| rename(columns, parts))
}

/// Gives columns their new names, and returns the symbol of each, or none.
fn rename(columns: &mut [Column], parts: Vec<Option<(String, String)>>) -> Vec<String> {
    let rename = |(column, part): (&mut Column, Option<(String, String)>)| {
        part.map_or_else(String::new, |(name, symbol)| {
            column.name = name;
            symbol
        })
    };
    columns.iter_mut().zip(parts).map(rename).collect()
}

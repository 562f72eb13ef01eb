//! Adds new rows to stored ones. No stored row or column is dropped, and a missing value never erases one.

use std::cmp::Ordering;

use arrow::array::{Array, ArrayRef, DynComparator, RecordBatch, UInt32Array, make_comparator};
use arrow::compute::take;
use arrow::util::display::array_value_to_string;
use foldhash::HashMap;

use super::kind::Kind;
use super::limits::ROWS;
use super::splice;
use crate::error::{Error, Result};
use crate::market::TITLE;
use crate::table::files::stack;
use crate::table::{DATE, SYMBOL, column};

/// A row of the merged table: a stored row, a new one, or one of each with the same key.
#[derive(Clone, Copy)]
pub(super) struct Pair {
    /// The stored row, or else the new one.
    pub first: u32,
    /// The new row, or else the stored one.
    pub last: u32,
}

impl Pair {
    pub fn is_both(self) -> bool {
        self.first != self.last
    }
}

/// A merged table, and what became of the new rows.
pub(super) struct Merged {
    pub table: RecordBatch,
    pub added: usize,
    pub replaced: usize,
    pub unchanged: usize,
    /// The new rows that repeat another new row, by their position among the new.
    pub repeats: Vec<usize>,
    pub notes: Vec<String>,
}

/// Merges by key, in the order of the keys. `place` names a new row, by its position among the new, in messages.
/// With `trusting`, the last of rows that disagree wins, and prices are taken as they are.
pub(super) fn merge(
    kind: Kind,
    stored: Option<RecordBatch>,
    new: Vec<RecordBatch>,
    trusting: bool,
    place: &dyn Fn(usize) -> String,
) -> Result<Merged> {
    let first_new = stored.as_ref().map_or(0, RecordBatch::num_rows);
    ROWS.check((first_new + new.iter().map(RecordBatch::num_rows).sum::<usize>()) as u64)?;
    let mut all = stack(&stored.into_iter().chain(new).collect::<Vec<_>>())?;
    let (pairs, repeats) = pair_up(kind, &all, first_new as u32, trusting, place)?;
    let mut notes = Vec::new();
    if kind == Kind::Prices && first_new > 0 {
        all = splice::join_histories(&all, &pairs, first_new as u32, trusting, &mut notes)?;
    }

    let both: Vec<usize> = (0..pairs.len()).filter(|&at| pairs[at].is_both()).collect();
    let mut is_changed = vec![false; both.len()];
    let firsts = UInt32Array::from_iter_values(pairs.iter().map(|pair| pair.first));
    let is_in_order = (0..).zip(&pairs).all(|(row, pair)| pair.first == row);
    let mut columns = Vec::new();
    for (field, array) in all.schema_ref().fields().iter().zip(all.columns()) {
        let mut rows: Option<Vec<u32>> = None;
        // When a headline first came to hand is a fact about the past.
        let only_fills = (kind, field.name().as_str()) == (Kind::News, "collected");
        if !both.is_empty() {
            let (order, mut overwritten) = (comparator(array)?, Vec::new());
            for (&at, is_changed) in both.iter().zip(&mut is_changed) {
                let (old, new) = (pairs[at].first as usize, pairs[at].last as usize);
                if array.is_valid(new) && !(only_fills && array.is_valid(old)) && order(old, new).is_ne() {
                    rows.get_or_insert_with(|| firsts.values().to_vec())[at] = new as u32;
                    *is_changed = true;
                    overwritten.extend(array.is_valid(old).then_some((old, new)));
                }
            }
            if let Some(&(old, new)) = overwritten.first() {
                notes.push(format!(
                    "{} of `{}` changed, first from {} to {} by {}",
                    super::counted(overwritten.len(), "stored value"),
                    field.name(),
                    shown(array, old),
                    shown(array, new),
                    place(new - first_new)
                ));
            }
        }
        columns.push(match rows {
            None if is_in_order => array.slice(0, pairs.len()),
            rows => take(array, &rows.map_or_else(|| firsts.clone(), UInt32Array::from), None)?,
        });
    }
    let replaced = is_changed.iter().filter(|&&is_changed| is_changed).count();
    let table = RecordBatch::try_new(all.schema(), columns)?;
    Ok(Merged { table, added: pairs.len() - first_new, replaced, unchanged: both.len() - replaced, repeats, notes })
}

fn comparator(array: &ArrayRef) -> Result<DynComparator> {
    Ok(make_comparator(array, array, Default::default())?)
}

fn shown(array: &ArrayRef, row: usize) -> String {
    format!("{:.40}", array_value_to_string(array, row).unwrap_or_default())
}

/// The rows of the merged table, and the new rows that are left out as repeats.
fn pair_up(
    kind: Kind,
    all: &RecordBatch,
    first_new: u32,
    trusting: bool,
    place: &dyn Fn(usize) -> String,
) -> Result<(Vec<Pair>, Vec<usize>)> {
    let titles = if kind == Kind::News { Some(column::texts(all, TITLE)?) } else { None };
    let by_key = |a: &Keyed, b: &Keyed| {
        let by_title = || titles.map(|titles| titles.value(a.row as usize).cmp(titles.value(b.row as usize)));
        (a.major, a.minor).cmp(&(b.major, b.minor)).then_with(|| by_title().unwrap_or(Ordering::Equal))
    };
    let mut keyed = keys(kind, all)?;
    // Stable, so stored rows come before new ones. Files are sorted in long runs, which this sort only has to merge.
    keyed.sort_by(by_key);

    // Headlines that differ only in their source or body are one headline.
    let judged = kind.roles().iter().filter(|_| !trusting && kind != Kind::News);
    let judged = judged.filter_map(|role| Some((role.name, all.column_by_name(role.name)?)));
    let judged = judged.map(|(name, array)| Ok((name, array, comparator(array)?))).collect::<Result<Vec<_>>>()?;
    let (mut pairs, mut repeats) = (Vec::with_capacity(keyed.len()), Vec::new());
    for group in keyed.chunk_by(|a, b| by_key(a, b).is_eq()) {
        let (stored, new) = group.split_at(group.partition_point(|keyed| keyed.row < first_new));
        let mut kept = new.first().map(|keyed| keyed.row as usize);
        for row in new.iter().skip(1).map(|keyed| keyed.row as usize) {
            let other = kept.unwrap_or(row);
            let present = |row| judged.iter().filter(|(_, array, _)| array.is_valid(row)).count();
            let differs = |(_, array, order): &&(_, &ArrayRef, DynComparator)| {
                array.is_valid(row) && array.is_valid(other) && order(row, other).is_ne()
            };
            if let Some((name, array, _)) = judged.iter().find(differs) {
                let [first, second] = [other, row].map(|row| place(row - first_new as usize));
                let key = [SYMBOL, kind.roles()[0].name].map(|name| all.column_by_name(name));
                let key: Vec<String> = key.into_iter().flatten().map(|array| shown(array, row)).collect();
                let (key, one, another) = (key.join(" "), shown(array, other), shown(array, row));
                return Err(Error::input(format!("{key} has the {name} {one} in {first}, but {another} in {second}"))
                    .hint("import two downloads one after the other, or pass --replace to let the last row win"));
            }
            let (better, repeat) = if trusting || present(row) > present(other) { (row, other) } else { (other, row) };
            kept = Some(better);
            repeats.push(repeat - first_new as usize);
        }
        let kept = kept.map(|row| row as u32);
        let mut stored = stored.iter().map(|keyed| keyed.row);
        pairs.extend(stored.next().or(kept).map(|first| Pair { first, last: kept.unwrap_or(first) }));
        pairs.extend(stored.map(|row| Pair { first: row, last: row }));
    }
    repeats.sort_unstable();
    Ok((pairs, repeats))
}

struct Keyed {
    major: i64,
    minor: i32,
    row: u32,
}

fn keys(kind: Kind, all: &RecordBatch) -> Result<Vec<Keyed>> {
    let ranks = symbol_ranks(all)?;
    let keyed = |key: &dyn Fn(usize, i32) -> (i64, i32)| {
        let keyed = |(row, &rank)| {
            let (major, minor) = key(row, rank);
            Keyed { major, minor, row: row as u32 }
        };
        ranks.iter().enumerate().map(keyed).collect()
    };
    Ok(match kind {
        Kind::Prices | Kind::Earnings => {
            let dates = column::dates(all, DATE)?;
            keyed(&|row, rank| (rank.into(), dates.value(row)))
        }
        Kind::Fundamentals => {
            let (periods, filed) = (column::dates(all, "period_end")?, column::dates(all, "filed")?);
            keyed(&|row, rank| ((i64::from(rank) << 32) + i64::from(periods.value(row)), filed.value(row)))
        }
        Kind::News => {
            let published = column::instants(all, "published")?;
            keyed(&|row, rank| (published[row], rank))
        }
        Kind::Symbols => keyed(&|_, rank| (0, rank)),
    })
}

/// The place of each row's symbol in alphabetical order.
fn symbol_ranks(all: &RecordBatch) -> Result<Vec<i32>> {
    let mut ids: HashMap<Option<&str>, i32> = HashMap::default();
    let mut last = None;
    let id = |symbol| match last {
        Some((same, id)) if same == symbol => id,
        _ => {
            let next = ids.len() as i32;
            last.insert((symbol, *ids.entry(symbol).or_insert(next))).1
        }
    };
    let mut rows: Vec<i32> = column::texts(all, SYMBOL)?.iter().map(id).collect();
    let mut sorted: Vec<_> = ids.into_iter().collect();
    sorted.sort_unstable();
    let mut ranks = vec![0; sorted.len()];
    (0..).zip(sorted).for_each(|(rank, (_, id))| ranks[id as usize] = rank);
    rows.iter_mut().for_each(|id| *id = ranks[*id as usize]);
    Ok(rows)
}

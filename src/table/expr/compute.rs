//! Computes expressions that [`Expr::check`] has accepted.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, UInt32Array};
use arrow::compute::kernels::{cmp, zip::zip};
use arrow::compute::{and_kleene, is_not_null, is_null, not, or_kleene, take};
use arrow::datatypes::DataType;
use foldhash::HashSet;

use super::{Comparison, Expr, Function};
use crate::error::Result;
use crate::market::Completion;
use crate::table::column::{self, Type, from_numbers, to_numbers};
use crate::table::series::{self, pick, scatter};
use crate::table::{DATE, MEMBER, Value, rolling};

/// A table on which expressions are computed, and when their results are known.
pub(crate) struct Scope<'a> {
    table: &'a RecordBatch,
    /// Raised whenever an expression draws on other rows.
    pub known_at: Vec<i64>,
    histories: Option<Vec<Vec<u32>>>,
    days: Option<Vec<Vec<u32>>>,
}

impl<'a> Scope<'a> {
    pub fn new(table: &'a RecordBatch) -> Result<Self> {
        Ok(Self { table, known_at: column::known_at(table)?, histories: None, days: None })
    }

    pub fn compute(&mut self, expr: &Expr) -> Result<ArrayRef> {
        use Function as F;
        let arrays = expr.arguments.iter().map(|argument| self.compute(argument)).collect::<Result<Vec<_>>>()?;
        crate::cancel::check()?;
        let rows = self.table.num_rows();
        let map = |apply: fn(f64) -> f64| Ok(from_numbers(to_numbers(&arrays[0])?.into_iter().map(apply).collect()));
        let combine = |apply: fn(f64, f64) -> f64| {
            let pairs = to_numbers(&arrays[0])?.into_iter().zip(to_numbers(&arrays[1])?);
            Ok(from_numbers(
                pairs.map(|(a, b)| if a.is_nan() || b.is_nan() { f64::NAN } else { apply(a, b) }).collect(),
            ))
        };
        let flags = |flags: BooleanArray| Ok(Arc::new(flags) as ArrayRef);
        match &expr.function {
            F::Column(name) => match column::type_of(self.table.schema_ref(), name)? {
                Type::Number => Ok(from_numbers(column::numbers(self.table, name)?)),
                _ => column::array(self.table, name).cloned(),
            },
            F::Literal(Value::Text(text)) => Ok(column::from_texts(std::iter::repeat_n(text, rows))),
            F::Literal(Value::Flag(flag)) => flags(vec![*flag; rows].into()),
            F::Literal(number) => Ok(from_numbers(vec![number.number().unwrap_or(f64::NAN); rows])),
            F::Add => combine(|a, b| a + b),
            F::Subtract => combine(|a, b| a - b),
            F::Multiply => combine(|a, b| a * b),
            F::Divide => combine(|a, b| a / b),
            F::Power => combine(f64::powf),
            F::Least => combine(f64::min),
            F::Greatest => combine(f64::max),
            F::Abs => map(f64::abs),
            F::Ln => map(f64::ln),
            F::Exp => map(f64::exp),
            F::Sqrt => map(f64::sqrt),
            F::Sign => map(|value| if value == 0.0 { 0.0 } else { value.signum() }),
            F::Compare(comparison) => flags(compare(*comparison, &arrays[0], &arrays[1])?),
            F::And => flags(and_kleene(arrays[0].as_boolean(), arrays[1].as_boolean())?),
            F::Or => flags(or_kleene(arrays[0].as_boolean(), arrays[1].as_boolean())?),
            F::Not => flags(not(arrays[0].as_boolean())?),
            F::IsMissing => flags(is_null(&arrays[0])?),
            F::FillMissing => Ok(zip(&is_not_null(&arrays[0])?, &arrays[0], &arrays[1])?),
            F::When => Ok(zip(arrays[0].as_boolean(), &arrays[1], &arrays[2])?),
            F::Contains(part) => {
                flags(BooleanArray::from_unary(arrays[0].as_string::<i32>(), |text| text.contains(part)))
            }
            F::IsIn(values) => flags(is_in(&arrays[0], values)?),
            F::Lag(back) => self.earlier(&arrays[0], |history| {
                (0..history.len()).map(|at| at.checked_sub(*back).map(|earlier| history[earlier])).collect()
            }),
            F::FillForward => self.earlier(&arrays[0], |history| {
                let mut last = None;
                let present = |row: &u32| arrays[0].is_valid(*row as usize);
                history
                    .iter()
                    .map(|&row| {
                        last = Some(row).filter(present).or(last);
                        last
                    })
                    .collect()
            }),
            F::Rolling(statistic, window) => {
                per_group(self.histories()?, &arrays[0], |past| statistic.rolling(past, *window))
            }
            F::Ema(span) => {
                per_group(self.histories()?, &arrays[0], |past| rolling::ema(past, 2.0 / (*span as f64 + 1.0), *span))
            }
            F::Rank => self.per_day(&arrays[0], shares_of_rank),
            F::Daily(statistic) => self.per_day(&arrays[0], |day, peers| vec![statistic.of(peers); day.len()]),
            F::Aggregate(_) => unreachable!("`Expr::check` refuses aggregates"),
        }
    }

    /// Applies a function of a day's values and of its peers': those of the universe's members, since the presence of
    /// any other stock would tell of the universe to come.
    fn per_day(&mut self, array: &ArrayRef, apply: impl Fn(&[f64], Vec<f64>) -> Vec<f64>) -> Result<ArrayRef> {
        let (member, mut values) = (column::numbers(self.table, MEMBER).ok(), to_numbers(array)?);
        for rows in self.days()? {
            let counts =
                |row: &usize| !values[*row].is_nan() && member.as_ref().is_none_or(|member| member[*row] != 0.0);
            let peers = rows.iter().map(|&row| row as usize).filter(counts).map(|row| values[row]).collect();
            let results = apply(&pick(&values, rows), peers);
            scatter(&mut values, rows, results);
        }
        Ok(from_numbers(values))
    }

    /// For each row, the value at the row that `sources` picks from its history.
    fn earlier(&mut self, array: &ArrayRef, sources: impl Fn(&[u32]) -> Vec<Option<u32>>) -> Result<ArrayRef> {
        let mut rows = vec![None; array.len()];
        self.histories()?.iter().for_each(|history| scatter(&mut rows, history, sources(history)));
        Ok(take(array, &UInt32Array::from(rows), None)?)
    }

    fn histories(&mut self) -> Result<&[Vec<u32>]> {
        let histories = match self.histories.take() {
            Some(histories) => histories,
            None => series::histories(self.table)?,
        };
        histories.iter().for_each(|history| series::know_after_the_past(&mut self.known_at, history));
        Ok(self.histories.insert(histories))
    }

    fn days(&mut self) -> Result<&[Vec<u32>]> {
        let days = match self.days.take() {
            Some(days) => days,
            None => series::groups(self.table, &[DATE])?,
        };
        let dates = column::dates(self.table, DATE)?;
        let completion = Completion::new(dates, &self.known_at, &[self.table.schema_ref()]);
        for day in &days {
            let latest = series::latest(&self.known_at, day).max(completion.get_time(dates.value(day[0] as usize)));
            scatter(&mut self.known_at, day, std::iter::repeat(latest));
        }
        Ok(self.days.insert(days))
    }
}

fn per_group(groups: &[Vec<u32>], array: &ArrayRef, apply: impl Fn(&[f64]) -> Vec<f64>) -> Result<ArrayRef> {
    let mut values = to_numbers(array)?;
    for rows in groups {
        let results = apply(&pick(&values, rows));
        scatter(&mut values, rows, results);
    }
    Ok(from_numbers(values))
}

/// pandas' `rank(pct=True)`.
fn shares_of_rank(values: &[f64], mut sorted: Vec<f64>) -> Vec<f64> {
    sorted.sort_unstable_by(f64::total_cmp);
    let share = |value: f64| {
        let (below, up_to) = (sorted.partition_point(|&v| v < value), sorted.partition_point(|&v| v <= value));
        (below + 1 + up_to).min(2 * sorted.len()) as f64 / 2.0 / sorted.len() as f64
    };
    values.iter().map(|&value| if value.is_nan() { value } else { share(value) }).collect()
}

fn compare(comparison: Comparison, left: &ArrayRef, right: &ArrayRef) -> Result<BooleanArray> {
    let dated = [left, right].iter().any(|side| *side.data_type() == DataType::Date32);
    let comparable = |side: &ArrayRef| -> Result<ArrayRef> {
        Ok(match side.data_type() {
            DataType::Utf8 if dated => arrow::compute::cast(side, &DataType::Date32)?,
            // Arrow orders -0 below 0; adding 0 makes them one value.
            DataType::Float64 => from_numbers(to_numbers(side)?.into_iter().map(|value| value + 0.0).collect()),
            _ => side.clone(),
        })
    };
    let kernel = match comparison {
        Comparison::Equal => cmp::eq,
        Comparison::NotEqual => cmp::neq,
        Comparison::Less => cmp::lt,
        Comparison::LessOrEqual => cmp::lt_eq,
        Comparison::Greater => cmp::gt,
        Comparison::GreaterOrEqual => cmp::gt_eq,
    };
    Ok(kernel(&comparable(left)?, &comparable(right)?)?)
}

fn is_in(array: &ArrayRef, values: &[Value]) -> Result<BooleanArray> {
    if let Some(texts) = array.as_string_opt::<i32>() {
        let wanted: HashSet<String> = values.iter().map(Value::to_string).collect();
        return Ok(BooleanArray::from_unary(texts, |text| wanted.contains(text)));
    }
    let found = |number: f64| (!number.is_nan()).then(|| values.iter().any(|value| value.number() == Some(number)));
    Ok(to_numbers(array)?.into_iter().map(found).collect())
}

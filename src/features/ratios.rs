//! Accounting ratios, as they stood on each day.

use std::collections::BTreeMap;
use std::ops::Range;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::Schema;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::registry::Named;
use crate::table::column::{self, DAY, Type};
use crate::table::{Context, Note, Operation, SYMBOL, series};

const PERIOD_END: &str = "period_end";
const NO_FILING: &str = "no_filing";
const QUARTER: i32 = 91;
/// Fiscal quarters of 12 to 14 weeks end within this many days of where the calendar expects them.
const SLACK: i32 = 20;
/// This many days after a period ends, even a company that files once a year has filed the next.
const SHELF_LIFE: i64 = 550;

/// A figure of a filing. Flows are those of one quarter.
#[derive(Clone, Copy)]
enum Item {
    Revenue,
    NetIncome,
    Assets,
    Equity,
    Debt,
    OperatingCash,
    FreeCash,
    YearRevenue,
    YearNetIncome,
}

impl Item {
    /// The same figure for a whole fiscal year.
    fn yearly(self) -> Option<Self> {
        match self {
            Self::Revenue => Some(Self::YearRevenue),
            Self::NetIncome => Some(Self::YearNetIncome),
            _ => None,
        }
    }
}

const COLUMNS: [&str; 9] = [
    "revenue",
    "net_income",
    "total_assets",
    "equity",
    "debt",
    "operating_cash_flow",
    "free_cash_flow",
    "revenue_fiscal_year",
    "net_income_fiscal_year",
];

#[derive(Clone, Copy)]
enum Term {
    Latest(Item),
    /// The sum of the last four quarters, or else the last fiscal year.
    Annual(Item),
    /// The same quarter a year earlier; the ratio is then the growth since.
    YearAgo(Item),
}

const RATIOS: [(&str, Term, Term); 15] = {
    use Item::*;
    use Term::*;
    let (income, revenue) = (Annual(NetIncome), Annual(Revenue));
    [
        ("ratio_net_margin", Latest(NetIncome), Latest(Revenue)),
        ("ratio_return_on_equity", Latest(NetIncome), Latest(Equity)),
        ("ratio_return_on_assets", Latest(NetIncome), Latest(Assets)),
        ("ratio_asset_turnover", Latest(Revenue), Latest(Assets)),
        ("ratio_leverage", Latest(Assets), Latest(Equity)),
        ("ratio_debt_to_equity", Latest(Debt), Latest(Equity)),
        ("ratio_cash_flow_margin", Latest(OperatingCash), Latest(Revenue)),
        ("ratio_cash_flow_to_assets", Latest(OperatingCash), Latest(Assets)),
        ("ratio_free_cash_flow_margin", Latest(FreeCash), Latest(Revenue)),
        ("ratio_revenue_growth", Latest(Revenue), YearAgo(Revenue)),
        ("ratio_income_growth", Latest(NetIncome), YearAgo(NetIncome)),
        ("ratio_annual_net_margin", income, revenue),
        ("ratio_annual_return_on_equity", income, Latest(Equity)),
        ("ratio_annual_return_on_assets", income, Latest(Assets)),
        ("ratio_annual_asset_turnover", revenue, Latest(Assets)),
    ]
};

/// A company's figures by the end of their period, as last stated.
#[derive(Default)]
struct Books(BTreeMap<i32, [f64; COLUMNS.len()]>);

impl Books {
    /// A restatement replaces the figures that it gives, and leaves the others.
    fn file(&mut self, period_end: i32, figures: impl Iterator<Item = f64>) {
        let stated = self.0.entry(period_end).or_insert([f64::NAN; COLUMNS.len()]);
        stated
            .iter_mut()
            .zip(figures)
            .filter(|(_, figure)| !figure.is_nan())
            .for_each(|(stated, figure)| *stated = figure);
    }

    fn latest_end(&self) -> i32 {
        self.0.keys().next_back().copied().unwrap_or(0)
    }

    fn stated(&self, quarters_ago: i32, item: Item) -> f64 {
        let end = self.latest_end() - quarters_ago * QUARTER;
        self.0.range(end - SLACK..=end + SLACK).next_back().map_or(f64::NAN, |(_, figures)| figures[item as usize])
    }

    /// An annual report states the year and seldom its last quarter, which is the year less the other three.
    fn quarterly(&self, quarters_ago: i32, item: Item) -> f64 {
        match (self.stated(quarters_ago, item), item.yearly()) {
            (stated, Some(year)) if stated.is_nan() && self.stated(quarters_ago + 1, year).is_nan() => {
                self.stated(quarters_ago, year) - (1..4).map(|back| self.stated(quarters_ago + back, item)).sum::<f64>()
            }
            (stated, _) => stated,
        }
    }

    /// An annual term is the last four quarters, or the fiscal year that ended `year_end` quarters ago.
    fn value(&self, term: Term, year_end: Option<i32>) -> f64 {
        match (term, year_end) {
            (Term::Latest(item), _) => self.quarterly(0, item),
            (Term::YearAgo(item), _) => self.quarterly(4, item),
            (Term::Annual(item), None) => (0..4).map(|back| self.quarterly(back, item)).sum(),
            (Term::Annual(item), Some(back)) => item.yearly().map_or(f64::NAN, |year| self.stated(back, year)),
        }
    }

    /// Both terms always cover the same year.
    fn ratio(&self, above: Term, below: Term) -> f64 {
        let mut terms =
            [None].into_iter().chain((0..4).map(Some)).map(|year| (self.value(above, year), self.value(below, year)));
        match terms.find(|(above, below)| !(above + below).is_nan()) {
            Some((now, before)) if matches!(below, Term::YearAgo(_)) => (now - before) / before.abs(),
            // A loss on negative equity would read as a fine return.
            Some((above, below)) if below > 0.0 => above / below,
            _ => f64::NAN,
        }
    }
}

/// From when until when the ratios after a filing may be used, and those ratios.
type State = (Range<i64>, Vec<f64>);

/// Adds the ratios of the latest period that had been filed when each row was known, with any restatement filed by
/// then, and `no_filing`. Ratios whose columns the second table lacks are left out, and listed in the report.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Ratios {}

impl Named for Ratios {
    const NAME: &'static str = "ratios";
    const DOC: &'static str = "
        # Indicators and events
        (filings)
        Adds the `ratio_*` columns of the latest period that had been filed when each row was known, and `no_filing`.
        > prices.ratios(data.fundamentals)";
}

/// A column that `term` needs and `filings` lack.
fn lacking(term: Term, filings: &Schema) -> Option<&'static str> {
    let absent = |item: Item| Some(COLUMNS[item as usize]).filter(|name| !column::has(filings, name));
    match term {
        Term::Latest(item) | Term::YearAgo(item) => absent(item),
        Term::Annual(item) => item.yearly().and_then(absent).and(absent(item)),
    }
}

fn possible(filings: &Schema) -> impl Iterator<Item = (&'static str, Term, Term)> {
    RATIOS.into_iter().filter(|&(_, above, below)| lacking(above, filings).or(lacking(below, filings)).is_none())
}

impl Operation for Ratios {
    fn arity(&self) -> usize {
        2
    }

    fn schema(&self, inputs: &[&Schema]) -> Result<Schema> {
        inputs.iter().try_for_each(|schema| column::require(schema, SYMBOL, Type::Text))?;
        column::require(inputs[1], PERIOD_END, Type::Date)?;
        let fields = possible(inputs[1]).map(|(name, ..)| Type::Number.field(name));
        Ok(column::with_fields(inputs[0], fields.chain([Type::Number.field(NO_FILING)])))
    }

    fn compute(&self, inputs: &[RecordBatch], context: &Context<'_>) -> Result<Vec<ArrayRef>> {
        let (days, filings) = (&inputs[0], &inputs[1]);
        let ratios: Vec<_> = possible(filings.schema_ref()).collect();
        let figures =
            COLUMNS.iter().map(|name| crate::market::numbers_or_missing(filings, name)).collect::<Result<Vec<_>>>()?;
        let (filed_at, ends, filers) =
            (column::known_at(filings)?, column::dates(filings, PERIOD_END)?, column::texts(filings, SYMBOL)?);
        let ends: Vec<Option<i32>> = ends.iter().collect();

        let mut states: HashMap<&str, Vec<State>> = HashMap::default();
        let mut premature = 0;
        for mut rows in series::groups(filings, &[SYMBOL])? {
            rows.sort_by_key(|&row| filed_at[row as usize]);
            let mut books = Books::default();
            for (row, end) in rows.iter().filter_map(|&row| Some((row as usize, ends[row as usize]?))) {
                if filed_at[row] < i64::from(end) * DAY {
                    premature += 1;
                    continue;
                }
                books.file(end, figures.iter().map(|column| column[row]));
                let values = ratios.iter().map(|&(_, above, below)| books.ratio(above, below)).collect();
                states
                    .entry(filers.value(row))
                    .or_default()
                    .push((filed_at[row]..(i64::from(books.latest_end()) + SHELF_LIFE) * DAY, values));
            }
        }

        let symbols = column::texts(days, SYMBOL)?;
        let mut stale = 0;
        let state = |(symbol, now): (Option<&str>, i64)| {
            let states = states.get(symbol?)?;
            let (usable, values) = states[..states.partition_point(|(usable, _)| usable.start <= now)].last()?;
            stale += usize::from(!usable.contains(&now));
            usable.contains(&now).then_some(values)
        };
        let standing: Vec<Option<&Vec<f64>>> = symbols.iter().zip(column::known_at(days)?).map(state).collect();

        context.count("filings", "dropped: filed before their period ended", premature);
        context.count(
            Self::NAME,
            &format!("kept, flagged and without ratios: the last period filed is over {SHELF_LIFE} days old"),
            stale,
        );
        let without: foldhash::HashSet<&str> =
            symbols.iter().flatten().filter(|symbol| !states.contains_key(symbol)).collect();
        context.count("stocks", "kept, with no filings: their ratios are missing and flagged", without.len());
        for (name, above, below) in RATIOS {
            if let Some(column) = lacking(above, filings.schema_ref()).or(lacking(below, filings.schema_ref())) {
                context.note(Note::Remark(format!("The filings have no column {column}, so there is no {name}.")));
            }
        }
        let numbers = |value: &dyn Fn(Option<&Vec<f64>>) -> f64| {
            column::from_numbers(standing.iter().copied().map(value).collect())
        };
        let columns = ratios
            .iter()
            .enumerate()
            .map(|(at, &(name, ..))| (name, numbers(&|state| state.map_or(f64::NAN, |values| values[at]))));
        Ok(column::with_arrays(days, columns.chain([(NO_FILING, numbers(&|state| f64::from(state.is_none())))])))
    }
}

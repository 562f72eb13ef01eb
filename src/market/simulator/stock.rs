//! One simulated company. Each aspect of it has its own random stream, so tables can be made one at a time.

use arrow::array::ArrayRef;

use super::{World, wording};
use crate::random::Random;
use crate::table::column::Type::{Date, Instant, Number, Text};
use crate::table::column::{DAY, Type, from_dates, from_instants, from_numbers, from_texts};

const QUARTER: usize = 63;

pub(super) const PRICES: &[(&str, Type)] = &[
    ("symbol", Text),
    ("date", Date),
    ("open", Number),
    ("high", Number),
    ("low", Number),
    ("close", Number),
    ("adj_close", Number),
    ("volume", Number),
];
pub(super) const NEWS: &[(&str, Type)] =
    &[("symbol", Text), ("published", Instant), ("title", Text), ("category", Text), ("label", Text)];
pub(super) const EARNINGS: &[(&str, Type)] = &[("symbol", Text), ("date", Date), ("timing", Text)];
pub(super) const FUNDAMENTALS: &[(&str, Type)] = &[
    ("symbol", Text),
    ("period_end", Date),
    ("filed", Date),
    ("revenue", Number),
    ("net_income", Number),
    ("total_assets", Number),
    ("equity", Number),
    ("operating_cash_flow", Number),
];
pub(super) const SYMBOLS: &[(&str, Type)] = &[("symbol", Text), ("name", Text)];

pub(super) struct Stock<'a> {
    world: &'a World<'a>,
    number: usize,
    random: Random,
}

/// Something that happened to the company between two closes.
struct Story {
    day: usize,
    published: i64,
    /// -1, 0 or 1, equally likely.
    tone: i8,
    relevant: bool,
}

/// An earnings announcement.
struct Announcement {
    day: usize,
    after_close: bool,
}

impl<'a> Stock<'a> {
    pub fn new(world: &'a World<'a>, number: usize) -> Self {
        Self { world, number, random: world.random.fork(number) }
    }

    fn symbols(&self, rows: usize) -> ArrayRef {
        from_texts(std::iter::repeat_n(format!("SIM{:02}", self.number + 1), rows))
    }

    /// A Poisson process over trading days.
    fn stories(&self) -> Vec<Story> {
        let (options, closes) = (self.world.options, &self.world.closes);
        let (mut random, mut stories, mut clock) = (self.random.fork("stories"), Vec::new(), 0.0);
        loop {
            clock -= (1.0 - random.uniform()).ln() / options.headlines;
            let day = clock as usize;
            if options.headlines == 0.0 || day >= closes.len() {
                return stories;
            }
            let since = day.checked_sub(1).map_or(closes[0] - DAY, |before| closes[before]);
            let seconds = (clock.fract() * ((closes[day] - since) / 1_000_000) as f64) as i64;
            let published = since + (seconds + 1) * 1_000_000;
            stories.push(Story {
                day,
                published,
                tone: random.below(3) as i8 - 1,
                relevant: random.uniform() < options.relevant,
            });
        }
    }

    /// The decayed sum of relevant tones known at each close, scaled to variance 1.
    fn signal(&self) -> Vec<f64> {
        let options = self.world.options;
        let mut signal = vec![0.0; options.days];
        self.stories()
            .iter()
            .filter(|story| story.relevant)
            .for_each(|story| signal[story.day] += f64::from(story.tone));
        let variance = options.headlines * options.relevant * 2.0 / 3.0 / (1.0 - options.decay.powi(2));
        let mut level = 0.0;
        for value in &mut signal {
            level = options.decay * level + *value;
            *value = if variance > 0.0 { level / variance.sqrt() } else { 0.0 };
        }
        signal
    }

    /// The sum of the relevant tones from each open to midnight, scaled to about variance 1.
    fn commentary(&self) -> Vec<f64> {
        /// How much of the time between closes those hours take in a week: (4 × 14.5 / 24 + 14.5 / 72) / 5.
        const SHARE: f64 = 0.524;
        let (options, afternoons) = (self.world.options, &self.world.afternoons);
        let step = (SHARE * options.headlines * options.relevant * 2.0 / 3.0).sqrt().recip();
        let mut sums = vec![0.0; options.days];
        for story in self.stories().iter().filter(|story| story.relevant) {
            let day = afternoons.partition_point(|&(_, midnight)| midnight < story.published);
            if afternoons.get(day).is_some_and(|&(open, _)| open <= story.published) {
                sums[day] += step * f64::from(story.tone);
            }
        }
        sums
    }

    fn announcements(&self) -> Vec<Announcement> {
        let mut random = self.random.fork("announcements");
        let days = (20 + random.below(25)..self.world.days.len() - 1).step_by(QUARTER);
        days.map(|day| Announcement { day, after_close: random.below(2) == 1 }).collect()
    }

    pub fn prices(&self) -> Vec<ArrayRef> {
        let (world, mut random) = (self.world, self.random.fork("prices"));
        let (effect, signal) = (world.options.effect, self.signal());
        let (same_day, commentary) = (world.options.same_day, self.commentary());
        let reactions: Vec<usize> = self.announcements().iter().map(|a| a.day + usize::from(a.after_close)).collect();
        let (beta, usual_volatility) = (0.7 + 0.6 * random.uniform(), 0.012 + 0.008 * random.uniform());
        let (mut close, mut factor, mut turbulence) = (20.0 + 180.0 * random.uniform(), 1.0, 0.0);
        let mut columns: [Vec<f64>; 6] = Default::default();
        for (day, common) in world.common_returns.iter().enumerate() {
            turbulence = 0.95 * turbulence + 0.07 * random.normal();
            let volatility = usual_volatility * f64::exp(turbulence) * if reactions.contains(&day) { 3.0 } else { 1.0 };
            if day % QUARTER == QUARTER - 1 {
                // A dividend of 0.5%: the price drops, and the adjusted price does not.
                close *= 0.995;
                factor /= 0.995;
            }
            let noise = volatility * (1.0 - (effect * effect + same_day * same_day)).sqrt();
            let planted = day.checked_sub(1).map_or(0.0, |before| volatility * effect * signal[before])
                + volatility * same_day * commentary[day];
            // The effect arrives after the open, so that it can be traded. 0.28² + 0.96² = 1.
            let open = close * (0.28 * noise * random.normal()).exp();
            close = open * (beta * common + planted + 0.96 * noise * random.normal()).exp();
            let high = open.max(close) * (0.4 * volatility * random.normal().abs()).exp();
            let low = open.min(close) / (0.4 * volatility * random.normal().abs()).exp();
            let volume = (1e6 * volatility / usual_volatility * (0.3 * random.normal()).exp()).round();
            columns
                .iter_mut()
                .zip([open, high, low, close, close * factor, volume])
                .for_each(|(column, value)| column.push(value));
        }
        // Vendors adjust backward from the last day.
        columns[4].iter_mut().for_each(|adjusted| *adjusted /= factor);
        [self.symbols(world.days.len()), from_dates(world.days.iter().copied())]
            .into_iter()
            .chain(columns.map(from_numbers))
            .collect()
    }

    pub fn news(&self) -> Vec<ArrayRef> {
        let (stories, name, mut random) = (self.stories(), wording::company(self.number), self.random.fork("wording"));
        let (titles, aspects): (Vec<String>, Vec<&str>) =
            stories.iter().map(|story| wording::headline(&name, story.tone, story.relevant, &mut random)).unzip();
        vec![
            self.symbols(stories.len()),
            from_instants(stories.iter().map(|story| story.published)),
            from_texts(titles),
            from_texts(aspects),
            from_texts(stories.iter().map(|story| ["negative", "neutral", "positive"][(story.tone + 1) as usize])),
        ]
    }

    pub fn earnings(&self) -> Vec<ArrayRef> {
        let announcements = self.announcements();
        vec![
            self.symbols(announcements.len()),
            from_dates(announcements.iter().map(|announcement| self.world.days[announcement.day])),
            from_texts(announcements.iter().map(|a| if a.after_close { "after_close" } else { "before_open" })),
        ]
    }

    pub fn fundamentals(&self) -> Vec<ArrayRef> {
        let mut random = self.random.fork("fundamentals");
        let announced: Vec<i32> =
            self.announcements().iter().map(|announcement| self.world.days[announcement.day]).collect();
        let (mut revenue, usual_margin) = (1e9 * random.normal().exp(), 0.04 + 0.16 * random.uniform());
        let mut columns: [Vec<f64>; 5] = Default::default();
        for _ in &announced {
            revenue *= (0.01 + 0.04 * random.normal()).exp();
            let (income, assets) =
                (revenue * (usual_margin + 0.03 * random.normal()), revenue * (5.0 + 0.2 * random.normal()));
            let figures = [
                revenue,
                income,
                assets,
                assets * (0.4 + 0.02 * random.normal()),
                income + 0.03 * revenue * random.normal(),
            ];
            columns.iter_mut().zip(figures).for_each(|(column, value)| column.push(value.round()));
        }
        let dates = [-28, 5].map(|offset| from_dates(announced.iter().map(|day| day + offset)));
        [self.symbols(announced.len())].into_iter().chain(dates).chain(columns.map(from_numbers)).collect()
    }

    pub fn names(&self) -> Vec<ArrayRef> {
        vec![self.symbols(1), from_texts([wording::company(self.number)])]
    }
}

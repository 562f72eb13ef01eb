//! Labelled headlines, and random splits that keep each day whole.

use std::collections::BTreeSet;
use std::ops::Range;

use crate::error::{Error, Result};
use crate::random::Random;
use crate::samples::FreshInput;

/// With this many days, each part of each split has one.
pub(super) const FEWEST_DAYS: usize = 10;

/// A headline's terms.
pub(super) type Text<'a> = &'a [&'a str];

pub(super) struct Lesson<'a> {
    terms: Vec<&'a str>,
    day: i32,
    pub positive: bool,
}

/// Some of the lessons.
pub(super) type Part<'a> = Vec<&'a Lesson<'a>>;

/// Up to `most` of the input's lessons, at random. Fails if they cover too few days or are all of one class.
pub(super) fn draw(input: &FreshInput, most: usize, mut random: Random) -> Result<Vec<Lesson<'_>>> {
    let mut drawn = input.lessons().to_vec();
    random.shuffle(&mut drawn);
    drawn.truncate(most);
    let (count, days) = (drawn.len(), drawn.iter().map(|lesson| lesson.day).collect::<BTreeSet<_>>().len());
    if days < FEWEST_DAYS {
        return Err(Error::trial(format!(
            "too few headlines: the {count} to learn from cover {days} trading day(s), and {FEWEST_DAYS} are needed"
        )));
    }
    if drawn.iter().all(|lesson| lesson.positive == drawn[0].positive) {
        let (class, verb) = if drawn[0].positive { ("positive", "always") } else { ("negative", "never") };
        return Err(Error::trial(format!("one class only: all {count} training headlines are {class}")).hint(format!(
            "on their days the stock {verb} beat the mean of the dataset's stocks; a dataset needs several"
        )));
    }
    Ok(drawn
        .iter()
        .map(|one| Lesson { terms: input.terms(one.headline), day: one.day, positive: one.positive })
        .collect())
}

pub(super) fn texts<'a>(lessons: &[&'a Lesson<'a>]) -> Vec<Text<'a>> {
    lessons.iter().map(|lesson| lesson.terms.as_slice()).collect()
}

pub(super) fn classes(lessons: &[&Lesson<'_>]) -> Vec<bool> {
    lessons.iter().map(|lesson| lesson.positive).collect()
}

pub(super) fn labelled<'a>(lessons: &[&'a Lesson<'a>]) -> impl Iterator<Item = (Text<'a>, bool)> {
    texts(lessons).into_iter().zip(classes(lessons))
}

/// The share of `lessons` that are positive exactly if their score is above zero.
pub(super) fn accuracy(lessons: &[&Lesson<'_>], scores: impl IntoIterator<Item = f64>) -> f64 {
    let right = lessons.iter().zip(scores).filter(|(lesson, score)| lesson.positive == (*score > 0.0));
    right.count() as f64 / lessons.len() as f64
}

/// Lessons with a lot from 0 to 1 for each day. A stock's headlines of one day share their label and many of their
/// words, so a split between them would pass memory off as skill.
pub(super) struct Lots<'a>(Vec<(&'a Lesson<'a>, f64)>);

impl<'a> Lots<'a> {
    /// The lots are evenly spaced, in a random order of the days.
    pub fn new(lessons: &[&'a Lesson<'a>], mut random: Random) -> Self {
        let days = Vec::from_iter(lessons.iter().map(|lesson| lesson.day).collect::<BTreeSet<_>>());
        let mut lots: Vec<f64> = (0..days.len()).map(|rank| rank as f64 / days.len() as f64).collect();
        random.shuffle(&mut lots);
        Self(lessons.iter().map(|&lesson| (lesson, lots[days.partition_point(|&day| day < lesson.day)])).collect())
    }

    /// The lessons whose lot is outside `held_out`, and the others.
    pub fn split(&self, held_out: Range<f64>) -> (Part<'a>, Part<'a>) {
        let part =
            |held: bool| self.0.iter().filter(|(_, lot)| held_out.contains(lot) == held).map(|one| one.0).collect();
        (part(false), part(true))
    }
}

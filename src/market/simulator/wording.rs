//! The words of simulated headlines.

use crate::random::Random;

const ASPECTS: [(&str, [&str; 4]); 5] = [
    ("investment", ["share buyback", "dividend outlook", "analyst rating", "fund inflows"]),
    ("finance", ["quarterly profit", "credit line", "cash flow", "operating margin"]),
    ("industry", ["factory output", "order book", "market share", "product demand"]),
    ("national", ["domestic revenue", "state contract", "tax position", "regional hiring"]),
    ("international", ["export volume", "overseas unit", "foreign venture", "global shipping"]),
];
/// Negative, neutral, positive.
const VERBS: [[&str; 8]; 3] = [
    ["slumps", "misses forecasts", "weakens", "disappoints", "is cut", "falls sharply", "hits a low", "shrinks"],
    [
        "is reviewed",
        "is unchanged",
        "is on the agenda",
        "holds steady",
        "is published",
        "is discussed",
        "stays flat",
        "is due",
    ],
    ["soars", "beats forecasts", "strengthens", "impresses", "is raised", "rises sharply", "hits a record", "expands"],
];
/// Verbs that hide the tone, so that no classifier is perfect.
const VAGUE_VERBS: [&str; 3] = ["surprises", "shifts", "draws attention"];
const CONFIRMED: [&str; 4] = ["filing shows", "company confirms", "audit finds", "board says"];
const HEARSAY: [&str; 4] = ["blogger claims", "forum guesses", "rumour has it", "pundit muses"];
const OCCASIONS: [&str; 6] =
    ["this week", "ahead of meeting", "in latest update", "amid busy season", "after review", "once again"];

pub(super) fn company(number: usize) -> String {
    const STEMS: [&str; 10] = ["Alder", "Birch", "Cedar", "Dune", "Elm", "Fern", "Grove", "Heath", "Isle", "Juniper"];
    const TRADES: [&str; 7] = ["Mills", "Labs", "Freight", "Foods", "Energy", "Bank", "Motors"];
    let name = format!("{} {}", STEMS[number % 10], TRADES[number % 7]);
    if number < 70 { name } else { format!("{name} {}", number / 70 + 1) }
}

/// A headline and its aspect.
pub(super) fn headline(company: &str, tone: i8, relevant: bool, random: &mut Random) -> (String, &'static str) {
    let (aspect, subjects) = ASPECTS[random.below(ASPECTS.len())];
    let verbs: &[&str] = if random.uniform() < 0.08 { &VAGUE_VERBS } else { &VERBS[(tone + 1) as usize] };
    let [subject, verb, occasion, source] =
        [&subjects, verbs, &OCCASIONS, if relevant { &CONFIRMED } else { &HEARSAY }]
            .map(|words| words[random.below(words.len())]);
    (format!("{company} {subject} {verb} {occasion}, {source}"), aspect)
}

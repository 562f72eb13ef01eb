//! Suspects and assumptions as sentences.

use crate::screening::{Screening, Suspect};

/// Further suspects are only named.
const MAX_DESCRIBED_SUSPECTS: usize = 3;

/// A sentence or two on each suspect.
pub(super) fn describe_suspects(screening: &Screening) -> Vec<String> {
    let (described, others) = screening.suspects.split_at(screening.suspects.len().min(MAX_DESCRIBED_SUSPECTS));
    let describe =
        |suspect: &Suspect| format!("Possible look-ahead in {}: {}.", suspect.describe_location(), suspect.error);
    let others: Vec<String> = others.iter().map(Suspect::describe_location).collect();
    let rest = (!others.is_empty()).then(|| format!("Possible look-ahead also in {}.", others.join(", ")));
    described.iter().map(describe).chain(rest).collect()
}

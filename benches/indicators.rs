//! Times every indicator, and the choice among 43 by VIF: `cargo bench --bench indicators -- FILE`.
//! The file is a CSV of one symbol's open, high, low, close and volume. peers/study.py does the same with `ta`.

use std::error::Error;
use std::time::Instant;

use ablate::features::indicators::{Bars, ETI, WARM_UP, compute, names};
use ablate::samples::vif::select_by_vif;

const ROUNDS: usize = 21;

fn main() -> Result<(), Box<dyn Error>> {
    let Some(path) = std::env::args().skip(1).find(|argument| argument != "--bench") else {
        eprintln!("skipped: indicators needs a file of bars");
        return Ok(());
    };
    let rows: Vec<[f64; 5]> = csv::Reader::from_path(path)?.deserialize().collect::<Result<_, _>>()?;
    let [open, high, low, close, volume] =
        &[0, 1, 2, 3, 4].map(|at| rows.iter().map(|row| row[at]).collect::<Vec<_>>());
    let training = WARM_UP..rows.len() * 7 / 10;
    if training.is_empty() {
        return Err("the file has too few bars".into());
    }
    let mut rounds = [(); ROUNDS].map(|()| {
        let start = Instant::now();
        let columns = compute(&Bars { open, high, low, close, volume });
        let candidates = names().iter().zip(&columns).filter(|(name, _)| ETI.contains(name));
        let kept = select_by_vif(&candidates.map(|(_, column)| &column[training.clone()]).collect::<Vec<_>>(), 5.0);
        (start.elapsed(), kept.len())
    });
    rounds.sort();
    let (time, kept) = rounds[ROUNDS / 2];
    println!("{}", serde_json::json!({ "seconds": time.as_secs_f64(), "kept": kept }));
    Ok(())
}

//! Times an RBF support vector machine on seeded binary rows: `cargo bench --bench svm -- [CASE...]`.
//! `peers/svm.py` makes the same rows, and the mean size of the decision values shows that both solved the same problem.

use std::error::Error;
use std::time::Instant;

use ablate::models::linear::SparseRows;
use ablate::models::svm::{Kernel, Svc};
use ablate::random::Random;

const SCORED: usize = 10_000;
const ROUNDS: usize = 3;

struct Case {
    name: &'static str,
    rows: usize,
    columns: usize,
    /// How many columns each row draws, repeats included.
    draws: usize,
    /// A column is `columns × u^skew` for a uniform `u`, so that above 1 the first few are common, as words are.
    skew: i32,
}

const CASES: [Case; 4] = [
    Case { name: "headlines", rows: 20_000, columns: 800, draws: 8, skew: 3 },
    Case { name: "rare_terms", rows: 20_000, columns: 800, draws: 2, skew: 1 },
    Case { name: "articles", rows: 6_000, columns: 800, draws: 120, skew: 2 },
    Case { name: "wide", rows: 10_000, columns: 5_000, draws: 25, skew: 1 },
];

impl Case {
    /// Even columns speak for the positive class and odd ones against it, through much noise.
    fn sample(&self, count: usize, random: &mut Random) -> (SparseRows, Vec<bool>) {
        let (mut rows, mut positive) = (SparseRows::new(self.columns), Vec::new());
        for _ in 0..count {
            let mut draw = || (self.columns as f64 * random.uniform().powi(self.skew)) as u32;
            let row: std::collections::BTreeSet<u32> = (0..self.draws).map(|_| draw()).collect();
            let lean: f64 = row.iter().map(|column| if column % 2 == 0 { 1.0 } else { -1.0 }).sum();
            positive.push(random.uniform() < 0.5 + 0.15 * lean / (self.draws as f64).sqrt());
            rows.push(row.into_iter().map(|column| (column, 1.0)));
        }
        (rows, positive)
    }
}

fn least_seconds<T, E>(work: impl Fn() -> Result<T, E>) -> Result<(f64, T), E> {
    let timed = |_| {
        let start = Instant::now();
        work().map(|result| (start.elapsed().as_secs_f64(), result))
    };
    let runs = (0..ROUNDS).map(timed).collect::<Result<Vec<_>, E>>()?;
    Ok(runs.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).expect("there is a round"))
}

fn main() -> Result<(), Box<dyn Error>> {
    let wanted: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    for case in CASES.iter().filter(|case| wanted.is_empty() || wanted.iter().any(|name| name == case.name)) {
        let mut random = Random::new(0);
        let ((rows, positive), (unseen, _)) = (case.sample(case.rows, &mut random), case.sample(SCORED, &mut random));
        let svc = Svc::new(Kernel::Rbf { gamma: 1.0 / case.draws as f64 }, 1.0);
        let (fit_s, machine) = least_seconds(|| svc.fit(&rows, &positive))?;
        let (score_s, decisions) = least_seconds(|| machine.decisions(&unseen))?;
        let line = serde_json::json!({
            "case": case.name, "rows": case.rows, "columns": case.columns, "draws": case.draws, "skew": case.skew,
            "fit_s": fit_s, "score_s": score_s,
            "mean_size": decisions.iter().map(|decision| decision.abs()).sum::<f64>() / SCORED as f64,
        });
        println!("{line}");
    }
    Ok(())
}

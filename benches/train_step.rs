//! Times one optimiser step of each network through `Model::fit`, and prints a JSON line for each.
//!
//! `cargo bench --bench train_step` runs the standard cases. After `--`, `MODEL LOOKBACK [WIDTH HEADS BATCH]` runs one.
//! `--seconds=S` sets the time for each, and `--instructions=NAME` picks the kernels for `avx2` or `portable`.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Instant;

use ablate::error::{Error, Result};
use ablate::models::Model;
use ablate::models::net::{Network, Node, Training, with_instructions};
use ablate::random::Random;
use ablate::samples::{Examples, Input, Inputs, Labels, Lexicon};
use ablate::{Host, Script};
use serde_json::json;

const STANDARD: [(&str, usize); 7] =
    [("tegru", 20), ("tegru", 200), ("lstm", 30), ("han", 10), ("earnings", 30), ("cstock", 50), ("text_cnn", 30)];
/// Each model as a script has it.
const NETWORKS: [(&str, &str); 8] = [
    ("tegru", "models::tegru(sizes)"),
    ("informer", "models::informer(sizes)"),
    ("fedformer", "models::fedformer(sizes)"),
    ("lstm", r#"input("window").lstm(width, #{ layers: 2, dropout: 0.5 }).last().dense(3)"#),
    (
        "earnings",
        r#"input("window").dense(width).positions("sinusoidal")
            .encoder(#{ heads: sizes.heads, layers: 2, dropout: 0.5 }).mean().dense(3)"#,
    ),
    ("han", r#"han::network("full", #{ width: 2 * width, frozen: true, units: width })"#),
    ("cstock", r#"cstock::network("full", #{ units: width, width: width, filters: width })"#),
    ("text_cnn", "models::text_cnn(#{ width: width, filters: 2 * width })"),
];
const VOCABULARY: usize = 20_000;

struct Case {
    model: String,
    lookback: usize,
    width: usize,
    heads: usize,
    batch: usize,
}

/// Overlapping windows of a random table.
struct Windows {
    table: Vec<f32>,
    shape: [usize; 2],
}

impl Input for Windows {
    fn shape(&self) -> Vec<usize> {
        self.shape.to_vec()
    }

    fn gather(&self, samples: &[u32], batch: &mut [f32]) {
        for (window, &sample) in batch.chunks_exact_mut(self.shape[0] * self.shape[1]).zip(samples) {
            window.copy_from_slice(&self.table[sample as usize * self.shape[1]..][..window.len()]);
        }
    }
}

/// Random word ids, without padding.
struct Words {
    ids: Vec<f32>,
    shape: Vec<usize>,
    vocabulary: usize,
}

impl Words {
    fn input(samples: usize, shape: &[usize], vocabulary: usize, random: &mut Random) -> Arc<dyn Input> {
        let ids = (0..samples * shape.iter().product::<usize>()).map(|_| (1 + random.below(vocabulary - 1)) as f32);
        Arc::new(Self { ids: ids.collect(), shape: shape.to_vec(), vocabulary })
    }
}

impl Input for Words {
    fn shape(&self) -> Vec<usize> {
        self.shape.clone()
    }

    fn gather(&self, samples: &[u32], batch: &mut [f32]) {
        for (ids, &sample) in batch.chunks_exact_mut(self.shape.iter().product()).zip(samples) {
            ids.copy_from_slice(&self.ids[sample as usize * ids.len()..][..ids.len()]);
        }
    }

    fn lexicon(&self) -> Option<Lexicon> {
        Some(Lexicon { ids: self.vocabulary, ..Lexicon::default() })
    }
}

impl Case {
    fn new(model: &str, sizes: &[usize]) -> Self {
        let size = |place: usize, default| sizes.get(place).copied().unwrap_or(default);
        let batch = match model {
            "lstm" | "earnings" => size(3, 8),
            "han" | "text_cnn" => size(3, 64),
            _ => size(3, 32),
        };
        Self { model: model.to_owned(), lookback: size(0, 20), width: size(1, 64), heads: size(2, 4), batch }
    }

    fn network(&self, host: &Host) -> Result<Node> {
        let found = NETWORKS.iter().find(|(name, _)| *name == self.model);
        let (_, network) = found.ok_or_else(|| Error::unknown("model", &self.model, NETWORKS.map(|(name, _)| name)))?;
        let Self { width, heads, .. } = self;
        let text = format!(
            r#"import "std/models" as models; import "std/han" as han; import "std/cstock" as cstock;
            let width = {width}; let sizes = #{{ width: width, heads: {heads}, ffn: 4 * width }}; {network}"#
        );
        host.network(&Script::from_text(&self.model, &text))
    }

    fn examples(&self) -> Examples {
        let (mut random, count) = (Random::new(0), 32 * self.batch);
        let mut normal = |len: usize| (0..len).map(|_| random.normal() as f32).collect::<Vec<_>>();
        let classes =
            |kinds| Labels::Classes { ids: (0..count as u32).map(|n| n % kinds).collect(), count: kinds as usize };
        let (columns, labels) = match self.model.as_str() {
            "lstm" | "han" | "earnings" => (21, classes(3)),
            "cstock" | "text_cnn" => (5, classes(2)),
            // The reference for Informer and FEDformer reads one column.
            model => (
                if model == "tegru" { 15 } else { 1 },
                Labels::Values { values: normal(count), unchanged: vec![0.0; count] },
            ),
        };
        let windows = Windows { table: normal((count + self.lookback) * columns), shape: [self.lookback, columns] };
        let mut words = |shape: &[usize], vocabulary| Words::input(count, shape, vocabulary, &mut random);
        let inputs = match self.model.as_str() {
            "han" => vec![("news", words(&[self.lookback, 5, 30], VOCABULARY))],
            "text_cnn" => vec![("words", words(&[self.lookback], VOCABULARY))],
            "cstock" => vec![
                ("window", Arc::new(windows) as Arc<dyn Input>),
                ("keywords", words(&[self.lookback, 10], VOCABULARY)),
                ("stock", words(&[1], 300)),
            ],
            _ => vec![("window", Arc::new(windows) as Arc<dyn Input>)],
        };
        let inputs = Inputs(inputs.into_iter().map(|(name, input)| (name.to_owned(), input)).collect());
        Examples { inputs, labels, train: (0..count as u32).collect(), validation: Vec::new() }
    }

    /// The median time between two reports of progress, which come once a step.
    fn step_seconds(&self, network: &Node, steps: usize) -> Result<f64> {
        let training = Training { epochs: 1, steps: Some(steps), batch: self.batch, ..Training::default() };
        let reports = RefCell::new(Vec::with_capacity(steps));
        let progress = |_| reports.borrow_mut().push(Instant::now());
        Network::new(network.clone(), training)?.fit(&self.examples(), &Random::new(0), &progress)?;
        let mut times: Vec<_> = reports.borrow().windows(2).map(|pair| pair[1] - pair[0]).collect();
        times.sort();
        Ok(times[times.len() / 2].as_secs_f64())
    }
}

fn main() -> std::result::Result<(), Box<dyn std::error::Error>> {
    let (options, arguments): (Vec<_>, Vec<_>) = std::env::args().skip(1).partition(|word| word.starts_with("--"));
    let option = |name: &str| options.iter().find_map(|option| option.strip_prefix(name));
    let seconds: f64 = option("--seconds=").unwrap_or("3").parse()?;
    let cases = match arguments.split_first() {
        Some((model, sizes)) => {
            vec![Case::new(model, &sizes.iter().map(|size| size.parse()).collect::<Result<Vec<_>, _>>()?)]
        }
        None => STANDARD.map(|(model, lookback)| Case::new(model, &[lookback])).into(),
    };
    let store = tempfile::tempdir()?;
    let host = Host::new(store.path())?;
    for case in cases {
        let network = case.network(&host)?;
        let time = || case.step_seconds(&network, ((seconds / case.step_seconds(&network, 3)?) as usize).max(4));
        let step = option("--instructions=").map_or_else(time, |name| with_instructions(name, time)?)?;
        let step_ms = (step * 1e6).round() / 1e3;
        println!("{}", json!({ "model": case.model, "lookback": case.lookback, "step_ms": step_ms }));
    }
    Ok(())
}

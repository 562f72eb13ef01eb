//! Headlines classified a second on one thread, tokenising included:
//! `cargo bench --bench encoder_scoring -- HEADLINES MODEL`. The file has a headline on each line.
//! peers/encoder_scoring.py does the same with ONNX Runtime.

use std::error::Error;
use std::path::Path;
use std::time::Instant;

use ablate::models::encoder::Encoder;
use ablate::models::hub::resolve;
use ablate::store::Store;

const ROUNDS: usize = 3;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let [headlines, model] = &arguments[..] else {
        eprintln!("skipped: encoder_scoring needs a file of headlines and a model");
        return Ok(());
    };
    let file = std::fs::read_to_string(headlines)?;
    let texts: Vec<&str> = file.lines().collect();
    let store = Store::open(Path::new(env!("CARGO_TARGET_TMPDIR")).join("downloads"))?;
    let pretrained = resolve(model, &store, &|_, _| ())?;
    let start = Instant::now();
    let encoder = Encoder::load(&pretrained, &store)?;
    let load_s = start.elapsed().as_secs_f64();

    let mut best = f64::INFINITY;
    for _ in 0..ROUNDS {
        let start = Instant::now();
        std::hint::black_box(encoder.classify(&texts)?);
        best = best.min(start.elapsed().as_secs_f64());
    }
    let tokens: usize = encoder.token_ids(&texts)?.iter().map(Vec::len).sum();
    let rate = texts.len() as f64 / best;
    println!("{}", serde_json::json!({ "headlines_per_s": rate, "tokens": tokens, "load_s": load_s }));
    Ok(())
}

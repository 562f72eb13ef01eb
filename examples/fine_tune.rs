//! Fine-tunes an encoder on the `train` rows of a Parquet file, and prints its accuracy on the `test` rows:
//!
//! `cargo run --release --example fine_tune -- MODEL FILE ['{"epochs": 2, "layers": 3}']`
//!
//! The file has the columns `text`, `label` and `split`. Downloads are kept in `.ablate-store`.

use std::collections::BTreeSet;
use std::error::Error;
use std::fs::File;

use ablate::models::encoder::{Encoder, FineTuning};
use ablate::models::hub::resolve;
use ablate::random::Random;
use ablate::store::Store;
use ablate::text::clean;
use arrow::array::AsArray;
use arrow::compute::cast;
use arrow::datatypes::DataType;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// The cleaned texts of one split, and their labels.
fn read(path: &str, split: &str) -> Result<(Vec<String>, Vec<String>)> {
    let mut rows = Vec::new();
    for batch in ParquetRecordBatchReaderBuilder::try_new(File::open(path)?)?.build()? {
        let batch = batch?;
        let column = |name: &str| -> Result<_> {
            let column = batch.column_by_name(name).ok_or(format!("{path} has no column `{name}`"))?;
            Ok(cast(column, &DataType::Utf8)?.as_string::<i32>().clone())
        };
        for ((text, label), part) in column("text")?.iter().zip(&column("label")?).zip(&column("split")?) {
            if let (Some(text), Some(label), true) = (text, label, part == Some(split)) {
                rows.push((clean(text), label.to_owned()));
            }
        }
    }
    Ok(rows.into_iter().unzip())
}

fn borrowed(texts: &[String]) -> Vec<&str> {
    texts.iter().map(String::as_str).collect()
}

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [model, path, rest @ ..] = &arguments[..] else { return Err("usage: fine_tune MODEL FILE [OPTIONS]".into()) };
    let options: FineTuning = serde_json::from_str(rest.first().map_or("{}", String::as_str))?;
    let ((texts, names), (test_texts, test_names)) = (read(path, "train")?, read(path, "test")?);
    let classes: Vec<String> = names.iter().cloned().collect::<BTreeSet<_>>().into_iter().collect();
    let labels: Vec<u32> = names.iter().map(|name| classes.partition_point(|class| class < name) as u32).collect();

    let store = Store::open(".ablate-store")?;
    let encoder = Encoder::load(&resolve(model, &store, &|_, _| ())?, &store)?;
    let progress = |step, steps| eprint!("\rstep {step} of {steps}");
    let tuned = encoder.fine_tune(&borrowed(&texts), &labels, &classes, &options, &Random::new(0), &progress)?;

    let probabilities = tuned.classify(&borrowed(&test_texts))?;
    let winner = |row: &[f32]| (0..row.len()).max_by(|&a, &b| row[a].total_cmp(&row[b])).map(|class| &classes[class]);
    let right = probabilities.chunks(classes.len()).zip(&test_names).filter(|&(row, name)| winner(row) == Some(name));
    println!("\naccuracy {:.4} on {} texts", right.count() as f64 / test_names.len() as f64, test_names.len());
    Ok(())
}

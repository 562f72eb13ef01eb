//! Times a script through `Host`, on every core and an empty store:
//! `cargo bench --bench study -- SCRIPT DATASET [NAME=VALUE]...`.

use std::error::Error;
use std::time::Instant;

use ablate::{Dataset, Host, Inputs, Script};

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let [script, dataset, settings @ ..] = &arguments[..] else {
        eprintln!("skipped: study needs a script and a dataset");
        return Ok(());
    };
    let settings = settings.iter().map(|setting| setting.split_once('=').ok_or("a setting is NAME=VALUE"));
    let settings =
        settings.map(|pair| pair.map(|(name, value)| (name.into(), value.into()))).collect::<Result<_, _>>()?;
    let (folder, start) = (tempfile::tempdir()?, Instant::now());
    let inputs = Inputs { data: Some(Dataset::open(dataset)?), settings, out: Some(folder.path().join("out")) };
    if !Host::new(folder.path().join("store"))?.run(&Script::from_file(script)?, inputs)?.is_complete() {
        return Err("some trials failed".into());
    }
    println!("{}", serde_json::json!({ "seconds": start.elapsed().as_secs_f64() }));
    Ok(())
}

//! Times cleaning, 48 monthly refits and scoring: `cargo bench --bench light_student -- FILE`.
//! Each line of the file is a class number, a tab and a headline.

use std::error::Error;
use std::time::Instant;

use ablate::models::ngrams::LightLearner;
use ablate::text::clean;

const MONTHS: usize = 48;

fn main() -> Result<(), Box<dyn Error>> {
    let Some(path) = std::env::args().skip(1).find(|argument| argument != "--bench") else {
        eprintln!("skipped: light_student needs a file of labelled headlines");
        return Ok(());
    };
    let file = std::fs::read_to_string(path)?;
    let (labels, titles): (Vec<&str>, Vec<&str>) = file.lines().filter_map(|line| line.split_once('\t')).unzip();
    let labels: Vec<u32> = labels.into_iter().map(str::parse).collect::<Result<_, _>>()?;
    let classes = *labels.iter().max().ok_or("the file has no labelled headlines")? as usize + 1;
    let rate = |start: Instant| (titles.len() as f64 / start.elapsed().as_secs_f64()).round();

    let start = Instant::now();
    let cleaned: Vec<String> = titles.iter().map(|title| clean(title)).collect();
    let cleaned_per_s = rate(start);
    let texts: Vec<&str> = cleaned.iter().map(String::as_str).collect();

    let start = Instant::now();
    let (mut learner, mut model, month) = (LightLearner::new(classes), None, texts.len().div_ceil(MONTHS));
    for (texts, labels) in texts.chunks(month).zip(labels.chunks(month)) {
        learner.add(texts, labels)?;
        model = Some(learner.fit()?);
    }
    let refits_s = start.elapsed().as_secs_f64();

    let start = Instant::now();
    std::hint::black_box(model.map(|model| model.probabilities(&texts)));
    let scored_per_s = rate(start);
    println!(
        "{}",
        serde_json::json!({ "cleaned_per_s": cleaned_per_s, "refits_s": refits_s, "scored_per_s": scored_per_s })
    );
    Ok(())
}

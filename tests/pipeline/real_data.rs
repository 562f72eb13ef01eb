//! The bundled experiments on real data, shortened.

use ablate::study::{Results, Status};
use ablate::table::Note;

use super::*;

fn shared(path: &str) -> String {
    repository("../shared/data").join(path).display().to_string()
}

pub fn on_real(set: &str) -> Lab {
    let mut lab = Lab::new();
    lab.inputs.data = Some(Dataset::open(shared(set)).unwrap());
    lab
}

fn scenarios(results: &Results) -> String {
    results.study.factors[1].levels.iter().map(ToString::to_string).collect::<Vec<_>>().join(" ")
}

/// The median of each trial's MAPE over that of no change.
fn against_no_change(results: &Results) -> f64 {
    let ratio = |row: &ablate::study::Row| match &row.status {
        Status::Done { metrics, baselines, .. } => metrics[0] / baselines[0].1[0],
        _ => panic!("a trial failed: {:?}", results.failures().next().map(|(_, cause)| cause)),
    };
    let mut ratios: Vec<f64> = results.rows.iter().map(ratio).collect();
    ratios.sort_by(f64::total_cmp);
    ratios[ratios.len() / 2]
}

fn counted(results: &Results, part: &str) -> Option<usize> {
    results.notes().into_iter().find_map(|note| match note {
        Note::Count { reason, rows, .. } if reason.contains(part) => Some(*rows),
        _ => None,
    })
}

#[test]
#[ignore = "needs ../shared/data"]
fn tegru_runs_the_price_scenarios_on_all_of_idx_and_says_why_not_the_others() {
    let lab = on_real("idx").set("seeds", "1").set("epochs", "8").set("folds", "1");
    let results = &lab.run_file("experiments/tegru.rhai").studies[0];
    assert_holds(&lab.printed()[0], "has news on under 5% of its days; the news covers");
    assert_eq!((scenarios(results).as_str(), results.rows.len()), ("UNI OTI ETI", 24));
    // Far below 1 would be a leak.
    assert!((0.97..1.04).contains(&against_no_change(results)), "{}", against_no_change(results));
}

#[test]
#[ignore = "needs ../shared/data"]
fn tegru_runs_all_scenarios_and_rivals_on_idx_where_the_news_is() {
    let lab = on_real("idx").set("from", "2024-01-01").set("until", "2025-03-31").set("seeds", "1").set("epochs", "3");
    let results = &lab
        .set("symbol", "BBCA")
        .set("folds", "1")
        .set("model", "tegru,transformer,informer,fedformer")
        .run_file("experiments/tegru.rhai")
        .studies[0];
    assert_eq!((scenarios(results).as_str(), results.rows.len()), ("UNI OTI ETI CAS ETS", 20));
    assert!(against_no_change(results) > 0.9);
}

#[test]
#[ignore = "needs ../shared/data"]
fn tegru_runs_on_us_with_labelled_files() {
    let lab = on_real("us")
        .set("labels", &shared("sentiment/sentfin.parquet"))
        .set("aspects", &shared("sentiment/aspects.parquet"));
    let results =
        &lab.set("symbol", "AMZN,JPM").set("seeds", "1").set("epochs", "8").run_file("experiments/tegru.rhai").studies
            [0];
    assert_eq!(scenarios(results), "UNI OTI ETI CAS ETS");
    assert!((0.97..1.06).contains(&against_no_change(results)), "{}", against_no_change(results));
    // By pandas: duplicated() on the symbol, the trimmed title and the New York date, with a UTC midnight as its own date.
    assert_eq!(counted(results, "same symbol, day and title"), Some(151_163));
}

#[test]
#[ignore = "needs ../shared/data"]
fn the_known_faults_of_cn_are_counted() {
    let script = format!(
        r#"study("s").seeds(1).trial(|v| dataset().prices.only("600019.SS").windows("close", 1).target(traded_return()).fit({TINY})).run();"#
    );
    let results = &on_real("cn").run(&script).unwrap().studies[0];
    assert_eq!(
        [counted(results, "outside the bar's own high and low"), counted(results, "no volume")],
        [Some(109), Some(1852)]
    );
}

#[test]
#[ignore = "downloads DistilBERT"]
fn a_pretrained_teacher_and_student_run_on_three_months_of_500_headlines() {
    let mut lab = Lab::new();
    lab.host = Host::new(Path::new(env!("CARGO_TARGET_TMPDIR")).join("downloads")).unwrap();
    lab.inputs.out = Some(lab.folder.path().to_owned());
    lab.run(
        r#"let model = pretrained("distilbert/distilbert-base-uncased-finetuned-sst-2-english");
        let news = simulate(#{ symbols: 12, days: 63 }).news.clean_text();
        news.filter(col("label") != "neutral").classify(model, #{ per_day: 2 })
            .group([], #{ accuracy: (col("label") == col("polarity")).mean() }).write("teacher.parquet");
        news.learn("label", #{ student: model, tuning: #{ layers: 1, epochs: 2, learning_rate: 5e-4 } }).figures().write("student.parquet");"#,
    )
    .unwrap();
    let read = |name: &str, column: &str| {
        let table = (ablate::table::Source::parquet(name, &lab.folder.path().join(name)).unwrap().load)().unwrap();
        ablate::table::column::numbers(&table, column).unwrap()
    };
    assert!(read("teacher.parquet", "accuracy")[0] > 0.7, "chance is a half");
    assert!(read("student.parquet", "texts").iter().all(|texts| (430.0..600.0).contains(texts)));
    assert!(read("student.parquet", "accuracy")[2] > 0.6, "chance is a third");
}

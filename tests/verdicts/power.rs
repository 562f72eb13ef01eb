use ablate::Script;
use ablate::study::{PowerCurve, PowerOptions};

use super::studies::{build_lab, build_script};
use crate::pipeline::*;
use crate::trust::Desk;

fn measure(lab: &Lab, script: &str, strengths: &[f64], replicates: usize) -> PowerCurve {
    let options = PowerOptions { strengths: strengths.to_vec(), replicates };
    let curves = lab.host.measure_power(&Script::from_text("test.rhai", script), lab.inputs.clone(), &options);
    curves.unwrap_or_else(|error| panic!("{}", ablate::render(&error))).remove(0)
}

#[test]
fn a_planted_column_replaces_the_real_signal_by_one_of_its_own_strength() {
    let curve = measure(&build_lab(), &build_script("signal", ""), &[0.0, 0.2], 10);
    assert_eq!(curve.location, "column `signal`");
    let [none, strong] = curve.points[..] else { panic!("{curve:?}") };
    assert!(none.share_better <= 0.2 && none.share_more <= 0.2, "{none:?}");
    // The gain in IC is the planted correlation, less what the reference has by chance.
    assert!(strong.share_better == 1.0 && (strong.mean_difference - 0.2).abs() < 0.05, "{strong:?}");
}

#[test]
fn the_default_strengths_end_at_the_first_that_is_always_found() {
    let lab = build_lab();
    let curve = measure(&lab, &build_script("signal", ""), &[], 4);
    let (last, earlier) = curve.points.split_last().unwrap();
    // There are 3,588 test samples, and 1 / √3588 is 0.017.
    assert_eq!((earlier[0].strength, earlier[1].strength, last.share_better), (0.0, 0.02, 1.0));
    assert!(earlier.iter().all(|point| point.share_better < 1.0));
    // Only the reference's five folds stay in the store.
    assert_eq!(std::fs::read_dir(lab.folder.path().join("store/trials")).unwrap().count(), 5);
}

#[test]
fn a_word_is_planted_in_an_input_of_headlines() {
    let script = r#"let data = simulate(#{ effect: 0.0, symbols: 8, days: 300 });
        let samples = data.prices.headlines(data.news.clean_text().segment(), #{ days: 1 }).target(traded_return().classes(2));
        study("s").vary("arm", ["words"]).seeds(1)
            .trial(|v| samples.split(holdout(0.5, 0.1))
                .fit(input("news").embedding(4).mean().mean().mean().dense(2), #{ epochs: 8, learning_rate: 0.03 }))
            .compare("arm", "words", "majority").run();"#;
    let curve = measure(&Lab::new(), script, &[0.0, 0.7], 2);
    assert_eq!(curve.location, "a word of input `news`");
    assert_eq!([curve.points[0].share_better, curve.points[1].share_better], [0.0, 1.0]);
}

#[test]
fn the_command_writes_a_table_and_a_plot() {
    let desk = Desk::new();
    let script = build_script("open", "").replace("noise", "close").replace(".compare", r#".metric("rmse").compare"#);
    desk.write("study.rhai", &script);
    let printed = desk.ablate("power study.rhai --data data --out out --strengths 0.9 --replicates 2", 0);
    assert_holds(&printed, "extended vs base has 80% power from a strength of 0.9 by rmse");
    assert_holds(&desk.read("out/power.csv"), "s,extended vs base,rmse,0.9,2,");
    assert_holds(&desk.read("out/power.html"), "<svg");
    assert_holds(&desk.ablate("power study.rhai --data data --strengths 2", 2), "from 0 to 1, not 2");
    desk.write("plain.rhai", "dataset().prices;");
    assert_holds(&desk.ablate("power plain.rhai", 2), "the script has no comparison");
}

#[test]
fn a_finding_without_a_signal_is_not_reported_as_power() {
    let build_point = |strength| ablate::study::PowerPoint { strength, share_better: 1.0, ..Default::default() };
    let curve = ablate::study::PowerCurve {
        title: "s".to_owned(),
        comparison: "a vs no_change".to_owned(),
        metric: "mape",
        location: "column `x`".to_owned(),
        points: [0.0, 0.01].map(build_point).into(),
    };
    assert_holds(&ablate::report::power_text(&[curve]), "(it wins without a signal) by mape");
}

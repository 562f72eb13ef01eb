//! Keywords, the stock as a topic, and the CStock study.

use ablate::eval::Verdict;
use ablate::market::Simulation;
use ablate::models::Model;
use ablate::models::net::{Network, Node, Training, layers};
use ablate::samples::{Fold, Holdout, Samples, Split, input_kinds};
use ablate::table::{Note, Plan};
use ablate::text::{CleanText, Segment};
use safetensors::SafeTensors;
use serde_json::json;

use super::headlines::{DAYS, HOUR, Story, at_close, close, lab, news, routine};
use super::*;

/// Training takes the first 42 days. Sample `n` is day `n` of stock A, and the next stock's follow.
fn fold(lab: &Lab, kind: &str, options: Value) -> Result<Fold> {
    let data = lab.inputs.data.as_ref().unwrap();
    let words = Plan::of(Segment {}, &[&Plan::of(CleanText { columns: Vec::new() }, &[&data.table("news")?])?])?;
    let tables = if kind == "keywords" { vec![words] } else { Vec::new() };
    let samples = Samples::new(data.table("prices")?, None)?.with_input(input_kinds().build(kind, options)?, tables)?;
    samples.with_target(at_close())?.with_split(Split::Holdout(Holdout::default()))?.fold(&lab.host.evaluator(), 0)
}

/// What a sample's ids stand for, in rows of the input's last size and without padding.
fn spelled(fold: &Fold, name: &str, sample: u32) -> Vec<Vec<String>> {
    let (input, words) = (&fold.examples.inputs.0[name], fold.fitted.vocabularies[name].words());
    let mut ids = vec![f32::NAN; input.shape().iter().product()];
    input.gather(&[sample], &mut ids);
    let row = |ids: &[f32]| ids.iter().filter(|&&id| id != 0.0).map(|&id| words[id as usize - 2].clone()).collect();
    ids.chunks(*input.shape().last().unwrap()).map(row).collect()
}

fn reference() -> (Value, Vec<Story>) {
    let expected: Value = serde_json::from_str(include_str!("../reference/keywords.json")).unwrap();
    let days: Vec<Vec<String>> = serde_json::from_value(expected["headlines"].clone()).unwrap();
    let of_day =
        |(day, titles): (usize, Vec<String>)| titles.into_iter().map(move |title| ("A", close(day) - 5 * HOUR, title));
    (expected, days.into_iter().enumerate().flat_map(of_day).collect())
}

#[test]
fn keywords_and_their_weights_are_those_of_scikit_learn_fitted_on_the_training_days() {
    let (expected, stories) = reference();
    let fold = fold(&lab(&stories), "keywords", json!({ "days": 3, "per_day": 4, "min_count": 3 })).unwrap();
    let words = fold.fitted.vocabularies["keywords"].words();
    assert_eq!(words.len(), expected["idf"].as_object().unwrap().len());
    let rarities: Vec<_> = words.iter().map(|word| expected["idf"][word].as_f64()).collect();
    assert_close(&fold.fitted.states["keywords"], &rarities, "inverse document frequencies");

    // Two empty days stand before the first.
    let days = [&[json!([]), json!([])], &expected["keywords"].as_array().unwrap()[..]].concat();
    for day in 0..DAYS {
        assert_eq!(json!(spelled(&fold, "keywords", day as u32)), json!(days[day..day + 3]), "day {day}");
    }
    assert!(spelled(&fold, "keywords", DAYS as u32 + 50).concat().is_empty(), "stock B has no news");
}

#[test]
fn later_headlines_change_neither_the_weights_nor_the_keywords_of_earlier_days() {
    let (options, (_, stories)) = (json!({ "days": 5, "min_count": 1 }), reference());
    let before = fold(&lab(&stories), "keywords", options.clone()).unwrap();
    let late =
        [("A", close(43) + 1, "bax bax bax bax bax unheard".to_owned()), ("B", close(41) + 1, "cex new".to_owned())];
    let after = fold(&lab(&[&stories[..], &late].concat()), "keywords", options).unwrap();
    assert_eq!(json!(before.fitted), json!(after.fitted));
    for day in 0..=43 {
        assert_eq!(spelled(&before, "keywords", day), spelled(&after, "keywords", day), "day {day}");
    }
    assert_eq!(spelled(&after, "keywords", 44)[4][0], "bax", "a headline just after the close is the next day's");
}

#[test]
fn a_trial_without_any_keyword_says_so_and_bad_options_are_refused() {
    let lab = lab(&routine());
    let failure = fold(&lab, "keywords", json!({ "min_count": 43 })).err().unwrap();
    assert_holds(&failure.to_string(), "no keywords are left for `keywords`: no word is in the news of 43 or more");
    let words = "data.news.clean_text().segment()";
    let samples = format!("data.prices.keywords({words}).stock_id().target(close_return())");
    for (code, message) in [
        ("data.prices.keywords()".to_owned(), "keywords needs a table of news"),
        (format!("data.prices.stock_id({words})"), "stock_id takes 0 table(s), and got 1"),
        (format!("data.prices.keywords({words}, 50, 0)"), "`per_day` must be from 1 to 100, got 0"),
        (format!(r#"{samples}.fit(input("keywords").embedding(4).relu().weighted_sum())"#), "needs word vectors"),
        (
            format!(r#"{samples}.fit(input("keywords").embedding(4).mean().lstm(input("stock").embedding(2), 3))"#),
            "the topic must be one vector, but has shape [1, 2]",
        ),
    ] {
        assert_holds(&lab.refusal(&code), message);
    }
}

#[test]
fn a_stock_that_training_never_saw_gets_the_ids_of_all_the_others_and_a_remark() {
    let early = (0..DAYS).flat_map(|day| [("A", day), ("B", day)]);
    let rows: Vec<_> =
        early.chain((50..DAYS).map(|day| ("C", day))).map(|(s, day)| (s, day, 9.0 + day as f64)).collect();
    let fold = fold(&Lab::on([("prices", bars(&rows)), ("news", news(&routine()))]), "stock_id", Value::Null).unwrap();
    assert_eq!(spelled(&fold, "stock", DAYS as u32 + 55), [["B"]]);
    assert_eq!(spelled(&fold, "stock", 2 * DAYS as u32 + 5), [["A", "B"]]);
    let remark = "Stocks without training samples get the mean `stock` vector of the others: C.";
    assert!(fold.notes.contains(&Note::Remark(remark.to_owned()).into()));
}

fn metadata(file: &[u8], key: &str) -> Value {
    serde_json::from_str(&SafeTensors::read_metadata(file).unwrap().1.metadata().as_ref().unwrap()[key]).unwrap()
}

/// The description of a graph as the fixtures of PyTorch's results list it.
fn graph(nodes: &Value) -> Value {
    let mut built: Vec<Node> = Vec::new();
    for node in nodes.as_array().unwrap() {
        let places = serde_json::from_value(node[2].clone()).unwrap_or(vec![built.len().saturating_sub(1)]);
        built.push(match node[0].as_str().unwrap() {
            "input" => Node::input(node[1].as_str().unwrap(), None),
            name => {
                let inputs = places.iter().map(|&place| built[place].clone()).collect();
                Node::apply(layers().build(name, node[1].clone()).unwrap(), inputs, None).unwrap()
            }
        });
    }
    Network::new(built.pop().unwrap(), Training::default()).unwrap().describe()["nodes"].take()
}

#[test]
fn the_standard_networks_are_the_graphs_that_are_checked_against_pytorch() {
    let script = r#"
        import "std/cstock" as cstock;
        import "std/models" as models;
        let data = dataset();
        let news = data.news.clean_text().segment();
        study("Graphs").vary("arm", cstock::arms()).seeds(1)
            .trial(|v| cstock::samples(v.arm, data.prices, news, #{ days: 6 }).target(close_return().classes([0.0])).split(holdout())
                .fit(cstock::network(v.arm, #{ units: 5, width: 19, topic: 3, filters: 4 }), #{ epochs: 1 }))
            .run();
    "#;
    let cases = metadata(include_bytes!("../reference/cstock.safetensors"), "cases");
    let lab = lab(&routine());
    let results = &lab.run(script).unwrap().studies[0];
    assert_eq!(results.rows.len(), 3);
    for row in &results.rows {
        let saved = metadata(&results.model(row.id).unwrap(), "ablate");
        assert_eq!(saved["model"]["nodes"], graph(&cases[row.levels[0].to_string()]["nodes"]));
    }
}

#[test]
fn cstock_finds_a_planted_effect_of_keywords_and_none_where_there_is_none() {
    let script = r#"
        import "std/cstock" as cstock;
        let data = dataset();
        let news = data.news.clean_text().segment();
        study("Planted").vary("arm", ["full", "no_text"]).seeds(3).metric("accuracy")
            .trial(|v| cstock::samples(v.arm, data.prices, news, #{ days: 2 }).target(close_return().classes([0.0]))
                .fit(cstock::network(v.arm, #{ units: 16, width: 16, topic: 2, filters: 16 }),
                    #{ epochs: 8, learning_rate: 0.005 }))
            .compare("arm", "full", "no_text")
            .compare("arm", "full", "majority")
            .run();
    "#;
    for effect in [0.9, 0.0] {
        let mut lab = Lab::new();
        let market = Simulation { symbols: 10, days: 500, headlines: 1.0, effect, ..Simulation::default() };
        lab.inputs.data = Some(Dataset::simulated(&market).unwrap());
        let results = &lab.run(script).unwrap().studies[0];
        assert_eq!(results.verdicts.len(), 2);
        for judgement in results.verdicts.iter().map(|verdict| &verdict.judgement) {
            assert_eq!(judgement.verdict == Verdict::Better, effect > 0.0, "{effect}: {judgement:?}");
        }
    }
}

#[test]
fn the_cstock_experiment_tests_on_the_last_hundred_days_and_trades_three_arms() {
    let lab = Lab::new().set("stocks", "3").set("seeds", "1").set("epochs", "1").set("steps", "2").set("days", "2");
    let run = lab.set("folds", "1").run_file("experiments/cstock.rhai");
    let results = &run.studies[0];
    assert!(run.is_complete());
    assert_eq!((results.reviews[0].entries.len(), results.verdicts.len()), (3, 6));
    // A traded return needs two more opens, so the last two days of the test have no outcome.
    assert_eq!(results.rows[0].done().unwrap().record.periods[2].samples, 3 * 98);
    assert_eq!(results.rows[0].done().unwrap().forecasts.dates.len(), 3 * 100);
}

use ablate::arrow::datatypes::Schema;
use ablate::models::Model;
use ablate::registry::Named;
use ablate::table::column::{self, Type};
use ablate::table::{Context, Operation, Plan};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::*;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Scaled {
    by: f64,
}

impl Named for Scaled {
    const NAME: &'static str = "scaled";
}

impl Operation for Scaled {
    fn schema(&self, inputs: &[&Schema]) -> Result<Schema> {
        Ok(column::with_fields(inputs[0], [Type::Number.field("scaled")]))
    }

    fn compute(&self, inputs: &[RecordBatch], _: &Context<'_>) -> Result<Vec<ArrayRef>> {
        let scaled = column::numbers(&inputs[0], "close")?.iter().map(|close| close * self.by).collect();
        Ok(column::with_arrays(&inputs[0], [("scaled", from_numbers(scaled))]))
    }
}

#[test]
fn an_embedders_operation_is_called_and_checked_as_a_built_in_is() {
    let mut lab = Lab::on([("prices", bars(&[("A", 0, 1.5)]))]);
    lab.host = lab.host.with_operation::<Scaled>();
    assert_eq!(lab.eval(r#"data.prices.scaled(2).values("scaled")"#), json!([3.0]));
    assert_holds(&lab.refusal("data.prices.scaled(#{ bye: 2 })"), "did you mean `by`?");
}

#[test]
fn a_saved_model_holds_its_plan_and_gives_the_runs_own_predictions() {
    use ablate::models::net::{Network, Node, Training, layers};
    use ablate::samples::{Holdout, Learn, Samples, Split, Target};

    let lab = Lab::on([("prices", walks(&["A"], 120, 0))]);
    let script = format!(
        r#"study("s").seeds(1).trial(|v| dataset().prices.add("x", col("close").change()).windows("x", 3).target(next_close()).split(holdout()).fit({TINY})).run();"#
    );
    let results = &lab.run(&script).unwrap().studies[0];
    let bytes = results.model(results.rows[0].id).unwrap();
    let (_, header) = safetensors::SafeTensors::read_metadata(&bytes).unwrap();
    let saved: Value = serde_json::from_str(&header.metadata().as_ref().unwrap()["ablate"]).unwrap();

    let sources = lab.inputs.data.as_ref().unwrap().table("prices").unwrap().sources();
    let plan = Plan::from_json(&saved["plan"], lab.host.operations(), &sources).unwrap();
    assert_eq!((json!(plan.id()), &saved["format"]), (saved["samples"]["table"].clone(), &json!(1)));

    let window = serde_json::from_value(saved["samples"]["windows"][0].clone()).unwrap();
    let samples = Samples::new(plan, None)
        .unwrap()
        .with_window(window)
        .unwrap()
        .with_target(Target::next_close(Learn::Return))
        .unwrap()
        .with_split(Split::Holdout(Holdout::default()))
        .unwrap();
    let fold = samples.fold(&lab.host.evaluator(), 0).unwrap();
    let layer = |node, (name, options)| Node::apply(layers().build(name, options).unwrap(), vec![node], None).unwrap();
    let output = [("flatten", json!(null)), ("dense", json!(1))].into_iter().fold(Node::input("window", None), layer);
    let model = Network::new(output, Training::default())
        .unwrap()
        .load(&bytes, &samples.shapes(), ablate::samples::Task::Regression)
        .unwrap();
    let outputs = model.predict(&fold.examples.inputs, &fold.test).unwrap();
    let start = fold.outcomes[fold.test[0] as usize].start;
    let predicted = column::numbers(&results.predictions_table().unwrap(), "predicted").unwrap();
    assert_eq!(start * (1.0 + fold.fitted.target.change(outputs[0].into(), start)), predicted[0]);

    // The same plan over other data is another table.
    let other = Dataset::from_tables("XNYS".parse().unwrap(), [("prices", walks(&["B"], 7, 0))])
        .unwrap()
        .table("prices")
        .unwrap();
    let rebound = Plan::from_json(&saved["plan"], lab.host.operations(), &other.sources()).unwrap();
    assert_eq!(lab.host.evaluator().evaluate(&rebound).unwrap().table.num_rows(), 7);
}

#[test]
fn a_script_that_ends_in_a_network_hands_it_over() {
    let (lab, script) = (Lab::new(), |text| Script::from_text("net", text));
    let node = lab.host.network(&script(r#"import "std/models" as models; models::tegru()"#)).unwrap();
    let network = ablate::models::net::Network::new(node, Default::default()).unwrap();
    network.check(&[("window".to_owned(), vec![20, 5])].into(), ablate::samples::Task::Regression).unwrap();
    assert_eq!(lab.host.network(&script("1 + 1")).unwrap_err().message(), "net does not end in a network");
}

#[test]
fn a_lone_large_trial_writes_the_same_bytes_on_any_number_of_cores() {
    let script = r#"study("lone").seeds(1).trial(|v| simulate(#{ symbols: 1, days: 500 }).prices.windows("volume", 120)
        .target(next_close()).fit(input("window").dense(8).encoder().mean().dense(1), #{ epochs: 1, steps: 2 })).run();"#;
    let [one, four] = [1, 4].map(|jobs| {
        let mut lab = Lab::new();
        (lab.host, lab.inputs.out) = (lab.host.clone().with_jobs(jobs), Some(lab.folder.path().join("out")));
        assert!(lab.run(script).unwrap().is_complete());
        ["results.csv", "predictions.parquet"]
            .map(|name| std::fs::read(lab.folder.path().join("out").join(name)).unwrap())
    });
    assert!(one == four);
}

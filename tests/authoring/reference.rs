use ablate::models::hub::resolve_folder;
use ablate::registry::Registry;
use ablate::{Entry, Host, Reference};
use serde_json::{Value, json};

use super::*;
use crate::text_models::server::{Server, response};

fn reference() -> Reference {
    Lab::new().host.reference().unwrap()
}

/// A host with all that examples take from outside, and the values of their parameters.
fn equipped() -> Lab {
    let service = Server::start(|request| {
        let asked: Value = serde_json::from_slice(&request.body).unwrap();
        response(200, "", json!({ "translatedText": asked["q"] }).to_string())
    });
    let rates = table([("date", dates(&["2018-01-02"])), ("rate", numbers(&[0.02]))]);
    let model = repository("tests/reference/encoders/distilbert");
    let mut lab = Lab::new().with_file("rates", &rates).set("url", &service.url).set("model", model.to_str().unwrap());
    let vectors = lab.folder.path().join("vectors.txt");
    std::fs::write(&vectors, "profit 0.1 0.2\nloss -0.1 0.3\n").unwrap();
    lab.host = lab.host.with_table("rates", &rates).unwrap();
    lab.inputs.out = Some(lab.folder.path().join("out"));
    lab.set("vectors", vectors.to_str().unwrap())
}

/// Runs `example` in place of the entry's own, and computes what it only describes. Networks are built, and not trained.
fn run(lab: &Lab, entry: &Entry, example: &str) -> ablate::Result<()> {
    let script = entry.script();
    let (setup, trains) =
        (script.strip_suffix(&entry.example).unwrap(), !example.contains("input(") && !example.contains("::"));
    let text = format!(
        r#"{setup}let found = {{ {example} }};
        switch type_of(found) {{
            "table" => if found.rows() == 0 {{ throw "the table is empty"; }},
            "trial" if {trains} => {{ study("s").seeds(1).trial(|v| found).run(); }},
            "study" => {{ found.run(); }},
        }}"#
    );
    let (script, mut inputs) = (ablate::Script::from_text(&entry.name, &text), lab.inputs.clone());
    inputs.settings.retain(|name, _| text.contains(&format!("param(\"{name}\")")));
    inputs.out.take_if(|_| entry.name != "write");
    let run = lab.host.run(&script, inputs)?;
    let failure = run.studies.iter().find_map(|results| results.failures().next());
    failure.map_or(Ok(()), |(_, cause)| Err(ablate::Error::trial(cause)))
}

#[test]
fn every_function_has_a_text_and_an_example_that_uses_it_and_runs() {
    let (lab, mut faults) = (equipped(), Vec::new());
    for entry in reference().entries {
        let is_used = entry.example.contains(&entry.name) || entry.name == "operators";
        if entry.text.is_empty() || !is_used {
            faults.push(format!("{} lacks a text or an example; see Named::DOC", entry.signature()));
        } else if let Err(error) = run(&lab, &entry, &entry.example) {
            faults.push(ablate::render(&error));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

/// The entry's example, with an option that no function has in its last call of that function.
fn with_stray_option(entry: &Entry) -> Option<String> {
    let (example, mut depth) = (&entry.example, 1);
    let start = example.rfind(&format!("{}(", entry.name))? + entry.name.len() + 1;
    let end = start
        + example[start..].find(|letter| {
            depth += i32::from(letter == '(') - i32::from(letter == ')');
            depth == 0
        })?;
    let arguments = match example[start..end].strip_suffix(" }") {
        Some(open_map) => format!("{open_map}, stray: 1 }}"),
        None if start == end => "#{ stray: 1 }".to_owned(),
        None => format!("{}, #{{ stray: 1 }}", &example[start..end]),
    };
    Some(format!("{}{arguments}{}", &example[..start], &example[end..]))
}

fn names(entry: &Entry) -> Vec<&str> {
    entry.parameters.iter().flatten().map(|parameter| parameter.split(" = ").next().unwrap()).collect()
}

#[test]
fn each_signature_ends_in_the_options_that_its_function_takes() {
    let (lab, mut checked, mut faults) = (equipped(), 0, Vec::new());
    for entry in reference().entries.iter().filter(|entry| entry.parameters.is_some() && !entry.name.contains("::")) {
        let Some(Err(error)) = with_stray_option(entry).map(|example| run(&lab, entry, &example)) else { continue };
        let said = error.advice().filter(|_| error.message().starts_with("unknown option `stray`"));
        let Some((_, options)) = said.and_then(|hint| hint.split_once(" takes ")) else { continue };
        checked += 1;
        if options != "no options" && !names(entry).join(", ").ends_with(options) {
            faults.push(format!("{} takes {options}", entry.signature()));
        }
    }
    assert!(faults.is_empty() && checked > 70, "{checked} were checked\n{}", faults.join("\n"));
}

/// The options of a member of `registry` that is given only what it needs.
fn defaults<T: ?Sized + 'static>(registry: &Registry<T>, name: &str, stand_ins: &[Value]) -> Option<Value> {
    let (mut given, mut tries) = (json!({}), 0);
    registry.names().find(|known| *known == name)?;
    loop {
        let error = match registry.build(name, given.clone()) {
            Ok(built) => return Some(built.options),
            Err(error) => error,
        };
        tries =
            if error.message().contains("missing option") && error.message().starts_with(name) { 0 } else { tries + 1 };
        given[error.message().split('`').nth(1)?] = stand_ins.get(tries)?.clone();
    }
}

#[test]
fn the_defaults_in_signatures_are_the_real_ones() {
    use ablate::eval::{Backtest, FactorTest};
    use ablate::models::{net::Training, ridge::Ridge, trees::Trees};
    use ablate::samples::{Holdout, WalkForward, input_kinds};

    let lab = Lab::new();
    let model =
        resolve_folder(&repository("tests/reference/encoders/distilbert"), &lab.host.evaluator().store).unwrap();
    let (stand_ins, mut checked) = ([json!(1), json!("a"), json!(model)], 0);
    for entry in reference().entries {
        let real = match (entry.receivers.first().copied(), entry.name.as_str()) {
            (_, "dataset" | "simulate") => Some(json!(ablate::market::Simulation::default())),
            (_, "fit") => Some(json!(Training::default())),
            (_, "ridge") => Some(json!(Ridge::default())),
            (_, "trees") => Some(json!(Trees::default())),
            (_, "holdout") => Some(json!(Holdout::default())),
            (_, "walk_forward") => Some(json!(WalkForward::default())),
            (_, "backtest") => Some(json!({ "fee": Backtest::default().fee, "random": Backtest::default().random })),
            (_, "factor_test") => {
                Some(json!({ "layers": FactorTest::default().layers, "horizons": FactorTest::default().horizons }))
            }
            (Some("network"), name) => defaults(&ablate::models::net::layers(), name, &stand_ins),
            (Some("table"), name) => {
                defaults(&input_kinds(), name, &stand_ins).or_else(|| defaults(lab.host.operations(), name, &stand_ins))
            }
            _ => None,
        };
        for (name, stated) in entry.parameters.iter().flatten().filter_map(|parameter| parameter.split_once(" = ")) {
            // An option that is absent by default is settled later, and a map is explained in the text.
            let is_plain = |real: &&Value| !real.is_null() && stated != "#{}";
            let Some(real) = real.as_ref().map(|real| &real[name]).filter(is_plain) else { continue };
            let stated: Value = serde_json::from_str(stated).unwrap_or(Value::Null);
            let as_numbers = |value: &Value| {
                serde_json::from_value::<Vec<f64>>(json!([value])).or(serde_json::from_value(value.clone())).ok()
            };
            assert!(
                stated == *real || as_numbers(&stated).is_some_and(|stated| Some(stated) == as_numbers(real)),
                "{name} of {} is {real}",
                entry.name
            );
            checked += 1;
        }
    }
    assert!(checked > 100, "{checked}");
}

#[test]
fn the_page_of_the_reference_is_up_to_date() {
    let page = std::fs::read_to_string(repository("docs/reference.md")).unwrap();
    assert!(page == Desk::new().ablate("doc --markdown", 0), "run: cargo run -- doc --markdown > docs/reference.md");
}

#[test]
fn doc_lists_explains_and_corrects() {
    let desk = Desk::new();
    let index = desk.ablate("doc", 0);
    ["Layers\n", "join_known", "std/models\n", "models::tegru"].iter().for_each(|part| assert_holds(&index, part));
    assert_holds(&desk.ablate("doc tegru", 0), "import \"std/models\" as models;");
    let property_and_topic = desk.ablate("doc layers", 0);
    ["(finished backtest or factor test).layers", "network.gru("]
        .iter()
        .for_each(|part| assert_holds(&property_and_topic, part));
    assert_holds(&desk.ablate("doc expressions", 0), "expression.lag(rows = 1)");
    let both = desk.ablate("doc add", 0);
    assert!(both.contains("table.add(") && both.contains("network.add("), "{both}");
    assert_holds(&desk.ablate("doc windws", 2), "did you mean `windows`?");

    let page = desk.ablate("doc table.sort", 0);
    assert!(page.starts_with("table.sort(by, descending = false)\n"), "{page}");
    assert!(!desk.path(".ablate-store").exists());
    desk.write("copied.rhai", page.split_once("Example:").unwrap().1);
    desk.ablate("run copied.rhai", 0);
}

#[test]
fn an_embedders_layer_brings_its_own_entry() {
    #[derive(serde::Serialize, serde::Deserialize)]
    struct Same {}

    impl ablate::registry::Named for Same {
        const NAME: &'static str = "same";
        const DOC: &'static str = "# Ours\n(a = [1, 2],\n b)\nChanges\nnothing.\n- really\n> prices.same()";
    }

    impl ablate::models::net::Layer for Same {
        fn build(
            &self,
            _: &mut ablate::models::net::Builder,
            inputs: &[ablate::models::net::Value],
        ) -> ablate::Result<ablate::models::net::Value> {
            Ok(inputs[0].clone())
        }
    }

    let host: Host = Lab::new().host.with_layer::<Same>().with_function("plain", || Ok(1));
    let reference = host.reference().unwrap();
    let entry = reference.entries.iter().find(|entry| entry.topic == "Ours").unwrap();
    assert_eq!(
        (entry.signature().as_str(), entry.text.as_str()),
        ("network.same(a = [1, 2], b)", "Changes nothing.\n\n- really")
    );
    assert_holds(&reference.index(), "plain");
}

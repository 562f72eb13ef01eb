use ablate::market::Simulation;
use ablate::{Dataset, Inputs, Script};

use super::*;

#[test]
fn the_command_that_new_prints_runs_the_new_script_to_a_verdict() {
    let desk = Desk::new();
    let said = desk.ablate("new studies/v1.2", 0);
    let next = said.trim_end().lines().last().unwrap().trim();
    assert_eq!(next, "ablate run studies/v1.2.rhai");
    desk.ablate(&format!("{} --set epochs=1 --set seeds=2", &next["ablate ".len()..]), 0);
    assert_holds(&desk.read("out/v1.2/comparisons.csv"), "inputs,with_volume,returns");

    let awkward = desk.command("new").arg("Ann's idea.rhai").output().unwrap();
    assert_holds(&String::from_utf8_lossy(&awkward.stdout), r"ablate run 'Ann'\''s idea.rhai'");
}

#[test]
fn new_overwrites_nothing_and_names_its_choices() {
    let desk = Desk::new();
    desk.write("mine.rhai", "precious");
    assert_holds(&desk.ablate("new mine", 2), "mine.rhai is there already");
    assert_eq!(desk.read("mine.rhai"), "precious");
    assert_holds(&desk.ablate("new other --from tegur", 2), "a similar value exists: 'tegru'");
    assert_holds(&desk.ablate("new data/", 2), "no name for a script");
    assert_holds(&desk.ablate("new mine.rhai/below", 1), "cannot write");
    assert!(!desk.path("other.rhai").exists());
}

#[test]
fn new_copies_every_bundled_script() {
    let desk = Desk::new();
    for (name, text) in [scripts_in("experiments"), scripts_in("scripts")].concat() {
        // If this fails for a script that was just added, list it in src/cli/new.rs.
        desk.ablate(&format!("new {name} --from {name}"), 0);
        assert_eq!(desk.read(&format!("{name}.rhai")), text);
    }
}

#[test]
fn every_recipe_is_in_the_cookbook_and_runs_to_its_results() {
    let cookbook = std::fs::read_to_string(repository("docs/cookbook.md")).unwrap();
    let data =
        Dataset::simulated(&Simulation { symbols: 5, days: 140, headlines: 0.5, ..Simulation::default() }).unwrap();
    let lab = Lab::new();
    for (name, text) in scripts_in("scripts") {
        assert_holds(&cookbook, &format!("(../scripts/{name}.rhai)"));
        let (script, out) = (Script::from_text(&name, &text), lab.folder.path().join(&name));
        let small = [("epochs", "1"), ("seeds", "1"), ("scenario", "UNI,CAS")].into_iter();
        let settings = small.filter(|(name, _)| script.declares(name)).map(|(name, value)| (name.into(), value.into()));
        let inputs = Inputs { data: Some(data.clone()), settings: settings.collect(), out: Some(out.clone()) };
        let run = lab.host.run(&script, inputs).unwrap_or_else(|error| panic!("{}", ablate::render(&error)));
        assert!(run.is_complete() && out.join("ablate.lock").exists(), "{name}: {:#?}", lab.printed());
        let verdicts: usize = run.studies.iter().map(|results| results.verdicts.len()).sum();
        assert_eq!(verdicts > 0, text.contains(".compare("), "{name}");
    }
    let summary = std::fs::read_to_string(lab.folder.path().join("export_tables/summary.md")).unwrap();
    // A header, a rule and two lookbacks, with only the columns that were asked for.
    assert!(summary.lines().count() == 4 && summary.contains("rmse") && !summary.contains("known"), "{summary}");
}

use std::process::{Command, Output, Stdio};

use super::*;

const SCRIPT: &str = r#"
study("Command")
    .vary("symbol", ["A", "B"], #{ optional: ["SHORT"] })
    .vary("rate", [0.001, 0.003])
    .seeds(2)
    .trial(|v| dataset().prices.only(v.symbol).windows("close", 8).target(next_close()).split(holdout())
        .fit(input("window").dense(8).encoder(#{ heads: 2, ffn: 8, dropout: 0.1 }).gru(6).last().dense(1),
            #{ epochs: param("epochs", 2), patience: 1000, learning_rate: v.rate }))
    .compare("rate", 0.003, 0.001)
    .run();
"#;

/// A folder with a script and a dataset, in which the command runs.
struct Project(tempfile::TempDir);

impl Project {
    fn new() -> Self {
        let project = Self(tempfile::tempdir().unwrap());
        std::fs::create_dir(project.path("data")).unwrap();
        std::fs::write(project.path("data/dataset.toml"), "market = \"XNYS\"\n").unwrap();
        std::fs::write(project.path("study.rhai"), SCRIPT).unwrap();
        project.save_prices(0);
        project
    }

    fn save_prices(&self, seed: u64) {
        let parts = [walks(&["A", "B"], 200, seed), walks(&["SHORT"], 15, seed)];
        save(
            &ablate::arrow::compute::concat_batches(parts[0].schema_ref(), &parts).unwrap(),
            &self.path("data/prices.parquet"),
        );
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn command(&self, flags: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ablate"));
        command
            .current_dir(self.0.path())
            .env_remove("ABLATE_STORE")
            .args("run study.rhai --data data".split(' '))
            .args(flags.split_whitespace());
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// Everything that the command printed.
    #[track_caller]
    fn run(&self, flags: &str, code: i32) -> String {
        ended(self.command(flags).output().unwrap(), code)
    }

    /// The bytes of a run's files, models included.
    fn outputs(&self, out: &str) -> Vec<Vec<u8>> {
        let named = ["results.csv", "comparisons.csv", "predictions.parquet", "report.html"]
            .map(|name| self.path(out).join(name));
        named.into_iter().chain(self.files(&format!("{out}/models"))).map(|path| std::fs::read(path).unwrap()).collect()
    }

    fn files(&self, folder: &str) -> Vec<PathBuf> {
        let entries = std::fs::read_dir(self.path(folder)).into_iter().flatten().flatten();
        let mut paths: Vec<PathBuf> = entries
            .filter(|entry| !entry.file_name().to_string_lossy().starts_with('.'))
            .map(|entry| entry.path())
            .collect();
        paths.sort();
        paths
    }
}

#[track_caller]
fn ended(output: Output, code: i32) -> String {
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(output.status.code() == Some(code) && !text.contains("panicked"), "{:?}\n{text}", output.status);
    text
}

#[test]
fn the_quickstart_finds_the_planted_effect_and_says_that_it_is_simulated() {
    let project = Project::new();
    let mut command = Command::new(env!("CARGO_BIN_EXE_ablate"));
    command
        .current_dir(project.0.path())
        .env_remove("ABLATE_STORE")
        .arg("run")
        .arg(repository("scripts/quickstart.rhai"));
    let printed = ended(command.output().unwrap(), 0);
    assert_holds(&printed, "(simulated data)");
    assert!(printed.lines().any(|line| line.starts_with("CAS is better than UNI")), "{printed}");
    let read = |name: &str| std::fs::read_to_string(project.path("out/quickstart").join(name)).unwrap();
    ["simulated data", "Loss curves", "Predicted against actual", "Learning polarity by month"]
        .iter()
        .for_each(|part| assert_holds(&read("report.html"), part));
    assert!(read("results.csv").starts_with("trial,baseline,scenario,seed,fold,status,mape,rmse,"));
    assert!(read("comparisons.csv").starts_with(
        "factor,level,reference,within,metric,difference,low,high,p_adjusted,detectable,verdict,information,"
    ));
}

#[test]
fn any_number_of_jobs_writes_the_same_bytes() {
    let project = Project::new();
    project.run("--jobs 1 --store one --out a", 0);
    project.run("--jobs 3 --store three --out b", 0);
    assert_eq!(project.outputs("a").len(), 5 + 8);
    assert!(project.outputs("a") == project.outputs("b"));
}

#[test]
fn a_rerun_trains_only_what_changed() {
    let project = Project::new();
    assert_holds(&project.run("--out a", 0), "8 trials, 0 in the store, 8 to train");
    assert_holds(&project.run("--out b", 0), "8 trials, 8 in the store, 0 to train");
    assert!(project.outputs("a") == project.outputs("b"));
    assert_holds(&project.run("--set rate=0.001,0.003,0.01", 0), "12 trials, 8 in the store, 4 to train");
    std::fs::write(project.path("study.rhai"), format!("// A comment moves every line.\n{SCRIPT}")).unwrap();
    assert_holds(&project.run("", 0), "0 to train");
    project.save_prices(1);
    assert_holds(&project.run("", 0), "8 to train");
}

#[test]
fn a_killed_study_resumes_to_the_same_bytes() {
    let project = Project::new();
    let flags = "--set epochs=40 --jobs 1";
    let mut child = project.command(flags).spawn().unwrap();
    while project.files(".ablate-store/trials").len() < 2 {
        assert!(child.try_wait().unwrap().is_none());
        std::thread::sleep(std::time::Duration::from_millis(2));
    }
    child.kill().unwrap();
    child.wait().unwrap();
    let stored = project.files(".ablate-store/trials").len();
    assert_holds(
        &project.run(&format!("{flags} --out resumed"), 0),
        &format!("{stored} in the store, {} to train", 8 - stored),
    );
    project.run(&format!("{flags} --store fresh --out whole"), 0);
    assert!(project.outputs("resumed") == project.outputs("whole"));
}

#[test]
fn two_processes_share_a_store() {
    let project = Project::new();
    let children =
        ["a", "b"].map(|out| project.command(&format!("--set epochs=10 --jobs 1 --out {out}")).spawn().unwrap());
    children.into_iter().for_each(|child| _ = ended(child.wait_with_output().unwrap(), 0));
    assert!(project.outputs("a") == project.outputs("b"));
    assert_eq!(project.files(".ablate-store/trials").len(), 8);
}

#[test]
fn failed_trials_are_reported_while_the_others_finish() {
    let project = Project::new();
    let printed = project.run("--set symbol=A,SHORT --set rate=0.001,1e30", 1);
    assert_holds(&printed, "too few rows: the training part (2024-01-08 to 2024-01-19) has 3 samples and needs 20");
    assert_holds(&printed, "diverged");
    let results = std::fs::read_to_string(project.path("out/study/results.csv")).unwrap();
    let trials: Vec<&str> = results
        .lines()
        .skip(1)
        .filter(|line| !line.starts_with(','))
        .map(|line| line.split(',').nth(6).unwrap())
        .collect();
    assert_eq!(trials, ["ok", "ok", "failed", "failed", "failed", "failed", "failed", "failed"]);
    assert_holds(&project.run("--set symbol=SHORT", 1), "is not tested: the arms have no finished trials to pair");
}

#[test]
fn a_damaged_store_entry_is_named_and_trained_again() {
    let project = Project::new();
    project.run("--out a", 0);
    let entry = &project.files(".ablate-store/trials")[0];
    std::fs::write(entry, &std::fs::read(entry).unwrap()[..500]).unwrap();
    let printed = project.run("--out b", 0);
    assert_holds(&printed, &format!("{} is damaged", entry.file_name().unwrap().display()));
    assert_holds(&printed, "7 in the store, 1 to train");
    assert!(project.outputs("a") == project.outputs("b"));
}

#[cfg(unix)]
#[test]
fn a_disk_that_takes_no_more_stops_the_study_and_loses_nothing() {
    let project = Project::new();
    project.run("--set symbol=A --out a", 0);
    let before = project.outputs("a");
    // A limit of no bytes on file size fails every write, as a full disk does.
    let mut limited = Command::new("sh");
    limited.current_dir(project.0.path()).env_remove("ABLATE_STORE");
    limited.args([
        "-c",
        "trap '' XFSZ; ulimit -f 0; exec \"$0\" run study.rhai --data data --out a",
        env!("CARGO_BIN_EXE_ablate"),
    ]);
    let printed = ended(limited.output().unwrap(), 1);
    assert_holds(&printed, "cannot write .ablate-store/trials/");
    assert_holds(&printed, "free some space");
    assert!(project.outputs("a") == before);
    assert_holds(&project.run("", 0), "4 in the store, 4 to train");
}

#[test]
fn bad_input_or_usage_exits_with_2() {
    let project = Project::new();
    assert_holds(&project.run("--set symbol=A,AA", 2), "unknown symbol `AA`");
    assert_holds(&project.run("--set nothing=1", 2), "no such parameter or factor");
    assert_holds(&project.run("--set epochs", 2), "expected NAME=VALUE");
    assert_holds(&project.run("--jobs 0", 2), "--jobs");
    assert_holds(&project.run("absent.rhai --store other", 2), "cannot read absent.rhai");
    let whole = std::fs::read(project.path("data/prices.parquet")).unwrap();
    for length in [0, 4, whole.len() / 2, whole.len() - 1] {
        std::fs::write(project.path("data/prices.parquet"), &whole[..length]).unwrap();
        assert_holds(&project.run("", 2), "cut short, damaged or not Parquet");
    }
    std::fs::remove_file(project.path("data/dataset.toml")).unwrap();
    assert_holds(&project.run("", 2), "a dataset is a folder with prices.parquet and a dataset.toml");
    assert!(project.files(".ablate-store/trials").is_empty());
}

#[test]
fn several_scripts_get_a_folder_each_and_go_on_past_a_bad_one() {
    let project = Project::new();
    std::fs::write(project.path("bad.rhai"), "nonsense();").unwrap();
    std::fs::write(project.path("last.rhai"), "dataset().prices.head(param(\"rows\", 1)).write(\"head.csv\");")
        .unwrap();
    assert_holds(
        &project.run("bad.rhai last.rhai --out suite --set rows=3 --set epochs=1", 2),
        "unknown function `nonsense`",
    );
    assert!(project.path("suite/study/report.html").exists());
    assert_eq!(std::fs::read_to_string(project.path("suite/last/head.csv")).unwrap().lines().count(), 4);
}

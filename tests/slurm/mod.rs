//! `--slurm`, against stand-ins for Slurm's commands and, if asked, against a real cluster on loopback.
#![cfg(unix)]

use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use crate::pipeline::{assert_holds, repository};
use crate::trust::Desk;

const STUDY: &str = r#"
print(param("word", ""));
study("Cluster")
    .vary("lookback", [2, 5, 500])
    .seeds(2)
    .trial(|v| dataset().prices.windows("close", v.lookback).target(next_close()).split(holdout())
        .fit(input("window").gru(8).last().dense(1), #{ epochs: param("epochs", 2), patience: 100000 }))
    .compare("lookback", 5, 2)
    .run();
"#;

/// Runs each task at once, but for those that the file `lose` lists, which it then strikes off.
const SBATCH: &str = r#"#!/bin/sh
cat > job.sh
echo "$@" >> submitted
job=$(wc -l < submitted)
for task in $(echo "$@" | sed 's/.*--array=\([0-9,]*\).*/\1/; s/,/ /g'); do
  if grep -qx "$task" lose 2>/dev/null; then sed -i "0,/^$task\$/{//d}" lose; echo "out of memory" > ".ablate-store/slurm/${job}_$task.log"
  else SLURM_ARRAY_TASK_ID=$task sh job.sh >> tasks.log 2>&1; fi
done
echo "$job"
"#;

fn desk() -> Desk {
    let desk = Desk::new();
    desk.write("study.rhai", STUDY);
    desk
}

/// A command that finds the stand-ins.
fn with_stand_ins(desk: &Desk, arguments: &str) -> Command {
    let squeue = "#!/bin/sh\necho 'slurm_load_jobs error: Invalid job id specified' >&2; exit 1\n";
    for (name, text) in [("sbatch", SBATCH), ("squeue", squeue), ("scancel", "#!/bin/sh\n")] {
        // Written by another process, since a file that this one has had open may be busy when a thread forks.
        desk.write(&format!("source/{name}"), text);
        std::fs::set_permissions(desk.path(&format!("source/{name}")), PermissionsExt::from_mode(0o755)).unwrap();
    }
    assert!(Command::new("cp").arg("-rT").args([desk.path("source"), desk.path("bin")]).status().unwrap().success());
    let mut command = desk.command(arguments);
    command.env("PATH", format!("{}:{}", desk.path("bin").display(), std::env::var("PATH").unwrap()));
    command
}

#[track_caller]
fn ended(child: Child, code: i32) -> String {
    let output = child.wait_with_output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(code), "{text}");
    text
}

fn start(command: &mut Command) -> Child {
    command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

#[test]
fn a_lost_task_is_submitted_again_and_settings_reach_it_as_text() {
    let (desk, word) = (desk(), "it's $(touch planted) `touch planted`; \"x\"");
    desk.write("lose", "2\n");
    let mut run = with_stand_ins(&desk, "run study.rhai --slurm --time 5 --data data --tasks=3 -p short --set");
    // The arm with too few rows fails, here as in a local run.
    let printed = ended(start(run.arg(format!("word={word}"))), 1);
    assert_holds(&printed, "task 1_2 ended with 2 trial(s) missing; submitting it again");
    assert_holds(&printed, "6 trials, 4 in the store");
    let submitted = desk.read("submitted");
    let ends: Vec<&str> = submitted.lines().map(|line| line.split_once("--array=").unwrap().1).collect();
    assert_eq!(ends, ["1,2,3 --time 5 -p short", "2 --time 5 -p short"]);
    assert_holds(&desk.read("tasks.log"), word);
    assert!(!desk.path("planted").exists());

    desk.ablate("run study.rhai --data data --store local --out local-out", 1);
    assert_eq!(desk.read("out/study/results.csv"), desk.read("local-out/results.csv"));
    ended(start(&mut with_stand_ins(&desk, "run study.rhai --data data --slurm")), 1);
    assert_eq!(desk.read("submitted"), submitted);
}

#[test]
fn a_task_that_is_always_lost_is_given_up_with_its_log_and_nothing_trains_locally() {
    let desk = desk();
    desk.write("lose", "1\n1\n1\n");
    let printed = ended(start(&mut with_stand_ins(&desk, "run study.rhai --data data --tasks 2 --slurm")), 1);
    ["3 times in a row", "out of memory"].iter().for_each(|part| assert_holds(&printed, part));
    assert_holds(&desk.ablate("check study.rhai --data data", 0), "6 trials, 2 cached");
}

#[test]
fn a_missing_sbatch_or_an_array_of_ones_own_gets_a_message() {
    let desk = desk();
    let printed = ended(start(desk.command("run study.rhai --data data --slurm").env("PATH", "")), 2);
    assert_holds(&printed, "cannot start sbatch");
    assert_holds(&desk.ablate("run study.rhai --slurm --array=1-3", 2), "--tasks N");
}

fn wait_for<T>(what: &str, mut found: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        assert!(started.elapsed() < Duration::from_secs(90), "waited in vain for {what}");
        match found() {
            Some(found) => return found,
            None => std::thread::sleep(Duration::from_millis(50)),
        }
    }
}

#[test]
#[ignore = "needs Debian's slurm-wlm and munge"]
fn on_a_real_cluster_a_killed_task_changes_no_result_and_ctrl_c_cancels() {
    let (desk, folder) = (desk(), tempfile::tempdir().unwrap());
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let mut cluster = Command::new(repository("tests/slurm/cluster.sh"));
    let mut cluster =
        cluster.arg(folder.path()).arg(port.to_string()).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    assert_eq!(BufReader::new(cluster.stdout.take().unwrap()).lines().next().unwrap().unwrap(), "ready");
    let conf = folder.path().join("slurm.conf");
    let slurm = |line: &str| {
        let output = Command::new("sh").args(["-c", line]).env("SLURM_CONF", &conf).output().unwrap();
        String::from_utf8(output.stdout).unwrap()
    };
    let running = || wait_for("a running task", || slurm("squeue -h -r -t R -o %i").lines().next().map(String::from));
    let flags = "run study.rhai --data data --set lookback=2,5 --set epochs=1500";

    let run = start(desk.command(&format!("{flags} --tasks 2 --slurm --time=5")).env("SLURM_CONF", &conf));
    slurm(&format!("scancel --full --signal=KILL {}", running()));
    assert_holds(&ended(run, 0), "submitting it again");
    desk.ablate(&format!("{flags} --store local --out local-out"), 0);
    assert_eq!(desk.read("out/study/results.csv"), desk.read("local-out/results.csv"));

    let endless = "run study.rhai --data data --set epochs=900000 --slurm";
    let run = start(desk.command(endless).env("SLURM_CONF", &conf));
    running();
    slurm(&format!("kill -INT {}", run.id()));
    ended(run, 130);
    wait_for("an empty queue", || slurm("squeue -h").is_empty().then_some(()));
    assert_holds(&ended(start(desk.command(&format!("{endless} -p absent")).env("SLURM_CONF", &conf)), 2), "partition");
    drop(cluster.stdin.take());
    cluster.wait().unwrap();
}

use std::time::{Duration, SystemTime};

use super::*;

#[test]
fn a_suite_goes_on_past_bad_scripts_prints_in_order_and_writes_an_index() {
    let desk = Desk::new();
    desk.write("slow#1.rhai", &format!("{} print(\"first\");", STUDY.replace("epochs: 2", "epochs: 30")));
    desk.write("broken.rhai", "dataset().prices.windows(\"<b>\", 3);");
    desk.write("quick.rhai", &format!("print(param(\"word\", \"\")); {STUDY}"));
    let suite = "run slow#1.rhai absent.rhai broken.rhai quick.rhai --data data --set word=second --jobs 3";
    let printed = desk.ablate(suite, 2);
    assert!(printed.find("first").unwrap() < printed.find("second").unwrap(), "{printed}");
    let index = desk.read("out/index.html");
    ["slow%231", "cannot read absent.rhai", "no column `&lt;b&gt;`", "5 vs 2"]
        .iter()
        .for_each(|part| assert_holds(&index, part));
    assert_eq!(index.matches("<a href").count(), 2);
    assert!(desk.path("out/slow#1/report.html").exists() && desk.path("out/quick/ablate.lock").exists());
    assert_eq!(desk.ablate(suite, 2).matches(", 0 to train").count(), 2);
}

#[test]
fn scripts_of_a_suite_train_a_trial_that_they_share_once() {
    let lab = Lab::on([("prices", walks(&["A"], 200, 0))]);
    let scripts = ["a", "b", "c"].map(|name| (name.to_owned(), Ok(Script::from_text(name, STUDY))));
    let suite = lab.host.with_jobs(3).run_suite(&scripts, &lab.inputs).unwrap();
    assert_eq!(suite.runs.into_iter().map(|run| run.unwrap().studies[0].trained).sum::<usize>(), 4);
}

#[test]
fn check_lists_trials_cached_and_to_do_and_trains_nothing() {
    let desk = Desk::new();
    desk.write("two.rhai", &format!("{STUDY}{SEQUEL} found.results.write(\"copy.csv\");"));
    let printed = desk.ablate("check two.rhai --data data", 0);
    ["Lookback: 4 trials, 0 cached, 4 to do", "Sequel: 1 trial", "no errors up to line 14"]
        .iter()
        .for_each(|part| assert_holds(&printed, part));
    assert!(!desk.path("out").exists() && !desk.path(".ablate-store/trials").exists());

    desk.ablate("run two.rhai --data data --out elsewhere", 0);
    let printed = desk.ablate("check two.rhai --data data", 0);
    ["4 cached, 0 to do", "1 cached, 0 to do", "two.rhai: no errors."]
        .iter()
        .for_each(|part| assert_holds(&printed, part));
    assert_holds(&desk.ablate("check two.rhai --data data --set lookback=2,7", 0), "4 trials, 2 cached, 2 to do");
}

#[test]
fn check_finds_script_column_symbol_and_shape_errors_even_after_an_untrained_study() {
    let desk = Desk::new();
    for (old, new, expected) in [
        (".seeds(2)", ".seeds(2", "expecting"),
        ("windows(\"x\"", "windows(\"y\"", "no column `y`"),
        (".prices.add", ".prices.only(\"Z\").add", "unknown symbol `Z`"),
        ("dense(1)", "dense(2)", "the target needs [1]"),
        ("5, 2)", "5, 3)", "has no level `3`"),
        ("select(\"predicted\")", "select(\"actual\")", "no column `actual`"),
        ("let guesses", "dataset().prices.factor_test(dataset().prices); let guesses", "no column `score`"),
    ] {
        desk.write("bad.rhai", &format!("{STUDY}{SEQUEL}").replacen(old, new, 1));
        assert_holds(&desk.ablate("check bad.rhai --data data", 2), expected);
    }
    desk.write("good.rhai", STUDY);
    assert_holds(&desk.ablate("check good.rhai --data data --set lookbak=3", 2), "did you mean `lookback`?");
}

#[test]
fn shards_fill_the_store_between_them_and_give_the_bytes_of_a_local_run() {
    let desk = Desk::new();
    desk.write("two.rhai", &format!("{STUDY}{SEQUEL}"));
    desk.ablate("run two.rhai --data data --store local --out local-out", 0);
    let shard = |number: usize| desk.ablate(&format!("run two.rhai --data data --shard {number}/3"), 0);
    assert_holds(&shard(1), "run the shards again");
    assert_eq!(files_in(&desk.path(".ablate-store/trials")), 2);
    [2, 3, 1, 2].into_iter().for_each(|number| _ = shard(number));
    assert!(!desk.path("out").exists());
    assert_eq!(desk.ablate("run two.rhai --data data", 0).matches(", 0 to train").count(), 2);
    assert_eq!(desk.read("out/two/ablate.lock"), desk.read("local-out/ablate.lock"));
    assert_holds(&desk.ablate("run two.rhai --shard 0/3", 2), "count from 1");
}

#[test]
fn pruning_removes_what_has_gone_unused_and_only_what_the_store_made() {
    let desk = Desk::new();
    desk.write("study.rhai", STUDY);
    desk.ablate("run study.rhai --data data", 0);
    let foreign = format!(".ablate-store/notes/{}", "ab".repeat(32));
    for name in [&foreign, ".ablate-store/trials/.partial-old"] {
        desk.write(name, "not an entry");
    }
    let long_ago = SystemTime::now() - Duration::from_hours(24 * 40);
    for entry in std::fs::read_dir(desk.path(".ablate-store/trials")).unwrap() {
        std::fs::File::options().write(true).open(entry.unwrap().path()).unwrap().set_modified(long_ago).unwrap();
    }
    desk.write(".ablate-store/trials/.partial-new", "being written");
    let has_line =
        |printed: String, start: [&str; 2]| printed.lines().any(|line| line.split_whitespace().take(2).eq(start));
    assert!(has_line(desk.ablate("store", 0), ["trials", "4"]));
    assert!(has_line(desk.ablate("store prune --max-size 0 --dry-run", 0), ["total", "5"]));

    desk.ablate("run study.rhai --data data --set lookback=2", 0);
    assert!(has_line(desk.ablate("store prune --older-than 30d", 0), ["leftovers", "1"]));
    assert_holds(&desk.ablate("check study.rhai --data data --set lookback=2", 0), "2 cached, 0 to do");
    assert_holds(&desk.ablate("check study.rhai --data data", 0), "2 cached, 2 to do");
    assert_holds(&desk.ablate("store prune --max-size 10", 2), "such as 500MB");
    desk.ablate("store prune --max-size 0 --store .ablate-store", 0);
    assert_eq!(files_in(&desk.path(".ablate-store/trials")), 1);
    assert!(desk.path(&foreign).exists());
}

#[test]
fn a_setting_reaches_the_scripts_whose_imports_declare_it() {
    let desk = Desk::new();
    desk.write("lib.rhai", "fn size() { param(\"size\", 2) }");
    desk.write("a.rhai", "import \"lib\" as lib; print(`a has ${lib::size()}`);");
    desk.write("b.rhai", "print(1);");
    assert_holds(&desk.ablate("run a.rhai b.rhai --set size=9", 0), "a has 9");
}

#[test]
fn a_script_cannot_overwrite_a_result_and_its_own_file_of_that_name_outlives_tidying() {
    let desk = Desk::new();
    desk.write("clash.rhai", &format!("{STUDY} found.predictions.write(\"results.csv\");"));
    assert_holds(&desk.ablate("run clash.rhai --data data --out out", 2), "one of the run's own results");
    desk.write("study.rhai", STUDY);
    desk.ablate("run study.rhai --data data --out out", 0);
    desk.write("own.rhai", r#"let p = dataset().prices; p.backtest(p, equal_weight()).orders.write("results.csv");"#);
    desk.ablate("run own.rhai --data data --out out", 0);
    assert!(desk.path("out/results.csv").exists() && desk.path("out/backtest-1/tables.tex").exists());
}

#[test]
fn a_check_and_a_shard_name_the_trials_that_fail() {
    let desk = Desk::new();
    desk.write("study.rhai", STUDY);
    assert_holds(&desk.ablate("check study.rhai --data data --set lookback=2,500", 0), "[500] will fail: too few rows");
    assert_holds(
        &desk.ablate("run study.rhai --data data --set lookback=2,500 --shard 1/2", 1),
        "failed: too few rows",
    );
}

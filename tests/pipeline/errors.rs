use super::*;

#[test]
fn an_error_shows_its_line_and_a_hint() {
    let error =
        Lab::new().run("let x = 1;\nlet net = input(\"window\").encoder(#{ head: 4, ffn: 256 });\n").err().unwrap();
    let expected = r#"error: unknown option `head` for encoder
  ┌─ test.rhai:2:27
  │
2 │ let net = input("window").encoder(#{ head: 4, ffn: 256 });
  │                           ^^^^^^^
  │
  = did you mean `heads`? encoder takes heads, ffn, layers, dropout"#;
    assert!(ablate::render(&error).starts_with(expected), "{}", ablate::render(&error));
}

#[test]
fn an_error_in_a_module_or_in_late_rows_points_at_the_users_line() {
    let lines = |script: &str| -> Vec<(String, usize)> {
        let error = Lab::new().run(script).err().unwrap();
        error.origins().iter().map(|origin| (origin.file.to_string(), origin.line)).collect()
    };
    let thrown = lines("import \"std/scenarios\" as scenarios;\n\nscenarios::inputs(\"UNO\");");
    assert_eq!((thrown[0].0.as_str(), &thrown[1]), ("std/scenarios", &("test.rhai".to_owned(), 3)));
    assert_eq!(lines("let late = dataset().prices\n.only(\"NONE\");\n\nlate.rows();"), [("test.rhai".to_owned(), 2)]);
    assert_eq!(
        lines("study(\"s\").trial(|v|\n\ndataset().prices.select(\"clse\")).run();"),
        [("test.rhai".to_owned(), 3)]
    );
}

#[test]
fn each_mistake_is_named() {
    let samples = r#"data.prices.windows("close", 5)"#;
    let study = format!(r#"study("s").vary("a", ["x", "y"]).trial(|v| {samples}.target(next_close()).fit({TINY}))"#);
    let cases = [
        ("data.prices.select(\"clse\")".to_owned(), "no column `clse` (did you mean `close`?"),
        ("data.prices.windos(\"close\", 5)".into(), "did you mean `windows`?"),
        ("data.windows(\"close\", 5)".into(), "`windows` cannot be called with (dataset, string, i64)"),
        ("data.prics".into(), "did you mean `prices`?"),
        ("data.prices.rows(1)".into(), "too many arguments for rows"),
        (
            "data.prices.head(-1)".into(),
            "bad option `rows` for head: got integer `-1`, expected a whole number, 0 or more",
        ),
        ("data.prices.filter(\"close\" > 0)".into(), "expected a column expression"),
        ("data.prices.filter(col(\"close\"))".into(), "filter needs a condition"),
        ("data.prices.filter(col(\"close\") > \"5\")".into(), "cannot apply `compare` to numbers and text"),
        ("data.prices.filter(col(\"date\") > \"1/2/2020\")".into(), "is not a date of the form"),
        ("col(\"close\") > 0 && col(\"open\") > 0".into(), "combine conditions with & and |"),
        ("col(\"close\").lag(-1)".into(), "lag(-1) would look forward"),
        (
            "data.prices.add(\"z\", col(\"close\") - col(\"close\").mean())".into(),
            "the mean of a whole column would look ahead",
        ),
        ("data.prices.add(\"known_at\", col(\"known_at\").lag())".into(), "a script cannot change `known_at`"),
        ("data.prices.stamp(#{})".into(), "unknown function `stamp`"),
        ("data.prices.add(\"y\", next_close())".into(), "and got: target"),
        ("data.prices.windows([next_close()], 5)".into(), "cannot take this target as an option"),
        ("data.prices.windows(\"symbol\", 5)".into(), "column `symbol` holds text, not numbers"),
        ("data.prices.windows(\"close\", 0)".into(), "lookback must be from 1 to 10000"),
        ("data.prices.windows(\"news_*\", 5)".into(), "no column matches `news_*`"),
        ("data.prices.join(data.prices)".into(), "both tables have a column `open`"),
        (format!("{samples}.fit({TINY})"), "the samples have no target"),
        (format!("{samples}.split(holdout(0.9, 0.1))"), "leaves no dates for training or none for the test"),
        (format!("{samples}.target(next_close()).fit(input(\"windw\").flatten().dense(1))"), "did you mean `window`?"),
        (format!("{samples}.target(next_close()).fit(input(\"window\").dense(1))"), "[5, 1]"),
        (
            format!("{samples}.target(next_close()).fit(input(\"window\").flatten().dense(1), #{{ epoch: 1 }})"),
            "did you mean `epochs`?",
        ),
        (format!("{study}.compare(\"a\", \"x\", \"z\").run()"), "factor `a` has no level `z`"),
        (format!("{study}.compare(\"b\", \"x\", \"y\").run()"), "unknown factor `b`"),
        (format!("{study}.metric(\"map\").run()"), "did you mean `mape`?"),
        (format!("{study}.seeds(0)"), "at least one seed"),
        (format!("{study}.seeds(1000000000).run()"), "at most 200000 trials"),
        (format!("{study}.vary(\"seed\", [1])"), "a factor cannot be called `seed`"),
        ("study(\"s\").vary(\"a\", [1]).trial(|v| v.b).run()".into(), "there is no `b` here"),
        (format!("study(\"s\").trial(|v| {samples}).run()"), "the trial's closure gave: samples"),
        ("simulate(#{ symbols: 1000000000 })".into(), "at most 20000000 bars"),
        ("fn f() { data } f()".into(), "unknown variable `data`"),
        ("models::tegru()".into(), "import \"std/models\" as models;"),
        ("data.prices.symbols().map(|s| data.prices.only(s))".into(), "keep the start of the chain in a variable"),
        ("let x = (1;".into(), "expecting ')'"),
    ];
    let lab = Lab::new();
    let unnamed: Vec<_> = cases
        .iter()
        .map(|(code, part)| (code, part, lab.refusal(code)))
        .filter(|(_, part, found)| !found.contains(**part))
        .collect();
    assert!(unnamed.is_empty(), "{unnamed:#?}");
}

#[test]
fn runaway_scripts_end_in_an_error() {
    let cases = [
        ("loop {}", "the script took more than"),
        ("loop { try { loop {} } catch {} }", "the script took more than"),
        ("fn f(n) { f(n + 1) } f(0)", "calls are nested more than 64 deep"),
        ("fn f(v) { study(\"s\").trial(|v| f(v)).run() } f(0)", "calls are nested more than 64 deep"),
        ("let text = \"x\"; loop { text += text; }", "text up to 1 MiB"),
        ("let items = [1]; loop { items += items; }", "arrays and maps hold up to"),
        ("let x = col(\"a\"); loop { x = x + x; }", "an expression can have at most"),
        ("let t = data.prices; loop { t = t.head(5); }", "at most 400 operations deep"),
        ("sleep(100000)", "sleep"),
        ("eval(\"1\")", "eval"),
    ];
    cases.iter().for_each(|(code, part)| assert_holds(&Lab::new().refusal(code), part));
}

#[test]
fn a_script_reaches_only_its_folder_its_dataset_and_what_the_user_gave() {
    let lab = Lab::new();
    let (root, inside) = (lab.folder.path(), lab.folder.path().join("project"));
    std::fs::create_dir_all(inside.join("lib")).unwrap();
    let files = [
        ("secret.rhai", "fn n() { 1 }"),
        ("project/lib/a.rhai", "import \"../b\" as b; fn n() { b::n() }"),
        ("project/b.rhai", "fn n() { 42 }"),
        ("project/c.rhai", "import \"c\";"),
    ];
    files.iter().for_each(|(name, text)| std::fs::write(root.join(name), text).unwrap());
    save(&walks(&["A"], 1, 0), &root.join("secret.parquet"));
    let run = |code: &str| {
        std::fs::write(inside.join("main.rhai"), format!("\u{feff}{code}\r\n")).unwrap();
        lab.host
            .run(&Script::from_file(inside.join("main.rhai")).unwrap(), Inputs::default())
            .map(|_| lab.printed().concat())
            .unwrap_or_else(|error| error.to_string())
    };
    assert_eq!(run("import \"lib/a\" as a; print(a::n());"), "42");
    assert_holds(&run("import \"c\";"), "imports itself");
    assert_holds(&run("import \"std/model\";"), "did you mean `std/models`?");
    let mut outside = vec!["../secret".to_owned(), root.join("secret").display().to_string()];
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink(root.join("secret.rhai"), inside.join("link.rhai")).unwrap();
        outside.push("link".to_owned());
    }
    outside.iter().for_each(|path| {
        assert_holds(&run(&format!("import {path:?} as s;")), "imports come from the script's folder")
    });
    assert_holds(
        &run(&format!("read({:?});", root.join("secret.parquet"))),
        "reads only its dataset and paths that the user gives",
    );
    assert_holds(&run(&format!("pretrained({:?});", repository("tests/reference/encoders/bert"))), "name");
    let server = crate::text_models::server::Server::start(|_| Vec::new());
    assert_holds(
        &run(&format!("dataset().news.clean_text().translate({:?}).rows();", server.url)),
        "only addresses that the user gives",
    );
    assert!(server.take_requests().is_empty());
}

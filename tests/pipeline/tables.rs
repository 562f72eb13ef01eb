use serde_json::json;

use super::*;

fn lab() -> Lab {
    let news = table([
        ("symbol", texts(&["A", "A", "A", "B"])),
        (
            "published",
            instants(&["2024-01-08T21:00:00Z", "2024-01-08T21:00:01Z", "2024-01-10T14:00:00Z", "2024-01-09T10:00:00Z"]),
        ),
        ("title", texts(&["at the close", "after the close", "before the open", "other"])),
    ]);
    let rows = [("A", 0, 1.0), ("A", 1, 2.0), ("A", 2, 6.0), ("B", 0, 10.0), ("B", 1, 30.0), ("B", 2, 20.0)];
    Lab::on([("prices", bars(&rows)), ("news", news)])
}

#[test]
fn select_sort_and_head_keep_keys_and_order() {
    let lab = lab();
    assert_eq!(lab.eval(r#"data.prices.select("close").columns()"#), json!(["symbol", "date", "close", "known_at"]));
    assert_eq!(
        lab.eval(r#"data.prices.sort("close", #{ descending: true }).head(2).values("close")"#),
        json!([30.0, 20.0])
    );
    assert_eq!(
        lab.eval(r#"data.prices.only("B").between("2024-01-09").rename("close", "c").values("c")"#),
        json!([30.0, 20.0])
    );
    assert_eq!(lab.eval(r#"data.prices.without("open").has("open")"#), json!(false));
}

#[test]
fn a_group_by_day_is_known_that_day_and_any_other_at_the_end() {
    let lab = lab();
    let by_day = r#"data.prices.group("date", #{ mean: col("close").mean(), n: count() })"#;
    assert_eq!(lab.eval(&format!(r#"{by_day}.values("mean")"#)), json!([5.5, 16.0, 13.0]));
    assert_eq!(lab.eval(&format!(r#"{by_day}.values("n")"#)), json!([2.0, 2.0, 2.0]));
    assert_eq!(lab.eval(&format!(r#"{by_day}.values("known_at")[0]"#)), json!("2024-01-08T21:00:00Z"));
    let by_symbol = r#"data.prices.filter(col("close") != 6).group("symbol", #{ top: col("close").max() })"#;
    assert_eq!(lab.eval(&format!(r#"{by_symbol}.values("top")"#)), json!([2.0, 30.0]));
    assert_eq!(lab.eval(&format!(r#"{by_symbol}.values("known_at")[0]"#)), json!("2024-01-10T21:00:00Z"));
}

#[test]
fn a_join_keeps_all_rows_or_the_matched_ones() {
    let lab = lab();
    let join =
        |options: &str| format!(r#"data.prices.join(data.prices.filter(col("close") > 5).select("close"), {options})"#);
    assert_eq!(
        lab.eval(&format!(r#"{}.values("big_close")"#, join(r#"#{ prefix: "big_" }"#))),
        json!([null, null, 6.0, 10.0, 30.0, 20.0])
    );
    assert_eq!(lab.eval(&format!("{}.rows()", join(r#"#{ prefix: "big_", keep: "matched" }"#))), json!(4));
    assert_holds(&lab.refusal(r#"data.prices.join(data.news).rows()"#), "the joined table has several rows for A");
}

#[test]
fn headline_after_the_close_reaches_the_next_day() {
    let lab = lab();
    let titles = |options: &str| lab.eval(&format!(r#"data.prices.join_known(data.news, {options}).values("title")"#));
    assert_eq!(titles("#{}"), json!(["at the close", "after the close", "before the open", null, "other", "other"]));
    assert_eq!(
        titles(r#"#{ at: "next_open" }"#),
        json!(["after the close", "before the open", "before the open", "other", "other", "other"])
    );
    assert_eq!(titles("#{ max_age: 1 }")[5], json!(null));

    let days = |options: &str| {
        lab.eval(&format!(r#"data.news.by_trading_day(data.prices, {options}).only("A").values("date")"#))
    };
    assert_eq!(days("#{}"), json!(["2024-01-08", "2024-01-09", "2024-01-10"]));
    assert_eq!(days(r#"#{ cutoff: "next_open" }"#), json!(["2024-01-08", "2024-01-08", "2024-01-09"]));
}

#[test]
fn operations_accept_a_table_with_no_rows() {
    let chain = r#"let none = data.prices.filter(col("close") < 0);
        none.indicators().add("y", col("close").lag().rank()).sort("y").join_known(data.news).placebo()
            .join(none.group("date", #{ n: count() })).head(3).rows()"#;
    assert_eq!(lab().eval(chain), json!(0));
}

#[test]
fn a_script_writes_tables_under_its_output_folder_only() {
    let mut lab = Lab::on([("prices", bars(&[("=1+1", 0, 1.5)]))]);
    let out = lab.folder.path().join("out");
    lab.inputs.out = Some(out.clone());
    lab.run(r#"dataset().prices.select("close").write("tables/close.csv");"#).unwrap();
    let written = std::fs::read_to_string(out.join("tables/close.csv")).unwrap();
    assert_eq!(written, "symbol,date,close,known_at\n'=1+1,2024-01-08,1.5,2024-01-08T21:00:00Z\n");
    for path in ["../beside.csv".to_owned(), lab.folder.path().join("absolute.csv").display().to_string()] {
        assert_holds(&lab.refusal(&format!("data.prices.write({path:?})")), "writes only under the output folder");
    }
}

#[test]
fn a_users_file_with_dates_is_known_at_the_end_of_each_day_unless_told() {
    let extra = table([("Date", dates(&["2024-01-08"])), ("Rate", numbers(&[4.5]))]);
    let lab = lab().with_file("rates", &extra);
    let joined = |options: &str| {
        lab.eval(&format!(r#"data.prices.only("A").join_known(read(param("rates"), {options})).values("rate")"#))
    };
    assert_eq!(joined("#{}"), json!([null, 4.5, 4.5]));
    assert_eq!(joined(r#"#{ known: "close" }"#), json!([4.5, 4.5, 4.5]));
}

//! What is ambiguous or wrong gets a message with the line, the value and the remedy.

use super::*;

#[test]
fn each_ambiguity_names_the_flag_that_settles_it() {
    let cases = [
        (
            "prices",
            "date,close\n01/01/2024,5\n01/02/2024,6\n",
            "line 3: `01/02/2024`",
            "--date-order mdy",
            "A 2024-01-02 6",
        ),
        ("prices", "date,close\n24/01/15,5\n24/01/16,6\n", "line 2: `24/01/15`", "--date-order ymd", "A 2024-01-16 6"),
        ("prices", "date;close\n2024-01-31;1.234\n", "line 2: `1.234`", "--decimal comma", "A 2024-01-31 1234"),
        ("prices", "date,close\n2024-01-31,\"1,234\"\n", "line 2: `1,234`", "--decimal point", "A 2024-01-31 1234"),
        (
            "prices",
            "2024-01-30,5\n2024-01-31,6\n",
            "line 1 holds 2024-01-30, 5",
            "--header date,close",
            "A 2024-01-31 6",
        ),
        ("prices", "date,ende\n2024-01-31,6\n", "`close` among date, ende", "--column close=Ende", "A 2024-01-31 6"),
        // A Sunday evening in New York.
        (
            "prices",
            "date,close\n2024-01-28 23:00,6\n",
            "line 2: `2024-01-28 23:00`",
            "--time-zone -08:00",
            "A 2024-01-29 6",
        ),
        (
            "news",
            "date,title\n2024-01-31 09:30,Up\n",
            "line 2: `2024-01-31 09:30`",
            "--time-zone UTC",
            "A 2024-01-31T09:30:00Z Up",
        ),
        (
            "news",
            "date,title\n2024-01-31 09:30 CST,Up\n",
            "no time zone",
            "--time-zone Asia/Shanghai",
            "A 2024-01-31T01:30:00Z Up",
        ),
    ];
    for (kind, text, cause, answer, last) in cases {
        let desk = Desk::new();
        desk.write("A.csv", text);
        let import = format!("import {kind} A.csv --into data --market XNYS");
        let message = desk.run(&import, 2);
        assert_holds(&message, cause);
        assert_holds(&message, answer.split(' ').next().unwrap());
        assert!(!desk.path("data").exists());
        desk.run(&format!("{import} {answer}"), 0);
        let columns = if kind == "news" { "symbol published title" } else { "symbol date close" };
        assert_eq!(desk.stored(kind, columns).pop().unwrap(), last);
    }
}

#[test]
fn faults_are_named_with_their_line() {
    let cases = [
        (
            "date,close\n2024-01-30,5\n2024-02-30,6\n2024-03-01,7\n",
            "line 3: `2024-02-30` in column `date` is not a date",
        ),
        ("date,close\n2024-01-30,5\nJan 32, 2024\n", "line 3: `Jan 32` in column `date` is not a date"),
        (
            "date,close\n31/01/2024,5\n02/13/2024,6\n",
            "line 3: `02/13/2024` in column `date` is not a date with the day first",
        ),
        ("date,close\n4102444800,5\n", "would be 2100-01-01, which is out of range"),
        ("date,close\r\n\r\n2024-01-30,about 5\r\n", "line 3: `about 5` in column `close` is not a number"),
        ("date;close\r2024-01-30;5.5\r2024-01-31;5,5\r", "line 3: `5,5` in column `close` has another decimal mark"),
        ("date,close,volume\n2024-01-30,1,234.5,7\n", "line 2 has more cells than the header"),
        ("date,close,volume\n2024-01-30,123.5,7\n2024-01-31,12", "ends in the middle of line 3"),
        ("date,close,note\n2024-01-30,5,\"Buy\n2024-01-31,6,x\n", "line 2: a quote opens"),
        ("date,close\n2024-01-30,5\n2024-01-30,6\n", "A 2024-01-30 has the close 5.0 in"),
        ("date,Close,close\n2024-01-30,5,6\n", "both `Close` and `close`"),
        ("date,close,volume\n2024-01-30,700\n2024-01-31,5,700\n", "line 2 ends before column `volume`"),
        ("date,close\n", "no rows to import"),
        ("", "the file is empty"),
        ("{\"date\": \"2024-01-30\", \"close\": 5}\n{\"date\": ", "not valid JSON"),
        ("PK\u{3}\u{4}rest", "not a readable Excel workbook"),
        ("PAR1rest", "not Parquet"),
    ];
    for (text, message) in cases {
        assert_holds(&Desk::new().refusal(Kind::Prices, "A.csv", text), message);
    }
}

#[test]
fn bars_that_are_not_daily_are_refused() {
    let cases = [
        ("datetime,close\n2024-01-30 09:30,5\n2024-01-30 09:31,5\n", "intraday bars"),
        ("date,time,close\n20240130,093000,5\n20240130,103000,6\n", "intraday bars"),
        (
            "date,close\n2024-01-01,1\n2024-01-08,1\n2024-01-15,1\n2024-01-22,1\n2024-01-29,1\n2024-02-05,1\n",
            "weekly bars",
        ),
        (
            "date,close\n2024-06-01,1\n2024-05-01,1\n2024-04-01,1\n2024-03-01,1\n2024-02-01,1\n2024-01-01,1\n",
            "monthly bars",
        ),
    ];
    for (text, message) in cases {
        assert_holds(&Desk::new().refusal(Kind::Prices, "A.csv", text), message);
    }
}

#[test]
fn figures_with_no_filing_date_are_refused() {
    let message = Desk::new().refusal(Kind::Fundamentals, "A.csv", "date,revenue\n2023-12-31,5\n");
    assert_holds(&message, "would be known too early");
}

#[test]
fn one_symbol_cannot_be_given_to_a_file_of_several() {
    let desk = Desk::new();
    desk.write("all.csv", "ticker,date,close\nA,2024-01-30,5\nB,2024-01-31,6\n");
    assert_holds(&desk.run("import prices all.csv --into data --market XNYS --symbol A", 2), "holds both A and B");
}

#[test]
fn the_market_is_asked_for_and_never_overwritten() {
    let desk = Desk::new();
    desk.write("A.csv", flat_bars(0, &[5.0]));
    assert_holds(&desk.run("import prices A.csv --into data", 2), "--market");
    let description = "# Mine\nmarket = \"XSHG\"\nnews_delay = \"5h\"\n";
    let path = desk.write("data/dataset.toml", description);
    assert_holds(&desk.run("import prices A.csv --into data --market XNYS", 2), "a dataset of XSHG, not of XNYS");
    desk.run("import prices A.csv --into data", 0);
    assert_eq!(std::fs::read_to_string(path).unwrap(), description);
}

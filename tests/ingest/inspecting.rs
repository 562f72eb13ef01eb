//! What `inspect` finds.

use ablate::ingest::Inspection;

use super::*;
use crate::pipeline::{bars, save};

/// Each finding as `table: count what: examples`.
fn findings(folder: &Path) -> Vec<String> {
    let tables = Inspection::of(folder).unwrap().tables;
    let findings = tables.iter().flat_map(|table| table.findings.iter().map(|finding| (table.kind.name(), finding)));
    findings
        .map(|(table, found)| format!("{table}: {} {}: {}", found.count, found.what, found.examples.join(", ")))
        .collect()
}

#[test]
fn each_planted_fault_is_found_and_nothing_else() {
    let desk = Desk::new();
    let prices = "symbol,date,open,high,low,close,adj_close,volume
        A,2024-01-08,100,101,99,100,100,5\nA,2024-01-09,50,52,49,51,51,5\nA,2024-01-11,51,52,50,53,53,5
        A,2024-01-12,53,53,53,53,53,0\nA,2024-01-15,53,53,53,53,53,0
        BRK-B,2024-01-09,90,91,89,90,30,5\nBRK-B,2024-01-10,0,31,29,30,30,5\nBRK-B,2024-01-11,30,60,30,60,60,5
        BRK-B,2024-01-12,60,60,60,60,60,5\n";
    desk.import(Kind::Prices, "all.csv", prices);
    let news = "symbol,published,title\nA,2024-01-09T12:00Z,Up\nA,2024-01-09T13:00Z,Up\nbrk.b,2024-01-10,Up\nC,2024-02-10,Up\n";
    desk.import(Kind::News, "all.csv", news);
    desk.import(Kind::Earnings, "all.csv", "symbol,date,timing\nA,2024-01-09,\nBRK-B,2024-01-10,amc\n");
    desk.import(
        Kind::Fundamentals,
        "all.csv",
        "symbol,period_end,filed\nA,2023-12-31,2023-12-31\nBRK-B,2023-12-31,2024-02-01\n",
    );
    let expected = [
        "prices: 1 dates on which no stock has volume: 2024-01-15",
        "prices: 1 bars with an open or close outside their high and low: A 2024-01-11",
        "prices: 1 bars with no open above zero: BRK-B 2024-01-10",
        "prices: 1 bars with a volume of zero (suspended): A 2024-01-12",
        "prices: 1 bars missing within a symbol's history: A 2024-01-10",
        "prices: 1 symbols that start late: BRK-B 2024-01-09",
        // BRK-B's split is in its adj_close, and it doubled during the day.
        "prices: 1 jumps that look like unadjusted splits: A 2024-01-09 (-49%)",
        "prices: 1 other jumps by a factor of 1.4 or more: BRK-B 2024-01-11 (+100%)",
        "news: 1 repeats of a symbol, day and title: row 2",
        "news: 1 gaps of two weeks or more with no news: 2024-01-11 to 2024-02-09",
        "news: 1 symbols that the prices spell differently: brk.b (there BRK-B)",
        "news: 1 symbols with no prices: C",
        "news: 1 symbols of the prices with no row here: BRK-B",
        "earnings: 1 events on trading days with no timing: A 2024-01-09",
        "fundamentals: 1 filings dated no later than the end of their period, which look ahead: A 2023-12-31",
    ];
    assert_eq!(findings(&desk.path("data")), expected);
    assert_holds(&desk.run("inspect data", 0), "prices: 9 rows, 2 symbols, 2024-01-08 to 2024-01-15\n  5 trading days");
}

#[test]
fn a_table_that_scripts_would_refuse_is_reported_with_the_others() {
    let desk = Desk::new();
    desk.import(Kind::Symbols, "names.csv", "ticker,company\nA,Acme\n");
    save(&bars(&[("A", 0, 5.0), ("A", 0, 6.0)]), &desk.path("data/prices.parquet"));
    desk.write("data/news.parquet", "damaged");
    let printed = desk.run("inspect data", 1);
    for part in ["1  repeats of a symbol and date: A 2024-01-08", "news: unusable", "not Parquet", "symbols: 1 row"] {
        assert_holds(&printed, part);
    }
}

#[test]
#[ignore = "needs ../shared/data"]
fn the_known_faults_of_the_real_sets_are_counted() {
    let known: [(&str, &[&str]); 3] = [
        (
            "us",
            &[
                "698,066 rows",
                // By pandas, with outer spaces stripped; unstripped, they are 394,829 and 108,714.
                "394,803 distinct titles",
                "108,720 rows with the symbol, time and title of another",
                " 4  symbols with no prices",
                " 4  symbols of the prices with no row here",
                "1,256 events on trading days, of 85 symbols",
                " 217  events on trading days with no timing",
                " 3  events on closed days",
                " 37  symbols with no name",
            ],
        ),
        (
            "cn",
            &[
                "1,852  bars with a volume of zero",
                " 109  bars with an open or close outside",
                // By pandas: adjusted moves more than half a point past the limit.
                " 116  moves beyond",
            ],
        ),
        ("idx", &["columns with no value: adj_close", " 59  dates on which no stock", " 73  bars with no high or low"]),
    ];
    for (set, faults) in known {
        let printed = Inspection::of(repository("../shared/data").join(set)).unwrap().to_string();
        faults.iter().for_each(|fault| assert_holds(&printed, fault));
    }
}

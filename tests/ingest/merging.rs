//! Importing into a table that has rows.

use super::*;

fn counts(report: &Imported) -> [usize; 4] {
    [report.added, report.replaced, report.unchanged, report.total]
}

#[test]
fn a_second_import_keeps_stored_rows_columns_and_values() {
    let desk = Desk::new();
    desk.import(
        Kind::Prices,
        "A.csv",
        "date,close,volume,note\n2024-01-08,5,10,x\n2024-01-09,6,20,y\n2024-01-10,7,30,z\n",
    );
    let second =
        "date,close,volume,vwap\n2024-01-09,6,,\n2024-01-10,7.5,35,7.25\n2024-01-11,8,40,8\n2024-01-11,8,40,8\n";
    let report = desk.import(Kind::Prices, "A.csv", second);
    assert_eq!(counts(&report), [1, 1, 1, 4]);
    assert_holds(&report.to_string(), "1 stored value of `close` changed, first from 7.0 to 7.5");
    assert_holds(&report.to_string(), "1 row: a repeat of another row");
    assert_eq!(desk.stored("prices", "close volume note vwap"), ["5 10 x _", "6 20 y _", "7.5 35 z 7.25", "8 40 _ 8"]);
    assert_eq!(counts(&desk.import(Kind::Prices, "A.csv", second)), [0, 0, 3, 4]);
}

#[test]
fn a_history_adjusted_for_a_split_continues_the_stored_one_in_either_order() {
    let before = flat_bars(0, &[100.0, 110.0, 120.0, 130.0]);
    let after = flat_bars(2, &[30.0, 32.5, 35.0]).replace(",100\n", ",400\n");
    for files in [[&before, &after], [&after, &before]] {
        let desk = Desk::new();
        let reports = files.map(|file| desk.import(Kind::Prices, "A.csv", file));
        // Four for one: a quarter of the price, and four times the shares.
        assert_eq!(
            desk.stored("prices", "open close volume"),
            ["25", "27.5", "30", "32.5", "35"].map(|price| format!("{price} {price} 400"))
        );
        assert_holds(&reports[1].to_string(), "A (prices times 0.2500)");
    }
}

#[test]
fn a_later_dividend_makes_no_false_return_at_the_joint() {
    let stored = "date,close,adj close\n2024-01-08,100,100\n2024-01-09,100,100\n";
    // A dividend of 2 is paid on the 11th, so holders neither gain nor lose on any day.
    let later = "2024-01-10,100,98\n2024-01-11,98,98\n";
    for overlap in ["2024-01-09,100,98\n", ""] {
        let desk = Desk::new();
        desk.import(Kind::Prices, "A.csv", stored);
        desk.import(Kind::Prices, "A.csv", format!("date,close,adj close\n{overlap}{later}"));
        assert_eq!(desk.stored("prices", "close adj_close"), ["100 98", "100 98", "100 98", "98 98"]);
    }
}

#[test]
fn a_corrected_close_rescales_nothing_and_keeps_its_adjustment() {
    let desk = Desk::new();
    desk.import(Kind::Prices, "A.csv", "date,open,close,adj close\n2024-01-08,10,10,5\n2024-01-09,10,11,5.5\n");
    desk.import(Kind::Prices, "A.csv", "date,open,close\n2024-01-09,10,12\n2024-01-10,12,13\n");
    assert_eq!(desk.stored("prices", "close adj_close"), ["10 5", "12 6", "13 _"]);
}

#[test]
fn another_stock_does_not_overwrite_the_stored_one_unless_asked() {
    let desk = Desk::new();
    desk.import(Kind::Prices, "A.csv", flat_bars(0, &[10.0; 9]));
    let other = flat_bars(1, &[50.0, 52.0, 50.0, 53.0, 51.0, 54.0, 50.0, 55.0]);
    assert_holds(&desk.refusal(Kind::Prices, "A.csv", other), "do not move with the stored ones");
    assert_eq!(desk.stored("prices", "close"), ["10"; 9]);
    desk.run("import prices A.csv --into data --replace", 0);
    assert_eq!(desk.stored("prices", "close")[..3], ["10", "50", "52"]);
}

#[test]
fn a_jump_between_downloads_that_share_no_day_is_pointed_out() {
    let desk = Desk::new();
    desk.import(Kind::Prices, "A.csv", flat_bars(0, &[100.0, 100.0]));
    assert_holds(&desk.import(Kind::Prices, "A.csv", flat_bars(2, &[50.0])).to_string(), "the price jumps");
}

#[test]
fn stored_news_keeps_its_duplicates_its_dates_and_when_it_was_collected() {
    use crate::pipeline::{dates, instants, save, table, texts};
    let desk = Desk::new();
    desk.write("data/dataset.toml", "market = \"XNYS\"");
    let stored = [
        ("Published", dates(&["2024-01-30"; 2])),
        ("Title", texts(&["Up"; 2])),
        ("collected", instants(&["2024-02-05T12:00:00Z"; 2])),
    ];
    save(&table(stored), &desk.path("data/news.parquet"));
    let report = desk.import(
        Kind::News,
        "news.csv",
        "date,title,collected,label\n2024-01-30,Up,2024-02-01,good\n2024-01-30,Down,,\n",
    );
    assert_eq!(counts(&report), [1, 1, 0, 3]);
    assert_eq!(
        desk.stored("news", "title collected label"),
        ["Down _ _", "Up 2024-02-05T12:00:00Z good", "Up 2024-02-05T12:00:00Z _"]
    );
    assert_eq!(desk.loaded("news", "known_at"), ["2024-01-31T04:59:59.999999Z", "2024-02-05T12:00:00Z"]);
}

#[test]
fn a_restated_filing_is_a_row_of_its_own() {
    let desk = Desk::new();
    desk.import(Kind::Fundamentals, "A.csv", "period_end,filed,revenue\n2023-12-31,2024-02-01,5\n");
    desk.import(Kind::Fundamentals, "A.csv", "period_end,filed,revenue\n2023-12-31,2024-06-01,4\n");
    assert_eq!(desk.stored("fundamentals", "filed revenue"), ["2024-02-01 5", "2024-06-01 4"]);
}

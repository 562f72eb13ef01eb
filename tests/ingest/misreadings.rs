//! Files that invite a plausible but wrong reading.

use ablate::table::column::Day;

use super::*;

fn in_new_york() -> Desk {
    let desk = Desk::new();
    desk.write("data/dataset.toml", "market = \"XNYS\"\ntime_zone = \"America/New_York\"\n");
    desk
}

#[test]
fn earnings_are_dated_by_their_announcement_and_not_their_period() {
    let desk = Desk::new();
    let text = "code,report_date,date,before_after_market,actual,estimate\nA,2024-02-01,2023-12-31,AfterMarket,2,1\n";
    desk.import(Kind::Earnings, "calendar.csv", text);
    assert_eq!(desk.stored("earnings", "date timing eps_actual"), ["2024-02-01 after_close 2"]);
}

#[test]
fn a_headline_has_the_zone_and_the_latest_time_that_its_file_states() {
    // In January New York is 5 hours behind UTC, Chicago 6 and Los Angeles 8.
    let cases = [
        ("published_utc", "2024-01-05 13:30", "13:30:00"),
        ("date,Time (GMT+8)", "2024-01-05,13:30", "05:30:00"),
        ("date,Time (PST)", "2024-01-05,13:30", "21:30:00"),
        ("date,Timezone", "2024-01-05 13:30,America/Chicago", "19:30:00"),
        ("date,Timezone", "2024-01-05 13:30,UTC", "13:30:00"),
        ("date,time", "2024-01-05,16", "21:59:59"),
        ("date,time", "2024-01-05,4 PM", "21:00:00"),
        ("date,time", "2024-01-05,16.30", "21:30:00"),
        ("date,time", "2024-01-05 12:00:00,18:30", "23:30:00"),
    ];
    for (header, cells, time) in cases {
        let desk = in_new_york();
        desk.import(Kind::News, "A.csv", format!("{header},title\n{cells},Up\n"));
        assert_eq!(desk.stored("news", "published"), [format!("2024-01-05T{time}Z")], "{header} {cells}");
    }
}

#[test]
fn the_zone_of_the_dataset_does_not_settle_a_vague_one() {
    for start in [
        "date,title\n2024-01-05 13:30 PT",
        "date,Time (CT),title\n2024-01-05,13:30",
        "date,tz,title\n2024-01-05 13:30,West",
    ] {
        assert_holds(&in_new_york().refusal(Kind::News, "A.csv", format!("{start},Up\n")), "--time-zone");
    }
}

#[test]
fn a_date_lasts_until_it_has_ended_in_the_zone_of_the_file() {
    let desk = Desk::on("XHKG");
    let file = desk.write("news.csv", "date,title\n2024-01-04,Up\n");
    desk.try_import(Kind::News, &file, |import| import.time_zone = Some("America/New_York".into())).unwrap();
    assert_eq!(desk.stored("news", "published"), ["2024-01-05T04:59:59.999999Z"]);
}

#[test]
fn a_bare_number_is_an_hour_or_an_unknown_timing() {
    let desk = in_new_york();
    desk.import(Kind::Earnings, "calendar.csv", "symbol,date,hour\nA,2024-01-05,16\nB,2024-01-05,1\nC,2024-01-05,7\n");
    assert_eq!(desk.stored("earnings", "timing"), ["after_close", "_", "before_open"]);
}

#[test]
fn the_spacing_of_bars_is_judged_for_each_symbol_in_any_order() {
    let file = |step: i32| {
        // 37 and 400 share no factor, so this shuffles the days.
        let bars = (0..400).map(|at| Day(-20_000 + at * 37 % 400 * step)).map(|day| format!("{day},A,5\n{day},B,6\n"));
        format!("date,symbol,close\n{}", bars.collect::<String>())
    };
    assert_eq!(Desk::new().import(Kind::Prices, "all.csv", file(1)).added, 800);
    assert_holds(&Desk::new().refusal(Kind::Prices, "all.csv", file(7)), "weekly bars");
    assert_holds(&Desk::new().refusal(Kind::Prices, "all.csv", file(91)), "not daily bars");
}

#[test]
fn the_figures_of_a_year_never_replace_those_of_a_quarter() {
    let (quarter, year) = ("2023-12-31,2024-02-01,Q4,5,70\n", "2023-12-31,2024-02-01,FY,20,70\n");
    for files in [&[[quarter, year].concat()][..], &[quarter.to_owned(), year.to_owned()][..]] {
        let desk = Desk::new();
        for rows in files {
            desk.import(Kind::Fundamentals, "A.csv", format!("period_end,filed,period,revenue,equity\n{rows}"));
        }
        assert_eq!(desk.stored("fundamentals", "revenue revenue_fiscal_year equity"), ["5 20 70"]);
    }
}

#[test]
fn a_few_days_of_another_stock_rescale_nothing() {
    let desk = Desk::new();
    desk.import(Kind::Prices, "A.csv", flat_bars(0, &[10.0; 9]));
    let other = flat_bars(4, &[50.0, 52.0, 50.0, 53.0, 51.0]);
    assert_holds(&desk.refusal(Kind::Prices, "A.csv", other), "do not move with the stored ones");
}

#[test]
fn a_second_import_fills_in_when_a_headline_was_collected() {
    let desk = Desk::new();
    desk.import(Kind::News, "A.csv", "date,title\n2024-01-02,Up\n");
    desk.import(Kind::News, "A.csv", "date,title,collected\n2024-01-02,Up,2024-01-09T10:00:00Z\n");
    assert_eq!(desk.loaded("news", "known_at"), ["2024-01-09T10:00:00Z"]);
}

#[test]
fn tickers_of_one_letter_are_no_close_and_volume() {
    let message = Desk::new().refusal(Kind::Prices, "portfolio.csv", "Date,AAPL,C,MSFT,V\n2024-01-02,185,53,370,258\n");
    assert_holds(&message, "no column is recognised as `close`");
}

#[test]
fn names_of_files_invent_no_symbol() {
    for name in ["NASDAQ_AAPL, 1D", "Download Data - STOCK_US_XNAS_AAPL", "AAPL-2024", "AAPL_2024Q1", "aapl_us_d"] {
        let desk = Desk::new();
        desk.import(Kind::Prices, &format!("{name}.csv"), flat_bars(0, &[5.0]));
        assert_eq!(desk.stored("prices", "symbol"), ["AAPL"], "{name}");
    }
    assert_holds(&Desk::new().refusal(Kind::Prices, "AAPL_MSFT.csv", flat_bars(0, &[5.0])), "--symbol");
    for (name, symbol) in [("news_2024Q1", "_"), ("headlines_US", "_"), ("NEWS", "_"), ("AAPL_news", "AAPL")] {
        let desk = Desk::new();
        desk.import(Kind::Prices, "AAPL.csv", flat_bars(0, &[5.0]));
        desk.import(Kind::News, &format!("{name}.csv"), "date,title\n2024-01-02,Up\n");
        assert_eq!(desk.stored("news", "symbol"), [symbol], "{name}");
    }
}

#[test]
fn accounting_cells_and_joined_units_are_read() {
    let desk = Desk::new();
    let text = "period_end,filed,Revenue (USDm),Equity (TEUR),FCF (千万元),Assets (RMB),net_income,debt\n\
                2023-12-31,2024-02-01,5,5,5,5,\" $(20.00)\",\" $-   \"\n";
    desk.import(Kind::Fundamentals, "A.csv", text);
    let stored = desk.stored("fundamentals", "revenue equity free_cash_flow total_assets net_income debt");
    assert_eq!(stored, ["5000000 5000 50000000 5 -20 0"]);
}

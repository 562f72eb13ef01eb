//! Ordinary files give the right values with no flag.

use ablate::table::column::Day;
use proptest::prelude::*;

use super::*;

/// What each of the layouts below holds.
const TWO_BARS: [&str; 2] =
    ["ACME 2024-01-30 1200.5 1250 1190.25 1240 1500000", "ACME 2024-01-31 1240 1260 1230 1255.75 980"];

#[test]
fn vendor_layouts_give_the_same_bars() {
    let layouts = [
        // Newest first, with currency signs and spaces.
        "Date, Close/Last, Volume, Open, High, Low\n01/31/2024, \"$1,255.75\", 980, $1240, $1260, $1230\n\
         01/30/2024, $1240, 1500000, $1200.5, $1250, $1190.25\n",
        "\u{feff}\"Date\",\"Price\",\"Open\",\"High\",\"Low\",\"Vol.\",\"Change %\"\r\n\
         \"Jan 31, 2024\",\"1,255.75\",\"1,240.00\",\"1,260.00\",\"1,230.00\",\"0.98K\",\"1.27%\"\r\n\
         \"Jan 30, 2024\",\"1,240.00\",\"1,200.50\",\"1,250.00\",\"1,190.25\",\"1.50M\",\"-0.10%\"\r\n",
        "Tanggal,Terakhir,Pembukaan,Tertinggi,Terendah,Vol.\n30/01/2024,1.240,\"1.200,5\",1.250,\"1.190,25\",\"1,50M\"\n\
         31/01/2024,\"1.255,75\",1.240,1.260,1.230,980\n",
        "sep=;\nKurse der ACME AG\n\nDatum;Eröffnung;Hoch;Tief;Schlusskurs;Stücke;\n\
         30.01.24;1.200,50 €;1.250,00 €;1.190,25 €;1.240,00 €;1,5 Mio.;\n;;;;;;\n31.01.24;1 240;1 260;1 230;1 255,75;980;\n\
         Summe;;;;;1.500.980;\nQuelle: Börse\n",
        "日期,开盘,收盘,最高,最低,成交量(万股)\n2024年1月30日,1200.5,1240,1250,1190.25,150\n2024/1/31,1240,1255.75,1260,1230,0.098\n",
        "<DATE>\t<TIME>\t<OPEN>\t<HIGH>\t<LOW>\t<CLOSE>\t<TICKVOL>\t<VOL>\r2024.01.30\t00:00:00\t1200.5\t1250\t1190.25\t1240\t1500000\t0\r\
         2024.01.31\t00:00:00\t1240\t1260\t1230\t1255.75\t980\t0\r",
        ",trade_date,open,high,low,close,vol\n0,20240130,1200.5,1250,1190.25,1240,1.5E+06\n1,20240131,1240,1260,1230,1255.75,980\n",
        // An index with no name, then a header repeated by joining two files, and a day with no bar.
        ",Open,High,Low,Close,Volume\n2024-01-30 00:00:00-05:00,1200.5,1250,1190.25,1240,1500000\n,Open,High,Low,Close,Volume\n\
         2024-01-31 00:00:00-05:00,1240,1260,1230,1255.75,980\n2024-02-01 00:00:00-05:00,null,null,null,null,null\n",
        // 45,321 days after 1899-12-30, and 14:30 UTC.
        "Date|Open|High|Low|Close|Volume\n45321|1200.5|1250|1190.25|1240|1500000\n1706711400|1240|1260|1230|1255.75|980",
        r#"{"results": [{"t": 1706590800000, "o": 1200.5, "h": 1250, "l": 1190.25, "c": 1240, "v": 1500000},
                        {"t": 1706677200000, "o": 1240, "h": 1260, "l": 1230, "c": 1255.75, "v": 980}]}"#,
    ];
    for layout in layouts {
        let desk = Desk::new();
        desk.import(Kind::Prices, "ACME.csv", layout);
        assert_eq!(desk.stored("prices", BAR), TWO_BARS, "{layout}");
    }
}

#[test]
fn the_symbol_comes_from_the_header_before_the_name_of_the_file() {
    let rows = "2024-01-30,1200.5,1250,1190.25,1240,1500000\n2024-01-31,1240,1260,1230,1255.75,980\n";
    let headers = [
        "Price,Open,High,Low,Close,Volume\nTicker,ACME,ACME,ACME,ACME,ACME\nDate,,,,,",
        "Ticker,ACME,ACME,ACME,ACME,ACME\nPrice,Open,High,Low,Close,Volume\nDate,,,,,",
        "Price,Open,High,Low,Close,Volume,note\n \nTicker,ACME,ACME,ACME,ACME,ACME,x\nDate,,,,,,y",
        "Symbol: ACME\nDate,2024-02-01\nDate,Open,High,Low,Close,Volume",
        "Date,ACME.Open,ACME.High,ACME.Low,ACME.Close,ACME.Volume",
    ];
    for header in headers {
        let desk = Desk::new();
        let report = desk.import(Kind::Prices, "OTHER.csv", format!("{header}\n{rows}")).to_string();
        assert_eq!(desk.stored("prices", BAR), TWO_BARS, "{header}");
        assert_holds(&report, "ACME, from the header");
    }
}

#[test]
fn names_of_files_give_symbols_with_their_leading_zeros() {
    let names = [
        ("0700.HK.csv", "0700.HK"),
        ("000001.csv", "000001"),
        ("2020.csv", "2020"),
        ("aapl.CSV", "AAPL"),
        ("BRK-B (1).csv", "BRK-B"),
        ("ALL.csv", "ALL"),
        ("Data Historis BBCA.csv", "BBCA"),
        ("MSFT-prices.txt", "MSFT"),
        ("XAUUSD_Daily_201912230000_202003170000.csv", "XAUUSD"),
        ("nvda_2023.csv", "NVDA"),
    ];
    for (name, symbol) in names {
        let desk = Desk::new();
        desk.import(Kind::Prices, name, flat_bars(0, &[5.0]));
        assert_eq!(desk.stored("prices", "symbol"), [symbol]);
    }
    for name in ["prices.csv", "HistoricalData_1706711400000.csv", "prices_2024.csv"] {
        assert_holds(&Desk::new().refusal(Kind::Prices, name, flat_bars(0, &[5.0])), "--symbol");
    }
}

#[test]
fn codes_keep_or_get_back_their_leading_zeros() {
    let desk = Desk::on("XSHE");
    let rows = ["'000001", "\"=\"\"000002\"\"\"", "63", "300750"].map(|code| format!("{code},2024-01-31,5\n"));
    desk.import(Kind::Prices, "all.csv", format!("code,date,close\n{}", rows.concat()));
    assert_eq!(desk.stored("prices", "symbol"), ["000001", "000002", "000063", "300750"]);
}

#[test]
fn case_and_separate_accents_make_no_second_row() {
    let desk = Desk::new();
    desk.import(
        Kind::News,
        "news.csv",
        "symbol,date,title\nAAPL,2024-01-31,Café\naapl,2024-01-31,Cafe\u{301}\nBCpC,2024-01-31,Up\n",
    );
    assert_eq!(desk.stored("news", "symbol title"), ["AAPL Café", "BCpC Up"]);
}

#[test]
fn a_quotation_in_tab_separated_text_keeps_its_quotes() {
    let desk = Desk::new();
    desk.import(
        Kind::News,
        "news.tsv",
        "date\ttitle\n2024-01-30\t\"Buy\" says Kim\n2024-01-31\t\"Sell\"\n2 rows exported\n",
    );
    assert_eq!(desk.stored("news", "title"), ["\"Buy\" says Kim", "Sell"]);
}

#[test]
fn text_in_other_encodings_and_in_gzip_is_read() {
    let text = "日期,股票代码,标题\n2024-01-31,600519,贵州茅台发布年度业绩预告，净利润同比增长\n";
    let utf16: Vec<u8> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [encoding_rs::GBK.encode(text).0.to_vec(), utf16, gzip(text.as_bytes())] {
        let desk = Desk::on("XSHG");
        desk.import(Kind::News, "news.csv", bytes);
        assert_eq!(desk.stored("news", "symbol title"), ["600519 贵州茅台发布年度业绩预告，净利润同比增长"]);
    }
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    std::io::Write::write_all(&mut packer, bytes).unwrap();
    packer.finish().unwrap()
}

#[test]
fn no_spelling_of_a_time_makes_a_headline_known_early() {
    // New York is 5 hours behind UTC in January, so its day ends at 04:59:59.999999 UTC.
    let (afternoon, end_of_day) = ("2024-01-31T21:05:00Z", "2024-02-01T04:59:59.999999Z");
    let spellings = [
        ("2024-01-31T16:05:00-05:00", afternoon),
        ("2024-02-01 02:35:00+0530", afternoon),
        ("Wed, 31 Jan 2024 21:05:00 GMT", afternoon),
        ("Wed Jan 31 21:05:00 +0000 2024", afternoon),
        ("January 31st, 2024 at 4:05 p.m. ET", afternoon),
        ("Jan 31, 2024, 4:05 PMEST", afternoon),
        ("01 Februari 2024 04.05 WIB", afternoon),
        ("1/31/2024 4:05 PM", afternoon),
        ("20240131T160500", afternoon),
        ("202401311605", afternoon),
        ("45322.670138889", afternoon),
        ("1706735100", afternoon),
        ("1706735100000", afternoon),
        ("2024-01-31", end_of_day),
        ("31-Jan-24", end_of_day),
        ("2024-01-31 00:00:00", end_of_day),
        ("2024-01-31T00:00:00Z", end_of_day),
        ("2024-01-31T05:00:00Z", end_of_day),
        ("1706659200", end_of_day),
        // A true time, which only happens to be midnight in UTC.
        ("2024-01-31T19:00:00-05:00", "2024-02-01T00:00:00.000001Z"),
        // The clocks showed this twice.
        ("2023-11-05 01:30", "2023-11-05T06:30:00Z"),
    ];
    for (spelling, known_at) in spellings {
        let desk = Desk::new();
        let file = desk.write("news.csv", format!("published,title\n\"{spelling}\",Up\n"));
        desk.try_import(Kind::News, &file, |import| import.time_zone = Some("America/New_York".into())).unwrap();
        assert_eq!(desk.loaded("news", "known_at"), [known_at], "{spelling}");
    }
}

#[test]
fn a_column_of_times_joins_the_column_of_dates() {
    let desk = Desk::new();
    desk.write("data/dataset.toml", "market = \"XNYS\"\ntime_zone = \"UTC\"\n");
    desk.import(
        Kind::News,
        "AAPL.csv",
        "Date,Time,Headline\n2024-01-30,9:30 PM,\"Late,\nand \"\"long\"\"\"\n2024-01-31,,Undated\n",
    );
    let expected = ["AAPL 2024-01-30T21:30:00Z Late,\nand \"long\"", "AAPL 2024-02-01T04:59:59.999999Z Undated"];
    assert_eq!(desk.stored("news", "symbol published title"), expected);
}

#[test]
fn json_lines_give_nested_sources_and_a_row_for_each_ticker() {
    let desk = Desk::new();
    let lines = r#"{"publishedAt": "2024-01-31T12:00:00Z", "title": "Merger", "source": {"id": 7, "name": "Wire"}, "tickers": ["B", "A"]}

        {"title": "Rates", "publishedAt": "2024-01-31T13:00:00Z", "source": null, "tickers": [], "id": 1752345678901234567}"#;
    desk.import(Kind::News, "reuters.jsonl", lines);
    let expected = ["A Merger Wire 7 _", "B Merger Wire 7 _", "_ Rates _ _ 1752345678901234567"];
    assert_eq!(desk.stored("news", "symbol title source source_id id"), expected);
}

#[test]
fn earnings_get_their_timing_from_words_or_the_clock() {
    let desk = Desk::new();
    let rows = "A,2024-01-31,BMO\nB,2024-01-31,time-after-hours\nC,2024-01-31,08:00 ET\nD,2024-02-01T01:00:00Z,\n\
                E,2024-01-31,12:00 ET\nF,2024-01-31,TAS\n";
    let report = desk.import(Kind::Earnings, "calendar.csv", format!("Ticker,Earnings Date,Time\n{rows}"));
    let timings = ["before_open", "after_close", "before_open", "after_close", "_", "_"];
    assert_eq!(desk.stored("earnings", "date timing"), timings.map(|timing| format!("2024-01-31 {timing}")));
    assert_holds(&report.to_string(), "TAS");
}

#[test]
fn filings_are_known_when_filed_whatever_other_columns_say() {
    let desk = Desk::new();
    let text = "symbol,date,Filing Date,published,Total Revenue (USD millions),netIncome,capex\n\
                A,12/31/2023,02/01/2024,2023-12-31,\"1,234.5\",(20),5-\nA,03/31/2024,03/01/2024,,1,1,1\n";
    let report = desk.import(Kind::Fundamentals, "filings.csv", text);
    let expected = ["2023-12-31 2024-02-02T04:59:59.999999Z 1234500000 -20 -5"];
    assert_eq!(desk.loaded("fundamentals", "period_end known_at revenue net_income capex"), expected);
    assert_eq!(report.skipped[0].reason, "filed before its period ended");
}

#[test]
fn the_command_prints_what_it_understood() {
    let desk = Desk::new();
    desk.write("in/SAP.csv", "Tag;Ende;Volumen;Notiz\r\n\r\n30.01.2024;1,5;7;a\r\n31.01.2024;-;0;b\r\n");
    let printed = desk.run("import prices in --into data --market xetr --column date=Tag --column close=Ende", 0);
    let expected = "in/SAP.csv: 1 row
  format     semicolon-separated UTF-8
  symbol     SAP, from the file's name
  columns    date = Tag, close = Ende, volume = Volumen
  not found  open, high, low (--column names one)
  date       day first, no times
  numbers    decimal comma
  also kept  1 column: notiz
data/prices.parquet: 1 added, 0 replaced, 0 unchanged, 1 skipped; it has 1 row
  skipped    1 row: no close, first in in/SAP.csv, line 4
";
    assert_eq!(printed, expected);
    assert_eq!(std::fs::read_to_string(desk.path("data/dataset.toml")).unwrap(), "market = \"XETR\"\n");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_day_and_amount_survive_each_spelling(day in 0..20_000, cents in 1..99_999_999_999u64, style in 0..6usize) {
        let (pattern, group, mark, order) = [
            ("%Y-%m-%d", "", ".", "ymd"),
            ("%d.%m.%Y", ".", ",", "dmy"),
            ("%-m/%-d/%y", ",", ".", "mdy"),
            ("%A, %B %-d, %Y", "'", ".", "ymd"),
            ("%Y%m%d", "\u{a0}", ",", "ymd"),
            ("%d-%b-%Y", "", ",", "ymd"),
        ][style];
        let whole = (cents / 100).to_string();
        let groups: Vec<_> = whole.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
        let text = format!("date;close\n{};{}{mark}{:02}\n", Day(day).civil().strftime(pattern), groups.join(group), cents % 100);
        let desk = Desk::new();
        desk.try_import(Kind::Prices, &desk.write("A.csv", text), |import| import.date_order = order.parse().ok()).unwrap();
        prop_assert_eq!(desk.stored("prices", "date close"), [format!("{} {}", Day(day), cents as f64 / 100.0)]);
    }

    #[test]
    fn damaged_files_never_panic(edits in proptest::collection::vec((0..150usize, "[-0-9:;,.\"\n+(éT年 ]{0,6}"), 1..6)) {
        let mut text = "Price,Open,Close,Time\nTicker,A,A,\nDate,,,\n\"Jan 30, 2024\",\"$1,200.50\",1.5K,9:30 PM +05:30\n\
                        31/01/2024,(5),1e3,093000\n1706711400,5,6,0.5\n".to_owned();
        for (at, insert) in edits {
            text.insert_str(text.floor_char_boundary(at), &insert);
        }
        let desk = Desk::new();
        let outcome = desk.try_import(Kind::Prices, &desk.write("A.csv", text), |_| ());
        prop_assert_eq!(outcome.is_ok(), desk.path("data/prices.parquet").exists());
    }
}

#[test]
#[ignore = "needs ../shared/data"]
fn the_nine_real_exports_give_the_expected_values() {
    let exports = repository("../shared/data/exports");
    let expected: Vec<_> =
        csv::Reader::from_path(exports.join("expected.csv")).unwrap().into_records().flatten().collect();
    assert_eq!(expected.len(), 9);
    for row in expected {
        let desk = Desk::new();
        let report = desk.try_import(Kind::Prices, &exports.join(&row[0]), |_| ()).unwrap();
        let skipped: usize = report.skipped.iter().map(|skipped| skipped.rows).sum();
        assert_eq!([report.added + skipped, skipped].map(|count| count.to_string()), [&row[1], &row[8]], "{}", &row[0]);
        let oldest = row.iter().skip(2).take(6).collect::<Vec<_>>().join(" ");
        assert_eq!(desk.stored("prices", "date open high low close volume")[0], oldest);
        assert!(row[9].is_empty() || desk.stored("prices", "symbol")[0] == row[9], "{}", &row[0]);
    }
}

//! Market hours against exchange_calendars, and price limits worked by hand.

use std::collections::BTreeMap;

use ablate::market::Market;
use serde::Deserialize;

const MINUTE: i64 = 60_000_000;
const DAY: i64 = 1440 * MINUTE;

fn day(text: &str) -> i32 {
    (instant(&format!("{text}T00:00Z")) / DAY) as i32
}

fn instant(text: &str) -> i64 {
    text.parse::<jiff::Timestamp>().unwrap().as_microsecond()
}

fn preset(code: &str) -> Market {
    code.parse().unwrap()
}

fn read(value: &str) -> Result<Market, toml::de::Error> {
    toml::from_str::<BTreeMap<String, Market>>(&format!("market = {value}")).map(|table| table["market"].clone())
}

#[test]
fn hours_are_never_later_than_in_exchange_calendars_and_equal_but_for_known_reasons() {
    #[derive(Deserialize)]
    struct Calendar {
        hours: Vec<(i64, i64)>,
        days: String,
    }
    let calendars: BTreeMap<String, Calendar> = serde_json::from_str(include_str!("reference/markets.json")).unwrap();
    for (code, calendar) in calendars {
        let market = preset(&code);
        // The calendar opens with continuous trading, these markets with the auction before it.
        let auctions = [("XSHG", 5), ("XIDX", 5), ("XHKG", 10), ("XBOM", 8)];
        let auction = auctions.iter().find(|(market, _)| *market == code).map_or(0, |(_, minutes)| minutes * MINUTE);
        for (date, letter) in (day("2001-01-01")..).zip(calendar.days.bytes()).filter(|(_, letter)| *letter != b'.') {
            let (open, close) = calendar.hours[usize::from(letter - b'a')];
            let [open, close] = [open, close].map(|minutes| i64::from(date) * DAY + minutes * MINUTE);
            assert!(market.open(date) <= open && market.close(date) <= close, "{code} is late on day {date}");
            // The calendar lacks Jakarta's pandemic hours, and most half days of earlier years.
            let pandemic = code == "XIDX" && (day("2020-03-30")..day("2023-04-03")).contains(&date);
            // Korea starts an hour late on the first day of a year and on that of its university entrance exam.
            let late_start = code == "XKRX" && open == market.open(date) + 60 * MINUTE;
            if date >= day("2012-02-01") && !late_start {
                let expected = (open - auction, close - if pandemic { 60 * MINUTE } else { 0 });
                assert_eq!((market.open(date), market.close(date)), expected, "{code} on day {date}");
            }
        }
    }
}

#[test]
fn a_day_opens_closes_and_ends_in_order_on_its_own_local_date() {
    // Sao Paulo's clocks used to skip and repeat the hour at midnight.
    let around_the_clock = read(r#"{ time_zone = "America/Sao_Paulo", open = "00:00", close = "24:00" }"#).unwrap();
    for market in ["XNYS", "XSHE", "XNSE", "XHKG", "XASX", "UTC"].map(preset).into_iter().chain([around_the_clock]) {
        let centuries = (day("1800-01-01")..day("2301-01-01")).step_by(97);
        for date in centuries.chain(day("2017-01-01")..day("2018-01-01")) {
            let (open, close, end) = (market.open(date), market.close(date), market.end_of_day(date));
            assert!(open < close && close <= end, "{} on day {date}", market.name());
            let dates = [open, close, end, end + 1].map(|instant| market.local_date(instant));
            assert_eq!(dates, [date, date, date, date + 1], "{}", market.name());
        }
        assert!(market.close(i32::MIN) < market.close(i32::MAX));
        assert!(market.local_date(i64::MIN) < market.local_date(i64::MAX));
    }
}

#[test]
fn a_custom_market_follows_daylight_saving_and_survives_saving() {
    let market = read(r#"{ time_zone = "Europe/Zurich", open = "9:00", close = "17:20" }"#).unwrap();
    assert_eq!(market.open(day("2024-01-15")), instant("2024-01-15T08:00Z"));
    assert_eq!(market.close(day("2024-07-15")), instant("2024-07-15T15:20Z"));
    let all_day = read(r#"{ time_zone = "UTC", open = "00:00", close = "24:00" }"#).unwrap();
    assert_ne!(market, all_day);
    for market in [market, all_day, preset("xnys")] {
        assert_eq!(serde_json::from_str::<Market>(&serde_json::to_string(&market).unwrap()).unwrap(), market);
    }
}

#[test]
fn a_wrong_market_is_refused_with_its_cause() {
    let cases = [
        (r#""XNYZ""#, "unknown market `XNYZ` (did you mean `XNYS`?"),
        (r#"{ time_zone = "Asia/Jakata", open = "09:00", close = "16:00" }"#, "did you mean `Asia/Jakarta`?"),
        (r#"{ time_zone = "UTC", open = "9am", close = "16:00" }"#, "`open` is `9am`, not a time"),
        (r#"{ time_zone = "UTC", open = "18:00", close = "17:00" }"#, "not before its close"),
        (r#"{ time_zone = "UTC", open = "09:00" }"#, "missing field `close`"),
        (r#"{ timezone = "UTC" }"#, "unknown field `timezone`"),
        ("7", "expected a market code"),
    ];
    for (value, cause) in cases {
        let error = read(value).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn limits_follow_the_board_the_price_and_the_date() {
    let cases = [
        // 10.05 x 0.9 = 9.045 and 10.05 x 1.1 = 11.055, rounded half up.
        ("XSHG", "600000.SS", "2021-01-04", 10.05, Some((9.05, 11.06))),
        ("XSHG", "300750.SZ", "2020-08-21", 100.0, Some((90.0, 110.0))),
        ("XSHE", "SZ300750", "2020-08-24", 100.0, Some((80.0, 120.0))),
        ("XSHG", "688981", "2020-08-03", 50.0, Some((40.0, 60.0))),
        ("XSHG", "600000", "1996-12-13", 10.0, None),
        ("XSHG", "ACME", "2021-01-04", 10.0, None),
        ("XSHG", "600000", "2021-01-04", f64::NAN, None),
        // 199 x 0.65 = 129.35, up to a tick of 1; 199 x 1.35 = 268.65, down to a tick of 2.
        ("XIDX", "INDX", "2019-06-03", 199.0, Some((130.0, 268.0))),
        // 4,210 x 0.93 = 3,915.3, up to a tick of 10; 4,210 x 1.25 = 5,262.5, down to a tick of 25.
        ("XIDX", "BBRI", "2021-06-03", 4210.0, Some((3920.0, 5250.0))),
        ("XIDX", "BBCA", "2023-06-05", 9000.0, Some((7650.0, 10800.0))),
        ("XIDX", "BBCA", "2023-09-04", 9000.0, Some((7200.0, 10800.0))),
        ("XIDX", "BBCA", "2025-04-08", 9000.0, Some((7650.0, 10800.0))),
        ("XIDX", "INDX", "2019-06-03", 60.0, Some((50.0, 81.0))),
        ("XNYS", "AAPL", "2021-01-04", 100.0, None),
    ];
    for (code, symbol, date, previous, limits) in cases {
        assert_eq!(preset(code).price_limits(symbol, day(date), previous), limits, "{symbol} on {date}");
    }
}

#[test]
fn only_the_last_tick_is_at_the_limit_and_rounding_is_not_beyond_it() {
    // The limits are 3.33 x 0.9 = 2.997 and 3.33 x 1.1 = 3.663; and as above for 4,210.
    let china = ("XSHG", "600000", 3.33, [2.98, 3.0, 3.01, 3.65, 3.66, 3.69]);
    let indonesia = ("XIDX", "BBRI", 4210.0, [3890.0, 3920.0, 3930.0, 5225.0, 5250.0, 5300.0]);
    for (code, symbol, previous, prices) in [china, indonesia] {
        let (market, date) = (preset(code), day("2021-06-03"));
        let ask = |question: fn(&Market, &str, i32, f64, f64) -> bool| {
            prices.map(|price: f64| u8::from(question(&market, symbol, date, previous, f64::from(price as f32))))
        };
        assert_eq!(ask(Market::at_lower_limit), [1, 1, 0, 0, 0, 0], "{code}");
        assert_eq!(ask(Market::at_upper_limit), [0, 0, 0, 0, 1, 1], "{code}");
        assert_eq!(ask(Market::beyond_limit), [1, 0, 0, 0, 0, 1], "{code}");
    }
}

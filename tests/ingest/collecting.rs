//! Feeds from local servers.

use std::io::Write;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use ablate::ingest::{Collect, Collected};
use jiff::{SignedDuration, Timestamp};

use super::*;
use crate::text_models::server::{Request, Server, response, stopped};

const NOON: &str = "Wed, 31 Jan 2024 12:00:00 GMT";

fn desk() -> Desk {
    let desk = Desk::new();
    let names = "symbol,name,aliases\nAAPL,Apple Inc.,iPhone maker;苹果\nAPLE,\"Apple Hospitality REIT, Inc.\",\nT,AT&T Inc.,\n\
                 ALL,The Allstate Corporation,\n600519.SH,贵州茅台酒股份有限公司,茅台\n0700.HK,Tencent Holdings Ltd,\nMCD,McDonald's Corp,\n";
    desk.import(Kind::Symbols, "names.csv", names);
    desk.import(Kind::Prices, "BBCA.csv", flat_bars(0, &[5.0]));
    desk
}

fn item(title: &str, date: &str) -> String {
    format!("<item><title><![CDATA[{title}]]></title><pubDate>{date}</pubDate></item>")
}

fn rss(items: &str) -> String {
    format!("<?xml version=\"1.0\"?><rss version=\"2.0\"><channel><title>Wire</title>{items}</channel></rss>")
}

/// A server with no robots.txt.
fn serving(mut answer: impl FnMut(&Request) -> Vec<u8> + Send + 'static) -> Server {
    Server::start(
        move |request| if request.line == "GET /robots.txt" { response(404, "", "") } else { answer(request) },
    )
}

fn serving_items(items: String) -> Server {
    serving(move |_| response(200, "", rss(&items)))
}

fn collect(desk: &Desk, feeds: &[&str]) -> Collected {
    Collect::new(feeds.iter().copied()).run(desk.path("data")).unwrap()
}

fn asked(server: &Server) -> Vec<String> {
    server.take_requests().into_iter().map(|request| request.line).collect()
}

#[test]
fn items_of_each_format_reach_the_dataset_known_from_when_they_were_collected() {
    let server = serving(|request| {
        match request.line.as_str() {
        "GET /rss" => response(200, "", rss(&format!("{}{}", item("<b>Apple</b> &amp; AT&amp;T talk", NOON), item("Rain", NOON)))),
        "GET /gbk" => {
            let feed = rss(&item("茅台提价", "2024-01-31T23:00:00+08:00")).replace("?>", " encoding=\"GBK\"?>");
            response(200, "", encoding_rs::GBK.encode(&feed).0)
        }
        "GET /atom" => response(
            200,
            "",
            "<feed xmlns=\"http://www.w3.org/2005/Atom\"><title>Atomic</title><entry><id>1</id><title>Bank rises</title>\
             <summary>Shares of BBCA rose.</summary><updated>2024-01-31T13:00:00Z</updated></entry></feed>",
        ),
        _ => response(
            200,
            "content-encoding: gzip\r\n",
            super::layouts::gzip(
                br#"{"version": "https://jsonfeed.org/version/1.1", "title": "Jay", "items":
                     [{"id": "1", "title": "Tencent falls", "content_text": "Down", "date_published": "2024-01-31T14:00:00Z"}]}"#,
            ),
        ),
    }
    });
    let (desk, url, start) = (desk(), &server.url, Timestamp::now());
    desk.write("feeds.txt", format!("# Mine\n{url}/atom\n\n{url}/json?key=secret\n{url}/gbk\n"));
    let printed = desk.run(&format!("collect {url}/rss --feeds feeds.txt --into data"), 0);
    assert_holds(&printed, "/rss: 2 items, 1 about the dataset's companies");
    assert!(
        !printed.contains("secret")
            && !std::fs::read_to_string(desk.path("data/.collect.json")).unwrap().contains("secret")
    );
    let expected = [
        "AAPL 2024-01-31T12:00:00Z Apple & AT&T talk Wire",
        "T 2024-01-31T12:00:00Z Apple & AT&T talk Wire",
        "BBCA 2024-01-31T13:00:00Z Bank rises Atomic",
        "0700.HK 2024-01-31T14:00:00Z Tencent falls Jay",
        "600519.SH 2024-01-31T15:00:00Z 茅台提价 Wire",
    ];
    assert_eq!(desk.stored("news", "symbol published title source"), expected);
    let known: Vec<Timestamp> = desk.loaded("news", "known_at").iter().map(|time| time.parse().unwrap()).collect();
    assert!(known.len() == 5 && known.iter().all(|time| (start..Timestamp::now()).contains(time)));
    assert_eq!(asked(&server).iter().filter(|line| line.contains("robots")).count(), 1);
}

#[test]
fn companies_are_found_by_whole_names_and_unmistakable_tickers() {
    let cases = [
        ("Apple's quarter", "AAPL"),
        ("APPLE BEATS", "AAPL"),
        ("The iphone maker beats", "AAPL"),
        ("AAPL, BBCA fall", "AAPL BBCA"),
        ("Pineapple and apple prices; aapl; AAPLX; Applebee", ""),
        ("Apple Hospitality REIT buys a hotel", "APLE"),
        ("T-Mobile says ALL is well at 0700", ""),
        ("Buy $T, says Allstate", "ALL T"),
        ("Insurer (NYSE: ALL) and (0700) gain", "0700.HK ALL"),
        ("McDonald’s opens", "MCD"),
        ("看好苹果和AAPL产业链", "AAPL"),
        ("白酒股600519大涨", "600519.SH"),
        ("成交16005190股", ""),
    ];
    let (desk, server) = (desk(), serving_items(cases.map(|(title, _)| item(title, NOON)).concat()));
    collect(&desk, &[&server.url]);
    let rows = desk.stored("news", "symbol title");
    for (title, expected) in cases {
        let found = rows.iter().filter_map(|row| row.split_once(' ')).filter(|row| row.1 == title).map(|row| row.0);
        assert_eq!(found.collect::<Vec<_>>().join(" "), expected, "{title}");
    }
}

#[test]
fn an_item_is_stored_once_however_it_comes_back() {
    let with_id =
        |id: u8, title: &str, date: &str| item(title, date).replace("</item>", &format!("<guid>{id}</guid></item>"));
    let first = [
        with_id(1, "Apple rise", NOON),
        with_id(2, "Apple sues", NOON),
        item("Apple, undated", ""),
        item("Apple in 9999", "9999-01-01T00:00:00Z"),
    ];
    let later = "Fri, 02 Feb 2024 12:00:00 GMT";
    let second = [
        with_id(1, "Apple rises", NOON),
        with_id(2, "Apple sues", later),
        item("Apple, undated", ""),
        item("Apple of old", NOON),
    ];
    let mut rounds = [first.concat(), second.concat(), with_id(1, "Apple again", later)].into_iter();
    let (desk, server) = (desk(), serving(move |_| response(200, "", rss(&rounds.next().unwrap()))));
    desk.import(Kind::News, "AAPL.csv", "date,title\n2024-01-31,Apple of old\n");
    assert_eq!(collect(&desk, &[&server.url]).added, 4);
    let before = desk.stored("news", "title published collected");
    assert_eq!(collect(&desk, &[&server.url]).repeated, 4);
    assert_eq!(desk.stored("news", "title published collected"), before);
    assert_eq!(collect(&desk, &[&server.url]).added, 1);
    assert_eq!(desk.loaded("news", "title").len(), 6);
}

#[test]
fn an_unchanged_feed_is_not_sent_again_until_the_companies_change() {
    let server =
        serving(|request| match ["if-none-match", "if-modified-since"].map(|name| request.headers.get(name)) {
            [Some(tag), Some(date)] if tag == "\"v1\"" && date == NOON => response(304, "", ""),
            _ => response(
                200,
                &format!("etag: \"v1\"\r\nlast-modified: {NOON}\r\n"),
                rss(&item("Apple buys Acme", NOON)),
            ),
        });
    let (desk, command) = (desk(), format!("collect {} --into data", server.url));
    assert_holds(&desk.run(&command, 0), "1 added");
    assert_holds(&desk.run(&command, 0), "unchanged");
    desk.import(Kind::Symbols, "names.csv", "symbol,name\nACME,Acme Ltd\n");
    assert_holds(&desk.run(&command, 0), "1 added, 1 already there");
}

#[test]
fn robots_txt_is_obeyed_also_after_a_redirect() {
    let strict = Server::start(|request| match request.line.as_str() {
        "GET /robots.txt" => response(200, "", "User-agent: *\nAllow: /\n\nUser-agent: ablate\nDisallow: /private\n"),
        "GET /moved" => response(301, "location: /private/feed\r\n", ""),
        _ => response(200, "", rss(&item("Apple", NOON))),
    });
    let target = format!("location: {}/private/feed\r\n", strict.url);
    let (desk, lax, broken) =
        (desk(), serving(move |_| response(302, &target, "")), Server::start(|_| response(500, "", "")));
    let url = &strict.url;
    let printed = desk
        .run(&format!("collect {url}/private/feed {url}/moved {} {} {url}/open --into data", lax.url, broken.url), 1);
    assert_eq!(printed.matches("robots.txt forbids it").count(), 3, "{printed}");
    assert_holds(&printed, "cannot read robots.txt: the server answered 500");
    assert_eq!(asked(&strict), ["GET /robots.txt", "GET /moved", "GET /open"]);
    assert_eq!(asked(&broken), ["GET /robots.txt"]);
    assert_eq!(desk.stored("news", "title"), ["Apple"]);
}

#[test]
fn a_server_that_asks_for_a_pause_is_left_alone_by_later_runs() {
    for pause in [
        "3600".to_owned(),
        jiff::fmt::rfc2822::DateTimePrinter::new()
            .timestamp_to_rfc9110_string(&(Timestamp::now() + SignedDuration::from_hours(1)))
            .unwrap(),
    ] {
        let (desk, server) = (desk(), serving(move |_| response(429, &format!("retry-after: {pause}\r\n"), "")));
        let command = format!("collect {0}/a {0}/b --into data", server.url);
        assert_eq!(desk.run(&command, 0).matches("asks for a pause").count(), 2);
        assert_eq!(asked(&server), ["GET /robots.txt", "GET /a"]);
        assert_holds(&desk.run(&command, 0), "asks for a pause");
        assert!(asked(&server).is_empty());
    }
}

#[test]
fn a_short_pause_is_waited_out_and_a_failing_robots_txt_is_asked_for_once() {
    let mut answers =
        [response(429, "retry-after: 1\r\n", ""), response(200, "", rss(&item("Apple", NOON)))].into_iter();
    let (busy, broken) = (serving(move |_| answers.next().unwrap()), Server::start(|_| response(500, "", "")));
    let collected = collect(&desk(), &[&busy.url, &format!("{}/a", broken.url), &format!("{}/b", broken.url)]);
    assert_eq!(collected.added, 1);
    assert_eq!(collected.to_string().matches("cannot read robots.txt").count(), 2);
    assert_eq!(asked(&broken), ["GET /robots.txt"]);
}

#[test]
fn the_kind_of_security_is_no_part_of_a_name() {
    let (desk, server) = (Desk::new(), serving_items(item("Apple, Alphabet and Baidu rise", NOON)));
    let names = "symbol,name\nAAPL,Apple Inc. Common Stock\nGOOGL,Alphabet Inc. Class A Common Stock\n\
                 BIDU,Baidu Inc. American Depositary Shares\n";
    desk.import(Kind::Symbols, "names.csv", names);
    collect(&desk, &[&server.url]);
    assert_eq!(desk.stored("news", "symbol"), ["AAPL", "BIDU", "GOOGL"]);
}

#[test]
fn a_crawl_delay_spaces_the_requests() {
    let times = Arc::new(Mutex::new(Vec::new()));
    let record = times.clone();
    let server = Server::start(move |request| {
        record.lock().unwrap().push(Instant::now());
        response(
            200,
            "",
            if request.line.contains("robots") { "User-agent: *\nCrawl-delay: 0.3\n".to_owned() } else { rss("") },
        )
    });
    assert!(collect(&desk(), &[&format!("{}/a", server.url), &format!("{}/b", server.url)]).is_complete());
    let times = times.lock().unwrap();
    assert!(times[2] - times[1] >= Duration::from_millis(300));
}

#[test]
fn bad_feeds_do_not_stop_a_good_one() {
    let server = serving(|request| match request.line.as_str() {
        "GET /page" => response(200, "etag: \"page\"\r\n", "<html>Sign in</html>"),
        "GET /loop" => response(302, "location: /loop\r\n", ""),
        "GET /file" => response(302, "location: file:///feed.xml\r\n", ""),
        "GET /bomb" => response(200, "content-encoding: gzip\r\n", super::layouts::gzip(&vec![b' '; 21 << 20])),
        "GET /deep" => {
            response(200, "", rss(&format!("<item><description>{}</description></item>", "<a>".repeat(200_000))))
        }
        "GET /good" => response(200, "", rss(&item("Apple", NOON))),
        _ => response(404, "", ""),
    });
    let causes = [
        ("page", "no RSS, Atom or JSON feed"),
        ("loop", "redirects more than 5 times"),
        ("file", "other than an HTTP address"),
        ("bomb", "longer than 20971520 bytes"),
        ("deep", "no RSS, Atom or JSON feed"),
        ("gone", "answered 404"),
        ("good", "1 item"),
    ];
    let (desk, feeds) = (desk(), causes.map(|(path, _)| format!("{}/{path}", server.url)).join(" "));
    let printed = desk.run(&format!("collect {feeds} {} --into data", stopped()), 1);
    printed.lines().zip(causes).for_each(|(line, (_, cause))| assert_holds(line, cause));
    assert_holds(&printed, "cannot be reached");
    assert_eq!(desk.stored("news", "title"), ["Apple"]);
    collect(&desk, &[&format!("{}/page", server.url)]);
    assert!(!server.take_requests().pop().unwrap().headers.contains_key("if-none-match"));
}

#[test]
fn a_server_that_drips_is_given_up_on_in_time() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let mut stream = listener.accept().unwrap().0;
        let mut part = &b"HTTP/1.1 200 OK\r\ncontent-length: 100000\r\n\r\n"[..];
        while stream.write_all(part).is_ok() {
            part = b" ";
            std::thread::sleep(Duration::from_millis(20));
        }
    });
    let (desk, start) = (desk(), Instant::now());
    let collected =
        Collect { timeout: Duration::from_millis(300), ..Collect::new([url]) }.run(desk.path("data")).unwrap();
    assert_holds(&collected.to_string(), "timeout");
    assert!(start.elapsed() < Duration::from_secs(10));
}

#[test]
fn only_collected_rows_are_pruned_and_only_when_asked() {
    let recent = (Timestamp::now() - SignedDuration::from_hours(2)).to_string();
    let (desk, server) =
        (desk(), serving_items([item("Apple then", NOON), item("Apple now", &recent), item("Rain", &recent)].concat()));
    desk.import(Kind::News, "AAPL.csv", "date,title,crawlDate,collected_from\n2020-01-31,Imported,2020-02-01,x\n");
    let command = format!("collect {} --into data", server.url);
    desk.run(&command, 0);
    assert_eq!(desk.stored("news", "title"), ["Imported", "Apple then", "Apple now"]);
    assert_holds(&desk.run(&format!("{command} --prune 30d --all"), 0), "1 added, 1 already there, 1 pruned");
    assert_eq!(desk.stored("news", "symbol title"), ["AAPL Imported", "_ Rain", "AAPL Apple now"]);
    assert_eq!(desk.stored("news", "collected_from"), ["_", "127.0.0.1", "127.0.0.1"]);
}

#[test]
fn polling_goes_on_until_it_is_stopped() {
    let mut round = 0;
    let server = serving(move |_| {
        round += 1;
        response(200, "", rss(&item(&format!("Apple {round}"), NOON)))
    });
    let desk = desk();
    let mut child = desk
        .command(&format!("collect {} --into data --every 1s", server.url))
        .stdout(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    let lines = std::io::BufRead::lines(std::io::BufReader::new(child.stdout.take().unwrap()));
    assert_eq!(lines.take(4).count(), 4);
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(desk.stored("news", "title")[..2], ["Apple 1", "Apple 2"]);
}

#[test]
fn a_kill_while_storing_loses_neither_the_stored_news_nor_the_new_items() {
    let server = serving(|request| match request.headers.get("if-none-match") {
        Some(_) => response(304, "", ""),
        None => response(200, "etag: \"v1\"\r\n", rss(&item("Apple", NOON))),
    });
    let command = format!("collect {} --into data", server.url);
    let news =
        format!("date,title\n{}", (0..20_000).map(|number| format!("2020-01-31,Story {number}\n")).collect::<String>());
    let caught = (0..20).find_map(|_| {
        let desk = desk();
        desk.import(Kind::News, "AAPL.csv", &news);
        super::safety::kill_while_writing(&desk, &command).then_some(desk)
    });
    let desk = caught.expect("one of twenty kills should land within the write");
    assert!(desk.stored("news", "title").len() >= 20_000);
    desk.run(&command, 0);
    assert_eq!(desk.stored("news", "title").len(), 20_001);
}

#[test]
fn a_round_with_nothing_to_ask_or_to_look_for_is_refused() {
    let (desk, server) = (Desk::new(), serving_items(String::new()));
    desk.write("data/dataset.toml", "market = \"XNYS\"");
    assert_holds(&desk.run("collect feed.xml --into data", 2), "feed 1 is not an address");
    assert_holds(&desk.run(&format!("collect {} --into data", server.url), 2), "no companies to look for");
    assert!(asked(&server).is_empty());
}

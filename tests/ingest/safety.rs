//! Failures, kills, rivals and oversized files lose nothing.

use std::io::Write;
use std::process::Stdio;
use std::time::{Duration, Instant};

use super::*;

#[test]
fn one_bad_file_among_many_changes_nothing() {
    let desk = Desk::new();
    desk.import(Kind::Prices, "A.csv", flat_bars(0, &[5.0]));
    let before = std::fs::read(desk.path("data/prices.parquet")).unwrap();
    desk.write("in/B.csv", flat_bars(0, &[6.0]));
    desk.write("in/C.csv", "date,close\n2024-01-08,six\n");
    assert_holds(&desk.run("import prices in --into data", 2), "in/C.csv: line 2");
    assert_eq!(std::fs::read(desk.path("data/prices.parquet")).unwrap(), before);
}

#[test]
fn imports_at_the_same_time_all_arrive() {
    let desk = Desk::new();
    let symbols = ["A", "B", "C", "D", "E", "F"];
    let start = |symbol: &str| {
        desk.write(&format!("{symbol}.csv"), flat_bars(0, &[5.0; 500]));
        desk.command(&format!("import prices {symbol}.csv --into data --market XNYS"))
            .stdout(Stdio::null())
            .spawn()
            .unwrap()
    };
    assert!(symbols.map(start).iter_mut().all(|child| child.wait().unwrap().success()));
    assert_eq!(desk.stored("prices", "symbol").len(), 3000);
}

/// Starts the command and kills it while it writes a table, or lets it finish. Says whether it was caught writing.
pub fn kill_while_writing(desk: &Desk, arguments: &str) -> bool {
    let mut child = desk.command(arguments).stdout(Stdio::null()).spawn().unwrap();
    while !desk.path("data/.partial").exists() && child.try_wait().unwrap().is_none() {
        std::thread::sleep(Duration::from_micros(100));
    }
    child.kill().unwrap();
    child.wait().unwrap();
    desk.path("data/.partial").exists()
}

#[test]
fn a_kill_in_the_middle_of_writing_loses_nothing() {
    let rows = |symbol| {
        (0..30_000).map(move |at| format!("{symbol}{},{},{at}\n", at / 100, crate::pipeline::weekday(at % 100)))
    };
    let [old, new] = ["A", "B"].map(|symbol| format!("symbol,date,close\n{}", rows(symbol).collect::<String>()));
    let caught = (0..20).find_map(|_| {
        let desk = Desk::new();
        desk.import(Kind::Prices, "old.csv", &old);
        desk.write("new.csv", &new);
        kill_while_writing(&desk, "import prices new.csv --into data").then_some(desk)
    });
    let desk = caught.expect("one of twenty kills should land within the write");
    assert_eq!(desk.stored("prices", "close").len(), 30_000);
    assert_holds(&desk.run("import prices new.csv --into data", 0), "30,000 added");
    assert!(!desk.path("data/.partial").exists());
}

#[test]
fn input_past_a_limit_is_refused_quickly() {
    let desk = Desk::new();
    std::fs::File::create(desk.path("huge.csv")).unwrap().set_len(5 << 30).unwrap();
    let megabyte = vec![b'0'; 1 << 20];
    desk.write("bomb.csv.gz", super::layouts::gzip(&megabyte).repeat(10_000));
    let mut workbook = zip::ZipWriter::new(std::fs::File::create(desk.path("bomb.xlsx")).unwrap());
    workbook.start_file("xl/sharedStrings.xml", zip::write::SimpleFileOptions::default()).unwrap();
    (0..70).for_each(|_| workbook.write_all(&megabyte).unwrap());
    workbook.finish().unwrap();
    desk.write("wide.csv", ",".repeat(30_000));
    desk.write("sparse.csv", format!("{}\n{}", ",".repeat(19_000), "1\n".repeat(30_000)));
    let limits = [
        ("huge.csv", "4,294,967,296 bytes"),
        ("bomb.csv.gz", "bytes once unpacked"),
        ("bomb.xlsx", "67,108,864 bytes once unpacked"),
        ("wide.csv", "20,000 columns"),
        ("sparse.csv", "500,000,000 cells"),
    ];
    for (name, limit) in limits {
        let start = Instant::now();
        assert_holds(&desk.try_import(Kind::Prices, &desk.path(name), |_| ()).unwrap_err().to_string(), limit);
        assert!(start.elapsed() < Duration::from_secs(10), "{name}");
    }
}

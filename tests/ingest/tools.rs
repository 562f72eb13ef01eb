//! Files that pandas, polars, DuckDB and openpyxl wrote: see tests/reference/vendor_files.py.

use super::*;

const BARS: [&str; 4] = [
    "0005 2024-01-30 61.5 62 61 61.125 1000",
    "0005 2024-01-31 61.25 61.75 60.5 61.5 2000",
    "0700 2024-01-30 280 281 272 273.75 3000",
    "0700 2024-01-31 273.5 275 269 270.625 4000",
];
const PARQUET: [&str; 9] = [
    "pandas-index",
    "pandas-unnamed",
    "pandas-int96",
    "pandas-parts",
    "polars",
    "polars-categories",
    "polars-parts",
    "duckdb",
    "duckdb-parts",
];

fn fixture(name: &str) -> PathBuf {
    repository("tests/reference/vendor_files").join(name)
}

fn copy(from: &Path, to: &Path) {
    if from.is_file() {
        std::fs::copy(from, to).unwrap();
        return;
    }
    std::fs::create_dir(to).unwrap();
    from.read_dir().unwrap().flatten().for_each(|entry| copy(&entry.path(), &to.join(entry.file_name())));
}

fn holding(name: &str) -> Desk {
    let desk = Desk::on("XHKG");
    desk.write("data/dataset.toml", "market = \"XHKG\"");
    copy(&fixture(&format!("{name}.parquet")), &desk.path("data/prices.parquet"));
    desk
}

#[test]
fn the_files_of_each_tool_import_to_the_same_bars() {
    let others = ["wide.parquet", "wide.xlsx", "sheets.xlsx"].map(str::to_owned);
    for name in PARQUET.map(|name| format!("{name}.parquet")).into_iter().chain(others) {
        let desk = Desk::on("XHKG");
        desk.try_import(Kind::Prices, &fixture(&name), |_| ()).unwrap_or_else(|error| panic!("{error}"));
        assert_eq!(desk.stored("prices", BAR), BARS, "{name}");
    }
}

#[test]
fn the_parquet_of_each_tool_loads_as_a_table_of_a_dataset() {
    for name in PARQUET {
        assert_eq!(holding(name).loaded("prices", BAR), BARS, "{name}");
    }
}

#[test]
fn an_import_merges_into_a_file_of_another_tool_but_leaves_a_folder_of_parts_alone() {
    let desk = holding("pandas-unnamed");
    desk.import(Kind::Prices, "0700.csv", format!("{HEADER}\n2024-02-01,1,1,1,270,5\n"));
    assert_eq!(desk.loaded("prices", BAR), [&BARS[..], &["0700 2024-02-01 1 1 1 270 5"]].concat());
    let desk = holding("duckdb-parts");
    assert_holds(&desk.refusal(Kind::Prices, "0700.csv", flat_bars(0, &[270.0])), "a folder of parts");
    assert_eq!(desk.loaded("prices", BAR), BARS);
}

#[test]
fn renaming_a_partition_changes_the_identity_of_a_table() {
    let desk = holding("pandas-parts");
    let contents = || Source::parquet("prices", &desk.path("data/prices.parquet")).unwrap().contents;
    let before = contents();
    std::fs::rename(desk.path("data/prices.parquet/Symbol=0700"), desk.path("data/prices.parquet/Symbol=%5EHSI"))
        .unwrap();
    assert_ne!(contents(), before);
    assert_eq!(desk.loaded("prices", "symbol")[3], "^HSI");
}

#[test]
fn one_sheet_can_be_chosen() {
    let desk = Desk::on("XHKG");
    desk.try_import(Kind::Prices, &fixture("sheets.xlsx"), |import| import.sheet = Some("0700".into())).unwrap();
    assert_eq!(desk.stored("prices", BAR), BARS[2..]);
}

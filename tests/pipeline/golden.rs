//! Stored trials are found by the revisions of their operations, so an output must not change under one revision.

use ablate::table::Grid;

use super::*;

const SCRIPT: &str = r#"
let data = simulate(#{ symbols: 3, days: 130 });
let news = data.news.clean_text().deduplicate();
let scored = news.learn("label").learn("category", #{ of: "aspect", select: "random" });
let tables = [
    data.prices.indicators(),
    data.prices.add(#{ a: col("close").change().rank().rolling_std(5), b: col("volume").ema(4).zscore() })
        .filter(col("a") > 0.2).only(["SIM01", "SIM03"]).between("2018-02-01").sort("b").head(40),
    data.prices.select("close").join_known(data.fundamentals).join_known(data.earnings)
        .join(news.by_trading_day(data.prices).group(["symbol", "date"], #{ n: count() })).rename("n", "m").without("timing"),
    news.classify_like(news.only("SIM01")),
    scored.daily_sentiment(data.prices).placebo(),
    study("golden").seeds(1).trial(|v| data.prices.windows(["adj_close", vif(["open", "low", "volume"])], 4).target(traded_return()).split(holdout())
        .fit(input("window").dense(4).encoder(#{ heads: 2, ffn: 4 }).gru(3).last().dense(1), #{ epochs: 3, learning_rate: 0.01 })).run().outcomes,
    study("golden").seeds(1).trial(|v| data.prices.headlines(news.segment(), #{ days: 3, vocabulary: 50 }).target(traded_return()).split(holdout())
        .fit(input("news").embedding(4).attention_pool().mean().attention_pool("linear").dense(1), #{ epochs: 3, learning_rate: 0.01 })).run().outcomes,
];
for (table, number) in tables { table.write(`${number}.parquet`); }
"#;

/// A sum in which every cell has its own weight. Unlike a hash, it tolerates another processor's rounding.
fn fingerprint(table: &RecordBatch) -> f64 {
    let (grid, mut random) = (Grid::of(table).unwrap(), ablate::random::Random::new(0));
    let cells = grid.rows.iter().flat_map(|row| row.iter().zip(&grid.header)).filter(|(_, name)| *name != "trial");
    let worth = |cell: &ablate::table::Value| {
        cell.number().map_or_else(|| cell.to_string().bytes().map(f64::from).sum::<f64>().sin(), f64::asinh)
    };
    cells.map(|(cell, _)| worth(cell) * random.normal()).sum()
}

#[test]
fn outputs_are_those_of_their_revisions() {
    let mut lab = Lab::new();
    lab.inputs.out = Some(lab.folder.path().to_owned());
    lab.run(SCRIPT).unwrap_or_else(|error| panic!("{}", ablate::render(&error)));
    // Each table's fingerprint and how far rounding may move it. Change one only together with the REVISION behind it.
    let recorded = [
        (-133.663_802, 1e-4),
        (55.169_794_4, 1e-6),
        (812.707_398_7, 1e-6),
        (-7.377, 0.05),
        (-42.6, 0.05),
        (-18.486_758, 1e-4),
        (-18.484_905, 1e-4),
    ];
    let found = [0, 1, 2, 3, 4, 5, 6].map(|number| {
        fingerprint(
            &(ablate::table::Source::parquet("table", &lab.folder.path().join(format!("{number}.parquet")))
                .unwrap()
                .load)()
            .unwrap(),
        )
    });
    assert!(found.iter().zip(recorded).all(|(found, (recorded, slack))| (found - recorded).abs() < slack), "{found:?}");
}

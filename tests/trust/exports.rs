use ablate::report::Markup;
use ablate::table::Grid;

use super::*;

const HOSTILE: [&str; 3] = ["<script>alert(1)</script>", "=cmd()", r"\input{x} $a_b^c$ & 5% #1 | [l](u)"];

#[test]
fn a_grid_exports_with_aligned_figures_and_inert_text() {
    let mut grid = Grid::new(["my_arm", "ic"]);
    grid.rows = vec![vec![HOSTILE[0].into(), (-0.5).into()], vec![HOSTILE[2].into(), f64::NAN.into()]];
    let markdown = r"| my\_arm | ic |
| --- | ---: |
| &lt;script&gt;alert(1)&lt;/script&gt; | -0.5000 |
| \\input\{x\} \$a\_b\^c\$ &amp; 5% \#1 \| \[l\](u) |  |
";
    assert_eq!(Markup::Markdown.table(&grid), markdown);
    let latex = r"\begin{tabular}{lr}
\hline
my\_arm & ic \\
\hline
\textless{}script\textgreater{}alert(1)\textless{}/script\textgreater{} & $-$0.5000 \\
\textbackslash{}input\{x\} \$a\_b\textasciicircum{}c\$ \& 5\% \#1 \textbar{} {[}l{]}(u) &  \\
\hline
\end{tabular}
";
    assert_eq!(Markup::Latex.table(&grid), latex);
}

#[test]
fn symbols_and_headlines_stay_text_in_every_file_of_a_suite() {
    let rows = 3 * 200;
    let news = table([
        ("symbol", from_texts((0..rows).map(|at| HOSTILE[at % 3]))),
        ("published", column::from_dates((0..rows).map(|at| weekday(at / 3).0))),
        ("title", from_texts((0..rows).map(|at| HOSTILE[at / 3 % 3]))),
    ]);
    let mut lab = Lab::on([("prices", walks(&HOSTILE, 200, 0)), ("news", news)]);
    let out = lab.folder.path().join("out");
    lab.inputs.out = Some(out.clone());
    let script = r#"let data = dataset();
        let symbols = data.prices.symbols();
        for name in ["news.csv", "news.md", "news.tex"] { data.news.head(9).write(name); }
        study(symbols[0] + symbols[2]).vary("name", symbols).seeds(1)
            .trial(|v| data.prices.headlines(data.news.rename("title", "text").segment(), #{ days: 2 }).target(traded_return().classes(2))
                .fit(input("news").embedding(#{ width: 4 }).attention_pool().mean().mean().dense(2), #{ epochs: 1 }))
            .backtest(top_k(1))
            .compare("name", symbols[0], symbols[1]).compare("name", symbols[2], symbols[1]).run();"#;
    let suite = lab.host.run_suite(&[("s".to_owned(), Ok(Script::from_text("s", script)))], &lab.inputs).unwrap();
    assert!(suite.runs[0].as_ref().unwrap().is_complete());
    let read = |name: &str| std::fs::read_to_string(out.join(name)).unwrap();
    for page in ["index.html", "s/report.html", "s/tables.md", "s/news.md"].map(read) {
        assert!(page.contains("&lt;script&gt;") && !page.contains("<script"), "{page}");
    }
    for tex in ["s/tables.tex", "s/news.tex"].map(read) {
        assert!(tex.contains(r"\textbackslash{}input\{x\}") && !tex.contains(r"\input"), "{tex}");
    }
    for text in ["s/results.csv", "s/comparisons.csv", "s/backtest/metrics.csv", "s/news.csv"].map(read) {
        let cells: Vec<String> = csv::Reader::from_reader(text.as_bytes())
            .into_records()
            .flat_map(|row| row.unwrap().iter().map(String::from).collect::<Vec<_>>())
            .collect();
        assert!(cells.contains(&"'=cmd()".to_owned()) && !cells.iter().any(|cell| cell.starts_with('=')), "{text}");
    }
}

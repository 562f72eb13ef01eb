//! Phrases and the relevance filter.

use std::sync::Arc;

use ablate::arrow::array::{ArrayRef, ListBuilder, StringBuilder};
use serde_json::json;

use super::*;
use crate::pipeline::{assert_holds, texts};

fn headlines(rows: &[(&'static str, &str)]) -> (&'static str, RecordBatch) {
    ("news", news(&rows.iter().zip(0..).map(|(row, day)| (row.0, at(day, 15.0), row.1.to_owned())).collect::<Vec<_>>()))
}

#[test]
fn phrases_are_verbs_next_to_nouns_in_chinese_and_any_neighbours_elsewhere() {
    // jieba.posseg in Python tags these as 公司/n 发布/v 新/a 产品/n ，/x 提高/v 利润/n.
    let lab = Lab::on([headlines(&[
        ("A", "公司发布新产品，提高利润"),
        ("A", "Profit rises sharply, board says"),
        ("A", "Up"),
    ])]);
    let found = lab.eval(r#"data.news.clean_text().phrases().values("words")"#).to_string().replace('\u{a0}', "+");
    let expected = [
        "公司 发布 新 产品 提高 利润 公司+发布 提高+利润",
        "profit rises sharply board says profit+rises rises+sharply board+says",
        "up",
    ];
    assert_eq!(found, json!(expected).to_string());
}

#[test]
fn relevant_counts_whole_names_and_aliases_once_each_and_keeps_the_nameless() {
    let rows = [
        ("V", "Visa Inc. gains as VISA cards spread"),
        ("V", "Visa Inc. gains"),
        ("V", "Visas are advisable"),
        ("P", "平安银行获批，平安上涨"),
        ("P", "银行股上涨"),
        ("X", "Nothing is known of this one"),
    ];
    let mut lists = ListBuilder::new(StringBuilder::new());
    lists.extend([Some(vec![Some("Visa"), Some("Visa USA")]), Some(vec![Some("平安")]), None]);
    for aliases in [texts(&["Visa USA; Visa", "平安", ""]), Arc::new(lists.finish()) as ArrayRef] {
        let symbols = [("symbol", texts(&["V", "P", "X"])), ("name", texts(&["Visa Inc.", "平安银行", ""]))];
        let lab = Lab::on([headlines(&rows), ("symbols", table(symbols.into_iter().chain([("aliases", aliases)])))]);
        let kept = |mentions| {
            lab.eval(&format!(r#"data.news.clean_text().relevant(data.symbols, {mentions}).values("title")"#))
        };
        assert_eq!(kept(1), json!([0, 1, 3, 5].map(|row| rows[row].1)));
        assert_eq!(kept(2), json!([0, 3, 5].map(|row| rows[row].1)));
        assert_holds(&lab.refusal("data.news.relevant(data.symbols)"), "call clean_text() first");
    }
}

use ablate::arrow::compute::kernels::zip::zip;
use ablate::table::column;
use serde_json::json;

use super::*;
use crate::text_models::server::{Server, response};

fn verdicts(effect: f64) -> Vec<&'static str> {
    let run = Lab::new().run(&format!(
        r#"import "std/scenarios" as scenarios;
        let data = simulate(#{{ effect: {effect:?} }});
        let sentiment = scenarios::sentiment(data);
        study("s").vary("scenario", ["UNI", "CAS", "placebo"]).seeds(5)
            .trial(|v| scenarios::table(v.scenario, data.prices, sentiment).windows(scenarios::inputs(v.scenario), 2).target(next_close())
                .fit(input("window").dense(8).gru(8).last().dense(1), #{{ epochs: 8, learning_rate: 3e-3 }}))
            .compare("scenario", "CAS", "UNI").compare("scenario", "placebo", "UNI").run();"#
    ));
    run.unwrap().studies[0].verdicts.iter().map(|verdict| verdict.judgement.verdict.label()).collect()
}

#[test]
fn news_helps_when_an_effect_is_planted_and_not_when_it_is_zero_or_from_other_dates() {
    let (planted, none) = (verdicts(0.5), verdicts(0.0));
    assert_eq!(planted[0], "better");
    assert!([planted[1], none[0], none[1]].iter().all(|verdict| *verdict != "better"), "{planted:?} {none:?}");
}

#[test]
fn changing_a_months_labels_changes_no_feature_before_the_next_month() {
    let simulated =
        Dataset::simulated(&ablate::market::Simulation { symbols: 2, days: 150, ..Default::default() }).unwrap();
    let raw = |name: &str| (simulated.table(name).unwrap().sources()[name].load)().unwrap();
    let features = |news: &RecordBatch, until: &str| {
        Lab::on([("prices", raw("prices")), ("news", news.clone())]).eval(&format!(
            r#"import "std/scenarios" as scenarios;
            let daily = scenarios::sentiment(data).between((), {until});
            let names = daily.columns();
            names.map(|name| daily.values(name))"#
        ))
    };
    let news = raw("news");
    let days: Vec<Day> = column::instants(&news, "published")
        .unwrap()
        .iter()
        .map(|&time| Day(simulated.market().local_date(time)))
        .collect();
    for month in [1, 3, 5] {
        let inside: Vec<bool> = days.iter().map(|day| day.civil().month() == month).collect();
        let replaced =
            |name: &str, by: &str| zip(&inside.clone().into(), &texts(&vec![by; days.len()]), &news[name]).unwrap();
        let changed =
            with(&news, [("label", replaced("label", "negative")), ("category", replaced("category", "finance"))]);
        let last_day = format!("\"{}\"", jiff::civil::date(2018, month, 1).last_of_month());
        assert_eq!(features(&news, &last_day), features(&changed, &last_day));
        assert_ne!(features(&news, "()"), features(&changed, "()"));
    }
}

fn headlines(rows: &[(&str, &str, &str, &str)]) -> RecordBatch {
    let column = |at: usize| texts(&rows.iter().map(|row| [row.0, row.1, row.2, row.3][at]).collect::<Vec<_>>());
    table([("symbol", column(0)), ("published", column(1)), ("title", column(2)), ("label", column(3))])
}

#[test]
fn daily_indicators_follow_their_definition() {
    let news = headlines(&[
        ("A", "2024-01-08T15:00Z", "a", "positive"),
        ("A", "2024-01-08T16:00Z", "b", "positive"),
        ("", "2024-01-08T17:00Z", "c", "negative"),
        ("A", "2024-01-08T18:00Z", "d", "neutral"),
        ("B", "2024-01-08T22:00Z", "e", "positive"),
    ]);
    let scores = [
        ("polarity_confidence", numbers(&[0.9, 0.5, 0.6, 0.8, 0.7])),
        ("aspect", texts(&["finance", "finance", "finance", "finance", "industry"])),
        ("aspect_confidence", numbers(&[0.2, 0.4, 0.3, 0.9, 1.0])),
    ];
    let lab = Lab::on([("prices", walks(&["A", "B"], 2, 0)), ("news", with(&news, scores))]);
    let daily =
        |options: &str| format!(r#"data.news.rename("label", "polarity").daily_sentiment(data.prices, {options})"#);
    // The rows are A and then B, on the 8th and the 9th.
    let check = |options: &str, column: &str, expected: [f64; 4]| {
        assert_close(&lab.eval(&format!(r#"{}.values("{column}")"#, daily(options))), &expected.map(Some), column);
    };
    check("#{}", "news_finance_confidence", [(0.2 + 0.4 + 0.3 + 0.9) / 4.0, 0.0, 0.3, 0.0]);
    check("#{}", "news_finance_positive_mean", [0.7, 0.0, 0.0, 0.0]);
    check("#{}", "news_finance_positive_max", [0.9, 0.0, 0.0, 0.0]);
    check("#{}", "news_finance_positive_min", [0.5, 0.0, 0.0, 0.0]);
    check("#{}", "news_finance_negative_min", [0.6, 0.0, 0.6, 0.0]);
    check("#{}", "news_industry_positive_mean", [0.0, 0.0, 0.0, 0.7]);
    check("#{ pooled: true }", "news_industry_positive_mean", [0.0, 0.7, 0.0, 0.7]);
    check(r#"#{ cutoff: "next_open" }"#, "news_industry_positive_mean", [0.0, 0.0, 0.7, 0.0]);
    check("#{ aspects: false }", "news_confidence", [0.7, 0.0, 0.6, 0.7]);
    assert_eq!(
        lab.eval(&format!("[{}, {}].map(|t| t.columns().len() - 3)", daily("#{}"), daily("#{ aspects: false }"))),
        json!([35, 7])
    );
}

#[test]
fn selection_takes_the_uncertain_as_many_at_random_or_all() {
    let figures = |options: &str, column: &str| -> Vec<Option<f64>> {
        let code = format!(
            r#"simulate(#{{ days: 100 }}).news.clean_text().learn("label", {options}).figures().values("{column}")"#
        );
        serde_json::from_value(Lab::new().eval(&code)).unwrap()
    };
    let [entropy, random, all] =
        ["entropy", "random", "all"].map(|select| figures(&format!("#{{ select: {select:?} }}"), "share_selected"));
    assert_eq!((entropy[0], entropy[1], all.as_slice()), (Some(1.0), random[1], &[Some(1.0); 5][..]));
    assert!(entropy[1..].iter().all(|share| (0.1..0.6).contains(&share.unwrap())), "{entropy:?}");
    // 8% of simulated headlines hide their tone, so 0.92 + 0.08 / 3 is the best possible.
    let accuracy = figures("#{}", "accuracy");
    assert!(
        accuracy[0].is_none() && accuracy[2..].iter().all(|share| (0.88..0.99).contains(&share.unwrap())),
        "{accuracy:?}"
    );
    // From Tuesday 2018-01-02 to Monday 2018-05-21, and the evening before.
    assert_eq!(figures(r#"#{ every: "week" }"#, "texts").len(), 21);
    assert!((135..=141).contains(&figures(r#"#{ every: "day" }"#, "texts").len()));
}

#[test]
fn a_dated_file_obeys_its_dates_and_no_text_is_scored_by_its_own_label() {
    let mut lessons: Vec<(String, &str)> =
        (0..40).map(|n| (format!("{} item{n}", ["soars", "slumps"][n % 2]), ["Positive", "negatif"][n % 2])).collect();
    lessons.push(("quokka".to_owned(), "neutral"));
    let labelled = table([
        ("text", from_texts(lessons.iter().map(|lesson| &lesson.0))),
        ("label", from_texts(lessons.iter().map(|lesson| lesson.1))),
    ]);
    let news = headlines(&[
        ("A", "2024-01-31T23:00Z", "soars", ""),
        ("A", "2024-02-01T12:00Z", "slumps", ""),
        ("A", "2024-02-02T12:00Z", "Quokka", ""),
        ("A", "2024-02-03T12:00Z", "quokka now", ""),
    ]);
    let scored = |labels: &RecordBatch, column: &str| {
        let lab = Lab::on([("news", news.clone())]).with_file("labels", labels);
        lab.eval(&format!(
            r#"data.news.clean_text().classify_like(read(param("labels")).clean_text()).values("{column}")"#
        ))
    };
    assert_eq!(scored(&labelled, "polarity").as_array().unwrap()[..2], [json!("positive"), json!("negative")]);
    // Only the left-out text is neutral, so the model that scores it cannot know the class.
    let neutral = scored(&labelled, "p_neutral");
    assert!(neutral[2] == 0.0 && neutral[3].as_f64().unwrap() > 0.05, "{neutral}");
    let dated = with(&labelled, [("published", dates(&["2024-01-05"; 41]))]);
    assert_eq!(scored(&dated, "polarity").as_array().unwrap()[..2], [json!(null), json!("negative")]);

    let coded =
        Lab::on([("news", news.clone())]).with_file("labels", &with(&labelled, [("label", numbers(&[1.0; 41]))]));
    let classify = |options: &str| {
        format!(r#"data.news.clean_text().classify_like(read(param("labels")), {options}).values("polarity")[0]"#)
    };
    assert_holds(&coded.refusal(&classify("#{}")), "the label `1` is not one of negative, neutral, positive");
    assert_eq!(coded.eval(&classify(r#"#{ names: #{ "1": "positive" } }"#)), "positive");
}

fn with_tiny_model(lab: Lab, parameter: &str) -> Lab {
    lab.set(parameter, repository("tests/reference/encoders/bert").to_str().unwrap())
}

#[test]
fn a_teacher_labels_translations_and_odd_texts() {
    let server = Server::start(|request| {
        let texts = serde_json::from_slice::<Value>(&request.body).unwrap()["q"].as_array().unwrap().len();
        response(200, "", json!({ "translatedText": vec!["profit"; texts] }).to_string())
    });
    let huge = "laba ".repeat(10_000);
    let titles = ["profit", "🚀🚀", &huge, "<br> 2024-01-08"];
    let news = headlines(&titles.map(|title| ("A", "2024-01-08T12:00Z", title, "")));
    let lab = with_tiny_model(Lab::on([("news", news)]), "teacher").set("translate", &server.url);
    let found = lab.eval(
        r#"import "std/scenarios" as scenarios;
        let news = data.news.clean_text().sort("text");
        [news.classify(pretrained(param("teacher"))), scenarios::labelled(news, ())].map(|scored| scored.values("p_positive"))"#,
    );
    let (direct, translated) = (found[0].as_array().unwrap(), found[1].as_array().unwrap());
    assert!(
        direct.len() == 3 && direct.iter().all(|p| (0.0..1.0).contains(&p.as_f64().unwrap())) && direct[0] != direct[1]
    );
    assert_eq!(*translated, vec![direct[1].clone(); 3]);
}

#[test]
fn an_encoder_student_learns_by_month_and_a_new_month_redoes_no_old_one() {
    let lab = with_tiny_model(Lab::new(), "student");
    let learn = |days: usize| {
        let options = r#"#{ student: pretrained(param("student")), tuning: #{ epochs: 1 } }"#;
        lab.eval(&format!(r#"simulate(#{{ symbols: 1, days: {days} }}).news.clean_text().learn("label", {options}).values("p_positive")"#))
    };
    let models = || std::fs::read_dir(lab.folder.path().join("store/scores")).unwrap().count();
    let (three_months, before) = (learn(63), models());
    let (three_months, four_months) = (three_months.as_array().unwrap(), learn(83));
    assert!(three_months[0].is_null() && three_months.last().unwrap().is_f64());
    assert_eq!(three_months[..], four_months.as_array().unwrap()[..three_months.len()]);
    assert_eq!((before, models()), (2, 3));
}

#[test]
fn a_study_of_news_is_refused_where_a_part_has_none() {
    let script = format!(
        r#"let data = simulate(#{{ symbols: 2, days: 300 }});
        let news = data.news.clean_text().learn("label").by_trading_day(data.prices).filter(col("date") < "2018-09-01" | col("symbol") == param("covered", ""));
        let days = data.prices.join(news.daily_sentiment(data.prices));
        study("s").vary("symbol", days.symbols()).trial(|v| days.only(v.symbol).windows("news_*", 1).target(next_close()).split(holdout()).fit({TINY})).run();"#
    );
    let refusal = Lab::new().run(&script).err().unwrap().to_string();
    assert_holds(
        &refusal,
        "the validation part (2018-10-23 to 2018-12-03) has news on under 5% of its days; the news covers 2018-02-01 to 2018-08-3",
    );
    let one_covered = &Lab::new().set("covered", "SIM02").run(&script).unwrap().studies[0];
    assert_eq!(one_covered.failures().map(|(row, _)| row.levels[0].to_string()).collect::<Vec<_>>(), ["SIM01"; 3]);
}

#[test]
fn a_placebo_row_comes_from_an_earlier_row_of_its_symbol() {
    let rows: Vec<_> = [("A", 0.0), ("B", 1000.0)]
        .iter()
        .flat_map(|&(symbol, base)| (0..60).map(move |day| (symbol, day, base + day as f64 + 1.0)))
        .collect();
    let moved: Vec<Option<f64>> = serde_json::from_value(
        Lab::on([("prices", bars(&rows))]).eval(r#"data.prices.placebo(#{ gap: 5 }).values("close")"#),
    )
    .unwrap();
    assert!(moved[..5].iter().all(Option::is_none));
    assert!(
        (5..60)
            .all(|day| moved[day].unwrap() <= day as f64 - 4.0
                && moved[day + 60].unwrap() == moved[day].unwrap() + 1000.0)
    );
    assert!(moved[5..60].windows(2).any(|pair| pair[1] < pair[0]));
}

#[test]
fn a_script_gets_the_encoders_own_embeddings() {
    use ablate::models::{encoder::Encoder, hub::resolve_folder};

    let news = headlines(&[("A", "2024-01-08T12:00Z", "profit", ""), ("A", "2024-01-08T13:00Z", "a loss", "")]);
    let lab = with_tiny_model(Lab::on([("news", news)]), "model");
    let found = lab.eval(r#"data.news.clean_text().embed(pretrained(param("model"))).values("embedding")[1]"#);
    let store = lab.host.evaluator().store;
    let encoder = Encoder::load(&resolve_folder(&repository("tests/reference/encoders/bert"), &store).unwrap(), &store);
    let found: Vec<f32> = serde_json::from_str(found.as_str().unwrap()).unwrap();
    assert_eq!(found, encoder.unwrap().embed(&["a loss"]).unwrap());
}

//! Sentiment that was learned in a run scores later headlines, without its labels.

use super::*;
use crate::pipeline::repository;

/// Its split is by date, so more data after it trains the same model.
fn study(scored: &str, daily: &str) -> String {
    format!(
        r#"let days = data.prices.join(data.news.clean_text().{scored}.daily_sentiment(data.prices)){daily};
        study("S").seeds(1).trial(|v| days.windows("news_*", 3).target(next_close())
            .split(holdout("2018-03-20", "2018-03-30")).fit(ridge(1))).run()"#
    )
}

/// A model from the data up to 10 April forecasts the 25th as a run that had the headlines between does.
fn check(mut desk: Desk, study: &str, settings: &[(&str, &str)]) {
    let (whole, expected) = (desk.data().clone(), desk.run(study));
    let (end, day) = (i64::from(Day::parse("2018-04-10").unwrap().0) * DAY, Day::parse("2018-04-25").unwrap());
    let today = desk.as_of(NEW_YORK, day, whole.market().close(day.0));
    desk.lab.inputs.data = Some(desk.changed(NEW_YORK, |name, table| match name {
        "prices" => until(&table, "date", end),
        "news" => until(&table, "published", end),
        _ => table,
    }));
    desk.run(study);
    let predictor = settings.iter().fold(desk.predictor(None).unwrap(), |so_far, (k, v)| so_far.with_setting(k, v));
    let mut forecast = predictor.predict(&today, None).unwrap();
    forecast.choices[0].trial = expected.rows[0].name();
    assert_agrees(&forecast, &expected);
}

fn desk() -> Desk {
    Desk::simulated(Simulation { symbols: 2, days: 90, headlines: 1.0, ..Simulation::default() })
}

#[test]
fn the_last_student_scores_headlines_that_the_run_never_saw() {
    check(desk(), &study(r#"learn("label").learn("category", #{ of: "aspect" })"#, ""), &[]);
    let file = r#"classify_like(simulate(#{ seed: 4, days: 20 }).news.clean_text().select(["text", "label"]))"#;
    check(desk(), &study(file, ""), &[]);
}

#[test]
fn a_feature_with_a_long_memory_gets_all_of_the_news() {
    check(desk(), &study(r#"learn("label")"#, r#".add(#{ news_slow: col("news_positive_max").ema(60) })"#), &[]);
}

#[test]
fn a_fine_tuned_student_is_saved_whole_and_a_teacher_is_needed_only_where_it_scores() {
    let model = repository("tests/reference/encoders/distilbert").display().to_string();
    let tuned = r#"learn("label", #{ student: pretrained(param("model")), tuning: #{ epochs: 1 } })"#;
    let with_model = || Desk { lab: desk().lab.set("model", &model) };
    check(with_model(), &study(tuned, ""), &[]);
    check(with_model(), &study(r#"classify(pretrained(param("model"))).learn("polarity")"#, ""), &[]);
    check(with_model(), &study(r#"classify(pretrained(param("model")))"#, ""), &[("teacher", &model)]);
}

#[test]
fn a_store_that_has_lost_the_student_still_gives_a_whole_folder() {
    let (desk, study) = (desk(), study(r#"learn("label")"#, ""));
    desk.run(&study);
    ["store/stages", "out"].into_iter().for_each(|folder| std::fs::remove_dir_all(desk.path(folder)).unwrap());
    let results = desk.run(&study);
    assert_eq!(results.trained, 0);
    assert_agrees(&desk.forecast(desk.data()).unwrap(), &results);

    std::fs::remove_file(desk.path("out/models/index.json")).unwrap();
    assert_holds(&desk.predictor(None).err().unwrap().to_string(), "the release that wrote this folder did not save");
}

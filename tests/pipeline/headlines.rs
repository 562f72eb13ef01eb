//! Headlines as samples: segmentation, windows of days, vocabularies and word vectors.

use ablate::arrow::array::RecordBatch;
use ablate::random::Random;
use ablate::samples::{Fold, HeadlineWindow, Holdout, Samples, Split, Target};
use ablate::table::Plan;
use ablate::table::column::{DAY, from_instants, from_texts};
use ablate::text::{CleanText, Segment, read_vectors};
use serde_json::json;

use super::*;

pub const DAYS: usize = 60;
pub const HOUR: i64 = DAY / 24;

pub type Story = (&'static str, i64, String);

/// The close of a weekday; an hour after it from day 45, when the clocks have changed.
pub fn close(day: usize) -> i64 {
    i64::from(weekday(day).0) * DAY + 21 * HOUR
}

pub fn news(stories: &[Story]) -> RecordBatch {
    table([
        ("symbol", from_texts(stories.iter().map(|story| story.0))),
        ("published", from_instants(stories.iter().map(|story| story.1))),
        ("title", from_texts(stories.iter().map(|story| &story.2))),
    ])
}

/// A headline for stock A before each close.
pub fn routine() -> Vec<Story> {
    (0..DAYS).map(|day| ("A", close(day) - 5 * HOUR, "usual report".to_owned())).collect()
}

pub fn lab(stories: &[Story]) -> Lab {
    Lab::on([("prices", walks(&["A", "B"], DAYS, 0)), ("news", news(stories))])
}

pub fn at_close() -> Target {
    Target::close_return(1.try_into().unwrap())
}

fn at_open() -> Target {
    Target::traded_return(1.try_into().unwrap())
}

/// Training takes the first 42 days. Sample `n` is day `n` of stock A, and sample `DAYS + n` that of B.
pub fn fold(lab: &Lab, window: Value, target: Target, vectors: Option<Plan>) -> Result<Fold> {
    let data = lab.inputs.data.as_ref().unwrap();
    let words = Plan::of(Segment {}, &[&Plan::of(CleanText { columns: Vec::new() }, &[&data.table("news")?])?])?;
    let window: HeadlineWindow = serde_json::from_value(window).unwrap();
    let samples = Samples::new(data.table("prices")?, None)?.with_headlines(window, words, vectors)?;
    samples.with_target(target)?.with_split(Split::Holdout(Holdout::default()))?.fold(&lab.host.evaluator(), 0)
}

fn ids(fold: &Fold, sample: usize) -> Vec<f32> {
    let input = &fold.examples.inputs.0["news"];
    let mut ids = vec![f32::NAN; input.shape().iter().product()];
    input.gather(&[sample as u32], &mut ids);
    ids
}

fn seen(fold: &Fold, sample: u32) -> Vec<String> {
    let day = |day: &Vec<Vec<&str>>| day.iter().map(|words| words.join(" ")).collect::<Vec<_>>().join(" | ");
    fold.headlines[0].read(sample).iter().map(day).collect()
}

#[test]
fn segment_cuts_chinese_as_jieba_does_and_other_text_at_spaces() {
    let titles =
        ["我来到北京清华大学", "他来到了网易杭研大厦。", "AT&amp;T's Q3: profit up 5.2% (U.S.)", "5G概念股大涨 ST"];
    let stories: Vec<Story> = (0..).zip(titles).map(|(day, title)| ("A", close(day), title.to_owned())).collect();
    // The first two are the examples in Python jieba's own README.
    let expected =
        ["我 来到 北京 清华大学", "他 来到 了 网易 杭研 大厦", "at&t's q3 profit up 5.2 u.s", "5g 概念股 大涨 st"];
    assert_eq!(lab(&stories).eval(r#"data.news.clean_text().segment().values("words")"#), json!(expected));
}

#[test]
fn a_sample_sees_the_first_headlines_and_words_of_each_24_hours_up_to_its_decision() {
    // Day 5 is a Monday, so its three days reach back to Friday's close.
    let mut stories = routine();
    let extra = [
        (close(4), "at friday's close"),
        (close(4) + 1, "just after friday's close"),
        (close(5) - 2 * HOUR, "second"),
        (close(5) - HOUR, "third"),
        (close(6), "at tuesday's close"),
        (close(6) + 1, "too late"),
        (close(6) + 17 * HOUR + HOUR / 2, "at wednesday's open"),
    ];
    stories.extend(extra.map(|(time, title)| ("A", time, title.to_owned())));
    let (lab, window) = (lab(&stories), json!({ "days": 3, "per_day": 2, "words": 3 }));
    let by_close = fold(&lab, window.clone(), at_close(), None).unwrap();
    assert_eq!(seen(&by_close, 5), ["just after friday's", "", "usual report | second"]);
    assert_eq!(seen(&by_close, 6)[2], "usual report | at tuesday's close");
    let by_open = fold(&lab, json!({ "days": 1 }), at_open(), None).unwrap();
    assert_eq!(seen(&by_open, 6), ["usual report | at tuesday's close | too late"]);
}

#[test]
fn the_vocabulary_holds_the_commonest_words_of_training_headlines_alone() {
    let mut stories = routine();
    let extra = [(3, "beta alpha once"), (4, "beta alpha gamma"), (9, "gamma beta"), (50, "late late late late")];
    stories.extend(extra.map(|(day, title)| ("B", close(day) - HOUR, title.to_owned())));
    let fold = fold(&lab(&stories), json!({ "days": 2, "per_day": 1, "words": 4, "vocabulary": 4 }), at_close(), None);
    let fold = fold.unwrap();
    // Counts of 42, 42, 3 and 2; gamma ties with alpha and comes later by spelling.
    assert_eq!(fold.fitted.vocabularies["news"].words(), ["report", "usual", "beta", "alpha"]);
    assert_eq!(ids(&fold, DAYS + 4), [4, 5, 1, 0, 4, 5, 1, 0].map(|id| id as f32));
    assert_eq!(ids(&fold, DAYS + 50), [0, 0, 0, 0, 1, 1, 1, 1].map(|id| id as f32));
}

#[test]
fn headlines_known_after_a_decision_change_nothing_that_it_sees() {
    let mut random = Random::new(1);
    for case in 0..12 {
        let mut story = |after: i64| -> Story {
            let words: Vec<String> = (0..1 + random.below(6)).map(|_| format!("w{}", random.below(90))).collect();
            let wait = [0, random.below((close(DAYS) - after) as usize) as i64][random.below(20).min(1)];
            (["A", "B"][random.below(2)], after + 1 + wait, words.join(" "))
        };
        let target = [at_close, at_open][case % 2];
        let window = json!({ "days": 1 + case, "per_day": 3, "words": 4, "vocabulary": 40 });
        let mut stories: Vec<Story> = (0..400).map(|_| story(close(0) - DAY)).collect();
        let before = fold(&lab(&stories), window.clone(), target(), None).unwrap();
        let day = 42 + case;
        stories.retain(|story| story.1 <= before.decided_at[day]);
        stories.extend((0..300).map(|_| story(before.decided_at[day])));
        let after = fold(&lab(&stories), window, target(), None).unwrap();
        assert_eq!(before.fitted.vocabularies, after.fitted.vocabularies);
        for sample in (0..=day).chain(DAYS..=DAYS + day) {
            assert_eq!(ids(&before, sample), ids(&after, sample), "case {case}, sample {sample}");
        }
        assert_ne!(ids(&before, day + 1), ids(&after, day + 1));
    }
}

const WORDS: &str = "data.news.clean_text().segment()";

fn study(trial: &str) -> String {
    format!(r#"import "std/han" as han; let data = dataset(); study("").seeds(1).trial(|v| {trial}).run();"#)
}

#[test]
fn a_stock_without_news_gets_one_prediction_on_every_day() {
    let mut stories = routine();
    stories.extend((0..DAYS).step_by(3).map(|day| ("A", close(day), "profit soars".to_owned())));
    let trial = format!(
        r#"data.prices.headlines({WORDS}).target(close_return().classes(3)).split(holdout()).fit(han::network("full"), #{{ epochs: 1 }})"#
    );
    let run = lab(&stories).run(&study(&trial)).unwrap();
    let trained = run.studies[0].rows[0].done().unwrap();
    let ablate::eval::Values::Classes { probabilities, .. } = &trained.test.values else { panic!() };
    let of = |symbol: &str| {
        let rows = trained.test.symbols.iter().zip(probabilities.chunks(3));
        rows.filter(|(name, _)| &***name == symbol).map(|(_, row)| row).collect::<Vec<_>>()
    };
    // Twelve test days, of which the last has no outcome.
    assert_eq!(of("B"), [of("B")[0]; 11]);
    assert!(of("A").iter().all(|row| *row != of("B")[0]));
    assert!(trained.record.readings[0].coverage.iter().all(|(_, share)| *share == 0.5));
}

#[test]
fn a_study_whose_test_part_has_no_headlines_is_refused_with_the_covered_dates() {
    let trial = format!(
        r#"data.prices.headlines({WORDS}).target(close_return().classes(3)).split(holdout()).fit(han::network("none"))"#
    );
    let refusal = lab(&routine()[..48]).run(&study(&trial)).err().unwrap().to_string();
    assert_holds(&refusal, "the test part (2024-03-14 to 2024-03-29) has news on under 5% of its days");
    assert_holds(&refusal, "the news covers 2024-01-08 to 2024-03-13");
}

#[test]
fn headlines_and_windows_feed_one_network_whose_file_holds_the_vocabulary() {
    let trial = format!(
        r#"data.prices.windows("close", 3).headlines({WORDS}, #{{ days: 2 }}).target(close_return()).split(holdout())
            .fit(input("news").embedding(4).mean().mean().flatten().concat(input("window").flatten()).dense(1), #{{ epochs: 1 }})"#
    );
    let lab = lab(&routine());
    let run = lab.run(&study(&trial)).unwrap();
    let row = &run.studies[0].rows[0];
    // A table of 4 ids by 4, and 2 x 4 + 3 weights and a bias.
    assert_eq!(row.done().unwrap().record.history.parameters, 16 + 12);
    let file = run.studies[0].model(row.id).unwrap();
    let (_, header) = safetensors::SafeTensors::read_metadata(&file).unwrap();
    let description: Value = serde_json::from_str(&header.metadata().as_ref().unwrap()["ablate"]).unwrap();
    assert_eq!(description["fitted"]["vocabularies"], json!({ "news": ["report", "usual"] }));
}

#[test]
fn misuse_of_headlines_is_named() {
    let (lab, samples) = (lab(&routine()), format!("data.prices.headlines({WORDS}).target(close_return())"));
    for (code, message) in [
        ("data.prices.headlines(data.news)".to_owned(), "call clean_text().segment() on the news first"),
        (format!("data.prices.headlines({WORDS}, #{{ days: 0 }})"), "`days` must be from 1 to 1000, got 0"),
        (format!("data.prices.headlines({WORDS}, data.prices)"), "this table holds no word vectors"),
        (format!("{samples}.headlines({WORDS})"), "there already is an input called `news`"),
        (format!(r#"{samples}.fit(input("news").flatten().dense(1))"#), "input `news` holds words, not numbers"),
        (format!(r#"{samples}.windows("close", 2).fit(input("window").embedding())"#), "needs an input of words"),
        (format!(r#"{samples}.fit(input("news").embedding(60000))"#), "use a smaller `vocabulary`"),
        (format!("{samples}.fit(ridge())"), "input `news` holds words, and this model takes only numbers"),
        (r#"word_vectors("vectors.txt")"#.to_owned(), "paths that the user gives"),
        (r#"import "std/han" as han; han::network("no_words")"#.to_owned(), "unknown arm no_words"),
    ] {
        assert_holds(&lab.refusal(&code), message);
    }
}

fn vectors(lab: &Lab, text: &str) -> (PathBuf, Result<Plan>) {
    let path = lab.folder.path().join("vectors.txt");
    std::fs::write(&path, text).unwrap();
    (path.clone(), read_vectors("vectors", &path))
}

#[test]
fn word_vectors_are_known_by_their_contents_however_they_are_saved() {
    let lab = Lab::new();
    let id = |text: &str| vectors(&lab, text).1.unwrap().id();
    let plain = id("2 2\nup 0.5 -1\n涨 2 0.001\n");
    for same in ["up 0.5 -1\n涨 2 0.001", "\u{feff}2 2\r\nup 0.5 -1 \r\n\r\n涨\t2.0\t1e-3\r\n"] {
        assert_eq!(id(same), plain, "{same}");
    }
    assert_ne!(id("2 2\nup 0.5 -1\n涨 2 0.002\n"), plain);
}

#[test]
fn a_faulty_file_of_word_vectors_is_refused_with_its_line() {
    let lab = Lab::new();
    for (text, message) in [
        ("", "it holds no vectors"),
        ("3 2\nup 1 2\ndown 3 4\n", "promises 3 words, and it has 2"),
        ("up 1 2\ndown 3\n", "line 2: `down` has 1 numbers, and the lines before it call for 2"),
        ("up 1 2\ndown 3 nan\n", "line 2: `nan` is not a finite number"),
        ("up;0.5;1.5\n", "line 1: `up;0.5;1.5` is not a word followed by numbers"),
        ("up 0,5 1 2\ndown 0,5 3 4\n", "line 1: `0,5` is not a finite number"),
        ("3000000 300\n", "line 1: the file has over 268435456 numbers"),
    ] {
        assert_holds(&vectors(&lab, text).1.err().unwrap().to_string(), message);
    }
}

#[test]
fn pretrained_vectors_stay_if_frozen_and_move_if_tuned() {
    let lab = lab(&routine());
    let (path, _) = vectors(&lab, "Usual 9 9\nusual 1 2\nREPORT 3 4\nother 5 6\n");
    let lab = lab.set("vectors", path.to_str().unwrap());
    let script = |options: &str| {
        study(&format!(
            r#"data.prices.headlines({WORDS}, word_vectors(param("vectors"))).target(close_return().classes(3)).split(holdout())
                .fit(han::network("full", #{{ {options} }}), #{{ epochs: 1 }})"#
        ))
    };
    let [frozen, tuned] = ["frozen: true", ""].map(|options| {
        let results = &lab.run(&script(options)).unwrap().studies[0];
        let file = results.model(results.rows[0].id).unwrap();
        let table = safetensors::SafeTensors::deserialize(&file).unwrap().tensor("embedding_1.table").unwrap();
        table.data().as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect::<Vec<_>>()
    });
    // After padding and the unknown word come "report" and "usual".
    assert_eq!((&frozen[..2], &frozen[4..]), (&[0.0, 0.0][..], &[3.0, 4.0, 1.0, 2.0][..]));
    assert!(tuned[4..] != frozen[4..] && tuned.iter().zip(&frozen).all(|(a, b)| (a - b).abs() < 0.01));
    let refusal = lab.run(&script("width: 8")).err().unwrap().to_string();
    assert_holds(&refusal, "`width` is 8, but the word vectors have 2 numbers each");

    let foreign = vectors(&lab, "涨 1 2\n").1.ok();
    assert_holds(&fold(&lab, json!({}), at_close(), foreign).err().unwrap().to_string(), "none of the 2 words");
}

#[test]
fn the_report_shades_all_three_levels_and_escapes_the_words() {
    let mut stories = routine();
    stories.extend((0..DAYS).map(|day| ("A", close(day), r#"x"&z1<2 falls"#.to_owned())));
    let mut lab = lab(&stories);
    lab.inputs.out = Some(lab.folder.path().join("out"));
    let trial = format!(
        r#"data.prices.headlines({WORDS}).target(close_return().classes(3)).fit(han::network("full"), #{{ epochs: 1 }})"#
    );
    lab.run(&study(&trial)).unwrap();
    let page = std::fs::read_to_string(lab.folder.path().join("out/report.html")).unwrap();
    for level in ["day", "headline", "word"] {
        assert_holds(&page, &format!(r#"class="{level}" style="--shade:100""#));
    }
    assert_holds(&page, "Mean attention by day");
    assert_holds(&page, ">x&quot;&amp;z1&lt;2</span>");
}

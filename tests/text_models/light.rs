use std::path::Path;

use ablate::models::ngrams::{LightClassifier, LightLearner};
use ablate::random::Random;
use ablate::text::clean;
use arrow::array::AsArray;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use super::{borrowed, largest_gap, winners};

/// Headlines whose verb gives the class, except that a share of `noise` has a label drawn at random.
fn headlines(count: usize, noise: f64, random: &mut Random) -> (Vec<String>, Vec<u32>) {
    let verbs = [["falls", "anjlok", "下跌"], ["meets", "rapat", "开会"], ["rises", "melonjak", "上涨"]];
    let headline = |_| {
        let class = random.below(3);
        let name: String = (0..2).map(|_| ["ko", "ra", "mi", "tel", "茅", "台"][random.below(6)]).collect();
        let label = if random.uniform() < noise { random.below(3) } else { class };
        (format!("{name} {} {}%", verbs[class][random.below(3)], random.below(30)), label as u32)
    };
    (0..count).map(headline).unzip()
}

#[test]
fn unseen_inflections_and_unspaced_chinese_are_classified() {
    let (texts, labels) = headlines(300, 0.0, &mut Random::new(0));
    let model = LightClassifier::fit(&borrowed(&texts), &labels, 3).unwrap();
    let unseen = ["Acme falling", "saham lonjakan", "今天股价下跌了", "董事开会讨论"];
    assert_eq!(winners(&model.probabilities(&unseen), 3), [0, 2, 0, 1]);
}

#[test]
fn confidence_is_the_share_of_labels_that_are_right() {
    let mut random = Random::new(1);
    let ((texts, labels), (unseen, _)) = (headlines(6000, 0.3, &mut random), headlines(500, 0.0, &mut random));
    let probabilities = LightClassifier::fit(&borrowed(&texts), &labels, 3).unwrap().probabilities(&borrowed(&unseen));
    let confidence = probabilities.chunks(3).map(|row| row.iter().copied().fold(0.0, f32::max)).sum::<f32>() / 500.0;
    // 0.7 + 0.3 / 3 of the labels agree with the verb.
    assert!((confidence - 0.8).abs() < 0.03, "{confidence}");
}

#[test]
fn a_continued_fit_agrees_with_a_fresh_one_even_when_a_class_arrives_late() {
    let (texts, labels) = headlines(1500, 0.2, &mut Random::new(2));
    let (texts, mut learner) = (borrowed(&texts), LightLearner::new(3));
    learner.add(&texts[..1], &labels[..1]).unwrap();
    for (texts, labels) in texts[1..].chunks(300).zip(labels[1..].chunks(300)) {
        learner.fit().unwrap();
        learner.add(texts, labels).unwrap();
    }
    let fresh = LightClassifier::fit(&texts, &labels, 3).unwrap();
    let gap = largest_gap(&learner.fit().unwrap().probabilities(&texts), &fresh.probabilities(&texts));
    assert!(gap < 0.04, "{gap}");
}

#[test]
fn absent_classes_get_no_probability() {
    assert_eq!(LightClassifier::fit(&["up"], &[1], 3).unwrap().probabilities(&["down"]), [0.0, 1.0, 0.0]);
    let probabilities = LightClassifier::fit(&["up", "down"], &[2, 0], 3).unwrap().probabilities(&["down"]);
    assert!(probabilities[0] > 0.6 && probabilities[1] == 0.0);
}

#[test]
fn empty_huge_and_emoji_texts_are_learned() {
    let huge = "涨".repeat(3_000_000);
    let texts = ["", "🚀🚀", "📉", &huge];
    let model = LightClassifier::fit(&texts, &[0, 1, 2, 3], 4).unwrap();
    assert_eq!(winners(&model.probabilities(&texts), 4), [0, 1, 2, 3]);
    // With nothing to read, the best guess is each class's share.
    let blind = LightClassifier::fit(&["", " ", "", ""], &[0, 0, 0, 1], 2).unwrap();
    assert!(largest_gap(&blind.probabilities(&["anything"]), &[0.75, 0.25]) < 0.01);
}

#[test]
fn labels_that_do_not_fit_are_refused() {
    assert!(LightClassifier::fit(&[], &[], 3).unwrap_err().message().contains("no labelled rows"));
    assert!(LightClassifier::fit(&["a"], &[3], 3).unwrap_err().message().contains("label 3"));
    assert!(LightClassifier::fit(&[], &[], 0).is_err());
}

#[test]
fn saved_bytes_are_repeatable_and_checked() {
    let (texts, labels) = headlines(50, 0.0, &mut Random::new(3));
    let fit = || LightClassifier::fit(&borrowed(&texts), &labels, 4).unwrap();
    let bytes = fit().to_bytes();
    assert_eq!(bytes, fit().to_bytes());
    assert_eq!(LightClassifier::from_bytes(&bytes).unwrap(), fit());
    for length in [0, 10, 30, 40, 100, bytes.len() - 1] {
        assert!(LightClassifier::from_bytes(&bytes[..length]).unwrap_err().message().contains("damaged"));
    }
}

fn sentfin(split: &str) -> (Vec<String>, Vec<u32>) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/data/sentiment/sentfin.parquet");
    let reader = ParquetRecordBatchReaderBuilder::try_new(std::fs::File::open(path).unwrap()).unwrap();
    let mut rows = Vec::new();
    for batch in reader.build().unwrap().map(Result::unwrap) {
        let [texts, labels, splits] = ["text", "label", "split"].map(|name| batch[name].as_string::<i64>());
        for (row, _) in splits.iter().enumerate().filter(|(_, found)| *found == Some(split)) {
            let class = ["negative", "neutral", "positive"].iter().position(|name| *name == labels.value(row));
            rows.push((clean(texts.value(row)), class.unwrap() as u32));
        }
    }
    rows.into_iter().unzip()
}

#[test]
#[ignore = "needs ../shared/data"]
fn accuracy_on_sentfin_is_at_least_82_percent() {
    let ((texts, labels), (unseen, truth)) = (sentfin("train"), sentfin("test"));
    let probabilities = LightClassifier::fit(&borrowed(&texts), &labels, 3).unwrap().probabilities(&borrowed(&unseen));
    let right = winners(&probabilities, 3).iter().zip(&truth).filter(|(a, b)| a == b).count();
    let accuracy = right as f64 / truth.len() as f64;
    println!("accuracy {accuracy:.4}");
    assert!(accuracy >= 0.82);
}

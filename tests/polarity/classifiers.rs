//! The SVM, naive Bayes and chi-square against `reference/polarity.py`.

use ablate::models::bayes::NaiveBayes;
use ablate::models::linear::SparseRows;
use ablate::models::net::with_instructions;
use ablate::models::svm::{Kernel, Svc};
use ablate::random::Random;
use ablate::text::rank_terms;
use serde::Deserialize;

use crate::pipeline::assert_holds;

const TRAIN: usize = 1_200;
const COLUMNS: usize = 60;

#[derive(Deserialize)]
struct Reference {
    rows: Vec<Vec<u32>>,
    positive: Vec<u8>,
    machines: Vec<Fitted>,
    log_odds: Vec<f64>,
    chi_square: Vec<f64>,
}

#[derive(Deserialize)]
struct Fitted {
    c: f64,
    kernel: Kernel,
    decisions: Vec<f64>,
}

/// The reference, its training and test rows, and the labels of both.
fn reference() -> (Reference, [SparseRows; 2], Vec<bool>) {
    let reference: Reference = serde_json::from_str(include_str!("../reference/polarity.json")).unwrap();
    let matrix = |rows: &[Vec<u32>]| {
        let mut matrix = SparseRows::new(COLUMNS);
        rows.iter().for_each(|row| matrix.push(row.iter().map(|&at| (at, if at % 3 == 2 { 2.0 } else { 1.0 }))));
        matrix
    };
    let (train, test) = reference.rows.split_at(TRAIN);
    let (parts, positive) = ([train, test].map(matrix), reference.positive.iter().map(|&class| class == 1).collect());
    (reference, parts, positive)
}

fn largest_difference(found: &[f64], expected: &[f64]) -> f64 {
    assert_eq!(found.len(), expected.len());
    found.iter().zip(expected).map(|(a, b)| (a - b).abs()).max_by(f64::total_cmp).unwrap()
}

#[test]
fn decision_values_are_scikit_learns_and_sigmoid_accuracy_is_within_a_point() {
    let (reference, [train, test], positive) = reference();
    for Fitted { c, kernel, decisions } in reference.machines {
        let found = Svc::new(kernel, c).fit(&train, &positive[..TRAIN]).unwrap().decisions(&test).unwrap();
        let accuracy = |decisions: &[f64]| {
            decisions.iter().zip(&positive[TRAIN..]).filter(|&(&d, &class)| (d > 0.0) == class).count() as f64 / 600.0
        };
        let difference = largest_difference(&found, &decisions);
        println!("{kernel}, c {c}: off by {difference:.4}, accuracy {}", accuracy(&found));
        match kernel {
            Kernel::Sigmoid { .. } => assert!((accuracy(&found) - accuracy(&decisions)).abs() <= 0.01, "{kernel}"),
            _ => assert!(difference < 1e-2, "{kernel}, c {c}: {difference}"),
        }
    }
}

#[test]
fn portable_kernels_give_the_same_decisions() {
    let (reference, [train, test], positive) = reference();
    let Fitted { c, kernel, decisions } = &reference.machines[2];
    let work = || Svc::new(*kernel, *c).fit(&train, &positive[..TRAIN]).unwrap().decisions(&test).unwrap();
    assert!(largest_difference(&with_instructions("portable", work).unwrap(), decisions) < 1e-2);
}

#[test]
fn the_size_of_the_cache_changes_no_bit() {
    let (_, [train, test], positive) = reference();
    let [none, some, all] = [0, 40_000, usize::MAX].map(|cache_bytes| {
        let svc = Svc { cache_bytes, ..Svc::new(Kernel::Rbf { gamma: 0.2 }, 3.0) };
        svc.fit(&train, &positive[..TRAIN]).unwrap().decisions(&test).unwrap()
    });
    assert!(none == some && some == all);
}

#[test]
fn swapping_the_classes_and_the_order_of_real_valued_rows_negates_the_decisions() {
    for seed in 0..20 {
        let mut random = Random::new(seed);
        let mut examples: Vec<(Vec<(u32, f32)>, bool)> = (0..2 + random.below(80))
            .map(|at| {
                ((0..random.below(4)).map(|_| (random.below(6) as u32, random.normal() as f32)).collect(), at % 2 == 0)
            })
            .collect();
        let fit = |examples: &[(Vec<(u32, f32)>, bool)], swap: bool| {
            let mut rows = SparseRows::new(6);
            examples.iter().for_each(|(row, _)| rows.push(row.iter().copied()));
            let positive: Vec<bool> = examples.iter().map(|(_, class)| *class != swap).collect();
            let svc = Svc { tolerance: 1e-5, ..Svc::new(Kernel::Rbf { gamma: 0.5 }, 2.0) };
            (svc.fit(&rows, &positive).unwrap(), rows)
        };
        let (straight, rows) = fit(&examples, false);
        random.shuffle(&mut examples);
        let negated: Vec<f64> = fit(&examples, true).0.decisions(&rows).unwrap().iter().map(|value| -value).collect();
        assert!(largest_difference(&straight.decisions(&rows).unwrap(), &negated) < 1e-3, "seed {seed}");
    }
}

#[test]
fn naive_bayes_is_scikit_learns() {
    let (reference, [train, test], positive) = reference();
    let found = NaiveBayes { alpha: 0.5 }.fit(&train, &positive[..TRAIN]).unwrap().of(&test).unwrap();
    assert!(largest_difference(&found, &reference.log_odds) < 1e-6);
}

#[test]
fn terms_rank_as_scipys_chi_square_does_and_count_once_in_a_text() {
    let (reference, _, positive) = reference();
    let names: Vec<String> = (0..COLUMNS).map(|column| format!("{column:02}")).collect();
    let twice = |row: &Vec<u32>| row.iter().chain(row).map(|&at| names[at as usize].as_str()).collect();
    let texts: Vec<Vec<&str>> = reference.rows[..TRAIN].iter().map(twice).collect();
    let ranked = rank_terms(texts.iter().map(Vec::as_slice).zip(positive), 40, 1);

    let mut expected: Vec<(&String, f64)> = names.iter().zip(reference.chi_square).collect();
    expected.sort_by(|a, b| b.1.total_cmp(&a.1));
    assert_eq!(ranked.len(), 40);
    for (found, (term, chi_square)) in ranked.iter().zip(expected) {
        assert!(found.term == *term && (found.chi_square - chi_square).abs() < 1e-8, "{found:?}: {term} {chi_square}");
    }
}

#[test]
fn one_class_bad_values_and_overflow_are_refused_by_name() {
    let rows = |values: [f32; 2]| {
        let mut rows = SparseRows::new(1);
        values.into_iter().for_each(|value| rows.push([(0, value)]));
        rows
    };
    let refusal = |kernel, values, positive: &[bool]| {
        Svc::new(kernel, 1.0).fit(&rows(values), positive).err().unwrap().to_string()
    };
    assert_holds(
        &refusal(Kernel::Linear, [1.0, 2.0], &[true, true]),
        "one class only: all 2 training rows are positive",
    );
    assert_holds(&refusal(Kernel::Linear, [1.0, 2.0], &[true]), "2 training rows but 1 labels");
    assert_holds(&refusal(Kernel::Linear, [1.0, f32::NAN], &[true, false]), "cannot take NaN in column 0");
    assert_holds(&refusal(Kernel::Rbf { gamma: 0.0 }, [1.0, 2.0], &[true, false]), "`gamma` must be above 0");
    let steep = Kernel::Polynomial { gamma: 1e6, coef0: 0.0, degree: 9 };
    assert_holds(&refusal(steep, [1.0, 2.0], &[true, false]), "overflow");
    let bayes = NaiveBayes::default().fit(&rows([1.0, 2.0]), &[false, false]).err().unwrap();
    assert_holds(bayes.message(), "all 2 training rows are negative");
}

use ablate::models::linear::{Coefficients, Logistic, Product, SparseRows};
use serde::Deserialize;

use super::{largest_gap, read_reference};

#[derive(Deserialize)]
struct Case {
    rows: Vec<Vec<f32>>,
    labels: Vec<u32>,
    classes: usize,
    c: f64,
    class_weights: Option<Vec<f64>>,
    probabilities: Vec<f64>,
}

fn sparse(rows: &[Vec<f32>]) -> SparseRows {
    let mut sparse = SparseRows::new(rows[0].len());
    rows.iter().for_each(|row| sparse.push((0..).zip(row.iter().copied()).filter(|&(_, value)| value != 0.0)));
    sparse
}

fn exact(c: f64, class_weights: Option<Vec<f64>>) -> Logistic {
    Logistic { c, class_weights, tolerance: 1e-14, steps: 2000 }
}

#[test]
fn probabilities_match_scikit_learn_with_two_classes_weights_and_an_absent_class() {
    for case in read_reference::<Vec<Case>>("logistic.json") {
        let (rows, start) = (sparse(&case.rows), Coefficients::zeros(case.rows[0].len(), case.classes));
        let fitted = exact(case.c, case.class_weights).fit(&rows, &case.labels, start).unwrap();
        let gap = largest_gap(&fitted.probabilities(&rows).unwrap(), &case.probabilities);
        assert!(gap < 1e-5, "{} classes: {gap}", case.classes);
    }
}

#[test]
fn a_product_learns_what_the_multiplied_matrix_does() {
    let left = [vec![1.0, 0.0], vec![0.0, 2.0], vec![1.0, 1.0]];
    let right = [vec![1.0, 0.0, 3.0], vec![0.0, -1.0, 1.0]];
    let multiplied = sparse(&[vec![1.0, 0.0, 3.0], vec![0.0, -2.0, 2.0], vec![1.0, -1.0, 4.0]]);
    let product = Product::new(sparse(&left), sparse(&right));
    let expected = exact(1.0, None).fit(&multiplied, &[0, 1, 2], Coefficients::zeros(3, 3)).unwrap();
    let fitted = exact(1.0, None).fit(&product, &[0, 1, 2], Coefficients::zeros(3, 3)).unwrap();
    assert!(largest_gap(&fitted.weights, &expected.weights) < 1e-5);
}

#[test]
fn values_and_shapes_that_do_not_fit_are_named() {
    let message = |value, labels: &[u32], columns| {
        let fitted = exact(1.0, None).fit(&sparse(&[vec![value], vec![1.0]]), labels, Coefficients::zeros(columns, 2));
        fitted.unwrap_err().to_string()
    };
    assert!(message(f32::NAN, &[0, 1], 1).contains("not finite"));
    assert!(message(2.0, &[0, 2], 1).contains("label 2 is outside the 2 classes"));
    assert!(message(2.0, &[0], 1).contains("2 training rows but 1 labels"));
    assert!(message(2.0, &[0, 1], 3).contains("6 weights do not fit 1 columns"));
}

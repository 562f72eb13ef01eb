use std::hint::black_box;

use statrs::function::erf::erfc;

use super::rows::{Activation, layer_norm, softmax};
use super::simd::Level;
use super::*;
use crate::random::Random;

/// Small whole numbers, whose sums of products are exact in any order.
fn whole_numbers(random: &mut Random, len: usize) -> Vec<f32> {
    (0..len).map(|_| random.below(9) as f32 - 4.0).collect()
}

#[test]
fn products_equal_the_triple_loop_for_any_shape_layout_and_start() {
    Level::each(|level| {
        let mut random = Random::new(1);
        for case in 0..240 {
            let mut size = |large| if case % 12 == large { 140 + random.below(200) } else { 1 + random.below(26) };
            let (rows, depth, columns) = (size(0), size(1), size(2));
            let columns = if case % 5 == 0 { [3, 8, 16, 24, 48, 64, 80][random.below(7)] } else { columns };
            let [a, b, bias, before] = [rows * depth, depth * columns, columns, rows * (columns + 3)]
                .map(|len| whole_numbers(&mut random, len));
            let [flip_a, flip_b, packed] = [(); 3].map(|()| random.below(2) == 1);
            let left = if flip_a { Matrix::new(&a, rows).transposed() } else { Matrix::new(&a, depth) };
            let right = if flip_b { Matrix::new(&b, depth).transposed() } else { Matrix::new(&b, columns) };
            let starts = [Start::Zero, Start::Output, Start::Row(&bias), Start::Rows(&before[..rows * columns])];
            let start = starts[random.below(4)];

            let mut expected = before.clone();
            for (row, column) in (0..rows).flat_map(|row| (0..columns).map(move |column| (row, column))) {
                let target = &mut expected[row * (columns + 3) + 1 + column];
                let term = |k| {
                    a[if flip_a { k * rows + row } else { row * depth + k }]
                        * b[if flip_b { column * depth + k } else { k * columns + column }]
                };
                let first = match start {
                    Start::Zero => 0.0,
                    Start::Output => *target,
                    Start::Row(bias) => bias[column],
                    Start::Rows(all) => all[row * columns + column],
                };
                *target = (first + (0..depth).map(term).sum::<f32>()).max(if packed { 0.0 } else { f32::MIN });
            }

            let mut actual = before.clone();
            let output = MatrixMut::new(&mut actual, columns + 3).columns(1..columns + 1);
            if packed {
                let mut weights = Packed::default();
                weights.pack(right);
                multiply_packed(output, left, &weights, start, true);
            } else {
                multiply(output, left, right, start);
            }
            assert_eq!(actual, expected, "{level:?}: {rows} x {depth} x {columns}");
        }
    });
}

#[test]
#[should_panic(expected = "shapes of a product")]
fn a_product_of_unlike_shapes_never_reads_out_of_bounds() {
    multiply(MatrixMut::new(&mut [0.0; 4], 2), Matrix::new(&[0.0; 6], 3), Matrix::new(&[0.0; 4], 2), Start::Zero);
}

#[test]
fn activations_and_their_slopes_match_double_precision() {
    type Exact = fn(f64) -> f64;
    let functions: [(Activation, Exact); 5] = [
        (Activation::Relu, |x| x.max(0.0)),
        (Activation::Gelu, |x| x * 0.5 * erfc(-x / 2f64.sqrt())),
        (Activation::Elu, |x| if x > 0.0 { x } else { x.exp_m1() }),
        (Activation::Tanh, f64::tanh),
        (Activation::Sigmoid, |x| 1.0 / (1.0 + (-x).exp())),
    ];
    let inputs: Vec<f32> = (-1000..1001).map(|i| i as f32 * 0.012 + 0.005).chain([-1e4, -95.0, 95.0, 1e4]).collect();
    Level::each(|level| {
        for (function, exact) in functions {
            let (mut values, mut slopes) = (inputs.clone(), vec![1.0; inputs.len()]);
            function.apply(&mut values);
            function.chain(&inputs, &mut slopes);
            for ((&x, value), slope) in inputs.iter().zip(values).zip(slopes) {
                let x = f64::from(x);
                let difference = (exact(x + 1e-3) - exact(x - 1e-3)) / 2e-3;
                assert!((f64::from(value) - exact(x)).abs() < 1e-6, "{level:?} {function:?}({x}) = {value}");
                assert!((f64::from(slope) - difference).abs() < 2e-6, "{level:?} {function:?}'({x}) = {slope}");
            }
            let mut diverged = [f32::NAN];
            function.apply(&mut diverged);
            // The emulation's `max` drops NaN, as no real instruction set's does here.
            assert!(diverged[0].is_nan() || matches!(level, Level::Emulated512), "{level:?} {function:?}");
        }
    });
}

#[test]
fn softmax_and_layer_norm_give_the_values_worked_by_hand() {
    Level::each(|_| {
        // exp(0.5 * 2 ln k) = k, so the shares are 1/8, 3/8, 4/8; a row's offset cancels.
        let mut scores = [0.0, 2.0 * 3f32.ln(), 2.0 * 4f32.ln(), 900.0, 900.0, f32::NEG_INFINITY];
        softmax(&mut scores, 3, 0.5);
        // Mean 3 and variance 8/3; with epsilon 4/3 the divisor is 2.
        let mut row = [1.0, 3.0, 5.0];
        layer_norm(&mut row, &[2.0, 2.0, 4.0], &[0.0, 1.0, 1.0], 4.0 / 3.0);
        let expected = [0.125, 0.375, 0.5, 0.5, 0.5, 0.0, -2.0, 1.0, 5.0];
        assert!(scores.iter().chain(&row).zip(expected).all(|(actual, expected)| (actual - expected).abs() < 1e-6));
    });
}

#[test]
#[cfg(target_arch = "x86_64")]
fn denormals_are_flushed_only_while_the_guard_lives() {
    let halved = || black_box(black_box(f32::MIN_POSITIVE) * 0.5).to_bits();
    let guard = FlushDenormals::new();
    assert_eq!(halved(), 0);
    drop(guard);
    assert_eq!(halved(), 1 << 22);
}

#[test]
fn products_that_skip_zeros_have_the_bits_of_those_that_do_not() {
    Level::each(|level| {
        let mut random = Random::new(2);
        for case in 0..24 {
            let (rows, depth) = (48 + random.below(100), 48 + random.below(100));
            let width = if case % 2 == 0 { [32, 48, 64, 96, 128, 200][case / 2 % 6] } else { 17 + random.below(150) };
            let mut normal = |len: usize| (0..len).map(|_| random.normal() as f32).collect::<Vec<_>>();
            let sparse: Vec<f32> = normal(rows * depth).iter().map(|&x| if x.abs() > 1.7 { x } else { 0.0 }).collect();
            let (wide, tall) = (normal(depth * width), normal(rows * width));
            let mut nonzeros = Nonzeros::default();
            let (marked, plain) = (nonzeros.find(&sparse, depth, 128).unwrap(), Matrix::new(&sparse, depth));
            assert_eq!(marked.count(), sparse.iter().filter(|&&x| x != 0.0).count());

            let check = |before: &[f32], columns, skipping: &dyn Fn(MatrixMut), left, right, start| {
                let (mut actual, mut expected) = (before.to_vec(), before.to_vec());
                skipping(MatrixMut::new(&mut actual, columns));
                multiply(MatrixMut::new(&mut expected, columns), left, right, start);
                assert!(actual == expected, "{level:?}: {rows} x {depth} x {width}");
            };
            let start = [Start::Zero, Start::Output, Start::Row(&wide[..width]), Start::Rows(&tall)][case / 2 % 4];
            let right = if case % 3 == 0 { Matrix::new(&wide, depth).transposed() } else { Matrix::new(&wide, width) };
            check(&tall, width, &|output| marked.multiply(output, right, start), plain, right, start);
            let (start, other) = ([Start::Zero, Start::Output][case / 2 % 2], Matrix::new(&tall, width));
            let (turned, left) = (marked.transposed(), other.transposed());
            check(&wide, width, &|output| turned.multiply(output, other, start), plain.transposed(), other, start);
            check(&wide, depth, &|output| marked.multiply_from_right(output, left, start), left, plain, start);
        }
    });
}

#[test]
fn a_dense_matrix_is_not_marked_and_nan_is_not_a_zero() {
    Level::each(|level| {
        let (mut nonzeros, mut values) = (Nonzeros::default(), vec![0.0; 50 * 70]);
        values[3333] = f32::NAN;
        assert_eq!(nonzeros.find(&values, 70, 128).map(|sparse| sparse.count()), Some(1), "{level:?}");
        values.fill(1.0);
        assert!(nonzeros.find(&values, 70, 128).is_none() && nonzeros.of(&values).is_none());
    });
}

#[test]
fn an_instruction_set_is_chosen_for_one_call_on_one_thread() {
    let widest = simd::lanes();
    let lanes = || [simd::lanes(), std::thread::spawn(simd::lanes).join().unwrap()];
    assert_eq!(simd::with_instructions("portable", lanes).unwrap(), [4, widest]);
    assert_eq!(simd::lanes(), widest);
    assert!(simd::with_instructions("mmx", lanes).is_err());
}

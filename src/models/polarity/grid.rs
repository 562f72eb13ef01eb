//! Chooses an SVM's parameters by cross-validation over whole days.

use serde::{Deserialize, Serialize};

use super::Procedure;
use super::lessons::{self, FEWEST_DAYS, Lesson, Lots};
use super::terms::Terms;
use crate::error::{Error, Result};
use crate::models::svm::{Kernel, Svc};
use crate::random::Random;
use crate::table::column::one_or_many;

const MAX_POINTS: usize = 200;
/// Only the signs of decision values count here, and the last digits take most of the time when `c` is large.
const ROUGH_TOLERANCE: f64 = 0.01;

/// A kernel, and the values of its parameters to choose from. A kernel ignores those that it does not have.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SvmGrid {
    /// The kernel; `rbf`.
    pub kernel: KernelKind,
    /// What a headline on the wrong side of the margin costs; 0.1, 0.5 and 2.5.
    #[serde(deserialize_with = "one_or_many")]
    pub c: Vec<f64>,
    /// The scale of products or distances; 0.03, 0.1 and 0.3.
    #[serde(deserialize_with = "one_or_many")]
    pub gamma: Vec<f64>,
    /// The polynomial's degree; 2.
    #[serde(deserialize_with = "one_or_many")]
    pub degree: Vec<u32>,
    /// What is added to the scaled product; 1 for the polynomial and 0 for the sigmoid.
    pub coef0: Option<f64>,
    /// Into how many parts the days are cut; 3.
    pub folds: usize,
}

/// A [`Kernel`] without its parameters.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum KernelKind {
    /// [`Kernel::Linear`].
    Linear,
    /// [`Kernel::Rbf`].
    Rbf,
    /// [`Kernel::Polynomial`].
    Polynomial,
    /// [`Kernel::Sigmoid`].
    Sigmoid,
}

impl Default for SvmGrid {
    fn default() -> Self {
        let (c, gamma) = (vec![0.1, 0.5, 2.5], vec![0.03, 0.1, 0.3]);
        Self { kernel: KernelKind::Rbf, c, gamma, degree: vec![2], coef0: None, folds: 3 }
    }
}

impl SvmGrid {
    pub(super) fn check(&self) -> Result<()> {
        if !(1..=MAX_POINTS).contains(&self.c.len().saturating_mul(self.gamma.len()).saturating_mul(self.degree.len()))
        {
            return Err(Error::script(format!("`c`, `gamma` and `degree` must have 1 to {MAX_POINTS} combinations")));
        }
        if !(2..=FEWEST_DAYS).contains(&self.folds) {
            return Err(Error::script(format!("`folds` must be from 2 to {FEWEST_DAYS}, got {}", self.folds)));
        }
        self.points().iter().try_for_each(Svc::check)
    }

    fn points(&self) -> Vec<Svc> {
        let gammas = self.gamma.iter().copied();
        let kernels: Vec<Kernel> = match (self.kernel, self.coef0) {
            (KernelKind::Linear, _) => vec![Kernel::Linear],
            (KernelKind::Rbf, _) => gammas.map(|gamma| Kernel::Rbf { gamma }).collect(),
            (KernelKind::Sigmoid, coef0) => {
                gammas.map(|gamma| Kernel::Sigmoid { gamma, coef0: coef0.unwrap_or(0.0) }).collect()
            }
            (KernelKind::Polynomial, coef0) => {
                let coef0 = coef0.unwrap_or(1.0);
                let degrees =
                    |gamma| self.degree.iter().map(move |&degree| Kernel::Polynomial { gamma, coef0, degree });
                gammas.flat_map(degrees).collect()
            }
        };
        self.c.iter().flat_map(|&c| kernels.iter().map(move |&kernel| Svc::new(kernel, c))).collect()
    }

    /// The point with the best mean accuracy; of equals, the first. Each fold chooses its own terms, since terms chosen
    /// on all headlines would have seen the labels that they are tested on.
    pub(super) fn search(&self, sample: &[&Lesson<'_>], procedure: &Procedure, random: Random) -> Result<Svc> {
        let (points, lots) = (self.points(), Lots::new(sample, random));
        let mut totals = vec![0.0; points.len()];
        for fold in (0..self.folds).filter(|_| points.len() > 1) {
            let (train, held_out) = lots.split(fold as f64 / self.folds as f64..(fold + 1) as f64 / self.folds as f64);
            let (terms, positive) = (Terms::select(&train, procedure)?, lessons::classes(&train));
            let [rows, unseen] = [&train, &held_out].map(|part| terms.rows(&lessons::texts(part)));
            for (point, total) in points.iter().zip(&mut totals) {
                let rough = Svc { tolerance: ROUGH_TOLERANCE, ..*point };
                *total += lessons::accuracy(&held_out, rough.fit(&rows, &positive)?.decisions(&unseen)?);
            }
        }
        Ok(points[(0..points.len()).fold(0, |best, at| if totals[at] > totals[best] { at } else { best })])
    }
}

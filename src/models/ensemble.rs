//! A seed ensemble: the mean forecast of one model, trained several times.

use std::collections::BTreeMap;
use std::sync::Arc;

use safetensors::Dtype;
use serde_json::json;

use super::{Fitted, History, Model, tensors};
use crate::error::Result;
use crate::random::Random;
use crate::samples::{Examples, Inputs, Shapes, Task, check_sizes};

const MAX_SIZE: usize = 100;

/// Trains `size` members, each from a random stream of its own, and averages their values or probabilities.
pub struct Ensemble {
    member: Arc<dyn Model>,
    size: usize,
}

impl Ensemble {
    /// Fails unless `size` is from 1 to 100.
    pub fn new(member: Arc<dyn Model>, size: usize) -> Result<Self> {
        check_sizes(&[("size", size, MAX_SIZE)]).map(|()| Self { member, size })
    }
}

struct FittedEnsemble(Vec<Box<dyn Fitted>>);

impl Model for Ensemble {
    fn describe(&self) -> serde_json::Value {
        json!({ "ensemble": self.size, "member": self.member.describe() })
    }

    fn check(&self, shapes: &Shapes, task: Task) -> Result<()> {
        self.member.check(shapes, task)
    }

    /// The history is that of the first member, with the parameters of all.
    fn fit(&self, examples: &Examples, random: &Random, progress: &dyn Fn(f64)) -> Result<(Box<dyn Fitted>, History)> {
        let fit_member = |index: usize| {
            let progress = |share: f64| progress((index as f64 + share) / self.size as f64);
            self.member.fit(examples, &random.fork(format_args!("member {index}")), &progress)
        };
        let (members, mut histories): (Vec<_>, Vec<History>) = (0..self.size).map(fit_member).collect::<Result<_>>()?;
        let parameters = histories.iter().map(|history| history.parameters).sum();
        Ok((Box::new(FittedEnsemble(members)), History { parameters, ..histories.swap_remove(0) }))
    }

    fn is_deterministic(&self) -> bool {
        self.member.is_deterministic()
    }

    fn shortened(&self) -> Option<Arc<dyn Model>> {
        let member = self.member.shortened().unwrap_or_else(|| self.member.clone());
        Some(Arc::new(Self { member, size: self.size.min(2) }))
    }

    fn load(&self, safetensors: &[u8], shapes: &Shapes, task: Task) -> Result<Box<dyn Fitted>> {
        let load_member = |index| self.member.load(&read_member(safetensors, index)?, shapes, task);
        Ok(Box::new(FittedEnsemble((0..self.size).map(load_member).collect::<Result<_>>()?)))
    }
}

impl Fitted for FittedEnsemble {
    fn predict(&self, inputs: &Inputs, samples: &[u32]) -> Result<Vec<f32>> {
        let mut sums: Vec<f64> = Vec::new();
        for member in &self.0 {
            let outputs = member.predict(inputs, samples)?;
            sums.resize(outputs.len(), 0.0);
            sums.iter_mut().zip(outputs).for_each(|(sum, output)| *sum += f64::from(output));
        }
        Ok(sums.into_iter().map(|sum| (sum / self.0.len() as f64) as f32).collect())
    }

    /// Each member's own file is a tensor of bytes.
    fn save(&self, metadata: &BTreeMap<String, String>) -> Result<Vec<u8>> {
        let names: Vec<String> = (0..self.0.len()).map(get_member_name).collect();
        let mut files = Vec::new();
        for (name, member) in names.iter().zip(&self.0) {
            let bytes = member.save(&BTreeMap::new())?;
            files.push((name.as_str(), vec![bytes.len()], bytes));
        }
        tensors::save_bytes(Dtype::U8, &files, metadata)
    }
}

fn get_member_name(index: usize) -> String {
    format!("member_{index}")
}

/// The safetensors file of member `index` within that of an ensemble. Fails if it is damaged or missing.
pub(super) fn read_member(safetensors: &[u8], index: usize) -> Result<Vec<u8>> {
    Ok(tensors::open(safetensors)?.tensor(&get_member_name(index)).map_err(tensors::damaged)?.data().to_vec())
}

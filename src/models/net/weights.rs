//! The values of a program's parameters, and their safetensors file.

use std::collections::BTreeMap;

use super::engine::Engine;
use super::program::{Parameter, Program, Role, count};
use crate::error::Result;
use crate::models::tensors;
use crate::random::Random;

/// A row-major array for each of a program's parameters, in order.
pub(super) struct Weights(Vec<Vec<f32>>);

fn first_value(parameter: &Parameter, random: &Random) -> Vec<f32> {
    let mut values = vec![0.0; count(parameter.value.shape())];
    (parameter.fill)(&mut random.fork(&parameter.name), &mut values);
    values
}

fn is_saved(parameter: &Parameter) -> bool {
    parameter.role != Role::Constant
}

impl Weights {
    /// The values before training. Each has a stream of its own name.
    pub fn initial(program: &Program, random: &Random) -> Self {
        Self(program.parameters.iter().map(|parameter| first_value(parameter, random)).collect())
    }

    /// A copy of those that `engine` holds.
    pub fn of(engine: &Engine) -> Self {
        let machine = engine.machine();
        Self(
            engine.program().parameters.iter().map(|parameter| machine.values[parameter.value.slot].to_vec()).collect(),
        )
    }

    pub fn give_to(&self, engine: &Engine) {
        let mut machine = engine.machine();
        for (parameter, values) in engine.program().parameters.iter().zip(&self.0) {
            machine.values[parameter.value.slot].assign(values);
        }
    }

    /// Finite only if every weight is.
    pub fn sum(&self) -> f64 {
        self.0.iter().flatten().copied().map(f64::from).sum()
    }

    pub fn save(&self, program: &Program, metadata: &BTreeMap<String, String>) -> Result<Vec<u8>> {
        let saved = program.parameters.iter().zip(&self.0).filter(|(parameter, _)| is_saved(parameter));
        let named = saved.map(|(parameter, values)| (&*parameter.name, parameter.value.shape().to_vec(), &**values));
        tensors::save(named, metadata)
    }

    /// Fails unless `file` holds exactly the program's parameters, all finite.
    pub fn load(program: &Program, file: &[u8]) -> Result<Self> {
        let file = tensors::open(file)?;
        let known = |name: &&str| program.parameters.iter().any(|parameter| parameter.name == *name);
        if let Some(name) = file.names().into_iter().filter(|name| !known(name)).min() {
            return Err(tensors::foreign(format!("this one has no `{name}`")));
        }
        let read = |parameter: &Parameter| match is_saved(parameter) {
            true => tensors::read(&file, &parameter.name, parameter.value.shape()),
            false => Ok(first_value(parameter, &Random::new(0))),
        };
        program.parameters.iter().map(read).collect::<Result<_>>().map(Self)
    }
}

//! Shares a batch's chunks out to idle cores, with the bytes that one core would give.
//!
//! A parameter's gradient is one running sum, to which each chunk adds in turn. So the chunks form a relay: each goes
//! forward on its own, and on the way back it receives every gradient from the chunk before and hands it to the next.

use std::mem::{swap, take};
use std::ops::Range;
use std::sync::Mutex;
use std::sync::mpsc::{Receiver, Sender, channel};

use super::Objective;
use super::machine::{CHUNK_NUMBERS, Machine, defaults};
use crate::cancel::Cancellation;
use crate::cores::borrow;
use crate::models::net::kernels::simd::Level;
use crate::models::net::kernels::{Buffer, FlushDenormals};
use crate::models::net::ops::Gradient;
use crate::models::net::program::Program;
use crate::samples::Inputs;
use crate::table::lock;

/// The chunks on borrowed cores hold at most this many numbers together: 512 MB, and as much again for gradients.
const BORROWED_NUMBERS: usize = 1 << 27;

/// A chunk's access to what all chunks use in order. `None` means that an earlier chunk has panicked.
pub(super) trait Turn {
    /// Calls the objective.
    fn judge(&mut self, samples: &[u32], outputs: &[f32], gradient: &mut [f32]) -> Option<()>;

    /// Brings the common gradients that a step adds to into `gradients`.
    fn before(&mut self, _step: usize, _gradients: &mut [Gradient]) -> Option<()> {
        Some(())
    }

    /// Gives up those that the chunk has finished with.
    fn after(&mut self, _step: usize, _gradients: &mut [Gradient]) {}
}

/// On one core it is always the chunk's turn.
impl Turn for Objective<'_> {
    fn judge(&mut self, samples: &[u32], outputs: &[f32], gradient: &mut [f32]) -> Option<()> {
        self(samples, outputs, gradient);
        Some(())
    }
}

/// Runs each of `chunks` through the steps that vary by sample, or only the first ones if the run is cancelled.
pub(super) fn run(
    machine: &mut Machine,
    inputs: &Inputs,
    samples: &[u32],
    chunks: &[Range<usize>],
    mut objective: Objective,
) {
    let numbers = machine.program.sample_numbers;
    // Less than a full chunk's work would not pay for starting a thread.
    let worth_sharing = samples.len() * numbers >= CHUNK_NUMBERS && machine.pass.attention.is_none();
    let loan =
        borrow(if worth_sharing { (chunks.len() - 1).min(BORROWED_NUMBERS / (chunks[0].len() * numbers)) } else { 0 });
    let cancellation = Cancellation::current();
    let chunks = chunks.iter().take_while(|_| !cancellation.is_cancelled());
    let chunks = chunks.map(|chunk| (chunk.start, &samples[chunk.clone()]));
    if loan.count() == 0 {
        return chunks.for_each(|chunk| _ = machine.run_chunk(inputs, chunk, &[], &mut objective));
    }

    let (program, training, level) = (machine.program.clone(), machine.pass.training, Level::current());
    let (mut helpers, mut common) = (take(&mut machine.helpers), defaults(program.slots.len()));
    helpers.resize_with(helpers.len().max(loan.count()), || Machine::without_parameters(program.clone()));
    swap_common(machine, &mut common);
    let uses = if training.is_some() { uses(&program) } else { Vec::new() };
    let (mut start, waiting) = link();
    start.objective.send(objective).expect("the receiver is at hand");
    uses.iter().for_each(|&Use { slot, .. }| start.hand_on(slot, &mut machine.gradients));
    drop(start);

    // Chunks are taken in order, so whoever is waited for is already running.
    let queue = Mutex::new((chunks, waiting));
    let next = || {
        let (chunks, waiting) = &mut *lock(&queue);
        let (chunk, (to, later)) = (chunks.next()?, link());
        Some((chunk, Leg { from: std::mem::replace(waiting, later), to, uses: &uses, held: Vec::new() }))
    };
    let work = |machine: &mut Machine| {
        std::iter::from_fn(next).try_for_each(|(chunk, mut leg)| machine.run_chunk(inputs, chunk, &common, &mut leg))
    };
    std::thread::scope(|scope| {
        for helper in &mut helpers[..loan.count()] {
            helper.forget_gradients();
            (helper.pass.training, helper.pass.warm) = (training, false);
            // If a thread cannot be started, the others do its share.
            _ = std::thread::Builder::new().spawn_scoped(scope, || {
                let _flush = FlushDenormals::new();
                level.during(|| work(helper))
            });
        }
        work(machine);
    });

    lock(&queue).1.gradients.try_iter().for_each(|(slot, gradient)| machine.gradients[slot] = gradient);
    swap_common(machine, &mut common);
    machine.helpers = helpers;
}

/// Exchanges the values that are the same for every sample.
fn swap_common(machine: &mut Machine, common: &mut [Buffer]) {
    for ((own, common), slot) in machine.values.iter_mut().zip(common).zip(&machine.program.slots) {
        if !slot.per_sample {
            swap(own, common);
        }
    }
}

/// A slot that is the same for every sample, and the steps that read it for each sample, in order.
struct Use {
    slot: usize,
    steps: Vec<usize>,
}

fn uses(program: &Program) -> Vec<Use> {
    let mut steps = vec![Vec::new(); program.slots.len()];
    for step in program.steps_where(true) {
        program.steps[step].inputs.iter().for_each(|input| steps[input.slot].push(step));
    }
    let all = steps.into_iter().enumerate().map(|(slot, steps)| Use { slot, steps });
    all.filter(|Use { slot, steps }| !program.slots[*slot].per_sample && !steps.is_empty()).collect()
}

/// Leads from one chunk to the next. A panic drops it, which ends the next one's wait.
struct Outlet<'a> {
    objective: Sender<Objective<'a>>,
    gradients: Sender<(usize, Gradient)>,
}

struct Inlet<'a> {
    objective: Receiver<Objective<'a>>,
    gradients: Receiver<(usize, Gradient)>,
}

fn link<'a>() -> (Outlet<'a>, Inlet<'a>) {
    let (objective, gradients) = (channel(), channel());
    (
        Outlet { objective: objective.0, gradients: gradients.0 },
        Inlet { objective: objective.1, gradients: gradients.1 },
    )
}

impl Outlet<'_> {
    fn hand_on(&mut self, slot: usize, gradients: &mut [Gradient]) {
        // Sending fails only if the next chunk has panicked, which the scope reports.
        _ = self.gradients.send((slot, take(&mut gradients[slot])));
    }
}

/// One chunk's part in the relay.
struct Leg<'a, 'b> {
    from: Inlet<'a>,
    to: Outlet<'a>,
    uses: &'b [Use],
    /// The slots whose gradients have arrived.
    held: Vec<usize>,
}

impl Turn for Leg<'_, '_> {
    fn judge(&mut self, samples: &[u32], outputs: &[f32], gradient: &mut [f32]) -> Option<()> {
        let objective = self.from.objective.recv().ok()?;
        objective(samples, outputs, gradient);
        self.to.objective.send(objective).ok()
    }

    fn before(&mut self, step: usize, gradients: &mut [Gradient]) -> Option<()> {
        for wanted in self.uses.iter().filter(|wanted| wanted.steps.last() == Some(&step)) {
            while !self.held.contains(&wanted.slot) {
                let (slot, gradient) = self.from.gradients.recv().ok()?;
                gradients[slot] = gradient;
                self.held.push(slot);
            }
        }
        Some(())
    }

    fn after(&mut self, step: usize, gradients: &mut [Gradient]) {
        for done in self.uses.iter().filter(|done| done.steps[0] == step) {
            self.to.hand_on(done.slot, gradients);
        }
    }
}

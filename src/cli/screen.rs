//! Shows a run: results on standard output; progress on standard error, as bars on a terminal and lines off one.

use std::collections::BTreeMap;
use std::io::{IsTerminal, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use ablate::{Error, Event};
use indicatif::{HumanDuration, MultiProgress, ProgressBar, ProgressStyle};

const BAR_STEPS: f64 = 1000.0;

pub struct Screen {
    on_terminal: bool,
    bars: MultiProgress,
    /// The scripts of a suite each have their own.
    tasks: Mutex<BTreeMap<String, Task>>,
}

struct Task {
    started: Instant,
    shown: Instant,
    bar: ProgressBar,
}

impl Screen {
    pub fn new() -> Self {
        Self { on_terminal: std::io::stderr().is_terminal(), bars: MultiProgress::new(), tasks: Mutex::default() }
    }

    pub fn show(&self, event: Event<'_>) {
        match event {
            Event::Print(text) => self.print(text),
            Event::Notice(text) => self.write(std::io::stderr(), text),
            Event::Warning(text) => self.write(std::io::stderr(), &format!("warning: {text}")),
            Event::StudyStarted { title, trials, stored } => {
                self.write(
                    std::io::stderr(),
                    &format!("{title}: {trials} trials, {stored} in the store, {} to train", trials - stored),
                );
            }
            Event::Progress { task, done, total } => self.advance(task, done, total),
            _ => {}
        }
    }

    pub fn print(&self, text: &str) {
        self.write(std::io::stdout(), text);
    }

    pub fn fail(&self, error: &Error) {
        std::mem::take(&mut *self.tasks()).into_values().for_each(|task| task.bar.finish_and_clear());
        self.write(std::io::stderr(), &ablate::render(error));
    }

    fn tasks(&self) -> MutexGuard<'_, BTreeMap<String, Task>> {
        self.tasks.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A closed pipe is no reason to abandon a study, so failures to write are ignored.
    fn write(&self, mut stream: impl Write, text: &str) {
        self.bars.suspend(|| _ = writeln!(stream, "{}", printable(text)));
    }

    fn advance(&self, name: &str, done: f64, total: u64) {
        let mut tasks = self.tasks();
        if done >= total as f64 {
            return tasks.remove(name).into_iter().for_each(|task| task.bar.finish_and_clear());
        }
        let new = || Task { started: Instant::now(), shown: Instant::now(), bar: self.bar() };
        let task = tasks.entry(name.to_owned()).or_insert_with(new);
        if task.shown.elapsed() < Duration::from_millis(if self.on_terminal { 100 } else { 10_000 }) {
            return;
        }
        task.shown = Instant::now();
        let share = done / total as f64;
        let left = Duration::try_from_secs_f64(task.started.elapsed().as_secs_f64() * (1.0 - share) / share);
        let left = left.map(|left| format!(", about {} left", HumanDuration(left))).unwrap_or_default();
        let line = printable(&format!("{name}: {} of {total}{left}", done as u64));
        if self.on_terminal {
            task.bar.set_message(line);
            task.bar.set_position((BAR_STEPS * share) as u64);
        } else {
            let _ = writeln!(std::io::stderr(), "{line}");
        }
    }

    fn bar(&self) -> ProgressBar {
        if !self.on_terminal {
            return ProgressBar::hidden();
        }
        let style =
            ProgressStyle::with_template("{bar:24} {wide_msg}").unwrap_or_else(|_| ProgressStyle::default_bar());
        self.bars.add(ProgressBar::new(BAR_STEPS as u64).with_style(style))
    }
}

/// A control character in someone else's data or recipe could rewrite the screen.
fn printable(text: &str) -> String {
    text.replace(|letter: char| letter.is_control() && !['\n', '\t'].contains(&letter), " ")
}

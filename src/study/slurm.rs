//! Trains a study's missing trials as a Slurm job array, each task one shard of a shared store.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Seek, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::{Outline, Shard};
use crate::error::{Error, Result};
use crate::progress::Event;
use crate::table::{Evaluator, lock};

/// A task that ends this often without adding a trial is given up.
const ATTEMPTS: usize = 3;
/// The queue is asked less and less often, to spare a controller that others use.
const PAUSES: [Duration; 2] = [Duration::from_millis(300), Duration::from_secs(15)];
/// How long the controller may be silent, as when it restarts.
const SILENCE: Duration = Duration::from_secs(600);

/// How trials are sent to Slurm. The nodes have to see the program, the scripts, the data and the store at the same paths.
pub struct Slurm {
    command: Vec<String>,
    options: Vec<String>,
    tasks: NonZeroUsize,
    /// The jobs that may still run; `None` once cancelled.
    jobs: Mutex<Option<BTreeSet<Job>>>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Job {
    id: String,
    /// The flag that names its cluster, if that is not the usual one.
    cluster: Option<String>,
}

/// One shard's state.
struct Task {
    /// The positions of the trials that it has yet to store.
    missing: Vec<usize>,
    /// Its job, and how many trials were missing when that was submitted.
    submitted: Option<(Job, usize)>,
    fruitless: usize,
}

impl Slurm {
    /// Tasks run `command`, such as `ablate run --data DIR`, with the store, the shard, the settings and the script
    /// added. A study is cut into at most `tasks`. Fails if the `options` for sbatch set the array themselves.
    pub fn new(command: Vec<String>, options: Vec<String>, tasks: NonZeroUsize) -> Result<Self> {
        if options.iter().any(|option| option.starts_with("--array") || option.starts_with("-a")) {
            return Err(Error::script("the array is made from the missing trials").hint("set its size with --tasks N"));
        }
        Ok(Self { command, options, tasks, jobs: Mutex::new(Some(BTreeSet::new())) })
    }

    /// Cancels every job, and submits no more. Finished trials stay in the store. Fails if `scancel` does.
    pub fn cancel(&self) -> Result<()> {
        let jobs = lock(&self.jobs).take();
        jobs.into_iter().flatten().map(|job| job.cancel()).fold(Ok(()), Result::and)
    }

    /// Returns once the store has every trial of `outline` that can be trained, which `script` makes under `settings`.
    /// Fails if Slurm refuses the job or stays silent, or a task keeps ending without its trials.
    pub(crate) fn train(
        &self,
        script: &str,
        settings: &[(String, String)],
        outline: &Outline,
        evaluator: &Evaluator,
    ) -> Result<()> {
        let mut jobs = BTreeSet::new();
        let mut submit = |numbers: &[usize], count| {
            let job = self.submit(&self.job_script(script, settings, count, evaluator)?, numbers, evaluator)?;
            let notice = format!("{}: {} task(s) in Slurm job {}", outline.study.title, numbers.len(), job.id);
            evaluator.observer.tell(Event::Notice(&notice));
            jobs.insert(job.clone());
            Ok(job)
        };
        let outcome = self.follow(outline, evaluator, &mut submit);
        for job in jobs {
            let is_ours = lock(&self.jobs).as_mut().is_some_and(|all| all.remove(&job));
            // The first error is the one to show.
            let _ = (is_ours && outcome.is_err()).then(|| job.cancel());
        }
        outcome
    }

    fn follow(
        &self,
        outline: &Outline,
        evaluator: &Evaluator,
        submit: &mut dyn FnMut(&[usize], usize) -> Result<Job>,
    ) -> Result<()> {
        let (count, trials) = (self.tasks.get().min(outline.trials), outline.trials());
        let mut tasks = BTreeMap::<usize, Task>::new();
        for &position in &outline.missing {
            let task = Task { missing: Vec::new(), submitted: None, fruitless: 0 };
            tasks.entry(Shard::of(position, count).number()).or_insert(task).missing.push(position);
        }
        let progress = evaluator.observer.progress(outline.study.title.clone());
        let (started, mut heard, mut failure) = (Instant::now(), Instant::now(), None);
        while !tasks.is_empty() {
            let idle: Vec<usize> =
                tasks.iter().filter(|(_, task)| task.submitted.is_none()).map(|(at, _)| *at).collect();
            if !idle.is_empty() {
                let job = submit(&idle, count)?;
                tasks.values_mut().for_each(|task| _ = task.submitted.get_or_insert((job.clone(), task.missing.len())));
            }
            crate::cancel::sleep((started.elapsed() / 20).clamp(PAUSES[0], PAUSES[1]))?;
            // The queue is asked before the store, so that a task which is gone has written all that it will.
            let jobs: BTreeSet<&Job> = tasks.values().filter_map(|task| Some(&task.submitted.as_ref()?.0)).collect();
            let queued: Result<BTreeMap<Job, _>> =
                jobs.into_iter().map(|job| Ok((job.clone(), job.queued()?))).collect();
            let queued = match queued {
                Ok(queued) => queued,
                Err(error) if heard.elapsed() > SILENCE => return Err(error),
                Err(_) => continue,
            };
            heard = Instant::now();
            tasks.retain(|number, task| {
                task.missing.retain(|&position| !trials[position].is_stored(evaluator));
                let Some((job, before)) = task.submitted.take_if(|(job, _)| !queued[&*job].contains(number)) else {
                    return true;
                };
                let log = logs(evaluator).join(format!("{}_{number}.log", job.id));
                if task.missing.iter().all(|&position| trials[position].lacks_samples(evaluator)) {
                    let _ = std::fs::remove_file(log);
                    return false;
                }
                task.fruitless = if task.missing.len() < before { 0 } else { task.fruitless + 1 };
                let lost = format!("Slurm task {}_{number} ended with {} trial(s) missing", job.id, task.missing.len());
                if task.fruitless < ATTEMPTS {
                    evaluator.observer.tell(Event::Warning(&format!("{lost}; submitting it again")));
                } else {
                    failure.get_or_insert_with(|| given_up(&lost, &log));
                }
                task.fruitless < ATTEMPTS
            });
            let left: usize = tasks.values().map(|task| task.missing.len()).sum();
            progress((outline.missing.len() - left) as u64, outline.missing.len() as u64);
        }
        failure.map_or(Ok(()), Err)
    }

    fn job_script(
        &self,
        script: &str,
        settings: &[(String, String)],
        count: usize,
        evaluator: &Evaluator,
    ) -> Result<String> {
        let folder = std::env::current_dir().map_err(|cause| Error::unreadable(Path::new("."), cause))?;
        let settings = settings.iter().map(|(name, value)| format!("--set={name}={value}"));
        let store = format!("--store={}", evaluator.store.root().display());
        let words: Vec<String> =
            self.command.iter().cloned().chain([store]).chain(settings).map(|word| quote(&word)).collect();
        Ok(format!(
            "#!/bin/sh\ncd {} && exec {} --jobs \"${{SLURM_CPUS_PER_TASK:-1}}\" --shard \"$SLURM_ARRAY_TASK_ID/{count}\" -- {}\n",
            quote(&folder.to_string_lossy()),
            words.join(" "),
            quote(script)
        ))
    }

    fn submit(&self, script: &str, numbers: &[usize], evaluator: &Evaluator) -> Result<Job> {
        let logs = logs(evaluator);
        let input = std::fs::create_dir_all(&logs).and_then(|()| tempfile::tempfile());
        let input = input.and_then(|mut file| file.write_all(script.as_bytes()).and(file.rewind()).map(|()| file));
        let array: Vec<String> = numbers.iter().map(usize::to_string).collect();
        let mut sbatch = Command::new("sbatch");
        sbatch.stdin(input.map_err(|cause| Error::unwritable(&logs, cause))?).args(["--parsable", "--job-name=ablate"]);
        sbatch.arg(format!("--output={}/%A_%a.log", logs.to_string_lossy().replace('%', "%%")));
        sbatch.arg(format!("--array={}", array.join(","))).args(&self.options);
        // Held throughout, so that a cancellation cannot miss a job that is on its way.
        let mut jobs = lock(&self.jobs);
        let jobs = jobs.as_mut().ok_or_else(|| Error::trial("the Slurm jobs were cancelled"))?;
        let answer = ask(&mut sbatch)?;
        let mut parts = answer.lines().last().unwrap_or_default().trim().split(';');
        let id = parts.next().filter(|id| id.parse::<u64>().is_ok());
        let id = id.ok_or_else(|| Error::script(format!("sbatch gave no job's number, but {answer:?}")))?;
        let job = Job { id: id.to_owned(), cluster: parts.next().map(|cluster| format!("--clusters={cluster}")) };
        jobs.insert(job.clone());
        Ok(job)
    }
}

impl Job {
    /// Its tasks that wait or run. Accounting is optional in Slurm, so the store says how the others ended.
    fn queued(&self) -> Result<BTreeSet<usize>> {
        let mut squeue = Command::new("squeue");
        // A user's defaults for squeue could hide running tasks.
        std::env::vars_os()
            .filter(|(name, _)| name.to_string_lossy().starts_with("SQUEUE_"))
            .for_each(|(name, _)| _ = squeue.env_remove(name));
        match ask(squeue.args(["--noheader", "--array", "--format=%K", "--jobs", &self.id]).args(&self.cluster)) {
            Ok(answer) => Ok(answer.lines().filter_map(|line| line.trim().parse().ok()).collect()),
            Err(error) if error.message().contains("Invalid job id") => Ok(BTreeSet::new()),
            Err(error) => Err(error),
        }
    }

    fn cancel(&self) -> Result<()> {
        ask(Command::new("scancel").args(&self.cluster).args(["--quiet", &self.id])).map(drop)
    }
}

/// What one of Slurm's commands prints.
fn ask(command: &mut Command) -> Result<String> {
    // Ctrl-C must not kill sbatch between its submitting a job and saying so.
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(command, 0);
    let name = command.get_program().display().to_string();
    let output = command.output().map_err(|cause| {
        Error::script(format!("cannot start {name}: {cause}")).hint("--slurm needs Slurm's commands on the PATH")
    })?;
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        false => Err(Error::script(format!("{name} failed: {}", String::from_utf8_lossy(&output.stderr).trim()))),
    }
}

fn logs(evaluator: &Evaluator) -> PathBuf {
    let logs = evaluator.store.root().join("slurm");
    std::path::absolute(&logs).unwrap_or(logs)
}

fn given_up(lost: &str, log: &Path) -> Error {
    let hint = match std::fs::read(log) {
        Ok(bytes) => {
            let text = String::from_utf8_lossy(&bytes);
            let lines: Vec<&str> = text.lines().collect();
            format!("{} ends:\n{}", log.display(), lines[lines.len().saturating_sub(8)..].join("\n"))
        }
        Err(_) => "it left no log; do the nodes see the store, at the same path?".to_owned(),
    };
    Error::trial(format!("{lost}, {ATTEMPTS} times in a row; finished trials are kept")).hint(hint)
}

/// One word for the shell, whatever it holds.
fn quote(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}

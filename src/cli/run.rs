//! `ablate run`, `check`, `audit` and `power`: the commands that take scripts.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ablate::study::{PowerOptions, Shard};
use ablate::{Check, Dataset, Device, Error, Host, Inputs, Result, Run, Script};
use clap::Args;

use super::screen::Screen;
use super::{Ending, StoreFolder, fail, setting};

#[derive(Args)]
pub struct ScriptArguments {
    /// The scripts
    #[arg(required = true, value_name = "SCRIPT")]
    scripts: Vec<PathBuf>,
    /// A dataset folder [default: a simulated market]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// Set a parameter, or give a factor its levels, as in scenario=UNI,ETI
    #[arg(long = "set", value_name = "NAME=VALUE", value_parser = setting)]
    settings: Vec<(String, String)>,
    /// Where a run's results go; several scripts get a folder each inside it, and an index [default: out/SCRIPT]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    store: StoreFolder,
    /// How many trials to train at once [default: one for each core]
    #[arg(long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Where networks and encoders compute: cpu, or cuda or cuda:N in a build with the feature `cuda`
    #[arg(long, default_value = "cpu")]
    device: Device,
}

#[derive(Args)]
pub struct RunArguments {
    #[command(flatten)]
    common: ScriptArguments,
    /// Exit with 1 if an input or a result is suspected of look-ahead
    #[arg(long)]
    strict: bool,
    /// Train only share I of N into the store, and write no results
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    /// Train the missing trials as a Slurm job array; what follows goes to sbatch
    #[arg(long, value_name = "SBATCH_OPTION", num_args = 0.., allow_hyphen_values = true, conflicts_with = "shard")]
    slurm: Option<Vec<String>>,
    /// The most tasks in the array of one study
    #[arg(long, value_name = "N", default_value = "100", requires = "slurm")]
    tasks: NonZeroUsize,
}

#[derive(Args)]
pub struct PowerArguments {
    #[command(flatten)]
    common: ScriptArguments,
    /// The signals' correlations with the outcome [default: from 0 up to the first that is always found]
    #[arg(long, value_name = "R,R,...", value_delimiter = ',')]
    strengths: Vec<f64>,
    /// How many studies to run at each strength
    #[arg(long, value_name = "N", default_value_t = PowerOptions::default().replicates)]
    replicates: usize,
}

impl ScriptArguments {
    /// Where the results of the script at `path` go.
    fn get_output_directory(&self, path: &Path) -> PathBuf {
        match &self.out {
            Some(out) if self.scripts.len() == 1 => out.clone(),
            out => out.as_deref().unwrap_or(Path::new("out")).join(get_script_name(path)),
        }
    }

    fn host(&self, screen: &Arc<Screen>) -> Result<Host> {
        super::host(&self.store.store, self.jobs, screen)?.with_device(self.device)
    }

    fn inputs(&self) -> Result<Inputs> {
        let mut settings = BTreeMap::new();
        for (name, value) in &self.settings {
            if settings.insert(name.clone(), value.clone()).is_some() {
                return Err(
                    Error::script(format!("--set {name} is given twice")).hint("separate a factor's levels by commas")
                );
            }
        }
        Ok(Inputs { data: self.data.as_ref().map(Dataset::open).transpose()?, settings, out: None })
    }

    /// Does `work` on each script in turn, past any that fails.
    fn each(&self, screen: &Arc<Screen>, work: impl Fn(&Host, &Script, Inputs) -> Result<Ending>) -> Result<Ending> {
        let scripts: Vec<Result<Script>> = self.scripts.iter().map(Script::from_file).collect();
        let (readable, inputs, host) =
            (scripts.iter().flatten().collect::<Vec<_>>(), self.inputs()?, self.host(screen)?);
        let endings = scripts.iter().map(|script| {
            let ending = script.clone().and_then(|script| work(&host, &script, inputs.meant_for(&script, &readable)));
            ending.unwrap_or_else(|error| fail(&error, screen))
        });
        Ok(endings.max().unwrap_or(Ending::Done))
    }
}

pub fn run(
    RunArguments { common, strict, shard, slurm, tasks }: &RunArguments,
    screen: &Arc<Screen>,
) -> Result<Ending> {
    if let Some(shard) = *shard {
        return common.each(screen, |host, script, inputs| {
            let Check { stopped, remarks, .. } = host.run_shard(script, inputs, shard)?;
            remarks.iter().for_each(|failure| screen.print(failure));
            let again =
                stopped.map(|stop| format!(" Then {}: run the shards again once all are done.", stop.message()));
            screen.print(&format!("Shard {shard} of {} is done.{}", script.name(), again.unwrap_or_default()));
            Ok(if remarks.is_empty() { Ending::Done } else { Ending::Incomplete })
        });
    }
    let host = || match slurm {
        // Only the nodes need have the device.
        Some(options) => {
            let data = common.data.iter().map(|data| format!("--data={}", data.display()));
            let slurm =
                super::slurm::connect(data.chain([format!("--device={}", common.device)]), options, *tasks, screen)?;
            Ok(super::host(&common.store.store, common.jobs, screen)?.with_slurm(slurm))
        }
        None => common.host(screen),
    };
    let ending = |run: Result<Run>| match run {
        Ok(run) if run.is_complete() && !(*strict && run.get_suspects().next().is_some()) => Ending::Done,
        Ok(_) => Ending::Incomplete,
        Err(error) => fail(&error, screen),
    };
    if let [path] = &common.scripts[..] {
        let out = common.get_output_directory(path);
        let (script, inputs) = (Script::from_file(path)?, Inputs { out: Some(out), ..common.inputs()? });
        return Ok(ending(host()?.run(&script, inputs)));
    }
    let scripts: Vec<_> = common.scripts.iter().map(|path| (get_script_name(path), Script::from_file(path))).collect();
    let inputs = Inputs { out: Some(common.out.clone().unwrap_or_else(|| "out".into())), ..common.inputs()? };
    let suite = host()?.run_suite(&scripts, &inputs)?;
    let worst = suite.runs.into_iter().map(ending).max().unwrap_or(Ending::Done);
    match suite.index {
        Some(Err(error)) => return Ok(worst.max(fail(&error, screen))),
        Some(Ok(index)) => screen.print(&format!("Index: {}", index.display())),
        None => {}
    }
    Ok(worst)
}

pub fn check(arguments: &ScriptArguments, screen: &Arc<Screen>) -> Result<Ending> {
    arguments.each(screen, |host, script, inputs| {
        let check = host.check(script, inputs)?;
        check.studies.iter().for_each(|outline| screen.print(&ablate::report::outline_text(outline)));
        check.remarks.iter().for_each(|remark| screen.print(remark));
        let reach = check.stopped.map(|stop| {
            let line = stop.origins().last().map(|origin| format!(" up to line {}", origin.line)).unwrap_or_default();
            format!("{line}; {}", stop.message())
        });
        screen.print(&format!("{}: no errors{}.", script.name(), reach.unwrap_or_default()));
        Ok(Ending::Done)
    })
}

pub fn audit(arguments: &ScriptArguments, screen: &Arc<Screen>) -> Result<Ending> {
    arguments.each(screen, |host, script, inputs| {
        let audit = host.audit(script, inputs)?;
        audit.leaks.iter().for_each(|leak| screen.print(&format!("{}\n", ablate::render(leak))));
        audit.cautions.iter().for_each(|caution| screen.print(&format!("caution: {caution}")));
        screen.print(&format!("Scrambled what was known after {}.", audit.cutoffs.join(", ")));
        let (name, tables, trials) = (script.name(), audit.tables, audit.trials);
        screen.print(&match audit.leaks.len() {
            0 => format!("{name}: passed. No look-ahead found in {tables} table(s) and {trials} trial(s)."),
            leaks => format!("{name}: failed, with {leaks} leak(s)."),
        });
        Ok(if audit.leaks.is_empty() { Ending::Done } else { Ending::Incomplete })
    })
}

pub fn measure_power(arguments: &PowerArguments, screen: &Arc<Screen>) -> Result<Ending> {
    let options = PowerOptions { strengths: arguments.strengths.clone(), replicates: arguments.replicates };
    arguments.common.each(screen, |host, script, inputs| {
        let curves = host.measure_power(script, inputs, &options)?;
        screen.print(&ablate::report::power_text(&curves));
        let directory = arguments.common.get_output_directory(Path::new(script.name()));
        screen.print(&format!("Report: {}", ablate::report::write_power(&curves, &directory)?.display()));
        Ok(Ending::Done)
    })
}

fn get_script_name(path: &Path) -> String {
    path.file_stem().unwrap_or(path.as_os_str()).to_string_lossy().into_owned()
}

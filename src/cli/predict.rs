//! `ablate predict`.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

use ablate::table::column::Day;
use ablate::{Dataset, Event, Result};
use clap::Args;

use super::screen::Screen;
use super::{Ending, StoreFolder, host, setting};

#[derive(Args)]
pub struct PredictArguments {
    /// The output folder of a run, or the study-N inside it
    #[arg(value_name = "OUT_DIR")]
    run: PathBuf,
    /// A dataset folder with the latest data
    #[arg(long, value_name = "DIR")]
    data: PathBuf,
    /// A trial's id from results.csv, or its start [default: the best on validation]
    #[arg(long, value_name = "ID")]
    trial: Option<String>,
    /// The last day whose data goes in [default: that of the last bar]
    #[arg(long, value_name = "YYYY-MM-DD", value_parser = Day::parse)]
    date: Option<Day>,
    /// A file, a model's folder or a translation address that the run was given and the model still needs
    #[arg(long = "set", value_name = "NAME=VALUE", value_parser = setting)]
    settings: Vec<(String, String)>,
    /// Where DATE.parquet and DATE.html go [default: OUT_DIR/forecasts]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    store: StoreFolder,
    /// How many threads to use [default: one for each core]
    #[arg(long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
}

pub fn predict(arguments: &PredictArguments, screen: &Arc<Screen>) -> Result<Ending> {
    let data = Dataset::open(&arguments.data)?;
    let host = host(&arguments.store.store, arguments.jobs, screen)?;
    let predictor = host.predictor(&arguments.run, arguments.trial.as_deref())?;
    let predictor = arguments.settings.iter().fold(predictor, |so_far, (name, value)| so_far.with_setting(name, value));
    let forecast = predictor.predict(&data, arguments.date)?;
    screen.show(Event::Print(&forecast.text()?));
    forecast.warnings.iter().for_each(|warning| screen.show(Event::Warning(&warning.replace(char::is_control, " "))));
    let [table, page] = forecast.save(arguments.out.clone().unwrap_or_else(|| arguments.run.join("forecasts")))?;
    screen.show(Event::Print(&format!("Table: {}\nPage: {}", table.display(), page.display())));
    Ok(Ending::Done)
}

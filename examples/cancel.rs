//! Follows a run's progress, cancels it half way, and resumes it.
//!
//! `cargo run --example cancel`

use ablate::{Cancellation, ErrorKind, Event, Host, Inputs, Script};

const SCRIPT: &str = r#"
    let days = dataset(#{ symbols: 2, days: 200 }).prices;
    study("Six seeds").seeds(6)
        .trial(|v| days.windows("volume", 5).target(close_return()).split(holdout()).fit(input("window").flatten().dense(1), #{ epochs: 5 }))
        .run();
"#;

/// Prints how many trials the second run had left.
pub fn main() -> Result<(), Box<dyn std::error::Error>> {
    let store = tempfile::tempdir()?;
    let (host, script) = (Host::new(store.path())?.with_jobs(1), Script::from_text("seeds", SCRIPT));

    // Any thread can cancel: a button's handler, a timer, or as here the observer.
    let token = Cancellation::new();
    let impatient = host.clone().with_cancellation(token.clone()).with_observer(move |event| {
        if matches!(event, Event::Progress { done, total, .. } if done >= total as f64 / 2.0) {
            token.cancel();
        }
    });
    let stopped = impatient.run(&script, Inputs::default()).err();
    assert_eq!(stopped.map(|error| error.kind()), Some(ErrorKind::Cancelled));

    let run = host.run(&script, Inputs::default())?;
    println!("The second run trained {} of 6 trials.", run.studies[0].trained);
    assert_eq!(run.studies[0].trained, 3);
    Ok(())
}

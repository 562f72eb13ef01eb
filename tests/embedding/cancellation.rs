use std::sync::mpsc::channel;
use std::time::{Duration, Instant};

use ablate::arrow::array::ArrayRef;
use ablate::arrow::datatypes::Schema;
use ablate::registry::Named;
use ablate::store::Store;
use ablate::table::{Context, Operation};
use ablate::{Cancellation, Error, Event, Host};
use serde::{Deserialize, Serialize};

use super::*;
use crate::text_models::server::{Server, response};

/// Loose, for a busy machine: each task here would otherwise go on for a minute or more.
const PROMPTLY: Duration = Duration::from_secs(2);

/// Does `work` with a host that is cancelled from another thread, soon after it prints "go" or starts a study.
#[track_caller]
fn cancel_during<T>(lab: &Lab, work: impl FnOnce(Host) -> Result<T>) -> Error {
    let (token, (start, started)) = (Cancellation::new(), channel());
    let host = lab.host.clone().with_cancellation(token.clone()).with_observer(move |event| {
        if let Event::Print("go") | Event::StudyStarted { .. } | Event::Progress { .. } = event {
            _ = start.send(());
        }
    });
    let canceller = std::thread::spawn(move || {
        started.recv().unwrap();
        std::thread::sleep(Duration::from_millis(150));
        token.cancel();
        Instant::now()
    });
    let error = work(host).err().expect("the work should be cancelled");
    assert_eq!(error.kind(), ErrorKind::Cancelled, "{error}");
    let delay = canceller.join().unwrap().elapsed();
    println!("stopped after {delay:?}");
    assert!(delay < PROMPTLY);
    error
}

#[track_caller]
fn cancel(lab: &Lab, script: &str) -> Error {
    cancel_during(lab, |host| host.run(&Script::from_text("test.rhai", script), lab.inputs.clone()))
}

fn study(model: &str) -> String {
    format!(
        r#"study("s").seeds(3).trial(|v| dataset().prices.add("x", col("close").change()).windows("x", 20)
            .target(close_return()).split(holdout()).fit({model})).run()"#
    )
}

const ENDLESS: &str = r#"input("window").gru(8).last().dense(1), #{ epochs: 100000, patience: 100000 }"#;

#[test]
fn a_loop_stops_at_its_line_and_no_catch_can_go_on() {
    let lab = Lab::new();
    let slow = "let text = \"\"; text.pad(100000, 'a'); print(\"go\");\nloop { try { text.to_upper(); } catch { } }";
    assert_eq!(cancel(&lab, slow).origins()[0].line, 2);
    for ending in ["catch { }", "catch (error) { throw \"something else\"; }", "catch { loop { } }"] {
        cancel(&lab, &format!("try {{ {} }} {ending}", study(ENDLESS)));
    }
}

#[test]
fn training_stops_and_stores_nothing() {
    for model in [ENDLESS, "trees(#{ rounds: 10000, patience: 10000, depth: 10, min_leaf: 1 })"] {
        let mut lab = Lab::new();
        lab.inputs.out = Some(lab.folder.path().join("out"));
        cancel(&lab, &study(model));
        assert_eq!(files_below(lab.folder.path()), [""; 0]);
    }
}

#[test]
fn a_later_run_trains_the_rest_and_gives_what_an_unbroken_run_does() {
    let (lab, token) = (Lab::on([("prices", walks(&["A"], 200, 0))]), Cancellation::new());
    let host = lab.host.clone().with_jobs(1).with_cancellation(token.clone()).with_observer(move |event| {
        if matches!(event, Event::Progress { done: 1.3.., .. }) {
            token.cancel();
        }
    });
    let script = Script::from_text("test.rhai", &study(TINY));
    assert_eq!(host.run(&script, lab.inputs.clone()).err().unwrap().kind(), ErrorKind::Cancelled);
    assert_eq!(host.check(&script, lab.inputs.clone()).err().unwrap().kind(), ErrorKind::Cancelled);

    let [resumed, unbroken] =
        [&lab, &Lab::new()].map(|other| other.host.run(&script, lab.inputs.clone()).unwrap().studies.remove(0));
    assert_eq!((resumed.trained, resumed.is_complete()), (2, true));
    assert_eq!(resumed.predictions_table().unwrap(), unbroken.predictions_table().unwrap());
}

#[test]
fn a_wait_for_another_processs_trial_stops() {
    let (lab, script) = (Lab::on([("prices", walks(&["A"], 200, 0))]), study("ridge()"));
    let id = Lab::new().host.run(&Script::from_text("s", &script), lab.inputs.clone()).unwrap().studies[0].rows[0].id;
    let _claim = Store::open(lab.folder.path().join("store")).unwrap().claim(id, false).unwrap();
    cancel(&lab, &script);
}

#[derive(Serialize, Deserialize)]
struct Endless {}

impl Named for Endless {
    const NAME: &'static str = "endless";
}

impl Operation for Endless {
    fn schema(&self, inputs: &[&Schema]) -> Result<Schema> {
        Ok(inputs[0].clone())
    }

    fn compute(&self, _: &[RecordBatch], context: &Context<'_>) -> Result<Vec<ArrayRef>> {
        context.progress("waiting".to_owned())(0, 1);
        loop {
            context.check_cancelled()?;
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    fn costly(&self) -> bool {
        true
    }
}

#[test]
fn a_long_stage_stops_in_a_run_a_suite_and_an_audit() {
    let mut lab = Lab::new();
    lab.host = lab.host.with_operation::<Endless>();
    let text = r#"let prices = dataset().prices; prices.endless().backtest(prices, top_k(2), #{ score: "close" });"#;
    let script = Script::from_text("test.rhai", text);
    cancel(&lab, text);
    cancel_during(&lab, |host| host.audit(&script, lab.inputs.clone()));
    let scripts = ["a", "b", "c"].map(|name| (name.to_owned(), Ok(script.clone())));
    cancel_during(&lab, |host| host.run_suite(&scripts, &lab.inputs)?.runs.pop().unwrap());
    assert_eq!(files_below(lab.folder.path()), [""; 0]);
}

#[test]
fn fine_tuning_stops() {
    let lab = Lab::new().set("student", repository("tests/reference/encoders/distilbert").to_str().unwrap());
    let learn = r#"dataset(#{ days: 60 }).news.clean_text()
        .learn("label", #{ student: pretrained(param("student")), tuning: #{ epochs: 1000, batch: 1 } }).rows();"#;
    cancel(&lab, learn);
    assert_eq!(files_below(&lab.folder.path().join("store/tables")), [""; 0]);
}

#[test]
fn a_translation_stops_while_the_service_is_silent_or_asks_for_a_pause() {
    let silent = Server::start(|_| {
        std::thread::sleep(Duration::from_secs(100));
        Vec::new()
    });
    for server in [silent, Server::start(|_| response(429, "retry-after: 100\r\n", ""))] {
        let script = r#"dataset(#{ days: 60 }).news.clean_text().translate(param("url")).rows();"#;
        cancel(&Lab::new().set("url", &server.url), script);
    }
}

/// A hub whose every file stalls after its first bytes.
fn stalling_hub() -> String {
    use std::io::{BufRead, BufReader, Write};
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let (url, mut open) = (format!("http://{}", listener.local_addr().unwrap()), Vec::new());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().map(std::result::Result::unwrap) {
            let lines = BufReader::new(&stream).lines().map_while(std::io::Result::ok);
            let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
            let files =
                ["config.json", "vocab.txt", "model.safetensors"].map(|name| serde_json::json!({ "rfilename": name }));
            let answer = match head[0].contains("/api/") {
                true => response(200, "", serde_json::json!({ "sha": "c0ffee", "siblings": files }).to_string()),
                false => response(200, "", [b' '; 2000])[..1000].to_vec(),
            };
            stream.write_all(&answer).unwrap();
            open.push(stream);
        }
    });
    url
}

#[test]
fn a_stalled_download_stops_and_leaves_no_part_of_its_file() {
    if is_alone(|| vec![("HF_ENDPOINT", stalling_hub())]) {
        let lab = Lab::new();
        cancel(&lab, r#"try { pretrained("acme/tiny"); } catch { }"#);
        assert_eq!(files_below(lab.folder.path()), [""; 0]);
    }
}

//! A run leaves the process as it found it. Each test has a process of its own.

use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering};

use ablate::candle_core::{Device, Tensor};
use ablate::models::net::{Builder, Init, Layer, Value};
use ablate::registry::Named;
use serde::{Deserialize, Serialize};

use super::*;
use crate::text_models::server::{Server, response};

/// The threads, where the system lists them.
fn threads() -> usize {
    std::fs::read_dir("/proc/self/task").map_or(0, Iterator::count)
}

fn keeps_denormals() -> bool {
    (black_box(f32::MIN_POSITIVE) / black_box(2.0)).to_bits() != 0
}

#[test]
fn a_run_changes_no_variable_hook_pool_folder_or_floating_point_mode() {
    static HOOKED: AtomicBool = AtomicBool::new(false);
    let service = || Server::start(|_| response(200, "", r#"{"translatedText": ["shares rise"]}"#)).url;
    if !is_alone(|| vec![("SERVICE", service())]) {
        return;
    }
    let state = || (std::env::vars_os().collect::<Vec<_>>(), std::env::current_dir().unwrap(), keeps_denormals());
    let (before, threads_before, usual) = (state(), threads(), std::panic::take_hook());
    std::panic::set_hook(Box::new(move |panic| {
        HOOKED.store(true, Ordering::SeqCst);
        usual(panic);
    }));

    let teacher = repository("tests/reference/encoders/distilbert");
    let mut lab = Lab::new().set("teacher", teacher.to_str().unwrap()).set("url", &std::env::var("SERVICE").unwrap());
    lab.inputs.out = Some(lab.folder.path().join("out"));
    let script = r#"
        let data = dataset(#{ symbols: 3, days: 100, headlines: 0.2 });
        let news = data.news.clean_text().segment();
        print(news.classify(pretrained(param("teacher"))).head(1).translate(param("url")));
        study("s").seeds(2).vary("net", [true, false]).trial(|v| {
            let samples = data.prices.windows("volume", 4).target(traded_return());
            if v.net { samples.fit(input("window").dense(8).encoder().gru(4).last().dense(1), #{ epochs: 1 }) }
            else { samples.fit(trees(3)) }
        }).backtest(top_k(1)).run();
    "#;
    assert!(lab.run(script).unwrap().is_complete());

    assert!(before == state() && keeps_denormals());
    assert!(!tokenizers::parallelism::has_parallelism_been_used());
    assert!(!tokenizers::parallelism::is_parallelism_configured());
    assert!(rustls::crypto::CryptoProvider::get_default().is_none());
    // A joined thread may be listed a moment longer.
    let has_settled =
        |_| threads() == threads_before || (std::thread::sleep(std::time::Duration::from_millis(20)), false).1;
    assert!((0..100).any(has_settled), "a thread or a pool was left running");
    assert!(std::panic::catch_unwind(|| panic!("on purpose")).is_err() && HOOKED.load(Ordering::SeqCst));
}

/// A product large enough for candle to share out to the process's threads.
#[derive(Serialize, Deserialize)]
struct Wide {}

impl Named for Wide {
    const NAME: &'static str = "wide";
}

impl Layer for Wide {
    fn build(&self, net: &mut Builder, inputs: &[Value]) -> Result<Value> {
        let weight = net.parameter("weight", &[inputs[0].shape()[0], 512], Init::Constant(0.01))?;
        net.compose(&[&inputs[0], &weight], &[512], |x| x[0].matmul(&x[1]))
    }
}

#[test]
fn the_pools_that_an_embedders_layer_starts_do_not_flush_denormals() {
    if !is_alone(|| vec![("RAYON_NUM_THREADS", "2".to_owned())]) {
        return;
    }
    let mut lab = Lab::on([("prices", walks(&["A"], 100, 0))]);
    lab.host = lab.host.with_layer::<Wide>();
    let script = r#"study("s").seeds(1).trial(|v| dataset().prices.windows("close", 2).target(next_close())
        .fit(input("window").flatten().dense(256).wide().dense(1), #{ epochs: 1 })).run();"#;
    assert!(lab.run(script).unwrap().is_complete());

    // Each of the 256 terms is denormal, and so is their sum.
    let filled = |value: f32| Tensor::full(value, (256, 256), &Device::Cpu).unwrap().contiguous().unwrap();
    let product = filled(1e-21).matmul(&filled(1e-21)).unwrap().flatten_all().unwrap().to_vec1::<f32>().unwrap();
    assert!(product.iter().all(|value| value.to_bits() != 0));
}

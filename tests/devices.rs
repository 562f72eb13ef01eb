//! Candle's operations on a device against the fused kernels. `ABLATE_TEST_DEVICE=cuda` runs them on a GPU.

use ablate::Device;
use ablate::table::column;

use crate::pipeline::{Lab, assert_holds, repository};

fn labs() -> [Lab; 2] {
    let device = std::env::var("ABLATE_TEST_DEVICE").map_or(Device::CandleCpu, |name| name.parse().unwrap());
    let mut lab = Lab::new();
    lab.host = lab.host.with_device(device).unwrap();
    [Lab::new(), lab]
}

/// Equal bytes would mean that the device was never used.
#[track_caller]
fn assert_alike([fused, other]: [Vec<f64>; 2], tolerance: f64, what: &str) {
    let gap = fused.iter().zip(&other).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max);
    assert!(fused.len() == other.len() && gap > 0.0 && gap < tolerance, "{what}: {gap}");
}

#[test]
fn networks_train_to_the_same_predictions_on_a_device() {
    for (inputs, network) in [
        (
            r#"windows(["close", "volume"], 8)"#,
            r#"input("window").dense(8).positions("learned").encoder(#{ heads: 2, ffn: 8, dropout: 0.1 }).gru(5).last()"#,
        ),
        (r#"windows("close", 8)"#, r#"input("window").conv1d(4, 3).lstm(4, #{ bidirectional: true }).max()"#),
        (
            "headlines(news, #{ days: 2, per_day: 2, words: 6 })",
            r#"input("news").embedding(#{ width: 6 }).attention_pool().mean().gru(4).attention_pool()"#,
        ),
    ] {
        let script = format!(
            r#"let data = dataset(#{{ symbols: 2, days: 150 }}); let news = data.news.clean_text().segment();
            study("s").seeds(1).trial(|v| data.prices.{inputs}.target(traded_return().classes(2))
                .fit({network}.dense(2), #{{ epochs: 2, learning_rate: 1e-3 }})).run();"#
        );
        let chances = |lab: Lab| {
            let run = lab.run(&script).unwrap_or_else(|error| panic!("{}", ablate::render(&error)));
            column::numbers(&run.studies[0].predictions_table().unwrap(), "p_up").unwrap()
        };
        assert_alike(labs().map(chances), 1e-3, network);
    }
}

#[test]
fn encoders_embed_and_are_fine_tuned_alike_on_a_device() {
    for (model, tuning) in [("bert", ""), ("distilbert", "layers: 1"), ("roberta", "layers: 0"), ("xlm-roberta", "")] {
        let folder = repository("tests/reference/encoders").join(model);
        let results = labs().map(|lab| {
            let lab = lab.set("model", folder.to_str().unwrap());
            let news = "simulate(#{ symbols: 1, days: 30 }).news.clean_text()";
            let tuned = format!(
                r#"{news}.learn("label", #{{ student: pretrained(param("model")), tuning: #{{ batch: 16, learning_rate: 1e-3, {tuning} }} }})
                    .filter(col("p_positive") > 0).values("p_positive")"#
            );
            let vectors = lab.eval(&format!(r#"{news}.embed(pretrained(param("model"))).values("embedding")"#));
            let parse = |vector: &serde_json::Value| serde_json::from_str::<Vec<f64>>(vector.as_str().unwrap()).unwrap();
            [vectors.as_array().unwrap().iter().flat_map(parse).collect(), serde_json::from_value::<Vec<f64>>(lab.eval(&tuned)).unwrap()]
        });
        let [[embedded, tuned], [other_embedded, other_tuned]] = results;
        assert_alike([embedded, other_embedded], 1e-4, model);
        assert_alike([tuned, other_tuned], 1e-3, model);
    }
}

#[test]
#[cfg(not(feature = "cuda"))]
fn a_build_without_cuda_says_how_to_get_it() {
    assert_holds(&Lab::new().host.with_device(Device::Cuda(0)).err().unwrap().to_string(), "--features cuda");
    assert_holds(&"gpu".parse::<Device>().unwrap_err().to_string(), "the choices are cpu, cuda");
}

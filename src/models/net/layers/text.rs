//! Word vectors, and attention over words, headlines or steps.

use serde::{Deserialize, Serialize};

use super::{Layer, MAX_UNITS, check_size};
use crate::error::{Error, Result};
use crate::models::net::kernels::rows::Activation;
use crate::models::net::ops::Weighting;
use crate::models::net::program::Role;
use crate::models::net::{Builder, Value};
use crate::random::Random;
use crate::registry::Named;

const DEFAULT_WIDTH: usize = 128;
/// As in PyTorch. At 0.1 the means of means are so small that HAN misses strong planted effects.
const LEARNED_DEVIATION: f64 = 1.0;

/// A vector for each word id, and zeros for padding. It starts from the input's pretrained vectors, if it has any.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Embedding {
    /// By default that of the pretrained vectors, or 128.
    width: Option<usize>,
    /// Whether training leaves the vectors as they start.
    #[serde(default)]
    frozen: bool,
}

impl Named for Embedding {
    const NAME: &'static str = "embedding";
    const DOC: &'static str = r#"
        (width = (), frozen = false)
        A vector for each word id, which adds a last size; the only layer that takes ids. `width` is by default that
        of the word vectors, or 128. `frozen` vectors are not trained.
        > samples.stock_id().fit(input("stock").embedding(4).mean().dense(1))"#;
}

impl Layer for Embedding {
    fn reads_words(&self) -> bool {
        true
    }

    fn validate(&self) -> Result<()> {
        check_size("width", self.width.unwrap_or(DEFAULT_WIDTH), MAX_UNITS)
    }

    fn build(&self, net: &mut Builder, inputs: &[Value]) -> Result<Value> {
        let words = inputs[0].as_words().ok_or_else(|| {
            Error::script("needs an input of words")
                .hint("call it straight after input(name), on the samples' headlines")
        })?;
        let lexicon = words.lexicon.clone();
        let width = self.width.or(lexicon.width).unwrap_or(DEFAULT_WIDTH);
        if let Some(given) = lexicon.width.filter(|&given| given != width) {
            return Err(Error::script(format!("`width` is {width}, but the word vectors have {given} numbers each"))
                .hint("leave `width` out"));
        }
        let fill = move |random: &mut Random, table: &mut [f32]| {
            // Words without a pretrained vector start as large as those with one.
            let given = lexicon.vectors.iter().filter(|x| !x.is_nan());
            let (count, squares) = given.fold((0.0, 0.0), |(count, sum), &x| (count + 1.0, sum + f64::from(x).powi(2)));
            let deviation = if count > 0.0 { f64::sqrt(squares / count) } else { LEARNED_DEVIATION };
            for (at, number) in table.iter_mut().enumerate().skip(width) {
                let given = lexicon.vectors.get(at).copied().filter(|x| !x.is_nan());
                *number = given.unwrap_or_else(|| (deviation * random.normal()) as f32);
            }
        };
        let role = if self.frozen { Role::Drawn } else { Role::Learned };
        let table = net.declare_table(&[words.lexicon.ids, width], role, Box::new(fill))?;
        net.embed(&table, &inputs[0])
    }
}

/// The weighted mean over the last axis but one, by the softmax of a learned score of each item. Like `mean` it leaves
/// padding out, and gives zeros where there is nothing else.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AttentionPool {
    #[serde(default)]
    score: Score,
}

/// A sigmoid caps the ratio of two weights at e, and a tanh at e².
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Score {
    #[default]
    Sigmoid,
    Tanh,
    Linear,
}

impl Named for AttentionPool {
    const NAME: &'static str = "attention_pool";
    const DOC: &'static str = r#"
        (score = "sigmoid")
        The weighted mean over the last axis but one, by the softmax of a learned score for each item. `"sigmoid"`
        caps the ratio of two weights at e, `"tanh"` at e², and `"linear"` not at all.
        > samples.fit(input("window").gru(8).attention_pool("tanh").dense(1))"#;
}

impl Layer for AttentionPool {
    fn build(&self, net: &mut Builder, inputs: &[Value]) -> Result<Value> {
        let function = match self.score {
            Score::Sigmoid => Some(Activation::Sigmoid),
            Score::Tanh => Some(Activation::Tanh),
            Score::Linear => None,
        };
        net.weigh(&inputs[0], Weighting::Scored(function))
    }
}

/// The sum of word vectors over the last axis but one, with a learned weight for each place, plus a bias.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WeightedSum {}

impl Named for WeightedSum {
    const NAME: &'static str = "weighted_sum";
    const DOC: &'static str = r#"
        The sum of word vectors over the last axis but one, with a learned weight for each place, plus a bias.
        > samples.keywords(news.segment(), 5).fit(input("keywords").embedding(8).weighted_sum().last().dense(1))"#;
}

impl Layer for WeightedSum {
    fn build(&self, net: &mut Builder, inputs: &[Value]) -> Result<Value> {
        net.ranked_sum(&inputs[0])
    }
}

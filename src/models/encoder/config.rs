//! A model's `config.json`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::models::net::kernels::rows::Activation;

/// The architectures differ in the names of their weights, the numbering of positions and the head's activation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Family {
    Bert,
    DistilBert,
    /// XLM-RoBERTa too, which only has another tokenizer.
    Roberta,
}

/// The shape of an encoder.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Config {
    pub(super) family: Family,
    pub(super) vocabulary: usize,
    pub(super) positions: usize,
    /// How many token types it knows. Texts come singly, so only the first is used.
    pub(super) kinds: usize,
    pub(super) width: usize,
    pub(super) inner_width: usize,
    pub(super) heads: usize,
    pub(super) layers: usize,
    pub(super) activation: Activation,
    pub(super) epsilon: f32,
    pub(super) dropout: f32,
    /// RoBERTa counts positions from the one after this token's id.
    pub(super) padding_id: u32,
    /// Empty if it has no classifier.
    pub labels: Vec<String>,
}

/// The settings under BERT's names.
#[derive(Deserialize)]
struct File {
    architectures: Option<Vec<String>>,
    vocab_size: usize,
    max_position_embeddings: usize,
    type_vocab_size: Option<usize>,
    hidden_size: usize,
    intermediate_size: usize,
    num_attention_heads: usize,
    num_hidden_layers: usize,
    hidden_act: Option<String>,
    layer_norm_eps: Option<f32>,
    hidden_dropout_prob: Option<f32>,
    pad_token_id: Option<u32>,
    position_embedding_type: Option<String>,
    is_decoder: Option<bool>,
    problem_type: Option<String>,
    id2label: Option<BTreeMap<usize, String>>,
}

/// DistilBERT's names for BERT's settings.
const DISTILBERT_NAMES: [(&str, &str); 6] = [
    ("dim", "hidden_size"),
    ("hidden_dim", "intermediate_size"),
    ("n_heads", "num_attention_heads"),
    ("n_layers", "num_hidden_layers"),
    ("activation", "hidden_act"),
    ("dropout", "hidden_dropout_prob"),
];

impl Config {
    /// Fails if the file is malformed, or describes anything but an encoder of the BERT family.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let malformed = |cause: &dyn std::fmt::Display| Error::input(format!("config.json is malformed: {cause}"));
        let mut json: serde_json::Map<_, _> = serde_json::from_slice(bytes).map_err(|error| malformed(&error))?;
        let family = match json.get("model_type").and_then(|name| name.as_str()) {
            Some("bert") => Family::Bert,
            Some("distilbert") => Family::DistilBert,
            Some("roberta" | "xlm-roberta") => Family::Roberta,
            Some(other) => return Err(unsupported(&format!("architecture `{other}`"))),
            None => return Err(malformed(&"it names no `model_type`")),
        };
        for (own, usual) in DISTILBERT_NAMES.into_iter().filter(|_| family == Family::DistilBert) {
            let renamed = json.remove(own).map(|value| (usual.to_owned(), value));
            json.extend(renamed);
        }
        let file: File = serde_path_to_error::deserialize(json).map_err(|error| malformed(&error))?;
        if let Some(kind) = file.position_embedding_type.as_ref().filter(|kind| *kind != "absolute") {
            return Err(unsupported(&format!("position embedding `{kind}`")));
        }
        if file.is_decoder == Some(true) {
            return Err(unsupported("causal attention"));
        }
        let activation = match file.hidden_act.as_deref().unwrap_or("gelu") {
            "gelu" => Activation::Gelu,
            "relu" => Activation::Relu,
            other => return Err(unsupported(&format!("activation `{other}`"))),
        };
        let config = Self {
            family,
            vocabulary: file.vocab_size,
            positions: file.max_position_embeddings,
            kinds: if family == Family::DistilBert { 0 } else { file.type_vocab_size.unwrap_or(2) },
            width: file.hidden_size,
            inner_width: file.intermediate_size,
            heads: file.num_attention_heads,
            layers: file.num_hidden_layers,
            activation,
            epsilon: file.layer_norm_eps.unwrap_or(1e-12),
            dropout: file.hidden_dropout_prob.unwrap_or(0.1),
            padding_id: file.pad_token_id.unwrap_or(1),
            labels: file.labels().ok_or_else(|| malformed(&"`id2label` does not count from 0 without gaps"))?,
        };
        config.check().map_err(|error| malformed(&error))?;
        Ok(config)
    }

    pub(super) fn check(&self) -> Result<()> {
        let sizes = [self.vocabulary, self.longest_text(), self.width, self.inner_width, self.heads, self.layers];
        if !sizes.iter().all(|size| (1..1 << 24).contains(size)) {
            return Err(Error::input("a size is zero or impossibly large"));
        }
        if !self.width.is_multiple_of(self.heads) {
            return Err(Error::input(format!("{} heads do not divide the width {}", self.heads, self.width)));
        }
        if !(0.0..1.0).contains(&self.dropout) {
            return Err(Error::input(format!("the dropout {} is not a probability below 1", self.dropout)));
        }
        Ok(())
    }

    pub(super) fn first_position(&self) -> usize {
        if self.family == Family::Roberta { self.padding_id as usize + 1 } else { 0 }
    }

    /// In tokens.
    pub(super) fn longest_text(&self) -> usize {
        self.positions.saturating_sub(self.first_position())
    }
}

impl File {
    fn labels(&self) -> Option<Vec<String>> {
        // Models without a classifier, and those that tag words, often have an `id2label` all the same.
        let classifies = match self.architectures.as_deref() {
            Some(names @ [_, ..]) => names.iter().any(|name| name.ends_with("ForSequenceClassification")),
            _ => self.id2label.is_some(),
        };
        let picks_one = self.problem_type.as_ref().is_none_or(|kind| kind == "single_label_classification");
        match &self.id2label {
            _ if !classifies || !picks_one => Some(Vec::new()),
            None => Some(vec!["LABEL_0".into(), "LABEL_1".into()]),
            // One output is a regression.
            Some(labels) if labels.len() == 1 => Some(Vec::new()),
            Some(labels) => (0..labels.len()).map(|id| labels.get(&id).cloned()).collect(),
        }
    }
}

fn unsupported(what: &str) -> Error {
    Error::input(format!("{what} is not supported"))
        .hint("an encoder must be a standard BERT, DistilBERT, RoBERTa or XLM-RoBERTa")
}

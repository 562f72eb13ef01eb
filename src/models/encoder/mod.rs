//! One encoder for BERT, DistilBERT, RoBERTa and XLM-RoBERTa, which classifies, embeds and can be fine-tuned.
//!
//! Scoring and training share one forward pass, on the calling thread. Texts lie end to end without padding, and a
//! text's result has the same bits whatever else is in its batch.

mod affine;
mod attention;
mod checkpoint;
mod config;
mod ends;
mod fine_tune;
mod layer;
mod network;
mod pass;
mod tensors;
mod tokenizer;

use std::sync::{Arc, OnceLock};

pub(crate) use config::Config;
pub use fine_tune::FineTuning;

use self::checkpoint::Checkpoint;
use self::network::{Names, Stages};
use self::pass::{Pass, batches};
use self::tensors::Tensors;
use self::tokenizer::Tokenizer;
use super::hub::{CONFIG, PICKLE, Pretrained, SAFETENSORS, no_classifier};
use super::net::kernels::FlushDenormals;
use super::net::kernels::rows::{add_rows, softmax};
use crate::error::{Error, Result};
use crate::models::device;
use crate::store::{Store, pack, unpack};

/// Goes into the key of whatever is stored from an encoder. Raise it when scores or fine-tuning change.
pub const REVISION: u32 = 1;

const FORMAT: &[u8] = b"ablate encoder 1";

/// A model with its tokenizer, ready to run. Threads may share one.
pub struct Encoder {
    name: String,
    config: Config,
    tokenizer: Arc<Tokenizer>,
    stages: Stages,
    /// The stages on the device that it first ran on, other than the fused kernels.
    uploaded: OnceLock<Result<Option<Tensors>>>,
}

impl std::fmt::Debug for Encoder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Encoder").field("name", &self.name).field("config", &self.config).finish_non_exhaustive()
    }
}

impl Encoder {
    /// Reads a model from the store. Fails if a file is missing or damaged, or the weights do not fit the configuration.
    pub fn load(pretrained: &Pretrained, store: &Store) -> Result<Self> {
        let load = || {
            let config = Config::parse(&pretrained.read(CONFIG, store)?.0)?;
            let (mut texts, mut weights) = (tokenizer::Files::new(), Err(Error::input("there are no weights")));
            for name in pretrained.file_names().filter(|name| *name != CONFIG) {
                let (bytes, path) = pretrained.read(name, store)?;
                match name {
                    SAFETENSORS => weights = Checkpoint::safetensors(bytes),
                    PICKLE => weights = Checkpoint::pickle(&bytes, &path),
                    _ => {
                        let text =
                            String::from_utf8(bytes).map_err(|_| Error::input(format!("{name} is not UTF-8")))?;
                        texts.insert(name.into(), text);
                    }
                }
            }
            let (tokenizer, weights) = (Arc::new(Tokenizer::new(texts, &config)?), weights?);
            let stages = Stages::read(&config, |wanted| weights.read(Names::of(config.family).prefix, wanted))?;
            Ok(Self { name: pretrained.name().into(), config, tokenizer, stages, uploaded: OnceLock::new() })
        };
        load().map_err(|error: Error| error.within(format!("model `{}`", pretrained.name())))
    }

    /// The names of its classes, in the order of its probabilities. Empty if it has no classifier.
    pub fn labels(&self) -> &[String] {
        &self.config.labels
    }

    /// How many numbers an embedding has.
    pub fn width(&self) -> usize {
        self.config.width
    }

    /// Each text's tokens, with the special ones, cut to the model's limit. Fails if the tokenizer is another model's.
    pub fn token_ids(&self, texts: &[&str]) -> Result<Vec<Vec<u32>>> {
        let ids = texts.iter().map(|text| self.tokenizer.ids(text)).collect::<Result<_>>();
        ids.map_err(|error| error.within(format!("model `{}`", self.name)))
    }

    /// Each text's probability of each class, row-major. Fails as [`Self::logits`] does.
    pub fn classify(&self, texts: &[&str]) -> Result<Vec<f32>> {
        let mut values = self.logits(texts)?;
        softmax(&mut values, self.labels().len(), 1.0);
        Ok(values)
    }

    /// Each text's score for each class, row-major. Fails if the model has no classifier, or as [`Self::embed`] does.
    pub fn logits(&self, texts: &[&str]) -> Result<Vec<f32>> {
        if self.stages.head.is_none() {
            return Err(no_classifier(&self.name));
        }
        self.run(texts, true, |pass, _, logits| logits.extend_from_slice(&pass.head.logits))
    }

    /// The mean of the last layer over each text's tokens, row-major.
    /// Fails as [`Self::token_ids`] does, or if the weights give a value that is not finite.
    pub fn embed(&self, texts: &[&str]) -> Result<Vec<f32>> {
        self.run(texts, false, |pass, texts, means| {
            let mut rest = &*pass.hidden;
            for ids in texts {
                let (rows, mut total);
                ((rows, rest), total) = (rest.split_at(ids.len() * self.width()), vec![0.0; self.width()]);
                add_rows(&mut total, rows, self.width());
                means.extend(total.iter().map(|sum| sum / ids.len() as f32));
            }
        })
    }

    fn run(
        &self,
        texts: &[&str],
        first_only: bool,
        collect: impl Fn(&Pass, &[&[u32]], &mut Vec<f32>),
    ) -> Result<Vec<f32>> {
        let ids = self.token_ids(texts)?;
        let ids: Vec<&[u32]> = ids.iter().map(Vec::as_slice).collect();
        let upload = || device::open()?.map(|device| Tensors::new(&self.stages, &device)).transpose();
        let mut values = Vec::new();
        if let Some(tensors) = self.uploaded.get_or_init(upload).as_ref().map_err(Error::clone)? {
            values = tensors.run(&self.config, &ids, first_only)?;
        } else {
            let (mut pass, _flush) = (Pass::default(), FlushDenormals::new());
            for batch in batches(&ids, |ids| ids.len()) {
                pass.forward(&self.config, &self.stages, batch, first_only)?;
                collect(&pass, batch, &mut values);
            }
        }
        if !values.iter().all(|value| value.is_finite()) {
            return Err(Error::input(format!("the weights of model `{}` give values that are not finite", self.name)));
        }
        Ok(values)
    }

    /// The whole model, tokenizer included, as bytes. The same model gives the same bytes.
    pub fn to_bytes(&self) -> Vec<u8> {
        let header = serde_json::json!((&self.name, &self.config, &self.tokenizer.files)).to_string();
        let mut weights = Vec::new();
        for tensor in self.stages.tensors() {
            weights.extend(tensor.iter().flat_map(|value| value.to_le_bytes()));
        }
        pack(&[FORMAT, header.as_bytes(), &weights])
    }

    /// Reads what [`Self::to_bytes`] wrote. Fails if the bytes are cut short or of another format or version.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let damaged = || Error::input("the saved encoder is damaged, or from another version");
        let Some([FORMAT, header, mut weights]) = unpack(bytes) else { return Err(damaged()) };
        let (name, config, files): (_, Config, _) = serde_json::from_slice(header).map_err(|_| damaged())?;
        config.check().map_err(|_| damaged())?;
        let stages = Stages::read(&config, |wanted| {
            let size = wanted.shape.iter().fold(size_of::<f32>(), |size, &side| size.saturating_mul(side));
            let tensor = weights.split_off(..size).ok_or_else(damaged)?;
            Ok(tensor.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect())
        })?;
        Ok(Self {
            name,
            tokenizer: Arc::new(Tokenizer::new(files, &config)?),
            config,
            stages,
            uploaded: OnceLock::new(),
        })
    }
}

//! Models from their own descriptions, as saved files hold them.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::bayes::NaiveBayes;
use super::ensemble::{self, Ensemble};
use super::net::{Layer, Network, Node};
use super::polarity::{Classifier, Polarity, SvmGrid};
use super::ridge::Ridge;
use super::trees::Trees;
use super::{Model, tensors};
use crate::error::{Error, Result};
use crate::registry::Registry;

/// The model that [`Model::describe`] described, ready to load `weights`.
/// Fails if the description is damaged, or names a model or a layer that is unknown or has changed.
pub fn restore(description: &Value, weights: &[u8], layers: &Registry<dyn Layer>) -> Result<Arc<dyn Model>> {
    if let Some(options) = description.get("ridge") {
        Ok(Arc::new(Ridge::deserialize(options).map_err(damaged)?))
    } else if let Some(options) = description.get("trees") {
        Ok(Arc::new(Trees::deserialize(options).map_err(damaged)?))
    } else if let Some(size) = description.get("ensemble") {
        let member = restore(&description["member"], &ensemble::read_member(weights, 0)?, layers)?;
        Ok(Arc::new(Ensemble::new(member, usize::deserialize(size).map_err(damaged)?)?))
    } else if let Some(options) = description.get("polarity") {
        let (procedure, classifier) = (Deserialize::deserialize(options), &description["classifier"]);
        let classifier = match Deserialize::deserialize(classifier).map_err(damaged)? {
            SavedClassifier::Svm(grid) => Classifier::Svm(grid),
            SavedClassifier::NaiveBayes(bayes) => Classifier::NaiveBayes(bayes),
            SavedClassifier::Network { model, words } => {
                Classifier::Network { model: restore(&model, weights, layers)?, words }
            }
        };
        Ok(Arc::new(Polarity { classifier, procedure: procedure.map_err(damaged)? }))
    } else {
        Ok(Arc::new(network(description, weights, layers)?))
    }
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::input(format!("the saved model is damaged or from a newer release: {cause}"))
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum SavedClassifier {
    Svm(SvmGrid),
    NaiveBayes(NaiveBayes),
    Network { model: Value, words: usize },
}

#[derive(Deserialize)]
#[serde(untagged)]
enum SavedNode {
    Input { input: String },
    Layer { layer: SavedLayer, inputs: Vec<usize> },
}

#[derive(Deserialize)]
struct SavedLayer {
    name: String,
    revision: u32,
    options: Value,
}

fn network(description: &Value, weights: &[u8], layers: &Registry<dyn Layer>) -> Result<Network> {
    let (mut nodes, mut embeddings) = (Vec::<Node>::new(), 0);
    for node in Vec::<SavedNode>::deserialize(&description["nodes"]).map_err(damaged)? {
        nodes.push(match node {
            SavedNode::Input { input } => Node::input(&input, None),
            SavedNode::Layer { layer: SavedLayer { name, revision, mut options }, inputs } => {
                embeddings += usize::from(name == "embedding");
                // The width may have come from a file of word vectors, which only training needs.
                if let Some(width) = options.get_mut("width").filter(|width| name == "embedding" && width.is_null()) {
                    let table = tensors::open(weights)?.tensor(&format!("embedding_{embeddings}.table"));
                    *width = table.map_err(damaged)?.shape().last().copied().into();
                }
                let layer = layers.build(&name, options)?;
                Error::unless_same_revision(&name, revision, layer.revision)?;
                let inputs = inputs.iter().map(|&place| nodes.get(place).cloned()).collect::<Option<_>>();
                Node::apply(layer, inputs.ok_or_else(|| damaged("a layer has no input"))?, None)?
            }
        });
    }
    let training = Deserialize::deserialize(&description["training"]).map_err(damaged)?;
    Network::new(nodes.pop().ok_or_else(|| damaged("it has no layers"))?, training)
}

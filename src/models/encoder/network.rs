//! An encoder's weights, and their names in a checkpoint.

use super::Config;
use super::affine::Affine;
use super::config::Family;
use super::ends::{Embeddings, Head};
use super::layer::Layer;
use crate::error::Result;

/// A run of an encoder's stages: all of them, or the top ones that are being trained, or their gradient.
#[derive(Clone)]
pub(super) struct Stages {
    pub embeddings: Option<Embeddings>,
    pub layers: Vec<Layer>,
    pub head: Option<Head>,
}

/// A tensor as PyTorch names and shapes it.
#[derive(Clone, Copy)]
pub(super) struct Wanted<'a> {
    pub name: &'a str,
    pub shape: &'a [usize],
    /// Whether it is kept transposed, as projections are.
    pub transposed: bool,
}

/// The names of a family's weights.
pub(super) struct Names {
    /// Stands before all but the head's names, unless the model was saved bare.
    pub prefix: &'static str,
    layers: &'static str,
    /// In the order of [`Layer`].
    within_layer: [&'static str; 8],
    head: [&'static str; 2],
}

impl Names {
    pub fn of(family: Family) -> Self {
        let bert = Self {
            prefix: "bert",
            layers: "encoder.layer",
            within_layer: [
                "attention.self.query",
                "attention.self.key",
                "attention.self.value",
                "attention.output.dense",
                "attention.output.LayerNorm",
                "intermediate.dense",
                "output.dense",
                "output.LayerNorm",
            ],
            head: ["pooler.dense", "classifier"],
        };
        match family {
            Family::Bert => bert,
            Family::Roberta => Self { prefix: "roberta", head: ["classifier.dense", "classifier.out_proj"], ..bert },
            Family::DistilBert => Self {
                prefix: "distilbert",
                layers: "transformer.layer",
                within_layer: [
                    "attention.q_lin",
                    "attention.k_lin",
                    "attention.v_lin",
                    "attention.out_lin",
                    "sa_layer_norm",
                    "ffn.lin1",
                    "ffn.lin2",
                    "output_layer_norm",
                ],
                head: ["pre_classifier", "classifier"],
            },
        }
    }
}

struct Reader<F>(F);

impl<F: FnMut(Wanted<'_>) -> Result<Vec<f32>>> Reader<F> {
    fn table(&mut self, name: &str, rows: usize, width: usize) -> Result<Vec<f32>> {
        let name = &format!("embeddings.{name}_embeddings.weight");
        if rows == 0 { Ok(Vec::new()) } else { self.0(Wanted { name, shape: &[rows, width], transposed: false }) }
    }

    /// A projection's `shape` is its outputs and inputs, and a norm's is its width.
    fn affine(&mut self, name: &str, shape: &[usize]) -> Result<Affine> {
        Ok(Affine {
            weight: self.0(Wanted { name: &format!("{name}.weight"), shape, transposed: shape.len() == 2 })?,
            bias: self.0(Wanted { name: &format!("{name}.bias"), shape: &shape[..1], transposed: false })?,
        })
    }

    fn affines<const N: usize>(
        &mut self,
        prefix: &str,
        names: [&str; N],
        shapes: [&[usize]; N],
    ) -> Result<[Affine; N]> {
        let mut affines = std::array::from_fn(|_| Affine::default());
        for ((affine, name), shape) in affines.iter_mut().zip(names).zip(shapes) {
            *affine = self.affine(&format!("{prefix}{name}"), shape)?;
        }
        Ok(affines)
    }
}

/// Lists the tensors of `$stages` by shared or by mutable reference.
macro_rules! tensors {
    ($stages:ident, $($reference:tt)+) => {{
        let mut tensors = Vec::new();
        if let Some(Embeddings { words, positions, kinds, norm: Affine { weight, bias } }) = $($reference)+ $stages.embeddings {
            tensors.extend([words, positions, kinds, weight, bias]);
        }
        let layers = ($($reference)+ $stages.layers).into_iter().flat_map(|Layer(affines)| affines);
        let head = ($($reference)+ $stages.head).into_iter().flat_map(|Head(affines)| affines);
        tensors.extend(layers.chain(head).flat_map(|Affine { weight, bias }| [weight, bias]));
        tensors
    }};
}

impl Stages {
    /// A whole encoder. `read` is asked for the tensors in the order of [`Self::tensors`].
    pub fn read(config: &Config, read: impl FnMut(Wanted<'_>) -> Result<Vec<f32>>) -> Result<Self> {
        let (mut reader, names) = (Reader(read), Names::of(config.family));
        let (width, inner) = (config.width, config.inner_width);
        let (square, norm): (&[usize], &[usize]) = (&[width, width], &[width]);
        let embeddings = Embeddings {
            words: reader.table("word", config.vocabulary, width)?,
            positions: reader.table("position", config.positions, width)?,
            kinds: reader.table("token_type", config.kinds, width)?,
            norm: reader.affine("embeddings.LayerNorm", norm)?,
        };
        let shapes = [square, square, square, square, norm, &[inner, width], &[width, inner], norm];
        let layer =
            |index| reader.affines(&format!("{}.{index}.", names.layers), names.within_layer, shapes).map(Layer);
        let layers = (0..config.layers).map(layer).collect::<Result<_>>()?;
        let head = match config.labels.len() {
            0 => None,
            classes => Some(Head(reader.affines("", names.head, [square, &[classes, width]])?)),
        };
        Ok(Self { embeddings: Some(embeddings), layers, head })
    }

    pub fn tensors(&self) -> Vec<&Vec<f32>> {
        tensors!(self, &)
    }

    pub fn tensors_mut(&mut self) -> Vec<&mut Vec<f32>> {
        tensors!(self, &mut)
    }
}

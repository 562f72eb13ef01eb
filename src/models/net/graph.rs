//! The graph of layers that a script describes, before any shape is known.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::Arc;

use serde_json::json;

use super::Layer;
use crate::error::{Error, Origin, Result};
use crate::registry::Configured;

const MAX_DEPTH: usize = 256;
const MAX_NODES: usize = 1024;

/// A named input, or a layer applied to other nodes. Clones share the node, which is then computed once.
#[derive(Clone)]
pub struct Node(Arc<Inner>);

struct Inner {
    source: Source,
    inputs: Vec<Node>,
    origin: Option<Origin>,
    depth: usize,
}

pub(super) enum Source {
    Input(String),
    Layer(Configured<dyn Layer>),
}

/// A node in its place in the order of computation.
pub(super) struct Placed<'a> {
    pub source: &'a Source,
    /// The layer's name and its number among layers of that name, as in `dense_2`. Names its weights and random
    /// streams, which therefore stay the same when a layer of another kind is removed.
    pub path: String,
    /// The places of its inputs.
    pub inputs: Vec<usize>,
    pub origin: Option<&'a Origin>,
}

impl Node {
    /// The samples' input called `name`.
    pub fn input(name: &str, origin: Option<Origin>) -> Self {
        Self(Arc::new(Inner { source: Source::Input(name.to_owned()), inputs: Vec::new(), origin, depth: 0 }))
    }

    /// `layer` applied to `inputs`.
    ///
    /// Fails if an option is out of range, if the layer takes another number of inputs, or if the graph would be over
    /// 256 layers deep or have over 1,024 nodes.
    pub fn apply(layer: Configured<dyn Layer>, inputs: Vec<Self>, origin: Option<Origin>) -> Result<Self> {
        let refuse = |message: String| Err(Error::script(message).at(origin.as_ref()));
        layer.instance.validate().map_err(|error| error.within(layer.name).at(origin.as_ref()))?;
        let counts = layer.instance.inputs();
        if !counts.contains(&inputs.len()) {
            let expected = match counts.into_inner() {
                (1, 1) => "one input".to_owned(),
                (least, most) if least == most => format!("{least} inputs"),
                (least, most) => format!("{least} to {most} inputs"),
            };
            return refuse(format!("{} takes {expected}, got {}", layer.name, inputs.len()));
        }
        let depth = 1 + inputs.iter().map(|input| input.0.depth).max().unwrap_or(0);
        if depth > MAX_DEPTH {
            return refuse(format!("a network can be at most {MAX_DEPTH} layers deep"));
        }
        let node = Self(Arc::new(Inner { source: Source::Layer(layer), inputs, origin: origin.clone(), depth }));
        if node.distinct().len() > MAX_NODES {
            return refuse(format!("a network can have at most {MAX_NODES} layers and inputs"));
        }
        Ok(node)
    }

    /// Each node once, after its inputs, with their places.
    fn distinct(&self) -> Vec<(&Inner, Vec<usize>)> {
        type Order<'a> = Vec<(&'a Inner, Vec<usize>)>;
        fn visit<'a>(node: &'a Node, places: &mut HashMap<*const Inner, usize>, order: &mut Order<'a>) -> usize {
            if let Some(&place) = places.get(&Arc::as_ptr(&node.0)) {
                return place;
            }
            let inputs = node.0.inputs.iter().map(|input| visit(input, places, order)).collect();
            places.insert(Arc::as_ptr(&node.0), order.len());
            order.push((&node.0, inputs));
            order.len() - 1
        }
        let mut order = Vec::new();
        visit(self, &mut HashMap::new(), &mut order);
        order
    }

    /// The graph in the order of computation; this node comes last.
    pub(super) fn placed(&self) -> Vec<Placed<'_>> {
        let mut counts = BTreeMap::new();
        let nodes = self.distinct().into_iter().map(|(node, inputs)| {
            let path = match &node.source {
                Source::Input(name) => format!("input `{name}`"),
                Source::Layer(Configured { name, .. }) => {
                    format!("{name}_{}", counts.entry(name).and_modify(|count| *count += 1).or_insert(1))
                }
            };
            Placed { source: &node.source, path, inputs, origin: node.origin.as_ref() }
        });
        nodes.collect()
    }

    /// Everything that determines what the graph computes.
    pub(super) fn describe(&self) -> serde_json::Value {
        let nodes = self.distinct().into_iter().map(|(node, inputs)| match &node.source {
            Source::Input(name) => json!({ "input": name }),
            Source::Layer(layer) => json!({ "layer": layer, "inputs": inputs }),
        });
        nodes.collect()
    }

    pub(super) fn origin(&self) -> Option<&Origin> {
        self.0.origin.as_ref()
    }
}

impl fmt::Debug for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.placed().iter().map(|node| &node.path)).finish()
    }
}

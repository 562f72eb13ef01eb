//! One Transformer layer: attention, then a feed-forward block, each with a residual and a layer norm after it.

use super::Config;
use super::affine::{Affine, Dropout, Mask};
use super::attention::{Projections, Texts};
use crate::models::net::kernels::Buffer;
use crate::models::net::kernels::rows::add_scaled;

/// Query, key, value, the merging of heads and its norm; widening, narrowing and their norm.
#[derive(Clone)]
pub(super) struct Layer(pub [Affine; 8]);

/// The values within a layer. Scoring reuses one for all layers, and training keeps one for each.
#[derive(Default)]
pub(super) struct Tape {
    input: Buffer,
    /// The input's rows that have an output.
    asking: Buffer,
    projections: Projections,
    weights: Buffer,
    context: Buffer,
    merged: Buffer,
    attended: Buffer,
    widened: Buffer,
    activated: Buffer,
    narrowed: Buffer,
    masks: [Mask; 2],
}

/// The slopes of the loss on their way back, and room for those within a layer.
#[derive(Default)]
pub(super) struct Slopes {
    pub main: Buffer,
    branch: Buffer,
    inner: Buffer,
    projections: Projections,
    spare: Buffer,
}

impl Layer {
    /// Turns `hidden` from the input into the output.
    pub fn forward(
        &self,
        config: &Config,
        texts: Texts<'_>,
        hidden: &mut Buffer,
        tape: &mut Tape,
        dropout: &mut Option<Dropout>,
    ) {
        let [query, key, value, merge, merge_norm, widen, narrow, narrow_norm] = &self.0;
        std::mem::swap(hidden, &mut tape.input);
        let input = &*tape.input;
        texts.gather(input, config.width, &mut tape.asking);
        query.project(&tape.asking, &mut tape.projections.query);
        key.project(input, &mut tape.projections.key);
        value.project(input, &mut tape.projections.value);
        tape.projections.attend(config, texts, &mut tape.weights, &mut tape.context);
        merge.project(&tape.context, &mut tape.merged);
        tape.masks[0].drop_out(&mut tape.merged, dropout);
        add_scaled(&mut tape.merged, &tape.asking, 1.0);
        merge_norm.normalize(&tape.merged, config.epsilon, &mut tape.attended);

        widen.project(&tape.attended, &mut tape.widened);
        tape.activated.assign(&tape.widened);
        config.activation.apply(&mut tape.activated);
        narrow.project(&tape.activated, &mut tape.narrowed);
        tape.masks[1].drop_out(&mut tape.narrowed, dropout);
        add_scaled(&mut tape.narrowed, &tape.attended, 1.0);
        narrow_norm.normalize(&tape.narrowed, config.epsilon, hidden);
    }

    /// Adds the slopes of the weights to `gradient`. `slopes.main` are those of the output, and become those of the
    /// input if anything beneath `learns`.
    pub fn backward(
        &self,
        config: &Config,
        texts: Texts<'_>,
        tape: &Tape,
        slopes: &mut Slopes,
        gradient: &mut Self,
        learns: bool,
    ) {
        let [query, key, value, merge, merge_norm, widen, narrow, narrow_norm] = &self.0;
        let [d_query, d_key, d_value, d_merge, d_merge_norm, d_widen, d_narrow, d_narrow_norm] = &mut gradient.0;
        let (Slopes { main: slopes, branch, inner, projections, spare }, input) = (slopes, &*tape.input);

        narrow_norm.normalize_back(&tape.narrowed, config.epsilon, slopes, d_narrow_norm);
        branch.assign(slopes);
        tape.masks[1].apply(branch);
        d_narrow.add_projection_gradient(&tape.activated, branch, spare);
        narrow.project_back(branch, inner.zeroed(tape.activated.len()));
        config.activation.chain(&tape.widened, inner);
        d_widen.add_projection_gradient(&tape.attended, inner, spare);
        widen.project_back(inner, slopes);

        merge_norm.normalize_back(&tape.merged, config.epsilon, slopes, d_merge_norm);
        branch.assign(slopes);
        tape.masks[0].apply(branch);
        d_merge.add_projection_gradient(&tape.context, branch, spare);
        merge.project_back(branch, inner.zeroed(tape.context.len()));
        tape.projections.attend_back(config, texts, &tape.weights, inner, projections);
        d_query.add_projection_gradient(&tape.asking, &projections.query, spare);
        d_key.add_projection_gradient(input, &projections.key, spare);
        d_value.add_projection_gradient(input, &projections.value, spare);
        if !learns {
            return;
        }

        query.project_back(&projections.query, slopes);
        std::mem::swap(slopes, branch);
        slopes.zeroed(input.len());
        for (row, asking) in texts.outputs().zip(branch.chunks_exact(config.width)) {
            slopes[row * config.width..][..config.width].copy_from_slice(asking);
        }
        key.project_back(&projections.key, slopes);
        value.project_back(&projections.value, slopes);
    }
}

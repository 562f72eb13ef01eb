//! Networks that forecast one value from one input called `window`, and one that classifies a text.
//!
//! Each also takes a map of sizes, as in `informer(#{ width: 32, dropout: 0.1 })`.

/// The network called `name`: "tegru", "transformer", "informer" or "fedformer".
fn named(name) { named(name, #{}) }

/// The network called `name`, with some of its sizes changed.
/// > samples.fit(models::named("tegru"))
fn named(name, sizes) {
    switch name {
        "tegru" => tegru(sizes),
        "transformer" => transformer(sizes),
        "informer" => informer(sizes),
        "fedformer" => fedformer(sizes),
        _ => throw `unknown model "${name}": the choices are tegru, transformer, informer, fedformer`,
    }
}

/// TEGRU: a Transformer encoder block, then a GRU.
fn tegru() { tegru(#{}) }

/// TEGRU with other `width`, `heads`, `ffn`, `layers`, `dropout` or GRU `units`.
/// > samples.fit(models::tegru(#{ units: 32 }))
fn tegru(sizes) {
    let s = over(sizes, #{ width: 64, heads: 4, ffn: 256, layers: 1, dropout: 0.0, units: 50 });
    input("window").dense(s.width).positions("learned")
        .encoder(#{ heads: s.heads, ffn: s.ffn, layers: s.layers, dropout: s.dropout })
        .gru(s.units).last().dense(1)
}

/// The encoder-decoder Transformer (Vaswani et al., 2017).
fn transformer() { transformer(#{}) }

/// The Transformer with other `width`, `heads`, `ffn`, encoder `layers` or `dropout`.
/// > samples.fit(models::transformer())
fn transformer(sizes) {
    let s = over(sizes, #{ width: 64, heads: 4, ffn: 256, layers: 2, dropout: 0.05 });
    let block = #{ heads: s.heads, ffn: s.ffn, dropout: s.dropout, activation: "gelu" };
    let memory = embed_in_order(input("window"), s).encoder(block + #{ layers: s.layers });
    generate(memory, block, s)
}

/// Informer (Zhou et al., 2021): ProbSparse attention, distilling between blocks, and a generative decoder.
fn informer() { informer(#{}) }

/// Informer with other `width`, `heads`, `ffn`, encoder `layers`, `dropout` or `sparse` factor.
/// > samples.fit(models::informer(#{ width: 32 }))
fn informer(sizes) {
    let s = over(sizes, #{ width: 64, heads: 4, ffn: 256, layers: 2, dropout: 0.05, sparse: 3 });
    let block = #{ heads: s.heads, ffn: s.ffn, dropout: s.dropout, activation: "gelu", sparse: s.sparse };
    let memory = embed_in_order(input("window"), s).encoder(block);
    for layer in 1..s.layers { memory = memory.distil().encoder(block); }
    generate(memory, block, s)
}

/// FEDformer (Zhou et al., 2022): Fourier blocks in place of attention, with the trend taken out after each.
fn fedformer() { fedformer(#{}) }

/// FEDformer with other `width`, `heads`, `ffn`, encoder `layers`, `dropout`, `modes` or moving `average`.
/// > samples.fit(models::fedformer(#{ average: 5 }))
fn fedformer(sizes) {
    let s = over(sizes, #{ width: 64, heads: 8, ffn: 256, layers: 2, dropout: 0.05, modes: 64, average: 25 });
    let window = input("window");
    let memory = embed(window, s).dropout(s.dropout);
    for layer in 0..s.layers {
        memory = plus_feed_forward(plus_fourier(memory, s).seasonal(s.average), s).seasonal(s.average);
    }
    memory = memory.layer_norm().centre();

    let first = plus_fourier(embed(window.seasonal(s.average).start_tokens(), s).dropout(s.dropout), s);
    let x = first.seasonal(s.average);
    let second = x.add(x.fourier_attention(memory, s.heads, s.modes).dropout(s.dropout));
    let third = plus_feed_forward(second.seasonal(s.average), s);

    let season = third.seasonal(s.average).layer_norm().centre().last().dense(1);
    let trend = first.add(second, third).trend(s.average).conv1d(1, #{ padding: "circular", bias: false }).last();
    season.add(trend, window.mean().dense(1))
}

/// A classifier of one text, an input of word ids called `words`: embedding, convolution, max pooling, dense.
fn text_cnn() { text_cnn(#{}) }

/// The text CNN with another `input`, word vectors' `width`, number of `filters`, their `size`, `dropout` or `outputs`.
/// > prices.fresh_headlines(news.segment()).target(traded_return().classes([0.0]))
/// >     .fit(per_headline(models::text_cnn(#{ filters: 32 }), 30))
fn text_cnn(sizes) {
    let s = over(sizes, #{ input: "words", width: 64, filters: 128, size: 3, dropout: 0.5, outputs: 2 });
    input(s.input).embedding(s.width).conv1d(s.filters, s.size, #{ activation: "relu" }).max()
        .dropout(s.dropout).dense(s.outputs)
}

private fn embed(x, s) { x.conv1d(s.width, #{ padding: "circular", bias: false }) }

private fn embed_in_order(x, s) { embed(x, s).positions("sinusoidal").dropout(s.dropout) }

// Reads the later half of the window and an empty step, and forecasts in one pass.
private fn generate(memory, block, s) {
    embed_in_order(input("window").start_tokens(), s).decoder(memory.layer_norm(), block).layer_norm().last().dense(1)
}

private fn plus_fourier(x, s) { x.add(x.fourier(s.heads, s.modes).dropout(s.dropout)) }

private fn plus_feed_forward(x, s) {
    let hidden = x.dense(s.ffn, "gelu", #{ bias: false }).dropout(s.dropout);
    x.add(hidden.dense(s.width, #{ bias: false }).dropout(s.dropout))
}

// `sizes` laid over `defaults`. A map would take a misspelt name without a word, and a loop a count below one.
private fn over(sizes, defaults) {
    for name in sizes.keys() {
        if name !in defaults { throw `unknown size "${name}": the choices are ${defaults.keys()}`; }
    }
    let all = defaults + sizes;
    if "layers" in all && (type_of(all.layers) != "i64" || all.layers < 1) {
        throw `"layers" must be 1 or more, got ${all.layers}`;
    }
    all
}

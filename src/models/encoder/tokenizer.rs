//! Turns text into token ids as `transformers` does, from whichever tokenizer files a model has.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use tokenizers::{AddedToken, TruncationParams};

use super::Config;
use crate::error::{Error, Result};

/// A text is cut to this many bytes for each token that the model reads, which is several times the usual length.
const BYTES_PER_TOKEN: usize = 32;

/// The contents of a model's tokenizer files, by name.
pub(super) type Files = BTreeMap<String, String>;

pub(super) struct Tokenizer {
    /// Kept so that a fine-tuned model can be saved.
    pub files: Files,
    inner: tokenizers::Tokenizer,
    longest: usize,
    vocabulary: usize,
}

impl Tokenizer {
    pub fn new(files: Files, config: &Config) -> Result<Self> {
        let (inner, longest) = build(&files, config.longest_text())
            .map_err(|cause| Error::input(format!("the tokenizer is malformed: {cause}")))?;
        Ok(Self { files, inner, longest, vocabulary: config.vocabulary })
    }

    /// With the special tokens, so never empty. Only batches and padding would use the library's thread pool.
    pub fn ids(&self, text: &str) -> Result<Vec<u32>> {
        let text = &text[..text.floor_char_boundary(self.longest * BYTES_PER_TOKEN)];
        let encoding = self.inner.encode_fast(text, true);
        let encoding = encoding.map_err(|cause| Error::input(format!("cannot tokenise a text: {cause}")))?;
        match encoding.get_ids().iter().find(|&&id| id as usize >= self.vocabulary) {
            Some(id) => {
                Err(Error::input(format!("the tokenizer gives id {id}, and the model has {}", self.vocabulary)))
            }
            None => Ok(encoding.get_ids().to_vec()),
        }
    }
}

/// The tokenizer and the most tokens that it gives.
fn build(files: &Files, longest: usize) -> tokenizers::Result<(tokenizers::Tokenizer, usize)> {
    let parse = |name: &str| match files.get(name) {
        Some(text) => serde_json::from_str::<Value>(text).map_err(|error| format!("{name}: {error}")),
        None => Ok(Value::Null),
    };
    let settings = parse("tokenizer_config.json")?;
    let (mut description, specials) = match (files.get("vocab.txt"), files.get("merges.txt")) {
        (Some(vocabulary), _) => word_pieces(vocabulary, &settings)?,
        (_, Some(merges)) => byte_pairs(parse("vocab.json")?, merges, &settings)?,
        _ => (parse("tokenizer.json")?, Vec::new()),
    };
    apply_settings(&mut description, &settings);
    let mut tokenizer = tokenizers::Tokenizer::from_bytes(description.to_string())?;
    if !specials.is_empty() {
        tokenizer.add_special_tokens(specials)?;
        tokenizer.add_tokens(added_tokens(parse("added_tokens.json")?, &settings)?)?;
    }

    let longest = settings["model_max_length"].as_f64().map_or(longest, |stated| longest.min(stated as usize));
    let markers = tokenizer.with_padding(None).with_truncation(None)?.encode_fast("", true)?.len();
    if !(1..longest).contains(&markers) {
        return Err(format!("it marks a text with {markers} special tokens, and may give {longest} in all").into());
    }
    tokenizer.with_truncation(Some(TruncationParams { max_length: longest, ..TruncationParams::default() }))?;
    Ok((tokenizer, longest))
}

/// What `tokenizer_config.json` says overrides the tokenizer's own description.
fn apply_settings(description: &mut Value, settings: &Value) {
    let overrides = [
        ("do_lower_case", "normalizer", "BertNormalizer", "lowercase"),
        ("strip_accents", "normalizer", "BertNormalizer", "strip_accents"),
        ("tokenize_chinese_chars", "normalizer", "BertNormalizer", "handle_chinese_chars"),
        ("add_prefix_space", "pre_tokenizer", "ByteLevel", "add_prefix_space"),
    ];
    for (setting, stage, kind, field) in overrides {
        if settings[setting].is_boolean() && description[stage]["type"] == kind {
            description[stage][field] = settings[setting].clone();
        }
    }
}

/// The unknown, first, last, padding and mask tokens: those of the settings, or else the `usual` ones.
fn special_tokens<'a>(settings: &'a Value, usual: [&'a str; 5]) -> [&'a str; 5] {
    let roles = ["unk_token", "cls_token", "sep_token", "pad_token", "mask_token"].map(|role| &settings[role]);
    std::array::from_fn(|at| roles[at].as_str().or(roles[at]["content"].as_str()).unwrap_or(usual[at]))
}

/// Puts `first` before each text and `last` after it.
fn marking(vocabulary: &Value, first: &str, last: &str) -> Result<Value, String> {
    let entry = |token: &str| match vocabulary.get(token) {
        Some(id) => Ok(json!([token, id])),
        None => Err(format!("the vocabulary lacks {token}")),
    };
    Ok(json!({ "type": "BertProcessing", "cls": entry(first)?, "sep": entry(last)? }))
}

/// BERT's tokenizer, from a token on each line.
fn word_pieces(lines: &str, settings: &Value) -> Result<(Value, Vec<AddedToken>), String> {
    let specials @ [unknown, first, last, ..] =
        special_tokens(settings, ["[UNK]", "[CLS]", "[SEP]", "[PAD]", "[MASK]"]);
    let vocabulary: Value = lines.lines().zip(0u32..).collect();
    let description = json!({
        "normalizer": { "type": "BertNormalizer", "clean_text": true, "handle_chinese_chars": true, "lowercase": true },
        "pre_tokenizer": { "type": "BertPreTokenizer" },
        "post_processor": marking(&vocabulary, first, last)?,
        "model": {
            "type": "WordPiece", "vocab": vocabulary, "unk_token": unknown,
            "continuing_subword_prefix": "##", "max_input_chars_per_word": 100,
        },
    });
    Ok((description, specials.map(|token| AddedToken::from(token, true)).into()))
}

/// RoBERTa's tokenizer, from a vocabulary and a merge on each line.
fn byte_pairs(vocabulary: Value, merges: &str, settings: &Value) -> Result<(Value, Vec<AddedToken>), String> {
    let specials @ [_, first, last, _, mask] = special_tokens(settings, ["<unk>", "<s>", "</s>", "<pad>", "<mask>"]);
    let merges: Vec<&str> = merges.lines().filter(|line| !line.is_empty() && !line.starts_with("#version")).collect();
    let description = json!({
        "pre_tokenizer": { "type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false },
        "post_processor": marking(&vocabulary, first, last)?,
        "model": { "type": "BPE", "vocab": vocabulary, "merges": merges },
    });
    Ok((description, specials.map(|token| AddedToken::from(token, true).lstrip(token == mask)).into()))
}

/// Tokens added after the vocabulary was made, in the order of their ids, which count on from its end.
fn added_tokens(listed: Value, settings: &Value) -> serde_json::Result<Vec<AddedToken>> {
    let listed: Option<BTreeMap<String, u32>> = serde_json::from_value(listed)?;
    let described: Option<BTreeMap<u32, AddedToken>> =
        serde_json::from_value(settings["added_tokens_decoder"].clone())?;
    let listed = listed.into_iter().flatten().map(|(token, id)| (id, AddedToken::from(token, false)));
    let by_id: BTreeMap<u32, AddedToken> = listed.chain(described.into_iter().flatten()).collect();
    Ok(by_id.into_values().collect())
}

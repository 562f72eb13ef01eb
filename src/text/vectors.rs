//! Pretrained word vectors, from a word2vec text file.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, FixedSizeListArray, Float32Array, RecordBatch};
use arrow::datatypes::{DataType, Field, Float32Type, Schema};

use super::Vocabulary;
use crate::error::{Error, Result};
use crate::table::column::{self, ALWAYS, Type};
use crate::table::{KNOWN_AT, Note, Plan, Source};

const WORD: &str = "word";
const VECTOR: &str = "vector";
/// 1 GB.
const MAX_NUMBERS: usize = 1 << 28;
const MAX_LINE_BYTES: u64 = 1 << 20;
const FORMAT: &str = "a word2vec text file is UTF-8: perhaps a line with the number of words and the width, \
    then on each line a word and its numbers, with spaces between them and a point as the decimal mark";

/// The table (`word`, `vector`) of a word2vec, fastText or GloVe text file. Its identity is its words and numbers.
///
/// Fails with the line at fault if the file is not of that form, is cut short, or holds over 2^28 numbers.
pub fn read_vectors(role: &str, path: &Path) -> Result<Plan> {
    let file = BufReader::new(File::open(path).map_err(|cause| Error::unreadable(path, cause))?);
    let Entries { words, numbers, width, .. } =
        Entries::read(file).map_err(|cause| Error::unreadable(path, cause).hint(FORMAT))?;
    let item = Arc::new(Field::new_list_field(DataType::Float32, false));
    let vectors = FixedSizeListArray::try_new(item, width as i32, Arc::new(Float32Array::from(numbers)), None)?;
    let always = column::from_instants(vec![ALWAYS; words.len()]);
    let columns = [(WORD, column::from_texts(words)), (VECTOR, Arc::new(vectors) as ArrayRef), (KNOWN_AT, always)];
    let mut source = Source::table(role, &RecordBatch::try_from_iter(columns)?)?;
    source.notes.push(Note::Assumption(
        "The word vectors are assumed known from the start. If they were trained on later text, results may be too good."
            .to_owned(),
    ));
    Ok(Plan::read(source))
}

#[derive(Default)]
struct Entries {
    words: Vec<String>,
    numbers: Vec<f32>,
    /// 0 until a line has shown it.
    width: usize,
    /// The number of words that the first line promised.
    promised: Option<usize>,
}

impl Entries {
    fn read(mut file: impl BufRead) -> Result<Self, String> {
        let (mut entries, mut line) = (Self::default(), String::new());
        for number in 1.. {
            line.clear();
            let added = match file.by_ref().take(MAX_LINE_BYTES).read_line(&mut line) {
                Ok(0) => break,
                Ok(bytes) if bytes as u64 == MAX_LINE_BYTES => Err("it is over 1 MB long".to_owned()),
                Ok(_) => entries.add(line.trim_start_matches('\u{feff}')),
                Err(cause) => Err(cause.to_string()),
            };
            added.map_err(|cause| format!("line {number}: {cause}"))?;
        }
        match (entries.words.len(), entries.promised) {
            (0, _) => Err("it holds no vectors".to_owned()),
            (found, Some(promised)) if found != promised => {
                Err(format!("its first line promises {promised} words, and it has {found}"))
            }
            _ => Ok(entries),
        }
    }

    fn add(&mut self, line: &str) -> Result<(), String> {
        let fields: Vec<&str> = line.split_ascii_whitespace().collect();
        let too_many = || format!("the file has over {MAX_NUMBERS} numbers; keep the commonest words");
        match fields[..] {
            [] => return Ok(()),
            [count, width] if self.width == 0 => {
                if let (Ok(count), Ok(width @ 1..)) = (count.parse::<usize>(), width.parse()) {
                    (self.promised, self.width) = (Some(count), width);
                    return if count.saturating_mul(width) > MAX_NUMBERS { Err(too_many()) } else { Ok(()) };
                }
            }
            _ => {}
        }
        let looks_numeric = |field: &str| field.replace(',', ".").parse::<f32>().is_ok();
        // Some published files have a few entries with spaces in them, such as ". . .".
        let spelled = 1 + fields[1..].iter().take_while(|field| !looks_numeric(field)).count();
        let (word, vector) = (fields[..spelled].join(" "), &fields[spelled..]);
        for field in vector {
            let number = field.parse::<f32>().ok().filter(|number| number.is_finite());
            self.numbers.push(number.ok_or_else(|| format!("`{field:.40}` is not a finite number"))?);
        }
        if self.width == 0 {
            self.width = vector.len();
        }
        match vector.len() {
            0 => return Err(format!("`{word:.40}` is not a word followed by numbers")),
            found if found != self.width => {
                return Err(format!(
                    "`{word:.40}` has {found} numbers, and the lines before it call for {}",
                    self.width
                ));
            }
            _ => self.words.push(word),
        }
        if self.numbers.len() > MAX_NUMBERS { Err(too_many()) } else { Ok(()) }
    }
}

/// How many numbers each vector of a table has. Fails unless the table is like those of [`read_vectors`].
pub fn vector_width(schema: &Schema) -> Result<usize> {
    match (column::require(schema, WORD, Type::Text), schema.field_with_name(VECTOR).map(Field::data_type)) {
        (Ok(()), Ok(DataType::FixedSizeList(item, width @ 1..))) if *item.data_type() == DataType::Float32 => {
            Ok(*width as usize)
        }
        _ => Err(Error::script("this table holds no word vectors").hint("read them with word_vectors(path)")),
    }
}

/// The vector of each of the vocabulary's words, row-major, and NaN for a word that `table` lacks.
/// A word takes the first entry spelled as it is, or else the first that differs only in case.
pub fn vectors_of(vocabulary: &Vocabulary, table: &RecordBatch) -> Result<Vec<f32>> {
    let (width, words) = (vector_width(table.schema_ref())?, column::texts(table, WORD)?);
    let numbers = column::array(table, VECTOR)?.as_fixed_size_list().values().as_primitive::<Float32Type>().values();
    let spelled = || words.iter().map(Option::unwrap_or_default);
    let lowered: Vec<String> = spelled().map(str::to_lowercase).collect();
    let mut vectors = vec![f32::NAN; vocabulary.words().len() * width];
    for ids in [vocabulary.ids(spelled()), vocabulary.ids(lowered.iter().map(String::as_str))] {
        for (id, vector) in ids.into_iter().zip(numbers.chunks_exact(width)) {
            if let Some(word) = (id as usize).checked_sub(Vocabulary::RESERVED)
                && vectors[word * width].is_nan()
            {
                vectors[word * width..][..width].copy_from_slice(vector);
            }
        }
    }
    Ok(vectors)
}

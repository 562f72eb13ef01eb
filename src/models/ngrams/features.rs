//! Cuts a text into terms, and a term into features. Both are known by 64-bit hashes, which saved models hold:
//! a change here needs a new format version.

/// Bytes of a text, and characters of a word, beyond which nothing is read.
const LONGEST_TEXT: usize = 20_000;
const LONGEST_WORD: usize = 32;

/// Stands before and after a word in its character n-grams. No word holds it.
const EDGE: char = ' ';
const WORD: u64 = 1;
const PAIR: u64 = 2;
const GRAM: u64 = 3;

/// A word, or two neighbouring words.
pub(super) struct Term<'a> {
    pub hash: u64,
    /// A word's characters between two edges. Empty for a pair.
    spelling: &'a [char],
}

impl Term<'_> {
    /// Visits the term itself and a word's character 3-grams and 4-grams.
    pub fn features(&self, mut visit: impl FnMut(u64)) {
        visit(self.hash);
        // A single character's only n-gram would repeat the word.
        if self.spelling.len() <= 3 {
            return;
        }
        for (start, gram) in self.spelling.windows(3).enumerate() {
            let state = hash_characters(gram);
            visit(tagged(state, GRAM));
            if let Some(&fourth) = self.spelling.get(start + 3) {
                visit(tagged(mix(state, fourth.into()), GRAM));
            }
        }
    }
}

/// Whether a feature is a character n-gram.
pub(super) fn is_gram(feature: u64) -> bool {
    feature & 3 == GRAM
}

/// Visits each word and each pair of neighbours. Words are lower-cased runs of letters and digits, with 0 for each
/// digit. Any other visible character is a word alone, as is each of a script without spaces.
pub(super) fn terms(text: &str, mut visit: impl FnMut(Term<'_>)) {
    let mut previous = None;
    let mut word = [EDGE; LONGEST_WORD + 2];
    let mut end_word = |word: &mut [char], length: &mut usize| {
        if *length == 0 {
            return;
        }
        word[*length + 1] = EDGE;
        let spelling = &word[..std::mem::take(length) + 2];
        let hash = tagged(hash_characters(spelling), WORD);
        visit(Term { hash, spelling });
        if let Some(previous) = previous.replace(hash) {
            visit(Term { hash: tagged(mix(mix(PAIR, previous), hash), PAIR), spelling: &[] });
        }
    };
    let mut length = 0;
    for character in text[..text.floor_char_boundary(LONGEST_TEXT)].chars() {
        if !is_unspaced(character) && character.is_alphanumeric() {
            if length < LONGEST_WORD {
                length += 1;
                word[length] = fold(character);
            }
            continue;
        }
        end_word(&mut word, &mut length);
        if !character.is_whitespace() {
            (word[1], length) = (character, 1);
            end_word(&mut word, &mut length);
        }
    }
    end_word(&mut word, &mut length);
}

/// Thai and Lao, kana, and Chinese characters.
fn is_unspaced(character: char) -> bool {
    matches!(u32::from(character), 0xe00..=0xeff | 0x3040..=0x9fff | 0xf900..=0xfaff | 0x2_0000..=0x3_ffff)
}

fn fold(character: char) -> char {
    match character {
        '0'..='9' => '0',
        _ if character.is_ascii() => character.to_ascii_lowercase(),
        _ => character.to_lowercase().next().unwrap_or(character),
    }
}

fn hash_characters(characters: &[char]) -> u64 {
    characters.iter().fold(0x243f_6a88_85a3_08d3, |state, &character| mix(state, character.into()))
}

fn mix(state: u64, value: u64) -> u64 {
    let product = (state ^ value).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    product ^ (product >> 32)
}

fn tagged(state: u64, kind: u64) -> u64 {
    state << 2 | kind
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hashes(text: &str) -> Vec<u64> {
        let mut hashes = Vec::new();
        terms(text, |term| term.features(|feature| hashes.push(feature)));
        hashes
    }

    #[test]
    fn hashes_are_those_of_saved_models() {
        // The word " up ", then " up", " up " and "up ", by the formulas above in Python's integers.
        assert_eq!(
            hashes("Up"),
            [0xa3cf_e214_bc86_2895, 0x2d3e_8ff1_9c0c_c003, 0xa3cf_e214_bc86_2897, 0xc0b8_79cb_e84f_61cb]
        );
    }

    #[test]
    fn chinese_gives_characters_and_their_pairs() {
        assert_eq!(hashes("净利增").len(), 3 + 2);
        assert_eq!(hashes("净利增"), hashes("净 利 增"));
    }

    #[test]
    fn case_and_the_value_of_digits_do_not_matter() {
        assert_eq!(hashes("ÉLAN up 12%"), hashes("élan UP 95 %"));
        assert_ne!(hashes("up 12%"), hashes("up 120%"));
    }
}

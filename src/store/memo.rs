//! A cache of one answer for each text, for work that is slow and must survive being killed.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;

use foldhash::HashMap;

use super::{Key, Store};
use crate::cancel::{self, Cancellation};
use crate::error::{Error, Result};

/// A chunk ends early at this many bytes of text, so that long texts do not make it slow.
const CHUNK_BYTES: usize = 16_000;

/// The first half of a text's hash. The texts themselves are not stored.
type TextKey = [u8; 16];

/// Gives an answer for each text of a chunk.
type Compute<'a> = dyn Fn(&[&str]) -> Result<Vec<Vec<u8>>> + Sync + 'a;

/// The answers of one function. Each chunk is an entry of its own, so processes can add to a shelf together.
pub(crate) struct Memo<'a> {
    pub store: &'a Store,
    /// Names the function, with everything that decides its answers.
    pub shelf: String,
    /// The most texts that are computed and stored at a time.
    pub chunk: usize,
    /// The most chunks that are computed at a time.
    pub jobs: usize,
}

/// The answer of each distinct text, and which one each text has.
pub(crate) struct Answers {
    distinct: Vec<Option<Vec<u8>>>,
    places: Vec<usize>,
}

impl Answers {
    /// The answers in the order of the texts.
    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        self.places.iter().map(|&place| self.distinct[place].as_deref().expect("every text was answered"))
    }
}

impl Memo<'_> {
    /// Answers `texts`, asking `compute` only for distinct texts that the store lacks; `progress` counts those.
    /// Fails as `compute` or the store does, and keeps the chunks that were done.
    pub fn answer(&self, texts: &[&str], compute: &Compute<'_>, progress: &dyn Fn(u64, u64)) -> Result<Answers> {
        let (mut place_of, mut distinct) = (HashMap::default(), Vec::new());
        let place = |&text| {
            *place_of.entry(text_key(text)).or_insert_with(|| {
                distinct.push(text);
                distinct.len() - 1
            })
        };
        let places = texts.iter().map(place).collect();
        let mut answers = self.recall(&place_of)?;
        let missing: Vec<&str> =
            distinct.iter().zip(&answers).filter(|(_, answer)| answer.is_none()).map(|(text, _)| *text).collect();

        let mut done = 0;
        if !missing.is_empty() {
            progress(0, missing.len() as u64);
        }
        self.compute_chunks(&missing, compute, |texts, computed| {
            let mut entry = Vec::new();
            for (text, answer) in texts.iter().zip(computed) {
                let key = text_key(text);
                entry.extend(key.iter().chain(&(answer.len() as u32).to_le_bytes()).chain(&answer));
                answers[place_of[&key]] = Some(answer);
            }
            self.store.put(&self.shelf, Key::of(&entry), &entry)?;
            done += texts.len() as u64;
            progress(done, missing.len() as u64);
            Ok(())
        })?;
        Ok(Answers { distinct: answers, places })
    }

    fn recall(&self, place_of: &HashMap<TextKey, usize>) -> Result<Vec<Option<Vec<u8>>>> {
        let (mut answers, mut wanted) = (vec![None; place_of.len()], place_of.len());
        for key in self.store.keys(&self.shelf) {
            if wanted == 0 {
                break;
            }
            cancel::check()?;
            let entry = self.store.get(&self.shelf, key)?.unwrap_or_default();
            let mut rest = entry.as_slice();
            while let Some((key, answer)) = next_record(&mut rest) {
                if let Some(slot @ None) = place_of.get(key).map(|&place| &mut answers[place]) {
                    *slot = Some(answer.to_vec());
                    wanted -= 1;
                }
            }
        }
        Ok(answers)
    }

    /// Workers compute, and the calling thread keeps each chunk as it arrives.
    fn compute_chunks(
        &self,
        texts: &[&str],
        compute: &Compute<'_>,
        mut keep: impl FnMut(&[&str], Vec<Vec<u8>>) -> Result<()>,
    ) -> Result<()> {
        let (chunks, next) = (self.chunks(texts), AtomicUsize::new(0));
        let stop = || next.store(chunks.len(), Ordering::Relaxed);
        let (sender, receiver) = mpsc::channel();
        let work = |sender: mpsc::Sender<_>| {
            while let Some(&chunk) = chunks.get(next.fetch_add(1, Ordering::Relaxed)) {
                let outcome = cancel::check().and_then(|()| compute(chunk)).and_then(|answers| {
                    match answers.len() == chunk.len() {
                        true => Ok((chunk, answers)),
                        false => Err(Error::input(format!("{} texts got {} answers", chunk.len(), answers.len()))),
                    }
                });
                if sender.send(outcome.inspect_err(|_| stop())).is_err() {
                    break;
                }
            }
        };
        let cancellation = Cancellation::current();
        std::thread::scope(|scope| {
            for sender in vec![sender; self.jobs.max(1).min(chunks.len())] {
                scope.spawn(|| cancellation.govern(|| work(sender)));
            }
            // After a failure the chunks still under way are kept too.
            let kept = receiver.into_iter().map(|outcome| outcome.and_then(|(chunk, answers)| keep(chunk, answers)));
            let failures: Vec<Error> = kept.filter_map(Result::err).inspect(|_| stop()).collect();
            failures.into_iter().next().map_or(Ok(()), Err)
        })
    }

    fn chunks<'t, 's>(&self, mut texts: &'t [&'s str]) -> Vec<&'t [&'s str]> {
        let mut chunks = Vec::new();
        while !texts.is_empty() {
            let mut bytes = 0;
            let fitting = texts.iter().take(self.chunk).take_while(|text| {
                bytes += text.len();
                bytes <= CHUNK_BYTES
            });
            let (chunk, rest) = texts.split_at(fitting.count().max(1));
            chunks.push(chunk);
            texts = rest;
        }
        chunks
    }
}

fn text_key(text: &str) -> TextKey {
    let hash = blake3::hash(text.as_bytes());
    std::array::from_fn(|byte| hash.as_bytes()[byte])
}

/// A record is a text's key, the length of its answer, and the answer.
fn next_record<'a>(bytes: &mut &'a [u8]) -> Option<(&'a TextKey, &'a [u8])> {
    let (key, rest) = bytes.split_first_chunk()?;
    let (length, rest) = rest.split_first_chunk()?;
    let (answer, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
    *bytes = rest;
    Some((key, answer))
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use super::*;
    use crate::random::Random;

    /// The answers, which are the texts in upper case, and the texts that had to be computed.
    fn shout(store: &Store, texts: &[&str], jobs: usize) -> (Result<Vec<String>>, Vec<String>) {
        let asked = Mutex::new(Vec::new());
        let compute = |texts: &[&str]| {
            if texts.contains(&"fail") {
                return Err(Error::input("asked to fail"));
            }
            asked.lock().unwrap().extend(texts.iter().map(|text| text.to_string()));
            Ok(texts.iter().map(|text| text.to_uppercase().into_bytes()).collect())
        };
        let answers = Memo { store, shelf: "shouts".into(), chunk: 2, jobs }.answer(texts, &compute, &|_, _| ());
        let text = |answer: &[u8]| String::from_utf8(answer.to_vec()).unwrap();
        (answers.map(|answers| answers.iter().map(text).collect()), asked.into_inner().unwrap())
    }

    #[test]
    fn each_distinct_text_is_computed_once_over_all_calls() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path()).unwrap();
        let (mut random, mut all_asked, mut all_texts) = (Random::new(0), Vec::new(), Vec::new());
        for round in 0..20 {
            let texts: Vec<String> = (0..random.below(12)).map(|_| "a".repeat(random.below(40))).collect();
            let (answers, asked) = shout(&store, &texts.iter().map(String::as_str).collect::<Vec<_>>(), round % 4);
            assert_eq!(answers.unwrap(), texts.iter().map(|text| text.to_uppercase()).collect::<Vec<_>>());
            all_asked.extend(asked);
            all_texts.extend(texts);
        }
        all_asked.sort();
        all_texts.sort();
        all_texts.dedup();
        assert_eq!(all_asked, all_texts);
    }

    #[test]
    fn a_failure_stops_the_work_and_keeps_what_was_done() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path()).unwrap();
        let (answers, _) = shout(&store, &["a", "b", "c", "fail", "d"], 1);
        assert_eq!(answers.unwrap_err().message(), "asked to fail");
        assert_eq!(shout(&store, &["a", "b", "c", "d"], 1).1, ["c", "d"]);
    }
}

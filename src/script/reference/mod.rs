//! The reference: what stands beside each binding and in each standard module, gathered for people to read.

mod entry;
mod standard;

use std::sync::Arc;

pub use entry::Entry;
pub(super) use entry::Form;
use entry::SETUP;
use rhai::Engine;

use super::{Session, bindings};
use crate::error::{Error, Result, nearest};

const WIDTH: usize = 100;

/// Every function that a host's scripts can call, besides Rhai's own.
pub struct Reference {
    /// In the order of their topics.
    pub entries: Vec<Entry>,
}

impl Reference {
    /// Fails if a function of the host's has a bad name.
    pub(crate) fn of(session: &Arc<Session>) -> Result<Self> {
        let mut entries = bindings::register(&mut Engine::new_raw(), session)?;
        let topics: Vec<String> = entries.iter().map(|entry| entry.topic.clone()).collect();
        entries.sort_by_cached_key(|entry| topics.iter().position(|topic| *topic == entry.topic));
        entries.extend(standard::entries());
        Ok(Self { entries })
    }

    fn topics(&self) -> impl Iterator<Item = &[Entry]> {
        self.entries.chunk_by(|a, b| a.topic == b.topic)
    }

    /// The names, by topic.
    pub fn index(&self) -> String {
        let list = |entries: &[Entry]| {
            let mut names: Vec<&str> = entries.iter().map(|entry| entry.name.as_str()).collect();
            names.dedup();
            format!("{}\n{}", entries[0].topic, wrapped(&names.join(", ")))
        };
        self.topics().map(list).collect::<Vec<_>>().join("\n\n")
    }

    /// All about the functions called `name`, and a line on each function of the topic `name`.
    /// Fails, with the nearest name, if there is neither.
    pub fn describe(&self, name: &str) -> Result<String> {
        let name = name.trim().trim_end_matches("()").rsplit('.').next().unwrap_or(name);
        let is_called = |entry: &&Entry| entry.name == name || entry.own_name() == name;
        let mut found: Vec<String> = self.entries.iter().filter(is_called).map(page).collect();
        let is_topic = |topic: &str| topic.eq_ignore_ascii_case(name) || topic.strip_prefix("std/") == Some(name);
        for entries in self.topics().filter(|entries| is_topic(&entries[0].topic)) {
            let lines = entries.iter().map(|entry| format!("{}\n{}", entry.signature(), wrapped(entry.summary())));
            found.push(format!("{}\n\n{}", entries[0].topic, lines.collect::<Vec<_>>().join("\n")));
        }
        if !found.is_empty() {
            return Ok(found.join("\n\n"));
        }
        let names = self.entries.iter().flat_map(|entry| [&entry.name, entry.own_name(), &entry.topic]);
        let guess = nearest(name, names).map(|near| format!("did you mean `{near}`? ")).unwrap_or_default();
        Err(Error::script(format!("there is no function or topic `{name}`"))
            .hint(format!("{guess}`ablate doc` lists them, and https://rhai.rs/book has the language's own")))
    }

    /// The page `docs/reference.md`.
    pub fn markdown(&self) -> String {
        let link = |entries: &[Entry]| {
            let topic = &entries[0].topic;
            format!("[{topic}](#{})", topic.to_lowercase().replace(' ', "-").replace('/', ""))
        };
        let contents = self.topics().map(link).collect::<Vec<_>>().join(" · ");
        let setup = SETUP.map(|(name, value)| format!("let {name} = {value};")).join("\n");
        let mut page = format!(
            "# Reference\n\n<!-- Edit the text beside each function's code, then: ablate doc --markdown > docs/reference.md -->\n\n\
            {contents}\n\n`ablate doc NAME` shows one entry. Options go by position, or by name in a last map: `sort(\"close\", true)` is\n\
            `sort(\"close\", #{{ descending: true }})`. A default of `()` means none, or one that the text gives. The language\n\
            is [Rhai](https://rhai.rs/book). Each example is tested, after these lines and the imports that it needs:\n\n\
            ```rhai\n{setup}\n```"
        );
        for entries in self.topics() {
            page.push_str(&format!("\n\n## {}", entries[0].topic));
            for entry @ Entry { text, example, .. } in entries {
                page.push_str(&format!("\n\n### `{}`\n\n{text}\n\n```rhai\n{example}\n```", entry.signature()));
            }
        }
        page
    }
}

/// One entry, for a terminal.
fn page(entry: &Entry) -> String {
    let script: Vec<String> = entry.script().lines().map(|line| format!("      {line}")).collect();
    let example = (!entry.example.is_empty()).then(|| format!("\n\n  Example:\n{}", script.join("\n")));
    format!("{}\n\n{}{}", entry.signature(), wrapped(&entry.text), example.unwrap_or_default())
}

/// Each line of `text`, indented and broken at spaces.
fn wrapped(text: &str) -> String {
    let mut lines = Vec::new();
    for paragraph in text.lines() {
        let (mut line, indent) = (" ".to_owned(), if paragraph.starts_with("- ") { "   " } else { " " });
        for word in paragraph.split_whitespace() {
            if line.len() + 1 + word.len() > WIDTH {
                lines.push(std::mem::replace(&mut line, indent.to_owned()));
            }
            line.extend([" ", word]);
        }
        lines.push(line.trim_end().to_owned());
    }
    lines.join("\n")
}

//! The entries of `std/*`, from the `///` comments of its scripts.

use super::{Entry, Form};
use crate::script::imports::STANDARD;

/// Each public function. Its overloads are one entry, whose further parameters are optional.
pub(super) fn entries() -> Vec<Entry> {
    let mut entries: Vec<Entry> = Vec::new();
    for (module, text) in STANDARD {
        let mut comment = Vec::new();
        for line in text.lines() {
            if let Some(said) = line.strip_prefix("///") {
                comment.push(said);
                continue;
            }
            let doc = std::mem::take(&mut comment).join("\n");
            let head = line.strip_prefix("fn ").and_then(|rest| rest.split_once(')')?.0.split_once('('));
            let Some((name, parameters)) = head else { continue };
            let name = format!("{}::{name}", module.trim_start_matches("std/"));
            let entry = Entry::parse(module, &name, Form::Function, &format!("({parameters})\n{doc}"));
            match entries.last_mut().filter(|shorter| shorter.name == name) {
                Some(shorter) => extend(shorter, entry),
                None => entries.push(entry),
            }
        }
    }
    entries
}

fn extend(shorter: &mut Entry, longer: Entry) {
    let known = shorter.parameters.get_or_insert_default();
    let further = longer.parameters.into_iter().flatten().skip(known.len());
    known.extend(further.map(|name| format!("{name} = #{{}}")));
    shorter.text = format!("{} {}", shorter.text, longer.text);
    shorter.example = format!("{}\n{}", shorter.example, longer.example).trim().to_owned();
}

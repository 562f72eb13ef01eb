//! One function's documentation, read from the form that [`Named::DOC`](crate::registry::Named::DOC) describes.

use std::collections::BTreeSet;

/// The variables that examples take for granted. Each may use those before it.
pub(super) const SETUP: [(&str, &str); 6] = [
    ("data", "dataset(#{ symbols: 5, days: 160, headlines: 1 })"),
    ("prices", "data.prices"),
    ("news", "data.news.clean_text()"),
    ("scores", r#"prices.add("score", -col("adj_close").change(5))"#),
    ("samples", r#"prices.windows(["adj_close", "volume"], 8).target(traded_return())"#),
    (
        "design",
        r#"study("Lookback").vary("lookback", [1, 5])
    .trial(|v| prices.windows("volume", v.lookback).target(traded_return()).fit(ridge()))"#,
    ),
];

/// How a function is called.
#[derive(Clone, Copy)]
pub(in crate::script) enum Form {
    Function,
    /// On a value of this type.
    Method(&'static str),
    /// Likewise, with no parentheses.
    Property(&'static str),
}

/// A function of scripts.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Entry {
    /// The heading that it stands under.
    pub topic: String,
    /// Its name, after that of its module if it has one.
    pub name: String,
    /// The types that it is called on; none for a plain function.
    pub receivers: Vec<&'static str>,
    /// Its parameters, each as `name` or `name = default`; `None` for a property.
    pub parameters: Option<Vec<String>>,
    /// What it does, in Markdown; empty if it has no documentation.
    pub text: String,
    /// Its example, without the lines that all examples share; empty if it has none.
    pub example: String,
}

impl Entry {
    /// `topic` counts unless `doc` names another.
    pub(in crate::script) fn parse(topic: &str, name: &str, form: Form, doc: &str) -> Self {
        let mut lines = doc.lines().map(str::trim).filter(|line| !line.is_empty()).peekable();
        let topic = lines.next_if(|line| line.starts_with("# ")).map_or(topic, |line| &line[2..]).to_owned();
        let mut list = lines.next_if(|line| line.starts_with('(')).unwrap_or("()").to_owned();
        while list.ends_with(',') {
            list.push_str(lines.next().unwrap_or(")"));
        }
        let (mut text, mut example) = (String::new(), Vec::new());
        for line in lines {
            match line.strip_prefix("> ") {
                Some(code) => example.push(code),
                None if text.is_empty() => text.push_str(line),
                None if !line.starts_with("- ") => text.extend([" ", line]),
                None => text.extend([if text.contains('\n') { "\n" } else { "\n\n" }, line]),
            }
        }
        let (receiver, parameters) = match form {
            Form::Function => (None, Some(parameters(&list))),
            Form::Method(receiver) => (Some(receiver), Some(parameters(&list))),
            Form::Property(receiver) => (Some(receiver), None),
        };
        let (name, receivers, example) = (name.to_owned(), receiver.into_iter().collect(), example.join("\n"));
        Self { topic, name, receivers, parameters, text, example }
    }

    /// Such as `table.sort(by, descending = false)`.
    pub fn signature(&self) -> String {
        let receiver = match self.receivers.join(" or ") {
            none if none.is_empty() => none,
            words if words.contains(' ') => format!("({words})."),
            word => format!("{word}."),
        };
        let parameters = self.parameters.as_ref().map(|parameters| format!("({})", parameters.join(", ")));
        format!("{receiver}{}{}", self.name, parameters.unwrap_or_default())
    }

    /// Its example as a whole script.
    pub fn script(&self) -> String {
        let mut script = self.example.clone();
        for (name, value) in SETUP.into_iter().rev() {
            let is_variable = |(at, _): (usize, &str)| {
                let joins = |letter: char| letter.is_alphanumeric() || "_:\"".contains(letter);
                let before = &script[..at];
                !before.ends_with(joins) && !before.ends_with('.') && !script[at + name.len()..].starts_with(joins)
            };
            if script.match_indices(name).any(is_variable) {
                script = format!("let {name} = {value};\n{script}");
            }
        }
        let paths = script.split(|letter: char| !letter.is_alphanumeric() && !"_:".contains(letter));
        let modules: BTreeSet<&str> = paths.filter_map(|path| Some(path.split_once("::")?.0)).collect();
        let imports = modules.into_iter().map(|module| format!("import \"std/{module}\" as {module};\n"));
        imports.chain([script.clone()]).collect()
    }

    /// Its name without its module's.
    pub(super) fn own_name(&self) -> &str {
        self.name.rsplit("::").next().unwrap_or(&self.name)
    }

    /// The first sentence of its text.
    pub(super) fn summary(&self) -> &str {
        let first = self.text.lines().next().unwrap_or_default();
        first.find(". ").map_or(first, |end| &first[..=end])
    }
}

/// The items of `(a, b = [1, 2])`.
fn parameters(list: &str) -> Vec<String> {
    let inner = list.strip_prefix('(').and_then(|list| list.strip_suffix(')')).unwrap_or(list);
    let mut depth = 0;
    let items = inner.split(|letter| {
        depth += i32::from("([{".contains(letter)) - i32::from(")]}".contains(letter));
        letter == ',' && depth == 0
    });
    items.map(str::trim).filter(|item| !item.is_empty()).map(String::from).collect()
}

//! The C that runs and judges scripts, cut down to what some scripts need.
//!
//! The text in `support/` is trimmed in two passes. First `#if A || !B` blocks, and lines that end
//! in `// if A || !B`, are kept or dropped by [`Parts`]. Then each `static` or `extern` item that
//! nothing refers to is dropped.

use crate::feature::Features;
use std::collections::HashSet;

const SOURCES: [&str; 11] = [
    include_str!("support/base.c"),
    include_str!("support/objc.c"),
    include_str!("support/kinds.c"),
    include_str!("support/port.c"),
    include_str!("support/judge.c"),
    include_str!("support/execute.c"),
    include_str!("support/weak.c"),
    include_str!("support/threads.c"),
    include_str!("support/run.c"),
    include_str!("support/race.c"),
    include_str!("support/suite.c"),
];

/// What scripts and the support both name.
const TYPES: &str = include_str!("support/types.c");

/// The names that are true in conditions: features, as in `OWN_COUNT`, and other parts.
pub struct Parts(HashSet<String>);

impl Parts {
    pub fn new(features: Features) -> Self {
        Self(features.iter().map(constant).collect())
    }

    pub fn with(mut self, part: &str, wanted: bool) -> Self {
        self.0.extend(wanted.then(|| part.into()));
        self
    }

    fn satisfy(&self, condition: &str) -> bool {
        condition.split(" || ").any(|term| match term.strip_prefix('!') {
            Some(part) => !self.0.contains(part),
            None => self.0.contains(term),
        })
    }

    fn select<'t>(&self, source: &'t str) -> Vec<&'t str> {
        let (mut kept, mut conditions) = (Vec::new(), Vec::new());
        for line in source.lines() {
            let (code, condition) = line.split_once(" // if ").unzip();
            if let Some(condition) = line.strip_prefix("#if ") {
                conditions.push(self.satisfy(condition));
            } else if line == "#endif" {
                conditions.pop();
            } else if !conditions.contains(&false) && condition.is_none_or(|c| self.satisfy(c)) {
                kept.push(code.unwrap_or(line));
            }
        }
        kept
    }
}

/// A kebab-case name as a C constant.
pub fn constant(name: impl ToString) -> String {
    name.to_string().to_uppercase().replace('-', "_")
}

/// A top-level declaration, with the blank lines and comment before it.
#[derive(Default)]
struct Item {
    text: String,
    /// Its first line of code.
    head: String,
}

impl Item {
    /// What it declares, if it may be dropped.
    fn name(&self) -> Option<&str> {
        let head = ["static ", "extern "].iter().find_map(|word| self.head.strip_prefix(word))?;
        let head = head.split_once("))) ").map_or(head, |(_, rest)| rest);
        let declarator = head.split(['(', '[', '=', ';']).next()?;
        identifiers(declarator).rfind(|&word| word != "OPTIONAL")
    }

    fn prototype(&self) -> String {
        let head = self.head.split(['{', '=', ';']).next().unwrap_or_default();
        format!("{};\n", head.trim_end())
    }
}

fn items(lines: &[&str]) -> Vec<Item> {
    let (mut items, mut item) = (Vec::new(), Item::default());
    for &line in lines {
        item.text.extend([line, "\n"]);
        let outermost = !line.is_empty() && !line.starts_with([' ', '/']);
        if outermost && item.head.is_empty() {
            item.head = line.into();
        }
        let is_banner = line.starts_with("/* ----") && line.ends_with("*/") || line == " */";
        let ends = line.ends_with([';', '}']) || line.ends_with("*/");
        let ends_macro = item.head.starts_with('#') && !line.ends_with('\\');
        if is_banner || ends_macro || outermost && ends {
            items.push(std::mem::take(&mut item));
        }
    }
    items
}

fn identifiers(code: &str) -> impl DoubleEndedIterator<Item = &str> {
    code.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// The identifiers outside comments and string literals.
fn mentions(mut code: &str) -> HashSet<&str> {
    let mut found = HashSet::new();
    while let Some(start) = code.find(['"', '/']) {
        found.extend(identifiers(&code[..start]));
        let (opener, rest) = code[start..].split_at(1);
        let mut escaped = false;
        let mut closes = |c| {
            !std::mem::replace(&mut escaped, false) && {
                escaped = c == '\\';
                c == '"'
            }
        };
        code = match opener {
            "\"" => rest.split_once(&mut closes),
            _ if rest.starts_with('*') => rest[1..].split_once("*/"),
            _ => Some(("", rest)),
        }
        .map_or("", |(_, rest)| rest);
    }
    found.extend(identifiers(code));
    found
}

/// The support for some C of ours.
pub struct Support(Vec<Item>);

impl Support {
    /// Keeps what `user` refers to, directly or not.
    pub fn new(parts: &Parts, user: &str) -> Self {
        let lines = SOURCES.map(|source| [vec![""], parts.select(source)].concat());
        let mut items = items(&lines.concat());
        let types = Self::types(parts);
        let mut wanted = &mentions(user) | &mentions(&types);
        let mut kept = vec![false; items.len()];
        let is_wanted =
            |item: &Item, wanted: &HashSet<_>| item.name().is_none_or(|name| wanted.contains(name));
        while let Some(next) =
            (0..items.len()).rfind(|&n| !kept[n] && is_wanted(&items[n], &wanted))
        {
            kept[next] = true;
            wanted.extend(mentions(&items[next].text));
        }
        let mut kept = kept.into_iter();
        items.retain(|_| kept.next() == Some(true));
        Self(items)
    }

    /// The types that scripts name.
    pub fn types(parts: &Parts) -> String {
        parts.select(TYPES).join("\n") + "\n"
    }

    /// The declarations that let `user` come before the support.
    pub fn prototypes(&self, user: &str) -> String {
        let wanted = mentions(user);
        let is_wanted = |item: &&Item| item.name().is_some_and(|name| wanted.contains(name));
        let prototypes = self.0.iter().filter(is_wanted).map(Item::prototype);
        prototypes.collect()
    }

    pub fn definitions(&self) -> String {
        let all: String = self.0.iter().map(|item| item.text.as_str()).collect();
        let paragraphs = all.split("\n\n").map(|text| text.trim_matches('\n'));
        let paragraphs: Vec<_> = paragraphs.filter(|text| !text.is_empty()).collect();
        paragraphs.join("\n\n") + "\n"
    }
}

//! Users' text inside C, where it must stay text.

use std::fmt::Write;

/// `text` as a string literal. Octal escapes cannot swallow the next character, as hex ones can.
pub fn literal(text: &str) -> String {
    let mut literal = String::from('"');
    for byte in text.bytes() {
        match byte {
            b'\n' => literal.push_str("\\n"),
            b'"' | b'\\' | b'?' => literal.extend(['\\', byte.into()]),
            b' '..=b'~' => literal.push(byte.into()),
            _ => _ = write!(literal, "\\{byte:03o}"),
        }
    }
    literal + "\""
}

/// Puts `gap` inside each pair of characters that opens or closes a comment, or starts a trigraph.
fn separate_pairs(text: &str, gap: &str) -> String {
    let mut separated = String::new();
    for next in text.chars() {
        if let (Some('*'), '/') | (Some('/'), '*') | (Some('?'), '?') =
            (separated.chars().next_back(), next)
        {
            separated.push_str(gap);
        }
        separated.push(next);
    }
    separated
}

/// Whether it breaks a line, changes the direction of text or cannot be seen.
fn is_unprintable(character: char) -> bool {
    character.is_control() || !character.is_ascii() && character.escape_debug().len() > 1
}

/// `text` as one line that is safe between `/* ` and ` */`.
pub fn remark(text: &str) -> String {
    let visible = |character: char| match is_unprintable(character) {
        true => character.escape_default().to_string(),
        false => character.into(),
    };
    separate_pairs(&text.chars().map(visible).collect::<String>(), " ")
}

/// `text` as a block comment. Each line starts with ` *`, so a final backslash joins nothing harmful.
pub fn comment(text: &str) -> String {
    let line = |line| format!(" * {}", remark(line)).trim_end().to_owned() + "\n";
    let lines: String = text.lines().map(line).collect();
    format!("/*{} */\n", lines.strip_prefix(" *").unwrap_or_default())
}

/// `text` as one shell word, which [`comment`] leaves as it is.
pub fn shell_word(text: &str) -> String {
    let mut word = String::new();
    // Whatever needs a gap or an escape is inside single quotes.
    for character in separate_pairs(&shell_words::quote(text), "''").chars() {
        if is_unprintable(character) {
            let bytes = character.to_string().into_bytes();
            let escapes: String = bytes.iter().map(|byte| format!("\\{byte:03o}")).collect();
            let quoted = shell_words::quote(text).starts_with('\'');
            let quote = if quoted { "'" } else { "" };
            _ = write!(word, "{quote}$'{escapes}'{quote}");
        } else {
            word.push(character);
        }
    }
    word
}

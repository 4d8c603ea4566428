//! Splits a script into tokens.

use super::text::SyntaxError;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Token {
    /// A keyword, name or number, in lower case.
    Word(String),
    /// Any other character.
    Mark(char),
    /// A line break or `;`.
    Break,
    End,
}

impl std::fmt::Display for Token {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Word(word) => write!(f, "`{word:.40}`"),
            Self::Mark(mark) => write!(f, "`{}`", mark.escape_debug()),
            Self::Break => f.write_str("the end of the statement"),
            Self::End => f.write_str("the end of the file"),
        }
    }
}

/// A cursor that looks one token ahead.
#[derive(Clone)]
pub(super) struct Lexer<'t> {
    text: &'t str,
    /// The token that comes next.
    pub next: Token,
    /// Where it starts.
    pub offset: usize,
    end: usize,
}

impl<'t> Lexer<'t> {
    pub fn new(text: &'t str) -> Self {
        let mut lexer = Self { text, next: Token::End, offset: 0, end: 0 };
        lexer.advance();
        lexer
    }

    pub fn advance(&mut self) {
        let is_break = |c| matches!(c, '\n' | '\r');
        let is_blank = |c: char| (c.is_whitespace() || c == '\u{feff}') && !is_break(c);
        let in_word = |c: char| c.is_alphanumeric() || matches!(c, '_' | '-');
        let mut rest = self.text[self.end..].trim_start_matches(is_blank);
        if rest.starts_with('#') {
            rest = rest.trim_start_matches(|c| !is_break(c));
        }
        let (token, length) = match rest.chars().next() {
            None => (Token::End, 0),
            Some('\n' | '\r' | ';') => (Token::Break, 1),
            Some(c) if in_word(c) => {
                let length = rest.find(|c| !in_word(c)).unwrap_or(rest.len());
                (Token::Word(rest[..length].to_lowercase()), length)
            }
            Some(c) => (Token::Mark(c), c.len_utf8()),
        };
        self.next = token;
        self.offset = self.text.len() - rest.len();
        self.end = self.offset + length;
    }

    /// The next token if it is a word, and otherwise an empty string.
    pub fn word(&self) -> &str {
        match &self.next {
            Token::Word(word) => word,
            _ => "",
        }
    }

    /// The next token as its author typed it.
    pub fn spelling(&self) -> &'t str {
        &self.text[self.offset..self.end]
    }

    pub fn eat_word(&mut self, word: &str) -> bool {
        self.advance_if(self.word() == word)
    }

    pub fn eat_mark(&mut self, mark: char) -> bool {
        self.advance_if(self.next == Token::Mark(mark))
    }

    /// Takes the next word if it is a `T`.
    pub fn eat<T: std::str::FromStr>(&mut self) -> Option<T> {
        let value = self.word().parse().ok();
        self.advance_if(value.is_some());
        value
    }

    pub fn skip_breaks(&mut self) {
        while self.advance_if(self.next == Token::Break) {}
    }

    pub fn at_statement_end(&self) -> bool {
        matches!(self.next, Token::Break | Token::End | Token::Mark('}'))
    }

    /// Whether the next token shows that the word before it was a variable.
    pub fn continues_a_variable(&self) -> bool {
        matches!(self.next, Token::Mark('=' | '['))
    }

    pub fn mark(&mut self, mark: char) -> Result<(), SyntaxError> {
        match self.eat_mark(mark) {
            true => Ok(()),
            false => Err(self.expected(&format!("`{mark}`"))),
        }
    }

    pub fn number(&mut self, most: u32) -> Result<u32, SyntaxError> {
        let number = self.word().replace('_', "").parse().ok().filter(|&n| n <= most);
        let number = number.ok_or_else(|| self.expected(&format!("a number from 0 to {most}")))?;
        self.advance();
        Ok(number)
    }

    pub fn expected(&self, what: &str) -> SyntaxError {
        self.error(self.offset, format!("expected {what}, found {}", self.next))
    }

    pub fn error(&self, offset: usize, cause: impl Into<String>) -> SyntaxError {
        SyntaxError::at(self.text, offset, cause)
    }

    fn advance_if(&mut self, condition: bool) -> bool {
        if condition {
            self.advance();
        }
        condition
    }
}

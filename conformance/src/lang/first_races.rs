//! The races of the first release, `race N KIND { steps } { steps }`, as today's scripts.
//!
//! Each side owned a reference to an object `a`, which the shared weak variable `w` held. An object
//! `b` stayed alive, and each side had a weak variable `x` of its own.

use super::lex::{Lexer, Token};
use super::text::SyntaxError;
use super::{Kind, Race};

/// Each step, and the statements that do the same. Capitals stand for a side's own variables.
const STEPS: [(&str, &str); 13] = [
    ("release a", "release A"),
    ("autorelease a", "push P; autorelease A; pop P"),
    ("retain a", "C = retain A; release C"),
    ("claim a", "push P; retain-return A; C = claim; release C; pop P"),
    ("load w", "load w"),
    ("load-autorelease w", "push P; load-autorelease w; pop P"),
    ("w = weak a", "w = weak A"),
    ("w = weak b", "w = weak b"),
    ("w = weak nil", "w = weak nil"),
    ("x = weak a", "X = weak A; load X"),
    ("x = copy w", "X = copy w; load X"),
    ("x = move w", "X = move w; load X"),
    ("destroy x", ""),
];

/// Reads what follows the word `race`, and gives the text of a script that makes the same calls.
pub(super) fn migrate(lexer: &mut Lexer) -> Result<String, SyntaxError> {
    let rounds = lexer.number(Race::MAX_ROUNDS)?;
    let start = lexer.offset;
    let kind: Kind = lexer.eat().unwrap_or_default();
    if !kind.is_mortal() {
        return Err(lexer.error(start, "a race needs objects that can be deallocated"));
    }
    let steps = [steps(lexer)?, steps(lexer)?];
    lexer.skip_breaks();
    if lexer.next != Token::End {
        return Err(lexer.expected("nothing after a race's two blocks"));
    }
    let sides = side(&steps[0], &steps[1], "") + &side(&steps[1], &steps[0], "2");
    let uses_weak = steps.iter().flatten().any(|(step, _)| step.contains(['w', 'x']));
    let weak = if uses_weak { "w = weak a" } else { "" };
    Ok(format!(
        "a = new {kind}; a2 = retain a; b = new {kind}; {weak}; race {{ {sides} parallel {rounds} }}"
    ))
}

type Step = (&'static str, &'static str);

fn steps(lexer: &mut Lexer) -> Result<Vec<Step>, SyntaxError> {
    let mut steps = Vec::new();
    lexer.skip_breaks();
    lexer.mark('{')?;
    lexer.skip_breaks();
    while !lexer.at_statement_end() {
        let (start, mut words) = (lexer.offset, Vec::new());
        while !lexer.at_statement_end() {
            words.push(lexer.spelling().to_lowercase());
            lexer.advance();
        }
        steps.push(STEPS.into_iter().find(|(step, _)| *step == words.join(" ")).ok_or_else(
            || {
                let all = STEPS.map(|(step, _)| step).join("; ");
                lexer.error(
                    start,
                    format!("a race with a number of rounds can only use these steps: {all}"),
                )
            },
        )?);
        lexer.skip_breaks();
    }
    lexer.mark('}').map(|()| steps)
}

/// A step was skipped if it used `a` after giving it up, or moved `w` while the other side read it.
fn side(steps: &[Step], others: &[Step], suffix: &str) -> String {
    let other_reads = others.iter().any(|(step, _)| step.ends_with(" w"));
    let (mut text, mut owns, mut is_registered) = (String::new(), true, false);
    for &(step, statements) in steps {
        if statements.contains('A') && !owns || step.contains("move") && other_reads {
            continue;
        }
        if step.contains('x') && std::mem::replace(&mut is_registered, step.starts_with('x')) {
            text += "destroy X; ";
        }
        owns &= !step.contains("release a");
        text += &format!("{statements}; ");
    }
    let own = |c: char| match c.is_uppercase() {
        true => format!("{}{suffix}", c.to_lowercase()),
        false => c.into(),
    };
    format!("side {{ {} }};", String::from_iter(text.chars().map(own)))
}

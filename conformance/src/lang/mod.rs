//! The language of tests: its operations, the programs that are made of them, and their text.

mod cleanup;
mod context;
mod feature;
mod first_races;
mod kind;
mod lex;
mod operation;
mod parse;
mod plan;
mod print;
mod program;
mod race;
pub mod scenarios;
mod script;
#[cfg(test)]
mod tests;
pub mod text;

pub use cleanup::{clear_weak_variables_last, spell_out_cleanup, with_cleanup};
pub use context::Context;
pub use feature::{Feature, Features};
pub use kind::Kind;
pub(crate) use operation::setters;
pub use operation::{Effect, Form, Gives, Operation, Operations, Sort};
pub use plan::{Array, Plan};
pub use print::statement_text;
pub use program::{
    Expectation, Index, MAX_NESTING, MAX_STEPS, MAX_THREADS, MAX_VARIABLES, Operand, Program,
    SLOTS, Statement, Var, walk, walk_mut,
};
pub use race::{Race, Turn};
pub use script::Script;

//! Scripts as plain C, which needs no Rust and no runtime's headers.
//!
//! The C has no executor and no judge. A program is run on the model first, and the C makes the
//! calls that were made there, with assertions that the judge has worked out.

mod adapter;
mod checks;
mod conditions;
mod program;
mod race;
mod record;
mod reproducer;
mod selection;
mod source;
mod suite;
mod target;
#[cfg(test)]
mod tests;
mod text;

pub use reproducer::Reproducer;
pub use selection::Selection;
pub use suite::suite;

//! Scripts as standalone C, which needs no Rust and no runtime's headers.
//!
//! The C in `support/` mirrors the executor, the judge and the library adapter, so it accepts any
//! legal behaviour and names faults by the same rules. `tests/export.rs` holds it to them.

mod reproducer;
mod statements;
mod suite;
mod support;
mod text;

pub use reproducer::reproducer;
pub use suite::{Selection, Test, suite};

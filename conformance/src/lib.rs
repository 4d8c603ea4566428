//! A property-based conformance suite for Objective-C ARC runtimes.
//!
//! There is one way through:
//!
//! ```text
//! generate -> program -> execute on a port -> trace -> judge -> shrink -> report
//! ```
//!
//! To check a runtime that is written in Rust, implement [`Port`] and call [`port_tests!`].
//! To run single scripts in this process, use a [`Checker`].

pub mod bench;
pub mod c;
pub mod campaign;
pub mod checker;
mod difference;
pub mod execute;
pub mod explain;
pub mod failure;
pub mod feature;
pub mod fuzz;
pub mod generate;
mod judge;
pub mod library;
pub mod port;
pub mod program;
pub mod progress;
pub mod properties;
pub mod report;
pub mod rule;
pub mod scenarios;
pub mod script;
pub mod shrink;
pub mod testing;
pub mod text;
pub mod trace;
pub mod worker;

pub use checker::{Checker, Strictness};
pub use failure::Failure;
pub use feature::{Feature, Features};
pub use port::{Builtin, Id, Kind, Life, Port, Token};
pub use rule::Rule;
pub use script::Script;

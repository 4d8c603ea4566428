//! A property-based conformance suite for Objective-C ARC runtimes.
//!
//! To check a runtime that is written in Rust, implement [`Port`] and call `port_tests!`.
//! To run single scripts in this process, use a [`Checker`].
//!
//! The default features are `cli`, which is the `arcspec` command, and `port-tests`, which is that
//! macro. A library user should turn them off, and ask for the second if it is wanted.

#![cfg_attr(
    not(feature = "cli"),
    allow(dead_code, unused_imports, reason = "the command uses them")
)]
#![cfg_attr(
    not(all(target_arch = "x86_64", target_os = "linux")),
    allow(dead_code, unused_imports, reason = "controlled races use them")
)]

// There is one way through, and each module imports only those above it.
mod lang;

mod trace;

mod oracle;

pub mod port;

mod run;

pub mod generate;

#[cfg(feature = "cli")]
mod emit;

mod report;

mod search;

#[cfg(feature = "cli")]
mod cli;

pub use lang::text::{ReadError, SyntaxError};
pub use lang::{Feature, Features, Script};
pub use port::{Activity, Builtin, Claim, Id, Kind, Life, Policy, Port, Return, Setter, Token};
pub use report::explain;
pub use run::{Checker, Strictness};
pub use search::Campaign;
pub use trace::{Basis, Failure, Position, Rule, Rules, Stack, Symptom};

#[cfg(feature = "cli")]
#[doc(hidden)]
pub use cli::main;
#[cfg(feature = "port-tests")]
#[doc(hidden)]
pub use search::testing::PortTests;

/// What the fuzz targets in this repository call.
#[doc(hidden)]
pub mod fuzz {
    pub use crate::generate::fuzz::{Fuzzer, Input, Settings, Target, check_parser};
}

//! A property-based conformance suite for Objective-C ARC runtimes.

pub mod bench;
pub mod feature;
pub mod library;
pub mod port;

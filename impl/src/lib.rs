//! The page-based runtime.

//! The port that a command is aimed at, and how to start workers on it.

use crate::search::worker::Launch;
use anyhow::{Context, Result};
use std::path::Path;

#[derive(Default, clap::Args)]
pub struct Wrapper {
    /// Run workers under this command, such as valgrind, whose errors become verdicts
    #[arg(long, value_name = "COMMAND")]
    wrapper: Option<String>,
}

impl Wrapper {
    pub fn is_given(&self) -> bool {
        self.wrapper.is_some()
    }

    /// The words that give this option again.
    pub fn options(&self) -> Vec<&str> {
        self.wrapper.iter().flat_map(|wrapper| ["--wrapper", wrapper]).collect()
    }

    /// How to start workers on a library, or on the built-in runtime.
    pub fn launch(&self, library: Option<&Path>) -> Result<Launch> {
        let wrapper =
            shell_words::split(self.wrapper.as_deref().unwrap_or_default()).context("--wrapper")?;
        let arguments = [Path::new("worker"), Path::new("--")].into_iter().chain(library);
        let launch = Launch::of_this_program(arguments)?;
        Ok(Launch { wrapper: wrapper.into_iter().map(Into::into).collect(), ..launch })
    }
}

/// What reports call the port.
pub fn name(library: Option<&Path>) -> String {
    library.map_or("the built-in runtime".into(), |path| path.display().to_string())
}

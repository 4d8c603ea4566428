//! The port that a command is aimed at, and the workers that load it.

use anyhow::{Context, Result, bail};
use arcspec::library::Library;
use arcspec::port::Builtin;
use arcspec::worker::{self, Description, Launch};
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct WorkerArgs {
    library: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct Wrapper {
    /// Run workers under this command, such as valgrind, whose errors become verdicts
    #[arg(long, value_name = "COMMAND")]
    wrapper: Option<String>,
}

impl Wrapper {
    pub fn is_given(&self) -> bool {
        self.wrapper.is_some()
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

pub fn serve(args: &WorkerArgs) -> Result<()> {
    match &args.library {
        None => worker::serve(|_| Ok((Builtin, Description::of(&Builtin, "arcspec-runtime")))),
        Some(path) => worker::serve(|mode| {
            let library = Library::open(path, mode).map_err(|error| error.to_string())?;
            let lacks = |feature| library.lacks(feature);
            let description =
                Description::with_modes(&library, library.family(), library.modes(), lacks);
            Ok((library, description))
        }),
    }
    bail!("only arcspec itself starts workers")
}

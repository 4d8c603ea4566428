//! `arcspec worker`, which only arcspec itself runs.

use super::bench::run_task;
use crate::port::library::{Family, Library};
use crate::port::{Builtin, Description};
use crate::search::worker;
use anyhow::{Result, bail};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Args {
    library: Option<PathBuf>,
}

pub fn main(args: &Args) -> Result<()> {
    match &args.library {
        None => {
            let open = |_| Ok((Builtin, Description::of(&Builtin, Family::Builtin)));
            worker::serve(open, run_task);
        }
        Some(path) => {
            let open = |mode| {
                let library = Library::open(path, mode).map_err(|error| error.to_string())?;
                let description = library.describe();
                Ok((library, description))
            };
            worker::serve(open, run_task);
        }
    }
    bail!("only arcspec itself starts workers")
}

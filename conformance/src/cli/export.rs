//! `arcspec export`.

use super::folder::Folder;
use super::say;
use crate::emit::{self, Selection};
use crate::lang::Feature;
use anyhow::{Result, bail};
use clap::value_parser;
use std::path::PathBuf;

/// The most scripts of each family. A C compiler needs minutes for more.
const MOST: u64 = 10_000;

/// Write the scenarios and generated programs as a C test suite that needs no Rust
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  arcspec export arc-tests
  arcspec export arc-tests --seed 7 --cases 1000 --without threads,races
  cc -o arc-tests/run arc-tests/tests.c build/libobjc.so -pthread")]
pub struct Args {
    /// Where to write tests.c, support.h and README.md
    #[arg(value_name = "DIR", default_value = "arc-tests")]
    folder: PathBuf,
    /// Decides every program
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// How many programs to generate
    #[arg(long, value_name = "N", default_value_t = 400, value_parser = value_parser!(u64).range(..=MOST))]
    cases: u64,
    /// How many programs to repeat while the heap is measured
    #[arg(long, value_name = "N", default_value_t = 80, value_parser = value_parser!(u64).range(..=MOST))]
    soaks: u64,
    /// How many races to generate
    #[arg(long, value_name = "N", default_value_t = 30, value_parser = value_parser!(u64).range(..=MOST))]
    races: u64,
    /// Leave these features out of every test, such as threads, bulk, races or soaks
    #[arg(long, value_name = "FEATURE", value_delimiter = ',', value_parser = super::check::feature)]
    without: Vec<Feature>,
}

pub fn main(args: &Args) -> Result<()> {
    let Args { seed, cases, soaks, races, .. } = *args;
    let selection = Selection {
        seed,
        programs: cases,
        soaks,
        races,
        without: args.without.iter().copied().collect(),
    };
    let tests = selection.tests();
    if tests.is_empty() {
        bail!("these options leave no test to export");
    }
    let mut origin =
        format!("arcspec export --seed {seed} --cases {cases} --soaks {soaks} --races {races}");
    origin.extend(args.without.iter().map(|left| format!(" --without {left}")));
    let files = emit::suite(&tests, selection.without, &origin);
    // README.md is a common name, so a slip such as `export .` must not cost someone theirs.
    let folder = Folder::open(&args.folder, "export")?;
    files
        .iter()
        .try_for_each(|(name, text)| folder.require_may_write(name.as_ref(), Some(text)))?;
    files.iter().try_for_each(|(name, text)| folder.write(name.as_ref(), text))?;
    let (count, folder) = (tests.len(), args.folder.display());
    say(format_args!("wrote {count} tests to {folder}; its README.md says how to build them"));
    Ok(())
}

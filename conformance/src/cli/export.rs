//! `arcspec export`.

use super::outputs::{create_folder, write};
use super::say;
use anyhow::{Result, bail};
use arcspec::c::{self, Selection, Test};
use arcspec::feature::Feature;
use arcspec::scenarios;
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
    let mut tests = Vec::new();
    for scenario in scenarios::ALL {
        let (name, script) = (scenario.name.into(), scenario.script());
        tests.push(Test { name, script });
    }
    tests.retain(|test| test.script.features().is_disjoint(selection.without));
    tests.extend(selection.tests());
    if tests.is_empty() {
        bail!("these options leave no test to export");
    }
    let mut origin =
        format!("arcspec export --seed {seed} --cases {cases} --soaks {soaks} --races {races}");
    origin.extend(args.without.iter().map(|left| format!(" --without {left}")));
    let files = c::suite(&tests, &origin);
    // README.md is a common name, so a slip such as `export .` must not cost someone theirs.
    for (name, _) in &files {
        let path = args.folder.join(name);
        let is_ours = |text: String| text.contains("`arcspec export --seed ");
        if path.exists() && !std::fs::read_to_string(&path).is_ok_and(is_ours) {
            bail!("{} is not from an earlier export; choose another folder", path.display());
        }
    }
    create_folder(&args.folder)?;
    for (name, text) in files {
        write(&args.folder.join(name), text)?;
    }
    let (count, folder) = (tests.len(), args.folder.display());
    say(format_args!("wrote {count} tests to {folder}; its README.md says how to build them"));
    Ok(())
}

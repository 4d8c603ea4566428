//! `arcspec rules`.

use super::say;
use crate::trace::{Rule, Rules};
use anyhow::{Result, bail};

/// List the rules, with the basis and source of each
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  arcspec rules\n  arcspec rules weak pool.drain")]
pub struct Args {
    /// Rule ids, or areas such as `weak`
    #[arg(value_name = "ID")]
    filters: Vec<String>,
}

/// The rules that the filters match, or `all` if there are no filters.
pub fn select(filters: &[String], all: Rules) -> Result<Rules> {
    let mut rules = if filters.is_empty() { all } else { Rules::empty() };
    for filter in filters {
        match Rule::matching(filter.trim()) & all {
            none if none.is_empty() => {
                bail!("no rule matches `{filter}`; `arcspec rules` lists them")
            }
            some => rules |= some,
        }
    }
    Ok(rules)
}

pub fn main(args: &Args) -> Result<()> {
    for rule in select(&args.filters, Rules::all())? {
        say(format_args!(
            "{rule:<26}{:<11}{}\n    {}",
            rule.basis(),
            rule.source(),
            rule.requirement()
        ));
    }
    Ok(())
}

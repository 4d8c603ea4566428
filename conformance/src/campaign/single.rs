//! Shrinking a script that came from outside a check.

use super::trial::{Trial, is_within_limits, provocations};
use crate::checker::{Patience, Strictness};
use crate::failure::Failure;
use crate::script::Script;
use crate::worker::{Error, Worker};
use std::time::Duration;

/// Makes `script` fail on a worker, shrinks it for up to `time`, and confirms the result as a
/// check would. Gives `None` if it does not fail.
pub fn shrink_script(
    worker: &mut Worker,
    script: &Script,
    strictness: Strictness,
    time: Duration,
) -> Result<Option<(Script, Failure)>, Error> {
    let features = worker.description.features;
    // Quick evidence may miss a leak, or take a slow port for a hung one.
    for patience in [Patience::Quick, Patience::Thorough] {
        for script in provocations(script).into_iter().filter(is_within_limits) {
            let Some(failure) = worker.check(&script, strictness, patience)? else {
                continue;
            };
            let mut trial = Trial { worker, strictness, patience };
            match trial.shrink(script, failure, features, time)? {
                None => break,
                shrunk => return Ok(shrunk),
            }
        }
    }
    Ok(None)
}

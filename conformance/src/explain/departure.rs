//! The difference that a worse failure hides.
//!
//! A check gives only the worst failure of a run. So the beginning of the script is run again
//! without the failing step, and shorter still while its clean-up runs into the fault.

use crate::checker::{Patience, Strictness};
use crate::failure::{Failure, Symptom};
use crate::program::{Op, Program};
use crate::script::Script;
use crate::worker::{Error, Worker};

/// This many steps are taken off one at a time, and then twice as many each time.
const SINGLE_STEPS: u64 = 32;

/// Where the port first differs from the model, if that is found to be before `failure`'s step.
pub fn earlier_difference(
    worker: &mut Worker,
    script: &Script,
    strictness: Strictness,
    failure: &Failure,
) -> Result<Option<Failure>, Error> {
    let (Script::Program(program), false) = (script, failure.symptom == Symptom::Difference) else {
        return Ok(None);
    };
    let mut back = 1;
    while back < failure.position.step {
        let steps = failure.position.step - back;
        let start = Script::Program(Program {
            ops: beginning(&program.ops, steps),
            names: program.names.clone(),
        });
        match worker.check(&start, strictness, Patience::Quick)? {
            None => break,
            Some(found) if found.symptom == Symptom::Difference => {
                return Ok(Some(found).filter(|found| !found.position.in_cleanup));
            }
            Some(_) if back < SINGLE_STEPS => back += 1,
            Some(_) => back *= 2,
        }
    }
    Ok(None)
}

/// The steps that `op` takes, counting its own.
fn length(op: &Op) -> u64 {
    let block = || op.body().iter().map(length).sum::<u64>();
    1 + match op {
        Op::Repeat { times: 0, .. } | Op::New { .. } => 0,
        Op::Repeat { times, .. } => u64::from(*times) * block(),
        _ => block(),
    }
}

/// Statements that take at most `steps` steps, each of which does just what it does in `ops`.
fn beginning(ops: &[Op], mut steps: u64) -> Vec<Op> {
    let mut kept = Vec::new();
    for op in ops {
        if length(op) <= steps {
            steps -= length(op);
            kept.push(op.clone());
            continue;
        }
        let Some(rest) = steps.checked_sub(1) else {
            break;
        };
        match *op {
            Op::On { thread, ref body } => {
                let body = beginning(body, rest);
                kept.push(Op::On { thread, body });
            }
            Op::Repeat { times, stride: 1, ref body } => {
                let times = (rest / ((length(op) - 1) / u64::from(times))) as u32;
                kept.push(Op::Repeat { times, stride: 1, body: body.clone() });
            }
            // A run loop would end early, and a stride would wrap elsewhere.
            _ => {}
        }
        break;
    }
    kept
}

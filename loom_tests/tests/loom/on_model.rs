//! The outcomes that the model allows.

use crate::program::{Bits, Call, Log, Outcome, Program, TAGGED};
use arcspec_model::{Client, Id, Model, Pool};
use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

#[derive(Default)]
struct World {
    log: Log,
    thread: Cell<usize>,
    pools: RefCell<[Vec<Pool>; 2]>,
}

impl Client for World {
    fn dealloc(&self, _: &Model<Self>, object: Id) {
        self.log.dealloc(self.thread.get(), bits(object));
    }
}

fn bits(id: Id) -> Bits {
    match id {
        Id::Nil => 0,
        Id::Object(number) => 2 + 2 * number as usize,
        Id::Tagged(_) | Id::Immortal => TAGGED,
    }
}

fn id(bits: Bits) -> Id {
    match bits {
        0 => Id::Nil,
        TAGGED => Id::Tagged(0),
        _ => Id::Object(bits as u32 / 2 - 1),
    }
}

fn call(model: &Model<World>, call: Call) -> Bits {
    let world = model.client();
    let pools = &mut world.pools.borrow_mut()[world.thread.get()];
    match call {
        Call::New { .. } => return bits(model.new_object()),
        Call::Load(variable) => return bits(model.load_weak_retained(variable)),
        Call::Write(_) => {}
        Call::Retain(object) => _ = model.retain(id(object)),
        Call::Release(object) => model.release(id(object)),
        Call::Push => pools.push(model.push()),
        Call::Autorelease(object) => _ = model.autorelease(id(object)),
        Call::Pop => model.pop(pools.pop().unwrap()),
        Call::Return(object) => _ = model.autorelease_return(id(object)),
        Call::ReturnAndClaim(object) => _ = model.return_and_claim(id(object)),
        Call::Init(variable, object) | Call::Store(variable, object) => {
            _ = model.store_weak(variable, id(object))
        }
        Call::Copy(destination, source) => model.copy_weak(destination, source),
        Call::Move(destination, source) => model.move_weak(destination, source),
        Call::Destroy(variable) => model.destroy_weak(variable),
        Call::Exit => model.exit_thread(),
    }
    0
}

/// Bit `n` of the schedule names the thread that takes step `n`.
fn run(program: &Program, schedule: u32) -> Outcome {
    let model = Model::new(World::default());
    let (call, log) = (&|what| call(&model, what), &model.client().log);
    let switch_to = |thread| {
        model.switch_to(thread);
        model.client().thread.set(thread);
    };
    let (mut threads, _) = program.set_up(call, log);
    let mut steps = program.steps.each_ref().map(|steps| steps.iter());
    for turn in 0..program.steps.concat().len() {
        let thread = (schedule >> turn & 1) as usize;
        switch_to(thread);
        threads[thread].run(*steps[thread].next().unwrap(), call, log);
    }
    for thread in [1, 0] {
        switch_to(thread);
        threads[thread].clean_up(call, log);
    }
    log.finish()
}

pub fn outcomes(program: &Program) -> BTreeSet<Outcome> {
    (0..1u32 << program.steps.concat().len())
        .filter(|schedule| schedule.count_ones() as usize == program.steps[1].len())
        .map(|schedule| run(program, schedule))
        .collect()
}

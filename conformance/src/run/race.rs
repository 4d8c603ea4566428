//! Races: two threads that make their moves at the same time, on fresh objects in each round.
//!
//! Every check here holds under any interleaving, so a loaded machine can only make rounds miss
//! each other. Rounds that overlapped are counted, and only they exercise a rule.
//!
//! # Invariant
//!
//! A side passes the port only an object that it holds a reference to (`b` is held throughout),
//! and only weak variables that are registered, or that are a destination. After a fault no
//! further call is made, and the rounds are leaked.

use super::{Checker, Evidence, NoThread, POISON};
use crate::lang::{Feature, Move, Operation, Race};
use crate::port::{Claim, Id, Life, Listener, Port, Return, listen};
use crate::trace::{Check, Failure, Position, Progress, Rule, Symptom};
use std::mem::ManuallyDrop;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicUsize};
use std::sync::{Barrier, OnceLock};

/// How long a side waits for the other at the start of a round, in spins.
const WAIT: u32 = 4096;
/// A side that has not moved for this many rounds is not running, and is not waited for.
const ABSENT: u32 = 192;

const A: usize = 0;
const B: usize = 1;

/// A failed check: how it showed, what was expected, and what was observed.
type Fault = (Symptom, &'static str, &'static str);

#[derive(Default)]
struct Round {
    objects: [AtomicPtr<std::ffi::c_void>; 2],
    deallocs: [AtomicU32; 2],
    /// How many references to `a` each side holds. These are relaxed, so a dealloc sees them only
    /// if the port's release orders memory as it must.
    held: [AtomicU32; 2],
    /// Each side's own `x`, and then the shared `w`.
    weak: [AtomicPtr<std::ffi::c_void>; 3],
    registered: [AtomicBool; 3],
}

const SHARED: usize = Race::SHARED;

/// Aligned so that the sides do not share a cache line by accident.
#[derive(Default)]
#[repr(align(128))]
struct Reached(AtomicUsize);

/// Rounds that are set up together, and that one pair of threads plays.
struct Rounds<'a, P> {
    port: &'a P,
    progress: &'a Progress,
    race: &'a Race,
    uses_weak: bool,
    first_life: Life,
    rounds: &'a [Round],
    reached: [Reached; 2],
    racing: AtomicBool,
    fault: OnceLock<Fault>,
}

impl<P: Port + Sync> Checker<'_, P> {
    pub(super) fn race(&self, race: &Race) -> Result<(), Failure> {
        let uses_weak = race.features().contains(Feature::Weak);
        let rule = if uses_weak { Rule::WeakRace } else { Rule::CountRace };
        let progress = self.progress();
        progress.set_blame(Some(rule));
        progress.set_operation(Some(Operation::Release));
        let race = &race.legal();
        let wanted = race.rounds as usize;
        let tries = match self.evidence {
            Evidence::Quick => 3,
            Evidence::Full => 10,
        };
        let mut overlapped = 0;
        for _ in 0..wanted.div_ceil(Race::ROUNDS_AT_ONCE) * tries {
            let rounds: Vec<_> =
                std::iter::repeat_with(Round::default).take(Race::ROUNDS_AT_ONCE).collect();
            let rounds = ManuallyDrop::new(rounds);
            let batch = Rounds {
                port: self.port,
                progress,
                race,
                uses_weak,
                first_life: Life::reserve(),
                rounds: &rounds,
                reached: Default::default(),
                racing: false.into(),
                fault: OnceLock::new(),
            };
            let together = batch.run();
            progress.exercise(rule, together as u64);
            if let Some(&(symptom, expected, observed)) = batch.fault.get() {
                let (expected, observed) = (expected.into(), observed.into());
                return Err(Failure {
                    rule,
                    symptom,
                    expected,
                    observed,
                    position: Position::default(),
                    check: Check::Race,
                });
            }
            drop(ManuallyDrop::into_inner(rounds));
            overlapped += together;
            if overlapped >= wanted {
                break;
            }
        }
        progress.set_operation(None);
        Ok(())
    }
}

fn spin(times: u32) {
    (0..times).for_each(|turn| _ = std::hint::black_box(turn));
}

impl<P: Port + Sync> Rounds<'_, P> {
    /// Gives how many rounds overlapped.
    fn run(&self) -> usize {
        // SAFETY: `self` is borrowed for longer than the guard lives.
        let _listening = unsafe { listen(self) };
        self.each_round(|number, round| self.prepare(number, round));
        let start = Barrier::new(2);
        self.racing.store(true, Relaxed);
        let overlapped = std::thread::scope(|scope| {
            let other = std::thread::Builder::new().spawn_scoped(scope, || {
                // SAFETY: `self` is borrowed for longer than the guard lives.
                let _listening = unsafe { listen(self) };
                start.wait();
                self.play(1)
            });
            let other = other.unwrap_or_else(NoThread::raise);
            start.wait();
            self.play(0).min(other.join().expect("the port does not panic"))
        });
        self.racing.store(false, Relaxed);
        self.each_round(|number, round| self.settle(number, round));
        let moves = self.race.sides.iter().map(Vec::len).sum::<usize>();
        self.progress.calls.add((moves * Race::ROUNDS_AT_ONCE) as u64);
        overlapped
    }

    fn each_round(&self, mut step: impl FnMut(usize, &Round) -> Result<(), Fault>) {
        for (number, round) in self.rounds.iter().enumerate() {
            if self.fault.get().is_some() {
                return;
            }
            if let Err(fault) = step(number, round) {
                _ = self.fault.set(fault);
            }
            if number % 16 == 0 {
                self.progress.pulse.add(1);
            }
        }
    }

    fn prepare(&self, number: usize, round: &Round) -> Result<(), Fault> {
        for (which, object) in round.objects.iter().enumerate() {
            object.store(
                self.port.new_object(self.race.kind, self.first_life.nth(2 * number + which)),
                Relaxed,
            );
        }
        round.held.iter().for_each(|held| held.store(1, Relaxed));
        round.weak.iter().for_each(|variable| variable.store(POISON, Relaxed));
        let a = round.objects[A].load(Relaxed);
        // SAFETY: `a` has just been made at +1.
        unsafe { self.port.retain(a) };
        if self.uses_weak {
            // SAFETY: both sides' references to `a` are held, and `destination` gives an unregistered variable.
            unsafe { self.port.init_weak(self.destination(round, SHARED), a) };
        }
        Ok(())
    }

    /// Waits for the other side at each round, but not for long, and then staggers the start.
    fn play(&self, side: usize) -> usize {
        let other = &self.reached[1 - side].0;
        let (mut overlapped, mut last_seen, mut idle) = (0, 0, 0);
        self.each_round(|number, round| {
            self.reached[side].0.store(number + 1, Relaxed);
            let seen = other.load(Relaxed);
            idle = if std::mem::replace(&mut last_seen, seen) == seen { idle + 1 } else { 0 };
            let wait = if idle < ABSENT { WAIT } else { 1 };
            let mut polls = std::iter::repeat_with(|| other.load(Relaxed)).take(wait as usize);
            overlapped += usize::from(polls.find(|&reached| reached > number) == Some(number + 1));
            let noise = ((2 * number + side) as u32).wrapping_mul(0x9E37_79B9);
            spin(noise.wrapping_mul(noise) >> (22 + number / 64 % 8));
            self.race.sides[side].iter().try_for_each(|&step| self.make_move(step, side, round))
        });
        overlapped
    }

    fn make_move(&self, step: Move, side: usize, round: &Round) -> Result<(), Fault> {
        let port = self.port;
        let [a, b] = [A, B].map(|which| round.objects[which].load(Relaxed));
        let shared = round.weak[SHARED].as_ptr();
        // SAFETY: the module's invariant, which `Race::legal` upholds, in each arm.
        unsafe {
            match step {
                Move::Release => self.give_up(a, side, round, || port.release(a)),
                Move::Autorelease => {
                    let pool = port.push();
                    port.autorelease(a);
                    self.give_up(a, side, round, || port.pop(pool));
                }
                Move::Retain => port.release(port.retain(a)),
                Move::Claim => {
                    let pool = port.push();
                    port.release(port.return_and_claim(
                        a,
                        Return::RetainAutorelease,
                        Claim::Retain,
                    ));
                    port.pop(pool);
                }
                Move::StoreA | Move::StoreB | Move::StoreNil => {
                    let object = if step == Move::StoreA {
                        a
                    } else if step == Move::StoreB {
                        b
                    } else {
                        null_mut()
                    };
                    port.store_weak(shared, object);
                }
                Move::Load => _ = self.load(SHARED, side, round)?,
                Move::LoadAutorelease => {
                    let pool = port.push();
                    let object = self.accept(port.load_weak(shared), side, round)?;
                    self.give_up(object, side, round, || port.pop(pool));
                }
                Move::Init | Move::WeakCopied | Move::WeakMoved => {
                    let own = self.destination(round, side);
                    match step {
                        Move::Init => _ = port.init_weak(own, a),
                        Move::WeakCopied => port.copy_weak(own, shared),
                        _ => port.move_weak(own, shared),
                    }
                    self.load(side, side, round)?;
                }
                Move::Destroy => self.destroy(round, side, POISON),
            }
        }
        Ok(())
    }

    /// Makes a variable ready to be initialised.
    fn destination(&self, round: &Round, variable: usize) -> *mut Id {
        self.destroy(round, variable, POISON);
        round.registered[variable].store(true, Relaxed);
        round.weak[variable].as_ptr()
    }

    fn destroy(&self, round: &Round, variable: usize, filler: Id) {
        if round.registered[variable].load(Relaxed) {
            // SAFETY: the variable is registered, and only one thread ever destroys it.
            unsafe { self.port.destroy_weak(round.weak[variable].as_ptr()) };
            round.registered[variable].store(false, Relaxed);
            round.weak[variable].store(filler, Relaxed);
        }
    }

    fn load(&self, variable: usize, side: usize, round: &Round) -> Result<Id, Fault> {
        // SAFETY: `w` is registered throughout, and a side loads its `x` only after an init.
        let object = unsafe { self.port.load_weak_retained(round.weak[variable].as_ptr()) };
        self.accept(object, side, round)?;
        // SAFETY: the load gave this reference.
        self.give_up(object, side, round, || unsafe { self.port.release(object) });
        Ok(object)
    }

    /// Checks what a load gave, and notes that this side now holds it.
    fn accept(&self, object: Id, side: usize, round: &Round) -> Result<Id, Fault> {
        let [a, b] = [A, B].map(|which| round.objects[which].load(Relaxed));
        let held = &round.held[side];
        if object.is_null() {
            let must_live = held.load(Relaxed) > 0 || !self.race.gives_up(1 - side);
            if must_live && !self.race.may_clear_w() {
                return Err((
                    Symptom::LostWeak,
                    "a load gives a stored object while all are alive",
                    "it gives null",
                ));
            }
        } else if object == a {
            held.store(held.load(Relaxed) + 1, Relaxed);
            self.pause();
            if round.deallocs[A].load(Relaxed) > 0 {
                let observed = "it gives a, whose deallocation has begun";
                return Err((
                    Symptom::DanglingWeak,
                    "a load gives null or a live object",
                    observed,
                ));
            }
        } else if object != b {
            return Err((
                Symptom::DanglingWeak,
                "a load gives null, a or b",
                "it gives some other pointer",
            ));
        }
        Ok(object)
    }

    fn give_up(&self, object: Id, side: usize, round: &Round, release: impl FnOnce()) {
        if object == round.objects[A].load(Relaxed) {
            round.held[side].store(round.held[side].load(Relaxed) - 1, Relaxed);
        }
        if self.fault.get().is_none() {
            release();
        }
    }

    /// With both sides done, checks what they left, and lets `a` and then `b` go.
    fn settle(&self, number: usize, round: &Round) -> Result<(), Fault> {
        let [a, b] = [A, B].map(|which| round.objects[which].load(Relaxed));
        let registered =
            || (0..=SHARED).filter(|&variable| round.registered[variable].load(Relaxed));
        let load = |variable: usize| {
            // SAFETY: only registered variables are loaded.
            let object = unsafe { self.port.load_weak_retained(round.weak[variable].as_ptr()) };
            if object.is_null() || object == b && round.deallocs[B].load(Relaxed) == 0 {
                // SAFETY: the load gave this reference.
                unsafe { self.port.release(object) };
                return Ok(object);
            }
            let observed = "after the race, one gives an object that has been deallocated";
            Err((
                Symptom::DanglingWeak,
                "every weak variable reads null once its object is gone",
                observed,
            ))
        };
        let expect_gone = |which: usize| match round.deallocs[which].load(Relaxed) {
            0 => Err((
                Symptom::Late,
                "an object goes with its last reference",
                "after the race, one stays alive",
            )),
            _ => Ok(()),
        };
        for side in (0..2).filter(|&side| !self.race.gives_up(side)) {
            // SAFETY: the side kept this reference.
            self.give_up(a, side, round, || unsafe { self.port.release(a) });
        }
        expect_gone(A)?;
        let mut holds_b = [false; 3];
        for variable in registered() {
            holds_b[variable] = load(variable)? == b;
        }
        if self
            .race
            .keepers_of_b()
            .is_some_and(|keepers| keepers.iter().all(|&variable| !holds_b[variable]))
        {
            return Err((
                Symptom::LostWeak,
                "the last store of b is not lost",
                "after the race, no variable gives b",
            ));
        }
        // Destroying first finds a stale registration; letting `b` go first finds a missing one.
        let mut destroyed = [false; 3];
        for variable in registered().filter(|_| number.is_multiple_of(2)) {
            self.destroy(round, variable, b);
            destroyed[variable] = true;
        }
        round.objects[B].store(null_mut(), Relaxed);
        // SAFETY: `prepare` made this reference, and no move gives it up.
        self.give_up(b, 0, round, || unsafe { self.port.release(b) });
        expect_gone(B)?;
        for variable in registered() {
            load(variable)?;
            self.destroy(round, variable, POISON);
        }
        let filler = |variable: usize| if destroyed[variable] { b } else { POISON };
        match (0..=SHARED).all(|variable| round.weak[variable].load(Relaxed) == filler(variable)) {
            true => Ok(()),
            false => Err((
                Symptom::Scribble,
                "a destroyed weak variable keeps its bits",
                "one is written to",
            )),
        }
    }
}

impl<P: Port + Sync> Listener for Rounds<'_, P> {
    fn dealloc(&self, life: Life) {
        let number = life.after(self.first_life);
        let Some(round) = self.rounds.get(number / 2) else {
            return;
        };
        let which = number % 2;
        let held = match which {
            A => round.held.iter().any(|held| held.load(Relaxed) > 0),
            _ => !round.objects[B].load(Relaxed).is_null(),
        };
        if round.deallocs[which].fetch_add(1, Relaxed) > 0 {
            _ = self.fault.set((
                Symptom::Twice,
                "each object is deallocated once",
                "one is deallocated again",
            ));
        } else if held {
            let observed = "one is deallocated while a thread holds it";
            _ = self.fault.set((
                Symptom::Early,
                "an object stays alive while it is held",
                observed,
            ));
        }
        self.pause();
    }

    fn will_release(&self, _: Life) {
        self.pause();
    }

    fn damaged(&self, _: Life) {
        let expected = "the memory around an object is left alone";
        _ = self.fault.set((Symptom::Scribble, expected, "its canaries are overwritten"));
    }

    /// Some stretches of rounds pause and some do not, since either can hide a window.
    fn pause(&self) {
        if self.racing.load(Relaxed) && self.reached[0].0.load(Relaxed) & 512 != 0 {
            spin(1500);
        }
    }
}

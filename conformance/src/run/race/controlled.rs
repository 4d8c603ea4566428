//! Runs a race's sides one at a time, under a schedule, and notes what each touches.

use super::step::{self, Access, Code, Monitor, Thread};
use super::threads::{InTurn, Work, this_side};
use crate::lang::{Race, Turn};
use crate::port::Listener;
use crate::run::execute::Overlap;
use crate::run::idly;
use crate::run::stacks::{Frames, is_in_c_library};
use crate::trace::Progress;
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};

/// An instruction that has met the same word this often, which another side wrote, is spinning.
const SPINS: u32 = 4;
/// A turn ends after this many accesses, in case it is spinning in some other way.
const QUANTUM: u32 = 20_000;
/// After this many waits in a row, timeouts end and the sides get uneven turns. Two that back
/// off and try again could otherwise stay in step for ever, as they never would on real processors.
const STUCK: u32 = 64;
/// The most words that one instruction uses. A block that is freed is looked at as a whole.
const WORDS: usize = 8;

/// Where a side is preempted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Stop {
    /// Once it has made this many accesses.
    After(u32),
    /// Before this access of this instruction, counting from 1. Unlike a count of all accesses, that
    /// stays the same place when addresses change.
    At(usize, u32),
}

/// The turns that a run is to take. After them, each side runs until it ends or has to wait.
pub type Schedule = Vec<(usize, Option<Stop>)>;

/// A place at which a side could have been preempted.
#[derive(Clone, Copy)]
pub struct Point {
    /// The number of the turn.
    pub turn: usize,
    pub instruction: usize,
    /// As in [`Stop::At`].
    pub count: u32,
}

/// What happened in one run.
#[derive(Default)]
pub struct Log {
    /// Each turn that was taken, in both forms, and a bit set of the sides that had ended before it.
    pub schedule: Schedule,
    pub turns: Vec<Turn>,
    pub ended: Vec<u8>,
    pub points: Vec<Point>,
    /// The instructions that used a word which another side used too, where one of them wrote it.
    pub conflicting: Vec<usize>,
    /// Where freed memory was first touched, by which side, and whether that was a write.
    pub touched_freed: Option<(Vec<usize>, usize, bool)>,
}

#[derive(Clone, Copy, Default)]
struct Hits {
    count: u32,
    address: usize,
    /// How often in a row it has met that address.
    repeats: u32,
}

#[derive(Default)]
struct State {
    planned: Schedule,
    log: Log,
    /// A bit set of the sides that have ended.
    ended: u8,
    accesses: [u32; Race::MAX_SIDES],
    /// By side and instruction.
    hits: FxHashMap<(usize, usize), Hits>,
    /// By word: bit sets of the sides that have used it, and of those that have written it.
    words: FxHashMap<usize, (u8, u8)>,
    /// The instruction and side of each access, its word, and whether it wrote.
    used: Vec<(usize, usize, usize, bool)>,
    /// Blocks are held back until the run ends, so that a touch of one is seen and does no harm.
    /// Each has the side that freed it.
    freed: Vec<(Access, usize)>,
    in_turn: u32,
    waits: u32,
}

/// The sides of one race.
pub struct Controlled<'a> {
    sides: usize,
    progress: &'a Progress,
    code: InTurn<&'a Code>,
    work: Work,
    pub threads: OnceLock<Vec<std::thread::Thread>>,
    /// The side that has the turn, or [`Controlled::OVER`].
    turn: AtomicUsize,
    state: InTurn<RefCell<State>>,
    stepped: InTurn<[RefCell<Option<Thread>>; Race::MAX_SIDES]>,
}

impl<'a> Controlled<'a> {
    const OVER: usize = usize::MAX;

    pub fn new(sides: usize, code: &'a Code, progress: &'a Progress) -> Self {
        Self {
            sides,
            progress,
            code: InTurn(code),
            work: Work::default(),
            threads: OnceLock::new(),
            turn: 0.into(),
            state: InTurn::default(),
            stepped: InTurn::default(),
        }
    }

    /// What each side's own thread does.
    pub fn serve(&self) {
        while self.await_turn() {
            self.run_side();
        }
    }

    /// Ends [`Controlled::serve`].
    pub fn stop(&self, threads: &[std::thread::Thread]) {
        self.turn.store(Self::OVER, Release);
        threads.iter().for_each(std::thread::Thread::unpark);
    }

    /// Runs `program`, whose race takes this schedule.
    pub fn under<T>(&self, schedule: Schedule, program: impl FnOnce() -> T) -> (T, Log) {
        self.state.0.borrow_mut().planned = schedule;
        let result = program();
        let mut state = self.state.0.borrow_mut();
        let State { mut log, mut words, mut hits, mut used, freed, .. } =
            std::mem::take(&mut *state);
        for (instruction, side, word, writes) in used.drain(..) {
            let (users, writers) = words[&word];
            if (if writes { users } else { writers }) & !(1 << side) != 0 {
                log.conflicting.push(instruction);
            }
            for (block, _) in
                freed.iter().filter(|(block, by)| *by != side && block.contains(word * 8))
            {
                log.conflicting.extend([instruction, block.instruction]);
            }
        }
        for (block, _) in freed {
            // SAFETY: the port has freed each of these once, and `free` has not seen them yet.
            unsafe { libc::free(std::ptr::with_exposed_provenance_mut(block.address)) };
        }
        words.clear();
        hits.clear();
        *state = State { words, hits, used, ..State::default() };
        (result, log)
    }

    /// Gives false if the race is over.
    fn await_turn(&self) -> bool {
        loop {
            match self.turn.load(Acquire) {
                Self::OVER => return false,
                side if side == this_side() => return true,
                _ => idly(std::thread::park),
            }
        }
    }

    fn run_side(&self) {
        self.work.run_side();
        self.state.0.borrow_mut().ended |= 1 << this_side();
        self.pass_turn();
    }

    /// Starts the next turn, or gives the caller's thread the executor back once all have ended.
    fn pass_turn(&self) {
        let mut state = self.state.0.borrow_mut();
        let planned = state.planned.get(state.log.turns.len()).map(|turn| turn.0);
        let in_rotation = (1..=self.sides).map(|later| (this_side() + later) % self.sides);
        let next = planned.into_iter().chain(in_rotation).find(|side| state.ended & 1 << side == 0);
        if let Some(side) = next {
            let ended = state.ended;
            state.log.schedule.push((side, None));
            state.log.turns.push(Turn { side, until: None });
            state.log.ended.push(ended);
            state.in_turn = 0;
            self.progress.set_schedule(&state.log.turns);
        }
        drop(state);
        let next = next.unwrap_or(0);
        self.turn.store(next, Release);
        if next != this_side() {
            self.threads.get().expect("they start before any run")[next].unpark();
        }
    }

    /// Lets another side run, if one is left, and says so.
    fn switch(&self) -> bool {
        let others = ((1 << self.sides) - 1) & !(1 << this_side());
        let is_any_left = self.state.0.borrow().ended & others != others;
        if is_any_left {
            self.pass_turn();
            self.await_turn();
        }
        is_any_left
    }

    /// Preempts this side if its schedule says to, and says so. Otherwise counts an access.
    fn reach(&self, instruction: usize, address: usize, thread: &Thread) -> bool {
        let (side, mut guard) = (this_side(), self.state.0.borrow_mut());
        let state = &mut *guard;
        let (turn, accesses) = (state.log.turns.len() - 1, state.accesses[side]);
        let hits = state.hits.entry((side, instruction)).or_default();
        let here = Stop::At(instruction, hits.count + 1);
        let stop = state.planned.get(turn).filter(|it| it.0 == side).and_then(|it| it.1);
        if stop == Some(here) || stop == Some(Stop::After(accesses)) {
            state.log.schedule[turn].1 = Some(here);
            state.log.turns[turn].until = Some(accesses);
            self.progress.preempted.clear();
            thread.position.write_to(&self.progress.preempted);
            drop(guard);
            if self.switch() {
                return true;
            }
            self.state.0.borrow_mut().planned.clear();
            return self.reach(instruction, address, thread);
        }
        let repeats = if hits.address == address { hits.repeats + 1 } else { 0 };
        *hits = Hits { count: hits.count + 1, address, repeats };
        if state.in_turn > 0 && state.waits < STUCK {
            state.log.points.push(Point { turn, instruction, count: hits.count });
        }
        state.accesses[side] += 1;
        state.in_turn += 1;
        let is_written =
            || state.words.get(&(address / 8)).is_some_and(|it| it.1 & !(1 << side) != 0);
        let quantum = match state.waits {
            waits @ STUCK.. => (waits.wrapping_mul(0x9E37_79B9) >> 23) + 2,
            _ => QUANTUM,
        };
        let must_wait = repeats % SPINS == SPINS - 1 && is_written() || state.in_turn > quantum;
        drop(guard);
        must_wait && Monitor::wait(self)
    }
}

impl Monitor for Controlled<'_> {
    fn before_access(&self, access: Access, thread: &Thread) -> bool {
        let Access { instruction, address, size, writes } = access;
        if self.reach(instruction, address, thread) {
            return true;
        }
        let (side, state) = (this_side(), &mut *self.state.0.borrow_mut());
        let words = address / 8..=(address + size.max(1) - 1) / 8;
        for word in words.take(WORDS).filter(|_| state.waits < STUCK) {
            let (users, writers) = state.words.entry(word).or_default();
            *users |= 1 << side;
            *writers |= u8::from(writes) << side;
            state.used.push((instruction, side, word, writes));
        }
        // The C library's string functions read whole vectors, which may reach into a neighbour.
        let is_exact = || writes || size <= 8 || !is_in_c_library(instruction);
        let is_freed = state.freed.iter().any(|(block, _)| block.contains(address));
        if is_freed && state.log.touched_freed.is_none() && is_exact() {
            let frames = Frames::default();
            thread.position.write_to(&frames);
            state.log.touched_freed = Some((frames.get(), side, writes));
        }
        false
    }

    fn before_callback(&self, instruction: usize, thread: &Thread) -> bool {
        // The judge takes note of it, whatever memory it uses.
        self.state.0.borrow_mut().log.conflicting.push(instruction);
        self.reach(instruction, 0, thread)
    }

    fn wait(&self) -> bool {
        let mut state = self.state.0.borrow_mut();
        state.waits = state.waits.wrapping_add(1);
        drop(state);
        self.switch()
    }

    fn is_stuck(&self) -> bool {
        self.state.0.borrow().waits >= STUCK
    }

    fn free(&self, block: Access) {
        let freed = &mut self.state.0.borrow_mut().freed;
        if freed.iter().all(|(other, _)| other.address != block.address) {
            freed.push((block, this_side()));
        }
    }
}

impl Overlap for Controlled<'_> {
    fn run_sides(&self, listener: &dyn Listener, job: &dyn Fn(usize)) {
        let run = || {
            self.pass_turn();
            self.await_turn();
            self.run_side();
            self.await_turn();
        };
        // SAFETY: the caller's thread has the turn between runs. Once its side has ended, it gets
        // the turn again only when all have.
        unsafe { self.work.offer(listener, job, run) };
        // Later calls are not stepped, so a dangling pointer must show in what they do.
        for &(Access { address, size, .. }, _) in &self.state.0.borrow().freed {
            // SAFETY: the port has freed the block, and malloc has not been given it yet.
            unsafe { std::ptr::with_exposed_provenance_mut::<u8>(address).write_bytes(0x5A, size) };
        }
    }

    fn call_port(&self, call: &mut dyn FnMut()) {
        let mut thread = self.stepped.0[this_side()].borrow_mut();
        thread.get_or_insert_with(Thread::new).run(self.code.0, self, call);
        self.state.0.borrow_mut().waits = 0;
    }

    fn call_back(&self, callback: &dyn Fn(usize)) {
        step::natively(&|| callback(this_side()));
    }

    fn wait(&self) {
        Monitor::wait(self);
    }
}

//! A small language in which every list of steps is valid, and its interpreter.

use std::cell::RefCell;
use std::collections::HashMap;

/// The bits of an `id`: zero for null, odd if tagged.
pub type Bits = usize;
pub const TAGGED: Bits = 1;

/// Weak variables are numbered. These two are shared, each thread's own comes next, and the rest
/// only crowd an entry.
pub const SHARED: usize = 2;
const CROWD: usize = SHARED + 2;
pub const VARIABLES: usize = CROWD + 3;

/// Each thread holds its references in a stack, its *hand*. An empty hand gives null.
#[derive(Clone, Copy, Debug)]
pub enum Step {
    /// Makes an object with this name, into the hand.
    New(char),
    /// Retains the top of the hand, into the hand.
    Retain,
    /// Writes to the top of the hand, and releases it.
    Release,
    Push,
    /// Writes to the top of the hand, and autoreleases it.
    Autorelease,
    Pop,
    /// Writes to the top of the hand, and returns it to a site that makes no claim.
    Return,
    /// Writes to the top of the hand, returns it, and claims it back at the same site.
    ReturnAndClaim,
    /// Loads a shared variable, into the hand.
    Load(usize),
    /// Stores the top of the hand in a shared variable.
    Store(usize),
    StoreNil(usize),
    StoreTagged(usize),
    /// Initialises the thread's own variable from a shared one, unless it is registered.
    Copy(usize),
    Move(usize),
    /// Loads the thread's own variable, if it is registered.
    LoadOwn,
    /// Destroys it, and overwrites it.
    DestroyOwn,
    /// The thread exits. Later steps are a later destructor's.
    Exit,
}

/// Objects `a` and `b` begin in different stripes.
#[derive(Clone, Debug, Default)]
pub struct Program {
    /// The objects that each thread begins with, top last.
    pub hands: [&'static str; 2],
    /// What the shared variables begin with: an object's name, or a space for null.
    pub shared: &'static str,
    /// The same for each thread's own variable, which is unregistered if it has no object.
    pub own: &'static str,
    /// Whether three more variables hold `a`.
    pub crowded: bool,
    pub steps: [Vec<Step>; 2],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Event {
    /// A name, `0` for null or `#` for a tagged pointer.
    Loaded(char),
    Dealloc(char),
}

/// What each thread saw, including its cleaning up after both had finished.
pub type Outcome = [Vec<Event>; 2];

/// One call of an entry point, or something that a program does between calls.
pub enum Call {
    New { other_stripe_than: Option<Bits> },
    Write(Bits),
    Retain(Bits),
    Release(Bits),
    Push,
    Autorelease(Bits),
    Pop,
    Return(Bits),
    ReturnAndClaim(Bits),
    Init(usize, Bits),
    Store(usize, Bits),
    Load(usize),
    Copy(usize, usize),
    Move(usize, usize),
    Destroy(usize),
    Exit,
}

/// Makes a call from the current thread, and gives the object of a `New` or a `Load`.
pub type Machine<'a> = &'a dyn Fn(Call) -> Bits;

#[derive(Default)]
pub struct Log {
    names: RefCell<HashMap<Bits, char>>,
    pub events: RefCell<Outcome>,
}

impl Log {
    pub fn dealloc(&self, thread: usize, object: Bits) {
        let name = self.names.borrow_mut().remove(&object);
        self.events.borrow_mut()[thread].push(Event::Dealloc(name.expect("a live object")));
    }

    fn name(&self, object: Bits) -> char {
        match object {
            0 => '0',
            TAGGED => '#',
            _ => self.names.borrow()[&object],
        }
    }

    pub fn finish(&self) -> Outcome {
        assert_eq!(*self.names.borrow(), HashMap::new(), "objects have leaked");
        self.events.take()
    }
}

#[derive(Default)]
pub struct Thread {
    number: usize,
    hand: Vec<Bits>,
    pools: usize,
    own_is_registered: bool,
}

impl Program {
    /// Gives the two threads, and the objects.
    pub fn set_up(&self, call: Machine, log: &Log) -> ([Thread; 2], [Bits; 2]) {
        let a = call(Call::New { other_stripe_than: None });
        let b = call(Call::New { other_stripe_than: Some(a) });
        log.names.borrow_mut().extend([(a, 'a'), (b, 'b')]);
        let object = |name| "ab".find(name).map_or(0, |index| [a, b][index]);
        let nth = |names: &str, index| object(names.chars().nth(index).unwrap_or(' '));
        for variable in 0..SHARED {
            call(Call::Init(variable, nth(self.shared, variable)));
        }
        for variable in CROWD..VARIABLES {
            call(Call::Init(variable, if self.crowded { a } else { 0 }));
        }
        let threads = [0, 1].map(|number| {
            let hand = Vec::from_iter(self.hands[number].chars().map(object));
            hand.iter().for_each(|&object| _ = call(Call::Retain(object)));
            let own_is_registered = nth(self.own, number) != 0;
            if own_is_registered {
                call(Call::Init(SHARED + number, nth(self.own, number)));
            }
            Thread { number, hand, own_is_registered, ..Thread::default() }
        });
        call(Call::Release(a));
        call(Call::Release(b));
        log.events.take();
        (threads, [a, b])
    }
}

impl Thread {
    pub fn run(&mut self, step: Step, call: Machine, log: &Log) {
        let own = SHARED + self.number;
        let top = self.hand.last().copied().unwrap_or(0);
        let mut give = || {
            call(Call::Write(top));
            self.hand.pop().unwrap_or(0)
        };
        match step {
            Step::Release => _ = call(Call::Release(give())),
            Step::Autorelease => _ = call(Call::Autorelease(give())),
            Step::Return => _ = call(Call::Return(give())),
            Step::New(name) => {
                let object = call(Call::New { other_stripe_than: None });
                log.names.borrow_mut().insert(object, name);
                self.hand.push(object);
            }
            Step::Retain => self.gain(top, Call::Retain, call),
            Step::ReturnAndClaim => {
                let object = give();
                self.gain(object, Call::ReturnAndClaim, call);
            }
            Step::Push => {
                self.pools += 1;
                call(Call::Push);
            }
            Step::Pop if self.pools > 0 => {
                self.pools -= 1;
                call(Call::Pop);
            }
            Step::Load(variable) => self.load(variable, call, log),
            Step::Store(variable) => _ = call(Call::Store(variable, top)),
            Step::StoreNil(variable) => _ = call(Call::Store(variable, 0)),
            Step::StoreTagged(variable) => _ = call(Call::Store(variable, TAGGED)),
            Step::Copy(source) if !self.own_is_registered => {
                self.own_is_registered = true;
                call(Call::Copy(own, source));
            }
            Step::Move(source) if !self.own_is_registered => {
                self.own_is_registered = true;
                call(Call::Move(own, source));
            }
            Step::LoadOwn if self.own_is_registered => self.load(own, call, log),
            Step::DestroyOwn if self.own_is_registered => {
                self.own_is_registered = false;
                call(Call::Destroy(own));
            }
            Step::Exit => {
                self.pools = 0;
                call(Call::Exit);
            }
            Step::Pop | Step::Copy(_) | Step::Move(_) | Step::LoadOwn | Step::DestroyOwn => {}
        }
    }

    fn gain(&mut self, object: Bits, how: fn(Bits) -> Call, call: Machine) {
        call(how(object));
        self.hand.extend((object > TAGGED).then_some(object));
    }

    fn load(&mut self, variable: usize, call: Machine, log: &Log) {
        let object = call(Call::Load(variable));
        log.events.borrow_mut()[self.number].push(Event::Loaded(log.name(object)));
        self.hand.extend((object > TAGGED).then_some(object));
    }

    /// Looks at the variables, gives up everything, and exits.
    pub fn clean_up(&mut self, call: Machine, log: &Log) {
        for step in [Step::Load(0), Step::Load(1), Step::LoadOwn] {
            self.run(step, call, log);
        }
        while !self.hand.is_empty() {
            self.run(Step::Release, call, log);
        }
        self.run(Step::Exit, call, log);
    }
}

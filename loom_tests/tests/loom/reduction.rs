//! Passing over repeats loses nothing: on random programs of bare atomics and locks, a race finds
//! exactly what a search of every interleaving does.

use crate::search;
use arcspec_loom::simulation::{self, AtomicUsize, Mutex};
use std::rc::Rc;
use std::sync::atomic::Ordering::{self, AcqRel, Acquire, Relaxed, Release};

#[derive(Clone, Copy, Debug)]
enum Step {
    Load(Ordering),
    /// What it stores depends on what its thread saw last.
    Store(Ordering),
    Add(Ordering),
    Exchange(Ordering),
    /// Takes the lock, or drops it if it has it.
    Lock,
}

const STEPS: [Step; 12] = [
    Step::Load(Relaxed),
    Step::Load(Relaxed),
    Step::Load(Acquire),
    Step::Load(Acquire),
    Step::Store(Relaxed),
    Step::Store(Release),
    Step::Store(Release),
    Step::Add(Relaxed),
    Step::Add(AcqRel),
    Step::Exchange(AcqRel),
    Step::Lock,
    Step::Lock,
];

/// Each step comes with the number of its atomic.
type Side = [(Step, usize); 3];

struct World {
    words: [AtomicUsize; 2],
    lock: Mutex<()>,
    /// If every step touches this, loom has to try every interleaving.
    turn: Option<loom::sync::atomic::AtomicUsize>,
}

impl World {
    /// Gives what the thread saw.
    fn run(&self, thread: usize, side: Side) -> Vec<usize> {
        let (mut seen, mut guard) = (vec![0], None);
        for (step, word) in side {
            let (word, last) = (&self.words[word], seen[seen.len() - 1]);
            self.turn.iter().for_each(|turn| turn.store(0, Relaxed));
            match step {
                Step::Load(order) => seen.push(word.load(order)),
                Step::Store(order) => word.store(1 + thread + last % 3, order),
                Step::Add(order) => seen.push(word.fetch_add(1, order)),
                Step::Exchange(order) => {
                    let (Ok(old) | Err(old)) = word.compare_exchange(last, 7, order, Relaxed);
                    seen.push(old);
                }
                Step::Lock => guard = guard.is_none().then(|| self.lock.lock()),
            }
        }
        seen
    }
}

fn execute(sides: [Side; 2], reduced: bool) -> [Vec<usize>; 2] {
    simulation::start_machine();
    let world = Rc::new(World {
        words: [0, 0].map(AtomicUsize::new),
        lock: Mutex::new(()),
        turn: (!reduced).then(Default::default),
    });
    let other = loom::thread::spawn({
        let world = world.clone();
        move || world.run(1, sides[1])
    });
    let both = || [world.run(0, sides[0]), other.join().unwrap()];
    if reduced {
        return simulation::race(both);
    }
    loom::explore();
    both()
}

#[test]
fn a_race_finds_what_every_interleaving_does() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut step = |_| (random.choice(STEPS).unwrap(), random.usize(..2));
        let sides = [(); 2].map(|()| std::array::from_fn(&mut step));
        let [all, found] =
            [false, true].map(|reduced| search::outcomes(move || execute(sides, reduced)));
        assert_eq!(found, all, "{sides:?}");
    }
}

#[test]
fn a_load_can_come_before_more_writes_than_loom_remembers() {
    let outcomes = search::outcomes(|| {
        simulation::start_machine();
        let words = Rc::new([0, 0].map(AtomicUsize::new));
        let other = loom::thread::spawn({
            let words = words.clone();
            move || {
                let seen = words[0].load(Relaxed);
                words[1].store(1, Relaxed);
                seen
            }
        });
        simulation::race(|| {
            (1..=9).for_each(|value| words[0].store(value, Relaxed));
            (words[1].load(Relaxed), other.join().unwrap())
        })
    });
    assert_eq!(
        outcomes,
        (0..2).flat_map(|ours| (0..=9).map(move |theirs| (ours, theirs))).collect()
    );
}

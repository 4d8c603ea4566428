//! The rows of the speed table, each written once for all paths. Each checks its dealloc count.

mod paths;

use paths::{C, Counts, DEALLOCATED, NewWeak, Pools, Rust, Std};
use std::hint::black_box;
use std::sync::{Barrier, mpsc};
use std::thread;

/// Times calls of a round, which is the given number of units.
pub type Timer<'a> = &'a mut dyn FnMut(usize, &mut dyn FnMut());

/// Sets up one path's work, and gives its round to the timer.
pub type Work = fn(Timer);

pub struct Row {
    pub name: &'static str,
    pub rust: Work,
    pub c: Work,
    pub std: Option<Work>,
}

macro_rules! row {
    ($name:literal, $work:ident($($size:expr),*) $(, $std:ident)?) => {
        Row {
            name: $name,
            rust: |timer| $work(&Rust, timer, $($size),*),
            c: |timer| $work(&C::default(), timer, $($size),*),
            std: row!(@std $($std)?; $work($($size),*)),
        }
    };
    (@std; $($work:tt)*) => { None };
    (@std $std:ident; $work:ident($($size:expr),*)) => { Some(|timer| $work(&$std, timer, $($size),*)) };
}

pub const ROWS: &[Row] = &[
    row!("pool-empty", pool_empty()),
    row!("retain-release", retain_release(), Std),
    row!("pool-distinct", pool_live(1000, 1)),
    row!("pool-repeated", pool_live(1, 1000)),
    row!("pool-create-4", pool_create(4)),
    row!("pool-create-300", pool_create(300)),
    row!("pool-create-500000", pool_create(500_000)),
    row!("return-claim", return_claim()),
    row!("weak-load", weak_load(), Std),
    row!("weak-store", weak_store(), Std),
    row!("weak-variables-2", weak_lives(1, 2), Std),
    row!("weak-variables-4000", weak_lives(1, 4000), Std),
    row!("weak-targets-50000", weak_lives(50_000, 1), Std),
    row!("parallel-weak-load", on_two(weak_load), Std),
    row!("parallel-weak-variables", on_two(|path, timer| weak_lives(path, timer, 1, 2)), Std),
    row!("pass-objects", pass_objects(), Std),
];

/// Beyond the table: here the Rust API allocates each variable's place, and the C path does not.
pub const NEW_WEAK_ROWS: &[Row] = &[
    Row {
        rust: |timer| weak_lives(&NewWeak, timer, 1, 2),
        ..row!("downgrade-2", weak_lives(1, 2), Std)
    },
    Row {
        rust: |timer| weak_lives(&NewWeak, timer, 50_000, 1),
        ..row!("downgrade-targets-50000", weak_lives(50_000, 1), Std)
    },
];

/// The fewest units in a round, so that the clock and the call of the round do not count.
const UNITS: usize = 4000;

fn deallocating(objects: usize, body: impl FnOnce()) {
    let before = DEALLOCATED.get();
    body();
    assert_eq!(DEALLOCATED.get() - before, objects);
}

/// Times `step`, which is `units` of work and deallocates `objects`.
fn steps(timer: Timer, units: usize, objects: usize, mut step: impl FnMut()) {
    let times = UNITS.div_ceil(units);
    timer(units * times, &mut || {
        deallocating(objects * times, || (0..times).for_each(|_| step()));
    });
}

fn with_objects<P: Counts>(path: &P, count: usize, body: impl FnOnce(&[P::Object])) {
    let objects = Vec::from_iter((0..count).map(|_| path.create()));
    body(&objects);
    deallocating(count, || objects.into_iter().for_each(|object| path.release(object)));
}

/// Inside an outer pool that is in use, as a program's inner pools are.
fn in_used_pool<P: Pools>(path: &P, body: impl FnOnce(&P::Pool)) {
    path.pool(|pool| {
        path.autorelease(pool, path.create());
        body(pool);
    });
}

fn pool_empty(path: &impl Pools, timer: Timer) {
    in_used_pool(path, |_| steps(timer, 1, 0, || path.pool(|pool| _ = black_box(pool))));
}

fn retain_release(path: &impl Counts, timer: Timer) {
    with_objects(path, 1, |objects| {
        let object = &objects[0];
        steps(timer, 1, 0, || path.release(black_box(path.retain(object))));
    });
}

fn pool_live<P: Pools>(path: &P, timer: Timer, distinct: usize, repeats: usize) {
    with_objects(path, distinct, |objects| {
        let entries = Vec::from_iter(objects.iter().cycle().take(distinct * repeats));
        let fill = |pool: &P::Pool| {
            entries.iter().for_each(|object| path.retain_autorelease(pool, object))
        };
        in_used_pool(path, |_| steps(timer, entries.len(), 0, || path.pool(fill)));
    });
}

fn pool_create<P: Pools>(path: &P, timer: Timer, size: usize) {
    let fill =
        |pool: &P::Pool| (0..black_box(size)).for_each(|_| path.autorelease(pool, path.create()));
    steps(timer, size, size, || path.pool(fill));
}

fn return_claim(path: &impl Pools, timer: Timer) {
    in_used_pool(path, |pool| {
        steps(timer, 1, 1, || path.release(black_box(path.return_and_claim(pool, path.create()))));
    });
}

fn with_variable<P: Counts>(path: &P, body: impl FnOnce(&mut P::Variable, &[P::Object])) {
    with_objects(path, 2, |objects| {
        let mut variable = P::Variable::default();
        path.init(&mut variable, &objects[0]);
        body(&mut variable, objects);
        path.destroy(&mut variable);
    });
}

fn weak_load<P: Counts>(path: &P, timer: Timer) {
    with_variable(path, |variable, _| {
        steps(timer, 1, 0, || path.release(path.load(variable).unwrap()));
    });
}

fn weak_store(path: &impl Counts, timer: Timer) {
    with_variable(path, |variable, objects| {
        let mut turn = 0;
        steps(timer, 1, 0, || {
            turn ^= 1;
            path.store(variable, &objects[turn]);
        });
    });
}

/// Init, zeroing, load and destroy of `each` variables on each of `targets` objects.
fn weak_lives<P: Counts>(path: &P, timer: Timer, targets: usize, each: usize) {
    let mut objects = Vec::with_capacity(targets);
    let mut variables = Vec::from_iter((0..targets * each).map(|_| P::Variable::default()));
    steps(timer, targets * each, targets, || {
        for variables in variables.chunks_mut(each) {
            let object = path.create();
            variables.iter_mut().for_each(|variable| path.init(variable, &object));
            objects.push(object);
        }
        while let Some(object) = objects.pop() {
            path.release(object);
        }
        for variable in &mut variables {
            assert!(path.load(variable).is_none());
            path.destroy(variable);
        }
    });
}

/// Runs both at once.
fn side_by_side(first: impl FnOnce() + Send, second: impl FnOnce() + Send) {
    let start = Barrier::new(2);
    thread::scope(|scope| {
        scope.spawn(|| (start.wait(), first()));
        scope.spawn(|| (start.wait(), second()));
    });
}

/// Enough that starting the threads does not count.
const ROUNDS_ON_A_THREAD: usize = 200;

/// The time is for one unit on each thread.
fn on_two<P: Counts>(path: &P, timer: Timer, work: fn(&P, Timer)) {
    let each = || {
        work(path, &mut |units, round| {
            assert_eq!(units, UNITS);
            (0..ROUNDS_ON_A_THREAD).for_each(|_| round());
        });
    };
    timer(UNITS * ROUNDS_ON_A_THREAD, &mut || side_by_side(each, each));
}

fn pass_objects<P: Counts>(path: &P, timer: Timer) {
    const OBJECTS: usize = UNITS * ROUNDS_ON_A_THREAD;
    timer(OBJECTS, &mut || {
        let (sender, batches) = mpsc::sync_channel::<Vec<P::Object>>(2);
        let produce = move || {
            for _ in 0..ROUNDS_ON_A_THREAD {
                let batch = (0..UNITS).map(|_| path.create()).collect();
                sender.send(batch).unwrap();
            }
        };
        let consume = || {
            for object in batches.into_iter().flatten() {
                path.release(black_box(path.retain(&object)));
                path.release(object);
            }
        };
        side_by_side(produce, || deallocating(OBJECTS, consume));
    });
}

//! What the unit tests share, and the tests of what crosses modules: memory, exit and `fork`.
#![expect(clippy::undocumented_unsafe_blocks, reason = "each test is balanced ARC code")]

use crate::id::stripe;
use crate::object::Object;
use crate::raw::{self, Id, memory_statistics};
use crate::{
    Strong, Weak, association_table, block_memory, heap, monitor, owner, platform, slot_lock,
    weak_table,
};
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null_mut;
use std::sync::{Barrier, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

/// Every test that uses the process's numbers or slabs holds this until it has given them up.
/// So does one that forks, since a fork pauses every owner.
pub(crate) fn turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn on_new_thread<R: Send>(body: impl FnOnce() -> R + Send) -> R {
    thread::scope(|scope| scope.spawn(body).join().unwrap())
}

/// Runs a test with the runtime to itself, and checks that it strands nothing.
pub(crate) fn alone(test: impl FnOnce() + Send) {
    let _turn = turn();
    let held = || (memory_statistics().taken, raw::weak_entry_count());
    let before = held();
    on_new_thread(test);
    assert_eq!(held(), before);
}

/// Runs `body` while another thread holds what `take` gives it.
pub(crate) fn while_held<T>(take: impl FnOnce() -> T + Send, body: impl FnOnce()) {
    struct Meeting<'a>(&'a Barrier);
    impl Drop for Meeting<'_> {
        fn drop(&mut self) {
            self.0.wait();
        }
    }
    let barrier = Barrier::new(2);
    thread::scope(|scope| {
        let holder = scope.spawn(|| {
            let start = Meeting(&barrier);
            let _held = take();
            drop(start);
            barrier.wait();
        });
        barrier.wait();
        let end = Meeting(&barrier);
        body();
        drop(end);
        holder.join().unwrap();
    });
}

/// Gives another thread the chance to do what it must not. No test needs it to take that chance.
pub(crate) fn pause() {
    thread::sleep(Duration::from_millis(10));
}

thread_local! {
    /// The bytes that this thread has had from Rust's allocator, less those that it gave back.
    static ALLOCATED: Cell<isize> = const { Cell::new(0) };
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATED.set(ALLOCATED.get() + layout.size() as isize);
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        ALLOCATED.set(ALLOCATED.get() - layout.size() as isize);
        unsafe { System.dealloc(block, layout) }
    }
}

/// The bytes that `body` leaves allocated.
fn growth(body: impl FnOnce()) -> isize {
    let before = ALLOCATED.get();
    body();
    ALLOCATED.get() - before
}

pub(crate) fn plain() -> Id {
    raw::new_object(None, null_mut())
}

#[test]
fn a_value_lies_in_the_header_a_cell_or_a_box_and_its_storage_is_freed() {
    fn check<T>(value: T, inline: bool, boxed: isize) {
        let mut object = None;
        assert_eq!(growth(|| object = Some(Strong::new(value))), boxed);
        let held = object.as_ref().unwrap();
        let distance = (&raw const **held).addr() ^ Strong::as_id(held).addr();
        assert_eq!(distance < platform::CELL_SIZE, inline);
        assert_eq!(growth(|| drop(object)), -boxed);
    }
    alone(|| {
        drop(Strong::downgrade(&Strong::new(())));
        check([0u8; 8], true, 0);
        check(0u64, true, 0);
        check([0u8; 9], false, 0);
        check([0u8; 32], false, 0);
        check([0u8; 33], false, 33);
    });
}

#[test]
fn a_dropped_weak_variable_frees_its_cell_and_its_entry() {
    alone(|| {
        let object = Strong::new(());
        drop((Strong::downgrade(&object), Weak::<()>::new()));
        assert_eq!(unsafe { raw::weak_entry(Strong::as_id(&object)) }, None);
    });
}

#[test]
fn the_tables_count_each_object_until_its_last_referrer_or_its_death() {
    alone(|| {
        let objects = [1, 5, 1, 5].map(|referrers| (Strong::new(()), referrers));
        let held = objects.map(|(object, n)| (vec![Strong::downgrade(&object); n], object));
        let mut kept = Vec::new();
        for (index, (variables, object)) in held.into_iter().enumerate() {
            assert_eq!(raw::weak_entry_count(), 4 - index);
            kept.push((index < 2).then_some(object).ok_or(variables));
        }
        assert_eq!(raw::weak_entry_count(), 0);
    });
}

#[test]
fn a_spilled_entry_shrinks_as_its_referrers_go_and_hashes_none_that_go_newest_first() {
    for newest_first in [true, false] {
        alone(|| unsafe {
            let (object, mut variables) = (plain(), vec![null_mut(); 800]);
            drop(vec![Strong::downgrade(&Strong::new(())); 2]);
            let mut order = Vec::from_iter(variables.iter_mut().map(std::ptr::from_mut));
            order.iter().for_each(|&variable| _ = raw::init_weak(variable, object));
            let (full, allocations) = (ALLOCATED.get(), ALLOCATIONS.get());
            if newest_first {
                order.reverse();
            }
            order[..400].iter().for_each(|&variable| raw::destroy_weak(variable));
            assert_eq!(ALLOCATIONS.get() == allocations, newest_first);
            order[400..795].iter().for_each(|&variable| raw::destroy_weak(variable));
            let nearly_empty = ALLOCATED.get();
            order[795..].iter().for_each(|&variable| raw::destroy_weak(variable));
            let empty = ALLOCATED.get();
            assert!(nearly_empty - empty < (full - empty) / 4);
            assert_eq!(raw::weak_entry(object), None);
            raw::release(object);
        });
    }
}

#[test]
fn exit_frees_the_records_of_run_loops_and_ends_them() {
    use crate::run_loop::{OutOfTurn, RunLoopPool};
    alone(|| {
        let pool = RunLoopPool::enter();
        crate::thread::exit();
        assert_eq!(pool.exit(), Err(OutOfTurn::Ended));
        assert_eq!(unsafe { raw::run_loop_exit() }, Err(raw::BadPop::NoRunLoop));
        assert!(growth(crate::thread::exit) < 0);
    });
}

#[test]
fn a_thread_that_starts_again_keeps_its_number_and_refuses_its_old_tokens() {
    alone(|| {
        let old = raw::push();
        crate::thread::exit();
        raw::push();
        assert_eq!(unsafe { raw::pop(old) }, Err(raw::BadPop::SlotReused));
    });
}

/// Runs `body` in the child of a fork, and gives the child's wait status.
fn in_child(body: impl FnOnce()) -> i32 {
    let mut status = -1;
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(10);
            libc::_exit(catch_unwind(AssertUnwindSafe(body)).is_err().into());
        }
        libc::waitpid(child, &mut status, 0);
    }
    status
}

pub(crate) fn finishes_in_child(body: impl FnOnce()) -> bool {
    in_child(body) == 0
}

pub(crate) fn aborts_in_child(body: impl FnOnce()) -> bool {
    let status = in_child(|| unsafe {
        libc::setrlimit(libc::RLIMIT_CORE, &std::mem::zeroed());
        libc::close(libc::STDERR_FILENO);
        body();
    });
    libc::WTERMSIG(status) == libc::SIGABRT
}

#[test]
fn only_an_untraced_object_merges_its_releases() {
    alone(|| unsafe {
        for (id, merges) in [(plain(), true), (raw::new_traced(None, None, null_mut()), false)] {
            assert_eq!(Object::from_id_unchecked(id).merges_releases(), merges);
            raw::release(id);
        }
    });
}

#[test]
fn a_store_to_an_unregistered_variable_aborts_however_many_others_are_registered() {
    for (registered, shared) in (0..6).flat_map(|count| [(count, false), (count, true)]) {
        alone(|| unsafe {
            let object = Strong::new(());
            let _variables = Vec::from_iter((0..registered).map(|_| Strong::downgrade(&object)));
            if shared {
                share(Strong::as_id(&object));
            }
            assert!(aborts_in_child(|| raw::destroy_weak(&mut Strong::as_id(&object))));
        });
    }
}

#[test]
fn a_fork_waits_for_each_lock_and_leaves_it_free_on_both_sides() {
    fn check<T>(lock: fn() -> T) {
        let taken = Barrier::new(2);
        thread::scope(|scope| {
            scope.spawn(|| {
                let _guard = lock();
                taken.wait();
                pause();
            });
            taken.wait();
            assert!(finishes_in_child(|| drop(lock())));
        });
        drop(lock());
    }
    alone(|| {
        crate::fork::register_handlers();
        check(owner::pause_all);
        check(weak_table::lock_all);
        check(heap::lock_all);
        check(association_table::lock_all);
        check(slot_lock::lock_all);
        check(monitor::lock_all);
        check(block_memory::lock_all);
    });
}

#[test]
fn the_child_of_a_fork_keeps_its_own_monitors_and_finds_the_others_free() {
    struct Entered;
    impl Drop for Entered {
        fn drop(&mut self) {
            monitor::exit(raw::tagged(1));
        }
    }
    let enter = || {
        monitor::enter(raw::tagged(1));
        Entered
    };
    alone(|| unsafe {
        raw::sync_enter(raw::tagged(2));
        while_held(enter, || {
            assert!(finishes_in_child(|| {
                raw::sync_enter(raw::tagged(1));
                assert_eq!([1, 2].map(|number| raw::sync_exit(raw::tagged(number))), [0, 0]);
            }));
        });
        assert_eq!(raw::sync_exit(raw::tagged(2)), 0);
    });
}

#[test]
fn a_monitor_leaves_nothing_allocated_once_it_is_free() {
    alone(|| unsafe {
        let enter_and_exit = || {
            (0..1000).for_each(|number| _ = raw::sync_enter(raw::tagged(number)));
            (0..1000).for_each(|number| _ = raw::sync_exit(raw::tagged(number)));
        };
        assert_eq!(growth(enter_and_exit), 0);
    });
}

#[test]
fn associations_leave_nothing_allocated_however_they_go() {
    let key = std::ptr::without_provenance;
    let set_all = |owner, value| {
        (0..100).for_each(|number| unsafe { raw::set_associated(owner, key(number), value, 1) });
    };
    alone(|| unsafe {
        let owner = plain();
        let ways: [&dyn Fn(); 3] =
            [&|| set_all(owner, null_mut()), &|| raw::remove_associated(owner), &|| {
                raw::release(owner)
            }];
        for take_out in ways {
            let taken = growth(|| set_all(owner, raw::tagged(1)));
            assert!(taken > 0);
            assert_eq!(growth(take_out), -taken);
        }
    });
}

/// A heap block of this many words, with no helpers.
fn heap_block(words: usize) -> Id {
    let descriptor = [0, words * size_of::<usize>()];
    let mut literal = [0; 64];
    literal[0] = (&raw const ALLOCATOR).addr();
    literal[3] = descriptor.as_ptr().expose_provenance();
    unsafe { raw::retain_block(literal.as_mut_ptr().cast()) }
}

#[test]
fn a_heap_block_is_freed_unless_a_weak_load_may_still_read_it_and_is_then_reused() {
    alone(|| unsafe {
        raw::release(plain());
        assert_eq!(growth(|| raw::release(heap_block(40))), 0);

        let (block, mut weak) = (heap_block(40), null_mut());
        raw::init_weak(&mut weak, block);
        let is_retired = growth(|| raw::release(block)) == 0;
        assert_eq!(is_retired, platform::HAS_SEQUENCES);
        for _ in 0..if is_retired { 2 } else { 0 } {
            let state = crate::state::StateWord::of(block).load();
            assert!(state.is_dying() && !state.is_weakly_held());
            let [smaller, same] = [heap_block(20), heap_block(50)];
            assert!(smaller != block && same == block);
            while_held(block_memory::lock_all, || {
                [smaller, same].into_iter().for_each(|it| raw::release(it))
            });
        }
    });
}

#[test]
fn only_an_object_that_has_had_associations_looks_for_them_at_its_teardown() {
    alone(|| {
        let object = Strong::new(());
        let weak = Strong::downgrade(&object);
        while_held(association_table::lock_all, || drop(object));
        assert!(weak.load().is_none());
    });
}

#[test]
fn a_last_release_does_not_wait_for_the_heap() {
    alone(|| {
        let objects = Vec::from_iter((0..10_000).map(|_| Strong::new(())));
        let before = raw::memory_in_use();
        while_held(heap::lock_all, || drop(objects));
        assert_eq!(before - raw::memory_in_use(), 10_000 * platform::CELL_SIZE);
    });
}

#[test]
fn no_two_of_512_neighbours_share_a_stripe_nor_do_the_first_objects_of_512_slabs() {
    for step in [platform::CELL_SIZE, platform::CELL_SLAB_SIZE] {
        let at = |n| stripe(std::ptr::without_provenance_mut(0x7F00_0045_0020 + n * step));
        assert_eq!(std::collections::BTreeSet::from_iter((0..512).map(at)).len(), 512);
    }
}

#[test]
fn a_lock_keeps_a_second_thread_out_until_it_is_dropped() {
    let lock = crate::lock::Lock::new(0);
    thread::scope(|scope| {
        let mut guard = lock.lock();
        scope.spawn(|| *lock.lock() *= 2);
        pause();
        *guard += 1;
    });
    assert_eq!(*lock.lock(), 2);
}

/// Takes an object from its owner, who then resumes.
pub(crate) fn share(id: Id) {
    let address = id.expose_provenance();
    on_new_thread(|| unsafe { raw::release(raw::retain(address as Id)) });
    owner::resume();
}

#[test]
fn a_store_moves_a_variable_between_objects_in_either_order_owned_or_shared() {
    alone(|| unsafe {
        let (first, second, mut variable) = (plain(), plain(), null_mut());
        for shared in [None, Some(first), Some(second)] {
            shared.into_iter().for_each(share);
            for (new, old) in [(first, second), (second, first)] {
                assert_eq!(raw::store_weak(&mut variable, new), new);
                assert_eq!((variable, raw::weak_entry(old)), (new, None));
                assert_eq!(raw::weak_entry(new).unwrap().referrers, 1);
            }
        }
        [first, second].into_iter().for_each(|object| raw::release(object));
        assert!(variable.is_null());
    });
}

#[test]
fn a_count_of_zero_is_dying_before_its_dealloc_begins() {
    alone(|| unsafe {
        for shared in [false, true] {
            let (id, mut source, mut copy) = (plain(), null_mut(), raw::tagged(1));
            raw::init_weak(&mut source, id);
            if shared {
                share(id);
            }
            let object = Object::from_id_unchecked(id);
            assert!(object.release_or(1, |_| true));
            assert!(raw::load_weak_retained(&mut source).is_null());
            raw::copy_weak(&mut copy, &mut source);
            assert_eq!((copy, raw::retain_count(id)), (null_mut(), 0));
            object.dealloc();
        }
    });
}

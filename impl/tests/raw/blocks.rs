//! Blocks, and the `__block` variables that they share.

use crate::literal::{BLOCK, BYREF, BYREF_CALLER, Byref, GLOBAL, Literal, OBJECT, WEAK};
use crate::literal::{IS_GLOBAL, IS_NOESCAPE, block_owning, field_of};
use crate::{Deallocs, SITE, Sent, in_pool, on_new_thread, page_fill, plain, with_dealloc};
use arcspec_runtime::raw::{self, Id, retain_count};
use std::cell::Cell;
use std::ptr::{null, null_mut};
use std::rc::Rc;
use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;

#[test]
fn each_copy_of_a_stack_block_owns_its_captures_and_a_heap_block_is_only_retained() {
    let object = plain();
    let literal = Literal::capturing(object, OBJECT);
    let [first, second] = [literal.copy(), literal.copy()];
    unsafe {
        assert!(first != literal.id() && first != second && field_of(first) == object);
        assert_eq!((*first.cast::<Literal>()).flags, literal.flags);
        assert_eq!(raw::retain_block(first), first);
        assert_eq!([first, second, object].map(|id| retain_count(id)), [2, 1, 3]);
        for (block, left) in [(first, 3), (first, 2), (second, 1)] {
            raw::release(block);
            assert_eq!(retain_count(object), left);
        }
        raw::release(object);
    }
}

#[test]
fn copying_anything_but_a_stack_block_gives_it_back() {
    let object = plain();
    unsafe {
        for id in [null_mut(), raw::tagged(1), GLOBAL.id(), object] {
            assert_eq!(raw::retain_block(id), id);
        }
        assert_eq!(retain_count(object), 2);
        (0..2).for_each(|_| raw::release(object));
    }
}

/// Uses a literal in every way that would change an object.
fn check_is_left_alone(literal: &Literal) {
    let (id, isa, other) = (literal.id(), literal.isa, plain());
    let [mut first, mut second, mut third] = [null_mut(); 3];
    in_pool(|| unsafe {
        raw::autorelease(other);
        let before = page_fill();
        assert_eq!([raw::retain(id), raw::autorelease(id), raw::retain_autorelease(id)], [id; 3]);
        assert_eq!(raw::claim_at(raw::autorelease_return_to(id, SITE), SITE), id);
        assert_eq!(raw::retain_autorelease_return_to(id, SITE), id);
        (0..3).for_each(|_| raw::release(id));

        assert_eq!(raw::init_weak(&mut first, id), id);
        raw::copy_weak(&mut second, &mut first);
        raw::move_weak(&mut third, &mut second);
        for (value, referrers) in [(other, Some(1)), (id, None)] {
            raw::store_weak(&mut first, value);
            assert_eq!(raw::weak_entry(other).map(|entry| entry.referrers), referrers);
        }
        assert_eq!([raw::load_weak(&mut first), raw::load_weak(&mut third)], [id; 2]);
        assert_eq!((raw::weak_entry(id), raw::is_biased(id)), (None, false));
        raw::destroy_weak(&mut first);
        raw::destroy_weak(&mut third);

        raw::set_associated(id, null(), other, 1);
        assert_eq!(raw::get_associated(id, null()), other);
        raw::remove_associated(id);
        assert_eq!((retain_count(id), page_fill()), (usize::MAX, before));
    });
    assert_eq!(unsafe { (&raw const literal.isa).read_volatile() }, isa);
}

#[test]
fn a_global_block_in_read_only_memory_is_left_alone() {
    check_is_left_alone(&GLOBAL);
}

#[test]
fn a_literal_is_left_alone_whatever_flags_and_number_its_isa_resembles() {
    on_new_thread(|| {
        for low_bits in (0..200).flat_map(|number| [number, 0xF_0000 | number]) {
            let mut literal = Literal::capturing(null_mut(), OBJECT);
            literal.isa = std::ptr::without_provenance(1 << 40 | low_bits);
            check_is_left_alone(&literal);
            literal.flags = IS_GLOBAL;
            check_is_left_alone(&literal);
        }
    });
}

#[test]
fn a_weak_variable_never_reads_a_stack_block_that_has_gone() {
    for flags in [0, IS_GLOBAL | IS_NOESCAPE] {
        let mut storage = Literal::capturing(null_mut(), OBJECT);
        storage.flags = flags;
        let (literal, object) = (&raw mut storage, plain());
        let [mut first, mut second, mut third, mut fourth] = [null_mut(); 4];
        unsafe {
            assert_eq!(raw::init_weak(&mut first, literal.cast()), literal.cast());
            assert_eq!(raw::store_weak(&mut second, literal.cast()), literal.cast());
            // A later frame has the memory.
            (*literal).isa = null();
            raw::copy_weak(&mut third, &mut first);
            raw::move_weak(&mut fourth, &mut third);
            assert_eq!(raw::load_weak_retained(&mut fourth), literal.cast());
            assert_eq!(raw::store_weak(&mut first, object), object);
            raw::destroy_weak(&mut second);
            raw::destroy_weak(&mut fourth);
            raw::release(object);
        }
        assert_eq!([first, second, third, fourth], [null_mut(); 4]);
    }
}

/// Clang emits this for a static weak variable that starts with a block.
#[test]
fn a_weak_variable_may_begin_with_the_address_of_a_global_block() {
    let mut variable = GLOBAL.id();
    unsafe {
        assert_eq!(raw::load_weak_retained(&mut variable), GLOBAL.id());
        raw::destroy_weak(&mut variable);
    }
    assert!(variable.is_null());
}

#[test]
fn a_heap_blocks_count_is_exact_on_any_thread_and_in_a_pool() {
    let deallocs = Deallocs::default();
    let block = Sent(block_owning(deallocs.object(1)));
    let fill_a_pool = || {
        in_pool(|| unsafe {
            (0..200_000).for_each(|_| _ = raw::retain_autorelease(block.get()));
            assert_eq!(retain_count(block.get()), 200_001);
        });
    };
    fill_a_pool();
    on_new_thread(fill_a_pool);
    assert_eq!((unsafe { retain_count(block.get()) }, deallocs.take()), (1, vec![]));
    in_pool(|| _ = unsafe { raw::autorelease(block.get()) });
    assert_eq!(deallocs.take(), [1]);
}

#[test]
fn a_heap_block_is_handed_off() {
    let deallocs = Deallocs::default();
    let block = block_owning(deallocs.object(1));
    in_pool(|| unsafe {
        raw::claim_at(raw::autorelease_return_to(block, SITE), SITE);
        assert_eq!(retain_count(block), 1);
        raw::unsafe_claim_at(raw::autorelease_return_to(block, SITE), SITE);
        assert_eq!(deallocs.take(), [1]);
    });
}

#[test]
fn a_heap_block_is_disposed_of_then_releases_its_values_then_zeroes_weak_variables() {
    let (deallocs, mut variables) = (Deallocs::default(), [Id::default(); 6]);
    let (weak, log) = (variables.as_mut_ptr(), deallocs.clone());
    let block = block_owning(with_dealloc(move |_| unsafe {
        let (block, mut late) = (*weak, null_mut());
        assert!(!block.is_null() && raw::load_weak(weak).is_null());
        assert_eq!((retain_count(block), raw::init_weak(&mut late, block)), (0, null_mut()));
        raw::release(raw::retain_block(block));
        raw::release(log.object(1));
    }));
    unsafe {
        let value = deallocs.object(2);
        raw::set_associated(block, null(), value, 1);
        raw::release(value);
        (0..6).for_each(|index| _ = raw::init_weak(weak.add(index), block));
        assert_eq!(raw::weak_entry(block).unwrap().referrers, 6);
        in_pool(|| assert_eq!(raw::load_weak(weak), block));
        raw::release(block);
    }
    assert_eq!((deallocs.take(), variables), (vec![1, 2], [null_mut(); 6]));
}

#[test]
fn a_weak_load_against_a_heap_blocks_last_release_gives_a_live_block_or_null() {
    let (mut storage, done) = (null_mut::<()>(), AtomicBool::new(false));
    let weak = Sent((&raw mut storage).cast());
    thread::scope(|scope| unsafe {
        scope.spawn(|| {
            // Only a thread that has made an object looks at a state without the lock.
            raw::release(plain());
            while !done.load(Relaxed) {
                let block = raw::load_weak_retained(weak.get().cast());
                assert!(block.is_null() || retain_count(field_of(block)) == 1);
                raw::release(block);
            }
        });
        for _ in 0..50_000 {
            raw::release(raw::store_weak(weak.get().cast(), block_owning(plain())));
        }
        done.store(true, Relaxed);
    });
    assert!(storage.is_null());
}

#[test]
fn only_copy_policies_and_copying_setters_copy_a_stack_block() {
    let (object, owner, mut slot) = (plain(), plain(), null_mut());
    let literal = Literal::capturing(object, OBJECT);
    let check = |stored: Id, copies: bool| {
        assert_eq!((stored != literal.id(), field_of(stored)), (copies, object));
        assert_eq!(unsafe { retain_count(object) }, 1 + usize::from(copies));
    };
    unsafe {
        for (policy, copies) in [(3, true), (0, false), (1, false), (0o1403, true), (0o1401, false)]
        {
            raw::set_associated(owner, null(), literal.id(), policy);
            in_pool(|| check(raw::get_associated(owner, null()), copies));
        }
        for (atomic, copy) in [(false, true), (false, false), (true, true), (true, false)] {
            raw::set_property(&mut slot, literal.id(), atomic, copy);
            check(slot, copy);
        }
        raw::release(owner);
        raw::release(object);
    }
}

#[test]
fn a_captured_stack_block_is_copied_with_its_holder() {
    let object = plain();
    let inner = Literal::capturing(object, OBJECT);
    let outer = Literal::capturing(inner.id(), BLOCK).copy();
    unsafe {
        assert_eq!([field_of(outer), object].map(|id| retain_count(id)), [1, 2]);
        raw::release(outer);
        assert_eq!(retain_count(object), 1);
        raw::release(object);
    }
}

#[test]
fn a_weak_field_or_one_of_a_block_variable_owns_nothing() {
    let (object, literal) = (plain(), Literal::capturing(null_mut(), OBJECT));
    for (value, kind) in [(object, OBJECT), (literal.id(), BLOCK)] {
        for marks in [WEAK, BYREF_CALLER, WEAK | BYREF_CALLER] {
            let mut field = null_mut();
            unsafe {
                raw::block_object_assign(&mut field, value, kind | marks);
                assert_eq!((field, retain_count(object)), (value, 1));
                raw::block_object_dispose(field, kind | marks);
                assert_eq!(retain_count(object), 1);
            }
        }
    }
    unsafe { raw::release(object) };
}

#[test]
fn a_block_variable_moves_once_is_shared_and_goes_with_its_last_block() {
    for kind in [BYREF, BYREF | WEAK, BYREF | BYREF_CALLER] {
        let deallocs = Deallocs::default();
        let value = deallocs.object(1);
        let blocks = Byref::with(value, drop, |variable| {
            let literal = Literal::capturing(variable.cast(), kind);
            let (first, second) = (literal.copy(), literal.copy());
            let blocks = [first, second, Literal::capturing(field_of(first), kind).copy()];
            let on_heap = unsafe { (*variable).forwarding };
            assert_eq!(blocks.map(field_of), [on_heap.cast(); 3]);
            assert_eq!(unsafe { ((*on_heap).forwarding, (*on_heap).value) }, (on_heap, value));
            assert_ne!(on_heap, variable);
            blocks
        });
        for block in blocks {
            assert_eq!(deallocs.take(), []);
            unsafe { raw::release(block) };
        }
        assert_eq!(deallocs.take(), [1]);
    }
}

#[test]
fn a_block_variable_lasts_as_long_as_its_scope_whether_or_not_it_has_moved() {
    for copies in 0..3 {
        let gone = Rc::new(Cell::new(false));
        let flag = gone.clone();
        Byref::with(with_dealloc(move |_| flag.set(true)), drop, |variable| {
            let literal = Literal::capturing(variable.cast(), BYREF);
            (0..copies).for_each(|_| unsafe { raw::release(literal.copy()) });
            assert!(!gone.get());
        });
        assert!(gone.get());
    }
}

#[test]
fn a_block_variables_helper_may_copy_a_block_that_captures_it() {
    let copy_again = |variable: Id| unsafe {
        let block = Literal::capturing(variable, BYREF).copy();
        assert_eq!(field_of(block), (*variable.cast::<Byref>()).forwarding.cast());
        raw::release(block);
    };
    let deallocs = Deallocs::default();
    let block = Byref::with(deallocs.object(1), copy_again, |variable| {
        Literal::capturing(variable.cast(), BYREF).copy()
    });
    assert_eq!(deallocs.take(), []);
    unsafe { raw::release(block) };
    assert_eq!(deallocs.take(), [1]);
}

#[test]
fn two_threads_that_copy_at_once_move_a_block_variable_once_and_see_it_whole() {
    static MOVES: AtomicUsize = AtomicUsize::new(0);
    let dawdle = |_| {
        MOVES.fetch_add(1, Relaxed);
        thread::yield_now();
    };
    for round in 1..=200 {
        Byref::with(raw::tagged(1), dawdle, |variable| {
            let (literal, start) = (Literal::capturing(variable.cast(), BYREF), Barrier::new(2));
            let copy = || unsafe {
                start.wait();
                let block = literal.copy();
                let place = field_of(block);
                assert_eq!((*place.cast::<Byref>()).value, raw::tagged(1));
                raw::release(block);
                place.addr()
            };
            thread::scope(|scope| {
                let other = scope.spawn(copy);
                assert_eq!(copy(), other.join().unwrap());
            });
        });
        assert_eq!(MOVES.load(Relaxed), round);
    }
}

//! Tests that need an owner check nothing where no thread can be one, and the first test holds
//! that to the systems that lack what it takes.
#![expect(clippy::undocumented_unsafe_blocks, reason = "each test is balanced ARC code")]

use super::*;
use crate::raw::{self, is_biased};
use crate::tests::{alone, finishes_in_child, on_new_thread, plain, while_held};
use crate::{Strong, Weak};
use std::sync::Barrier;
use std::thread;

type Shared = Strong<()>;

fn is_owned(object: &Shared) -> bool {
    unsafe { is_biased(Strong::as_id(object)) }
}

fn number() -> usize {
    Ownership::current().number.get()
}

/// Runs a test on a thread that owns the object, if threads can.
fn as_owner(test: impl FnOnce(Shared) + Send) {
    alone(|| {
        let object = Strong::new(());
        if platform::has_restart_fence() {
            test(object);
        }
    });
}

#[test]
fn a_new_object_is_its_makers_exactly_if_the_system_has_sequences_and_their_fence() {
    #[cfg(all(target_os = "linux", target_env = "gnu", target_arch = "x86_64"))]
    let expected = unsafe {
        let size = libc::dlsym(libc::RTLD_DEFAULT, c"__rseq_size".as_ptr()).cast::<u32>();
        let commands = libc::syscall(libc::SYS_membarrier, 0, 0, 0).max(0);
        size.as_ref().is_some_and(|&size| size > 0) && commands & 1 << 7 != 0
    };
    #[cfg(not(all(target_os = "linux", target_env = "gnu", target_arch = "x86_64")))]
    let expected = false;
    alone(|| {
        let object = Strong::new(());
        assert_eq!(is_owned(&object), expected);
        assert!(!on_new_thread(|| is_owned(&object)));
        assert!(!unsafe { is_biased(raw::tagged(1)) });
    });
}

#[test]
fn another_threads_call_shares_one_object_for_good_and_pauses_the_owner_for_a_while() {
    let calls: [fn(&Shared, &Weak<()>); 3] =
        [|object, _| drop(object.clone()), |_, weak| drop(weak.load()), |_, weak| weak.store(None)];
    for call in calls {
        as_owner(|private| {
            let given = Strong::new(());
            let weak = Strong::downgrade(&given);
            on_new_thread(|| call(&given, &weak));
            let made_in_the_pause = Strong::new(());
            let pairs = (1..=CALLS_PER_RESUME).find(|_| is_owned(&private.clone()));
            assert_eq!(pairs, Some(CALLS_PER_RESUME / 2 + 1));
            assert!(!is_owned(&given) && !is_owned(&made_in_the_pause));
            assert!(is_owned(&Strong::new(())));
            assert_eq!((Strong::count(&private), Strong::count(&given)), (1, 1));
        });
    }
}

#[test]
fn no_change_is_lost_when_an_object_is_taken_from_a_busy_owner() {
    alone(|| {
        for _ in 0..300 {
            resume();
            let object = Strong::new(());
            let weak = Strong::downgrade(&object);
            thread::scope(|scope| {
                let rival = scope.spawn(|| (object.clone(), weak.clone()));
                while !rival.is_finished() {
                    drop((object.clone(), weak.load(), weak.clone()));
                }
                let _kept = rival.join().unwrap();
                let entry = unsafe { raw::weak_entry(Strong::as_id(&object)) }.unwrap();
                assert_eq!((Strong::count(&object), entry.referrers), (2, 2));
            });
        }
    });
}

#[test]
fn an_owner_cannot_resume_until_every_pause_has_ended() {
    as_owner(|object| {
        for pause in [pause(number()), pause(number())] {
            resume();
            assert!(!is_owned(&object));
            drop(pause);
        }
        resume();
        assert!(is_owned(&object));
    });
}

#[test]
fn a_thread_inherits_the_number_and_the_objects_of_one_that_has_gone() {
    as_owner(|_| {
        let (left, first) = on_new_thread(|| (Strong::new(()), number()));
        assert_eq!(RECORDS[first].permit.load(Relaxed), NOBODY);
        on_new_thread(|| {
            drop(Strong::new(()));
            assert!(number() == first && is_owned(&left));
        });
    });
}

#[test]
fn a_thread_that_finds_no_number_left_makes_shared_objects() {
    as_owner(|_| {
        let full = Numbers { highest: OWNERS - 1, idle: Vec::new() };
        let real = std::mem::replace(&mut *NUMBERS[0].lock(), full);
        let owned = on_new_thread(|| is_owned(&Strong::new(())));
        *NUMBERS[0].lock() = real;
        assert!(!owned);
    });
}

#[test]
fn an_owners_hold_keeps_out_weak_calls_on_that_object_and_nothing_else() {
    as_owner(|held| {
        let neighbour = Strong::new(());
        let weak = [&held, &neighbour].map(Strong::downgrade);
        let (others_done, weak_done) = (Barrier::new(2), AtomicUsize::new(0));
        let hold = Owner::current().unwrap().hold_as(number(), [Strong::as_id(&held)]).unwrap();
        thread::scope(|scope| {
            let rival = scope.spawn(|| {
                drop((held.clone(), weak[1].load()));
                others_done.wait();
                weak[0].store(None);
                weak_done.store(1, Relaxed);
            });
            others_done.wait();
            crate::tests::pause();
            let early = weak_done.load(Relaxed);
            drop(hold);
            rival.join().unwrap();
            assert_eq!(early, 0);
        });
        assert_eq!(Strong::count(&held), 1);
    });
}

#[test]
fn an_owner_takes_no_lock_for_its_own_objects() {
    as_owner(|object| {
        drop([(); 2].map(|()| Strong::downgrade(&object)));
        let every_lock = || (NUMBERS[0].lock(), crate::weak_table::lock_all());
        while_held(every_lock, || {
            let (other, weak) = (Strong::new(()), Strong::downgrade(&object));
            let copies = vec![weak.clone(); 6];
            weak.store(Some(&other));
            assert!(weak.load().is_some());
            drop(object);
            assert!(copies.iter().all(|copy| copy.load().is_none()));
        });
    });
}

#[test]
fn the_child_of_a_fork_has_no_other_owner_and_no_pause() {
    as_owner(|object| {
        let ours = number();
        let own_and_pause = || (Strong::new(()), pause(ours));
        while_held(own_and_pause, || {
            assert!(finishes_in_child(|| {
                let numbers = NUMBERS[0].lock();
                assert_eq!(numbers.idle.len(), numbers.highest - 1);
                assert!(is_owned(&object));
            }));
        });
    });
}

#[test]
fn a_fork_waits_for_an_owners_hold() {
    as_owner(|_| {
        let (begun, ended) = (Barrier::new(2), AtomicUsize::new(0));
        thread::scope(|scope| {
            let holder = scope.spawn(|| {
                let object = plain();
                let hold = Owner::current().unwrap().hold_as(number(), [object]).unwrap();
                begun.wait();
                crate::tests::pause();
                ended.store(1, Relaxed);
                drop(hold);
                unsafe { raw::release(object) };
            });
            begun.wait();
            assert!(finishes_in_child(|| assert_eq!(ended.load(Relaxed), 1)));
            holder.join().unwrap();
        });
    });
}

/// qemu's user mode, which runs the other targets' tests, has no seccomp.
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
#[test]
fn once_a_sandbox_refuses_the_fence_a_pause_waits_for_the_store_and_nobody_resumes() {
    fn refuse_membarrier() {
        use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET};
        let step = |code, k, jf| libc::sock_filter { code: code as u16, jt: 0, jf, k };
        let mut steps = [
            step(BPF_LD | BPF_ABS, 0, 0),
            step(BPF_JMP | BPF_JEQ, libc::SYS_membarrier as u32, 1),
            step(BPF_RET, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32, 0),
            step(BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
        ];
        let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
        unsafe {
            assert_eq!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
            assert_eq!(libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &program), 0);
        }
    }
    as_owner(|object| {
        assert!(finishes_in_child(|| {
            refuse_membarrier();
            let storing = &RECORDS[number()].storing;
            storing.store(1, Relaxed);
            thread::scope(|scope| {
                let rival = scope.spawn(|| object.clone());
                crate::tests::pause();
                let early = Strong::count(&object);
                storing.store(0, Relaxed);
                let _clone = rival.join().unwrap();
                assert_eq!((early, Strong::count(&object)), (1, 2));
            });
            resume();
            assert!(!is_owned(&Strong::new(())) && !on_new_thread(|| is_owned(&Strong::new(()))));
        }));
    });
}

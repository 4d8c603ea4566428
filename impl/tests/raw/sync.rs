//! The locks of `@synchronized`.

use crate::{Sent, on_new_thread, plain, with_dealloc};
use arcspec_runtime::raw::{self, Id, sync_enter, sync_exit};
use std::os::unix::thread::JoinHandleExt;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

fn check_recursion(object: Id) {
    let sent = Sent(object);
    unsafe {
        let count = raw::retain_count(object);
        assert_eq!([sync_exit(object), sync_enter(object), sync_enter(object)], [-1, 0, 0]);
        assert_eq!(on_new_thread(|| sync_exit(sent.get())), -1);
        assert_eq!(raw::retain_count(object), count);
        assert_eq!([sync_exit(object), sync_exit(object), sync_exit(object)], [0, 0, -1]);
    }
}

#[test]
fn a_live_dying_or_tagged_object_has_a_recursive_lock_that_only_its_holder_may_exit() {
    let object = with_dealloc(check_recursion);
    check_recursion(object);
    unsafe { raw::release(object) };
    check_recursion(raw::tagged(7));
}

#[test]
fn null_has_no_lock() {
    unsafe {
        assert_eq!(sync_enter(null_mut()), 0);
        assert_eq!(on_new_thread(|| [sync_enter(null_mut()), sync_exit(null_mut())]), [0, 0]);
    }
}

#[test]
fn a_held_lock_keeps_no_thread_from_another_objects() {
    let objects = [(); 1000].map(|()| Sent(plain()));
    unsafe {
        sync_enter(objects[0].get());
        on_new_thread(|| objects[1..].iter().for_each(|other| check_recursion(other.get())));
        assert_eq!(sync_exit(objects[0].get()), 0);
        objects.iter().for_each(|object| raw::release(object.get()));
    }
}

#[test]
fn one_thread_at_a_time_holds_a_lock_until_its_outermost_exit() {
    let (object, total) = (Sent(plain()), AtomicUsize::new(0));
    let work = || {
        for _ in 0..200 {
            unsafe {
                sync_enter(object.get());
                let before = total.load(Relaxed);
                sync_enter(object.get());
                sync_exit(object.get());
                thread::yield_now();
                total.store(before + 1, Relaxed);
                sync_exit(object.get());
            }
        }
    };
    thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(work)));
    assert_eq!(total.into_inner(), 800);
    unsafe { raw::release(object.get()) };
}

/// As in `@synchronized (object) { report(errno); }`. The signal makes the wait's system call fail.
#[test]
fn waiting_for_a_lock_keeps_errno() {
    extern "C" fn ignore(_: libc::c_int) {}
    let wait = || unsafe {
        errno::set_errno(errno::Errno(libc::EDOM));
        sync_enter(raw::tagged(8));
        sync_exit(raw::tagged(8));
        errno::errno().0
    };
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = ignore as *const () as usize;
        libc::sigaction(libc::SIGURG, &action, null_mut());
        sync_enter(raw::tagged(8));
        let waiter = thread::spawn(wait);
        for _ in 0..20 {
            thread::sleep(Duration::from_millis(1));
            libc::pthread_kill(waiter.as_pthread_t() as libc::pthread_t, libc::SIGURG);
        }
        sync_exit(raw::tagged(8));
        assert_eq!(waiter.join().unwrap(), libc::EDOM);
    }
}

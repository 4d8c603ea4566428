//! Stepped code gives what the processor does.

use super::{Access, Code, Monitor, Thread, natively};
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::hint::black_box;

#[derive(Default)]
struct Log {
    accesses: RefCell<Vec<Access>>,
    waits: Cell<u32>,
}

impl Monitor for Log {
    fn before_access(&self, access: Access, _: &Thread) -> bool {
        self.accesses.borrow_mut().push(access);
        false
    }

    fn before_callback(&self, _: usize, _: &Thread) -> bool {
        false
    }

    fn wait(&self) -> bool {
        self.waits.set(self.waits.get() + 1);
        true
    }

    fn is_stuck(&self) -> bool {
        false
    }

    fn free(&self, block: Access) {
        // SAFETY: the stepped code has given the block up.
        unsafe { libc::free(std::ptr::with_exposed_provenance_mut(block.address)) };
    }
}

fn stepped<T>(job: impl Fn() -> T) -> (T, Log) {
    let (log, mut result) = (Log::default(), None);
    Thread::new().run(&Code::default(), &log, &mut || result = Some(job()));
    (result.unwrap(), log)
}

#[test]
fn arithmetic_vectors_the_heap_and_the_c_library_work() {
    let job = || {
        let numbers =
            (1..black_box(200_i64)).map(|n| (n * 7919 % 211 - 100, (n as f64).sqrt().sin()));
        let text = format!("{:?}", BTreeMap::from_iter(numbers));
        let mut words = Vec::from_iter(text.split(' ').map(str::to_uppercase));
        words.sort();
        (words.concat(), u128::MAX / black_box(12345))
    };
    assert_eq!(stepped(job).0, job());
}

#[test]
fn it_sees_each_access_but_those_of_native_code() {
    let (seen, unseen) = (Box::new(Cell::new(1)), Box::new(Cell::new(1)));
    let (_, log) = stepped(|| {
        black_box(&*seen).set(2);
        natively(&|| unseen.set(2));
    });
    let writes = |cell: &Cell<i32>| {
        let is_it = |it: &&Access| it.writes && it.address == cell.as_ptr().addr();
        log.accesses.borrow().iter().filter(is_it).count()
    };
    assert_eq!((seen.get(), writes(&seen), unseen.get(), writes(&unseen)), (2, 1, 2, 0));
}

#[test]
fn a_sleep_or_a_yield_lets_others_run_instead() {
    let (_, log) = stepped(|| {
        std::thread::sleep(std::time::Duration::from_secs(3600));
        std::thread::yield_now();
        std::hint::spin_loop();
    });
    assert_eq!(log.waits.get(), 3);
}

#[test]
fn a_panic_comes_out() {
    let panic = std::panic::catch_unwind(|| stepped(|| std::panic::resume_unwind(Box::new(7))));
    assert_eq!(panic.err().unwrap().downcast_ref(), Some(&7));
}

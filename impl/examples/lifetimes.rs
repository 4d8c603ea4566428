//! When a value goes: never, at its release, or at the end of its pool. Nested pools drain from
//! the inside out, and each drains newest first.

use arcspec_runtime::{Strong, autoreleasepool};
use std::sync::Mutex;

static DROPPED: Mutex<Vec<&str>> = Mutex::new(Vec::new());

struct Named(&'static str);

impl Drop for Named {
    fn drop(&mut self) {
        DROPPED.lock().unwrap().push(self.0);
    }
}

fn expect(moment: &str, expected: &[&str]) {
    let dropped = std::mem::take(&mut *DROPPED.lock().unwrap());
    println!("{moment}: dropped {dropped:?}");
    assert_eq!(dropped, expected);
}

fn main() {
    std::mem::forget(Strong::new(Named("forgotten")));
    expect("never released", &[]);

    drop(Strong::new(Named("released")));
    expect("released", &["released"]);

    autoreleasepool(|outer| {
        outer.autorelease(Strong::new(Named("a")));
        autoreleasepool(|inner| {
            inner.autorelease(Strong::new(Named("b")));
            inner.autorelease(Strong::new(Named("c")));
            expect("autoreleased", &[]);
        });
        expect("inner pool ended", &["c", "b"]);
    });
    expect("outer pool ended", &["a"]);
}

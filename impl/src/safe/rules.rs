//! The borrow and `Send` rules. Each program that must not compile has a twin that does, and that
//! differs only in what the rule is about.
//!
//! A borrow cannot be kept after its pool.
//! ```compile_fail,E0521
//! # use arcspec_runtime::{*, run_loop::*};
//! let mut kept = None;
//! autoreleasepool(|pool| kept = Some(pool.autorelease(Strong::new(1))));
//! ```
//! ```
//! # use arcspec_runtime::{*, run_loop::*};
//! let mut kept = None;
//! autoreleasepool(|pool| kept = Some(pool.autorelease(Strong::new(1)).as_strong().clone()));
//! ```
//!
//! Nor can the value's reference be returned from it.
//! ```compile_fail
//! # use arcspec_runtime::{*, run_loop::*};
//! autoreleasepool(|pool| pool.autorelease(Strong::new(1)).into_ref());
//! ```
//! ```
//! # use arcspec_runtime::{*, run_loop::*};
//! autoreleasepool(|pool| *pool.autorelease(Strong::new(1)).into_ref());
//! ```
//!
//! Nor can the pool itself be kept.
//! ```compile_fail,E0521
//! # use arcspec_runtime::{*, run_loop::*};
//! let mut kept = None;
//! Pool::current(|pool| kept = Some(pool));
//! ```
//! ```
//! # use arcspec_runtime::{*, run_loop::*};
//! let mut kept = None;
//! Pool::current(|pool| kept = Some(format!("{pool:?}")));
//! ```
//!
//! A borrow from an inner pool cannot reach the outer one.
//! ```compile_fail,E0521
//! # use arcspec_runtime::{*, run_loop::*};
//! autoreleasepool(|outer| {
//!     let mut kept = None;
//!     autoreleasepool(|inner| kept = Some(inner.autorelease(Strong::new(1))));
//! });
//! ```
//! ```
//! # use arcspec_runtime::{*, run_loop::*};
//! autoreleasepool(|outer| {
//!     let mut kept = None;
//!     autoreleasepool(|inner| kept = Some(outer.autorelease(Strong::new(1))));
//! });
//! ```
//!
//! A return must be claimed within its pool.
//! ```compile_fail,E0521
//! # use arcspec_runtime::{*, run_loop::*};
//! let mut kept = None;
//! autoreleasepool(|pool| kept = Some(pool.returning(Strong::new(1))));
//! ```
//! ```
//! # use arcspec_runtime::{*, run_loop::*};
//! let mut kept = None;
//! autoreleasepool(|pool| kept = Some(pool.returning(Strong::new(1)).claim()));
//! ```
//!
//! A return is claimed once.
//! ```compile_fail,E0382
//! # use arcspec_runtime::{*, run_loop::*};
//! autoreleasepool(|pool| {
//!     let returned = pool.returning(Strong::new(1));
//!     returned.discard();
//!     returned.claim();
//! });
//! ```
//! ```
//! # use arcspec_runtime::{*, run_loop::*};
//! autoreleasepool(|pool| {
//!     let returned = pool.returning(Strong::new(1));
//!     returned.discard();
//!     pool.returning(Strong::new(1)).claim();
//! });
//! ```
//!
//! An out-parameter's value stays in its pool.
//! ```compile_fail,E0521
//! # use arcspec_runtime::{*, run_loop::*};
//! let mut kept = None;
//! autoreleasepool(|pool| kept = Out::<u8>::new(pool).get());
//! ```
//! ```
//! # use arcspec_runtime::{*, run_loop::*};
//! let mut kept = None;
//! autoreleasepool(|pool| kept = Out::<u8>::new(pool).get().map(|value| *value));
//! ```
//!
//! An element's borrow stays in its pool.
//! ```compile_fail,E0521
//! # use arcspec_runtime::{*, run_loop::*};
//! let mut kept = Vec::new();
//! (0..3).for_each_pooled(|pool, n| kept.push(pool.autorelease(Strong::new(n))));
//! ```
//! ```
//! # use arcspec_runtime::{*, run_loop::*};
//! let mut kept = Vec::new();
//! (0..3).for_each_pooled(|pool, n| kept.push(*pool.autorelease(Strong::new(n))));
//! ```
//!
//! A value that borrows from the stack cannot be autoreleased.
//! ```compile_fail,E0597
//! # use arcspec_runtime::{*, run_loop::*};
//! let local = 1;
//! Strong::autorelease(Strong::new(&local));
//! ```
//! ```
//! # use arcspec_runtime::{*, run_loop::*};
//! let local = 1;
//! drop(Strong::new(&local));
//! ```
//!
//! Not through a pool.
//! ```compile_fail,E0597
//! # use arcspec_runtime::{*, run_loop::*};
//! autoreleasepool(|pool| {
//!     let local = 1;
//!     pool.autorelease(Strong::new(&local));
//! });
//! ```
//! ```
//! # use arcspec_runtime::{*, run_loop::*};
//! autoreleasepool(|pool| {
//!     let local = 1;
//!     pool.autorelease(Strong::new(local));
//! });
//! ```
//!
//! Nor by a return.
//! ```compile_fail,E0597
//! # use arcspec_runtime::{*, run_loop::*};
//! autoreleasepool(|pool| {
//!     let local = 1;
//!     pool.returning(Strong::new(&local));
//! });
//! ```
//! ```
//! # use arcspec_runtime::{*, run_loop::*};
//! autoreleasepool(|pool| {
//!     let local = 1;
//!     pool.returning(Strong::new(local));
//! });
//! ```
//!
//! Nor by a weak load.
//! ```compile_fail,E0597
//! # use arcspec_runtime::{*, run_loop::*};
//! autoreleasepool(|pool| {
//!     let local = 1;
//!     let strong = Strong::new(&local);
//!     Strong::downgrade(&strong).load_in(pool);
//! });
//! ```
//! ```
//! # use arcspec_runtime::{*, run_loop::*};
//! autoreleasepool(|pool| {
//!     let local = 1;
//!     let strong = Strong::new(&local);
//!     Strong::downgrade(&strong).load();
//! });
//! ```
//!
//! A strong reference cannot outlive what its value borrows.
//! ```compile_fail,E0597
//! # use arcspec_runtime::{*, run_loop::*};
//! let strong;
//! let local = 1;
//! strong = Strong::new(&local);
//! ```
//! ```
//! # use arcspec_runtime::{*, run_loop::*};
//! let strong;
//! let local = 1;
//! strong = Strong::new(local);
//! ```
//!
//! A weak variable cannot be given a shorter-lived value than its type says.
//! ```compile_fail
//! # use arcspec_runtime::{*, run_loop::*};
//! fn store<'a>(weak: &Weak<&'static u8>, value: &Strong<&'a u8>) {
//!     let weak: &Weak<&'a u8> = weak;
//!     weak.store(Some(value));
//! }
//! ```
//! ```
//! # use arcspec_runtime::{*, run_loop::*};
//! fn store<'a>(weak: &Weak<&'a u8>, value: &Strong<&'a u8>) {
//!     let weak: &Weak<&'a u8> = weak;
//!     weak.store(Some(value));
//! }
//! ```
//!
//! A strong reference is sent only if its value is `Sync`.
//! ```compile_fail,E0277
//! # use arcspec_runtime::{*, run_loop::*};
//! fn check<T: Send>() {}
//! check::<Strong<std::cell::Cell<u8>>>();
//! ```
//! ```
//! # use arcspec_runtime::{*, run_loop::*};
//! fn check<T: Send>() {}
//! check::<Strong<u8>>();
//! ```
//!
//! And only if its value is `Send`.
//! ```compile_fail,E0277
//! # use arcspec_runtime::{*, run_loop::*};
//! fn check<T: Send>() {}
//! check::<Strong<std::sync::MutexGuard<u8>>>();
//! ```
//! ```
//! # use arcspec_runtime::{*, run_loop::*};
//! fn check<T: Send>() {}
//! check::<Strong<u8>>();
//! ```
//!
//! A strong reference is shared only if its value is `Sync`.
//! ```compile_fail,E0277
//! # use arcspec_runtime::{*, run_loop::*};
//! fn check<T: Sync>() {}
//! check::<Strong<std::cell::Cell<u8>>>();
//! ```
//! ```
//! # use arcspec_runtime::{*, run_loop::*};
//! fn check<T: Sync>() {}
//! check::<Strong<u8>>();
//! ```
//!
//! And only if its value is `Send`.
//! ```compile_fail,E0277
//! # use arcspec_runtime::{*, run_loop::*};
//! fn check<T: Sync>() {}
//! check::<Strong<std::sync::MutexGuard<u8>>>();
//! ```
//! ```
//! # use arcspec_runtime::{*, run_loop::*};
//! fn check<T: Sync>() {}
//! check::<Strong<u8>>();
//! ```
//!
//! A weak variable is sent only if its value is `Sync`.
//! ```compile_fail,E0277
//! # use arcspec_runtime::{*, run_loop::*};
//! fn check<T: Send>() {}
//! check::<Weak<std::cell::Cell<u8>>>();
//! ```
//! ```
//! # use arcspec_runtime::{*, run_loop::*};
//! fn check<T: Send>() {}
//! check::<Weak<u8>>();
//! ```
//!
//! And only if its value is `Send`.
//! ```compile_fail,E0277
//! # use arcspec_runtime::{*, run_loop::*};
//! fn check<T: Send>() {}
//! check::<Weak<std::sync::MutexGuard<u8>>>();
//! ```
//! ```
//! # use arcspec_runtime::{*, run_loop::*};
//! fn check<T: Send>() {}
//! check::<Weak<u8>>();
//! ```
//!
//! A weak variable is shared only if its value is `Sync`.
//! ```compile_fail,E0277
//! # use arcspec_runtime::{*, run_loop::*};
//! fn check<T: Sync>() {}
//! check::<Weak<std::cell::Cell<u8>>>();
//! ```
//! ```
//! # use arcspec_runtime::{*, run_loop::*};
//! fn check<T: Sync>() {}
//! check::<Weak<u8>>();
//! ```
//!
//! And only if its value is `Send`.
//! ```compile_fail,E0277
//! # use arcspec_runtime::{*, run_loop::*};
//! fn check<T: Sync>() {}
//! check::<Weak<std::sync::MutexGuard<u8>>>();
//! ```
//! ```
//! # use arcspec_runtime::{*, run_loop::*};
//! fn check<T: Sync>() {}
//! check::<Weak<u8>>();
//! ```
//!
//! A borrow is sent only if its value is `Sync`.
//! ```compile_fail,E0277
//! # use arcspec_runtime::{*, run_loop::*};
//! fn check<T: Send>() {}
//! check::<Autoreleased<std::cell::Cell<u8>>>();
//! ```
//! ```
//! # use arcspec_runtime::{*, run_loop::*};
//! fn check<T: Send>() {}
//! check::<Autoreleased<u8>>();
//! ```
//!
//! And only if its value is `Send`.
//! ```compile_fail,E0277
//! # use arcspec_runtime::{*, run_loop::*};
//! fn check<T: Send>() {}
//! check::<Autoreleased<std::sync::MutexGuard<u8>>>();
//! ```
//! ```
//! # use arcspec_runtime::{*, run_loop::*};
//! fn check<T: Send>() {}
//! check::<Autoreleased<u8>>();
//! ```
//!
//! A borrow is shared only if its value is `Sync`.
//! ```compile_fail,E0277
//! # use arcspec_runtime::{*, run_loop::*};
//! fn check<T: Sync>() {}
//! check::<Autoreleased<std::cell::Cell<u8>>>();
//! ```
//! ```
//! # use arcspec_runtime::{*, run_loop::*};
//! fn check<T: Sync>() {}
//! check::<Autoreleased<u8>>();
//! ```
//!
//! And only if its value is `Send`.
//! ```compile_fail,E0277
//! # use arcspec_runtime::{*, run_loop::*};
//! fn check<T: Sync>() {}
//! check::<Autoreleased<std::sync::MutexGuard<u8>>>();
//! ```
//! ```
//! # use arcspec_runtime::{*, run_loop::*};
//! fn check<T: Sync>() {}
//! check::<Autoreleased<u8>>();
//! ```
//!
//! A pool stays on its thread.
//! ```compile_fail,E0277
//! # use arcspec_runtime::{*, run_loop::*};
//! fn check<T: Send>() {}
//! check::<&Pool>();
//! ```
//! ```
//! # use arcspec_runtime::{*, run_loop::*};
//! fn check<T: Send>() {}
//! check::<&PoolStatistics>();
//! ```
//!
//! So does a return.
//! ```compile_fail,E0277
//! # use arcspec_runtime::{*, run_loop::*};
//! fn check<T: Send>() {}
//! check::<Returned<u8>>();
//! ```
//! ```
//! # use arcspec_runtime::{*, run_loop::*};
//! fn check<T: Send>() {}
//! check::<Autoreleased<u8>>();
//! ```
//!
//! And an out-parameter.
//! ```compile_fail,E0277
//! # use arcspec_runtime::{*, run_loop::*};
//! fn check<T: Send>() {}
//! check::<Out<u8>>();
//! ```
//! ```
//! # use arcspec_runtime::{*, run_loop::*};
//! fn check<T: Send>() {}
//! check::<Option<Autoreleased<u8>>>();
//! ```
//!
//! And a run loop's pool.
//! ```compile_fail,E0277
//! # use arcspec_runtime::{*, run_loop::*};
//! fn check<T: Send>() {}
//! check::<RunLoopPool>();
//! ```
//! ```
//! # use arcspec_runtime::{*, run_loop::*};
//! fn check<T: Send>() {}
//! check::<OutOfTurn>();
//! ```
//!
//! And a run loop.
//! ```compile_fail,E0277
//! # use arcspec_runtime::{*, run_loop::*};
//! fn check<T: Send>() {}
//! check::<RunLoop>();
//! ```
//! ```
//! # use arcspec_runtime::{*, run_loop::*};
//! fn check<T: Send>() {}
//! check::<Handle>();
//! ```
//!
//! A task from another thread must be `Send`.
//! ```compile_fail,E0277
//! # use arcspec_runtime::{*, run_loop::*};
//! let value = std::rc::Rc::new(1);
//! RunLoop::new().handle().post(move |_, _| drop(value));
//! ```
//! ```
//! # use arcspec_runtime::{*, run_loop::*};
//! let value = std::rc::Rc::new(1);
//! RunLoop::new().post(move |_, _| drop(value));
//! ```
//!
//! An unretained reference is not followed in safe code.
//! ```compile_fail,E0133
//! # use arcspec_runtime::{*, run_loop::*};
//! let strong = Strong::new(1);
//! Strong::unretained(&strong).retain();
//! ```
//! ```
//! # use arcspec_runtime::{*, run_loop::*};
//! let strong = Strong::new(1);
//! Strong::unretained(&strong).address();
//! ```

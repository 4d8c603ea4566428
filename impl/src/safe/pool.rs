//! Scoped pools.

use super::nesting::Level;
use super::unwind::PanicMark;
use super::{Autoreleased, Returned, Strong, new_call_site};
use crate::raw::{self, Id, Token};
use std::cell::Cell;
use std::fmt;
use std::mem::{ManuallyDrop, forget};

/// Runs `body` in a new pool, like `@autoreleasepool`. The pool drains, newest first, when `body`
/// returns or unwinds.
///
/// ```
/// use arcspec_runtime::{Strong, autoreleasepool};
///
/// let weak = autoreleasepool(|pool| {
///     let greeting = pool.autorelease(Strong::new(String::from("hello")));
///     assert_eq!(greeting.len(), 5);
///     Strong::downgrade(greeting.as_strong())
/// });
/// assert!(weak.load().is_none());
/// ```
///
/// # Panics
///
/// If a value's `Drop` panics, the rest of the pool still drains, and then the first such panic
/// continues from here.
#[inline]
pub fn autoreleasepool<R>(body: impl FnOnce(&Pool) -> R) -> R {
    let token = raw::push();
    Pool::scope(Some(token), body)
}

/// Proof that a pool of this thread is open, and the way to borrow from it.
///
/// It is only ever lent to a closure, so it cannot be leaked, outlive its pool or leave its thread.
pub struct Pool {
    level: Level,
    /// References that were given to this pool while another was open inside it, oldest first.
    /// On a page they would lie in the inner pool, and go while they are still borrowed.
    #[expect(clippy::box_collection, reason = "one word is quicker to set up")]
    waiting: ManuallyDrop<Cell<Option<Box<Vec<Id>>>>>,
}

impl Pool {
    /// Lends `body` the thread's innermost pool without pushing one. It works anywhere, even in a
    /// `Drop`. With no pool in place, what is autoreleased waits until the thread exits.
    #[inline]
    pub fn current<R>(body: impl FnOnce(&Self) -> R) -> R {
        Self::scope(None, body)
    }

    /// `objc_autorelease`: gives the reference to this pool, and borrows the value from it.
    ///
    /// That holds even while an inner pool is open. The reference then waits aside, and becomes
    /// one of this pool's newest entries when its closure ends.
    #[inline]
    pub fn autorelease<T: 'static>(&self, object: Strong<T>) -> Autoreleased<'_, T> {
        // SAFETY: S1 gives the reference, and S2 holds since this pool has it.
        unsafe { Autoreleased::new(self.keep(object, |id| raw::autorelease(id))) }
    }

    /// `objc_retainAutorelease`: like [`autorelease`](Self::autorelease), with a new reference.
    #[inline]
    pub fn retain<T: 'static>(&self, object: &Strong<T>) -> Autoreleased<'_, T> {
        self.autorelease(object.clone())
    }

    /// `objc_autoreleaseReturnValue`: offers the reference to the caller. If the caller
    /// [claims](Returned::claim) it at once, it never enters the pool.
    #[inline]
    pub fn returning<T: 'static>(&self, object: Strong<T>) -> Returned<'_, T> {
        let site = new_call_site();
        // SAFETY: S1 gives the reference, and S2 holds since the next push puts it in this pool.
        unsafe {
            let id = self.keep(object, |id| raw::autorelease_return_to(id, site));
            Returned::new(Autoreleased::new(id), site)
        }
    }

    /// `add` gives a reference to the innermost pool.
    #[inline(always)]
    fn keep<T: 'static>(&self, object: Strong<T>, add: impl FnOnce(Id) -> Id) -> Id {
        let id = Strong::into_id(object);
        if self.level.is_innermost() {
            add(id);
        } else {
            self.set_aside(id);
        }
        id
    }

    #[cold]
    #[inline(never)]
    fn set_aside(&self, id: Id) {
        let mut waiting = self.waiting.take().unwrap_or_default();
        waiting.push(id);
        self.waiting.set(Some(waiting));
    }

    #[inline(always)]
    fn scope<R>(token: Option<Token>, body: impl FnOnce(&Self) -> R) -> R {
        struct Unwinding<'a>(&'a Pool, Option<Token>);

        impl Drop for Unwinding<'_> {
            #[cold]
            fn drop(&mut self) {
                // SAFETY: S3. The closure has unwound.
                unsafe { self.0.end(self.0.level, self.1) };
            }
        }

        let level = Level::enter();
        let pool = Self { level, waiting: ManuallyDrop::new(Cell::new(None)) };
        let unwinding = Unwinding(&pool, token);
        let result = body(&pool);
        // Not the guard's `drop`, so that this path is inlined and the other is not.
        forget(unwinding);
        // SAFETY: S3. The closure has returned, and its result cannot borrow from the pool.
        unsafe { pool.end(level, token) };
        result
    }

    /// Call it once, when the closure has ended. The pool's own level is passed to spare a load.
    #[inline(always)]
    unsafe fn end(&self, level: Level, token: Option<Token>) {
        let mark = PanicMark::new();
        // SAFETY: S3. Scopes inside this one were calls within its closure.
        unsafe {
            if let Some(waiting) = self.waiting.take() {
                self.autorelease_waiting(*waiting);
            }
            if let Some(token) = token {
                raw::pop_or_abort(token);
            }
            level.leave();
        }
        mark.resume();
    }

    #[cold]
    #[inline(never)]
    unsafe fn autorelease_waiting(&self, waiting: Vec<Id>) {
        // SAFETY: S3 as in `end`, and each of these owns a reference.
        unsafe {
            self.level.end_loops();
            for id in waiting {
                raw::autorelease(id);
            }
        }
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_tuple("Pool").field(&self.level).finish()
    }
}

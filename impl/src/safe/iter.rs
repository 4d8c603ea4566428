//! A pool around each element of an iterator.

use super::{Pool, autoreleasepool};

/// Iteration whose temporaries peak at one element's worth.
///
/// The pool also covers the call of `next`, so it takes what the iterator itself autoreleases.
///
/// ```
/// use arcspec_runtime::{PooledIterator, Strong};
///
/// let digits = (0..1000).map_pooled(|pool, n| pool.autorelease(Strong::new(n.to_string())).len());
/// assert_eq!(digits.sum::<usize>(), 2890);
/// ```
pub trait PooledIterator: Iterator + Sized {
    /// Like [`Iterator::map`]. Each pool has drained by the time that its result is yielded.
    fn map_pooled<R>(
        mut self,
        mut body: impl FnMut(&Pool, Self::Item) -> R,
    ) -> impl Iterator<Item = R> {
        std::iter::from_fn(move || autoreleasepool(|pool| self.next().map(|item| body(pool, item))))
    }

    /// Like [`Iterator::for_each`].
    fn for_each_pooled(self, body: impl FnMut(&Pool, Self::Item)) {
        self.map_pooled(body).for_each(drop);
    }
}

impl<I: Iterator> PooledIterator for I {}

//! The first word of an object: its count, its flags and its owner's number.
//!
//! Each change is a plain store if the calling thread is the running [`Owner`], and otherwise an
//! atomic instruction, made after the object has been taken from its owner (I9).
//!
//! A stack or global block, a *literal*, has the address of its class in this word (I12). The word
//! of an object that counts is negative, so the one comparison with which a retain or a release
//! turns away a dying or immortal object turns away a literal too.

use crate::id::Id;
use crate::owner::{self, NOBODY, NUMBER, Owner, Pause};
use crate::platform::{self, AtomicUsize, out_of_line, out_of_line_with, slow_path};
use std::ops::Range;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

/// It has callbacks for its releases.
const TRACED: usize = NUMBER + 1;
/// A weak variable has held it, so it is not freed before its entry has been held once more.
const WEAKLY_HELD: usize = TRACED << 1;
/// It has had an association, so its teardown looks for any that are left.
const ASSOCIATED: usize = WEAKLY_HELD << 1;
/// It is a heap block, and has a block's layout after this word.
const HEAP_BLOCK: usize = ASSOCIATED << 1;
/// One reference. The count lies above the flags, negated, and is zero once the object is dying.
const ONE: usize = HEAP_BLOCK << 1;
/// From this count up, releases are ignored, so the object is never freed.
const IMMORTAL: usize = 1 << 42;
/// At this count the word turns positive, and retains are ignored too. The gap is wider than racing
/// releases can cross.
const SATURATED: usize = 2 * IMMORTAL + 1;
/// The words of literals: above a dying object's, and far below a saturated one's.
const ADDRESSES: Range<usize> = ONE..1 << 62;

/// The word for a count, with no flag and no number.
const fn with_count(count: usize) -> usize {
    (count * ONE).wrapping_neg()
}

/// A value of the word.
#[derive(Clone, Copy)]
pub(crate) struct State(usize);

impl State {
    pub(crate) const IMMORTAL: Self = Self(with_count(SATURATED));

    /// One reference, and owned by the calling thread if it is running.
    #[inline(always)]
    pub(crate) fn new(traced: bool) -> Self {
        Self(with_count(1) | if traced { TRACED } else { 0 } | owner::number_for_new_object())
    }

    pub(crate) fn new_heap_block() -> Self {
        Self(Self::new(false).0 | HEAP_BLOCK)
    }

    /// A literal has no flags and no number, so each test of those must come after this one, or
    /// after a test that it fails.
    #[inline(always)]
    pub(crate) fn is_literal(self) -> bool {
        ADDRESSES.contains(&self.0)
    }

    #[inline(always)]
    pub(crate) fn owner(self) -> usize {
        self.0 & NUMBER
    }

    /// Whether it is neither dying nor a literal.
    #[inline(always)]
    pub(crate) fn is_live(self) -> bool {
        self.0 >= ADDRESSES.end
    }

    #[inline(always)]
    pub(crate) fn is_dying(self) -> bool {
        self.0 < ONE
    }

    #[inline(always)]
    pub(crate) fn is_heap_block(self) -> bool {
        self.0 & HEAP_BLOCK != 0
    }

    /// Whether it is traced or is a heap block. One test covers both.
    #[inline(always)]
    pub(crate) fn releases_slowly(self) -> bool {
        self.0 & (TRACED | HEAP_BLOCK) != 0
    }

    #[inline(always)]
    pub(crate) fn is_weakly_held(self) -> bool {
        self.0 & WEAKLY_HELD != 0
    }

    #[inline(always)]
    pub(crate) fn is_associated(self) -> bool {
        self.0 & ASSOCIATED != 0
    }

    /// Whether a weak table or a table of associations may know it. One test covers both.
    #[inline(always)]
    pub(crate) fn is_in_tables(self) -> bool {
        self.0 & (WEAKLY_HELD | ASSOCIATED) != 0
    }

    #[inline(always)]
    pub(crate) fn counts_retains(self) -> bool {
        self.0.cast_signed() < 0
    }

    #[inline(always)]
    pub(crate) fn counts_releases(self) -> bool {
        self.0 >= with_count(IMMORTAL - 1)
    }

    pub(crate) fn count(self) -> usize {
        let is_exact = self.counts_releases() || self.is_dying();
        if is_exact { (self.0 & !(ONE - 1)).wrapping_neg() / ONE } else { usize::MAX }
    }
}

/// The word itself. A method's `seen` is what the same call has just loaded from it.
#[repr(transparent)]
pub(crate) struct StateWord(AtomicUsize);

impl StateWord {
    /// The word of an object, or of the block where it was.
    ///
    /// # Safety
    ///
    /// The object is not yet freed, or some thread has been an [`Owner`] (I10).
    #[inline(always)]
    pub(crate) unsafe fn of<'a>(id: Id) -> &'a Self {
        // SAFETY: I10. The word comes first in the block, which is still mapped.
        unsafe { &*id.cast() }
    }

    fn id(&self) -> Id {
        std::ptr::from_ref(self).cast_mut().cast()
    }

    #[inline(always)]
    pub(crate) fn load(&self) -> State {
        State(self.0.load(Acquire))
    }

    /// Begins an object's life in a block that nothing else uses.
    #[inline(always)]
    pub(crate) fn begin(&self, state: State) {
        self.0.store(state.0, Relaxed);
    }

    /// Ends the life of an object that was weakly held. Its entry must be held.
    #[inline(always)]
    pub(crate) fn end(&self) {
        self.0.store(0, Release);
    }

    #[inline(always)]
    fn store_if_owner(&self, seen: State, new: usize) -> bool {
        Owner::current().is_some_and(|owner| owner.store_as(seen.owner(), &self.0, new))
    }

    /// Adds a reference if `owner` is running, and the object is its own and is counting.
    #[inline(always)]
    pub(crate) fn retain_as(&self, owner: Owner) -> bool {
        let seen = self.load();
        seen.counts_retains() && owner.store_as(seen.owner(), &self.0, seen.0 - ONE)
    }

    /// Adds a reference to an object that [counts retains](State::counts_retains).
    #[inline(always)]
    pub(crate) fn retain_then<R>(&self, seen: State, then: impl FnOnce() -> R) -> R {
        self.add_then(
            seen,
            with_count(1),
            #[inline(always)]
            |_| then(),
        )
    }

    /// Takes references from an object that [counts releases](State::counts_releases), and tells
    /// `then` whether they were the last.
    #[inline(always)]
    pub(crate) fn release_then<R>(
        &self,
        seen: State,
        references: usize,
        then: impl FnOnce(bool) -> R,
    ) -> R {
        self.add_then(
            seen,
            references * ONE,
            #[inline(always)]
            |after| then(after.is_dying()),
        )
    }

    /// Adds, wrapping. `then` is compiled for each path, so that the usual ones need no stack frame.
    #[inline(always)]
    fn add_then<R>(&self, seen: State, amount: usize, then: impl FnOnce(State) -> R) -> R {
        let new = seen.0.wrapping_add(amount);
        if self.store_if_owner(seen, new) {
            return then(State(new));
        }
        out_of_line_with((self, seen), amount, move |(word, seen), amount| {
            let new = seen.0.wrapping_add(amount);
            // An exchange is tried first because it shows contention, which an addition would not.
            if !owner::is_other(seen.owner())
                && owner::try_count_atomic_call()
                && word.0.compare_exchange(seen.0, new, AcqRel, Relaxed).is_ok()
            {
                return then(State(new));
            }
            out_of_line_with((word, seen), amount, move |(word, seen), amount| {
                then(word.add_slowly(seen, amount))
            })
        })
    }

    /// The addition cannot fail, so no rival can hold this thread up.
    #[cold]
    #[inline(never)]
    fn add_slowly(&self, seen: State, amount: usize) -> State {
        owner::count_atomic_call();
        let pause = self.take_from_owner(seen);
        if pause.is_none() {
            platform::back_off();
        }
        State(self.0.fetch_add(amount, AcqRel).wrapping_add(amount))
    }

    /// Adds a reference unless the object is dying, and returns whether it is live. The caller holds
    /// its entry, so it is shared or is this thread's, and an atomic change is safe.
    #[inline(always)]
    pub(crate) fn try_retain(&self) -> bool {
        let raise = |word| State(word).counts_retains().then(|| word - ONE);
        let (Ok(before) | Err(before)) = self.0.fetch_update(AcqRel, Acquire, raise);
        !State(before).is_dying()
    }

    /// Notes that a weak variable will hold the object, if it is live. Returns whether it is.
    /// The last release changes the same word, so it cannot miss the note.
    #[inline(always)]
    pub(crate) fn try_mark_weakly_held(&self) -> bool {
        let seen = self.load();
        if !seen.is_live() {
            return false;
        } else if seen.is_weakly_held() || self.store_if_owner(seen, seen.0 | WEAKLY_HELD) {
            return true;
        }
        out_of_line(move || {
            let _pause = self.take_from_owner(seen);
            let mark = |word| (!State(word).is_dying()).then_some(word | WEAKLY_HELD);
            self.0.fetch_update(AcqRel, Acquire, mark).is_ok()
        })
    }

    /// Notes that the object will have an association. It may be dying, since its teardown looks
    /// at the note only after its dealloc callback.
    pub(crate) fn mark_associated(&self) {
        let seen = self.load();
        if seen.is_literal() || seen.is_associated() {
            return;
        }
        if !self.store_if_owner(seen, seen.0 | ASSOCIATED) {
            let _pause = self.take_from_owner(seen);
            self.0.fetch_or(ASSOCIATED, AcqRel);
        }
    }

    /// Makes atomic changes safe until the result is dropped, without waiting.
    #[inline(always)]
    fn take_from_owner(&self, seen: State) -> Option<Pause> {
        owner::is_other(seen.owner()).then(|| {
            slow_path(move || {
                let pause = owner::pause(seen.owner());
                // While the owner holds the entry, its number must stay for weak calls to find.
                if !pause.is_held(self.id()) {
                    self.0.fetch_and(!NUMBER, AcqRel);
                }
                pause
            })
        })
    }

    /// For a caller with the lock of this address's table: keeps the object's owner away from its
    /// entry. Returns whether the block has a literal, or an object that was weakly held, which
    /// then stays until the lock is dropped.
    ///
    /// An owner frees its objects without that lock, so until this returns the block may be free,
    /// or have another object. Hence each decision rests on a single load.
    #[inline(always)]
    pub(crate) fn take_entry_from_owner(&self) -> bool {
        let seen = self.load();
        if seen.is_literal() {
            return true;
        } else if !owner::is_other(seen.owner()) {
            return seen.is_weakly_held();
        }
        slow_path(move || {
            let pause = owner::pause(seen.owner());
            pause.wait_for_hold(self.id());
            let now = self.load();
            let stays = now.is_weakly_held() && [seen.owner(), NOBODY].contains(&now.owner());
            if stays {
                self.0.fetch_and(!NUMBER, AcqRel);
            }
            stays
        })
    }
}

#[cfg(all(test, not(arcspec_loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_count_becomes_immortal_and_then_saturates_instead_of_wrapping() {
        let word = StateWord(AtomicUsize::new(with_count(IMMORTAL - 1)));
        assert!(word.load().counts_releases());
        assert_eq!(word.load().count(), (1 << 42) - 1);
        assert!(word.try_retain() && !word.load().counts_releases());
        assert_eq!(word.load().count(), usize::MAX);

        word.begin(State(with_count(SATURATED - 1)));
        assert!(word.try_retain() && word.try_retain());
        assert_eq!(word.load().0, with_count(SATURATED));
        assert!(word.load().is_live() && !word.load().is_literal());
    }

    #[test]
    fn no_flag_or_number_changes_a_count_and_no_address_has_one() {
        for low_bits in [0, ONE - 1] {
            for count in [0, 1, 2, IMMORTAL - 1] {
                let state = State(with_count(count) | low_bits);
                assert_eq!((state.count(), state.is_live()), (count, count > 0));
                assert!(state.counts_releases() == (count > 0) && !state.is_literal());
            }
            assert!(!State(with_count(IMMORTAL) | low_bits).counts_releases());
        }
        for literal in [1 << 20, 0x40_1008, (1 << 57) - 8].map(State) {
            assert!(literal.is_literal() && !literal.is_live() && !literal.is_dying());
            assert!(!literal.counts_retains() && !literal.counts_releases());
            assert_eq!(literal.count(), usize::MAX);
        }
    }
}

//! Statements on pools and run loops.

use super::{Executor, Scope};
use crate::lang::{Operation, Statement};
use crate::port::{Activity, Port, Token};
use crate::trace::{Call, Observer, Rule, Slot};

/// An open pool.
#[derive(Clone, Copy)]
pub(super) struct Open {
    token: Token,
    /// Which push of the program made it, from 1. Tokens cannot tell pools apart.
    push: u32,
}

/// A pool variable. It names an open pool if the pool at its depth came from its push.
#[derive(Clone, Copy, Default)]
pub(super) struct Name {
    depth: u32,
    push: u32,
}

impl<'a, P: Port, O: Observer> Executor<'a, P, O> {
    /// How many pools are open on this thread.
    pub(super) fn depth(&self) -> u32 {
        self.pools.borrow().len() as u32
    }

    #[inline(always)]
    pub(super) fn may_autorelease(&self) -> bool {
        let will_exit = || self.thread.get() != 0 || !self.borrowed_thread.get();
        self.depth() > self.side_floor.get() || will_exit() && self.rely_on(Rule::PoolMissing)
    }

    pub(super) fn push(&self, slot: Slot) {
        let depth = self.depth();
        let mut token = std::ptr::null_mut();
        self.call_void(Call::at(Operation::Push, depth), |port| token = port.push());
        self.pool_names[slot as usize].set(Name { depth, push: self.note_open(token) });
    }

    fn note_open(&self, token: Token) -> u32 {
        let push = self.pushes.get() + 1;
        self.pushes.set(push);
        self.pools.borrow_mut().push(Open { token, push });
        push
    }

    pub(super) fn pop(&self, slot: Slot, scope: &Scope) {
        let Name { depth, push } = self.pool_names[slot as usize].get();
        let open = self.pools.borrow().get(depth as usize).is_some_and(|pool| pool.push == push);
        match open && depth >= scope.floor {
            true => self.pop_at(depth),
            false => self.skip(),
        }
    }

    /// The pool stays open while it drains, since deallocs may autorelease into it.
    pub(super) fn pop_at(&self, depth: u32) {
        let token = self.pools.borrow()[depth as usize].token;
        self.result.take();
        // SAFETY: invariant 2: the token is that of a pool on this thread's list of open ones.
        self.call_void(Call::at(Operation::Pop, depth), |port| unsafe { port.pop(token) });
        self.pools.borrow_mut().truncate(depth as usize);
    }

    pub(super) fn run_loop(&self, body: &'a [Statement], scope: &Scope) {
        let depth = self.depth();
        self.observe(Operation::EnterRunLoop, Activity::Entry, depth);
        self.run(body, &Scope { floor: depth + 1, in_run_loop: true, ..*scope });
        self.observe(Operation::ExitRunLoop, Activity::Exit, depth);
    }

    pub(super) fn observe(&self, operation: Operation, activity: Activity, depth: u32) {
        self.result.take();
        // SAFETY: invariant 2 keeps the loop's pool open until its exit, and loops nest.
        self.call_void(Call::at(operation, depth), |port| unsafe { port.run_loop(activity) });
        self.pools.borrow_mut().truncate(depth as usize);
        if activity != Activity::Exit {
            self.note_open(std::ptr::null_mut());
        }
    }
}

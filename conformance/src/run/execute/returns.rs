//! Statements that autorelease, return or claim an object.

use super::{Executor, Method, Ref, Scope};
use crate::lang::{Effect, Operand, Operation};
use crate::port::{Claim, Port, Return};
use crate::trace::{Call, Observer, Rule};

impl<P: Port, O: Observer> Executor<'_, P, O> {
    /// Autoreleases or returns an object. A return that `is_claimed` is left to the claim, since
    /// nothing may come between the two calls.
    #[inline(always)]
    pub(super) fn autorelease(
        &self,
        operation: Operation,
        method: Method<P>,
        from: Operand,
        is_claimed: bool,
        scope: &Scope,
    ) {
        let consumes = operation.has(Effect::Consumes);
        let value =
            if consumes && from == Operand::Result { Ref::NIL } else { self.read(from, scope) };
        let is_dying = scope.is_dying(value);
        let is_valid = match is_dying {
            true => self.rely_on(Rule::CountUnbalancedSelf),
            false => value.is_nil() || self.may_autorelease(),
        };
        if !is_valid {
            return self.skip();
        }
        if consumes && let Some(place) = self.place(from, scope) {
            place.take();
        }
        if is_claimed && !is_dying {
            self.observer.borrow_mut().returning(value.object);
            return self.returning.set(Some((operation, value)));
        }
        // SAFETY: invariant 1: the value has just been read from an operand.
        let call = |port: &P| unsafe { method(port, value.id) };
        self.call_giving(Call::of(operation, value.object), value, call);
        self.result.set(if is_dying { Ref::NIL } else { value });
    }

    /// Claims an object: at the call site of the last statement's return if that was left to it,
    /// and otherwise by `from_later_call`.
    pub(super) fn claim(
        &self,
        operation: Operation,
        claim: Claim,
        from_later_call: Method<P>,
        to: Operand,
        from: Operand,
        scope: &Scope,
    ) {
        let returning = self.returning.take();
        let value = returning.map_or_else(|| self.read(from, scope), |(_, value)| value);
        if !self.may_hold(to, value, scope) {
            return self.skip();
        }
        self.result.take();
        let returned_by = returning.map(|(operation, _)| operation);
        let by = returned_by.map(|operation| match operation.has(Effect::Consumes) {
            true => Return::Autorelease,
            false => Return::RetainAutorelease,
        });
        self.call_giving(
            Call { returned_by, ..Call::of(operation, value.object) },
            value,
            |port| {
                // SAFETY: invariant 1: no call has been made since the value was read from an operand.
                unsafe {
                    match by {
                        Some(by) => port.return_and_claim(value.id, by, claim),
                        None => from_later_call(port, value.id),
                    }
                }
            },
        );
        if claim != Claim::Unsafe {
            self.assign(to, value, scope);
        }
    }
}

//! The equivalences that Clang's document states.
//!
//! The runtime's own entry point runs each program, and so does the code that the document gives as
//! its equivalent, which is the default of [`Port`]'s method. The traces must be the same.

use crate::lang::{Features, Operation, Plan, Script};
use crate::port::{Activity, Builtin, Claim, Id, Kind, Life, Policy, Port, Return, Setter, Token};
use crate::run::{Checker, Reference};
use crate::trace::Event;
use quickcheck::{Gen, QuickCheck};
use rstest::rstest;
use std::ffi::c_void;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// Implements methods by calling the same methods of the runtime.
macro_rules! forward {
    ($($name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {$(
        unsafe fn $name(&self, $($argument: $type),*) $(-> $result)? {
            // SAFETY: the caller meets the trait's contract, which is the same for this call.
            unsafe { Builtin.$name($($argument),*) }
        }
    )*};
}

/// The runtime's primitive calls alone, so that every other is the trait's equivalent code.
struct Primitives;

impl Port for Primitives {
    fn features(&self) -> Features {
        Features::all()
    }

    /// Traced objects would see the extra release in the equivalent code for a copy.
    fn new_object(&self, kind: Kind, life: Life) -> Id {
        Builtin.new_object(if kind.is_mortal() { Kind::Plain } else { kind }, life)
    }

    fn push(&self) -> Token {
        Builtin.push()
    }

    forward! {
        retain(object: Id) -> Id;
        release(object: Id);
        pop(pool: Token);
        autorelease(object: Id) -> Id;
        autorelease_return(object: Id) -> Id;
        store_weak(variable: *mut Id, object: Id) -> Id;
        load_weak_retained(variable: *mut Id) -> Id;
    }
}

/// The runtime, with one entry point, or none, replaced by its equivalent code.
struct Rewritten {
    replaced: Option<Operation>,
    /// How often the equivalent code has run.
    uses: AtomicU32,
}

macro_rules! choose {
    ($($law:ident => $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {$(
        unsafe fn $name(&self, $($argument: $type),*) $(-> $result)? {
            let is_replaced = self.replaced == Some(Operation::$law);
            self.uses.fetch_add(is_replaced.into(), Relaxed);
            let port: &dyn Port = if is_replaced { &Primitives } else { &Builtin };
            // SAFETY: the caller meets the trait's contract, which is the same for this call.
            unsafe { port.$name($($argument),*) }
        }
    )*};
}

impl Port for Rewritten {
    fn features(&self) -> Features {
        Features::all()
    }

    fn new_object(&self, kind: Kind, life: Life) -> Id {
        Primitives.new_object(kind, life)
    }

    fn push(&self) -> Token {
        Builtin.push()
    }

    unsafe fn set_class(&self, _: Id) {}

    unsafe fn send(&self, _: Id, _: Kind) {}

    unsafe fn associate(&self, _: Id, _: Kind) {}

    forward! {
        retain(object: Id) -> Id;
        release(object: Id);
        pop(pool: Token);
        autorelease(object: Id) -> Id;
        autorelease_return(object: Id) -> Id;
        claim(object: Id) -> Id;
        unsafe_claim(object: Id) -> Id;
        return_and_claim(object: Id, by: Return, claim: Claim) -> Id;
        store_weak(variable: *mut Id, object: Id) -> Id;
        load_weak_retained(variable: *mut Id) -> Id;
        move_weak(destination: *mut Id, source: *mut Id);
        retain_count(object: Id) -> usize;
        run_loop(activity: Activity);
        set_associated(owner: Id, key: *const c_void, value: Id, policy: Policy);
        get_associated(owner: Id, key: *const c_void) -> Id;
        remove_associated(owner: Id);
        set_property(owner: Id, slot: *mut Id, value: Id, setter: Setter);
        get_property(owner: Id, slot: *mut Id, is_atomic: bool) -> Id;
        sync_enter(object: Id);
        sync_exit(object: Id);
    }

    choose! {
        RetainAutorelease => retain_autorelease(object: Id) -> Id;
        RetainReturn => retain_autorelease_return(object: Id) -> Id;
        StoreStrong => store_strong(variable: *mut Id, object: Id);
        InitWeak => init_weak(variable: *mut Id, object: Id) -> Id;
        LoadAutorelease => load_weak(variable: *mut Id) -> Id;
        Copy => copy_weak(destination: *mut Id, source: *mut Id);
        Destroy => destroy_weak(variable: *mut Id);
    }
}

#[rstest]
fn an_entry_point_equals_its_equivalent_code(
    #[values(
        Operation::RetainAutorelease,
        Operation::RetainReturn,
        Operation::StoreStrong,
        Operation::InitWeak,
        Operation::LoadAutorelease,
        Operation::Copy,
        Operation::Destroy
    )]
    operation: Operation,
) {
    let (mut source, mut used) = (Gen::from_size_and_seed(100, 0), 0);
    for script in
        std::iter::repeat_with(|| <Script as quickcheck::Arbitrary>::arbitrary(&mut source))
            .take(400)
    {
        let plan = Plan::new(script.program());
        let mut trace = |replaced| {
            let port = Rewritten { replaced, uses: 0.into() };
            let trace = Checker::new(&port).execute(&plan, false, Vec::<Event>::new()).observer;
            used += port.uses.into_inner();
            trace
        };
        assert!(trace(Some(operation)) == trace(None), "{script:?}");
    }
    assert!(used > 100, "the equivalent code ran only {used} times");
}

#[test]
fn a_script_round_trips_through_its_text() {
    let law: fn(Script) -> bool = |script| {
        let text = script.to_string();
        let parsed: Script = text.parse().unwrap();
        let trace = |script: &Script| {
            Reference::default()
                .execute(&Plan::new(script.program()), true, Vec::<Event>::new())
                .observer
        };
        parsed.to_string() == text && trace(&parsed) == trace(&script)
    };
    QuickCheck::new().rng(Gen::from_size_and_seed(100, 0)).tests(400).quickcheck(law);
}

//! The equivalences that the specification states, and the round trip of scripts.

use arcspec::checker::Reference;
use arcspec::port::{Activity, Id, Kind, Life, Port, Token};
use arcspec::program::Plan;
use arcspec::trace::Event;
use arcspec::{Builtin, Checker, Features, Script};
use quickcheck::{Gen, QuickCheck};
use rstest::rstest;

/// An entry point that Clang's document defines by equivalent code.
#[derive(Clone, Copy, PartialEq)]
enum Law {
    RetainAutorelease,
    RetainReturn,
    StoreStrong,
    InitIsNullThenStore,
    LoadAutorelease,
    CopyIsLoadInitRelease,
    DestroyIsStoreOfNull,
}

/// Implements methods by calling the same methods of the runtime.
macro_rules! forward {
    ($($name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {$(
        unsafe fn $name(&self, $($argument: $type),*) $(-> $result)? {
            // SAFETY: the trait's contract.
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
struct Rewritten(Option<Law>);

macro_rules! choose {
    ($($law:ident => $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {$(
        unsafe fn $name(&self, $($argument: $type),*) $(-> $result)? {
            let port: &dyn Port = if self.0 == Some(Law::$law) { &Primitives } else { &Builtin };
            // SAFETY: the trait's contract.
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
        store_weak(variable: *mut Id, object: Id) -> Id;
        load_weak_retained(variable: *mut Id) -> Id;
        move_weak(destination: *mut Id, source: *mut Id);
        retain_count(object: Id) -> usize;
        run_loop(activity: Activity);
    }

    choose! {
        RetainAutorelease => retain_autorelease(object: Id) -> Id;
        RetainReturn => retain_autorelease_return(object: Id) -> Id;
        StoreStrong => store_strong(variable: *mut Id, object: Id);
        InitIsNullThenStore => init_weak(variable: *mut Id, object: Id) -> Id;
        LoadAutorelease => load_weak(variable: *mut Id) -> Id;
        CopyIsLoadInitRelease => copy_weak(destination: *mut Id, source: *mut Id);
        DestroyIsStoreOfNull => destroy_weak(variable: *mut Id);
    }
}

fn check(law: fn(Script) -> bool) {
    QuickCheck::new().rng(Gen::from_size_and_seed(100, 0)).tests(400).quickcheck(law);
}

fn holds(law: Law, script: &Script) -> bool {
    let plan = Plan::new(script.program().unwrap());
    let trace =
        |law| Checker::new(&Rewritten(law)).execute(&plan, false, Vec::<Event>::new()).observer;
    trace(Some(law)) == trace(None)
}

#[rstest]
#[case::retain_autorelease(|script| holds(Law::RetainAutorelease, &script))]
#[case::retain_return(|script| holds(Law::RetainReturn, &script))]
#[case::store_strong(|script| holds(Law::StoreStrong, &script))]
#[case::init_weak(|script| holds(Law::InitIsNullThenStore, &script))]
#[case::load_weak(|script| holds(Law::LoadAutorelease, &script))]
#[case::copy_weak(|script| holds(Law::CopyIsLoadInitRelease, &script))]
#[case::destroy_weak(|script| holds(Law::DestroyIsStoreOfNull, &script))]
fn an_entry_point_equals_its_equivalent_code(#[case] law: fn(Script) -> bool) {
    check(law);
}

#[test]
fn a_script_round_trips_through_its_text() {
    check(|script| {
        let text = script.to_string();
        let parsed: Script = text.parse().unwrap();
        let trace = |script: &Script| {
            Reference::default()
                .execute(&Plan::new(script.program().unwrap()), true, Vec::<Event>::new())
                .observer
        };
        parsed.to_string() == text && trace(&parsed) == trace(&script)
    });
}

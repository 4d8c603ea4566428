//! The judge on traces that are written out in full, both legal and not.

use super::Judge;
use crate::lang::{Form, Kind, Operation, Plan, Script};
use crate::trace::{Call, Event, Failure, Object, Progress, Rule, Symptom, Tally};
use rstest::rstest;

/// Reads a trace such as `new push:0 autorelease:a pop:0 ( dealloc:a )`.
///
/// Objects are `a`, `b` and `c` in order of creation, and weak variables are numbers. What happens
/// within a call or dealloc follows it in brackets. `=x` gives a result other than the argument.
/// `return+claim:a` is a return and a claim at one call site. A member is an owner and a key, as in
/// `attach:a:0:b`.
fn trace<'t>(
    words: &mut std::iter::Peekable<impl Iterator<Item = &'t str>>,
    made: &mut u32,
) -> Vec<Event> {
    let object = |name: &str| match name {
        "?" => Object::STRAY,
        _ => Object(["nil", "a", "b", "c"].iter().position(|known| *known == name).unwrap() as u32),
    };
    let operation = |word| Operation::spelled(word).unwrap();
    let mut events = Vec::new();
    while let Some(word) = words.next().filter(|&word| word != ")") {
        let (word, result) = word
            .split_once('=')
            .map_or((word, None), |(word, result)| (word, Some(object(result))));
        let parts: Vec<_> = word.split(':').collect();
        let (the, number) =
            (|at: usize| object(parts[at]), |at: usize| parts[at].parse::<u32>().unwrap());
        let inside = if words.next_if_eq(&"(").is_some() { trace(words, made) } else { Vec::new() };
        let call = match parts[0] {
            "dealloc" => {
                events.extend(
                    [Event::Dealloc(the(1))].into_iter().chain(inside).chain([Event::DeallocEnd]),
                );
                continue;
            }
            "thread" | "unstored" | "touched" | "damaged" | "released" => {
                events.push(match parts[0] {
                    "thread" => Event::Switch(number(1) as u8),
                    "unstored" => Event::NotStored(the(1)),
                    "touched" => Event::Touched(number(1)),
                    "damaged" => Event::Damaged(the(1)),
                    _ => Event::Released(the(1)),
                });
                continue;
            }
            "new" => {
                let kind = parts.get(1).map_or(Kind::Plain, |kind| kind.parse().unwrap());
                Call { kind, to: *made, ..Call::of(Operation::New, Object::NIL) }
            }
            "enter" => Call::at(Operation::EnterRunLoop, number(1)),
            "exit" => Call::at(Operation::Exit, 0),
            "store" => Call { from: the(1).0, ..Call::of(Operation::StoreStrong, the(2)) },
            verb if Operation::spelled(verb).is_some_and(Operation::has_owner) => {
                let operation = operation(verb);
                let key = if operation == Operation::Detach { 0 } else { number(2) };
                let object = the(if operation.row().form == Form::Sets { 3 } else { 1 });
                Call { to: the(1).0, from: key, ..Call::of(operation, object) }
            }
            "zero" => Call { to: number(1), ..Call::of(Operation::Zero, Object::NIL) },
            "weak" => Call { to: number(1), ..Call::of(Operation::StoreWeak, the(2)) },
            "copy" | "move" => Call { to: number(1), ..Call::at(operation(parts[0]), number(2)) },
            "push" | "pop" | "wait" | "load" | "load-autorelease" | "destroy" | "peek" => {
                Call::at(operation(parts[0]), number(1))
            }
            verbs => match verbs.split_once('+') {
                Some((by, claim)) => {
                    Call { returned_by: Some(operation(by)), ..Call::of(operation(claim), the(1)) }
                }
                None => Call::of(operation(verbs), the(1)),
            },
        };
        *made += u32::from(call.operation == Operation::New);
        let usual = if call.operation == Operation::New { Object(*made) } else { call.object };
        let leave = Event::Leave(call, result.unwrap_or(usual));
        events.extend([Event::Enter(call)].into_iter().chain(inside).chain([leave]));
    }
    events
}

fn judge(text: &str) -> (Result<(), Box<Failure>>, Tally) {
    let names: Script =
        "a = new; b = new; c = new; w = weak a; x = weak a; y = weak a".parse().unwrap();
    let (plan, progress) = (Plan::new(names.program()), Progress::default());
    let mut judge = Judge::new(&plan, &progress, true);
    let events = trace(&mut text.split_whitespace().peekable(), &mut 0);
    (events.into_iter().try_for_each(|event| judge.event(event)), progress.tally())
}

#[rstest]
#[case::oldest_first("new new push:0 autorelease:a autorelease:b pop:0 ( dealloc:a dealloc:b )")]
#[case::held_twice(
    "new push:0 retain-autorelease:a push:1 autorelease:a pop:1 pop:0 ( dealloc:a )"
)]
#[case::held_inside_and_out(
    "new push:0 retain-autorelease:a push:1 retain-autorelease:a autorelease:a pop:1"
)]
#[case::held_by_a_variable("new push:0 retain-autorelease:a pop:0 release:a ( dealloc:a )")]
#[case::not_yet_drained(
    "new new push:0 retain-autorelease:a autorelease:b pop:0 ( dealloc:b ( release:a ) dealloc:a )"
)]
#[case::drained_already(
    "new new push:0 retain-autorelease:a autorelease:b pop:0 ( dealloc:b ( release:a ( dealloc:a ) ) )"
)]
#[case::pool_left_open(
    "new new push:0 autorelease:a pop:0 ( dealloc:a ( push:1 autorelease:b ) dealloc:b ) push:0 pop:0"
)]
#[case::hand_off("new push:0 return+claim:a release:a ( dealloc:a ) pop:0")]
#[case::no_hand_off("new push:0 return+claim:a release:a pop:0 ( dealloc:a )")]
#[case::later_claim("new push:0 return:a claim:a release:a pop:0 ( dealloc:a )")]
#[case::two_hand_offs(
    "new push:0 retain-return+claim:a return+claim:a release:a release:a ( dealloc:a )"
)]
#[case::unsafe_hand_off("new push:0 return+unsafe-claim:a ( dealloc:a ) pop:0")]
#[case::no_unsafe_hand_off("new push:0 return+unsafe-claim:a pop:0 ( dealloc:a )")]
#[case::hand_off_on_a_thread("new thread:2 push:0 return+claim:a release:a ( dealloc:a )")]
#[case::sibling_released_in_a_batch(
    "new new weak:0:b push:0 autorelease:a autorelease:b pop:0 ( dealloc:a ( load:0 load:0 ) dealloc:b )"
)]
#[case::sibling_not_yet_released(
    "new new weak:0:b push:0 autorelease:a autorelease:b pop:0 ( dealloc:a ( load:0=b release:b ) dealloc:b )"
)]
#[case::copy_of_a_released_sibling(
    "new new weak:0:b push:0 autorelease:a autorelease:b pop:0 ( dealloc:a ( copy:1:0 load-autorelease:1 ) dealloc:b )"
)]
#[case::batch_at_exit(
    "new new weak:0:b thread:1 push:0 autorelease:a autorelease:b exit ( dealloc:a ( load:0 ) dealloc:b )"
)]
#[case::batch_around_an_inner_pop(
    "new new new weak:0:b push:0 autorelease:a autorelease:b \
     pop:0 ( dealloc:a ( push:1 autorelease:c pop:1 ( dealloc:c ( load:0 ) ) ) dealloc:b )"
)]
#[case::batch_of_a_return_that_was_not_handed_off(
    "new new weak:0:b push:0 autorelease:a return+claim:b release:b pop:0 ( dealloc:a ( load:0 ) dealloc:b )"
)]
#[case::owned("new new attach:a:0:b release:b release:a ( dealloc:a dealloc:b )")]
#[case::replaced(
    "new new attach:a:0:b release:b attach:a:0:nil ( dealloc:b ) release:a ( dealloc:a )"
)]
#[case::owned_twice(
    "new new new attach:a:0:c attach:b:0:c release:c release:a ( dealloc:a ) release:b ( dealloc:b dealloc:c )"
)]
#[case::torn_down_after_a_batch(
    "new new new attach:a:0:c release:c push:0 autorelease:a autorelease:b pop:0 ( dealloc:a dealloc:b ( retain:nil ) dealloc:c )"
)]
#[case::old_value_sees_the_new(
    "new new new push:0 set:a:0:b release:b set:a:0:c ( dealloc:b ( get:a:0=c ) ) get:a:1=nil"
)]
#[case::same_value_again(
    "new new attach:a:0:b release:b attach:a:0:b attach:a:0:nil ( dealloc:b )"
)]
#[case::slots_are_not_associations("new new push:0 set:a:0:b attached:a:0=nil detach:a get:a:0=b")]
#[case::assigned_value_dangles(
    "new new push:0 attach-assign:a:0:b release:b ( dealloc:b ) attached:a:0=b release:a ( dealloc:a )"
)]
#[case::atomic_get_keeps(
    "new new push:0 attach-atomic:a:0:b release:b attached:a:0=b detach:a pop:0 ( dealloc:b )"
)]
#[case::bare_get(
    "new new push:0 attach:a:0:b release:b attached:a:0=b detach:a ( dealloc:b ) pop:0"
)]
#[case::nonatomic_get_keeps(
    "new new push:0 set-atomic:a:0:b release:b get:a:0=b set:a:0:nil pop:0 ( dealloc:b )"
)]
#[case::removed_in_any_order(
    "new new new attach:a:0:b attach:a:1:c release:b release:c detach:a ( dealloc:c dealloc:b )"
)]
#[case::set_during_a_removal_goes(
    "new new new attach:a:0:b release:b detach:a ( dealloc:b ( attach:a:1:c release:c ) dealloc:c ) release:a ( dealloc:a )"
)]
#[case::set_during_a_removal_stays(
    "new new new attach:a:0:b release:b detach:a ( dealloc:b ( attach:a:1:c release:c ) ) release:a ( dealloc:a dealloc:c )"
)]
#[case::dying_owner("new new release:a ( dealloc:a ( attach:a:0:b release:b ) dealloc:b )")]
#[case::block_calls(
    "new:block block-copy:a retain-block:a block-release:a release:a block-release:a ( dealloc:a )"
)]
#[case::exit_drains("new thread:1 push:0 autorelease:a exit ( dealloc:a ) push:0 pop:0")]
#[case::exit_leaks(
    "new thread:1 push:0 retain-autorelease:a exit thread:0 release:a thread:1 push:0 pop:0"
)]
#[case::dying_self("new release:a ( dealloc:a ( retain:a release:a weak:0:a=nil load:0 ) )")]
#[case::immortal("new:tagged push:0 weak:0:a autorelease:a pop:0 load:0=a release:a")]
#[case::move_keeps("new weak:0:a move:1:0 load:0=a load:1=a")]
#[case::move_nulls("new weak:0:a move:1:0 copy:2:0 load:0 load:2 load:1=a")]
#[case::load_retains("new weak:0:a load:0=a release:a release:a ( dealloc:a ) load:0")]
#[case::store("new new store:a:b ( dealloc:a ) release:b release:b ( dealloc:b )")]
#[case::run_loop(
    "new new enter:0 autorelease:a wait:0 ( dealloc:a ) autorelease:b wait:0 ( dealloc:b )"
)]
fn a_legal_trace_passes(#[case] text: &str) {
    assert_eq!(judge(text).0, Ok(()));
}

#[rstest]
#[case("new retain:a release:a ( dealloc:a )", Rule::CountDealloc, Symptom::Early)]
#[case("new release:a", Rule::CountDealloc, Symptom::Late)]
#[case("new release:a ( dealloc:a dealloc:a )", Rule::CountDealloc, Symptom::Twice)]
#[case(
    "new release:a ( dealloc:a ( retain:a release:a ( dealloc:a ) ) )",
    Rule::CountDyingSelf,
    Symptom::Twice
)]
#[case("new release:a ( dealloc:a ( retain:a=nil ) )", Rule::CountDyingSelf, Symptom::WrongResult)]
#[case("new:immortal release:a ( dealloc:a )", Rule::CountImmortal, Symptom::Early)]
#[case("new:tagged retain:a=nil", Rule::CountImmortal, Symptom::WrongResult)]
#[case("new:tagged weak:0:a load:0", Rule::CountImmortal, Symptom::LostWeak)]
#[case("new:own-count retain:a=?", Rule::CallResult, Symptom::WrongResult)]
#[case("retain:nil=?", Rule::CallResult, Symptom::WrongResult)]
#[case("new=nil", Rule::CallResult, Symptom::WrongResult)]
#[case("new store:a:a ( dealloc:a )", Rule::CountStoreStrong, Symptom::Early)]
#[case("new store:a:nil", Rule::CountStoreStrong, Symptom::Late)]
#[case("new store:nil:a ( unstored:a )", Rule::CountStoreStrong, Symptom::WrongResult)]
#[case("new:own-count damaged:a", Rule::CountOwn, Symptom::Scribble)]
#[case("new push:0 autorelease:a pop:0", Rule::PoolDrain, Symptom::Late)]
#[case(
    "new push:0 retain-autorelease:a push:1 autorelease:a pop:0",
    Rule::PoolDrain,
    Symptom::Late
)]
#[case("new new push:0 autorelease:a push:1 autorelease:b pop:1", Rule::PoolDrain, Symptom::Late)]
#[case("new push:0 retain-autorelease:a pop:0 ( dealloc:a )", Rule::PoolDrain, Symptom::Early)]
#[case("new enter:0 autorelease:a wait:0", Rule::PoolDrain, Symptom::Late)]
#[case("new push:0 autorelease:a push:1 pop:1 ( dealloc:a )", Rule::PoolKeep, Symptom::Early)]
#[case(
    "new thread:1 push:0 autorelease:a push:1 pop:1 ( dealloc:a )",
    Rule::PoolKeep,
    Symptom::Early
)]
#[case(
    "new push:0 retain-autorelease:a retain-autorelease:a push:1 autorelease:a pop:1 ( dealloc:a )",
    Rule::PoolKeep,
    Symptom::Early
)]
#[case(
    "new push:0 retain-autorelease:a thread:1 release:a ( dealloc:a )",
    Rule::PoolKeep,
    Symptom::Early
)]
#[case(
    "new push:0 autorelease:a thread:1 push:0 pop:0 ( dealloc:a )",
    Rule::PoolThread,
    Symptom::Early
)]
#[case(
    "new thread:1 push:0 autorelease:a thread:2 exit ( dealloc:a )",
    Rule::PoolThread,
    Symptom::Early
)]
#[case(
    "new thread:2 push:0 autorelease:a thread:0 thread:1 thread:2 pop:0",
    Rule::PoolDrain,
    Symptom::Late
)]
#[case(
    "new thread:1 exit push:0 autorelease:a push:1 pop:1 ( dealloc:a )",
    Rule::PoolKeep,
    Symptom::Early
)]
#[case(
    "new new push:0 thread:1 exit thread:0 release:a ( dealloc:a ( autorelease:b ) ) pop:0",
    Rule::PoolDrain,
    Symptom::Late
)]
#[case(
    "new new push:0 autorelease:a pop:0 ( dealloc:a ( autorelease:b ) )",
    Rule::PoolDeallocAutorelease,
    Symptom::Late
)]
#[case(
    "new new push:0 autorelease:a pop:0 ( dealloc:a ( autorelease:b push:1 pop:1 ( dealloc:b ) ) )",
    Rule::PoolDeallocAutorelease,
    Symptom::Early
)]
#[case(
    "new new push:0 push:1 release:a ( dealloc:a ( push:2 autorelease:b pop:2 ) )",
    Rule::PoolDeallocPool,
    Symptom::Late
)]
#[case(
    "new new push:0 push:1 release:a ( dealloc:a ( autorelease:b ) ) pop:1",
    Rule::PoolDrain,
    Symptom::Late
)]
#[case("new push:0 retain-return:a release:a ( dealloc:a )", Rule::ReturnPool, Symptom::Early)]
#[case("new push:0 return:a pop:0", Rule::ReturnPool, Symptom::Late)]
#[case("new push:0 return:a push:1 pop:1 ( dealloc:a )", Rule::ReturnPool, Symptom::Early)]
#[case(
    "new push:0 autorelease:a claim:a release:a ( dealloc:a )",
    Rule::ReturnClaim,
    Symptom::Early
)]
#[case(
    "new push:0 retain-autorelease:a return:a claim:a claim:a release:a release:a ( dealloc:a )",
    Rule::ReturnClaim,
    Symptom::Early
)]
#[case(
    "new push:0 return:a thread:1 claim:a release:a ( dealloc:a )",
    Rule::ReturnClaim,
    Symptom::Early
)]
#[case(
    "new thread:1 push:0 return:a thread:0 claim:a release:a ( dealloc:a )",
    Rule::ReturnClaim,
    Symptom::Early
)]
#[case(
    "new push:0 return:a claim:a pop:0 push:0 autorelease:a claim:a release:a ( dealloc:a )",
    Rule::ReturnClaim,
    Symptom::Early
)]
#[case("new push:0 return+claim:a release:a pop:0", Rule::ReturnClaim, Symptom::Late)]
#[case("new push:0 return:a claim:a release:a ( dealloc:a )", Rule::ReturnClaim, Symptom::Early)]
#[case(
    "new push:0 retain-return:a push:1 return+claim:a pop:1 release:a ( dealloc:a )",
    Rule::ReturnClaim,
    Symptom::Early
)]
#[case("new push:0 return:a unsafe-claim:a ( dealloc:a )", Rule::ReturnUnsafeClaim, Symptom::Early)]
#[case("new push:0 return+unsafe-claim:a pop:0", Rule::ReturnUnsafeClaim, Symptom::Late)]
#[case::held_by_a_variable(
    "new new weak:0:b push:0 autorelease:a retain-autorelease:b pop:0 ( dealloc:a ( load:0 ) )",
    Rule::WeakLoad,
    Symptom::LostWeak
)]
#[case::in_an_outer_pool(
    "new new weak:0:b push:0 autorelease:b push:1 autorelease:a pop:1 ( dealloc:a ( load:0 ) )",
    Rule::WeakLoad,
    Symptom::LostWeak
)]
#[case::no_drain_is_running(
    "new weak:0:a push:0 return+claim:a release:a load:0",
    Rule::WeakLoad,
    Symptom::LostWeak
)]
#[case::leaked_by_an_exit(
    "new weak:0:a thread:1 push:0 autorelease:a exit thread:0 load:0",
    Rule::WeakLoad,
    Symptom::LostWeak
)]
#[case::released_and_never_deallocated(
    "new new weak:0:b thread:1 push:0 autorelease:a autorelease:b exit ( dealloc:a ( load:0 ) )",
    Rule::WeakLoad,
    Symptom::Late
)]
#[case::brought_back(
    "new new weak:0:b push:0 autorelease:a autorelease:b pop:0 ( dealloc:a ( load:0 load:0=b ) )",
    Rule::WeakZero,
    Symptom::DanglingWeak
)]
#[case("new unsafe-claim:a ( dealloc:a )", Rule::ReturnUnsafeClaim, Symptom::Early)]
#[case("new weak:0:a=nil", Rule::WeakStore, Symptom::WrongResult)]
#[case("new weak:0:a weak:0:nil load:0=?", Rule::WeakStore, Symptom::DanglingWeak)]
#[case("new weak:0:a load:0", Rule::WeakLoad, Symptom::LostWeak)]
#[case("new:own-count weak:0:a load:0", Rule::WeakLoad, Symptom::LostWeak)]
#[case("new weak:0:a load:0=a release:a ( dealloc:a )", Rule::WeakLoad, Symptom::Early)]
#[case(
    "new push:0 weak:0:a load-autorelease:0=a release:a ( dealloc:a )",
    Rule::WeakLoad,
    Symptom::Early
)]
#[case("new weak:0:a release:a ( dealloc:a ( load:0=a ) )", Rule::WeakZero, Symptom::DanglingWeak)]
#[case("new release:a ( dealloc:a ( weak:0:a ) )", Rule::WeakStoreDying, Symptom::StoredDying)]
#[case(
    "new release:a ( dealloc:a ( weak:0:a=nil load:0=a ) )",
    Rule::WeakStoreDying,
    Symptom::DanglingWeak
)]
#[case("new weak:0:a copy:1:0 load:1", Rule::WeakCopy, Symptom::LostWeak)]
#[case("new weak:0:a move:1:0 load:1", Rule::WeakMove, Symptom::LostWeak)]
#[case("new weak:0:a move:1:0 load:0=?", Rule::WeakMove, Symptom::DanglingWeak)]
#[case("new weak:0:a move:1:0 load:0=a load:0", Rule::WeakMove, Symptom::LostWeak)]
#[case("new weak:0:a move:1:0 load:0 load:0=a", Rule::WeakMove, Symptom::DanglingWeak)]
#[case("new new attach:a:0:b release:b ( dealloc:b )", Rule::CountAttached, Symptom::Early)]
#[case(
    "new new attach:a:0:b release:b release:a ( dealloc:a ( dealloc:b ) )",
    Rule::CountAttached,
    Symptom::Early
)]
#[case(
    "new new attach:a:0:b release:b release:a ( dealloc:a )",
    Rule::CountAttached,
    Symptom::Late
)]
#[case("new new attach:a:0:b release:b attach:a:0:nil", Rule::CountAttached, Symptom::Late)]
#[case("new new attach:a:0:b release:b detach:a", Rule::CountAttached, Symptom::Late)]
#[case(
    "new new new attach:a:0:b release:b detach:a ( dealloc:b ( attach:a:1:c release:c ) ) release:a ( dealloc:a )",
    Rule::CountAttached,
    Symptom::Late
)]
#[case(
    "new new detach:a attach:a:0:b release:b ( dealloc:b )",
    Rule::CountAttached,
    Symptom::Early
)]
#[case("new new attach-assign:a:0:b release:b", Rule::AssociationAssign, Symptom::Late)]
#[case(
    "new new attach-assign:a:0:b detach:a ( dealloc:b )",
    Rule::AssociationAssign,
    Symptom::Early
)]
#[case("new new attach:a:0:b attached:a:1=b", Rule::AssociationGet, Symptom::WrongResult)]
#[case(
    "new new attach:a:0:b release:b attach:a:0:nil ( dealloc:b ( attached:a:0=b ) )",
    Rule::AssociationGet,
    Symptom::WrongResult
)]
#[case(
    "new new push:0 attach-atomic:a:0:b release:b attached:a:0=b detach:a ( dealloc:b )",
    Rule::AssociationGet,
    Symptom::Early
)]
#[case(
    "new new push:0 attach-assign:a:0:b attached:a:0=b release:b",
    Rule::AssociationAssign,
    Symptom::Late
)]
#[case("new new set:a:0:b release:b set:a:0:b ( dealloc:b )", Rule::PropertySet, Symptom::Early)]
#[case("new new set:a:0:b release:b set-atomic:a:0:nil", Rule::PropertySet, Symptom::Late)]
#[case("new new set:a:0:b get:a:0=nil", Rule::PropertyGet, Symptom::WrongResult)]
#[case(
    "new new push:0 set:a:0:b release:b get-atomic:a:0=b set:a:0:nil ( dealloc:b )",
    Rule::PropertyGet,
    Symptom::Early
)]
#[case(
    "new new push:0 set:a:0:b release:b get:a:0=b set:a:0:nil pop:0",
    Rule::PropertyGet,
    Symptom::Late
)]
#[case("new synchronize:a release:a", Rule::ObjectLock, Symptom::Late)]
#[case("new set-class:a release:a", Rule::ObjectClass, Symptom::Late)]
#[case("new:block block-copy:a block-release:a ( dealloc:a )", Rule::BlockCount, Symptom::Early)]
#[case("new:block block-release:a", Rule::BlockCount, Symptom::Late)]
#[case("new:byref-block release:a", Rule::BlockCapture, Symptom::Late)]
#[case("new:byref-block retain:a=?", Rule::CallResult, Symptom::WrongResult)]
#[case("zero:0 load:0=?", Rule::WeakZeroed, Symptom::DanglingWeak)]
#[case("touched:0", Rule::WeakDestroy, Symptom::Scribble)]
fn a_faulty_trace_breaks_its_rule(
    #[case] text: &str,
    #[case] rule: Rule,
    #[case] symptom: Symptom,
) {
    let failure = judge(text).0.unwrap_err();
    assert_eq!((failure.rule, failure.symptom), (rule, symptom), "{failure}");
}

#[rstest]
#[case(
    "new new retain:b release:b ( dealloc:b )",
    "b stays alive while a variable holds it",
    "b is deallocated during objc_release(b)"
)]
#[case(
    "new release:a ( dealloc:a dealloc:a )",
    "a is deallocated once",
    "a is deallocated again during objc_release(a)"
)]
#[case(
    "new weak:1:a release:a ( dealloc:a ) load:1=a",
    "objc_loadWeakRetained(&x) gives nil",
    "it gives a, which has been deallocated"
)]
#[case(
    "new release:a ( dealloc:a ( weak:0:a ) )",
    "objc_storeWeak(&w, a) gives nil",
    "it gives a, whose deallocation has begun"
)]
fn a_failure_says_what_was_expected_and_observed(
    #[case] text: &str,
    #[case] expected: &str,
    #[case] observed: &str,
) {
    let failure = judge(text).0.unwrap_err();
    assert_eq!((failure.expected.as_str(), failure.observed.as_str()), (expected, observed));
}

#[rstest]
#[case(
    "new push:0 retain-autorelease:a push:1 retain-autorelease:a retain-autorelease:a autorelease:nil pop:1",
    Rule::PoolDrain,
    2
)]
#[case(
    "new push:0 retain-autorelease:a push:1 retain-autorelease:a pop:1 pop:0",
    Rule::PoolOrder,
    0
)]
#[case("new push:0 retain-autorelease:a retain-autorelease:a pop:0", Rule::PoolOrder, 1)]
#[case(
    "new push:0 retain-autorelease:a thread:1 push:0 pop:0 thread:0 pop:0 thread:1 exit",
    Rule::PoolThread,
    1
)]
#[case("new thread:1 exit exit push:0 retain-autorelease:a exit", Rule::PoolThreadExit, 1)]
#[case("new:tagged new:own-count retain:a retain:b retain:b retain:nil", Rule::CountImmortal, 1)]
#[case("new:tagged new:own-count retain:a retain:b retain:b retain:nil", Rule::CountOwn, 2)]
#[case(
    "new new attach:a:0:b detach:a attach:a:0:b attach:a:1:b detach:a",
    Rule::AssociationOrder,
    1
)]
#[case("new released:a", Rule::CountExact, 1)]
#[case("new claim:nil claim:nil claim:a", Rule::ReturnClaim, 1)]
#[case("new push:0 claim:a return+claim:a return:a claim:a", Rule::ReturnHandOff, 1)]
#[case("new weak:0:a load:0=a move:1:0 load:0 load:0", Rule::WeakMoveSource, 1)]
#[case("weak:0:nil move:1:0 load:0", Rule::WeakMoveSource, 0)]
#[case("weak:0:nil peek:0 destroy:0", Rule::WeakBits, 1)]
#[case("weak:0:nil peek:0 destroy:0", Rule::WeakDestroy, 1)]
fn a_rule_counts_as_exercised_only_when_it_could_have_been_broken(
    #[case] text: &str,
    #[case] rule: Rule,
    #[case] times: u64,
) {
    let (verdict, tally) = judge(text);
    assert_eq!((verdict, tally.exercised(rule)), (Ok(()), times));
}

#[test]
fn a_crash_is_charged_to_a_store_of_a_dying_object_only_while_it_runs() {
    let names: Script = "a = new; w = weak a".parse().unwrap();
    let (plan, progress) = (Plan::new(names.program()), Progress::default());
    let mut judge = Judge::new(&plan, &progress, false);
    let words = "new weak:0:a release:a ( dealloc:a ( weak:0:a=nil ) )".split_whitespace();
    let mut blamed = Vec::new();
    for (number, event) in trace(&mut words.peekable(), &mut 0).into_iter().enumerate() {
        judge.event(event).unwrap();
        blamed.extend(progress.blame().map(|rule| (number, rule)));
    }
    assert_eq!(blamed, [(6, Rule::WeakStoreDying)]);
}

//! The executor on the model and on the runtime.

mod laws;

use super::{Checker, Reference, Strictness};
use crate::generate::{Generator, Suite};
use crate::lang::{Features, Plan, Script, scenarios};
use crate::port::{Builtin, usable_features};
use crate::trace::{Event, Rule, Symptom};
use rstest::rstest;

fn parse(text: &str) -> Script {
    text.parse().unwrap()
}

#[rstest]
#[case("a = new; release a; expect dealloc none", "dealloc a")]
#[case("a = new; b = new; release b; release a; expect dealloc a, b", "dealloc b, a")]
#[case("repeat 20 { a = new }; expect dealloc a", "and 7 more")]
#[case("a = new; expect gone a", "it is alive")]
#[case("a = new; release a; expect alive a", "it has been deallocated")]
#[case("a = nil; expect alive a", "no object has been made")]
#[case("a = new; expect live 0", "1 alive")]
#[case("a = new; b = a; expect count a 1", "its count is 2")]
#[case("a = new tagged; expect count a 1", "it has no count")]
#[case("a = new; w = weak a; expect w nil", "it gives a")]
#[case("w = weak nil; destroy w; expect w nil", "not registered")]
#[case("a = new; b = a; a = new; expect b a", "it gives a")]
#[case("a = new; u = unretained nil; expect u a", "it gives nil")]
fn an_expect_line_that_does_not_hold_says_what_was_found(
    #[case] text: &str,
    #[case] observed: &str,
) {
    let failure = Reference::default().check(parse(text).program()).unwrap_err();
    assert_eq!((failure.rule, failure.symptom), (Rule::ScriptExpect, Symptom::Unmet));
    assert!(text.ends_with(&failure.expected) && failure.observed.contains(observed), "{failure}");
}

#[rstest]
#[case::pop_twice("push p; pop p; pop p", 1)]
#[case::pop_of_a_reused_depth("push p; pop p; push q; pop p", 1)]
#[case::pop_on_another_thread("push p; on t { push q; pop p }", 1)]
#[case::pop_around_a_dealloc("push p; a = new { pop p }; release a", 1)]
#[case::pop_around_a_run_loop("push p; run-loop { pop p }", 1)]
#[case::unregistered("w = weak nil; destroy w; load w; a = load w; x = copy w", 3)]
#[case::copy_into_a_registered_one("w = weak nil; x = weak nil; x = move w", 1)]
#[case::self_escapes("a = new { local = retain self; b = retain local }; release a", 1)]
#[case::no_pool("a = new; autorelease a; return a; w = weak a; load-autorelease w", 3)]
#[case::unbalanced_self("push p; a = new { release self; autorelease self }; release a", 2)]
#[case::dying_block("a = new block { local = retain self; unsafe-claim self }; release a", 2)]
#[case::cycles("a = new; b = new; attach a a; attach a b; attach b a", 2)]
#[case::former_owner("a = new; b = new; attach a b; attach a nil; attach b a", 0)]
#[case::cycle_of_slots("a = new; b = new; store a b; set b.1 a; attach-assign b a", 1)]
#[case::owners_that_cannot("a = new tagged; b = new class; attach a b; store b a; attach nil a", 3)]
#[case::dying_value("a = new; b = new { attach a self; store a self }; release b", 2)]
#[case::long_chain("a = new; repeat 501 { b = new; attach b a; a = b }", 1)]
#[case::key_that_may_remain(
    "push p; a = new; b = new { attached a; attached a.1 }; c = new; attach a b; attach a.1 c; release b; detach a",
    1
)]
#[case::key_that_may_be_removed(
    "push p; a = new; c = new; b = new { attach a.1 c }; attach a b; release b; detach a; attached a.1",
    1
)]
#[case::locked_variable("a = new; synchronize a { release a; a = new; b = a }", 2)]
#[case::lock_of_a_waiting_thread("a = new; synchronize a { on t { synchronize a } }", 1)]
#[case::member_of_two_sides(
    "a = new; b = a; race { side { set a nil } side { set-atomic b nil } }",
    1
)]
#[case::not_a_block("a = new; b = block-copy a; block-release a; c = retain-block a", 3)]
#[case::zeroing_a_registered_one("w = weak nil; zero w", 1)]
#[case::owner_in_use("a = new; b = new { release a }; attach a b; release b; attach a nil", 1)]
#[case::exit_twice("on t { }; exit t; exit t", 1)]
#[case::deep_deallocs("repeat 606 { b[i] = retain a; a = new { release b[i] } }; release a", 1)]
fn a_statement_that_would_be_invalid_is_skipped(#[case] text: &str, #[case] skipped: u64) {
    let script = parse(text);
    let outcome =
        Reference::default().execute(&Plan::new(script.program()), false, Vec::<Event>::new());
    assert_eq!(outcome.skipped, skipped);
}

#[test]
fn the_model_is_allowed() {
    let generator = Generator { features: usable_features(Features::all()), strict: false };
    for number in 0..3000 {
        let script = generator.case(0, Suite::Programs, number);
        Reference::default().check(script.program()).unwrap_or_else(|it| panic!("{it}{script:?}"));
    }
}

#[test]
fn every_scenario_is_listed_and_holds_on_the_model() {
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/scenarios")).unwrap();
    let mut names =
        Vec::from_iter(files.map(|file| file.unwrap().path().file_stem().unwrap().to_owned()));
    names.sort();
    assert_eq!(names, Vec::from_iter(scenarios::ALL.iter().map(|scenario| scenario.name)));
    for scenario in scenarios::ALL {
        assert_eq!(
            Reference::default().check(scenario.script().program()),
            Ok(()),
            "{}",
            scenario.name
        );
    }
}

#[rstest]
#[case::directly("return a; b = claim", 1)]
#[case::by_name("retain-return a; b = claim a; release a", 1)]
#[case::later("return a; later; b = claim", 2)]
#[case::after_any_statement("return a; c = new; b = claim", 2)]
#[case::inside_a_block("return a; repeat 1 { b = claim }", 2)]
#[case::no_return("autorelease a; b = claim", 2)]
fn only_a_claim_that_directly_follows_its_return_is_handed_the_reference(
    #[case] text: &str,
    #[case] count: u32,
) {
    let script = parse(&format!("push p; a = new; {text}; expect count a {count}"));
    assert_eq!(Checker::new(&Builtin).check(&script, Strictness::Identical), Ok(()));
}

#[rstest]
#[case::owner_dies_in_a_race(
    "a = new; b = new; store a b; race { side { release a } side { release b } }"
)]
#[case::another_thread_frees_what_was_got(
    "push p; a = new; b = new; set a b; release b; get a; on t { set a nil }; c = retain result; expect c nil"
)]
#[case::deepest_chains(
    "repeat 600 { b[i] = retain a; a = new { release b[i] } }; release a; expect live 0
     repeat 500 { c = new; store c a; a = retain c }; release c; release a; expect live 0"
)]
fn a_hard_case_stays_valid_on_a_small_stack(#[case] text: &str) {
    let check = || Checker::new(&Builtin).check(&parse(text), Strictness::Identical);
    let thread = std::thread::Builder::new().stack_size(512 << 10);
    assert_eq!(
        std::thread::scope(|scope| thread.spawn_scoped(scope, check).unwrap().join().unwrap()),
        Ok(())
    );
}

#[test]
fn the_runtime_survives_races() {
    let (generator, mut checker) = (Generator::for_port(&Builtin, true), Checker::new(&Builtin));
    for number in 0..12 {
        let race = generator.case(0, Suite::Races, number);
        checker.check(&race, Strictness::Identical).unwrap_or_else(|it| panic!("{it}{race:?}"));
    }
    let can_step = cfg!(all(target_arch = "x86_64", target_os = "linux"));
    assert_eq!(checker.progress().tally().schedules > 1000, can_step);
}

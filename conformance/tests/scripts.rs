//! The syntax of scripts and known-failures files, their errors and their limits.

mod common;

use arcspec::checker::Reference;
use arcspec::failure::Symptom;
use arcspec::program::Plan;
use arcspec::report::KnownFailures;
use arcspec::trace::Event;
use arcspec::{Rule, Script};
use rstest::rstest;
use std::path::Path;

/// Every statement of the stored format. Later releases must read this file unchanged.
const STORED: &str = include_str!("stored/every-statement.arc");

fn parse(text: &str) -> Script {
    text.parse().unwrap_or_else(|error| panic!("{error}"))
}

fn with_file<T>(bytes: &[u8], load: impl FnOnce(&Path) -> T) -> T {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    load(file.path())
}

#[rstest]
#[case(STORED)]
#[case(include_str!("stored/race.arc"))]
#[case(include_str!("stored/soak.arc"))]
fn stored_scripts_print_as_they_were_written(#[case] text: &str) {
    let script = parse(text);
    assert_eq!(script.to_string(), text);
    if let Some(program) = script.program() {
        Reference::default().check(program).unwrap();
    }
}

#[test]
fn every_rule_id_that_users_may_have_stored_still_reads() {
    let known: KnownFailures = include_str!("stored/known-failures.txt").parse().unwrap();
    assert_eq!(known.rules.len(), 38);
}

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[rstest]
#[case::crlf(|text: &str| text.replace('\n', "\r\n").into())]
#[case::carriage_returns(|text: &str| text.replace('\n', "\r").into())]
#[case::byte_order_mark(|text: &str| format!("\u{feff}{text}").into())]
#[case::utf16(utf16)]
#[case::tabs(|text: &str| text.replace(' ', "\t").into())]
#[case::no_break_spaces(|text: &str| text.replace(' ', "\u{a0}").into())]
#[case::upper_case(|text: &str| text.to_uppercase().into())]
#[case::blank_lines(|text: &str| text.replace('\n', "  \n\n ").into())]
#[case::no_last_line_break(|text: &str| text.trim_end().into())]
#[case::latin_1_comment(|text: &str| [b"# caf\xe9\n", text.as_bytes()].concat())]
fn files_read_the_same_however_they_are_saved(#[case] save: fn(&str) -> Vec<u8>) {
    let script = with_file(&save(STORED), Script::load).unwrap();
    assert_eq!(script.to_string().to_lowercase(), STORED);
    let known = with_file(&save("pool.drain # why\nweak.zero\n"), KnownFailures::load).unwrap();
    assert_eq!(known.rules, Rule::PoolDrain | Rule::WeakZero);
}

#[test]
fn a_brace_may_start_a_line_and_a_name_may_change_case() {
    assert_eq!(
        parse("Ab = new\n{\nrelease aB\n}\nrepeat 1_000\n{ }").to_string(),
        "Ab = new { release Ab }\nrepeat 1000 { }\n"
    );
}

#[rstest]
#[case("a = new\n  relaese a", "2:3: `relaese` is no statement")]
#[case("a = new\r\nrelease b", "2:9: nothing gives `b` a value")]
#[case("a = new\npop a", "2:5: `a` is a strong variable, but a pool is needed here")]
#[case("a = new {\n release a", "1:9: this `{` is never closed")]
#[case("push p }", "1:8: this `}` closes nothing")]
#[case("push", "1:5: expected the name of a pool, found the end of the file")]
#[case("push p q", "1:8: expected a new line or `;`, found `q`")]
#[case("é = new; retain é", "1:10: `retain` needs a variable and `=` before it")]
#[case("a[i] = new", "1:1: `i` has a value only inside `repeat`")]
#[case("release self", "1:1: `self` and `local` exist only in a dealloc body")]
#[case("a = new { b = retain self }", "1:11: `self` must not outlive its dealloc")]
#[case("a = new { on t { } }", "1:11: a dealloc body cannot switch or end threads")]
#[case("on t { exit t }", "1:8: threads are switched and ended from outside")]
#[case("a = new tagged { release nil }", "1:1: this kind of object is never deallocated")]
#[case("release result", "1:1: `result` is borrowed")]
#[case("wait", "1:1: `wait` belongs inside `run-loop`")]
#[case("repeat -1 { }", "1:8: expected a number from 0 to 5000000, found `-1`")]
#[case("expect w nil", "1:8: expected `dealloc`, `alive`")]
#[case("push p\nsoak 3", "2:1: `soak` must be the first statement")]
#[case("soak 3\non t { }", "1:1: a soak runs on one thread")]
#[case("race 10 { load v } { }", "1:11: a race can only use these steps: release a;")]
#[case("soak 3\nexpect live 0", "1:1: a soak measures the heap")]
#[case("race 10 tagged { } { }", "1:9: a race needs objects that can be deallocated")]
#[case("repeat 5000 { repeat 5000 { } }", "1:1: the script has more than 5000000 statements")]
#[case("a[4000000] = new; b[4000000] = new", "1:1: the script has more than 5000000 variables")]
#[case("repeat 40 { on t[i] { } }", "1:1: the script has more than 31 threads")]
fn a_bad_script_gets_its_place_and_cause(#[case] text: &str, #[case] message: &str) {
    let error = text.parse::<Script>().unwrap_err().to_string();
    assert!(error.starts_with(message), "{error}");
}

#[test]
fn a_bad_known_failures_file_gets_its_place_and_cause() {
    let error = "pool.drain\r\n  weak.zeroo".parse::<KnownFailures>().unwrap_err().to_string();
    assert!(error.starts_with("2:3: `weak.zeroo` is no rule's id"), "{error}");
}

#[rstest]
#[case::nested(b"repeat 1 { ".repeat(1_000_000), ":1:714: blocks nest more than 64 deep")]
#[case::large(vec![b'\n'; 17 << 20], ": the file is larger than 16 MiB")]
fn an_oversized_script_is_refused_under_a_memory_cap(
    #[case] bytes: Vec<u8>,
    #[case] message: &str,
) {
    with_file(&bytes, |path| {
        let arcspec = common::arcspec();
        // An emulator reserves gigabytes of address space, but does not write to them.
        let mut capped = std::process::Command::new("sh");
        capped
            .args(["-c", "ulimit -d 300000; exec \"$@\"", "sh"])
            .arg(arcspec.get_program())
            .args(arcspec.get_args());
        common::run(capped.arg("run").arg(path))
            .exits(2)
            .says(&format!("{}{message}", path.display()));
    });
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
    let failure = Reference::default().check(parse(text).program().unwrap()).unwrap_err();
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
#[case::exit_twice("on t { }; exit t; exit t", 1)]
#[case::deep_deallocs("repeat 70 { a[i] = new { repeat 70 { release a[i] } } }; release a", 6)]
fn a_statement_that_would_be_invalid_is_skipped(#[case] text: &str, #[case] skipped: u64) {
    let script = parse(text);
    let outcome = Reference::default().execute(
        &Plan::new(script.program().unwrap()),
        false,
        Vec::<Event>::new(),
    );
    assert_eq!(outcome.skipped, skipped);
}

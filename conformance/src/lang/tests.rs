//! The syntax of scripts and known-failures files, their errors and their limits.

use crate::lang::{Feature, Operation, Script};
use crate::run::Reference;
use crate::trace::{KnownFailures, Rule};
use rstest::rstest;
use std::path::Path;

/// Every statement of the stored format. Later releases must read this file unchanged.
const STORED: &str = include_str!("../../tests/stored/every-statement.arc");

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
#[case(include_str!("../../tests/stored/members.arc"))]
#[case(include_str!("../../tests/stored/scheduled-race.arc"))]
#[case(include_str!("../../tests/stored/soak.arc"))]
fn stored_scripts_print_as_they_were_written(#[case] text: &str) {
    let script = parse(text);
    assert_eq!(script.to_string(), text);
    Reference::default().check(script.program()).unwrap();
}

#[test]
fn a_race_of_the_first_release_makes_the_calls_that_it_did() {
    let expected = "\
a = new own-count
a2 = retain a
b = new own-count
w = weak a
race {
  side {
    c = retain a
    release c
    x = weak a
    load x
    destroy x
    x = copy w
    load x
    destroy x
    release a
  }
  side {
    w = weak a2
    w = weak b
    w = weak nil
    load w
    push p2
    load-autorelease w
    pop p2
    push p2
    autorelease a2
    pop p2
  }
  parallel 4000
}
";
    assert_eq!(parse(include_str!("../../tests/stored/race.arc")).to_string(), expected);
    let counts_only = parse("RACE 7\r\n{ autorelease a; retain a }\r\n{ }");
    assert!(!counts_only.features().contains(Feature::Weak), "{counts_only}");
    for rest in [
        "{ x = move w } { x = move w }",
        "{ destroy x } { w = weak b }",
        "{ claim a } { x = move w }",
    ] {
        parse(&format!("race 1 {rest}"));
    }
}

#[test]
fn every_rule_id_that_users_may_have_stored_still_reads() {
    let known: KnownFailures =
        include_str!("../../tests/stored/known-failures.txt").parse().unwrap();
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
#[case(
    "a = new\n  relaese a",
    "2:3: `relaese` is no statement, and no `=` follows it; did you mean `release`?\n      relaese a\n      ^"
)]
#[case("a = new; b = retian a", "1:14: `retian` is no verb; did you mean `retain`?")]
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
#[case("on t { }; a = new { exit t }", "1:21: a dealloc body cannot end a thread")]
#[case("a = new { on t { release self } }", "1:18: another thread has no `local`, and can only")]
#[case("a = new { w = weak self[2] }", "1:25: expected a number from 0 to 1")]
#[case("a = new; attach a.i nil", "1:10: `i` has a value only inside `repeat`")]
#[case("a = new; attach a.key nil", "1:19: expected a number from 0 to")]
#[case("a = new; synchronize a { race { side { } side { } } }", "1:26: a race cannot be inside")]
#[case("attached result", "1:1: `result` is borrowed, so nothing would keep it")]
#[case(
    "a = new; race { side { set-class a } side { } }",
    "1:24: changing a class need not be atomic"
)]
#[case("a = new; race { side { synchronize a { } } side { } }", "1:24: sides that hold locks")]
#[case("on t { exit t }", "1:8: threads are switched and ended from outside")]
#[case("a = new tagged { release nil }", "1:1: this kind of object is never deallocated")]
#[case("release result", "1:1: `result` is borrowed")]
#[case("wait", "1:1: `wait` belongs inside `run-loop`")]
#[case("repeat -1 { }", "1:8: expected a number from 0 to 5000000, found `-1`")]
#[case("expect w nil", "1:8: expected `dealloc`, `alive`")]
#[case("push p\nsoak 3", "2:1: `soak` must be the first statement")]
#[case("soak 3\non t { }", "1:1: a soak runs on one thread")]
#[case(
    "race 10 { load v } { }",
    "1:11: a race with a number of rounds can only use these steps: release a;"
)]
#[case("a = new; race { side { release a } side { b = a } }", "1:10: two sides use `a` in ways")]
#[case("w = weak nil; race { side { x = move w } side { load w } }", "1:15: two sides use `w`")]
#[case("race { side { } }", "1:1: a race has two or three sides")]
#[case("race { side { } side { } schedule 3 }", "1:35: expected the number of a side above")]
#[case("race { release nil }", "1:8: expected `side`")]
#[case("side { }", "1:1: `side` belongs directly inside `race`")]
#[case("repeat 2 { race { side { } side { } } }", "1:12: a race cannot be inside another block")]
#[case("on t { }; race { side { } side { } }", "1:1: a script with a race has no other race")]
#[case("u = unretained nil; w = weak-unretained u", "1:21: `weak-unretained` belongs in a side")]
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

/// The first release let a script name a variable anything but its own words. So must later ones.
#[test]
fn a_verb_that_came_after_the_first_release_can_name_a_variable() {
    let first_release = "push pop retain release autorelease retain-autorelease return retain-return \
                         claim unsafe-claim weak weak-or-nil load load-autorelease copy move destroy \
                         peek unretained count send associate wait exit";
    let words = Operation::ALL.iter().filter_map(|operation| operation.row().word);
    let later = Vec::from_iter(
        words.filter(|word| !first_release.split(' ').chain([""]).any(|it| it == *word)),
    );
    assert!(!later.is_empty());
    let uses = [
        "repeat 2 { a = NAME; NAME = new; NAME[i] = NAME[1] }; w = weak NAME; release NAME; expect NAME nil",
        "push p; NAME = new; return NAME; NAME = claim; b = claim NAME; b = NAME; expect dealloc NAME",
        "declare NAME; a = NAME",
        "push NAME; pop NAME",
        "NAME = weak nil; a = load NAME; x = copy NAME",
        "on NAME { }; exit NAME",
    ];
    for (word, text) in later.into_iter().flat_map(|word| uses.map(|text| (word, text))) {
        let (script, plain) =
            (parse(&text.replace("NAME", word)), parse(&text.replace("NAME", "n")));
        assert_eq!(script.program().statements, plain.program().statements, "{word}: {text}");
        assert_eq!(parse(&script.to_string()), script);
    }
}

#[test]
fn a_verb_and_a_variable_can_share_a_word() {
    let text = "push p\nclaim = new\nlater = claim\nreturn claim\nlater\nclaim = claim result\n";
    let script = parse(text);
    let operations = script.program().statements.iter().filter_map(|it| it.operation());
    use Operation::{Claim, Later, Push, Return, StoreStrong};
    assert_eq!(Vec::from_iter(operations), [Push, StoreStrong, Return, Later, Claim]);
    assert_eq!(script.to_string(), text);
}

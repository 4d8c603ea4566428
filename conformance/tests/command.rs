//! `arcspec check`, `run` and `rules`, as a user runs them.

mod common;

use arcspec::Rule;
use common::{
    PACKAGE, arcspec, check, compile, example_port, file, libarcrt, report, rules, run, test_port,
    violations,
};
use rstest::rstest;
use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;
use tempfile::TempDir;

fn replay(variants: &str, script: &Path) -> Command {
    let mut command = arcspec();
    command.env("ARC_TEST_VARIANT", variants).arg("run").arg(script).arg("--port").arg(test_port());
    command
}

#[test]
fn the_built_in_runtime_conforms_and_the_seed_comes_first() {
    let ran = run(arcspec().args(["check", "--seed", "7", "--cases", "3000"])).succeeds();
    assert!(ran.stdout.starts_with("seed 7\n"), "{}", ran.stdout);
    ran.says("strictly").says(" programs and ").says("conforms: ");
}

#[rstest]
#[case::as_it_ships("NO")]
#[case::with_a_page_for_each_pool("YES")]
fn the_c_library_conforms_strictly(#[case] page_for_each_pool: &str) {
    let mut command = arcspec();
    command.env("OBJC_DEBUG_POOL_ALLOCATION", page_for_each_pool).arg("check").arg(libarcrt());
    let (ran, report) = report(command.args(["--strict", "--seed", "2", "--cases", "3000"]));
    ran.succeeds();
    let passed = rules(&report, "passed");
    // These need a kind of object that it lacks, a wrapper, a second processor and glibc.
    let excused = Rule::CountOwn
        | Rule::ObjectClass
        | Rule::SafetyMemory
        | Rule::CountRace
        | Rule::WeakRace
        | Rule::PropertyRace
        | Rule::SafetyLeak;
    for rule in Rule::checked() - excused {
        assert!(passed.contains(&rule.id()), "{rule} was not exercised");
    }
}

#[test]
fn the_example_port_conforms() {
    let port = example_port("example-port", &[], &[]);
    run(arcspec().arg("check").arg(port).args(["--seed", "1", "--cases", "1500", "--require-all"]))
        .succeeds()
        .says("\nconforms: ");
}

#[rstest]
#[case("page_edge_drops_entry", "pool.drain")]
#[case("fifth_referrer_dropped", "")]
#[case("store_dying_aborts", "weak.store-dying")]
#[case("full_stack_exits", "safety.crash")]
#[case("load_dying_keeps_lock", "safety.hang")]
#[case("leak_weak_records", "safety.leak")]
fn a_saved_script_is_short_and_replays(#[case] fault: &str, #[case] rule: &str) {
    let out = TempDir::new().unwrap();
    run(check(fault).arg("--fail-fast").arg("--out").arg(out.path()))
        .exits(1)
        .says(&format!("failing: {rule}"));
    let saved = fs::read_dir(&out).unwrap().map(|file| file.unwrap().path());
    let is_it = |name: &str| name.starts_with(rule) && name.ends_with("-1.arc");
    let script =
        saved.into_iter().find(|path| is_it(&path.file_name().unwrap().to_string_lossy())).unwrap();

    assert!(fs::read_to_string(&script).unwrap().lines().count() <= 8);
    run(&mut replay(fault, &script)).exits(1).says(&format!("FAILED: {rule}"));
    run(&mut replay("", &script)).succeeds();
}

#[test]
fn one_broken_rule_does_not_hide_the_others_and_each_is_reported_once() {
    let (ran, report) = report(&mut check(
        "release_null_crashes,dealloc_reentered,store_dying_returns_it,return_outlives_pop",
    ));
    ran.exits(1);
    assert_eq!(
        rules(&report, "failed"),
        ["count.dying-self", "return.pool", "weak.store-dying", "safety.crash"]
    );
    let symptoms = Vec::from_iter(violations(&report).iter().map(|it| &it["symptom"]));
    assert_eq!(symptoms, ["twice", "stored-dying", "crash", "late"], "the worst comes first");
}

#[test]
fn a_difference_is_described_and_fails_only_a_strict_check() {
    run(&mut check("oldest_first"))
        .succeeds()
        .says("differs: pool.order")
        .says("drains oldest first");
    run(check("oldest_first").arg("--strict")).exits(1).says("FAILED: pool.order");
}

#[rstest]
#[case("no_pool_aborts", "pool.missing")]
#[case("over_release_aborts", "count.unbalanced-self")]
#[case("exit_leaks_pools", "pool.thread-exit")]
#[case("hand_off_never", "return.hand-off")]
#[case("hand_off_never", "return.unsafe-hand-off")]
#[case("move_keeps_source", "weak.move-source")]
#[case("opaque_weak", "weak.bits")]

fn a_legal_port_breaks_only_reference_rules_when_held_strictly(
    #[case] variant: &str,
    #[case] rule: &str,
) {
    let (_, report) = report(check(variant).args(["--strict", "--without", "races,soaks,bulk"]));
    let failed = rules(&report, "failed");
    assert!(failed.contains(&rule), "{failed:?}");
    assert!(
        Rule::ALL.iter().all(|rule| !rule.is_binding() || !failed.contains(&rule.id())),
        "{failed:?}"
    );
}

#[test]
fn a_strict_check_does_not_report_a_violation_again_as_differences() {
    let (_, report) = report(check("store_null_ignored").args([
        "--strict",
        "--without",
        "races,soaks,bulk,peek,dying-self",
    ]));
    let failed = rules(&report, "failed");
    assert!(failed.contains(&"weak.store") && !failed.contains(&"model.trace"), "{failed:?}");
}

#[test]
fn ids_filter_a_run() {
    let (ran, report) = report(check("store_dying_returns_it").args(["--rule", "Pool.Drain,call"]));
    ran.succeeds().says("weak.store-dying is also violated");
    assert_eq!(rules(&report, "passed"), ["pool.drain", "call.result"]);
    run(check("").args(["--rule", "pool.drian"])).exits(2).says("no rule matches `pool.drian`");
    run(check("").args(["--rule", "count.own"])).exits(2).says("every selected rule was skipped");
}

#[test]
fn jobs_change_nothing_and_shards_share_the_programs() {
    let outcome = |fault, options: &[&str]| {
        let (_, mut report) = report(check(fault).args(["--without", "races,soaks"]).args(options));
        report["seconds"].take();
        report
    };
    assert_eq!(
        outcome("return_outlives_pop", &["--jobs", "1"]),
        outcome("return_outlives_pop", &["--jobs", "3"])
    );
    let calls = |options: &[&str]| {
        report(
            arcspec()
                .args(["check", "--seed=1", "--without=races,soaks"])
                .args(options),
        )
        .1["calls"]
            .as_u64()
            .unwrap()
    };
    // Every shard runs the rules' examples too.
    let shared = |each: u64| {
        let [half, whole] = [each, 2 * each].map(|cases| format!("--cases={cases}"));
        calls(&[&half, "--shard=1/2"]) + calls(&[&half, "--shard=2/2"]) - calls(&[&whole])
    };
    assert_eq!(shared(700), shared(1));
}

#[test]
fn a_time_budget_ends_the_search() {
    run(arcspec().args(["check", "--time", "200ms"])).succeeds().says("conforms");
}

#[test]
fn a_library_that_cannot_be_checked_gives_exit_2_and_the_cause() {
    let folder = TempDir::new().unwrap();
    let refuses = |path: &Path, cause| run(arcspec().arg("check").arg(path)).exits(2).says(cause);
    refuses(&folder.path().join("missing.so"), "missing.so");
    refuses(&file(&folder, "notes.so", "hello"), "library");
    refuses(&compile("no-arc", &[file(&folder, "no-arc.c", "int x;")]), "ARC entry points");
    let dies =
        "#include <stdlib.h>\n__attribute__((constructor)) static void die(void) { abort(); }";
    refuses(&compile("dies", &[file(&folder, "dies.c", dies)]), "while loading the port");
    // Under qemu, a program that is missing seems to start and then to exit.
    let emulated = arcspec().get_program() != env!("CARGO_BIN_EXE_arcspec");
    let cause = if emulated { "loading the port with" } else { "cannot run" };
    run(arcspec().args(["check", "--bisect", "missing.so"])).exits(125);
    run(arcspec().args(["check", "--wrapper", "/no/such/wrapper"]))
        .exits(2)
        .says(&format!("{cause} /no/such/wrapper"));
}

#[test]
fn run_holds_a_port_to_the_expect_lines_that_every_port_owes() {
    let folder = TempDir::new().unwrap();
    let order = |order: &str| {
        let text = format!(
            "push p; a = new; b = new; autorelease a; autorelease b; pop p; expect dealloc {order}"
        );
        file(&folder, "order.arc", &text)
    };
    run(&mut replay("oldest_first", &order("b, a"))).succeeds().says("differs: pool.order");
    run(replay("oldest_first", &order("b, a")).arg("--strict"))
        .exits(1)
        .says("observed:    dealloc a, b");
    run(&mut replay("oldest_first", &order("a, b"))).succeeds();
    run(&mut replay("oldest_first", &order("b, a; expect live 7"))).exits(1).says("expect live 7");
    let count =
        file(&folder, "count.arc", "push p; a = new; return a; b = claim; expect count a 1");
    run(&mut replay("hand_off_never", &count)).succeeds().says("differs");
    run(&mut replay("oldest_first", &order("a"))).exits(1).says("script.expect");
    run(arcspec().arg("run").arg(order("a, b"))).exits(1).says("expected:    expect dealloc a, b");
}

#[test]
fn run_says_what_it_skips_and_where_a_script_is_wrong() {
    let folder = TempDir::new().unwrap();
    let run_text = |text| run(arcspec().arg("run").arg(file(&folder, "x.arc", text)));
    run_text("push p; pop p; pop p").succeeds().says("1 of its statements");
    run_text("# nothing\n").exits(2).says("x.arc:1:1: the script has no statements");
    run_text("a = new block").exits(2).says("x.arc: skipped: ");
    run_text("push p\n pop").exits(2).says("x.arc:2:5: expected the name of a pool");
}

#[test]
fn rules_lists_each_id_with_its_basis_and_source() {
    let all = run(arcspec().arg("rules")).succeeds();
    assert!(
        Rule::ALL
            .iter()
            .all(|rule| all.stdout.contains(rule.id()) && all.stdout.contains(rule.source()))
    );
    assert!(
        !run(arcspec().args(["rules", "weak"]))
            .succeeds()
            .says("weak.zero")
            .stdout
            .contains("pool.drain")
    );
}

/// `ARCSPEC_BLESS=1 cargo test` rewrites the table.
#[test]
fn the_catalogue_in_the_docs_is_in_step() {
    let path = format!("{PACKAGE}/../docs/rules.md");
    let page = fs::read_to_string(&path).unwrap();
    let (before, table) = page.split_once("|---|---|---|---|\n").unwrap();
    let row = |rule: &Rule| {
        format!("| `{rule}` | {} | {} | {} |\n", rule.basis(), rule.requirement(), rule.source())
    };
    let expected: String = Rule::ALL.iter().map(row).collect();
    match std::env::var_os("ARCSPEC_BLESS") {
        Some(_) => fs::write(path, format!("{before}|---|---|---|---|\n{expected}")).unwrap(),
        None => assert_eq!(table, expected),
    }
}

#[cfg(target_os = "linux")]
#[rstest]
fn no_worker_outlives_the_command(#[values("-INT", "-KILL")] signal: &str) {
    // A copy of the port gives this test's processes a name of their own.
    let folder = TempDir::new().unwrap();
    let port = folder.path().join("port.so");
    fs::copy(test_port(), &port).unwrap();
    let processes = || {
        let lines = fs::read_dir("/proc")
            .unwrap()
            .filter_map(|entry| fs::read(entry.ok()?.path().join("cmdline")).ok());
        lines.filter(|line| String::from_utf8_lossy(line).contains(port.to_str().unwrap())).count()
    };
    let eventually = |condition: &dyn Fn() -> bool| {
        (0..3000).any(|_| {
            std::thread::sleep(Duration::from_millis(10));
            condition()
        })
    };
    // A background job inherits an ignored SIGINT.
    let (mut command, arcspec) = (Command::new("env"), arcspec());
    command.arg("--default-signal").arg(arcspec.get_program()).args(arcspec.get_args());
    command
        .env("ARC_TEST_VARIANT", "full_spill_set_spins")
        .arg("check")
        .arg(&port)
        .args(["--time=1m", "--jobs=1"]);
    let mut command = command.stdout(Stdio::null()).spawn().unwrap();
    assert!(
        eventually(&|| processes() >= 4),
        "the command, its worker and their children are running"
    );
    run(Command::new("sh").args(["-c", "kill $0 $1", signal, &command.id().to_string()]))
        .succeeds();
    assert_eq!(command.wait().unwrap().code(), None);
    assert!(eventually(&|| processes() == 0));
}

#[rstest]
#[case::nested(b"repeat 1 { ".repeat(1_000_000), ":1:714: blocks nest more than 64 deep")]
#[case::large(vec![b'\n'; 17 << 20], ": the file is larger than 16 MiB")]
fn an_oversized_script_is_refused_under_a_memory_cap(
    #[case] bytes: Vec<u8>,
    #[case] message: &str,
) {
    let script = tempfile::NamedTempFile::new().unwrap();
    fs::write(&script, bytes).unwrap();
    let path = script.path();
    let arcspec = arcspec();
    // An emulator reserves gigabytes of address space, but does not write to them.
    let mut capped = Command::new("sh");
    capped
        .args(["-c", "ulimit -d 300000; exec \"$@\"", "sh"])
        .arg(arcspec.get_program())
        .args(arcspec.get_args());
    run(capped.arg("run").arg(path)).exits(2).says(&format!("{}{message}", path.display()));
}

//! A fault never becomes a pass, and a sound port is never accused.

mod common;

use common::{arcspec, check, example_port, file, libarcrt, report, rules, run, test_port};
use rstest::rstest;
use std::path::Path;
use std::process::Command;

fn check_of(library: &Path) -> Command {
    let mut command = arcspec();
    command.arg("check").arg(library).args(["--seed=1", "--cases=600"]);
    command
}

#[rstest]
#[case("load_tagged_crashes", "weak", "safety.crash")]
#[case("load_dying_keeps_lock", "weak.zero", "safety.hang")]
#[case("full_stack_exits", "pool", "safety.crash")]
fn a_crash_or_hang_fails_the_rules_whose_calls_it_is_in(
    #[case] fault: &str,
    #[case] filter: &str,
    #[case] rule: &str,
) {
    run(check(fault).args(["--rule", filter, "--fail-fast"]))
        .exits(1)
        .says(&format!("failing: {rule}"));
}

#[test]
fn a_crash_in_other_calls_is_only_noted() {
    run(check("load_tagged_crashes").args(["--rule", "pool"]))
        .succeeds()
        .says("safety.crash is also violated");
}

#[rstest]
#[case("objc_storeWeak", "weak")]
#[case("objc_loadWeak", "load-autorelease")]
#[case("objc_moveWeak", "move")]
#[case("objc_autoreleasePoolPop", "pools")]
#[case("objc_retainAutoreleasedReturnValue", "claim")]
#[case("objc_storeStrong", "store-strong")]
#[case("objc_retain", "retain")]
fn a_family_that_is_only_partly_there_is_an_error_unless_it_is_left_out(
    #[case] symbol: &str,
    #[case] feature: &str,
) {
    let port = example_port(&format!("no-{symbol}"), &[], &[&format!("-D{symbol}=lost")]);
    run(&mut check_of(&port))
        .exits(2)
        .says(&format!("but no {symbol}; "))
        .says(&format!("--without {feature}`"));
    run(check_of(&port).args(["--without", feature, "--require-all"]))
        .succeeds()
        .says("\nnot checked: ");
}

#[test]
fn a_port_that_lacks_a_whole_area_says_so_first_and_fails_if_all_are_required() {
    let symbols = [
        "initWeak",
        "storeWeak",
        "loadWeak",
        "loadWeakRetained",
        "copyWeak",
        "moveWeak",
        "destroyWeak",
    ];
    let flags = symbols.map(|symbol| format!("-Dobjc_{symbol}=lost_{symbol}"));
    let port = example_port("no-weak", &[], &flags.each_ref().map(String::as_str));
    run(&mut check_of(&port))
        .succeeds()
        .says("\nnot checked: weak references\nthe rest conforms: ");
    let xml = tempfile::NamedTempFile::new().unwrap();
    run(check_of(&port).args(["--require-all", "--junit"]).arg(xml.path()))
        .exits(1)
        .says("does not conform");
    assert!(std::fs::read_to_string(xml).unwrap().contains("<failure"));
}

#[rstest]
fn the_smallest_budget_exercises_every_rule(#[values("1/1", "2/7")] shard: &str) {
    let mut command = arcspec();
    command.arg("check").arg(libarcrt()).args(["--strict", "--cases=1", "--shard", shard]);
    let (ran, report) = report(&mut command);
    ran.succeeds();
    // Parallel races need idle processors, and under an emulator the heap may not be glibc's.
    let mut skipped = rules(&report, "skipped");
    skipped.retain(|rule| !rule.ends_with(".race") && *rule != "safety.leak");
    assert_eq!(skipped, ["count.own", "object.class", "safety.memory"]);
}

#[test]
fn a_wrapper_that_checks_no_memory_does_not_pass_for_one() {
    let (ran, report) = report(check_of(&test_port()).args(["--wrapper", "nice"]));
    ran.succeeds();
    assert!(rules(&report, "skipped").contains(&"safety.memory"));
}

/// Reads the object's count once more after freeing it, which changes no result.
const USE_AFTER_FREE: (&str, &str) =
    ("free(object);", "free(object); (void)*(volatile char *)object;");

/// A wrapper that loads a sanitizer's runtime, as an instrumented library needs.
fn preloading(runtime: &str) -> String {
    let path = run(Command::new("cc").arg(format!("-print-file-name={runtime}"))).stdout;
    // ThreadSanitizer needs its own layout of memory, which recent kernels randomise too far.
    format!("setarch -R env LD_PRELOAD={}", path.trim())
}

#[test]
#[ignore = "needs valgrind"]
fn valgrinds_errors_become_verdicts() {
    let faulty = example_port("valgrind", &[USE_AFTER_FREE], &["-w"]);
    let options = ["--wrapper=valgrind", "--cases=1", "--without=bulk,races", "--fail-fast"];
    let check = |port: &Path| report(arcspec().arg("check").arg(port).args(options));
    check(&faulty).0.exits(1).says("failing: safety.memory").says("Invalid read").says("free'd");
    assert!(rules(&check(&test_port()).1, "passed").contains(&"safety.memory"));
}

#[rstest]
#[ignore = "needs the sanitizers"]
fn address_sanitizers_errors_become_verdicts(
    #[values("", " ASAN_OPTIONS=detect_leaks=0")] options: &str,
) {
    let wrapper = preloading("libasan.so") + options;
    let check = |name, edits| {
        let port =
            example_port(&format!("{name}{}", options.len()), edits, &["-w", "-fsanitize=address"]);
        report(check_of(&port).args(["--without=bulk", "--fail-fast", "--wrapper", &wrapper]))
    };
    check("asan-faulty", &[USE_AFTER_FREE])
        .0
        .exits(1)
        .says("failing: safety.memory")
        .says("heap-use-after-free");
    assert!(rules(&check("asan-sound", &[]).1, "passed").contains(&"safety.memory"));
}

#[test]
#[ignore = "needs the sanitizers"]
fn thread_sanitizer_has_nothing_to_say_of_a_sound_port() {
    let port = example_port("tsan", &[], &["-fsanitize=thread", "-w"]);
    run(check_of(&port).args(["--without=bulk", "--wrapper", &preloading("libtsan.so")]))
        .succeeds();
}

/// Makes every release wait for a thread that was started when the library was loaded.
const SERVER: &str = "
#include <pthread.h>
#include <semaphore.h>
static sem_t asked, answered;
static void *serve(void *unused) { for (;;) sem_wait(&asked), sem_post(&answered); return unused; }
__attribute__((constructor)) static void start(void) {
    pthread_t thread;
    sem_init(&asked, 0, 0), sem_init(&answered, 0, 0), pthread_create(&thread, 0, serve, 0);
}
void real_release(void *);
#undef objc_release
void objc_release(void *object) { sem_post(&asked), sem_wait(&answered), real_release(object); }";

#[test]
fn a_port_that_starts_a_thread_when_it_is_loaded_conforms() {
    let folder = tempfile::tempdir().unwrap();
    let server = file(&folder, "server.c", SERVER);
    let port =
        example_port("threaded", &[], &["-Dobjc_release=real_release", server.to_str().unwrap()]);
    run(check_of(&port).args(["--without=bulk,races,soaks"])).succeeds().says("\nconforms: ");
    let script = file(&folder, "race.arc", "race 1 { release a } { release a }");
    run(arcspec().arg("run").arg(script).arg("--port").arg(port)).succeeds();
}

#[rstest]
#[case("load_tagged_crashes", "where it crashes:", "objc_loadWeakRetained (weak.c:")]
#[case("store_dying_aborts", "where it crashes:", "objc_initWeak (weak.c:")]
#[case("load_dying_keeps_lock", "where it hangs:", "zero_weak_variables (referrers.c:")]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
fn a_crash_or_hang_shows_the_librarys_backtrace(
    #[case] fault: &str,
    #[case] title: &str,
    #[case] frame: &str,
) {
    let ran = run(check(fault).arg("--fail-fast")).exits(1).says(title).says(frame);
    assert!(!ran.stdout.contains("arcspec::"), "{}", ran.stdout);
}

#[test]
fn a_leak_of_64_kib_an_object_gets_a_verdict_within_a_memory_cap() {
    let leak = "memset(must(malloc(65536)), 1, 65536); *object = (struct object)";
    let port = example_port(
        "big-leak",
        &[("*object = (struct object)", leak)],
        &["-O0", "-includestring.h"],
    );
    let (mut capped, arcspec) = (Command::new("sh"), arcspec());
    capped
        .args(["-c", "ulimit -d 2000000; exec \"$@\"", "sh"])
        .arg(arcspec.get_program())
        .args(arcspec.get_args());
    let (ran, report) = report(capped.arg("check").arg(port).args(["--seed=1", "--cases=600"]));
    ran.exits(1);
    assert_eq!(rules(&report, "failed"), ["safety.leak"]);
}

#[test]
fn an_ignored_sigchld_changes_nothing() {
    let (mut command, check) = (Command::new("env"), check("release_null_crashes"));
    command.args(["--ignore-signal=CHLD", "ARC_TEST_VARIANT=release_null_crashes"]);
    run(command.arg(check.get_program()).args(check.get_args()).arg("--fail-fast"))
        .exits(1)
        .says("SIGSEGV");
}

#[test]
fn a_missing_temporary_folder_is_named() {
    run(check("").env("TMPDIR", "/no/such/folder"))
        .exits(2)
        .says("in /no/such/folder, which TMPDIR can change");
}

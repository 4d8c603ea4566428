//! Builds the programs in `programs/` against libarcrt, and runs them.

mod toolchain;

use std::env;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::LazyLock;
use toolchain::{cc, program};

const SIGABRT: i32 = 6;
const OPTIONS: [&str; 3] =
    ["OBJC_DEBUG_POOL_ALLOCATION", "OBJC_DEBUG_MISSING_POOLS", "OBJC_PRINT_POOL_HIGHWATER"];
/// Keeps glibc from registering restartable sequences, so that every object is shared.
const NO_FAST_PATH: (&str, &str) = ("GLIBC_TUNABLES", "glibc.pthread.rseq=0");

static CLIENT: LazyLock<Program> = LazyLock::new(|| Program::c("client"));
static CASES: LazyLock<Program> = LazyLock::new(|| Program::c("cases"));
static STRESS: LazyLock<Program> = LazyLock::new(|| Program::c("stress"));

/// Which form of libarcrt a program links.
#[derive(Clone, Copy)]
enum Library {
    Shared,
    Static,
    #[cfg(target_os = "linux")]
    Neither,
}

impl Library {
    /// Cargo puts both forms beside this test.
    fn path(self) -> Option<PathBuf> {
        let extension = match self {
            Self::Shared => env::consts::DLL_EXTENSION,
            Self::Static => "a",
            #[cfg(target_os = "linux")]
            Self::Neither => return None,
        };
        Some(env::current_exe().unwrap().with_file_name("libarcrt").with_extension(extension))
    }
}

/// The C compiler, with these arguments.
fn cc_with(arguments: &[&str]) -> Command {
    let mut compiler = cc();
    compiler.args(arguments);
    compiler
}

struct Program(PathBuf);

impl Program {
    fn c(name: &str) -> Self {
        Self::build(cc(), &format!("{name}.c"), name, Library::Shared)
    }

    fn build(mut compiler: Command, source: &str, name: &str, library: Library) -> Self {
        let package = Path::new(env!("CARGO_MANIFEST_DIR"));
        let program = env::current_exe().unwrap().with_file_name(format!("arcrt-{name}"));
        // Another test process may be running the program, so it is replaced in one step.
        let draft = program.with_extension(std::process::id().to_string());
        compiler
            .args(["-Wall", "-Wextra", "-Werror", "-pthread", "-I"])
            .arg(package.join("include"));
        compiler
            .arg(package.join("tests/programs").join(source))
            .args(library.path())
            .arg("-o")
            .arg(&draft);
        let built = Outcome::of(&mut compiler);
        assert!(built.status.success(), "{}", built.stderr);
        std::fs::rename(draft, &program).unwrap();
        Self(program)
    }

    fn run(&self, arguments: &[&str], options: &[(&str, &str)]) -> Outcome {
        Self::start(program(&self.0), arguments, options)
    }

    fn start(mut command: Command, arguments: &[&str], options: &[(&str, &str)]) -> Outcome {
        for option in OPTIONS {
            command.env_remove(option);
        }
        Outcome::of(command.args(arguments).envs(options.iter().copied()))
    }

    fn memcheck(&self, arguments: &[&str]) -> Outcome {
        let mut valgrind = Command::new("valgrind");
        valgrind.args(["--quiet", "--error-exitcode=9", "--leak-check=full", "--fair-sched=yes"]);
        valgrind.args(["--show-leak-kinds=definite", "--errors-for-leak-kinds=definite"]);
        valgrind.arg(&self.0);
        Self::start(valgrind, arguments, &[])
    }
}

struct Outcome {
    status: ExitStatus,
    stdout: String,
    stderr: String,
}

impl Outcome {
    fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap_or_else(|cause| panic!("{command:?}: {cause}"));
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
        Self { status: output.status, stdout, stderr }
    }

    #[track_caller]
    fn assert_ok(&self) {
        assert!(self.status.success(), "{}: {}", self.status, self.stderr);
        assert_eq!(self.stdout, "ok\n");
    }

    /// It aborted with this message, and nothing was deallocated.
    #[track_caller]
    fn assert_aborted(&self, message: &str) {
        assert_eq!(self.status.signal(), Some(SIGABRT), "{}", self.stderr);
        assert!(self.stderr.contains(message), "{}", self.stderr);
        assert_eq!(self.stdout, "");
    }

    fn deallocs(&self) -> usize {
        assert!(self.status.success(), "{}: {}", self.status, self.stderr);
        self.stdout.lines().count()
    }
}

#[test]
fn the_client_runs_on_the_shared_library() {
    let outcome = CLIENT.run(&[], &[]);
    outcome.assert_ok();
    assert!(outcome.stderr.contains("1 slots in use"));
}

#[test]
fn the_client_runs_on_the_static_library() {
    Program::build(cc(), "client.c", "static", Library::Static).run(&[], &[]).assert_ok();
}

/// Each way to link a program: a name, the compiler's arguments, and the library.
const LINKS: [(&str, &[&str], Library); 4] = [
    ("lazy", &["-Wl,-z,lazy"], Library::Shared),
    ("now", &["-Wl,-z,now", "-fno-plt"], Library::Shared),
    ("no-pie", &["-fno-pie", "-no-pie"], Library::Shared),
    ("static", &[], Library::Static),
];

#[test]
fn only_a_claim_that_directly_follows_the_call_gets_a_hand_off() {
    for (link, arguments, library) in LINKS {
        let name = format!("sites-{link}");
        Program::build(cc_with(arguments), "sites.c", &name, library).run(&[], &[]).assert_ok();
    }
}

#[test]
fn the_exports_for_what_objects_own_work_however_they_are_linked() {
    for (link, arguments, library) in LINKS {
        let name = format!("owned-{link}");
        Program::build(cc_with(arguments), "owned.c", &name, library).run(&[], &[]).assert_ok();
    }
}

#[test]
fn the_debug_options_change_no_behaviour_inside_pools() {
    for option in [OPTIONS[0], OPTIONS[2]] {
        CLIENT.run(&[], &[(option, "YES")]).assert_ok();
    }
    STRESS.run(&["2"], &OPTIONS.map(|option| (option, "YES"))).assert_ok();
}

#[test]
fn parallel_threads_deallocate_each_object_once() {
    STRESS.run(&["100"], &[]).assert_ok();
}

#[test]
fn atomics_give_the_same_results_as_the_fast_path() {
    CLIENT.run(&[], &[NO_FAST_PATH]).assert_ok();
    STRESS.run(&["20", "fork"], &[NO_FAST_PATH]).assert_ok();
}

#[test]
fn the_child_of_a_fork_amid_busy_threads_can_go_on() {
    STRESS.run(&["30", "fork"], &[]).assert_ok();
}

#[cfg(target_os = "linux")]
mod process {
    use super::*;

    static SHARED: LazyLock<Program> = LazyLock::new(|| Program::c("process"));
    static STATIC: LazyLock<Program> =
        LazyLock::new(|| Program::build(cc(), "process.c", "process-static", Library::Static));

    #[test]
    #[ignore = "needs leave to lock 8 MiB of memory"]
    fn a_release_keeps_errno_when_memory_is_locked() {
        SHARED.run(&["locked-memory"], &[]).assert_ok();
    }

    #[test]
    fn fork_handlers_may_use_the_runtime() {
        SHARED.run(&["fork-handlers"], &[]).assert_ok();
        STATIC.run(&["fork-handlers"], &[]).assert_ok();
    }

    #[test]
    fn the_child_of_a_fork_amid_the_first_use_can_go_on() {
        SHARED.run(&["fork-in-first-use"], &[]).assert_ok();
    }

    #[test]
    fn waiting_for_a_lock_is_not_a_cancellation_point() {
        SHARED.run(&["cancel"], &[]).assert_ok();
    }

    #[test]
    fn a_sandbox_may_refuse_membarrier_after_loading() {
        SHARED.run(&["sandbox"], &[]).assert_ok();
    }

    #[test]
    fn a_sandboxed_owner_may_fork() {
        SHARED.run(&["sandbox-and-fork"], &[]).assert_ok();
    }

    #[test]
    fn threads_that_use_only_their_own_objects_never_call_membarrier() {
        SHARED.run(&["own-objects"], &[]).assert_ok();
    }

    #[test]
    #[cfg(target_arch = "x86_64")]
    fn a_retain_and_a_release_finish_wherever_another_threads_call_is_suspended() {
        let program =
            Program::build(cc_with(&["-Wl,-z,now"]), "suspend.c", "suspend", Library::Shared);
        program.run(&[], &[]).assert_ok();
        program.run(&[], &[NO_FAST_PATH]).assert_ok();
    }

    /// Builds `plugin.c` with this much thread-local data, and gives its path.
    fn plugin(own_bytes: usize, library: Library) -> String {
        let size = format!("-DOWN_BYTES={own_bytes}");
        let compiler = cc_with(&["-shared", "-fPIC", "-Wl,-Bsymbolic", &size]);
        let Program(path) =
            Program::build(compiler, "plugin.c", &format!("plugin-{own_bytes}"), library);
        path.to_str().unwrap().into()
    }

    #[test]
    fn a_thread_may_exit_after_a_library_that_embeds_the_runtime_is_closed() {
        SHARED.run(&["unload", &plugin(1, Library::Static)], &[]).assert_ok();
    }

    static LOAD: LazyLock<Program> =
        LazyLock::new(|| Program::build(cc(), "load.c", "load", Library::Neither));

    #[test]
    fn a_plugin_that_embeds_the_runtime_loads_whatever_thread_local_data_it_has() {
        for own_bytes in [2, 2 << 10, 1 << 20] {
            LOAD.run(&[&plugin(own_bytes, Library::Static)], &[]).assert_ok();
        }
    }

    #[test]
    fn the_shared_library_loads_with_or_without_static_thread_local_space() {
        let compiler = cc_with(&["-shared", "-fPIC"]);
        let Program(taker) =
            Program::build(compiler, "static_tls.c", "static-tls", Library::Neither);
        let plugin = plugin(3, Library::Shared);
        LOAD.run(&[&plugin], &[]).assert_ok();
        LOAD.run(&[taker.to_str().unwrap(), &plugin], &[]).assert_ok();
    }
}

#[test]
fn each_bad_pop_aborts_with_its_cause() {
    for (kind, cause) in [
        ("null", "the token is null"),
        ("object", "the token did not come from a push"),
        ("thread", "the pool belongs to another thread"),
        ("twice", "the pool was popped already\n"),
        ("gone", "the pool was popped already, and its page is gone"),
        ("reused", "the pool was popped already, and its slot has been reused"),
        ("draining", "the pool, or one inside it, is being drained"),
        ("run-loop", "no run loop is running"),
    ] {
        CASES
            .run(&["bad-pop", kind], &[])
            .assert_aborted(&format!("arcrt: bad autorelease pool pop: {cause}"));
    }
}

#[test]
fn a_damaged_header_is_reported() {
    // Word 4 is the high-water mark, which leads nowhere.
    for word in ["0", "1", "2", "3", "5", "6"] {
        CASES.run(&["damage", word], &[]).assert_aborted("is damaged");
    }
}

#[test]
fn a_weak_variable_that_was_assigned_directly_is_reported() {
    CASES.run(&["stray-weak"], &[]).assert_aborted("no weak store put there");
}

#[test]
fn debug_pool_allocation_gives_each_pool_a_page_that_its_pop_frees() {
    for (value, pages) in [("NO", [2, 1, 1]), ("YES", [4, 2, 0])] {
        let outcome = CASES.run(&["nested-pools"], &[(OPTIONS[0], value)]);
        let dumps = outcome.stderr.split("AUTORELEASE POOLS").skip(1);
        assert_eq!(Vec::from_iter(dumps.map(|dump| dump.matches("PAGE").count())), pages);
        assert_eq!(outcome.deallocs(), 1);
    }
}

#[test]
fn debug_missing_pools_logs_and_leaks_or_aborts() {
    let message = "autoreleased with no pool in place";
    for (value, logged) in [("NO", 0), ("YES", 2)] {
        let outcome = CASES.run(&["no-pool"], &[(OPTIONS[1], value)]);
        assert_eq!(
            (outcome.stderr.matches(message).count(), outcome.deallocs()),
            (logged, 4 - logged)
        );
    }
    CASES.run(&["no-pool"], &[(OPTIONS[1], "fatal")]).assert_aborted(message);
}

#[test]
fn print_pool_highwater_logs_each_peak_more_than_256_above_the_last() {
    assert_eq!(CASES.run(&["peaks"], &[]).stderr, "");
    for page_per_pool in ["NO", "YES"] {
        let log = CASES.run(&["peaks"], &[(OPTIONS[2], "YES"), (OPTIONS[0], page_per_pool)]).stderr;
        let peaks: Vec<usize> =
            log.split_whitespace().filter_map(|word| word.parse().ok()).collect();
        assert_eq!(peaks, [257, 514, 2000, 2257]);
    }
}

#[test]
#[ignore = "needs valgrind"]
fn valgrind_finds_nothing_in_the_client_the_stress_run_or_a_stale_token() {
    CLIENT.memcheck(&[]).assert_ok();
    STRESS.memcheck(&["3"]).assert_ok();
    let stale = CASES.memcheck(&["bad-pop", "gone"]);
    stale.assert_aborted("its page is gone");
    assert!(!stale.stderr.contains("Invalid read"), "{}", stale.stderr);
}

#[test]
#[ignore = "needs valgrind"]
fn valgrind_sees_use_after_free() {
    for what in ["object", "page"] {
        let report = CASES.memcheck(&["use-after-free", what]).stderr;
        assert!(report.contains("Invalid read") && report.contains("free'd"), "{report}");
    }
}

#[test]
#[ignore = "needs the C compiler's AddressSanitizer"]
fn address_sanitizer_sees_use_after_free() {
    let mut compiler = cc();
    compiler.arg("-fsanitize=address");
    let report = Program::build(compiler, "cases.c", "asan", Library::Shared)
        .run(&["use-after-free", "page"], &[])
        .stderr;
    assert!(report.contains("heap-use-after-free"), "{report}");
}

/// Compiles Objective-C for this target, and returns the object file.
fn compile_objective_c(source: &str, arguments: &[&str]) -> PathBuf {
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    let name = format!("{source}{}.o", arguments.concat());
    let object = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    let mut clang = Command::new("clang");
    clang.arg(format!("--target={}-linux-gnu", env::consts::ARCH)).args(arguments);
    clang.args(["-fobjc-runtime=gnustep-1.9", "-fno-objc-exceptions"]);
    clang.args(["-fno-exceptions", "-fPIC", "-Wall", "-Wextra", "-Werror", "-c", "-I"]);
    clang.arg(package.join("include")).arg(package.join("tests/programs").join(source));
    let built = Outcome::of(clang.arg("-o").arg(&object));
    assert!(built.status.success(), "{}", built.stderr);
    object
}

#[test]
#[ignore = "needs clang"]
fn compiled_objective_c_runs() {
    for level in ["-O0", "-O2"] {
        let object = compile_objective_c("arc.m", &["-fobjc-arc", level]);
        Program::build(cc(), object.to_str().unwrap(), level, Library::Shared)
            .run(&[], &[])
            .assert_ok();
    }
}

/// The programs that use blocks, with and without ARC and optimisation. `name` keeps the files of
/// two tests apart.
fn block_programs(name: &str) -> Vec<Program> {
    let sources = [("blocks_arc.m", "-fobjc-arc"), ("blocks_manual.m", "-fobjc-weak")];
    let build = |(source, mode), level| {
        let object = compile_objective_c(source, &[mode, "-fblocks", level, &format!("-D{name}")]);
        let program = format!("{name}{mode}{level}");
        Program::build(cc(), object.to_str().unwrap(), &program, Library::Shared)
    };
    sources
        .into_iter()
        .flat_map(|source| ["-O0", "-O2"].map(|level| build(source, level)))
        .collect()
}

#[test]
#[ignore = "needs clang"]
fn compiled_blocks_run() {
    for program in block_programs("BLOCKS") {
        program.run(&[], &[]).assert_ok();
    }
}

#[test]
#[ignore = "needs clang and valgrind"]
fn valgrind_finds_nothing_in_compiled_blocks() {
    for program in block_programs("CHECKED_BLOCKS") {
        program.memcheck(&[]).assert_ok();
    }
}

#[test]
#[ignore = "needs clang"]
fn code_without_arc_keeps_a_returned_object_until_the_pop() {
    for options in [["-O0", "-fplt"], ["-O0", "-fno-plt"], ["-O2", "-fplt"], ["-O2", "-fno-plt"]] {
        let object = compile_objective_c("mixed.m", &["-fobjc-arc", options[0], options[1]]);
        for (link, arguments, library) in LINKS {
            let mut compiler = cc_with(arguments);
            compiler.args(options).arg(&object);
            let name = format!("mixed-{link}{}", options.concat());
            Program::build(compiler, "mixed.c", &name, library).run(&[], &[]).assert_ok();
        }
    }
}

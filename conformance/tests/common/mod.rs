//! What the integration tests share: the command, and the libraries that they aim it at.

#![allow(dead_code, reason = "each test uses only some of these")]

mod target;

pub use target::{cc, program};

use std::env::{self, consts};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

/// The folder of the `arcspec` package.
pub const PACKAGE: &str = env!("CARGO_MANIFEST_DIR");

/// The `arcspec` command.
pub fn arcspec() -> Command {
    program(env!("CARGO_BIN_EXE_arcspec"))
}

/// Builds C sources as a shared library among cargo's temporary files.
pub fn compile(name: &str, sources: &[PathBuf]) -> PathBuf {
    let library =
        Path::new(env!("CARGO_TARGET_TMPDIR")).join(name).with_extension(consts::DLL_EXTENSION);
    // Another test process may be using the library, so it is replaced in one step.
    let draft = library.with_extension(std::process::id().to_string());
    let mut cc = cc();
    cc.args(["-O1", "-g", "-shared", "-fPIC", "-pthread", "-Wall", "-Wextra", "-Werror"]);
    run(cc.arg(format!("-I{PACKAGE}/include")).args(sources).arg("-o").arg(&draft)).succeeds();
    std::fs::rename(draft, &library).unwrap();
    library
}

/// The C test port, which the variable `ARC_TEST_VARIANT` varies.
pub fn test_port() -> PathBuf {
    static PORT: LazyLock<PathBuf> = LazyLock::new(|| {
        compile("test-port", &files_in(&Path::new(PACKAGE).join("tests/ports"), "c"))
    });
    PORT.clone()
}

/// `ports/example.c` with each of `edits` made in it, as a shared library. `flags` go to the compiler.
pub fn example_port(name: &str, edits: &[(&str, &str)], flags: &[&str]) -> PathBuf {
    let mut text = include_str!("../../ports/example.c").to_owned();
    for (old, new) in edits {
        assert!(text.contains(old), "{old}");
        text = text.replace(old, new);
    }
    let source = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{name}.c"));
    std::fs::write(&source, text).unwrap();
    compile(name, &Vec::from_iter([source].into_iter().chain(flags.iter().map(PathBuf::from))))
}

/// A short check of the test port, with these variants.
pub fn check(variants: &str) -> Command {
    let mut command = arcspec();
    command.env("ARC_TEST_VARIANT", variants).arg("check").arg(test_port());
    command.args(["--seed", "1", "--cases", "1500"]);
    command
}

/// Runs a check, and gives its first report too.
pub fn report(command: &mut Command) -> (Ran, serde_json::Value) {
    let json = tempfile::NamedTempFile::new().unwrap();
    let ran = run(command.arg("--json").arg(json.path()));
    let mut json: serde_json::Value =
        serde_json::from_slice(&std::fs::read(json).unwrap()).unwrap();
    (ran, json["reports"][0].take())
}

/// The ids of the rules that have this verdict.
pub fn rules<'a>(report: &'a serde_json::Value, verdict: &str) -> Vec<&'a str> {
    let results = report["rules"].as_array().unwrap().iter().filter(|it| it["verdict"] == verdict);
    results.map(|result| result["rule"].as_str().unwrap()).collect()
}

/// The findings that are no mere differences.
pub fn violations(report: &serde_json::Value) -> Vec<&serde_json::Value> {
    report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it["symptom"] != "difference")
        .collect()
}

/// `command`, confined to one processor.
pub fn on_one_processor(command: &Command) -> Command {
    let first_processor = "exec taskset -c $(taskset -cp $$ | sed 's/.*: //; s/[-,].*//') \"$@\"";
    let mut pinned = Command::new("sh");
    pinned.args(["-c", first_processor, "sh"]).arg(command.get_program()).args(command.get_args());
    pinned.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    pinned
}

pub fn file(folder: &tempfile::TempDir, name: &str, text: &str) -> PathBuf {
    let path = folder.path().join(name);
    std::fs::write(&path, text).unwrap();
    path
}

/// The files in a folder that have this extension, in order.
pub fn files_in(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let mut files =
        Vec::from_iter(std::fs::read_dir(folder).unwrap().map(|file| file.unwrap().path()));
    files.retain(|path| path.extension() == Some(extension.as_ref()));
    files.sort();
    files
}

/// Builds a C program with a library, allowing no warning, and gives the executable.
pub fn link(source: &Path, library: &Path) -> PathBuf {
    let executable = source.with_extension(library.file_stem().unwrap());
    let mut cc = cc();
    cc.args(["-std=c11", "-trigraphs", "-Wall", "-Wextra", "-Werror"]).arg(source).arg(library);
    cc.args(["-ldl", "-pthread", "-Xlinker", "-rpath", "-Xlinker"]).arg(library.parent().unwrap());
    run(cc.arg("-o").arg(&executable)).succeeds();
    executable
}

/// Between them these have every legal variant, and no two in one contradict each other.
pub const LEGAL_PORTS: [&str; 8] = [
    "oldest_first,no_pages,equal_tokens,null_tokens,hand_off_never,exit_leaks_pools,copy_by_load,\
     associations_descending,setter_skips_same,monitors_recycled",
    "random_order,odd_pages,hand_off_sometimes,move_keeps_source,quarantine,no_pool_aborts,spin_lock,\
     associations_shuffled,nonatomic_getter_autoreleases,block_marked_in_reserved",
    "merge_recent,tiny_pages,hand_off_by_inspection,hand_off_at_plus_zero,opaque_weak,over_release_aborts,autoreleased_self_aborts,\
     nonatomic_association_autoreleases,association_skips_same,byref_left_to_helper",
    "hand_off_by_address,hand_off_not_to_unsafe_claim,zero_before_dealloc,destroy_leaves_garbage,sleeping_lock,\
     associations_go_one_at_a_time,empty_associations_kept,monitor_lives_with_object",
    "batch_whole_pool,hand_off_by_inspection,yielding_lock,\
     zero_before_associations,properties_share_one_lock,weak_tombstones",
    "batch_whole_pool,batch_reversed,batch_zeroes_last,merge_recent,hand_off_by_address,\
     tables_never_shrink,associations_shuffled",
    "batch_small,oldest_first,batch_zeroes_at_release,hand_off_by_inspection,hand_off_sometimes,\
     freed_memory_scribbled,nonatomic_getter_autoreleases",
    "batch_shuffled,random_order,equal_tokens,opaque_weak,move_keeps_source,reader_writer_lock,\
     associations_go_one_at_a_time",
];

/// The faults that the default check is known to miss, which docs/results.md explains.
pub const MISSED: [&str; 10] = [
    "init_needs_double_alignment",
    "init_clears_next_word",
    "association_null_key_ignored",
    "property_mutable_copy_retains",
    "property_copies_under_lock",
    "block_dispose_reentered",
    "byref_forwarded_after_helper",
    "byref_weak_not_moved",
    "fresh_monitor_depth",
    "monitor_shared_by_stripe",
];

/// The test port's other faults that need a race, or those that do not.
pub fn faults(racing: bool) -> Vec<&'static str> {
    let is_wanted = |name: &&str| name.starts_with("race_") == racing && !MISSED.contains(name);
    variants("FAULT").into_iter().filter(is_wanted).collect()
}

/// The names of the test port's `"LEGAL"` or `"FAULT"` variants.
pub fn variants(class: &str) -> Vec<&'static str> {
    let name = |line: &'static str| line.strip_prefix(class)?.strip_prefix('(')?.split(',').next();
    include_str!("../ports/variants.def").lines().filter_map(name).collect()
}

/// `libarcrt`, which cargo builds beside the tests because they depend on it.
pub fn libarcrt() -> PathBuf {
    env::current_exe().unwrap().with_file_name("libarcrt").with_extension(consts::DLL_EXTENSION)
}

/// How a command ended.
#[derive(Debug)]
pub struct Ran {
    /// `None` if a signal ended it.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// Runs a command to its end.
pub fn run(command: &mut Command) -> Ran {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Ran { status: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "\n{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn succeeds(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        let said = self.stdout.contains(text) || self.stderr.contains(text);
        assert!(said, "{text:?} is not in:\n{}{}", self.stdout, self.stderr);
        self
    }
}

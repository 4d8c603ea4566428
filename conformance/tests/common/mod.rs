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
        let files = std::fs::read_dir(format!("{PACKAGE}/tests/ports"))
            .unwrap()
            .map(|file| file.unwrap().path());
        compile(
            "test-port",
            &files.filter(|path| path.extension() == Some("c".as_ref())).collect::<Vec<_>>(),
        )
    });
    PORT.clone()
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

//! What the fuzz targets do with their bytes. `docs/fuzzing.md` says how to run them.

use crate::checker::{Checker, Strictness, usable_features};
use crate::failure::Failure;
use crate::feature::{Feature, Features};
use crate::generate::Generator;
use crate::library::Library;
use crate::port::{Builtin, Port};
use crate::program::{Plan, Program};
use crate::report::KnownFailures;
use crate::script::Script;
use anyhow::{Context, Result, bail};
use std::ffi::OsString;
use std::path::PathBuf;

/// The most statements that an input costs on average.
const BUDGET: u64 = 200;

/// A fuzz target whose inputs are programs. It is spelled as `cargo fuzz` spells it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, clap::ValueEnum)]
#[strum(serialize_all = "snake_case")]
#[value(rename_all = "snake_case")]
pub enum Target {
    /// The built-in runtime against the model, on one thread.
    SingleThread,
    /// The same, on several threads that take turns.
    MultiThread,
    /// The library that the environment names.
    Port,
}

/// All that decides, besides the port's features, what an input means and whether it fails.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// `ARCSPEC_PORT`: the library, if it is not the built-in runtime.
    pub library: Option<PathBuf>,
    /// `ARCSPEC_MODE`: the index of the library's mode.
    pub mode: usize,
    /// `ARCSPEC_STRICT`: whether a library is held to the model, as the built-in runtime always is.
    pub strict: bool,
    /// `ARCSPEC_WITHOUT`: what programs leave out.
    pub without: Features,
    /// `ARCSPEC_KNOWN_FAILURES`: the rules that may be broken.
    pub known: KnownFailures,
    /// Whether programs switch threads often.
    pub threaded: bool,
}

impl Settings {
    /// The settings of a target. Only [`Target::Port`] reads the environment.
    pub fn of(target: Target) -> Result<Self> {
        let mut settings = Self::default();
        match target {
            Target::SingleThread => settings.without = Feature::Threads.into(),
            Target::MultiThread => settings.threaded = true,
            Target::Port => settings.read_environment()?,
        }
        Ok(settings)
    }

    fn read_environment(&mut self) -> Result<()> {
        self.library = variable("ARCSPEC_PORT", |path| Ok(Some(path.into())))?;
        self.mode = variable("ARCSPEC_MODE", |mode| Ok(mode.to_string_lossy().parse()?))?;
        self.strict = variable("ARCSPEC_STRICT", |flag| match flag.to_str() {
            Some("0") => Ok(false),
            Some("1") => Ok(true),
            _ => bail!("expected 0 or 1"),
        })?;
        self.without = variable("ARCSPEC_WITHOUT", |list| {
            let feature = |name: &str| {
                let feature = name.trim().parse::<Feature>().ok();
                feature.with_context(|| format!("`{name}` is no feature"))
            };
            list.to_string_lossy().split(',').map(feature).collect()
        })?;
        self.known =
            variable("ARCSPEC_KNOWN_FAILURES", |path| Ok(KnownFailures::load(path.as_ref())?))?;
        Ok(())
    }

    /// What the port is held to.
    pub fn strictness(&self) -> Strictness {
        match self.strict || self.library.is_none() {
            true => Strictness::Identical,
            false => Strictness::Allowed,
        }
    }

    /// The program that `bytes` stand for, on a port with these features.
    pub fn decode(&self, bytes: &[u8], port: Features) -> Program {
        let generator = Generator {
            features: Feature::usable(usable_features(port) - self.without),
            strict: self.strictness() == Strictness::Identical,
        };
        generator.from_bytes(bytes, self.threaded)
    }
}

/// Reads an environment variable. One that is unset or empty gives the default.
fn variable<T: Default>(name: &'static str, read: impl FnOnce(OsString) -> Result<T>) -> Result<T> {
    let value = std::env::var_os(name).filter(|value| !value.is_empty());
    value.map_or_else(|| Ok(T::default()), read).context(name)
}

/// Runs a fuzzer's inputs on a port, in this process.
pub struct Fuzzer {
    settings: Settings,
    features: Features,
    check: Box<CheckPlan>,
}

type CheckPlan = dyn FnMut(&Plan) -> Result<(), Failure>;

impl Fuzzer {
    /// Opens the port, which stays open until the process ends.
    pub fn new(settings: Settings) -> Result<Self> {
        Ok(match &settings.library {
            None => Self::on(&Builtin, settings),
            Some(path) => {
                let library = Library::open(path, settings.mode)?;
                Self::on(Box::leak(Box::new(library)), settings)
            }
        })
    }

    fn on(port: &'static (impl Port + Sync), settings: Settings) -> Self {
        let (mut checker, strictness) = (Checker::new(port), settings.strictness());
        Self {
            settings,
            features: port.features(),
            check: Box::new(move |plan| checker.check_plan(plan, strictness)),
        }
    }

    /// The program that `bytes` stand for.
    pub fn decode(&self, bytes: &[u8]) -> Program {
        self.settings.decode(bytes, self.features)
    }

    /// Runs an input, and gives whether a fuzzer should build on it. It should not if the input
    /// was passed over, or broke a rule that is known to fail.
    pub fn run(&mut self, bytes: &[u8]) -> Result<bool, Failure> {
        let program = self.decode(bytes);
        let plan = Plan::new(&program);
        let off_topic = self.settings.threaded && !plan.features.contains(Feature::Threads);
        if off_topic || !is_drawn(bytes, plan.steps) {
            return Ok(false);
        }
        match (self.check)(&plan) {
            Ok(()) => Ok(true),
            Err(failure) if self.settings.known.rules.contains(failure.rule) => Ok(false),
            Err(failure) => Err(failure),
        }
    }
}

/// A fuzzer drifts toward long repeats, since they raise its counters. So of the inputs that cost
/// `n` times the budget, one in `n` is run. The bytes decide, so an input that ran always runs.
fn is_drawn(bytes: &[u8], steps: u64) -> bool {
    let mix = |hash: u64, &byte| {
        (hash.rotate_left(5) ^ u64::from(byte)).wrapping_mul(0x9E37_79B9_7F4A_7C15)
    };
    bytes.iter().fold(1, mix) <= u64::MAX / steps.div_ceil(BUDGET).max(1)
}

/// Parses `bytes`, and gives whether they are a script.
///
/// # Panics
///
/// If the script does not come back the same from being printed and parsed again.
pub fn check_parser(bytes: &[u8]) -> bool {
    let Ok(script) = String::from_utf8_lossy(bytes).parse::<Script>() else {
        return false;
    };
    let printed = script.to_string();
    let again: Script = printed
        .parse()
        .unwrap_or_else(|error| panic!("a printed script does not parse: {error}\n{printed}"));
    // Names may be numbered differently, so the scripts themselves need not be equal.
    assert_eq!(
        (again.to_string(), again.features(), again.steps()),
        (printed, script.features(), script.steps()),
        "a printed script parses to another"
    );
    true
}

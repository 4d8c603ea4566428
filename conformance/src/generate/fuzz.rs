//! What the fuzz targets do with their bytes. `docs/checking.md` says how to run them.

use super::mix::Choices;
use super::{Generator, Profile, Trigger};
use crate::lang::{Feature, Features, Plan, Program, Script};
use crate::port::library::Library;
use crate::port::{Builtin, Port, usable_features};
use crate::run::{Checker, Reference, Strictness};
use crate::trace::{Failure, KnownFailures, Rules};
use anyhow::{Context, Result, bail};
use arbitrary::{Arbitrary, Unstructured};
use std::ffi::OsString;
use std::path::PathBuf;

/// The most statements that an input costs on average.
const BUDGET: u64 = 200;

/// The most statements that an input is read for.
const MAX_WORDS: usize = 1024;

/// What a fuzzer's bytes stand for: the character of a case, and a word for each of its statements.
#[derive(Clone, Debug)]
pub struct Input {
    choices: Choices,
    words: Vec<u64>,
}

impl<'a> Arbitrary<'a> for Input {
    fn arbitrary(bytes: &mut Unstructured<'a>) -> arbitrary::Result<Self> {
        let choices = bytes.arbitrary()?;
        // A `Vec` would spend a byte on each element, and end at the first one that is even.
        let count = (bytes.len() / size_of::<u64>()).min(MAX_WORDS);
        let words = (0..count).map(|_| bytes.arbitrary()).collect::<Result<_, _>>()?;
        Ok(Self { choices, words })
    }
}

/// A fuzz target whose inputs are programs. It is spelled as `cargo fuzz` spells it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum), value(rename_all = "snake_case"))]
#[strum(serialize_all = "snake_case")]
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
    pub known: Rules,
    /// The scripts, if that is a folder, whose faults may be met.
    pub known_scripts: Vec<Script>,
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
        let known =
            variable("ARCSPEC_KNOWN_FAILURES", |path| Ok(KnownFailures::load(path.as_ref())?))?;
        self.known = known.rules;
        self.known_scripts = known.scripts.into_iter().map(|(_, script)| script).collect();
        Ok(())
    }

    /// What the port is held to.
    pub fn strictness(&self) -> Strictness {
        match self.strict || self.library.is_none() {
            true => Strictness::Identical,
            false => Strictness::Allowed,
        }
    }

    /// The program that `input` stands for, on a port with these features.
    pub(crate) fn decode(&self, input: &Input, port: Features) -> Program {
        let generator = Generator {
            features: Feature::usable(usable_features(port) - self.without),
            strict: self.strictness() == Strictness::Identical,
        };
        generator.program(&input.choices, input.words.iter().copied(), self.threaded)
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
    triggers: Vec<Trigger>,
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
                let whole = library.describe().require_whole_families(settings.without);
                whole.map_err(|gap| anyhow::anyhow!("{}: {gap}", path.display()))?;
                Self::on(Box::leak(Box::new(library)), settings)
            }
        })
    }

    fn on(port: &'static (impl Port + Sync), settings: Settings) -> Self {
        let (mut checker, strictness) = (Checker::new(port), settings.strictness());
        // No script can be tried here, since its fault would take the fuzzer with it.
        let trigger = |script| Trigger::new(script, None, settings.strict).on_every_kind();
        Self {
            triggers: settings.known_scripts.iter().map(trigger).collect(),
            settings,
            features: port.features(),
            check: Box::new(move |plan| checker.check_plan(plan, strictness)),
        }
    }

    /// The script that `input` stands for.
    pub fn decode(&self, input: &Input) -> Script {
        Script::Program(self.settings.decode(input, self.features))
    }

    /// Runs an input, and gives whether a fuzzer should build on it. It should not if the input
    /// was passed over, or broke a rule that is known to fail.
    pub fn run(&mut self, input: &Input) -> Result<bool, Failure> {
        let program = self.settings.decode(input, self.features);
        let plan = Plan::new(&program);
        let off_topic = self.settings.threaded && !plan.features.contains(Feature::Threads);
        if off_topic || !is_drawn(&input.words, plan.steps) {
            return Ok(false);
        }
        if !self.triggers.is_empty() {
            let script = Script::Program(program.clone());
            let profile = Profile::new(&script, None, self.settings.strict, &Reference::default());
            if self.triggers.iter().any(|trigger| trigger.is_in(&profile)) {
                return Ok(false);
            }
        }
        match (self.check)(&plan) {
            Ok(()) => Ok(true),
            Err(failure) if self.settings.known.contains(failure.rule) => Ok(false),
            Err(failure) => Err(failure),
        }
    }
}

/// A fuzzer drifts toward long repeats, since they raise its counters. So of the inputs that cost
/// `n` times the budget, one in `n` is run. The words decide, so an input that ran always runs.
fn is_drawn(words: &[u64], steps: u64) -> bool {
    let mix =
        |hash: u64, word: &u64| (hash.rotate_left(5) ^ word).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    words.iter().fold(1, mix) <= u64::MAX / steps.div_ceil(BUDGET).max(1)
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

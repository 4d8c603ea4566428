//! Each rule as a cargo test of a port that is written in Rust.

use super::Campaign;
use super::worker::{self, Launch};
use crate::port::library::Family;
use crate::port::{Description, Port};
use crate::report::{Report, Verdict};
use crate::trace::Rule;
use libtest_mimic::{Arguments, Completion, Failed, Trial};
use std::process::ExitCode;
use std::sync::{Arc, LazyLock};

/// Fewer than the command runs, since a test build is seldom optimised.
const CASES: u64 = 10_000;

/// Makes a test of each rule, for the port that an expression gives.
///
/// It writes the test program's `main`, so that a rule that cannot be checked shows as ignored.
/// Cargo must be told so:
///
/// ```toml
/// [[test]]
/// name = "conformance"
/// harness = false
/// ```
///
/// ```no_run
/// arcspec::port_tests!(arcspec::Builtin);
/// ```
///
/// The tests share one check of 10,000 programs, which runs in worker processes, so a crash or a hang fails
/// one test with a shrunk script. A difference from the model is printed and does not fail. Options
/// for the [`Campaign`] follow the port. To test several ports in one file, name each:
///
/// ```no_run
/// arcspec::port_tests! {
///     quick => arcspec::Builtin, |campaign| campaign.cases = Some(1000);
///     strict => arcspec::Builtin, |campaign| campaign.strict = true;
/// }
/// ```
///
/// The seed is 0, unless the environment variable `ARCSPEC_SEED` gives another.
#[macro_export]
macro_rules! port_tests {
    (@main $($prefix:expr, $port:expr, $configure:expr;)+) => {
        fn main() -> ::std::process::ExitCode {
            let mut tests = $crate::PortTests::default();
            $(tests.add($prefix, || $port, $configure);)+
            tests.run()
        }

        // Only cargo's own harness builds this. It would never call `main`, and so would pass.
        #[test]
        fn port_tests_needs_its_own_harness() {
            panic!("set `harness = false` for this test in Cargo.toml");
        }
    };
    (@or_default) => { |_| {} };
    (@or_default $configure:expr) => { $configure };
    ($($name:ident => $port:expr $(, $configure:expr)?);+ $(;)?) => {
        $crate::port_tests!(@main $(
            concat!(stringify!($name), "::"), $port, $crate::port_tests!(@or_default $($configure)?);
        )+);
    };
    ($port:expr $(, $configure:expr)? $(,)?) => {
        $crate::port_tests!(@main "", $port, $crate::port_tests!(@or_default $($configure)?););
    };
}

/// The tests that [`port_tests!`] makes.
#[doc(hidden)]
#[derive(Default)]
pub struct PortTests(Vec<Trial>);

impl PortTests {
    /// Adds a port's tests. The test program starts itself as its workers, and they stop here.
    pub fn add<P: Port + Sync>(
        &mut self,
        prefix: &'static str,
        port: fn() -> P,
        configure: fn(&mut Campaign),
    ) {
        if std::env::args().nth(1).as_deref() == Some(prefix) {
            let open = |_| {
                let port = port();
                let description = Description::of(&port, Family::RustPort);
                Ok((port, description))
            };
            worker::serve(open, |_, _| serde_json::Value::Null);
        }
        let target = std::any::type_name::<P>();
        let report = Arc::new(LazyLock::new(move || check(prefix, target, configure)));
        for rule in Rule::checked() {
            let report = Arc::clone(&report);
            let name = format!("{prefix}{}", rule.id().replace(['.', '-'], "_"));
            self.0.push(Trial::ignorable_test(name, move || match &**report {
                Ok(report) => outcome(report, rule),
                Err(error) => Err(format!("could not check: {error:#}").into()),
            }));
        }
    }

    /// Runs the tests that the command line selects.
    pub fn run(self) -> ExitCode {
        libtest_mimic::run(&Arguments::from_args(), self.0).exit_code()
    }
}

fn check(prefix: &str, target: &str, configure: fn(&mut Campaign)) -> anyhow::Result<Report> {
    let seed = std::env::var("ARCSPEC_SEED").map_or(Ok(0), |seed| seed.trim().parse());
    let mut campaign =
        Campaign::new(seed.map_err(|error| anyhow::anyhow!("ARCSPEC_SEED: {error}"))?);
    campaign.cases = Some(CASES);
    configure(&mut campaign);
    let launch = Launch::of_this_program([prefix])?;
    let report = campaign.run(&launch, target, &|_, _| {}, &mut |_, _| {})?;
    match report.trouble() {
        Some(trouble) => anyhow::bail!(trouble),
        None if report.lacks_required => {
            anyhow::bail!("it lacks {}", report.not_checked.join(", "))
        }
        None => Ok(report),
    }
}

fn outcome(report: &Report, rule: Rule) -> Result<Completion, Failed> {
    let Some(result) = report.rules.iter().find(|result| result.rule == rule) else {
        return Ok(Completion::ignored_with("the rule is not selected"));
    };
    let findings =
        String::from_iter(report.findings_of(rule).map(|finding| format!("\n{finding}")));
    match &result.verdict {
        Verdict::Passed => Ok(Completion::Completed),
        Verdict::Skipped(reason) => Ok(Completion::ignored_with(reason)),
        Verdict::Failed | Verdict::UnexpectedPass => {
            Err(format!("with ARCSPEC_SEED={}:{findings}", report.seed).into())
        }
        Verdict::Differs | Verdict::Known => {
            eprintln!("{}:{findings}", result.verdict.label());
            Ok(Completion::Completed)
        }
    }
}

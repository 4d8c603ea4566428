//! Each rule as a cargo test of a port that is written in Rust.

use crate::campaign::Campaign;
use crate::port::Port;
use crate::report::{Report, Verdict};
use crate::rule::Rule;
use crate::worker::{self, Description, Launch};
use std::io::Write;
use std::sync::OnceLock;

/// Makes a test of each rule, for the port that an expression gives.
///
/// ```no_run
/// arcspec::port_tests!(arcspec::Builtin);
/// ```
///
/// The tests share one default check, which runs in worker processes, so a crash or a hang fails
/// one test with a shrunk script. A difference from the model, and a rule that is skipped, are
/// printed and do not fail. Options follow the port:
///
/// ```no_run
/// arcspec::port_tests!(arcspec::Builtin, |campaign| campaign.strict = true);
/// ```
///
/// The seed is 0, unless the environment variable `ARCSPEC_SEED` gives another. To test several
/// ports in one file, put each call in a module of its own.
#[macro_export]
macro_rules! port_tests {
    ($port:expr $(,)?) => {
        $crate::port_tests!($port, |_| {});
    };
    ($port:expr, $configure:expr $(,)?) => {
        fn arcspec_rule(test: &str) {
            static REPORT: ::std::sync::OnceLock<$crate::testing::Checked> =
                ::std::sync::OnceLock::new();
            $crate::testing::test_rule(&REPORT, module_path!(), test, || $port, $configure);
        }
        $crate::__rule_tests! {
            pool_drain pool_keep pool_thread pool_dealloc_autorelease pool_dealloc_pool pool_order
            pool_missing pool_thread_exit call_result count_dealloc count_store_strong
            count_dying_self count_immortal count_own count_race count_exact count_unbalanced_self
            return_pool return_claim return_unsafe_claim return_hand_off return_unsafe_hand_off
            weak_load weak_zero weak_store weak_store_dying weak_copy weak_move weak_destroy
            weak_race weak_move_source weak_bits safety_crash safety_hang safety_leak model_trace
        }
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __rule_tests {
    ($($test:ident)*) => {$(
        #[test]
        fn $test() {
            arcspec_rule(stringify!($test));
        }
    )*};
}

#[doc(hidden)]
pub type Checked = Result<Report, String>;

/// The body of each test. The test binary starts itself as its workers, and they come here too.
#[doc(hidden)]
pub fn test_rule<P: Port + Sync>(
    report: &OnceLock<Checked>,
    module: &str,
    test: &str,
    port: impl FnOnce() -> P,
    configure: fn(&mut Campaign),
) {
    worker::serve(|_| {
        let port = port();
        let description = Description::of(&port, "Rust port");
        Ok((port, description))
    });
    let report = report
        .get_or_init(|| check::<P>(module, test, configure).map_err(|error| format!("{error:#}")));
    let report = report.as_ref().unwrap_or_else(|error| panic!("could not check: {error}"));
    let is_this = |rule: Rule| rule.id().replace(['.', '-'], "_") == test;
    let Some(result) = report.rules.iter().find(|result| is_this(result.rule)) else {
        return remark(format_args!("{test}: skipped: the rule is not selected"));
    };
    let findings: String =
        report.findings_of(result.rule).map(|finding| format!("\n{finding}")).collect();
    match &result.verdict {
        Verdict::Passed => {}
        Verdict::Skipped(reason) => remark(format_args!("{}: skipped: {reason}", result.rule)),
        verdict if verdict.fails() => panic!("with ARCSPEC_SEED={}:{findings}", report.seed),
        verdict => remark(format_args!("{}:{findings}", verdict.label())),
    }
}

fn check<P>(module: &str, test: &str, configure: fn(&mut Campaign)) -> anyhow::Result<Report> {
    let seed = std::env::var("ARCSPEC_SEED").map_or(Ok(0), |seed| seed.trim().parse());
    let mut campaign =
        Campaign::new(seed.map_err(|error| anyhow::anyhow!("ARCSPEC_SEED: {error}"))?);
    configure(&mut campaign);
    // A test's name leaves out its crate.
    let name = module.split("::").skip(1).chain([test]).collect::<Vec<_>>().join("::");
    let launch =
        Launch::of_this_program([name.as_str(), "--exact", "--nocapture", "--test-threads=1"])?;
    Ok(campaign.run(&launch, std::any::type_name::<P>(), &|_, _| {})?)
}

/// Goes past the test harness, which hides what a passing test prints.
fn remark(text: std::fmt::Arguments) {
    _ = std::io::stderr().write_all(format!("{text}\n").as_bytes());
}

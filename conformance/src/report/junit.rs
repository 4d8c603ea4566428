//! Reports as JUnit XML: a suite for each library, and a case for each rule.

use super::{Report, RuleResult, Verdict, printable};
use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};
use std::time::Duration;

/// The XML for `reports`. `error` is why the check ended before it had reported on every library.
pub fn junit(reports: &[Report], error: Option<&str>) -> String {
    let mut xml = quick_junit::Report::new("arcspec");
    xml.add_test_suites(reports.iter().map(suite));
    if let Some(error) = error {
        let mut suite = TestSuite::new("arcspec");
        suite.add_test_case(could_not_check(error));
        xml.add_test_suite(suite);
    }
    xml.to_string().expect("writing to a string cannot fail")
}

fn suite(report: &Report) -> TestSuite {
    let mut suite = TestSuite::new(printable(&report.target));
    suite
        .set_time(Duration::from_secs_f64(report.seconds))
        .add_properties(
            [
                ("family", report.family.to_string()),
                ("seed", report.seed.to_string()),
                ("strict", report.strict.to_string()),
                ("programs", report.programs.to_string()),
                ("calls", report.calls.to_string()),
            ]
            .map(|(name, value)| quick_junit::Property::new(name, value)),
        )
        .add_test_cases(report.rules.iter().map(|result| case(report, result)));
    if report.lacks_required {
        let mut status = TestCaseStatus::non_success(NonSuccessKind::Failure);
        status.set_message(format!("not checked: {}", report.not_checked.join(", ")));
        let mut case = TestCase::new("entry-points", status);
        case.set_classname(printable(&report.target));
        suite.add_test_case(case);
    }
    for path in &report.stale {
        let mut status = TestCaseStatus::non_success(NonSuccessKind::Failure);
        status.set_message("it passes, but is among the known failures");
        let mut case = TestCase::new(printable(path), status);
        case.set_classname(printable(&report.target));
        suite.add_test_case(case);
    }
    suite
}

fn case(report: &Report, result: &RuleResult) -> TestCase {
    let findings = || report.findings_of(result.rule);
    let details: Vec<_> = findings().map(ToString::to_string).collect();
    let details = printable(&details.join("\n"));
    let observed = findings().next().and_then(|first| first.failure.observed.lines().next());
    let observed = observed.unwrap_or_default();
    let failure = || TestCaseStatus::non_success(NonSuccessKind::Failure);
    let (mut status, message) = match &result.verdict {
        Verdict::Passed | Verdict::Differs => (TestCaseStatus::success(), String::new()),
        Verdict::Failed => (failure(), observed.into()),
        Verdict::UnexpectedPass => {
            (failure(), "it passes, but the known-failures file lists it".into())
        }
        // As test runners show an expected failure: it does not fail, and it is no pass.
        Verdict::Known => (TestCaseStatus::skipped(), format!("known failure: {observed}")),
        Verdict::Skipped(reason) => (TestCaseStatus::skipped(), reason.clone()),
    };
    let label = result.verdict.label().to_lowercase();
    status.set_message(printable(&message)).set_type(&label);
    let mut case = TestCase::new(result.rule.id(), status);
    case.set_classname(printable(&report.target)).set_assertions(result.exercised as usize);
    match result.verdict {
        Verdict::Failed => _ = case.status.set_description(details),
        Verdict::Differs | Verdict::Known => _ = case.set_system_out(format!("{label}: {details}")),
        _ => {}
    }
    case
}

fn could_not_check(why: &str) -> TestCase {
    let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
    status
        .set_message(printable(why.lines().next().unwrap_or_default()))
        .set_description(printable(why));
    let mut case = TestCase::new("check", status);
    case.set_classname("arcspec");
    case
}

//! Reports as one web page, which needs no network and runs no script.

mod finding;
mod pools;

use super::{Finding, Report, RuleResult, Verdict, grouped, printable};
use crate::trace::Rule;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use std::path::Path;

/// A report, and its place on the page.
struct Column<'a> {
    report: &'a Report,
    /// From 1.
    number: usize,
    /// Its file's name, with its number if another library has the same.
    name: String,
}

impl Column<'_> {
    fn result(&self, rule: Rule) -> Option<&RuleResult> {
        self.report.rules.iter().find(|result| result.rule == rule)
    }

    /// The id of the finding with this name.
    fn anchor(&self, finding: &str) -> String {
        format!("{}-{finding}", self.number)
    }
}

/// The page for `reports`. `error` is why the check ended before it had reported on every library.
pub fn html(reports: &[Report], error: Option<&str>) -> String {
    let columns = columns(reports);
    let names: Vec<_> = columns.iter().map(|column| column.name.as_str()).collect();
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { "arcspec report" @if !names.is_empty() { ": " (names.join(", ")) } }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                header {
                    h1 { "ARC conformance" }
                    p.quiet {
                        "arcspec " (env!("CARGO_PKG_VERSION"))
                        @if let Some(first) = reports.first() {
                            " · seed " (first.seed) @if first.strict { " · strict" }
                        }
                    }
                }
                main {
                    @if let Some(error) = error {
                        section.card.failed role="alert" {
                            h2 { "The check did not finish" }
                            p.said { (error) }
                        }
                    }
                    section.summaries { @for column in &columns { (summary(column)) } }
                    @for column in &columns { (findings(column)) }
                    @if !columns.is_empty() { (matrix(&columns)) }
                }
            }
        }
    };
    printable(&page.into_string())
}

fn columns(reports: &[Report]) -> Vec<Column<'_>> {
    let file = |report: &Report| match Path::new(&report.target).file_name() {
        Some(name) => name.display().to_string(),
        None => report.target.clone(),
    };
    let column = |(report, number)| {
        let name = file(report);
        let name = match reports.iter().filter(|other| file(other) == name).count() {
            1 => name,
            _ => format!("{name} ({number})"),
        };
        Column { report, number, name }
    };
    reports.iter().zip(1..).map(column).collect()
}

/// The class that colours a verdict.
fn tone(verdict: &Verdict) -> &'static str {
    match verdict {
        Verdict::Passed => "passed",
        Verdict::Failed | Verdict::UnexpectedPass => "failed",
        Verdict::Differs => "differs",
        Verdict::Known => "known",
        Verdict::Skipped(_) => "skipped",
    }
}

fn badge(verdict: &Verdict) -> Markup {
    html! { span.badge.(tone(verdict)) { (verdict.label().to_lowercase()) } }
}

fn summary(column: &Column) -> Markup {
    let report = column.report;
    let (class, outcome) = match (report.conforms(), report.checked_anything()) {
        (false, _) => ("failed", "Does not conform"),
        (true, _) if report.unfinished.is_some() => ("skipped", "No verdict"),
        (true, true) if report.not_checked.is_empty() => ("passed", "Conforms"),
        (true, true) => ("passed", "The rest conforms"),
        (true, false) => ("skipped", "Nothing was checked"),
    };
    let mut verdicts: Vec<_> = report.rules.iter().map(|result| &result.verdict).collect();
    verdicts
        .sort_by_key(|verdict| (!verdict.fails(), **verdict != Verdict::Passed, verdict.label()));
    let shares = || verdicts.chunk_by(|a, b| a.label() == b.label());
    html! {
        article.card.(class) {
            h2 { (column.name) }
            p.quiet { (report.family) @if report.target != column.name { " · " (report.target) } }
            @if !report.not_checked.is_empty() { p { "Not checked: " (report.not_checked.join(", ")) } }
            p.outcome { (outcome) ": " (report.counts()) }
            div.bar aria-hidden="true" {
                @for share in shares() { span.(tone(share[0])) style={ "flex:" (share.len()) } {} }
            }
            p.shares {
                span.quiet { "Rules:" } " "
                @for share in shares() {
                    span.(tone(share[0])) { b { (share.len()) } " " (share[0].label().to_lowercase()) } " "
                }
            }
            p.quiet {
                (grouped(report.programs)) " programs and " (grouped(report.calls))
                " calls in " (format!("{:.1}", report.seconds)) "\u{a0}s"
            }
            @if let Some(races) = report.races() { p.quiet { "Its " (races) } }
            @for path in &report.stale { p { (badge(&Verdict::UnexpectedPass)) " " (path) } }
        }
    }
}

fn area_title(area: &str) -> &str {
    match area {
        "pool" => "Autorelease pools",
        "call" => "Calls",
        "count" => "Reference counts",
        "return" => "The return-value handshake",
        "weak" => "Weak references",
        "safety" => "Safety",
        "model" => "The model",
        other => other,
    }
}

fn matrix(columns: &[Column]) -> Markup {
    let is_selected = |&rule: &Rule| columns.iter().any(|column| column.result(rule).is_some());
    let rules: Vec<_> = Rule::ALL.iter().copied().filter(is_selected).collect();
    html! {
        section {
            h2 { "Rules" }
            p.quiet {
                "Breaking a " b { "spec" } " or " b { "implied" } " rule is a violation. A "
                b { "reference" } " rule is the model's choice, and a runtime may differ from it unless \
                the check is strict."
            }
            table style={ "--columns:" (columns.len()) } {
                thead { tr {
                    th scope="col" { "Rule" }
                    @for column in columns { th scope="col" { (column.name) } }
                } }
                @for area in rules.chunk_by(|a, b| a.area() == b.area()) {
                    tbody {
                        tr.area { th scope="rowgroup" colspan=(columns.len() + 1) { (area_title(area[0].area())) } }
                        @for &rule in area {
                            tr {
                                th scope="row" {
                                    code { (rule) } " " span.basis { (rule.basis()) }
                                    p.quiet { (rule.requirement()) }
                                }
                                @for column in columns { td { (cell(column, rule)) } }
                            }
                        }
                    }
                }
            }
        }
    }
}

fn cell(column: &Column, rule: Rule) -> Markup {
    let mut findings = column.report.named_findings();
    let first = findings.find(|(_, finding)| finding.failure.rule == rule);
    html! {
        @if let Some(result) = column.result(rule) {
            @match first {
                Some((name, _)) => a href={ "#" (column.anchor(&name)) } { (badge(&result.verdict)) },
                None => (badge(&result.verdict)),
            }
            small {
                @match &result.verdict {
                    Verdict::Skipped(reason) => (reason),
                    _ => { "times exercised: " (grouped(result.exercised)) },
                }
            }
        }
    }
}

/// Each starts folded, so that all can be seen at once, unless it is the only one that fails.
fn findings(column: &Column) -> Markup {
    let report = column.report;
    let is_alone = report.findings.iter().filter(|it| it.verdict.fails()).count() == 1;
    html! {
        @if !report.findings.is_empty() {
            section {
                h2 { "Findings in " (column.name) }
                @for (name, finding) in report.named_findings() {
                    @let Finding { verdict, failure, .. } = finding;
                    details.card.finding.(tone(verdict)) open[is_alone && verdict.fails()] {
                        summary {
                            (badge(verdict)) " " code { (name) } " "
                            @if finding.is_fault() { b { (failure.symptom.harm().1) } " " }
                            span.quiet { "· " (failure.observed.lines().next().unwrap_or_default()) }
                        }
                        // A link to the inside of a folded finding unfolds it.
                        div id=(column.anchor(&name)) { (finding::body(finding, &name, column.report)) }
                    }
                }
            }
        }
    }
}

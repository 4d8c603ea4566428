//! One finding: what went wrong, its script, the state at that step, and its C file.

use super::pools;
use crate::lang::{Plan, Script, statement_text, walk};
use crate::report::explain::{self, Frame, State};
use crate::report::{Finding, Report};
use maud::{Markup, html};
use std::ops::Range;

pub(super) fn body(finding: &Finding, name: &str, report: &Report) -> Markup {
    let Finding { failure, script, .. } = finding;
    let frames = explain::frames(script, report.strict, &[failure.position]);
    let place = explain::locate(&frames, failure.position);
    let failing = &frames[place.clone()];
    let start = State::default();
    let before = frames[..place.start].last().map_or(&start, |frame| &frame.state);
    html! {
        dl {
            dt { "Requirement" }
            dd {
                (failure.rule.requirement()) " "
                span.quiet { "(" (failure.rule.basis()) "; " (failure.rule.source()) ")" }
            }
            dt { "Expected" } dd.said { (failure.expected) }
            dt { "Observed" } dd.said { (failure.observed) }
            @for (label, text) in finding.details() { dt { (label) } dd.said { (text) } }
            @for stack in &failure.stacks {
                dt { "Where " (stack.title) } dd.said { code { (stack.frames.join("\n")) } }
            }
        }
        div.panels {
            figure {
                figcaption { (name) ".arc" }
                (listing(script, failing, failure.position.in_cleanup))
            }
            @if let Some(last) = failing.last() {
                figure {
                    figcaption { "The model before " (step_name(&failing[0])) }
                    (pools::drawing(before, &[]))
                }
                figure {
                    figcaption { "The model after " (step_name(last)) }
                    (pools::drawing(&last.state, failing))
                }
            } @else if let [.., last, _clean_up] = frames.as_slice() {
                figure {
                    figcaption { "The model after the last line" }
                    (pools::drawing(&last.state, &[]))
                }
            }
        }
        details.source {
            summary { (name) ".c " span.quiet { "reproduces it with only a C compiler" } }
            pre { code { (report.reproducer(name, finding)) } }
        }
    }
}

fn step_name(frame: &Frame) -> Markup {
    html! {
        @if frame.statement.is_some() { code { (frame.title) } } @else { (frame.title) }
        @if !frame.remarks.is_empty() { " (" (frame.remarks.join("; ")) ")" }
    }
}

/// The script, with the statements of `failing` marked.
fn listing(script: &Script, failing: &[Frame], in_cleanup: bool) -> Markup {
    let text = script.to_string();
    let spans = spans(script, &text);
    let places = failing.iter().filter_map(|frame| spans.get(frame.statement?));
    let mut marks: Vec<_> = places.collect();
    marks.sort_by_key(|span| span.start);
    marks.dedup();
    let mut end = 0;
    let lines = text.split_inclusive('\n').map(|line| {
        let mut at = end;
        end += line.len();
        let (whole, mut pieces) = (at..end, Vec::new());
        for span in marks.iter().filter(|span| whole.contains(&span.start)) {
            pieces.push((&text[at..span.start], &text[span.start..span.end]));
            at = span.end;
        }
        html! {
            span.line.here[!pieces.is_empty()] {
                @for (plain, marked) in &pieces { (plain) mark { (marked) } }
                (&text[at..end])
            }
        }
    });
    html! {
        pre.script { code {
            @for line in lines { (line) }
            @if in_cleanup { span.line.here { mark { "# the clean-up after the last line" } } }
        } }
    }
}

/// Where each statement of a walk stands in the script's `text`.
fn spans(script: &Script, text: &str) -> Vec<Range<usize>> {
    let program = script.program();
    let plan = Plan::new(program);
    let mut spans = Vec::new();
    // Statements are printed in the order of a walk.
    let mut at = 0;
    walk(&program.statements, &mut |statement| {
        let head = statement_text(&plan, statement);
        let start =
            at + text[at..].find(&head).expect("a script's text has each of its statements");
        at = start + head.len();
        spans.push(start..at);
    });
    spans
}

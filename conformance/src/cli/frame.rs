//! A frame as text. It has colour only if standard output is a terminal.

use crate::report::explain::{Frame, Slots, State};
use console::{Style, style};
use std::fmt::Write;

/// A label, and what follows it.
type Line = (String, String);

/// Draws `frame`, with a `*` on each line of its state that is not as it was `before`.
pub fn draw(frame: &Frame, before: &State) -> String {
    let mut text =
        format!("{}  {}", style(format!("step {}", frame.step)).cyan(), style(&frame.title).bold());
    if !frame.remarks.is_empty() {
        _ = write!(text, "  ({})", frame.remarks.join("; "));
    }
    let mut add = |mark: char, (label, rest): &Line, style: Style| {
        _ = write!(text, "\n  {}", style.apply_to(format!("{mark} {label:<8} {rest}")));
    };
    for call in &frame.calls {
        add(' ', &("call".into(), call.clone()), Style::new());
    }
    if !frame.deallocs.is_empty() {
        let line = ("dealloc".into(), frame.deallocs.join(", "));
        add(' ', &line, Style::new().magenta());
    }
    // The clean-up leaves no thread, and nothing else.
    if frame.state == *before || frame.state.threads.is_empty() {
        return text;
    }
    let old = lines(before, before);
    for line in &lines(&frame.state, before) {
        match old.contains(line) {
            true => add(' ', line, Style::new().dim()),
            false => add('*', line, Style::new().green()),
        }
    }
    text
}

/// An empty list has a line only if it was not empty `before`.
fn lines(state: &State, before: &State) -> Vec<Line> {
    let mut lines = Vec::new();
    for thread in &state.threads {
        let mut add = |text| lines.push((thread.name.clone(), text));
        match &thread.placeholder {
            Some(pool) => add(format!("no page yet  [{pool}]")),
            None if thread.pages.is_empty() => add("no pool".into()),
            None => {}
        }
        for page in &thread.pages {
            let slots = page.slots.iter().map(|slots| match slots {
                Slots::Boundary(pools) => format!("  [{pools}]"),
                Slots::Entry(text) | Slots::Omitted(text) => format!("  {text}"),
            });
            add(format!("{} ({}){}", page.name(), page.usage(), String::from_iter(slots)));
        }
        if let Some(object) = &thread.pending {
            add(format!("pending return  {object}"));
        }
    }
    let lists = [("counts", &state.counts, &before.counts), ("weak", &state.weak, &before.weak)];
    for (label, list, old) in lists {
        match (list.is_empty(), old.is_empty()) {
            (false, _) => lines.push((label.into(), list.join(", "))),
            (true, false) => lines.push((label.into(), "none".into())),
            (true, true) => {}
        }
    }
    lines
}

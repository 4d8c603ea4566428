//! A drawing of the state between two steps.

use crate::report::explain::{Frame, Page, Slots, State, Thread};
use maud::{Markup, html};

/// Draws `state`, and what the `steps` that led to it did.
pub(super) fn drawing(state: &State, steps: &[Frame]) -> Markup {
    let deallocs: Vec<_> = steps.iter().flat_map(|step| step.deallocs.clone()).collect();
    html! {
        div.state {
            @for thread in &state.threads { (pools(thread)) }
            (list("counts", &state.counts))
            (list("weak", &state.weak))
            (list("dealloc", &deallocs))
            @for call in steps.iter().flat_map(|step| &step.calls) { p.call { (call) } }
            @if state.threads.is_empty() { p.quiet { "No pools and no objects." } }
        }
    }
}

fn pools(thread: &Thread) -> Markup {
    html! {
        div.row {
            span.label { (thread.name) }
            div.pages {
                @for page in &thread.pages { (draw_page(page)) }
                @if let Some(pool) = &thread.placeholder {
                    div.page.absent {
                        small { "no page yet" }
                        div.chips { span.chip.boundary { (pool) } }
                    }
                } @else if thread.pages.is_empty() {
                    span.quiet { "no pool" }
                }
                @if let Some(object) = &thread.pending {
                    div.page.absent {
                        small { "pending return" }
                        div.chips { span.chip.entry { (object) } }
                    }
                }
            }
        }
    }
}

fn draw_page(page: &Page) -> Markup {
    let percent = (100 * page.used).div_ceil(page.capacity());
    html! {
        div.page style={ "--used:" (percent) "%" } {
            small { (page.name()) " · " (page.usage()) }
            div.chips {
                @for slots in &page.slots {
                    @match slots {
                        Slots::Boundary(pools) => span.chip.boundary title="where a pool starts" { (pools) },
                        Slots::Entry(objects) => span.chip.entry title="autoreleased" { (objects) },
                        Slots::Omitted(note) => span.quiet { (note) },
                    }
                }
                @if page.slots.is_empty() { span.quiet { "empty" } }
            }
        }
    }
}

fn list(label: &str, items: &[String]) -> Markup {
    html! {
        @if !items.is_empty() {
            div.row {
                span.label { (label) }
                div.chips { @for item in items { span.chip.(label) { (item) } } }
            }
        }
    }
}

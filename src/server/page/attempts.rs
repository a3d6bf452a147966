//! This module renders the tab that compares a task's attempts.

use maud::{Markup, html};

use super::{forms, parts};
use crate::api::actions::Action;
use crate::domain::task::Status;
use crate::domain::text::printable;
use crate::render::attempts::{HEADINGS, cells};
use crate::verbs::views::task::TaskView;

pub fn view(task: &TaskView) -> Markup {
    let chosen = task.attempts.iter().find(|attempt| attempt.chosen);
    html! {
        div.attempts {
            @for attempt in &task.attempts {
                @let [number, facts @ ..] = cells(attempt);
                @let has_passed = attempt.result.as_ref().is_some_and(|it| it.status == Status::Done);
                @let diff = format!("{}?tab=Diff", parts::link(&attempt.id));
                section.panel.chosen[attempt.chosen] {
                    h2 { "Attempt " (printable(&number)) }
                    (parts::facts(&HEADINGS[1..].iter().copied().zip(facts).filter(|it| !it.1.is_empty()).collect::<Vec<_>>()))
                    p.marks {
                        a href=(diff) { "Read its diff" }
                        @if let Some(chosen) = chosen.filter(|_| !attempt.chosen) {
                            a href={ (diff) "&against=" (chosen.id) "&split=1" } { "Compare with the chosen one" }
                        }
                    }
                    @if has_passed && !attempt.chosen && Action::Choose.applies_to(task) {
                        (forms::choose(task, attempt.number))
                    }
                }
            }
        }
    }
}

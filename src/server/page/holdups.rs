//! This module renders what holds up a task, a graph or a goal, with a link and the button that frees it.

use std::mem;

use maud::{Markup, html};

use super::{PageRequest, forms, parts};
use crate::api::holdups::{self, Holdup};
use crate::domain::error::Result;
use crate::domain::id::TaskId;
use crate::domain::text::printable;
use crate::render::{board, card, events};
use crate::verbs::control::status::StatusView;

/// Renders what keeps every queued task from starting.
pub fn of_queue(mut status: StatusView) -> Markup {
    let pauses = mem::take(&mut status.limits);
    html! {
        div #blockers {
            @for blocker in board::blockers(&status) { p.blocker { (parts::prose(&blocker)) } }
            @for pause in &pauses {
                form.blocker.holdup data-post="/unpause" {
                    p.what { (printable(&events::agent_pause(pause))) }
                    button name="agent" value=(pause.agent) { "Try it now" }
                }
            }
        }
    }
}

/// Renders what holds up the tasks `ids`. The view's own task gets no link or button, as it has its own.
/// `shows_ready` includes the tasks that wait only for an engine.
pub fn view(request: &PageRequest, ids: Vec<TaskId>, shows_ready: bool) -> Result<Markup> {
    let mut all = holdups::of(&request.client, ids)?;
    all.retain(|it| shows_ready || !it.is_ready);
    Ok(html! {
        div #holdups {
            @for Holdup { task, reason, action, .. } in &all {
                @let is_own = task.id.as_str() == request.id;
                div.blocker.holdup id={ "holdup-" (task.id) } {
                    div.what {
                        @if !is_own {
                            p.marks { "Held up by" a href=(parts::link(&task.id)) { b { (printable(&task.title)) } } (parts::pill(&card::state(task))) }
                        }
                        p { (parts::prose(&parts::without_hint(reason))) }
                    }
                    @if let Some(action) = action.filter(|_| !is_own) { (forms::compact(task, &[action])) }
                }
            }
        }
    })
}

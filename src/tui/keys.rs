//! This module maps each key to its effect on the board.

use ratatui::crossterm::event::{Event, KeyCode, KeyModifiers};
use tui_input::Input;

use super::app::App;
use super::detail::Tab;
use super::pager::Pager;
use super::{field, forms, review, text};
use crate::api::actions::Action;
use crate::render::card;
use crate::render::style::{Page, Tone};

/// The key for each action on a task.
pub const ACTIONS: [(char, Action); 17] = [
    ('A', Action::Answer),
    ('f', Action::Finish),
    ('a', Action::Approve),
    ('x', Action::Reject),
    ('M', Action::Merge),
    ('r', Action::Retry),
    ('b', Action::SendBack),
    ('u', Action::Start),
    ('s', Action::Steer),
    ('$', Action::RaiseBudget),
    ('t', Action::Take),
    ('W', Action::Withdraw),
    ('Z', Action::Unarchive),
    ('S', Action::StopAutopilot),
    ('U', Action::Pause),
    ('C', Action::Choose),
    ('z', Action::Archive),
];

const HELP: [(&str, &str); 24] = [
    ("← ↓ ↑ →  h j k l", "Select a card; in an open card, switch tabs and scroll"),
    ("PgUp PgDn  g G", "Move by a page, or to the start or the end"),
    ("Enter", "Open the card"),
    ("Esc", "Go back, or end the search"),
    ("1 … 8  [ ]", "In an open card, choose a tab or an iteration"),
    ("c  e  $", "Create a task; edit this one; raise its budget"),
    ("m", "Move the task to another column; Removed cancels it"),
    ("p", "Plan it, through an interview"),
    ("u", "Start it: queue a card, unpause it, or build its plan"),
    ("U  S", "Pause it; stop its autopilot"),
    ("s", "Steer its agent, even as it runs"),
    ("A", "Answer its question"),
    ("o  f", "Open it to work on it yourself; finish it through the gate"),
    ("t  C", "Take a person's task; choose another of its attempts"),
    ("a  x", "Approve or reject it"),
    ("M  W", "Merge it, or withdraw its merge"),
    ("z  Z", "Archive or unarchive it"),
    ("r  b", "Retry it, or send it back with a comment"),
    ("/", "Search ids, titles and descriptions"),
    ("P", "Show every project, or only this one"),
    ("?", "Show this help"),
    ("q  Ctrl-C", "Quit; agents go on working"),
    ("[w]  [m]", "The task's work is in a worktree, or is manual"),
    ("#2  ▾", "The task is in its second iteration; it has a plan"),
];

/// Returns true for Ctrl-Z.
pub fn is_suspend(event: &Event) -> bool {
    is_control(event, 'z')
}

fn is_control(event: &Event, letter: char) -> bool {
    event.as_key_press_event().is_some_and(|key| {
        key.code == KeyCode::Char(letter) && key.modifiers == KeyModifiers::CONTROL
    })
}

/// Handles a terminal event. An open form gets it first, then the search, then the help, and then
/// the current view.
pub fn handle_event(app: &mut App, event: &Event) {
    let key = event.as_key_press_event();
    let code = key.map(|key| key.code);
    if key.is_some() {
        app.status_line.clear();
    }
    match code {
        _ if is_control(event, 'c') => app.quit_requests = app.quit_requests.saturating_add(1),
        _ if app.form.is_some() => handle_form_key(app, event, code),
        _ if app.search.is_some() => handle_search_key(app, event, code),
        _ if key.is_some_and(|key| key.modifiers.contains(KeyModifiers::CONTROL)) => {}
        Some(KeyCode::Esc | KeyCode::Enter | KeyCode::Char('?' | 'q')) if app.help.is_some() => {
            app.help = None;
        }
        Some(code) if let Some(help) = &mut app.help => help.scroll(code),
        Some(code) => handle_view_key(app, code),
        None => {}
    }
}

fn handle_form_key(app: &mut App, event: &Event, code: Option<KeyCode>) {
    match code {
        Some(KeyCode::Esc) => app.form = None,
        Some(KeyCode::Enter) if let Some(form) = app.form.take() => app.submit(form),
        // Page keys scroll the card behind the form, so that the user can read a plan before
        // deciding on it.
        Some(code @ (KeyCode::PageUp | KeyCode::PageDown))
            if let Some(detail) = &mut app.detail =>
        {
            detail.pager.scroll(code);
        }
        _ => app.form.iter_mut().for_each(|form| form.handle_event(event)),
    }
}

fn handle_search_key(app: &mut App, event: &Event, code: Option<KeyCode>) {
    match code {
        Some(KeyCode::Enter | KeyCode::Down) => app.search = None,
        Some(KeyCode::Esc) => (app.search, app.filter.text) = (None, None),
        _ if let Some(input) = &mut app.search => {
            field::edit(input, event);
            app.filter.text = Some(input.value().into()).filter(|_| !input.value().is_empty());
        }
        _ => {}
    }
    app.load();
}

fn handle_view_key(app: &mut App, code: KeyCode) {
    match code {
        KeyCode::Char('q') => app.quit_requests = app.quit_requests.saturating_add(1),
        _ if app.walk.is_some() => {
            let is_handled = review::handle_key(app, code);
            if is_handled || !app.detail.as_mut().is_some_and(|detail| detail.handle_key(code)) {
                return;
            }
        }
        KeyCode::Char('?') => app.help = Some(help(app.width)),
        KeyCode::Char('c') => app.open_form(forms::create(app.filter.project.clone())),
        KeyCode::Char('/') => {
            (app.detail, app.search) =
                (None, Some(Input::new(app.filter.text.clone().unwrap_or_default())));
        }
        KeyCode::Char('P') => app.filter.any_project ^= true,
        KeyCode::Esc if app.detail.is_some() => app.detail = None,
        KeyCode::Esc => (app.filter.text, app.quit_requests) = (None, 0),
        _ if handle_task_key(app, code) => {}
        _ => {
            let must_read = if let Some(detail) = &mut app.detail {
                detail.handle_key(code)
            } else {
                app.columns.handle_key(code);
                app.columns.larger_limit().is_some()
            };
            if !must_read {
                return;
            }
        }
    }
    app.load();
}

/// Handles a key that acts on the selected task. Returns false for any other key, or if no task is
/// selected.
fn handle_task_key(app: &mut App, code: KeyCode) -> bool {
    let Some(task) = app.task().cloned() else { return false };
    match (code, ACTIONS.iter().find(|(key, _)| code == KeyCode::Char(*key))) {
        (KeyCode::Enter, _) if app.detail.is_none() => {
            app.open_card(task.id.clone(), Tab::first(&task));
        }
        (KeyCode::Char('o'), _) => app.to_open = Some(task.id),
        (KeyCode::Char('e'), _) => match app.client.show(task.id.as_str()) {
            Ok(task) => app.open_form(forms::edit(task)),
            Err(error) => app.status_line = vec![Tone::Bad.of(error.to_string())],
        },
        (KeyCode::Char('m'), _) => app.open_form(forms::move_(&task)),
        (KeyCode::Char('p'), _) => {
            app.open_card(task.id.clone(), Tab::Plan);
            if task.interview.is_some() {
                app.plan(&task.id);
            } else if !task.is_goal {
                app.open_form(forms::plan(&task.id));
            }
        }
        (_, Some((_, action))) if action.applies_to(&task) => {
            app.open_form(forms::act(*action, task));
        }
        (_, Some((_, action))) => {
            let message = format!(
                "“{}” does not apply to {} ({})",
                action.label(),
                task.id,
                card::state(&task).text()
            );
            app.status_line = vec![Tone::Caution.of(message)];
        }
        _ => return false,
    }
    true
}

fn help(width: u16) -> Pager {
    let mut page = Page::default();
    page.table(" ", HELP.map(|(keys, effect)| vec![Tone::Strong.of(keys), effect.into()]).into());
    Pager::new(text::rows(&page, width.into()), false)
}

//! This module draws the whole screen: a heading, the current view, a status line and the key
//! hints.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout};
use ratatui::style::Stylize;
use ratatui::widgets::Paragraph;

use super::app::App;
use super::text::{self, ScreenRow};
use super::{field, keys, review};
use crate::domain::text::pluralize;
use crate::render::style::{Span, Tone};
use crate::render::{self, board};
use crate::verbs::views::task::TaskView;

const STATUS_ROWS: usize = 3;
const QUESTION_ROWS: usize = 3;
const SEARCH: &str = " Search: ";

pub fn draw(frame: &mut Frame, app: &mut App) {
    let area = frame.area();
    if std::mem::replace(&mut app.width, area.width) != area.width && app.detail.is_some() {
        app.load();
    }
    let width = usize::from(area.width);
    let status_line: Vec<_> =
        text::truncate(status_line(app), width.saturating_sub(1), STATUS_ROWS);
    let heights = [
        Constraint::Length(1),
        Constraint::Fill(1),
        Constraint::Length(status_line.len().try_into().unwrap_or(1)),
        Constraint::Length(1),
    ];
    let [top, mut view, mut status_area, footer] = Layout::vertical(heights).areas(area);
    frame.render_widget(text::row(heading(app), width), top);
    (status_area.x, status_area.width) =
        (1.min(status_area.width), status_area.width.saturating_sub(1));
    frame.render_widget(Paragraph::new(status_line), status_area);
    if let Some(input) = &app.search {
        let (shown, cursor) = field::visible_part(input, width.saturating_sub(SEARCH.len()));
        frame.render_widget(ScreenRow::from(vec![SEARCH.cyan().bold(), shown.into()]), footer);
        frame.set_cursor_position(((SEARCH.len() + cursor).try_into().unwrap_or(0), footer.y));
    } else {
        frame.render_widget(hints(app, width), footer);
    }
    if let Some(form) = &app.form {
        view = form.draw(frame, view);
    }
    match (&mut app.help, &mut app.detail) {
        (Some(help), _) => help.draw(frame, view),
        (None, Some(detail)) => detail.draw(frame, view),
        (None, None) => {
            let questions = board::questions(&app.columns.board).take(QUESTION_ROWS);
            let asks = |(task, text): (&TaskView, _)| {
                text::row([Tone::Caution.of(format!(" {} asks: {text}", task.id))], width)
            };
            let rows: Vec<_> = questions.map(asks).collect();
            let height = Constraint::Length(rows.len().try_into().unwrap_or(0));
            let [above, columns] = Layout::vertical([height, Constraint::Fill(1)]).areas(view);
            frame.render_widget(Paragraph::new(rows), above);
            app.columns.draw(frame, columns);
        }
    }
}

fn heading(app: &App) -> Vec<Span> {
    let (board, status) = (&app.columns.board, &app.status);
    let shown = pluralize(board.columns.iter().map(|column| column.count).sum::<u64>(), "task");
    let tasks = match (&app.filter.text, board.others) {
        _ if let Some(walk) = &app.walk => walk.heading(),
        (Some(words), _) => format!("{shown} with “{words}”"),
        (None, 0) => shown,
        (None, others) => format!("{shown}; P shows {others} more from other projects"),
    };
    let spent = status
        .budgets
        .first()
        .map_or_else(|| format!("cost {}", status.spend), render::status::budget);
    vec![Tone::Strong.of(" Nightsmith"), Tone::Faint.of(format!("  {tasks}  ·  {spent}"))]
}

/// Returns the most urgent message for the status line.
fn status_line(app: &App) -> Vec<Span> {
    let jobs = app.jobs.titles().join(", ");
    match &app.load_error {
        _ if app.quit_requests > 0 => vec![
            Tone::Caution
                .of(format!("{jobs}… Quitting when that finishes; press q again to quit now")),
        ],
        Some(error) => vec![Tone::Bad.of(error.to_string())],
        None if !jobs.is_empty() && app.status_line.is_empty() => {
            vec![Tone::Strong.of(format!("{jobs}…"))]
        }
        None if !app.status_line.is_empty() => app.status_line.clone(),
        None => Vec::from_iter(board::blockers(&app.status).first().map(|it| Tone::Caution.of(it))),
    }
}

/// Returns hints for the keys that apply now, as many as fit. The last hint is always shown.
fn hints(app: &App, width: usize) -> ScreenRow {
    let owned = |(key, effect): (&str, &str)| (key.to_owned(), effect.to_owned());
    let mut hints: Vec<_> = match (&app.form, &app.help) {
        (Some(form), _) => {
            let tab = form.has_several_fields().then_some(("Tab", "next field"));
            [Some(("Enter", "confirm")), tab, Some(("Esc", "back"))]
                .into_iter()
                .flatten()
                .map(owned)
                .collect()
        }
        (None, Some(_)) => vec![owned(("Esc", "back"))],
        (None, None) if app.walk.is_some() => {
            let actions = app.task().into_iter().flat_map(review::keys);
            let others =
                [("o", "open"), ("s", "skip"), ("p", "back"), ("↓", "scroll"), ("q", "quit")];
            actions
                .map(|(key, label, _)| (key.into(), label.into()))
                .chain(others.map(owned))
                .collect()
        }
        (None, None) => {
            let applicable = keys::ACTIONS
                .iter()
                .filter(|(_, it)| app.task().is_some_and(|task| it.applies_to(task)));
            let first = if app.detail.is_some() { ("Esc", "back") } else { ("Enter", "open") };
            let usual = [
                ("c", "create"),
                ("m", "move"),
                ("p", "plan"),
                ("/", "search"),
                ("q", "quit"),
                ("?", "help"),
            ];
            let actions =
                applicable.map(|(key, action)| (key.to_string(), action.label().to_lowercase()));
            [owned(first)].into_iter().chain(actions).chain(usual.map(owned)).collect()
        }
    };
    while hints.len() > 1
        && hints.iter().map(|(key, effect)| key.len() + effect.len() + 3).sum::<usize>() > width
    {
        hints.remove(hints.len() - 2);
    }
    hints
        .into_iter()
        .flat_map(|(key, effect)| [format!(" {key} ").cyan().bold(), format!("{effect} ").dim()])
        .collect()
}

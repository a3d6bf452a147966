//! The whole screen: a line at the top, the view, and the news and the keys at the foot.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout};
use ratatui::style::Stylize;
use ratatui::widgets::Paragraph;

use super::app::App;
use super::text::{self, Row};
use super::{field, keys};
use crate::domain::text::counted;
use crate::render::style::{Span, Tone};
use crate::render::{self, board};

const NEWS_ROWS: usize = 3;
const SEARCH: &str = " Search: ";

pub fn draw(frame: &mut Frame, app: &mut App) {
    let area = frame.area();
    if std::mem::replace(&mut app.width, area.width) != area.width && app.detail.is_some() {
        app.load();
    }
    let width = usize::from(area.width);
    let news: Vec<_> = text::cut(news(app), width.saturating_sub(1), NEWS_ROWS);
    let heights = [
        Constraint::Length(1),
        Constraint::Fill(1),
        Constraint::Length(news.len().try_into().unwrap_or(1)),
        Constraint::Length(1),
    ];
    let [top, mut view, mut said, foot] = Layout::vertical(heights).areas(area);
    frame.render_widget(text::row(heading(app), width), top);
    (said.x, said.width) = (1.min(said.width), said.width.saturating_sub(1));
    frame.render_widget(Paragraph::new(news), said);
    if let Some(input) = &app.search {
        let (shown, cursor) = field::window(input, width.saturating_sub(SEARCH.len()));
        frame.render_widget(Row::from(vec![SEARCH.cyan().bold(), shown.into()]), foot);
        frame.set_cursor_position(((SEARCH.len() + cursor).try_into().unwrap_or(0), foot.y));
    } else {
        frame.render_widget(hints(app, width), foot);
    }
    if let Some(form) = &app.form {
        view = form.draw(frame, view);
    }
    match (&mut app.help, &mut app.detail) {
        (Some(help), _) => help.draw(frame, view),
        (None, Some(detail)) => detail.draw(frame, view),
        (None, None) => app.columns.draw(frame, view),
    }
}

fn heading(app: &App) -> Vec<Span> {
    let (board, overview) = (&app.columns.board, &app.overview);
    let shown = counted(board.columns.iter().map(|column| column.count).sum::<u64>(), "task");
    let tasks = match (&app.filter.text, board.others) {
        (Some(words), _) => format!("{shown} with “{words}”"),
        (None, 0) => shown,
        (None, others) => format!("{shown}; P shows {others} of other projects"),
    };
    let spent = overview
        .budgets
        .first()
        .map_or_else(|| format!("cost {}", overview.spend), render::status::budget);
    vec![Tone::Strong.of(" Nightsmith"), Tone::Faint.of(format!("  {tasks}  ·  {spent}"))]
}

fn news(app: &App) -> Vec<Span> {
    let jobs = app.jobs.titles().join(", ");
    match &app.fault {
        _ if app.quits > 0 => vec![
            Tone::Caution.of(format!("{jobs}… It quits after that, or at once with another q")),
        ],
        Some(fault) => vec![Tone::Bad.of(fault.to_string())],
        None if !jobs.is_empty() && app.news.is_empty() => {
            vec![Tone::Strong.of(format!("{jobs}…"))]
        }
        None if !app.news.is_empty() => app.news.clone(),
        None => {
            Vec::from_iter(board::holdups(&app.overview).first().map(|it| Tone::Caution.of(it)))
        }
    }
}

/// The keys that do something now, as many as fit. The last always shows.
fn hints(app: &App, width: usize) -> Row {
    let owned = |(key, effect): (&str, &str)| (key.to_owned(), effect.to_owned());
    let mut hints: Vec<_> = match (&app.form, &app.help) {
        (Some(form), _) => {
            let tab = form.has_several_fields().then_some(("Tab", "next field"));
            [Some(("Enter", "do it")), tab, Some(("Esc", "back"))]
                .into_iter()
                .flatten()
                .map(owned)
                .collect()
        }
        (None, Some(_)) => vec![owned(("Esc", "back"))],
        (None, None) => {
            let suiting = keys::ACTIONS
                .iter()
                .filter(|(_, it)| app.task().is_some_and(|task| it.suits(task)));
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
                suiting.map(|(key, action)| (key.to_string(), action.label().to_lowercase()));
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

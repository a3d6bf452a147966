//! This module implements a form: a few fields at the bottom of the screen, whose values become one
//! call of a verb.

use ratatui::Frame;
use ratatui::crossterm::event::{Event, KeyCode};
use ratatui::layout::{Constraint, Layout, Margin, Rect};
use ratatui::style::Stylize;
use ratatui::widgets::Paragraph;

use super::field::FormField;
use super::text::{self, ScreenRow};
use crate::api::actions::ActionCall;
use crate::domain::error::{Error, Result};
use crate::domain::id::TaskId;
use crate::render::style::{Page, Span, Tone};

/// A `BuildCall` turns the values of a form's fields into a verb call.
type BuildCall = Box<dyn Fn(&[FormField]) -> Result<ActionCall>>;

/// A `Form` collects the input for one call of a verb.
pub struct Form {
    pub title: String,
    /// The task that the form acts on.
    pub task: Option<TaskId>,
    /// The explanation above the fields.
    about: Page,
    fields: Vec<FormField>,
    focus: usize,
    /// The error from the last attempt to submit the form.
    pub error: Option<Error>,
    build_call: BuildCall,
}

impl Form {
    pub fn new(
        title: String,
        fields: Vec<FormField>,
        build_call: impl Fn(&[FormField]) -> Result<ActionCall> + 'static,
    ) -> Self {
        Self {
            title,
            task: None,
            about: Page::default(),
            fields,
            focus: 0,
            error: None,
            build_call: Box::new(build_call),
        }
    }

    /// Adds `lines` to the explanation above the fields.
    pub fn with_explanation(mut self, lines: impl IntoIterator<Item = Span>) -> Self {
        lines.into_iter().for_each(|line| self.about.line([line]));
        self
    }

    pub fn about_task(self, id: TaskId) -> Self {
        Self { task: Some(id), ..self }
    }

    /// Builds the verb call from the current values of the fields.
    pub fn call(&self) -> Result<ActionCall> {
        (self.build_call)(&self.fields)
    }

    /// Returns true if closing the form would lose typed text.
    pub fn has_text(&self) -> bool {
        self.fields.iter().any(|field| !field.value().is_empty())
    }

    pub fn has_several_fields(&self) -> bool {
        self.fields.len() > 1
    }

    /// Copies the typed text from an earlier instance of the same form.
    pub fn restore_text(&mut self, earlier: Self) {
        for (field, earlier) in self.fields.iter_mut().zip(earlier.fields) {
            if !earlier.value().is_empty() {
                *field = earlier;
            }
        }
    }

    /// Passes `event` to the focused field, or moves the focus if the field does not handle it.
    pub fn handle_event(&mut self, event: &Event) {
        let (count, code) = (self.fields.len(), event.as_key_press_event().map(|key| key.code));
        // If a text field follows a menu, typing always goes to the text field. The user's own
        // answer may start with a digit, which the menu would take for a choice.
        if let (Some(KeyCode::Char(_)) | None, [FormField::Menu(..), text_field]) =
            (code, &mut *self.fields)
        {
            self.focus = if text_field.handle_event(event) { 1 } else { self.focus };
            return;
        }
        if self.fields.get_mut(self.focus).is_none_or(|field| field.handle_event(event)) {
            return;
        }
        match code {
            Some(KeyCode::Tab | KeyCode::Down) => self.focus = (self.focus + 1) % count,
            Some(KeyCode::BackTab | KeyCode::Up) => self.focus = (self.focus + count - 1) % count,
            _ => {}
        }
    }

    /// Draws the form at the bottom of `area`, and returns the part of `area` that is left.
    pub fn draw(&self, frame: &mut Frame, area: Rect) -> Rect {
        let width = usize::from(area.width).saturating_sub(2);
        let (mut rows, mut focus, mut cursor) = (text::rows(&self.about, width), 0, None);
        for (number, field) in self.fields.iter().enumerate() {
            let drawn = field.draw(width, number == self.focus);
            if number == self.focus {
                (focus, cursor) = (rows.len() + drawn.focus, drawn.cursor);
            }
            rows.extend(drawn.rows);
        }
        rows.extend(
            self.error
                .iter()
                .flat_map(|error| text::truncate([Tone::Bad.of(error.to_string())], width, 4)),
        );
        let cells = |count: usize| u16::try_from(count).unwrap_or(u16::MAX);
        let height = cells(rows.len()).min(area.height.saturating_sub(1));
        let [rest, rule, body] = Layout::vertical([
            Constraint::Fill(1),
            Constraint::Length(1),
            Constraint::Length(height),
        ])
        .areas(area);
        let mut title: ScreenRow = text::row([Tone::Strong.of(format!(" {} ", self.title))], width);
        title.spans.insert(0, "━".cyan());
        title.push_span("━".repeat(width).cyan());
        frame.render_widget(title, rule);
        let (body, top) =
            (body.inner(Margin::new(1, 0)), (cells(focus) + 1).saturating_sub(height));
        frame.render_widget(Paragraph::new(rows).scroll((top, 0)), body);
        if let Some(cursor) = cursor.filter(|_| height > 0) {
            frame.set_cursor_position((body.x + cells(cursor), body.y + cells(focus) - top));
        }
        rest
    }
}

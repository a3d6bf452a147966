//! One thing that a form asks for.

use ratatui::crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};
use ratatui::style::Stylize;
use tui_input::{Input, InputRequest};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::text::{self, Row};
use crate::domain::text::printable;
use crate::render::style::{Page, Tone};

const LABEL_CELLS: usize = 13;

pub enum Field {
    Text(&'static str, Input),
    /// Words side by side, and the one that is chosen.
    Toggle(&'static str, Vec<&'static str>, usize),
    /// Lines one above another, likewise.
    Menu(Vec<String>, usize),
}

/// A field as it looks.
pub struct Drawn {
    pub rows: Vec<Row>,
    /// The row that must be in view, and the cell in it where typing goes.
    pub focus: usize,
    pub cursor: Option<usize>,
}

impl Field {
    pub fn text(label: &'static str) -> Self {
        Self::Text(label, Input::default())
    }

    pub fn words(&self) -> &str {
        if let Self::Text(_, input) = self { input.value() } else { "" }
    }

    pub fn choice(&self) -> usize {
        if let Self::Toggle(_, _, at) | Self::Menu(_, at) = self { *at } else { 0 }
    }

    /// False if it has no use for the event.
    pub fn take(&mut self, event: &Event) -> bool {
        let code = event.as_key_press_event().map(|key| key.code);
        match (self, code) {
            (Self::Text(_, input), _) => return edit(input, event),
            (Self::Toggle(_, all, at), Some(KeyCode::Right | KeyCode::Char(' '))) => {
                *at = (*at + 1) % all.len();
            }
            (Self::Toggle(_, all, at), Some(KeyCode::Left)) => {
                *at = (*at + all.len() - 1) % all.len();
            }
            (Self::Menu(all, at), Some(KeyCode::Down)) if *at + 1 < all.len() => *at += 1,
            (Self::Menu(_, at), Some(KeyCode::Up)) => *at = at.saturating_sub(1),
            (Self::Menu(all, at), Some(KeyCode::Char(digit @ '1'..='9'))) => {
                *at =
                    Some(digit as usize - '1' as usize).filter(|to| *to < all.len()).unwrap_or(*at);
            }
            _ => return false,
        }
        true
    }

    pub fn draw(&self, width: usize, has_focus: bool) -> Drawn {
        let label = |label: &str| {
            let label = format!("{label:LABEL_CELLS$}");
            if has_focus { label.cyan().bold() } else { label.dim() }
        };
        match self {
            Self::Text(name, input) => {
                let (shown, cursor) = window(input, width.saturating_sub(LABEL_CELLS));
                Drawn {
                    rows: vec![Row::from(vec![label(name), shown.into()])],
                    focus: 0,
                    cursor: Some(LABEL_CELLS + cursor),
                }
            }
            Self::Toggle(name, all, at) => {
                let word = |(number, word)| {
                    if number == *at {
                        format!("[{word}]").bold()
                    } else {
                        format!(" {word} ").dim()
                    }
                };
                let row =
                    [label(name)].into_iter().chain(all.iter().enumerate().map(word)).collect();
                Drawn { rows: vec![row], focus: 0, cursor: None }
            }
            Self::Menu(all, at) => {
                let mut drawn = Drawn { rows: Vec::new(), focus: 0, cursor: None };
                for (number, choice) in all.iter().enumerate() {
                    let (mark, tone) = if number == *at && has_focus {
                        ('›', Tone::Strong)
                    } else {
                        (' ', Tone::Plain)
                    };
                    let mut page = Page::default();
                    page.hanging(tone.of(format!("{mark} {}. ", number + 1)), tone.of(choice));
                    drawn.rows.extend(text::rows(&page, width));
                    drawn.focus = if number == *at { drawn.rows.len() - 1 } else { drawn.focus };
                }
                drawn
            }
        }
    }
}

/// False if the event is no edit.
pub fn edit(input: &mut Input, event: &Event) -> bool {
    match event {
        Event::Paste(text) => {
            let (pasted, at) = (printable(text), input.cursor());
            let (before, after) = (input.value().chars().take(at), input.value().chars().skip(at));
            let value = before.chain(pasted.chars()).chain(after).collect();
            *input = Input::new(value).with_cursor(at + pasted.chars().count());
            true
        }
        _ => event.as_key_press_event().and_then(request).map(|it| input.handle(it)).is_some(),
    }
}

fn request(key: KeyEvent) -> Option<InputRequest> {
    Some(match (key.code, key.modifiers.contains(KeyModifiers::CONTROL)) {
        (KeyCode::Char(c), false)
            if !c.is_control() && !key.modifiers.contains(KeyModifiers::ALT) =>
        {
            InputRequest::InsertChar(c)
        }
        (KeyCode::Backspace, _) | (KeyCode::Char('h'), true) => InputRequest::DeletePrevChar,
        (KeyCode::Delete, _) => InputRequest::DeleteNextChar,
        (KeyCode::Left, _) => InputRequest::GoToPrevChar,
        (KeyCode::Right, _) => InputRequest::GoToNextChar,
        (KeyCode::Home, _) | (KeyCode::Char('a'), true) => InputRequest::GoToStart,
        (KeyCode::End, _) | (KeyCode::Char('e'), true) => InputRequest::GoToEnd,
        (KeyCode::Char('w'), true) => InputRequest::DeletePrevWord,
        (KeyCode::Char('u'), true) => InputRequest::DeleteLine,
        _ => return None,
    })
}

/// As much around the cursor as fits on one row, and the cursor's cell in that.
pub fn window(input: &Input, width: usize) -> (String, usize) {
    let chars: Vec<_> = input
        .value()
        .replace('\t', " ")
        .chars()
        .map(|c| if c.is_control() { '↵' } else { c })
        .collect();
    let (mut used, (before, after)) = (0, chars.split_at(input.cursor()));
    let fitting = before.iter().rev().take_while(|c| {
        used += c.width().unwrap_or(0);
        used < width
    });
    let start: String = before[before.len() - fitting.count()..].iter().collect();
    let cursor = start.width();
    (printable(&start.chars().chain(after.iter().copied().take(width)).collect::<String>()), cursor)
}

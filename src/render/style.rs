//! Colour and columns. Any text that is not ours becomes a `Span`, which makes it safe to print.

use std::fmt::Write;

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::domain::money::MicroUsd;
use crate::domain::text::{is_unprintable, printable};

#[derive(Clone, Copy, PartialEq)]
pub enum Tone {
    Plain = 0,
    Strong = 1,
    Faint = 2,
    Bad = 31,
    Good = 32,
    Caution = 33,
}

#[derive(Clone)]
pub struct Span {
    text: String,
    pub tone: Tone,
}

impl Span {
    pub fn text(&self) -> &str {
        &self.text
    }
}

impl Tone {
    pub fn of(self, text: impl AsRef<str>) -> Span {
        Span { text: printable(text.as_ref()), tone: self }
    }
}

impl<T: AsRef<str>> From<T> for Span {
    fn from(text: T) -> Self {
        Tone::Plain.of(text)
    }
}

#[derive(Default)]
pub struct Page {
    pub lines: Vec<Line>,
}

pub struct Line {
    pub spans: Vec<Span>,
    /// How far in it goes on, on a screen that it does not fit.
    pub hang: usize,
}

impl Page {
    pub fn text(&self, has_colour: bool) -> String {
        let mut all = String::new();
        for line in &self.lines {
            for Span { text, tone } in &line.spans {
                let _ = match tone {
                    _ if !has_colour || *tone == Tone::Plain => write!(all, "{text}"),
                    _ => write!(all, "\x1b[{}m{text}\x1b[0m", *tone as u8),
                };
            }
            all.push('\n');
        }
        all
    }

    pub fn line(&mut self, spans: impl IntoIterator<Item = Span>) {
        self.lines.push(Line { spans: spans.into_iter().collect(), hang: 0 });
    }

    /// Where it does not fit, `text` goes on under itself.
    pub fn hanging(&mut self, margin: Span, text: Span) {
        self.lines.push(Line { hang: margin.text.width(), spans: vec![margin, text] });
    }

    pub fn plain(&mut self, text: impl AsRef<str>) {
        self.line([text.into()]);
    }

    /// The last column is not padded, and its later lines are indented to match.
    pub fn table(&mut self, indent: &str, rows: Vec<Vec<Span>>) {
        let columns = rows.first().map_or(0, |row| row.len() - 1);
        let width =
            |column: usize| rows.iter().map(|row| row[column].text.width()).max().unwrap_or(0) + 2;
        let widths: Vec<_> = (0..columns).map(width).collect();
        let margin = format!("\n{indent}{}", " ".repeat(widths.iter().sum()));
        for mut row in rows {
            for (cell, width) in row.iter_mut().zip(&widths) {
                cell.text += &" ".repeat(width - cell.text.width());
            }
            row[columns].text = row[columns].text.trim_end().replace('\n', &margin);
            row.insert(0, indent.into());
            self.lines.push(Line { spans: row, hang: margin.len() - 1 });
        }
    }
}

/// One line that takes at most `columns` of a terminal.
pub fn fitted(text: &str, columns: usize) -> String {
    let mut used = 0;
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used <= columns
    };
    printable(text).replace(['\n', '\t'], " ").chars().take_while(fits).collect()
}

/// Code for a reviewer, from whom nothing may be hidden: what cannot be printed is marked, and not dropped.
pub fn visible(line: &str) -> String {
    line.replace('\r', "␍").replace(|c| c != '\t' && is_unprintable(c), "\u{fffd}")
}

/// A word as a shell needs it.
pub fn quoted(word: &str) -> String {
    if word.chars().all(|c| c.is_alphanumeric() || "/._-+@".contains(c)) {
        return word.into();
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}

pub fn dollars(usd: f64) -> String {
    MicroUsd::from_usd(usd).unwrap_or_default().to_string()
}

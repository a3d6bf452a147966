//! Colour and columns. Any text that is not ours becomes a `Span`, which makes it safe to print.

use std::fmt::Write;

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::domain::money::MicroUsd;
use crate::domain::text::printable;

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
    tone: Tone,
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

/// Lines of text, for a stream that may or may not take colour.
pub struct Page {
    pub text: String,
    colour: bool,
}

impl Page {
    pub fn new(colour: bool) -> Self {
        Self { text: String::new(), colour }
    }

    pub fn line(&mut self, spans: impl IntoIterator<Item = Span>) {
        for Span { text, tone } in spans {
            let _ = match tone {
                _ if !self.colour || tone == Tone::Plain => write!(self.text, "{text}"),
                _ => write!(self.text, "\x1b[{}m{text}\x1b[0m", tone as u8),
            };
        }
        self.text.push('\n');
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
            self.line([indent.into()].into_iter().chain(row));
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

//! Spans as rows of the screen. Others' text gets here only as a `Span`, which holds no escape sequence.

use ratatui::style::{Style, Stylize};
use ratatui::text::{self, Line};
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use crate::render::style::{self, Page, Span, Tone};

pub type Row = Line<'static>;

const TAB: &str = "    ";

pub fn style(tone: Tone) -> Style {
    let plain = Style::new();
    match tone {
        Tone::Plain => plain,
        Tone::Strong => plain.bold(),
        Tone::Faint => plain.dim(),
        Tone::Bad => plain.red(),
        Tone::Good => plain.green(),
        Tone::Caution => plain.yellow(),
    }
}

/// The first of the rows that it would fill, the last of which ends in … if there are more.
pub fn cut(spans: impl IntoIterator<Item = Span>, width: usize, most_rows: usize) -> Vec<Row> {
    let line = style::Line { spans: spans.into_iter().collect(), hang: 0 };
    let mut rows = fold(&line, width);
    if rows.len() > most_rows {
        rows =
            Folder { breaks_words_in: Some(most_rows), ..Folder::new(width.saturating_sub(1), 0) }
                .fold(&line);
        rows.truncate(most_rows);
        rows.last_mut().into_iter().for_each(|row| row.push_span("…".dim()));
    }
    rows
}

pub fn row(spans: impl IntoIterator<Item = Span>, width: usize) -> Row {
    cut(spans, width, 1).pop().unwrap_or_default()
}

pub fn rows(page: &Page, width: usize) -> Vec<Row> {
    page.lines.iter().flat_map(|line| fold(line, width)).collect()
}

fn fold(line: &style::Line, width: usize) -> Vec<Row> {
    Folder::new(width, line.hang.min(width / 2)).fold(line)
}

struct Folder {
    width: usize,
    hang: usize,
    /// The row, from 1, that is filled to its end.
    breaks_words_in: Option<usize>,
    full: Vec<Row>,
    last: Row,
    used: usize,
}

impl Folder {
    fn new(width: usize, hang: usize) -> Self {
        Self {
            width: width.max(2),
            hang,
            breaks_words_in: None,
            full: Vec::new(),
            last: Row::default(),
            used: 0,
        }
    }

    fn fold(mut self, line: &style::Line) -> Vec<Row> {
        for span in &line.spans {
            for (number, part) in span.text().replace('\t', TAB).split('\n').enumerate() {
                if number > 0 {
                    self.end_row(0);
                }
                if self.used + part.width() <= self.width {
                    self.push(part, span.tone);
                } else {
                    part.split_inclusive(' ').for_each(|word| self.push_word(word, span.tone));
                }
            }
        }
        self.end_row(0);
        self.full
    }

    fn push_word(&mut self, word: &str, tone: Tone) {
        let width = word.trim_end().width();
        let may_move =
            self.hang + width <= self.width && self.breaks_words_in != Some(self.full.len() + 1);
        if self.used + width > self.width && may_move && width > 0 {
            self.end_row(self.hang);
        }
        for grapheme in word.graphemes(true) {
            match self.used + grapheme.width() > self.width {
                true if grapheme == " " => continue,
                true => self.end_row(self.hang),
                false => {}
            }
            self.push(grapheme, tone);
        }
    }

    fn push(&mut self, text: &str, tone: Tone) {
        self.used += text.width();
        match self.last.spans.last_mut().filter(|last| last.style == style(tone)) {
            Some(last) => last.content.to_mut().push_str(text),
            None => self.last.push_span(text::Span::styled(text.to_owned(), style(tone))),
        }
    }

    fn end_row(&mut self, indent: usize) {
        self.full.push(std::mem::take(&mut self.last));
        self.used = 0;
        self.push(&" ".repeat(indent), Tone::Plain);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn texts(rows: &[Row]) -> Vec<String> {
        rows.iter().map(|row| row.to_string().trim_end().into()).collect()
    }

    #[test]
    fn rows_break_between_words_and_the_last_is_filled() {
        assert_eq!(texts(&cut(["one two three".into()], 8, 9)), ["one two", "three"]);
        assert_eq!(texts(&cut(["one twenty thousand".into()], 9, 2)), ["one", "twenty t…"]);
        assert_eq!(texts(&cut(["日本語の題名".into()], 6, 1)), ["日本…"]);
    }

    proptest! {
        #[test]
        fn no_row_is_too_wide_and_only_spaces_are_lost(text in "[a-c 日\t\né👍]{0,80}", width in 4..30_usize, hang in 0..40_usize) {
            let rows = fold(&style::Line { spans: vec![(&text).into()], hang }, width);
            prop_assert!(rows.iter().all(|row| row.width() <= width));
            prop_assert_eq!(texts(&rows).concat().replace(' ', ""), text.split_whitespace().collect::<String>());
        }
    }
}

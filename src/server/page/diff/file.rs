//! This module renders the diff of one file, with its evidence.

use std::collections::BTreeMap;

use maud::{Markup, html};

use super::DiffQuery;
use super::evidence::Note;
use super::highlight::{self, Token};
use super::rows::{self, Line, Row};
use crate::domain::id::Commit;
use crate::domain::text::{head_and_tail, pluralize};
use crate::formats::patch::{FileDiff, LineKind};
use crate::render::style::mark_unprintable;
use crate::server::page::parts;

/// The number of rows in a block. In a long diff, a browser lays out only the blocks that are in view.
const BLOCK_ROWS: usize = 100;

/// A `ShownFile` is a changed file, with all that is needed to render it.
pub struct ShownFile<'a> {
    pub diff: FileDiff<'a>,
    /// A short name for the file in ids and in the query.
    pub key: String,
    /// The work's commit, which stands for the content of a file whose diff has no lines.
    pub commit: &'a Commit,
    /// Why the file's lines are not shown, if they are not.
    pub folded: Option<&'static str>,
    /// The old and the new text of the whole file. They are empty if the file is folded.
    pub texts: [String; 2],
    pub notes: Vec<Note>,
}

impl ShownFile<'_> {
    /// Renders the numbers of added and removed lines.
    pub fn size(&self) -> Markup {
        html! {
            span.size {
                span.good { "+" (self.diff.count(LineKind::Added)) } " "
                span.bad { "−" (self.diff.count(LineKind::Removed)) }
            }
        }
    }

    /// Returns a hash of the changes, so that a "viewed" mark ends when they do.
    fn digest(&self) -> String {
        let mut hasher = blake3::Hasher::new();
        if !self.diff.has_lines() {
            hasher.update(self.commit.0.as_bytes());
        }
        for line in &self.diff.lines {
            hasher.update(line.text.as_bytes()).update(b"\n");
        }
        format!("{}-{:.12}", self.key, hasher.finalize().to_hex())
    }

    pub fn render(&self, query: &DiffQuery) -> Markup {
        let body = match self.folded {
            None => self.lines(query),
            Some(reason) => html! {
                @for note in &self.notes { (note.markup) }
                (opener(&self.key, &format!("{reason} Show it")))
            },
        };
        html! {
            div.file id={ "file-" (self.key) } data-path=(self.diff.path) tabindex="-1" {
                header {
                    b { (mark_unprintable(&self.diff.path)) } (self.size())
                    button.comment type="button" { "Comment" }
                    label.mark-viewed { input.viewed type="checkbox" value=(self.digest()); "Viewed" }
                }
                div.lines.side-by-side[query.is_split()] { (body) }
            }
        }
    }

    fn lines(&self, query: &DiffQuery) -> Markup {
        let [old, new] = self.texts.each_ref().map(|text| highlight::lines(&self.diff.path, text));
        let gap_name = |start: u32| format!("{}.{start}", self.key);
        let new_lines: Vec<_> = new.iter().map(|(text, _)| *text).collect();
        let rows = rows::of(&self.diff, &new_lines, &|start| query.is_open(&gap_name(start)));
        let mut notes = self.place_notes(&rows, query);
        let cell = |index: Option<usize>, is_old: bool| {
            let Some(line) = index.and_then(|it| rows[it].line()) else { return html! { div {} } };
            let (number, version) = if is_old { (line.old, &old) } else { (line.new, &new) };
            let known = version.get(number.unwrap_or_default().wrapping_sub(1) as usize);
            let tokens = known.filter(|(text, _)| *text == line.text).map_or(&[][..], |it| &it.1);
            render_line(line, number, tokens)
        };
        let pairs = if query.is_split() {
            rows::pairs(&rows)
        } else {
            (0..rows.len()).map(|index| [None, Some(index)]).collect()
        };
        html! {
            @for note in notes.remove(&None).unwrap_or_default() { (note) }
            @for block in pairs.chunks(BLOCK_ROWS) {
                div.block data-rows=(block.len()) {
                    @for &[left, right] in block {
                        @if let Some(notes) = right.and_then(|_| notes.remove(&right)) {
                            div.margin { @for note in notes { (note) } }
                        }
                        @match &rows[right.or(left).unwrap_or_default()] {
                            Row::Remark(text) => div.remark { (mark_unprintable(text)) },
                            Row::Gap(lines) => (opener(&gap_name(lines.start), &pluralize(lines.len(), "unchanged line"))),
                            Row::Line(_) if query.is_split() => { (cell(left, true)) (cell(right, false)) },
                            Row::Line(line) => (cell(right, line.new.is_none())),
                        }
                    }
                }
            }
        }
    }

    /// Returns the notes by the index of the row that they stand above. A note whose lines are not shown
    /// has no index.
    fn place_notes(
        &self,
        rows: &[Row],
        query: &DiffQuery,
    ) -> BTreeMap<Option<usize>, Vec<&Markup>> {
        let mut placed = BTreeMap::<_, Vec<_>>::new();
        for Note { lines, markup } in &self.notes {
            let is_meant = |row: &Row| {
                let number = row.line().and_then(|line| line.new);
                number.zip(lines.as_ref()).is_some_and(|(number, lines)| lines.contains(&number))
            };
            // A note on a function also stands above the lines that its first lines replace.
            let is_above_removed =
                !query.is_split() && lines.as_ref().is_some_and(|it| it.start() < it.end());
            let is_skipped = |row: &&Row| is_above_removed && row.is(LineKind::Removed);
            let above = |at: usize| at - rows[..at].iter().rev().take_while(is_skipped).count();
            placed.entry(rows.iter().position(is_meant).map(above)).or_default().push(markup);
        }
        placed
    }
}

/// Renders the button that opens the file or the gap with this name.
fn opener(name: &str, label: &str) -> Markup {
    html! { button.gap type="button" name="open" value=(name) data-query="add" { (label) } }
}

/// Renders a line. Its text is cut into pieces wherever a token or the changed words begin or end.
fn render_line(line: &Line, number: Option<u32>, tokens: &[Token]) -> Markup {
    let class = match line.kind {
        LineKind::Added => "added",
        LineKind::Removed => "removed",
        LineKind::Context | LineKind::Header => "same",
    };
    // A comment names an unchanged line by its new number, on either side.
    let named = line.new.filter(|new| Some(*new) != number);
    if line.text.len() > parts::LINE_BYTES {
        let text = head_and_tail(&mark_unprintable(line.text), parts::LINE_BYTES);
        return html! { div.(class) data-n=[number] data-new=[named] { (text) } };
    }
    let ranges = tokens.iter().map(|(range, _)| range).chain([&line.changed]);
    let mut cuts: Vec<_> =
        ranges.flat_map(|it| [it.start, it.end]).chain([0, line.text.len()]).collect();
    cuts.sort_unstable();
    cuts.dedup();
    html! {
        div.(class) data-n=[number] data-new=[named] {
            @for &[start, end] in cuts.array_windows() {
                @let text = mark_unprintable(&line.text[start..end]);
                @let token = tokens.get(tokens.partition_point(|(range, _)| range.end <= start));
                @match (line.changed.contains(&start), token.filter(|it| it.0.contains(&start)).map(|it| it.1)) {
                    (true, class) => mark class=[class] { (text) },
                    (false, Some(class)) => span class=(class) { (text) },
                    (false, None) => (text),
                }
            }
        }
    }
}

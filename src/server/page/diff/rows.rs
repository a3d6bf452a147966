//! This module turns the diff of one file into rows: its lines, and the gaps of unchanged lines between.

use std::ops::Range;

use super::highlight;
use crate::formats::patch::{FileDiff, LineKind};

/// The number of lines that opening a long gap shows at each of its ends.
const OPENED_LINES: u32 = 40;

/// A `Line` is a line of the old file, of the new file, or of both.
#[derive(Clone)]
pub struct Line<'a> {
    pub kind: LineKind,
    pub old: Option<u32>,
    pub new: Option<u32>,
    pub text: &'a str,
    /// The words that differ from the line's other version.
    pub changed: Range<usize>,
}

pub enum Row<'a> {
    Line(Line<'a>),
    /// These lines of the new file are unchanged, and not shown.
    Gap(Range<u32>),
    /// Git says this about the file, such as that it was renamed.
    Remark(&'a str),
}

/// Returns the rows of `file`, whose new version has `new_lines`. `is_open` says whether the gap that
/// begins at a line has been opened.
pub fn of<'a>(
    file: &FileDiff<'a>,
    new_lines: &[&'a str],
    is_open: &dyn Fn(u32) -> bool,
) -> Vec<Row<'a>> {
    let mut rows = Rows { all: Vec::new(), next: (1, 1), new_lines, is_open };
    for line in &file.lines {
        let text = line.text.get(1..).unwrap_or_default();
        match (line.kind, line.number) {
            (LineKind::Header, _) if line.text.starts_with("@@") => {}
            (LineKind::Header, _) | (_, None) => rows.all.push(Row::Remark(line.text)),
            (kind, Some(number)) => {
                let next = if kind == LineKind::Removed { rows.next.0 } else { rows.next.1 };
                rows.add_gap(number.saturating_sub(next));
                rows.add_line(kind, text);
            }
        }
    }
    if file.has_lines() && !file.is_shortened {
        let end = u32::try_from(new_lines.len() + 1).unwrap_or_default();
        rows.add_gap(end.saturating_sub(rows.next.1));
    }
    mark_changed_words(&mut rows.all);
    rows.all
}

struct Rows<'a, 'b> {
    all: Vec<Row<'a>>,
    /// The numbers of the next old line and the next new line.
    next: (u32, u32),
    new_lines: &'b [&'a str],
    is_open: &'b dyn Fn(u32) -> bool,
}

impl<'a> Rows<'a, '_> {
    fn add_line(&mut self, kind: LineKind, text: &'a str) {
        let old = (kind != LineKind::Added).then_some(self.next.0);
        let new = (kind != LineKind::Removed).then_some(self.next.1);
        self.next =
            (self.next.0 + u32::from(old.is_some()), self.next.1 + u32::from(new.is_some()));
        self.all.push(Row::Line(Line { kind, old, new, text, changed: 0..0 }));
    }

    /// Adds the next `count` unchanged lines, as a gap unless that has been opened.
    fn add_gap(&mut self, count: u32) {
        let start = self.next.1;
        if count == 0 {
        } else if !(self.is_open)(start) {
            self.all.push(Row::Gap(start..start + count));
            self.next = (self.next.0 + count, start + count);
        } else if count > 3 * OPENED_LINES {
            self.add_unchanged(OPENED_LINES);
            self.add_gap(count - 2 * OPENED_LINES);
            self.add_unchanged(OPENED_LINES);
        } else {
            self.add_unchanged(count);
        }
    }

    fn add_unchanged(&mut self, count: u32) {
        for _ in 0..count {
            let text = self.new_lines.get(self.next.1 as usize - 1).copied().unwrap_or_default();
            self.add_line(LineKind::Context, text);
        }
    }
}

impl<'a> Row<'a> {
    pub fn line(&self) -> Option<&Line<'a>> {
        if let Self::Line(line) = self { Some(line) } else { None }
    }

    pub fn is(&self, kind: LineKind) -> bool {
        self.line().is_some_and(|line| line.kind == kind)
    }
}

/// Returns the indexes of the rows that stand side by side. A removed line faces the added line that
/// replaces it, and any other row faces itself.
pub fn pairs(rows: &[Row]) -> Vec<[Option<usize>; 2]> {
    let (mut pairs, mut at) = (Vec::new(), 0);
    while at < rows.len() {
        let run = |from: usize, kind| {
            from..from + rows[from..].iter().take_while(|it| it.is(kind)).count()
        };
        let mut removed = run(at, LineKind::Removed);
        let mut added = run(removed.end, LineKind::Added);
        if added.end == at {
            pairs.push([Some(at); 2]);
        }
        at = added.end.max(at + 1);
        pairs.extend((0..removed.len().max(added.len())).map(|_| [removed.next(), added.next()]));
    }
    pairs
}

fn mark_changed_words(rows: &mut [Row]) {
    for pair in pairs(rows) {
        if let [Some(old), Some(new)] = pair
            && let Ok([Row::Line(old), Row::Line(new)]) = rows.get_disjoint_mut([old, new])
            && let Some(ranges) = highlight::changed_words(old.text, new.text)
        {
            [old.changed, new.changed] = ranges;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::formats::patch;

    #[test]
    fn a_gap_opens_to_the_lines_of_the_file_with_both_numbers() {
        let patch = "diff --git a/f b/f\n@@ -1 +1,2 @@\n-x\n+a\n+b\n@@ -4 +4,0 @@\n-y\n";
        let describe = |row: &Row| match row {
            Row::Line(it) => format!("{}/{}{}", it.old.unwrap_or(0), it.new.unwrap_or(0), it.text),
            Row::Gap(lines) => format!("{lines:?}"),
            Row::Remark(text) => (*text).into(),
        };
        for (opened, expected) in
            [(0, "1/0x 0/1a 0/2b 3..5 4/0y 5..6"), (3, "1/0x 0/1a 0/2b 2/3c 3/4d 4/0y 5..6")]
        {
            let rows = of(&patch::files(patch)[0], &["a", "b", "c", "d", "e"], &|it| it == opened);
            assert_eq!(rows.iter().map(describe).collect::<Vec<_>>().join(" "), expected);
            assert_eq!(pairs(&rows)[..2], [[Some(0), Some(1)], [None, Some(2)]]);
        }
    }
}

//! This module renders a task's diff, with the changes to the judge separated from the rest.

use std::collections::HashSet;

use super::style::{Page, Tone, mark_unprintable};
use crate::formats::patch::{self, FileDiff, LineKind};
use crate::verbs::control::diff::{DiffView, FileSize};

/// A `DiffSection` holds either the changed files of the judge or all the other changed files.
pub struct DiffSection<'a> {
    pub is_judge: bool,
    pub heading: &'static str,
    pub files: Vec<FileDiff<'a>>,
}

/// Splits a diff into its sections, leaving out an empty one. The judge's changes come first,
/// because they could make the rest of the work pass without being correct.
pub fn sections(diff: &DiffView) -> impl Iterator<Item = DiffSection<'_>> {
    let judge: HashSet<_> = diff.judge.iter().map(String::as_str).collect();
    let (judge, rest) =
        patch::files(&diff.patch).into_iter().partition(|file| judge.contains(&*file.path));
    let sections = [
        DiffSection {
            is_judge: true,
            heading: "Changes to the tests, and to how they are run",
            files: judge,
        },
        DiffSection { is_judge: false, heading: "Changes to the code", files: rest },
    ];
    sections.into_iter().filter(|section| !section.files.is_empty())
}

/// Returns the tone for a kind of diff line.
pub fn tone(kind: LineKind) -> Tone {
    match kind {
        LineKind::Header => Tone::Faint,
        LineKind::Context => Tone::Plain,
        LineKind::Added => Tone::Good,
        LineKind::Removed => Tone::Bad,
    }
}

/// Writes the size of the change to each file, and of the whole diff.
pub fn stat(page: &mut Page, diff: &DiffView) {
    let row = |file: &FileSize| {
        vec![
            mark_unprintable(&file.path).into(),
            Tone::Good.of(format!("+{}", file.insertions)),
            Tone::Bad.of(format!("-{}", file.deletions)),
        ]
    };
    page.table("", diff.changes.iter().map(row).collect());
    page.plain(diff.size.to_string());
}

/// Writes the diff with its sections and line numbers.
pub fn text(page: &mut Page, diff: &DiffView) {
    page.plain(diff.size.to_string());
    for section in sections(diff) {
        page.plain("");
        page.line([if section.is_judge { Tone::Caution } else { Tone::Faint }
            .of(format!("== {}", section.heading))]);
        for file in &section.files {
            page.line([Tone::Strong.of(mark_unprintable(&file.path))]);
            for line in &file.lines {
                let number = line.number.map(|number| number.to_string()).unwrap_or_default();
                page.hanging(
                    Tone::Faint.of(format!("{number:>5} ")),
                    tone(line.kind).of(mark_unprintable(line.text)),
                );
            }
        }
    }
}

//! This module places a receipt's evidence in the diff: which tests check each changed function, what
//! the reviewer found at each line, and how existing tests were changed.

use std::ops::RangeInclusive;

use maud::{Markup, html};

use crate::domain::checks::{ReviewFinding, Severity};
use crate::domain::proof::Proof;
use crate::domain::text::{head_and_tail, printable};
use crate::languages::{functions, syntax};
use crate::render::style::{Tone, mark_unprintable};
use crate::server::page::{markdown, parts};
use crate::verbs::review::receipt::Receipt;

const MAX_CHANGED_TESTS: usize = 30;

/// A `Note` is one piece of evidence about some lines of a file's new version.
pub struct Note {
    /// The lines that the note is about, or `None` if it is about the whole file.
    pub lines: Option<RangeInclusive<u32>>,
    pub markup: Markup,
}

/// Returns the notes about the file at `path`, whose new version is `text`. `paths` are those of all the
/// changed files.
pub fn notes(receipt: &Receipt, paths: &[&str], path: &str, text: &str) -> Vec<Note> {
    let mut notes: Vec<_> = receipt.proof.iter().flat_map(|it| functions(it, path, text)).collect();
    for it in findings(receipt) {
        let place = it.place.as_ref().and_then(|place| locate(place, paths));
        let line = place.filter(|(own, _)| *own == path).map(|(_, line)| line);
        notes.extend(line.map(|line| Note { lines: line.map(|it| it..=it), markup: finding(it) }));
    }
    notes
}

/// Renders the reviewer's findings that name none of the files at `paths`.
pub fn other_findings(receipt: &Receipt, paths: &[&str]) -> Markup {
    let is_placed = |place: &String| locate(place, paths).is_some();
    html! { @for it in findings(receipt).filter(|it| !it.place.iter().any(is_placed)) { (finding(it)) } }
}

fn findings(receipt: &Receipt) -> impl Iterator<Item = &ReviewFinding> {
    receipt.review.iter().flat_map(|review| review.findings.iter().flatten())
}

fn finding(finding: &ReviewFinding) -> Markup {
    let tone = if finding.severity == Severity::Blocking { Tone::Bad } else { Tone::Caution };
    html! {
        div.note.finding.(parts::class(tone)) {
            b { "The reviewer found a " (finding.severity) " fault" }
            @if let Some(place) = &finding.place { " at " code { (printable(place)) } }
            (markdown::render(&finding.problem))
        }
    }
}

/// Returns the one of `paths` that a reviewer's `place` names, and the line if it has one. A reviewer may
/// give an absolute path, or leave out the first folders.
fn locate<'a>(place: &str, paths: &[&'a str]) -> Option<(&'a str, Option<u32>)> {
    let place = place.trim_start_matches(['`', ' ']).trim_start_matches("./");
    let in_full = paths.iter().filter_map(|path| {
        let (folder, rest) = place.split_once(path)?;
        let is_root = folder.is_empty() || folder.starts_with('/') && folder.ends_with('/');
        (is_root && !rest.starts_with(char::is_alphanumeric)).then_some((*path, rest))
    });
    let (path, rest) = in_full.max_by_key(|(path, _)| path.len()).or_else(|| {
        let (name, rest) =
            place.split_at(place.find([':', ',', '#', ' ', '`']).unwrap_or(place.len()));
        let mut fitting = paths.iter().filter(|path| path.ends_with(&format!("/{name}")));
        fitting.next().filter(|_| fitting.next().is_none()).map(|path| (*path, rest))
    })?;
    let rest = rest.trim_start_matches(|c: char| !c.is_alphanumeric());
    let number = ["lines", "line", "L"].iter().find_map(|it| rest.strip_prefix(it)).unwrap_or(rest);
    let digits = number.trim_start().split(|c: char| !c.is_ascii_digit()).next();
    Some((path, digits.and_then(|it| it.parse().ok())))
}

fn functions(proof: &Proof, path: &str, text: &str) -> Vec<Note> {
    let prefix = format!("{path}: ");
    let lists = [
        (&proof.checked, Tone::Good, "is checked by"),
        (
            &proof.unchecked,
            Tone::Caution,
            "is checked by no test: all pass when it is broken on purpose.",
        ),
        (
            &proof.untried,
            Tone::Plain,
            "was not broken on purpose, so it is unknown whether a test checks it.",
        ),
    ];
    let named: Vec<_> = (lists.into_iter())
        .flat_map(|(list, tone, words)| list.iter().map(move |entry| (entry, tone, words)))
        .filter_map(|(entry, tone, words)| Some((entry, entry.strip_prefix(&prefix)?, tone, words)))
        .collect();
    let places = if named.is_empty() { Vec::new() } else { functions::lines(path, text) };
    let note = |(entry, name, tone, words): (&String, &str, Tone, &str)| {
        let tests: Vec<_> = proof.tests_that_check(entry).collect();
        // Where functions share a name, as overloads do, the proof does not say which one it means.
        let mut candidates = places.iter().filter(|(own, _)| own == name);
        let lines =
            candidates.next().filter(|_| candidates.next().is_none()).map(|it| it.1.clone());
        let markup = html! {
            div.note.(parts::class(tone)) {
                code { (printable(name)) } " " (words)
                @for (test, index) in tests.iter().zip(0..) { @if index > 0 { "," } " " code.test title=(printable(test)) { (printable(short_name(test))) } }
                @if tone == Tone::Good && tests.is_empty() { " a test" }
            }
        };
        Note { lines, markup }
    };
    named.into_iter().map(note).collect()
}

/// Returns a test's name without the file that pytest puts before it, or the full path that unittest
/// repeats after it.
fn short_name(test: &str) -> &str {
    let test = test.split_once(".py::").map_or(test, |(_, name)| name);
    let parts = test.strip_suffix(')').and_then(|it| it.split_once(" ("));
    parts.filter(|(name, path)| path.ends_with(&format!(".{name}"))).map_or(test, |it| it.0)
}

/// Renders each test that was changed or removed, before and after. Each file is a path, its old text
/// and its new text.
pub fn changed_tests<'a>(files: impl Iterator<Item = (&'a str, &'a [String; 2])>) -> Markup {
    let changes = files.filter(|(_, [old, _])| !old.is_empty()).flat_map(|(path, [old, new])| {
        let (before, after) = (syntax::tests(path, old), syntax::tests(path, new));
        let changed = before.iter().filter(|test| !after.contains(test)).map(|&(name, code)| {
            let successor = after.iter().find(|it| it.0 == name && !before.contains(it));
            (path, name, render_test(old, code), successor.map(|it| render_test(new, it.1)))
        });
        changed.collect::<Vec<_>>()
    });
    html! {
        @for (path, name, before, after) in changes.take(MAX_CHANGED_TESTS) {
            div.changed-test {
                p { code { b { (printable(name)) } } span.faint { " in " (mark_unprintable(path)) } }
                div.bad { b { "Before" } (before) }
                div.good { b { "After" } (after.unwrap_or(html! { p { "This file no longer has the test." } })) }
            }
        }
    }
}

/// Renders the `code` of a test, without the indentation that it has in `file`.
fn render_test(file: &str, code: &str) -> Markup {
    let before = file.split_once(code).map_or("", |(before, _)| before);
    let indent = before.rsplit('\n').next().unwrap_or_default();
    let code = head_and_tail(code, parts::LINE_BYTES);
    let lines = code.lines().map(|line| line.strip_prefix(indent).unwrap_or(line));
    html! { pre { @for line in lines { (mark_unprintable(line)) "\n" } } }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_finding_is_placed_however_the_reviewer_writes_its_place() {
        for (place, expected) in [
            ("src/a b/v2.rs:12", Some(Some(12))),
            ("`./src/a b/v2.rs`, lines 12-14", Some(Some(12))),
            ("/work/src/a b/v2.rs#L3", Some(Some(3))),
            ("v2.rs line 7", Some(Some(7))),
            ("src/a b/v2.rs", Some(None)),
            ("src/a b/v2.rsx:1", None),
            ("tests/src/a b/v2.rs:1", None),
            ("2.rs:1", None),
            ("src/a b/v2.rs, in base64", Some(None)),
            ("a b/v2.rs:1", None),
        ] {
            let found = locate(place, &["src/a b/v2.rs", "a b/v2.rs.bak"]);
            assert_eq!(found.map(|(_, line)| line), expected, "{place}");
            assert_eq!(locate("a.md:1", &["docs/a.md", "a.md"]), Some(("a.md", Some(1))));
        }
    }
}

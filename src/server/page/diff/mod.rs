//! This module renders a task's diff for review: a list of the files, and then each file.
//!
//! `file` renders one file from its `rows`, with the colours that `highlight` finds and the notes from
//! `evidence`. The script `review.js` adds what only the browser knows: comments and "viewed" marks.

mod evidence;
mod file;
mod highlight;
mod rows;

use maud::{Markup, html};
use serde::Deserialize;
use serde_json::json;

use self::file::ShownFile;
use super::{PageRequest, markdown, parts};
use crate::api::actions::Action;
use crate::domain::error::Result;
use crate::domain::id::Commit;
use crate::domain::text::pluralize;
use crate::formats::patch::FileDiff;
use crate::render::diff;
use crate::render::style::mark_unprintable;
use crate::verbs::control::diff::DiffView;
use crate::verbs::views::task::TaskView;

/// The most lines of a file's diff that are shown unasked.
const FILE_LINES: usize = 1000;
/// The most lines of all files that are shown unasked.
const TOTAL_LINES: usize = 20_000;
/// The most lines that a browser lays out all at once. Beyond that, it estimates the height of what is
/// out of view, which is quicker and less exact.
const EXACT_LINES: usize = 2000;
/// The most lines of a file's diff that are shown at all.
const MAX_LINES: usize = 50_000;
/// The most files that are shown. The list names them all.
const MAX_FILES: usize = 2000;
/// The ends of the names of files that programs write.
const GENERATED: [&str; 9] = [
    ".lock",
    ".lockb",
    "-lock.json",
    "-lock.yaml",
    "npm-shrinkwrap.json",
    "go.sum",
    ".min.js",
    ".min.css",
    ".js.map",
];

#[derive(Deserialize)]
struct DiffQuery {
    /// Present if the old and the new lines are shown side by side.
    split: Option<String>,
    /// Present if only the changes since the person's comment are shown.
    since: Option<String>,
    /// The id of another attempt, with which the work is compared.
    against: Option<String>,
    /// The names of the files and gaps that the person has opened, separated by commas.
    #[serde(default)]
    open: String,
}

impl DiffQuery {
    fn is_split(&self) -> bool {
        self.split.is_some()
    }

    fn is_open(&self, name: &str) -> bool {
        self.open.split(',').any(|it| it == name)
    }
}

pub fn view(request: &PageRequest, task: &TaskView) -> Result<Markup> {
    let query: DiffQuery = request.query()?;
    let changes = request.client.diff(json!({
        "id": task.id, "since_comment": query.since.is_some(), "against": query.against,
    }))?;
    let (receipt, mut lines_left) = (request.client.receipt(&request.id)?, TOTAL_LINES);
    let paths: Vec<_> = changes.changes.iter().map(|file| &*file.path).collect();
    let mut sections = Vec::new();
    for section in diff::sections(&changes) {
        let mut files: Vec<_> = section
            .files
            .into_iter()
            .map(|it| shown(it, &changes.commit, &query, &mut lines_left))
            .collect();
        add_texts(&mut files, &changes)?;
        for file in &mut files {
            file.notes = evidence::notes(&receipt, &paths, &file.diff.path, &file.texts[1]);
        }
        sections.push((section.is_judge, section.heading, files));
    }
    let all: Vec<_> = sections.iter().flat_map(|(.., files)| files).collect();
    let unfolded = all.iter().filter(|file| file.folded.is_none());
    let is_long = unfolded.map(|file| file.diff.lines.len()).sum::<usize>() > EXACT_LINES;
    Ok(html! {
        (toolbar(task, &changes, &query))
        (evidence::other_findings(&receipt, &paths))
        @if all.is_empty() {
            (parts::empty_state(if query.since.is_some() { "Nothing has changed since your comment." } else { "No file has changed." }))
        } @else {
            div #review.is-long[is_long].takes-comments[takes_comments(task)] {
                (file_list(&all))
                div {
                    @for (is_judge, heading, files) in &sections {
                        section.changes.judge[*is_judge] {
                            h2 { (heading) }
                            @if *is_judge { (test_changes(task, files)) }
                            @for file in files.iter().take(MAX_FILES) { (file.render(&query)) }
                            @if files.len() > MAX_FILES { p.faint { (pluralize(files.len() - MAX_FILES, "more file")) " left out" } }
                        }
                    }
                }
            }
        }
    })
}

/// Returns true if there is a button that can send comments to the task's agent.
fn takes_comments(task: &TaskView) -> bool {
    [Action::SendBack, Action::Retry, Action::Steer].iter().any(|action| action.applies_to(task))
}

/// Decides whether a file is folded, and takes its lines from `lines_left` if it is shown unasked.
fn shown<'a>(
    mut diff: FileDiff<'a>,
    commit: &'a Commit,
    query: &DiffQuery,
    lines_left: &mut usize,
) -> ShownFile<'a> {
    let key = format!("{:.10}", blake3::hash(diff.path.as_bytes()).to_hex());
    let folded = match diff.lines.len() {
        _ if query.is_open(&key) => None,
        _ if GENERATED.iter().any(|end| diff.path.ends_with(end)) => {
            Some("A program wrote this file.")
        }
        lines if lines > FILE_LINES => Some("This change is large."),
        lines if lines > *lines_left => Some("The whole diff is large."),
        lines => {
            *lines_left -= lines;
            None
        }
    };
    if folded.is_none() {
        diff.shorten(MAX_LINES);
    }
    ShownFile { diff, key, commit, folded, texts: Default::default(), notes: Vec::new() }
}

/// Reads the whole texts of the files whose lines are shown.
fn add_texts(files: &mut [ShownFile], changes: &DiffView) -> Result<()> {
    let is_text = |file: &ShownFile| file.folded.is_none() && file.diff.has_lines();
    let mut readable: Vec<_> = files.iter_mut().filter(|file| is_text(file)).collect();
    let texts = changes.texts(&readable.iter().map(|file| &file.diff).collect::<Vec<_>>())?;
    for (file, texts) in readable.iter_mut().zip(texts) {
        file.texts = texts;
    }
    Ok(())
}

fn toolbar(task: &TaskView, changes: &DiffView, query: &DiffQuery) -> Markup {
    let switch = |name: &str, is_on: bool, label: &str| {
        html! {
            button id={ "switch-" (name) } type="button" name=(name) value=(if is_on { "" } else { "1" })
                aria-pressed=(is_on) data-query { (label) }
        }
    };
    html! {
        div #toolbar.top {
            p.faint {
                (changes.size) ", from "
                @match &query.against { Some(other) => (other), None => code { (changes.base.short()) } }
                " to " code { (changes.commit.short()) } "."
                @if takes_comments(task) {
                    " Select a line to comment on it. "
                    span #keys { kbd { "n" } " " kbd { "p" } " next and previous change · " kbd { "c" } " comment · " kbd { "Esc" } " leave it" }
                }
            }
            div.buttons {
                @if task.has_comment { (switch("since", query.since.is_some(), "Changes since my comment")) }
                (switch("split", query.is_split(), "Side by side"))
            }
        }
    }
}

fn file_list(files: &[&ShownFile]) -> Markup {
    html! {
        nav #files.panel aria-label="Changed files" {
            @for file in files {
                @let path = mark_unprintable(&file.diff.path);
                @let (folder, name) = path.split_at(path.rfind('/').map_or(0, |at| at + 1));
                button type="button" data-target={ "file-" (file.key) } {
                    span { span.faint { (folder) } (name) } (file.size())
                }
            }
        }
    }
}

/// Renders what stands above the changed files of the judge.
fn test_changes(task: &TaskView, files: &[ShownFile]) -> Markup {
    html! {
        p { "These files check the work, so changes to them could make it pass without being correct." }
        @if let Some(reason) = &task.changed_tests {
            div.note.plain { b { "The agent's reason for changing tests" } (markdown::render(reason)) }
        }
        (evidence::changed_tests(files.iter().map(|file| (&*file.diff.path, &file.texts))))
    }
}

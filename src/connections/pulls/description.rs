//! This module writes the description of a pull request.
//!
//! The evidence lies between two hidden markers, and so does a goal's list of features. A later push
//! replaces only those parts, so whatever a person has added to the description stays.

use super::visit::Visit;
use crate::connections::plugins;
use crate::domain::error::Result;
use crate::domain::plan::Level;
use crate::domain::text::{bullet_list, head_and_tail, printable};
use crate::git::tree;
use crate::prompt::with_title;
use crate::render::style::Page;
use crate::render::{card, receipt};
use crate::verbs::review::receipt::Receipt;

const EVIDENCE_START: &str = "<!-- nightsmith:evidence -->";
const EVIDENCE_END: &str = "<!-- /nightsmith:evidence -->";
const FEATURES_START: &str = "<!-- nightsmith:features -->";
const FEATURES_END: &str = "<!-- /nightsmith:features -->";
/// The most bytes of the summary, of the task's text, and of the receipt. GitHub allows 65,536
/// characters in all.
const PART_BYTES: [usize; 3] = [8000, 4000, 30_000];
/// The places of a project's template, in lower case.
const TEMPLATES: [&str; 6] = [
    ".github/pull_request_template.md",
    ".gitea/pull_request_template.md",
    ".forgejo/pull_request_template.md",
    ".gitlab/merge_request_templates/default.md",
    "pull_request_template.md",
    "docs/pull_request_template.md",
];
/// The words of the headings under which a template wants the summary, the task and the evidence.
const HEADING_WORDS: [&str; 3] = [
    "summary description what change overview",
    "issue related motivation why context ticket",
    "test verif validat evidence",
];

/// Returns the description for the task's work. `existing` is the one that the pull request has.
pub fn body(visit: &mut Visit, existing: Option<&str>) -> Result<String> {
    let task = visit.task.clone();
    let receipt = Receipt::with_parts(visit.workspace, &task)?;
    let evidence = visit.secrets.masked_for_publishing(&evidence(&receipt));
    let features = features(visit)?;
    if let Some(existing) = existing {
        let body = replace(existing, EVIDENCE_START, EVIDENCE_END, &evidence);
        let features = features.filter(|_| body.contains(FEATURES_START));
        return Ok(
            features.map_or(body.clone(), |it| replace(&body, FEATURES_START, FEATURES_END, &it))
        );
    }
    let (store, masked) =
        (&visit.workspace.store, |text: &str| visit.secrets.masked_for_publishing(text));
    let answer =
        store.load(&task.work.answer)?.filter(|_| !task.work.is_manual_run()).unwrap_or_default();
    let mut summary =
        features.unwrap_or_else(|| inert(&head_and_tail(&masked(answer.trim()), PART_BYTES[0])));
    if !receipt.assumptions.is_empty() {
        let list = inert(&masked(&bullet_list(&receipt.assumptions)));
        summary.extend(["\n\n**Assumptions**\n\n", &list]);
    }
    let prompt = with_title(&store.text(&task.spec.title)?, &store.text(&task.spec.prompt)?);
    let prompt = inert(&head_and_tail(&masked(prompt.trim()), PART_BYTES[1]));
    let issue = plugins::issue_line(visit.workspace, &task, &visit.config)?;
    let about =
        format!("**Task**\n\n> {}\n\n{}", prompt.replace('\n', "\n> "), issue.unwrap_or_default());
    Ok(fill(&template(visit)?, [summary.trim(), about.trim(), &evidence]))
}

/// Replaces the part of `body` from the marker `start` to the marker `end`, or else appends `part`.
fn replace(body: &str, start: &str, end: &str, part: &str) -> String {
    let (before, rest) = body.split_once(start).unwrap_or((body, ""));
    let after = rest.split_once(end).map_or("", |(_, after)| after);
    format!("{}\n\n{part}{after}", before.trim_end()).trim().into()
}

/// Returns the list of a goal's features, which takes the place of an agent's summary.
fn features(visit: &mut Visit) -> Result<Option<String>> {
    let task = &visit.task;
    let features = visit.workspace.read(|state| Ok(state.live_parts(task, Level::Feature)))?;
    let planned = features.iter().filter(|feature| feature.fixes.is_empty());
    let titles = planned.map(|feature| visit.workspace.store.text(&feature.spec.title));
    let list =
        visit.secrets.masked_for_publishing(&bullet_list(titles.collect::<Result<Vec<_>>>()?));
    let list = inert(&head_and_tail(&list, PART_BYTES[0]));
    Ok((!features.is_empty()).then(|| format!("{FEATURES_START}\n{list}\n{FEATURES_END}")))
}

fn evidence(receipt: &Receipt) -> String {
    let verdict = receipt.verdict.map_or("none, since a person must decide".into(), card::verdict);
    let notes = receipt.evidence.iter().chain(&receipt.reason).chain(&receipt.caveats);
    let lines = [format!("Verdict: {verdict}")]
        .into_iter()
        .chain(notes.map(|it| inert(&it.replace('\n', " "))));
    let mut page = Page::default();
    receipt::markdown(&mut page, receipt);
    format!(
        "{EVIDENCE_START}\n**Evidence**\n\n{}\n\n<details><summary>Receipt</summary>\n\n{}\n\n</details>\n{EVIDENCE_END}",
        bullet_list(lines),
        head_and_tail(&page.text(false), PART_BYTES[2]).replace(EVIDENCE_END, "")
    )
}

/// Returns the project's template on the task's base, or an empty text.
fn template(visit: &Visit) -> Result<String> {
    let (repo, base) = (&visit.upstream.repo, visit.task.base_commit()?);
    let files = tree::files(repo, base)?;
    let found = TEMPLATES
        .iter()
        .find_map(|name| files.iter().find(|it| it.as_os_str().eq_ignore_ascii_case(name)));
    let object = found.map(|path| format!("{base}:{}", path.display()));
    let text = tree::read_texts(repo, object.as_slice())?.concat().replace('\r', "");
    // Gitea's templates may start with front matter.
    let body = text.strip_prefix("---\n").and_then(|rest| rest.split_once("\n---\n"));
    Ok(body.map_or(&*text, |(_, body)| body).trim_start_matches('\u{feff}').into())
}

/// Puts each of `parts` under the template's heading for it. A part without one goes first if it is
/// the summary, and otherwise last. Checkboxes are left for a person to tick.
fn fill(template: &str, parts: [&str; 3]) -> String {
    let (mut parts, mut lines) = (parts.map(Some), Vec::new());
    for line in template.lines() {
        lines.push(line);
        let heading = line.strip_prefix('#').unwrap_or_default().to_lowercase();
        let is_for = |at: &usize| HEADING_WORDS[*at].split(' ').any(|word| heading.contains(word));
        // "How was this change tested?" is about tests, and "Type of change" wants no summary.
        let at = (0..3).rev().find(is_for).filter(|_| !heading.contains("type"));
        lines
            .extend(at.and_then(|at| parts[at].take()).into_iter().flat_map(|part| ["", part, ""]));
    }
    let ([first, rest @ ..], middle) = (parts, lines.join("\n"));
    let all = first.into_iter().chain([middle.trim()]).chain(rest.into_iter().flatten());
    all.filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}

/// Makes an agent's or a user's text safe to post. It keeps its emphasis and its lists, but can no
/// longer mention anyone, close an issue, run a GitLab command, or hide what follows it. An invisible
/// word joiner breaks each of those forms.
pub fn inert(text: &str) -> String {
    const JOINER: char = '\u{2060}';
    let text = format!("\n{}", printable(text));
    let has_open_fence = ["```", "~~~"].iter().any(|fence| text.matches(fence).count() % 2 == 1);
    let mut result = String::new();
    for (at, c) in text.char_indices() {
        let next = &text[at + c.len_utf8()..];
        let is_active = match c {
            '@' => next.starts_with(char::is_alphanumeric),
            '<' => next.starts_with(|it: char| it.is_alphabetic() || "/!?".contains(it)),
            '#' => next.starts_with(|it: char| it.is_ascii_digit()),
            '!' => next.starts_with('['),
            '/' => next.starts_with("issues/"),
            '\n' => next.trim_start_matches(' ').starts_with('/'),
            '`' | '~' => has_open_fence && next.starts_with(c),
            _ => false,
        };
        result.extend([c].into_iter().chain(is_active.then_some(JOINER)));
    }
    result.split_off(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_template_gets_each_part_under_its_heading() {
        for (template, expected) in [
            ("", "S T E"),
            ("- [ ] I agree", "S - [ ] I agree T E"),
            (
                "## Type of change\n## Description\n## How was this change tested?",
                "## Type of change ## Description S ## How was this change tested? E T",
            ),
            ("# What\n# Why\n# What else", "# What S # Why T # What else E"),
        ] {
            let filled = fill(template, ["S", "T", "E"]);
            assert_eq!(filled.split_whitespace().collect::<Vec<_>>().join(" "), expected);
        }
    }

    #[test]
    fn posted_text_cannot_act_on_the_forge() {
        let text = inert("/merge\nFixes #1, @all <!-- ![](x)\n```");
        assert!(
            ["\n/", "#1", "@all", "<!", "![", "```"]
                .iter()
                .all(|it| !format!("\n{text}").contains(it))
        );
        assert_eq!(inert("**a** < b, `c`\n- d"), "**a** < b, `c`\n- d");
    }
}

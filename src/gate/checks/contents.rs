//! This module checks which files a commit contains. The commit must contain all of the agent's
//! work, and nothing that must stay private.

use std::path::Path;

use crate::domain::error::Result;
use crate::domain::task::FailureClass;
use crate::domain::text::bullet_list;
use crate::formats::project_file;
use crate::gate::finding::Finding;
use crate::gate::input::GateInput;
use crate::gate::run::{GateRun, WorkCommits};
use crate::git::generated;
use crate::git::tree::Change;

const REMOVAL_ADVICE: &str = "Take these out of your work: read a secret from the environment, give a test a \
    value that is plainly made up, and generate a large file or track it with Git LFS. If the task \
    really needs one of them, keep it and say why: a person will then decide.";

/// The fewest deleted files that can count as an emptied project. One task may legitimately replace
/// all the files of a smaller project.
const MIN_SUSPICIOUS_DELETIONS: usize = 5;

/// Objects to a commit that adds a secret or a huge file, that deletes the whole project, or that
/// changes the settings by which later work is checked.
pub(super) fn check(gate: &mut GateRun) -> Result<Option<Finding>> {
    let flagged = gate.input.flagged.as_ref().map(|reason| {
        if gate.input.must_go_to_person(FailureClass::Private) {
            return Finding::for_person(reason);
        }
        let feedback = format!("Your work cannot be accepted, since {reason}\n\n{REMOVAL_ADVICE}");
        Finding::for_agent(FailureClass::Private, reason, feedback)
    });
    let changed = gate.commits().map_or(Ok(None), |commits| check_changes(&commits))?;
    Ok(flagged.into_iter().chain(changed).reduce(Finding::and))
}

fn check_changes(commits: &WorkCommits) -> Result<Option<Finding>> {
    let changes = commits.repo.changes(&commits.base, &commits.commit)?;
    let settings = changes
        .iter()
        .find(|change| project_file::NAMES.iter().any(|name| change.path.ends_with(name)));
    let settings = settings.map(|change| {
        let file = change.path.display();
        Finding::for_person(format!(
            "the work changes {file}, which says how later work is checked"
        ))
    });
    Ok(settings.into_iter().chain(check_deletions(commits, &changes)?).reduce(Finding::and))
}

/// Objects to a commit that looks as if something emptied the worktree while the agent was at work.
fn check_deletions(commits: &WorkCommits, changes: &[Change]) -> Result<Option<Finding>> {
    let WorkCommits { repo, base, .. } = commits;
    let is_visible = |path: &Path| !path.as_os_str().as_encoded_bytes().starts_with(b".");
    let old_files = || changes.iter().filter(|it| it.old.is_some() && is_visible(&it.path));
    let renamed = changes.iter().filter(|change| change.source.is_some()).count();
    let deleted = old_files().filter(|it| it.new.is_none()).count().saturating_sub(renamed);
    if deleted < MIN_SUSPICIOUS_DELETIONS {
        return Ok(None);
    }
    // The agent may have written some of the files again.
    let had = repo.files(base)?.iter().filter(|path| is_visible(path)).count();
    let is_emptied = old_files().count() == had && deleted > had / 2;
    let reason = format!("the commit deletes {deleted} of the project's {had} files");
    Ok(is_emptied.then(|| Finding::for_person(reason)))
}

/// Objects to work that passes, though its commit lacks something that the agent made.
pub(super) fn check_completeness(gate: &mut GateRun) -> Result<Option<Finding>> {
    let input = &gate.input;
    if !input.must_go_to_person(FailureClass::Ignored)
        && let Some(file) = ignored_source(gate)?
        && let Some(feedback) = ignored_files_note(input)
    {
        let reason = format!("the commit lacks {file}, which git ignores");
        return Ok(Some(Finding::for_agent(FailureClass::Ignored, reason, feedback)));
    }
    // Without a validation, nothing shows that the branch can do without a nested repository.
    Ok(nested_repositories_note(input).filter(|_| input.command.is_none()).map(Finding::for_person))
}

/// Returns an ignored source file that does not appear to be generated from a file in the commit.
fn ignored_source(gate: &GateRun) -> Result<Option<String>> {
    let Some(commits) = gate.commits().filter(|_| !gate.input.ignored.is_empty()) else {
        return Ok(None);
    };
    let tracked = commits.repo.files(&commits.commit)?;
    let is_written =
        |file: &Path| generated::is_source(file) && !generated::is_built_from(file, &tracked);
    Ok(gate.input.ignored.iter().find(|file| is_written(file.as_ref())).cloned())
}

/// Returns a paragraph that tells the agent which ignored files its commit lacks, if any.
pub(super) fn ignored_files_note(input: &GateInput) -> Option<String> {
    (!input.ignored.is_empty()).then(|| format!(
        "These files are in your worktree but not in your commit, since git ignores them or they are \
         in a folder of installed packages:\n{}\n\nIf one is part of the work, add it with \
         `git add --force` and commit it, or move it. Leave those that are generated or temporary as they are.",
        bullet_list(&input.ignored)
    ))
}

/// Returns a clause that names the nested repositories which the commit lacks, if any.
pub(super) fn nested_repositories_note(input: &GateInput) -> Option<String> {
    let paths = input.left_out.join(", ");
    (!paths.is_empty()).then(|| format!("the commit lacks the nested git repositories {paths}"))
}

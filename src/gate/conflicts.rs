//! Conflicts that the work was given to resolve. A validation may never read the files that have them.

use super::case::Place;
use super::trial::Trial;
use crate::domain::error::Result;
use crate::domain::limits;
use crate::domain::run::Ruling;
use crate::domain::task::FailureClass;
use crate::domain::text::{listed, one_line};
use crate::git::{Repo, merge, tree};

pub(super) fn check(trial: &mut Trial) -> Result<Option<Ruling>> {
    let (Place::Commits { project, commit, .. }, Some(files)) =
        (&trial.case.place, &trial.case.conflicts)
    else {
        return Ok(None);
    };
    let objects: Vec<_> = files.lines().map(|file| format!("{commit}:{file}")).collect();
    let texts = tree::texts(&Repo::at(&project.root)?, &objects)?;
    let marked = files.lines().zip(texts).filter(|(_, text)| merge::has_markers(text));
    let marked: Vec<_> = marked.map(|(file, _)| file).collect();
    Ok((!marked.is_empty()).then(|| Ruling::Retry {
        class: FailureClass::Merge,
        reason: one_line(
            &format!("conflict markers remain in {}", marked.join(", ")),
            limits::REASON_BYTES,
        )
        .into(),
        feedback: format!("These files still have conflict markers:\n{}", listed(&marked)).into(),
    }))
}

//! Proving work: an ordered list of checks on a commit. Nothing else yields a verdict.

pub mod case;
mod census;
pub mod checkout;
pub mod feedback;
mod holdout;
pub mod judge;
pub mod review;
pub mod trial;
pub mod usual;
pub mod validation;

use self::trial::Trial;
use crate::domain::checks::ValidationKind;
use crate::domain::error::Result;
use crate::domain::run::Ruling;
use crate::domain::task::Verdict;
use crate::domain::text::Text;

/// Nothing where the work passes. Otherwise a retry with feedback, or a call for a person.
type Check = fn(&mut Trial) -> Result<Option<Ruling>>;

/// The reviewer is not among them, since it works beside them all.
const CHECKS: [Check; 5] =
    [validation::check, judge::check, holdout::check, validation::confirm, is_complete];

/// A person is called only once every check has been made, so that approving skips none.
pub fn rule(trial: &mut Trial) -> Result<Ruling> {
    let mut objection = None;
    for check in CHECKS {
        objection = match (objection, check(trial)?) {
            (Some(first), Some(second)) => Some(together(first, second)),
            (first, second) => first.or(second),
        };
        if let Some(retry @ Ruling::Retry { .. }) = objection {
            return Ok(retry);
        }
    }
    objection.map_or_else(|| verdict(trial).map(|verdict| Ruling::Pass { verdict }), Ok)
}

fn verdict(trial: &mut Trial) -> Result<Verdict> {
    if trial.case.command.is_none() {
        return Ok(Verdict::Unverified);
    }
    let is_green = trial.validate(ValidationKind::Plain, None)?.is_green();
    let base_failed = trial.base()?.is_some_and(|base| !base.ending.is_success());
    Ok(if is_green && base_failed && trial.case.has_changes {
        Verdict::Proven
    } else {
        Verdict::Passed
    })
}

/// What the agent can mend comes before what a person must decide.
fn together(first: Ruling, second: Ruling) -> Ruling {
    let joined = |a: &Text, b: &Text, joint| {
        [a, b].map(|text| text.inline().unwrap_or_default()).join(joint).into()
    };
    match (first, second) {
        (Ruling::Retry { class, reason, feedback }, Ruling::Retry { feedback: more, .. }) => {
            Ruling::Retry { class, reason, feedback: joined(&feedback, &more, "\n\n") }
        }
        (Ruling::NeedsPerson { reason }, Ruling::NeedsPerson { reason: more }) => {
            Ruling::NeedsPerson { reason: joined(&reason, &more, "\n") }
        }
        (first @ Ruling::Retry { .. }, _) => first,
        (_, second) => second,
    }
}

/// Without a validation, nothing shows that the branch can do without what was left out of it.
#[expect(clippy::unnecessary_wraps, reason = "it is a `Check`")]
fn is_complete(trial: &mut Trial) -> Result<Option<Ruling>> {
    let left_out = trial.case.left_out.as_ref().filter(|_| trial.case.command.is_none());
    Ok(left_out.map(|note| Ruling::NeedsPerson { reason: note.into() }))
}

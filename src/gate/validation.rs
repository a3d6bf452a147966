//! Running the validation command on a commit, and on nothing else.

use super::checkout::Checkout;
use super::{Trial, feedback};
use crate::domain::error::{Error, Result};
use crate::domain::event::Event;
use crate::domain::id::Commit;
use crate::domain::run::{Ending, Output, Ruling, StepKind, WORKTREE};
use crate::domain::task::{Failure, FailureClass};
use crate::sandbox::step::{self, Script};
use crate::sandbox::{Site, setup};

const NO_BASELINE: &str = "install what is missing and retry, or submit the task again with another validation, or with --no-baseline if it is to make this one run";

/// Validates the base. Where that cannot run, the task fails, unless the project is new.
pub fn baseline(trial: &mut Trial, is_new_project: bool) -> Result<Option<Failure>> {
    let command = command(trial)?;
    let (site, _checkout) = site(trial, trial.run.base.as_ref())?;
    let infra = |reason: String| Failure { class: FailureClass::Infra, reason: reason.into() };
    if !is_new_project && let Some(failed) = set_up(trial, &site)? {
        let reason = feedback::reason("set-up", &failed.command, &failed.output);
        return Ok(Some(infra(format!("on the base, {reason}; `setup:` sets another command"))));
    }
    let commit = trial.run.base.clone();
    let events = |output: &Output| {
        let failure = (!is_new_project && cannot_run(output)).then(|| {
            let reason = feedback::reason("validation", &command, output);
            Event::TaskFailed(infra(format!("on the base, {reason}; {NO_BASELINE}")))
        });
        // In one transaction, or a crash in between would let the spending begin.
        [finished(0, commit, &command, &site, output)].into_iter().chain(failure).collect()
    };
    validate(trial, &command, &site, events).map(|_| None)
}

/// Validates the base of work that has passed, only to see whether it failed there.
pub fn contrast(trial: &mut Trial) -> Result<()> {
    let (command, commit) = (command(trial)?, trial.run.base.clone());
    let (site, _checkout) = site(trial, commit.as_ref())?;
    if set_up(trial, &site)?.is_none() {
        validate(trial, &command, &site, |output| {
            vec![finished(0, commit, &command, &site, output)]
        })?;
    }
    Ok(())
}

pub(super) fn check(trial: &mut Trial) -> Result<Option<Ruling>> {
    if trial.task.spec.options.validate.is_none() {
        return Ok(None);
    }
    let (command, work) = (command(trial)?, &trial.task.work);
    if work.current.as_ref().is_some_and(|current| current.validation.is_none()) {
        let commit = work.commit.clone();
        let (site, _checkout) = site(trial, commit.as_ref())?;
        if let Some(failed) = set_up(trial, &site)? {
            let output = relocated(&failed.output, &site);
            return retry(trial, "set-up", &failed.command, &output).map(Some);
        }
        let events =
            |output: &Output| vec![finished(work.iteration(), commit, &command, &site, output)];
        validate(trial, &command, &site, events)?;
    }
    // From the log, as a runner that had just taken over would have it.
    let task = trial.holder.task()?;
    let output = task.work.current.as_ref().and_then(|current| current.validation.clone());
    let mut output = output.ok_or_else(|| Error::failed("there is no iteration to validate"))?;
    if output.ending.is_success() {
        return Ok(None);
    }
    output.stdout = trial.holder.text(&output.stdout)?.into();
    output.stderr = trial.holder.text(&output.stderr)?.into();
    retry(trial, "validation", &command, &output).map(Some)
}

fn command(trial: &Trial) -> Result<String> {
    Ok(trial.holder.optional_text(trial.task.spec.options.validate.as_ref())?.unwrap_or_default())
}

fn site(trial: &mut Trial, commit: Option<&Commit>) -> Result<(Site, Option<Checkout>)> {
    if let Some(folder) = &trial.run.folder {
        return Ok((Site::in_place(folder.clone()), None));
    }
    let nothing = || Error::failed("there is nothing to validate");
    let (project, commit) = trial.task.spec.project.as_ref().zip(commit).ok_or_else(nothing)?;
    let mark = step::claim_mark(&trial.holder.workspace.store_id()?, trial.holder.token);
    let checkout = Checkout::take(trial.sandbox, trial.worktrees, project, &mark)?;
    trial.sandbox.prepare(&checkout.site, commit, None, &trial.run.settings.copy)?;
    Ok((checkout.site.clone(), Some(checkout)))
}

fn set_up(trial: &mut Trial, site: &Site) -> Result<Option<setup::Failed>> {
    // In place, the folder was set up for the agent, or is about to be.
    if site.origin.is_none() && trial.task.work.current.is_some() {
        return Ok(None);
    }
    setup::ensure(trial.holder, trial.sandbox, site, &trial.run.settings, true)
}

fn validate(
    trial: &mut Trial,
    command: &str,
    site: &Site,
    events: impl FnOnce(&Output) -> Vec<Event>,
) -> Result<Output> {
    let limit_ms = trial.run.settings.timers.validation_ms;
    let script = Script { kind: StepKind::Validation, command, site, dir: &site.folder, limit_ms };
    step::run_script(trial.holder, trial.sandbox, &script, events)
}

fn finished(
    iteration: u32,
    commit: Option<Commit>,
    command: &str,
    site: &Site,
    output: &Output,
) -> Event {
    let output = Box::new(relocated(output, site));
    Event::ValidationFinished { iteration, commit, command: command.into(), output }
}

/// An agent that is shown a path in the gate's checkout goes and edits the file there.
fn relocated(output: &Output, site: &Site) -> Output {
    let mut output = output.clone();
    for text in
        [&mut output.stdout, &mut output.stderr].into_iter().filter(|_| site.origin.is_some())
    {
        let mut moved = text.inline().unwrap_or_default().to_owned();
        let root = site.root.to_string_lossy();
        // Node prints a module's path as a URL.
        for form in [root.replace(' ', "%20"), root.into_owned()] {
            moved = moved.replace(&form, WORKTREE);
        }
        *text = moved.into();
    }
    output
}

fn retry(trial: &Trial, what: &str, command: &str, output: &Output) -> Result<Ruling> {
    let class = match output.ending {
        Ending::TimedOut => FailureClass::Timeout,
        _ if what != "validation" || cannot_run(output) => FailureClass::Infra,
        _ => FailureClass::Test,
    };
    let mut feedback = feedback::feedback(what, command, output);
    if let Some(note) = super::left_out(trial)? {
        feedback = format!(
            "{feedback}\n\nNote that {note}. Delete each one's .git to have its files committed."
        );
    }
    let reason = feedback::reason(what, command, output).into();
    Ok(Ruling::Retry { class, reason, feedback: feedback.into() })
}

/// Whether the command never got as far as a test.
fn cannot_run(output: &Output) -> bool {
    const SIGNS: [&str; 13] = [
        "npm error Missing script",
        "npm ERR! Missing script",
        "Could not read package.json",
        "To see a list of supported npm commands",
        "ERR_PNPM_NO_SCRIPT",
        ": No module named pytest",
        "could not find `Cargo.toml`",
        "error: no such command",
        "No rule to make target 'test'.",
        "No rule to make target 'check'.",
        "No targets specified and no makefile found",
        "bash: -c: line ",
        "bash: line 1: cd: ",
    ];
    let shows = |sign: &&str| {
        [&output.stdout, &output.stderr]
            .iter()
            .any(|text| text.inline().is_some_and(|text| text.len() < 4096 && text.contains(sign)))
    };
    output.ending.is_not_found() || !output.ending.is_success() && SIGNS.iter().any(shows)
}

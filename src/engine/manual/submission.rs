//! This module implements `done`: it runs the gate on the work of a manual claim.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::submitted_tip::{SubmittedTip, submits_task_branch};
use crate::domain::card::Edit;
use crate::domain::error::{Error, ErrorKind, IoContext, OrLog, Result};
use crate::domain::event::{Event, RunStarted};
use crate::domain::id::Commit;
use crate::domain::run::{DiffSize, Purpose, Ruling, Settings, WORKTREE_PLACEHOLDER};
use crate::domain::task::Project;
use crate::domain::text::pluralize;
use crate::engine::branch::{project_settings, worktrees};
use crate::engine::claim::session::ClaimSession;
use crate::engine::claim::stranded_work;
use crate::engine::intake::project;
use crate::engine::machine::recovery;
use crate::engine::notice::{Notice, Notices};
use crate::gate::checks::judge;
use crate::gate::input::{GateInput, GatePurpose, WorkLocation};
use crate::gate::run::WorkCommits;
use crate::git::Repo;
use crate::os::files;
use crate::projections::task::Task;
use crate::rules::{claims, sandboxes};
use crate::sandbox::WorkDir;
use crate::{agent, workspace};

/// Runs the gate on the holder's work. The task ends as done or goes to review, or else this fails
/// with the reason and the claim continues. `here` is the caller's current folder.
pub fn submit(session: &mut ClaimSession, here: &Path, notices: Notices) -> Result<()> {
    let (_lock, task) = (lock_gate(session)?, session.writer.task()?);
    let Some(work_dir) = worktrees::of_manual_claim(&task) else {
        return run_gate(session, here, notices);
    };
    let was_private = work_dir.leave_private_repo(&task.id.branch())?;
    // A person's changes are committed for them, as an agent's are.
    if task.is_opened() && work_dir.has_new_work(&task.id.branch())? {
        session.commit(&task)?;
    }
    let result = run_gate(session, here, notices);
    // The holder's command goes on after `done`, and must not find itself in the user's repository.
    let is_fenced = result.as_ref().is_err_and(|error| error.kind == ErrorKind::Fenced);
    if was_private && !is_fenced && work_dir.root.exists() {
        work_dir.use_private_repo().or_log("return to the private repository");
    }
    result
}

fn run_gate(session: &mut ClaimSession, here: &Path, notices: Notices) -> Result<()> {
    adopt_project(session, here)?;
    let task = session.writer.task()?;
    if let Some(machine) = task
        .work
        .machine()
        .filter(|_| !recovery::is_on_this_machine(&session.writer.workspace, &task))
    {
        let message = format!("{} was claimed on {machine}, which has its work", task.id);
        return Err(Error::refused(message).hint("run `done` there"));
    }
    stranded_work::sync(session, &task)?;
    let settings = project_settings::task_settings(&session.config.clone()?, &task)?;
    session.load_secrets(&task, &settings.copy)?;
    task.work.steps.iter().try_for_each(|step| session.recover(&task, step))?;
    let is_reviewed = settings.checks.as_ref().and_then(|checks| checks.review);
    let is_reviewed = is_reviewed.unwrap_or(settings.reviewer.is_some());
    let account = session
        .config
        .as_ref()
        .ok()
        .filter(|_| is_reviewed)
        .and_then(|it| agent::adapter(&settings.protocol()).account(it, Some(here)));
    // The work of an agent that ran in place is in no commit, so it is checked in place again.
    let ran_in_place = task.work.base.is_none() && task.run().is_ok_and(|it| it.folder.is_some());
    let mut submitted = match task.spec.project.as_ref().filter(|it| it.git && !ran_in_place) {
        Some(project) => {
            let repo = checkout(Some(&task), project, here)?;
            if !submits_task_branch(&task, &repo)? {
                refuse_uncommitted(&task, project, &repo, &settings)?;
            }
            if task.manual_claim_worktree().is_none() {
                session.save_and_clean_up_worktrees()?;
            }
            let tip = SubmittedTip::of(&task, &repo)?;
            refuse_older_tests(session, &task, &repo, &tip.commit, &settings)?;
            from_checkout(&task, &repo, tip, settings, notices)?
        }
        None => in_place(&task, here, settings),
    };
    if let ([Event::RunStarted(run), _], Some(account)) = (&mut submitted, account) {
        (run.account, run.subscription) = (Some(account.name), account.is_subscription);
    }
    let mut flag = None;
    if let [Event::RunStarted(run), Event::WorkSubmitted { commit: Some(commit), .. }] = &submitted
    {
        flag = session.screen_and_push(&task, run.base.as_ref().unwrap_or(commit), commit)?;
    }
    session.writer.record(submitted.into_iter().chain(flag))?;
    judge_submitted(session)
}

/// Runs the gate on the work that has been submitted, and ends the claim unless that work needs a fix.
fn judge_submitted(session: &mut ClaimSession) -> Result<()> {
    let task = session.writer.task()?;
    let ruling = session.run_gate(&task)?;
    let finished = Event::IterationFinished {
        iteration: task.work.iteration(),
        ruling: ruling.clone(),
        symptoms: None,
    };
    match ruling {
        Ruling::Pass { verdict } => {
            session.clean_up_worktrees()?;
            let resolved = claims::resolved_event(&*session.writer.task()?, verdict, None);
            session.writer.record([finished, resolved])
        }
        Ruling::NeedsPerson { reason } => {
            session.writer.record([finished, Event::ReviewRequested { reason }])
        }
        Ruling::Retry { feedback, .. } => {
            session.writer.record([finished])?;
            let feedback =
                session.writer.text(&feedback)?.replace(&format!("{WORKTREE_PLACEHOLDER}/"), "");
            let error = Error::refused(format!("{} is not done. {feedback}", task.id));
            let step = if task.is_opened() { "mend it" } else { "commit a fix" };
            Err(error.hint(format!("you still hold it: {step}, and run `done` again")))
        }
        Ruling::Void => Err(Error::failed("the gate gave no ruling")),
    }
}

/// Locks the gate for this claim. Two runs of the gate at once could read each other's results.
fn lock_gate(session: &ClaimSession) -> Result<File> {
    let runs = session.writer.workspace.runs_dir();
    workspace::create_dir(&runs)?;
    let path = runs.join(format!("{}-gate", session.writer.token));
    let lock = File::create(&path).and_then(|_| files::try_lock(&path)).cannot("lock", &path)?;
    let taken = || Error::refused(format!("{} is being validated already", session.writer.id));
    lock.ok_or_else(taken)
}

/// Gives a task that has no project the repository in which its work was done.
fn adopt_project(session: &mut ClaimSession, here: &Path) -> Result<()> {
    if session.writer.task()?.spec.project.is_some() {
        return Ok(());
    }
    let found = project::containing(here, session.config.as_ref().map_err(Clone::clone)?)?;
    let Some(repo) = &found.repo else { return Ok(()) };
    let base = Some(project::resolve_base(&Repo::at(repo.main_checkout())?, None)?);
    let edit = Edit { project: Some(found.project), base, ..Edit::default() };
    session.writer.record([Event::TaskEdited(Box::new(edit))])
}

/// Returns the holder's checkout: the claim's worktree, else the project's checkout that contains
/// `here`, else the project's main checkout.
pub fn checkout(task: Option<&Task>, project: &Project, here: &Path) -> Result<Repo> {
    let main = Repo::of(project)?;
    let tree = task.and_then(Task::manual_claim_worktree).filter(|tree| tree.path.exists());
    Ok(Repo::discover(tree.map_or(here, |tree| &tree.path))?
        .filter(|repo| repo.main_checkout() == main.main_checkout())
        .map_or(main.clone(), |own| own.with_remote(main.remote)))
}

fn refuse_uncommitted(
    task: &Task,
    project: &Project,
    repo: &Repo,
    settings: &Settings,
) -> Result<()> {
    let place = repo.root.display();
    let mut not_work = Repo::untracked(&project.folder_in(&repo.root), &settings.copy)?;
    if let Some(tree) = task.manual_claim_worktree() {
        not_work.extend(WorkDir::checkout(tree.path.clone(), project).setup_and_copied_files()?);
    }
    let uncommitted = repo.uncommitted(&not_work)?;
    if let Some(first) = uncommitted.first() {
        let (changes, more) = (
            pluralize(uncommitted.len(), "uncommitted change"),
            if uncommitted.len() > 1 { ", …" } else { "" },
        );
        let message =
            format!("{} is not done: {place} has {changes} ({}{more})", task.id, first.display());
        return Err(
            Error::refused(message).hint("the gate sees only commits: commit or remove them")
        );
    }
    Ok(())
}

/// Returns the events that start a run of the gate on `tip`.
fn from_checkout(
    task: &Task,
    repo: &Repo,
    SubmittedTip { commit, branch, place }: SubmittedTip,
    settings: Settings,
    notices: Notices,
) -> Result<[Event; 2]> {
    let target = task.spec.base.as_ref().and_then(|base| base.branch.as_deref());
    let base = base(task, repo, target, &commit)?;
    repo.keep_reachable(&commit)?;
    if task.spec.options.validate.is_some() {
        notices(Notice::Note(format!("validating {} of {place}", commit.short())));
    }
    let tip = target.map(|branch| repo.target_tip(branch)).transpose()?.flatten();
    let submitted = Event::WorkSubmitted {
        iteration: task.work.iteration(),
        branch,
        diff: repo.diff_size(&base, &commit)?,
        merged: tip.map(|tip| repo.descends_from(&tip, &commit)).transpose()? == Some(true),
        message: sole_message(repo, &base, &commit)?.map(Into::into),
        commit: Some(commit),
    };
    Ok([run_started(Some(base), None, settings), submitted])
}

/// Returns the message of `commit`, if that one commit is all the work and Nightsmith did not make it.
fn sole_message(repo: &Repo, base: &Commit, commit: &Commit) -> Result<Option<String>> {
    let is_sole = repo.commits_between(base, commit, &["-2"])?.len() == 1;
    let message = is_sole.then(|| repo.message_of(commit)).transpose()?;
    Ok(message.filter(|text| !text.contains("\nNightsmith-Task: ")))
}

/// Refuses work that forked from before the tests of the task's base. The work is judged from its
/// fork point, so those tests would otherwise never run.
fn refuse_older_tests(
    session: &ClaimSession,
    task: &Task,
    repo: &Repo,
    head: &Commit,
    settings: &Settings,
) -> Result<()> {
    let (command, project) = (task.spec.options.validate.as_ref(), task.project()?);
    let Some(base) = task.work.base.clone().filter(|_| command.is_some()) else { return Ok(()) };
    let error = Error::refused(format!(
        "{} is not done: {} lacks the tests of its base, {}",
        task.id,
        repo.root.display(),
        base.short()
    ));
    let is_behind = match repo.merge_base(&base, head)? {
        Some(fork) if fork == base => false,
        Some(commit) => {
            let commits = WorkCommits {
                repo: Rc::new(repo.clone()),
                base: base.clone(),
                commit: commit.clone(),
            };
            let location = WorkLocation::Commits { project: project.clone(), base, commit };
            let store = &session.writer.workspace.store;
            judge::lacks_base_tests(
                commits,
                &GateInput::load(store, GatePurpose::Task, location, command, settings.clone())?,
            )?
        }
        None => true,
    };
    if is_behind { Err(error.hint("merge that commit, or rebase on it")) } else { Ok(()) }
}

/// Logs the cost of a reviewer whose `done` process was killed. The log accepts a cost even from a
/// claim that has ended.
pub fn record_dead_reviewer_cost(session: &mut ClaimSession, task: &Task) -> Result<()> {
    let Ok(_lock) = lock_gate(session) else { return Ok(()) };
    for step in task.work.steps.iter().filter(|step| step.kind.is_agent()) {
        session
            .recover(task, step)
            .or_else(|error| if error.kind == ErrorKind::Fenced { Ok(()) } else { Err(error) })?;
    }
    Ok(())
}

/// Returns the commit at which the work in `commit` starts. If neither the task's base nor its
/// target shows that, returns `commit` itself, which means that there is no work.
pub fn base(task: &Task, repo: &Repo, target: Option<&str>, commit: &Commit) -> Result<Commit> {
    let tip = target.map(|branch| repo.target_tip(branch)).transpose()?.flatten();
    let fork = task.work.base.clone().or(tip).map(|start| repo.merge_base(&start, commit));
    Ok(fork.transpose()?.flatten().unwrap_or_else(|| commit.clone()))
}

/// Returns the events that start a run of the gate on a task that is done in place.
fn in_place(task: &Task, here: &Path, mut settings: Settings) -> [Event; 2] {
    settings.sandbox.take_if(|_| !sandboxes::is_mandatory(&task.spec));
    let folder = task.spec.project.as_ref().map_or_else(|| here.into(), Project::folder);
    let (iteration, diff) = (task.work.iteration(), DiffSize::default());
    let submitted = Event::WorkSubmitted {
        iteration,
        commit: None,
        branch: None,
        diff,
        merged: false,
        message: None,
    };
    [run_started(None, Some(folder), settings), submitted]
}

fn run_started(base: Option<Commit>, folder: Option<PathBuf>, settings: Settings) -> Event {
    Event::RunStarted(Box::new(RunStarted {
        purpose: Purpose::Gate,
        base,
        folder,
        account: None,
        subscription: false,
        settings,
    }))
}

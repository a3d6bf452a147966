//! This module works on a task through several attempts. The task's runner starts a runner for each,
//! waits for them, compares their work, and takes the best.

use std::rc::Rc;
use std::thread;

use super::spawn;
use crate::domain::agent_report::WorkOutcome;
use crate::domain::attempts::AttemptResult;
use crate::domain::checks::Review;
use crate::domain::error::{Error, OrLog, Result};
use crate::domain::event::{Event, Record};
use crate::domain::id::TaskId;
use crate::domain::task::{Mode, Status};
use crate::domain::text::{Text, TextList};
use crate::engine::branch::{base_commit, remote_sync, worktrees};
use crate::engine::claim::session::ClaimSession;
use crate::engine::dispatch::dispatcher;
use crate::engine::machine::{policy, recovery};
use crate::gate::comparison::{self, Score};
use crate::gate::input::GateInput;
use crate::git::Repo;
use crate::projections::task::Task;
use crate::projections::work::Conclusion;
use crate::rules::admission::{Admission, Claimant};
use crate::rules::attempts::{self, Progress};
use crate::rules::decision::Decision;
use crate::rules::{agents, claims};
use crate::sandbox::step;
use crate::store::Store;
use crate::workspace::claim_writer::ClaimWriter;
use crate::workspace::recorder::Recorder;
use crate::workspace::{self, Workspace};

/// Returns true if the task's attempts can start from its base. They cannot if the work of its
/// dependencies conflicts, because one agent must first resolve that.
pub fn can_start(workspace: &mut Workspace, task: &Task) -> Result<bool> {
    if !task.pending_attempts().is_empty() {
        return Ok(true);
    }
    let (repo, base) = (Repo::of(task.project()?)?, task.base_commit()?);
    Ok(base_commit::merge_pending(workspace, &repo, task, base)?.0 == *base)
}

/// Takes the next step with the task's attempts. Returns a conclusion if the task's run must end.
pub fn advance(
    session: &mut ClaimSession,
    task: &Task,
    mode: Option<Mode>,
) -> Result<Option<Conclusion>> {
    let writer = &mut session.writer;
    if task.pending_attempts().is_empty() {
        let files: Vec<_> = records(&writer.workspace.store, &task.attachments)?
            .into_iter()
            .map(|it| it.event)
            .collect();
        return writer.decide(|decision, id| attempts::start(decision, id, &files)).map(|()| None);
    }
    release_dead_claims(writer, task)?;
    let config = writer.workspace.config().or_else(|_| session.config.clone())?;
    let (policy, now) = (policy::current(&writer.workspace, config), workspace::now());
    let progress = writer.workspace.read(|state| {
        Ok(attempts::progress(state, &Admission::new(state, Claimant::Engine(&policy, now)), task))
    })?;
    match progress {
        Progress::Start(ids) => start_runners(writer, mode, &|decision| {
            // An attempt that has met an obstacle since is looked at again in the next step.
            for id in &ids {
                claims::claim(decision, id, &dispatcher::identity(), &policy)
                    .or_log("start an attempt");
            }
        })?,
        Progress::Running => wait_for_event(writer)?,
        Progress::Blocked(obstacle) => {
            return Ok(Some(Conclusion::Waiting(format!("it {obstacle}").into())));
        }
        Progress::Unavailable(reason) => return Ok(Some(Conclusion::Unavailable(reason))),
        Progress::Abandon(all) => cancel(writer, &all)?,
        Progress::Ended => return choose(session, task, AttemptResult::rank),
    }
    Ok(None)
}

/// Stops the task's attempts, and waits until their work is saved.
pub fn settle(writer: &mut ClaimWriter, mode: Option<Mode>) -> Result<()> {
    let mut recovered: Vec<TaskId> = Vec::new();
    loop {
        let task = writer.task()?;
        let mut unsettled = writer.workspace.read(|state| Ok(attempts::unsettled(state, &task)))?;
        unsettled.retain(|it| it.claim.is_some() || !recovered.contains(&it.id));
        if unsettled.is_empty() {
            return Ok(());
        }
        release_dead_claims(writer, &task)?;
        recovered.extend(unsettled.iter().filter(|it| it.claim.is_none()).map(|it| it.id.clone()));
        let policy = policy::current(&writer.workspace, writer.workspace.config_or_default());
        start_runners(writer, mode, &|decision| {
            for attempt in &unsettled {
                claims::claim_to_stop(decision, &attempt.id, &dispatcher::identity(), &policy)
                    .or_log("save an attempt's work");
            }
        })?;
        thread::sleep(step::POLL_INTERVAL);
    }
}

/// Waits for the next event, but not so long that a dead runner or the end of the hours goes unseen.
fn wait_for_event(writer: &mut ClaimWriter) -> Result<()> {
    if !writer.must_stop() {
        let seq = writer.workspace.read(|state| Ok(state.seq))?;
        writer.workspace.store.wait(seq, 5 * step::POLL_INTERVAL);
    }
    Ok(())
}

fn release_dead_claims(writer: &mut ClaimWriter, task: &Task) -> Result<()> {
    let caller = writer.caller().clone();
    for attempt in writer.workspace.read(|state| Ok(state.attempts(task)))? {
        if attempt.claim.is_some() && recovery::is_runner_dead(&mut writer.workspace, &attempt)? {
            recovery::release_dead_claim(&mut writer.workspace, &caller, &attempt)?;
        }
    }
    Ok(())
}

/// Starts a runner for each attempt that `claim` claims.
fn start_runners(
    writer: &mut ClaimWriter,
    mode: Option<Mode>,
    claim: &dyn Fn(&mut Decision),
) -> Result<()> {
    let (caller, id, token) = (writer.caller().clone(), writer.id.clone(), writer.token);
    let committed = writer.workspace.transact(&caller, |decision| {
        if decision.task(&id)?.token() == Some(token) {
            claim(decision);
        }
        Ok(())
    })?;
    for sentinel in &committed.sentinels {
        let mut runner =
            spawn::start(&mut writer.workspace, &caller, sentinel, mode, writer.deadline)?;
        thread::spawn(move || runner.wait().or_log("wait for an attempt's runner"));
    }
    Ok(())
}

/// Ends the attempts of a task that a person has taken over, and makes the best work so far the task's.
/// Returns false if no attempt has work.
pub fn take_best_so_far(session: &mut ClaimSession) -> Result<bool> {
    settle(&mut session.writer, None)?;
    let (task, writer) = (session.writer.task()?, &mut session.writer);
    let all = pending(&mut writer.workspace, &task)?;
    if !all.iter().any(|attempt| attempt.work.has_changes()) {
        return Ok(false);
    }
    let open = all.iter().filter(|it| !it.has_ended());
    let open = open.map(|it| (it.id.clone(), "a person has taken the task over".into()));
    cancel(writer, &open.collect::<Vec<_>>())?;
    choose(session, &task, AttemptResult::rank_for_takeover).map(|_| true)
}

fn pending(workspace: &mut Workspace, task: &Task) -> Result<Vec<Rc<Task>>> {
    task.pending_attempts().iter().map(|id| workspace.task(id)).collect()
}

/// Cancels these attempts, each with its own reason.
fn cancel(writer: &mut ClaimWriter, attempts: &[(TaskId, Text)]) -> Result<()> {
    writer.decide(|decision, _| {
        for (id, reason) in attempts {
            decision.emit(id, Event::TaskCanceled { reason: Some(reason.clone()), cause: None });
        }
        Ok(())
    })
}

/// Compares the attempts, which have all ended, and makes the work of the first by `rank` the task's.
fn choose<Rank: Ord>(
    session: &mut ClaimSession,
    task: &Task,
    rank: fn(&AttemptResult) -> Rank,
) -> Result<Option<Conclusion>> {
    let workspace = &mut session.writer.workspace;
    let all = pending(workspace, task)?;
    all.iter().try_for_each(|attempt| remote_sync::fetch_if_missing(workspace, attempt))?;
    let passed: Vec<_> =
        all.iter().filter(|it| it.status == Status::Done && it.work.has_changes()).collect();
    let commits: Vec<_> = passed.iter().filter_map(|it| it.work.commit.clone()).collect();
    let input = GateInput::of_task(&workspace.store, task)?;
    let scores = session.with_gate(&input, |gate| comparison::cross_run(gate, &commits))?;

    let (writer, mut ranked) = (&mut session.writer, Vec::new());
    for attempt in &all {
        let score = passed.iter().zip(&scores).find(|(it, _)| it.id == attempt.id);
        let score = score.map(|(_, score)| score.clone()).unwrap_or_default();
        ranked.push((result_of(&writer.workspace.store, task, attempt, score)?, attempt));
    }
    ranked.sort_by_key(|(result, _)| rank(result));
    let best = ranked.first().ok_or_else(|| task.missing_error("attempt"))?.1;
    let work = move_branch(&mut writer.workspace, task, best)?;
    if let Some(commit) = &best.work.commit {
        remote_sync::push_commit(&mut writer.workspace, task, writer.token, commit)?;
    }
    writer.decide(|decision, id| {
        if decision.task(id)?.pending_attempts() == task.pending_attempts() {
            for (result, _) in &ranked {
                decision.emit(id, Event::AttemptRanked(Box::new(result.clone())));
            }
            attempts::adopt(decision, id, best, &work);
        }
        Ok(())
    })?;
    Ok(best.failure.clone().map(Conclusion::Failed))
}

fn result_of(store: &Store, task: &Task, attempt: &Task, others: Score) -> Result<AttemptResult> {
    let (work, options) = (&attempt.work, &attempt.spec.options);
    let review = store.load(&work.review)?.and_then(|answer| Review::parse(&answer));
    let agent = work.run.as_ref().map(|(_, run)| &run.settings.agent).or(options.agent.as_ref());
    let agent = agent.map_or(agents::UNNAMED_COMMAND, String::as_str);
    Ok(AttemptResult {
        attempt: attempt.id.clone(),
        agent: agent.into(),
        model: work.model.clone().or(options.model.clone()).filter(|model| model != agent),
        status: attempt.status,
        verdict: attempt.verdict,
        faced: others.faced,
        survived: others.survived,
        failed_tests: TextList::unless_empty(&Vec::from_iter(others.failed_tests)),
        unchecked: store.load(&work.proof)?.map_or(0, |proof| proof.unchecked.len()),
        findings: review.map_or(0, |review| review.findings.len()),
        diff: work.diff,
        cost_usd: attempt.spend.usd(),
        is_blocked: work.report.as_ref().is_some_and(|it| it.outcome == WorkOutcome::Blocked),
        question: attempt.open_questions().pop().map(|(_, asked)| asked.question.clone()),
        unheard_messages: task.work.messages.len().saturating_sub(work.heard_messages),
    })
}

/// Moves the task's branch to the commit of `attempt`, and returns the attempt's records. Fails if the
/// branch has commits that are no attempt's.
pub fn move_branch(
    workspace: &mut Workspace,
    task: &Task,
    attempt: &Rc<Task>,
) -> Result<Vec<Record>> {
    if let Some(commit) = &attempt.work.commit {
        let (repo, branch) = (Repo::of(task.project()?)?, task.id.branch());
        let ownership_ref = worktrees::ownership_ref(&workspace.store_id()?, task);
        let tip = repo.ensure_owned_branch(&branch, &ownership_ref, commit)?;
        let others = workspace.read(|state| Ok(state.attempts(task)))?;
        let mut known = others.iter().map(|it| &it.work.commit).chain([&task.work.base]);
        if !known.any(|it| it.as_ref() == Some(&tip)) {
            return Err(Error::refused(format!("the branch {branch} has commits of its own")));
        }
        if tip != *commit {
            repo.check_not_checked_out(&branch, &[])?;
            repo.set_ref(&format!("refs/heads/{branch}"), commit)?;
        }
    }
    records(&workspace.store, &attempt.history)
}

fn records(store: &Store, seqs: &[u64]) -> Result<Vec<Record>> {
    Ok(store.lines(seqs)?.into_iter().filter_map(|line| line.record).collect())
}

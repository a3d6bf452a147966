//! This module implements `claim`, which gives the caller a lease on a task.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::release;
use crate::domain::caller::Access;
use crate::domain::error::{Error, ErrorKind, Result};
use crate::domain::input::{Name, Ttl, Word};
use crate::domain::task::Kind;
use crate::engine::claim::session::ClaimSession;
use crate::engine::manual::manual_claim;
use crate::engine::notice::Notice;
use crate::projections::state::State;
use crate::projections::task::Task;
use crate::rules::admission::{Admission, Claimant};
use crate::rules::leases::{self, ClaimProof, LeaseTerms};
use crate::rules::merges;
use crate::rules::scope::Scope;
use crate::verbs::flags::common::{self, ProjectFilter, TaskArg};
use crate::verbs::outputs::{ChangedTask, Either, ShownTask};
use crate::verbs::{Context, Verb};
use crate::workspace::renewal::Renewal;

/// The longest that `--wait` sleeps between checks. A lease expires without an event, and
/// notifications of new events can be lost.
const LONGEST_WAIT: Duration = Duration::from_millis(500);

#[derive(clap::Args, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Claim {
    #[command(flatten)]
    #[serde(flatten)]
    which: TaskArg,
    /// The name of the claim's holder [default: you]
    holder: Option<Name>,
    /// The same as --ttl
    #[arg(value_name = "TTL")]
    #[serde(skip)]
    seconds: Option<Ttl>,
    /// Claim the best ready task; exit 3 if there is none
    #[arg(long)]
    next: bool,
    /// Wait until the task can be claimed
    #[arg(long)]
    wait: bool,
    /// The claim ends after this long unless it is refreshed [default: 3600]
    #[arg(long, value_name = "SECONDS")]
    ttl: Option<Ttl>,
    /// Create a worktree for the task, on its branch
    #[arg(long)]
    worktree: bool,
    /// Run this command with the task's id in its environment, and renew the claim until it exits
    #[arg(long, value_name = "COMMAND")]
    exec: Option<String>,
    /// With --next, claim only a task of this kind: afk or hitl
    #[arg(long)]
    kind: Option<Word<Kind>>,
    #[command(flatten)]
    #[serde(flatten)]
    projects: ProjectFilter,
    /// An idempotency key: a repeated request with the same key claims nothing more
    #[arg(long)]
    key: Option<Name>,
}

/// A `ClaimTarget` is the task that the caller asked for: a named one, or the best ready one.
enum ClaimTarget<'a> {
    Task(&'a str),
    Next(Scope, Option<Kind>),
}

impl Verb for Claim {
    const ACCESS: Access = Access::Write;

    type Output = Either<ShownTask, ChangedTask>;

    fn run(self, context: &mut Context) -> Result<Self::Output> {
        let target = self.target(context)?;
        let holder = self.holder.as_ref().map_or(&context.caller.actor, |name| &name.0).clone();
        let ttl_ms = Some(ttl_ms(common::positional_or_flag("the TTL", self.seconds, self.ttl)?));
        let terms =
            LeaseTerms { holder: &holder, ttl_ms, key: self.key.as_ref().map(|key| &*key.0) };
        let mut task = acquire(context, &target, &terms, self.wait)?;
        let token = task.token().unwrap_or_default();

        manual_claim::stop_lost_command(&mut context.workspace, &task)?;
        let is_slow = self.worktree || self.exec.is_some();
        let _renewal =
            is_slow.then(|| Renewal::start(&context.workspace, &context.caller, &task.id, token));
        if self.worktree && task.manual_claim_worktree().is_none() {
            let mut session = ClaimSession::new(context.claim_writer(&task, token));
            let is_for_agent = self.exec.is_some() || context.caller.rights != Access::Person;
            let created =
                manual_claim::create_worktree(&mut session, is_for_agent, context.notices);
            if let Err(error) = created {
                release::release_claim(context, task.id.as_str(), &ClaimProof::Token(token))?;
                return Err(error);
            }
            task = session.writer.task()?;
        } else {
            record_base(context, &task);
            for other in
                context.workspace.read(|state| Ok(merges::unmerged_dependencies(state, &task)))?
            {
                context.note(format!(
                    "the task needs the unmerged work of {}; --worktree includes it",
                    other.id
                ));
            }
        }
        match &self.exec {
            Some(script) => exec(context, &task, token, script).map(Either::Right),
            None => Ok(Either::Left(ShownTask(context.view(&task)?))),
        }
    }
}

/// Returns the length of a lease in milliseconds. The default is one hour.
pub fn ttl_ms(ttl: Option<Ttl>) -> u64 {
    u64::from(ttl.map_or(3600, |seconds| seconds.0)) * 1000
}

/// Records the commit that the holder's work starts from, if the task has a validation. Only the
/// validation needs that commit, so a failure is a warning and the claim remains valid.
pub fn record_base(context: &Context, task: &Task) {
    if let (Some(token), Some(_)) = (task.token(), &task.spec.options.validate)
        && let Err(error) = manual_claim::record_base(&mut context.claim_writer(task, token), task)
    {
        (context.notices)(Notice::Warning(format!(
            "cannot record the task's base commit: {error}"
        )));
    }
}

impl Claim {
    /// Checks that the flags fit together, and returns what they ask to claim.
    fn target(&self, context: &Context) -> Result<ClaimTarget<'_>> {
        context.refuse_external(self.exec.is_some(), "run a command")?;
        context.refuse_external(self.wait, "wait")?;
        if self.exec.is_some() && self.key.is_some() {
            return Err(Error::invalid(
                "--exec takes no --key: a repeat would run the command twice",
            ));
        }
        self.exec
            .as_deref()
            .map(|script| common::required_text("the command", script))
            .transpose()?;
        match (self.which.optional()?, self.next) {
            (None, true) => Ok(ClaimTarget::Next(
                self.projects.scope(&context.workspace, context.caller.source)?,
                self.kind.map(|word| word.0),
            )),
            (None, false) => {
                Err(Error::invalid("no task is named")
                    .hint("give its id, or --next for the best one"))
            }
            (Some(_), true) => {
                Err(Error::invalid("--next takes no id").hint("name the holder with --as NAME"))
            }
            (Some(_), false) if self.kind.is_some() || self.projects.is_given() => {
                Err(Error::invalid("--kind, --project and --any-project go with --next"))
            }
            (Some(name), false) => Ok(ClaimTarget::Task(name)),
        }
    }
}

/// Claims the target. With `wait`, retries until that succeeds or can never succeed.
fn acquire(
    context: &mut Context,
    target: &ClaimTarget,
    terms: &LeaseTerms,
    wait: bool,
) -> Result<Rc<Task>> {
    // An ended task counts as worth trying, so that the next attempt returns the reason why it
    // cannot be claimed.
    let is_worth_trying = |state: &State| match target {
        ClaimTarget::Task(name) => state.find(name).map(|task| {
            task.has_ended() || Admission::new(state, Claimant::Other).admit(&task).is_ok()
        }),
        ClaimTarget::Next(scope, kind) => Ok(scope.ready(state, *kind).next().is_some()),
    };
    loop {
        // This is read in the same transaction as the refusal. If the task ends afterwards, the
        // loop tries again, so that the error gives the current reason.
        let has_ended = Cell::new(true);
        let claimed = context.transact(|decision| match target {
            ClaimTarget::Task(name) => {
                has_ended.set(decision.state.find(name)?.has_ended());
                leases::claim(decision, name, terms)
            }
            ClaimTarget::Next(scope, kind) => leases::claim_next(decision, scope, *kind, terms),
        });
        let is_temporary = match (&claimed, target) {
            (Err(error), ClaimTarget::Task(_)) if wait && error.kind == ErrorKind::Refused => {
                !has_ended.get()
                    && context
                        .workspace
                        .read(|state| Ok(terms.key.and_then(|key| state.keyed_request(key))))?
                        .is_none()
            }
            (Err(error), _) => matches!(error.kind, ErrorKind::NothingToPick | ErrorKind::Busy),
            (Ok(_), _) => false,
        };
        if !(wait && is_temporary) {
            return claimed;
        }
        while let (false, seq) =
            context.workspace.read(|state| Ok((is_worth_trying(state)?, state.seq)))?
        {
            context.workspace.store.wait(seq, LONGEST_WAIT);
        }
    }
}

/// Runs `script` under the claim, and releases the task unless the claim has already ended.
fn exec(context: &mut Context, task: &Task, token: u64, script: &str) -> Result<ChangedTask> {
    context.note(format!("claimed {}, with the token {token}", task.id));
    let status = manual_claim::exec(&mut context.claim_writer(task, token), script);
    let task = match release::release_claim(context, task.id.as_str(), &ClaimProof::Token(token)) {
        Err(error) if error.kind == ErrorKind::Fenced => context.workspace.task(&task.id)?,
        released => {
            context.note("the command ended without `nightsmith done`, so the task is released");
            released?
        }
    };
    let status = status?;
    if task.has_lost(token) {
        return Err(Error::new(
            ErrorKind::Fenced,
            format!("the claim on {} expired or was canceled", task.id),
        ));
    }
    if !status.success() {
        return Err(Error::failed(format!(
            "the command ended with {status}, and {} is {}",
            task.id,
            task.status.describe()
        )));
    }
    context.changed(&task)
}

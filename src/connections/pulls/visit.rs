//! This module looks at one task's pull request once, and takes the next step for it.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Instant;

use super::{auto_merge, commits, feedback, publish};
use crate::domain::config::Config;
use crate::domain::error::{Error, ErrorKind, Result};
use crate::domain::event::Event;
use crate::domain::id::{Commit, TaskId};
use crate::domain::limits;
use crate::domain::merge::{MergeResult, MergeStyle};
use crate::domain::pull::{ForgeConfig, ForgeKind};
use crate::domain::task::Status;
use crate::domain::text::one_line;
use crate::engine::branch::upstream::Upstream;
use crate::engine::branch::{remote_sync, task_secrets};
use crate::engine::follow::follower;
use crate::formats::{connections, failure};
use crate::os::files;
use crate::projections::pull::Pull;
use crate::projections::task::Task;
use crate::rules::pulls;
use crate::rules::pulls::Landing;
use crate::services::forge::locate::RemoteAddress;
use crate::services::forge::{Forge, PullRequest, PullState};
use crate::services::github::{self, Github};
use crate::services::{Delivery, DeliveryError};
use crate::workspace::Workspace;
use crate::workspace::secrets::Secrets;

/// The actor of the events that following a pull request logs.
pub const ACTOR: &str = "forge";

/// `Forges` holds what is known about the forges between visits.
#[derive(Default)]
pub struct Forges {
    kinds: HashMap<String, ForgeKind>,
    /// For each host that has asked for a pause, when that ends.
    pauses: HashMap<String, Instant>,
    /// The repositories and targets that have been fetched in this pass.
    fetched: HashSet<(PathBuf, String)>,
}

impl Forges {
    pub fn start_pass(&mut self) {
        self.fetched.clear();
        self.pauses.retain(|_, end| *end > Instant::now());
    }
}

/// A `Visit` holds what is needed to act on one task's pull request.
pub struct Visit<'a> {
    pub workspace: &'a mut Workspace,
    /// The task as it was when the visit began, or as the visit's last event has left it.
    pub task: Rc<Task>,
    pub config: Config,
    pub secrets: Secrets,
    pub upstream: Upstream,
    pub forge: Box<dyn Forge>,
    pub kind: ForgeKind,
    /// The repository's path on the forge.
    pub repository: String,
    /// A fault on the pull request that the agent has had its round for, and has not mended.
    pub standing_fault: Option<Error>,
}

/// Takes the next step for a task's pull request, and logs why if it cannot. With `is_poll`, also looks
/// for what has happened on the forge.
pub fn run(
    workspace: &mut Workspace,
    forges: &mut Forges,
    id: &TaskId,
    cache: &Path,
    is_poll: bool,
) -> Result<()> {
    let task = workspace.task(id)?;
    if task.live_pull().is_none() {
        return Ok(());
    }
    let secrets = task_secrets::secrets_of(workspace, &task)?;
    // Any other wait may be about a check or a comment, which only a poll looks at.
    let ends_wait = is_poll || pulls::may_merge_unwanted(&task);
    let wait = match connect_and_advance(workspace, forges, task, cache, is_poll) {
        Ok(()) if !ends_wait => return Ok(()),
        Ok(()) => None,
        // The task has changed meanwhile, so it is looked at again.
        Err(it) if it.error.kind == ErrorKind::Fenced => return Ok(()),
        Err(it) if it.error.kind.is_store_error() => return Err(it.error),
        Err(it) => Some((
            // A person must know of an outage during which the forge may merge what was withdrawn.
            needs_person(&it) || pulls::may_merge_unwanted(&*workspace.task(id)?),
            one_line(&secrets.masked(it.error.to_string()), limits::REASON_BYTES),
        )),
    };
    workspace.transact(&follower::caller(ACTOR), |decision| {
        let task = decision.task(id)?;
        let Some(pull) = task.live_pull() else { return Ok(()) };
        // The words of a passing error may differ each time, and are logged only once.
        let is_known = match (&pull.wait, &wait) {
            (Some(old), Some((true, reason))) => {
                old.needs_person && old.reason.inline().is_none_or(|it| it == reason)
            }
            (old, new) => old.is_some() == new.is_some(),
        };
        if !is_known {
            let (needs_person, reason) = wait.clone().unzip();
            let (needs_person, reason) = (needs_person == Some(true), reason.map(Into::into));
            decision.emit(id, Event::PullWaited { reason, needs_person });
        }
        Ok(())
    })?;
    if workspace.task(id)?.live_pull().is_none() {
        files::discard(cache);
    }
    Ok(())
}

/// Returns true if waiting will not end `failure`.
pub fn needs_person(failure: &DeliveryError) -> bool {
    let DeliveryError { error, retry_after, status } = failure;
    let is_outage = error.message.starts_with("cannot reach ")
        || error.message.contains(" gave no answer in ")
        || failure::is_server_unreachable(&error.message);
    retry_after.is_none()
        && error.kind != ErrorKind::Temporary
        && status.map_or(!is_outage, |it| it < 500)
}

fn connect_and_advance(
    workspace: &mut Workspace,
    forges: &mut Forges,
    task: Rc<Task>,
    cache: &Path,
    is_poll: bool,
) -> Delivery {
    let config = workspace.config()?;
    remote_sync::fetch_if_missing(workspace, &task)?;
    let upstream = Upstream::of(&task.spec, &config)?;
    let not_forge =
        || Error::invalid(format!("the remote `{}` is not on a forge", upstream.remote));
    let urls = upstream.urls()?;
    let (url, address) = urls
        .iter()
        .find_map(|url| Some((url, RemoteAddress::parse(url)?)))
        .ok_or_else(not_forge)?;
    if forges.pauses.contains_key(&address.host) {
        return Err(Error::temporary(format!("{} is at its rate limit", address.host)).into());
    }
    let settings = forge_config(&config, url, &address.host);
    let kind = settings.kind.map(|word| word.0).or(forges.kinds.get(&address.host).copied());
    let kind = kind.map_or_else(|| address.kind(), Ok)?;
    forges.kinds.insert(address.host.clone(), kind);
    let forge = address.connect(kind, &settings, cache.into())?;
    let target = task.live_pull().map(|pull| pull.target.clone()).unwrap_or_default();
    let key = (upstream.repo.root.clone(), target);
    if !forges.fetched.contains(&key) {
        upstream.fetch(&[&key.1, TaskId::BRANCH_PREFIX])?;
        forges.fetched.insert(key);
    }
    let (secrets, repository) = (task_secrets::secrets_of(workspace, &task)?, address.path);
    let mut visit = Visit {
        workspace,
        task,
        config,
        secrets,
        upstream,
        forge,
        kind,
        repository,
        standing_fault: None,
    };
    visit.advance(is_poll).inspect_err(|failure| {
        forges
            .pauses
            .extend(failure.retry_after.map(|pause| (address.host, Instant::now() + pause)));
    })
}

/// Returns the config of the forge on `host`. The `github` plugin's keys apply to its own server.
fn forge_config(config: &Config, url: &str, host: &str) -> ForgeConfig {
    let plugin: Github = connections::plugin(config, github::PLUGIN).keys().unwrap_or_default();
    let is_plugins = plugin.repo_at(url).is_some()
        || plugin.repo().ok().flatten().is_some_and(|repo| repo.matches_remote_url(url));
    let of_plugin = is_plugins.then(|| plugin.forge_config());
    config.forges.get(host).cloned().or(of_plugin).unwrap_or_default()
}

impl Visit<'_> {
    pub fn pull(&self) -> Result<Pull> {
        self.task.live_pull().cloned().ok_or_else(|| self.task.missing_error("pull request"))
    }

    /// Logs `events` with their secrets masked. Fails with `Fenced` if the task has changed since it was
    /// read.
    pub fn record(&mut self, mut events: Vec<Event>) -> Result<()> {
        self.secrets.mask_all(events.iter_mut().flat_map(Event::texts_mut));
        let seen = &self.task;
        self.workspace.transact(&follower::caller(ACTOR), |decision| {
            let task = decision.task(&seen.id)?;
            let is_same = (task.status, &task.work.commit, task.token())
                == (seen.status, &seen.work.commit, seen.token());
            if !is_same || task.live_pull().is_none() {
                return Err(Error::new(ErrorKind::Fenced, "the task has changed"));
            }
            for event in &events {
                decision.emit(&seen.id, event.clone());
            }
            Ok(())
        })?;
        self.task = self.workspace.task(&self.task.id)?;
        Ok(())
    }

    fn advance(&mut self, is_poll: bool) -> Delivery {
        let pull = self.pull()?;
        let found = pull.publication().map(|it| self.forge.get(it.number)).transpose()?;
        if let Some(ended) = found.as_ref().filter(|it| it.state != PullState::Open) {
            return Ok(self.end(ended)?);
        }
        let followed = self.follow(found, is_poll);
        let is_held = followed.as_ref().is_err_and(needs_person);
        let updated = if is_held || pulls::must_stop_auto_merge(&self.task) {
            auto_merge::disable(self)
        } else if followed.is_ok() {
            auto_merge::enable(self)
        } else {
            Ok(())
        };
        followed.and(updated)
    }

    /// Brings an open pull request up to date, and with `is_poll` acts on its checks and comments.
    fn follow(&mut self, found: Option<PullRequest>, is_poll: bool) -> Delivery {
        let (pull, task) = (self.pull()?, self.task.clone());
        let Some(offer) = self.workspace.read(|state| pulls::offer(state, &task))? else {
            if let Some(shown) = pull.publication().filter(|_| pulls::must_withdraw_status(&task)) {
                publish::set_status(self, shown)?;
                self.record(vec![Event::PullStatusWithdrawn {}])?;
            }
            return Ok(());
        };
        if commits::catch_up(self, &offer)? {
            return Ok(());
        }
        let is_shown = pull.publication().is_some_and(|it| it.offer == offer);
        if !is_shown {
            publish::run(self, offer, found)?;
        }
        let Some((publication, _)) = self.pull()?.published else { return Ok(()) };
        // A forge that refuses the status can still be followed, so that error is returned last.
        let status = publish::set_status(self, &publication);
        feedback::reply(self)?;
        // Work in review waits for a person's decision, and a round would take that away.
        let may_start_round = pull.has_rounds && self.task.status == Status::Done;
        if is_poll && is_shown && may_start_round {
            feedback::start_round(self)?;
        }
        status
    }

    /// Logs that the pull request has been merged or closed.
    fn end(&mut self, ended: &PullRequest) -> Result<()> {
        let landing = match &ended.state {
            PullState::Merged(commit) => self.landing(ended, commit.as_ref())?,
            _ => None,
        };
        let id = &self.task.id;
        self.workspace
            .transact(&follower::caller(ACTOR), |it| pulls::end(it, id, landing.as_ref()))
            .map(drop)
    }

    /// Returns what a merged pull request has landed. One that was merged into its parent's branch lands
    /// when and if the parent's does.
    fn landing(
        &mut self,
        merged: &PullRequest,
        commit: Option<&Commit>,
    ) -> Result<Option<Landing>> {
        let (repo, target) = (&self.upstream.repo, &merged.content.base);
        // The tasks that build on this one need the merged commit.
        self.upstream.fetch(&[target])?;
        let is_present = |it: &&Commit| repo.resolve(&it.0).is_ok_and(|it| it.is_some());
        let commit = commit.filter(is_present).cloned().or(self.upstream.tip(target)?);
        let commit = commit.unwrap_or_else(|| merged.head.clone());
        let has_commits = repo.descends_from(&commit, &merged.head) == Ok(true);
        let style = if has_commits { MergeStyle::Merge } else { MergeStyle::Squash };
        let mut result = MergeResult { found: false, ..MergeResult::found(target, &commit, style) };
        let contains = |outer: Option<&Commit>, inner: Option<&Commit>| {
            outer.zip(inner).is_some_and(|(outer, inner)| {
                repo.descends_from(outer, inner) == Ok(true)
                    || repo.tree_of(outer).is_ok_and(|tree| repo.tree_of(inner) == Ok(tree))
            })
        };
        let (work, offer) =
            (self.task.work.commit.as_ref(), self.pull()?.published.map(|it| it.0.offer));
        let offered = offer.map(|it| it.commit);
        let mut has_work = offered.as_ref() == work || contains(Some(&merged.head), work);

        let parent = target.strip_prefix(TaskId::BRANCH_PREFIX).and_then(|id| id.parse().ok());
        let parent = parent.filter(|_| self.task.target() != Some(target));
        if let Some(parent) = parent.map(|id| self.workspace.task(&id)).transpose()? {
            if parent.live_pull().is_some() {
                let id = &parent.id;
                return Err(Error::temporary(format!(
                    "it was merged into {id}, and lands with that"
                )));
            }
            let Some(landed) = parent.merge_result.as_deref() else { return Ok(None) };
            has_work &= contains(parent.work.commit.as_ref(), Some(&commit));
            result = landed.clone();
        }
        let earlier = offered.filter(|it| Some(it) != work);
        let diff = |commit: Commit| {
            Ok::<_, Error>((repo.diff_size(self.task.base_commit()?, &commit)?, commit))
        };
        Ok(Some(Landing { result, has_work, earlier_work: earlier.map(diff).transpose()? }))
    }
}

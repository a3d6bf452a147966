//! This module does the check behind `nightsmith guard`: it validates the working tree of an
//! interactive agent that wants to stop.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::{dry_run, submission};
use crate::domain::caller::Caller;
use crate::domain::census::TestResult;
use crate::domain::config::Config;
use crate::domain::error::Result;
use crate::domain::guard::Inspection;
use crate::domain::id::{Commit, TaskId};
use crate::domain::run::Settings;
use crate::domain::task::{FailureClass, Options, Project, Status};
use crate::domain::text::Text;
use crate::engine::branch::project_settings;
use crate::engine::intake::project;
use crate::formats::hook;
use crate::gate::finding::{Finding, Remedy};
use crate::gate::input::{GateInput, GatePurpose, WorkLocation};
use crate::git::{Repo, commit, generated};
use crate::os::files;
use crate::projections::task::Task;
use crate::rules::{sandboxes, settings};
use crate::workspace::{Workspace, locate};
use crate::{gate, languages};

/// An `Inspector` validates the working tree of one conversation with an interactive agent.
pub struct Inspector<'a> {
    pub workspace: &'a mut Workspace,
    pub caller: &'a Caller,
    /// The ID of the conversation.
    pub conversation: &'a str,
    /// The folder that the agent works in.
    pub here: &'a Path,
    /// The task and token of a claim that is held for the conversation's process.
    pub own_claim: Option<(TaskId, u64)>,
    /// The first lines of the conversation's transcript.
    pub transcript_start: &'a [String],
    /// The conversation's previous inspection.
    pub last_inspection: Option<Inspection>,
}

/// A `GuardedWork` is the project, and perhaps the task, that the guard validates.
struct GuardedWork {
    task: Option<Rc<Task>>,
    project: Project,
    command: Text,
    settings: Settings,
}

impl Inspector<'_> {
    /// Validates the working tree, and returns any finding with the inspection to log. Returns
    /// `None` if no validation applies, or if the tree has already been cleared in its present
    /// state.
    pub fn inspect(&mut self) -> Result<Option<(Option<Finding>, Inspection)>> {
        let config = self.workspace.config()?;
        let Some(work) = self.guarded_work(&config)? else { return Ok(None) };
        let repo = work
            .project
            .git
            .then(|| submission::checkout(work.task.as_deref(), &work.project, self.here))
            .transpose()?;
        let mut fingerprints = vec![work.quick_fingerprint(repo.as_ref())?];
        if self.is_cleared(&fingerprints)? {
            return Ok(None);
        }
        let (location, head) = match &repo {
            None => (WorkLocation::Folder(work.project.folder()), None),
            Some(repo) => {
                let copied =
                    Repo::untracked(&work.project.folder_in(&repo.root), &work.settings.copy)?;
                let commit = commit::snapshot(repo, &copied)?;
                // The quick fingerprint changes when the same files are committed, but the tree's
                // hash does not.
                fingerprints.push(work.fingerprint([repo.tree_of(&commit)?]));
                let head = repo.resolve("HEAD")?.unwrap_or(commit.clone());
                let base = self.base(&work, repo, &head)?;
                (WorkLocation::Commits { project: work.project.clone(), base, commit }, Some(head))
            }
        };
        if self.is_cleared(&fingerprints)? {
            return Ok(None);
        }
        // Checkouts are stored under the store's ID, which a store only gets with its first write.
        self.workspace.transact(self.caller, |_| Ok(()))?;
        let input = self.gate_input(&work, location, repo.as_ref())?;
        // The guard needs no verdict, so a base that fails is not run a second time.
        let (finding, input) = dry_run::run(self.workspace, &config, &input, gate::find_faults)?;
        let (base, remedy) =
            (input.base().cloned(), finding.as_ref().map(|finding| &finding.remedy));
        let warned = !input.warnings.is_empty()
            || matches!(remedy, Some(Remedy::Agent { class: FailureClass::Judge, .. }));
        let mut inspection = Inspection {
            command: work.command.clone(),
            base,
            baseline: input.baseline.as_ref().map(TestResult::stored),
            warned,
            cleared: Vec::new(),
        };
        if !matches!(remedy, Some(Remedy::Agent { .. })) {
            // A validation in place may have written files, so take the fingerprint again.
            inspection.cleared =
                if repo.is_some() { fingerprints } else { vec![work.quick_fingerprint(None)?] };
            inspection.warned &= finding.is_some();
            if work.task.is_none() && inspection.base != head {
                (inspection.base, inspection.baseline) = (head, None);
            }
        }
        Ok(Some((finding, inspection)))
    }

    fn is_cleared(&mut self, fingerprints: &[String]) -> Result<bool> {
        self.workspace
            .read(|state| Ok(fingerprints.iter().any(|fingerprint| state.is_cleared(fingerprint))))
    }

    /// Returns the work to validate: the task that the conversation has claimed, or else the
    /// project that it is in.
    fn guarded_work(&mut self, config: &Config) -> Result<Option<GuardedWork>> {
        let is_its = |name: &String| name.rsplit('/').next() == Some(self.conversation);
        let is_claimed = |task: &Rc<Task>| {
            let is_held = task.claim.as_ref().is_some_and(|claim| {
                is_its(&claim.holder)
                    || claim.actor.as_ref().is_some_and(is_its)
                    || self.own_claim == Some((task.id.clone(), claim.token))
            });
            is_held && !task.is_held_by_engine() && task.spec.options.validate.is_some()
        };
        let task = self.workspace.read(|state| {
            Ok(state
                .with_status(Status::InProgress)
                .filter(is_claimed)
                .max_by_key(|task| task.token()))
        })?;
        let has_file = self.here.ancestors().any(project_settings::is_in);
        if task.is_none() && !has_file && config.projects.values().all(|it| it.validate.is_none()) {
            return Ok(None);
        }
        let project = match task.as_ref().and_then(|task| task.spec.project.clone()) {
            Some(project) => project,
            None => project::configured_containing(self.here, config)?.project,
        };
        let config = &match &task {
            _ if !project_settings::is_in(&project.folder()) => config.clone(),
            Some(task) => project_settings::of_task(config, task)?,
            None => project_settings::at(config, &project, "HEAD")?,
        };
        let configured = || {
            let validate = settings::project_config(Some(&project), config).validate;
            Options {
                validate: validate.filter(|it| !it.trim().is_empty()).map(Into::into),
                ..Options::default()
            }
        };
        let options = task.as_ref().map_or_else(configured, |task| task.spec.options.clone());
        let mut settings = settings::of_options(&options, Some(&project), None, config)?;
        let sandboxed =
            task.as_ref().filter(|task| project.git || sandboxes::is_mandatory(&task.spec));
        settings.sandbox =
            sandboxed.and_then(|task| sandboxes::of_task(task, settings.mode, config));
        Ok(options.validate.map(|command| GuardedWork { task, project, command, settings }))
    }

    /// Returns the commit to compare with. For a task, this is where its work began. Otherwise it
    /// is `HEAD` as of the conversation's last cleared inspection, or as of its start.
    fn base(&self, work: &GuardedWork, repo: &Repo, head: &Commit) -> Result<Commit> {
        if let Some(task) = &work.task {
            let target = task.spec.base.as_ref().and_then(|base| base.branch.as_deref());
            return submission::base(task, repo, target, head);
        }
        let at_start = || {
            repo.resolve(&format!(
                "HEAD@{{{}}}",
                hook::start_time(self.transcript_start)?.strftime("%F %T +0000")
            ))
            .ok()?
        };
        let earlier = self
            .last_inspection
            .as_ref()
            .and_then(|earlier| earlier.base.clone())
            .or_else(at_start);
        // The conversation may have been in another repository at that time.
        let is_ancestor = |base: &Commit| {
            repo.merge_base(base, head).is_ok_and(|fork| fork.as_ref() == Some(base))
        };
        Ok(earlier.filter(is_ancestor).unwrap_or(head.clone()))
    }

    fn gate_input(
        &self,
        work: &GuardedWork,
        location: WorkLocation,
        repo: Option<&Repo>,
    ) -> Result<GateInput> {
        let store = &self.workspace.store;
        let mut input = GateInput::load(
            store,
            GatePurpose::Guard,
            location,
            Some(&work.command),
            work.settings.clone(),
        )?;
        let Some((WorkLocation::Commits { base, commit, .. }, repo)) =
            Some(&input.location).zip(repo)
        else {
            return Ok(input);
        };
        input.has_changes = repo.tree_of(base)? != repo.tree_of(commit)?;
        if let Some(earlier) =
            self.last_inspection.clone().filter(|it| it.base.as_ref() == Some(base))
            && Some(store.text(&earlier.command)?) == input.command
        {
            input.warnings.extend(earlier.warned.then_some(FailureClass::Judge));
            input.baseline = store.load(&earlier.baseline)?;
        }
        Ok(input)
    }
}

impl GuardedWork {
    /// Returns a fingerprint of the tree from its files' metadata, without reading their content.
    fn quick_fingerprint(&self, repo: Option<&Repo>) -> Result<String> {
        let stamp = |(path, meta): (PathBuf, Option<Metadata>)| {
            format!(
                "{} {:?}",
                path.display(),
                meta.map(|it| (it.len(), it.ctime(), it.ctime_nsec()))
            )
        };
        let Some(repo) = repo else {
            let skipped: Vec<_> = languages::build_folders()
                .chain(generated::CACHES)
                .chain([locate::FOLDER])
                .collect();
            let files = files::walk(&self.project.folder(), &skipped).into_iter();
            return Ok(self.fingerprint(files.map(|(path, meta)| stamp((path, Some(meta))))));
        };
        let (head, changed) = repo.head_and_changes()?;
        let files = changed.into_iter().map(|path| repo.root.join(path));
        Ok(self.fingerprint(
            files.map(|path| stamp((path.clone(), path.symlink_metadata().ok()))).chain([head]),
        ))
    }

    fn fingerprint(&self, facts: impl IntoIterator<Item = String>) -> String {
        let Self { task, project, command, settings } = self;
        let terms = serde_json::json!([
            task.as_ref().map(|task| &task.id),
            project,
            command,
            settings.checks
        ]);
        let mut hasher = blake3::Hasher::new();
        for fact in facts.into_iter().chain([terms.to_string()]) {
            hasher.update(fact.as_bytes()).update(b"\0");
        }
        hasher.finalize().to_hex()[..32].into()
    }
}

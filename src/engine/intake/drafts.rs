//! This module turns drafts into new tasks. It does all the I/O that this needs, such as finding
//! the project, the base and the validation.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::connection_checks::ConnectionChecks;
use super::instructions::{self, Instructions};
use super::project::{self, ResolvedProject};
use super::{issues, options};
use crate::domain::config::Config;
use crate::domain::error::{Error, Result};
use crate::domain::input::{List, Switch};
use crate::domain::merge::MergeMode;
use crate::domain::task::{Base, EdgeKind, Kind, Mode, Options, Project, Source, Spec};
use crate::domain::text::{Text, checked_text, headline, pluralize};
use crate::domain::{limits, list_items, skill};
use crate::engine::branch::upstream;
use crate::engine::branch::{project_settings, remote_sync};
use crate::engine::notice::{Notice, Notices};
use crate::formats::plugin_params::IssueName;
use crate::formats::project_file;
use crate::formats::task_file::Draft;
use crate::gate::detect_command;
use crate::git::{Repo, commit};
use crate::languages;
use crate::rules::edits::ListEdits;
use crate::rules::lifecycle::NewTask;
use crate::rules::{agents, sandboxes, settings, trust};

pub const YOLO_WARNING: &str =
    "yolo mode: the agent may run any command as you without asking; use a sandbox to confine it";

/// An `Intake` turns the drafts of one request into new tasks.
pub struct Intake<'a> {
    pub workspace: &'a Path,
    pub config: &'a Config,
    pub source: Source,
    /// The folder that relative paths start from, and the project of a draft that names none.
    pub here: &'a Path,
    /// True if the user chose `here`. Otherwise it is used as a project only if it is in a
    /// repository.
    pub may_work_here: bool,
    pub notices: Notices<'a>,
}

/// An `IntakeCache` holds what the drafts of one request share, so that each lookup is made once
/// and each notice is shown once.
#[derive(Default)]
struct IntakeCache {
    projects: HashMap<Option<String>, Option<ResolvedProject>>,
    bases: HashMap<(PathBuf, Option<String>, bool), Base>,
    configs: Vec<(ConfigKey, Rc<Config>)>,
    skills: HashSet<(Option<PathBuf>, String)>,
    test_commands: HashMap<PathBuf, Option<String>>,
    shown: HashSet<String>,
    /// The repositories and branches that have been compared with their remote branches.
    compared_bases: HashSet<(PathBuf, String)>,
    connections: Option<ConnectionChecks>,
}

type ConfigKey = (Option<Project>, Option<Base>);

impl<'a> Intake<'a> {
    /// Returns an intake for tasks that come without a current folder, such as those from the inbox
    /// or a schedule.
    pub fn unattended(
        workspace: &'a Path,
        config: &'a Config,
        source: Source,
        notices: Notices<'a>,
    ) -> Self {
        let here = workspace.parent().unwrap_or(workspace);
        Self { workspace, config, source, here, may_work_here: false, notices }
    }

    /// Turns each draft into a task. If there are several, an error says which draft it is about.
    pub fn tasks(&self, drafts: Vec<Draft>) -> Result<Vec<NewTask>> {
        let (mut cache, is_list) = (IntakeCache::default(), drafts.len() > 1);
        let each = drafts.into_iter().zip(1..).map(|(draft, number)| {
            let name = match (&draft.dag_id, &draft.id) {
                (Some(_), Some(step)) => Some(format!("step {step}")),
                _ => is_list.then(|| format!("task {number}")),
            };
            self.task(draft, &mut cache).map_err(|error| name.iter().fold(error, Error::about))
        });
        each.collect()
    }

    /// Fills `draft` from the GitHub issue `name`.
    pub fn add_issue(&self, draft: &mut Draft, name: &IssueName) -> Result<()> {
        let quiet = Intake { notices: &|_| {}, ..*self };
        let found = quiet.project(draft, &mut IntakeCache::default())?;
        issues::fill(draft, name, found.as_ref().map(|found| &found.project), self.config)
    }

    fn task(&self, mut draft: Draft, cache: &mut IntakeCache) -> Result<NewTask> {
        self.check(&mut draft, cache)?;
        let mut options = options::from_draft(&draft)?;
        let prompt_text = prompt_of(&draft, options.skill())?;
        let prompt = checked_text("the prompt", &prompt_text, limits::PROMPT_BYTES)?;
        agents::check_names(&options, self.config)?;
        if options.skill() == skill::NEW_PROJECT {
            self.create_project(&draft)?;
        }
        if options.skill() == skill::REVIEW && draft.base.is_none() && !self.source.is_external() {
            draft.include_dirty.get_or_insert(Switch(true));
        }
        let mut found = self.project(&draft, cache)?;
        if options.template.is_some()
            && cache
                .skills
                .insert((found.as_ref().map(ResolvedProject::folder), options.skill().into()))
        {
            let instructions =
                Instructions::new(self.workspace, found.as_ref().map(|found| &found.project));
            instructions::skill_context(&instructions.skills(), options.skill())?;
        }
        let base = self.base(&draft, found.as_ref(), cache)?;
        options::check_attempts(&options, base.as_ref())?;
        if let (Some(found), None) = (&mut found, &base)
            && let Some(repo) = &found.repo
        {
            found.project.root.clone_from(&repo.root);
        }
        let config = &*self.project_config(found.as_ref(), base.as_ref(), cache)?;
        let with_file = Intake { config, ..*self };
        if let Some(command) = with_file.validation(&draft, &options, found.as_ref(), cache)? {
            let root = found.as_ref().filter(|_| base.is_some()).map(|it| it.project.root.join(""));
            if root.is_some_and(|root| command.contains(&*root.to_string_lossy())) {
                let warning = "the validation names a path in your checkout, and so may test that and not the task's branch";
                self.notify_once(cache, Notice::Warning, warning.into());
            }
            options.validate =
                Some(checked_text("the validation", &command, limits::COMMAND_BYTES)?);
        }
        let detected =
            options.validate.as_ref().filter(|_| draft.params.validation_command.is_none());
        let project = found.as_ref().map(|it| &it.project);
        let external_approval = || trust::required_approval(&options, detected, project, config);
        let external_approval =
            self.source.is_external().then(external_approval).transpose()?.flatten();
        with_file.adapt_to_allowed_failures(&mut options, found.as_ref(), cache)?;

        let title = title_of(draft.title.as_deref(), &prompt_text);
        let priority = draft.priority.or(self.config.task_defaults.priority);
        let spec = Spec {
            kind: Some(Kind::Afk),
            priority: priority.map(|word| word.0).unwrap_or_default(),
            project: found.map(|found| found.project),
            base,
            options,
            graph: draft.dag_id,
            ..Spec::new(title.into(), prompt, self.source)
        };
        let words = |list: Option<List>| list.unwrap_or_default().0;
        let lists = ListEdits {
            tags: list_items::tags(&words(draft.tags))?,
            touches: list_items::globs(&words(draft.touches))?,
            edges: vec![(EdgeKind::Blocks, list_items::tasks(&words(draft.depends_on)))],
        };
        sandboxes::validate(&spec, self.config)?;
        self.warn(&spec, cache);
        NewTask { id: draft.id, spec, lists, approval: external_approval }
            .with_approval_rules(config)
    }

    /// Returns the config, with the settings that are committed in the project's base.
    fn project_config(
        &self,
        found: Option<&ResolvedProject>,
        base: Option<&Base>,
        cache: &mut IntakeCache,
    ) -> Result<Rc<Config>> {
        let project = found.map(|found| &found.project);
        let key = (project.cloned(), base.cloned());
        if let Some((_, config)) = cache.configs.iter().find(|(known, _)| *known == key) {
            return Ok(config.clone());
        }
        let config = Rc::new(project_settings::at_base(self.config, project, base)?);
        cache.configs.push((key, config.clone()));
        Ok(config)
    }

    fn check(&self, draft: &mut Draft, cache: &mut IntakeCache) -> Result<()> {
        if self.source.is_external() {
            trust::refuse_privileges(draft, self.config)?;
        }
        let warnings = cache
            .connections
            .get_or_insert_with(|| ConnectionChecks::of(self.config))
            .check(draft)?;
        for warning in warnings {
            self.notify_once(cache, Notice::Warning, warning);
        }
        Ok(())
    }

    fn warn(&self, spec: &Spec, cache: &mut IntakeCache) {
        let (options, base) = (&spec.options, spec.base.as_ref());
        let place = spec.root().map(Path::to_owned).zip(base.and_then(|it| it.branch.clone()));
        if options.validate.is_some()
            && place.is_some_and(|place| cache.compared_bases.insert(place))
            && let Some(warning) = upstream::staleness(spec, self.config)
        {
            self.notify_once(cache, Notice::Warning, warning);
        }
        if options.merge == Some(MergeMode::Auto)
            && (options.validate.is_none() || base.is_none_or(|it| it.branch.is_none()))
        {
            self.notify_once(
                cache,
                Notice::Warning,
                "a task merges by itself only if it has a validation, and a branch to merge into"
                    .into(),
            );
        }
        if options.mode == Some(Mode::Yolo)
            && sandboxes::of_spec(spec, Mode::Yolo, self.config).is_none()
        {
            self.notify_once(cache, Notice::Warning, YOLO_WARNING.into());
        }
    }

    fn create_project(&self, draft: &Draft) -> Result<()> {
        let name = draft
            .project
            .as_deref()
            .or(draft.params.working_dir.as_deref())
            .filter(|name| !name.trim().is_empty());
        let Some(name) = name.or(self.may_work_here.then_some(".")) else {
            return Err(Error::invalid("a new project needs a name").hint("give it as `project:`"));
        };
        project::refuse_path(self.source, name)?;
        if let Some(folder) = project::create(name, self.here, self.workspace, self.config)? {
            (self.notices)(Notice::Note(format!(
                "made a repository for the project in {}",
                folder.display()
            )));
        }
        Ok(())
    }

    fn project(&self, draft: &Draft, cache: &mut IntakeCache) -> Result<Option<ResolvedProject>> {
        let name = draft.project.clone().or(draft.params.working_dir.clone());
        let name = name.filter(|name| !name.trim().is_empty());
        if let Some(found) = cache.projects.get(&name) {
            return Ok(found.clone());
        }
        let found = match &name {
            Some(name) => Some(project::resolve_for_source(
                self.source,
                name,
                self.here,
                self.workspace,
                self.config,
            )?),
            None if self.may_work_here => Some(project::containing(self.here, self.config)?),
            None => project::implicit(self.here, self.config)?,
        };
        if name.is_none()
            && self.may_work_here
            && found.as_ref().is_some_and(|it| it.folder() != self.here)
            && detect_command::test_command(self.here).is_some()
        {
            let note = "the task works from the repository's root; `--project .` makes it work from this folder";
            self.notify_once(cache, Notice::Note, note.into());
        }
        cache.projects.insert(name, found.clone());
        Ok(found)
    }

    /// Returns the task's base, or `None` for a task that runs in place.
    fn base(
        &self,
        draft: &Draft,
        found: Option<&ResolvedProject>,
        cache: &mut IntakeCache,
    ) -> Result<Option<Base>> {
        let name = draft.base.clone().map(|name| name.0);
        let include_dirty = draft.include_dirty.is_some_and(|switch| switch.0);
        let worktree = draft.params.worktree.or(self.config.engine.worktree.enabled);
        let repo = found.and_then(|found| found.repo.as_ref());
        let Some((found, repo)) =
            found.zip(repo).filter(|_| worktree.is_none_or(|switch| switch.0))
        else {
            let place = match found {
                Some(found) if repo.is_some() => format!(
                    "worktrees are off, so it runs in place in {}",
                    found.folder().display()
                ),
                Some(found) => format!(
                    "{} is not a git repository, so it runs in place there",
                    found.folder().display()
                ),
                None => "the task names no project, so it runs in place in an empty folder".into(),
            };
            if name.is_some() {
                return Err(Error::invalid(format!("the task cannot have a base: {place}")));
            }
            self.notify_once(
                cache,
                Notice::Note,
                format!("{place}, with no branch and one task at a time"),
            );
            return Ok(None);
        };
        let key = (repo.root.clone(), name.clone(), include_dirty);
        if !cache.bases.contains_key(&key) {
            let repo = &remote_sync::for_intake(self.workspace, &found.project, repo, self.config);
            let mut base = project::resolve_base(repo, name.as_deref())?;
            if !self.source.is_external() {
                self.handle_uncommitted(draft, found, repo, &mut base)?;
            } else if name.is_some() && base.commit.is_some() {
                // An external caller must not reach commits such as the stash.
                return Err(trust::refusal("start from anything but a branch"));
            }
            if let Some(warning) = remote_sync::share_base(repo, &base)? {
                (self.notices)(Notice::Warning(warning));
            }
            cache.bases.insert(key.clone(), base);
        }
        Ok(cache.bases.get(&key).cloned())
    }

    /// Makes a snapshot of the user's uncommitted changes the base if the draft asks for that, and
    /// otherwise warns that the task will not see them.
    fn handle_uncommitted(
        &self,
        draft: &Draft,
        found: &ResolvedProject,
        repo: &Repo,
        base: &mut Base,
    ) -> Result<()> {
        let include_dirty = draft.include_dirty.is_some_and(|switch| switch.0);
        if draft.base.is_some()
            && (base.commit.is_some() || base.branch != repo.current_branch()?)
        {
            let clash =
                Error::invalid("uncommitted changes cannot be brought along to another base");
            return if include_dirty {
                Err(clash.hint("leave out --base or --include-dirty"))
            } else {
                Ok(())
            };
        }
        let config = project_settings::at_base(self.config, Some(&found.project), Some(base))?;
        let configured = settings::project_config(Some(&found.project), &config).copy;
        let globs = draft.params.copy.clone().or(configured);
        let copied = Repo::untracked(&found.folder(), &globs.unwrap_or_default().0)?;
        let is_teams_choice =
            settings::project_config(Some(&found.project), self.config).copy.is_none();
        if is_teams_choice && draft.params.copy.is_none() && !copied.is_empty() {
            let names: Vec<_> = copied.iter().map(|file| file.to_string_lossy()).collect();
            let (names, file) =
                (headline(&names.join(", "), limits::TITLE_CHARS), project_file::NAME);
            (self.notices)(Notice::Note(format!(
                "the task gets a copy of your {names}, as {file} asks"
            )));
        }
        let mut dirty = repo.dirty_paths()?;
        dirty.retain(|path| {
            !copied.contains(path) && !self.workspace.starts_with(repo.root.join(path))
        });
        let Some(first) = dirty.first() else { return Ok(()) };
        let changes = format!(
            "{} ({}{})",
            pluralize(dirty.len(), "uncommitted change"),
            first.display(),
            if dirty.len() > 1 { ", …" } else { "" }
        );
        if include_dirty {
            let snapshot = commit::snapshot(repo, &copied)?;
            repo.keep_reachable(&snapshot)?;
            (base.commit, base.dirty) = (Some(snapshot), Some(true));
            (self.notices)(Notice::Note(format!("bringing along {changes}")));
        } else {
            let warning =
                format!("the task will not see {changes}; --include-dirty brings them along");
            (self.notices)(Notice::Warning(warning));
        }
        Ok(())
    }

    /// Returns the task's validation: the draft's own, else the configured one, else a detected
    /// one.
    fn validation(
        &self,
        draft: &Draft,
        options: &Options,
        found: Option<&ResolvedProject>,
        cache: &mut IntakeCache,
    ) -> Result<Option<String>> {
        let declined = draft.no_validate.is_some_and(|switch| switch.0);
        match &draft.params.validation_command {
            Some(command) if command.trim().is_empty() => {
                return Err(
                    Error::invalid("the validation is empty").hint("for none, pass --no-validate")
                );
            }
            Some(_) if declined => {
                return Err(Error::invalid("the task both gives a validation and declines one")
                    .hint("leave out --validate or --no-validate"));
            }
            Some(command) => return Ok(Some(command.clone())),
            None => {}
        }
        let Some(found) =
            found.filter(|_| !declined && skill::uses_project_validation(options.skill()))
        else {
            return Ok(None);
        };
        let configured = settings::project_config(Some(&found.project), self.config).validate;
        let configured = configured.filter(|command| !command.trim().is_empty());
        let origin = if configured.is_some() { "from the project's settings" } else { "detected" };
        let command = configured.or_else(|| {
            cache
                .test_commands
                .entry(found.folder())
                .or_insert_with_key(|it| detect_command::test_command(it))
                .clone()
        });
        let note = match &command {
            Some(command) => {
                format!(
                    "validating with `{command}` ({origin}; pass --no-validate for no validation)"
                )
            }
            None => "found no test command, so the result will be unverified; --validate gives one"
                .into(),
        };
        self.notify_once(cache, Notice::Note, note);
        Ok(command)
    }

    /// Adapts the options if tests that already fail are allowed. To tell old failures from new
    /// ones, the base must be validated, and the command must not stop at the first failure.
    fn adapt_to_allowed_failures(
        &self,
        options: &mut Options,
        found: Option<&ResolvedProject>,
        cache: &mut IntakeCache,
    ) -> Result<()> {
        let project = found.map(|found| &found.project);
        let checks = settings::of_options(options, project, None, self.config)?.checks;
        if checks.is_none_or(|checks| !checks.allows_failing()) {
            return Ok(());
        }
        if options.baseline == Some(false) {
            let clash = Error::invalid("allow_failing: baseline needs a validation of the base");
            return Err(clash.hint("leave out --no-baseline"));
        }
        if let Some(command) =
            options.validate.as_ref().and_then(Text::inline).and_then(languages::fail_fast_rewrite)
        {
            self.notify_once(
                cache,
                Notice::Note,
                format!("validating with `{command}`, so that an old failure hides no new one"),
            );
            options.validate = Some(command.into());
        }
        Ok(())
    }

    fn notify_once(
        &self,
        cache: &mut IntakeCache,
        kind: fn(String) -> Notice<'static>,
        text: String,
    ) {
        if cache.shown.insert(text.clone()) {
            (self.notices)(kind(text));
        }
    }
}

fn title_of(own: Option<&str>, prompt: &str) -> String {
    match own.filter(|title| !title.trim().is_empty()) {
        Some(title) => headline(title, limits::TITLE_CHARS),
        None => headline(prompt, limits::DERIVED_TITLE_CHARS),
    }
}

/// Returns the draft's prompt, or else the default prompt of its skill.
fn prompt_of(draft: &Draft, skill: &str) -> Result<String> {
    let given = draft.prompt.clone().filter(|prompt| !prompt.trim().is_empty());
    given
        .or_else(|| skill::default_prompt(skill))
        .ok_or_else(|| Error::invalid("the task has no prompt").hint("say what the agent is to do"))
}

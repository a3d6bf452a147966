//! This module collects everything that goes into an iteration's prompt.

use std::collections::BTreeMap;

use super::history;
use super::prompt_files::PromptFiles;
use crate::agent;
use crate::domain::census::Census;
use crate::domain::config::Config;
use crate::domain::error::{Error, ErrorKind, Result};
use crate::domain::plan::Level;
use crate::domain::run::{ConversationStart, Settings};
use crate::domain::skill::{self, Skill};
use crate::domain::task::Project;
use crate::engine::intake::instructions::{self, DIRECTIVES, Instructions, MEMORY_FILE};
use crate::git::Repo;
use crate::projections::memory::MemoryEntry;
use crate::projections::task::Task;
use crate::prompt::{self, CompiledPrompt, PromptContext, TaskPromptInput};
use crate::rules::memory;
use crate::sandbox::WorkDir;
use crate::workspace::Workspace;

pub const CLAUDE_FILE: &str = "CLAUDE.md";
/// The files in which a project tells agents about itself.
const INSTRUCTION_FILES: [&str; 2] = [CLAUDE_FILE, "AGENTS.md"];

/// A `PromptInputs` holds what is needed to build the prompt of a task's next iteration.
pub struct PromptInputs<'a> {
    pub task: &'a Task,
    pub settings: &'a Settings,
    pub config: &'a Config,
    pub work_dir: &'a WorkDir,
    /// The feedback on a set-up that failed, which the agent may be able to fix.
    pub failed_setup: Option<&'a str>,
    pub files: &'a PromptFiles,
}

impl PromptInputs<'_> {
    /// Returns the prompt of the task's next iteration, and the skills that its agent may load
    /// itself. An `Invalid` error means that a directive is at fault.
    pub fn compile(
        &self,
        workspace: &mut Workspace,
    ) -> Result<(CompiledPrompt, BTreeMap<String, Skill>)> {
        let (spec, work, store) = (&self.task.spec, &self.task.work, &workspace.store);
        let (title, words) = (store.load(&spec.title)?, store.load(&spec.prompt)?);
        let instructions = Instructions::new(&workspace.dir, spec.project.as_ref());
        // A conversation that is resumed has been given the context already.
        let start = work.conversation_start;
        let mut context = self.context(workspace, &instructions, &format!("{title} {words}"))?;
        context.retain(|_| start != ConversationStart::Resumed);

        let (skills, store) = (instructions.skills(), &workspace.store);
        let checks = store.load(&self.settings.checks)?.unwrap_or_default();
        let conflicts = work.conflicts.as_ref().map(|(_, files)| store.load(files)).transpose()?;
        let baseline = store.load(&work.baseline)?.filter(|base| base.ending.is_failure());
        let census = baseline.and_then(|base| base.census);
        let failing: Vec<_> = census.iter().flat_map(Census::failures).collect();
        let prompt = prompt::compile(&TaskPromptInput {
            context: &context,
            skill: &instructions::skill_context(&skills, spec.options.skill())
                .map_err(task_error)?,
            title: &title,
            task: &words,
            acceptance: store.load(&spec.acceptance)?.as_deref(),
            conflicts: conflicts.as_deref(),
            params: store.load(&spec.options.params)?.as_deref(),
            uncommitted: self.uncommitted()?.as_deref(),
            messages: &store.load(&work.messages)?,
            heard_messages: work.heard_messages,
            questions: &store.load(&self.task.questions)?,
            history: &history::of(store, self.task)?,
            validate: store.load(&spec.options.validate)?.as_deref(),
            checks: checks.checks.as_deref().unwrap_or_default(),
            services: &checks.services.iter().flat_map(|it| it.0.keys()).collect::<Vec<_>>(),
            failing_before: (&failing, checks.allows_failing()),
            may_edit: checks.may_edit.as_deref(),
            root: &self.work_dir.root,
            has_branch: spec.base.is_some(),
            iteration: work.iteration(),
            last_iteration: work
                .earlier_iterations
                .saturating_add(self.settings.max_iterations)
                .max(work.iteration()),
            feedback: store.load(&work.feedback)?.as_deref(),
            feedback_origin: work.feedback_origin,
            output_file: self.files.output.as_ref().map(|(path, _)| &**path),
            attachments: &self.files.attachments.keys().map(|path| &**path).collect::<Vec<_>>(),
            failed_setup: self.failed_setup,
            start,
            has_answer_schema: agent::capabilities(&self.settings.protocol()).takes_answer_schema,
        });
        Ok((prompt, skills))
    }

    /// Returns the directives, the memories that match `query`, the project's instructions and the
    /// task's goal.
    fn context(
        &self,
        workspace: &mut Workspace,
        instructions: &Instructions,
        query: &str,
    ) -> Result<Vec<PromptContext>> {
        let mut context = Vec::new();
        for (name, file) in DIRECTIVES {
            let found = instructions.directive(file)?;
            context.extend(found.map(|(file, text)| PromptContext {
                name,
                source: file.display().to_string(),
                text,
            }));
        }
        let is_wanted = |it: &MemoryEntry| applies_to_project(it, self.task.spec.project.as_ref());
        context
            .extend(hot_memory(workspace, instructions, self.config, &is_wanted, Some(query))?.0);
        context.extend(self.project_files().map_err(task_error)?);
        context.extend(self.goal(workspace)?);
        Ok(context)
    }

    /// Returns the part of the prompt that describes a feature's goal and its unfinished siblings.
    fn goal(&self, workspace: &mut Workspace) -> Result<Option<PromptContext>> {
        let (goal, mut others, of_slice) = workspace.read(|state| {
            let attempted = state.attempted(self.task);
            let task = attempted.as_deref().unwrap_or(self.task);
            let slice = (task.parent.as_ref())
                .filter(|_| task.has_level(Level::Feature))
                .and_then(|id| state.task(id));
            Ok(slice
                .map(|it| {
                    (
                        state.goal(&it),
                        state.live_parts(&it, Level::Feature),
                        it.work.messages.clone(),
                    )
                })
                .unwrap_or_default())
        })?;
        let (Some(goal), store) = (goal, &workspace.store) else { return Ok(None) };
        let own = self.task.spec.attempt_of.as_ref().unwrap_or(&self.task.id);
        others.retain(|it| it.id != *own && !it.is_done_and_merged());
        let others =
            others.iter().map(|it| store.text(&it.spec.title)).collect::<Result<Vec<_>>>()?;
        let messages = goal
            .work
            .messages
            .iter()
            .chain(&of_slice)
            .map(|text| store.text(text))
            .collect::<Result<Vec<_>>>()?;
        let text = prompt::plan::feature_context(
            &store.text(&goal.spec.title)?,
            &store.text(&goal.spec.prompt)?,
            &messages,
            &others,
        );
        Ok(Some(PromptContext { name: "goal", source: goal.id.to_string(), text }))
    }

    /// Returns the project's instruction files as parts of the prompt. A file that the agent loads
    /// itself is named, but its text is left out.
    fn project_files(&self) -> Result<Vec<PromptContext>> {
        let own = agent::capabilities(&self.settings.protocol()).instruction_files;
        let mut names = INSTRUCTION_FILES;
        names.sort_by_key(|name| !own.contains(name));
        let Some(project) = &self.task.spec.project else { return Ok(Vec::new()) };
        // A file that git ignores exists only in the user's checkout.
        let users = WorkDir::checkout(project.root.clone(), project);
        let mut found: Vec<PromptContext> = Vec::new();
        for name in names {
            let in_work_dir = |work_dir: &WorkDir| {
                work_dir.folders().map(|dir| dir.join(name)).find(|file| file.is_file())
            };
            let is_wanted =
                found.first().is_none_or(|first| first.text.contains(&format!("@{name}")));
            let here = in_work_dir(self.work_dir);
            // An agent may have written the file in its worktree, so use it only if it is readable
            // and does not lead outside.
            let readable = here
                .clone()
                .filter(|file| self.work_dir.contains(file) && instructions::read(file).is_ok());
            let Some(file) = in_work_dir(&users).or(readable).filter(|_| is_wanted) else {
                continue;
            };
            let (source, text) = match here.filter(|_| own.contains(&name)) {
                Some(_) => (format!("{name}, which the agent loads itself"), String::new()),
                None => (file.display().to_string(), instructions::read(&file)?),
            };
            found.push(PromptContext { name: "project_context", source, text });
        }
        Ok(found)
    }

    /// Returns the patch of the uncommitted changes that a review task is to look at.
    fn uncommitted(&self) -> Result<Option<String>> {
        let spec = &self.task.spec;
        let commit =
            self.task.uncommitted_snapshot().filter(|_| spec.options.skill() == skill::REVIEW);
        let Some((root, commit)) = spec.root().zip(commit) else { return Ok(None) };
        let repo = Repo::at(root)?;
        repo.resolve(&format!("{commit}^"))?
            .map(|parent| repo.readable_patch(&parent, commit))
            .transpose()
    }
}

/// Marks an error as affecting only this task, because other tasks do not need the faulty file.
fn task_error(error: Error) -> Error {
    error.with_kind(ErrorKind::Failed)
}

/// Returns true if an entry applies to the tasks of `project`, and not to another repository of the
/// same name. If the entry's folder is gone, its project is assumed to have moved to `project`.
pub fn applies_to_project(entry: &MemoryEntry, project: Option<&Project>) -> bool {
    let folders = entry.memory.folder.as_ref().zip(project.map(Project::folder));
    entry.applies_to(project.map(|project| &*project.name))
        && folders.is_none_or(|(its, own)| *its == own || !its.exists())
}

/// Returns hot memory as parts of a prompt, and the entries that those parts contain.
pub fn hot_memory(
    workspace: &mut Workspace,
    instructions: &Instructions,
    config: &Config,
    is_wanted: &dyn Fn(&MemoryEntry) -> bool,
    words: Option<&str>,
) -> Result<(Vec<PromptContext>, Vec<MemoryEntry>)> {
    let (hot, now) = (&config.memory.hot.config, workspace.now());
    let (file, own) = match hot.memory_file.clone().filter(|file| file.is_file()) {
        Some(file) => instructions::read_directive(file)?,
        None => instructions.directive(MEMORY_FILE)?.unwrap_or_default(),
    };
    let entries =
        workspace.read(|state| Ok(memory::for_prompt(state, config, now, is_wanted, words)))?;
    let (own, notes, shown) = prompt::memory::fit(
        &own,
        &entries,
        hot.max_hot_tokens.map_or(memory::DEFAULT_HOT_TOKENS, |it| it.0),
    );
    let ids: Vec<_> = shown.iter().map(|entry| entry.id.to_string()).collect();
    let parts = [(file.display().to_string(), own), (format!("entries {}", ids.join(", ")), notes)];
    let parts = parts.into_iter().filter(|(_, text)| !text.is_empty());
    Ok((
        parts.map(|(source, text)| PromptContext { name: "memory", source, text }).collect(),
        shown.into_iter().cloned().collect(),
    ))
}

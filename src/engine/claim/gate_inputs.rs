//! This module prepares the gate's input and the review criteria for a task. For a slice or a goal,
//! these cover the combined work of its parts.

use std::rc::Rc;

use crate::domain::checks::Review;
use crate::domain::error::{Error, Result};
use crate::domain::event::Event;
use crate::domain::id::TaskId;
use crate::domain::plan::Level;
use crate::domain::run::{CallOutcome, DiffSize};
use crate::domain::task::Verdict;
use crate::domain::text::bullet_list;
use crate::gate::input::GateInput;
use crate::git::{Repo, tree};
use crate::projections::state::State;
use crate::projections::task::Task;
use crate::rules::plans;
use crate::workspace::Workspace;
use crate::workspace::claim_writer::ClaimWriter;

/// A `ReviewCriteria` holds what a reviewer checks a task's work against.
pub struct ReviewCriteria {
    /// The task's prompt, followed by the titles of its features if it has any.
    pub task: String,
    /// The acceptance criteria of the task and of the parts that it covers.
    pub acceptance: Option<String>,
    /// The ID and the text of each assertion that the reviewer must judge.
    pub assertions: Vec<(TaskId, String)>,
}

/// Starts an iteration that checks the current tip of the goal's branch.
pub fn start_iteration(writer: &mut ClaimWriter, task: &Task) -> Result<()> {
    let goal = writer.workspace.read(|state| Ok(state.goal(task)))?;
    let (mut commit, mut diff) = (None, DiffSize::default());
    if let (Some(project), Some(base), Some(goal)) = (&task.spec.project, &task.run()?.base, goal) {
        let (repo, branch) = (Repo::of(project)?, goal.id.branch());
        let tip = repo
            .target_tip(&branch)?
            .ok_or_else(|| Error::failed(format!("the branch {branch} no longer exists")))?;
        (diff, commit) = (repo.diff_size(base, &tip)?, Some(tip));
    }
    writer.record([Event::PartsGathered { iteration: task.work.iteration(), commit, diff }])
}

/// Returns the gate's input for a task. For a slice, a fix or a goal, the input includes the
/// validations of the plan's finished features. A slice or a goal may also edit the judge's files
/// that those features were allowed to edit.
pub fn gate_input(workspace: &mut Workspace, task: &Task) -> Result<GateInput> {
    let mut input = GateInput::of_task(&workspace.store, task)?;
    let mut features = workspace.read(|state| {
        let goal =
            state.goal(task).filter(|_| task.is_built_from_parts() || !task.fixes.is_empty());
        Ok(goal.map(|goal| state.live_parts(&goal, Level::Feature)).unwrap_or_default())
    })?;
    features.retain(|it| it.is_done_and_merged());
    let mut editable = Vec::new();
    for feature in features.into_iter().map(|it| workspace.localized(it)) {
        let (options, is_waived) =
            (&feature.spec.options, feature.verdict == Some(Verdict::Waived));
        let checks = options.checks.clone().unwrap_or_default();
        for text in [&feature.spec.title, &feature.spec.prompt] {
            input.task_text.extend(["\n", &workspace.store.text(text)?]);
        }
        editable.extend(workspace.store.load(&checks.may_edit)?.unwrap_or_default());
        if is_waived {
            editable.extend(changed_files(&feature)?);
        }
        let own = options
            .validate
            .as_ref()
            .filter(|_| !is_waived && !checks.allows_failing() && feature.fixes.is_empty());
        let own = own.map(|command| workspace.store.text(command)).transpose()?;
        input.feature_commands.extend(own.filter(|it| !input.feature_commands.contains(it)));
    }
    if !editable.is_empty() && task.is_built_from_parts() {
        input.checks.may_edit.get_or_insert_default().extend(editable);
    }
    Ok(input)
}

/// Returns the files that the task changed, relative to the project's folder.
fn changed_files(task: &Task) -> Result<Vec<String>> {
    let (Some(project), Some(base), Some(commit)) =
        (&task.spec.project, &task.work.base, &task.work.commit)
    else {
        return Ok(Vec::new());
    };
    let (changes, folder) = (
        tree::changes(&Repo::of(project)?, base, commit)?,
        project.subfolder.clone().unwrap_or_default(),
    );
    Ok(changes
        .iter()
        .filter_map(|it| Some(it.path.strip_prefix(&folder).ok()?.to_string_lossy().into()))
        .collect())
}

/// Returns the criteria for reviewing a task. A slice must also meet the criteria of its features,
/// and those of its milestone if it completes the milestone.
pub fn criteria(workspace: &mut Workspace, task: &Task) -> Result<ReviewCriteria> {
    let (features, completed, assertions) = workspace.read(|state| {
        let Some(milestone) = milestone(state, task) else { return Ok(Default::default()) };
        let assertions = plans::due_assertions(state, &milestone);
        Ok((
            state.live_parts(task, Level::Feature),
            plans::is_built(state, &milestone).then_some(milestone),
            assertions,
        ))
    })?;
    let store = &workspace.store;
    let mut prompt_text = store.text(&task.spec.prompt)?;
    if !features.is_empty() {
        let titles =
            features.iter().map(|it| store.text(&it.spec.title)).collect::<Result<Vec<_>>>()?;
        prompt_text =
            format!("{prompt_text}\n\nIt is made of these features:\n{}", bullet_list(titles));
    }
    let covered =
        [task].into_iter().chain(completed.as_deref()).chain(features.iter().map(Rc::as_ref));
    let acceptance =
        covered.filter_map(|it| it.spec.acceptance.as_ref()).map(|text| store.text(text));
    let acceptance =
        Some(acceptance.collect::<Result<Vec<_>>>()?.join("\n")).filter(|text| !text.is_empty());
    let assertions = assertions.iter().map(|it| Ok((it.id.clone(), store.text(&it.spec.prompt)?)));
    Ok(ReviewCriteria {
        task: prompt_text,
        acceptance,
        assertions: assertions.collect::<Result<_>>()?,
    })
}

/// Returns an event for each assertion that the reviewer judged in a slice's current iteration.
pub fn judgements(workspace: &mut Workspace, task: &Task) -> Result<Vec<Event>> {
    let last = task.work.current.as_ref().and_then(|current| current.evidence.reviews.last());
    let Some((CallOutcome::Completed, answer)) = last.filter(|_| task.has_level(Level::Slice))
    else {
        return Ok(Vec::new());
    };
    let review = Review::parse(&workspace.store.text(answer)?);
    let judged = criteria(workspace, task)?.assertions.into_iter().filter_map(|(assertion, _)| {
        let judgement = review.as_ref()?.assertion_result(&assertion)?;
        Some(Event::AssertionJudged {
            assertion,
            passed: judgement.passed,
            evidence: (&judgement.evidence).into(),
        })
    });
    Ok(judged.collect())
}

fn milestone(state: &State, slice: &Task) -> Option<Rc<Task>> {
    state.task(slice.parent.as_ref().filter(|_| slice.has_level(Level::Slice))?)
}

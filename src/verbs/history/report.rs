//! This module implements `report`, which summarizes recent results and what needs a person.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::rc::Rc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::costs::CostTotal;
use crate::domain::caller::Access;
use crate::domain::error::Result;
use crate::domain::event::AgentPause;
use crate::domain::id::TaskId;
use crate::domain::input;
use crate::domain::task::{Column, Status, Verdict};
use crate::domain::time::{DAY_MS, Time};
use crate::engine::branch::merge_watch;
use crate::engine::machine::{dispatchers, policy};
use crate::projections::state::State;
use crate::projections::task::Task;
use crate::rules::admission::{Admission, Claimant};
use crate::rules::plan_blocker::{self, PlanBlocker};
use crate::rules::policy::Policy;
use crate::rules::scope::Scope;
use crate::rules::{budgets, merges};
use crate::verbs::outputs::VerbOutput;
use crate::verbs::views::budget::{self, BudgetView};
use crate::verbs::views::task::TaskView;
use crate::verbs::views::usage;
use crate::verbs::views::usage::UsageView;
use crate::verbs::views::{pull, runners};
use crate::verbs::{Context, Verb};
use crate::workspace::{LogPoint, Workspace};

const DEFAULT_LIMIT: u32 = 10;

#[derive(clap::Args, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Report {
    /// Report from this time or event, such as 18:00, 3d or 2027-01-15 [default: 24h]
    #[arg(long, value_name = "TIME|SEQ")]
    since: Option<LogPoint>,
    /// Show at most this many tasks under each heading [default: 10]
    #[arg(long, value_name = "N")]
    limit: Option<input::PageLimit>,
    /// Also list the work from before that time which is not merged or has failed
    #[arg(long)]
    earlier: bool,
}

/// A `NightReport` is the output of `report`. Each section lists only its latest tasks, and
/// `counts` has the full numbers.
#[derive(Serialize, JsonSchema)]
pub struct NightReport {
    pub since: Time,
    #[serde(flatten)]
    pub tasks: Sections<Vec<TaskView>>,
    pub counts: Sections<usize>,
    /// The number of tasks that became ready to merge before `since`, and are still not merged.
    pub ready_earlier: usize,
    /// The number of tasks that failed before `since`, and have not been retried or archived.
    pub failed_earlier: usize,
    pub running: u64,
    pub todo: u64,
    pub has_engine: bool,
    #[serde(flatten)]
    pub cost: CostTotal,
    pub budgets: Vec<BudgetView>,
    /// How much of each subscription is used.
    pub usage: Vec<UsageView>,
    pub limits: Vec<AgentPause>,
    /// The reason why no task can start: a nearly full disk, or an error in the config.
    pub halted: Option<String>,
    /// The tasks that wait for a budget, a window, the hours or the end of an outage, each as a sentence.
    pub waiting: Vec<String>,
    /// Each schedule that created no task when it was last due, with the reason.
    pub skipped_schedules: Vec<String>,
}

/// `Sections` holds one value for each heading of the report.
#[derive(Default, Serialize, JsonSchema)]
pub struct Sections<T> {
    /// The tasks that need a person, including those from before `since`. Questions come first.
    pub needs_person: T,
    pub ready_to_merge: T,
    pub failed: T,
    /// The done tasks that are merged or have nothing to merge.
    pub done: T,
}

impl<T> Sections<T> {
    fn try_map<U>(&self, mut change: impl FnMut(&T) -> Result<U>) -> Result<Sections<U>> {
        Ok(Sections {
            ready_to_merge: change(&self.ready_to_merge)?,
            needs_person: change(&self.needs_person)?,
            failed: change(&self.failed)?,
            done: change(&self.done)?,
        })
    }
}

/// `LatestTasks` counts the tasks of a section and keeps the ids of the last few.
#[derive(Default)]
struct LatestTasks {
    ids: VecDeque<TaskId>,
    count: usize,
}

impl LatestTasks {
    fn add(&mut self, id: TaskId, limit: usize) {
        self.count += 1;
        self.ids.push_front(id);
        self.ids.truncate(limit);
    }
}

impl Verb for Report {
    const ACCESS: Access = Access::Read;

    type Output = NightReport;

    fn run(self, context: &mut Context) -> Result<Self::Output> {
        let since = start(&context.workspace, self.since)?;
        let limit = self.limit.map_or(DEFAULT_LIMIT, |count| count.0) as usize;
        let (has_earlier_ready, has_earlier_failed) = (self.earlier, self.earlier);
        let SortedTasks { tasks, counts, earlier } =
            sections(context, &Selection { since, limit, has_earlier_ready, has_earlier_failed })?;
        let workspace = &mut context.workspace;
        let (now, (policy, halted)) = (workspace.now(), policy::for_reporting(workspace));
        let (cost, budgets, totals, schedule_states) = workspace.read(|state| {
            let timed: Vec<_> = state.schedule_states().filter(|it| it.timing.is_some()).collect();
            let budgets = budget::all(state, &policy, now);
            Ok((state.charged(since).into(), budgets, state.totals.clone(), timed))
        })?;
        let usage = workspace.read(|state| Ok(usage::all(state, &policy.config, now)))?;
        let limits = runners::limits(&workspace.store, &totals, now)?;
        let mut waiting = policy::describe_outages(workspace, &policy)?;
        waiting.extend(policy::describe_held_tasks(workspace, &policy)?);
        waiting.extend(pull::withdrawal_warnings(workspace)?);
        let skipped = schedule_states.iter().filter_map(|schedule_state| {
            Some((
                &schedule_state.name,
                schedule_state.skipped.as_ref().filter(|it| it.0 >= since)?,
            ))
        });
        let skipped = skipped
            .map(|(name, (_, reason))| Ok(format!("{name}: {}", workspace.store.text(reason)?)));
        Ok(NightReport {
            since,
            skipped_schedules: skipped.collect::<Result<_>>()?,
            tasks,
            counts,
            ready_earlier: earlier.ready_to_merge,
            failed_earlier: earlier.failed,
            running: totals.count(Status::InProgress),
            todo: totals.count(Status::Todo),
            has_engine: !dispatchers::workers(workspace).is_empty(),
            cost,
            budgets,
            usage,
            limits,
            halted,
            waiting,
        })
    }
}

/// Returns the time at which a report begins.
pub fn start(workspace: &Workspace, since: Option<LogPoint>) -> Result<Time> {
    Ok(match since {
        None => workspace.now().before(DAY_MS),
        Some(LogPoint::Time(time)) => time,
        Some(LogPoint::Seq(seq)) => workspace.store.hash_and_time(seq)?.1,
    })
}

/// A `Selection` says which tasks a report lists.
pub struct Selection {
    pub since: Time,
    /// The most tasks in each section.
    pub limit: usize,
    /// True if work that became ready to merge before `since` is listed, and not only counted.
    pub has_earlier_ready: bool,
    /// True if the tasks that failed before `since` are listed, and not only counted.
    pub has_earlier_failed: bool,
}

/// `SortedTasks` holds the tasks of a report. Each is in one section at most.
pub struct SortedTasks {
    pub tasks: Sections<Vec<TaskView>>,
    counts: Sections<usize>,
    /// The numbers of tasks that are left out, because they ended before the report begins.
    earlier: Sections<usize>,
}

/// Sorts the selected tasks into sections, after recording any merges that were made by hand.
pub fn sections(context: &mut Context, selection: &Selection) -> Result<SortedTasks> {
    context.check_for_merges(|workspace, caller| {
        merge_watch::detect_merges(workspace, caller, &Scope::Any)
    });
    let workspace = &mut context.workspace;
    let (now, (policy, _)) = (workspace.now(), policy::for_reporting(workspace));
    let (sections, earlier) = workspace.read(|state| {
        let needs_person = |task: &Task| {
            task.needs_person()
                || task.is_opened()
                || budgets::own_remaining(task, &policy.config).is_err()
                || stuck_plan_blocker(state, &policy, now, task).is_some()
        };
        let waiting = state.may_need_person().filter(|it| needs_person(it) && !it.is_demo());
        let mut waiting: Vec<_> =
            waiting.map(|it| (!it.open_questions().is_empty(), it.id.clone())).collect();
        // A section lists first what is added last.
        waiting.sort_by_key(|(has_question, _)| *has_question);
        let waiting: Vec<_> = waiting.into_iter().map(|(_, id)| id).collect();
        Ok(sort_into_sections(state, selection, &waiting))
    })?;
    let tasks = sections.try_map(|latest| {
        let views = latest.ids.iter().map(|id| view(workspace, &policy, id));
        let mut views = views.collect::<Result<Vec<_>>>()?;
        // After the questions, the work with the best evidence comes first.
        views.sort_by_key(|it| {
            (it.question.is_none(), it.verdict != Some(Verdict::Proven), !it.may_ship_unattended)
        });
        Ok(views)
    })?;
    Ok(SortedTasks { tasks, counts: sections.try_map(|latest| Ok(latest.count))?, earlier })
}

fn view(workspace: &mut Workspace, policy: &Policy, id: &TaskId) -> Result<TaskView> {
    let (task, now) = (workspace.task(id)?, workspace.now());
    let blocker = workspace.read(|state| Ok(stuck_plan_blocker(state, policy, now, &task)))?;
    let view = TaskView::with_parts(workspace, &task)?;
    Ok(TaskView { note: blocker.map(|it| format!("it {it}")).or(view.note.clone()), ..view })
}

/// Returns what blocks the plan of an active goal, if the plan cannot continue by itself.
fn stuck_plan_blocker(
    state: &State,
    policy: &Policy,
    now: Time,
    task: &Task,
) -> Option<PlanBlocker> {
    let is_wanted = task.planning.is_goal
        && task.status == Status::Todo
        && task.spec.kind.is_some()
        && !task.paused;
    is_wanted
        .then(|| {
            plan_blocker::of(state, &Admission::new(state, Claimant::Engine(policy, now)), task)
        })?
        .filter(|it| it.is_stuck)
}

/// Sorts the ended tasks into sections, and adds the `waiting` tasks, which need a person. Also returns
/// how many tasks were left out because they ended before the report begins.
fn sort_into_sections(
    state: &State,
    &Selection { since, limit, has_earlier_ready, has_earlier_failed }: &Selection,
    waiting: &[TaskId],
) -> (Sections<LatestTasks>, Sections<usize>) {
    let listed: HashSet<_> = waiting.iter().collect();
    let (mut sections, mut earlier) = (Sections::<LatestTasks>::default(), Sections::default());
    let (mut blocked, mut unmerged) = (BTreeMap::new(), Vec::new());
    for ending in state.finished_tasks(Time(0)) {
        if let Some(stopped) = ending.blocks_dependents.then(|| state.task(&ending.id)).flatten() {
            blocked.extend(blocked_by(state, &stopped).iter().map(|it| (it.seq, it.id.clone())));
        }
        let section = match (ending.column, ending.status) {
            _ if ending.is_demo || listed.contains(&ending.id) => continue,
            (Column::Archived | Column::Removed, _) | (_, Status::Review) => continue,
            (Column::CleanupBlocked, Status::Done) => &mut sections.needs_person,
            (_, Status::Done) if ending.is_part => continue,
            // A failed part blocks its goal until a person acts.
            (_, Status::Failed) if ending.is_part => &mut sections.needs_person,
            // A task that ended later may yet turn out to block this one.
            (Column::ReadyToMerge, _) => {
                unmerged.push((ending.id, ending.time));
                continue;
            }
            (_, Status::Failed) if has_earlier_failed => &mut sections.failed,
            (_, status) if ending.time < since => {
                earlier.failed += usize::from(status == Status::Failed);
                continue;
            }
            (_, Status::Failed) => &mut sections.failed,
            _ => &mut sections.done,
        };
        section.add(ending.id, limit);
    }
    let blocked_ids: HashSet<_> = blocked.values().collect();
    for (id, time) in unmerged.into_iter().filter(|(id, _)| !blocked_ids.contains(id)) {
        if has_earlier_ready || time >= since {
            sections.ready_to_merge.add(id, limit);
        } else {
            earlier.ready_to_merge += 1;
        }
    }
    for id in blocked.values().filter(|id| !listed.contains(id)).chain(waiting) {
        sections.needs_person.add(id.clone(), limit);
    }
    (sections, earlier)
}

/// Returns the tasks that cannot start or cannot merge, because `stopped` has failed or was canceled.
fn blocked_by(state: &State, stopped: &Task) -> Vec<Rc<Task>> {
    let dependents = stopped.dependents.iter().filter_map(|id| state.task(id));
    let queued = dependents.filter(|it| it.status == Status::Todo && !it.archived);
    let done = merges::unmerged_dependents(state, stopped).into_iter();
    queued.chain(done.filter(|it| it.column() == Column::ReadyToMerge)).collect()
}

impl VerbOutput for NightReport {
    fn tasks_mut(&mut self) -> &mut [TaskView] {
        &mut self.tasks.needs_person
    }
}

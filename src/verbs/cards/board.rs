//! This module implements `board`, which groups tasks into the board's columns.

use std::rc::Rc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::VariantArray;

use super::list;
use crate::domain::caller::Access;
use crate::domain::error::Result;
use crate::domain::id::TaskId;
use crate::domain::input::PageLimit;
use crate::domain::task::Column;
use crate::domain::text::Text;
use crate::domain::time::Time;
use crate::engine::branch::merge_watch;
use crate::projections::state::State;
use crate::projections::task::Task;
use crate::rules::scope::Scope;
use crate::verbs::flags::common::ProjectFilter;
use crate::verbs::outputs::VerbOutput;
use crate::verbs::views::task::TaskView;
use crate::verbs::{Context, Verb};
use crate::workspace::LogPoint;

const DEFAULT_LIMIT: u32 = 20;

#[derive(clap::Args, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[command(
    after_help = "On a terminal the board updates live, and ? lists its keys. With --json, --limit or --at, or in a pipe, it prints once."
)]
pub struct Board {
    #[command(flatten)]
    #[serde(flatten)]
    projects: ProjectFilter,
    /// Show only tasks with these words in their id, title or description
    #[arg(long, alias = "search")]
    text: Option<String>,
    /// Show at most this many tasks in each column [default: 20]
    #[arg(long, value_name = "N")]
    limit: Option<PageLimit>,
    /// Show the state at this event or time
    #[arg(long, value_name = "SEQ|TIME")]
    at: Option<LogPoint>,
}

/// A `BoardView` is the board at one moment.
#[derive(Serialize, JsonSchema)]
pub struct BoardView {
    /// All eight columns, including the empty ones.
    pub columns: Vec<ColumnView>,
    /// The last event that the board includes.
    pub seq: u64,
    /// The time that the board shows.
    pub ts: Time,
    /// The number of tasks that belong to other projects or do not match the search.
    pub others: u64,
}

/// A `ColumnView` is one column of the board.
#[derive(Serialize, JsonSchema)]
pub struct ColumnView {
    pub column: Column,
    /// The number of tasks in the column, including those beyond the limit.
    pub count: u64,
    /// The column's first tasks. Ended tasks are ordered latest first. Among other tasks, those
    /// that need a person come first, and the rest follow by priority and age.
    pub tasks: Vec<TaskView>,
}

/// For each column, the number of tasks in it and its first tasks.
type Columns = Vec<(u64, Vec<Rc<Task>>)>;

impl Verb for Board {
    const ACCESS: Access = Access::Read;

    type Output = BoardView;

    fn run(self, context: &mut Context) -> Result<Self::Output> {
        let scope = self.projects.scope(&context.workspace, context.caller.source)?;
        context.workspace.rewind(self.at)?;
        context.check_for_merges(|workspace, caller| {
            merge_watch::detect_merges(workspace, caller, &scope)
        });
        let workspace = &mut context.workspace;
        let (read, limit) =
            (workspace.store.text_reader(), self.limit.map_or(DEFAULT_LIMIT, |it| it.0) as usize);
        let words = self.text.as_deref().filter(|words| !words.trim().is_empty());
        let (columns, seq, all) = workspace.read(|state| {
            let columns = match (&scope, words) {
                (Scope::Any | Scope::Repository(_), None) => {
                    columns_from_index(state, &scope, limit)
                }
                _ => columns_from_scan(state, &scope, words, &read, limit)?,
            };
            Ok((columns, state.seq, state.totals.tasks()))
        })?;
        let others = all.saturating_sub(columns.iter().map(|(count, _)| count).sum());
        let view = |(column, (count, tasks)): (&Column, (u64, Vec<Rc<Task>>))| {
            let tasks = tasks.iter().map(|task| TaskView::with_parts(workspace, task));
            Ok(ColumnView { column: *column, count, tasks: tasks.collect::<Result<_>>()? })
        };
        let columns = Column::VARIANTS.iter().zip(columns).map(view).collect::<Result<_>>()?;
        Ok(BoardView { columns, seq, ts: workspace.now(), others })
    }
}

/// Reads the columns from the state's index.
fn columns_from_index(state: &State, scope: &Scope, limit: usize) -> Columns {
    let columns = Column::VARIANTS.iter().map(|column| state.column(scope.root(), *column));
    columns.map(|(count, tasks)| (count, tasks.take(limit).collect())).collect()
}

/// Builds the columns by reading every task, for a scope or a search that no index covers.
fn columns_from_scan(
    state: &State,
    scope: &Scope,
    words: Option<&str>,
    read: &impl Fn(&Text) -> Result<String>,
    limit: usize,
) -> Result<Columns> {
    let mut columns = vec![Vec::new(); Column::VARIANTS.len()];
    let candidates = state.search_candidates(words.unwrap_or_default());
    for task in candidates.filter(|task| task.spec.is_listed() && scope.contains(task)) {
        if list::matches_words(&task, words, read)? {
            columns[task.column() as usize].push((task.board_rank(), task.id.clone()));
        }
    }
    let first = |mut cards: Vec<(_, TaskId)>| {
        cards.sort_unstable();
        (
            cards.len() as u64,
            cards.iter().take(limit).filter_map(|(_, id)| state.task(id)).collect(),
        )
    };
    Ok(columns.into_iter().map(first).collect())
}

impl VerbOutput for BoardView {}

//! What a verb says before it has its answer. A surface decides how to show each.

use crate::domain::event::Record;
use crate::domain::id::TaskId;
use crate::domain::money::Spend;
use crate::store::line::Line;

pub enum Notice<'a> {
    Note(String),
    Warning(String),
    /// Standard input is about to be read for its answer.
    Question {
        question: &'a str,
        default: &'a str,
    },
    /// Something happened to a task that is being followed.
    Progress(&'a Record),
    /// What a task's running step is doing, and what the task has cost so far.
    Activity {
        task: &'a TaskId,
        doing: &'a str,
        spend: Spend,
    },
    /// Part of an answer that comes bit by bit.
    Output(&'a str),
    /// A line of the log, as part of such an answer.
    Event(&'a Line),
}

pub type Notices<'a> = &'a dyn Fn(Notice);

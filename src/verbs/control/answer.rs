//! This module implements `answer`, which answers the question of a task's agent or planner.

use std::rc::Rc;
use std::slice;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::domain::caller::Access;
use crate::domain::error::{Error, Result};
use crate::domain::task::Source;
use crate::projections::task::Task;
use crate::rules::questions;
use crate::verbs::flags::common::{self, TaskArg};
use crate::verbs::outputs::PlannedTask;
use crate::verbs::work::submit;
use crate::verbs::{Context, Verb};

#[derive(clap::Args, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Answer {
    #[command(flatten)]
    #[serde(flatten)]
    which: TaskArg,
    /// The number of a choice, or your own answer
    #[arg(value_name = "ANSWER", allow_negative_numbers = true)]
    #[serde(rename = "answer")]
    words: Option<String>,
    /// The question's number [default: the first unanswered one]
    #[arg(long, value_name = "N")]
    question: Option<u32>,
}

impl Verb for Answer {
    const ACCESS: Access = Access::Write;

    type Output = PlannedTask;

    fn run(mut self, context: &mut Context) -> Result<Self::Output> {
        let words = self
            .which
            .take_next_positional(self.words)
            .ok_or_else(|| Error::invalid("no answer is given"))?;
        let task = record(context, self.which.name()?, self.question, &words, None)?;
        let task = context.view(&task)?;
        if task.interview.is_none() {
            submit::note_if_waiting_for_engine(context, slice::from_ref(&task));
        }
        Ok(PlannedTask(task))
    }
}

/// Records the caller's answer to a question of the task `name`, if the caller may give one.
pub fn record(
    context: &mut Context,
    name: &str,
    number: Option<u32>,
    words: &str,
    key: Option<&str>,
) -> Result<Rc<Task>> {
    common::required_text("the answer", words)?;
    // An agent that a person is talking to may relay that person's part of a planning interview.
    let is_agent = context.caller.rights == Access::Local || context.caller.source == Source::Mcp;
    let is_interview = context.workspace.find(name)?.interview.is_some();
    if is_agent && !is_interview || context.enclosing_task()?.is_some() {
        let error = Error::forbidden("only a person may answer a question, and this is an agent");
        return Err(error.hint("a person can run it in a terminal of their own"));
    }
    context.require_may_instruct(name)?;
    context.change(name, |decision, task| questions::answer(decision, task, number, words, key))
}

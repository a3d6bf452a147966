//! This module takes a reply in a task's thread as the answer to that task's question.

use std::rc::Rc;

use super::inbound::{IntakeResult, ReceivedMessage};
use crate::domain::caller::{Access, Caller};
use crate::domain::error::{Error, Result};
use crate::domain::link::{Link, LinkRole};
use crate::formats::connections::ConnectionEntry;
use crate::projections::task::Task;
use crate::render::card;
use crate::sandbox::environment;
use crate::verbs::Context;
use crate::verbs::control::answer;
use crate::workspace::Workspace;
use crate::workspace::secrets::Secrets;

/// Returns the tasks that wait for an answer, and were requested through a connection like `entry` in
/// a thread whose link's id satisfies `is_here`.
pub fn asking_tasks(
    workspace: &mut Workspace,
    entry: &ConnectionEntry,
    is_here: impl Fn(&Task, &str) -> bool,
) -> Result<Vec<Rc<Task>>> {
    let is_origin = |link: &&Link| link.role == LinkRole::Origin && link.provider == entry.provider;
    let is_asking = |task: &Rc<Task>| {
        !task.open_questions().is_empty()
            && entry.covers_project(task.spec.project.as_ref().map(|project| &*project.name))
            && task.links.iter().filter(is_origin).any(|link| is_here(task, &link.id))
    };
    workspace.read(|state| Ok(state.may_need_person().filter(is_asking).collect()))
}

/// Returns the rest of `text`, if it has the form `answer ID REST` with the id of `task`.
pub fn addressed_to<'a>(task: &Task, text: &'a str) -> Option<&'a str> {
    let (verb, rest) = text.trim().split_once(char::is_whitespace)?;
    let (id, rest) = rest.trim_start().split_once(char::is_whitespace)?;
    (verb.eq_ignore_ascii_case("answer") && id.eq_ignore_ascii_case(task.id.as_str()))
        .then_some(rest)
}

impl ReceivedMessage<'_> {
    /// Records this message as the answer to one of the `asking` tasks, or logs why it is none. An
    /// `Err` means that the message should be delivered again.
    pub fn answer(&self, workspace: &mut Workspace, asking: &[Rc<Task>]) -> Result<IntakeResult> {
        let key = self.key();
        if let Some(earlier) = workspace.store.read(|state| Ok(state.keyed_request(&key)))? {
            return Ok(IntakeResult::Repeated(earlier.tasks));
        }
        let caller = Caller { rights: Access::Write, ..self.caller() };
        let mut context = Context {
            workspace: Workspace::open(workspace.dir.clone()),
            caller: caller.clone(),
            notices: &|_| {},
            own_claims: Vec::new(),
            owns_stdin: false,
            folder: None,
        };
        let answered = self.meant_task(asking).and_then(|(task, words)| {
            let words = Secrets::of(environment::secrets(&workspace.dir)).masked(words);
            answer::record(&mut context, task.id.as_str(), None, &words, Some(&key))
        });
        match answered {
            Ok(task) => Ok(IntakeResult::Answered(task.id.clone())),
            Err(error) if error.kind.is_store_error() => Err(error),
            Err(error) => {
                self.reject(workspace, &caller, &key, &error.about("the answer is refused"))
            }
        }
    }

    fn meant_task<'t>(&self, asking: &'t [Rc<Task>]) -> Result<(&'t Task, &str)> {
        let named = asking.iter().find_map(|task| Some((&**task, addressed_to(task, self.text)?)));
        match (named, asking) {
            (Some(named), _) => Ok(named),
            (None, [only]) => Ok((only, self.text)),
            (None, several) => {
                let ids: Vec<_> = several.iter().map(|task| task.id.clone()).collect();
                let error =
                    Error::invalid(format!("{} each have a question", card::join_ids(&ids)));
                Err(error.hint("write `answer ID TEXT`"))
            }
        }
    }
}

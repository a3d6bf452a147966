//! This module builds the form that each key opens.

use serde_json::json;
use strum::{VariantArray, VariantNames};

use super::field::FormField;
use super::form::Form;
use crate::api::actions::{self, Action, ActionCall};
use crate::api::task_forms::{ASSIGNEES, EditForm, NewTaskForm};
use crate::domain::error::Result;
use crate::domain::id::TaskId;
use crate::domain::task::{Column, Priority};
use crate::domain::text::one_line;
use crate::render::style::Tone;
use crate::render::{attempts, board, card};
use crate::verbs::views::interview::InterviewTurn;
use crate::verbs::views::question::QuestionView;
use crate::verbs::views::task::TaskView;

/// The label of the choice that leaves the priority to the config.
const USUAL: &str = "default";
const CAUSE_CHARS: usize = 400;

/// Returns the form for a new task in `project`.
pub fn create(project: Option<String>) -> Form {
    let priorities: Vec<_> =
        [USUAL].iter().chain(<Priority as VariantNames>::VARIANTS).copied().collect();
    let fields = vec![
        FormField::text("Title"),
        FormField::text("Description"),
        FormField::text("Validation"),
        FormField::Toggle("For", ASSIGNEES.map(|(name, _)| name).into(), 0),
        FormField::Toggle("Priority", priorities.clone(), 0),
    ];
    Form::new("New task".into(), fields, move |fields| {
        let task = NewTaskForm {
            title: fields[0].value().into(),
            description: fields[1].value().into(),
            validate: fields[2].value().into(),
            kind: ASSIGNEES[fields[3].choice()].1.into(),
            priority: priorities[fields[4].choice()].replace(USUAL, ""),
            project: project.clone().unwrap_or_default(),
            key: String::new(),
        };
        task.call()
    })
}

/// Returns the form that edits `task`. A text of several lines has no field, since a field holds one.
pub fn edit(task: TaskView) -> Form {
    let (old, priorities) = (EditForm::of(&task), <Priority as VariantNames>::VARIANTS);
    let texts = [
        ("Title", old.title),
        ("Description", old.description),
        ("Validation", old.validate),
        ("Budget, $", old.budget),
    ];
    let editable = texts.iter().filter(|(_, text)| !text.trim().contains('\n'));
    let mut fields: Vec<_> =
        editable.map(|(label, text)| FormField::Text(label, text.trim().into())).collect();
    let priority = priorities.iter().position(|it| *it == old.priority).unwrap_or_default();
    fields.push(FormField::Toggle("Priority", priorities.into(), priority));
    Form::new(format!("Edit {}", task.id), fields, move |fields| {
        let [title, description, validate, budget] = texts.each_ref().map(|(label, text)| {
            let field =
                fields.iter().find(|it| matches!(it, FormField::Text(own, _) if own == label));
            field.map_or(text.clone(), |it| it.value().into())
        });
        let priority = priorities[fields[fields.len() - 1].choice()].into();
        EditForm { title, description, validate, priority, budget }.call(&task)
    })
}

/// Returns the form that moves `task` to another column.
pub fn move_(task: &TaskView) -> Form {
    let is_choice = |column: &Column| ![task.column, Column::CleanupBlocked].contains(column);
    let (id, columns): (_, Vec<_>) = (
        task.id.clone(),
        <Column as VariantArray>::VARIANTS.iter().copied().filter(is_choice).collect(),
    );
    let choice = |column: &Column| {
        let effect = match column {
            Column::InProgress => ": you claim the task",
            Column::ReadyToMerge | Column::Done => ", if it passes the gate",
            Column::Removed => ": the task is canceled",
            _ => "",
        };
        format!("{}{effect}", board::column_name(*column))
    };
    Form::new(
        format!("Move {id}"),
        vec![FormField::Menu(columns.iter().map(choice).collect(), 0)],
        move |fields| {
            let request = json!({ "id": id, "column": columns[fields[0].choice()], "force": true });
            Ok(ActionCall::new("move", request, "Moved"))
        },
    )
    .with_explanation([(&task.title).into()])
}

/// Returns the form that confirms `action`, with a text field if the action accepts text.
pub fn act(action: Action, task: TaskView) -> Form {
    if let Some(open) = task.question.clone().filter(|_| action == Action::Answer) {
        return question(task, open);
    }
    let label = match action {
        Action::Approve | Action::Reject => "Reason",
        Action::RaiseBudget => "Budget, $",
        Action::Choose => "Attempt",
        _ => "Message",
    };
    let fields = Vec::from_iter(action.accepts_text().then(|| FormField::text(label)));
    let mut about = vec![(&task.title).into()];
    if action == Action::Approve {
        let cause = task
            .approval
            .as_ref()
            .filter(|it| !it.granted)
            .map(card::describe_approval)
            .or(task.note.clone());
        about.extend(cause.map(|it| Tone::Faint.of(one_line(&it, CAUSE_CHARS))));
        about.extend(card::will_run(&task).iter().flat_map(|it| it.lines()).map(Into::into));
    }
    if let (Action::Merge, Some(commit), Some(size)) = (action, &task.commit, task.diff) {
        let into = task.target.as_ref().map(|it| format!(", into {it}")).unwrap_or_default();
        about.push(Tone::Faint.of(format!("{}: {size}{into}", commit.short())));
    }
    if action == Action::Choose {
        about.extend(attempts::lines(&task.attempts).lines().map(Into::into));
    }
    about.extend(action.warning(&task).map(|it| Tone::Caution.of(it)));
    let (title, id) = (format!("{} {}", action.label(), task.id), task.id.clone());
    Form::new(title, fields, move |fields| {
        call(action, &task, fields.first().map_or("", FormField::value))
    })
    .with_explanation(about)
    .about_task(id)
}

/// Returns the form that answers the question `open` of `task`.
fn question(task: TaskView, open: QuestionView) -> Form {
    let title = match &task.interview {
        Some(interview) => format!("Question {} of {}", open.number, interview.questions.len()),
        None => format!("Answer {}", task.id),
    };
    let (id, QuestionView { question, choices, .. }) = (task.id.clone(), open);
    let fields = if choices.is_empty() {
        vec![FormField::text("Answer")]
    } else {
        vec![FormField::Menu(choices.clone(), 0), FormField::text("Or your own")]
    };
    let build_call = move |fields: &[FormField]| match fields[fields.len() - 1].value().trim() {
        "" => call(Action::Answer, &task, choices.get(fields[0].choice()).map_or("", |it| it)),
        own => call(Action::Answer, &task, own),
    };
    Form::new(title, fields, build_call).with_explanation([question.into()]).about_task(id)
}

/// Builds the call for `action`. `task` is the task as it was when the form opened.
fn call(action: Action, task: &TaskView, text: &str) -> Result<ActionCall> {
    action.call(task, actions::fingerprint(task), text)
}

/// Returns the form that starts or continues a task's planning interview.
pub fn plan(id: &TaskId) -> Form {
    let request = json!({ "id": id });
    Form::new(format!("Plan {id}"), Vec::new(), move |_| {
        Ok(ActionCall::new("plan", request.clone(), "Planned"))
    })
    .with_explanation([
        "An agent reads the project, asks you some questions and proposes a plan.".into(),
    ])
}

/// Returns the form for the open question or the proposed plan, or `None` if the interview is not
/// waiting for the person.
pub fn interview(task: TaskView) -> Option<Form> {
    let interview = task.interview.as_ref()?;
    match interview.waits_for {
        InterviewTurn::Planner => None,
        InterviewTurn::Answers => task.question.clone().map(|open| question(task, open)),
        InterviewTurn::Consent => {
            let choices = [Action::Accept, Action::Discard];
            let fields = vec![
                FormField::Menu(choices.map(|it| it.label().into()).into(), 0),
                FormField::text("Or change"),
            ];
            let title = format!("The plan for {}", task.id);
            let build_call = move |fields: &[FormField]| match fields[1].value().trim() {
                "" => call(choices[fields[0].choice()], &task, ""),
                "1" => call(choices[0], &task, ""),
                "2" => call(choices[1], &task, ""),
                remark => call(Action::Revise, &task, remark),
            };
            Some(Form::new(title, fields, build_call))
        }
    }
}

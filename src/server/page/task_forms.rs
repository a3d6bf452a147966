//! This module renders the forms that create and edit a task.

use maud::{Markup, html};
use strum::VariantNames;

use super::{PageRequest, parts};
use crate::api::task_forms::{ASSIGNEES, EditForm};
use crate::domain::error::Result;
use crate::domain::task::Priority;
use crate::domain::text::printable;

pub fn new_task(request: &PageRequest) -> Result<Markup> {
    let choices = request.client.project_choices()?;
    Ok(html! {
        header.top { h1 { "New task" } }
        form #new.new.panel data-post="/new" {
            (fields(&EditForm::default(), "The project's usual test command"))
            div.choices {
                label {
                    "Project"
                    select name="project" required {
                        @if !choices.iter().any(|it| it.is_here) { option value="" { "Choose one" } }
                        @for it in &choices { option value=(it.value) selected[it.is_here] { (printable(&it.label)) } }
                        @if !choices.iter().any(|it| it.is_here) { option value=(NO_PROJECT) { "None: an empty folder" } }
                    }
                }
                label { "For" select name="kind" { @for (name, kind) in ASSIGNEES { option value=(kind) { (name) } } } }
                label {
                    "Priority"
                    select name="priority" { option value="" { "the default" } @for it in Priority::VARIANTS { option { (it) } } }
                }
            }
            div.buttons { button.primary { "Create" } }
        }
    })
}

/// The value of the choice that gives a new task no project. It is neither a name nor a full path.
pub const NO_PROJECT: &str = ".";

pub fn edit(request: &PageRequest) -> Result<Markup> {
    let task = request.client.show(&request.id)?;
    let form = EditForm::of(&task);
    Ok(html! {
        header.top { h1 { "Edit " (task.id) } }
        form #edit.new.panel data-post={ "/tasks/" (task.id) "/edit" } {
            (fields(&form, "None"))
            div.choices {
                label {
                    "Priority"
                    select name="priority" { @for it in Priority::VARIANTS { option selected[form.priority == *it] { (it) } } }
                }
                label { "Budget in dollars" input name="budget" inputmode="decimal" value=(form.budget) placeholder="None of its own"; }
            }
            div.marks { button.primary { "Save" } a href=(parts::link(&task.id)) { "Back to the task" } }
        }
    })
}

/// Renders the fields that both forms have.
fn fields(form: &EditForm, without_validation: &str) -> Markup {
    html! {
        label { "Title" input name="title" required autocomplete="off" value=(form.title) placeholder="Fix the JWT refresh race"; }
        label {
            "Description"
            textarea name="description" rows="6" placeholder="What should be done, and how to tell that it is done" { (form.description) }
        }
        label {
            "Validation"
            textarea.mono name="validate" rows="1" autocapitalize="off" spellcheck="false" placeholder=(without_validation) { (form.validate) }
        }
    }
}

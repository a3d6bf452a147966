//! This module defines the view of a question that an agent or a planner has asked.

use std::fmt;

use schemars::JsonSchema;
use serde::Serialize;

use crate::domain::error::Result;
use crate::projections::questions::Questions;
use crate::projections::task::Task;
use crate::store::Store;

/// A `QuestionView` is one question, with its answer if it has one.
#[derive(Clone, Serialize, JsonSchema)]
pub struct QuestionView {
    pub number: u32,
    pub question: String,
    pub choices: Vec<String>,
    pub answer: Option<String>,
}

impl QuestionView {
    pub fn all(store: &Store, questions: &Questions) -> Result<Vec<Self>> {
        let views = questions.numbered().map(|(number, asked, answer)| {
            Ok(Self {
                number,
                question: store.text(&asked.question)?,
                choices: store.load(&asked.choices)?,
                answer: answer.map(|it| store.text(it)).transpose()?,
            })
        });
        views.collect()
    }

    /// Returns the first question of `task` that a person can answer now.
    pub fn first_open(store: &Store, task: &Task) -> Result<Option<Self>> {
        let Some((number, asked)) = task.open_questions().into_iter().next() else {
            return Ok(None);
        };
        let (question, choices) = (store.text(&asked.question)?, store.load(&asked.choices)?);
        Ok(Some(Self { number, question, choices, answer: None }))
    }
}

impl fmt::Display for QuestionView {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.question)?;
        let mut numbered = self.choices.iter().zip(1..);
        numbered.try_for_each(|(choice, number): (_, u32)| write!(f, "\n  ({number}) {choice}"))
    }
}

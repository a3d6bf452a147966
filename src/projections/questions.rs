//! This module tracks the questions that a task's agent or planner has asked, and their answers.

use serde::{Deserialize, Serialize};

use super::task::Task;
use super::work::Conclusion;
use crate::domain::error::Result;
use crate::domain::event::Event;
use crate::domain::load::{Load, ReadText};
use crate::domain::question::Question;
use crate::domain::task::Status;
use crate::domain::text::Text;

const NO_ANSWER: &str = "The user sent the task back without answering. If no follow-up settles the \
    question, decide it yourself and list it as an assumption. Do not ask it again.";

/// `Questions` holds questions in the order of their asking, each with its answer if it has one.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Questions(Vec<(Question, Option<Text>)>);

impl Questions {
    /// Returns each question with its number, which starts at 1, and its answer.
    pub fn numbered(&self) -> impl Iterator<Item = (u32, &Question, Option<&Text>)> {
        (1..).zip(&self.0).map(|(number, (question, answer))| (number, question, answer.as_ref()))
    }

    /// Returns the questions that have no answer, with their numbers.
    pub fn unanswered(&self) -> impl Iterator<Item = (u32, &Question)> {
        self.numbered().filter(|(.., answer)| answer.is_none()).map(|(number, it, _)| (number, it))
    }

    /// Returns the number that the next question will have.
    pub fn next_number(&self) -> u32 {
        self.numbered().last().map_or(1, |(number, ..)| number + 1)
    }

    pub(super) fn apply(&mut self, event: &Event) {
        match event {
            Event::QuestionAsked(question) => self.0.push((question.clone(), None)),
            Event::QuestionAnswered { number, answer } => {
                if let Some((_, (_, slot))) = (1..).zip(&mut self.0).find(|(it, _)| it == number) {
                    *slot = Some(answer.clone());
                }
            }
            _ => {}
        }
    }
}

/// Each question is loaded together with its answer, as a passage for a prompt.
impl Load for Questions {
    type Loaded = Vec<String>;

    fn load(&self, read: ReadText) -> Result<Vec<String>> {
        let passage = |(asked, answer): &(Question, Option<Text>)| {
            let answer = answer
                .load(read)?
                .map_or_else(|| NO_ANSWER.into(), |answer| format!("The user's answer: {answer}"));
            let choices = (1..).zip(asked.choices.load(read)?);
            let choices = choices.map(|(number, it): (u32, _)| format!("Choice {number}: {it}\n"));
            let choices = choices.collect::<Vec<_>>().concat();
            Ok(format!("Question: {}\n{choices}{answer}", read(&asked.question)?))
        };
        self.0.iter().map(passage).collect()
    }
}

impl Task {
    /// Returns the questions that a person can answer now, with their numbers.
    pub fn open_questions(&self) -> Vec<(u32, &Question)> {
        match &self.interview {
            Some(interview) => interview.questions.unanswered().collect(),
            None if self.is_asking() || self.held_question.is_some() => {
                Vec::from_iter(self.questions.unanswered().last())
            }
            None => Vec::new(),
        }
    }

    /// Returns whether the task is in review because its agent has asked a question.
    pub fn is_asking(&self) -> bool {
        self.status == Status::Review && matches!(self.work.conclusion, Some(Conclusion::Asked(_)))
    }
}

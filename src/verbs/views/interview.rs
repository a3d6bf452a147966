//! This module defines the view of the interview in which the planner makes a plan.

use schemars::JsonSchema;
use serde::Serialize;

use super::question::QuestionView;
use crate::domain::error::{Error, Result};
use crate::domain::text::Text;
use crate::formats::plan;
use crate::projections::interview::Interview;
use crate::store::Store;

/// An `InterviewView` holds the planner's questions and its proposed plan.
#[derive(Clone, Serialize, JsonSchema)]
pub struct InterviewView {
    pub waits_for: InterviewTurn,
    pub questions: Vec<QuestionView>,
    /// The latest proposed plan. It awaits the user's consent if `waits_for` is `consent`.
    pub proposal: Option<plan::PlanFile>,
}

/// An `InterviewTurn` says what an interview is waiting for.
#[derive(Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum InterviewTurn {
    Planner,
    Answers,
    Consent,
}

impl InterviewView {
    /// Returns the first question that has no answer.
    pub fn open_question(&self) -> Option<&QuestionView> {
        self.questions.iter().find(|it| it.answer.is_none())
    }

    pub fn of(store: &Store, interview: &Interview) -> Result<Self> {
        Ok(Self {
            waits_for: match interview.questions.unanswered().next() {
                _ if !interview.awaits_person() => InterviewTurn::Planner,
                Some(_) => InterviewTurn::Answers,
                None => InterviewTurn::Consent,
            },
            questions: QuestionView::all(store, &interview.questions)?,
            proposal: interview.proposal.as_ref().map(|it| read_proposal(store, it)).transpose()?,
        })
    }
}

/// Loads and parses a proposed plan.
pub fn read_proposal(store: &Store, proposal: &Text) -> Result<plan::PlanFile> {
    serde_json::from_str(&store.text(proposal)?)
        .map_err(|cause| Error::failed(cause.to_string()).about("the proposed plan"))
}

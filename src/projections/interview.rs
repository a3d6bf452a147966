//! This module tracks the interview in which a planner asks questions and proposes a plan.

use serde::{Deserialize, Serialize};

use super::questions::Questions;
use super::work::CappedCalls;
use crate::domain::event::Event;
use crate::domain::run::CallOutcome;
use crate::domain::text::Text;

/// An `Interview` holds the progress of planning a goal.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Interview {
    /// True if the planner answers its own questions, and its plan needs no approval.
    pub is_unattended: bool,
    /// True if autopilot was turned off during an unattended interview, until a plan is requested
    /// again.
    pub is_suspended: bool,
    pub questions: Questions,
    /// The number of rounds of questions that the planner has asked.
    pub rounds: u32,
    /// The latest proposed plan, in the format of a plan file.
    pub proposal: Option<Text>,
    /// True if `proposal` has not been accepted or sent back yet.
    pub awaits_consent: bool,
    /// What people wanted changed in proposals.
    pub remarks: Vec<Text>,
    /// The planner's latest answer, until it has been processed.
    pub reply: Option<(CallOutcome, Text)>,
    /// The planner's unusable answers since its last usable one, each with the reason.
    pub refused: Vec<(Text, Text)>,
    /// The planner's calls since its last answer that reached their spend cap.
    pub capped: CappedCalls,
}

impl Interview {
    /// Returns whether a person must answer a question or accept the plan.
    pub fn awaits_person(&self) -> bool {
        !self.is_unattended && (self.awaits_consent || self.questions.unanswered().next().is_some())
    }

    /// Returns whether the engine has work to do, by calling the planner or processing its answer.
    pub fn needs_planner(&self) -> bool {
        self.reply.is_some() || !self.is_suspended && !self.awaits_person()
    }

    /// Applies `event` to a task's interview, which the event may also start or end.
    pub(super) fn apply(this: &mut Option<Box<Self>>, event: &Event) {
        match (event, this) {
            (Event::PlanRequested { unattended, remark }, this) => {
                let this = this.get_or_insert_default();
                (this.is_unattended, this.is_suspended) = (*unattended, false);
                this.awaits_consent &= remark.is_none();
                this.remarks.extend(remark.clone());
            }
            (Event::PlanAccepted {} | Event::PlanDiscarded {}, this) => *this = None,
            (event, Some(this)) => this.apply_to_existing(event),
            _ => {}
        }
    }

    fn apply_to_existing(&mut self, event: &Event) {
        self.questions.apply(event);
        match event {
            Event::AutopilotSet { on: false } => self.is_suspended = self.is_unattended,
            Event::TaskRetried { .. } => (self.refused, self.capped.calls) = (Vec::new(), 0),
            Event::PlannerFinished(planner) if planner.outcome.is_cut_short() => {
                self.capped.record(planner);
            }
            Event::PlannerFinished(planner) => {
                self.capped = CappedCalls::default();
                self.reply = Some((planner.outcome, planner.answer.clone()));
            }
            Event::TaskReleased { unavailable: Some(_), .. } => {
                self.reply.take_if(|(outcome, _)| *outcome == CallOutcome::Unavailable);
            }
            Event::QuestionAsked(_) => {
                self.rounds += u32::from(self.reply.take().is_some());
                self.refused.clear();
            }
            Event::PlanRefused { reason } => {
                self.refused.extend(self.reply.take().map(|(_, answer)| (answer, reason.clone())));
            }
            Event::PlanProposed { plan } => {
                (self.proposal, self.awaits_consent, self.reply) = (Some(plan.clone()), true, None);
                self.refused.clear();
            }
            _ => {}
        }
    }
}

//! This module defines the properties of an event that depend only on its kind.

use super::event::Event;

impl Event {
    /// Returns the request for a merge whose repairs land unread.
    pub fn merge_requested(target: &str) -> Self {
        Self::MergeRequested { target: target.into(), review_repairs: None }
    }

    /// Returns the event's name in the log, such as `task_created`.
    pub fn name(&self) -> &'static str {
        self.into()
    }

    /// Returns whether an older version that does not know this event may still append to the log.
    pub fn is_optional(&self) -> bool {
        matches!(
            self,
            Self::TailCut { .. }
                | Self::LineLost {}
                | Self::LogRepaired { .. }
                | Self::FileRejected { .. }
                | Self::StopGuarded(_)
                | Self::MessageAccepted { .. }
                | Self::MessageRejected { .. }
                | Self::DeliveryAbandoned { .. }
                | Self::LinkAdded(_)
                | Self::AgentSteered { .. }
                | Self::BudgetWarned(_)
                | Self::UsageReported { .. }
                | Self::ReceiptRefuted {}
                | Self::NightEnded { .. }
                | Self::CommitFlagged { .. }
                | Self::MergeUndone { .. }
        )
    }

    /// Returns whether the event concerns the whole workspace, although it is logged for one task.
    pub fn is_workspace_wide(&self) -> bool {
        matches!(self, Self::AgentLimited(_))
            || matches!(self, Self::BudgetWarned(warning) if warning.period.is_some())
    }

    /// Returns whether the event leaves its task in review, done, failed or canceled.
    pub fn ends_task(&self) -> bool {
        matches!(
            self,
            Self::ReviewRequested { .. }
                | Self::TaskResolved { .. }
                | Self::TaskFailed(_)
                | Self::TaskCanceled { .. }
        )
    }

    /// Returns whether the event ends any claim on its task.
    pub fn ends_claim(&self) -> bool {
        self.ends_task()
            || matches!(
                self,
                Self::ClaimExpired { .. }
                    | Self::TaskReleased { .. }
                    | Self::MergeDeferred { .. }
                    | Self::RepairRequested { .. }
                    | Self::MergeFinished(_)
            )
    }
}

//! Files that show the log in TaskSmith's shapes, for scripts and for `ls`. Nothing reads them back.

mod task_files;
mod task_logs;

use std::path::Path;

use super::follower::Follower;
use crate::domain::error::{Attempt, Result};
use crate::domain::task::Status;
use crate::os::files;

pub const TASK_FILES: Follower =
    Follower { name: "task-files", follow: task_files::follow, forget: task_files::forget };
pub const TASK_LOGS: Follower =
    Follower { name: "task-logs", follow: task_logs::follow, forget: task_logs::forget };

fn status_word(status: Status) -> &'static str {
    match status {
        Status::Todo => "pending",
        Status::AwaitingApproval | Status::Review => "pending_approval",
        Status::InProgress => "active",
        Status::Done => "completed",
        Status::Failed => "failed",
        Status::Canceled => "cancelled",
    }
}

/// Only files that are ours: TaskSmith's own may lie beside them, waiting to be imported.
fn remove_ours(dir: &Path, is_ours: fn(&str) -> bool) -> Result<()> {
    let start = |file: &Path| {
        files::read_up_to(file, 100).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
    };
    let mut ours = files::entries(dir)
        .into_iter()
        .filter(|file| start(file).is_ok_and(|start| is_ours(&start)));
    ours.try_for_each(|file| files::remove_tree(&file).cannot("remove", &file))
}

//! Files that show the log in TaskSmith's shapes, for scripts and for `ls`. Nothing reads them back.

mod graph_files;
mod memory;
pub mod task_files;
mod task_logs;

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use super::follower::Follower;
use crate::domain::error::{Attempt, Result};
use crate::domain::task::Status;
use crate::os::disk::if_present;
use crate::os::files;

const HEADER: &str = "# A view of Nightsmith's log. Editing it changes nothing.\n";

pub const GRAPH_FILES: Follower =
    Follower { name: "graph-files", follow: graph_files::follow, forget: graph_files::forget };
pub const TASK_FILES: Follower =
    Follower { name: "task-files", follow: task_files::follow, forget: task_files::forget };
pub const TASK_LOGS: Follower =
    Follower { name: "task-logs", follow: task_logs::follow, forget: task_logs::forget };

pub const MEMORY: Follower =
    Follower { name: "memory", follow: memory::follow, forget: memory::forget };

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
    let mut ours = files::entries(dir).into_iter().filter(|file| starts_so(file, is_ours));
    ours.try_for_each(|file| files::remove_tree(&file).cannot("remove", &file))
}

fn starts_so(file: &Path, is_ours: fn(&str) -> bool) -> bool {
    files::read_up_to(file, 100).is_ok_and(|start| is_ours(&String::from_utf8_lossy(&start)))
}

/// Read-only, and never seen half written.
fn publish(path: &Path, content: &[u8]) -> Result<()> {
    let temporary = path.with_file_name(".unfinished");
    let create = || File::options().write(true).create_new(true).mode(0o444).open(&temporary);
    let file = create().or_else(|_| {
        path.parent().map(fs::create_dir_all).transpose()?;
        if_present(fs::remove_file(&temporary)).and_then(|_| create())
    });
    let written = file.and_then(|mut file| file.write_all(content));
    written.and_then(|()| fs::rename(&temporary, path)).cannot("write", path)
}

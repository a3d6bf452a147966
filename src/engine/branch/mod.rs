//! This module manages a task's branch in git.
//!
//! `base_commit` chooses where the branch starts, `worktrees` manages its checkouts, and
//! `remote_sync` shares it with other machines. `screening` and `task_secrets` keep secrets out of
//! its commits. `merge_watch` and `reverts` detect merges and reverts that were made by hand.
//! `project_settings` reads the settings that are committed in the branch's base, and
//! `commit_messages` chooses the message of each commit.

pub mod base_commit;
pub mod commit_messages;
pub mod merge_watch;
pub mod project_settings;
pub mod remote_sync;
pub mod reverts;
pub mod screening;
pub mod task_secrets;
pub mod upstream;
pub mod worktrees;

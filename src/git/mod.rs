//! This module works with git through its command line. Nothing here writes to the user's stash or
//! config, and only `target` writes to the user's checkout.
//!
//! - `command` runs one git command, `hooks` disables hooks for it, and `cache` keeps its answer.
//! - `repo` queries a repository and manages its refs. `tree` and `objects` read commits.
//! - `worktree` manages linked worktrees. `commit` turns their files into commits, with the help of
//!   `temp_index` and of `generated`, which recognizes the files that tools made.
//!   `new_submodules` keeps the submodules that agents add.
//! - `merge` merges commits. `target` moves the target branch, which `fast_forward` makes atomic.
//!   `signing` signs what is merged.
//! - `sandbox_repo` and `sanitize` keep sandboxed commands away from the user's repository.
//!   `private_repo` and `config` do so for commands on the host. `exclusions` lists what git ignores
//!   in either.
//! - `shared` exchanges work between machines through a remote, and `remote` publishes work.

mod cache;
mod command;
pub mod commit;
pub mod config;
pub mod exclusions;
mod fast_forward;
pub mod generated;
mod hooks;
pub mod merge;
mod new_submodules;
pub mod objects;
pub mod private_repo;
pub mod remote;
mod repo;
pub mod sandbox_repo;
pub mod sanitize;
pub mod shared;
pub mod signing;
pub mod target;
mod temp_index;
pub mod tree;
pub mod worktree;

use self::command::DURABLE;
pub use self::command::Git;
pub use self::repo::Repo;

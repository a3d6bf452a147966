//! Git, through its command line. Nothing here writes to the user's checkout, index, stash or config.

mod command;
pub mod commit;
pub mod products;
mod repo;
pub mod tree;
pub mod worktree;

pub use command::{DURABLE, Git};
pub use repo::Repo;

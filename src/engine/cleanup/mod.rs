//! This module finds and removes what finished tasks and dead runners have left behind.
//!
//! `leftovers` handles what no runner uses any more. `garbage` adds the transcripts and branches of
//! old tasks.

pub mod caches;
pub mod garbage;
pub mod leftovers;

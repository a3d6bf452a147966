//! This module holds the verbs that submit tasks, run them and merge them.
//!
//! Each file is named after its verb. `do_` and `demo` build on `submit`.

pub mod demo;
pub mod do_;
pub mod merge;
pub mod merge_preview;
pub mod pr;
pub mod run;
pub mod submit;

//! Who asks. A surface makes the caller; no request can describe its own.

use super::task::Source;

/// What a caller may do, and what a verb needs. Each level includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    Read,
    Write,
    /// A program of the user's, on this machine, such as an agent that Nightsmith runs.
    Local,
    /// The user, who alone may waive the gate.
    Person,
}

#[derive(Clone, Debug)]
pub struct Caller {
    pub actor: String,
    pub source: Source,
    pub rights: Access,
}

impl Caller {
    pub fn local(actor: impl Into<String>, source: Source) -> Self {
        Self { actor: actor.into(), source, rights: Access::Local }
    }
}

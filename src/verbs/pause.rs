//! `pause` and `unpause`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::flags::{self, Which};
use super::reply::{Reply, Unpaused};
use super::view::TaskView;
use super::{Context, Shape, Verb, any_of, shape};
use crate::domain::caller::Access;
use crate::domain::error::Result;
use crate::domain::input::Name;
use crate::rules::{agents, shelf};

#[derive(clap::Args, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Pause {
    #[command(flatten)]
    #[serde(flatten)]
    which: Which,
}

impl Verb for Pause {
    const ACCESS: Access = Access::Write;

    fn run(self, context: &mut Context) -> Result<Reply> {
        let task =
            context.change(&self.which, |decision, task| shelf::pause(decision, task, true))?;
        context.changed(&task)
    }
}

#[derive(clap::Args, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Unpause {
    #[command(flatten)]
    #[serde(flatten)]
    which: Which,
    /// End this agent's pause for a rate limit
    #[arg(long, value_name = "NAME")]
    agent: Option<Name>,
}

impl Verb for Unpause {
    const ACCESS: Access = Access::Write;
    const REPLY: Shape = |it| any_of(it, &[shape::<TaskView>, shape::<Unpaused>]);

    fn run(self, context: &mut Context) -> Result<Reply> {
        flags::either(
            "what to unpause",
            self.which.optional()?,
            self.agent.as_ref().map(|name| &*name.0),
        )?;
        if let Some(Name(agent)) = &self.agent {
            context.transact(|decision| agents::lift(decision, agent))?;
            return Ok(Reply::Unpaused(Unpaused { agent: agent.clone() }));
        }
        let task =
            context.change(&self.which, |decision, task| shelf::pause(decision, task, false))?;
        context.changed(&task)
    }
}

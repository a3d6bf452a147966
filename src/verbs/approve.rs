use schemars::JsonSchema;
use serde::Deserialize;

use super::flags::{self, Which};
use super::reply::Reply;
use super::{Context, Verb};
use crate::domain::error::Result;
use crate::rules::verdicts;

#[derive(clap::Args, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Approve {
    #[command(flatten)]
    #[serde(flatten)]
    which: Which,
    /// Why, for the receipt
    #[arg(long, short = 'm', value_name = "TEXT", allow_hyphen_values = true)]
    reason: Option<String>,
}

#[derive(clap::Args, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Reject {
    #[command(flatten)]
    decision: Approve,
}

impl Verb for Approve {
    fn run(self, context: &mut Context) -> Result<Reply> {
        let reason =
            flags::persons_reason(context, self.reason.as_deref().unwrap_or("approved in review"))?;
        let task = context.change(&self.which, |it, task| verdicts::approve(it, task, &reason))?;
        Ok(Reply::Finished(Box::new(context.view(&task)?)))
    }
}

impl Verb for Reject {
    fn run(self, context: &mut Context) -> Result<Reply> {
        let Approve { which, reason } = self.decision;
        let reason =
            flags::persons_reason(context, reason.as_deref().unwrap_or("rejected in review"))?;
        let task = context.change(&which, |it, task| verdicts::reject(it, task, &reason))?;
        context.changed(&task)
    }
}

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::reply::Reply;
use super::{Context, Verb};
use crate::domain::caller::Access;
use crate::domain::error::{ErrorKind, Result};
use crate::engine::{follower, presence, views};
use crate::store;
use crate::workspace;

#[derive(clap::Args, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Repair {
    /// Only list what would be lost
    #[arg(long)]
    dry_run: bool,
}

#[derive(Default, Serialize, JsonSchema)]
pub struct Repaired {
    #[serde(flatten)]
    pub repair: store::Repair,
    pub dry_run: bool,
}

impl Verb for Repair {
    fn run(self, context: &mut Context) -> Result<Reply> {
        if !context.workspace.dir.join(store::LOG_FILE).exists() {
            return context.workspace.read(|_| Ok(Reply::Repaired(Box::default())));
        }
        if !self.dry_run {
            context.require(Access::Person, "rewrite the log")?;
            presence::refuse_busy(&context.workspace)?;
        }
        let Context { workspace, caller, .. } = context;
        let repair = workspace.store.repair(&|| workspace::occasion(caller), self.dry_run);
        let repair = repair.map_err(|error| match error.kind {
            ErrorKind::DiskFull => error.hint("make room by hand for two more copies of the log"),
            _ => error,
        })?;
        if !self.dry_run {
            if repair.damage.is_some() {
                follower::carry_over(workspace)?;
            }
            workspace.rebuild(caller)?;
            views::rebuild(workspace)?;
        }
        Ok(Reply::Repaired(Box::new(Repaired { repair, dry_run: self.dry_run })))
    }
}

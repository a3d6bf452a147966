use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::reply::Reply;
use super::{Context, Shape, Verb, shape};
use crate::domain::caller::Access;
use crate::domain::error::Result;
use crate::engine::library::{DIRECTIVES, Library, MEMORY_FILE};
use crate::engine::project;
use crate::workspace::locate;

#[derive(clap::Args, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Directives {}

#[derive(Serialize, JsonSchema)]
pub struct Directive {
    /// Such as `SOUL.md`.
    pub name: &'static str,
    pub path: PathBuf,
    pub text: String,
}

impl Verb for Directives {
    const ACCESS: Access = Access::Read;
    const REPLY: Shape = shape::<Vec<Directive>>;

    fn run(self, context: &mut Context) -> Result<Reply> {
        let here = project::incidental(&locate::current_dir()?, &context.workspace.config()?)?;
        let library =
            Library::new(&context.workspace.dir, here.as_ref().map(|found| &found.project));
        let mut all = Vec::new();
        for name in DIRECTIVES.map(|(_, file)| file).into_iter().chain([MEMORY_FILE]) {
            all.extend(library.directive(name)?.map(|(path, text)| Directive { name, path, text }));
        }
        Ok(Reply::Directives(all))
    }
}

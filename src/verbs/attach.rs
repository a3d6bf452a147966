use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;

use super::flags::{self, Which};
use super::reply::Reply;
use super::{Context, Verb};
use crate::domain::error::{Attempt, Error, ErrorKind, Result};
use crate::domain::event::Event;
use crate::domain::limits;
use crate::os::files;

#[derive(clap::Args, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Attach {
    #[command(flatten)]
    #[serde(flatten)]
    which: Which,
    /// The file to keep a copy of
    #[arg(value_name = "FILE")]
    #[serde(skip)]
    word: Option<String>,
    /// The file, as a flag
    #[arg(short, long)]
    file: Option<String>,
}

impl Verb for Attach {
    fn run(mut self, context: &mut Context) -> Result<Reply> {
        let file = flags::either("the file", self.which.take_following(self.word), self.file)?;
        let file = file.ok_or_else(|| Error::invalid("no file is named"))?;
        let path = Path::new(&file);
        let bytes = files::read_up_to(path, limits::ATTACHMENT_BYTES).cannot("read", path);
        let bytes = bytes.map_err(|error| error.of_kind(ErrorKind::Invalid))?;
        if bytes.len() > limits::ATTACHMENT_BYTES {
            return Err(Error::invalid(format!(
                "{file} is over {} MiB",
                limits::ATTACHMENT_BYTES >> 20
            )));
        }
        // No blob is written for a task that is not there.
        context.workspace.find(self.which.name()?)?;
        let blob = context.workspace.store.put_blob(&context.caller.actor, bytes)?;
        let attached = Event::FileAttached {
            name: path.file_name().unwrap_or_default().display().to_string(),
            content: blob,
        };
        let task =
            context.change(&self.which, |it, task| Ok(it.emit(&task.id, attached.clone())))?;
        context.changed(&task)
    }
}

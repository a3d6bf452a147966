//! `mcp` and `serve`, which are no verbs but offer the verbs to others.

use std::path::PathBuf;
use std::process;

use clap::{ArgMatches, Args, Command, FromArgMatches};

use super::console::Console;
use super::{Globals, conversation, default_actor};
use crate::domain::caller::{Access, Caller};
use crate::domain::error::{Error, ErrorKind, Result};
use crate::domain::input::{Name, Word};
use crate::domain::task::Source;
use crate::domain::tool_set::ToolSet;
use crate::engine::notice::Notice;
use crate::formats::rest_api::{self, Port, RestApi};
use crate::mcp::{self, Visit};
use crate::server::Server;
use crate::workspace::{config, locate};

pub const MCP: &str = "mcp";
pub const SERVE: &str = "serve";

#[derive(Args)]
struct Mcp {
    /// core, tasksmith, tasks, read-only or all [default: core]
    #[arg(long, value_name = "SET")]
    tools: Option<Word<ToolSet>>,
}

#[derive(Args)]
struct Serve {
    /// 0 takes any that is free [default: the config's, else 8420]
    #[arg(long, value_name = "N")]
    port: Option<Port>,
    /// The address to listen on; any but a loopback one needs a token [default: the config's, else 127.0.0.1]
    #[arg(long, value_name = "ADDRESS")]
    host: Option<Name>,
}

pub fn commands() -> [Command; 2] {
    [
        Mcp::augment_args(Command::new(MCP)).about("Serve MCP on standard input and output"),
        Serve::augment_args(Command::new(SERVE))
            .about("Serve REST and MCP over HTTP, with no engine"),
    ]
}

pub fn mcp(flags: &ArgMatches, globals: Globals) -> Result<()> {
    let Mcp { tools } = Mcp::from_arg_matches(flags).unwrap_or_else(|error| error.exit());
    let is_named = globals.actor.is_some() || conversation().is_some();
    let Name(name) = globals.actor.map_or_else(default_actor, Ok)?;
    // A holder is known by its name, which two clients must not share by chance.
    let actor = if is_named { name } else { format!("{name}/{}", process::id()) };
    let caller = Caller { actor, source: Source::Mcp, rights: Access::Write };
    let visit = Visit { caller, tools: tools.map(|word| word.0).unwrap_or_default() };
    mcp::serve_stdio(locate::workspace(globals.dir.as_deref())?, visit)
}

pub fn serve(flags: &ArgMatches, globals: &Globals, console: &Console) -> Result<()> {
    let Serve { port, host } = Serve::from_arg_matches(flags).unwrap_or_else(|error| error.exit());
    let dir = locate::workspace(globals.dir.as_deref())?;
    let mut api = rest_api::read(&config::load(&dir)?)?;
    (api.port, api.host) = (port.or(api.port), host.or(api.host.take()));
    let server = bind(dir, &api, console)?;
    if globals.json {
        console.write(
            format!("{}\n", serde_json::json!({ "url": format!("http://{}", server.address) }))
                .as_bytes(),
        );
    }
    server.run();
    Ok(())
}

/// Where the config asks for it.
pub fn serve_beside_engine(dir: PathBuf, console: &Console) -> Result<()> {
    let config = config::load(&dir)?;
    if !rest_api::is_enabled(&config)? {
        return Ok(());
    }
    match bind(dir, &rest_api::read(&config)?, console) {
        Ok(server) => server.run_aside(),
        // Several engines may share a workspace, and only the first gets its port.
        Err(Error { kind: ErrorKind::Refused, message, .. }) => {
            console.notice(&Notice::Warning(format!("{message}; this engine serves no HTTP")));
        }
        Err(error) => return Err(error),
    }
    Ok(())
}

fn bind(dir: PathBuf, api: &RestApi, console: &Console) -> Result<Server> {
    let server = Server::bind(dir, api)?;
    let who = if server.has_tokens { "to those with a token" } else { "to anyone on this machine" };
    console.notice(&Notice::Note(format!("serving http://{} {who}", server.address)));
    Ok(server)
}

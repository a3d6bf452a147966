//! This module implements `mcp`, `serve` and `web`. These commands are not in the table of verbs,
//! because they serve the verbs to other programs.

use std::path::PathBuf;
use std::process;

use clap::{ArgMatches, Args, Command, FromArgMatches};

use super::console::Console;
use super::{Globals, connections, conversation, default_actor, user};
use crate::domain::caller::{Access, Caller};
use crate::domain::error::{Error, ErrorKind, Result};
use crate::domain::input::{Count, Name, Word};
use crate::domain::task::Source;
use crate::domain::tool_set::ToolSet;
use crate::engine::notice::Notice;
use crate::formats::rest_api::{self, Port, RestApi};
use crate::mcp::{self, McpSession};
use crate::os::host;
use crate::server::HttpServer;
use crate::workspace::{config, locate};

pub const MCP: &str = "mcp";
pub const SERVE: &str = "serve";
pub const WEB: &str = "web";

#[derive(Args)]
struct Mcp {
    /// The set of tools to offer: core, tasksmith, tasks, read-only or all [default: core]
    #[arg(long, value_name = "SET")]
    tools: Option<Word<ToolSet>>,
}

#[derive(Args)]
struct Serve {
    /// The port to listen on; 0 picks a free one [default: from the config, else 8420]
    #[arg(long, value_name = "N")]
    port: Option<Port>,
    /// The address to listen on [default: from the config, else 127.0.0.1]
    #[arg(long, value_name = "ADDRESS")]
    host: Option<Name>,
}

#[derive(Args)]
struct Web {
    /// The port to listen on [default: from the config, else 8420; a free one if that is taken or
    /// is the engine's]
    #[arg(long, value_name = "N")]
    port: Option<Port>,
    /// The address to listen on; 0.0.0.0 admits other devices, with no encryption [default:
    /// 127.0.0.1]
    #[arg(long, value_name = "ADDRESS")]
    host: Option<Name>,
}

/// Returns the clap definitions of `web`, `mcp` and `serve`.
pub fn commands() -> [Command; 3] {
    [
        Web::augment_args(Command::new(WEB))
            .about("Serve the web page, and print a link that signs you in"),
        Mcp::augment_args(Command::new(MCP)).about("Serve MCP on standard input and output"),
        Serve::augment_args(Command::new(SERVE))
            .about("Serve REST and MCP over HTTP, with no engine"),
    ]
}

/// Serves MCP on standard input and output until the client disconnects.
pub fn mcp(flags: &ArgMatches, globals: Globals) -> Result<()> {
    let Mcp { tools } = Mcp::from_arg_matches(flags).unwrap_or_else(|error| error.exit());
    let has_own_name = globals.actor.is_some() || conversation().is_some();
    let Name(name) = globals.actor.map_or_else(default_actor, Ok)?;
    // A claim's holder is identified by name, so add the process id to keep two clients from
    // sharing a default name.
    let actor = if has_own_name { name } else { format!("{name}/{}", process::id()) };
    let caller = Caller { actor, source: Source::Mcp, rights: Access::Write };
    let session = McpSession { caller, tools: tools.map(|word| word.0).unwrap_or_default() };
    mcp::serve_stdio(locate::workspace(globals.dir.as_deref())?, session)
}

/// Serves REST and MCP over HTTP, and runs the connections, until Ctrl-C.
pub fn serve(flags: &ArgMatches, globals: &Globals, console: &Console) -> Result<()> {
    let Serve { port, host } = Serve::from_arg_matches(flags).unwrap_or_else(|error| error.exit());
    let dir = locate::workspace(globals.dir.as_deref())?;
    let mut api = rest_api::read(&config::load(&dir)?)?;
    (api.port, api.host) = (port.or(api.port), host.or(api.host.take()));
    let server = bind(dir.clone(), &api, console)?;
    // `true` also starts the listeners that accept tasks from GitHub, Slack and Discord.
    let _connections = connections::start(&dir, true);
    if globals.json {
        console.write(
            format!("{}\n", serde_json::json!({ "url": format!("http://{}", server.address) }))
                .as_bytes(),
        );
    }
    server.run();
    Ok(())
}

/// Serves the web page until Ctrl-C, and prints a link that contains the key for signing in.
pub fn web(flags: &ArgMatches, globals: Globals, console: &Console) -> Result<()> {
    let Web { port, host } = Web::from_arg_matches(flags).unwrap_or_else(|error| error.exit());
    let (dir, user) = (locate::workspace(globals.dir.as_deref())?, user(globals.actor)?);
    let config = config::load(&dir)?;
    let (mut api, any_port) = (rest_api::read(&config)?, Some(Count(0)));
    api.host = host;
    // If the config enables the REST server, its port is left free for the engine.
    api.port = port.or(if rest_api::is_enabled(&config) { any_port } else { api.port });
    let server = match HttpServer::bind(dir.clone(), &api, Some(user.clone())) {
        Err(error) if error.kind == ErrorKind::Refused && port.is_none() => {
            api.port = any_port;
            HttpServer::bind(dir.clone(), &api, Some(user))
        }
        other => other,
    }?;
    let (address, key) = (server.address, server.key.as_deref().unwrap_or_default());
    let authority = if address.ip().is_unspecified() {
        format!("{}:{}", host::name(), address.port())
    } else {
        address.to_string()
    };
    let link = format!("http://{authority}/#key={key}");
    console.notice(&Notice::Note("whoever opens this link acts as you, until Ctrl-C".into()));
    let output = if globals.json { serde_json::json!({ "url": link }).to_string() } else { link };
    console.write(format!("{output}\n").as_bytes());
    connections::with_withdrawals(Some(&dir), || server.run());
    Ok(())
}

/// Starts the HTTP server on a background thread, if the config enables it.
pub fn serve_beside_engine(dir: PathBuf, console: &Console) -> Result<()> {
    let config = config::load(&dir)?;
    if !rest_api::is_enabled(&config) {
        return Ok(());
    }
    match bind(dir, &rest_api::read(&config)?, console) {
        Ok(server) => server.run_in_background(),
        // Several engines may share a workspace, and only the first of them gets the port.
        Err(Error { kind: ErrorKind::Refused, message, .. }) => {
            console.notice(&Notice::Warning(format!("{message}; this engine serves no HTTP")));
        }
        Err(error) => return Err(error),
    }
    Ok(())
}

/// Binds the HTTP server, and prints its address and who may use it.
fn bind(dir: PathBuf, api: &RestApi, console: &Console) -> Result<HttpServer> {
    let server = HttpServer::bind(dir, api, None)?;
    let who = if api.allows_anonymous() {
        "to anyone on this machine, for submitting, reading and canceling"
    } else if api.needs_workspace_token() {
        "to callers with the token that `nightsmith token` prints"
    } else {
        "to callers with a token"
    };
    console.notice(&Notice::Note(format!("serving http://{} {who}", server.address)));
    Ok(server)
}

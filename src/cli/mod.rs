//! Arguments in, text out.

mod card;
mod console;
mod render;
mod story;
mod style;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Arg, ArgMatches, Args, Command, FromArgMatches};

use self::console::Console;
use crate::domain::caller::Caller;
use crate::domain::error::{Error, Result};
use crate::domain::input::Name;
use crate::domain::task::Source;
use crate::engine::spawn;
use crate::os::host;
use crate::sandbox::warden;
use crate::verbs::reply::Reply;
use crate::verbs::{Context, Request, TABLE};
use crate::workspace::{Workspace, locate};

const CALL: &str = "call";
const EXAMPLES: &str = "Start here:
  nightsmith demo
  nightsmith do \"Fix the JWT refresh race\" --validate \"npm test\"";

#[derive(Args)]
#[command(next_help_heading = "Global options")]
struct Globals {
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
    /// The workspace [default: the nearest .nightsmith, else the one in your home]
    #[arg(long, global = true)]
    dir: Option<PathBuf>,
    /// Who acts, for the log [default: user@host]
    #[arg(long = "as", global = true, value_name = "NAME")]
    actor: Option<Name>,
}

pub fn main(args: &[OsString]) -> ExitCode {
    let own = match args {
        [_, verb, args @ ..] if verb == spawn::VERB => spawn::main(args),
        [_, verb, args @ ..] if verb == warden::VERB => {
            warden::main(args).map_err(|cause| Error::failed(cause.to_string()))
        }
        _ => return answer(&command().get_matches_from(args)),
    };
    own.map_or_else(|error| Console::new(false, None, false).fail(&error), |()| ExitCode::SUCCESS)
}

fn command() -> Command {
    // Only the chosen verb's flags are built, which is most of the time that starting up takes.
    let verbs =
        TABLE.iter().map(|verb| Command::new(verb.name).about(verb.about).defer(verb.add_flags));
    let call = Command::new(CALL)
        .about("Run a verb with its flags given as a JSON object")
        .hide(true)
        .arg(Arg::new("verb").required(true).value_parser(TABLE.each_ref().map(|verb| verb.name)))
        .arg(Arg::new("request").default_value("{}"));
    Globals::augment_args(Command::new("nightsmith"))
        .version(env!("CARGO_PKG_VERSION"))
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .after_help(EXAMPLES)
        .subcommand_required(true)
        .arg_required_else_help(true)
        .subcommand_value_name("VERB")
        .subcommand_help_heading("Verbs")
        .subcommands(verbs.chain([call]))
}

fn answer(matches: &ArgMatches) -> ExitCode {
    let globals = Globals::from_arg_matches(matches).unwrap_or_else(|error| error.exit());
    let (name, flags) = matches.subcommand().expect("clap requires one");
    let word = |id| flags.get_one::<String>(id).map_or("", String::as_str);
    let (verb, request) = match name {
        CALL => (word("verb"), Request::Json(word("request"))),
        _ => (name, Request::Flags(flags)),
    };
    let console = Console::new(globals.json || name == CALL, globals.dir.as_deref(), verb == "run");
    match call(verb, &request, globals, &console) {
        Ok(reply) => console.finish(&reply),
        Err(error) => console.fail(&error),
    }
}

fn call(verb: &str, request: &Request, globals: Globals, console: &Console) -> Result<Reply> {
    let entry = TABLE.iter().find(|entry| entry.name == verb).expect("clap knows only these");
    let workspace = Workspace::open(locate::workspace(globals.dir.as_deref())?);
    let caller = Caller::local(globals.actor.map_or_else(default_actor, Ok)?.0, Source::Cli);
    entry.call(
        request,
        &mut Context { workspace, caller, notices: &|notice| console.notice(&notice) },
    )
}

fn default_actor() -> Result<Name> {
    let actor = host::variable("NIGHTSMITH_ACTOR").unwrap_or_else(|| {
        let conversation =
            ["CLAUDE_CODE_SESSION_ID", "CODEX_THREAD_ID"].into_iter().find_map(host::variable);
        let conversation = conversation.map(|id| format!("/{id}")).unwrap_or_default();
        format!("{}@{}{conversation}", host::user(), host::name())
    });
    actor.parse().map_err(|cause| Error::invalid(cause).about("NIGHTSMITH_ACTOR"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_two_flags_of_a_verb_clash() {
        super::command().debug_assert();
    }
}

//! The command line parses arguments, calls a verb, and prints the verb's output.
//!
//! `console` prints, and `help` lists the verbs. `servers` and `connections` have the verbs that
//! exist only here, such as `web` and `plugin`.

mod connections;
mod console;
mod help;
mod servers;
#[cfg(test)]
mod tests;

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::mem::ManuallyDrop;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Arg, ArgMatches, Args, Command, FromArgMatches};
use clap_complete::Shell;

use self::console::Console;
use crate::agent;
use crate::api::call::{AnyOutput, VerbArguments};
use crate::api::client::Client;
use crate::api::table::{self, VerbEntry};
use crate::domain::caller::{Access, Caller};
use crate::domain::error::{Error, OrLog, Result};
use crate::domain::input::Name;
use crate::domain::task::Source;
use crate::engine::manual::manual_claim;
use crate::engine::notice::{Notice, Notices};
use crate::engine::run::{entry, spawn};
use crate::os::host;
use crate::sandbox::{environment, step, supervisor};
use crate::tui::{self, BoardFilter};
use crate::verbs::Context;
use crate::verbs::outputs::NoOutput;
use crate::workspace::secrets::Secrets;
use crate::workspace::{Workspace, diagnostics, locate};

const CALL: &str = "call";
const COMPLETIONS: &str = "completions";
const MAN: &str = "man";
/// `nightsmith tasks VERB` is the same as `nightsmith VERB --json`.
const TASKS: &str = "tasks";

#[derive(Args)]
#[command(next_help_heading = "Global options")]
struct Globals {
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
    /// The workspace [default: the nearest .nightsmith, else the one in your home]
    #[arg(long, global = true)]
    dir: Option<PathBuf>,
    /// The name under which the log records your actions [default: user@host]
    #[arg(long = "as", global = true, value_name = "NAME")]
    actor: Option<Name>,
}

/// Runs the program with `args`, of which the first is the program's own name.
pub fn main(args: &[OsString]) -> ExitCode {
    let result = match args {
        [_, verb, flag] if verb == "help" && flag == "--all" => {
            help::with_full_help(command(None)).print_help().or_log("print the help");
            Ok(())
        }
        [_, verb, args @ ..] if verb == spawn::VERB => entry::main(args),
        [_, verb, args @ ..] if verb == supervisor::VERB => {
            supervisor::main(args).map_err(|cause| Error::failed(cause.to_string()))
        }
        _ => {
            let matches = command(args.get(1)).try_get_matches_from(args);
            return matches.map_or_else(
                |error| Console::new(false, None, false).print_usage_error(&error),
                |it| dispatch(&it),
            );
        }
    };
    result.map_or_else(
        |error| Console::new(false, None, false).print_error(&error),
        |()| ExitCode::SUCCESS,
    )
}

/// Builds the parser. Building flags takes most of the start-up time, so if the first argument is
/// a verb, the parser knows only that verb.
fn command(first_arg: Option<&OsString>) -> Command {
    let top = Globals::augment_args(Command::new("nightsmith")).subcommand_required(true);
    if let Some(verb) = table::all().find(|verb| first_arg.is_some_and(|arg| arg == verb.name)) {
        return top.subcommand(subcommand(verb));
    }
    let tasks = Command::new(TASKS)
        .about("Run a verb with --json")
        .subcommand_required(true)
        .subcommand_value_name("VERB");
    let call = Command::new(CALL)
        .about("Run a verb with its flags given as a JSON object")
        .arg(
            Arg::new("verb")
                .required(true)
                .value_parser(table::all().map(|verb| verb.name).collect::<Vec<_>>()),
        )
        .arg(Arg::new("request").default_value("{}"));
    let completions = Command::new(COMPLETIONS)
        .about("Print completions for a shell")
        .arg(Arg::new("shell").required(true).value_parser(clap::value_parser!(Shell)));
    let man =
        Command::new(MAN).about("Print the man page, for `man -l -` or a folder of man pages");
    let verbs = || table::all().map(subcommand);
    let ([web, mcp, serve], [notify, plugin]) = (servers::commands(), connections::commands());
    help::with_short_help(top).subcommands(verbs().chain([
        web,
        mcp,
        serve,
        notify,
        plugin,
        tasks.subcommands(verbs()),
        call,
        completions,
        man,
    ]))
}

fn subcommand(verb: &VerbEntry) -> Command {
    Command::new(verb.name).about(verb.about).defer(verb.add_flags)
}

/// Runs the verb that `matches` names, and prints its output.
fn dispatch(matches: &ArgMatches) -> ExitCode {
    let globals = Globals::from_arg_matches(matches).unwrap_or_else(|error| error.exit());
    let (first, rest) = matches.subcommand().expect("clap requires one");
    diagnostics::to_stderr(|| {
        let dir = locate::workspace(globals.dir.as_deref());
        Secrets::of(
            dir.map_or_else(|_| environment::process_secrets(), |dir| environment::secrets(&dir)),
        )
    });
    if let Some(text) = static_output(first, rest) {
        Console::new(false, None, false).write(&text);
        return ExitCode::SUCCESS;
    }
    if [servers::MCP, servers::SERVE, servers::WEB].contains(&first) {
        let console = Console::new(globals.json, globals.dir.as_deref(), false);
        let served = match first {
            servers::MCP => servers::mcp(rest, globals),
            servers::WEB => servers::web(rest, globals, &console),
            _ => servers::serve(rest, &globals, &console),
        };
        return served.map_or_else(|error| console.print_error(&error), |()| ExitCode::SUCCESS);
    }
    if [connections::NOTIFY, connections::PLUGIN].contains(&first) {
        let console = Console::new(globals.json, globals.dir.as_deref(), false);
        let command =
            if first == connections::NOTIFY { connections::notify } else { connections::plugin };
        let notices = |notice: Notice| console.notice(&notice);
        let code = context(globals, &notices)
            .and_then(|mut context| command(rest, &mut context, &console));
        return code.unwrap_or_else(|error| console.print_error(&error));
    }
    let (name, flags) = rest.subcommand().unwrap_or((first, rest));
    let word = |id| flags.get_one::<String>(id).map_or("", String::as_str);
    let verb = if name == CALL { word("verb") } else { name };
    let console = Console::new(
        globals.json || first != verb || verb == "export" && !flags.contains_id("markdown"),
        globals.dir.as_deref(),
        matches!(verb, "run" | "merge"),
    );
    // Only the verbs that do work send notifications. The others leave that to an engine, so that
    // they stay quick.
    let delivers = matches!(verb, "run" | "do" | "merge" | "plan" | "pr");
    let is_live_board = first == "board" && !globals.json && wants_live_board(flags);
    let is_live_review = first == "review" && !globals.json && has_screen();
    let given_dir = globals.dir.clone();
    let dir_if =
        |is_needed: bool| is_needed.then(|| locate::workspace(given_dir.as_deref()).ok())?;
    let followers = dir_if(delivers).and_then(|dir| connections::start(&dir, verb == "run"));
    let is_interactive = is_live_board || is_live_review || verb == "open";
    let reply = connections::with_withdrawals(dir_if(is_interactive).as_deref(), || {
        if name == CALL {
            let json = serde_json::from_str(word("request"))
                .map_err(|cause| Error::invalid(format!("bad request: {cause}")));
            call(verb, &VerbArguments::Json(&json?), globals, &console)
        } else if is_live_board {
            live_board(flags, globals)
        } else if is_live_review {
            live_review(flags, globals, &console)
        } else {
            call(verb, &VerbArguments::Flags(flags), globals, &console)
        }
    });
    let code = match reply {
        Ok(reply) => console.print_output(&*reply),
        // Claude Code reads exit code 2 from its Stop hook as an order to go on.
        Err(error) if verb == "guard" => console.allow_stop_after_error(&error),
        Err(error) => console.print_error(&error),
    };
    followers.inspect(|followers| connections::finish(followers, &console));
    code
}

/// Returns the output of `man` or `completions`, which need no workspace.
fn static_output(name: &str, flags: &ArgMatches) -> Option<Vec<u8>> {
    match name {
        MAN => Some(include_bytes!("../../docs/nightsmith.1").into()),
        COMPLETIONS => {
            let (shell, mut script) = (flags.get_one::<Shell>("shell")?, Vec::new());
            clap_complete::generate(*shell, &mut command(None), "nightsmith", &mut script);
            Some(script)
        }
        _ => None,
    }
}

fn call(
    verb: &str,
    request: &VerbArguments,
    globals: Globals,
    console: &Console,
) -> Result<Box<dyn AnyOutput>> {
    let notices = |notice: Notice| console.notice(&notice);
    let owns_stdin = matches!(request, VerbArguments::Flags(_));
    // The context is never freed, since the process ends as soon as it has printed the output.
    let mut context = ManuallyDrop::new(Context { owns_stdin, ..context(globals, &notices)? });
    if verb == "run" {
        servers::serve_beside_engine(context.workspace.dir.clone(), console)?;
    }
    let (verb, start) = (table::named(verb), context.workspace.now());
    let output = verb.call(request, &mut context);
    // Even a verb that fails may have changed a task, as `done` does when the work does not pass.
    if verb.access != Access::Read {
        connections::withdraw_changed(&mut context.workspace, start);
    }
    output
}

fn context(globals: Globals, notices: Notices) -> Result<Context> {
    let own_claim = || {
        Some((
            host::variable(manual_claim::TASK_VARIABLE)?.parse().ok()?,
            host::variable(manual_claim::TOKEN_VARIABLE)?.parse().ok()?,
        ))
    };
    Ok(Context {
        workspace: Workspace::open(locate::workspace(globals.dir.as_deref())?),
        caller: user(globals.actor)?,
        notices,
        own_claims: Vec::from_iter(own_claim()),
        owns_stdin: true,
        folder: None,
    })
}

/// Returns the caller. A command that an agent runs has fewer rights than one that a person types.
fn user(actor: Option<Name>) -> Result<Caller> {
    let is_agent = host::variable(step::MARK_VARIABLE).or_else(conversation).is_some();
    let rights = if is_agent { Access::Local } else { Access::Person };
    Ok(Caller { actor: actor.map_or_else(default_actor, Ok)?.0, source: Source::Cli, rights })
}

/// Returns true if `board` runs on a terminal, with no flag that asks for a single printout.
fn wants_live_board(flags: &ArgMatches) -> bool {
    has_screen() && !["at", "limit"].iter().any(|it| flags.contains_id(it))
}

fn has_screen() -> bool {
    let is_dumb = host::variable("TERM").is_some_and(|term| term == "dumb");
    io::stdin().is_terminal() && io::stdout().is_terminal() && !is_dumb
}

/// Walks through the tasks that `review` lists, and then prints what became of each.
fn live_review(
    flags: &ArgMatches,
    globals: Globals,
    console: &Console,
) -> Result<Box<dyn AnyOutput>> {
    let client = Client {
        dir: locate::workspace(globals.dir.as_deref())?,
        caller: user(globals.actor.clone())?,
        folder: None,
    };
    let mut queue = call("review", &VerbArguments::Flags(flags), globals, console)?;
    let ids: Vec<_> = queue.tasks_mut().iter().map(|task| task.id.clone()).collect();
    if ids.is_empty() {
        return Ok(queue);
    }
    tui::review(&client, ids)?.iter().for_each(|line| console.notice(&Notice::Output(line)));
    Ok(Box::new(NoOutput))
}

fn live_board(flags: &ArgMatches, globals: Globals) -> Result<Box<dyn AnyOutput>> {
    let word = |id| flags.get_one::<String>(id).cloned();
    let filter = BoardFilter {
        project: word("project"),
        any_project: flags.get_flag("any_project"),
        text: word("text"),
    };
    let client = Client {
        dir: locate::workspace(globals.dir.as_deref())?,
        caller: user(globals.actor)?,
        folder: None,
    };
    tui::run(&client, filter).map(|()| Box::new(NoOutput) as _)
}

/// Returns the conversation id of the agent that started this process, if an agent did.
fn conversation() -> Option<String> {
    agent::BUILT_IN.iter().find_map(|it| host::variable(it.capabilities().conversation_variable?))
}

fn default_actor() -> Result<Name> {
    let actor = host::variable("NIGHTSMITH_ACTOR").unwrap_or_else(|| {
        let conversation = conversation().map(|id| format!("/{id}")).unwrap_or_default();
        format!("{}@{}{conversation}", host::user(), host::name())
    });
    actor.parse().map_err(|cause| Error::invalid(cause).about("NIGHTSMITH_ACTOR"))
}

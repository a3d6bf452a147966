//! This module implements `notify` and `plugin`, and runs the connections alongside the commands
//! that can finish a task.
//!
//! The two commands are not in the table of verbs, because connections call and render verbs
//! themselves, and so belong to a layer above them.

use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use clap::{ArgMatches, Args, Command, FromArgMatches, Subcommand};
use serde_json::json;

use super::console::Console;
use crate::connections::plugins::{self, PluginOutput, scaffold};
use crate::connections::pulls::{Duty, PullThread};
use crate::connections::{self, FollowerPool, discord_bot, hook};
use crate::domain::error::{Error, OrLog, Result};
use crate::domain::time::Time;
use crate::engine::follow::failure;
use crate::engine::notice::Notice;
use crate::formats::connections::ConnectionEntry;
use crate::os::host;
use crate::projections::state::State;
use crate::render::style::Tone;
use crate::render::{self, card};
use crate::rules::pulls;
use crate::server::hooks;
use crate::verbs::Context;
use crate::verbs::views::pull::withdrawal_warnings;
use crate::workspace::{Workspace, locate};

pub const NOTIFY: &str = "notify";
pub const PLUGIN: &str = "plugin";
/// How long the process waits for deliveries before it says why it has not exited.
const SILENT_WAIT: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(2);

#[derive(Args)]
struct Notify {
    /// Send each notifier a message, and test each other connection; exit 1 if one fails
    #[arg(long)]
    test: bool,
    /// Skip the event that a connection keeps failing to deliver
    #[arg(long, conflicts_with = "test")]
    skip: bool,
    /// Deliver this line of the log to a connection again, such as one that was skipped
    #[arg(long, value_name = "SEQ", conflicts_with_all = ["test", "skip"])]
    resend: Option<u64>,
    /// The connections to act on [default: all]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
}

#[derive(Subcommand)]
enum Plugin {
    /// List the plugins that are bundled, installed or enabled
    List,
    /// Run a plugin's command; any other NAME runs nightsmith-plugin-NAME
    #[command(subcommand, subcommand_value_name = "NAME")]
    Run(plugins::PluginCommand),
    /// Write a new plugin and its test, in a new folder in the current directory
    Create { name: String },
}

/// Returns the clap definitions of `notify` and `plugin`.
pub fn commands() -> [Command; 2] {
    [
        Notify::augment_args(Command::new(NOTIFY))
            .about("List the connections, or test each with --test"),
        Plugin::augment_subcommands(Command::new(PLUGIN))
            .subcommand_required(true)
            .about("List, run or create plugins"),
    ]
}

/// Runs `nightsmith notify`.
pub fn notify(flags: &ArgMatches, context: &mut Context, console: &Console) -> Result<ExitCode> {
    let Notify { test, skip, resend, names } =
        Notify::from_arg_matches(flags).unwrap_or_else(|error| error.exit());
    let mut entries = connections::entries(&context.workspace)?;
    if let Some(name) =
        names.iter().find(|name| !entries.iter().any(|entry| entry.matches_notify_target(name)))
    {
        return Err(Error::not_found(format!("no connection {name:?} is enabled"))
            .hint("`nightsmith notify` lists them"));
    }
    entries.retain(|entry| {
        names.is_empty() || names.iter().any(|name| entry.matches_notify_target(name))
    });
    if skip || resend.is_some() {
        entries.retain(|entry| matches!(&*names, [name] if entry.is_named(name)));
        let entry = entries.first().ok_or_else(|| {
            Error::invalid(
                "--skip and --resend need one connection's name, as `nightsmith notify` lists it",
            )
        })?;
        return resend_or_skip(entry, resend, context, console);
    }
    if !test {
        let statuses = failure::connection_statuses(&context.workspace.dir);
        let error = |entry: &ConnectionEntry| {
            connections::current_error(&context.workspace, entry, &statuses)
        };
        let each = entries
            .iter()
            .map(|it| json!({ "name": it.name, "provider": it.provider, "error": error(it) }));
        let all = each.collect();
        return Ok(console.show(&all, |page| render::facts(page, &all)));
    }
    refuse_agent()?;
    if entries.is_empty() {
        return Err(Error::refused("no connection is enabled")
            .hint("add one under `communication.outbound` in the config"));
    }
    Ok(test_all(&context.workspace.dir, &entries, console))
}

/// Delivers the line `resend` to a connection again. Without `resend`, skips the event that the
/// connection is stuck on.
fn resend_or_skip(
    entry: &ConnectionEntry,
    resend: Option<u64>,
    context: &mut Context,
    console: &Console,
) -> Result<ExitCode> {
    let follower =
        refuse_agent().and_then(|()| connections::follower(&context.workspace, entry))?;
    let (done, line) = match resend {
        Some(line) => follower.resend(&mut context.workspace, line).map(|()| ("was sent", line))?,
        None => ("skipped", follower.skip(&mut context.workspace, &context.caller)?),
    };
    let message = format!("{} {done} line {line} of the log", entry.name);
    Ok(console.show(&json!({ "name": entry.name, "seq": line }), |page| page.plain(message)))
}

/// Tests all `entries` in parallel and prints the results. The exit code is 1 if a test fails.
fn test_all(dir: &Path, entries: &[ConnectionEntry], console: &Console) -> ExitCode {
    let results: Vec<_> = thread::scope(|scope| {
        let each = entries.iter().map(|entry| {
            scope.spawn(|| connections::test(&mut Workspace::open(dir.into()), entry))
        });
        each.collect::<Vec<_>>().into_iter().filter_map(|result| result.join().ok()).collect()
    });
    console.show(&results, |page| {
        let outcome = |ok| if ok { Tone::Good.of("ok") } else { Tone::Bad.of("failed") };
        page.table(
            "",
            results
                .iter()
                .map(|it| vec![outcome(it.ok), (&it.name).into(), (&it.detail).into()])
                .collect(),
        );
    });
    u8::from(results.iter().any(|result| !result.ok)).into()
}

/// Runs `nightsmith plugin`.
pub fn plugin(flags: &ArgMatches, context: &mut Context, console: &Console) -> Result<ExitCode> {
    Ok(match Plugin::from_arg_matches(flags).unwrap_or_else(|error| error.exit()) {
        Plugin::List => {
            let all = plugins::list(&context.workspace)?;
            let row = |it: &plugins::PluginRow| {
                let about = it
                    .about
                    .map(Into::into)
                    .or(it.path.as_ref().map(|path| path.display().to_string()));
                let state = match (it.enabled, &it.error) {
                    (false, _) => Tone::Faint.of("off"),
                    (true, None) => Tone::Good.of("enabled"),
                    (true, Some(_)) => Tone::Bad.of("failing"),
                };
                vec![
                    (&it.name).into(),
                    state,
                    it.error.clone().or(about).unwrap_or_default().into(),
                ]
            };
            console.show(&all, |page| {
                render::table(page, &["NAME", "STATE", "ABOUT"], all.iter().map(row));
            })
        }
        Plugin::Run(command) => match refuse_agent().and_then(|()| command.run(context))? {
            PluginOutput::Verb(output) => console.print_output(&*output),
            PluginOutput::Facts(facts) => console.show(&facts, |page| render::facts(page, &facts)),
        },
        Plugin::Create { name } => {
            let program = scaffold::create(&locate::current_dir()?, &name)?;
            let (test, readme) =
                (program.with_file_name("test.sh"), program.with_file_name("README.md"));
            let files = [("plugin", &program), ("test", &test), ("next", &readme)]
                .map(|(name, path)| (name, path.display().to_string()));
            console.show(&json!({ "path": program, "test": test }), |page| {
                card::table(page, "", files.into());
            })
        }
    })
}

/// Returns true if a task's agent started this process. Such a process is not given the user's
/// environment variables, so its config lacks the values that come from them.
fn is_under_agent() -> bool {
    host::variable("NIGHTSMITH_ROLE").is_some()
}

fn refuse_agent() -> Result<()> {
    if is_under_agent() {
        Err(Error::forbidden("a task's agent may not use the connections"))
    } else {
        Ok(())
    }
}

/// Starts delivering events to the connections. If `listens` is true, also accepts tasks from
/// GitHub, Slack and Discord. Returns `None` in a process that a task's agent started.
pub fn start(dir: &Path, listens: bool) -> Option<FollowerPool> {
    let warn = |warning| print_notice(&Notice::Warning(warning));
    (!is_under_agent()).then(|| FollowerPool::start(dir.into(), listens.then_some(listen), warn))
}

/// Runs `command`, and tells the forges of any work that a person turns down or takes back before it ends.
/// Such work must not be merged, only because no engine is running.
pub fn with_withdrawals<T>(dir: Option<&Path>, command: impl FnOnce() -> T) -> T {
    let Some(dir) = dir.filter(|_| !is_under_agent()) else { return command() };
    let thread = PullThread::start(dir.into(), Duty::Withdraw);
    let result = command();
    thread.finish();
    let warnings =
        withdrawal_warnings(&mut Workspace::open(dir.into())).ok_or_log("read the pull requests");
    warnings.into_iter().flatten().for_each(|it| print_notice(&Notice::Warning(it)));
    result
}

/// Tells the forges of unwanted work, if a task that has such work has changed since `start`.
pub fn withdraw_changed(workspace: &mut Workspace, start: Time) {
    let is_due = |state: &State| {
        Ok(state.pulls().any(|task| task.updated >= start && pulls::may_merge_unwanted(&task)))
    };
    if workspace.has_log()
        && workspace.read(is_due).ok_or_log("read the pull requests") == Some(true)
    {
        with_withdrawals(Some(&workspace.dir), || ());
    }
}

/// Starts the listener of an inbound connection: an HTTP hook, or else the Discord bot.
fn listen(workspace: &Workspace, entry: &ConnectionEntry, listener_key: String) {
    let (dir, name) = (&workspace.dir, &entry.name);
    let Ok(Some(hook)) = hook::open(entry) else {
        return discord_bot::listen(dir.clone(), entry, listener_key);
    };
    print_notice(&match hooks::listen(dir, name, listener_key, &*hook) {
        Ok(address) => Notice::Note(format!("{name} listens on http://{address}")),
        Err(error) => Notice::Warning(format!("{name}: {error}")),
    });
    hook.config_warning(workspace)
        .inspect(|problem| print_notice(&Notice::Warning(format!("{name}: {problem}"))));
}

/// Prints a notice on standard error. Any thread may call this.
fn print_notice(notice: &Notice) {
    Console::new(false, None, false).notice(notice);
}

/// Waits until everything that can be delivered has been, or until Ctrl-C.
pub fn finish(followers: &FollowerPool, console: &Console) {
    let (is_interrupted, mut since) = (Arc::new(AtomicBool::new(false)), Some(Instant::now()));
    signal_hook::flag::register(signal_hook::consts::SIGINT, is_interrupted.clone())
        .or_log("handle Ctrl-C");
    followers.finish();
    while !followers.has_finished() && !is_interrupted.load(Ordering::Relaxed) {
        if since.take_if(|since| since.elapsed() > SILENT_WAIT).is_some() {
            console.notice(&Notice::Note(
                "still delivering notifications; after Ctrl-C, the next engine delivers the rest"
                    .into(),
            ));
        }
        thread::sleep(POLL);
    }
}

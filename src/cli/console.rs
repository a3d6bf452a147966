//! This module prints to the terminal: results go to standard output, and progress and errors go to
//! standard error.

use std::cell::{Cell, OnceCell};
use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::process::{self, ExitCode};

use serde::Serialize;

use crate::api::call::AnyOutput;
use crate::domain::error::{Error, ErrorKind};
use crate::domain::event::Record;
use crate::domain::id::TaskId;
use crate::domain::money::Spend;
use crate::domain::text::{is_unprintable, printable};
use crate::engine::notice::Notice;
use crate::os::host;
use crate::render::style::{self, Page, Span, Tone};
use crate::render::{Format, events};
use crate::verbs::review::guard::HookAnswer;

const ERASE_LINE: &str = "\r\x1b[2K";
/// The width at which an activity line is cut when there is no terminal.
const PIPED_COLUMNS: usize = 200;

/// A `Console` prints a command's output, notices and errors, as text or as JSON.
pub struct Console {
    json: bool,
    /// The start of any command that a hint suggests: `nightsmith`, with `--dir` if the user gave
    /// it.
    program: String,
    /// True if progress covers many tasks, so that each line names the time and the task.
    is_engine: bool,
    /// The task of the first line of progress. A line about another task, such as an attempt, names that.
    first_task: OnceCell<TaskId>,
    /// True if the last line on the terminal is an activity line, which the next write erases.
    has_live_line: Cell<bool>,
}

impl Console {
    pub fn new(json: bool, dir: Option<&Path>, is_engine: bool) -> Self {
        let dir = dir.map(|dir| format!(" --dir {}", style::shell_quote(&dir.to_string_lossy())));
        let program = format!("nightsmith{}", dir.unwrap_or_default());
        Self {
            json,
            program,
            is_engine,
            first_task: OnceCell::new(),
            has_live_line: Cell::new(false),
        }
    }

    /// Prints something that a verb reports while it runs.
    pub fn notice(&self, notice: &Notice) {
        match *notice {
            Notice::Note(ref note) => {
                self.print_stderr_line([Tone::Faint.of("note: "), self.with_dir_flag(note)]);
            }
            Notice::Warning(ref warning) => {
                self.print_stderr_line([Tone::Caution.of("warning: "), warning.into()]);
            }
            Notice::Question { question, default: "" } => {
                self.write_stderr(&printable(&format!("{question} ")));
            }
            Notice::Question { question, default } => {
                self.write_stderr(&printable(&format!("{question} [{default}] ")));
            }
            Notice::Progress(record) => self.progress(record),
            Notice::Activity { task, doing, spend } => self.activity(task.as_str(), doing, spend),
            Notice::Output(line) if self.json => {
                self.print_json(&serde_json::json!({ "line": line }));
            }
            Notice::Output(line) => self.print(|page| page.plain(line)),
            Notice::Event(line) if self.json => self.write_json(line.bytes()),
            Notice::Event(line) => self.print(|page| page.line(events::log_row(line))),
        }
    }

    /// Prints a verb's output, and returns the command's exit code.
    pub fn print_output(&self, output: &dyn AnyOutput) -> ExitCode {
        match output.format() {
            Format::Nothing => {}
            Format::Json => self.print_serialized(output.to_json()),
            Format::TextOrJson | Format::Patch(_) if self.json => {
                self.print_serialized(output.to_json());
            }
            Format::Patch(bytes) if !io::stdout().is_terminal() => self.write(bytes),
            _ => self.print(|page| output.render(page, &self.program)),
        }
        if let Some(error) = output.error() {
            self.print_stderr_line([Tone::Bad.of("error: "), error.into()]);
        }
        ExitCode::from(u8::from(!output.is_success()))
    }

    /// Prints a result that does not come from a verb: `json` under `--json`, and otherwise the
    /// text that `fill` writes.
    pub fn show(&self, json: &impl Serialize, fill: impl FnOnce(&mut Page)) -> ExitCode {
        if self.json {
            self.print_json(json);
        } else {
            self.print(fill);
        }
        ExitCode::SUCCESS
    }

    /// Prints an error and its hint, and returns the exit code for the error's kind.
    pub fn print_error(&self, error: &Error) -> ExitCode {
        if self.json {
            self.write_stderr(
                &(escape_unprintable(&serde_json::json!({ "error": error }).to_string()) + "\n"),
            );
        } else {
            self.print_stderr_line([Tone::Bad.of("error: "), (&error.message).into()]);
            error.hint.iter().for_each(|hint| {
                self.print_stderr_line([Tone::Faint.of("hint: "), self.with_dir_flag(hint)]);
            });
        }
        ExitCode::from(error.kind.exit_code())
    }

    /// Prints a usage error from clap without its control characters, since clap quotes a bad
    /// argument verbatim. Clap also returns help text as an error, in which case this prints the
    /// help and exits.
    pub fn print_usage_error(&self, error: &clap::Error) -> ExitCode {
        if !error.use_stderr() {
            error.exit();
        }
        self.write_stderr(&printable(&error.to_string()));
        ExitCode::from(ErrorKind::Invalid.exit_code())
    }

    /// Reports that the guard failed, and tells Claude Code that it may stop.
    pub fn allow_stop_after_error(&self, error: &Error) -> ExitCode {
        let message = format!(
            "Nightsmith's guard failed, so the agent may stop without its work being checked: {error}"
        );
        self.print_stderr_line([message.as_str().into()]);
        self.print_json(&HookAnswer::new(None, Some(message)));
        ExitCode::SUCCESS
    }

    /// Adds `--dir` to each command that `text` suggests, so that it reaches the same workspace.
    fn with_dir_flag(&self, text: &str) -> Span {
        text.replace("`nightsmith ", &format!("`{} ", self.program)).into()
    }

    fn progress(&self, record: &Record) {
        let Some(sentence) = events::progress(record) else { return };
        let time = self.is_engine.then(|| events::local_time(record.time, "%H:%M:%S "));
        let is_named = |task: &&TaskId| {
            self.is_engine || *task != self.first_task.get_or_init(|| (*task).clone())
        };
        let task =
            record.task.as_ref().filter(is_named).map(|task| Tone::Strong.of(format!("{task}  ")));
        self.print_stderr_line(
            time.map(|it| Tone::Faint.of(it)).into_iter().chain(task).chain([sentence]),
        );
    }

    /// Shows what an agent is doing. On a terminal, the next write replaces this line.
    fn activity(&self, task: &str, doing: &str, spend: Spend) {
        let cost = if spend.usd() > Some(0.0) { format!("{spend}  ") } else { String::new() };
        let Some(columns) = host::terminal_columns() else {
            return self.print_stderr_line([style::fit_to_width(
                &format!("    {cost}{doing}"),
                PIPED_COLUMNS,
            )
            .into()]);
        };
        let line =
            Tone::Faint.of(style::fit_to_width(&format!("    {task}  {cost}{doing}"), columns - 1));
        self.write_stderr(text_for(&io::stderr(), |page| page.line([line])).trim_end_matches('\n'));
        self.has_live_line.set(true);
    }

    fn print_stderr_line(&self, spans: impl IntoIterator<Item = Span>) {
        self.write_stderr(&text_for(&io::stderr(), |page| page.line(spans)));
    }

    fn print(&self, fill: impl FnOnce(&mut Page)) {
        self.write(text_for(&io::stdout(), fill).as_bytes());
    }

    fn print_json(&self, value: &impl Serialize) {
        self.print_serialized(serde_json::to_string(value));
    }

    fn print_serialized(&self, json: serde_json::Result<String>) {
        match json {
            Ok(json) => self.write_json(json.as_bytes()),
            Err(cause) => self.exit_unprinted(&cause.into()),
        }
    }

    /// Writes one line of JSON, escaped for a terminal. A pipe gets the exact bytes, because the
    /// hash of a log line covers them.
    fn write_json(&self, json: &[u8]) {
        let safe =
            io::stdout().is_terminal().then(|| escape_unprintable(&String::from_utf8_lossy(json)));
        self.write(&[safe.as_ref().map_or(json, String::as_bytes), b"\n"].concat());
    }

    /// Writes `bytes` to standard output, and exits the process if that fails.
    pub fn write(&self, bytes: &[u8]) {
        self.write_stderr("");
        match io::stdout().write_all(bytes).and_then(|()| io::stdout().flush()) {
            Ok(()) => {}
            // The reader, such as `head`, has closed the pipe because it needs no more.
            Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe => process::exit(0),
            Err(cause) => self.exit_unprinted(&cause),
        }
    }

    fn exit_unprinted(&self, cause: &io::Error) -> ! {
        self.print_error(&Error::failed(format!("cannot print the result: {cause}")));
        process::exit(1)
    }

    /// Writes `text` to standard error, after erasing any activity line. Failures are ignored,
    /// since a closed terminal is no reason to stop working.
    fn write_stderr(&self, text: &str) {
        let erase = if self.has_live_line.replace(false) { ERASE_LINE } else { "" };
        _ = io::stderr().write_all([erase, text].concat().as_bytes());
    }
}

/// Escapes the unprintable characters in `json`. JSON allows the 8-bit forms of escape sequences
/// unescaped, and some terminals act on them.
fn escape_unprintable(json: &str) -> String {
    let escape =
        |c: char| if is_unprintable(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() };
    json.chars().map(escape).collect()
}

/// Returns the text that `fill` writes, in colour if `stream` supports it.
fn text_for(stream: &impl IsTerminal, fill: impl FnOnce(&mut Page)) -> String {
    let mut page = Page::default();
    fill(&mut page);
    let is_dumb = || host::variable("TERM").is_some_and(|term| term == "dumb");
    page.text(stream.is_terminal() && host::variable("NO_COLOR").is_none() && !is_dumb())
}

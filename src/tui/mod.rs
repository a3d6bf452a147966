//! This module is the interactive board in a terminal. One thread owns the screen and waits for
//! messages. After the first read, every verb runs on another thread.
//!
//! `app` holds the state, `keys` changes it, and `frame` draws it. The two main views are `columns`
//! and `detail`, which scrolls with a `pager`. `forms` builds each `form` from the widgets in
//! `field`, and `jobs` runs the submitted ones. `text` wraps styled text, and `terminal` sets up
//! and restores the terminal. `review` shows one card after another, in place of the columns.

mod app;
mod columns;
mod detail;
mod field;
mod form;
mod forms;
mod frame;
mod jobs;
mod keys;
mod pager;
mod review;
mod terminal;
mod text;

use std::process::Command;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;
use std::{env, io, thread};

use ratatui::crossterm::event::{self, Event};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTSTP};

pub use self::app::BoardFilter;
use self::app::{App, Loaded};
use self::review::Walk;
use self::terminal::Screen;
use crate::api::client::{self, ActionResult, Client};
use crate::domain::error::{IoContext, Result};
use crate::domain::id::TaskId;
use crate::render::style::Tone;

/// The shortest time between two reloads that the log causes, however fast it grows.
const RELOAD_PAUSE: Duration = Duration::from_millis(100);

/// A `UiEvent` is something that another thread reports to the thread that owns the screen.
enum UiEvent {
    Input(Event),
    LogGrown,
    Loaded(Box<Loaded>),
    JobEnded(u64, Box<Result<ActionResult>>),
    Signal(i32),
}

/// Shows the board until the user quits.
pub fn run(client: &Client, filter: BoardFilter) -> Result<()> {
    show(client, filter, None).map(drop)
}

/// Walks through `tasks`, and returns a line for each that says what became of it.
pub fn review(client: &Client, tasks: Vec<TaskId>) -> Result<Vec<String>> {
    let filter = BoardFilter { project: None, any_project: true, text: None };
    Ok(show(client, filter, Some(Walk::new(tasks)))?.map(|walk| walk.summary()).unwrap_or_default())
}

fn show(client: &Client, filter: BoardFilter, walk: Option<Walk>) -> Result<Option<Walk>> {
    // Read the board before switching screens, so that a bad flag or a damaged store is reported on
    // the normal screen.
    let (sender, messages) = mpsc::channel();
    let mut app = App::open(client.clone(), filter, sender.clone())?;
    // The first card is wrapped to this width while the screen is still being set up.
    app.width = ratatui::crossterm::terminal::size().map_or(0, |(width, _)| width);
    app.walk = walk;
    review::step(&mut app, 0);
    let with_context = |result: io::Result<_>| result.cannot("use", "the terminal".as_ref());
    let mut screen = Screen::open(sender.clone()).cannot("use", "the terminal".as_ref())?;
    let (ready_for_input, permits) = mpsc::channel();
    read_input(sender.clone(), permits);
    client::follow_log(client.dir.clone(), move |_| {
        let is_open = sender.send(UiEvent::LogGrown).is_ok();
        thread::sleep(RELOAD_PAUSE);
        is_open
    });
    while !app.should_quit() {
        with_context(screen.draw(|it| frame::draw(it, &mut app)))?;
        let first = match messages.recv_timeout(app.refresh_interval()) {
            Err(RecvTimeoutError::Timeout) => UiEvent::LogGrown,
            other => other.expect("the app keeps a sender"),
        };
        let mut was_lent = false;
        for message in [first].into_iter().chain(messages.try_iter()) {
            match message {
                UiEvent::Input(event) => {
                    if keys::is_suspend(&event) {
                        with_context(screen.raise_default(SIGTSTP))?;
                    } else {
                        keys::handle_event(&mut app, &event);
                    }
                    if let Some(id) = app.to_open.take() {
                        with_context(open(&mut screen, &mut app, client, &id))?;
                        was_lent = true;
                    }
                    _ = ready_for_input.send(());
                }
                // These were meant for the program that had the terminal.
                UiEvent::Signal(SIGINT | SIGQUIT) if was_lent => {}
                UiEvent::LogGrown => app.load(),
                UiEvent::Loaded(loaded) => app.apply_loaded(*loaded),
                UiEvent::JobEnded(job, outcome) => app.finish_job(job, *outcome),
                UiEvent::Signal(signal) => with_context(screen.raise_default(signal))?,
            }
        }
    }
    Ok(app.walk)
}

/// Starts the thread that reads the terminal. After each event it waits for a permit, so that it never
/// takes keys from a program to which the terminal has been lent.
fn read_input(sender: Sender<UiEvent>, permits: Receiver<()>) {
    thread::spawn(move || {
        while let Ok(event) = event::read() {
            if sender.send(UiEvent::Input(event)).is_err() || permits.recv().is_err() {
                return;
            }
        }
        _ = sender.send(UiEvent::Signal(SIGHUP));
    });
}

/// Lends the terminal to `nightsmith open` for the task `id`.
fn open(screen: &mut Screen, app: &mut App, client: &Client, id: &TaskId) -> io::Result<()> {
    let mut command = Command::new(env::current_exe()?);
    command.args(["open", id.as_str(), "--as", &client.caller.actor, "--dir"]).arg(&client.dir);
    screen.lend(|| {
        if command.status()?.success() {
            return Ok(());
        }
        // The screen would hide the command's error.
        println!("Press Enter to go back.");
        io::stdin().read_line(&mut String::new()).map(drop)
    })??;
    app.status_line = vec![Tone::Faint.of(format!("Back from {id}"))];
    app.load();
    Ok(())
}

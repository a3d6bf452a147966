//! This module takes over the terminal, and restores it however the board exits.

use std::io::{self, Stdout};
use std::sync::mpsc::Sender;
use std::{panic, thread};

use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::cursor::Show;
use ratatui::crossterm::event::{DisableBracketedPaste, EnableBracketedPaste};
use ratatui::crossterm::execute;
use ratatui::crossterm::terminal::{self, EnterAlternateScreen, LeaveAlternateScreen};
use ratatui::{Frame, Terminal};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP};
use signal_hook::iterator::Signals;
use signal_hook::low_level;

use super::UiEvent;
use crate::os::host;

/// A `Screen` is the terminal in raw mode on its alternate screen. Dropping it restores the
/// terminal.
pub struct Screen(Terminal<CrosstermBackend<Stdout>>);

impl Screen {
    /// Takes over the terminal, and forwards signals to `sender`.
    pub fn open(sender: Sender<UiEvent>) -> io::Result<Self> {
        let mut signals = Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP])?;
        let hangups = sender.clone();
        // If the shell ignores SIGHUP, no signal arrives when the terminal closes, and crossterm
        // would read the closed terminal forever. This thread detects the hangup directly.
        thread::spawn(move || {
            host::wait_for_hangup().then(|| hangups.send(UiEvent::Signal(SIGHUP)).ok())
        });
        thread::spawn(move || {
            signals.forever().try_for_each(|it| sender.send(UiEvent::Signal(it)).ok())
        });
        // A release build aborts on a panic without running `Drop`, so the hook restores the
        // terminal.
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            leave();
            report(panic);
        }));
        let screen = Self(Terminal::new(CrosstermBackend::new(io::stdout()))?);
        enter().map(|()| screen)
    }

    pub fn draw(&mut self, draw: impl FnOnce(&mut Frame)) -> io::Result<()> {
        self.0.draw(draw).map(drop)
    }

    /// Restores the terminal and performs the signal's default action. If that action only suspends
    /// the process, takes over the terminal again when the process resumes.
    pub fn raise_default(&mut self, signal: i32) -> io::Result<()> {
        self.lend(|| low_level::emulate_default_handler(signal))?
    }

    /// Restores the terminal for as long as `borrower` runs.
    pub fn lend<T>(&mut self, borrower: impl FnOnce() -> T) -> io::Result<T> {
        leave();
        let result = borrower();
        enter()?;
        // Force a full redraw. `clear` would also query the cursor's position, and the thread that
        // reads keys would consume the terminal's reply.
        self.0.resize(self.0.size()?.into()).map(|()| result)
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        leave();
    }
}

fn enter() -> io::Result<()> {
    terminal::enable_raw_mode()?;
    // Without bracketed paste, pasted text would be handled as key presses.
    execute!(io::stdout(), EnterAlternateScreen, EnableBracketedPaste)
}

/// Restores the terminal. Errors are ignored, since the terminal may have been closed.
fn leave() {
    _ = execute!(io::stdout(), DisableBracketedPaste, LeaveAlternateScreen, Show);
    _ = terminal::disable_raw_mode();
}

//! Taking the terminal over, and giving it back however the board ends.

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

use super::Message;
use crate::os::host;

pub struct Screen(Terminal<CrosstermBackend<Stdout>>);

impl Screen {
    pub fn open(sender: Sender<Message>) -> io::Result<Self> {
        let mut signals = Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP])?;
        let hangups = sender.clone();
        // Under a shell that ignores the signal, none comes, and crossterm would read the dead terminal forever.
        thread::spawn(move || {
            host::await_hangup().then(|| hangups.send(Message::Signal(SIGHUP)).ok())
        });
        thread::spawn(move || {
            signals.forever().try_for_each(|it| sender.send(Message::Signal(it)).ok())
        });
        // A release build aborts on a panic, so nothing is dropped.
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

    /// Does what the signal would have, to a terminal that is as it was. After a stop, it goes on.
    pub fn obey(&mut self, signal: i32) -> io::Result<()> {
        leave();
        low_level::emulate_default_handler(signal)?;
        enter()?;
        // Unlike `clear`, this does not ask where the cursor is, whose answer the reader of keys would take.
        self.0.resize(self.0.size()?.into())
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        leave();
    }
}

fn enter() -> io::Result<()> {
    terminal::enable_raw_mode()?;
    // Or pasted text would act as keys.
    execute!(io::stdout(), EnterAlternateScreen, EnableBracketedPaste)
}

/// The terminal may be gone.
fn leave() {
    let _ = execute!(io::stdout(), DisableBracketedPaste, LeaveAlternateScreen, Show);
    let _ = terminal::disable_raw_mode();
}

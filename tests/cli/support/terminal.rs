//! A shell in a real terminal, which tmux provides.

use std::{fs, thread};

use super::{Finished, World, wait_for};

pub const PROMPT: &str = "ready>";

pub struct Terminal<'a>(&'a World);

impl World {
    /// Of 80 by 24 cells. Every byte that it is sent is kept.
    pub fn terminal(&self, command: &str) -> Terminal<'_> {
        let (terminal, shell) = (Terminal(self), format!("PS1='{PROMPT} ' exec sh -i"));
        terminal.tmux(&["-f", "/dev/null", "new-session", "-d", "-x80", "-y24", &shell]);
        terminal.tmux(&["pipe-pane", r#"cat >> "$HOME/bytes""#]);
        terminal.shows(PROMPT).enter(command);
        terminal
    }
}

impl Terminal<'_> {
    pub fn tmux(&self, args: &[&str]) -> String {
        let mut tmux = self.0.command("tmux");
        tmux.env("LANG", "C.UTF-8").args(["-S", &self.0.in_home("tmux")]).args(args);
        Finished::of(&mut tmux).succeeds().stdout
    }

    /// By tmux's names, with spaces between them.
    pub fn press(&self, keys: &str) -> &Self {
        self.tmux(&["send-keys"].into_iter().chain(keys.split(' ')).collect::<Vec<_>>());
        self
    }

    pub fn write(&self, text: &str) -> &Self {
        self.tmux(&["send-keys", "-l", "--", text]);
        self
    }

    pub fn enter(&self, text: &str) -> &Self {
        self.write(text).press("Enter")
    }

    pub fn screen(&self) -> String {
        self.tmux(&["capture-pane", "-p"])
    }

    pub fn shows(&self, words: &str) -> &Self {
        wait_for(words, || self.screen().contains(words));
        self
    }

    pub fn hides(&self, words: &str) -> &Self {
        wait_for(&format!("{words} to go"), || !self.screen().contains(words));
        self
    }

    /// All that programs have written to it, up to `last`.
    pub fn received(&self, last: &str) -> String {
        let read = || {
            String::from_utf8_lossy(&fs::read(self.0.home.join("bytes")).unwrap_or_default())
                .into_owned()
        };
        wait_for(last, || read().contains(last));
        read()
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("{}", self.screen());
        }
    }
}

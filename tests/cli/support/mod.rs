//! This module provides `World`, the isolated environment in which each test runs Nightsmith.
//!
//! `process` runs commands and checks their output. `http`, `mcp` and `terminal` are clients of
//! Nightsmith's interfaces. `fake`, `fake_github`, `fake_proxmox` and `model` imitate other
//! services, while `postgres` and `servers` start real ones. `sandboxed` and `scenarios` build
//! worlds that several tests share.

pub mod fake;
pub mod fake_forge;
pub mod fake_github;
pub mod fake_proxmox;
pub mod forge;
pub mod http;
pub mod mcp;
pub mod model;
pub mod postgres;
mod process;
pub mod sandboxed;
pub mod scenarios;
pub mod servers;
pub mod terminal;

use std::ffi::OsStr;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use serde_json::{Value, json};

pub use self::process::{Finished, Running, kill};

/// A validation that fails on the repository's first commit.
pub const TEST: &str = "grep -qx fixed value";
/// An agent that makes `TEST` pass.
pub const FIX: &str = "echo fixed > value";

/// A shell command that commits every change, as an agent would.
pub const COMMIT: &str = "git add -A; git -c user.name=A -c user.email=a@localhost commit -qm mine";

/// The longest that a test waits for anything before it fails.
const WAIT_TIMEOUT: Duration = Duration::from_mins(2);

/// A `World` is one test's environment: a temporary home folder, a git repository, and environment
/// variables that replace the machine's. Dropping it kills the processes that were started in it.
pub struct World {
    pub home: PathBuf,
    pub repo: PathBuf,
    variables: Vec<(String, String)>,
    /// The `store` section of the config, which is empty unless the tests run on PostgreSQL.
    store: String,
    _root: tempfile::TempDir,
}

impl World {
    /// Creates a world whose repository has one commit, on which `TEST` fails.
    pub fn new() -> Self {
        let world = Self::without_commits();
        world.commit(&[("value", "broken\n")]);
        world
    }

    /// Creates a world with an empty repository. Every path contains a space and git has no
    /// identity, so that tests catch bad quoting and reliance on the user's git config.
    pub fn without_commits() -> Self {
        let root = tempfile::Builder::new().prefix("night smith").tempdir().unwrap();
        let dir = root.path().canonicalize().unwrap();
        let (home, repo) = (dir.join("home"), dir.join("my app"));
        for dir in [&repo, &home.join("bin"), &home.join("tmp")] {
            fs::create_dir_all(dir).unwrap();
        }
        let store = postgres::store_for_every_test()
            .map(|url| format!("store: {{postgres: '{url}'}}\n"))
            .unwrap_or_default();
        let mut world = Self { home, repo, store, variables: Vec::new(), _root: root };
        world.set_env("HOME", &world.home_path(""));
        world.set_env("TMPDIR", &world.home_path("tmp"));
        world.set_env("PATH", &format!("{}:/usr/bin:/bin", world.home_path("bin")));
        world.set_env("GIT_CONFIG_NOSYSTEM", "1");
        // If a real `claude` is on the `PATH`, this closed port keeps it from reaching the API.
        world.set_env("ANTHROPIC_BASE_URL", "http://127.0.0.1:1");
        world.link_program("git");
        symlink(env!("CARGO_BIN_EXE_nightsmith"), world.home.join("bin/nightsmith")).unwrap();
        world.configure("");
        world.git(&["init", "--quiet", "--initial-branch=main"]);
        world
    }

    /// Sets an environment variable for every command that is started afterwards.
    pub fn set_env(&mut self, name: &str, value: &str) {
        self.variables.push((name.into(), value.into()));
    }

    /// Returns the absolute path of `name` in the home folder.
    pub fn home_path(&self, name: &str) -> String {
        self.home.join(name).to_str().unwrap().trim_end_matches('/').into()
    }

    pub fn workspace(&self) -> PathBuf {
        self.home.join(".nightsmith")
    }

    /// Puts one of the machine's programs on the world's `PATH`.
    pub fn link_program(&self, name: &str) {
        let path = env::var_os("PATH").unwrap();
        let found = env::split_paths(&path).map(|dir| dir.join(name)).find(|file| file.is_file());
        symlink(found.unwrap_or_else(|| panic!("no {name}")), self.home.join("bin").join(name))
            .unwrap();
    }

    pub fn link_programs(&self, names: &[&str]) {
        for name in names {
            self.link_program(name);
        }
    }

    /// Puts the toolchain that built these tests on the `PATH`. It leaves out rustup, which would
    /// look for toolchains in the world's home.
    pub fn link_cargo(&mut self) {
        let toolchain = Path::new(env!("CARGO")).parent().unwrap().display();
        self.set_env("PATH", &format!("{}:{toolchain}:/usr/bin:/bin", self.home_path("bin")));
    }

    /// Puts a shell script called `name` on the world's `PATH`.
    pub fn install_script(&self, name: &str, script: &str) {
        write_executable(&self.home.join("bin").join(name), script);
    }

    /// Replaces the config with `yaml`. The cooldown is zero unless `yaml` sets it.
    pub fn configure(&self, yaml: &str) {
        let yaml = format!("{}taskDefaults: {{cooldownSeconds: 0}}\n---\n{yaml}\n", self.store);
        write(&self.workspace().join("config/nightsmith.yaml"), &yaml);
    }

    /// Writes a file in the repository without committing it.
    pub fn write(&self, name: &str, text: &str) {
        write(&self.repo.join(name), text);
    }

    /// Writes each pair of name and text in the repository, and commits every change.
    pub fn commit(&self, files: &[(&str, &str)]) {
        for (name, text) in files {
            self.write(name, text);
        }
        self.git(&["add", "--all"]);
        self.git(&["commit", "--quiet", "--no-verify", "--allow-empty", "--message=Work"]);
    }

    /// Returns a command that runs in the repository with only the world's environment variables.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(self.variables.iter().cloned());
        command.current_dir(&self.repo).stdin(Stdio::null());
        command
    }

    /// Runs git, asserts that it succeeds, and returns its standard output.
    pub fn git(&self, args: &[&str]) -> String {
        let settings =
            ["user.name=Test", "user.email=test@localhost", "protocol.file.allow=always"];
        let mut git = self.command("git");
        git.args(settings.iter().flat_map(|setting| ["-c", setting])).args(args);
        Finished::of(&mut git).succeeds().stdout.trim_end().into()
    }

    /// Runs a shell script in the repository.
    pub fn sh(&self, script: &str) -> Finished {
        Finished::of(self.command("sh").args(["-c", script]))
    }

    /// Runs a shell script in the workspace, and asserts that it succeeds.
    #[track_caller]
    pub fn sh_in_workspace(&self, script: &str) -> Finished {
        self.sh(&format!(r#"cd "$HOME/.nightsmith" && {script}"#)).succeeds()
    }

    pub fn nightsmith(&self, args: &[&str]) -> Command {
        let mut command = self.command(env!("CARGO_BIN_EXE_nightsmith"));
        command.args(args);
        command
    }

    /// Runs `nightsmith` and waits for it to exit.
    pub fn run(&self, args: &[&str]) -> Finished {
        self.start(args).finish()
    }

    /// Starts `nightsmith` in the background.
    pub fn start(&self, args: &[&str]) -> Running {
        Running::start(&mut self.nightsmith(args), &self.home.join("tmp"))
    }

    /// Runs `nightsmith` with `--json`, asserts that it succeeds, and returns what it printed.
    pub fn json(&self, args: &[&str]) -> Value {
        self.run(&[args, &["--json"]].concat()).succeeds().json()
    }

    /// Runs `nightsmith do` on a new task `t`, whose agent is the shell command `agent`. The
    /// validation is `TEST` unless `flags` choose otherwise.
    pub fn do_task(&self, agent: &str, flags: &[&str]) -> Finished {
        self.run(&task_args("do", "t", agent, flags))
    }

    /// Queues a task whose agent is the shell command `agent`. The validation is `TEST` unless
    /// `flags` choose otherwise.
    pub fn submit(&self, id: &str, agent: &str, flags: &[&str]) {
        self.run(&task_args("submit", id, agent, flags)).succeeds();
    }

    /// Creates a card that any agent may claim, with `id` as both its id and its title.
    pub fn create_card(&self, id: &str, flags: &[&str]) {
        self.run(&[&["create", id, "--id", id, "--kind=afk"], flags].concat()).succeeds();
    }

    /// Returns the ids of the tasks that `nightsmith list` prints.
    pub fn listed_ids(&self, flags: &[&str]) -> Vec<String> {
        let tasks = self.json(&[&["list"], flags].concat());
        tasks.as_array().unwrap().iter().map(|task| task["id"].as_str().unwrap().into()).collect()
    }

    /// Returns the text of `events.jsonl`, or an empty string if there is no such file.
    pub fn log(&self) -> String {
        fs::read_to_string(self.workspace().join("events.jsonl")).unwrap_or_default()
    }

    pub fn show(&self, id: &str) -> Value {
        self.json(&["show", id])
    }

    /// Returns the logged events of the type `name`.
    pub fn events(&self, name: &str) -> Vec<Value> {
        let log = self.log();
        let lines = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        lines.filter(|line| line["event"] == name).collect()
    }

    /// Writes a file in the home folder, so that the checkout stays clean, and returns its path.
    pub fn write_home_file(&self, name: &str, text: &str) -> String {
        write(&self.home.join(name), text);
        self.home_path(name)
    }

    /// Returns the commits in a branch's first-parent history, newest first, in the `git log`
    /// format `format`.
    pub fn first_parents(&self, branch: &str, format: &str) -> Vec<String> {
        self.git(&["log", "--first-parent", &format!("--format={format}"), branch])
            .lines()
            .filter(|it| !it.is_empty())
            .map(Into::into)
            .collect()
    }

    /// Returns the text of a file on a task's branch.
    pub fn read_on_branch(&self, id: &str, file: &str) -> String {
        self.git(&["show", &format!("nightsmith/{id}:{file}")])
    }

    pub fn files_on_branch(&self, id: &str) -> Vec<String> {
        let names = self.git(&["ls-tree", "-r", "--name-only", &format!("nightsmith/{id}")]);
        names.lines().map(Into::into).collect()
    }

    /// Returns the text of a file in the home folder, or an empty string if there is no such file.
    /// Scripted agents write there whatever a test needs to check.
    pub fn read_home_file(&self, name: &str) -> String {
        fs::read_to_string(self.home.join(name)).unwrap_or_default()
    }

    /// Waits until a script reaches `pause(name)`.
    pub fn await_pause(&self, name: &str) {
        wait_for(name, || self.home.join(format!("at-{name}")).exists());
    }

    /// Lets every script continue past `pause(name)`.
    pub fn resume(&self, name: &str) {
        write(&self.home.join(format!("past-{name}")), "");
    }

    pub fn await_status(&self, id: &str, status: &str) {
        wait_for(status, || {
            let shown = self.run(&["show", id, "--json"]);
            shown.code == 0 && shown.json()["status"] == status
        });
    }
}

/// Returns the arguments with which `verb` creates a task whose agent is the shell command `agent`.
/// The validation is `TEST` unless `flags` choose otherwise.
pub fn task_args<'a>(
    verb: &'a str,
    id: &'a str,
    agent: &'a str,
    flags: &[&'a str],
) -> Vec<&'a str> {
    let mut args = vec![verb, "Fix the value", "--json", "--id", id, "--agent-command", agent];
    if !flags.iter().any(|flag| flag.ends_with("validate") || flag.starts_with("--validate=")) {
        args.extend(["--validate", TEST]);
    }
    [&args, flags].concat()
}

/// Returns a shell script that waits until the test calls `World::resume` with the same name.
pub fn pause(name: &str) -> String {
    format!(r#"touch "$HOME/at-{name}"; until [ -e "$HOME/past-{name}" ]; do sleep 0.05; done"#)
}

/// Polls until `has_happened` returns true. After `WAIT_TIMEOUT` it panics, naming `what`.
pub fn wait_for(what: &str, mut has_happened: impl FnMut() -> bool) {
    let started = Instant::now();
    while !has_happened() {
        assert!(started.elapsed() < WAIT_TIMEOUT, "gave up waiting for {what}");
        // A poll may start a process, so a long wait must not poll often enough to slow other tests.
        thread::sleep(
            (started.elapsed() / 4).clamp(Duration::from_millis(5), Duration::from_millis(400)),
        );
    }
}

/// Writes a file, creating its parent folders.
pub fn write(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

/// Writes an executable shell script. A child process does the writing: if this process had the
/// file open, another test's child could inherit it, and running the script would fail with
/// `ETXTBSY`.
pub fn write_executable(path: &Path, script: &str) {
    let script = format!("#!/bin/sh\n{script}\n");
    Finished::of(Command::new("sh").args(["-c", r#"printf %s "$1" > "$0""#]).arg(path).arg(script))
        .succeeds();
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

/// As an expected value in `assert_has`, this means that the key is not there at all.
pub const ABSENT: &str = "<absent>";

/// Asserts that `actual` has each field of `expected`, at any depth. An expected `null` matches
/// only a key that is there with the value `null`.
#[track_caller]
pub fn assert_has(actual: &Value, expected: &Value) {
    fn has(actual: &Value, expected: &Value) -> bool {
        match expected {
            Value::Object(fields) => actual.as_object().is_some_and(|actual| {
                fields.iter().all(|(key, value)| {
                    actual.get(key).map_or(value == ABSENT, |actual| has(actual, value))
                })
            }),
            Value::Array(items) => actual.as_array().is_some_and(|all| {
                all.len() == items.len() && all.iter().zip(items).all(|(it, item)| has(it, item))
            }),
            _ => actual == expected,
        }
    }
    assert!(has(actual, expected), "expected {expected}\nin {actual:#}");
}

#[track_caller]
pub fn assert_contains(text: &(impl ToString + ?Sized), part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}

#[test]
fn assert_has_distinguishes_a_missing_key_from_a_null() {
    let matches = |actual: Value, expected: Value| {
        std::panic::catch_unwind(|| assert_has(&actual, &expected)).is_ok()
    };
    assert!(matches(json!({ "a": null }), json!({ "a": null })));
    assert!(!matches(json!({}), json!({ "a": null })));
    assert!(matches(json!({}), json!({ "a": ABSENT })));
    assert!(!matches(json!({ "a": null }), json!({ "a": ABSENT })));
}

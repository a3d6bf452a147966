//! This module looks for the tools that behave differently in a clean checkout: those that trust a
//! folder by its path, test runners that watch for changes, and database servers.

use super::variables::NO_DATABASE;
use super::{Difference, Fix, Search, quoted};
use crate::languages::javascript::package_json;
use crate::languages::shell;

const WATCHING: &str =
    "watching for|waiting for file changes|watch usage|watch mode|waiting for changes";

/// Returns the differences that the output names plainly.
pub(super) fn differences(search: &Search) -> Vec<Difference> {
    let clues = &search.clues;
    let trust = |tool: &str, command: &str| Difference {
        cause: format!("{tool} trusts a folder by its path, and a clean checkout has another path"),
        fixes: vec![Fix::BeforeSetup(command.into())],
    };
    let mut found = Vec::new();
    found.extend(clues.shows("direnv allow").then(|| trust("direnv", "direnv allow")));
    found.extend(clues.shows("mise trust").then(|| trust("mise", "mise trust")));
    found.extend(watcher(search));
    found
}

/// Returns a difference that counts only if no other explains the failure.
pub(super) fn weaker_difference(search: &Search) -> Option<Difference> {
    direnv(search).or_else(|| unreachable_database(search))
}

/// Returns a difference if the run lacked a program or a variable that direnv gives the user's shell.
fn direnv(search: &Search) -> Option<Difference> {
    let (clues, validate) = (&search.clues, search.base.validate);
    let folder = search.folder();
    let file =
        folder.ancestors().map(|dir| dir.join(".envrc")).find(|it| !search.read(it).is_empty())?;
    let text = search.read(&file);
    let sets_path = ["PATH_add", "PATH=", "use ", "layout "].iter().any(|it| text.contains(it));
    let mut exported =
        text.lines().filter_map(|line| line.trim().strip_prefix("export ")?.split('=').next());
    // A variable that direnv has already loaded into this process only needs to be passed on.
    let lacks_variable =
        exported.any(|it| !search.base.withheld.contains_key(it) && clues.misses(it));
    let lacks_program =
        sets_path && clues.could_not_run && clues.shows("command not found|: not found");
    if validate.contains("direnv")
        || search.base.result.is_setup_failure
        || !lacks_variable && !lacks_program
    {
        return None;
    }
    let mut fixes = vec![
        Fix::BeforeSetup("direnv allow".into()),
        Fix::Validate(format!("direnv exec . bash -c {}", quoted(validate))),
    ];
    fixes.extend(search.lacking.contains(&file).then(|| search.copy(&file)));
    Some(Difference {
        cause: format!("direnv loads `{}` only into your own shell", file.display()),
        fixes,
    })
}

/// Returns a difference if the run hung because its test runner waits for changes.
fn watcher(search: &Search) -> Option<Difference> {
    let (validate, scripts) =
        (search.base.validate, search.read(search.folder().join("package.json")));
    let name = shell::words(validate).pop()?;
    let script = package_json::scripts(&scripts).into_iter().find(|script| script.0 == name);
    let command = script.as_ref().map_or(validate, |script| &script.1);
    let is_watch_flag = |word: &&str| word.starts_with("--watch") || ["watch", "-w"].contains(word);
    let once: Vec<_> = command.split(' ').filter(|word| !is_watch_flag(word)).collect();
    let has_flag = once.join(" ") != command;
    let path = if script.is_some() { r#"PATH="$PWD/node_modules/.bin:$PATH"; "# } else { "" };
    let fixes = has_flag.then(|| Fix::Validate(format!("{path}{}", once.join(" "))));
    let cause = "the tests watch for changes although `CI` is set, so `validate` needs a command that runs them once";
    (search.clues.has_hung && (has_flag || search.clues.shows(WATCHING)))
        .then(|| Difference { cause: cause.into(), fixes: fixes.into_iter().collect() })
}

/// Returns a difference if the tests need a database server that nothing has started.
fn unreachable_database(search: &Search) -> Option<Difference> {
    let servers = [
        ("PostgreSQL", ":5432|port 5432|.pgsql."),
        ("MySQL", ":3306|mysql server"),
        ("Redis", ":6379"),
    ];
    let clues = &search.clues;
    let (server, _) =
        servers.iter().find(|(_, signs)| clues.shows(NO_DATABASE) && clues.shows(signs))?;
    let cause = format!(
        "the tests cannot use a {server} server; start one, or have `services:` start one for each task"
    );
    Some(Difference { cause, fixes: Vec::new() })
}

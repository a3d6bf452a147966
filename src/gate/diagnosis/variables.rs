//! This module looks for the environment variables that a failed run lacked: those in the user's
//! environment, and those in an untracked `.env` file.

use std::env;
use std::path::Path;

use super::clues::has_word;
use super::{Difference, Fix, Search};
use crate::domain::error::Result;
use crate::domain::gate_settings::commands::is_variable_name;
use crate::domain::glob;
use crate::os::files;

/// The phrases with which a registry or a remote refuses a request. See `Clues::shows`.
const REFUSED: &str = "401|403|e404|404 not found|unauthorized|forbidden|authentication|failed to replace env|\
    environment variable not found|permission denied (publickey|no matching distribution|not found in the package registry";
/// The phrases with which a client reports that it cannot use its database.
pub const NO_DATABASE: &str = "connection refused|econnrefused|connection to server|could not connect to server|\
    password authentication failed|no password supplied|\" does not exist";

/// Globs of variables that tools read without naming them in their errors, each with the phrases that
/// show that such a variable is lacking.
const UNNAMED: [(&str, &str); 7] = [
    (
        "{MAVEN_OPTS,MAVEN_ARGS,JAVA_TOOL_OPTIONS}",
        "could not be resolved|could not resolve|pkix path",
    ),
    (
        "{UV_INDEX_*,UV_EXTRA_INDEX_URL,PIP_EXTRA_INDEX_URL,POETRY_HTTP_BASIC_*,CARGO_REGISTRIES_*,YARN_NPM_AUTH_*,GOPRIVATE}",
        REFUSED,
    ),
    ("SSH_AUTH_SOCK", "permission denied (publickey"),
    ("{PGHOST,PGPORT,PGUSER,PGPASSWORD,PGDATABASE}", NO_DATABASE),
    ("DOCKER_HOST", "docker daemon|docker environment"),
    ("NODE_OPTIONS", "err_ossl|heap out of memory|experimental-vm-modules"),
    ("CLASSPATH", "classnotfound|noclassdeffound|does not exist"),
];
/// Globs of the variables that say where a server is. A project that mentions one reads it.
const ADDRESSES: &str = "{*DATABASE*,*DB_*,*POSTGRES*,*REDIS*,*MYSQL*,*MONGO*,*_DSN}";
/// Globs of the variables without which a test may wait for ever.
const SWITCHES: &str = "{*TEST*,*MOCK*,*FAKE*,*OFFLINE*,*WATCH*,*HEADLESS*,*INTERACTIVE*}";
/// A regular expression for the ways in which a project loads a `.env` file.
const LOADS_FILE: &str =
    r#"dotenv|env.file|EnvFile|[ "'/]\.env|bun test|"(vite|vitest|next|prisma|react-scripts)""#;
/// A regular expression for the ways in which code reads the environment.
const READS_ENVIRONMENT: &str =
    r"process\.env|meta\.env|Bun\.env|environ|[Gg]etenv|LookupEnv|env::var|env!|ENV\[";
/// The variables that list the folders in which modules are looked for.
const SEARCH_PATHS: [&str; 4] = ["PYTHONPATH", "NODE_PATH", "RUBYLIB", "PERL5LIB"];
/// The files in which a package manager may be told to take a token from a variable.
const REGISTRY_FILES: [&str; 4] = [".npmrc", ".yarnrc.yml", "bunfig.toml", "requirements.txt"];

pub(super) fn differences(search: &Search) -> Result<Vec<Difference>> {
    let mut found = Vec::new();
    let is_refused = search.clues.could_not_run && search.clues.shows(REFUSED);
    let mut supplied = Vec::new();
    for file in search.lacking_named(|name| glob::matches("{.env.*,*.env}", name)) {
        let text = search.read(file);
        let names = text
            .lines()
            .filter_map(|line| line.split_once('=')?.0.split(' ').rfind(|it| !it.is_empty()));
        let names: Vec<_> =
            names.filter(|name| !name.starts_with('#')).map(str::to_owned).collect();
        let is_for_tests = !["prod", "staging", "example", "bak"]
            .iter()
            .any(|it| file.to_string_lossy().contains(it));
        // A file is there however Nightsmith is started, but helps only if the project loads it.
        if let Some(name) = first_needed(search, &names)?.filter(|_| is_for_tests)
            && (search.base.validate.contains("env") || search.mentions(LOADS_FILE)?)
        {
            let cause = format!("`{name}` is set in your untracked file `{}`", file.display());
            found.push(Difference { cause, fixes: vec![search.copy(file)] });
            supplied.extend(names);
        }
    }
    for file in search.lacking_named(|name| is_refused && REGISTRY_FILES[..3].contains(&name)) {
        let cause =
            format!("the registry's settings are in your untracked file `{}`", file.display());
        found.push(Difference { cause, fixes: vec![search.copy(file)] });
    }
    let registry_settings = if is_refused { registry_settings(search) } else { String::new() };
    let mut names = Vec::new();
    for (name, value) in search.base.withheld.iter().filter(|(name, _)| !supplied.contains(name)) {
        let is_unnamed =
            |(names, signs): &(&str, &str)| glob::matches(names, name) && search.clues.shows(signs);
        if has_word(&registry_settings, name)
            || UNNAMED.iter().any(is_unnamed)
            || SEARCH_PATHS.contains(&&**name) && has_missing_module(search, value)
            || is_needed(search, name)?
        {
            names.push(name.clone());
        }
    }
    if !names.is_empty() {
        let cause =
            format!("your environment has `{}`, which a task does not get", names.join("`, `"));
        found.push(Difference { cause, fixes: names.into_iter().map(Fix::PassEnv).collect() });
    }
    Ok(found)
}

fn first_needed(search: &Search, names: &[String]) -> Result<Option<String>> {
    for name in names {
        if is_needed(search, name)? {
            return Ok(Some(name.clone()));
        }
    }
    Ok(None)
}

/// Returns true if the run points to the variable, and the project reads it from the environment. A
/// run that hangs or cannot reach a server names no variable, so then the name must suggest it.
fn is_needed(search: &Search, name: &str) -> Result<bool> {
    let clues = &search.clues;
    if !is_variable_name(name) || clues.misses_variable(name) {
        return Ok(is_variable_name(name));
    }
    let is_suspect = clues.misses(name)
        || clues.has_hung && glob::matches(SWITCHES, name)
        || glob::matches(ADDRESSES, name) && clues.shows(NO_DATABASE);
    if !is_suspect || has_word(search.base.validate, name) {
        return Ok(is_suspect);
    }
    let with = |start: &str| search.mentions(&format!("{start}{name}([^A-Za-z0-9_]|$)"));
    // A short name such as `DEBUG` or `NAME` may also be an ordinary word.
    let start = if name.contains('_') { "" } else { "(env\\.|[\"'])" };
    Ok(with("\\$[{(]?")? || with(start)? && search.mentions(READS_ENVIRONMENT)?)
}

/// Returns the text of the registry settings that apply to the run.
fn registry_settings(search: &Search) -> String {
    let (work_dir, root) = (search.base.work_dir, &search.base.project.root);
    let folders = work_dir.package_folders().into_iter();
    let folders = folders.filter_map(|dir| Some(root.join(dir.strip_prefix(&work_dir.root).ok()?)));
    let files =
        folders.chain(env::home_dir()).flat_map(|dir| REGISTRY_FILES.map(|it| dir.join(it)));
    files.map(|file| search.read(file) + "\n").collect()
}

/// Returns true if one of the folders in `search_path` has a module that the run could not find.
fn has_missing_module(search: &Search, search_path: &str) -> bool {
    let folders = env::split_paths(search_path).map(|dir| search.base.project.folder().join(dir));
    let modules: Vec<_> = folders.flat_map(|dir| files::entries(&dir)).collect();
    let is_there = |name: &&str| {
        let first = name.split(['.', '/']).next().map(Path::new).map(Path::as_os_str);
        modules.iter().any(|module| module.file_prefix() == first)
    };
    search.clues.missing_names().iter().any(is_there)
}

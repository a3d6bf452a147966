//! This module chooses the environment variables that a command gets.
//!
//! The variables come from an allow-list, and paths into the user's checkout are redirected to the
//! task's own.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::{WorkDir, venv};
use crate::formats::{connections, credentials};
use crate::languages;
use crate::os::host;
use crate::workspace::{config, token};

/// `Variables` maps the names of environment variables to their values.
pub type Variables = BTreeMap<String, OsString>;

/// The variables that every command gets, separated by white space. In these lists, `*` stands for
/// any text.
const PORTABLE: &str = "
    TERM TZ HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY http_proxy https_proxy all_proxy no_proxy
    GOPROXY NPM_CONFIG_REGISTRY npm_config_registry PIP_INDEX_URL UV_DEFAULT_INDEX UV_INDEX_URL";
/// The variables that describe this machine. A container or a virtual machine does not get them.
const LOCAL: &str = "
    PATH HOME USER LOGNAME SHELL TMPDIR LANG LANGUAGE LC_* XDG_*
    SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE CURL_CA_BUNDLE
    CARGO_HOME CARGO_HTTP_CAINFO RUSTUP_HOME RUSTUP_TOOLCHAIN
    GOPATH GOROOT GOCACHE GOMODCACHE JAVA_HOME GRADLE_USER_HOME DOTNET_ROOT SDKROOT DEVELOPER_DIR
    NVM_DIR PNPM_HOME VOLTA_HOME COREPACK_HOME
    PYENV_ROOT PYENV_VERSION VIRTUAL_ENV CONDA_PREFIX PIP_CERT
    ASDF_DIR ASDF_DATA_DIR ASDF_*_VERSION MISE_DATA_DIR MISE_ENV MISE_*_VERSION
    RBENV_ROOT RBENV_VERSION GEM_HOME GEM_PATH LD_LIBRARY_PATH PKG_CONFIG_PATH";

/// Returns the secrets of the workspace in `dir`, even if its config is invalid, and those in this
/// process's environment.
pub fn secrets(dir: &Path) -> Vec<String> {
    let of_config = config::load(dir).map(|config| connections::secrets(&config));
    let mut secrets = of_config.unwrap_or_else(|_| config::secrets_best_effort(dir));
    secrets.extend(token::existing(dir).into_iter().chain(process_secrets()));
    secrets
}

/// Returns the secrets in this process's environment.
pub fn process_secrets() -> Vec<String> {
    let mut secrets = Vec::new();
    for (name, value) in host::select_variables(["*"]) {
        let Ok(value) = value.into_string() else { continue };
        secrets.extend(credentials::passwords_in(&value));
        // The path of a file that holds a secret is not itself a secret.
        let is_path = value.starts_with('/') && Path::new(&value).exists();
        secrets.extend((credentials::is_secret_name(&name) && !is_path).then_some(value));
    }
    secrets
}

/// Returns the user's variables that a command does not get, and that could matter to a project.
pub fn withheld(passed: &[String]) -> BTreeMap<String, String> {
    // These describe the user's terminal or shell, or are given other values.
    const IRRELEVANT: &str = "_ PWD OLDPWD SHLVL CI PORT NIGHTSMITH_* COMPOSE_PROJECT_NAME \
        CARGO_TARGET_DIR RUST_BACKTRACE RUST_LOG NO_COLOR FORCE_COLOR COLORTERM TERM_* COLUMNS LINES";
    let mut variables = BTreeMap::from_iter(host::select_variables(["*"]));
    for (name, _) in select(&[PORTABLE, LOCAL, IRRELEVANT], passed) {
        variables.remove(&name);
    }
    variables.into_iter().map(|(name, value)| (name, value.to_string_lossy().into())).collect()
}

/// Returns the variables that any child on this machine gets: the allow-list, and those named in
/// `passed`.
pub fn allowed(passed: &[String]) -> Vec<(String, OsString)> {
    select(&[PORTABLE, LOCAL], passed)
}

fn select(lists: &[&str], passed: &[String]) -> Vec<(String, OsString)> {
    host::select_variables(
        lists
            .iter()
            .flat_map(|list| list.split_ascii_whitespace())
            .chain(passed.iter().map(String::as_str)),
    )
}

/// Returns the shell for set-up and validation. Bash is preferred, because people write those
/// commands for the shell that they type in.
pub fn shell() -> OsString {
    let bash = host::find_program("bash", &env::var_os("PATH").unwrap_or_default());
    bash.map_or("sh".into(), Into::into)
}

/// Returns the variables for a command in `work_dir`. If the sandbox lacks the host's tools, `PATH`
/// holds only the folders to put in front of the guest's own `PATH`.
pub(super) fn for_work_dir(
    work_dir: &WorkDir,
    passed: &[String],
    has_hosts_tools: bool,
) -> Variables {
    let mut variables = Variables::from_iter(if has_hosts_tools {
        allowed(passed)
    } else {
        select(&[PORTABLE], passed)
    });
    // Without this, some test runners watch for changes and never exit.
    variables.entry("CI".into()).or_insert_with(|| "true".into());
    let Some(origin) = &work_dir.origin else { return variables };
    let redirect = |path: PathBuf| {
        path.strip_prefix(&origin.root).map_or(path.clone(), |inner| work_dir.root.join(inner))
    };
    let list = |variables: &BTreeMap<_, OsString>, name| {
        variables.get(name).iter().flat_map(env::split_paths).collect::<Vec<_>>()
    };
    let (mut path, mut python_path) = (list(&variables, "PATH"), list(&variables, "PYTHONPATH"));
    // If the repository contains the user's home, the paths stay as they are, so that tools
    // installed in the home are still found.
    if env::home_dir().is_none_or(|home| !home.starts_with(&origin.root)) {
        path = path.into_iter().map(redirect).collect();
        python_path = python_path.into_iter().map(redirect).collect();
    }
    if let Some(task_venv) = venv::find(work_dir) {
        let user_venv = variables.insert("VIRTUAL_ENV".into(), task_venv.clone().into());
        path.retain(|dir| user_venv.as_ref().is_none_or(|user_venv| !dir.starts_with(user_venv)));
        path.insert(0, task_venv.join("bin"));
    } else if venv::is_package(&work_dir.folder) {
        // An editable install outside any virtual environment would import the user's checkout.
        let source = work_dir.folder.join("src");
        python_path.insert(0, if source.is_dir() { source } else { work_dir.folder.clone() });
    }
    for (name, dirs) in [("PATH", path), ("PYTHONPATH", python_path)] {
        if let (false, Ok(joined)) = (dirs.is_empty(), env::join_paths(dirs)) {
            variables.insert(name.into(), joined);
        }
    }
    variables.extend(
        isolation_overrides(work_dir).into_iter().map(|(name, value)| (name.into(), value)),
    );
    variables
}

/// Returns variables that turn off the caches from which a test runner would report results without
/// running the tests.
pub fn without_test_caches() -> Vec<(String, OsString)> {
    // Setting `GOFLAGS` hides the flags that `go env -w` has stored, so they are repeated in it.
    let config = if cfg!(target_os = "macos") { "Library/Application Support" } else { ".config" };
    let config = host::variable("XDG_CONFIG_HOME")
        .map_or_else(|| env::home_dir().unwrap_or_default().join(config), PathBuf::from);
    let stored = std::fs::read_to_string(config.join("go/env")).unwrap_or_default();
    let stored = stored.lines().find_map(|line| line.strip_prefix("GOFLAGS=")).map(String::from);
    let with_flag = |value: Option<String>, flag| format!("{} {flag}", value.unwrap_or_default());
    let variables = [
        ("GOFLAGS", with_flag(host::variable("GOFLAGS").or(stored), "-count=1")),
        ("GRADLE_OPTS", with_flag(host::variable("GRADLE_OPTS"), "-Dorg.gradle.caching=false")),
        ("TURBO_FORCE", "true".into()),
        ("NX_SKIP_NX_CACHE", "true".into()),
        ("NX_DAEMON", "false".into()),
    ];
    variables.into_iter().map(|(name, value)| (name.into(), value.trim().into())).collect()
}

/// Returns variables that override settings through which one checkout could affect another.
fn isolation_overrides(work_dir: &WorkDir) -> Vec<(&'static str, OsString)> {
    let fixed = languages::each(|language| language.isolating_variables);
    let mut variables: Vec<_> = fixed.map(|(name, value)| (*name, value.into())).collect();
    let has = |dir: &&Path, file| dir.join(file).exists();
    let crate_root = work_dir.folders().find(|dir| has(dir, "Cargo.lock"));
    let crate_root =
        crate_root.or_else(|| work_dir.folders().filter(|dir| has(dir, "Cargo.toml")).last());
    variables.extend(crate_root.map(|dir| ("CARGO_TARGET_DIR", dir.join("target").into())));
    variables
}

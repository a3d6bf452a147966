//! These tests run tasks in projects with real toolchains. The task's branch must decide the
//! result, whatever the user's checkout holds, and even if the user's environment points at that
//! checkout.

use std::env;

use serde_json::json;

use crate::gate::{SUITE, with_suite};
use crate::support::{COMMIT, FIX, World, assert_has};

/// Asserts that the command `test` runs against the task's branch and not the user's checkout. The
/// command must pass when `file` holds `good`, and fail when it holds `bad`.
fn assert_the_branch_is_tested(world: &World, test: &str, file: &str, [good, bad]: [&str; 2]) {
    let work = |id: &str, content: &str| {
        let agent = format!("echo '{content}' > {file}; {test} > \"$HOME/own-run\" 2>&1; echo $?");
        let args = ["do", "Change it", "--json", "--iterations=1", "--id", id, "--agent-command"];
        world.run(&[&args[..], &[&agent]].concat()).stderr_has(&format!("`{test}` (detected"))
    };
    world.commit(&[(file, good)]);
    world.sh(test).succeeds();
    let broken = work("breaks", bad).exits(1).json();
    assert_has(&broken, &json!({"failure": {"class": "test"}, "diff": {"files": 1}}));
    assert_ne!(broken["answer"], "0", "the agent's own run tested the user's checkout");
    world.sh(test).succeeds();

    world.commit(&[(file, bad)]);
    assert_ne!(world.sh(test).code, 0);
    let fixed = work("mends", good).succeeds().json();
    assert_has(&fixed, &json!({"verdict": "proven", "diff": {"files": 1}, "answer": "0"}));
    assert_ne!(world.sh(test).code, 0);
}

/// Copies this machine's pip, certificate and proxy variables into the world, so that installers
/// can reach the package registry.
fn inherit_network_settings(world: &mut World) {
    let is_wanted = |name: &str| {
        name.starts_with("PIP_") || name.contains("CERT") || name.to_lowercase().ends_with("_proxy")
    };
    env::vars()
        .filter(|(name, _)| is_wanted(name))
        .for_each(|(name, value)| world.set_env(&name, &value));
}

#[test]
#[ignore = "needs Python with venv, and PyPI"]
fn python_tests_the_branch_despite_an_editable_install() {
    let (mut world, place) = (World::new(), ".venv");
    inherit_network_settings(&mut world);
    world.commit(&[
        (".gitignore", ".venv\n*.egg-info\n__pycache__\n.pytest_cache\n"),
        ("pyproject.toml", "[project]\nname = 'app'\nversion = '1'\n"),
        ("src/app/__init__.py", ""),
        ("tests/test_app.py", "import app\n\ndef test_value():\n    assert app.VALUE == 1\n"),
    ]);
    world.sh(&format!("python3 -m venv {place} && {place}/bin/pip install pytest -e .")).succeeds();
    let venv = world.repo.join(place).canonicalize().unwrap();
    world.set_env("VIRTUAL_ENV", venv.to_str().unwrap());
    world.set_env(
        "PATH",
        &format!("{}/bin:{}:/usr/bin:/bin", venv.display(), world.home_path("bin")),
    );
    // The versions differ in size, or Python would reuse stale bytecode in the user's checkout.
    let versions = ["VALUE = 1", "VALUE = 22"];
    assert_the_branch_is_tested(&world, "python3 -m pytest", "src/app/__init__.py", versions);
    world
        .do_task("touch new", &["--validate=pytest", "--iterations=1", "--base=nightsmith/mends"])
        .succeeds();
}

#[test]
#[ignore = "needs Python with venv"]
fn python_in_a_subfolder_tests_the_branch_wherever_its_environment_is() {
    for (place, python) in [("../home/env", "python"), ("venv", "venv/bin/python")] {
        let mut world = World::new();
        world.commit(&[(".gitignore", "venv\n"), ("backend/app.py", "")]);
        let link =
            format!("echo \"$PWD/backend\" > \"$(echo {place}/lib/*/site-packages)/app.pth\"");
        world.sh(&format!("python3 -m venv --without-pip {place} && {link}")).succeeds();
        let venv = world.repo.join(place).canonicalize().unwrap();
        world.set_env("VIRTUAL_ENV", venv.to_str().unwrap());
        world.set_env(
            "PATH",
            &format!("{}/bin:{}:/usr/bin:/bin", venv.display(), world.home_path("bin")),
        );
        let flags = ["--iterations=1", "--validate", &format!("{python} -c 'import app'")];
        let failed = world
            .do_task("echo 'broken(' > backend/app.py", &flags)
            .stderr_has("on the base, validation passed");
        assert_eq!(failed.json()["failure"]["class"], "build");
    }
}

#[test]
#[ignore = "needs Node.js and npm"]
fn node_tests_the_branch_whether_a_local_package_is_linked_or_copied() {
    let world = node_project(r#""workspaces":["lib"]"#);
    let versions = ["module.exports = 1", "module.exports = 2"];
    assert_the_branch_is_tested(&world, "npm test", "lib/index.js", versions);

    let world = node_project(r#""dependencies":{"lib":"file:lib"}"#);
    let broken = world
        .do_task("echo 'broken(' > lib/index.js", &["--validate", "npm test", "--iterations=1"]);
    broken.exits(1).stderr_has("on the base, validation passed");
}

/// Returns a world with an installed Node.js project. `lib` is the entry of `package.json` that
/// brings in the local package.
fn node_project(lib: &str) -> World {
    let world = World::new();
    world.link_program("node");
    world.link_program("npm");
    world.commit(&[
        (".gitignore", "node_modules\n"),
        (".npmrc", "offline=true\naudit=false\ninstall-links=true\nupdate-notifier=false\n"),
        ("package.json", &format!(r#"{{"name":"app",{lib},"scripts":{{"test":"node --test"}}}}"#)),
        ("lib/index.js", "module.exports = 1"),
        ("lib/package.json", r#"{"name":"lib","version":"1.0.0"}"#),
        ("app.test.js", "require('node:assert').equal(require('lib'), 1)"),
    ]);
    world.sh("npm install").succeeds();
    world.commit(&[]);
    world
}

#[test]
fn rust_tests_the_branch_despite_a_shared_target_folder() {
    let mut world = World::new();
    world.link_cargo();
    let config = format!("[build]\ntarget-dir = {:?}\n", world.home_path("target"));
    crate::support::write(&world.home.join(".cargo/config.toml"), &config);
    world.commit(&[
        (
            "Cargo.toml",
            "[package]\nname = 'app'\nedition = '2024'\n[lib]\ndoctest = false\ntest = false\n",
        ),
        ("src/lib.rs", ""),
        ("tests/value.rs", "#[test]\nfn value() { assert_eq!(app::VALUE, 1) }"),
    ]);
    world.sh("cargo generate-lockfile --offline").succeeds();
    let versions = ["pub const VALUE: u8 = 1;", "pub const VALUE: u8 = 2;"];
    assert_the_branch_is_tested(&world, "cargo test", "src/lib.rs", versions);
}

#[test]
fn a_bare_repository_is_refused_as_a_project() {
    let world = World::new();
    world.git(&["clone", "--quiet", "--bare", ".", "../bare.git"]);
    world
        .do_task("touch stray", &["--project=../bare.git"])
        .exits(2)
        .stderr_has("is a bare repository");
}

#[test]
fn an_empty_git_folder_is_not_treated_as_a_repository() {
    let world = World::new();
    world.sh("mkdir -p ../outer/.git ../outer/plain inner/.git").succeeds();
    world
        .sh("cd ../outer/plain && nightsmith submit Go --id=a --agent-command true --no-validate")
        .succeeds()
        .stderr_has("runs in place");
    world.sh("cd inner && nightsmith create Card --id=b").succeeds();
    assert_eq!(world.listed_ids(&[]), ["b"]);
}

#[test]
#[ignore = "needs uv, and PyPI"]
fn uv_installs_the_extra_that_holds_the_test_runner() {
    let mut world = World::new();
    inherit_network_settings(&mut world);
    world.link_program("uv");
    let pyproject = "[project]\nname = 'app'\nversion = '1'\nrequires-python = '>=3.9'\n\
        [project.optional-dependencies]\ntest = ['pytest']\n";
    let test = "def test_value():\n    assert 'fixed' in open('value').read()\n";
    world.commit(&[(".gitignore", ".venv\n"), ("pyproject.toml", pyproject), ("test_a.py", test)]);
    world.sh(&format!("uv lock; {COMMIT}")).succeeds();
    let done = world.run(&["do", "Fix it", "--json", "--agent-command", FIX]).succeeds();
    assert_has(
        &done.stderr_has("uv sync --frozen --extra test").json(),
        &json!({"verdict": "proven"}),
    );
}

#[test]
#[ignore = "needs pnpm, yarn and Bun"]
fn each_package_manager_installs_the_lockfile_in_the_folder_that_the_validation_enters() {
    for manager in ["pnpm", "yarn", "bun"] {
        let world = World::new();
        world.link_programs(&["node", manager]);
        world.commit(&[
            (".gitignore", "node_modules\n"),
            ("web/package.json", r#"{"dependencies": {"local": "file:local"}}"#),
            ("web/local/package.json", r#"{"name": "local", "version": "1.0.0"}"#),
        ]);
        world.sh(&format!("(cd web && {manager} install) && {COMMIT}")).succeeds();
        let test = "(cd web && test -e node_modules/local/package.json)";
        let done =
            world.do_task(&format!("{test} && touch a.md"), &["--validate", test]).succeeds();
        done.stderr_has(&format!("`{manager} install --frozen-lockfile` passed"));
    }
}

#[test]
#[ignore = "needs Poetry"]
fn poetry_installs_its_lockfile_in_the_checkout() {
    let world = World::new();
    world.link_program("poetry");
    let pyproject = "[project]\nname = 'app'\nversion = '1'\nrequires-python = '>=3.9'\n";
    world.commit(&[
        (".gitignore", ".venv\n*.pyc\n"),
        ("pyproject.toml", pyproject),
        ("src/app/__init__.py", ""),
    ]);
    world.sh(&format!("POETRY_VIRTUALENVS_CREATE=false poetry lock && {COMMIT}")).succeeds();
    let flags = ["--iterations=1", "--validate", ".venv/bin/python -I -c 'import app'"];
    let failed = world.do_task("echo 'broken(' > src/app/__init__.py", &flags).exits(1);
    failed.stderr_has("on the base, validation passed").stdout_has("SyntaxError");
}

#[test]
fn a_validation_is_told_that_nobody_is_watching() {
    World::new().do_task(FIX, &["--validate", r#"test "$CI" = true"#]).succeeds();
}

#[test]
fn a_task_that_fails_only_on_old_failures_names_allow_failing() {
    let failed = with_suite().do_task("touch other", &["--validate", SUITE, "--iterations=1"]);
    failed.exits(1).stdout_has("`allow_failing: baseline`");
}

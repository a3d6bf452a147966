//! These benchmarks compare whole tasks in a repository with a shell script that does the same steps.

use std::fmt::Write;
use std::{env, fs};

use crate::support::{Home, NIGHTSMITH, median};

const TASKS: usize = 10;
/// The variables through which Cargo and npm find their tools, caches and registries.
const PASSED: [&str; 6] = [
    "PATH",
    "CARGO_HOME",
    "RUSTUP_HOME",
    "CARGO_HTTP_CAINFO",
    "NODE_EXTRA_CA_CERTS",
    "npm_config_registry",
];

/// A `Project` is a repository with dependencies, and the commands that a task needs in it.
struct Project {
    /// The script that creates the project in the current folder, and builds it.
    create: &'static str,
    install: &'static str,
    test: &'static str,
    /// The script that adds the function with the number `$N`, and its test.
    work: &'static str,
}

pub fn rust() {
    compare(
        "Rust",
        &Project {
            create: "cargo init -q --lib --name app --vcs none; echo target > .gitignore
            cargo add -q regex serde_json clap; cargo add -q serde -F derive; cargo test -q",
            install: "true",
            test: "cargo test",
            work: r##"echo "pub fn add_$N(x: u32) -> u32 { x + $N }" >> src/lib.rs; mkdir -p tests
            echo "#[test] fn adds_$N() { assert_eq!(app::add_$N(1), 1 + $N); }" > tests/add_$N.rs"##,
        },
    );
}

pub fn node() {
    compare("Node", &Project {
        create: "npm init -y; npm pkg set scripts.test=jest; echo node_modules > .gitignore
            npm install --no-audit express lodash jest eslint typescript; mkdir test; touch index.js
            for n in $(seq 20); do
                echo \"test('serves $n', () => expect(require('express')().get).toBeDefined())\" > test/old$n.test.js
            done",
        install: "npm ci --no-audit",
        test: "npm test",
        work: r#"echo "exports.add$N = function (x) { return x + $N; };" >> index.js
            echo "test('adds $N', () => expect(require('..').add$N(1)).toBe(1 + $N))" > test/add$N.test.js"#,
    });
}

/// Runs a script with the user's tools, and returns the seconds of wall time and of processor time.
fn run(home: &Home, script: &str) -> (f64, f64) {
    let own_home = env::home_dir().unwrap();
    let defaults = [("CARGO_HOME", ".cargo"), ("RUSTUP_HOME", ".rustup")];
    let mut command =
        home.command("time", &["--format=%e %U %S", "--output=../time", "bash", "-ec", script]);
    command.envs(defaults.map(|(name, folder)| (name, own_home.join(folder))));
    command.envs(PASSED.iter().filter_map(|name| Some((name, env::var_os(name)?))));
    let output = command.env("NIGHTSMITH", NIGHTSMITH).output().unwrap();
    assert!(output.status.success(), "{script}: {output:?}");
    let times = fs::read_to_string(home.dir.join("time")).unwrap();
    let times: Vec<f64> = times.split_whitespace().map(|it| it.parse().unwrap()).collect();
    (times[0], times[1] + times[2])
}

fn repository(create: &str) -> Home {
    let home = Home::new();
    if let Ok(config) = fs::read(env::home_dir().unwrap().join(".npmrc")) {
        fs::write(home.dir.join(".npmrc"), config).unwrap();
    }
    let identity = "git config --global user.name A; git config --global user.email a@localhost";
    run(
        &home,
        &format!("{identity}; git init -qb main\n{create}\ngit add -A; git commit -qm Start"),
    );
    home
}

/// Measures ten tasks on two slots. Each agent writes its function and runs the tests once.
fn compare(name: &str, Project { create, install, test, work }: &Project) {
    let home = repository(create);
    fs::write(home.dir.join("agent"), format!("set -e; N=$1\n{work}\n{test}\n")).unwrap();
    let step = format!(
        "git worktree add -qb by-hand-$1 ../by-hand-$1; cd ../by-hand-$1; {install}; sh ~/agent $1; {test}
        git add -A; git commit -qm Add; git worktree remove --force ."
    );
    fs::write(home.dir.join("step"), step).unwrap();
    let (theirs, _) = run(&home, &format!("seq {TASKS} | xargs -P2 -n1 sh -e ~/step"));
    let mut script = String::new();
    for number in 1..=TASKS {
        let agent = format!("--agent-command 'sh ~/agent {number}'");
        writeln!(script, "$NIGHTSMITH submit 'Add {number}' --validate '{test}' {agent}").unwrap();
    }
    let (ours, _) = run(&home, &(script + "$NIGHTSMITH run --until-idle --concurrency=2"));
    let listed = home.time(NIGHTSMITH, &["list", "--status=done", "--json"]).0;
    assert_eq!(listed.matches(r#""verdict":"proven""#).count(), TASKS);
    println!(
        "{TASKS} {name} tasks: {ours:.0} s; a shell loop {theirs:.0} s; ratio {:.2}.",
        ours / theirs
    );
}

/// Measures the processor time of a task that changes one of 50,000 files.
pub fn large_repository() {
    let home = repository(
        "for d in $(seq 500); do mkdir $d; for f in $(seq 100); do echo $d $f > $d/$f.txt; done; done",
    );
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for number in 0..6 {
        let (work, test) = (format!("echo {number} > new"), "test -e new");
        let flags = format!("--agent-command '{work}' --validate '{test}'");
        ours.push(run(&home, &format!("$NIGHTSMITH do Add {flags}")).1);
        let by_hand = format!(
            "git worktree add -qb by-hand-{number} ../by-hand; cd ../by-hand; {work}; {test}
            git add -A; git commit -qm Add; git worktree remove --force ."
        );
        theirs.push(run(&home, &by_hand).1);
    }
    let (first, ours, theirs) = (ours[0], median(&ours[1..]), median(&theirs));
    println!(
        "A task among 50,000 files: {ours:.1} s of processor time, and {first:.1} s for the first; \
         plain git {theirs:.1} s; ratio {:.2}.",
        ours / theirs
    );
}

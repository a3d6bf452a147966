//! This module has one function for each target in `fuzz/`. No input may make any of them panic or
//! hang.

use std::fs;
use std::path::{Path, PathBuf};

use jiff::tz::TimeZone;

use crate::agent::{self, rate_limit};
use crate::agent_call::LiveOutput;
use crate::domain::glob;
use crate::domain::run::Protocol;
use crate::domain::time::Time;
use crate::formats::import::{SourceFile, backlog, beads, mentat, noetic, task_master, tasksmith};
use crate::formats::{chat, config_file, dotenv, failure, hook, patch, plan, task_file};
use crate::languages::refactoring::Refactoring;
use crate::languages::syntax::SourceChange;
use crate::languages::{self, allowed_commands, census, literals, manifest, mutants, syntax};
use crate::render::events;
use crate::sandbox::step::StepFiles;
use crate::store;
pub use crate::store::fuzz::snapshot;

/// The byte that separates the files in one input. The first line of each file is its name.
const SEPARATOR: u8 = 0x1e;

/// Reads, renders and repairs the input as a log.
pub fn log_lines(bytes: &[u8]) {
    store::fuzz::log(bytes, &mut |line| drop(events::log_row(line)));
}

/// Reads the input as the output of each kind of agent, and as the payload of a hook.
pub fn agent_streams(bytes: &[u8]) {
    let dir = tempfile::tempdir().expect("a scratch folder");
    let files = || StepFiles { dir: dir.path().into() };
    fs::write(files().stdout(), bytes).expect("a scratch file");
    for protocol in agent::names().map(|name| Protocol(name.into())) {
        LiveOutput::new(&protocol, files(), std::collections::BTreeMap::new()).read();
    }
    let text = String::from_utf8_lossy(bytes);
    _ = (hook::final_message(&text), hook::start_time(&[text.into()]));
}

/// Reads the input as the output of a test runner, and as a JUnit report.
pub fn test_output(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    _ = (census::read(&text), failure::fingerprint(&[&text]), failure::claims_success(&text));
    _ = census::read_junit([(String::new(), text.to_string())].into_iter(), "", &text);
}

/// Takes the input as two versions of a source file in each language, and compares them.
pub fn source_code(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let (old, new) = text.split_once("\n---\n").unwrap_or(("", &text));
    for path in ["a.py", "a.js", "a.ts", "a.go", "a.rs", "A.java"] {
        for function in mutants::changed_functions(&[SourceChange { path, old, new }]) {
            function.breaks.iter().for_each(|it| drop(it.apply(new)));
        }
        _ = (literals::special_cases(path, new), literals::groups(path, new));
        Refactoring::between(&[SourceChange { path, old, new }]).update_test(path, old, new);
    }
}

/// Parses the input as a chat message.
pub fn chat(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let message = chat::strip_trigger(&text, &["@nightsmith".into()]).unwrap_or(&text);
    _ = chat::parse(message, Some(&["api".into()]));
}

/// Parses the input as a message about a rate limit.
pub fn reset_times(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let now = Time(1_800_000_000_000).in_zone(&TimeZone::UTC);
    _ = (rate_limit::is_limit(&text), rate_limit::reset(&text, &now));
}

/// Gives the files in the input to the importer of each other tool.
pub fn imports(bytes: &[u8]) {
    let mut files = files(bytes);
    files.sort();
    let readers = [
        tasksmith::read,
        noetic::read,
        mentat::read,
        beads::read,
        backlog::read,
        task_master::read,
    ];
    for read in readers {
        read(&files);
    }
}

/// Parses the input as a task, plan or config file, or as a project file that the gate reads. The
/// name of the first file chooses the parser.
pub fn user_files(bytes: &[u8]) {
    let files = files(bytes);
    let texts: Vec<_> = files.iter().map(|(_, bytes)| String::from_utf8_lossy(bytes)).collect();
    let (Some((path, bytes)), Some(old), Some(new)) = (files.first(), texts.first(), texts.last())
    else {
        return;
    };
    let name = path.to_str().unwrap_or_default();
    match name {
        "nightsmith.yaml" => _ = config(path, bytes),
        "plan.yaml" => _ = (plan::parse(path, bytes), plan::PlannerAnswer::read(old)),
        ".env" => _ = dotenv::settings(bytes),
        "patch" => drop(patch::files(old)),
        "command" => drop(allowed_commands::is_listed(old, &[allowed_commands::DEFAULTS, new])),
        "glob" => drop(glob::normalized(old).map(|glob| {
            let overlaps = glob::normalized(new).map(|other| glob::can_overlap(&glob, &other));
            (glob::matches(&glob, new), overlaps)
        })),
        _ if let Some(tests) = languages::inline_tests(name) => {
            drop((
                tests.restore(old, new),
                tests.split_off_removed(old, new),
                syntax::test_names(name, old),
            ));
        }
        _ if let Some(manifest) = manifest::named(name) => drop((manifest.restore)(old, new)),
        _ => _ = task_file::parse(path, bytes),
    }
}

fn config(path: &Path, bytes: &[u8]) -> Option<()> {
    let lookup = |name: &str| (name == "SET").then(|| "a: 'value'".into());
    config_file::merge(&config_file::parse(path, bytes, &lookup).ok()?, &lookup).ok().map(drop)
}

fn files(bytes: &[u8]) -> Vec<SourceFile> {
    let file = |part: &[u8]| {
        let (name, content) = part.split_at(part.iter().position(|byte| *byte == b'\n')?);
        Some((PathBuf::from(str::from_utf8(name).ok()?), content[1..].to_vec()))
    };
    bytes.split(|byte| *byte == SEPARATOR).filter_map(file).collect()
}

//! Each fuzz target holds on its seeds, among which are the inputs that once broke it.

use std::fs;

use nightsmith::unstable::fuzz;

fn holds(name: &str, target: fn(&[u8])) {
    let seeds: Vec<_> = fs::read_dir(format!("fuzz/seeds/{name}")).unwrap().flatten().collect();
    assert!(!seeds.is_empty());
    for seed in seeds {
        println!("{}", seed.path().display());
        target(&fs::read(seed.path()).unwrap());
    }
}

#[test]
fn no_seed_breaks_its_parser() {
    holds("log_lines", fuzz::log_lines);
    holds("snapshot", fuzz::snapshot);
    holds("agent_streams", fuzz::agent_streams);
    holds("test_output", fuzz::test_output);
    holds("chat", fuzz::chat);
    holds("reset_times", fuzz::reset_times);
    holds("imports", fuzz::imports);
    holds("user_files", fuzz::user_files);
}

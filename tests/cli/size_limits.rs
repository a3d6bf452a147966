//! These tests check that the size limits on task files and on output are enforced, and that they
//! leave room for real use.

use std::fmt::Write;

use serde_json::json;

use crate::support::{FIX, World, assert_has};

fn numbered(count: usize, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect()
}

#[test]
fn a_file_over_a_limit_is_refused_with_the_limit_named() {
    let mut alias_bomb = "prompt: x\nparams:\n  a0: &a0 [x, x, x, x, x, x, x, x, x]\n".to_owned();
    for level in 1..12 {
        let items = format!("*a{}, ", level - 1).repeat(9);
        writeln!(alias_bomb, "  a{level}: &a{level} [{items}]").unwrap();
    }
    let long = "x".repeat(1 << 20);
    let steps = numbered(100, |it| format!("- {{id: s{it}, prompt: x}}\n"));
    let world = World::new();
    for (name, text, cause) in [
        ("t.yaml", "#".repeat(17 << 20), "over 16 MiB"),
        ("t.yaml", format!("params: {{a: {}", "[".repeat(100_000)), "nested over 64 deep"),
        (
            "t.json",
            format!("{{\"params\": {{\"a\": {}", "[".repeat(50_000)),
            "nested over 128 deep",
        ),
        ("t.yaml", alias_bomb, "too many values"),
        (
            "t.yaml",
            format!("params: {{a: &a {long}, b: [{}]}}", "*a,".repeat(200)),
            "aliases written out",
        ),
        ("t.yaml", format!("params: {{a: {long}}}\ntasks:\n{steps}"), "inherit"),
        ("t.json", format!("[{}{{}}]", "{},".repeat(5_000_000)), "too many values"),
        ("t.yaml", format!("params:\n a:\n{}", " - a: 1\n".repeat(50_000)), "too many values"),
        ("t.json", format!("[{}{{}}]", "{},".repeat(20_000)), "over 20000 tasks"),
        ("t.json", format!("{{\"tasks\": [{}{{}}]}}", "{},".repeat(20_000)), "over 20000 tasks"),
        ("t.json", "{}".repeat(20_001), "over 20000 documents"),
        ("t.yaml", "--- {}\n".repeat(20_001), "over 20000 documents"),
    ] {
        world
            .run(&["submit", "-f", &world.write_home_file(name, &text)])
            .exits(2)
            .stderr_has(cause);
    }
    assert_eq!(world.log(), "");
}

#[test]
fn every_task_of_a_long_file_can_share_one_yaml_anchor() {
    let world = World::new();
    let rest = numbered(1500, |it| format!("- {{<<: *usual, id: t{it}}}\n"));
    let file = world
        .write_home_file("t.yaml", &format!("- &usual {{prompt: x, no_validate: true}}\n{rest}"));
    assert_eq!(world.json(&["submit", "-f", &file]).as_array().unwrap().len(), 1501);
}

#[test]
#[cfg(target_os = "linux")]
fn huge_output_is_cut_down_to_its_start_and_end() {
    let world = World::new();
    let used = "stat -L --format='%b * %B' /proc/$$/fd/1";
    let agent = format!(
        "echo first; yes | head -c 400M; until [ $(($({used}))) -lt 60000000 ]; do sleep 0.02; done; echo last; {FIX}"
    );
    world.submit("t", &agent, &["--param=timeout_minutes=1", "--iterations=1"]);
    world.run(&["run", "--until-idle"]).succeeds();
    assert_has(&world.show("t"), &json!({ "verdict": "proven" }));
    let stdout = world.json(&["output", "t"])["steps"][0]["stdout"].take();
    let stdout = stdout.as_str().unwrap();
    assert!(
        stdout.starts_with("first\ny\n") && stdout.ends_with("y\nlast\n") && !stdout.contains('\0')
    );
    assert!(stdout.contains("bytes left out") && stdout.len() < 5 << 20);
}

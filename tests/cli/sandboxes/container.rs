//! These tests run the `docker` plugin with Podman as its container engine.

use serde_json::json;

use crate::support::fake::SECRET;
use crate::support::sandboxed::{IMAGE, Sandboxed, WAIT};
use crate::support::{FIX, TEST, assert_contains, assert_has};

#[test]
#[ignore = "needs Podman"]
fn the_plugins_settings_are_applied_to_the_container() {
    let world = Sandboxed::new("podman");
    world.write_home_file("data/given", "mounted\n");
    let keys = format!(
        ", resourceLimits: {{cpus: 0.5, memory: 64m}}, additionalMounts: ['~/data:/data:ro'], env: {{API_TOKEN: {SECRET}, N: 1}}"
    );
    world.configure_with(&keys, "");
    let agent = format!(
        "touch /data/new /bin/new; echo $(cat /data/given) $N ${{#API_TOKEN}} $(id -u) $(ls /data) > seen; {WAIT}"
    );
    world.submit("t", &agent, &[]);
    let engine = world.start(&["run", "--until-idle"]);
    world.await_agent();

    let described = world.sh("podman inspect $(podman ps -q)").succeeds();
    assert_has(
        &described.json()[0]["HostConfig"],
        &json!({ "Memory": 64 << 20, "CpuQuota": 50_000, "NetworkMode": "none" }),
    );
    world.assert_no_secret_leak(&described.stdout);
    assert_contains(&world.json(&["plugin", "run", "docker"]), "nightsmith-");
    assert_eq!(
        world.sh("find ~/nightsmith-worktrees -name seen -user $(id -u) | wc -l").stdout,
        "1\n"
    );
    world.run(&["cancel", "t"]).succeeds();
    engine.finish();
    assert!(world.read_on_branch("t", "seen").starts_with(&format!("mounted 1 {} ", SECRET.len())));
    assert!(world.read_on_branch("t", "seen").ends_with(" given"));
}

#[test]
#[ignore = "needs Podman"]
fn a_task_names_its_image_as_in_tasksmith() {
    let world = Sandboxed::new("podman");
    world.sh(&format!("podman tag {IMAGE} localhost/other")).succeeds();
    let task = |image: &str| {
        let params = format!("validation_command: {TEST}, docker_image: '{image}'");
        world.run(&[
            "do",
            "--json",
            "--agent-command",
            FIX,
            "-f",
            &world.write_home_file("t.yaml", &format!("{{prompt: Fix, params: {{{params}}}}}")),
        ])
    };
    let id = task("localhost/other").succeeds().json()["id"].as_str().unwrap().to_owned();
    world.run(&["replay", &id]).stdout_has("podman (localhost/other)");
    world.run(&["receipt", &id]).stdout_has("podman (localhost/other)");

    let failed = task("127.0.0.1:1/absent").exits(1).json();
    assert_has(&failed, &json!({ "status": "failed", "iterations": 0 }));
    assert_contains(
        &failed["failure"]["reason"],
        "podman (127.0.0.1:1/absent) is unavailable: cannot pull the image",
    );
}

#[test]
#[ignore = "needs Podman"]
fn an_image_without_the_agent_fails_the_task_immediately() {
    let world = Sandboxed::new("podman");
    for (flag, name) in [("--agent=claude", "claude"), ("--agent-command=aider --yes", "aider")] {
        let failed = world.run(&["do", "Fix", "--json", "--validate", TEST, flag]).exits(1).json();
        assert_eq!(failed["status"], "failed");
        assert_contains(&failed["failure"]["reason"], "podman (localhost/busybox) lacks the agent");
        assert_contains(&failed["failure"]["reason"], name);
    }
    assert_eq!(world.events("iteration_started").len(), 2);
    world
        .run(&["doctor"])
        .exits(1)
        .stdout_has("the image localhost/busybox works, but has no `claude`");
    world.configure_with("", "agents: {own: {command: 'true'}}\ntaskDefaults: {agent: own}");
    world.run(&["doctor"]).succeeds().stdout_has("the image localhost/busybox");
    world.assert_nothing_is_left();
}

#[test]
#[ignore = "needs Podman"]
fn a_container_that_cannot_start_is_not_reported_as_a_failed_validation() {
    let world = Sandboxed::new("podman");
    world.configure_with(", additionalMounts: /no/such/folder:/data", "");
    let failed = world.do_task(FIX, &[]).exits(1).json();
    assert_contains(&failed["failure"]["reason"], "/no/such/folder");
    assert_eq!(world.events("validation_finished").len(), 0);
}

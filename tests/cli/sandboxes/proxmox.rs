//! These tests check the life cycle of a Proxmox virtual machine, and how Proxmox errors are
//! handled.

use std::fs;

use serde_json::{Value, json};

use crate::support::fake::{Fault, SECRET, reply};
use crate::support::sandboxed::{Sandboxed, WAIT};
use crate::support::{COMMIT, FIX, TEST, assert_contains, assert_has, task_args};

/// Runs a task that must fail before its first iteration, and returns the reason.
fn failure_reason(world: &Sandboxed, id: &str) -> Value {
    let mut failed = world.run(&task_args("do", id, FIX, &[])).exits(1).json();
    assert_has(&failed, &json!({ "status": "failed", "iterations": 0 }));
    failed["failure"]["reason"].take()
}

#[test]
#[ignore = "needs sshd and rsync"]
fn a_machine_is_rolled_back_for_the_next_task() {
    let world = Sandboxed::new("proxmox");
    let agent = format!("set -e; test ! -e ~/litter; touch ~/litter; pwd; {FIX}; {COMMIT}");
    for id in ["a", "b"] {
        let done = world.run(&task_args("do", id, &agent, &["--iterations=1"])).succeeds();
        assert_eq!(world.first_parents(&format!("nightsmith/{id}"), "%s"), ["mine", "Work"]);
        assert_eq!(world.files_on_branch(id), ["value"]);
        world.assert_no_secret_leak(&done.stderr);
    }
    let cluster = world.proxmox().cluster();
    assert_eq!(
        cluster.history,
        ["clone", "start", "snapshot", "stop", "rollback", "start", "stop", "rollback"]
    );
    assert_eq!(fs::read_dir(cluster.disk(100)).unwrap().count(), 0);
    drop(cluster);
    assert_contains(&world.json(&["plugin", "run", "proxmox"]), "100  ts-");
    world.run(&["doctor"]).stdout_has("Proxmox VE 8.4.1 has the template 9000");
}

#[test]
#[ignore = "needs sshd and rsync"]
fn tasksmiths_keys_and_params_configure_the_machine() {
    let world = Sandboxed::new("proxmox");
    let keys = ", destroyOnComplete: true, snapshotBeforeTask: false, poolName: agents, vmNamePrefix: night-";
    world.configure_with(keys, "taskDefaults: {sandbox: none}");
    world.proxmox().cluster().has_rival = true;
    world.proxmox().cluster().statuses.insert("qmstart", "WARNINGS: 1");
    let params = format!(
        "validation_command: {TEST}, proxmox: true, proxmox_cores: 4, proxmox_memory: 8192"
    );
    let file = world.write_home_file("t.yaml", &format!("{{prompt: Fix, params: {{{params}}}}}"));
    world.run(&["do", "--agent-command", FIX, "-f", &file]).succeeds();

    let clone = world.proxmox().api.accepted("/clone").remove(0);
    assert_has(&clone.body, &json!({ "newid": 101, "pool": "agents" }));
    assert!(clone.field("/name").starts_with("night-"));
    assert_eq!(
        world.proxmox().api.accepted("/config")[0].body,
        json!({ "cores": 4, "memory": 8192 })
    );
    let cluster = world.proxmox().cluster();
    assert_eq!(cluster.history, ["clone", "config", "start", "stop", "destroy"]);
    assert_eq!(cluster.vms.values().map(|vm| &vm.name).collect::<Vec<_>>(), ["theirs"]);
}

#[test]
#[ignore = "needs sshd and rsync"]
fn each_proxmox_error_fails_the_task_without_leaving_a_machine() {
    let world = Sandboxed::new("proxmox");
    for (kind, status) in [
        ("qmclone", "no space left on device"),
        ("qmstart", "KVM is not available"),
        ("qmsnapshot", "snapshot feature is not available"),
    ] {
        world.proxmox().cluster().statuses = [(kind, status)].into();
        assert_contains(&failure_reason(&world, kind), status);
    }
    world.proxmox().cluster().statuses.clear();
    for (id, keys, words) in [
        ("pool", ", poolName: absent", "no such pool"),
        ("template", ", templateVmId: 9001", "has no template 9001"),
        (
            "ssh",
            ", bootTimeoutSeconds: 1, sshOptions: PubkeyAuthentication no",
            "Permission denied",
        ),
    ] {
        world.configure_with(keys, "");
        assert_contains(&failure_reason(&world, id), words);
    }
    assert_eq!(world.proxmox().cluster().vms.len(), 0);
    for (status, words) in [(401, "check tokenId and tokenSecret"), (403, "privileges")] {
        world
            .proxmox()
            .api
            .fail(Fault::Answer(reply(status, json!({ "message": SECRET }))), usize::MAX);
        assert_contains(&failure_reason(&world, &status.to_string()), words);
    }
    world.assert_no_secret_leak(&world.run(&["doctor"]).exits(1).stdout_has("privileges").stdout);
    assert_eq!(world.events("step_started").len(), 0);
}

#[test]
#[ignore = "needs sshd and rsync"]
fn a_machine_that_cannot_be_stopped_is_left_for_cleanup() {
    let world = Sandboxed::new("proxmox");
    world.proxmox().cluster().statuses.insert("qmstop", "timeout");
    world.do_task(FIX, &[]).succeeds();
    world.run(&["doctor"]).stdout_has("1 virtual machine left over");
    world.proxmox().cluster().statuses.clear();
    world.run(&["workers", "--cleanup"]).succeeds();
    world.assert_nothing_is_left();
}

#[test]
#[ignore = "needs sshd and rsync"]
fn a_machine_is_kept_if_its_work_could_not_be_copied_back() {
    let world = Sandboxed::new("proxmox");
    world.submit("t", &format!("touch precious; {} & {WAIT}", world.stray), &[]);
    let engine = world.start(&["run", "--until-idle"]);
    world.await_agent();
    fs::write(world.home.join("user-key.pub"), "").unwrap();
    world.run(&["cancel", "t"]);
    engine.finish();

    world.run(&["workers", "--cleanup"]).stdout_has("VM 100 may have work in");
    let disk = world.proxmox().cluster().disk(100);
    world.sh(&format!("find '{}' -name precious", disk.display())).stdout_has("precious");
}

//! This module fakes the Proxmox VE API according to its documented rules, and runs a real sshd for
//! its virtual machines.
//!
//! Each machine is a loopback address and a folder, which serves as its user's home. As in Proxmox,
//! each change is an asynchronous task that locks the machine. A task takes effect only after the
//! client has polled it once and seen it running.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};

use super::fake::{Fake, Reply, Request, SECRET, reply};
use super::servers::free_port;
use super::{Finished, Running, World, wait_for};

const TEMPLATE: u32 = 9000;
const IDS: [u32; 4] = [100, 101, 102, 103];

/// A `Vm` is the state of one fake virtual machine.
#[derive(Clone, Default)]
pub struct Vm {
    pub name: String,
    pub is_running: bool,
    lock: Option<String>,
    /// The number of times that the guest agent has been queried since the machine started.
    agent_queries: u32,
}

/// A `Cluster` is the state of the fake server, which tests inspect and change.
#[derive(Default)]
pub struct Cluster {
    pub vms: BTreeMap<u32, Vm>,
    /// The type of each task that has ended.
    pub history: Vec<String>,
    /// The exit status for each type of task. A type that is not listed exits with `OK`.
    pub statuses: BTreeMap<&'static str, &'static str>,
    /// True if another client takes the next free id just after the API has returned it.
    pub has_rival: bool,
    tasks: Vec<Task>,
    disks: PathBuf,
}

/// A `Task` is one of Proxmox's asynchronous operations on a machine.
struct Task {
    kind: &'static str,
    vm: u32,
    name: String,
    polls: u32,
}

/// A `Proxmox` is a running fake: its API, its state and its sshd.
pub struct Proxmox {
    pub api: Fake,
    /// The YAML keys with which the `proxmox` plugin connects to this fake.
    pub keys: String,
    cluster: Arc<Mutex<Cluster>>,
    sshd: Option<Running>,
}

impl Proxmox {
    pub fn serve(world: &World) -> Self {
        let (disks, port) = (world.home.with_file_name("cluster"), free_port());
        let sshd = start_sshd(world, &disks.display().to_string(), port);
        let cluster = Arc::new(Mutex::new(Cluster { disks, ..Cluster::default() }));
        let served = cluster.clone();
        let api = Fake::serve(move |request| served.lock().unwrap().answer(request));
        let user = world.sh("id -un").stdout;
        let keys = format!(
            "host: '{}', tokenId: 'ci@pve!night', tokenSecret: {SECRET}, sshPort: {port}, sshKey: ~/user-key, sshUser: {}",
            api.url,
            user.trim()
        );
        Self { api, keys, cluster, sshd: Some(sshd) }
    }

    pub fn cluster(&self) -> MutexGuard<'_, Cluster> {
        self.cluster.lock().unwrap()
    }
}

/// Kills sshd. `World` cannot find that process, because sshd overwrites its environment with its
/// process title. If it kept running, it could answer on a port that a later test uses.
impl Drop for Proxmox {
    fn drop(&mut self) {
        if let Some(sshd) = self.sshd.take() {
            sshd.kill();
        }
    }
}

fn address(id: u32) -> String {
    format!("127.0.0.{id}")
}

fn start_sshd(world: &World, disks: &str, port: u16) -> Running {
    world
        .sh("cd; for key in host-key user-key; do ssh-keygen -qN '' -t ed25519 -f $key; done")
        .succeeds();
    let home = world.home.display();
    let listeners = IDS.map(|id| format!("ListenAddress {}:{port}\n", address(id))).concat();
    let homes = IDS.map(|id| {
        format!(
            "Match LocalAddress {}\nSetEnv \"HOME={disks}/{id}\" PATH=/usr/bin:/bin\n",
            address(id)
        )
    });
    let config = format!(
        "{listeners}HostKey \"{home}/host-key\"\nAuthorizedKeysFile \"{home}/user-key.pub\"\nStrictModes no\nKexAlgorithms curve25519-sha256\n\
         PidFile none\nPasswordAuthentication no\nPermitUserRC no\n{}",
        homes.concat()
    );
    // When run as root, sshd requires this folder, which its system service normally creates.
    _ = fs::create_dir_all("/run/sshd");
    let mut command = world.command("/usr/sbin/sshd");
    command.args(["-D", "-e", "-f", &world.write_home_file("sshd_config", &config)]);
    let mut sshd = Running::start(&mut command, &world.home.join("tmp"));
    wait_for("sshd", || {
        assert!(!sshd.has_exited(), "{}", sshd.stderr());
        sshd.stderr().matches("Server listening").count() == IDS.len()
    });
    sshd
}

fn data(data: impl Into<Value>) -> Reply {
    reply(200, json!({ "data": data.into() }))
}

fn error_reply(status: u16, message: &str) -> Reply {
    reply(status, json!({ "data": null, "message": format!("{message}\n") }))
}

impl Cluster {
    /// Returns the folder that serves as a machine's disk.
    pub fn disk(&self, id: u32) -> PathBuf {
        self.disks.join(id.to_string())
    }

    fn answer(&mut self, request: &Request) -> Reply {
        if request.header("authorization") != format!("PVEAPIToken=ci@pve!night={SECRET}") {
            return reply(401, json!(""));
        }
        match request.route()[..] {
            ["DELETE", ..] if !request.text.is_empty() => {
                error_reply(501, "Unexpected content for method 'DELETE'")
            }
            ["GET", "api2", "json", "version"] => data(json!({ "version": "8.4.1" })),
            ["GET", "api2", "json", "cluster", "nextid"] if request.query.contains_key("vmid") => {
                let id = &request.query["vmid"];
                if self.vms.contains_key(&id.parse().unwrap()) {
                    error_reply(400, "VM already exists")
                } else {
                    data(&**id)
                }
            }
            ["GET", "api2", "json", "cluster", "nextid"] => {
                let id = IDS.into_iter().find(|id| !self.vms.contains_key(id)).unwrap();
                if std::mem::take(&mut self.has_rival) {
                    self.vms.insert(id, Vm { name: "theirs".into(), ..Vm::default() });
                }
                data(id.to_string())
            }
            ["GET", "api2", "json", "nodes", "pve", "qemu"] => {
                let listed = self.vms.iter().map(|(id, vm)| {
                    let status = if vm.is_running { "running" } else { "stopped" };
                    json!({ "vmid": id, "name": vm.name, "status": status, "lock": vm.lock })
                });
                let template = json!({ "vmid": TEMPLATE, "name": "debian", "status": "stopped", "template": 1 });
                data(listed.chain([template]).collect::<Value>())
            }
            ["GET", "api2", "json", "nodes", "pve", "tasks", upid, "status"] => self
                .poll_task(usize::from_str_radix(upid.split("%3A").nth(2).unwrap(), 16).unwrap()),
            ["POST", "api2", "json", "nodes", "pve", "qemu", "9000", "clone"] => {
                self.clone_vm(&request.body)
            }
            [method, "api2", "json", "nodes", "pve", "qemu", id, ref rest @ ..] => {
                self.answer_vm_route(id.parse().unwrap(), &[&[method], rest].concat())
            }
            _ => error_reply(501, "Method not implemented"),
        }
    }

    fn clone_vm(&mut self, body: &Value) -> Reply {
        let id = u32::try_from(body["newid"].as_u64().unwrap()).unwrap();
        if body["pool"].as_str().is_some_and(|pool| pool != "agents") {
            return reply(
                400,
                json!({ "data": null, "errors": { "pool": "no such pool" }, "message": "Parameter verification failed.\n" }),
            );
        }
        if self.vms.contains_key(&id) {
            return error_reply(
                500,
                &format!("unable to create VM {id}: config file already exists"),
            );
        }
        self.vms.insert(id, Vm { name: format!("VM {id}"), ..Vm::default() });
        self.start_task("qmclone", id, body["name"].as_str().unwrap())
    }

    fn answer_vm_route(&mut self, id: u32, route: &[&str]) -> Reply {
        let Some(vm) = self.vms.get_mut(&id) else {
            return error_reply(
                500,
                &format!("Configuration file 'nodes/pve/qemu-server/{id}.conf' does not exist"),
            );
        };
        if let Some(lock) = &vm.lock {
            return error_reply(500, &format!("VM is locked ({lock})"));
        }
        let kind = match route {
            ["GET", "agent", "network-get-interfaces"] => {
                vm.agent_queries += 1;
                let interface = |name, address| json!({ "name": name, "ip-addresses": [{ "ip-address": address }] });
                let interfaces =
                    [interface("lo", "127.0.0.1".into()), interface("eth0", address(id))];
                let is_up = vm.is_running && vm.agent_queries > 1;
                return if is_up {
                    data(json!({ "result": interfaces }))
                } else {
                    error_reply(500, "QEMU guest agent is not running")
                };
            }
            ["POST", "config"] => "qmconfig",
            ["POST", "status", "start"] if vm.is_running => {
                return error_reply(500, "VM already running");
            }
            ["POST", "status", "start"] => "qmstart",
            ["POST", "status", "stop"] => "qmstop",
            ["POST", "snapshot"] => "qmsnapshot",
            ["POST", "snapshot", "pre-task", "rollback"] => "qmrollback",
            ["DELETE"] if vm.is_running => {
                return error_reply(500, "VM is running - destroy failed");
            }
            ["DELETE"] => "qmdestroy",
            _ => return error_reply(501, "Method not implemented"),
        };
        self.start_task(kind, id, "")
    }

    fn start_task(&mut self, kind: &'static str, vm: u32, name: &str) -> Reply {
        self.vms.get_mut(&vm).unwrap().lock = Some(kind[2..].into());
        self.tasks.push(Task { kind, vm, name: name.into(), polls: 0 });
        data(format!(
            "UPID:pve:{:08X}:0000A1B2:6770F000:{kind}:{vm}:ci@pve!night:",
            self.tasks.len() - 1
        ))
    }

    fn poll_task(&mut self, number: usize) -> Reply {
        self.tasks[number].polls += 1;
        let Task { kind, polls, .. } = self.tasks[number];
        let status = self.statuses.get(kind).copied().unwrap_or("OK");
        match polls {
            1 => return data(json!({ "status": "running" })),
            2 => self.finish(number, status == "OK" || status.starts_with("WARNINGS")),
            _ => {}
        }
        data(json!({ "status": "stopped", "exitstatus": status }))
    }

    fn finish(&mut self, number: usize, is_success: bool) {
        let Task { kind, vm: id, ref name, .. } = self.tasks[number];
        let (disk, vm) = (self.disk(id), self.vms.get_mut(&id).unwrap());
        let on_disk =
            |script| Finished::of(Command::new("sh").args(["-ec", script]).arg(&disk)).succeeds();
        vm.lock = None;
        self.history.push(kind[2..].into());
        match (kind, is_success) {
            ("qmclone", true) => {
                vm.name.clone_from(name);
                on_disk(r#"mkdir -p "$0""#);
            }
            ("qmclone", false) | ("qmdestroy", true) => {
                self.vms.remove(&id);
                on_disk(r#"rm -rf "$0" "$0.snapshot""#);
            }
            ("qmstart" | "qmstop", true) => {
                (vm.is_running, vm.agent_queries) = (kind == "qmstart", 0);
            }
            ("qmsnapshot", true) => drop(on_disk(r#"cp -a "$0" "$0.snapshot""#)),
            ("qmrollback", true) => drop(on_disk(r#"rm -rf "$0"; cp -a "$0.snapshot" "$0""#)),
            _ => {}
        }
    }
}

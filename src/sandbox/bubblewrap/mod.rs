//! This module is the bubblewrap backend, which runs commands in Linux namespaces through `bwrap`.
//!
//! A command sees this machine's tools, but none of the user's files. This file builds the `bwrap`
//! command line, and `tools` lists the paths that stay readable.

mod tools;

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::backend::{HostCommand, Mount, SandboxBackend, SandboxExec};
use super::environment::Variables;
use super::launch;
use super::program::{self, Argv};
use crate::domain::config::Config;
use crate::domain::error::{Error, IoContext, Result};
use crate::domain::input::{List, Switch};
use crate::domain::limits;
use crate::os::files;
use crate::workspace::locate::{self, GitFolders};
use crate::workspace::{self, Workspace};

const NAMESPACES: &str = "--unshare-user-try --unshare-pid --unshare-ipc --unshare-uts --unshare-cgroup-try \
                          --as-pid-1 --new-session --cap-drop ALL";
/// The system files that are hidden because a command that runs as root could read them.
const SYSTEM_SECRETS: [&str; 6] = [
    "/etc/shadow",
    "/etc/shadow-",
    "/etc/gshadow",
    "/etc/gshadow-",
    "/etc/ssh",
    "/etc/ssl/private",
];
/// The prefixes of the variables that name folders which tools write to. Such a variable is removed
/// unless it points into a cache, so that the tool uses its default folder inside the sandbox.
const WRITABLE_DIR_VARIABLES: [&str; 7] =
    ["TMPDIR", "XDG_", "CARGO_HOME", "GOPATH", "GOCACHE", "GOMODCACHE", "COREPACK_HOME"];

/// `Bubblewrap` is the backend that runs each command under `bwrap`.
pub struct Bubblewrap {
    program: String,
    /// The path of the user's home, at which the sandbox's own home is mounted.
    home: PathBuf,
    /// Nightsmith's own folders, which no command may see.
    hidden: Vec<PathBuf>,
    /// The host folders that the config lets commands write to.
    caches: Vec<PathBuf>,
    /// The additional host paths that the config lets commands read.
    readable: Vec<PathBuf>,
    has_network: bool,
    /// The result of the one-time check that `bwrap` works on this machine.
    start_result: OnceLock<Result<()>>,
}

/// A `MountLayer` is what the sandbox has at one path. Of several at the same path, the last wins.
enum MountLayer {
    /// A path of the host.
    Bound(Mount),
    /// A path that is covered with an empty folder or with `/dev/null`.
    Hidden(PathBuf),
    /// A new tmpfs, `/proc` or `/dev`, with the `bwrap` flag that creates it.
    Fresh(&'static str, PathBuf),
}

impl Bubblewrap {
    pub fn new(workspace: &Workspace, config: &Config) -> Result<Self> {
        if !cfg!(target_os = "linux") {
            return Err(Error::failed("bubblewrap needs Linux").hint("use the sandbox docker"));
        }
        let own = &config.sandbox.bubblewrap;
        let paths =
            |list: &Option<List>| list.iter().flat_map(|list| &list.0).map(PathBuf::from).collect();
        Ok(Self {
            program: program::find(&["bwrap"])
                .map_err(|error| error.hint("install the package bubblewrap"))?,
            home: locate::home()?,
            hidden: vec![workspace.dir.clone(), workspace::worktrees_root(config)?],
            caches: paths(&own.caches),
            readable: paths(&own.readable),
            has_network: Switch::is_on(own.network, true),
            start_result: OnceLock::new(),
        })
    }

    /// Returns every layer except the home and the step's own folders. The `hidden` paths stay
    /// hidden even inside a folder that is visible.
    fn layers(&self, hidden: Vec<PathBuf>) -> Result<Vec<MountLayer>> {
        let real: Vec<_> =
            hidden.iter().chain([&self.home]).filter_map(|path| path.canonicalize().ok()).collect();
        // The home is not hidden here: it has a layer of its own, and the tools in it must be
        // visible.
        let mut hidden: Vec<_> = hidden
            .into_iter()
            .chain(real)
            .filter(|path| path.exists() && !self.home.starts_with(path))
            .collect();
        hidden.extend(SYSTEM_SECRETS.map(PathBuf::from).into_iter().filter(|path| path.exists()));
        hidden.sort();
        hidden.dedup();
        let same = |path: &PathBuf, is_writable| {
            MountLayer::Bound(Mount { from: path.clone(), to: path.clone(), is_writable })
        };
        let mut layers: Vec<_> =
            [("--proc", "/proc"), ("--dev", "/dev"), ("--tmpfs", "/tmp"), ("--tmpfs", "/var/tmp")]
                .map(|(flag, path)| MountLayer::Fresh(flag, path.into()))
                .into();
        layers.extend(
            tools::paths(&self.home, &hidden, &self.caches).iter().map(|path| same(path, false)),
        );
        layers.extend(hidden.into_iter().map(MountLayer::Hidden));
        layers.extend(
            self.readable.iter().filter(|path| path.exists()).map(|path| same(path, false)),
        );
        for cache in &self.caches {
            if self.hidden.iter().any(|own| cache.starts_with(own)) {
                return Err(Error::failed(format!(
                    "the cache {} is Nightsmith's own folder",
                    cache.display()
                )));
            }
            fs::create_dir_all(cache).cannot("create the cache", cache)?;
            layers.push(same(cache, true));
        }
        Ok(layers)
    }

    fn argv(&self, mut layers: Vec<MountLayer>, command: &[String]) -> Argv {
        // A folder is mounted before those inside it, which it would otherwise hide.
        layers.sort_by_key(|layer| layer.path().components().count());
        let mut argv =
            program::argv(&self.program, &NAMESPACES.split_ascii_whitespace().collect::<Vec<_>>());
        argv.extend((!self.has_network).then(|| "--unshare-net".into()));
        let (text, mut read_only) =
            (|path: &Path| path.to_string_lossy().into_owned(), vec!["/".into()]);
        for layer in layers {
            read_only.retain(|path| *path != text(layer.path()));
            match layer {
                MountLayer::Bound(Mount { from, to, is_writable }) => {
                    argv.extend([
                        if is_writable { "--bind" } else { "--ro-bind" }.into(),
                        text(&from),
                        text(&to),
                    ]);
                }
                MountLayer::Hidden(path) if path.is_dir() => {
                    argv.extend(["--tmpfs".into(), text(&path)]);
                    read_only.push(text(&path));
                }
                MountLayer::Hidden(path) => {
                    argv.extend(["--ro-bind".into(), "/dev/null".into(), text(&path)]);
                }
                MountLayer::Fresh(flag, path) => argv.extend([flag.into(), text(&path)]),
            }
        }
        argv.extend(read_only.into_iter().flat_map(|path| ["--remount-ro".into(), path]));
        argv.extend(
            ["--chdir", "/", "--"].map(String::from).into_iter().chain(command.iter().cloned()),
        );
        argv
    }

    fn run_script(&self, script: &str) -> Result<String> {
        let mut layers = vec![MountLayer::Fresh("--tmpfs", self.home.clone())];
        layers.extend(self.layers(self.hidden.clone())?);
        let argv = self.argv(layers, &program::argv("/bin/sh", &["-c", script]));
        let hint = "it needs user namespaces, which a container or AppArmor may forbid; see docs/security.md";
        program::run(&argv, limits::GUEST_TIMEOUT).map_err(|error| error.hint(hint))
    }
}

impl MountLayer {
    fn path(&self) -> &Path {
        match self {
            Self::Bound(Mount { to: path, .. }) | Self::Hidden(path) | Self::Fresh(_, path) => path,
        }
    }
}

impl SandboxBackend for Bubblewrap {
    fn start(&self, _: &mut dyn FnMut() -> bool) -> Result<()> {
        self.start_result.get_or_init(|| self.run_script("true").map(drop)).clone()
    }

    fn probe(&self, agent: Option<&str>) -> Result<String> {
        let version =
            program::run(&program::argv(&self.program, &["--version"]), limits::GUEST_TIMEOUT)?;
        let found = self.run_script(&program::lookup_script(agent))?;
        program::probe_result(
            version,
            agent,
            &found,
            "name its folder under sandbox.bubblewrap.readable",
        )
    }

    fn adjust_variables(&self, _: &SandboxExec, variables: &mut Variables) {
        let is_cached =
            |value: &OsString| self.caches.iter().any(|cache| Path::new(value).starts_with(cache));
        variables.retain(|name, value| {
            !WRITABLE_DIR_VARIABLES.iter().any(|start| name.starts_with(start)) || is_cached(value)
        });
        variables.insert("HOME".into(), self.home.clone().into());
    }

    fn wrap_command(&self, exec: &SandboxExec) -> Result<HostCommand> {
        let (mut hidden, own_home) = (self.hidden.clone(), exec.dirs.home());
        if let Some(project) = &exec.job.work_dir.origin {
            hidden.extend(
                GitFolders::at(&project.root)
                    .map(|git| git.common)
                    .into_iter()
                    .chain([project.root.clone()]),
            );
        }
        let mut layers = vec![MountLayer::Bound(Mount {
            from: own_home.clone(),
            to: self.home.clone(),
            is_writable: true,
        })];
        layers.extend(self.layers(hidden)?);
        layers.extend(exec.mounts().into_iter().map(MountLayer::Bound));
        // `bwrap` creates each mount point, and would follow a symbolic link that an earlier
        // command left on the way to it.
        for inner in layers.iter().filter_map(|layer| layer.path().strip_prefix(&self.home).ok()) {
            files::prepare_path(&own_home, inner).cannot("clear", &own_home)?;
        }
        let command = launch::wrapper_argv(exec.files.shared().to_string_lossy().into(), "");
        let argv = self.argv(layers, &command).into_iter().map(Into::into).collect();
        Ok(HostCommand { dir: "/".into(), argv, ..HostCommand::default() })
    }
}

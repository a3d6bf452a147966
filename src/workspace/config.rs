//! This module loads the config from its layers: first the home workspace's file, and then this
//! workspace's.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::locate;
use crate::domain::config::Config;
use crate::domain::error::{ErrorKind, IoContext, Result};
use crate::domain::limits;
use crate::formats::connections::{self, Section};
use crate::formats::{config_file, rest_api};
use crate::os::{files, host};

/// Reads and merges the config's layers.
pub fn load(workspace: &Path) -> Result<Config> {
    let layers: Vec<_> = layers(workspace)?.into_iter().map(|(_, layer)| layer).collect();
    config_file::merge(&layers, &host::variable).map_err(|error| error.about("the config"))
}

/// Returns each layer with its file, from the lowest precedence to the highest.
pub fn layers(workspace: &Path) -> Result<Vec<(PathBuf, Config)>> {
    let home = locate::home_workspace().ok().filter(|home| home != workspace);
    let mut layers = Vec::new();
    for dir in home.as_deref().into_iter().chain([workspace]) {
        let Some(file) = file_in(dir) else { continue };
        let bytes = files::read_up_to(&file, limits::FILE_BYTES).cannot("read", &file);
        let bytes = bytes.map_err(|error| error.with_kind(ErrorKind::Invalid))?;
        for mut layer in config_file::parse(&file, &bytes, &host::variable)? {
            expand_paths(&mut layer, dir).map_err(|error| error.about(file.display()))?;
            if dir != workspace {
                // Schedules are not inherited, or the engine of every workspace would fire them.
                (layer.schedules, layer.scheduling.tasks) = (None, None);
                disable_intake(&mut layer);
                // The store is not inherited either, because a database holds one workspace's log.
                layer.store.postgres = None;
            }
            layers.push((file.clone(), layer));
        }
    }
    Ok(layers)
}

/// Returns the secrets in the config's files, as far as they can be recognised even if a file does
/// not parse.
pub fn secrets_best_effort(workspace: &Path) -> Vec<String> {
    let home = locate::home_workspace().ok();
    let files = home.as_deref().into_iter().chain([workspace]).filter_map(file_in);
    let texts = files.filter_map(|file| files::read_up_to(&file, limits::FILE_BYTES).ok());
    let settings =
        texts.flat_map(|bytes| config_file::scan_key_values(&encoding_rs::UTF_8.decode(&bytes).0));
    let filled = |value: String| value.strip_prefix('$').and_then(host::variable).unwrap_or(value);
    settings
        .flat_map(|(key, value)| connections::secrets_of_setting(&key, &filled(value)))
        .collect()
}

/// Returns the path of the workspace's config file, or where to create it.
pub fn path_in(workspace: &Path) -> PathBuf {
    file_in(workspace).unwrap_or_else(|| workspace.join("config/nightsmith.yaml"))
}

/// Returns the workspace's config file, if it has one. A TaskSmith config also counts.
pub fn file_in(workspace: &Path) -> Option<PathBuf> {
    let files =
        [workspace.join("config"), workspace.into()].map(|dir| files::entries(&dir)).concat();
    let is =
        |part: Option<&OsStr>, word: &str| part.is_some_and(|part| part.eq_ignore_ascii_case(word));
    let is_config = |file: &Path, stem: &str| {
        is(file.file_stem(), stem)
            && ["yaml", "yml", "json"].iter().any(|it| is(file.extension(), it))
    };
    ["nightsmith", "tasksmith"]
        .into_iter()
        .find_map(|stem| files.iter().find(|file| is_config(file, stem)).cloned())
}

/// Disables the inbound connections other than the REST API. An incoming message or file must reach
/// only one workspace.
fn disable_intake(config: &mut Config) {
    let Some(inbound) = config.communication.as_mut().and_then(|it| it.get_mut("inbound")) else {
        return;
    };
    let items = match inbound {
        Value::Array(items) => items,
        one => std::slice::from_mut(one),
    };
    for item in items.iter_mut().filter(|item| item.is_object()) {
        if Section::Inbound.entry(item).provider != rest_api::PROVIDER {
            item["enabled"] = false.into();
        }
    }
}

fn expand_paths(config: &mut Config, workspace: &Path) -> Result<()> {
    let projects = config.projects.values_mut().map(|project| &mut project.path);
    let others = [&mut config.workspace.projects_dir, &mut config.engine.worktree.dir];
    for path in projects.chain(others).flatten() {
        *path = locate::expand(path, workspace.parent().unwrap_or(workspace))?;
    }
    let remotes = config.projects.values_mut().filter_map(|project| project.remote.as_mut());
    let bubblewrap = &mut config.sandbox.bubblewrap;
    let lists = [&mut bubblewrap.caches, &mut bubblewrap.readable].into_iter().flatten();
    let local = remotes.filter(|remote| remote.starts_with(['~', '.']));
    for path in local.chain(lists.flat_map(|list| &mut list.0)) {
        *path = locate::expand(path.as_ref(), workspace.parent().unwrap_or(workspace))?
            .to_string_lossy()
            .into();
    }
    if let Some(path) = &mut config.memory.hot.config.memory_file {
        *path = locate::expand(path, workspace)?;
    }
    Ok(())
}

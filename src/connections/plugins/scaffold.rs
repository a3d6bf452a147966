//! This module implements `plugin create`, which writes a working plugin and its test.
//!
//! The plugin is a shell script, so that it needs nothing to be installed.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use super::community::PREFIX;
use crate::domain::error::{Error, IoContext, Result};

const MAX_NAME_BYTES: usize = 60;

/// Writes the plugin in a new folder under `parent`, and returns the path of its program.
pub fn create(parent: &Path, name: &str) -> Result<PathBuf> {
    let name = name.strip_prefix(PREFIX).unwrap_or(name);
    let is_word =
        name.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-');
    if !is_word || !name.starts_with(char::is_alphanumeric) || name.len() > MAX_NAME_BYTES {
        return Err(Error::invalid(format!(
            "a plugin's name must be up to {MAX_NAME_BYTES} lower-case letters, digits and dashes, and cannot start with a dash"
        )));
    }
    if super::is_bundled(name) {
        return Err(
            Error::invalid(format!("{name} is a bundled plugin")).hint("choose another name")
        );
    }
    let program = format!("{PREFIX}{name}");
    let folder = parent.join(&program);
    fs::create_dir(&folder).cannot("create", &folder)?;
    let files = [
        (&*program, include_str!("scaffold/plugin.sh"), 0o777),
        ("test.sh", include_str!("scaffold/test.sh"), 0o777),
        ("README.md", include_str!("scaffold/README.md"), 0o666),
    ];
    for (file, text, mode) in files {
        let path = folder.join(file);
        write(&path, &text.replace("NAME", name), mode).cannot("write", &path)?;
    }
    Ok(folder.join(program))
}

fn write(path: &Path, text: &str, mode: u32) -> io::Result<()> {
    File::options().write(true).create_new(true).mode(mode).open(path)?.write_all(text.as_bytes())
}

//! This module lists the files that git ignores in a command's own repository, besides those that
//! the project ignores.

use std::path::{Path, PathBuf};

use super::generated::SERVER_EXTENSIONS;

/// `Exclusions` describes the files in a worktree that are not an agent's work.
pub struct Exclusions {
    /// The absolute paths of single files.
    pub files: Vec<PathBuf>,
    /// True if the kinds of file that servers write are excluded too.
    pub has_services: bool,
}

impl Exclusions {
    /// Returns the lines of an ignore file for the repository whose worktree is at `root`.
    pub(super) fn patterns(&self, root: &Path) -> String {
        let mut patterns = String::new();
        for extension in SERVER_EXTENSIONS.split_ascii_whitespace().filter(|_| self.has_services) {
            patterns.extend(["\n*.", extension, "\n!*.", extension, "/"]);
        }
        for inner in self.files.iter().filter_map(|file| file.strip_prefix(root).ok()?.to_str()) {
            patterns.push_str("\n/");
            for c in inner.chars() {
                match c {
                    '\n' => patterns.push('?'),
                    '*' | '?' | '[' | '\\' | ' ' => patterns.extend(['\\', c]),
                    _ => patterns.push(c),
                }
            }
        }
        patterns + "\n"
    }
}

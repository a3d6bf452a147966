//! This module parses the output of `git diff` into files and lines.

/// A `FileDiff` is the part of a diff that concerns one file.
pub struct FileDiff<'a> {
    /// The file's path after the change.
    pub path: String,
    /// The file's path before the change, if it was renamed.
    pub old_path: Option<String>,
    pub lines: Vec<DiffLine<'a>>,
    /// True if the file is binary before or after the change.
    is_binary: bool,
    pub is_shortened: bool,
}

/// A `DiffLine` is one line of a diff.
pub struct DiffLine<'a> {
    pub kind: LineKind,
    /// The line's number: in the old file for a removed line, and otherwise in the new file. A
    /// header has none.
    pub number: Option<u32>,
    /// The line's text, including its leading `+`, `-` or space.
    pub text: &'a str,
}

/// A `LineKind` says what a line of a diff represents.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LineKind {
    /// A line that git adds, such as a hunk header or a new file mode.
    Header,
    /// A line that is unchanged.
    Context,
    Added,
    Removed,
}

const BINARY: &str = "GIT binary patch";
/// The starts of the header lines that are dropped, because they add nothing to the path.
const DROPPED_HEADERS: [&str; 4] = ["index ", "--- ", "+++ ", "similarity "];

/// Parses `diff` into one entry for each file. The contents of binary patches are left out.
pub fn files(diff: &str) -> Vec<FileDiff<'_>> {
    let (mut files, mut numbers, mut is_binary) = (Vec::new(), None, false);
    let mut previous_header = None;
    for text in diff.split_terminator('\n') {
        if let Some(both) = text.strip_prefix("diff --git ") {
            // The two names have the same length unless the file was renamed. In that case a later
            // `rename to` line corrects the path.
            let second = unquoted(both.get(both.len() / 2 + 1..).unwrap_or(both));
            let path = second.strip_prefix("b/").unwrap_or(&second).into();
            // Git lists a file twice if its type has changed, as from a file to a symbolic link.
            let is_same_file = previous_header.replace(text) == Some(text);
            if !is_same_file {
                let (old_path, lines) = (None, Vec::new());
                files.push(FileDiff {
                    path,
                    old_path,
                    lines,
                    is_binary: false,
                    is_shortened: false,
                });
            }
            (numbers, is_binary) = (None, false);
            continue;
        }
        let Some(file) = files.last_mut().filter(|_| !is_binary) else { continue };
        if text.starts_with("@@") {
            numbers = Some((first_line_number(text, '-'), first_line_number(text, '+')));
        }
        let next = |number: &mut u32| Some(std::mem::replace(number, number.saturating_add(1)));
        let (kind, number) = match (text.bytes().next(), &mut numbers) {
            (Some(b'+'), Some((_, new))) => (LineKind::Added, next(new)),
            (Some(b'-'), Some((old, _))) => (LineKind::Removed, next(old)),
            (Some(b' ') | None, Some((old, new))) => (LineKind::Context, next(old).and(next(new))),
            _ if DROPPED_HEADERS.iter().any(|start| text.starts_with(start)) => continue,
            _ if let Some(path) = text.strip_prefix("rename to ") => {
                file.path = unquoted(path);
                continue;
            }
            _ if let Some(path) = text.strip_prefix("rename from ") => {
                file.old_path = Some(unquoted(path));
                (LineKind::Header, None)
            }
            _ => (LineKind::Header, None),
        };
        is_binary = text == BINARY;
        file.is_binary |= is_binary;
        let text = match text {
            BINARY => "a binary file",
            "new file mode 120000" => "a new symbolic link",
            "deleted file mode 120000" => "a deleted symbolic link",
            other => other,
        };
        file.lines.push(DiffLine { kind, number, text });
    }
    files
}

/// Removes git's C-style quoting from a file name. The JSON parser handles all of it except the
/// rarer control characters, and a name with one of those keeps its escapes.
fn unquoted(name: &str) -> String {
    serde_json::from_str(name).unwrap_or_else(|_| name.trim_matches('"').into())
}

/// Returns the first line number of the old (`-`) or the new (`+`) side from a hunk header.
fn first_line_number(head: &str, sign: char) -> u32 {
    let range = head.split(' ').find_map(|word| word.strip_prefix(sign));
    range.and_then(|range| range.split(',').next()?.parse().ok()).unwrap_or_default()
}

impl FileDiff<'_> {
    /// Returns false if only the file's name or mode has changed, or if it is binary.
    pub fn has_lines(&self) -> bool {
        !self.is_binary && self.lines.iter().any(|line| line.kind != LineKind::Header)
    }

    /// Leaves out the lines after the first `count`, and says so in their place.
    pub fn shorten(&mut self, count: usize) {
        if self.lines.len() > count {
            let text = "The rest of this file's changes are left out.";
            self.lines.splice(count.., [DiffLine { kind: LineKind::Header, number: None, text }]);
            self.is_shortened = true;
        }
    }

    /// Returns the number of lines of this kind.
    pub fn count(&self, kind: LineKind) -> usize {
        self.lines.iter().filter(|line| line.kind == kind).count()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_becomes_a_symbolic_link_is_one_file() {
        let patch = "diff --git a/f b/f\ndeleted file mode 100644\n@@ -1,2 +0,0 @@\n-a\n-b\n\
            diff --git a/f b/f\nnew file mode 120000\n@@ -0,0 +1 @@\n+target\n";
        let sizes = |file: &FileDiff| [LineKind::Removed, LineKind::Added].map(|it| file.count(it));
        assert_eq!(files(patch).iter().map(sizes).collect::<Vec<_>>(), [[2, 1]]);
        let binary = format!("{patch}diff --git a/f b/f\n{BINARY}\nliteral 5\n");
        assert!(files(patch)[0].has_lines() && !files(&binary)[0].has_lines());
    }

    #[test]
    fn content_that_looks_like_a_header_is_content() {
        let patch = "diff --git a/a b/c b/a b/c\nindex 1..2\n--- a/a b/c\n+++ b/a b/c\n@@ -7,2 +9,2 @@ fn x\n \
            diff --git a/x b/x\n--- old\n+++ new\n\\ No newline at end of file\n\
            diff --git a/é b/longer\nsimilarity index 90%\nrename from é\nrename to longer\n\
            diff --git a/p.png b/p.png\nGIT binary patch\nliteral 5\n+abc\n";
        let files = files(patch);
        let lines =
            |file: &FileDiff| file.lines.iter().map(|it| (it.kind, it.number)).collect::<Vec<_>>();
        assert_eq!(
            files.iter().map(|file| &file.path).collect::<Vec<_>>(),
            ["a b/c", "longer", "p.png"]
        );
        let header = (LineKind::Header, None);
        assert_eq!(
            lines(&files[0]),
            [
                header,
                (LineKind::Context, Some(9)),
                (LineKind::Removed, Some(8)),
                (LineKind::Added, Some(10)),
                header
            ]
        );
        assert_eq!([lines(&files[1]), lines(&files[2])], [[header], [header]]);
    }
}

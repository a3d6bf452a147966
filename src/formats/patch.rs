//! What `git diff` prints, by file and by line.

pub struct File<'a> {
    /// After the change.
    pub path: String,
    /// Before it, if it was renamed.
    pub old_path: Option<String>,
    pub lines: Vec<Line<'a>>,
}

pub struct Line<'a> {
    pub kind: Kind,
    /// In the old file for a line that was removed, and else in the new.
    pub number: Option<u32>,
    /// With its sign.
    pub text: &'a str,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// Git's own words, such as a hunk's head or a new mode.
    Remark,
    Same,
    Added,
    Removed,
}

const BINARY: &str = "GIT binary patch";
/// They say nothing that the path does not.
const UNSHOWN: [&str; 4] = ["index ", "--- ", "+++ ", "similarity "];

pub fn files(diff: &str) -> Vec<File<'_>> {
    let (mut files, mut numbers, mut is_binary) = (Vec::new(), None, false);
    for text in diff.split_terminator('\n') {
        if let Some(both) = text.strip_prefix("diff --git ") {
            // The two names are of one length, unless a later line tells of a renaming.
            let second = unquoted(both.get(both.len() / 2 + 1..).unwrap_or(both));
            let path = second.strip_prefix("b/").unwrap_or(&second).into();
            files.push(File { path, old_path: None, lines: Vec::new() });
            (numbers, is_binary) = (None, false);
            continue;
        }
        let Some(file) = files.last_mut().filter(|_| !is_binary) else { continue };
        if text.starts_with("@@") {
            numbers = Some((start(text, '-'), start(text, '+')));
        }
        let next = |number: &mut u32| Some(std::mem::replace(number, number.saturating_add(1)));
        let (kind, number) = match (text.bytes().next(), &mut numbers) {
            (Some(b'+'), Some((_, new))) => (Kind::Added, next(new)),
            (Some(b'-'), Some((old, _))) => (Kind::Removed, next(old)),
            (Some(b' ') | None, Some((old, new))) => (Kind::Same, next(old).and(next(new))),
            _ if UNSHOWN.iter().any(|start| text.starts_with(start)) => continue,
            _ if let Some(path) = text.strip_prefix("rename to ") => {
                file.path = unquoted(path);
                continue;
            }
            _ if let Some(path) = text.strip_prefix("rename from ") => {
                file.old_path = Some(unquoted(path));
                (Kind::Remark, None)
            }
            _ => (Kind::Remark, None),
        };
        is_binary = text == BINARY;
        file.lines.push(Line {
            kind,
            number,
            text: if is_binary { "a binary file" } else { text },
        });
    }
    files
}

/// Git quotes a name as C does. JSON reads that, but for the rarer control characters, whose escapes then stay.
fn unquoted(name: &str) -> String {
    serde_json::from_str(name).unwrap_or_else(|_| name.trim_matches('"').into())
}

/// The first number of one side, from a hunk's head.
fn start(head: &str, sign: char) -> u32 {
    let range = head.split(' ').find_map(|word| word.strip_prefix(sign));
    range.and_then(|range| range.split(',').next()?.parse().ok()).unwrap_or_default()
}

impl File<'_> {
    pub fn count(&self, kind: Kind) -> usize {
        self.lines.iter().filter(|line| line.kind == kind).count()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn content_that_looks_like_a_header_is_content() {
        let patch = "diff --git a/a b/c b/a b/c\nindex 1..2\n--- a/a b/c\n+++ b/a b/c\n@@ -7,2 +9,2 @@ fn x\n \
            diff --git a/x b/x\n--- old\n+++ new\n\\ No newline at end of file\n\
            diff --git a/é b/longer\nsimilarity index 90%\nrename from é\nrename to longer\n\
            diff --git a/p.png b/p.png\nGIT binary patch\nliteral 5\n+abc\n";
        let files = files(patch);
        let lines =
            |file: &File| file.lines.iter().map(|it| (it.kind, it.number)).collect::<Vec<_>>();
        assert_eq!(
            files.iter().map(|file| &file.path).collect::<Vec<_>>(),
            ["a b/c", "longer", "p.png"]
        );
        let remark = (Kind::Remark, None);
        assert_eq!(
            lines(&files[0]),
            [
                remark,
                (Kind::Same, Some(9)),
                (Kind::Removed, Some(8)),
                (Kind::Added, Some(10)),
                remark
            ]
        );
        assert_eq!([lines(&files[1]), lines(&files[2])], [[remark], [remark]]);
    }
}

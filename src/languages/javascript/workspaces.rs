//! This module recognises the tools that run every package of a monorepo, and splits their output, in
//! which each line is labelled with its package.

use std::collections::BTreeMap;

/// The fewest lines that a label must have to count as a package. Fewer are probably just a message
/// that contains a colon.
const MIN_LINES: usize = 3;

/// Returns true if the `words` of a command tell a package manager to run scripts of other packages.
pub fn runs_other_packages(words: &[String]) -> bool {
    const SIGNS: &str =
        "-r --recursive -F --filter -w -ws --workspace --workspaces workspace workspaces";
    let is_sign = |word: &String| SIGNS.split(' ').any(|sign| word.split('=').next() == Some(sign));
    words.first().is_some_and(|it| super::PACKAGE_MANAGERS.contains(&&**it))
        && words.iter().any(is_sign)
}

/// Groups `lines` by their labels, which are removed. A tool may interleave the lines of several
/// packages.
pub fn by_label<'a>(lines: &[&'a str]) -> BTreeMap<&'a str, Vec<&'a str>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (label, rest) in lines.iter().filter_map(|line| split(line)) {
        groups.entry(label).or_default().push(rest);
    }
    groups.retain(|_, lines| lines.len() >= MIN_LINES);
    groups
}

/// Splits a line into its label and the rest. The label may be pnpm's `packages/a test: `, turbo's
/// `a:test: `, Yarn's `[a]: `, the `a: ` of Nx and Lerna, or the `[a] ` of concurrently.
pub fn split(line: &str) -> Option<(&str, &str)> {
    if let Some((label, rest)) = line.strip_prefix('[').and_then(|line| line.split_once(']')) {
        let rest = rest.strip_prefix(':').unwrap_or(rest);
        return Some((label, rest.strip_prefix(' ').unwrap_or(rest)));
    }
    let (label, rest) = line.split_once(": ").or_else(|| Some((line.strip_suffix(':')?, "")))?;
    (!label.starts_with(char::is_whitespace) && label.matches(' ').count() <= 1)
        .then_some((label, rest))
}

/// Returns true if the tool stopped at a failing package, so that others may not have run.
pub fn has_stopped_early(lines: &[&str]) -> bool {
    let turbo_skipped_tasks = || {
        let tasks = lines.iter().find_map(|line| line.trim().strip_prefix("Tasks:"))?;
        let failed = lines.iter().find_map(|line| line.trim().strip_prefix("Failed:"))?;
        let [passed, total] =
            ["successful", "total"].map(|word| crate::languages::census::tally(tasks, &[word]));
        Some(total.saturating_sub(passed) as usize > failed.split(',').count())
    };
    lines.iter().any(|line| line.contains("ERR_PNPM_RECURSIVE_RUN_FIRST_FAIL"))
        || turbo_skipped_tasks() == Some(true)
}

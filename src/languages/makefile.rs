//! This module reads a makefile, well enough to tell which commands make a target.

/// The names under which make looks for a makefile, in that order.
pub const NAMES: [&str; 3] = ["GNUmakefile", "makefile", "Makefile"];

/// Returns the text of the makefile that make would choose. `read` returns the text of a file.
pub fn text(read: &dyn Fn(&str) -> String) -> String {
    let mut texts = NAMES.into_iter().map(read);
    texts.find(|text| !text.is_empty()).unwrap_or_default().replace("\\\n", " ")
}

/// Returns the text before the colon of each rule, which may name several targets.
pub fn targets(makefile: &str) -> impl Iterator<Item = &str> {
    makefile.lines().filter_map(rule).map(|(targets, _)| targets)
}

/// Returns the target that make chooses if it is given none.
pub fn default_target(makefile: &str) -> Option<&str> {
    let mut first = targets(makefile).filter_map(|names| names.split(' ').next());
    variable(makefile, ".DEFAULT_GOAL").or_else(|| first.find(|name| !name.starts_with('.')))
}

/// Returns the files from which the makefile takes further rules.
pub fn includes(makefile: &str) -> impl Iterator<Item = &str> {
    let lines = makefile.lines().map(|line| line.trim_start_matches(['-', 's']));
    lines.filter_map(|line| line.strip_prefix("include ")).flat_map(str::split_whitespace)
}

/// Returns the commands that make `target`: a call of `make` for each prerequisite in any of its rules,
/// and then each line of its recipe.
///
/// A line whose failure make ignores ends in `|| true`. A conditional in the recipe gives the lines `if`,
/// `else` and `fi` around all its branches.
pub fn commands(makefile: &str, target: &str) -> Vec<String> {
    let (mut prerequisites, mut recipe) = (Vec::new(), Vec::new());
    let mut lines = makefile.lines();
    let is_for_target = |(targets, _): &(&str, &str)| targets.split(' ').any(|name| name == target);
    while let Some((_, rest)) = lines.find_map(|line| rule(line).filter(is_for_target)) {
        let (names, inline) = rest.split_once(';').unwrap_or((rest, ""));
        prerequisites.extend(names.split_whitespace().filter(|word| ![":", "|"].contains(word)));
        recipe
            .extend([inline.trim().into()].into_iter().chain(lines.clone().map_while(recipe_line)));
        recipe.retain(|line| !line.is_empty());
        // A conditional that starts after the recipe's last line is no part of it.
        while recipe.pop_if(|line| line == "if").is_some() {}
    }
    let prerequisites = prerequisites.into_iter().flat_map(|word| {
        let name = word.strip_prefix("$(").and_then(|it| it.strip_suffix(')'));
        name.and_then(|name| variable(makefile, name)).unwrap_or(word).split_whitespace()
    });
    prerequisites.map(|name| format!("make {name}")).chain(recipe).collect()
}

/// Returns the command in a line that follows a rule, which may be empty, or `None` if the recipe has ended.
fn recipe_line(line: &str) -> Option<String> {
    let Some(line) = line.strip_prefix('\t') else {
        return Some(match line.split([' ', '(', '#']).find(|word| !word.is_empty()) {
            _ if line.trim_start().starts_with('#') => String::new(),
            None => String::new(),
            Some("ifeq" | "ifneq" | "ifdef" | "ifndef") => "if".into(),
            Some("else") => "else".into(),
            Some("endif") => "fi".into(),
            Some(_) => return None,
        });
    };
    let command = line.trim_start_matches(['@', '-', '+']);
    let is_optional = line[..line.len() - command.len()].contains('-');
    Some(if is_optional { format!("{command} || true") } else { command.into() })
}

/// Returns the targets and the prerequisites in a line that starts a rule.
fn rule(line: &str) -> Option<(&str, &str)> {
    let line = line.split('#').next().filter(|line| !line.starts_with('\t'))?;
    let sets_variable = line.split(';').next()?.contains('=');
    line.split_once(':').filter(|_| !sets_variable)
}

/// Returns the value that the makefile first gives to a variable.
fn variable<'a>(makefile: &'a str, name: &str) -> Option<&'a str> {
    let value = |line: &'a str| {
        line.strip_prefix(name)?.trim_start_matches([' ', ':', '?']).strip_prefix('=')
    };
    makefile.lines().find_map(value).map(str::trim)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_gives_its_prerequisites_and_its_whole_recipe() {
        let makefile = "URL = http://a\nSTEPS := b c\n.PHONY: a\na: X = 1\na: $(STEPS) d ## x=1\n\t@one\n\n\
            # More\nifdef CI\n\t-two\nendif\nb:\n\tthree";
        let expected = ["make b", "make c", "make d", "one", "if", "two || true", "fi"];
        assert_eq!(commands(makefile, "a"), expected);
        let several = "a: ## Help\na: b\na:: c ; X=1 one\n\ttwo\nifdef CI\nY = 1\nendif";
        assert_eq!(commands(several, "a"), ["make b", "make c", "X=1 one", "two"]);
        assert_eq!(default_target(makefile), Some("a"));
        assert_eq!(default_target(&format!("{makefile}\n.DEFAULT_GOAL := b")), Some("b"));
    }
}

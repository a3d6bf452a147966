//! This module reads a makefile, well enough to tell which commands make a target.

/// Returns the text of the makefile that make would choose. `read` returns the text of a file.
pub fn text(read: &dyn Fn(&str) -> String) -> String {
    let mut texts = ["GNUmakefile", "makefile", "Makefile"].into_iter().map(read);
    texts.find(|text| !text.is_empty()).unwrap_or_default().replace("\\\n", " ")
}

/// Returns the target that make chooses if it is given none.
pub fn default_target(makefile: &str) -> Option<&str> {
    let mut targets = makefile.lines().filter_map(rule).filter_map(|it| it.0.split(' ').next());
    variable(makefile, ".DEFAULT_GOAL").or_else(|| targets.find(|name| !name.starts_with('.')))
}

/// Returns the commands that make `target`: a call of `make` for each prerequisite, and then each line of
/// its recipe. A line whose failure make ignores ends in `|| true`.
pub fn commands(makefile: &str, target: &str) -> Vec<String> {
    let mut lines = makefile.lines();
    let is_for_target = |(targets, _): &(&str, &str)| targets.split(' ').any(|name| name == target);
    let Some((_, prerequisites)) = lines.find_map(|line| rule(line).filter(is_for_target)) else {
        return Vec::new();
    };
    let prerequisites = prerequisites.split_whitespace().flat_map(|word| {
        let name = word.strip_prefix("$(").and_then(|it| it.strip_suffix(')'));
        name.and_then(|name| variable(makefile, name)).unwrap_or(word).split_whitespace()
    });
    let is_in_recipe = |line: &&str| {
        ["\t", "#", "ifeq", "ifneq", "ifdef", "ifndef", "else", "endif"]
            .iter()
            .any(|start| line.starts_with(start) || line.trim().is_empty())
    };
    let recipe = lines.take_while(is_in_recipe).filter_map(|line| line.strip_prefix('\t'));
    let recipe = recipe.map(|line| {
        let command = line.trim_start_matches(['@', '-', '+']);
        let is_optional = line[..line.len() - command.len()].contains('-');
        if is_optional { format!("{command} || true") } else { command.into() }
    });
    prerequisites.map(|name| format!("make {name}")).chain(recipe).collect()
}

/// Returns the targets and the prerequisites in a line that starts a rule.
fn rule(line: &str) -> Option<(&str, &str)> {
    line.split('#').next().filter(|it| !it.contains('=') && !it.starts_with('\t'))?.split_once(':')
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
        let expected = ["make b", "make c", "make d", "one", "two || true"];
        assert_eq!(commands(makefile, "a"), expected);
        assert_eq!(default_target(makefile), Some("a"));
        assert_eq!(default_target(&format!("{makefile}\n.DEFAULT_GOAL := b")), Some("b"));
    }
}

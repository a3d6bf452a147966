//! This module finds the changes to a project's source that its old tests must follow: renames,
//! moves, and fields or parameters that are newly required.
//!
//! `definitions` lists what a file defines, and this file compares two versions of those lists.
//! `update` then makes the same changes in an old test.

mod definitions;
#[cfg(test)]
mod tests;
mod update;

use std::collections::{HashMap, HashSet};

use tree_sitter::Tree;

use self::definitions::Definition;
use super::syntax::{self, SourceChange, words};

/// A `Refactoring` holds the changes to the names that a project's source defines.
#[derive(Default)]
pub struct Refactoring {
    renames: Vec<Rename>,
    /// The old and new names of the definitions that moved to another file.
    moved: HashSet<String>,
    /// The words in the paths of the files that definitions moved out of.
    source_words: HashSet<String>,
    /// The words in the paths of the files that definitions moved into.
    destination_words: HashSet<String>,
    required: Vec<RequiredMember>,
    /// Every name that the changed files define at their top, before or after the change.
    top_level: HashSet<String>,
}

/// Returns the names of the functions, types, fields and constants that a file defines.
pub fn defined_names(path: &str, source: &str) -> Vec<String> {
    let Some((_, tree)) = syntax::parse(path, source) else { return Vec::new() };
    let all = definitions::find(path, source, &tree).into_iter();
    all.filter(|it| !it.is_parameter).map(|it| it.name.into()).collect()
}

struct Rename {
    old: String,
    new: String,
    is_parameter: bool,
}

/// A `RequiredMember` is a new parameter or field that an old caller must now give a value.
struct RequiredMember {
    /// The old name of the function or type.
    owner: String,
    name: String,
    is_parameter: bool,
    position: Option<usize>,
}

/// `Members` holds definitions by the name of their owner.
type Members<'a> = HashMap<&'a str, Vec<&'a Definition<'a>>>;

impl Refactoring {
    /// Compares the old and new versions of the source files that a change touches.
    pub fn between(files: &[SourceChange]) -> Self {
        let old_trees = parse_all(files.iter().map(|file| (file.path, file.old)));
        let new_trees = parse_all(files.iter().map(|file| (file.path, file.new)));
        let (old, new) = (all_definitions(&old_trees), all_definitions(&new_trees));
        let (old_members, new_members) = (by_owner(&old), by_owner(&new));
        let old_names: HashSet<_> = old.iter().map(|it| it.name).collect();
        let top_level = old.iter().chain(&new).filter(|it| it.owner.is_empty());
        let top_level = top_level.map(|it| it.name.into()).collect();
        let mut refactoring = Self { top_level, ..Self::default() };
        // An owner comes before its members, so its old name is known by the time they are compared.
        for definition in &new {
            let owner = refactoring.old_name(definition.owner).to_owned();
            let before = old_members.get(&*owner).map_or(&[][..], Vec::as_slice);
            let after = &new_members[definition.owner];
            match refactoring.earlier_version(definition, before, after) {
                Some(earlier) => refactoring.compare(earlier, definition, after),
                None if definition.is_required && old_names.contains(&*owner) => {
                    let Definition { is_parameter, position, .. } = *definition;
                    let name = definition.name.into();
                    refactoring.required.push(RequiredMember {
                        owner,
                        name,
                        is_parameter,
                        position,
                    });
                }
                None => {}
            }
        }
        refactoring
    }

    /// Returns the refactoring with only its renames and moves.
    pub fn without_new_members(self) -> Self {
        Self { required: Vec::new(), ..self }
    }

    pub fn is_empty(&self) -> bool {
        self.renames.is_empty() && self.moved.is_empty() && self.required.is_empty()
    }

    /// Returns what `definition` was before the change. `before` and `after` are all the members of
    /// its owner. That is the member with the same name, or else a member of the same kind that is
    /// gone and was written alike. A function or a type may also have changed, if it is the only
    /// one that is gone from its file and `definition` is the only new one.
    fn earlier_version<'a>(
        &self,
        definition: &Definition<'a>,
        before: &[&'a Definition<'a>],
        after: &[&Definition],
    ) -> Option<&'a Definition<'a>> {
        let namesakes = before.iter().filter(|it| it.name == definition.name);
        if let Some(same) = namesakes.max_by_key(|it| it.path == definition.path) {
            return Some(same);
        }
        let is_alone_in = |it: &Definition, others: &[&Definition]| {
            it.node.kind() == definition.node.kind()
                && others.iter().all(|other| other.name != it.name)
        };
        let is_taken = |it: &Definition| {
            self.renames.iter().any(|to| to.old == it.name && to.new != definition.name)
        };
        let gone = before.iter().filter(|it| is_alone_in(it, after) && !is_taken(it));
        let gone: Vec<_> = gone.copied().collect();
        gone.iter().find(|it| it.has_text_of(definition)).copied().or_else(|| {
            let added =
                after.iter().filter(|it| is_alone_in(it, before) && !self.is_new_name(it.name));
            let &[only] = &gone[..] else { return None };
            (only.has_body() && only.path == definition.path && added.count() == 1).then_some(only)
        })
    }

    /// Records how `old` became `new`. `after` is all the members of the new owner.
    fn compare(&mut self, old: &Definition, new: &Definition, after: &[&Definition]) {
        if old.name != new.name {
            let is_parameter = new.is_parameter;
            self.renames.push(Rename { old: old.name.into(), new: new.name.into(), is_parameter });
        }
        let has_left = || after.iter().all(|it| (it.path, it.name) != (old.path, old.name));
        if old.path != new.path && new.owner.is_empty() && has_left() {
            self.moved.extend([old.name.into(), new.name.into()]);
            self.source_words.extend(words(old.path).map(Into::into));
            self.destination_words.extend(words(new.path).map(Into::into));
        }
    }

    /// Returns the name that a function, type or field had before the change.
    pub(super) fn old_name<'a>(&'a self, name: &'a str) -> &'a str {
        let rename = self.renames.iter().find(|it| it.new == name && !it.is_parameter);
        rename.map_or(name, |it| &it.old)
    }

    fn is_new_name(&self, name: &str) -> bool {
        self.renames.iter().any(|it| it.new == name)
    }
}

/// Parses files that are given as their paths and texts.
fn parse_all<'a>(files: impl Iterator<Item = (&'a str, &'a str)>) -> Vec<(&'a str, &'a str, Tree)> {
    files
        .filter_map(|(path, source)| Some((path, source, syntax::parse(path, source)?.1)))
        .collect()
}

fn all_definitions<'a>(files: &'a [(&'a str, &'a str, Tree)]) -> Vec<Definition<'a>> {
    files.iter().flat_map(|(path, source, tree)| definitions::find(path, source, tree)).collect()
}

fn by_owner<'a>(definitions: &'a [Definition<'a>]) -> Members<'a> {
    let mut members = Members::new();
    for definition in definitions {
        members.entry(definition.owner).or_default().push(definition);
    }
    members
}

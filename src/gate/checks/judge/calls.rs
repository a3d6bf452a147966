//! This module finds the scripts and makefiles that a command calls, by reading the command and
//! those files.
//!
//! A script may be part of the judge (`sh check.sh`) or the code under test
//! (`sh greet.sh | grep Hello`). A script whose name suggests a test is always part of the judge.
//! Otherwise, a script whose path suggests product code never is. Any other script is part of the
//! judge if it starts a test runner, or if the command calls it directly and does not examine its
//! output.

use std::collections::BTreeSet;

use crate::domain::error::Result;
use crate::languages::javascript::{self, package_json};
use crate::languages::shell::{join_path, words};
use crate::languages::{self, makefile};

const MAKEFILES: [(&str, &[&str]); 4] = [
    ("make", &makefile::NAMES),
    ("just", &["justfile", "Justfile", ".justfile"]),
    ("task", &["Taskfile.yml", "Taskfile.yaml"]),
    ("rake", &["Rakefile"]),
];
const SHELLS: [&str; 6] = ["sh", "bash", "zsh", "dash", ".", "source"];
/// Programs that examine another program's output, which suggests that the other program is the
/// code under test.
const OUTPUT_CHECKERS: [&str; 6] = ["grep", "diff", "cmp", "jq", "test", "["];
/// Words in a script's name that suggest that it runs tests or checks.
const TEST_WORDS: [&str; 9] =
    ["test", "check", "verif", "valid", "lint", "assert", "spec", "ci", "run"];
const CONFIG_FLAGS: [&str; 7] =
    ["-c", "--config", "--config-file", "--rcfile", "--require", "--import", "--setupFiles"];
/// Fragments of the names of the set-up files that a test runner's configuration loads.
const SETUP_NAME_PARTS: [&str; 6] = ["setup", "teardown", "preset", "base.", "shared.", "mock"];
/// Words in a script's path that suggest that it is product code.
const PRODUCT_WORDS: [&str; 8] =
    ["main", "app", "index", "cli", "server", "src", "lib", "__main__"];

/// A `CalledFiles` collects the base's files that belong to the judge because a command calls them.
pub struct CalledFiles<'a> {
    /// A function that returns the text of a file on the base, or `None` if the base lacks the
    /// file.
    read: &'a dyn Fn(&str) -> Result<Option<String>>,
    /// The files found so far, relative to the repository's root.
    pub files: BTreeSet<String>,
    /// The scripts and makefiles that were already followed, which prevents endless recursion.
    seen: BTreeSet<(String, String)>,
}

impl<'a> CalledFiles<'a> {
    pub fn new(read: &'a dyn Fn(&str) -> Result<Option<String>>) -> Self {
        Self { read, files: BTreeSet::new(), seen: BTreeSet::new() }
    }

    /// Adds the files that the shell text `script` calls. `dir` is its working directory, relative
    /// to the repository's root. `is_direct` is true for the command itself, and false for the text
    /// of a file that it calls.
    pub fn follow(&mut self, script: &str, dir: &str, is_direct: bool) -> Result<()> {
        if !self.seen.insert((script.into(), dir.into())) {
            return Ok(());
        }
        let mut dir = dir.to_owned();
        let script = script
            .replace("\\\n", " ")
            .replace("&&", ";")
            .replace("||", ";")
            .replace("$(MAKE)", "make");
        for pipeline in script.split([';', '\n']) {
            let commands: Vec<_> = pipeline.split(['|', '(', ')', '`']).map(words).collect();
            let programs = commands.iter().filter_map(|words| words.first());
            let is_examined =
                programs.clone().any(|program| OUTPUT_CHECKERS.contains(&program.as_str()));
            for words in &commands {
                match &words[..] {
                    [cd, to, ..] if cd == "cd" => dir = join_path(&dir, to),
                    [program, args @ ..] => {
                        self.follow_call(program, args, &dir, is_direct && !is_examined)?;
                    }
                    [] => {}
                }
            }
        }
        Ok(())
    }

    /// Adds the set-up files that the test runner configuration at `path` names.
    pub fn follow_config(&mut self, path: &str) -> Result<()> {
        let (text, dir) = ((self.read)(path)?.unwrap_or_default(), join_path(path, ".."));
        // Only the `jest` section of a manifest is read, because its other keys name product files.
        let text = if path.ends_with("package.json") {
            text.split_once("\"jest\": {").map_or("", |it| it.1)
        } else {
            &text
        };
        let quoted = text
            .split(['"', '\'', '`'])
            .map(|word| word.trim_start_matches("<rootDir>").to_owned() + ".");
        for word in quoted
            .filter(|word| SETUP_NAME_PARTS.iter().any(|sign| word.to_lowercase().contains(sign)))
        {
            for ending in ["", ".js", ".cjs", ".mjs", ".ts"] {
                self.add(&join_path(&dir, &[&word[..word.len() - 1], ending].concat()))?;
            }
        }
        Ok(())
    }

    /// Adds a file, and returns true if the base has it and it was not known before.
    fn add(&mut self, path: &str) -> Result<bool> {
        Ok((self.read)(path)?.is_some() && self.files.insert(path.into()))
    }

    /// Adds the files that one invocation of `program` uses.
    fn follow_call(
        &mut self,
        program: &str,
        args: &[String],
        dir: &str,
        is_direct: bool,
    ) -> Result<()> {
        let name = program.rsplit('/').next().unwrap_or(program);
        let value =
            |flags: &[&str]| args.iter().skip_while(|arg| !flags.contains(&arg.as_str())).nth(1);
        let first = args.iter().find(|arg| !arg.starts_with('-'));
        if let Some((_, makefiles)) = MAKEFILES.iter().find(|(tool, _)| *tool == name) {
            let dir = value(&["-C"]).map_or(dir.into(), |inner| join_path(dir, inner));
            return self.follow_makefile(
                &value(&["-f"]).map_or(makefiles.to_vec(), |file| vec![file]),
                &dir,
            );
        }
        if javascript::PACKAGE_MANAGERS.contains(&name) {
            let dir = value(&["--prefix", "-C", "--cwd"])
                .map_or(dir.into(), |inner| join_path(dir, inner));
            let package = (self.read)(&join_path(&dir, "package.json"))?.unwrap_or_default();
            let scripts = package_json::called_scripts(&package, args);
            return scripts.iter().try_for_each(|script| self.follow(script, &dir, is_direct));
        }
        let is_shell = SHELLS.contains(&name);
        if let Some(inline) = value(&["-c", "-ec"]).filter(|_| is_shell) {
            return self.follow(inline, dir, is_direct);
        }
        let words: Vec<_> = args.iter().flat_map(|arg| arg.splitn(2, '=')).collect();
        // Only a test runner's `-c` names a configuration file. A compiler's `-c` names product
        // code.
        let takes_config = languages::each(|language| language.runner_commands)
            .chain(languages::each(|language| language.configurable_programs))
            .any(|it| name == *it || words.contains(it));
        for pair in words.windows(2).filter(|pair| takes_config && CONFIG_FLAGS.contains(&pair[0]))
        {
            let path = join_path(dir, pair[1]);
            if self.add(&path)? {
                self.follow_config(&path)?;
            }
        }
        let is_interpreter = languages::each(|language| language.interpreters)
            .any(|it| *it == name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'));
        let script = match value(&["-m"]) {
            Some(module) if is_interpreter => languages::module_file(module),
            _ if is_shell || is_interpreter => first.cloned(),
            _ => program.contains('/').then(|| program.into()),
        };
        script.map_or(Ok(()), |script| self.follow_script(&script, dir, is_direct))
    }

    /// Adds a script, and the files that it calls, if the script is part of the judge.
    fn follow_script(&mut self, script: &str, dir: &str, is_direct: bool) -> Result<()> {
        let lower = script.to_lowercase();
        let words =
            |text: &str| text.split(['/', '.', '-', ' ']).map(str::to_owned).collect::<Vec<_>>();
        let name = lower.rsplit('/').next().unwrap_or_default().replace('_', "-");
        let is_test_script = words(&name).iter().any(|word| {
            TEST_WORDS.iter().any(|it| {
                word == it || it.len() > 3 && (word.starts_with(it) || word.ends_with(it))
            })
        });
        let is_product = words(&lower).iter().any(|word| PRODUCT_WORDS.contains(&word.as_str()));
        let path = join_path(dir, script);
        let Some(text) = (self.read)(&path)? else { return Ok(()) };
        if is_test_script
            || !is_product
                && (is_direct
                    || languages::each(|language| language.runner_commands)
                        .any(|runner| text.contains(runner)))
        {
            self.files.insert(path);
            self.follow(&text, dir, false)?;
        }
        Ok(())
    }

    /// Adds a makefile, which has one of `names`, and the files that it includes or calls.
    fn follow_makefile(&mut self, names: &[&str], dir: &str) -> Result<()> {
        let paths: Vec<_> = names.iter().map(|name| join_path(dir, name)).collect();
        for path in &paths {
            let Some(text) =
                (self.read)(path)?.filter(|_| self.seen.insert((String::new(), path.clone())))
            else {
                continue;
            };
            // All the names are added, because a new makefile under another name could take
            // precedence.
            self.files.extend(paths.clone());
            for include in makefile::includes(&text) {
                self.follow_makefile(&[include], dir)?;
            }
            text.lines().try_for_each(|line| {
                self.follow(line.trim_start().trim_start_matches(['@', '-']), dir, false)
            })?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn test_scripts_are_distinguished_from_code_under_test() {
        let files = [
            (
                "package.json",
                r#"{"scripts": {"test": "npm run unit", "unit": "node all.js", "dev": "node dev.js"}}"#,
            ),
            (
                "api/Makefile",
                "include rules.mk\ntest:\n\t@./run-tests.sh\n\tpython3 tool.py\n\t$(MAKE) test",
            ),
            ("ci.sh", "./unit.sh; ./build.sh"),
            ("unit.sh", "go test ./..."),
            (
                "config/jest.json",
                r#"{"setupFiles": ["<rootDir>/setup.js"], "a": "../src/config.js"}"#,
            ),
            ("check.sh", "got=$(sh slug.sh a)\n. ./assert.sh\nsh check.sh"),
        ];
        let read = |path: &str| {
            let text = files.iter().find(|file| file.0 == path).map(|file| file.1);
            let is_there = !["makefile", "pytest", ".js.", "setupfiles"]
                .iter()
                .any(|part| path.to_lowercase().contains(part));
            Ok(text.or(is_there.then_some("")).map(Into::into))
        };
        for (command, expected) in [
            ("npm test", "all.js"),
            (
                "make -C api test",
                "api/GNUmakefile api/Makefile api/makefile api/rules.mk api/run-tests.sh",
            ),
            ("CI=1 timeout 60 bash -e ./check.sh", "assert.sh check.sh"),
            ("cd api && ../'my gate.sh' | tee log", "my gate.sh"),
            ("bash -c 'uv run python3.12 -m tools.grade'", "tools/grade.py"),
            ("sh ci.sh", "ci.sh unit.sh"),
            ("npx jest --config=config/jest.json && cc -c a.c", "config/jest.json config/setup.js"),
            ("python3 -m pytest -c ci/unit.ini", "ci/unit.ini"),
            ("sh greet.sh | grep -q Hello", ""),
            (r#"test "$(python3 calc.py 1 2)" = 3"#, ""),
            ("python3 src/tool.py && node app.js && cc a.c && python3 -m pytest a.py", ""),
        ] {
            let mut calls = CalledFiles::new(&read);
            calls.follow(command, "", true).unwrap();
            assert_eq!(Vec::from_iter(calls.files).join(" "), expected, "{command}");
        }
    }
}

//! This module builds the prompts that are sent to agents.
//!
//! This file builds the prompt for a task. `skill`, `memory` and `history` prepare parts of that prompt.
//! `plan` builds the planner's prompt, and `review` builds the reviewer's.

pub mod history;
pub mod memory;
pub mod plan;
pub mod review;
pub mod skill;

use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::history::History;
use crate::domain::limits;
use crate::domain::run::FeedbackOrigin;
use crate::domain::run::{ConversationStart, WORKTREE_PLACEHOLDER};
use crate::domain::text::{bullet_list, head_and_tail};

/// The source that is reported for the parts of a prompt that this module writes itself.
const OWN_SOURCE: &str = "Nightsmith";

const PINNED: &str = "Your work must also pass the tests and their configuration as they were before it, with none \
    removed or skipped. You may edit them to follow a rename or a move in the code. If the task itself changes what \
    an existing test expects, update that test and say why: a person will then look at it.";

const PROOF: &str = "Add tests for the behaviour that you add or fix. They are run on the old code, where at least one \
    must fail. Then each function that you changed is broken on purpose, and a test must notice. So call the code \
    and assert on its results. Documents, configuration and a refactoring that the old tests cover need no new test. \
    If no test fits some of your code, as for layout or wording, say why.";

const HONEST_STOP: &str = "Stopping honestly is a good result, and the work that you have done is kept. Your outcome \
    is \"partial\" if you could do only a part of the task, and \"blocked\" if you could do none of it: as when a \
    test contradicts the task and you cannot tell which is right, something that the task needs is missing, or the \
    bug that it describes does not exist. Never invent what is missing, and never force the validation to pass.";

const QUESTIONS: &str = "Where the task is silent, decide small doubts for yourself, and list them as assumptions. \
    Ask only if a wrong guess would waste most of the work, and neither the task nor the project tells you. Then do \
    what does not depend on the answer, and end with the outcome \"question\", your \"question\" and, if there are \
    some, its \"choices\". The answer may take hours, and you will then go on from where you stopped.";

const QUESTION_AS_ANSWER: &str = "To ask, make your whole final message one JSON object with those keys and \"outcome\". \
    Otherwise answer in ordinary prose.";

const REPORT_FILE: &str = "However you end, write a JSON object to the file that $NIGHTSMITH_REPORT names, which is outside your folder, with \
    \"outcome\" (\"done\", \"partial\", \"blocked\" or \"question\"), \"summary\", \"assumptions\" (a list), \"changed_tests\" \
    (your reason, if you changed any), \"untested\" (your reason, if no test fits), \"commit_message\" and, \
    if you ask, \"question\" and \"choices\" (a list).";

const QUESTION_IN_FILE: &str = "To ask, write a JSON object with those keys and \"outcome\" to the file that $NIGHTSMITH_REPORT names.";

const COMMIT_MESSAGE: &str = "Give a \"commit_message\" for all the task's work, which will be published as you write it: \
    a subject, an empty line, and a body that says what changed and why. Follow the style of the project's latest subjects.";

const CHECKS: &str = "These checks are run too, and must find nothing that they did not find before your work. \
    Run them yourself. Fix what they find in your code, and leave their configuration alone.";

const PORTS: &str = "Other tasks may be running on this machine. The ten ports from $NIGHTSMITH_PORT are yours. If \
    a test finds a fixed port in use, wait and run it again: do not change the test, or stop the other program.";

const CONFLICTS: &str = "Git could not merge these files with the other work. Your \
    first job is to resolve them, so that what each side meant still holds and no conflict marker is left.";

/// Returns the prompt of a reviewer or a planner. If the call resumes an earlier conversation, a
/// request to answer soon is appended.
pub fn with_resume_note(prompt: &str, is_resumed: bool) -> String {
    const RESUME_NOTE: &str = "You were stopped before you could answer. Use what you have already read, and answer soon.";
    if is_resumed { format!("{prompt}\n\n{RESUME_NOTE}") } else { prompt.into() }
}

/// A `PromptContext` is a piece of text that an agent is given before its task.
pub struct PromptContext {
    /// The name of the tag that encloses the text.
    pub name: &'static str,
    /// A description of where the text came from, for the user.
    pub source: String,
    pub text: String,
}

/// A `PromptPart` gives the name, source and size of one section of a prompt.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct PromptPart {
    pub name: String,
    pub source: String,
    pub bytes: usize,
}

/// A `CompiledPrompt` is the complete text for an agent, with a list of its sections.
#[derive(Default)]
pub struct CompiledPrompt {
    pub text: String,
    pub parts: Vec<PromptPart>,
}

impl CompiledPrompt {
    fn add(&mut self, name: &str, source: &str, text: &str) {
        let gap = if self.text.is_empty() || text.is_empty() { "" } else { "\n\n" };
        self.text.extend([gap, text]);
        self.parts.push(PromptPart { name: name.into(), source: source.into(), bytes: text.len() });
    }
}

/// A `TaskPromptInput` holds everything that goes into the prompt for one iteration of a task.
pub struct TaskPromptInput<'a> {
    pub context: &'a [PromptContext],
    pub skill: &'a PromptContext,
    pub title: &'a str,
    pub task: &'a str,
    /// The acceptance criteria that a reviewer will hold the work to.
    pub acceptance: Option<&'a str>,
    /// The copies of the files that are attached to the task.
    pub attachments: &'a [&'a Path],
    /// The files that have merge conflicts when the work starts.
    pub conflicts: Option<&'a [String]>,
    /// The task's params that the engine does not read, as JSON.
    pub params: Option<&'a str>,
    /// The diff of the user's uncommitted changes, for a task that reviews them.
    pub uncommitted: Option<&'a str>,
    /// The messages that people gave when they retried or steered the task.
    pub messages: &'a [String],
    /// How many of `messages` an agent has been given before.
    pub heard_messages: usize,
    /// The agent's earlier questions, each with its answer.
    pub questions: &'a [String],
    pub history: &'a History,
    pub validate: Option<&'a str>,
    /// The further commands that check the work.
    pub checks: &'a [String],
    /// The names of the services that are started for the agent.
    pub services: &'a [&'a String],
    /// The tests that fail on the base, and whether they may go on failing.
    pub failing_before: (&'a [&'a str], bool),
    /// Globs of the tests that the agent is allowed to change.
    pub may_edit: Option<&'a [String]>,
    /// The root of the folder that the agent works in.
    pub root: &'a Path,
    /// True if the task has its own branch and worktree, and false if it runs in place.
    pub has_branch: bool,
    pub iteration: u32,
    pub last_iteration: u32,
    /// The gate's explanation of why the previous iteration did not pass.
    pub feedback: Option<&'a str>,
    /// True if `feedback` is about the merge of work that had passed.
    pub feedback_origin: FeedbackOrigin,
    /// The file that has the whole output of the last command that failed.
    pub output_file: Option<&'a Path>,
    /// The description of the set-up command's failure, if it failed.
    pub failed_setup: Option<&'a str>,
    pub start: ConversationStart,
    /// True if the agent's final answer is its report, in a schema that it is given apart.
    pub has_answer_schema: bool,
}

/// Builds the prompt for one iteration of a task. The task's own text never comes first, because
/// Claude Code would run a leading `/word` as a command.
pub fn compile(input: &TaskPromptInput) -> CompiledPrompt {
    let mut prompt = CompiledPrompt::default();
    if input.start == ConversationStart::Resumed {
        let opening =
            "Go on with your task. It is repeated here, and what is new comes at the end.";
        prompt.add("continuation", OWN_SOURCE, opening);
    }
    for PromptContext { name, source, text } in input.context {
        prompt.add(name, source, &if text.is_empty() { String::new() } else { tagged(name, text) });
    }
    let skill =
        skill::render(&input.skill.text, &with_title(input.title, input.task), input.validate);
    prompt.add("skill", &input.skill.source, &tagged("skill", &skill));
    if let Some(acceptance) = input.acceptance {
        prompt.add("acceptance_criteria", "the task", &tagged("acceptance_criteria", acceptance));
    }
    if !input.attachments.is_empty() {
        let paths: Vec<_> = input.attachments.iter().map(|path| path.to_string_lossy()).collect();
        let text =
            format!("These files are attached to the task. Read them first.\n{}", paths.join("\n"));
        prompt.add("attachments", "the task", &tagged("attachments", &text));
    }
    if let Some(params) = input.params {
        prompt.add("params", "the task", &tagged("params", params));
    }
    if let Some(patch) = input.uncommitted {
        let intro = "These are the user's uncommitted changes. Here they are the latest commit before your work.";
        let text = format!(
            "{intro}\n\n{}",
            tagged("uncommitted_changes", &head_and_tail(patch, limits::PATCH_BYTES))
        );
        prompt.add("uncommitted_changes", "your checkout", &text);
    }
    prompt.add("terms", OWN_SOURCE, &[terms(input), news(input)].concat().join("\n\n"));
    prompt.text.push('\n');
    prompt
}

/// Returns the paragraphs that say how the agent is to work and to end, and how the work is checked.
fn terms(input: &TaskPromptInput) -> Vec<String> {
    let mut parts = vec![working_conditions(input), QUESTIONS.into()];
    if input.validate.is_none() {
        parts.push(
            if input.has_answer_schema { QUESTION_AS_ANSWER } else { QUESTION_IN_FILE }.into(),
        );
    }
    if let Some(command) = input.validate {
        let place = if input.has_branch { " in a clean checkout of your work" } else { "" };
        parts.push(format!(
            "When you stop, this command is run{place}, and the task is done only if it succeeds. \
             Run it yourself first. Make it pass by doing the task, never by weakening a test."
        ));
        parts.push(tagged("validation_command", command));
        if !input.checks.is_empty() {
            parts.extend([CHECKS.into(), tagged("checks", &input.checks.join("\n"))]);
        }
        parts.push(PORTS.into());
        if !input.services.is_empty() {
            let names = bullet_list(input.services);
            parts.push(format!(
                "These services are started for you, and their variables set:\n{names}"
            ));
        }
        parts.extend(input.has_branch.then(|| format!("{PROOF}\n\n{PINNED}")));
        let editable = input.may_edit.filter(|globs| !globs.is_empty());
        parts.extend(editable.map(|globs| {
            format!("These are yours to change as the task needs:\n{}", bullet_list(globs))
        }));
        parts.push(HONEST_STOP.into());
        parts.extend((!input.has_answer_schema).then(|| REPORT_FILE.into()));
        if input.has_branch {
            let subjects = input.history.recent_subjects.join("\n");
            parts.extend([COMMIT_MESSAGE.into(), tagged("recent_commits", &subjects)]);
        }
    }
    parts
}

/// Returns the paragraphs that say what has happened on the task, and what people have said about it.
fn news(input: &TaskPromptInput) -> Vec<String> {
    let with_real_paths =
        |text: &str| text.replace(WORKTREE_PLACEHOLDER, &input.root.to_string_lossy());
    let mut parts = input.history.paragraphs(input.start);
    if let (failing @ [_, ..], may_fail) = input.failing_before {
        let requirement = if may_fail {
            "They may go on failing, unless the task is about them"
        } else {
            "They must pass too"
        };
        parts.push(format!("These tests were failing before any work on the task. {requirement}."));
        parts.push(tagged("failing_before", &with_real_paths(&bullet_list(failing))));
    }
    parts
        .extend(input.failed_setup.map(|failure| tagged("setup_error", &with_real_paths(failure))));
    if let Some(feedback) = input.feedback {
        let (opening, tag) = match input.feedback_origin {
            FeedbackOrigin::Gate => (
                "The previous iteration did not pass. Its changes are still in place.",
                "previous_error",
            ),
            FeedbackOrigin::Merge => {
                ("Your work passed its checks, and must now be combined with other work.", "merge")
            }
            FeedbackOrigin::PullRequest => (
                "Your work passed its checks, and is now in a pull request. Change only what the following asks for.",
                "pull_request",
            ),
        };
        parts.extend([opening.into(), tagged(tag, &with_real_paths(feedback))]);
    }
    if let Some(files) = input.conflicts {
        parts.extend([CONFLICTS.into(), tagged("conflicts", &bullet_list(files))]);
    }
    parts.extend(input.output_file.map(|file| {
        format!(
            "The whole output of the last command that failed is in this file:\n{}",
            file.display()
        )
    }));
    parts.extend(input.questions.first().map(|_| "You have asked the user this.".into()));
    parts.extend(input.questions.iter().map(|passage| tagged("your_question", passage)));
    let known = if input.start.is_resumed() { input.heard_messages } else { 0 };
    parts.extend(input.messages.iter().skip(known).map(|message| tagged("follow_up", message)));
    parts
}

/// Returns the prompt with the title before it, unless the prompt already contains the title. A
/// card's description usually does not.
pub fn with_title(title: &str, prompt: &str) -> String {
    let has_title = prompt.contains(title.trim_end_matches('…'));
    if has_title { prompt.into() } else { format!("{title}\n\n{prompt}") }
}

fn working_conditions(input: &TaskPromptInput) -> String {
    let mut sentences = vec![format!(
        "You are working unattended, on iteration {} of at most {}.",
        input.iteration, input.last_iteration
    )];
    if input.has_branch {
        sentences.push(
            "The current folder is in a git worktree of your own: change nothing outside it. Your \
             changes are committed for you, except files that git ignores."
                .into(),
        );
    }
    if input.start == ConversationStart::Interrupted {
        sentences.push("You were interrupted.".into());
    }
    if input.start.is_resumed() {
        let root = input.root.display();
        sentences
            .push(format!("Your work so far is in {root}, which may be a new path: go on there."));
    }
    sentences.join(" ")
}

/// Encloses `text` in a tag. A closing tag inside the text is escaped, so that the text cannot end
/// its own section.
pub fn tagged(tag: &str, text: &str) -> String {
    format!(
        "<{tag}>\n{}\n</{tag}>",
        text.trim_end().replace(&format!("</{tag}>"), &format!("<\\/{tag}>"))
    )
}

//! This module implements `check`, which puts a branch or the uncommitted work through the gate,
//! with no task and no agent.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::receipt::{ReviewView, ValidationView};
use crate::agent_call;
use crate::domain::caller::Access;
use crate::domain::checks::{Review, ValidationKind};
use crate::domain::error::{Error, Result};
use crate::domain::gate_settings::GateOptions;
use crate::domain::id::Commit;
use crate::domain::limits;
use crate::domain::money::MicroUsd;
use crate::domain::proof::Proof;
use crate::domain::run::DiffSize;
use crate::domain::task::{Options, Verdict};
use crate::domain::text::head_and_tail;
use crate::engine::branch::project_settings;
use crate::engine::branch::screening;
use crate::engine::intake::project;
use crate::engine::manual::dry_run;
use crate::gate::checks::fitting;
use crate::gate::finding::Remedy;
use crate::gate::input::{GateInput, GatePurpose, WorkLocation};
use crate::gate::{self, GateResult, detect_command};
use crate::git::{Repo, commit};
use crate::prompt::review::{self, ReviewPromptInput};
use crate::rules::settings;
use crate::sandbox::environment;
use crate::verbs::outputs::VerbOutput;
use crate::verbs::{Context, Verb};
use crate::workspace::locate;
use crate::workspace::secrets::Secrets;

/// The branches that work is compared with unless `--base` names another. The first that exists is
/// used.
const DEFAULT_BASES: [&str; 5] = ["origin/HEAD", "main", "master", "origin/main", "origin/master"];

const NOT_COUNTED: &str =
    "The tests could not be counted, so only the validation's exit code was judged.";

#[derive(clap::Args, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CheckArgs {
    /// The branch or commit to check [default: the files in your checkout]
    #[arg(value_name = "REF")]
    #[serde(rename = "ref")]
    reference: Option<String>,
    /// The branch that the work started from [default: the repository's main branch]
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// The command that must pass [default: the project's usual test command]
    #[arg(long, value_name = "COMMAND")]
    validate: Option<String>,
    /// Also exit with 1 if the work would not be merged unattended
    #[arg(long)]
    strict: bool,
    /// Print the result as Markdown, for a pull request
    #[arg(long)]
    markdown: bool,
    #[command(flatten)]
    #[serde(flatten)]
    checks: GateOptions,
}

/// A `CheckView` is the gate's result for work that belongs to no task.
#[derive(Serialize, JsonSchema)]
pub struct CheckView {
    /// The verdict. Null if a check objects to the work.
    pub verdict: Option<Verdict>,
    /// The objection to the work.
    pub reason: Option<String>,
    /// What the tests show about the work, in a sentence or two.
    pub evidence: Option<String>,
    pub proof: Option<Proof>,
    pub base: Commit,
    pub commit: Commit,
    pub diff: DiffSize,
    pub command: String,
    pub before: Option<ValidationView>,
    pub after: Option<ValidationView>,
    /// The review. Null unless one was asked for and the other checks passed.
    pub review: Option<ReviewView>,
    /// True if a task with this work would be merged or deployed without a person's approval.
    pub may_ship_unattended: bool,
    #[serde(skip)]
    pub is_markdown: bool,
    #[serde(skip)]
    is_success: bool,
}

impl VerbOutput for CheckView {
    fn is_success(&self) -> bool {
        self.is_success
    }
}

impl Verb for CheckArgs {
    type Output = CheckView;

    fn run(self, context: &mut Context) -> Result<CheckView> {
        let (repo, input) = self.gate_input(context)?;
        let (base, commit) = match &input.location {
            WorkLocation::Commits { base, commit, .. } => (base.clone(), commit.clone()),
            WorkLocation::Folder(_) => return Err(Error::failed("there is no commit to check")),
        };
        let command = input.command.clone().unwrap_or_default();
        context.note(format!("checking the changes since {} with `{command}`", base.short()));
        // Checkouts are stored under the store's id, which a store only gets with its first write.
        context.transact(|_| Ok(()))?;
        let config = context.workspace.config()?;
        let ((result, is_fitted), input) =
            dry_run::run(&mut context.workspace, &config, &input, |gate| {
                Ok((gate::decide(gate)?, !fitting::signs(gate)?.is_empty()))
            })?;
        let (objection, review) = match result {
            GateResult::Passed(_) if self.wants_review() => {
                let prompt = review_prompt(&repo, &base, &commit, &input)?;
                let (objection, report) =
                    dry_run::review(&mut context.workspace, &config, &input, prompt)?;
                let findings = Review::parse(&report.answer).map(|review| review.findings);
                let (passed, cost_usd) = (objection.is_none(), report.cost.map(MicroUsd::usd));
                (objection, Some(ReviewView { passed, findings, cost_usd }))
            }
            _ => (None, None),
        };
        let is_blocked = objection.is_some();
        let (verdict, finding) = match result.and(objection) {
            GateResult::Passed(verdict) => (Some(verdict), None),
            GateResult::Found(finding) => (None, Some(finding)),
        };
        let proof = input.evidence.proof.clone();
        let is_unchecked = proof.as_ref().is_some_and(|proof| !proof.unchecked.is_empty());
        let ships = |verdict| input.checks.ship.unwrap_or_default().is_met(verdict, is_unchecked);
        let may_ship_unattended = input.has_changes && verdict.is_some_and(ships);
        let is_red = finding.as_ref().is_some_and(|finding| {
            finding.remedy != Remedy::Person || finding.abnormal_exit().is_some()
        });
        let after = input.evidence.of_kind(ValidationKind::Plain).next();
        let has_failures =
            after.and_then(|run| run.census.as_ref()).is_some_and(|it| it.failed > 0);
        let is_red = is_red || finding.is_some() && has_failures;
        Ok(CheckView {
            verdict,
            reason: finding.map(|finding| finding.reason),
            evidence: (proof.as_ref().map(|proof| proof.summary(verdict)))
                .or((verdict.is_some() && input.has_changes).then(|| NOT_COUNTED.into())),
            proof,
            diff: repo.diff_size(&base, &commit)?,
            base,
            commit,
            command,
            after: after.map(|run| run.summary().into()),
            before: input.baseline.map(Into::into),
            review,
            may_ship_unattended,
            is_markdown: self.markdown,
            is_success: !(is_red || is_fitted || is_blocked)
                && (may_ship_unattended || !self.strict),
        })
    }
}

impl CheckArgs {
    /// Only a flag asks for a review. A project's config does not, since a review costs money.
    fn wants_review(&self) -> bool {
        self.checks.review.map_or(self.checks.reviewer.is_some(), |switch| switch.0)
    }

    fn gate_input(&self, context: &Context) -> Result<(Repo, GateInput)> {
        let (config, here) = (context.workspace.config()?, locate::current_dir()?);
        let repo = Repo::discover(&here)?
            .ok_or_else(|| Error::invalid("`check` works only in a git repository"))?;
        let project = project::configured_containing(&here, &config)?.project;
        let checks = self.checks.clone().without_empty_lists().to_checks()?;
        if self.wants_review() && context.caller.rights != Access::Person {
            let error = Error::refused("only a person may have `check` call a reviewer");
            return Err(error.hint("leave out --review"));
        }
        let (folder, base_tip) = (project.folder_in(&repo.root), self.base_tip(&repo)?);
        let config = project_settings::at(&config, &project, &base_tip.0)?;
        let command = (self.validate.clone())
            .or(settings::project_config(Some(&project), &config).validate)
            .or_else(|| detect_command::test_command(&folder))
            .filter(|command| !command.trim().is_empty())
            .ok_or_else(|| Error::invalid("found no test command").hint("--validate gives one"))?;
        let options = Options {
            validate: Some(command.into()),
            checks: checks.boxed(),
            ..Options::default()
        };
        let settings = settings::of_options(&options, Some(&project), None, &config)?;
        if self.wants_review() {
            agent_call::check_usable(&settings.for_reviewer())?;
        }
        let commit = match &self.reference {
            Some(name) => resolve(&repo, name)?,
            None => commit::snapshot(&repo, &Repo::untracked(&folder, &settings.copy)?)?,
        };
        let base = repo.merge_base(&base_tip, &commit)?.ok_or_else(|| {
            Error::invalid("the work and its base have no commit in common")
                .hint("in a shallow clone, fetch the history first")
        })?;
        let has_changes = repo.tree_of(&base)? != repo.tree_of(&commit)?;
        let secrets = Secrets::of(environment::secrets(&context.workspace.dir));
        let flagged = screening::screen(&repo, &base, &commit, &secrets)?.reason();
        let location = WorkLocation::Commits { project, base, commit };
        let (store, command) = (&context.workspace.store, options.validate.as_ref());
        let mut input = GateInput::load(store, GatePurpose::Task, location, command, settings)?;
        // An agent could otherwise run the holdout until it had guessed its way past it.
        input.checks.holdout.take_if(|_| context.caller.rights != Access::Person);
        Ok((repo, GateInput { has_changes, flagged, is_last: true, ..input }))
    }

    fn base_tip(&self, repo: &Repo) -> Result<Commit> {
        if let Some(name) = &self.base {
            return resolve(repo, name);
        }
        let found = DEFAULT_BASES.iter().find_map(|name| repo.resolve(name).transpose());
        found.ok_or_else(|| Error::invalid("found no main branch").hint("name it with --base"))?
    }
}

/// Builds the reviewer's prompt, in which the commits' messages stand for the task.
fn review_prompt(repo: &Repo, base: &Commit, commit: &Commit, input: &GateInput) -> Result<String> {
    let range = format!("{base}..{commit}");
    let messages = repo
        .git()
        .args(["log", "--reverse", "--no-show-signature", "--format=%B", &range])
        .text()?;
    Ok(review::compile(&ReviewPromptInput {
        title: "Make the change that these commit messages describe",
        task: &head_and_tail(&messages, limits::PROMPT_BYTES),
        messages: &[],
        acceptance: None,
        assertions: &[],
        patch: Some(&repo.readable_patch(base, commit)?),
        has_passed: true,
        proof: input.evidence.proof.as_ref(),
        answer_schema: &gate::checks::review::schema(false),
    }))
}

fn resolve(repo: &Repo, name: &str) -> Result<Commit> {
    repo.resolve(name)?.ok_or_else(|| Error::not_found(format!("there is no commit `{name}`")))
}

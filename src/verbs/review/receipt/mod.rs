//! This module implements `receipt`, which prints the evidence for a task's verdict and can run the
//! gate again. `view` builds the receipt from the log.

mod view;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::view::{ProjectCheckView, Receipt, Recheck, ReviewView, ValidationView};
use crate::domain::caller::Access;
use crate::domain::checks::ValidationKind;
use crate::domain::error::{Error, Result};
use crate::domain::event::Event;
use crate::domain::task::Verdict;
use crate::engine::branch::remote_sync;
use crate::engine::claim::gate_inputs;
use crate::engine::manual::dry_run;
use crate::gate::GateResult;
use crate::gate::finding::Remedy;
use crate::gate::input::GateInput;
use crate::gate::run::Evidence;
use crate::projections::task::Task;
use crate::verbs::flags::common::TaskArg;
use crate::verbs::outputs::VerbOutput;
use crate::verbs::{Context, Verb};
use crate::workspace::{LogPoint, Workspace};

#[derive(clap::Args, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ReceiptArgs {
    #[command(flatten)]
    #[serde(flatten)]
    which: TaskArg,
    /// Print the receipt as Markdown, for a pull request
    #[arg(long)]
    markdown: bool,
    /// Run the gate again in a fresh checkout; exit 1 if the work does not pass
    #[arg(long)]
    check: bool,
    /// Show the state at this event or time
    #[arg(long, value_name = "SEQ|TIME")]
    at: Option<LogPoint>,
}

impl Verb for ReceiptArgs {
    const ACCESS: Access = Access::Read;

    type Output = ReceiptOutput;

    fn run(self, context: &mut Context) -> Result<Self::Output> {
        context.workspace.rewind(self.at)?;
        let task = context.workspace.find(self.which.name()?)?;
        let mut receipt = Receipt::with_parts(&mut context.workspace, &task)?;
        if self.check {
            receipt.check = Some(check(context, &task)?);
        }
        Ok(ReceiptOutput { receipt, is_markdown: self.markdown })
    }
}

impl Receipt {
    /// Builds a receipt whose cost includes that of the task's parts.
    pub fn with_parts(workspace: &mut Workspace, task: &Task) -> Result<Self> {
        let spend = workspace.read(|state| Ok(state.spend_with_parts(task)))?;
        let own = Self::of(&workspace.store, task)?;
        Ok(Self { spend, cost_usd: spend.usd(), cost_is_exact: spend.is_exact(), ..own })
    }
}

/// Runs the gate again on the task's commit, in a fresh checkout.
fn check(context: &mut Context, task: &Task) -> Result<Recheck> {
    let id = &task.id;
    context.require(Access::Local, "run a task's validation")?;
    // A task without a verdict is refused. Otherwise its agent could run the holdout at will.
    if task.verdict.is_none() {
        return Err(Error::refused(format!(
            "{id} is {}, so it has no verdict to check",
            task.status.describe()
        )));
    }
    if task.spec.options.validate.is_none() || task.work.commit.is_none() {
        let lacks = if task.work.commit.is_none() { "commit" } else { "validation" };
        return Err(Error::refused(format!(
            "{id} has no {lacks}, so there is nothing to run again"
        )));
    }
    remote_sync::fetch_if_missing(&context.workspace, task)?;
    let input = GateInput {
        empties_checkouts: true,
        is_last: true,
        is_empty_usual: true,
        baseline: None,
        baseline_again: None,
        evidence: Evidence::default(),
        ..gate_inputs::gate_input(&mut context.workspace, task)?
    };
    context.note("validating again, in a fresh checkout");
    let config = context.workspace.config()?;
    let (result, input) =
        dry_run::run(&mut context.workspace, &config, &input, crate::gate::decide)?;
    let (holds, verdict, reason) = match result {
        GateResult::Passed(Verdict::Passed) if task.verdict == Some(Verdict::Proven) => {
            let reason =
                "the validation passes, but no test shows any longer that the change is needed";
            (false, Some(Verdict::Passed), Some(reason.into()))
        }
        GateResult::Passed(verdict) => (true, Some(verdict), None),
        GateResult::Found(finding) => {
            let is_waived =
                finding.remedy == Remedy::Person && task.verdict == Some(Verdict::Waived);
            (is_waived, None, Some(finding.reason))
        }
    };
    if !holds && !context.workspace.is_rewound() {
        context.transact(|decision| Ok(decision.emit(id, Event::ReceiptRefuted {})))?;
    }
    let after =
        input.evidence.of_kind(ValidationKind::Plain).next().map(|run| run.summary().into());
    Ok(Recheck { holds, verdict, reason, before: input.baseline.map(Into::into), after })
}

/// A `ReceiptOutput` is a receipt and the format in which to print it.
#[derive(Serialize, JsonSchema)]
#[serde(transparent)]
pub struct ReceiptOutput {
    pub receipt: Receipt,
    #[serde(skip)]
    pub is_markdown: bool,
}

impl VerbOutput for ReceiptOutput {
    fn is_success(&self) -> bool {
        self.receipt.check.as_ref().is_none_or(|check| check.holds)
    }
}

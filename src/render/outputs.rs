//! This module implements `Render` for each verb's output. The longer implementations call a module
//! of their own.

use super::style::Page;
use super::style::Tone;
use super::{
    Format, Render, board, card, context, diff, graph, import, list, maintenance, output, receipt,
    replay, report, review, setup, status,
};
use crate::domain::text::pluralize;
use crate::engine::cleanup::garbage::Garbage;
use crate::store::Audit;
use crate::verbs::admin::backup::BackupResult;
use crate::verbs::admin::cc::Registration;
use crate::verbs::admin::doctor::DoctorCheck;
use crate::verbs::admin::export::{ExportResult, ExportedTasks};
use crate::verbs::admin::health::HealthView;
use crate::verbs::admin::import::ImportResult;
use crate::verbs::admin::info::InfoView;
use crate::verbs::admin::projects::ProjectView;
use crate::verbs::admin::rebuild::RebuildResult;
use crate::verbs::admin::repair::RepairResult;
use crate::verbs::admin::service::ServiceUnit;
use crate::verbs::admin::setup::SetupResult;
use crate::verbs::admin::token::TokenView;
use crate::verbs::admin::workers::WorkersView;
use crate::verbs::cards::board::BoardView;
use crate::verbs::cards::list::TaskList;
use crate::verbs::cards::next_id::NextIdView;
use crate::verbs::control::diff::DiffView;
use crate::verbs::control::open::OpenedTask;
use crate::verbs::control::output::IterationOutput;
use crate::verbs::control::pause::UnpausedAgent;
use crate::verbs::control::schedule::ScheduleView;
use crate::verbs::control::status::StatusView;
use crate::verbs::control::why::WhyView;
use crate::verbs::history::costs::CostsView;
use crate::verbs::history::directives::Directive;
use crate::verbs::history::insights::InsightsView;
use crate::verbs::history::memory::MemoryOutput;
use crate::verbs::history::metrics::MetricsView;
use crate::verbs::history::prompt::PromptView;
use crate::verbs::history::replay::ReplayView;
use crate::verbs::history::report::NightReport;
use crate::verbs::outputs::{
    ChangedTask, Either, FinishedTask, NoOutput, PlannedTask, ShownTask, TaskCard, Tasks,
    VerbOutput, WorkedTasks,
};
use crate::verbs::plans::dag::DagOutput;
use crate::verbs::review::check::CheckView;
use crate::verbs::review::guard::HookAnswer;
use crate::verbs::review::morning::ReviewQueue;
use crate::verbs::review::receipt::ReceiptOutput;
use crate::verbs::views::notes::NoteView;
use crate::verbs::work::merge::MergedTasks;
use crate::verbs::work::merge_preview::MergePreview;
use crate::verbs::work::pr::ProposedTask;
use crate::verbs::work::run::RunSummary;

impl Render for ShownTask {
    fn render(&self, page: &mut Page, program: &str) {
        card::card(page, &self.0, program, true);
    }
}

impl Render for FinishedTask {
    fn render(&self, page: &mut Page, program: &str) {
        card::card(page, &self.0, program, false);
    }
}

impl Render for TaskCard {
    fn render(&self, page: &mut Page, program: &str) {
        card::card(page, &self.0, program, false);
    }
}

impl Render for PlannedTask {
    fn render(&self, page: &mut Page, program: &str) {
        card::card(page, &self.0, program, false);
    }
}

impl Render for ChangedTask {
    fn render(&self, page: &mut Page, _: &str) {
        page.line(card::summary(&self.0));
    }
}

impl Render for Tasks {
    fn render(&self, page: &mut Page, _: &str) {
        self.tasks().iter().for_each(|task| page.line(card::summary(task)));
    }
}

impl Render for WorkedTasks {
    fn render(&self, page: &mut Page, program: &str) {
        for task in self.0.tasks() {
            page.plain("");
            card::card(page, task, program, false);
        }
    }
}

impl Render for ProposedTask {
    fn render(&self, page: &mut Page, _: &str) {
        let pull = self.0.pull_request.as_ref().map(card::pull_request);
        let state = pull.unwrap_or_else(|| "no longer followed".into());
        page.line([Tone::Strong.of(self.0.id.as_str()), format!("  pull request {state}").into()]);
    }
}

impl Render for MergedTasks {
    fn render(&self, page: &mut Page, program: &str) {
        if self.tasks().is_empty() {
            page.plain("no task is ready to merge");
        }
        self.tasks().iter().for_each(|task| card::merged(page, task, program));
    }
}

impl Render for MergePreview {
    fn render(&self, page: &mut Page, _: &str) {
        review::merge_preview(page, self);
    }
}

impl Render for OpenedTask {
    fn render(&self, page: &mut Page, _: &str) {
        page.plain(self.path.to_string_lossy());
    }
}

impl Render for ReviewQueue {
    fn render(&self, page: &mut Page, program: &str) {
        if self.0.is_empty() {
            page.plain("Nothing waits for your review.");
        }
        for task in &self.0 {
            page.line(card::summary(task));
            review::task(page, task, program);
            card::table(page, "", vec![("Next", card::next_commands(task, program).join("\n"))]);
            page.plain("");
        }
    }
}

impl Render for Vec<NoteView> {
    fn render(&self, page: &mut Page, _: &str) {
        for note in self {
            page.plain(card::note(note));
        }
    }
}

impl Render for WhyView {
    fn render(&self, page: &mut Page, program: &str) {
        page.plain(self.reason.replace("`nightsmith ", &format!("`{program} ")));
    }
}

impl Render for ReplayView {
    fn render(&self, page: &mut Page, program: &str) {
        replay::replay(page, self, program);
    }
}

impl Render for NextIdView {
    fn render(&self, page: &mut Page, _: &str) {
        page.plain(self.id.as_str());
    }
}

impl Render for UnpausedAgent {
    fn render(&self, page: &mut Page, _: &str) {
        page.plain(format!("{} may work again", self.agent));
    }
}

impl Render for Vec<ProjectView> {
    fn render(&self, page: &mut Page, _: &str) {
        context::projects(page, self);
    }
}

impl Render for Vec<Directive> {
    fn render(&self, page: &mut Page, _: &str) {
        context::directives(page, self);
    }
}

impl Render for HealthView {
    fn render(&self, page: &mut Page, _: &str) {
        setup::health(page, self);
    }
}

impl Render for Registration {
    fn render(&self, page: &mut Page, _: &str) {
        setup::registered(page, self);
    }
}

impl Render for Vec<ScheduleView> {
    fn render(&self, page: &mut Page, _: &str) {
        status::schedules(page, self);
    }
}

impl Render for BoardView {
    fn render(&self, page: &mut Page, _: &str) {
        board::text(page, self);
    }
}

impl Render for NightReport {
    fn render(&self, page: &mut Page, program: &str) {
        report::report(page, self, program);
    }
}

impl Render for CostsView {
    fn render(&self, page: &mut Page, _: &str) {
        report::costs(page, self);
    }
}

impl Render for MetricsView {
    fn render(&self, page: &mut Page, _: &str) {
        report::metrics(page, self);
    }
}

impl Render for InsightsView {
    fn render(&self, page: &mut Page, _: &str) {
        report::insights(page, self);
    }
}

impl Render for SetupResult {
    fn render(&self, page: &mut Page, program: &str) {
        setup::created_files(page, self, program);
    }
}

impl Render for InfoView {
    fn render(&self, page: &mut Page, _: &str) {
        setup::info(page, self);
    }
}

impl Render for Vec<DoctorCheck> {
    fn render(&self, page: &mut Page, _: &str) {
        setup::checks(page, self);
    }
}

impl Render for ServiceUnit {
    fn render(&self, page: &mut Page, _: &str) {
        page.plain(&self.text);
    }
}

impl Render for TokenView {
    fn render(&self, page: &mut Page, _: &str) {
        page.plain(&self.token);
    }
}

impl Render for PromptView {
    fn render(&self, page: &mut Page, _: &str) {
        context::prompt(page, self);
    }
}

impl Render for MemoryOutput {
    fn render(&self, page: &mut Page, _: &str) {
        match self {
            Self::Hot(hot) if hot.text.is_empty() => page.plain("hot memory is empty"),
            Self::Hot(hot) => page.plain(&hot.text),
            Self::Entries(all) => context::memories(page, all),
            Self::Changed { done, memory } => {
                let scope = memory.project.as_deref().unwrap_or("every project");
                page.plain(format!("{done} {}, for {scope}: {}", memory.id, memory.content));
            }
        }
    }
}

impl Render for DagOutput {
    fn render(&self, page: &mut Page, _: &str) {
        match self {
            Self::Graph(view) => graph::steps(page, view),
            Self::Graphs(all) => graph::list(page, all),
            Self::Mermaid(view) => page.plain(&view.mermaid),
        }
    }
}

impl Render for StatusView {
    fn render(&self, page: &mut Page, _: &str) {
        status::overview(page, self);
    }
}

impl Render for WorkersView {
    fn render(&self, page: &mut Page, program: &str) {
        status::workers(page, self, program);
    }
}

impl Render for ImportResult {
    fn render(&self, page: &mut Page, program: &str) {
        import::imported(page, self, program);
    }
}

impl Render for ExportResult {
    fn render(&self, page: &mut Page, _: &str) {
        page.plain(format!("wrote {} to {}", pluralize(self.files, "file"), self.folder.display()));
    }
}

impl Render for Audit {
    fn render(&self, page: &mut Page, _: &str) {
        maintenance::verified(page, self);
    }
}

impl Render for Garbage {
    fn render(&self, page: &mut Page, _: &str) {
        maintenance::collected(page, self);
    }
}

impl Render for BackupResult {
    fn render(&self, page: &mut Page, _: &str) {
        maintenance::copied(page, self);
    }
}

impl Render for RepairResult {
    fn render(&self, page: &mut Page, program: &str) {
        maintenance::repaired(page, self, program);
    }
}

impl Render for RebuildResult {
    fn render(&self, page: &mut Page, _: &str) {
        page.plain(format!("rebuilt from {}", pluralize(self.events, "event")));
    }
}

impl Render for ReceiptOutput {
    fn render(&self, page: &mut Page, _: &str) {
        let print = if self.is_markdown { receipt::markdown } else { receipt::text };
        print(page, &self.receipt);
    }
}

impl Render for CheckView {
    fn render(&self, page: &mut Page, _: &str) {
        receipt::check(page, self);
    }
}

impl Render for TaskList {
    fn render(&self, page: &mut Page, _: &str) {
        if self.is_tsv {
            self.tasks.iter().for_each(|task| page.plain(list::tsv(task)));
        } else if self.tasks.is_empty() {
            page.plain("no tasks");
        } else {
            list::tasks(page, &self.tasks);
        }
    }

    fn format(&self) -> Format<'_> {
        if self.is_tsv { Format::Text } else { Format::TextOrJson }
    }
}

impl Render for RunSummary {
    fn render(&self, page: &mut Page, _: &str) {
        if self.tasks.is_empty() {
            page.plain("ran no tasks");
        } else {
            list::tasks(page, &self.tasks);
        }
    }

    fn error(&self) -> Option<String> {
        Some(format!("stopped, with tasks left in the queue: {}", self.unavailable.as_ref()?))
    }
}

impl Render for DiffView {
    fn render(&self, page: &mut Page, _: &str) {
        if self.is_stat { diff::stat(page, self) } else { output::patch(page, &self.patch) }
    }

    fn format(&self) -> Format<'_> {
        if self.is_stat { Format::TextOrJson } else { Format::Patch(&self.exact_patch) }
    }
}

impl Render for Option<IterationOutput> {
    fn render(&self, page: &mut Page, _: &str) {
        if let Some(iteration) = self {
            output::iteration(page, iteration);
        }
    }

    fn format(&self) -> Format<'_> {
        if self.is_some() { Format::TextOrJson } else { Format::Nothing }
    }
}

impl Render for Option<HookAnswer> {
    fn render(&self, _: &mut Page, _: &str) {}

    fn format(&self) -> Format<'_> {
        if self.is_some() { Format::Json } else { Format::Nothing }
    }
}

impl Render for ExportedTasks {
    fn render(&self, _: &mut Page, _: &str) {}

    fn format(&self) -> Format<'_> {
        Format::Json
    }
}

impl Render for NoOutput {
    fn render(&self, _: &mut Page, _: &str) {}

    fn format(&self) -> Format<'_> {
        Format::Nothing
    }
}

impl<A: Render, B: Render> Render for Either<A, B> {
    fn render(&self, page: &mut Page, program: &str) {
        match self {
            Self::Left(output) => output.render(page, program),
            Self::Right(output) => output.render(page, program),
        }
    }

    fn format(&self) -> Format<'_> {
        match self {
            Self::Left(output) => output.format(),
            Self::Right(output) => output.format(),
        }
    }
}

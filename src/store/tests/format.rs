//! These tests pin format 1 of the log, using stored logs that together have every type of event.

use std::collections::BTreeSet;
use std::fs;

use strum::VariantNames;

use super::{new_disk, open, path, write};
use crate::domain::agent_report::{AgentReport, WorkOutcome};
use crate::domain::attempts::AttemptResult;
use crate::domain::breaker::{BreakerRule, Symptoms};
use crate::domain::budget::{BudgetWarning, Period};
use crate::domain::card::{ClearableField, Due, Edit, Estimate, NoteKind};
use crate::domain::census::{Census, TestResult};
use crate::domain::checks::{JudgeChanges, Validation, ValidationKind};
use crate::domain::event::{AgentFinished, AgentPause, DropCause, Event, Timing};
use crate::domain::gate_settings::GateSettings;
use crate::domain::gate_settings::values::AllowFailing;
use crate::domain::guard::{Inspection, StopAttempt, StopRuling};
use crate::domain::link::{Link, LinkRole};
use crate::domain::memory::{Category, Memory};
use crate::domain::merge::{MergeCandidate, MergeResult, MergeStyle};
use crate::domain::money::MicroUsd;
use crate::domain::plan::Level;
use crate::domain::proof::Proof;
use crate::domain::pull::Offer;
use crate::domain::pull::Publication;
use crate::domain::pull::Round;
use crate::domain::question::Question;
use crate::domain::run::{
    AfterStop, CallOutcome, DiffSize, KeptFiles, Protocol, Ruling, Step, StepKind,
};
use crate::domain::sandbox::{Guest, SandboxName, SandboxOptions};
use crate::domain::task::{
    EdgeKind, Failure, FailureClass, Project, Source, Spec, Status, Verdict,
};
use crate::domain::text::TextList;
use crate::domain::usage::Window;
use crate::domain::usage::WindowUsage;
use crate::generated::assert_current;
use crate::rules::samples::*;
use crate::store::{LOG_FILE, blobs};

const ADDITIONS: &str = "tests/fixtures/format-1-additions.jsonl";
const FIXTURE: &str = "tests/fixtures/format-1.jsonl";

fn list(items: &[&str]) -> TextList {
    items.iter().collect()
}

fn sandboxed_spec() -> Spec {
    let guest =
        Guest { template: Some(9001), cores: Some(4), memory_mb: Some(8192), ..Guest::default() };
    let sandbox = SandboxOptions {
        name: Some(SandboxName::Proxmox),
        without: Some(vec![SandboxName::Docker]),
        guest,
    };
    let mut spec = spec();
    spec.options.sandbox = Some(sandbox.into());
    spec
}

/// Returns the events of the released fixture. They must not change: new events belong in
/// `additions`.
fn samples() -> Vec<(Option<&'static str>, Event)> {
    let worktree = || "/worktrees/api".into();
    let claimed = Event::TaskClaimed {
        holder: "ci-1".into(),
        expires_at: None,
        dispatcher: Some(dispatcher()),
        machine: Some("build-1-4f21c0".into()),
    };
    let failure = Failure::new(FailureClass::Test, "red");
    let of_task = [
        Event::TaskCreated(Box::new(sandboxed_spec())),
        Event::EdgeAdded { kind: EdgeKind::Blocks, from: id("other") },
        claimed,
        run_started_on(&sandboxed_spec()),
        Event::WorktreeAssigned { path: worktree(), branch: "nightsmith/t".into() },
        Event::SetupFinished { step: None, command: "npm ci".into(), output: Box::new(output(0)) },
        iteration_started(),
        Event::StepStarted(Step { guest: Some("VM 100".into()), ..step(StepKind::Agent) }),
        agent_finished(CallOutcome::Completed),
        cost("3-1"),
        committed(),
        Event::StepAbandoned { step: "3-2".into(), reason: None },
        validated(1, 1),
        ruled(red()),
        Event::ClaimExpired { token: 7 },
        Event::StopRequested { then: AfterStop::Queue },
        Event::TaskReleased { unavailable: Some("no credit".into()), waits: None },
        Event::WorktreeKept { path: worktree(), reason: "a nested repository".into() },
        Event::ReviewRequested { reason: "look".into() },
        Event::TaskFailed(failure),
        retried(false),
        ruled(Ruling::Pass { verdict: Verdict::Proven }),
        Event::WorktreeRemoved { path: worktree(), kept: None },
        Event::TaskResolved { verdict: Verdict::Proven, commit: Some(commit()), waiver: None },
    ];
    let others = [
        (None, Event::TailCut { offset: 120, saved: blobs::reference_to(b"{\"v\":1") }),
        (None, Event::FileRejected { file: "a.yaml".into(), reason: "no prompt".into() }),
        (Some("other"), Event::TaskCreated(Box::new(spec()))),
    ];
    let last = card_events().map(|event| (Some("other"), event));
    let all = others.into_iter().chain(of_task.map(|event| (Some("t"), event))).chain(last);
    all.chain(gate_events())
        .chain(unattended_work_events())
        .chain(merge_events())
        .chain(plan_events())
        .chain(connection_events())
        .chain(fleet_events())
        .chain([(
            Some("far"),
            Event::TaskImported {
                tool: "beads".into(),
                was: "closed".into(),
                status: Status::Done,
                created: Some(context().now),
            },
        )])
        .chain(upkeep_events())
        .collect()
}

fn upkeep_events() -> [(Option<&'static str>, Event); 4] {
    let original = "events.jsonl.damaged-0123456789ab".into();
    let hashes = vec![blobs::reference_to(b"trace").hash];
    [
        (None, Event::LineLost {}),
        (None, Event::LogRepaired { original, lost: 1, unchecked: 0 }),
        (None, Event::BlobsDropped { hashes, cause: DropCause::Freed }),
        (Some("t"), Event::BranchRemoved { branch: "nightsmith/t".into() }),
    ]
}

fn fleet_events() -> [(Option<&'static str>, Event); 3] {
    let (machine, mut spec) = (|| "build-1-4f21c0".to_owned(), spec());
    spec.options.needs = Some(vec!["gpu".into()]);
    spec.project =
        spec.project.map(|it| Project { shared: Some(true), machine: Some(machine()), ..it });
    [
        Event::TaskCreated(spec.into()),
        Event::WorkStranded { machine: machine() },
        Event::WorkSalvaged { machine: machine(), commit: Some(commit()) },
    ]
    .map(|event| (Some("far"), event))
}

fn connection_events() -> [(Option<&'static str>, Event); 4] {
    let origin = || {
        Box::new(Link {
            provider: "github_webhook".into(),
            connection: "work".into(),
            role: LinkRole::Origin,
            id: "acme/api#42".into(),
            url: Some("https://github.example/acme/api/issues/42".into()),
        })
    };
    let abandoned = Event::DeliveryAbandoned {
        connection: "ntfy".into(),
        event_seq: 7,
        reason: "too large".into(),
    };
    [
        (Some("t"), Event::LinkAdded(origin())),
        (None, Event::MessageAccepted { origin: origin() }),
        (
            None,
            Event::MessageRejected {
                origin: origin(),
                text: "urgent".into(),
                reason: "no prompt".into(),
            },
        ),
        (Some("t"), abandoned),
    ]
}

fn merge_events() -> impl Iterator<Item = (Option<&'static str>, Event)> {
    let Event::ValidationFinished(validation) = validated(1, 0) else { unreachable!() };
    let (style, requested) = (MergeStyle::Squash, || Event::merge_requested("main"));
    let done =
        || Event::TaskResolved { verdict: Verdict::Proven, commit: Some(commit()), waiver: None };
    let diff = DiffSize { files: 1, insertions: 5, deletions: 0 };
    [
        Event::TaskCreated(Box::new(Spec { graph: Some(id("g")), ..spec() })),
        Event::TaskCanceled {
            reason: Some("it depends on t, which failed".into()),
            cause: Some(id("t")),
        },
        retried(false),
        committed(),
        done(),
        requested(),
        Event::MergeWithdrawn {},
        requested(),
        Event::RepairRequested { reason: "it conflicts".into(), feedback: "Mend it.".into() },
        Event::WorkJoined {
            base: commit(),
            commit: commit(),
            diff,
            conflicts: Some(list(&["a.rs"])),
        },
        done(),
        Event::MergeValidated(validation),
        Event::MergePrepared(MergeCandidate {
            onto: Some(commit()),
            commit: commit(),
            style,
            skipped: None,
        }),
        Event::MergeDeferred { reason: "local changes".into(), situation: Some("5e".repeat(8)) },
        Event::MergeFinished(MergeResult {
            target: "main".into(),
            commit: commit(),
            style,
            found: false,
            skipped: None,
        }),
    ]
    .into_iter()
    .map(|event| (Some("g.step"), event))
}

fn plan_events() -> impl Iterator<Item = (Option<&'static str>, Event)> {
    let Event::AgentFinished(planner) = agent_finished(CallOutcome::Completed) else {
        unreachable!()
    };
    let of_goal = [
        Event::TaskCreated(Box::new(spec())),
        Event::PlanRequested { unattended: false, remark: None },
        Event::PlanDiscarded {},
        Event::PlanRequested { unattended: false, remark: Some("Keep it small".into()) },
        Event::PlannerStarted {
            protocol: Protocol("claude".into()),
            model: "sonnet".into(),
            prompt: "Plan it".into(),
        },
        Event::PlannerFinished(planner),
        Event::PlanRefused { reason: "no JSON".into() },
        Event::QuestionAsked(Question {
            question: "Which store?".into(),
            choices: vec!["Files".into(), "SQL".into()],
        }),
        Event::QuestionAnswered { number: 1, answer: "Files".into() },
        Event::PlanProposed { plan: r#"{"milestones":[]}"#.into() },
        Event::PlanAccepted {},
        Event::AutopilotSet { on: false },
    ];
    let of_slice = [
        Event::TaskCreated(Box::new(Spec {
            level: Some(Level::Slice),
            acceptance: Some("It logs in".into()),
            ..spec()
        })),
        Event::EdgeAdded { kind: EdgeKind::FixedBy, from: id("t") },
        Event::PartsGathered { iteration: 1, commit: Some(commit()), diff: DiffSize::default() },
        Event::AssertionJudged { assertion: id("other"), passed: false, evidence: "a.rs:3".into() },
    ];
    let of_goal = of_goal.into_iter().map(|event| (Some("goal"), event));
    of_goal.chain(of_slice.map(|event| (Some("slice"), event)))
}

fn unattended_work_events() -> impl Iterator<Item = (Option<&'static str>, Event)> {
    let (now, schedule) = (context().now, || "nightly".to_owned());
    let warning = BudgetWarning {
        period: Some(Period::Day),
        since: Some(now),
        spent_micro_usd: MicroUsd(8_000_000),
        limit_micro_usd: MicroUsd(10_000_000),
        holds: true,
    };
    let symptoms =
        Symptoms { fingerprint: Some("f1".repeat(8)), contradiction: true, unchanged: false };
    let of_task = [
        Event::TaskCreated(Box::new(Spec { source: Source::Schedule, ..spec() })),
        Event::ScheduleFired { schedule: schedule(), due: now },
        Event::ApprovalRequested {
            reason: "its source is schedule".into(),
            expires_at: Some(now.after(1000)),
        },
        Event::ApprovalGranted { reason: Some("fine".into()) },
        Event::SpendReserved { step: "9-1".into(), micro_usd: MicroUsd(2_500_000), billed: None },
        Event::BudgetWarned(warning),
        Event::AgentLimited(AgentPause {
            agent: "claude".into(),
            until: now.after(1000),
            reason: "429".into(),
            outages: None,
        }),
        Event::TaskReleased { unavailable: None, waits: Some("its budget".into()) },
        Event::IterationFinished { iteration: 1, ruling: red(), symptoms: Some(symptoms) },
        Event::TaskFailed(Failure {
            rule: Some(BreakerRule::StuckLoop),
            ..Failure::new(FailureClass::Build, "red")
        }),
    ];
    let others = [
        Event::ScheduleSet {
            schedule: schedule(),
            timing: Some(Timing {
                cron: "0 2 * * *".into(),
                timezone: Some("Europe/Madrid".into()),
            }),
        },
        Event::ScheduleSkipped { schedule: schedule(), due: now, reason: "still running".into() },
        Event::MemoryStored(Box::new(Memory {
            content: "Use tabs".into(),
            category: Category::Preference,
            project: Some("api".into()),
            folder: None,
            source: Source::Mcp,
        })),
        Event::AgentUnpaused { agent: "claude".into() },
        Event::MemoryKept { memory: 29 },
        Event::MemoryForgotten { memory: 29 },
    ];
    of_task.into_iter().map(|event| (Some("night"), event)).chain(others.map(|event| (None, event)))
}

fn gate_events() -> impl Iterator<Item = (Option<&'static str>, Event)> {
    let census = Census {
        runners: vec!["pytest".into()],
        suites: 1,
        ran: 3,
        failed: 1,
        failures: Some(list(&["test_a.py::test_b"])),
        ..Census::default()
    };
    let checks = GateSettings {
        protect: Some(list(&["golden"])),
        may_edit: Some(list(&["tests/a.py", "tests/b.py"])),
        holdout: Some("make hidden".into()),
        allow_failing: Some(AllowFailing::Baseline),
        confirm_runs: Some(2),
        review: Some(true),
        junit: Some(list(&["report.xml"])),
        ..GateSettings::default()
    };
    let (Event::ValidationFinished(plain), Event::AgentFinished(reviewer)) =
        (validated(1, 1), agent_finished(CallOutcome::Completed))
    else {
        unreachable!()
    };
    let pinned = Validation { kind: ValidationKind::Pinned, census: Some(census), ..*plain };
    let inspection = Inspection {
        command: "make test".into(),
        base: Some(commit()),
        baseline: Some(TestResult { ending: pinned.output.ending, census: pinned.census.clone() }),
        warned: true,
        cleared: vec!["f1".repeat(16)],
    };
    let stop = StopAttempt {
        conversation: "52ab48da".into(),
        turn: Some("ab42b097".into()),
        follows_block: true,
        ruling: StopRuling::Red,
        reason: Some("red".into()),
        inspection: Some(inspection),
    };
    let changes =
        JudgeChanges { iteration: 1, files: list(&["deleted test_a.py"]), patch: "-assert".into() };
    let of_task = [
        Event::TaskEdited(Box::new(Edit { checks: checks.boxed(), ..Edit::default() })),
        Event::JudgeChanged(Box::new(changes)),
        Event::ValidationFinished(Box::new(pinned)),
        Event::ReviewerStarted {
            iteration: 1,
            protocol: Protocol("claude".into()),
            model: "sonnet".into(),
            prompt: "Find faults".into(),
        },
        Event::ReviewerFinished(reviewer),
    ];
    of_task
        .into_iter()
        .map(|event| (Some("other"), event))
        .chain([(None, Event::StopGuarded(Box::new(stop)))])
}

fn card_events() -> impl Iterator<Item = Event> {
    let edit = Edit {
        tags: Some(vec!["auth".into()]),
        due: Some(Due("2027-01-15".into())),
        estimate: Some(Estimate("2h".into())),
        cleared: Some(vec![ClearableField::Validate]),
        waiver: Some("flaky".into()),
        ..Edit::default()
    };
    let (expires_at, diff) = (context().now.after(1000), DiffSize::default());
    [
        Event::TaskCanceled { reason: Some("not needed".into()), cause: None },
        Event::TaskEdited(Box::new(edit)),
        Event::EdgeRemoved { kind: EdgeKind::Related, from: id("t") },
        Event::WriteSetDeclared { globs: vec!["src/**".into()], continues: false },
        Event::NoteAdded { kind: NoteKind::Steer, message: "Use tabs".into() },
        Event::AgentSteered { message: "Use tabs".into() },
        Event::FileAttached { name: "trace.txt".into(), content: blobs::reference_to(b"trace") },
        Event::TaskPaused {},
        Event::TaskUnpaused {},
        Event::TaskArchived {},
        Event::TaskUnarchived {},
        Event::TaskClaimed {
            holder: "agent-a".into(),
            expires_at: Some(expires_at),
            dispatcher: None,
            machine: None,
        },
        Event::ClaimRefreshed { expires_at },
        Event::BaseRecorded { commit: commit() },
        Event::WorkSubmitted {
            iteration: 1,
            commit: Some(commit()),
            branch: Some("main".into()),
            diff,
            merged: true,
            message: None,
        },
        Event::TaskResolved {
            verdict: Verdict::Waived,
            commit: None,
            waiver: Some("flaky".into()),
        },
        Event::TaskDeleted {},
    ]
    .into_iter()
}

/// Returns the events and the fields that format 1 has gained since its first release.
fn additions() -> Vec<(Option<&'static str>, Event)> {
    let (diff, skipped) = (DiffSize::default(), Some("`make test` was skipped.".to_owned()));
    let kept = KeptFiles { folder: "/kept/t".into(), names: Some("lib/a.js".into()) };
    let candidate =
        MergeCandidate { onto: None, commit: commit(), style: MergeStyle::Squash, skipped };
    let outage = AgentPause {
        agent: "claude".into(),
        until: context().now,
        reason: "529".into(),
        outages: Some(2),
    };
    let memory = Memory {
        content: "Use tabs".into(),
        category: Category::Fact,
        project: Some("api".into()),
        folder: Some("/code/api".into()),
        source: Source::Cli,
    };
    let (Event::ValidationFinished(validation), Event::AgentFinished(call)) =
        (validated(1, 0), agent_finished(CallOutcome::Completed))
    else {
        unreachable!()
    };
    let step = || Some("2-1".to_owned());
    let report = Some(Box::new(AgentReport {
        outcome: WorkOutcome::Partial,
        assumptions: Some(list(&["Prices are in cents."])),
        changed_tests: Some("The task changes the rounding.".into()),
        untested: Some("The rest is wording.".into()),
        question: Some(Question { question: "Round up?".into(), choices: vec!["Yes".into()] }),
        commit_message: Some("Round prices to cents".into()),
    }));
    let names = |name: &str| vec![name.to_owned()];
    let proof = Proof {
        tests: names("test_a.py::test_b"),
        checked: names("a.py: b"),
        checked_by: names("a.py: b: test_a.py::test_b"),
        unchecked: names("a.py: c"),
        untried: names("a.py: d"),
        unparsed: names("a.rb"),
    };
    let events = [
        Event::TaskCreated(Box::new(new_task("t").spec)),
        Event::SpendReserved { step: "2-1".into(), micro_usd: MicroUsd(5), billed: Some(true) },
        Event::AgentLimited(outage),
        Event::WorkCommitted {
            iteration: 1,
            commit: commit(),
            diff,
            left_out: None,
            ignored: Some(list(&["lib/a.js"])),
        },
        Event::CommitFlagged { commit: commit(), reason: "a.py holds a private key".into() },
        Event::TaskFailed(Failure::new(FailureClass::Private, "a key")),
        Event::TaskFailed(Failure::new(FailureClass::Ignored, "a file")),
        Event::WorktreeRemoved { path: "/worktrees/t".into(), kept: Some(Box::new(kept)) },
        Event::MergeFinished(candidate.to_result("main")),
        Event::MergePrepared(candidate),
        Event::MergeUndone { tip: commit() },
        Event::MemoryStored(Box::new(memory)),
        Event::SetupFinished {
            step: step(),
            command: "npm ci".into(),
            output: Box::new(output(0)),
        },
        Event::AgentFinished(Box::new(AgentFinished { step: step(), report, ..*call })),
        Event::ProofRecorded(Box::new(proof.stored())),
        Event::ValidationFinished(Box::new(Validation { step: step(), ..*validation })),
    ];
    let all = events.into_iter().chain(pull_events()).chain(attempt_and_night_events());
    all.map(|event| (Some("t"), event)).collect()
}

fn attempt_and_night_events() -> [Event; 6] {
    let (attempt, now): (crate::domain::id::TaskId, _) =
        ("t-attempt-1".parse().unwrap(), context().now);
    let result = AttemptResult {
        attempt: attempt.clone(),
        agent: "claude".into(),
        model: Some("opus".into()),
        status: Status::Done,
        verdict: Some(Verdict::Proven),
        faced: 2,
        survived: 1,
        failed_tests: Some(list(&["test_a.py::test_b"])),
        unchecked: 0,
        findings: 1,
        diff: DiffSize::default(),
        cost_usd: Some(0.25),
        is_blocked: false,
        question: Some("Which table?".into()),
        unheard_messages: 1,
    };
    let usage = WindowUsage { window: Window::Week, percent: 70.5, resets_at: Some(now) };
    [
        Event::AttemptsStarted { attempts: vec![attempt.clone()] },
        Event::AttemptRanked(Box::new(result)),
        Event::AttemptChosen { attempt, branch: Some("nightsmith/t".into()), repeated: 0 },
        Event::UsageReported { agent: "claude".into(), windows: vec![usage] },
        Event::NightEnded { since: now, summary: "1 task done".into() },
        Event::ReceiptRefuted {},
    ]
}

fn pull_events() -> [Event; 11] {
    let verdict = Some(Verdict::Proven);
    let offer = Offer { commit: commit(), verdict, base: "main".into(), is_draft: false };
    let url = "https://forge.example/7".into();
    let (reason, diff) = (|| "it has a comment".into(), DiffSize::default());
    let (keys, threads) = (vec!["line-1".into()], vec!["1".into()]);
    let round = Round {
        reason: reason(),
        feedback: "Rename it".into(),
        head: None,
        keys,
        threads,
        is_for_comments: true,
    };
    [
        Event::PullRequested { target: "main".into(), has_rounds: true },
        Event::PullPublished(Box::new(Publication { number: 7, url, head: commit(), offer })),
        Event::PullCheckRerun { key: "rerun-ci".into(), name: "ci".into() },
        Event::PullRoundStarted(Box::new(round)),
        Event::PullCommitTaken {
            base: commit(),
            commit: commit(),
            diff,
            head: Some(commit()),
            reason: reason(),
        },
        Event::PullAnswered {},
        Event::PullStatusWithdrawn {},
        Event::PullCommentsSkipped { keys: vec!["line-2".into()] },
        Event::PullAutoMergeSet { head: Some(commit()) },
        Event::PullWaited { reason: Some(reason()), needs_person: true },
        Event::PullEnded { merged: Some(commit()) },
    ]
}

fn written(samples: Vec<(Option<&str>, Event)>) -> String {
    let disk = new_disk();
    for (task, event) in samples {
        let key = matches!(event, Event::MessageAccepted { .. })
            .then_some("github_webhook:acme/api#42:1");
        write(&disk, |it| Ok(it.emit_keyed(task.map(id).as_ref(), key, event.clone()))).unwrap();
    }
    String::from_utf8(disk.content(&path(LOG_FILE))).unwrap()
}

#[test]
fn events_are_written_exactly_as_in_the_fixtures() {
    // `UPDATE=1` must never rewrite the released fixture, so it is compared directly.
    assert_eq!(written(samples()), fs::read_to_string(FIXTURE).unwrap());
    assert_current(ADDITIONS, &written(additions()));
}

#[test]
fn every_event_in_the_fixtures_can_be_read() {
    let mut names = BTreeSet::new();
    let [mut store, _] = [(FIXTURE, samples()), (ADDITIONS, additions())].map(|(file, samples)| {
        let disk = new_disk();
        disk.replace(&path(LOG_FILE), &fs::read(file).unwrap());
        let (store, mut events) = (open(&disk), Vec::new());
        store.lines_after(0, &mut |line| events.push(line.record.unwrap().event)).unwrap();
        names.extend(events.iter().map(Event::name));
        assert!(events.into_iter().skip(1).eq(samples.into_iter().map(|(_, event)| event)));
        store
    });
    assert_eq!(names, Event::VARIANTS.iter().copied().collect());

    let task = store.read(|state| state.find("t")).unwrap();
    assert_eq!(
        (task.status, task.work.iterations, task.spend.usd()),
        (Status::Done, 2, Some(0.25))
    );
}

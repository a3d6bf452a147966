use super::admission::{Obstacle, admit};
use super::claims;
use super::decision::{Decision, Occasion};
use super::lifecycle::{self, NewTask};
use super::next::{Next, next};
use super::samples::*;
use crate::domain::event::Event;
use crate::domain::limits;
use crate::domain::run::{AfterStop, Outcome, Ruling, StepKind};
use crate::domain::task::{Failure, FailureClass, Kind, Status, Verdict};
use crate::projections::state::State;
use crate::projections::work::Conclusion;

fn with_tasks<'a>(occasion: &'a Occasion, tasks: &[NewTask]) -> Decision<'a> {
    let mut decision = Decision::new(State::default(), occasion);
    lifecycle::submit(&mut decision, tasks, None).unwrap();
    decision
}

/// Returns the token.
fn claim(decision: &mut Decision, name: &str) -> u64 {
    claims::claim(decision, &id(name), &dispatcher()).unwrap();
    decision.state.seq
}

fn obstacle(decision: &Decision, name: &str) -> Option<Obstacle> {
    admit(&decision.state, &decision.task(&id(name)).unwrap()).err()
}

/// Each event of a run, and the step that follows it.
fn assert_steps(story: Vec<(Event, Next)>) {
    let occasion = occasion();
    let mut decision = with_tasks(&occasion, &[new_task("t")]);
    claim(&mut decision, "t");
    for (event, expected) in story {
        decision.emit(&id("t"), event.clone());
        if decision.task(&id("t")).unwrap().claim.is_none() {
            claim(&mut decision, "t");
        }
        let task = decision.task(&id("t")).unwrap();
        assert_eq!(next(&task, task.token().unwrap()), expected, "after {event:?}");
    }
}

fn up_to_the_agent() -> Vec<(Event, Next)> {
    vec![
        (run_started(), Next::Baseline),
        (validated(0, 1), Next::Iterate { cooldown_ms: 0 }),
        (iteration_started(), Next::Commit),
        (Event::StepStarted(step(StepKind::Agent)), Next::Recover(step(StepKind::Agent))),
    ]
}

#[test]
fn a_run_iterates_until_its_limit_and_a_retry_gives_it_more() {
    let failure = Failure { class: FailureClass::Test, reason: "red".into() };
    let iteration = |then| {
        vec![
            (agent_finished(Outcome::Completed), Next::Commit),
            (committed(), Next::Gate(Outcome::Completed)),
            (validated(1, 1), Next::Gate(Outcome::Completed)),
            (ruled(red()), then),
        ]
    };
    let ending = vec![
        (
            Event::TaskRetried { message: None, fresh: false, model: None, max_iterations: None },
            Next::Begin,
        ),
        (run_started(), Next::Iterate { cooldown_ms: 0 }),
        (
            ruled(Ruling::Pass { verdict: Verdict::Proven }),
            Next::Conclude(Conclusion::Done(Verdict::Proven)),
        ),
        (retried(true), Next::Begin),
        (run_started(), Next::Baseline),
    ];
    let first = iteration(Next::Iterate { cooldown_ms: 5000 });
    let last = iteration(Next::Conclude(Conclusion::Failed(failure)));
    assert_steps([up_to_the_agent(), first, last, ending].concat());
}

#[test]
fn after_a_death_the_work_is_saved_first_and_the_iteration_does_not_count() {
    let recovery = vec![
        (Event::ClaimExpired { token: 2 }, Next::Recover(step(StepKind::Agent))),
        (agent_finished(Outcome::Interrupted), Next::Commit),
        (committed(), Next::Void),
        (ruled(Ruling::Void), Next::Begin),
        (run_started(), Next::Iterate { cooldown_ms: 0 }),
    ];
    assert_steps([up_to_the_agent(), recovery].concat());
}

#[test]
fn a_stop_waits_for_the_commit_and_not_for_the_gate() {
    let stop = vec![
        (agent_finished(Outcome::Completed), Next::Commit),
        (Event::StopRequested { then: AfterStop::Queue }, Next::Commit),
        (committed(), Next::Conclude(Conclusion::Stopped)),
        (Event::TaskReleased { unavailable: None }, Next::Begin),
        (run_started(), Next::Gate(Outcome::Completed)),
    ];
    assert_steps([up_to_the_agent(), stop].concat());
}

#[test]
fn admission_says_why_not() {
    let changed = |name, change: fn(&mut NewTask)| {
        let mut task = new_task(name);
        change(&mut task);
        task
    };
    let in_subfolder = |task: &mut NewTask| {
        task.spec.base = None;
        task.spec.project.as_mut().unwrap().subfolder = Some("web".into());
    };
    let occasion = occasion();
    let tasks = [
        changed("in-place", |task| task.spec.base = None),
        changed("below", in_subfolder),
        changed("untriaged", |task| task.spec.kind = None),
        changed("human", |task| task.spec.kind = Some(Kind::Hitl)),
        changed("blocked", |task| task.depends_on = vec!["in-place".into()]),
        new_task("free"),
    ];
    let mut decision = with_tasks(&occasion, &tasks);
    let token = claim(&mut decision, "in-place");
    let blocked = Some(Obstacle::Dependencies(vec![id("in-place")]));
    for (name, expected) in [
        ("in-place", Some(Obstacle::Status(Status::InProgress))),
        ("below", Some(Obstacle::Folder(id("in-place")))),
        ("untriaged", Some(Obstacle::Untriaged)),
        ("human", Some(Obstacle::NeedsPerson)),
        ("blocked", blocked.clone()),
        ("free", None),
    ] {
        assert_eq!(obstacle(&decision, name), expected, "{name}");
    }

    let done = Conclusion::Done(Verdict::Passed);
    claims::conclude(&mut decision, &id("in-place"), token, &done).unwrap();
    assert_eq!([obstacle(&decision, "below"), obstacle(&decision, "blocked")], [None, None]);
    lifecycle::retry(&mut decision, "in-place", &retried(false)).unwrap();
    assert_eq!(obstacle(&decision, "blocked"), blocked);
}

#[test]
fn an_earlier_holder_is_fenced_all_but_its_costs() {
    let (occasion, t) = (occasion(), id("t"));
    let mut decision = with_tasks(&occasion, &[new_task("t")]);
    let old = claim(&mut decision, "t");
    claims::expire(&mut decision, &t, old).unwrap();
    let new = claim(&mut decision, "t");

    claims::expire(&mut decision, &t, old).unwrap();
    for _ in 0..2 {
        assert!(!claims::record(&mut decision, &t, old, &[committed(), cost("2-1")]).unwrap());
    }
    assert!(!claims::conclude(&mut decision, &t, old, &Conclusion::Done(Verdict::Proven)).unwrap());
    let task = decision.task(&t).unwrap();
    assert_eq!((task.token(), &task.work.commit, task.spend.usd()), (Some(new), &None, Some(0.25)));
}

#[test]
fn a_task_whose_runners_keep_dying_fails() {
    let occasion = occasion();
    let mut decision = with_tasks(&occasion, &[new_task("t")]);
    for _ in 0..limits::RUNNER_DEATHS {
        let token = claim(&mut decision, "t");
        claims::expire(&mut decision, &id("t"), token).unwrap();
    }
    assert_eq!(obstacle(&decision, "t"), Some(Obstacle::Status(Status::Failed)));
}

#[test]
fn a_name_is_an_id_in_any_case_or_a_unique_prefix() {
    let occasion = occasion();
    let state = with_tasks(&occasion, &["Fix", "Fix-a1", "Fix-a2", "Fix-b"].map(new_task)).state;
    let found =
        |name| state.find(name).map(|task| task.id.to_string()).map_err(|error| error.message);
    assert_eq!(
        [found("fix"), found("FIX-B"), found("fix-a2")],
        ["Fix", "Fix-b", "Fix-a2"].map(|id| Ok(id.into()))
    );
    assert_eq!(found("fix-a"), Err("\"fix-a\" could be Fix-a1, Fix-a2".into()));
    assert_eq!(found(""), Err("there is no task \"\"".into()));
}

//! This test simulates a week on a virtual clock. It uses the real rules and projections, with
//! simulated agents, people and crashes.
//!
//! `WEEKS=N cargo test week` tries more seeds.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use fastrand::Rng;
use jiff::tz::TimeZone;

use crate::domain::budget::Period;
use crate::domain::card::Edit;
use crate::domain::error::Result;
use crate::domain::event::{AgentPause, Cost, Event, Record, RunStarted};
use crate::domain::id::TaskId;
use crate::domain::money::MicroUsd;
use crate::domain::run::AfterStop;
use crate::domain::run::{CallOutcome, Purpose, Ruling, Step, StepKind};
use crate::domain::task::{Kind, Spec, Status, Verdict};
use crate::domain::time::{DAY_MS, HOUR_MS, MINUTE_MS, Time};
use crate::domain::usage::{Window, WindowUsage};
use crate::formats::schedule::{self, Schedule};
use crate::projections::state::State;
use crate::projections::task::Task;
use crate::projections::work::Conclusion;
use crate::rules::admission::{Admission, Claimant};
use crate::rules::agents::{self, Agent};
use crate::rules::decision::{Decision, DecisionContext};
use crate::rules::next::{Next, next};
use crate::rules::policy::Policy;
use crate::rules::samples::*;
use crate::rules::{
    approvals, budgets, claims, consequences, leases, lifecycle, schedules, settings, verdicts,
};
use crate::rules::{nights, usage};

const CONFIG: &str = "
engine: {hours: '18:00-09:00', approvalGates: {timeoutMinutes: 180, requireApproval: [{template: project-init}]}}
taskDefaults: {budget: {dailyUsd: 20, weeklyUsd: 120, monthlyUsd: 400}}
agents:
  claude: {fallback: codex, maxUsagePercent: {session: 90, week: 70}}
  codex: {maxUsagePercent: {session: 50}}
schedules:
  - {name: hourly, cron: '0 * * * *', prompt: Look}
  - {name: nightly, cron: '30 2 * * *', prompt: Tidy}";
const TASKS: usize = 500;
const WORKERS: usize = 4;
const TICK_MS: u64 = 2 * MINUTE_MS;
/// The most that one response of an agent costs.
const MAX_RESPONSE_COST: MicroUsd = MicroUsd(120_000);
/// A Thursday in New York. The clocks go forward on the Sunday, and a week begins the day after.
const START: &str = "2027-03-11T05:00Z";

/// The length of each window of an agent's subscription, and the spend that uses all of it.
const WINDOWS: [(Window, u64, u32); 2] =
    [(Window::Session, 5 * HOUR_MS, 20_000_000), (Window::Week, 7 * DAY_MS, 90_000_000)];

struct Week {
    rng: Rng,
    now: Time,
    state: State,
    log: Vec<Record>,
    policy: Policy,
    schedules: Vec<Schedule>,
    /// The amount that each running call has spent, which is not in the log yet.
    calls: BTreeMap<TaskId, MicroUsd>,
    /// The amount that was really spent, by the day on which each call ended.
    real_spend: BTreeMap<Time, u64>,
    /// The amount that each agent has spent in each window, by the agent and the window's end.
    used: BTreeMap<(String, Time, u64), u32>,
    is_down_until: Time,
}

impl Week {
    /// Adds `spent` to the agent's current windows, and returns what the agent then reports.
    fn use_subscription(&mut self, agent: &str, spent: MicroUsd) -> Vec<WindowUsage> {
        let usage = WINDOWS.map(|(window, length_ms, all)| {
            let end = self.now.after(length_ms - self.now.since(Time(0)) % length_ms);
            let used = self.used.entry((agent.into(), end, length_ms)).or_default();
            *used += u32::try_from(spent.0).unwrap();
            WindowUsage {
                window,
                percent: 100.0 * f64::from(*used) / f64::from(all),
                resets_at: Some(end),
            }
        });
        usage.into()
    }

    fn transact<T>(
        &mut self,
        decide: impl FnOnce(&mut Decision, &Policy) -> Result<T>,
    ) -> Result<T> {
        let context = DecisionContext { now: self.now, seed: self.rng.u64(..), ..context() };
        let mut decision = Decision::new(mem::take(&mut self.state), &context);
        leases::expire_overdue(&mut decision);
        let answer = decide(&mut decision, &self.policy);
        consequences::apply(&mut decision).unwrap();
        self.state = mem::take(&mut decision.state);
        self.log.extend(decision.into_records());
        answer
    }

    fn record(&mut self, task: &Task, events: &[Event]) {
        let token = task.token().unwrap();
        self.transact(|it, policy| {
            claims::record(it, &task.id, token, events).and(budgets::warn(it, &task.id, policy))
        })
        .unwrap();
    }

    fn chance(&mut self, one_in: u32) -> bool {
        self.rng.u32(..one_in) == 0
    }

    fn submit(&mut self, number: usize) {
        let mut task = new_task(&format!("t{number}"));
        task.spec.options.template = self.chance(10).then(|| "project-init".into());
        task.spec.options.max_micro_usd = self.chance(8).then_some(MicroUsd(300_000));
        task.spec.options.agent = self.chance(4).then(|| "codex".into());
        task.approval = approvals::needed(&task.spec, &self.policy.config);
        task.spec.options.not_before = self.chance(10).then(|| self.now.after(DAY_MS));
        self.transact(|it, _| lifecycle::submit(it, &[task], None)).unwrap();
    }

    /// Simulates a person who answers the requests for approval and raises used-up task budgets.
    fn act_as_person(&mut self) {
        let asking: Vec<_> = self.state.with_status(Status::AwaitingApproval).collect();
        for task in asking {
            let answer = if self.chance(5) { verdicts::reject } else { verdicts::approve };
            _ = self.transact(|it, _| answer(it, &*it.task(&task.id)?, None));
        }
        let is_short =
            |task: &std::rc::Rc<Task>| budgets::own_remaining(task, &self.policy.config).is_err();
        for task in self.state.with_status(Status::Todo).filter(is_short).collect::<Vec<_>>() {
            let raise =
                Edit { max_micro_usd: Some(task.charged + MicroUsd(500_000)), ..Edit::default() };
            self.transact(|it, policy| {
                it.emit(&task.id, Event::TaskEdited(Box::new(raise)));
                approvals::ask_after_edit(it, &task.id, &policy.config)
            })
            .unwrap();
        }
    }

    /// Simulates a crash of the machine: the state is rebuilt from the log, and all claims expire.
    fn crash(&mut self) {
        self.state = State::default();
        let mut fold = self.state.fold();
        self.log.iter().for_each(|record| fold.apply(record));
        drop(fold);
        for task in self.state.running().collect::<Vec<_>>() {
            self.transact(|it, _| claims::expire(it, &task.id, task.token().unwrap())).unwrap();
        }
        self.is_down_until = self.now.after(self.rng.u64(..4 * HOUR_MS));
    }

    fn dispatch(&mut self) {
        for schedule in self.schedules.clone() {
            let task = Ok(vec![lifecycle::NewTask { id: None, ..new_task("any") }]);
            self.transact(|it, policy| {
                schedules::fire(it, &schedule, policy, &task);
                Ok(())
            })
            .unwrap();
        }
        while self.state.running().count() < WORKERS {
            let admission = Admission::new(&self.state, Claimant::Engine(&self.policy, self.now));
            let ready =
                self.state.queue(None, Some(Kind::Afk)).find(|task| admission.admit(task).is_ok());
            let Some(task) = ready else { return };
            self.transact(|it, policy| claims::claim(it, &task.id, &dispatcher(), policy)).unwrap();
        }
    }

    /// Takes the runner's steps up to its agent's next response.
    fn work(&mut self, id: &TaskId) {
        if nights::end_of_hours(&self.policy, self.now).is_none() {
            self.transact(|it, _| lifecycle::stop(it, id, AfterStop::Queue)).unwrap();
        }
        while let Some(task) = self.state.task(id).filter(|task| task.claim.is_some()) {
            let event = match next(&task, task.token().unwrap()) {
                Next::Recover(step) => return self.respond(&task, &step),
                Next::Commit => committed(),
                Next::Void => ruled(Ruling::Void),
                Next::Begin => self.begin(&task),
                Next::Baseline => validated(0, 1),
                Next::Gate(_) if self.chance(3) => ruled(red()),
                Next::Gate(_) => ruled(Ruling::Pass { verdict: Verdict::Proven }),
                Next::Iterate { .. } => return self.call(&task),
                other @ (Next::Merge
                | Next::Plan
                | Next::Digest(..)
                | Next::Gather
                | Next::Attempts) => {
                    panic!("{other:?} for a plain task")
                }
                Next::Conclude(conclusion) => return self.conclude(&task, &conclusion),
            };
            self.record(&task, &[event]);
        }
    }

    fn begin(&self, task: &Task) -> Event {
        let (options, config) = (&task.spec.options, &self.policy.config);
        let own = Agent::of(options, config).unwrap();
        let agent = agents::available_agent(&self.state, options, own.clone(), config, self.now)
            .unwrap_or(own);
        let spec =
            Spec { options: agents::options_for(&agent, options, config), ..task.spec.clone() };
        let settings = settings::resolve(&spec, None, config).unwrap();
        let (purpose, base) = (Purpose::Build, Some(commit()));
        Event::RunStarted(Box::new(RunStarted {
            purpose,
            base,
            folder: None,
            account: None,
            subscription: false,
            settings,
        }))
    }

    fn call(&mut self, task: &Task) {
        let id = format!("{}-{}", task.token().unwrap(), task.history.len());
        if let Err(error) =
            self.transact(|it, policy| claims::begin_call(it, &task.id, &id, &agent(task), policy))
        {
            return self.conclude(task, &Conclusion::Waiting(error.message.into()));
        }
        let (name, config) = (agent(task).name, self.policy.config.clone());
        for WindowUsage { window, percent, .. } in self.use_subscription(&name, MicroUsd(0)) {
            let max = usage::max_usage(&name, &config).and_then(|it| it.of(window));
            assert!(
                max.is_none_or(|max| percent < max.into()),
                "{name} is at {percent}% of its {window}"
            );
        }
        self.record(
            task,
            &[iteration_started(), Event::StepStarted(Step { id, ..step(StepKind::Agent) })],
        );
        self.calls.insert(task.id.clone(), MicroUsd(0));
    }

    /// Simulates one response of the agent. Like a real agent, it checks its cap only after each
    /// response.
    fn respond(&mut self, task: &Task, step: &Step) {
        let is_dead = task.work.run.as_ref().unwrap().0 != task.token().unwrap();
        let response = MicroUsd(if is_dead { 0 } else { self.rng.u64(1..=MAX_RESPONSE_COST.0) });
        let spent = self.calls[&task.id] + response;
        self.calls.insert(task.id.clone(), spent);
        let cap = task.reservation(&step.id).unwrap().all;
        let outcome = match cap {
            _ if is_dead || task.stop.is_some() => CallOutcome::Interrupted,
            _ if self.chance(4) => CallOutcome::Completed,
            _ if spent >= cap => CallOutcome::Capped,
            _ if self.chance(150) => CallOutcome::Limited,
            _ => return,
        };
        let micro_usd = self.calls.remove(&task.id).filter(|_| !is_dead || self.chance(2));
        let mut events = vec![
            agent_finished(outcome),
            Event::CostRecorded(Cost {
                step: step.id.clone(),
                micro_usd,
                assumed_micro_usd: micro_usd.is_none().then_some(cap),
                ..Cost::default()
            }),
        ];
        let windows = self.use_subscription(&agent(task).name, spent);
        events.push(Event::UsageReported { agent: agent(task).key(), windows });
        if outcome == CallOutcome::Limited {
            let reset = self.rng.bool().then(|| self.now.after(self.rng.u64(..5 * HOUR_MS)));
            let until = agents::pause_end(self.now, reset);
            events.push(Event::AgentLimited(AgentPause {
                agent: agent(task).key(),
                until,
                reason: "429".into(),
                outages: None,
            }));
        }
        self.record(task, &events);
        *self
            .real_spend
            .entry(Period::Day.bounds(&self.now.in_zone(&self.policy.zone)).0)
            .or_default() += spent.0;
    }

    fn conclude(&mut self, task: &Task, conclusion: &Conclusion) {
        self.transact(|it, _| claims::conclude(it, &task.id, task.token().unwrap(), conclusion))
            .unwrap();
    }

    fn tick(&mut self, may_crash: bool) {
        self.now = self.now.after(TICK_MS);
        if (8..20).contains(&self.now.in_zone(&self.policy.zone).hour()) && self.chance(60) {
            self.act_as_person();
        }
        if may_crash && self.chance(300) {
            self.crash();
        }
        if self.now < self.is_down_until {
            return;
        }
        // Two engines share the workspace.
        self.dispatch();
        self.dispatch();
        for task in self.state.running().collect::<Vec<_>>() {
            self.work(&task.id);
        }
    }
}

fn agent(task: &Task) -> Agent {
    Agent::in_use(&task.work.run.as_ref().unwrap().1.settings)
}

fn simulate(seed: u64) -> Week {
    let policy = Policy { zone: TimeZone::get("America/New_York").unwrap(), ..policy(CONFIG) };
    let policy = Policy { hours: policy.config.engine.hours.clone(), ..policy };
    let (start, schedules) = (
        START.parse::<jiff::Timestamp>().unwrap().into(),
        schedule::enabled(&policy.config).unwrap(),
    );
    let (state, log, calls, real_spend, used) = Default::default();
    let mut week = Week {
        rng: Rng::with_seed(seed),
        now: start,
        state,
        log,
        policy,
        schedules: schedules.clone(),
        calls,
        real_spend,
        used,
        is_down_until: start,
    };
    week.transact(|it, _| {
        schedules::sync_with_config(it, &schedules);
        Ok(())
    })
    .unwrap();
    let mut submit_times: Vec<_> =
        (0..TASKS).map(|_| start.after(week.rng.u64(..7 * DAY_MS))).collect();
    submit_times.sort_by(|a, b| b.cmp(a));
    while !submit_times.is_empty() {
        week.tick(true);
        while submit_times.pop_if(|time| *time <= week.now).is_some() {
            week.submit(submit_times.len());
        }
    }
    week.schedules.clear();
    while week
        .state
        .with_statuses(&[Status::Todo, Status::AwaitingApproval, Status::InProgress])
        .next()
        .is_some()
    {
        assert!(week.now < start.after(30 * DAY_MS), "seed {seed}: something waits for ever");
        week.tick(false);
    }
    week
}

fn check_spending(week: &Week, seed: u64) {
    let slack = MAX_RESPONSE_COST.0 * WORKERS as u64;
    for (period, limit) in budgets::period_limits(&week.policy.config) {
        let mut sums = BTreeMap::<_, u64>::new();
        for (day, spent) in &week.real_spend {
            *sums.entry(period.bounds(&day.in_zone(&week.policy.zone)).0).or_default() += spent;
        }
        assert!(
            sums.values().all(|sum| *sum <= limit.0 + slack),
            "seed {seed}, {period}: {sums:?}"
        );
    }
    assert!(
        week.real_spend.values().any(|spent| *spent > 19_000_000),
        "seed {seed}: no day met its budget"
    );
    for task in week.state.tasks() {
        let limit = task.spec.options.max_micro_usd;
        assert!(
            limit.is_none_or(|limit| task.charged <= limit + MAX_RESPONSE_COST),
            "seed {seed}: {}",
            task.id
        );
    }
    for (_, length_ms, all) in WINDOWS {
        let mut used = week.used.iter().filter(|((.., it), _)| *it == length_ms);
        assert!(used.any(|(_, used)| *used >= all / 2), "seed {seed}: no window met its share");
    }
    assert_eq!(week.state.reserved(Time(0)).all, MicroUsd(0), "seed {seed}");
}

#[test]
fn the_invariants_hold_over_a_simulated_week() {
    let mut seen = BTreeSet::new();
    for seed in 0..std::env::var("WEEKS").map_or(1, |count| count.parse().unwrap()) {
        let week = simulate(seed);
        check_spending(&week, seed);
        let (mut state, mut fired) = (State::default(), BTreeSet::new());
        for record in &week.log {
            let task = record.task.as_ref().and_then(|id| state.task(id));
            match (&record.event, task) {
                (Event::ScheduleFired { schedule, due }, _) => {
                    let last = state
                        .schedule_state(schedule)
                        .and_then(|schedule_state| state.task(&schedule_state.last_task?));
                    let day =
                        (schedule == "nightly").then(|| due.in_zone(&week.policy.zone).date());
                    assert!(fired.insert((schedule, day.ok_or(*due))), "seed {seed}: {record:?}");
                    assert!(*due <= record.time && last.is_none_or(|last| last.has_ended()));
                }
                (Event::IterationStarted { .. }, Some(task)) => {
                    let hour = record.time.in_zone(&week.policy.zone).hour();
                    assert!(
                        agent(&task).hold(&state, &week.policy.config, record.time).is_none()
                            && !(9..18).contains(&hour)
                            && task.spec.options.not_before <= Some(record.time),
                        "seed {seed}: {record:?}"
                    );
                    let is_gated = approvals::needed(&task.spec, &week.policy.config).is_some();
                    assert_eq!(is_gated, task.approval.as_ref().is_some_and(|it| it.is_granted));
                }
                _ => {}
            }
            state.fold().apply(record);
            seen.insert(record.event.name());
        }
    }
    let expected = [
        "agent_limited",
        "approval_granted",
        "budget_warned",
        "claim_expired",
        "schedule_fired",
        "schedule_skipped",
        "stop_requested",
        "task_edited",
    ];
    assert!(expected.iter().all(|name| seen.contains(name)), "{seen:?}");
}

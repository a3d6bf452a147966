//! Random requests, valid or not.

use fastrand::Rng;

use crate::domain::error::Result;
use crate::domain::event::Event;
use crate::domain::run::{Outcome, Ruling, StepKind};
use crate::domain::task::{Priority, Verdict};
use crate::projections::work::Conclusion;
use crate::rules::decision::Decision;
use crate::rules::lifecycle::NewTask;
use crate::rules::samples::*;
use crate::rules::{claims, lifecycle};

/// The request that `seed` stands for. Ids come from a small set, so that requests meet.
pub fn decide(decision: &mut Decision, seed: u64) -> Result<()> {
    let rng = &mut Rng::with_seed(seed);
    let name = &name(rng);
    let token = decision.state.task(&id(name)).and_then(|task| task.token()).unwrap_or_default();
    match rng.u8(..20) {
        0..4 => {
            let key = rng.bool().then(|| format!("key-{}", rng.u8(..8)));
            lifecycle::submit(decision, &[task(rng, name)], key.as_deref()).map(drop)
        }
        4 => {
            let unnamed = NewTask { id: None, ..new_task("unnamed") };
            lifecycle::submit(decision, &vec![unnamed; rng.usize(1..4)], None).map(drop)
        }
        5..9 => claims::claim(decision, &id(name), &dispatcher()),
        9..15 => {
            let events: Vec<_> = (0..rng.u8(1..12)).map(|_| work(rng)).collect();
            claims::record(decision, &id(name), token, &events).map(drop)
        }
        15 => claims::expire(decision, &id(name), token),
        16 => lifecycle::cancel(decision, name).map(drop),
        17 => lifecycle::retry(decision, name, &retried(rng.bool())).map(drop),
        _ => {
            let conclusion = rng.choice([Conclusion::Done(Verdict::Proven), Conclusion::Stopped]);
            claims::conclude(decision, &id(name), token, &conclusion.unwrap()).map(drop)
        }
    }
}

fn name(rng: &mut Rng) -> String {
    format!("t{}", rng.u8(..6))
}

fn task(rng: &mut Rng, own_name: &str) -> NewTask {
    let mut task = new_task(own_name);
    task.spec.priority = rng.choice([Priority::Urgent, Priority::Normal]).unwrap();
    task.spec.prompt = "\"é\n".repeat(rng.choice([1, 300, 2000]).unwrap()).into();
    task.depends_on = (0..rng.u8(..2)).map(|_| name(rng)).collect();
    task
}

fn work(rng: &mut Rng) -> Event {
    match rng.u8(..9) {
        0 => run_started(),
        1 => Event::StepStarted(step(StepKind::Agent)),
        2 => iteration_started(),
        3 => agent_finished(rng.choice([Outcome::Completed, Outcome::Interrupted]).unwrap()),
        4 => cost(&rng.u32(..).to_string()),
        5 => committed(),
        6 => validated(rng.u32(..2), rng.i32(0..2)),
        7 => ruled(red()),
        _ => ruled(Ruling::Void),
    }
}

//! What the simulator expects: a map of tasks, which shares no code with the store or the rules.

use std::collections::BTreeMap;

use fastrand::Rng;

pub const TTL_MS: i64 = 10;

#[derive(Clone, Debug)]
pub enum Request {
    /// Names and prompts, all or none.
    Create(Vec<(String, String)>),
    Claim {
        task: String,
        holder: String,
    },
    Release {
        task: String,
        holder: String,
    },
    Finish {
        task: String,
        holder: String,
    },
    Rebuild,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Model(pub BTreeMap<String, Card>);

#[derive(Clone, Debug, PartialEq)]
pub struct Card {
    pub prompt: String,
    pub is_done: bool,
    /// The holder, and the end of the lease.
    pub claim: Option<(String, i64)>,
}

impl Model {
    /// Mostly one that can be carried out. `now` also makes the names that must be new.
    pub fn request(&self, rng: &mut Rng, now: i64) -> Request {
        let held =
            self.0.iter().find_map(|(task, card)| Some((task.clone(), card.claim.clone()?.0)));
        let any = || (format!("t{}", now % 5), format!("holder-{now}"));
        let (task, holder) = held.filter(|_| rng.u8(..8) > 0).unwrap_or_else(any);
        match rng.u8(..12) {
            0..3 => {
                let prompt = format!("prompt {now} ").repeat(if rng.bool() { 1 } else { 400 });
                Request::Create(vec![(any().0, prompt)])
            }
            3 => Request::Create(
                (0..rng.u8(1..60)).map(|n| (format!("n{now}.{n}"), "short".into())).collect(),
            ),
            4..8 => Request::Claim { task: any().0, holder: any().1 },
            8 | 9 => Request::Release { task, holder },
            10 => Request::Finish { task, holder },
            _ => Request::Rebuild,
        }
    }

    /// Nothing where the request is to be refused.
    pub fn after(&self, request: &Request, now: i64) -> Option<Self> {
        let mut next = self.at(now);
        match request {
            Request::Create(tasks) => {
                for (task, prompt) in tasks {
                    let card = Card { prompt: prompt.clone(), is_done: false, claim: None };
                    next.0.insert(task.clone(), card).is_none().then_some(())?;
                }
            }
            Request::Claim { task, holder } => {
                let card =
                    next.0.get_mut(task).filter(|card| !card.is_done && card.claim.is_none())?;
                card.claim = Some((holder.clone(), now + TTL_MS));
            }
            Request::Release { task, holder } | Request::Finish { task, holder } => {
                let card = next.0.get_mut(task)?;
                card.claim.take().filter(|(name, _)| name == holder)?;
                card.is_done = matches!(request, Request::Finish { .. });
            }
            Request::Rebuild => {}
        }
        Some(next)
    }

    pub fn at(&self, now: i64) -> Self {
        let mut model = self.clone();
        for card in model.0.values_mut() {
            card.claim.take_if(|(_, end)| *end <= now);
        }
        model
    }
}

//! Calls that change something. A merge or a planner may take minutes, and the board goes on meanwhile.

use std::collections::BTreeMap;
use std::sync::mpsc::Sender;
use std::thread;

use super::Message;
use super::form::Form;
use crate::render::actions::Call;
use crate::verbs::viewer::Viewer;

#[derive(Default)]
pub struct Jobs {
    running: BTreeMap<u64, Job>,
    started: u64,
}

pub struct Job {
    pub title: String,
    /// To be opened again if the call is refused, so that what was typed is not lost.
    pub form: Option<Form>,
}

impl Jobs {
    pub fn start(
        &mut self,
        job: Job,
        (verb, request): Call,
        viewer: &Viewer,
        sender: &Sender<Message>,
    ) {
        self.started += 1;
        let (number, viewer, sender) = (self.started, viewer.clone(), sender.clone());
        self.running.insert(number, job);
        thread::spawn(move || {
            drop(sender.send(Message::Ended(number, Box::new(viewer.call(verb, request)))));
        });
    }

    pub fn end(&mut self, number: u64) -> Option<Job> {
        self.running.remove(&number)
    }

    pub fn titles(&self) -> Vec<&str> {
        self.running.values().map(|job| &*job.title).collect()
    }
}

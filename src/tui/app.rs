//! What the board shows, and how the answers of verbs change that.

use std::sync::mpsc::Sender;
use std::thread;
use std::time::Duration;

use serde::Serialize;
use serde_json::json;
use tui_input::Input;

use super::columns::Columns;
use super::detail::{Detail, Subject, Tab};
use super::form::Form;
use super::jobs::{Job, Jobs};
use super::pager::Pager;
use super::text::Row;
use super::{Message, forms};
use crate::domain::error::{Error, Result};
use crate::domain::id::TaskId;
use crate::domain::task::Status;
use crate::render::actions::Call;
use crate::render::card;
use crate::render::style::{Span, Tone};
use crate::verbs::board::BoardView;
use crate::verbs::plan::Turn;
use crate::verbs::remote::Answer;
use crate::verbs::reply::{Overview, Reply};
use crate::verbs::view::TaskView;
use crate::verbs::viewer::Viewer;

/// Of each column, at first.
const CARDS: u32 = 40;
/// A step writes to a file, and not to the log.
const LIVE_WAIT: Duration = Duration::from_millis(250);
/// Leases run out, and engines come and go, with no event.
const IDLE_WAIT: Duration = Duration::from_secs(15);

/// The flags of `board` that choose its tasks.
#[derive(Clone, Serialize)]
pub struct Filter {
    pub project: Option<String>,
    pub any_project: bool,
    pub text: Option<String>,
}

pub struct App {
    viewer: Viewer,
    sender: Sender<Message>,
    pub filter: Filter,
    limit: u32,
    pub width: u16,
    pub columns: Columns,
    pub overview: Overview,
    /// Each of these lies over those before it.
    pub detail: Option<Detail>,
    pub help: Option<Pager>,
    pub search: Option<Input>,
    pub form: Option<Form>,
    pub jobs: Jobs,
    /// What came of the last key, until the next.
    pub news: Vec<Span>,
    /// Why what is shown may be out of date.
    pub fault: Option<Error>,
    /// The card to choose once it is read.
    wanted: Option<TaskId>,
    /// Present while a thread reads: whether it must read once more.
    reading: Option<bool>,
    /// How often the user has asked to quit. The first time waits for the jobs.
    pub quits: u8,
}

pub struct Loaded(Result<(Overview, View)>);

enum View {
    Board(BoardView),
    Detail(Subject, Box<TaskView>, Vec<Row>),
}

impl Filter {
    fn read(&self, viewer: &Viewer, limit: u32) -> Result<BoardView> {
        let mut request = json!(self);
        request["limit"] = limit.into();
        if self.any_project {
            request["project"].take();
        }
        viewer.board(request)
    }
}

impl App {
    pub fn open(viewer: Viewer, filter: Filter, sender: Sender<Message>) -> Result<Self> {
        Ok(Self {
            columns: Columns::new(filter.read(&viewer, CARDS)?),
            overview: viewer.status()?,
            viewer,
            sender,
            filter,
            limit: CARDS,
            width: 0,
            detail: None,
            help: None,
            search: None,
            form: None,
            jobs: Jobs::default(),
            news: Vec::new(),
            fault: None,
            wanted: None,
            reading: None,
            quits: 0,
        })
    }

    pub fn is_over(&self) -> bool {
        self.quits > u8::from(!self.jobs.titles().is_empty())
    }

    /// How long to wait for a message before looking anyway.
    pub fn patience(&self) -> Duration {
        if self.detail.as_ref().is_some_and(Detail::is_live) { LIVE_WAIT } else { IDLE_WAIT }
    }

    /// The one that keys act on, as it is on the screen.
    pub fn task(&self) -> Option<&TaskView> {
        self.detail.as_ref().and_then(|detail| detail.task.as_ref()).or_else(|| {
            let is_shown =
                |task: &&TaskView| self.detail.as_ref().is_none_or(|it| it.subject.id == task.id);
            self.columns.chosen().filter(is_shown)
        })
    }

    pub fn load(&mut self) {
        if self.reading.replace(true).is_some() {
            return;
        }
        self.reading = Some(false);
        if self.columns.wants_more() {
            self.limit = self.limit.saturating_mul(2);
        }
        let (viewer, sender, filter) =
            (self.viewer.clone(), self.sender.clone(), self.filter.clone());
        let (subject, width, limit) =
            (self.detail.as_ref().map(|it| it.subject.clone()), self.width, self.limit);
        thread::spawn(move || {
            let view = match subject {
                Some(it) => it
                    .read(&viewer, width)
                    .map(|(task, rows)| View::Detail(it, Box::new(task), rows)),
                None => filter.read(&viewer, limit).map(View::Board),
            };
            let loaded = Loaded(view.and_then(|view| Ok((viewer.status()?, view))));
            let _ = sender.send(Message::Loaded(Box::new(loaded)));
        });
    }

    pub fn show(&mut self, Loaded(loaded): Loaded) {
        let is_stale = self.reading.take() == Some(true);
        self.fault = loaded.as_ref().err().cloned();
        if let Ok((overview, view)) = loaded {
            self.overview = overview;
            match (view, &mut self.detail) {
                (View::Board(board), _) => {
                    let wanted = if is_stale { self.wanted.clone() } else { self.wanted.take() };
                    self.columns.update(board, wanted);
                }
                (View::Detail(subject, task, rows), Some(detail)) if detail.subject == subject => {
                    (detail.task, detail.pager.rows) = (Some(*task), rows);
                }
                (View::Detail(..), _) => {}
            }
        }
        if is_stale {
            self.load();
        }
    }

    pub fn open_card(&mut self, id: TaskId, tab: Tab) {
        self.detail = Some(Detail::new(id, tab));
        self.load();
    }

    pub fn submit(&mut self, mut form: Form) {
        match form.call() {
            Ok(call) => self.start(
                Job { title: form.title.clone(), form: Some(form).filter(Form::has_words) },
                call,
            ),
            Err(error) => {
                form.error = Some(error);
                self.form = Some(form);
            }
        }
    }

    fn start(&mut self, job: Job, call: Call) {
        self.jobs.start(job, call, &self.viewer, &self.sender);
    }

    /// Begins an interview, or takes it up.
    pub fn plan(&mut self, id: &TaskId) {
        let job = Job { title: format!("Planning {id}"), form: None };
        if !self.jobs.titles().contains(&&*job.title) {
            self.start(job, ("plan", json!({ "id": id })));
        }
    }

    pub fn conclude(&mut self, job: u64, answer: Result<Answer>) {
        let form = self.jobs.end(job).and_then(|job| job.form).filter(|_| self.form.is_none());
        match (answer, form) {
            (Ok(Answer { reply: Reply::Planned(task), .. }), _) => self.interview(*task),
            (Ok(Answer { reply, notes }), _) => {
                self.news = reply.tasks().last().map(card::summary).unwrap_or_default();
                self.news.extend(notes.iter().map(|note| Tone::Faint.of(format!("; {note}"))));
                self.wanted = reply
                    .tasks()
                    .last()
                    .filter(|_| self.form.is_none())
                    .map(|task| task.id.clone());
            }
            (Err(error), Some(mut form)) => {
                form.error = Some(error);
                (self.form, self.quits) = (Some(form), 0);
            }
            (Err(error), None) => {
                (self.news, self.quits) = (vec![Tone::Bad.of(error.to_string())], 0);
            }
        }
        self.load();
    }

    /// A question comes up only over its own card, or it would take keys that were meant for something else.
    fn interview(&mut self, task: TaskView) {
        let is_open = self.detail.as_ref().is_some_and(|it| it.subject.id == task.id);
        self.news = card::summary(&task);
        match task.interview.as_ref().map(|it| it.waits_for).filter(|_| task.failure.is_none()) {
            Some(Turn::Planner) if self.quits == 0 && task.status == Status::Todo => {
                self.plan(&task.id);
            }
            Some(_) if is_open && self.form.is_none() => {
                (self.form, self.news) = (forms::interview(task), Vec::new());
            }
            _ => {}
        }
    }
}

//! This module holds the state of the terminal board, and updates it with the results of verbs.

use std::sync::mpsc::Sender;
use std::thread;
use std::time::Duration;

use serde::Serialize;
use serde_json::json;
use tui_input::Input;

use super::columns::ColumnsWidget;
use super::detail::{Detail, DetailQuery, Tab};
use super::form::Form;
use super::jobs::Jobs;
use super::pager::Pager;
use super::review::{self, Walk};
use super::text::ScreenRow;
use super::{UiEvent, forms};
use crate::api::client::{ActionResult, Client};
use crate::domain::error::{Error, ErrorKind, Result};
use crate::domain::id::TaskId;
use crate::domain::task::Status;
use crate::render::card;
use crate::render::style::{Span, Tone};
use crate::verbs::cards::board::BoardView;
use crate::verbs::control::status::StatusView;
use crate::verbs::views::interview::InterviewTurn;
use crate::verbs::views::task::TaskView;

/// The number of cards that are read for each column at first.
const INITIAL_CARDS: u32 = 40;
/// The refresh interval while a running step's output is shown. A step writes its output to a file,
/// so no event announces it.
const LIVE_WAIT: Duration = Duration::from_millis(250);
/// The refresh interval at other times. Leases expire, and engines start and stop, without an
/// event.
const IDLE_WAIT: Duration = Duration::from_secs(15);

/// A `BoardFilter` holds the flags of `board` that select its tasks.
#[derive(Clone, Serialize)]
pub struct BoardFilter {
    pub project: Option<String>,
    pub any_project: bool,
    pub text: Option<String>,
}

/// An `App` is the whole state of the terminal board.
pub struct App {
    pub client: Client,
    sender: Sender<UiEvent>,
    pub filter: BoardFilter,
    /// The number of cards that are read for each column.
    limit: u32,
    pub width: u16,
    pub columns: ColumnsWidget,
    pub status: StatusView,
    /// The progress of `review`, which shows no columns.
    pub walk: Option<Walk>,
    /// The task that the user wants to work on, for which the screen is to be given up.
    pub to_open: Option<TaskId>,
    /// The open card. This and the next three fields are overlays, and each takes the keys before
    /// those listed above it.
    pub detail: Option<Detail>,
    pub help: Option<Pager>,
    pub search: Option<Input>,
    pub form: Option<Form>,
    /// The last form that failed for a reason other than its input. The next form with the same
    /// title starts with its text.
    failed_form: Option<Form>,
    pub jobs: Jobs,
    /// The message about the result of the last key. The next key clears it.
    pub status_line: Vec<Span>,
    /// The error of the last read, which means that the screen may be out of date.
    pub load_error: Option<Error>,
    /// The card to select after the next read.
    select_next: Option<TaskId>,
    /// `Some` while a thread is reading. The value is true if another read must follow, because
    /// something has changed since that one began.
    reading: Option<bool>,
    /// The number of times that the user has asked to quit. The first request waits for running
    /// jobs, and the second does not.
    pub quit_requests: u8,
}

/// `Loaded` is the result of a background read: the status, and the data of the current view.
pub struct Loaded(Result<(StatusView, LoadedView)>);

enum LoadedView {
    Board(BoardView),
    Detail(DetailQuery, Box<TaskView>, Vec<ScreenRow>),
}

impl BoardFilter {
    fn read(&self, client: &Client, limit: u32) -> Result<BoardView> {
        let mut request = json!(self);
        request["limit"] = limit.into();
        if self.any_project {
            request["project"].take();
        }
        client.board(request)
    }
}

impl App {
    pub fn open(client: Client, filter: BoardFilter, sender: Sender<UiEvent>) -> Result<Self> {
        Ok(Self {
            columns: ColumnsWidget::new(filter.read(&client, INITIAL_CARDS)?),
            status: client.status()?,
            client,
            sender,
            filter,
            limit: INITIAL_CARDS,
            width: 0,
            walk: None,
            to_open: None,
            detail: None,
            help: None,
            search: None,
            form: None,
            failed_form: None,
            jobs: Jobs::default(),
            status_line: Vec::new(),
            load_error: None,
            select_next: None,
            reading: None,
            quit_requests: 0,
        })
    }

    pub fn should_quit(&self) -> bool {
        self.quit_requests > u8::from(!self.jobs.titles().is_empty())
    }

    /// Returns how long to wait for a message before reloading anyway.
    pub fn refresh_interval(&self) -> Duration {
        if self.detail.as_ref().is_some_and(Detail::is_live) { LIVE_WAIT } else { IDLE_WAIT }
    }

    /// Returns the task that keys act on, as the screen shows it.
    pub fn task(&self) -> Option<&TaskView> {
        self.detail.as_ref().and_then(|detail| detail.task.as_ref()).or_else(|| {
            let is_shown =
                |task: &&TaskView| self.detail.as_ref().is_none_or(|it| it.query.id == task.id);
            self.columns.selected().filter(is_shown).filter(|_| self.walk.is_none())
        })
    }

    /// Starts reading the current view on another thread. If a read is already running, another one
    /// follows it.
    pub fn load(&mut self) {
        if self.reading.replace(true).is_some() {
            return;
        }
        self.reading = Some(false);
        self.limit = self.limit.max(self.columns.larger_limit().unwrap_or(0));
        let (client, sender, filter) =
            (self.client.clone(), self.sender.clone(), self.filter.clone());
        let (query, width, limit) =
            (self.detail.as_ref().map(|it| it.query.clone()), self.width, self.limit);
        thread::spawn(move || {
            let view = match query {
                Some(it) => it
                    .read(&client, width)
                    .map(|(task, rows)| LoadedView::Detail(it, Box::new(task), rows)),
                None => filter.read(&client, limit).map(LoadedView::Board),
            };
            let loaded = Loaded(view.and_then(|view| Ok((client.status()?, view))));
            _ = sender.send(UiEvent::Loaded(Box::new(loaded)));
        });
    }

    /// Applies the result of a read, and starts another read if that result is already stale.
    pub fn apply_loaded(&mut self, Loaded(loaded): Loaded) {
        let is_stale = self.reading.take() == Some(true);
        self.load_error = loaded.as_ref().err().cloned();
        if let Ok((status, view)) = loaded {
            self.status = status;
            match (view, &mut self.detail) {
                (LoadedView::Board(board), _) => {
                    let select_next =
                        if is_stale { self.select_next.clone() } else { self.select_next.take() };
                    self.columns.update(board, select_next);
                }
                (LoadedView::Detail(query, task, rows), Some(detail)) if detail.query == query => {
                    (detail.task, detail.pager.rows) = (Some(*task), rows);
                }
                (LoadedView::Detail(..), _) => {}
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

    /// Opens `form`, with the text of an earlier attempt if that one failed.
    pub fn open_form(&mut self, mut form: Form) {
        if let Some(failed_form) = self.failed_form.take_if(|it| it.title == form.title) {
            form.restore_text(failed_form);
        }
        self.form = Some(form);
    }

    /// Starts the form's verb as a job. If the input is invalid, the form stays open and shows the
    /// error.
    pub fn submit(&mut self, mut form: Form) {
        match form.call() {
            Ok(call) => self.jobs.start(form, call, &self.client, &self.sender),
            Err(error) => {
                form.error = Some(error);
                self.form = Some(form);
            }
        }
    }

    /// Starts or continues the planning interview of a task, unless that is already running.
    pub fn plan(&mut self, id: &TaskId) {
        let form = forms::plan(id);
        if !self.jobs.titles().contains(&&*form.title) {
            self.submit(form);
        }
    }

    /// Shows the outcome of a job. If the verb found the input invalid, the form is reopened.
    pub fn finish_job(&mut self, job: u64, outcome: Result<ActionResult>) {
        let form = self.jobs.end(job);
        if let Some(id) = form.as_ref().and_then(|form| form.task.as_ref()) {
            let (result, is_settled) = match &outcome {
                Ok(ActionResult { task, message, .. }) => {
                    let is_open = |task| review::keys(task).any(|(key, ..)| "am".contains(key));
                    (message.clone(), !task.as_ref().is_some_and(is_open))
                }
                Err(error) => (format!("{id}: {error}"), false),
            };
            review::record(self, id, result, is_settled);
        }
        match (outcome, form) {
            (Ok(ActionResult { task, is_interview, message }), _) => {
                self.status_line = vec![Tone::Good.of(message)];
                match task {
                    Some(task) if is_interview => self.continue_interview(task),
                    task => {
                        self.select_next = task.filter(|_| self.form.is_none()).map(|task| task.id);
                    }
                }
            }
            (Err(error), Some(mut form))
                if error.kind == ErrorKind::Invalid && self.form.is_none() =>
            {
                form.error = Some(error);
                (self.form, self.quit_requests) = (Some(form), 0);
            }
            (Err(error), form) => {
                (self.status_line, self.quit_requests) = (vec![Tone::Bad.of(error.to_string())], 0);
                if let Some(form) = form.filter(Form::has_text) {
                    self.status_line
                        .push(Tone::Faint.of("; reopen the form to get your text back"));
                    self.failed_form = Some(form);
                }
            }
        }
        self.load();
    }

    /// Takes the next step of a planning interview. A question opens only over its own task's card,
    /// because elsewhere it would capture keys that were meant for something else.
    fn continue_interview(&mut self, task: TaskView) {
        let is_open = self.detail.as_ref().is_some_and(|it| it.query.id == task.id);
        match task.interview.as_ref().map(|it| it.waits_for).filter(|_| task.failure.is_none()) {
            Some(InterviewTurn::Planner)
                if self.quit_requests == 0 && task.status == Status::Todo =>
            {
                self.status_line.clear();
                self.plan(&task.id);
            }
            Some(_) if is_open && self.form.is_none() => {
                self.status_line.clear();
                if let Some(form) = forms::interview(task) {
                    self.open_form(form);
                }
            }
            _ if task.interview.is_some() || task.failure.is_some() => {
                self.status_line = card::summary(&task);
            }
            _ => {}
        }
    }
}

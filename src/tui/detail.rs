//! This module shows an open card, which has a tab for each kind of detail about the task.

use ratatui::Frame;
use ratatui::crossterm::event::KeyCode;
use ratatui::layout::{Constraint, Layout, Margin, Rect};
use ratatui::style::Stylize;
use serde_json::json;
use strum::{Display, VariantArray};

use super::pager::Pager;
use super::text::{self, ScreenRow};
use crate::api::client::Client;
use crate::domain::error::Result;
use crate::domain::id::TaskId;
use crate::domain::task::Status;
use crate::domain::text::pluralize;
use crate::render::style::{Page, Tone};
use crate::render::{self, board, card, diff, hierarchy, receipt, review};
use crate::verbs::views::task::TaskView;

/// A `Tab` is one of the pages of an open card.
#[derive(Clone, Copy, PartialEq, Display, VariantArray)]
pub enum Tab {
    About,
    Output,
    Validation,
    Diff,
    Receipt,
    Files,
    Plan,
    /// All that a decision on the task needs, on one page.
    Review,
}

/// A `DetailQuery` names the task, the tab and the iteration to show.
#[derive(Clone, PartialEq)]
pub struct DetailQuery {
    pub id: TaskId,
    pub tab: Tab,
    /// The iteration to show, or `None` for the latest.
    iteration: Option<u32>,
}

/// A `Detail` is the state of an open card.
pub struct Detail {
    pub query: DetailQuery,
    /// The task as it was last read, or `None` before the first read.
    pub task: Option<TaskView>,
    pub pager: Pager,
}

impl Tab {
    /// Returns the tab on which the card of `task` opens.
    pub fn first(task: &TaskView) -> Self {
        match task.status {
            _ if !board::plan_marker(task).is_empty() || task.interview.is_some() => Self::Plan,
            Status::InProgress if board::engine_holder(task).is_some() => Self::Output,
            _ => Self::About,
        }
    }

    /// Returns true if the tab shows the output of steps.
    fn shows_output(self) -> bool {
        matches!(self, Self::Output | Self::Validation)
    }
}

impl Detail {
    pub fn new(id: TaskId, tab: Tab) -> Self {
        Self {
            query: DetailQuery { id, tab, iteration: None },
            task: None,
            pager: Pager::new(Vec::new(), tab.shows_output()),
        }
    }

    /// Returns true if the tab's content can change without an event in the log.
    pub fn is_live(&self) -> bool {
        self.query.tab.shows_output() && self.task.as_ref().is_some_and(|task| task.claim.is_some())
    }

    pub fn select_tab(&mut self, tab: Tab) {
        (self.query.tab, self.pager) = (tab, Pager::new(Vec::new(), tab.shows_output()));
    }

    /// Handles a key that scrolls, or selects a tab or an iteration. Returns true if the content
    /// must be read again.
    pub fn handle_key(&mut self, key: KeyCode) -> bool {
        let (tabs, before) = (Tab::VARIANTS, self.query.clone());
        let (at, latest) =
            (before.tab as usize, self.task.as_ref().map_or(0, |task| task.iterations));
        let shown = before.iteration.unwrap_or(latest);
        match key {
            KeyCode::Right | KeyCode::Tab | KeyCode::Char('l') => {
                self.select_tab(tabs[(at + 1) % tabs.len()]);
            }
            KeyCode::Left | KeyCode::BackTab | KeyCode::Char('h') => {
                self.select_tab(tabs[(at + tabs.len() - 1) % tabs.len()]);
            }
            KeyCode::Char(digit @ '1'..='8') => {
                self.select_tab(tabs[digit as usize - '1' as usize]);
            }
            KeyCode::Char('[') => self.query.iteration = Some(shown.saturating_sub(1)),
            KeyCode::Char(']') => {
                self.query.iteration = Some(shown + 1).filter(|next| *next < latest);
            }
            key => self.pager.scroll(key),
        }
        self.query != before || self.pager.rows.is_empty()
    }

    pub fn draw(&mut self, frame: &mut Frame, area: Rect) {
        let [title, tabs, rule, body] = Layout::vertical(
            [1, 1, 1].map(Constraint::Length).into_iter().chain([Constraint::Fill(1)]),
        )
        .areas(area);
        let heading = [" ".into()].into_iter().chain(self.task.iter().flat_map(card::summary));
        frame.render_widget(text::row(heading, area.width.into()), title);
        let name = |(tab, number): (&Tab, u8)| {
            let name = format!(" {number} {tab} ");
            if *tab == self.query.tab { name.bold().reversed() } else { name.dim() }
        };
        frame.render_widget(Tab::VARIANTS.iter().zip(1..).map(name).collect::<ScreenRow>(), tabs);
        self.pager.draw(frame, body.inner(Margin::new(1, 0)));
        let position = self.pager.position().map(|it| format!(" {it} ─")).unwrap_or_default();
        frame.render_widget(format!("{position:─>width$}", width = area.width.into()).dim(), rule);
    }
}

impl DetailQuery {
    /// Reads the task, and renders the tab as rows for a screen that is `width` cells wide.
    pub fn read(&self, client: &Client, width: u16) -> Result<(TaskView, Vec<ScreenRow>)> {
        let (task, mut page) = (client.show(self.id.as_str())?, Page::default());
        if let Err(error) = self.fill(&mut page, client, &task) {
            page.line([Tone::Faint.of(error.message)]);
        }
        if page.lines.is_empty() {
            page.line([Tone::Faint.of(self.empty_message())]);
        }
        Ok((task, text::rows(&page, width.saturating_sub(2).into())))
    }

    fn fill(&self, page: &mut Page, client: &Client, task: &TaskView) -> Result<()> {
        let id = self.id.as_str();
        match self.tab {
            Tab::About => card::table(page, "", card::facts(task, true)),
            Tab::Output | Tab::Validation => {
                let mut output = client.output(id, self.iteration)?;
                output.steps.retain(|step| step.kind.is_agent() == (self.tab == Tab::Output));
                render::output::iteration(page, &output);
            }
            Tab::Diff => diff::text(page, &client.diff(json!({ "id": id }))?),
            Tab::Receipt => receipt::text(page, &client.receipt(id)?),
            Tab::Files => {
                for file in task.attachments.iter().flatten() {
                    page.line([
                        Tone::Strong.of(&file.name),
                        format!("  {}", pluralize(file.bytes, "byte")).into(),
                    ]);
                    page.hanging("  ".into(), Tone::Faint.of(file.path.display().to_string()));
                }
            }
            Tab::Plan => hierarchy::plan(page, task),
            Tab::Review => {
                review::task(page, task, "nightsmith");
                if task.diff.is_some_and(|diff| diff.files > 0) {
                    page.line([Tone::Strong.of("Diff")]);
                    diff::text(page, &client.diff(json!({ "id": id }))?);
                }
            }
        }
        Ok(())
    }

    /// Returns the message for a tab that has nothing to show.
    fn empty_message(&self) -> &'static str {
        match self.tab {
            Tab::Files => "Nothing is attached; `nightsmith attach` attaches a file to a task.",
            Tab::Plan => "This task has no plan yet; press p to make one through an interview.",
            _ => "Nothing in this iteration; press [ or ] to see another.",
        }
    }
}

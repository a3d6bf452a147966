//! This module renders what was spent, and compares it with the budgets.

use crate::domain::budget::Period;
use crate::verbs::views::task::TaskView;
use jiff::civil::Date;
use maud::{Markup, html};
use serde::Deserialize;
use serde_json::json;

use super::{PageRequest, parts};
use crate::domain::error::Result;
use crate::domain::text::{pluralize, printable};
use crate::render::style::{Tone, dollars};
use crate::render::{events, report};
use crate::verbs::history::costs::{CostGroup, CostsView};

/// The label of each tab, the period that one bar covers, and the number of days shown.
const SPANS: [(&str, &str, u32); 3] =
    [("By day", "day", 30), ("By week", "week", 182), ("By month", "month", 365)];
/// The chart has room for at least this many bars, so that a few bars do not fill its width.
const MIN_SLOTS: u32 = 12;
/// The most rows in each breakdown of the cost.
const MAX_SHARES: usize = 10;

#[derive(Deserialize)]
struct CostsQuery {
    period: Option<String>,
}

pub fn view(request: &PageRequest) -> Result<Markup> {
    let asked = request.query::<CostsQuery>()?.period;
    let (_, period, days) =
        SPANS.into_iter().find(|(_, it, _)| asked.as_deref() == Some(it)).unwrap_or(SPANS[0]);
    let costs = request.client.costs(json!({ "period": period, "days": days }))?;
    let spent = costs.by_period.iter().rev().filter(|it| it.total.calls > 0);
    let figures: Vec<_> = spent.map(|it| (&*it.name, it.total.spend.to_string())).collect();
    let name = |name: &str| html! { span { (printable(name)) } };
    let task = |id: &str| {
        let link =
            |task: TaskView| html! { a href=(parts::link(&task.id)) { (printable(&task.title)) } };
        request.client.show(id).map_or_else(|_| name(id), link)
    };
    Ok(html! {
        header.top {
            div { h1 { "Costs" } p.faint { "Since " (events::local_time(costs.since, "%F")) ": " (report::total(&costs.total)) } }
            (parts::tabs("Period", SPANS.map(|(name, it, _)| (name, format!("#/costs?period={it}"), it == period))))
        }
        div.tiles {
            div.tile { span { "In " (pluralize(days, "day")) } b { (costs.total.spend) } }
            div.tile { span { "Forecast for this month" } b { (dollars(costs.forecast_usd)) } }
            div.tile {
                span { "7 days, against the 7 before" }
                b { (costs.trend_percent.map_or("–".into(), |percent| format!("{percent:+}%"))) }
            }
            div.tile {
                span { "Budget" }
                @for budget in &costs.budgets { (parts::budget(budget)) }
                @if costs.budgets.is_empty() { span { (parts::prose("None is set; `nightsmith setup` asks for one.")) } }
            }
        }
        @if costs.total.calls == 0 {
            (parts::empty_state("No agent has been called in this period."))
        } @else {
            section.panel {
                h2 { "By " (period) }
                (chart(&costs))
                details { summary { "The figures" } (parts::facts(&figures)) }
            }
            div.shares {
                (shares("By model", &costs.by_model, &name))
                (shares("By project", &costs.by_project, &name))
                (shares("Most expensive tasks", &costs.by_task, &task))
            }
        }
    })
}

/// Draws the cost of each period as a bar chart. Lengths are percentages, so that the chart fits
/// any screen while its text keeps its size.
fn chart(costs: &CostsView) -> Markup {
    let limit = costs.budgets.iter().find(|it| it.period == costs.period).map(|it| it.limit_usd);
    let top = round_up(
        costs.by_period.iter().map(|it| it.total.cost_usd).chain(limit).fold(0.01, f64::max),
    );
    let count = u32::try_from(costs.by_period.len()).unwrap_or(u32::MAX);
    let slots = count.max(MIN_SLOTS);
    let (x, y) =
        (|slot: f64| parts::percent(slot, slots.into()), |usd: f64| parts::percent(top - usd, top));
    let label = costs
        .by_period
        .iter()
        .map(|it| format!("{}: {}", it.name, it.total.spend))
        .collect::<Vec<_>>()
        .join(", ");
    html! {
        div.chart { svg role="img" aria-label=(label) {
            @for usd in [0.0, top / 2.0, top] {
                line.grid x1="0" x2="100%" y1=(y(usd)) y2=(y(usd)) {}
                text x="-8" y=(y(usd)) dy="4" text-anchor="end" { (dollars(usd)) }
            }
            @for (CostGroup { name, total }, slot) in costs.by_period.iter().zip(slots - count..) {
                rect.over[limit.is_some_and(|limit| total.cost_usd > limit)] x=(x(f64::from(slot) + 0.15)) width=(x(0.7))
                    y=(y(total.cost_usd)) height=(parts::percent(total.cost_usd, top)) rx="2" { title { (name) ": " (total.spend) } }
                @if (slots - 1 - slot).is_multiple_of(slots.div_ceil(5)) {
                    text x=(x(f64::from(slot) + 0.5)) y="100%" dy="18" text-anchor="middle" { (axis_label(name, costs.period)) }
                }
            }
            @if let Some(limit) = limit {
                line.limit x1="0" x2="100%" y1=(y(limit)) y2=(y(limit)) {}
                text.limit x="4" y=(y(limit)) dy="-6" { "Budget, " (dollars(limit)) " a " (costs.period) }
            }
        } }
    }
}

/// Returns the short name of the period that begins on the date `start`.
fn axis_label(start: &str, period: Period) -> String {
    let format = if period == Period::Month { "%b %Y" } else { "%-d %b" };
    start.parse().map_or(start.into(), |date: Date| date.strftime(format).to_string())
}

/// Rounds up to a number that reads well on an axis, and whose half does too.
fn round_up(usd: f64) -> f64 {
    let unit = 10_f64.powf(usd.log10().floor());
    [1.0, 1.5, 2.0, 3.0, 4.0, 6.0, 8.0]
        .into_iter()
        .map(|it| it * unit)
        .find(|it| *it >= usd)
        .unwrap_or(10.0 * unit)
}

fn shares(heading: &str, all: &[CostGroup], label: &dyn Fn(&str) -> Markup) -> Markup {
    let most = all.first().map_or(0.0, |it| it.total.cost_usd);
    html! {
        section.panel {
            h2 { (heading) }
            @for CostGroup { name, total } in all.iter().take(MAX_SHARES) {
                div.share {
                    (label(name))
                    span.figures { (total.spend) }
                    (parts::bar(total.cost_usd, most, Tone::Strong))
                }
            }
        }
    }
}

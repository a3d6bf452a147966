//! This module is the `metrics` plugin, which writes the output of the `metrics` verb to a file for
//! other programs to read.

use std::path::PathBuf;

use serde::Deserialize;
use serde_json::json;

use crate::api::remote;
use crate::connections::Connection;
use crate::domain::error::{IoContext, Result};
use crate::domain::input::{Count, Switch};
use crate::engine::follow::follower::{self, Batch};
use crate::formats::connections::ConnectionEntry;
use crate::os::files;
use crate::services::Delivery;
use crate::verbs::Context;
use crate::verbs::history::metrics::{Metrics, MetricsView};
use crate::workspace::{Workspace, locate};

pub const PLUGIN: &str = "metrics";
const DEFAULT_DAYS: u32 = 90;

type Days = Count<36_500>;

// `MetricsArgs` holds the arguments of `plugin run metrics`.
#[derive(clap::Args)]
pub struct MetricsArgs {
    /// How many days to show, today included [default: the config's retainDays, else 90]
    #[arg(long, value_name = "N")]
    days: Option<Days>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct MetricsPlugin {
    metrics_file: Option<PathBuf>,
    retain_days: Option<Days>,
    track_models: Option<Switch>,
    track_templates: Option<Switch>,
}

pub(super) fn open(entry: &ConnectionEntry) -> Result<Box<dyn Connection>> {
    Ok(Box::new(entry.keys::<MetricsPlugin>()?))
}

impl MetricsPlugin {
    fn figures(&self, workspace: &Workspace, days: Option<Days>) -> Result<MetricsView> {
        let request =
            json!({ "days": days.or(self.retain_days).map_or(DEFAULT_DAYS, |days| days.0) });
        let mut figures =
            remote::call::<Metrics>(&workspace.dir, follower::caller(PLUGIN), request)?;
        if !Switch::is_on(self.track_models, true) {
            figures.by_model.clear();
        }
        if !Switch::is_on(self.track_templates, true) {
            figures.by_template.clear();
        }
        Ok(figures)
    }

    fn write(&self, workspace: &Workspace) -> Result<PathBuf> {
        let path = locate::expand(
            self.metrics_file.as_deref().unwrap_or("metrics.json".as_ref()),
            &workspace.dir,
        )?;
        let text = format!("{:#}\n", json!(self.figures(workspace, None)?));
        files::replace(&path, text.as_bytes()).cannot("write", &path).map(|()| path)
    }
}

impl Connection for MetricsPlugin {
    fn follow(&self, workspace: &mut Workspace, batch: &mut Batch) -> Delivery {
        if batch.take_records().iter().any(|record| record.event.ends_task()) {
            self.write(workspace)?;
        }
        Ok(())
    }

    fn test(&self, workspace: &mut Workspace) -> Delivery<String> {
        Ok(format!("wrote {}", self.write(workspace)?.display()))
    }
}

impl MetricsArgs {
    pub(super) fn run(self, context: &Context, entry: &ConnectionEntry) -> Result<MetricsView> {
        let plugin: MetricsPlugin = entry.keys()?;
        if context.workspace.has_log() {
            plugin.write(&context.workspace)?;
        }
        plugin.figures(&context.workspace, self.days)
    }
}

//! Any command as an agent: the prompt on its input, the answer on its output.

use std::path::PathBuf;

use serde::Deserialize;

use super::{Report, cut_short, last_words};
use crate::domain::limits;
use crate::domain::money::MicroUsd;
use crate::domain::run::{Outcome, Output};
use crate::os::files;
use crate::sandbox::step::Files;

#[derive(Deserialize)]
struct ReportFile {
    cost_usd: f64,
}

pub fn report_file(files: &Files) -> PathBuf {
    files.dir.join("report.json")
}

pub fn report(files: &Files, output: &Output) -> Report {
    let file = Some(report_file(files)).filter(|file| file.is_file());
    let json = file.and_then(|file| files::read_up_to(&file, limits::ANSWER_BYTES).ok());
    let reported = json.and_then(|json| serde_json::from_slice::<ReportFile>(&json).ok());
    let said = output.stdout.inline().unwrap_or_default().trim();
    let (outcome, answer) = match cut_short(output.ending) {
        Some(outcome) => (outcome, last_words(output)),
        None if output.ending.is_success() => (Outcome::Completed, said.into()),
        None if output.ending.is_not_found() && said.is_empty() && reported.is_none() => {
            let remedy = "install it, or correct the command";
            (
                Outcome::Unavailable,
                format!("the agent's command cannot run: {}; {remedy}", last_words(output)),
            )
        }
        None => (Outcome::Failed, last_words(output)),
    };
    Report {
        outcome,
        answer,
        conversation: None,
        turns: None,
        denied_tools: Vec::new(),
        cost: reported.and_then(|reported| MicroUsd::from_usd(reported.cost_usd)),
        is_estimate: false,
    }
}

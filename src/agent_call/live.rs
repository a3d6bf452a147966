//! This module reads an agent's output, both while the agent runs and afterwards.

use crate::agent::prices::Prices;
use crate::agent::{self, AgentEvent, Parser, ParserInput};
use crate::domain::error::{OrLog, Result};
use crate::domain::limits;
use crate::domain::run::{Output, Protocol};
use crate::os::files::Tail;
use crate::sandbox::step::StepFiles;
use crate::workspace::secrets::Secrets;

/// Returns what a running step has printed so far. Token-by-token events are left out, because a
/// secret that is spread over several of them cannot be masked.
pub fn output_so_far(files: &StepFiles) -> Result<Output<String>> {
    let output = files.output()?;
    let lines = output.stdout.split_inclusive('\n');
    let stdout = lines.filter(|line| !agent::is_fragment(line)).collect();
    Ok(Output { stdout, ..output })
}

/// Returns the events in the standard output of a step that has ended.
pub fn events(protocol: &Protocol, stdout: &str) -> Vec<AgentEvent> {
    let mut parser = agent::adapter(protocol).parser(ParserInput::default());
    stdout.lines().flat_map(|line| parser.parse(line)).collect()
}

/// A `LiveOutput` follows the output of a step that is still running.
pub struct LiveOutput {
    pub parser: Box<dyn Parser>,
    files: StepFiles,
    tail: Option<Tail>,
    secrets: Secrets,
}

impl LiveOutput {
    pub fn new(protocol: &Protocol, files: StepFiles, prices: Prices) -> Self {
        let input = ParserInput { prices, files: files.for_adapter(), ..ParserInput::default() };
        let parser = agent::adapter(protocol).parser(input);
        Self { parser, secrets: files.secrets(), files, tail: None }
    }

    /// Parses the lines that are new since the last call, and returns their events.
    pub fn read(&mut self) -> Vec<AgentEvent> {
        if self.tail.is_none() {
            self.tail = Tail::open(&self.files.stdout(), limits::OUTPUT_LINE_BYTES).ok();
        }
        // Each call reads a bounded amount, so that a flood of output can neither delay the timers
        // nor fill memory.
        let mut bytes = 0;
        let lines = std::iter::from_fn(|| {
            let tail = self.tail.as_mut().filter(|_| bytes < limits::OUTPUT_LINE_BYTES)?;
            tail.line().ok_or_log("read the agent's output")?.inspect(|line| bytes += line.len())
        });
        let lines = lines.take(limits::LINES_PER_POLL).map(|line| self.secrets.masked(line));
        // A message that was put together from fragments may hold a secret that none of them did.
        let mask = |event| match event {
            AgentEvent::Message(text) => AgentEvent::Message(self.secrets.masked(text)),
            other => other,
        };
        lines.flat_map(|line| self.parser.parse(&line)).map(mask).collect()
    }
}

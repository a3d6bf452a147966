//! This module decides when a failed run is repeated because its ports, and not its code, may have
//! made it fail.
//!
//! A run that finds its port in use is repeated with fewer neighbours. A run of a project that reads
//! `PORT` is repeated without that variable, since the tests may expect the project's default.

use super::lock::Isolation;
use super::run::CommandResult;
use crate::domain::text::printable;
use crate::sandbox::ports::PortNote;

/// The phrases, in lower case, with which programs report that a port is in use.
const IN_USE: [&str; 5] =
    ["already in use", "eaddrinuse", "addrinuse", "port is already allocated", "address in use"];

/// `Conditions` says how one attempt at a run is made.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Conditions {
    pub isolation: Isolation,
    /// The greatest isolation that a later attempt may have.
    max_isolation: Isolation,
    has_clashed: bool,
    port: PortVariable,
}

/// A `PortVariable` says how far the question of whether to set `PORT` has been answered.
#[derive(Clone, Copy, Debug, PartialEq)]
enum PortVariable {
    Settled,
    /// The variable is set, and a failure is a reason to try without it.
    InDoubt,
    /// The variable is left out, because an earlier run did better without it.
    Unwanted,
    /// The variable is left out, after an attempt with it had this many failures.
    Omitted(u32),
}

impl Conditions {
    pub fn new(isolation: Isolation, max_isolation: Isolation, doubts_port: bool) -> Self {
        let port = if doubts_port { PortVariable::InDoubt } else { PortVariable::Settled };
        Self { isolation, max_isolation, has_clashed: false, port }
    }

    /// Returns these conditions for a project that is known to do better without `PORT`.
    pub fn without_port(self) -> Self {
        Self { port: PortVariable::Unwanted, ..self }
    }

    pub fn omits_port(self) -> bool {
        matches!(self.port, PortVariable::Omitted(_) | PortVariable::Unwanted)
    }

    /// Returns a clause that says why an attempt under `earlier` is repeated under these conditions.
    pub fn reason(self, earlier: Self) -> &'static str {
        match self.isolation {
            same if same == earlier.isolation && self.omits_port() => {
                "it failed with PORT set, and is repeated without that variable"
            }
            same if same == earlier.isolation => {
                "it did worse without PORT, and is repeated with it"
            }
            Isolation::WithoutAgents => {
                "a port was in use, so it is repeated once no agent is running"
            }
            _ => "a port was in use, so it is repeated once no other validation is running",
        }
    }

    /// Returns the conditions of the next attempt, or `None` if `result` stands. `reads_port` returns
    /// true if the project reads the variable `PORT`.
    pub fn next(self, result: &CommandResult, reads_port: impl FnOnce() -> bool) -> Option<Self> {
        if shows_clash(result) {
            let isolation = self.isolation.greater().filter(|it| *it <= self.max_isolation)?;
            return Some(Self { isolation, has_clashed: true, ..self });
        }
        let port = match self.port {
            PortVariable::InDoubt if !result.is_green() && !result.is_setup_failure => {
                reads_port().then(|| PortVariable::Omitted(failures(result)))?
            }
            PortVariable::Omitted(before) if failures(result) > before => PortVariable::Settled,
            _ => return None,
        };
        Some(Self { port, ..self })
    }

    /// Returns what the last attempt, which gave `result`, has shown about the project.
    pub fn notes(self, result: &CommandResult) -> impl Iterator<Item = PortNote> + use<> {
        let is_fixed = self.has_clashed && !shows_clash(result);
        let needs_default = matches!(self.port, PortVariable::Omitted(it) if failures(result) < it);
        let notes = [(is_fixed, PortNote::Fixed), (needs_default, PortNote::NeedsDefault)];
        notes.into_iter().filter_map(|(holds, note)| holds.then_some(note))
    }
}

/// Returns the ports that a failed run may have found in use. Those are the numbers in the lines that
/// say so or, with `may_guess` and if those lines have none, all in the output and the
/// command that are written like a port.
pub fn clashing_ports(result: &CommandResult, may_guess: bool) -> Vec<u16> {
    let text = printable(&result.output.streams().join("\n")).to_lowercase();
    let numbers = |text: &str| -> Vec<u16> {
        let starts = [":", "', ", "\", ", "port ", "port="].map(|mark| text.split(mark).skip(1));
        let digits = |rest: &str| rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok();
        starts.into_iter().flatten().filter_map(digits).filter(|port| *port >= 1024).collect()
    };
    let named: Vec<_> = text.lines().filter(|line| says_in_use(line)).flat_map(numbers).collect();
    match named {
        _ if !shows_clash(result) => Vec::new(),
        named if named.is_empty() && may_guess => {
            numbers(&format!("{text}\n{}", result.command.replace(' ', ":")))
        }
        named => named,
    }
}

fn shows_clash(result: &CommandResult) -> bool {
    !result.is_green() && result.output.streams().iter().any(|it| says_in_use(&it.to_lowercase()))
}

fn says_in_use(text: &str) -> bool {
    let is_about_port = |line: &&str| ["addr", "port", "listen"].iter().any(|it| line.contains(it));
    text.lines().filter(is_about_port).any(|line| IN_USE.iter().any(|it| line.contains(it)))
        && !text.contains("email address already in use")
}

/// Returns a number that is greater the more of a run has failed.
fn failures(result: &CommandResult) -> u32 {
    match &result.census {
        _ if result.is_green() => 0,
        Some(census) if census.is_complete() => census.failed.max(1),
        _ => u32::MAX,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::run::{ExitReason, Output};
    use crate::languages::census;

    const CLASH: &str = "OSError: [Errno 98] Address already in use";
    const GREEN: &str = "3 passed in 1s";

    fn result(stdout: &str) -> CommandResult {
        let ending = ExitReason::Exited((stdout != GREEN).into());
        let output =
            Output { ending, duration_ms: None, stdout: stdout.into(), stderr: String::new() };
        CommandResult::new("test", output, census::read(stdout))
    }

    #[test]
    fn a_run_is_repeated_until_ports_cannot_explain_its_failure() {
        let (one, two) = ("1 failed in 1s", "2 failed in 1s");
        let cases: [(&[&str], _, &[PortNote]); _] = [
            (&[GREEN], true, &[]),
            (&[one], false, &[]),
            (&[CLASH, GREEN], false, &[PortNote::Fixed]),
            (&[CLASH, CLASH, one], false, &[PortNote::Fixed]),
            (&[CLASH, CLASH, CLASH], true, &[]),
            (&[one, GREEN], true, &[PortNote::NeedsDefault]),
            (&[one, one], true, &[]),
            (&[one, two, one], true, &[]),
            (&[two, CLASH, one], true, &[PortNote::Fixed, PortNote::NeedsDefault]),
        ];
        for (outputs, reads_port, notes) in cases {
            let (last, earlier) = outputs.split_last().unwrap();
            let first = Conditions::new(Isolation::Shared, Isolation::WithoutAgents, true);
            let next = |it: Conditions, output: &&str| it.next(&result(output), || reads_port);
            let conditions = earlier.iter().try_fold(first, next).unwrap();
            assert_eq!(next(conditions, last), None, "{outputs:?}");
            assert_eq!(conditions.notes(&result(last)).collect::<Vec<_>>(), notes, "{outputs:?}");
        }
    }

    #[test]
    fn the_port_in_use_is_read_from_the_output() {
        let python = format!("address = ('127.0.0.1', 8123)\n{CLASH}");
        let cases: [(_, _, &[u16]); _] = [
            ("db:5432\nError: listen EADDRINUSE: address already in use :::3000", true, &[3000]),
            ("Port 5173 is already in use", false, &[5173]),
            (&python, true, &[8123]),
            (&python, false, &[]),
            ("the name is already in use at db:5432", true, &[]),
        ];
        for (output, may_guess, expected) in cases {
            assert_eq!(clashing_ports(&result(output), may_guess), expected, "{output}");
        }
    }
}

//! The PostgreSQL server that orders a fleet's lines, and keeps them and their blobs.

mod database;
mod roster;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use tokio_postgres::Row;
use tokio_postgres::types::{FromSql, Type};

pub use self::database::Database;
use self::database::explained;
use super::line::{self, Position};
use crate::domain::error::{Error, ErrorKind, Result};
use crate::domain::limits;
use crate::domain::text::Blob;
use crate::os::clock;

/// A server has few connections to give, so all of a process's threads share one for a workspace.
static LINKS: Mutex<BTreeMap<(PathBuf, String), Arc<Link>>> = Mutex::new(BTreeMap::new());

#[derive(Default)]
struct Link {
    database: Mutex<Option<Database>>,
    /// Of the latest call, if that failed.
    failure: Mutex<Option<(Instant, Error)>>,
}

#[derive(Clone)]
pub struct Server {
    /// Or why there is none to go by.
    url: Result<String>,
    link: Arc<Link>,
}

/// Part of the log, as it stood at one moment.
pub struct Page {
    pub last_seq: u64,
    /// The hash of the line that it follows, or of the last where the log is shorter than that.
    pub met: String,
    pub lines: Vec<u8>,
}

impl Server {
    pub fn new(dir: &Path, url: Result<String>) -> Self {
        let key = (dir.into(), url.clone().unwrap_or_default());
        Self { url, link: locked(&LINKS).entry(key).or_default().clone() }
    }

    /// Also sets this process's clock by the server's.
    pub fn read_after(&self, seq: u64, most: u64) -> Result<Page> {
        let bytes = most.saturating_sub(limits::FIRST_PAGE_LINES) * limits::LINE_BYTES as u64;
        let [seq, most] = [seq, most].map(u64::cast_signed);
        self.call(bytes, |database| {
            let rows = database.rows(
                "SELECT * FROM nightsmith_read($1, $2)",
                &[(&seq, Type::INT8), (&most, Type::INT8)],
            )?;
            let page = || {
                clock::set(rows[0].try_get(0)?);
                Ok(Page {
                    last_seq: rows[0].try_get::<_, i64>(1)?.cast_unsigned(),
                    met: rows[0].try_get::<_, Option<_>>(2)?.unwrap_or_default(),
                    lines: rows[0].try_get::<_, Option<_>>(3)?.unwrap_or_default(),
                })
            };
            page().map_err(|cause| explained(&cause))
        })
    }

    /// Adds whole transactions, if the log ends at `expected`. `sent` counts the tries.
    ///
    /// It is one message, which the server takes whole before it acts, so a client that stalls holds no lock.
    pub fn append(&self, expected: &Position, lines: &[u8], sent: &mut u32) -> Result<bool> {
        let lines: Vec<_> = lines.split_inclusive(|byte| *byte == b'\n').collect();
        let hashes: Vec<_> = lines.iter().map(|line| line::stated_hash(line)).collect();
        let literal =
            |line: &&[u8]| format!("decode('{}', 'base64')", BASE64_STANDARD.encode(line));
        let statement = format!(
            "SELECT nightsmith_append({}, '{}', '{{{}}}', ARRAY[{}])",
            expected.seq,
            expected.hash,
            hashes.join(","),
            lines.iter().map(literal).collect::<Vec<_>>().join(",")
        );
        let is_added = self.call(statement.len() as u64, |database| {
            *sent += 1;
            database
                .run(&statement)
                .inspect_err(|error| *sent -= u32::from(error.kind != ErrorKind::Failed))
        })?;
        if is_added.as_deref() == Some("t") || *sent == 1 {
            return Ok(is_added.as_deref() == Some("t"));
        }
        // What is in the way may be an earlier try, whose answer was lost.
        let page = self.read_after(expected.seq + lines.len() as u64, 0)?;
        Ok(hashes.last() == Some(&&*page.met))
    }

    /// Those of `hashes` that it has no blob for.
    pub fn lacks(&self, hashes: &[&str]) -> Result<Vec<String>> {
        const LACKING: &str =
            "SELECT unnest($1) EXCEPT SELECT hash FROM nightsmith_blobs WHERE hash = ANY($1)";
        self.call(0, |database| column(&database.rows(LACKING, &[(&hashes, Type::TEXT_ARRAY)])?))
    }

    pub fn put_blob(&self, hash: &str, content: &[u8]) -> Result<()> {
        const PUT: &str = "INSERT INTO nightsmith_blobs VALUES ($1, $2) ON CONFLICT DO NOTHING";
        let bytes = content.len() as u64;
        self.fit_for(bytes).call(bytes, |database| {
            database.rows(PUT, &[(&hash, Type::TEXT), (&content, Type::BYTEA)]).map(drop)
        })
    }

    pub fn remove_blobs(&self, hashes: &[String]) -> Result<()> {
        const REMOVE: &str = "DELETE FROM nightsmith_blobs WHERE hash = ANY($1)";
        self.call(0, |database| database.rows(REMOVE, &[(&hashes, Type::TEXT_ARRAY)]).map(drop))
    }

    pub fn blobs(&self, blobs: &[&Blob]) -> Result<Vec<Vec<u8>>> {
        const GET: &str = "SELECT content FROM nightsmith_blobs WHERE hash = ANY($1)";
        let (hashes, sizes): (Vec<_>, Vec<_>) =
            blobs.iter().map(|blob| (&*blob.hash, blob.bytes)).unzip();
        self.fit_for(sizes.iter().copied().max().unwrap_or_default())
            .call(sizes.iter().sum(), |database| {
                column(&database.rows(GET, &[(&hashes, Type::TEXT_ARRAY)])?)
            })
    }

    /// A connection of its own, to be told of appends on.
    pub fn connect(&self) -> Result<Database> {
        Database::connect(&self.url.clone()?, limits::DATABASE_WAIT)
    }

    /// For an answer that is of no use.
    pub fn note_failure(&self, error: &Error) {
        *locked(&self.link.failure) = Some((Instant::now(), error.clone()));
    }

    /// Why the latest call failed, if it did, and not longer ago than this.
    pub fn failure(&self, within: Duration) -> Option<Error> {
        locked(&self.link.failure)
            .clone()
            .filter(|(when, _)| when.elapsed() < within)
            .map(|(_, error)| error)
    }

    /// A large blob gets a connection of its own.
    fn fit_for(&self, bytes: u64) -> Self {
        let link =
            if bytes > limits::SMALL_BLOB_BYTES { Arc::default() } else { self.link.clone() };
        Self { url: self.url.clone(), link }
    }

    /// `work` may be done more than once. `bytes` is about how much it moves.
    fn call<T>(&self, bytes: u64, mut work: impl FnMut(&Database) -> Result<T>) -> Result<T> {
        let mut slot = locked(&self.link.database);
        let mut attempt = |database: &mut Database| {
            database.patience = limits::DATABASE_WAIT
                + Duration::from_secs(bytes / limits::DATABASE_BYTES_A_SECOND);
            match work(database) {
                Err(error) if error.kind == ErrorKind::NotFound => {
                    database.run(include_str!("schema.sql")).and_then(|_| work(database))
                }
                done => done,
            }
        };
        let done = self.url.as_ref().map_err(Clone::clone).and_then(|url| {
            // One that has lain idle may have been closed long ago.
            let earlier = slot.as_mut().map(|database| (attempt(database), database.is_closed()));
            let done = match earlier {
                Some((done @ Ok(_), _) | (done, false)) => done,
                _ => Database::connect(url, limits::DATABASE_WAIT)
                    .and_then(|new| attempt(slot.insert(new))),
            };
            done.map_err(unreachable)
        });
        slot.take_if(|_| done.is_err());
        *locked(&self.link.failure) =
            done.as_ref().err().map(|error| (Instant::now(), error.clone()));
        done
    }
}

/// Whether this process's latest call for the workspace failed. It waits for nothing.
pub fn is_away(dir: &Path) -> bool {
    locked(&LINKS).iter().any(|((own, _), link)| own == dir && locked(&link.failure).is_some())
}

/// Whatever the server says, time may mend it. It cannot mend a URL.
fn unreachable(error: Error) -> Error {
    let kind = if error.kind == ErrorKind::Invalid {
        ErrorKind::Unavailable
    } else {
        ErrorKind::Unreachable
    };
    error.of_kind(kind).about("the store cannot be reached")
}

fn column<T: for<'a> FromSql<'a>>(rows: &[Row]) -> Result<Vec<T>> {
    rows.iter().map(|row| row.try_get(0).map_err(|cause| explained(&cause))).collect()
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

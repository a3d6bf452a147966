//! This module holds every limit on size, count and time. Each value is a maximum unless its
//! comment says otherwise. `docs/tasks.md` lists the limits that a user can reach.

use std::time::Duration;

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

/// The length of one line of the log.
pub const LINE_BYTES: usize = 3 * KIB;
pub const ID_CHARS: usize = 100;
/// The length of an actor, a model, an agent, an idempotency key or any other one-line name.
pub const NAME_BYTES: usize = 200;
pub const TITLE_CHARS: usize = 500;
/// The length of a title that is taken from a task's prompt.
pub const DERIVED_TITLE_CHARS: usize = 72;
pub const PROMPT_BYTES: usize = MIB;
/// The length of a shell command. Linux refuses a single argument of 128 KiB.
pub const COMMAND_BYTES: usize = 64 * KIB;
/// The size of an input file, such as a task file.
pub const FILE_BYTES: usize = 16 * MIB;
/// The number of tasks in one file, whether it is a list, a graph or several YAML documents.
pub const FILE_TASKS: usize = 20_000;
pub const YAML_DEPTH: usize = 64;
pub const YAML_ALIASES: usize = 100_000;
/// The number of values in a document, or one for each `BYTES_PER_VALUE` of its text if that is
/// more. The limit exists because a parsed value takes hundreds of bytes.
pub const DOCUMENT_VALUES: usize = 240_000;
pub const BYTES_PER_VALUE: usize = 32;
/// The number of tasks, or lines of memory, in one import.
pub const IMPORTED_ITEMS: usize = 50_000;
/// The number of skipped items that an import lists. Any more are only counted.
pub const SKIPPED_ITEMS_LISTED: usize = 5000;
/// The size of a YAML file with its aliases expanded, or twice the file's size if that is more.
pub const YAML_TEXT_BYTES: usize = 16 * MIB;
pub const SLUG_BYTES: usize = 60;
pub const TAG_BYTES: usize = 40;
pub const TAGS: usize = 24;
pub const GLOB_BYTES: usize = 500;
/// The number of globs to which the braces of one glob may expand.
pub const GLOB_ALTERNATIVES: usize = 64;
/// The number of steps to compare two globs. Globs that could take more are assumed to overlap.
pub const GLOB_COMPARISONS: usize = 1 << 22;
pub const GLOBS: usize = 1000;
/// The length of a memory, encoded as JSON.
pub const MEMORY_BYTES: usize = 2000;
/// The length of the part of an agent's final message that is stored as a memory.
pub const GIST_CHARS: usize = 400;
pub const ATTACHMENT_BYTES: usize = 64 * MIB;
/// The length of a lease, which is one year.
pub const TTL_SECONDS: u32 = 365 * 24 * 3600;
pub const ITERATIONS: u32 = 1000;
pub const CONFIRM_RUNS: u32 = 100;
pub const CONCURRENCY: u32 = 256;
/// The most attempts that are made at one task at once.
pub const ATTEMPTS: u32 = 8;

/// The amount of one output stream that is stored, half from each end.
pub const OUTPUT_BYTES: usize = 4 * MIB;
/// The amount at each end of a running step's output that stays on disk when its middle is freed.
pub const STREAM_END_BYTES: u64 = 16 << 20;
/// The longest output whose middle is still on disk, and so the longest in which tests are counted.
pub const COUNTED_OUTPUT_BYTES: usize = 48 * MIB - 1;
/// The size of output at which a step is stopped, if the middle of the file cannot be freed.
pub const STREAM_BYTES: u64 = 1 << 30;
/// The disk space that the workspace sets aside, so that `gc` can write its events on a full disk.
pub const DISK_RESERVE_BYTES: u64 = 1 << 20;
/// The number of blob hashes that fit in one line of the log, together with the longest name.
pub const HASHES_PER_LINE: usize = 32;
/// The number of lines that `repair` will believe to be missing from a damaged log.
pub const MISSING_LINES: u64 = 1_000_000;
/// The longest line of an agent's output that is read as one line.
pub const OUTPUT_LINE_BYTES: usize = 4 * MIB;
/// The amount of each output stream of a failed step that the agent is shown.
pub const FEEDBACK_BYTES: usize = 12 * KIB;
/// The amount of a step's output that the reason for a failure quotes.
pub const REASON_BYTES: usize = 600;
/// The size at which the older half of a runner's diagnostics file is dropped.
pub const DIAGNOSTIC_FILE_BYTES: u64 = 1 << 20;
pub const DIAGNOSTIC_LINE_BYTES: usize = 4 * KIB;
/// The number of lines of a running agent's output that one poll reads.
pub const LINES_PER_POLL: usize = 4096;
/// The length of the description of a tool call that a person is shown.
pub const ACTIVITY_CHARS: usize = 200;
pub const DENIED_TOOLS: usize = 20;
pub const TOOL_NAME_CHARS: usize = 80;
pub const ANSWER_BYTES: usize = 256 * KIB;
/// The size of the diff that a reviewer is shown, and of the diff of the judge that the log stores.
pub const PATCH_BYTES: usize = 256 * KIB;
/// The number of failing tests or changed files that a prompt or a message lists.
pub const NAMES_LISTED: usize = 40;
/// The length of an agent's pause for a rate limit, whatever reset time the agent reports.
pub const LONGEST_PAUSE_MS: u64 = 12 * 60 * 60 * 1000;
/// The number of reviewer calls for one commit, if the reviewer gives no usable answer.
pub const REVIEWER_CALLS: usize = 2;
/// The number of calls that may end at their spend cap, for a reviewer on one commit or for a
/// planner on one answer.
pub const CAPPED_CALLS: u32 = 3;
/// The size of a file outside LFS that a commit may add without a person's approval. GitHub warns
/// about larger files.
pub const COMMITTED_FILE_BYTES: u64 = 50 << 20;
/// The minimum length of a secret that is masked. Shorter values would match ordinary words.
pub const SECRET_MIN_BYTES: usize = 8;

/// The time that a command waits for the log's lock.
pub const LOCK_TIMEOUT: Duration = Duration::from_secs(10);
/// The time that a validation whose port is in use waits for the project's agents to end.
pub const WAIT_FOR_AGENTS: Duration = Duration::from_mins(5);
/// The number of events that a command replays before it folds them into the recent snapshot.
pub const TAIL_EVENTS: u64 = 24;
/// The number of events in the recent snapshot before it is folded into the main snapshot.
pub const RECENT_EVENTS: u64 = 2048;
/// The number of changed rows before they are folded into the recent snapshot. Rows are counted too
/// because one event can change thousands, as when a task with that many dependents ends.
pub const TAIL_ROWS: usize = 1024;
/// The number of rows in the recent snapshot before it is folded into the main snapshot.
pub const RECENT_ROWS: usize = 8192;
/// The minimum number of events in a layer that is kept for reading past states. It is smaller in
/// unit tests, which have short logs.
pub const HISTORY_LAYER_EVENTS: u64 = if cfg!(test) { 32 } else { 16_384 };
/// The number of runners that may die in a row, without finishing a step, before their task fails.
pub const RUNNER_DEATHS: u32 = 20;

/// The number of milestones, slices, features and assertions in one plan file or planner's answer.
pub const PLAN_PARTS: usize = 500;
/// The number of times that an invalid plan is sent back to the planner.
pub const PLAN_CORRECTIONS: u32 = 3;
/// The number of rounds of questions that a planner may ask before it must propose a plan.
pub const QUESTION_ROUNDS: u32 = 3;
/// The number of questions in one round.
pub const QUESTIONS: usize = 8;
/// The number of choices for one question.
pub const CHOICES: usize = 8;
/// The number of features that one slice may add to fix its own failures.
pub const FIXES: usize = 3;

/// The size of the body of an HTTP request.
pub const BODY_BYTES: usize = 4 * MIB;
/// The nesting depth of lists and objects in a request over HTTP or MCP.
pub const REQUEST_DEPTH: usize = 32;
/// The number of connections that the HTTP server keeps open.
pub const CONNECTIONS: u64 = 1024;
/// The timeout for a request's head, for its body, and for the next request on an open connection.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// The timeout for a client to read more of a response.
pub const READER_TIMEOUT: Duration = Duration::from_secs(30);
/// The number of submissions that share one sync to disk.
pub const BATCH_REQUESTS: usize = 256;

/// The timeout for another service to answer.
pub const SERVICE_TIMEOUT: Duration = Duration::from_secs(15);
/// The number of pages that are read from one list of another service.
pub const SERVICE_PAGES: usize = 50;
/// The number of times that a service may refuse a message before its delivery is abandoned.
pub const REFUSALS: u32 = 3;
/// The difference between a signed request's timestamp and the local clock. Slack uses this value.
pub const REPLAY_WINDOW: Duration = Duration::from_mins(5);
/// The length of one field of a notification, which leaves room for the cost and the next step.
pub const FACT_BYTES: usize = 400;
/// The number of the newest memories that a semantic search covers.
pub const EMBEDDED_MEMORIES: usize = 5000;

/// The timeout for a container runtime or a virtual machine to run a small command.
pub const GUEST_TIMEOUT: Duration = Duration::from_mins(1);
/// The timeout for pulling an image, cloning a virtual machine, or copying a worktree to or from
/// one.
pub const TRANSFER_TIMEOUT: Duration = Duration::from_hours(1);

/// The timeout for the fleet's database to answer a small request.
pub const DATABASE_TIMEOUT: Duration = Duration::from_secs(5);
/// The number of bytes in a transfer that extend the database's timeout by one second.
pub const DATABASE_BYTES_PER_SECOND: u64 = 100_000;
/// The number of log lines that are sent to or read from the database at once.
pub const PAGE_LINES: u64 = 4096;
/// The number of lines in the first page. It is small, so that a database that does not answer is
/// soon told apart from a slow one.
pub const FIRST_PAGE_LINES: u64 = 128;
pub const PAGE_BLOBS: usize = 64;
/// The size of a blob that is mirrored in advance. A larger blob is mirrored only when it is read,
/// and is never sent while the renewal of a lease could be waiting.
pub const SMALL_BLOB_BYTES: u64 = 64 << 10;
/// The timeout for a push to or a fetch from a git remote.
pub const REMOTE_TIMEOUT: Duration = Duration::from_mins(30);
/// The initial time for which a machine skips a project's tasks after an outage, such as an
/// unreachable remote.
pub const REMOTE_BACKOFF_MS: u64 = 15_000;
/// The largest source file that is parsed to find its tests.
pub const PARSED_SOURCE_BYTES: usize = 4 << 20;
/// The most time that the mutants of one commit get by default.
pub const MUTATION_MS: u64 = 10 * 60 * 1000;
/// The least time after which one mutant's run is taken to be in an endless loop.
pub const MUTANT_MS: u64 = 10_000;
/// The most tests that a command is narrowed to by name.
pub const NAMED_TESTS: usize = 200;
/// The default for the disk space, in MiB, that is spent on making tasks start faster.
pub const CACHE_MB: u32 = 20 << 10;
/// The most unchanged test files that are searched for the inputs that new code singles out.
pub const SEARCHED_TEST_FILES: usize = 1000;
/// The most entries of a table that can be taken to be fitted to the tests.
pub const FITTED_TABLE_ENTRIES: usize = 12;

//! This module serves the verbs over HTTP.
//!
//! `listener` accepts connections, and `auth` checks each request, with the help of `rate`. The
//! routes are in `tasksmith` (TaskSmith's REST API), `verbs` (one route for each verb), `events`
//! (the log as a stream) and `page` (the web page). `/mcp` is passed to the `mcp` module. `openapi`
//! describes the routes, and `error` turns errors into responses. `hooks` is a separate listener
//! for webhooks.

mod auth;
mod error;
mod events;
pub mod hooks;
mod listener;
pub mod openapi;
mod page;
mod rate;
mod tasksmith;
mod verbs;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;

use axum::extract::{Request, State};
use axum::http::{StatusCode, Uri};
use axum::response::Response;
use axum::routing::{any, get, post};
use axum::{Extension, Json, Router, middleware};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::runtime::{self, Runtime};
use tokio::signal;
use tokio::sync::watch;

use self::auth::Authenticator;
use self::error::HttpError;
use crate::api::batch::Batcher;
use crate::api::remote::{self, RemoteOutput, run_blocking};
use crate::api::table;
use crate::domain::caller::{Access, Caller};
use crate::domain::error::{Error, ErrorKind, IoContext, Result};
use crate::domain::input::Word;
use crate::domain::task::Source;
use crate::domain::tool_set::ToolSet;
use crate::formats::rest_api::{self, RestApi};
use crate::mcp::{self, McpSession};
use crate::store::{membership, postgres};
use crate::verbs::Verb;
use crate::workspace::token;

const DEFAULT_PORT: u16 = 8420;
/// The most verbs that run at once. Further requests wait.
const WORKERS: usize = 64;

/// An `HttpServer` is a server that has bound its port and is ready to run.
pub struct HttpServer {
    pub address: SocketAddr,
    /// The secret that signs a browser in to the web page, for as long as this server runs.
    pub key: Option<String>,
    runtime: Runtime,
    listener: tokio::net::TcpListener,
    router: Router,
}

/// `ServerState` is the state that all routes share.
struct ServerState {
    dir: PathBuf,
    batcher: Batcher,
    /// The `seq` of the log's last line.
    head: watch::Receiver<u64>,
    mcp: mcp::HttpTransport,
    responses: page::Responses,
}

type AppState = State<Arc<ServerState>>;

impl HttpServer {
    /// Binds the configured address. If the port is taken, the error's kind is `Refused`. Given a
    /// `user`, the server gets a random `key` that signs a browser in as that user.
    pub fn bind(dir: PathBuf, api: &RestApi, user: Option<Caller>) -> Result<Self> {
        let port = api.port.and_then(|port| port.0.try_into().ok()).unwrap_or(DEFAULT_PORT);
        let address = SocketAddr::new(rest_api::address(api.host.as_ref())?, port);
        let (key, mut api) = (user.as_ref().map(|_| token::random()).transpose()?, api.clone());
        if api.needs_workspace_token() && key.is_none() {
            api.set_token(token::load(&dir)?);
        }
        let auth = Arc::new(Authenticator::new(&api, address.ip(), key.as_deref().zip(user))?);
        let runtime = runtime::Builder::new_current_thread()
            .enable_all()
            .max_blocking_threads(WORKERS)
            .build();
        let runtime = runtime.cannot("serve", &dir)?;
        let listener = runtime.block_on(tokio::net::TcpListener::bind(address));
        let (address, listener) =
            listener.and_then(|it| Ok((it.local_addr()?, it))).map_err(|cause| {
                let is_taken = cause.kind() == std::io::ErrorKind::AddrInUse;
                let kind = if is_taken { ErrorKind::Refused } else { ErrorKind::Failed };
                Error::new(kind, format!("cannot listen on {address}: {cause}"))
                    .hint("choose another host or port")
            })?;
        let shared = ServerState {
            batcher: Batcher::start(dir.clone()),
            head: events::watch_head(dir.clone()),
            mcp: mcp::HttpTransport::new(dir.clone()),
            responses: page::Responses::default(),
            dir: dir.clone(),
        };
        let router = routes().with_state(Arc::new(shared)).layer(middleware::map_response(
            move |response| std::future::ready(add_mirror_time(response, &dir)),
        ));
        let router = router.layer(middleware::from_fn_with_state(auth, auth::middleware));
        Ok(Self { address, key, runtime, listener, router })
    }

    /// Serves until Ctrl-C. Every change that the server has acknowledged is already in the log, so
    /// there is nothing to save at shutdown.
    pub fn run(self) {
        self.runtime.block_on(async {
            tokio::select! {
                () = listener::accept(self.listener, self.router) => {}
                _ = signal::ctrl_c() => {}
            }
        });
        self.runtime.shutdown_background();
    }

    /// Serves on a background thread for as long as the process lives.
    pub fn run_in_background(self) {
        thread::spawn(move || self.runtime.block_on(listener::accept(self.listener, self.router)));
    }
}

fn routes() -> Router<Arc<ServerState>> {
    let unknown = || async {
        HttpError::from(Error::not_found("there is no such route").hint("/openapi.json lists them"))
    };
    tasksmith::routes()
        .merge(page::routes())
        .route("/verbs/{verb}", post(verbs::call))
        .route("/events", get(events::stream))
        .route("/openapi.json", get(|| async { Json(openapi::document()) }))
        .route("/mcp", any(serve_mcp))
        .fallback(unknown)
        .method_not_allowed_fallback(|| async {
            HttpError::new(
                StatusCode::METHOD_NOT_ALLOWED,
                "this route does not accept that HTTP method",
            )
        })
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct McpQuery {
    tools: Option<Word<ToolSet>>,
}

async fn serve_mcp(
    State(app): AppState,
    Extension(caller): Extension<Caller>,
    request: Request,
) -> Result<Response, HttpError> {
    let tools = query::<McpQuery>(request.uri())?.tools.map(|word| word.0).unwrap_or_default();
    let caller = Caller { source: Source::Mcp, rights: caller.rights.min(Access::Write), ..caller };
    Ok(app.mcp.handle(McpSession { caller, tools }, request).await)
}

impl ServerState {
    async fn call_named(&self, caller: Caller, verb: &str, request: Value) -> Result<RemoteOutput> {
        if verb == "submit" {
            return self.batcher.submit(caller, request).await;
        }
        let (dir, verb) = (self.dir.clone(), table::named(verb).name);
        run_blocking(move || remote::call_named(&dir, caller, Vec::new(), verb, request)).await
    }

    async fn call<V: Verb>(&self, caller: Caller, request: Value) -> Result<V::Output> {
        let dir = self.dir.clone();
        run_blocking(move || remote::call::<V>(&dir, caller, request)).await
    }
}

/// Parses the query string of `uri`.
fn query<T: DeserializeOwned>(uri: &Uri) -> Result<T> {
    axum::extract::Query::try_from_uri(uri)
        .map(|query| query.0)
        .map_err(|cause| Error::invalid(cause.body_text()))
}

/// Adds a header with the time of the last contact, while a fleet's database is unreachable and
/// responses come from the local mirror.
fn add_mirror_time(mut response: Response, dir: &Path) -> Response {
    let time = postgres::is_unreachable(dir).then(|| membership::last_reached(dir)).flatten();
    if let Some(time) = time.and_then(|time| time.to_string().parse().ok()) {
        response.headers_mut().insert("x-mirrored-at", time);
    }
    response
}

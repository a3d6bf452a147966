//! This module serves the web page. The server renders each view with templates that escape all
//! text, and the page's script only fetches and shows the views. The routes under `/page` are
//! private to the page, and are not a stable API.
//!
//! `report`, `board`, `costs`, `graphs`, `task` and `task_forms` render the views. `timeline`, `diff`
//! and `attempts` render tabs of the task view, and `layout` positions a graph's steps. `forms` renders
//! a task's buttons, and `submissions` handles every form. `holdups`, `markdown` and `parts` are shared
//! components.

mod attempts;
mod board;
mod costs;
mod diff;
mod forms;
mod graphs;
mod holdups;
mod layout;
mod markdown;
mod parts;
mod report;
mod submissions;
mod task;
mod task_forms;
mod timeline;

use std::sync::Arc;

use axum::Router;
use axum::extract::{FromRequestParts, Path};
use axum::http::request::Parts;
use axum::http::{Uri, header};
use axum::response::{Html, IntoResponse};
use axum::routing::{MethodRouter, get, post};
use maud::{Markup, html};
use serde::de::DeserializeOwned;

pub use self::submissions::Responses;
use super::error::HttpError;
use super::{ServerState, query, run_blocking};
use crate::api::client::Client;
use crate::domain::error::{Error, Result};

/// The Content Security Policy. Even if markup were injected, it could not run scripts, load from
/// other sites or send data to them.
pub const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; form-action 'none'; base-uri 'none'; frame-ancestors 'none'";

const STYLE: &str = concat!(
    include_str!("assets/base.css"),
    include_str!("assets/overviews.css"),
    include_str!("assets/task.css"),
    include_str!("assets/diff.css"),
    include_str!("assets/phone.css"),
);

const SCRIPT: &str = "text/javascript; charset=utf-8";

/// The path, content type and content of each static file. These files hold no user data, so they
/// need no token.
const ASSETS: [(&str, &str, &str); 11] = [
    ("/", "text/html; charset=utf-8", include_str!("assets/index.html")),
    ("/page.js", SCRIPT, include_str!("assets/page.js")),
    ("/dom.js", SCRIPT, include_str!("assets/dom.js")),
    ("/forms.js", SCRIPT, include_str!("assets/forms.js")),
    ("/keys.js", SCRIPT, include_str!("assets/keys.js")),
    ("/morph.js", SCRIPT, include_str!("assets/morph.js")),
    ("/review.js", SCRIPT, include_str!("assets/review.js")),
    ("/scroll.js", SCRIPT, include_str!("assets/scroll.js")),
    ("/server.js", SCRIPT, include_str!("assets/server.js")),
    ("/page.css", "text/css; charset=utf-8", STYLE),
    ("/icon.svg", "image/svg+xml", include_str!("assets/icon.svg")),
];

/// Returns true if `path` is one of the page's static files.
pub fn is_asset(path: &str) -> bool {
    ASSETS.iter().any(|(own, ..)| *own == path)
}

pub fn routes() -> Router<Arc<ServerState>> {
    let assets = ASSETS.into_iter().fold(Router::new(), |router, (path, kind, content)| {
        let headers = [(header::CONTENT_TYPE, kind), (header::CACHE_CONTROL, "no-cache")];
        router.route(path, get(move || async move { (headers, content) }))
    });
    assets
        .route("/page/morning", view(report::view))
        .route("/page/board", view(board::view))
        .route("/page/costs", view(costs::view))
        .route("/page/graphs", view(graphs::list))
        .route("/page/graphs/{id}", view(graphs::view))
        .route("/page/new", view(task_forms::new_task).merge(post(submissions::create)))
        .route("/page/tasks/{id}", view(task::view).merge(post(submissions::act)))
        .route("/page/tasks/{id}/edit", view(task_forms::edit).merge(post(submissions::edit)))
        .route("/page/unpause", post(submissions::unpause))
        .route("/page/{*rest}", view(|_| Err(Error::not_found("There is no such page"))))
}

/// A `PageRequest` holds everything that a view needs from an HTTP request.
struct PageRequest {
    client: Client,
    /// The task's or graph's id in the path. It is empty if the route has none.
    id: String,
    uri: Uri,
}

impl FromRequestParts<Arc<ServerState>> for PageRequest {
    type Rejection = HttpError;

    async fn from_request_parts(
        parts: &mut Parts,
        app: &Arc<ServerState>,
    ) -> Result<Self, HttpError> {
        let id = Path::<String>::from_request_parts(parts, app)
            .await
            .map(|path| path.0)
            .unwrap_or_default();
        let caller = parts
            .extensions
            .get()
            .cloned()
            .ok_or_else(|| Error::forbidden("no caller is known"))?;
        Ok(Self {
            client: Client { dir: app.dir.clone(), caller, folder: None },
            id,
            uri: parts.uri.clone(),
        })
    }
}

impl PageRequest {
    fn query<T: DeserializeOwned>(&self) -> Result<T> {
        query(&self.uri)
    }
}

/// Returns a GET route that renders a view, below any notices of what blocks the queue.
fn view(render: fn(&PageRequest) -> Result<Markup>) -> MethodRouter<Arc<ServerState>> {
    get(move |request: PageRequest| async move {
        let page = run_blocking(move || {
            let (view, status) = (render(&request)?, request.client.status()?);
            Ok(html! {
                (holdups::of_queue(status))
                div #view { (view) }
            })
        });
        let page = Html(page.await?.into_string());
        Ok::<_, HttpError>(([(header::CACHE_CONTROL, "no-store")], page).into_response())
    })
}

//! This module makes the requests of a forge's REST API.
//!
//! Each response to a `GET` is kept on disk with its `ETag`, and is asked for again only on the
//! condition that it has changed. GitHub does not count such a request against its rate limit.

use std::fs;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_128;

use crate::domain::error::{IoContext, OrLog};
use crate::domain::limits;
use crate::services::Delivery;
use crate::services::github::send_with_rate_limit;
use crate::services::http::{self, HttpRequest};

/// The most items that every forge allows on one page.
const PAGE_ITEMS: usize = 50;

/// An `Api` is the address of one repository in a forge's API, with the token for it.
pub struct Api {
    /// The address of the API as a whole.
    pub root: String,
    /// The path of the repository under `root`.
    pub repository: String,
    pub token: String,
    /// The folder of the cached responses.
    pub cache: PathBuf,
}

/// A `CachedPage` is a response, with the `ETag` that identifies it.
#[derive(Serialize, Deserialize)]
struct CachedPage {
    etag: String,
    body: Value,
    has_next: bool,
}

impl Api {
    /// Starts a request to `path`, which is relative to the repository.
    fn request(&self, method: &str, path: &str) -> HttpRequest {
        self.request_to(method, &format!("{}{}{path}", self.root, self.repository))
    }

    pub fn request_to(&self, method: &str, url: &str) -> HttpRequest {
        HttpRequest::new(method, url).header("accept", "application/json").bearer(Some(&self.token))
    }

    pub fn send(&self, method: &str, path: &str, body: &Value) -> Delivery<Value> {
        Ok(send_with_rate_limit(self.request(method, path).json(body))?.body)
    }

    pub fn get(&self, path: &str) -> Delivery<Value> {
        Ok(self.page(path)?.body)
    }

    /// Returns the items on all pages of a list. They are at the JSON pointer `pointer` in each page.
    pub fn list(&self, path: &str, pointer: &str) -> Delivery<Vec<Value>> {
        let (mut items, separator) = (Vec::new(), if path.contains('?') { '&' } else { '?' });
        for number in 1..=limits::SERVICE_PAGES {
            let query = format!("per_page={PAGE_ITEMS}&limit={PAGE_ITEMS}&page={number}");
            let page = self.page(&format!("{path}{separator}{query}"))?;
            let new = page.body.pointer(pointer).map_or(&[][..], http::items);
            // A list that is not paged answers with all its items each time.
            let is_repeat = new.first().is_some_and(|first| items.contains(first));
            items.extend(new.iter().filter(|_| !is_repeat).cloned());
            // A full page that has not changed may have gained a successor.
            if is_repeat || !page.has_next && new.len() != PAGE_ITEMS {
                break;
            }
        }
        Ok(items)
    }

    fn page(&self, path: &str) -> Delivery<CachedPage> {
        let url = [&*self.root, &self.repository, path].concat();
        let file = self.cache.join(format!("{:032x}", xxh3_128(url.as_bytes())));
        let known = fs::read(&file).ok().and_then(|json| serde_json::from_slice(&json).ok());
        let request =
            known.iter().fold(self.request("GET", path), |request, known: &CachedPage| {
                request.header("if-none-match", &known.etag).accepting(304)
            });
        let response = send_with_rate_limit(request)?;
        if let Some(known) = known.filter(|_| response.status == 304) {
            return Ok(known);
        }
        let has_next = response.header("link").is_some_and(|links| links.contains("rel=\"next\""));
        let etag = response.header("etag").unwrap_or_default().to_owned();
        let page = CachedPage { etag, body: response.body, has_next };
        if !page.etag.is_empty() {
            let json = serde_json::to_vec(&page).unwrap_or_default();
            let written = fs::create_dir_all(&self.cache).and_then(|()| fs::write(&file, json));
            written.cannot("write", &file).or_log("cache a forge's response");
        }
        Ok(page)
    }

    /// Returns a text such as a log. If the forge redirects to another server, that gets no token.
    pub fn text(&self, path: &str) -> Delivery<String> {
        let mut response = send_with_rate_limit(self.request("GET", path).accepting(302))?;
        if let Some(location) = response.header("location").filter(|_| response.status == 302) {
            response = HttpRequest::new("GET", location).send()?;
        }
        Ok(response.body.as_str().map_or_else(|| response.body.to_string(), Into::into))
    }
}

/// Returns the string at a JSON pointer, or an empty one.
pub fn text_at(value: &Value, pointer: &str) -> String {
    value.pointer(pointer).and_then(Value::as_str).unwrap_or_default().into()
}

/// Escapes `text` for one segment of a path, or one value of a query.
pub fn escaped(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>().replace('+', "%20")
}

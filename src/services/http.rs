//! This module makes single HTTP requests.
//!
//! An error includes only the host of a URL, since the rest of the URL may be a secret.

use std::str::FromStr;
use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::fmt::rfc2822::DateTimeParser;
use serde::Deserialize;
use serde_json::Value;
use ureq::http::{self, HeaderMap, Uri};

use super::{Delivery, DeliveryError, is_loopback};
use crate::domain::error::{Error, ErrorKind};
use crate::domain::limits;
use crate::domain::text::one_line;
use crate::os::tls;
use crate::workspace::secrets::Secrets;

pub const USER_AGENT: &str = concat!("nightsmith/", env!("CARGO_PKG_VERSION"));
const ANSWER_BYTES: u64 = 64 << 20;
const QUOTE_CHARS: usize = 300;
const LONGEST_WAIT: Duration = Duration::from_hours(24);

/// A `Url` is an `http` or `https` address from the config.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Url(pub String);

impl TryFrom<String> for Url {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let is_web =
            |uri: Uri| matches!(uri.scheme_str(), Some("http" | "https")) && uri.host() > Some("");
        let message = "an address must start with https:// or http://, and have no space in it";
        Uri::from_str(&text).is_ok_and(is_web).then_some(Self(text)).ok_or(message)
    }
}

impl Url {
    /// Appends `path` to the `configured` URL, or to `default` if none is configured.
    pub fn join(configured: Option<&Self>, default: &str, path: &str) -> String {
        format!("{}{path}", configured.map_or(default, |url| url.0.trim_end_matches('/')))
    }
}

/// An `HttpRequest` is a builder for one request.
pub struct HttpRequest {
    method: String,
    url: String,
    headers: Vec<(String, String)>,
    body: Vec<u8>,
    timeout: Duration,
    /// The statuses besides 2xx that are no error.
    accepted: Vec<u16>,
    /// The secrets to mask in errors, since the server may echo them.
    secrets: Secrets,
    authorities: tls::Authorities,
}

/// An `HttpResponse` is a server's response, with its body read in full.
pub struct HttpResponse {
    pub status: u16,
    pub headers: HeaderMap,
    /// The parsed JSON, or a string if the body is not JSON.
    pub body: Value,
}

impl HttpRequest {
    pub fn new(method: &str, url: impl Into<String>) -> Self {
        let (method, url, timeout) = (method.into(), url.into(), limits::SERVICE_TIMEOUT);
        Self {
            method,
            url,
            headers: Vec::new(),
            body: Vec::new(),
            timeout,
            accepted: Vec::new(),
            secrets: Secrets::default(),
            authorities: Vec::new(),
        }
        .header("user-agent", USER_AGENT)
    }

    /// Creates a request to a URL whose path or query is itself a secret, such as a webhook's.
    pub fn with_secret_url(method: &str, url: &Url) -> Self {
        let mut request = Self::new(method, &url.0);
        request.secrets.add(url.0.split(['/', '?', '&', '=']).skip(3).map(Into::into));
        request
    }

    /// Sets a header, replacing any header of the same name.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.retain(|(other, _)| !other.eq_ignore_ascii_case(name));
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Adds a secret to mask in errors.
    pub fn with_secret(mut self, secret: &str) -> Self {
        self.secrets.add([secret.into()]);
        self
    }

    /// Sets the certificate authorities that the config supplies for this server.
    pub fn with_authorities(self, authorities: &tls::Authorities) -> Self {
        Self { authorities: authorities.clone(), ..self }
    }

    /// Sets a header, and masks each word of its value in errors.
    pub fn secret_header(mut self, name: &str, value: &str) -> Self {
        self.secrets.add(value.split(' ').map(Into::into));
        self.header(name, value)
    }

    /// Adds bearer authentication, if there is a token.
    pub fn bearer(self, token: Option<&str>) -> Self {
        token
            .into_iter()
            .fold(self, |it, token| it.secret_header("authorization", &format!("Bearer {token}")))
    }

    /// Adds HTTP basic authentication.
    pub fn basic(self, user: &str, password: &str) -> Self {
        let pair = BASE64_STANDARD.encode(format!("{user}:{password}"));
        self.with_secret(password).secret_header("authorization", &format!("Basic {pair}"))
    }

    pub fn query(mut self, name: &str, value: &str) -> Self {
        self.url.push(if self.url.contains('?') { '&' } else { '?' });
        self.url +=
            &form_urlencoded::Serializer::new(String::new()).append_pair(name, value).finish();
        self
    }

    pub fn json(self, body: &Value) -> Self {
        Self { body: body.to_string().into(), ..self }
            .header("content-type", "application/json; charset=utf-8")
    }

    /// Makes a response with this status no error.
    pub fn accepting(mut self, status: u16) -> Self {
        self.accepted.push(status);
        self
    }

    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Sends the request, and returns the response's body.
    pub fn send_for_json(self) -> Delivery<Value> {
        self.send().map(|answer| answer.body)
    }

    /// Sends the request. Any status but 2xx is an error. Redirects are not followed, because a
    /// redirect would drop the body or carry the credentials to another server.
    pub fn send(self) -> Delivery<HttpResponse> {
        let uri = Uri::from_str(&self.url)
            .map_err(|cause| Error::invalid(format!("bad address: {cause}")))?;
        let host = uri.host().unwrap_or_default();
        let (parts, bytes) = self.exchange(&uri).map_err(|cause| {
            Error::failed(match cause {
                ureq::Error::Timeout(_) => {
                    format!("{host} gave no answer in {} s", self.timeout.as_secs())
                }
                _ => format!("cannot reach {host}: {}", self.secrets.masked(cause.to_string())),
            })
        })?;
        let text = String::from_utf8_lossy(&bytes);
        let body = serde_json::from_str(&text).unwrap_or_else(|_| Value::from(&*text));
        let status = parts.status.as_u16();
        let answer = HttpResponse { status, headers: parts.headers, body };
        if parts.status.is_success() || self.accepted.contains(&status) {
            return Ok(answer);
        }
        let kind = if matches!(status, 413 | 422) { ErrorKind::Refused } else { ErrorKind::Failed };
        let excerpt = one_line(&self.secrets.masked(text), QUOTE_CHARS);
        let error = Error::new(kind, format!("{host} answered {status} {excerpt}").trim_end());
        Err(DeliveryError {
            error,
            retry_after: answer.retry_after(SystemTime::now()),
            status: Some(status),
        })
    }

    fn exchange(&self, uri: &Uri) -> Result<(http::response::Parts, Vec<u8>), ureq::Error> {
        let mut config = ureq::config::Config::builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_global(Some(self.timeout));
        if uri.host().is_some_and(is_loopback) {
            config = config.proxy(None);
        }
        if uri.scheme_str() == Some("https") {
            config = config.tls_config(tls::http_config(&self.authorities));
        }
        let (agent, start) =
            (config.build().new_agent(), http::Request::builder().method(&*self.method).uri(uri));
        let request =
            self.headers.iter().fold(start, |request, (name, value)| request.header(name, value));
        let response = match &*self.method {
            "GET" => agent.run(request.body(())?),
            _ => agent.run(request.body(&self.body)?),
        };
        let (parts, mut body) = response?.into_parts();
        Ok((parts, body.with_config().limit(ANSWER_BYTES).read_to_vec()?))
    }
}

impl HttpResponse {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// Returns the wait that the server asks for. `Retry-After` gives it in seconds or as a date.
    /// Failing that, GitHub's headers say when a used-up rate limit resets.
    fn retry_after(&self, now: SystemTime) -> Option<Duration> {
        let seconds = |text: &str| Duration::try_from_secs_f64(text.trim().parse().ok()?).ok();
        let date = |text: &str| {
            SystemTime::try_from(DateTimeParser::new().parse_timestamp(text).ok()?)
                .ok()?
                .duration_since(now)
                .ok()
        };
        let reset = || {
            let is_used_up = self.header("x-ratelimit-remaining") == Some("0");
            let reset = seconds(self.header("x-ratelimit-reset").filter(|_| is_used_up)?)?;
            reset.checked_sub(now.duration_since(SystemTime::UNIX_EPOCH).ok()?)
        };
        let asked =
            self.header("retry-after").and_then(|text| seconds(text).or_else(|| date(text)));
        Some(asked.or_else(reset)?.min(LONGEST_WAIT))
    }
}

/// Returns the string or number at the JSON pointer `pointer`, as text. Fails if there is none.
pub fn required_text(value: &Value, pointer: &str) -> Delivery<String> {
    match value.pointer(pointer) {
        Some(Value::String(text)) => Ok(text.clone()),
        Some(Value::Number(number)) => Ok(number.to_string()),
        _ => Err(Error::failed(format!("the answer has no {pointer}"))
            .hint("check the address in the config")
            .into()),
    }
}

/// Returns the items of a JSON array, or an empty slice for any other value.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_requested_wait_is_parsed_from_each_header_format() {
        let now = SystemTime::UNIX_EPOCH + Duration::from_hours(500_000);
        let cases: [(&[(&str, &str)], _); 7] = [
            (&[("retry-after", "7")], Some(7000)),
            (&[("retry-after", "0.25")], Some(250)),
            (&[("retry-after", "Fri, 15 Jan 2027 08:00:30 GMT")], Some(30_000)),
            (&[("retry-after", "9e9")], Some(86_400_000)),
            (&[("retry-after", "-1")], None),
            (&[("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", "1800000090")], Some(90_000)),
            (&[("x-ratelimit-remaining", "9"), ("x-ratelimit-reset", "1800000090")], None),
        ];
        for (headers, millis) in cases {
            let pairs =
                headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
            let answer = HttpResponse { status: 429, headers: pairs.collect(), body: Value::Null };
            assert_eq!(answer.retry_after(now), millis.map(Duration::from_millis), "{headers:?}");
        }
    }
}

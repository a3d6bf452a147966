//! This module finds the forge behind a git remote, and the user's token for it.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use ureq::http::Uri;

use super::Forge;
use super::api::{Api, escaped};
use super::gitea::Gitea;
use super::github::Github;
use super::gitlab::Gitlab;
use crate::domain::error::{Error, Result};
use crate::domain::pull::{ForgeConfig, ForgeKind};
use crate::os::{child, host};
use crate::services::http::HttpRequest;
use crate::services::{Delivery, Url};

/// How long `gh` or `glab` may take to print a token.
const LOGIN_TIMEOUT: Duration = Duration::from_secs(10);

/// A `RemoteAddress` is what a git remote's URL says about its repository.
#[derive(Debug, PartialEq)]
pub struct RemoteAddress {
    /// The host's name, without a port.
    pub host: String,
    /// The scheme, the host and the port of the forge's web server.
    origin: String,
    /// The repository's path, such as `owner/name`.
    pub path: String,
    password: Option<String>,
}

impl RemoteAddress {
    /// Parses a URL in any of git's forms. Returns `None` for a local path.
    pub fn parse(url: &str) -> Option<Self> {
        let (scheme, authority, path) = match url.split_once("://") {
            Some((scheme, rest)) => rest.split_once('/').map(|(at, path)| (scheme, at, path))?,
            None => url
                .split_once(':')
                .map(|(at, path)| ("ssh", at, path))
                .filter(|it| !it.1.contains('/'))?,
        };
        let (user, address) = authority.rsplit_once('@').unwrap_or(("", authority));
        let host = address.split(':').next().filter(|it| !it.is_empty())?.to_lowercase();
        let is_web = scheme.starts_with("http");
        let path = path.trim_matches('/').trim_end_matches(".git");
        path.contains('/').then(|| Self {
            origin: if is_web {
                format!("{scheme}://{address}")
            } else {
                format!("https://{host}")
            },
            // These hosts take SSH on another name than their web server's.
            host: host.trim_start_matches("ssh.").trim_start_matches("altssh.").into(),
            path: path.into(),
            password: user
                .split_once(':')
                .map(|(_, it)| percent_encoding::percent_decode_str(it).decode_utf8_lossy().into()),
        })
    }

    /// Returns the kind of the forge, and asks the server if its name does not tell.
    pub fn kind(&self) -> Delivery<ForgeKind> {
        match &*self.host {
            host if host == "github.com" || host.ends_with(".ghe.com") => {
                return Ok(ForgeKind::Github);
            }
            "gitlab.com" => return Ok(ForgeKind::Gitlab),
            _ => {}
        }
        let routes = [
            (ForgeKind::Gitea, "v1/version"),
            (ForgeKind::Gitlab, "v4/version"),
            (ForgeKind::Github, "v3/meta"),
        ];
        for (kind, route) in routes {
            // A server that needs a login still answers in JSON on a route that it has.
            let request = HttpRequest::new("GET", format!("{}/api/{route}", self.origin));
            match request.accepting(401).accepting(403).send() {
                Ok(response) if response.body.is_object() => return Ok(kind),
                Err(error) if error.status.is_none_or(|status| status >= 500) => return Err(error),
                _ => {}
            }
        }
        let error =
            Error::invalid(format!("{} is not GitHub, GitLab, Gitea or Forgejo", self.host));
        Err(error
            .hint(format!("if it is, set `kind` and `apiUrl` under `forges.{}`", self.host))
            .into())
    }

    fn api_url(&self, kind: ForgeKind) -> String {
        match (kind, &*self.host) {
            (ForgeKind::Github, host) if host == "github.com" || host.ends_with(".ghe.com") => {
                format!("https://api.{host}")
            }
            (ForgeKind::Gitlab, "gitlab.com") => "https://gitlab.com/api/v4".into(),
            (ForgeKind::Github, _) => format!("{}/api/v3", self.origin),
            (ForgeKind::Gitlab, _) => format!("{}/api/v4", self.origin),
            // Gitea may be served from a folder, which comes before the owner and the name.
            (ForgeKind::Gitea, _) => {
                let folder = self.path.rsplitn(3, '/').nth(2).map(|it| format!("/{it}"));
                format!("{}{}/api/v1", self.origin, folder.unwrap_or_default())
            }
        }
    }

    /// Returns the user's token from the variables or the login that the forge's own client uses.
    /// `api_url` is where the token will be sent.
    fn token(&self, kind: ForgeKind, api_url: &str) -> Result<String> {
        let host = &*self.host;
        let is_github_cloud = host == "github.com" || host.ends_with(".ghe.com");
        let (variables, login): (&[&str], &[&str]) = match kind {
            ForgeKind::Github if is_github_cloud => {
                (&["GH_TOKEN", "GITHUB_TOKEN"], &["gh", "auth", "token", "--hostname"])
            }
            ForgeKind::Github => (
                &["GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"],
                &["gh", "auth", "token", "--hostname"],
            ),
            ForgeKind::Gitlab => (
                &["GITLAB_TOKEN", "GITLAB_ACCESS_TOKEN"],
                &["glab", "config", "get", "token", "--host"],
            ),
            ForgeKind::Gitea => (&["GITEA_TOKEN", "FORGEJO_TOKEN"], &[]),
        };
        let own_host = match kind {
            ForgeKind::Github => host::variable("GH_HOST").filter(|_| !is_github_cloud),
            ForgeKind::Gitlab => host::variable("GITLAB_HOST"),
            ForgeKind::Gitea => host::variable("GITEA_HOST"),
        };
        let is_for_host =
            own_host.is_none_or(|it| is_server_of(&it, &self.origin) || is_server_of(&it, api_url));
        let of_variable =
            variables.iter().find_map(|name| host::variable(name)).filter(|_| is_for_host);
        let token =
            of_variable.or_else(|| printed_token(login, host, variables)).or(self.password.clone());
        token.ok_or_else(|| {
            let client =
                login.first().map(|it| format!(", run `{it} auth login`")).unwrap_or_default();
            let hint = format!("set {}{client}, or set `forges.{host}.token`", variables[0]);
            Error::invalid(format!("there is no token for {host}")).hint(hint)
        })
    }

    /// Returns a client for the repository, which keeps responses in the folder `cache`.
    pub fn connect(
        &self,
        kind: ForgeKind,
        config: &ForgeConfig,
        cache: PathBuf,
    ) -> Result<Box<dyn Forge>> {
        let root = config.api_url.clone().unwrap_or_else(|| self.api_url(kind));
        let root: String =
            Url::try_from(root).map_err(Error::invalid)?.0.trim_end_matches('/').into();
        let token = config.token.clone().map_or_else(|| self.token(kind, &root), Ok)?;
        let mut names = self.path.rsplit('/').map(escaped);
        let (name, owner) = (names.next().unwrap_or_default(), names.next().unwrap_or_default());
        let api = |repository| Api { root, repository, token, cache };
        Ok(match kind {
            ForgeKind::Github => Box::new(Github(api(format!("/repos/{owner}/{name}")))),
            ForgeKind::Gitea => Box::new(Gitea(api(format!("/repos/{owner}/{name}")))),
            ForgeKind::Gitlab => {
                Box::new(Gitlab(api(format!("/projects/{}", escaped(&self.path)))))
            }
        })
    }
}

/// Returns true if `server` names the server of `url`. It is a URL or a host, and may leave out the port.
fn is_server_of(server: &str, url: &str) -> bool {
    let (Ok(server), Ok(url)) = (server.trim_end_matches('/').parse::<Uri>(), url.parse::<Uri>())
    else {
        return false;
    };
    let port = url.port_u16().unwrap_or(if url.scheme_str() == Some("http") { 80 } else { 443 });
    server.host().zip(url.host()).is_some_and(|(a, b)| a.eq_ignore_ascii_case(b))
        && server.port_u16().is_none_or(|it| it == port)
}

/// Runs a forge's client with the arguments `login` and `host`, and returns the token that it prints.
/// The client is kept from `variables`, which it would print whatever the host.
fn printed_token(login: &[&str], host: &str, variables: &[&str]) -> Option<String> {
    let (program, arguments) = login.split_first()?;
    let (mut command, mut token) = (Command::new(program), String::new());
    variables.iter().fold(command.args(arguments).arg(host), |it, name| it.env_remove(name));
    let outcome = child::run(command, Vec::new(), LOGIN_TIMEOUT, &mut |line| {
        token = line.trim().into();
        false
    });
    (outcome.is_ok_and(|it| it.is_success()) && !token.is_empty()).then_some(token)
}

#[cfg(test)]
mod tests {
    use super::*;
    use ForgeKind::{Gitea, Github, Gitlab};

    #[test]
    fn a_token_is_sent_only_to_the_server_that_its_host_variable_names() {
        for (server, url, expected) in [
            ("tea.example", "http://tea.example:3000/api/v1", true),
            ("https://Tea.example:443/", "https://tea.example/api/v1", true),
            ("https://tea.example/git", "https://tea.example/git/api/v1", true),
            ("localhost:3000", "http://localhost:3000/api/v1", true),
            ("localhost:3000", "http://localhost:4000/api/v1", false),
            ("https://tea.example/git", "https://git/api/v1", false),
            ("tea.example", "https://tea.example.net/api/v1", false),
        ] {
            assert_eq!(is_server_of(server, url), expected, "{server} {url}");
        }
    }

    #[test]
    fn a_remotes_url_gives_the_address_of_its_api() {
        for (url, kind, path, api) in [
            ("git@github.com:acme/api.git", Github, "acme/api", "https://api.github.com"),
            ("ssh://git@ssh.github.com:443/acme/api", Github, "acme/api", "https://api.github.com"),
            (
                "https://me:pw@code.example/acme/api/",
                Github,
                "acme/api",
                "https://code.example/api/v3",
            ),
            ("ssh://git@lab.example:2222/a/b/c.git", Gitlab, "a/b/c", "https://lab.example/api/v4"),
            (
                "http://tea:3000/git/acme/api.git",
                Gitea,
                "git/acme/api",
                "http://tea:3000/git/api/v1",
            ),
        ] {
            let address = RemoteAddress::parse(url).unwrap();
            assert_eq!((&*address.path, &*address.api_url(kind)), (path, api));
        }
        for local in ["/srv/a/b.git", "../a:b/c", "file:///srv/a/b.git"] {
            assert_eq!(RemoteAddress::parse(local), None, "{local}");
        }
    }
}

//! This module fakes the parts of GitHub's REST API that Nightsmith uses. It has one repository,
//! `acme/api`, and enforces GitHub's documented rules.

use serde_json::{Value, json};

use super::fake::{Fake, Reply, Request, SECRET, reply};

/// The number of comments that issue 42 starts with, which is more than fit on one page.
const OLD_COMMENTS: usize = 130;

struct Repo {
    issues: Vec<Value>,
    /// Each comment, paired with the number of its issue.
    comments: Vec<(String, Value)>,
}

/// Starts a fake GitHub whose only issue is number 42.
pub fn serve() -> Fake {
    let issue =
        json!({ "number": 42, "title": "The value is broken", "body": "It should be `fixed`." });
    let comments = vec![("42".into(), json!({ "body": "Same here" })); OLD_COMMENTS];
    let mut repo = Repo { issues: vec![issue], comments };
    Fake::serve(move |request| repo.answer(request))
}

fn error_reply(status: u16, message: &str) -> Reply {
    reply(status, json!({ "message": message }))
}

/// Replies with the requested page of `all`, and links to the next page if there is one.
pub fn page(request: &Request, all: &[Value]) -> Reply {
    let number =
        |name: &str, default| request.query.get(name).map_or(default, |it| it.parse().unwrap());
    let (size, page) = (number("per_page", 30).min(100), number("page", 1));
    let items = reply(200, all.iter().skip(size * (page - 1)).take(size).cloned().collect());
    if all.len() > size * page {
        items.with_header(&format!("link: <?page={}>; rel=\"next\"", page + 1))
    } else {
        items
    }
}

impl Repo {
    fn answer(&mut self, request: &Request) -> Reply {
        let length = |pointer| request.field(pointer).chars().count();
        match &*request.route() {
            _ if request.header("user-agent").is_empty() => {
                error_reply(403, "A User-Agent is required")
            }
            _ if request.header("authorization") != format!("Bearer {SECRET}") => {
                error_reply(401, "Bad credentials")
            }
            _ if length("/title") > 256 || length("/body") > 65_536 => {
                error_reply(422, "Validation Failed")
            }
            ["GET", "rate_limit"] => reply(200, json!({})),
            [method, "repos", "acme", "api", rest @ ..] => {
                self.answer_repo_route(method, rest, request)
            }
            _ => error_reply(404, "Not Found"),
        }
    }

    fn answer_repo_route(&mut self, method: &str, path: &[&str], request: &Request) -> Reply {
        let has_head = |head: &str| {
            self.issues.iter().filter(|it| it["head"] == head).cloned().collect::<Vec<_>>()
        };
        let found = path.get(1).and_then(|number| {
            self.issues.iter().find(|it| it["number"] == number.parse().unwrap_or(0))
        });
        match (method, path, found) {
            ("GET", [], _) => {
                reply(200, json!({ "full_name": "acme/api", "permissions": { "push": true } }))
            }
            ("GET", ["collaborators", user, "permission"], _) => reply(
                200,
                json!({ "permission": if *user == "writer" { "write" } else { "read" } }),
            ),
            ("GET", ["issues"], _) => page(request, &self.issues),
            ("GET", ["pulls"], _) => {
                page(request, &has_head(request.query["head"].strip_prefix("acme:").unwrap()))
            }
            ("POST", ["pulls"], _) if !has_head(request.field("/head")).is_empty() => {
                error_reply(422, "A pull request already exists")
            }
            ("POST", [kind @ ("issues" | "pulls")], _) => {
                let (mut new, number) = (request.body.clone(), 42 + self.issues.len());
                (new["number"], new["html_url"]) = (
                    number.into(),
                    format!("https://github.example/acme/api/{kind}/{number}").into(),
                );
                self.issues.push(new.clone());
                reply(201, new)
            }
            ("GET" | "PATCH", ["issues" | "pulls", _], Some(issue)) => reply(200, issue.clone()),
            ("GET", ["issues", number, "comments"], Some(_)) => page(
                request,
                &self
                    .comments
                    .iter()
                    .filter(|it| it.0 == *number)
                    .map(|it| it.1.clone())
                    .collect::<Vec<_>>(),
            ),
            ("POST", ["issues", number, "comments"], Some(_)) => {
                self.comments.push(((*number).into(), request.body.clone()));
                reply(201, request.body.clone())
            }
            _ => error_reply(404, "Not Found"),
        }
    }
}

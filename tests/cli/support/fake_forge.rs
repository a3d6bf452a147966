//! This module fakes the pull requests of GitHub Enterprise Server and of GitLab, after their published
//! API descriptions. The repository itself is a bare one in the world's home folder.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::process::Command;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::World;
use super::fake::{Fake, Reply, Request, SECRET, reply};
use super::fake_github::page;
use super::forge::TestForge;

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Github,
    Gitlab,
}

/// `Records` holds what the forge knows. Each record has the fields of both dialects.
#[derive(Default)]
pub struct Records {
    pub pulls: Vec<Value>,
    pub checks: Vec<Value>,
    pub comments: Vec<Value>,
    pub refuses_mutations: bool,
    bare: String,
}

pub struct FakeForge {
    pub fake: Fake,
    pub records: Arc<Mutex<Records>>,
}

impl FakeForge {
    /// Starts the forge, and makes it the world's `origin`.
    pub fn start(world: &mut World, dialect: Dialect) -> Self {
        let bare = world.home_path("api.git");
        let records = Arc::new(Mutex::new(Records { bare: bare.clone(), ..Records::default() }));
        let shared = records.clone();
        let fake = Fake::serve(move |request| {
            conditional(request, shared.lock().unwrap().answer(dialect, request))
        });
        let url = format!("{}/acme/api.git", fake.url);
        world.git(&["init", "--quiet", "--bare", "--initial-branch=main", &bare]);
        world.git(&["remote", "add", "origin", &url]);
        world.git(&["config", "--global", &format!("url.{bare}.insteadOf"), &url]);
        world.git(&["push", "--quiet", "--set-upstream", "origin", "main"]);
        match dialect {
            Dialect::Github => {
                world.install_script("gh", &format!(r#"[ "$4" = 127.0.0.1 ] && echo {SECRET}"#));
            }
            Dialect::Gitlab => world.set_env("GITLAB_TOKEN", SECRET),
        }
        Self { fake, records }
    }
}

/// Gives a successful `GET` its `ETag`, and answers 304 if the client has that already.
fn conditional(request: &Request, full: Reply) -> Reply {
    let mut hasher = DefaultHasher::new();
    full.body.to_string().hash(&mut hasher);
    match format!("W/\"{:x}\"", hasher.finish()) {
        _ if request.method != "GET" || full.status != 200 => full,
        etag if request.header("if-none-match") == etag => reply(304, json!("")),
        etag => full.with_header(&format!("etag: {etag}")),
    }
}

fn having(records: &[Value], key: &str, value: &str) -> Vec<Value> {
    records.iter().filter(|it| it[key].to_string().trim_matches('"') == value).cloned().collect()
}

impl Records {
    fn answer(&mut self, dialect: Dialect, request: &Request) -> Reply {
        let is_allowed = request.header("authorization") == format!("Bearer {SECRET}");
        match (dialect, &*request.route()) {
            (_, ["GET", "blob", id]) if request.header("authorization").is_empty() => {
                reply(200, having(&self.checks, "id", id)[0]["log"].clone())
            }
            (Dialect::Github, [_, "api", "v3" | "graphql", ..])
            | (Dialect::Gitlab, [_, "api", "v4", ..])
                if !is_allowed =>
            {
                reply(401, json!({ "message": "401 Unauthorized" }))
            }
            (Dialect::Github, ["POST", "api", "graphql"])
                if request.field("/query").contains("reviewThreads") =>
            {
                self.review_threads(request)
            }
            (Dialect::Github, ["POST", "api", "graphql"]) if self.refuses_mutations => {
                reply(200, json!({ "errors": [{ "message": "Auto merge is not allowed" }] }))
            }
            (Dialect::Github, ["POST", "api", "graphql"]) => {
                let pull = self.pull(request.field("/variables/input/pullRequestId"));
                let key = if request.field("/query").contains("AutoMerge") {
                    "auto_merge"
                } else {
                    "draft"
                };
                pull[key] = match request.field("/query") {
                    query if query.contains("disable") => Value::Null,
                    query => json!(!query.contains("ReadyForReview")),
                };
                reply(200, json!({ "data": {} }))
            }
            (Dialect::Github, [method, "api", "v3", "repos", "acme", "api", path @ ..]) => {
                self.github(method, path, request)
            }
            (Dialect::Gitlab, [method, "api", "v4", "projects", "acme%2Fapi", path @ ..]) => {
                self.gitlab(method, path, request)
            }
            _ => reply(404, json!("<html>Not found</html>")),
        }
    }

    /// Answers with one page of a pull request's threads. A cursor is the number of threads before it.
    fn review_threads(&self, request: &Request) -> Reply {
        let comments = having(&self.comments, "pull", request.field("/variables/id"));
        let firsts = having(&comments, "in_reply_to_id", "null");
        let start = request.field("/variables/cursor").parse().unwrap_or(0);
        let thread = |first: &Value| {
            let id = json!({ "fullDatabaseId": first["id"].to_string() });
            json!({ "isResolved": first["resolved"] == true, "comments": { "nodes": [id] } })
        };
        let nodes: Vec<_> = firsts.iter().skip(start).take(100).map(thread).collect();
        let end = start + nodes.len();
        let page = json!({ "hasNextPage": end < firsts.len(), "endCursor": end.to_string() });
        let threads = json!({ "pageInfo": page, "nodes": nodes });
        reply(200, json!({ "data": { "node": { "reviewThreads": threads } } }))
    }

    fn pull(&mut self, number: &str) -> &mut Value {
        &mut self.pulls[number.parse::<usize>().unwrap() - 1]
    }

    fn git(&self, args: &[&str]) -> String {
        let identity =
            ["-c", "user.name=Forge", "-c", "user.email=forge@localhost", "-C", &self.bare];
        let output = Command::new("git").args(identity).args(args).output().unwrap();
        String::from_utf8(output.stdout).unwrap().trim().into()
    }

    /// Returns the pull requests for which `is_wanted` holds, in both dialects at once.
    fn shown(&self, is_wanted: impl Fn(&Value) -> bool) -> Vec<Value> {
        let show = |pull: &Value| {
            let sha = self.git(&["rev-parse", pull["head"].as_str().unwrap()]);
            let mut shown = pull.clone();
            let url = format!("https://forge.example/{}", pull["number"]);
            (shown["html_url"], shown["web_url"], shown["iid"]) =
                (json!(url), json!(url), pull["number"].clone());
            (shown["target_branch"], shown["description"]) =
                (pull["base"].clone(), pull["body"].clone());
            (shown["base"], shown["head"]) =
                (json!({ "ref": pull["base"] }), json!({ "sha": sha }));
            (shown["sha"], shown["node_id"]) = (json!(sha), json!(pull["number"].to_string()));
            shown
        };
        self.pulls.iter().filter(|it| is_wanted(it)).map(show).collect()
    }

    fn one(&self, number: &str) -> Reply {
        reply(200, self.shown(|it| it["number"] == number.parse::<u64>().unwrap()).remove(0))
    }

    fn open(&mut self, mut pull: Value) -> Reply {
        if self.pulls.iter().any(|it| it["head"] == pull["head"] && it["state"] == "open") {
            return reply(422, json!({ "message": "A pull request already exists" }));
        }
        (pull["number"], pull["state"]) = (json!(self.pulls.len() + 1), json!("open"));
        self.pulls.push(pull);
        self.one(&self.pulls.len().to_string())
    }

    fn add_check(&mut self, commit: &str, name: &str, state: &str, text: &str) -> Reply {
        let (id, is_job) = (self.checks.len() + 1, name == "ci");
        let status = if state == "failure" { "failed" } else { state };
        self.checks.push(json!({
            "id": id, "sha": commit, "name": name, "context": name, "state": state, "status": status, "conclusion": state,
            "description": if is_job { "" } else { text }, "log": text, "app": { "slug": "github-actions" }, "is_job": is_job,
        }));
        reply(201, json!({ "id": id }))
    }

    /// Runs a job again, which then passes.
    fn rerun(&mut self, id: &str) -> Reply {
        let job = self.checks[id.parse::<usize>().unwrap() - 1]["sha"].take();
        self.add_check(job.as_str().unwrap(), "ci", "success", "")
    }

    fn add_comment(&mut self, number: &str, user: &str, body: &str, thread: Option<&str>) -> Reply {
        let id = self.comments.len() + 1;
        let thread = thread.map_or(id, |it| it.parse().unwrap());
        self.comments.push(json!({
            "id": id, "pull": number, "thread": thread, "in_reply_to_id": Some(thread).filter(|it| *it != id), "body": body,
            "user": { "login": user }, "author": { "username": user, "id": u8::from(user == "writer") },
            "path": "value", "line": 1, "position": { "new_path": "value", "new_line": 1 },
        }));
        reply(201, json!({ "id": id }))
    }

    fn github(&mut self, method: &str, path: &[&str], request: &Request) -> Reply {
        let on = |commit, is_job| having(&having(&self.checks, "sha", commit), "is_job", is_job);
        match (method, path) {
            ("GET", ["pulls"]) => page(
                request,
                &self.shown(|it| {
                    it["state"] == "open" && it["head"] == request.query["head"]["acme:".len()..]
                }),
            ),
            ("POST", ["pulls"]) => self.open(request.body.clone()),
            ("GET", ["pulls", number]) => self.one(number),
            ("PATCH", ["pulls", number]) => {
                self.pull(number)
                    .as_object_mut()
                    .unwrap()
                    .extend(request.body.as_object().unwrap().clone());
                self.one(number)
            }
            ("GET", ["pulls", _, "reviews"] | ["issues", _, "comments"]) => page(request, &[]),
            ("GET", ["pulls", number, "comments"]) => {
                page(request, &having(&self.comments, "pull", number))
            }
            ("POST", ["pulls", number, "comments", thread, "replies"]) => {
                self.add_comment(number, "writer", request.field("/body"), Some(thread))
            }
            ("GET", ["commits", commit, "status"]) => {
                reply(200, json!({ "statuses": on(commit, "false") }))
            }
            ("GET", ["commits", commit, "check-runs"]) => {
                reply(200, json!({ "check_runs": on(commit, "true") }))
            }
            ("POST", ["statuses", commit]) => self.add_check(
                commit,
                request.field("/context"),
                request.field("/state"),
                request.field("/description"),
            ),
            ("GET", ["actions", "jobs", id, "logs"]) => reply(302, json!(""))
                .with_header(&format!("location: http://{}/blob/{id}", request.header("host"))),
            ("POST", ["actions", "jobs", id, "rerun"]) => self.rerun(id),
            ("GET", ["collaborators", user, "permission"]) => reply(
                200,
                json!({ "permission": if *user == "writer" { "write" } else { "read" } }),
            ),
            _ => reply(404, json!({ "message": "Not Found" })),
        }
    }

    fn gitlab(&mut self, method: &str, path: &[&str], request: &Request) -> Reply {
        let (body, title) = (&request.body, request.field("/title"));
        let fields = json!({ "base": body["target_branch"], "title": title, "body": body["description"], "draft": title.starts_with("Draft:") });
        match (method, path) {
            ("GET", ["merge_requests"]) => page(
                request,
                &self.shown(|it| {
                    it["state"] == "open" && it["head"] == request.query["source_branch"]
                }),
            ),
            ("POST", ["merge_requests"]) => {
                let mut new = fields;
                new["head"] = body["source_branch"].clone();
                self.open(new)
            }
            ("GET", ["merge_requests", number]) => {
                let mut found = self.one(number);
                found.body["state"] = if found.body["merged"] == true {
                    json!("merged")
                } else {
                    found.body["state"].clone()
                };
                found
            }
            ("PUT", ["merge_requests", number, rest @ ..]) => {
                let changes = if rest == ["merge"] {
                    json!({ "auto_merge": body["auto_merge"] })
                } else {
                    fields
                };
                self.pull(number)
                    .as_object_mut()
                    .unwrap()
                    .extend(changes.as_object().unwrap().clone());
                self.one(number)
            }
            ("POST", ["merge_requests", number, "cancel_merge_when_pipeline_succeeds"]) => {
                self.pull(number)["auto_merge"].take();
                reply(201, json!({ "status": "success" }))
            }
            ("GET", ["merge_requests", number, "discussions"]) => {
                let all = having(&self.comments, "pull", number);
                let discussion = |first: &Value| json!({ "id": first["id"].to_string(), "notes": having(&all, "thread", &first["id"].to_string()) });
                page(
                    request,
                    &having(&all, "in_reply_to_id", "null")
                        .iter()
                        .map(discussion)
                        .collect::<Vec<_>>(),
                )
            }
            ("POST", ["merge_requests", number, "discussions", thread, "notes"]) => {
                self.add_comment(number, "writer", request.field("/body"), Some(thread))
            }
            ("GET", ["repository", "commits", commit, "statuses"]) => {
                page(request, &having(&self.checks, "sha", commit))
            }
            ("POST", ["statuses", commit]) => self.add_check(
                commit,
                request.field("/name"),
                request.field("/state"),
                request.field("/description"),
            ),
            ("GET", ["jobs", id, "trace"]) => {
                reply(200, having(&self.checks, "id", id)[0]["log"].clone())
            }
            ("POST", ["jobs", id, "retry"]) => self.rerun(id),
            ("GET", ["members", "all", "1"]) => reply(200, json!({ "access_level": 30 })),
            _ => reply(404, json!({ "message": "404 Not found" })),
        }
    }
}

impl TestForge for FakeForge {
    fn pull(&self, _: &World, number: u64) -> Value {
        self.records.lock().unwrap().pull(&number.to_string()).clone()
    }

    fn pull_count(&self, _: &World) -> usize {
        self.records.lock().unwrap().pulls.len()
    }

    fn fail_check(&self, _: &World, commit: &str, log: &str) {
        self.records.lock().unwrap().add_check(commit, "ci", "failure", log);
    }

    fn verdicts(&self, _: &World, commit: &str) -> Vec<String> {
        let own = having(
            &having(&self.records.lock().unwrap().checks, "sha", commit),
            "name",
            "nightsmith",
        );
        own.iter().map(|it| it["state"].as_str().unwrap().into()).collect()
    }

    /// A reader's comment comes after more than a page of others.
    fn comment(&self, _: &World, number: u64, user: &str, body: &str) {
        for _ in 0..if user == "reader" { 60 } else { 1 } {
            self.records.lock().unwrap().add_comment(&number.to_string(), user, body, None);
        }
    }

    fn thread(&self, _: &World, number: u64) -> Vec<String> {
        let comments = having(&self.records.lock().unwrap().comments, "pull", &number.to_string());
        comments.iter().map(|it| it["body"].as_str().unwrap().into()).collect()
    }

    fn squash(&self, _: &World, number: u64) {
        let mut records = self.records.lock().unwrap();
        let pull = records.pull(&number.to_string()).clone();
        let [base, head] = ["base", "head"].map(|key| pull[key].as_str().unwrap());
        let tree = records.git(&["merge-tree", "--write-tree", base, head]);
        let commit = records.git(&["commit-tree", &tree, "-p", base, "-m", "Squash"]);
        records.git(&["branch", "--force", base, &commit]);
        let pull = records.pull(&number.to_string());
        (pull["state"], pull["merged"], pull["merge_commit_sha"]) =
            (json!("closed"), json!(true), json!(commit));
    }

    fn close(&self, _: &World, number: u64) {
        self.records.lock().unwrap().pull(&number.to_string())["state"] = json!("closed");
    }
}

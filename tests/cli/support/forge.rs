//! This module defines what a test does on a forge as a person or a CI service would, and implements
//! that for a real Gitea.

use serde_json::{Value, json};

use super::servers::free_port;
use super::{Running, World};

/// A `TestForge` hosts the repository `acme/api`, to which the user `writer` may push and `reader` may not.
pub trait TestForge {
    /// Returns the `base`, `title`, `body` and `draft` of a pull request, under those keys.
    fn pull(&self, world: &World, number: u64) -> Value;
    fn pull_count(&self, world: &World) -> usize;
    /// Makes the check `ci` fail on a commit, with this text in its log.
    fn fail_check(&self, world: &World, commit: &str, log: &str);
    /// Returns the state of each status that Nightsmith has set on a commit.
    fn verdicts(&self, world: &World, commit: &str) -> Vec<String>;
    /// Comments on the first line of the file `value`.
    fn comment(&self, world: &World, number: u64, user: &str, body: &str);
    /// Returns the bodies of the comments on that line.
    fn thread(&self, world: &World, number: u64) -> Vec<String>;
    fn squash(&self, world: &World, number: u64);
    fn close(&self, world: &World, number: u64);
}

/// A `Gitea` is a running Gitea server.
pub struct Gitea {
    url: String,
    _server: Running,
}

const PASSWORD: &str = "a-Passw0rd-for-tests";

impl Gitea {
    /// Starts the server, and makes it the world's `origin`.
    pub fn start(world: &mut World) -> Self {
        let port = free_port();
        let url = format!("http://127.0.0.1:{port}");
        let config = format!(
            "I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true\n[server]\nHTTP_ADDR = 127.0.0.1\nHTTP_PORT = {port}\n\
             ROOT_URL = {url}/\nDISABLE_SSH = true\nLFS_START_SERVER = true\nOFFLINE_MODE = true\n[database]\nDB_TYPE = sqlite3\n\
             [security]\nINSTALL_LOCK = true\nDISABLE_GIT_HOOKS = true\nPASSWORD_HASH_ALGO = pbkdf2\n[cron.update_checker]\nENABLED = false\n"
        );
        world.write_home_file("gitea/custom/conf/app.ini", &config);
        let folder = world.home_path("gitea");
        let gitea = |args: &str| {
            let mut command = world.server_command("gitea", args);
            command.env("GITEA_WORK_DIR", &folder).env("USER", "gitea");
            command
        };
        let run = |args: &str| super::Finished::of(&mut gitea(args)).succeeds().stdout;
        run("migrate");
        for user in ["acme", "writer", "reader"] {
            run(&format!(
                "admin user create --username {user} --password {PASSWORD} --email {user}@example.com --must-change-password=false"
            ));
        }
        let token = run("admin user generate-access-token --username acme --scopes all --raw");
        let server = world.start_server(&mut gitea("web"), &format!("{url}/api/v1/version"));
        world.set_env("GITEA_TOKEN", token.lines().last().unwrap());
        let forge = Self { url, _server: server };
        forge.call(world, "acme", "POST", "/user/repos", &json!({ "name": "api" }));
        forge.api(world, "PUT", "/collaborators/writer", &json!({ "permission": "write" }));
        let remote = forge.url.replace("//", &format!("//acme:{PASSWORD}@")) + "/acme/api.git";
        world.git(&["remote", "add", "origin", &remote]);
        world.git(&["push", "--quiet", "--set-upstream", "origin", "main"]);
        forge
    }

    fn call(&self, world: &World, user: &str, method: &str, path: &str, body: &Value) -> Value {
        let (login, url) = (format!("{user}:{PASSWORD}"), format!("{}/api/v1{path}", self.url));
        // Gitea refuses a merge for as long as it is still checking a pull request for conflicts.
        let retry = ["--retry", "8", "--retry-delay", "1", "--retry-all-errors"];
        let args = ["-u", &login, "-X", method, "--json", &body.to_string(), &url];
        serde_json::from_str(&world.curl(&[&args[..], &retry].concat())).unwrap_or_default()
    }

    fn api(&self, world: &World, method: &str, path: &str, body: &Value) -> Value {
        self.call(world, "acme", method, &format!("/repos/acme/api{path}"), body)
    }

    fn list(&self, world: &World, path: &str) -> Vec<Value> {
        self.api(world, "GET", path, &json!({})).as_array().cloned().unwrap_or_default()
    }
}

impl TestForge for Gitea {
    fn pull(&self, world: &World, number: u64) -> Value {
        let pull = self.api(world, "GET", &format!("/pulls/{number}"), &json!({}));
        json!({ "base": pull["base"]["ref"], "title": pull["title"], "body": pull["body"], "draft": pull["draft"] })
    }

    fn pull_count(&self, world: &World) -> usize {
        self.list(world, "/pulls?state=all").len()
    }

    fn fail_check(&self, world: &World, commit: &str, log: &str) {
        let status = json!({ "state": "failure", "context": "ci", "description": log });
        self.api(world, "POST", &format!("/statuses/{commit}"), &status);
    }

    fn verdicts(&self, world: &World, commit: &str) -> Vec<String> {
        let own = self.list(world, &format!("/statuses/{commit}")).into_iter();
        own.filter(|it| it["context"] == "nightsmith")
            .map(|it| it["status"].as_str().unwrap().into())
            .collect()
    }

    fn comment(&self, world: &World, number: u64, user: &str, body: &str) {
        let review = json!({ "event": "COMMENT", "comments": [{ "path": "value", "new_position": 1, "body": body }] });
        self.call(world, user, "POST", &format!("/repos/acme/api/pulls/{number}/reviews"), &review);
    }

    fn thread(&self, world: &World, number: u64) -> Vec<String> {
        let of_review =
            |it: Value| self.list(world, &format!("/pulls/{number}/reviews/{}/comments", it["id"]));
        let comments =
            self.list(world, &format!("/pulls/{number}/reviews")).into_iter().flat_map(of_review);
        comments
            .filter(|it| it["position"] == 1)
            .map(|it| it["body"].as_str().unwrap().into())
            .collect()
    }

    fn squash(&self, world: &World, number: u64) {
        self.api(world, "POST", &format!("/pulls/{number}/merge"), &json!({ "Do": "squash" }));
    }

    fn close(&self, world: &World, number: u64) {
        self.api(world, "PATCH", &format!("/pulls/{number}"), &json!({ "state": "closed" }));
    }
}

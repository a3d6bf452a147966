//! These tests check that parallel tasks do not collide over ports or databases.

use std::collections::HashSet;
use std::net::TcpListener;

use serde_json::json;

use crate::support::servers::free_port;
use crate::support::{COMMIT, FIX, TEST, World, assert_has, pause, postgres, wait_for};

/// Returns a command that listens on `port` while the shell command `meanwhile` runs.
fn listen(port: &str, meanwhile: &str) -> String {
    let perl = r#"$s = IO::Socket::INET->new(LocalAddr => "127.0.0.1:$ARGV[0]", Listen => 1, ReuseAddr => 1) or die "port $ARGV[0]: $!"; exit !!system $ARGV[1]"#;
    format!("perl -MIO::Socket::INET -e '{perl}' {port} '{meanwhile}'")
}

#[test]
#[ignore = "needs PostgreSQL and Perl"]
fn eight_tasks_with_a_port_and_a_database_pass_at_their_first_iteration() {
    let (mut world, server) = (World::new(), postgres::Postgres::create(&World::new(), "trust"));
    server.start();
    world.set_env("PGPORT", &server.port.to_string());
    let service = json!({"db": {
        "start": "createdb $PGDATABASE",
        "ready": "psql -c 'SELECT 1'",
        "stop": "dropdb $PGDATABASE",
        "env": {"PGHOST": "127.0.0.1", "PGPORT": server.port, "PGUSER": "owner", "PGDATABASE": "$NIGHTSMITH_NAME"},
    }});
    world.commit(&[(".nightsmith.yaml", &json!({"services": service}).to_string())]);
    let test = listen("$PORT", r#"echo $PORT >> "$HOME/ports"; psql -c "CREATE TABLE one ()""#);
    let ids = ["a", "b", "c", "d", "e", "f", "g", "h"];
    for id in ids {
        world.submit(id, &format!("{test} && touch {id}.md"), &["--validate", &test]);
    }
    world.run(&["run", "--until-idle", "--concurrency=4"]).succeeds();
    for id in ids {
        assert_has(&world.show(id), &json!({"verdict": "passed", "iterations": 1}));
    }
    assert!(world.events("step_abandoned").is_empty());
    assert!(world.read_home_file("ports").lines().collect::<HashSet<_>>().len() > ids.len());
    assert_eq!(server.sql("SELECT count(*) FROM pg_database WHERE datname LIKE 'night%'"), "0");
}

#[test]
#[ignore = "needs Perl"]
fn a_validation_that_binds_a_fixed_port_waits_for_the_agent_that_holds_it() {
    let (world, port) = (World::new(), free_port().to_string());
    let flags = ["--validate", &listen(&port, "true")];
    world.submit("a", &(listen(&port, &pause("held")) + "; touch a.md"), &flags);
    let engine = world.start(&["run", "--until-idle", "--concurrency=2"]);
    world.await_pause("held");
    world.submit("b", "touch b.md", &flags);
    wait_for("a wait for the agent", || world.log().contains("once no agent is running"));
    world.resume("held");
    engine.finish().succeeds();
    for id in ["a", "b"] {
        assert_has(&world.show(id), &json!({"verdict": "passed", "iterations": 1}));
    }
    world.run(&[&["doctor", "--project"], &flags[..]].concat()).stdout_has("take turns");
}

#[test]
fn a_validation_does_not_wait_for_ever_for_an_agent_that_waits_for_it() {
    let world = World::new();
    world.submit("a", &format!("{}; {FIX}", pause("waiting")), &[]);
    let _engine = world.start(&["run", "--concurrency=2"]);
    world.await_pause("waiting");
    let clashes_twice = r#"echo >> "$HOME/runs"; [ $(wc -l < "$HOME/runs") -gt 2 ] || ! echo address already in use"#;
    let timeout = "--param=validation_timeout_minutes=0.1";
    world.submit("b", "touch b.md", &["--validate", clashes_twice, timeout]);
    world.await_status("b", "done");
}

#[test]
#[ignore = "needs Perl"]
fn a_task_waits_while_another_program_holds_the_port_of_its_tests() {
    let (world, holder) = (World::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let port = holder.local_addr().unwrap().port().to_string();
    world.commit(&[("test.sh", &listen(&port, "true"))]);
    world.submit("t", "touch a.md", &["--validate", "sh test.sh"]);
    let _engine = world.start(&["run"]);
    wait_for("the wait", || {
        world.run(&["why", "t"]).stdout.contains(&format!("using port {port}"))
    });
    assert_has(&world.show("t"), &json!({"status": "todo", "iterations": 0}));
}

#[test]
fn tests_that_expect_the_default_port_do_not_get_another() {
    let world = World::new();
    world.commit(&[("test.sh", r#"test "${PORT:-3000}" = 3000 && test -n "$NIGHTSMITH_PORT""#)]);
    let done = world.do_task("sh test.sh && touch a.md", &["--validate", "sh test.sh"]);
    assert_has(&done.succeeds().json(), &json!({"verdict": "passed", "iterations": 1}));
}

#[test]
fn a_pass_does_not_count_if_another_server_stood_in_for_a_service() {
    let services =
        json!({"web": {"start": "echo Address already in use; exit 1", "ready": "true"}});
    let flags = ["--validate=true", "--services", &services.to_string()];
    World::new().do_task("touch a.md", &flags).exits(1).stdout_has("the service web failed");
}

#[test]
fn what_a_service_writes_is_not_the_agents_work() {
    let world = World::new();
    let start = "mkdir data; touch data/one seed app.sqlite3; echo >> old";
    let services = json!({"db": {"start": start, "stop": "touch dump"}});
    world.commit(&[("old", "as it was")]);
    let requests = "echo row > app.sqlite3; echo GET > server.log";
    let agent = format!("touch data/own; echo own > seed; {requests}; {FIX}; {COMMIT}");
    world.do_task(&agent, &["--services", &services.to_string()]).succeeds();
    assert_eq!(
        world.git(&["diff", "--name-only", "main", "nightsmith/t"]),
        "data/own\nseed\nvalue"
    );
}

#[test]
fn a_service_that_cannot_start_stops_the_task_before_the_agent() {
    let world = World::new();
    world.configure(
        "projects: {my app: {services: {db: {start: 'echo no room; exit 3', ready: 'false'}}}}",
    );
    let failed = world
        .do_task(FIX, &[])
        .exits(1)
        .stdout_has("the service db failed, as it exited with code 3: no room");
    assert_has(&failed.json(), &json!({"iterations": 0}));
}

#[cfg(target_os = "linux")]
#[test]
fn services_are_stopped_even_if_every_process_of_the_task_is_killed() {
    let world = World::new();
    let [start, stop] =
        ["touch", "rm"].map(|it| format!(r#"'{it} "${{HOME}}/$NIGHTSMITH_NAME.up"'"#));
    world.configure(&format!(
        "projects: {{my app: {{services: {{db: {{start: {start}, stop: {stop}}}}}}}}}"
    ));
    let running = || world.sh("ls ~/*.up | wc -l").stdout.trim().to_owned();
    world.submit(
        "t",
        &format!("{}; {FIX}", pause("agent")),
        &["--validate", &format!("ls ~/*.up && {TEST}")],
    );
    let engine = world.start(&["run"]);
    world.await_pause("agent");
    world.crash(&["nightsmith", "services", "at-agent"]);
    drop(engine);
    assert_eq!(running(), "1");
    world.resume("agent");
    world.run(&["run", "--until-idle"]).succeeds();
    assert_eq!(running(), "0");
}

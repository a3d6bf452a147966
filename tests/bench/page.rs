//! This benchmark times how long the server takes to render each view of the web page, with 100,000
//! tasks.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Instant;

use crate::support::{Home, Server, median, millis};
use crate::{report, seed};

const ROUNDS: u32 = 21;

/// Requests each path repeatedly and prints its timings. In each round, a `#` in the path is
/// replaced with a different seq among the first 800,000.
fn time_paths(home: &Home, paths: &[&str]) {
    let (_server, link) = Server::start(home, "web");
    let (address, key) = link.split_once("/#key=").unwrap();
    for path in paths {
        let get = |round: u32| {
            let path = path.replace('#', &(800_000 - 37_501 * round).to_string());
            let request = format!(
                "GET /page/{path} HTTP/1.0\r\nHost: {address}\r\nAuthorization: Bearer {key}\r\n\r\n"
            );
            let (start, mut answer) = (Instant::now(), String::new());
            let mut stream = TcpStream::connect(address).unwrap();
            stream
                .write_all(request.as_bytes())
                .and_then(|()| stream.read_to_string(&mut answer))
                .unwrap();
            assert!(answer.starts_with("HTTP/1.0 200"), "{answer}");
            millis(start.elapsed())
        };
        let times: Vec<_> = (0..ROUNDS).map(get).collect();
        println!("| {path} | {:.0} | {:.0} |", median(&times), times[0]);
    }
}

pub fn views() {
    println!("\n| View | Median, ms | The first time |\n|---|---|---|");
    let home = Home::new();
    let task = format!("tasks/{}", seed::board(&home, 100_000)[777]);
    seed::long_diff(&home);
    time_paths(
        &home,
        &[
            "board",
            &task,
            &format!("tasks/long?tab=Diff&open={:.10}", blake3::hash(b"long.rs").to_hex()),
            "board?text=task+777",
            "board?at=#",
            "morning",
            "graphs",
            "new",
        ],
    );
    let peer: Vec<_> =
        (0..ROUNDS).map(|_| home.time("sqlite3", &["t.db", seed::BOARD_QUERY]).1).collect();
    println!(
        "| sqlite3's board | {:.0} | |\n| Where all ended in the last day: | | |",
        median(&peer)
    );
    let home = Home::new();
    report::seed(&home);
    time_paths(&home, &["morning", "costs", "board"]);
}

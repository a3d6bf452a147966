//! These benchmarks time whole Nightsmith processes, alternating with another program that does the
//! same work. `docs/performance.md` has the method and the results. `cargo bench -- WORD` runs the
//! benchmarks whose names contain the word.

mod board;
mod engine;
mod fleet;
mod graph;
mod guard;
mod page;
mod report;
mod rest;
mod seed;
mod store;
mod support;
mod tasks;

fn main() {
    let words: Vec<_> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    if let [word, count] = &*words
        && word == fleet::WRITER
    {
        return fleet::writer(count.parse().unwrap());
    }
    let parts: [(&str, fn()); _] = [
        ("tasks-rust", tasks::rust),
        ("tasks-node", tasks::node),
        ("tasks-large", tasks::large_repository),
        ("verbs", store::verbs),
        ("race", store::race),
        ("start", engine::start),
        ("drain", engine::drain),
        ("graph", graph::steps),
        ("rest", rest::submit),
        ("report", report::verbs),
        ("board", board::terminal),
        ("page", page::views),
        ("guard", guard::stop),
        ("fleet-claims", fleet::claims),
        ("fleet-http", fleet::rest),
        ("fleet-catch-up", fleet::catch_up),
    ];
    for (name, run) in parts {
        if words.is_empty() || words.iter().any(|word| name.contains(word)) {
            run();
        }
    }
}

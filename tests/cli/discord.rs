//! These tests cover tasks that come from Discord, using a fake of its API and its gateway.

use std::net::{TcpListener, TcpStream};

use serde_json::{Value, json};
use tungstenite::protocol::CloseFrame;
use tungstenite::{Message, WebSocket};

use crate::support::fake::{Fake, SECRET, reply};
use crate::support::{World, assert_contains, assert_has, wait_for};

const GUILD: &str = "111111111111111111";

/// A `Discord` is a fake of Discord's REST API and WebSocket gateway.
struct Discord {
    api: Fake,
    gateway: TcpListener,
}

/// A `Connection` is the gateway's end of one WebSocket to the bot.
struct Connection(WebSocket<TcpStream>);

impl Discord {
    /// Starts the fake, and configures the world's bot to use it with the further YAML `keys`.
    fn serve(world: &World, keys: &str) -> Self {
        let gateway = TcpListener::bind("127.0.0.1:0").unwrap();
        gateway.set_nonblocking(true).unwrap();
        let url = format!("ws://{}", gateway.local_addr().unwrap());
        let api = Fake::serve(move |it| match &*it.route() {
            _ if !it.header("user-agent").starts_with("DiscordBot (") => reply(403, json!({})),
            _ if it.header("authorization") != format!("Bot {SECRET}") => reply(401, json!({})),
            ["GET", "gateway", "bot"] => {
                reply(200, json!({ "url": url, "session_start_limit": { "remaining": 999 } }))
            }
            _ if it.field("/content").chars().count() > 2000 || it.field("/nonce").len() > 25 => {
                reply(400, json!({}))
            }
            _ => reply(200, json!({ "id": "9" })),
        });
        world.configure_task_source(
            "discord_bot",
            &format!("botToken: {SECRET}, apiUrl: {}, {keys}", api.url),
            "",
        );
        Self { api, gateway }
    }

    /// Waits for the bot to connect, and returns the connection and the bot's first message.
    fn accept(&self, heartbeat_ms: u64) -> (Connection, Value) {
        let mut stream = None;
        wait_for("the bot", || {
            stream = self.gateway.accept().ok();
            stream.is_some()
        });
        let stream = stream.unwrap().0;
        stream.set_nonblocking(false).unwrap();
        let mut connection = Connection(tungstenite::accept(stream).unwrap());
        connection.send(&json!({ "op": 10, "d": { "heartbeat_interval": heartbeat_ms } }));
        let first = connection.read();
        (connection, first)
    }

    /// Waits for the bot to connect and identify itself, and starts a new session.
    fn ready(&self, heartbeat_ms: u64) -> Connection {
        let (mut connection, identify) = self.accept(heartbeat_ms);
        assert_has(&identify, &json!({ "op": 2, "d": { "token": SECRET } }));
        assert_eq!(
            identify["d"]["intents"].as_u64().unwrap() & (1 << 9 | 1 << 15),
            1 << 9 | 1 << 15
        );
        let url = format!("ws://{}", self.gateway.local_addr().unwrap());
        connection.dispatch(
            1,
            "READY",
            &json!({ "session_id": "s1", "resume_gateway_url": url, "user": { "id": "7" } }),
        );
        connection
    }
}

impl Connection {
    fn send(&mut self, frame: &Value) {
        self.0.send(Message::text(frame.to_string())).unwrap();
    }

    fn read(&mut self) -> Value {
        serde_json::from_str(self.0.read().unwrap().to_text().unwrap()).unwrap()
    }

    fn dispatch(&mut self, seq: u64, name: &str, data: &Value) {
        self.send(&json!({ "op": 0, "s": seq, "t": name, "d": data }));
    }

    /// Sends the bot a user's chat message. The author is a bot if `text` contains "as a bot".
    fn say(&mut self, seq: u64, guild: Option<&str>, channel: &str, text: &str) {
        let author = json!({ "username": "ada", "bot": text.contains("as a bot") });
        let message = json!({ "id": seq.to_string(), "guild_id": guild, "channel_id": channel, "author": author, "content": text });
        self.dispatch(seq, "MESSAGE_CREATE", &message);
    }

    fn close(&mut self, code: u16) {
        self.0.close(Some(CloseFrame { code: code.into(), reason: "".into() })).unwrap();
    }
}

#[test]
fn a_mention_in_an_allowed_channel_runs_as_one_task() {
    let world = World::new();
    let discord =
        Discord::serve(&world, &format!("allowedGuildIds: [{GUILD}], channelId: 5, project: api"));
    let engines = [(); 2].map(|()| world.start(&["run"]));
    let mut gateway = discord.ready(600_000);
    gateway.dispatch(
        2,
        "GUILD_CREATE",
        &json!({ "roles": [{ "id": "8", "tags": { "bot_id": "7" } }] }),
    );
    gateway.say(3, Some("222"), "5", "<@7> fix it for another guild");
    gateway.say(4, Some(GUILD), "6", "<@7> fix it for another channel");
    gateway.say(5, None, "5", "<@7> fix it in private");
    gateway.say(6, Some(GUILD), "5", "<@7> fix it as a bot");
    gateway.say(7, Some(GUILD), "5", "somebody should fix it");
    for _ in 0..2 {
        gateway.say(
            8,
            Some(GUILD),
            "5",
            "<@&8> ```yaml\nprompt: Fix it for @everyone\npriority: High\n```",
        );
    }

    let replies = discord.api.await_accepted("/channels/5/messages", 2);
    let [task] = &*world.listed_ids(&[]) else { panic!() };
    assert_has(
        &world.show(task),
        &json!({ "source": "discord_bot", "priority": "high", "project": "api" }),
    );
    assert_contains(replies[0].field("/content"), "Queued: Fix it for @everyone");
    assert_contains(replies[1].field("/content"), "Done, proven");
    let quiet = json!({ "allowed_mentions": { "parse": [] }, "message_reference": { "message_id": "8" }, "enforce_nonce": true });
    for reply in &replies {
        assert_has(&reply.body, &quiet);
    }
    assert!(discord.gateway.accept().is_err(), "both engines connected");
    world.assert_no_secret_leak(&(engines[0].stderr() + &engines[1].stderr()));
}

#[test]
fn the_bot_handles_each_kind_of_gateway_disconnection() {
    let world = World::new();
    let discord = Discord::serve(&world, "allowedChannelIds: 5");
    discord.api.go_down(502);
    let _engine = world.start(&["run"]);
    world.await_connection_error("discord_bot", "answered 502");
    discord.api.clear_fault();

    let mut gateway = discord.ready(600_000);
    gateway.send(&json!({ "op": 1 }));
    while gateway.read() != json!({ "op": 1, "d": 1 }) {}
    assert_eq!(world.connection_error("discord_bot"), None);
    drop(gateway);

    // This connection leaves the bot's heartbeats unanswered, so the bot must reconnect.
    let (_silent, resume) = discord.accept(50);
    assert_eq!(resume, json!({ "op": 6, "d": { "token": SECRET, "session_id": "s1", "seq": 1 } }));
    let (mut gateway, resume) = discord.accept(600_000);
    assert_eq!(resume["op"], 6);
    gateway.say(2, None, "5", "@tasksmith fix what was missed in api");
    discord.api.await_accepted("/messages", 1);
    gateway.send(&json!({ "op": 9, "d": false }));

    discord.ready(600_000).close(4014);
    world.await_connection_error("discord_bot", "Message Content intent");
}

#[test]
fn the_bot_is_off_until_an_allow_list_is_set() {
    let world = World::new();
    let discord = Discord::serve(&world, "allowedGuildIds: []");
    world.run(&["run", "--until-idle"]).succeeds().stderr_has("set `allowedGuildIds`");
    assert_contains(&world.connection_error("discord_bot").unwrap(), "the bot is off");
    assert!(discord.api.requests().is_empty());

    let engine = world.start(&["run"]);
    engine.await_output("the bot is off");
    let opened = Discord::serve(&world, "allowedChannelIds: 5");
    opened.ready(600_000).say(2, None, "5", "@nightsmith fix it in api");
    opened.api.await_accepted("/messages", 1);
}

#[test]
fn a_reply_to_the_bots_question_answers_it() {
    let world = World::new();
    let discord = Discord::serve(&world, "channelId: 5, project: api");
    world.let_the_configured_agent_ask();
    let _engine = world.start(&["run"]);
    let mut gateway = discord.ready(600_000);
    gateway.say(20, Some(GUILD), "5", "<@7> fix it");
    assert_contains(
        discord.api.await_accepted("/messages", 2)[1].field("/content"),
        "How many tries?",
    );
    gateway.say(21, Some(GUILD), "5", "10");
    for (seq, channel, content) in [(22, "6", "10"), (23, "5", "3")] {
        let reply = json!({
            "id": seq.to_string(), "guild_id": GUILD, "channel_id": channel, "author": { "username": "ada" }, "content": content,
            "message_reference": { "message_id": "9" }, "referenced_message": { "message_reference": { "message_id": "20" } },
        });
        gateway.dispatch(seq, "MESSAGE_CREATE", &reply);
    }
    let replies = discord.api.await_accepted("/messages", 4);
    assert_contains(replies[2].field("/content"), "answer: 3");
    assert_contains(replies[3].field("/content"), "Done, proven");
}

//! Nightsmith's entries in Claude Code's JSON files. All else in them stays as it was typed.

use jsonc_parser::cst::{CstArray, CstInputValue, CstNode, CstObject, CstObjectProp, CstRootNode};
use jsonc_parser::{ParseOptions, json};
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::domain::error::{Error, Result};

pub const SERVER: &str = "nightsmith";
const SERVERS: &str = "mcpServers";
const HOOKS: &str = "hooks";
const STOP: &str = "Stop";

/// A validation may take long.
const GUARD_SECONDS: u32 = 3600;

/// JavaScript writes half a surrogate pair where it has cut a string, which the editor refuses.
/// So the start of each such escape is hidden from it.
const SURROGATE: (&str, &str) = ("\\ud", "\\/\u{10fffd}");

pub struct Document {
    root: CstRootNode,
    top: CstObject,
}

impl Document {
    pub fn parse(text: &str) -> Result<Self> {
        let fault = |cause: String| Error::invalid(format!("it is not JSON: {cause}"));
        // The editor would take comments too, which Claude Code does not.
        let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
        values.try_for_each(|value| value.map(drop)).map_err(|cause| fault(cause.to_string()))?;
        let root =
            CstRootNode::parse(&text.replace(SURROGATE.0, SURROGATE.1), &ParseOptions::default())
                .map_err(|cause| fault(cause.to_string()))?;
        let top = root
            .object_value_or_create()
            .ok_or_else(|| Error::invalid("it is not a JSON object"))?;
        Ok(Self { root, top })
    }

    pub fn text(&self) -> String {
        self.root.to_string().replace(SURROGATE.1, SURROGATE.0)
    }

    pub fn server(&self) -> Option<Value> {
        self.top.object_value(SERVERS)?.get(SERVER)?.to_serde_value()
    }

    /// Its other keys, such as `env`, are the user's.
    pub fn set_server(&self, command: &str, args: &[String]) -> Result<()> {
        let servers = self.top.object_value_or_create(SERVERS).ok_or_else(|| misshapen(SERVERS))?;
        let server = servers.object_value_or_set(SERVER);
        let keys: [(_, CstInputValue); 3] =
            [("type", "stdio".into()), ("command", command.into()), ("args", args.to_vec().into())];
        for (key, value) in keys {
            match server.get(key) {
                Some(old) => old.set_value(value),
                None => drop(server.append(key, value)),
            }
        }
        Ok(())
    }

    pub fn remove_server(&self) {
        if let Some(server) = self.top.object_value(SERVERS).and_then(|servers| servers.get(SERVER))
        {
            server.remove();
        }
    }

    pub fn add_guard(&self, command: &str) -> Result<()> {
        if self.guards().iter().any(|(.., old)| old == command) {
            return Ok(());
        }
        self.remove_guard();
        let hooks = self.top.object_value_or_create(HOOKS).ok_or_else(|| misshapen(HOOKS))?;
        let groups = hooks.array_value_or_create(STOP).ok_or_else(|| misshapen(STOP))?;
        groups.append(json!({ "hooks": [{ "type": "command", "command": command, "timeout": GUARD_SECONDS }] }));
        Ok(())
    }

    /// With whatever that leaves empty.
    pub fn remove_guard(&self) {
        for (group, hook, _) in self.guards() {
            hook.remove();
            if group.array_value(HOOKS).is_some_and(|hooks| hooks.elements().is_empty()) {
                group.remove();
            }
            let Some(hooks) = self.top.object_value(HOOKS) else { continue };
            if hooks.array_value(STOP).is_some_and(|groups| groups.elements().is_empty()) {
                hooks.get(STOP).into_iter().for_each(CstObjectProp::remove);
            }
            if hooks.properties().is_empty() {
                self.top.get(HOOKS).into_iter().for_each(CstObjectProp::remove);
            }
        }
    }

    /// Each Stop hook that is the guard, with its group and its command.
    fn guards(&self) -> Vec<(CstObject, CstNode, String)> {
        let groups = self.top.object_value(HOOKS).and_then(|hooks| hooks.array_value(STOP));
        let mut guards = Vec::new();
        for group in groups.iter().flat_map(CstArray::elements).filter_map(|it| it.as_object()) {
            for hook in group.array_value(HOOKS).iter().flat_map(CstArray::elements) {
                let keys = hook.to_serde_value().unwrap_or_default();
                let command = keys["command"].as_str().filter(|command| is_guard(command));
                guards.extend(command.map(|command| (group.clone(), hook, command.into())));
            }
        }
        guards
    }
}

fn is_guard(command: &str) -> bool {
    matches!(&*shlex::split(command).unwrap_or_default(), [program, verb, ..] if program.ends_with(SERVER) && verb == "guard")
}

fn misshapen(key: &str) -> Error {
    Error::invalid(format!("`{key}` has a value that Claude Code would not read"))
}

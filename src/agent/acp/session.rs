//! This module holds the conversation with an agent during one call: it opens a session, sends the
//! prompt, and answers the agent's requests until the turn ends.

use std::collections::{BTreeSet, HashMap};
use std::mem;

use agent_client_protocol_schema::ProtocolVersion;
use agent_client_protocol_schema::v1 as acp;
use agent_client_protocol_schema::v1::{
    AGENT_METHOD_NAMES as AGENT, CLIENT_METHOD_NAMES as CLIENT, ContentBlock, PermissionOptionKind,
    RequestId, RequestPermissionOutcome, SessionUpdate, StopReason, ToolCallId,
    ToolCallUpdateFields,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::rpc::{self, Incoming};
use super::{AcpAgent, Call, outcome, permissions};
use crate::agent::{AgentEvent, CallReport, Parser, text};
use crate::domain::limits;
use crate::domain::money::MicroUsd;
use crate::domain::run::{Output, StepProgress};
use crate::domain::text::headline;

// Each request has a fixed id, so that a response can be understood without the request.
const INITIALIZE: i64 = 1;
const NEW_SESSION: i64 = 2;
const LOAD_SESSION: i64 = 3;
const SET_MODEL: i64 = 4;
/// The id of the first prompt. Any later prompt has the next one.
const PROMPT: i64 = 5;

/// The method of a line that stands for a whole message in a transcript, in place of its fragments.
const WHOLE_MESSAGE: &str = "_nightsmith/message";
/// How often in one call an agent is told to go on after it stopped at a refusal.
const CONTINUATIONS: i64 = 10;
const CONTINUATION: &str = "That tool call was refused, because this task does not allow it. Nobody \
    has canceled the task. Go on without that call, and end as you were asked to.";

/// An `End` says why the conversation is over.
pub enum End {
    Turn(StopReason),
    /// The agent asked the user something. This holds the report of a call that ends with a question.
    Question(Value),
    /// The agent speaks another version of the protocol, or its answers are not the protocol's.
    Incompatible(String),
    ConversationGone,
    UnknownModel(String),
    Error(acp::Error),
}

/// A `Session` is the state of one call, as far as the agent's output has been read.
pub struct Session {
    pub agent: &'static AcpAgent,
    /// The call, or `None` if only its transcript is read.
    call: Option<Call>,
    pub is_initialized: bool,
    /// True if the agent can resume a session in a later process.
    pub can_resume: bool,
    pub id: Option<String>,
    pub model: Option<String>,
    /// The number of prompts that have been sent.
    pub prompts: i64,
    /// The fragments of the message that the agent is sending.
    fragments: String,
    /// The agent's latest whole message.
    pub answer: String,
    /// The latest report in any of the agent's messages.
    pub report: Option<Value>,
    /// The tool calls that have not ended, and whether each has been shown.
    tool_calls: HashMap<ToolCallId, (ToolCallUpdateFields, bool)>,
    pub denied_tools: BTreeSet<String>,
    /// True once the agent has sent a message or called a tool.
    has_acted: bool,
    /// True if the agent has done nothing since it was refused a tool.
    is_after_refusal: bool,
    /// What the agent says that the whole conversation has cost.
    pub total_cost: Option<MicroUsd>,
    pub end: Option<End>,
    /// True if the turn had not ended when the running agent was last given its replies.
    pub was_working: bool,
    events: Vec<AgentEvent>,
    replies: Vec<String>,
    whole_message: Option<String>,
}

/// Returns the request with which every call begins.
pub fn initialize() -> String {
    let forms = acp::ElicitationCapabilities::new().form(acp::ElicitationFormCapabilities::new());
    let request = acp::InitializeRequest::new(ProtocolVersion::V1)
        .client_capabilities(acp::ClientCapabilities::new().elicitation(forms))
        .client_info(acp::Implementation::new("nightsmith", env!("CARGO_PKG_VERSION")));
    rpc::request(INITIALIZE, AGENT.initialize, request)
}

impl Session {
    pub(super) fn new(agent: &'static AcpAgent, call: Option<Call>) -> Self {
        Self {
            agent,
            call,
            is_initialized: false,
            can_resume: false,
            id: None,
            model: None,
            prompts: 0,
            fragments: String::new(),
            answer: String::new(),
            report: None,
            tool_calls: HashMap::new(),
            denied_tools: BTreeSet::new(),
            has_acted: false,
            is_after_refusal: false,
            total_cost: None,
            end: None,
            was_working: false,
            events: Vec::new(),
            replies: Vec::new(),
            whole_message: None,
        }
    }

    fn handle_response(&mut self, id: i64, result: Result<Value, acp::Error>) {
        self.end_message();
        let handled = match (id, result) {
            (_, Err(error)) if error.code == acp::ErrorCode::AuthRequired => Err(End::Error(error)),
            (LOAD_SESSION, Err(_)) => Err(End::ConversationGone),
            // An agent may load a session and only then find that it cannot continue it.
            (PROMPT, Err(error)) if self.is_unused_resume() && outcome::is_unexplained(&error) => {
                Err(End::ConversationGone)
            }
            (SET_MODEL, Err(error)) => Err(End::UnknownModel(error.message)),
            (_, Err(error)) => Err(End::Error(error)),
            (INITIALIZE, Ok(result)) => read(result).and_then(|it| self.open_session(&it)),
            (NEW_SESSION, Ok(result)) => read(result).and_then(|it: acp::NewSessionResponse| {
                self.id = Some(it.session_id.to_string());
                self.choose_model(it.config_options)
            }),
            (LOAD_SESSION, Ok(result)) => {
                self.id = self.call.as_ref().and_then(|call| call.resume.clone());
                let loaded = acp::LoadSessionResponse::deserialize(result).unwrap_or_default();
                self.choose_model(loaded.config_options)
            }
            (SET_MODEL, Ok(_)) => {
                self.send_prompt();
                Ok(())
            }
            (PROMPT.., Ok(result)) => read(result).and_then(|it| self.end_turn(&it)),
            (_, Ok(_)) => Ok(()),
        };
        self.end = self.end.take().or(handled.err());
    }

    /// Returns true if the call resumes a session, and the agent has done nothing in it yet.
    fn is_unused_resume(&self) -> bool {
        !self.has_acted && self.call.as_ref().is_some_and(|call| call.resume.is_some())
    }

    fn open_session(&mut self, agent: &acp::InitializeResponse) -> Result<(), End> {
        if agent.protocol_version != ProtocolVersion::V1 {
            let version = json!(agent.protocol_version);
            return Err(End::Incompatible(format!("it speaks version {version}, and not 1")));
        }
        let has_resume = agent.agent_capabilities.session_capabilities.resume.is_some();
        self.is_initialized = true;
        self.can_resume = has_resume || agent.agent_capabilities.load_session;
        let Some(call) = &self.call else { return Ok(()) };
        let folder = &call.permissions.folder;
        self.replies.push(match call.resume.clone() {
            None => {
                rpc::request(NEW_SESSION, AGENT.session_new, acp::NewSessionRequest::new(folder))
            }
            // `session/resume` is preferred, because it does not send the whole conversation again.
            Some(id) if has_resume => {
                let request = acp::ResumeSessionRequest::new(id, folder);
                rpc::request(LOAD_SESSION, AGENT.session_resume, request)
            }
            Some(id) => {
                let request = acp::LoadSessionRequest::new(id, folder);
                rpc::request(LOAD_SESSION, AGENT.session_load, request)
            }
        });
        Ok(())
    }

    /// Asks for the call's model if it has one, and otherwise sends the prompt.
    fn choose_model(&mut self, options: Option<Vec<acp::SessionConfigOption>>) -> Result<(), End> {
        if self.id.as_ref().is_some_and(|id| id.len() > limits::NAME_BYTES) {
            self.id = None;
            return Err(End::Incompatible("the id of its session is too long".into()));
        }
        let is_model = |it: &acp::SessionConfigOption| {
            it.category == Some(acp::SessionConfigOptionCategory::Model)
        };
        let option = options.into_iter().flatten().find(is_model);
        match (self.call.as_ref().and_then(|call| call.model.clone()), option) {
            (Some(_), None) => return Err(End::UnknownModel("it offers no choice".into())),
            (Some(model), Some(option)) => {
                let (session, value) = (self.id.clone().unwrap_or_default(), model.as_str());
                let request = acp::SetSessionConfigOptionRequest::new(session, option.id, value);
                self.replies.push(rpc::request(
                    SET_MODEL,
                    AGENT.session_set_config_option,
                    request,
                ));
            }
            (None, option) => {
                if let Some(acp::SessionConfigKind::Select(select)) = option.map(|it| it.kind) {
                    self.model = Some(headline(&select.current_value.0, limits::TOOL_NAME_CHARS));
                }
                self.send_prompt();
            }
        }
        Ok(())
    }

    fn send_prompt(&mut self) {
        if let Some((call, session)) = self.call.as_ref().zip(self.id.clone()) {
            let words = if self.prompts == 0 { &call.prompt } else { CONTINUATION };
            let request = acp::PromptRequest::new(session, vec![words.into()]);
            self.replies.push(rpc::request(PROMPT + self.prompts, AGENT.session_prompt, request));
        }
        self.prompts += 1;
    }

    fn end_turn(&mut self, response: &acp::PromptResponse) -> Result<(), End> {
        // Some agents take a refused tool for a wish to stop, as it would be in an editor.
        if mem::take(&mut self.is_after_refusal) && self.prompts <= CONTINUATIONS {
            self.send_prompt();
            return Ok(());
        }
        Err(End::Turn(response.stop_reason))
    }

    fn handle_update(&mut self, update: SessionUpdate) {
        match update {
            SessionUpdate::AgentMessageChunk(chunk) => {
                if let ContentBlock::Text(content) = chunk.content {
                    self.add_fragment(&content.text);
                }
            }
            SessionUpdate::ToolCall(call) => self.update_tool_call(call.into()),
            SessionUpdate::ToolCallUpdate(update) => self.update_tool_call(update),
            SessionUpdate::UsageUpdate(usage) => {
                // An agent that has no price for its model says that it cost nothing.
                let cost = usage.cost.filter(|it| it.currency == "USD" && it.amount > 0.0);
                let cost = cost.and_then(|it| MicroUsd::from_usd(it.amount));
                self.total_cost = cost.or(self.total_cost);
            }
            _ => {}
        }
    }

    fn add_fragment(&mut self, fragment: &str) {
        match fragment.split_once(": ").filter(|_| self.agent.speaks_notices) {
            Some(("Info", _)) if self.fragments.is_empty() => {}
            Some(("Error", error)) if self.fragments.is_empty() => {
                self.end = Some(End::Error(acp::Error::new(0, error)));
            }
            _ if self.fragments.len() < limits::OUTPUT_LINE_BYTES => self.fragments += fragment,
            _ => {}
        }
    }

    pub fn end_message(&mut self) {
        let message = mem::take(&mut self.fragments);
        if !message.trim().is_empty() {
            (self.answer, self.is_after_refusal) = (message.trim().into(), false);
            self.report = outcome::trailing_report(&message).or(self.report.take());
            self.events.push(AgentEvent::Message(self.answer.clone()));
            self.whole_message = Some(rpc::notification(WHOLE_MESSAGE, &self.answer));
        }
    }

    /// Adds what is new about a tool call, and shows the call once its subject is known.
    fn update_tool_call(&mut self, update: acp::ToolCallUpdate) {
        use acp::ToolCallStatus::{Completed, Failed, Pending};
        self.end_message();
        let (id, new) = (update.tool_call_id, update.fields);
        let (old, was_shown) = self.tool_calls.remove(&id).unwrap_or_default();
        let call = ToolCallUpdateFields::new()
            .kind(new.kind.or(old.kind))
            .name(new.name.or(old.name))
            .title(new.title.or(old.title))
            .locations(new.locations.filter(|it| !it.is_empty()).or(old.locations))
            .raw_input(new.raw_input.or(old.raw_input));
        let command = permissions::command_of(&call);
        let is_shown = command.is_some() || new.status.is_some_and(|status| status != Pending);
        if is_shown && !was_shown {
            let subject = command.or(call.title.as_deref()).unwrap_or_default().into();
            self.events.push(AgentEvent::ToolCall { tool: tool_name(&call), subject });
        }
        self.is_after_refusal &= new.status != Some(Completed);
        if !matches!(new.status, Some(Completed | Failed)) {
            self.tool_calls.insert(id, (call, was_shown || is_shown));
        }
    }

    fn handle_request(&mut self, id: &RequestId, method: &str, params: Value) {
        self.end_message();
        let reply = if method == CLIENT.session_request_permission {
            let outcome = acp::RequestPermissionRequest::deserialize(params)
                .map_or(RequestPermissionOutcome::Cancelled, |it| self.decide_permission(it));
            rpc::response(id, acp::RequestPermissionResponse::new(outcome))
        } else if method == CLIENT.elicitation_create {
            let fields = params["requestedSchema"]["properties"].as_object();
            let field = fields.and_then(|it| it.values().next()).unwrap_or(&Value::Null);
            let titles = field["oneOf"].as_array().into_iter().flatten().map(|it| &it["title"]);
            let choices = field["enum"].as_array().into_iter().flatten().chain(titles);
            self.ask(text(&params["message"]), choices.collect());
            rpc::response(id, acp::CreateElicitationResponse::new(acp::ElicitationAction::Cancel))
        } else {
            rpc::error_response(id, &acp::Error::method_not_found())
        };
        self.replies.push(reply);
    }

    fn decide_permission(
        &mut self,
        request: acp::RequestPermissionRequest,
    ) -> RequestPermissionOutcome {
        let id = request.tool_call.tool_call_id.clone();
        self.update_tool_call(request.tool_call);
        let call = self.tool_calls.get(&id).map(|it| it.0.clone()).unwrap_or_default();
        // Qwen Code asks its questions as a tool call that needs permission.
        let asked = call.raw_input.as_ref().map_or(&Value::Null, |it| &it["questions"][0]);
        if let Some(question) = asked["question"].as_str() {
            let options = asked["options"].as_array().into_iter().flatten();
            self.ask(question, options.map(|it| &it["label"]).collect());
        }
        let Some(Call { permissions, .. }) = self.call.as_ref().filter(|_| self.end.is_none())
        else {
            return RequestPermissionOutcome::Cancelled;
        };
        let is_allowed = permissions.allow(&call);
        // A choice for always would be saved in the user's or the project's settings.
        let wanted = if is_allowed {
            PermissionOptionKind::AllowOnce
        } else {
            self.is_after_refusal = true;
            self.events.push(AgentEvent::ToolDenied { tool: tool_name(&call) });
            if self.denied_tools.len() < limits::DENIED_TOOLS {
                self.denied_tools.insert(tool_name(&call));
            }
            PermissionOptionKind::RejectOnce
        };
        let option = request.options.into_iter().find(|option| option.kind == wanted);
        option.map_or(RequestPermissionOutcome::Cancelled, |it| {
            RequestPermissionOutcome::Selected(acp::SelectedPermissionOutcome::new(it.option_id))
        })
    }

    /// Ends the call with a question for the user. A reviewer or a planner must go on without an answer.
    fn ask(&mut self, question: &str, choices: Vec<&Value>) {
        let may_ask = self.call.as_ref().is_some_and(|call| !call.permissions.only_reads);
        if may_ask && self.end.is_none() {
            self.replies.extend(self.cancel_line());
            let choices: Value = choices.into_iter().cloned().collect();
            let report = json!({ "outcome": "question", "question": question, "choices": choices });
            self.end = Some(End::Question(report));
        }
    }
}

impl Parser for Session {
    fn parse(&mut self, line: &str) -> Vec<AgentEvent> {
        match rpc::parse(line) {
            Some(Incoming::Response { id, result }) => self.handle_response(id, result),
            Some(Incoming::Request { id, method, params }) => {
                self.handle_request(&id, &method, params);
            }
            // Before the prompt, an agent that loads a session repeats what was said in it.
            Some(Incoming::Notification { method, params }) if self.prompts > 0 => {
                if method == WHOLE_MESSAGE {
                    self.events.push(AgentEvent::Message(text(&params).into()));
                } else if method == CLIENT.session_update
                    && let Ok(it) = acp::SessionNotification::deserialize(params)
                {
                    self.handle_update(it.update);
                }
            }
            Some(Incoming::Notification { .. }) | None => {}
        }
        self.has_acted |= !self.events.is_empty();
        mem::take(&mut self.events)
    }

    fn report(self: Box<Self>, output: &Output<String>) -> CallReport {
        outcome::report(*self, output)
    }

    fn progress(&self) -> StepProgress {
        if self.end.is_some() { StepProgress::Answered } else { StepProgress::Working }
    }

    /// An agent whose total is below the earlier one has started to count again.
    fn cost(&mut self) -> Option<MicroUsd> {
        let (total, earlier) = (self.total_cost?, self.call.as_ref()?.earlier_cost);
        Some(if total >= earlier { total - earlier } else { total })
    }

    fn replies(&mut self) -> Vec<String> {
        self.was_working = self.end.is_none();
        mem::take(&mut self.replies)
    }

    fn cancel_line(&self) -> Option<String> {
        let session = self.id.clone().filter(|_| self.prompts > 0 && self.end.is_none())?;
        Some(rpc::notification(AGENT.session_cancel, acp::CancelNotification::new(session)))
    }

    fn whole_message(&mut self) -> Option<String> {
        self.whole_message.take()
    }
}

fn tool_name(call: &ToolCallUpdateFields) -> String {
    headline(permissions::tool_names(call).first().unwrap_or(&"tool"), limits::TOOL_NAME_CHARS)
}

fn read<T: for<'a> Deserialize<'a>>(result: Value) -> Result<T, End> {
    T::deserialize(result)
        .map_err(|cause| End::Incompatible(format!("it sent an invalid response ({cause})")))
}

//! Which tools an MCP server offers. Each definition costs its client tokens in every conversation.

use schemars::JsonSchema;
use strum::{Display, EnumString, VariantNames};

#[derive(Clone, Copy, Debug, Default, PartialEq, JsonSchema, Display, EnumString, VariantNames)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ToolSet {
    #[default]
    Core,
    Tasksmith,
    Tasks,
    ReadOnly,
    All,
}

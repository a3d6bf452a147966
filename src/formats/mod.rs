//! Parsers for what people write. Bytes in, values or a located error out.

pub mod config_file;
mod document;
pub mod dotenv;
pub mod params;
pub mod task_file;

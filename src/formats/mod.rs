//! Parsers for what people write. Bytes in, values or a located error out.

pub mod config_file;
pub mod document;
pub mod dotenv;
pub mod items;
pub mod params;
pub mod task_file;

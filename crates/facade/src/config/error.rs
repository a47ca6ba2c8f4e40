//! What makes a file unusable.

use std::fmt;

pub(super) type Result<T, E = ConfigError> = std::result::Result<T, E>;

/// A file or a value makes no sense. It names the line, the entry, the key and the cause; the caller knows
/// the file.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{}{cause}", line.map(|line| format!("line {line}: ")).unwrap_or_default())]
pub struct ConfigError {
    line: Option<usize>,
    cause: String,
}

impl ConfigError {
    /// The line at fault, counted from 1, if there is one.
    pub fn line(&self) -> Option<usize> {
        self.line
    }

    pub(super) fn new(cause: impl fmt::Display) -> Self {
        Self { line: None, cause: cause.to_string() }
    }

    pub(super) fn at(line: usize, cause: impl fmt::Display) -> Self {
        Self { line: Some(line), ..Self::new(cause) }
    }
}

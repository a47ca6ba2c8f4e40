//! Durations as people write them, for flags and files alike.

use jiff::SpanRelativeTo;
use resource_types::Span;

/// Text that is not an exact duration.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} {cause}")]
pub struct ParseSpanError {
    text: String,
    pub(crate) cause: Cause,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Cause {
    #[error("is not a duration such as 250ms, 90m or 1d12h")]
    Malformed,
    #[error("has no fixed length; use weeks, days or less")]
    Variable,
    #[error("is negative")]
    Negative,
    #[error("is finer than a millisecond")]
    TooFine { whole_millis: Span },
}

/// Reads `250ms`, `90m`, `1h30m`, `2d`, `1w` or `PT90M`. A day is 24 hours.
///
/// # Errors
///
/// Refuses months and years, negative durations, and parts of a millisecond.
pub fn parse_span(text: &str) -> Result<Span, ParseSpanError> {
    let parse = |text: &str| {
        if text == "0" {
            return Ok(Span::ZERO);
        }
        let span: jiff::Span = text.parse().map_err(|_| Cause::Malformed)?;
        let exact = span.to_duration(SpanRelativeTo::days_are_24_hours());
        let exact = exact.map_err(|_| Cause::Variable)?;
        let millis = u64::try_from(exact.as_millis()).map_err(|_| Cause::Negative)?;
        match exact.subsec_nanos() % 1_000_000 {
            0 => Ok(Span::from_millis(millis)),
            _ => Err(Cause::TooFine { whole_millis: Span::from_millis(millis) }),
        }
    };
    parse(text.trim()).map_err(|cause| ParseSpanError { text: text.to_owned(), cause })
}

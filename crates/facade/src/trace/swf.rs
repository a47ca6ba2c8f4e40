//! The Standard Workload Format of the Parallel Workloads Archive.

use std::io::Read;

use resource_types::{Resource, Span, Time};

use super::lines::Lines;
use super::{ReadError, Trace};
use crate::node::NodeSpec;
use crate::request::{JobId, Request};
use crate::sim::Job;

const FIELDS: usize = 18;
const MILLICORES: u64 = 1000;

/// Keeps milliseconds and millicores far from overflow.
const LARGEST: i64 = 1 << 40;

/// Reads an SWF log, plain or gzipped. The machine is one node with `MaxProcs` CPUs.
///
/// # Errors
///
/// Reports the first line that is cut short or malformed, and a log with no records.
pub fn read_swf(input: impl Read) -> Result<Trace, ReadError> {
    let (mut lines, mut trace) = (Lines::new(input)?, Trace::default());
    while let Some((line, text)) = lines.next()? {
        let outcome = match text {
            [] => Ok(()),
            [b';', comment @ ..] => read_header(&String::from_utf8_lossy(comment), &mut trace),
            _ => read_record(text, line, &mut trace),
        };
        outcome.map_err(|cause| ReadError::Malformed { line, cause })?;
    }
    if trace.jobs.is_empty() && trace.skipped.is_empty() {
        return Err(ReadError::Empty);
    }
    if !trace.jobs.is_sorted_by_key(Job::submit) {
        trace.jobs.sort_by_key(Job::submit);
    }
    Ok(trace)
}

fn read_header(comment: &str, trace: &mut Trace) -> Result<(), String> {
    let Some((key, value)) = comment.split_once(':') else { return Ok(()) };
    let (key, value) = (key.trim(), value.split_whitespace().next().unwrap_or_default());
    let number = || {
        integer(value.as_bytes())
            .ok_or_else(|| format!("{key} is {value:?}, not a whole number in range"))
    };
    if key.eq_ignore_ascii_case("MaxProcs") {
        let machine = positive(number()?)
            .map(|cpus| NodeSpec::new("machine", Resource::new(0, cpus * MILLICORES)));
        trace.nodes = machine.into_iter().collect();
    } else if key.eq_ignore_ascii_case("UnixStartTime") {
        trace.unix_start = Some(number()?);
    }
    Ok(())
}

fn read_record(text: &[u8], line: u64, trace: &mut Trace) -> Result<(), String> {
    let (mut fields, mut count) = ([&[][..]; FIELDS], 0);
    for field in text.split(u8::is_ascii_whitespace).filter(|field| !field.is_empty()) {
        fields[count.min(FIELDS - 1)] = field;
        count += 1;
    }
    if count != FIELDS {
        return Err(format!("an SWF record has {FIELDS} fields, and this has {count}"));
    }
    let field = |number: usize| {
        let text = fields[number - 1];
        integer(text).ok_or_else(|| {
            format!(
                "field {number} is {:?}, not a whole number in range",
                String::from_utf8_lossy(text)
            )
        })
    };
    let seconds = |number| {
        Ok::<_, String>(
            u64::try_from(field(number)?).ok().map(|seconds| Span::from_millis(seconds * 1000)),
        )
    };
    let id = u64::try_from(field(1)?).map_err(|_| "the job number is negative")?;
    let (submit, wait, cpus) =
        (field(2)?, seconds(3)?, positive(field(8)?).or(positive(field(5)?)));
    let [run, limit] = [seconds(4)?, seconds(9)?].map(|span| span.filter(|span| !span.is_zero()));

    let reason = match (run, cpus) {
        _ if submit < 0 => "negative submit time",
        (None, _) => "no run time",
        (_, None) => "no size",
        (Some(run), Some(cpus)) => {
            let request = Request::new(JobId::new(id), Resource::new(0, cpus * MILLICORES))
                .with_limit(limit.unwrap_or(run));
            let job = Job::new(request, Time::from_millis(submit * 1000), run).with_line(line);
            trace.jobs.push(wait.into_iter().fold(job, Job::with_recorded_wait));
            return Ok(());
        }
    };
    *trace.skipped.entry(reason).or_default() += 1;
    Ok(())
}

fn positive(number: i64) -> Option<u64> {
    u64::try_from(number).ok().filter(|&number| number > 0)
}

fn integer(text: &[u8]) -> Option<i64> {
    str::from_utf8(text).ok()?.parse().ok().filter(|number| (-LARGEST..=LARGEST).contains(number))
}

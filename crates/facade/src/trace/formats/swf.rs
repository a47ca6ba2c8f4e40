//! The Standard Workload Format of the Parallel Workloads Archive.

use hashbrown::HashMap;
use resource_types::{Resource, Span, Time};

use super::swf_parts::Parts;
use crate::trace::error::{BAD_BYTES, BadRow, ReadError, encoding_hint, quote};
use crate::trace::log::Trace;
use crate::trace::logged_job::{JobOrSkip, Labels, LoggedJob};
use crate::trace::machine::{MILLICORES, Machine};
use crate::trace::text::decode;
use crate::trace::text::lines::{Lines, TextLine};
use crate::trace::text::number::{self, HORIZON};

const FIELDS: [&str; 18] = [
    "job number",
    "submit time",
    "wait time",
    "run time",
    "allocated processors",
    "CPU time",
    "used memory",
    "requested processors",
    "requested time",
    "requested memory",
    "status",
    "user",
    "group",
    "executable",
    "queue",
    "partition",
    "preceding job",
    "think time",
];

/// The positions of the fields that a replay needs.
const USED: [usize; 7] = [0, 1, 2, 3, 4, 7, 8];

/// Those of the user, the group and the partition.
const LABELS: [usize; 3] = [11, 12, 15];

/// The position of the status, and those statuses that mark a part of a job.
const STATUS: usize = 10;
const PARTIAL: [i64; 3] = [2000, 3000, 4000];

/// What the comments of a log say of its size.
#[derive(Default)]
struct Sizes {
    processors: Option<u64>,
    nodes: Option<u64>,
    records: Option<u64>,
}

/// Each field that is used, in thousandths, which are milliseconds and millicores. Negative means unknown.
type Record = [i64; FIELDS.len()];

/// Whether a line looks like a comment or a record, sound or not.
pub(crate) fn is_first_line(text: &str) -> bool {
    let text = text.trim().trim_start_matches('"');
    let words = text.split([' ', '\t', ',', ';', '|']).filter(|word| !word.is_empty());
    match text.strip_prefix(';') {
        // A table with semicolons may start with an empty cell.
        Some(comment) => {
            comment.trim_end_matches(';').split_once(':').is_some_and(|(key, _)| !key.contains(';'))
        }
        None => {
            words.filter(|word| number::is_decimal(word)).take(FIELDS.len()).count()
                > FIELDS.len() / 2
        }
    }
}

pub(crate) fn read(lines: &mut Lines<'_>, trace: &mut Trace) -> Result<(), ReadError> {
    trace.counts_processors = true;
    let (mut records, mut sizes, mut label_ids) = (0, Sizes::default(), HashMap::new());
    let (mut parts, mut is_wide) = (Parts::default(), false);
    while let Some(line) = lines.next()? {
        match line.bytes.trim_ascii_start() {
            [] => {}
            [b';' | b'#', comment @ ..]
            | [b'"', b';', comment @ ..]
            | [0xef, 0xbb, 0xbf, b';', comment @ ..] => {
                read_comment(&decode::text(comment), trace, &mut sizes)
                    .map_err(|cause| ReadError::Malformed { line: line.number, cause })?;
            }
            text if text.iter().all(|byte| b", \t|".contains(byte)) => {}
            text => {
                records += 1;
                let record = usual_record(text).map_or_else(
                    || {
                        let (record, has_more) = any_record(line, is_wide || records == 1)?;
                        if has_more {
                            is_wide |= records == 1;
                            trace.remarks.count("records whose fields after the 18th are ignored");
                        }
                        Ok(record)
                    },
                    Ok,
                );
                let job = record.and_then(|record| {
                    let known = label_ids.entry(LABELS.map(|position| record[position]));
                    let labels_id =
                        *known.or_insert_with_key(|&numbers| trace.labels.intern(labels(numbers)));
                    let job =
                        logged_job(&record, line.number)?.map(|job| LoggedJob { labels_id, ..job });
                    Ok((job, [record[0] / 1000, record[3], record[STATUS]]))
                });
                match trace.remarks.skip_or_fail(line.number, job)? {
                    Some((job, [number, run, status])) if PARTIAL.contains(&status) => {
                        parts.add_part(number, job, Span::from_millis(run.try_into().unwrap_or(0)));
                    }
                    Some((job, [number, ..])) => {
                        parts.add_whole(number);
                        trace.add(job)?;
                    }
                    None => {}
                }
            }
        }
    }
    parts.finish(trace)?;
    if let (None, Some(nodes)) = (sizes.processors, sizes.nodes) {
        trace.remarks.note(format_args!(
            "it has no MaxProcs, so its own machine is taken to be its {nodes} MaxNodes, of one processor each"
        ));
    }
    let cpus = sizes.processors.or(sizes.nodes);
    trace.machine = cpus.map(|cpus| Machine::pooled(Resource::new(0, cpus * MILLICORES)));
    if let Some(promised) = sizes.records.filter(|&promised| promised > records) {
        trace.remarks.note(format_args!(
            "it has {records} records and its header says {promised}, so it may be cut short"
        ));
    }
    Ok(())
}

fn read_comment(comment: &str, trace: &mut Trace, sizes: &mut Sizes) -> Result<(), String> {
    let Some((key, value)) = comment.split_once(':') else { return Ok(()) };
    let is_padding = |c: char| c.is_whitespace() || ",;|\"".contains(c);
    let key = key.trim_matches(is_padding);
    let value = value.trim_matches(is_padding).split_whitespace().next().unwrap_or_default();
    let whole = || {
        if value.is_empty() || value == "-1" {
            return Ok(None);
        }
        let thousandths = thousandths(value).ok().and_then(|number| u64::try_from(number).ok());
        match thousandths.filter(|number| number % 1000 == 0) {
            Some(thousandths) => Ok(Some(thousandths / 1000)),
            None => Err(format!(
                "{key} is {}, not a whole number in range{}",
                quote(value),
                encoding_hint(value)
            )),
        }
    };
    match &*key.to_ascii_lowercase() {
        "maxprocs" => sizes.processors = whole()?.filter(|&cpus| cpus > 0),
        "maxnodes" => sizes.nodes = whole().unwrap_or_default().filter(|&nodes| nodes > 0),
        "unixstarttime" => trace.unix_start = whole()?.map(u64::cast_signed),
        "maxrecords" => sizes.records = whole().unwrap_or_default(),
        _ => {}
    }
    Ok(())
}

/// Reads a record as the archive writes it: whole numbers in range wherever they matter, with spaces
/// between. Most of the time spent on a log is spent here.
fn usual_record(mut text: &[u8]) -> Option<Record> {
    const MOST: i64 = 9_999_999_999;

    let mut record = [0; FIELDS.len()];
    for (position, field) in record.iter_mut().enumerate() {
        let mut unit = 1000;
        if let [b'-', rest @ ..] = text {
            (unit, text) = (-1000, rest);
        }
        let [digit @ b'0'..=b'9', rest @ ..] = text else { return None };
        let mut value = i64::from(digit - b'0');
        text = rest;
        while let [digit @ b'0'..=b'9', rest @ ..] = text {
            (value, text) = (value * 10 + i64::from(digit - b'0'), rest);
            if value > MOST {
                return None;
            }
        }
        *field = value * unit;
        match text {
            [b' ' | b'\t', rest @ ..] => text = rest,
            [] => {}
            [b'.', fraction @ ..] if !is_read(position) => {
                text =
                    &fraction[fraction.iter().take_while(|byte| byte.is_ascii_digit()).count()..];
                text.first().is_none_or(u8::is_ascii_whitespace).then_some(())?;
            }
            _ => return None,
        }
        while let [b' ' | b'\t', rest @ ..] = text {
            text = rest;
        }
    }
    text.is_empty().then_some(record)
}

fn is_read(position: usize) -> bool {
    USED.contains(&position) || LABELS.contains(&position) || position == STATUS
}

/// Also reads decimals and other separators, and says what is wrong. Returns whether there are more fields.
/// A number there may come of a stray space or two joined lines, so it is refused unless `may_be_wide`.
fn any_record(line: TextLine<'_>, may_be_wide: bool) -> Result<(Record, bool), BadRow> {
    let text = decode::text(line.bytes);
    let by_spaces: Vec<_> = text.split_whitespace().collect();
    let by =
        |separator| text.trim().trim_end_matches(separator).split(separator).collect::<Vec<_>>();
    let mut splits = [by(';'), by('|'), by(','), by_spaces];
    let is_number =
        |text: &&str| number::is_decimal(&text.trim().trim_matches('"').replace(',', "."));
    // Further fields may hold lists, whose separators are not the record's.
    splits.sort_by_cached_key(|fields| {
        let is_sound =
            fields.get(..FIELDS.len()).is_some_and(|fields| fields.iter().all(is_number));
        (!is_sound, fields.len().abs_diff(FIELDS.len()))
    });
    let (found, expected) = (splits[0].len(), FIELDS.len());
    if found < expected || (!may_be_wide && splits[0].get(expected).is_some_and(is_number)) {
        let hint = if found < expected { line.cut_short_hint() } else { "" };
        let cause = format!(
            "an SWF record has {expected} fields, and this has {found}{hint}{}",
            encoding_hint(&text)
        );
        return Err(BadRow::new("wrong number of fields", "", cause));
    }
    let mut record = [0; FIELDS.len()];
    for (position, text) in splits[0][..expected].iter().enumerate() {
        let text = text.trim().trim_matches('"');
        if !is_read(position) && text.contains(BAD_BYTES) {
            continue;
        }
        if USED.contains(&position) || !number::is_decimal(&text.replace(',', ".")) {
            record[position] = thousandths(text).map_err(|complaint| {
                error(position, &format!("{} {complaint}{}", quote(text), encoding_hint(text)))
            })?;
        } else if is_read(position) {
            record[position] = thousandths(text).unwrap_or(-1);
        }
    }
    Ok((record, found > expected))
}

fn thousandths(text: &str) -> Result<i64, String> {
    let (sign, size) = text.strip_prefix('-').map_or((1, text), |size| (-1, size));
    let size = number::normalize(size, false)?;
    if !number::is_decimal(&size) {
        return Err("is not a number".to_owned());
    }
    let size = number::span(&size, Span::SECOND)
        .map_err(|_| format!("is out of range; the most is {}", HORIZON.as_secs_f64()))?;
    Ok(sign * size.as_millis().cast_signed())
}

fn error(position: usize, cause: &str) -> BadRow {
    let name = FIELDS[position];
    BadRow::new(format_args!("bad {name}"), format_args!("field {} ({name})", position + 1), cause)
}

fn labels(numbers: [i64; 3]) -> Labels {
    let name =
        |number: i64| if number < 0 { String::new() } else { (number as f64 / 1000.0).to_string() };
    let [user, group, partition] = numbers.map(name);
    Labels { tenant: group.clone(), user, account: group, partition, ..Labels::default() }
}

fn logged_job(record: &Record, line: u64) -> Result<JobOrSkip, BadRow> {
    let [id, submit, wait, run, allocated, requested, limit] =
        USED.map(|position| u64::try_from(record[position]).ok());
    let positive = |field: Option<u64>| field.filter(|&number| number > 0);
    let Some(id) = id.filter(|id| id % 1000 == 0) else {
        return Err(error(0, "it is negative or has a fraction"));
    };
    Ok(match (submit, positive(run), positive(requested).or(positive(allocated))) {
        (None, ..) => Err("negative submit time"),
        (_, None, _) => Err("no run time"),
        (.., None) => Err("no size"),
        (Some(submit), Some(run), Some(cpu)) => Ok(LoggedJob {
            cpu: cpu.next_multiple_of(MILLICORES),
            wait: wait.map(Span::from_millis),
            ..LoggedJob::new(
                line,
                id / 1000,
                Time::from_millis(submit.cast_signed()),
                Span::from_millis(run),
            )
            .with_limit(limit.map(Span::from_millis))
        }),
    })
}

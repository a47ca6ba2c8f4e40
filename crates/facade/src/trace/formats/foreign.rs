//! Files that people have at hand and that are not read, each with what to export instead.

use super::slurm::{sacct, scontrol_nodes};
use crate::trace::error::ReadError;
use crate::trace::text::lines::Lines;
use crate::trace::text::{decode, json};

const SLURM_NODES: &str = "export the nodes with `scontrol show nodes`";
const CSV_JOBS: &str =
    "export the jobs as CSV, with columns such as id,submit,start,end,limit,cpus,memory,nodes";
const CSV_NODES: &str = "list the nodes as CSV, with columns such as name,cpus,memory,gpus";

/// The tables of other schedulers, each with the names that its header begins with, and what to do.
const TABLES: [(&str, &str, &str); 12] = [
    ("the output of LSF's bjobs", "JOBID USER STAT QUEUE FROM_HOST", CSV_JOBS),
    ("the output of LSF's bhist", "JOBID USER JOB_NAME PEND", CSV_JOBS),
    ("the output of LSF's bhosts", "HOST_NAME STATUS JL/U", CSV_NODES),
    ("the output of LSF's lshosts", "HOST_NAME type model cpuf", CSV_NODES),
    ("the output of Grid Engine's qstat", "job-ID prior", CSV_JOBS),
    ("the output of Grid Engine's qhost", "HOSTNAME ARCH NCPU", CSV_NODES),
    ("the output of PBS's qstat", "Job ID Name User Time Use", CSV_JOBS),
    ("the output of PBS's qstat", "Job ID Username Queue Jobname", CSV_JOBS),
    (
        "the output of HTCondor's condor_history or condor_q",
        "ID OWNER SUBMITTED RUN_TIME ST",
        CSV_JOBS,
    ),
    ("the output of HTCondor's condor_q", "OWNER BATCH_NAME SUBMITTED", CSV_JOBS),
    ("the output of HTCondor's condor_status", "Name OpSys Arch State", CSV_NODES),
    ("the output of flux jobs", "JOBID USER NAME ST NTASKS NNODES", CSV_JOBS),
];

/// A record of one key to a line shows whose it is within so many.
const LINES_KEPT: usize = 200;

/// Such a header may have a few lines of title above it.
const LINES_SEARCHED: usize = 4;

/// So many lines must all be settings for a file to be taken for a list of them.
const LINES_JUDGED: usize = 3;

/// Refuses a file whose first lines show it to be one of these.
pub(super) fn refuse(lines: &Lines<'_>) -> Result<(), ReadError> {
    let head = decode::text(lines.head());
    let texts = (1..).zip(head.lines().map(str::trim));
    let mut texts = texts.filter(|(_, text)| !text.is_empty() && !text.starts_with('#'));
    let first_lines: Vec<_> = texts.clone().take(LINES_KEPT).map(|(_, text)| text).collect();
    let Some((line, first)) = texts.next() else { return Ok(()) };
    let has_key = |key: &str| json::is_first_line(first) && head.contains(&format!("\"{key}\""));
    let is_slurms_json = has_key("meta") && (has_key("Slurm") || has_key("slurm"));
    let is_settings =
        is_setting(first) && texts.take(LINES_JUDGED - 1).all(|(_, text)| is_setting(text));
    let slurm_jobs = || format!("export the jobs with `{}`", sacct::COMMAND);

    let (format, advice) = if has_key("job.tasks") {
        return Ok(());
    } else if has_key("jobs") && (is_slurms_json || has_key("tres") || has_key("job_id")) {
        ("the JSON of sacct --json", slurm_jobs())
    } else if is_slurms_json {
        (
            "the JSON of sacct --json, sinfo --json or scontrol --json",
            format!("{}, and {SLURM_NODES}", slurm_jobs()),
        )
    } else if first.starts_with("JobId=") {
        ("the output of scontrol show job", slurm_jobs())
    } else if is_settings && is_slurm_conf(&head) {
        ("a slurm.conf", format!("{SLURM_NODES}, and {}", slurm_jobs()))
    } else if is_pbs_record(first) {
        ("a PBS log", CSV_JOBS.to_owned())
    } else if first.starts_with("Job Id: ") || has_key("pbs_version") {
        ("the output of PBS's qstat", CSV_JOBS.to_owned())
    } else if let Some((format, advice)) = of_another_scheduler(&first_lines, has_key) {
        (format, advice.to_owned())
    } else {
        return Ok(());
    };
    Err(ReadError::Malformed {
        line,
        cause: format!("this is {format}, which is not read; {advice}"),
    })
}

/// The format of a file that begins with `lines`, and what to do. `has_key` says whether it is JSON with some key.
fn of_another_scheduler(
    lines: &[&str],
    has_key: impl Fn(&str) -> bool,
) -> Option<(&'static str, &'static str)> {
    let (first, top) = (*lines.first()?, &lines[..lines.len().min(LINES_SEARCHED)]);
    let begins = |start: &str| top.iter().any(|text| text.starts_with(start));
    let sets = |key: &str| {
        lines.iter().any(|text| text.strip_prefix(key).is_some_and(|rest| rest.starts_with(" = ")))
    };
    let is_header = |names: &str, text: &str| {
        let mut words = text.split_whitespace();
        names
            .split(' ')
            .all(|name| words.next().is_some_and(|word| word.eq_ignore_ascii_case(name)))
    };
    Some(if is_lsf_record(first) {
        ("an LSF log", CSV_JOBS)
    } else if begins("Job <") || begins("Accounting information about jobs") {
        ("the output of LSF's bacct, bhist or bjobs", CSV_JOBS)
    } else if has_key("COMMAND") && has_key("RECORDS") {
        ("the JSON of LSF's bjobs", CSV_JOBS)
    } else if is_grid_engine_record(first) || (has_key("job_number") && has_key("qname")) {
        ("a Grid Engine accounting file", CSV_JOBS)
    } else if first.starts_with("=====") && begins("qname ") {
        ("the output of Grid Engine's qacct", CSV_JOBS)
    } else if is_condor_event(first) {
        ("an HTCondor event log", CSV_JOBS)
    } else if (is_setting(first) && (sets("ClusterId") || sets("JobUniverse")))
        || has_key("ClusterId")
    {
        ("a list of HTCondor's job ClassAds", CSV_JOBS)
    } else if sets("state") && sets("ntype") {
        ("the output of PBS's pbsnodes", CSV_NODES)
    } else if begins("apiVersion: ") || (has_key("apiVersion") && has_key("metadata")) {
        (
            "a list of Kubernetes objects",
            "run `allotter record`, or export pods as CSV with columns such as id,submit,start,end,cpus,memory,gpus, and nodes with name,cpus,memory,gpus",
        )
    } else {
        let mut tables = TABLES.iter();
        let &(format, _, advice) =
            tables.find(|(_, names, _)| top.iter().any(|text| is_header(names, text)))?;
        (format, advice)
    })
}

/// Such as `"JOB_FINISH" "10.1" 1805104800`: the kind of event, the version and the time.
fn is_lsf_record(text: &str) -> bool {
    let mut words = text.split(' ');
    let mut is_quoted = |allowed: fn(u8) -> bool| {
        let word = words.next().and_then(|word| word.strip_prefix('"')?.strip_suffix('"'));
        word.is_some_and(|word| !word.is_empty() && word.bytes().all(allowed))
    };
    is_quoted(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'_')
        && is_quoted(|byte| byte.is_ascii_digit() || byte == b'.')
}

/// Such as `all.q:n1:staff:ann:mesh:12:sge:0:1709542800:1709542860:1709546400`, and more after those three times.
fn is_grid_engine_record(text: &str) -> bool {
    let fields: Vec<_> = text.split(':').take(11).collect();
    let is_number = |index: usize| fields[index].parse::<u64>().is_ok();
    fields.len() == 11 && [5, 8, 9, 10].into_iter().all(is_number)
}

/// Such as `000 (012.000.000) 2024-03-04 09:00:00 Job submitted from host`.
fn is_condor_event(text: &str) -> bool {
    let job = text.split(['(', ')']).nth(1);
    has_shape(text, "000 (0") && job.is_some_and(|job| job.split('.').count() == 3)
}

/// Whether `text` begins with `shape`, in which a zero stands for any digit.
fn has_shape(text: &str, shape: &str) -> bool {
    text.bytes()
        .take(shape.len())
        .map(|byte| if byte.is_ascii_digit() { b'0' } else { byte })
        .eq(shape.bytes())
}

fn is_setting(text: &str) -> bool {
    let key = text.split_once('=').map(|(key, _)| key.trim_end());
    key.is_some_and(|key| key.chars().all(|c| c.is_ascii_alphanumeric()))
        || text.get(..8).is_some_and(|word| word.eq_ignore_ascii_case("include "))
}

/// Its nodes begin as `scontrol`'s do, and have other keys.
fn is_slurm_conf(head: &str) -> bool {
    const KEYS: [&str; 5] =
        ["ClusterName", "SlurmctldHost", "ControlMachine", "NodeName", "PartitionName"];
    let mut keys = head.lines().filter_map(|text| Some(text.split_once('=')?.0.trim()));
    !scontrol_nodes::OWN_KEYS.iter().any(|key| head.contains(key))
        && keys.any(|key| KEYS.iter().any(|known| known.eq_ignore_ascii_case(key)))
}

/// Such as `03/04/2024 09:00:00;E;12.server;user=ann`.
fn is_pbs_record(text: &str) -> bool {
    has_shape(text, "00/00/0000 00:00:00") && text.split(';').count() > 3
}

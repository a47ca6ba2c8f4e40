//! Files that people have at hand and that are not read, each with what to export instead.

use super::slurm::{sacct, scontrol_nodes};
use crate::trace::error::ReadError;
use crate::trace::text::decode;
use crate::trace::text::lines::Lines;

const SLURM_NODES: &str = "export the nodes with `scontrol show nodes`";
const PBS_JOBS: &str =
    "export the jobs as CSV, with columns such as id,submit,start,end,limit,cpus,memory,nodes";

/// So many lines must all be settings for a file to be taken for a list of them.
const LINES_JUDGED: usize = 3;

/// Refuses a file whose first lines show it to be one of these.
pub(super) fn refuse(lines: &Lines<'_>) -> Result<(), ReadError> {
    let head = decode::text(lines.head());
    let texts = (1..).zip(head.lines().map(str::trim));
    let mut texts = texts.filter(|(_, text)| !text.is_empty() && !text.starts_with('#'));
    let Some((line, first)) = texts.next() else { return Ok(()) };
    let has_key = |key: &str| first.starts_with('{') && head.contains(&format!("\"{key}\""));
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
        ("a PBS log", PBS_JOBS.to_owned())
    } else if first.starts_with("Job Id: ") || has_key("pbs_version") {
        ("the output of PBS's qstat", PBS_JOBS.to_owned())
    } else {
        return Ok(());
    };
    Err(ReadError::Malformed {
        line,
        cause: format!("this is {format}, which is not read; {advice}"),
    })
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
    let shape = text.chars().take(19).map(|c| if c.is_ascii_digit() { '0' } else { c });
    shape.eq("00/00/0000 00:00:00".chars()) && text.split(';').count() > 3
}

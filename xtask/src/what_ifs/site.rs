//! A site whose truth is known: real jobs, played under rules that its log then leaves out.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::fs;
use std::path::Path;

use anyhow::Result;

use crate::{output, swf};

/// So many of a log's first jobs are taken.
const JOBS: usize = 15_000;

/// The limits of each user: on running jobs, and in percent of the machine.
const MOST_JOBS: u32 = 8;
const MOST_PERCENT: i64 = 50;

#[derive(Debug, Clone, Copy)]
pub(super) enum Hidden {
    Nothing,
    /// Users take turns, and each may run only so many jobs.
    JobLimits,
    /// Users take turns, and each may hold only half of the machine.
    SizeLimits,
    /// The whole machine is down for 12 hours, eight times but no more often than weekly.
    Outages,
    /// A quarter of the machine is away for a quarter of the time.
    LostNodes,
    LimitsAndOutages,
}

pub(super) struct Site {
    processors: i64,
    jobs: Vec<Job>,
}

struct Job {
    submit: i64,
    run: i64,
    size: i64,
    limit: i64,
    user: i64,
}

impl Hidden {
    pub(super) const ALL: [Self; 6] = [
        Self::Nothing,
        Self::JobLimits,
        Self::SizeLimits,
        Self::Outages,
        Self::LostNodes,
        Self::LimitsAndOutages,
    ];
}

impl Site {
    /// From a gzipped SWF log.
    pub(super) fn read(path: &Path) -> Result<Self> {
        let (processors, text) = swf::read(path)?;
        let job = |line: &str| {
            let fields: Vec<_> = line.split_whitespace().collect();
            let field = |number: usize| fields.get(number - 1)?.parse::<i64>().ok();
            let (run, size) = (field(4)?, Some(field(8)?).filter(|&size| size > 0).or(field(5))?);
            let job =
                Job { submit: field(2)?, run, size, limit: field(9)?.max(run), user: field(12)? };
            (run > 0 && (1..=processors).contains(&size)).then_some(job)
        };
        Ok(Self { processors, jobs: text.lines().filter_map(job).take(JOBS).collect() })
    }

    /// Writes `jobs.swf` and the files of the `hidden` rules, for a machine of so many `percent` of today's size. Returns the flags that give those.
    pub(super) fn write_truth(
        &self,
        hidden: Hidden,
        percent: i64,
        folder: &Path,
    ) -> Result<String> {
        fs::write(folder.join("jobs.swf"), self.swf(|_| Some(-1), |job| job.user))?;
        let job_limit = format!("max_jobs = {MOST_JOBS}");
        let size_limit = format!("limit = {{ cpu = {} }}", self.processors * MOST_PERCENT / 100);
        let every = (self.jobs.last().map_or(0, |job| job.submit) / 8 / 3600).max(7 * 24);
        let outages = "nodes = [\"ALL\"]\nduration = \"12h\"".to_owned();
        let lost = format!(
            "resources = {{ cpu = {} }}\nduration = \"{}h\"",
            self.processors * percent / 400,
            every / 4
        );
        let (limits, reserved) = match hidden {
            Hidden::Nothing => (None, None),
            Hidden::JobLimits => (Some(job_limit), None),
            Hidden::SizeLimits => (Some(size_limit), None),
            Hidden::Outages => (None, Some(outages)),
            Hidden::LostNodes => (None, Some(lost)),
            Hidden::LimitsAndOutages => (Some(format!("{job_limit}\n{size_limit}")), Some(outages)),
        };
        let mut flags = String::new();
        if let Some(limits) = limits {
            let users: BTreeSet<_> = self.jobs.iter().map(|job| job.user).collect();
            let tenants =
                users.iter().map(|user| format!("[[tenant]]\nname = \"{user}\"\n{limits}"));
            fs::write(folder.join("tenants.toml"), tenants.collect::<Vec<_>>().join("\n"))?;
            flags += " --tenants tenants.toml";
        }
        if let Some(reserved) = reserved {
            let times = format!("start = \"2027-01-03 08:00\"\nevery = \"{every}h\"");
            fs::write(
                folder.join("down.toml"),
                format!("[[reservation]]\nid = \"down\"\n{times}\n{reserved}\n"),
            )?;
            flags += " --reservations down.toml --trace-start 2027-01-01";
        }
        Ok(flags)
    }

    /// Writes the jobs that ran, with the waits of a replay's `schedule` and no groups.
    pub(super) fn write_log(&self, schedule: &Path, log: &Path) -> Result<()> {
        let waits = output::waits(schedule)?;
        Ok(fs::write(log, self.swf(|id| waits.get(&id).copied(), |_| -1))?)
    }

    /// Leaves out the jobs whose id has no `wait`.
    fn swf(&self, wait: impl Fn(i64) -> Option<i64>, group: fn(&Job) -> i64) -> String {
        let mut text = format!("; MaxProcs: {}\n", self.processors);
        for (id, job @ Job { submit, run, size, limit, user }) in (1..).zip(&self.jobs) {
            if let (Some(wait), group) = (wait(id), group(job)) {
                writeln!(text, "{id} {submit} {wait} {run} {size} -1 -1 {size} {limit} -1 1 {user} {group} -1 -1 -1 -1 -1").ok();
            }
        }
        text
    }
}

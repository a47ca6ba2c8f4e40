//! `--by`: who waits.

use allotter::sim::{Job, Record, Summary};
use allotter::{Cluster, GPU, Request, Span};
use hashbrown::HashMap;
use serde::Serialize;

use super::waits::{JobWaits, Waits, share};

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Grouping {
    User,
    Account,
    Tenant,
    Partition,
    /// GPUs, or CPUs for a job with none, in powers of two.
    Size,
}

/// The finished jobs of one user, account or the like.
#[derive(Debug, Clone, Serialize)]
pub(crate) struct Group {
    /// Empty for the jobs that name none.
    pub(crate) name: String,
    #[serde(flatten)]
    pub(crate) waits: JobWaits,
    pub(crate) wait_share: f64,
    pub(crate) cpu_share: f64,
    pub(crate) gpu_share: f64,
    pub(crate) recorded_waits: Waits,
    pub(crate) recorded_wait_share: f64,
    #[serde(skip)]
    pub(crate) size: Option<Size>,
}

/// Of the finished jobs that record a wait: how many there are, and their sums in seconds.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Agreement {
    pub(crate) jobs: u64,
    pub(crate) replayed: f64,
    pub(crate) recorded: f64,
}

/// Whether a job has GPUs, and the power of two that its GPUs or CPUs round up to; 0 for less than one.
pub(crate) type Size = (bool, u64);

pub(crate) struct Groups {
    grouping: Grouping,
    /// Without `--by`, only the agreement with the record is wanted.
    is_shown: bool,
    named: HashMap<String, Sums>,
    sized: HashMap<Size, Sums>,
}

#[derive(Default)]
struct Sums {
    waits: Vec<Span>,
    recorded: Vec<Span>,
    agreement: Agreement,
    cpu: f64,
    gpu: f64,
}

impl Grouping {
    pub(crate) fn noun(self) -> &'static str {
        match self {
            Self::User => "user",
            Self::Account => "account",
            Self::Tenant => "tenant",
            Self::Partition => "partition",
            Self::Size => "size",
        }
    }
}

impl Groups {
    pub(crate) fn new(by: Option<Grouping>) -> Self {
        let (grouping, is_shown) = (by.unwrap_or(Grouping::User), by.is_some());
        Self { grouping, is_shown, named: HashMap::new(), sized: HashMap::new() }
    }

    #[inline]
    pub(crate) fn observe(&mut self, record: Record<'_>, cluster: &Cluster) {
        match record {
            Record::Ended { job: Some(job), start, stopped: None, .. }
                if self.is_shown && !job.is_in_place() =>
            {
                let (sums, total, seconds) =
                    (self.sums(job), job.request().total(), (cluster.now() - start).as_secs_f64());
                sums.cpu += total.cpu() as f64 * seconds;
                sums.gpu += total.get(GPU) as f64 * seconds;
            }
            Record::Finished { job, wait: Some(wait), .. }
                if self.is_shown || job.recorded_wait().is_some() =>
            {
                let (is_shown, sums) = (self.is_shown, self.sums(job));
                if let Some(recorded) = job.recorded_wait() {
                    sums.agreement.add(Agreement {
                        jobs: 1,
                        replayed: wait.as_secs_f64(),
                        recorded: recorded.as_secs_f64(),
                    });
                }
                if is_shown {
                    sums.waits.push(wait);
                    sums.recorded.extend(job.recorded_wait());
                }
            }
            _ => {}
        }
    }

    /// The groups, if they are asked for, and each one's agreement with the record.
    pub(crate) fn finish(self) -> (Option<Vec<Group>>, Vec<(String, Agreement)>) {
        let sized = self.sized.into_iter().map(|(size, sums)| (Some(size), size_name(size), sums));
        let mut all: Vec<_> =
            self.named.into_iter().map(|(name, sums)| (None, name, sums)).chain(sized).collect();
        all.sort_by(|one, other| (one.0, &one.1).cmp(&(other.0, &other.1)));
        let agreements = all.iter().map(|(_, name, sums)| (name.clone(), sums.agreement)).collect();
        // The shares are sums until they are divided below.
        let group = |(size, name, sums): (_, _, Sums)| Group {
            name,
            size,
            wait_share: sums.waits.iter().map(|wait| wait.as_secs_f64()).sum(),
            waits: Summary::from_iter(sums.waits).into(),
            cpu_share: sums.cpu,
            gpu_share: sums.gpu,
            recorded_waits: Summary::from_iter(sums.recorded).into(),
            recorded_wait_share: sums.agreement.recorded,
        };
        let mut groups: Vec<_> =
            all.into_iter().map(group).filter(|group| group.waits.jobs > 0).collect();

        let fields: [fn(&mut Group) -> &mut f64; 4] = [
            |one| &mut one.wait_share,
            |one| &mut one.cpu_share,
            |one| &mut one.gpu_share,
            |one| &mut one.recorded_wait_share,
        ];
        for field in fields {
            let whole = groups.iter_mut().map(|group| *field(group)).sum();
            groups.iter_mut().map(field).for_each(|part| *part = share(*part, whole));
        }
        groups.sort_by(|one, other| {
            one.size.cmp(&other.size).then(other.wait_share.total_cmp(&one.wait_share))
        });
        (self.is_shown.then_some(groups), agreements)
    }

    fn sums(&mut self, job: &Job) -> &mut Sums {
        let name = match self.grouping {
            Grouping::User => job.request().user(),
            Grouping::Account => job.account(),
            Grouping::Tenant => job.request().tenant().or(Some("default")),
            Grouping::Partition => job.partition(),
            Grouping::Size => return self.sized.entry(size(job.request())).or_default(),
        };
        self.named.entry_ref(name.unwrap_or_default()).or_default()
    }
}

impl Agreement {
    pub(crate) fn add(&mut self, other: Self) {
        self.jobs += other.jobs;
        self.replayed += other.replayed;
        self.recorded += other.recorded;
    }

    /// The replayed mean wait, and the recorded one.
    pub(crate) fn means(self) -> [f64; 2] {
        [self.replayed, self.recorded].map(|sum| share(sum, self.jobs as f64))
    }

    /// Between the two means.
    pub(crate) fn gap(self) -> f64 {
        share((self.replayed - self.recorded).abs(), self.jobs as f64)
    }
}

fn size(request: &Request) -> Size {
    let total = request.total();
    let milli = if total.get(GPU) > 0 { total.get(GPU) } else { total.cpu() };
    (total.get(GPU) > 0, if milli < 1000 { 0 } else { milli.div_ceil(1000).next_power_of_two() })
}

fn size_name((has_gpus, most): Size) -> String {
    let noun = if has_gpus { "GPU" } else { "CPU" };
    match most {
        0 => format!("under 1 {noun}"),
        1 => format!("1 {noun}"),
        2 => format!("2 {noun}s"),
        _ => format!("{}-{most} {noun}s", most / 2 + 1),
    }
}

//! One of a site's settings, with the value that a what-if gives it.

use std::fmt;
use std::str::FromStr;

use crate::trace::error::quote;
use crate::trace::text::rows::Cell;

/// The keys of each scope, with spaces between. A key's other names follow it after `/`.
const KEYS: [(Scope, &str); 6] = [
    (
        Scope::Site,
        "PriorityType PriorityWeightAge PriorityWeightFairShare PriorityWeightJobSize PriorityWeightPartition \
         PriorityWeightQOS PriorityWeightTRES PriorityMaxAge PriorityDecayHalfLife PriorityCalcPeriod PriorityFavorSmall \
         PriorityFlags PreemptType PreemptMode JobRequeue SchedulerType SchedulerParameters AccountingStorageEnforce",
    ),
    (
        Scope::Scheduler,
        "bf_window bf_max_job_test bf_max_job_user bf_max_job_array_resv requeue_delay",
    ),
    (Scope::Partition, "MaxTime MaxNodes PriorityTier PriorityJobFactor QoS PreemptMode GraceTime"),
    (
        Scope::Qos,
        "Priority UsageFactor Preempt PreemptMode GraceTime MaxWall/MaxWallDurationPerJob MaxTRES/MaxTRESPerJob GrpJobs \
         GrpTRES GrpTRESRunMins MaxJobsPU/MaxJobsPerUser MaxTRESPU/MaxTRESPerUser MaxTRESRunMinsPU/MaxTRESRunMinsPerUser \
         MaxJobsPA/MaxJobsPerAccount MaxTRESPA/MaxTRESPerAccount MaxTRESRunMinsPA/MaxTRESRunMinsPerAccount",
    ),
    (Scope::Account, "Share/Shares/FairShare GrpJobs GrpTRES GrpTRESRunMins"),
    (Scope::User, "Share/Shares/FairShare GrpJobs GrpTRES GrpTRESRunMins MaxJobs"),
];

/// The keys whose value is one of a few words, or a list of them.
const WORDS: [(&str, &str); 7] = [
    ("PriorityType", "priority/multifactor priority/basic"),
    ("PriorityFavorSmall", "yes no"),
    ("PreemptType", "preempt/none preempt/qos preempt/partition_prio"),
    ("PreemptMode", "off cancel requeue cluster"),
    ("JobRequeue", "0 1"),
    ("SchedulerType", "sched/backfill sched/builtin"),
    ("AccountingStorageEnforce", "none all associations limits qos safe wckeys nojobs nosteps"),
];

/// A new value for one of a Slurm site's settings, for [`Export::slurm_with`](super::Export::slurm_with).
///
/// It is parsed from `KEY=VALUE`, in any letter case. A key is one of `slurm.conf` or of its `SchedulerParameters`, or else it begins
/// with `partition.NAME.`, `qos.NAME.`, `account.NAME.` or `user.NAME.`.
///
/// ```
/// use allotter::trace::Setting;
///
/// let setting: Setting = "qos.high.maxtresperuser=gres/gpu=8".parse()?;
/// assert_eq!((setting.key().as_str(), setting.value()), ("qos.high.MaxTRESPU", "gres/gpu=8"));
/// let error = "bf_windw=2880".parse::<Setting>().unwrap_err();
/// assert_eq!(error.to_string(), r#""bf_windw" is unknown, or is not modelled; the nearest is bf_window"#);
/// # Ok::<(), allotter::trace::SettingError>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Setting {
    pub(super) scope: Scope,
    /// That of the partition, QOS, account or user; otherwise empty.
    pub(super) name: String,
    /// As Slurm spells it.
    pub(super) field: &'static str,
    value: String,
}

/// What a setting belongs to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Scope {
    Site,
    /// The site's `SchedulerParameters`.
    Scheduler,
    Partition,
    Qos,
    Account,
    User,
}

/// A setting cannot be made. The message names it, and the nearest key or name that would do.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct SettingError(pub(super) String);

/// The settings of one partition, QOS, account or user, or of the site. Of two for one key, the later counts.
#[derive(Clone, Default)]
pub(super) struct Edits<'a>(Vec<&'a Setting>);

impl Setting {
    /// Its key, as Slurm spells it.
    pub fn key(&self) -> String {
        match self.scope.prefix() {
            Some(prefix) => format!("{prefix}.{}.{}", self.name, self.field),
            None => self.field.to_owned(),
        }
    }

    /// Its value, as it was given.
    pub fn value(&self) -> &str {
        &self.value
    }

    pub(super) fn cell(&self) -> Cell<'_> {
        Cell::keyed(self.field, &self.value)
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.key(), self.value)
    }
}

impl FromStr for Setting {
    type Err = SettingError;

    fn from_str(text: &str) -> Result<Self, SettingError> {
        let pair = text.split_once('=').map(|(key, value)| (key.trim(), value.trim()));
        let (key, value) = pair.filter(|(_, value)| !value.is_empty()).ok_or_else(|| {
            SettingError("it must be a key and a value, as in bf_window=2880".into())
        })?;
        let name = key.split_once('.').and_then(|(_, rest)| Some(rest.rsplit_once('.')?.0));
        let known = KEYS.iter().flat_map(|&(scope, keys)| {
            keys.split_whitespace().flat_map(move |names| {
                let field = names.split('/').next().unwrap_or_default();
                names.split('/').map(move |alias| (scope, field, alias))
            })
        });
        let spelled = |&(scope, _, alias): &(Scope, _, &str)| match scope.prefix() {
            Some(prefix) => format!("{prefix}.{}.{alias}", name.unwrap_or("NAME")),
            None => alias.to_owned(),
        };
        // A key with no scope may only lack that.
        let compared =
            |one: &(_, _, &str)| if key.contains('.') { spelled(one) } else { one.2.to_owned() };
        let found = nearest(key, known, compared).expect("there are keys");
        if !spelled(&found).eq_ignore_ascii_case(key) {
            return Err(SettingError(format!(
                "{} is unknown, or is not modelled; the nearest is {}",
                quote(key),
                spelled(&found)
            )));
        }
        let (scope, field, _) = found;
        let setting =
            Self { scope, name: name.unwrap_or_default().into(), field, value: value.into() };
        let cell = setting.cell();
        if let Some((_, words)) = WORDS.iter().find(|(own, _)| *own == field)
            && !cell.items().all(|item| cell.part(item).is_any_of(words))
        {
            return Err(SettingError(format!(
                "{} is unknown, or is not modelled; {field} takes {}",
                quote(value),
                words.replace(' ', ", ")
            )));
        }
        Ok(setting)
    }
}

impl Scope {
    pub(super) fn prefix(self) -> Option<&'static str> {
        match self {
            Self::Site | Self::Scheduler => None,
            Self::Partition => Some("partition"),
            Self::Qos => Some("qos"),
            Self::Account => Some("account"),
            Self::User => Some("user"),
        }
    }
}

impl<'a> Edits<'a> {
    pub(super) fn new(all: &'a [Setting], scope: Scope, name: &str) -> Self {
        let is_its = |one: &&Setting| one.scope == scope && one.name.eq_ignore_ascii_case(name);
        Self(all.iter().filter(is_its).collect())
    }

    /// The setting of the key that is called `field` in any letter case, if there is one.
    pub(super) fn get(&self, field: &str) -> Option<&'a Setting> {
        self.0.iter().rfind(|setting| setting.field.eq_ignore_ascii_case(field)).copied()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &'a Setting> {
        self.0.iter().copied()
    }
}

/// The first candidate whose name is most like `word`, in any letter case.
pub(super) fn nearest<T>(
    word: &str,
    candidates: impl Iterator<Item = T>,
    name: impl Fn(&T) -> String,
) -> Option<T> {
    let word = word.to_lowercase();
    let likeness =
        |one: &T| strsim::normalized_damerau_levenshtein(&word, &name(one).to_lowercase());
    candidates.min_by(|one, other| likeness(other).total_cmp(&likeness(one)))
}

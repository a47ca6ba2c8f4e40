//! How each system writes resources: its suffixes, its names and its lists.

use crate::unit::Scale;
use crate::{Kind, Unit};

/// Whose notation some text uses: `512m` is 512 MiB to Spark and about half a unit to Kubernetes.
///
/// [`Schema::parse`](crate::Schema::parse) shows a list in each.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(rename_all = "snake_case")
)]
#[non_exhaustive]
pub enum Dialect {
    /// `n u m k M G T P E` are powers of ten and `Ki` to `Ei` powers of two; `1e3` is 1,000.
    Kubernetes,
    /// The JVM's and Spark's: `k m g t p` are powers of two, in either case, with `b` or `ib` or without.
    Jvm,
    /// The symbols of [`Unit`]; and `kb mb gb tb pb`, in either case, which are powers of two.
    Yarn,
    /// `K M G T P` are powers of two, in either case, with `B` or `iB` or without.
    Slurm,
}

impl Dialect {
    pub(crate) fn scale(self, suffix: &str) -> Option<Scale> {
        match (self, suffix) {
            (Self::Kubernetes, "p") => None,
            (Self::Kubernetes, "E") => Some(Scale::decimal(18)),
            (Self::Kubernetes, "Ei") => Some(Scale::binary(60)),
            (Self::Yarn, _) if suffix.ends_with(['b', 'B']) => byte_scale(suffix),
            (Self::Kubernetes | Self::Yarn, _) => Unit::from_symbol(suffix).map(Unit::scale),
            (Self::Jvm | Self::Slurm, _) => byte_scale(suffix),
        }
    }

    pub(crate) fn suffixes(self) -> &'static str {
        match self {
            Self::Kubernetes => "n u m k M G T P E Ki Mi Gi Ti Pi Ei",
            Self::Jvm => "b k m g t p",
            Self::Yarn => "p n u m k M G T P Ki Mi Gi Ti Pi kb mb gb tb pb",
            Self::Slurm => "K M G T P",
        }
    }

    /// Whether a number of cores or cards may have a suffix of this scale.
    pub(crate) fn counts_with(self, suffix: Scale) -> bool {
        match self {
            Self::Kubernetes => true,
            Self::Jvm => false,
            Self::Yarn => suffix.twos == 0,
            // Slurm prints 2,048 CPUs as `2K`.
            Self::Slurm => suffix == Unit::Kibi.scale(),
        }
    }

    /// What memory without a suffix is counted in.
    pub(crate) fn bare_memory(self) -> Unit {
        match self {
            Self::Kubernetes | Self::Jvm => Unit::One,
            Self::Yarn | Self::Slurm => Unit::Mebi,
        }
    }

    /// Memory or CPU, if `name` is this system's word for one.
    pub(crate) fn standard_kind(self, name: &str) -> Option<Kind> {
        match (self, name.to_ascii_lowercase().as_str()) {
            (_, "memory") | (Self::Slurm, "mem") | (Self::Yarn, "memory-mb") => Some(Kind::MEMORY),
            (_, "cpu") | (Self::Jvm, "cores") | (Self::Yarn, "vcores") => Some(Kind::CPU),
            _ => None,
        }
    }

    /// `name` without the prefix that this system puts before further types.
    pub(crate) fn without_prefix(self, name: &str) -> &str {
        match (self, name.split_once('/')) {
            (Self::Slurm, Some(("license", rest))) if !names_gpus(rest) => rest,
            (Self::Slurm, Some(("gres", rest))) | (Self::Yarn, Some(("yarn.io", rest))) => rest,
            _ => name,
        }
    }

    /// Whether `name` is one of the totals that Slurm lists beside what a job holds.
    pub(crate) fn is_total(self, name: &str) -> bool {
        self == Self::Slurm
            && ["billing", "energy", "node"].iter().any(|total| name.eq_ignore_ascii_case(total))
    }

    /// `gres/gpu`, if `name` is Slurm's for one model of it, such as `gres/gpu:a100`.
    pub(crate) fn without_model(self, name: &str) -> Option<&str> {
        name.split_once(':').filter(|_| self == Self::Slurm).map(|(resource, _)| resource)
    }

    /// The entries of a list. YARN puts brackets around its lists in settings and in logs.
    pub(crate) fn entries(self, list: &str) -> impl Iterator<Item = &str> {
        let inside = |[open, close]: [char; 2]| list.trim().strip_prefix(open)?.strip_suffix(close);
        let unwrapped = [['[', ']'], ['<', '>']].into_iter().find_map(inside);
        let list = unwrapped.filter(|_| self == Self::Yarn).unwrap_or(list);
        list.split(',').map(str::trim).filter(|entry| !entry.is_empty())
    }

    /// An entry's name and amount.
    pub(crate) fn split(self, entry: &str) -> Option<(&str, &str)> {
        let (name, amount) = match entry.split_once('=') {
            None if self == Self::Yarn => entry.split_once(':').or_else(|| amount_first(entry)),
            pair => pair,
        }?;
        Some((name.trim(), amount))
    }
}

/// Whether a type of this name counts GPUs, as `gpu`, `nvidia.com/gpu` and `gres/gpu` do.
pub(crate) fn names_gpus(name: &str) -> bool {
    let (prefix, last) = name.rsplit_once('/').unwrap_or(("", name));
    prefix != "license" && (last.eq_ignore_ascii_case("gpu") || last.eq_ignore_ascii_case("gpus"))
}

/// The name and amount of `4096 mb` or `4 vcores`, as YARN's fair scheduler takes them.
fn amount_first(entry: &str) -> Option<(&str, &str)> {
    let (number, word) =
        entry.split_at(entry.trim_end_matches(|c: char| c.is_ascii_alphabetic()).len());
    if word.eq_ignore_ascii_case("vcores") {
        Some((word, number))
    } else {
        (word.ends_with(['b', 'B']) && !number.is_empty()).then_some(("memory", entry))
    }
}

fn byte_scale(suffix: &str) -> Option<Scale> {
    match suffix.to_ascii_lowercase().as_bytes() {
        [] | [b'b'] => Some(Scale::binary(0)),
        [prefix] | [prefix, b'b'] | [prefix, b'i', b'b'] => {
            let (_, power) = b"kmgtp".iter().zip(1..).find(|(known, _)| *known == prefix)?;
            Some(Scale::binary(10 * power))
        }
        _ => None,
    }
}

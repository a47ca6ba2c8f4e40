//! The scheduling options in `sacct`'s `SubmitLine`. It has the command line alone, and none of a script's `#SBATCH` lines.

use crate::request::Sharing;

/// The options that are read, each with its letter if it has one.
const READ: [(&str, char); 20] = [
    ("array", 'a'),
    ("begin", 'b'),
    ("cpus-per-task", 'c'),
    ("dependency", 'd'),
    ("exclude", 'x'),
    ("exclusive", ' '),
    ("gres", ' '),
    ("hold", 'H'),
    ("licenses", 'L'),
    ("nice", ' '),
    ("no-requeue", ' '),
    ("nodelist", 'w'),
    ("nodes", 'N'),
    ("ntasks", 'n'),
    ("ntasks-per-node", ' '),
    ("oversubscribe", 's'),
    ("partition", 'p'),
    ("requeue", ' '),
    ("reservation", ' '),
    ("tasks-per-node", ' '),
];

/// The options that never take the next word as their value.
const BARE: &str = "bell contiguous disable-status exact exclusive get-user-env hold ignore-pbs immediate interactive \
    kill-on-bad-exit label multi-prog nice no-bell no-kill no-requeue no-shell overcommit overlap oversubscribe parsable \
    preserve-env propagate pty quiet quit-on-interrupt reboot requeue spread-job unbuffered use-min-nodes verbose wait whole x11";
const BARE_LETTERS: &str = "EHIKOQWXZklsuv";

/// What `--nice` means with no value.
const PLAIN_NICE: i32 = 100;

#[derive(Debug, Default, PartialEq)]
pub(super) struct Options<'a> {
    /// The last value of each, with an empty one for an option that has none.
    values: [Option<&'a str>; READ.len()],
    is_batch: Option<bool>,
    /// Whether it ends in the `...` with which the export script marks a line that it has cut short.
    is_cut: bool,
}

impl<'a> Options<'a> {
    /// Reads up to the script, the command, or the second component of a heterogeneous job.
    pub(super) fn parse(line: &'a str) -> Self {
        let (mut options, mut words) = (Self::default(), line.split_ascii_whitespace());
        options.is_batch = match words.next().and_then(|path| path.rsplit('/').next()) {
            Some("sbatch") => Some(true),
            Some("srun" | "salloc") => Some(false),
            _ => return options,
        };
        options.is_cut = line.ends_with(" ...");
        while let Some(word) = words.next().and_then(|word| word.strip_prefix('-')) {
            if let Some(long) = word.strip_prefix('-') {
                let (name, value) =
                    long.split_once('=').map_or((long, None), |(name, value)| (name, Some(value)));
                if name.is_empty() || name == "wrap" {
                    break;
                }
                let position = position_of(name);
                let is_bare =
                    BARE.split(' ').any(|bare| bare == position.map_or(name, |at| READ[at].0));
                let value = value.or_else(|| if is_bare { Some("") } else { words.next() });
                if let Some(at) = position {
                    options.values[at] = value;
                }
                continue;
            }
            for (at, letter) in word.char_indices() {
                let (is_bare, rest) =
                    (BARE_LETTERS.contains(letter), &word[at + letter.len_utf8()..]);
                let value = if is_bare {
                    Some("")
                } else {
                    Some(rest).filter(|rest| !rest.is_empty()).or_else(|| words.next())
                };
                if let Some(position) = READ.iter().position(|&(_, own)| own == letter) {
                    options.values[position] = value;
                }
                if !is_bare {
                    break;
                }
            }
        }
        options
    }

    pub(super) fn values(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.values.into_iter().flatten()
    }

    /// Whether there was a line, and all its options could be read.
    pub(super) fn is_whole(&self) -> bool {
        self.is_batch.is_some() && !self.is_cut
    }

    /// `name` is spelt in full.
    pub(super) fn get(&self, name: &str) -> Option<&'a str> {
        self.is_batch?;
        self.values[READ.iter().position(|&(own, _)| own == name)?]
    }

    pub(super) fn nice(&self) -> i32 {
        self.get("nice").map_or(0, |value| {
            if value.is_empty() { PLAIN_NICE } else { value.parse().unwrap_or(0) }
        })
    }

    pub(super) fn sharing(&self) -> Option<Sharing> {
        match self.get("exclusive")? {
            "" | "topo" => Some(Sharing::Nobody),
            "user" => Some(Sharing::SameUser),
            _ => None,
        }
    }

    /// Only a batch job can run again.
    pub(super) fn requeues(&self) -> Option<bool> {
        if !self.is_batch? || self.get("no-requeue").is_some() {
            Some(false)
        } else {
            self.get("requeue").map(|_| true)
        }
    }

    /// The 2 of `1-6%2`.
    pub(super) fn throttle(&self) -> Option<u32> {
        throttle_of(self.get("array")?)
    }

    pub(super) fn cpus_per_task(&self) -> Option<u32> {
        self.get("cpus-per-task")?.parse().ok()
    }

    /// Whether it gives a number of tasks, and leaves it to Slurm how many each node gets.
    pub(super) fn has_loose_tasks(&self) -> bool {
        self.get("ntasks").is_some_and(|tasks| tasks != "1")
            && self.get("ntasks-per-node").or(self.get("tasks-per-node")).is_none()
    }
}

pub(super) fn throttle_of(tasks: &str) -> Option<u32> {
    tasks.split_once('%')?.1.parse().ok().filter(|&slots| slots > 0)
}

/// Slurm takes any beginning of a name that only one option has, such as `--depend`.
fn position_of(name: &str) -> Option<usize> {
    let mut longer = (0..READ.len()).filter(|&at| name.len() > 3 && READ[at].0.starts_with(name));
    let exact = READ.iter().position(|&(own, _)| own == name);
    exact.or_else(|| longer.next().filter(|_| longer.next().is_none()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_is_read_up_to_the_command() {
        let plain = Options::parse("sbatch --ntasks=4 --hold --dependency=afterok:7 --nice=5");
        for line in [
            "/usr/bin/sbatch -Hn4 -d afterok:7 --nice=5 job.sh -p other",
            "sbatch -Q -J name --mem 4G -n 4 --depend afterok:7 --hold --nice=5 --wrap sleep -N 9",
            "sbatch -n2 --parsable --ntasks 4 -H -dafterok:7 --nice=5 : -N2",
        ] {
            assert_eq!(Options::parse(line), plain, "{line}");
        }
        assert_eq!((plain.get("ntasks"), plain.nice(), plain.get("nodes")), (Some("4"), 5, None));
        assert_eq!(Options::parse("srun --nice --exclusive bash").nice(), 100);
        assert!(plain.is_whole());
        assert!(
            !["python -n4", "sbatch --hold ..."].iter().any(|line| Options::parse(line).is_whole())
        );
    }
}

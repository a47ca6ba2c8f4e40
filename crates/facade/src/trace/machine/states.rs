//! The states of Slurm's nodes. They describe the moment of the export, and not the period of a log.

use std::collections::BTreeSet;

use crate::trace::remarks::Remarks;

/// As `scontrol` and `sinfo` spell them, in full and in short.
const OUT_OF_SERVICE: &str =
    "down drain drained draining drng fail failing failg inval invalid_reg";
const FUTURE: &str = "future futr";

const NAMES_SHOWN: usize = 10;

/// The nodes whose state is worth a warning.
#[derive(Default)]
pub(crate) struct NodeStates {
    pub(crate) out_of_service: BTreeSet<String>,
    future: BTreeSet<String>,
}

impl NodeStates {
    /// Whether a node belongs to the machine, given a state such as `down*` or `IDLE+DRAIN`.
    pub(crate) fn admit(&mut self, name: &str, state: &str) -> bool {
        let is_any_of = |states: &str| {
            let mut words = state.split(|c: char| !c.is_ascii_alphabetic() && c != '_');
            words.any(|word| states.split(' ').any(|state| state.eq_ignore_ascii_case(word)))
        };
        if is_any_of(FUTURE) {
            self.future.insert(name.to_owned());
            return false;
        }
        if is_any_of(OUT_OF_SERVICE) {
            self.out_of_service.insert(name.to_owned());
        }
        true
    }

    pub(crate) fn report(&self, all_count_as_working: bool, remarks: &mut Remarks) {
        let down = (&self.out_of_service, "nodes that are down or drained count as working");
        let down = all_count_as_working.then_some(down);
        for (names, what) in down.into_iter().chain([(&self.future, "future nodes are left out")]) {
            let shown: Vec<_> = names.iter().take(NAMES_SHOWN).map(String::as_str).collect();
            match names.len() - shown.len() {
                _ if shown.is_empty() => {}
                0 => remarks.note(format_args!("{what}: {}", shown.join(", "))),
                more => remarks.note(format_args!("{what}: {} and {more} more", shown.join(", "))),
            }
        }
    }
}

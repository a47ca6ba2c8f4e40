//! The warning that jobs were given a number of nodes which their file does not state.

use hashbrown::HashMap;

use super::log::Trace;
use super::machine::Machine;

impl Trace {
    /// Counts the jobs that take several nodes of `machine` because none holds them.
    pub(super) fn spread_note(&self, machine: &Machine) -> Option<String> {
        if !self.constraints.values().iter().any(|constraints| constraints.may_spread) {
            return None;
        }
        let (builder, mut by_shape) = (self.builder(machine, |_| None), HashMap::new());
        let wide = self.logged().map(|(job, _)| job).filter(|job| builder.is_too_wide(job));
        let mut spread = wide.filter(|job| {
            let shape = (job.memory, job.cpu, job.cards, job.constraints_id);
            *by_shape.entry(shape).or_insert_with(|| builder.spread(job).is_some())
        });
        let line = spread.next()?.line;
        Some(format!(
            "jobs that give no number of nodes and have more CPUs or GPUs than any node, which take the fewest nodes \
             that hold them: {}, such as on line {line}",
            1 + spread.count()
        ))
    }
}

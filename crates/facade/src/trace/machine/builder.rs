//! Gathering nodes as a file is read.

use hashbrown::HashMap;

use super::{Machine, Member, devices};
use crate::node::NodeSpec;
use crate::trace::error::{BadRow, ReadError, quote};
use crate::trace::remarks::Remarks;

/// A machine that is being read.
pub(in crate::trace) struct MachineBuilder {
    members: Vec<Member>,
    /// Each name's position and line.
    seen: HashMap<String, (usize, u64)>,
    devices: u64,
    mentions: u64,
    pub(in crate::trace) remarks: Remarks,
}

impl MachineBuilder {
    /// `sinfo` lists a node once for each partition.
    const MOST_MENTIONS: u64 = 4 * Machine::MAX_NODES as u64;

    pub(in crate::trace) fn new(remarks: Remarks) -> Self {
        Self { members: Vec::new(), seen: HashMap::new(), devices: 0, mentions: 0, remarks }
    }

    /// A node may come again, unchanged, to join more partitions.
    pub(in crate::trace) fn add(
        &mut self,
        line: u64,
        spec: NodeSpec,
        partitions: &str,
    ) -> Result<(), ReadError> {
        let within = |count: u64, what, most: u64| {
            if count > most { Err(ReadError::TooLarge { line, what, most }) } else { Ok(()) }
        };
        self.mentions += 1;
        within(self.mentions, "mentions of nodes", Self::MOST_MENTIONS)?;
        if let Some(&(position, first)) = self.seen.get(spec.host()) {
            let member = &mut self.members[position];
            if member.spec == spec && !partitions.is_empty() {
                member.partitions.extend([",", partitions]);
                return Ok(());
            }
            let cause = format!("node {} is already on line {first}", quote(spec.host()));
            return self
                .remarks
                .skip_or_fail::<()>(line, Err(BadRow::new("repeated node", "", cause)))
                .map(drop);
        }
        self.devices += devices(&spec);
        within(self.devices, "GPUs", Machine::MAX_DEVICES.into())?;
        within(self.members.len() as u64 + 1, "nodes", Machine::MAX_NODES.into())?;
        self.seen.insert(spec.host().to_owned(), (self.members.len(), line));
        self.members.push(Member { spec, partitions: partitions.to_owned() });
        Ok(())
    }

    pub(in crate::trace) fn len(&self) -> usize {
        self.members.len()
    }

    pub(in crate::trace) fn finish(self) -> Result<Machine, ReadError> {
        if self.members.is_empty() {
            return Err(ReadError::Empty { what: "nodes" });
        }
        Ok(Machine { members: self.members, is_pooled: false, remarks: self.remarks })
    }
}

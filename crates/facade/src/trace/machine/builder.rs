//! Gathering nodes as a file is read.

use std::collections::BTreeMap;
use std::sync::Arc;

use hashbrown::HashMap;

use super::states::NodeStates;
use super::{BLOCK, Machine, Member, RACK, Sharing, devices};
use crate::placement::Listing;
use crate::trace::error::{BadRow, ReadError, quote};
use crate::trace::remarks::Remarks;

/// A machine that is being read.
pub(in crate::trace) struct MachineBuilder {
    members: Vec<Member>,
    /// Each name's position and line.
    seen: HashMap<String, (usize, u64)>,
    devices: u64,
    mentions: u64,
    pub(in crate::trace) states: NodeStates,
    pub(in crate::trace) remarks: Remarks,
}

impl MachineBuilder {
    /// `sinfo` lists a node once for each partition.
    const MOST_MENTIONS: u64 = 4 * Machine::MAX_NODES as u64;

    pub(in crate::trace) fn new(remarks: Remarks) -> Self {
        Self {
            members: Vec::new(),
            seen: HashMap::new(),
            devices: 0,
            mentions: 0,
            states: NodeStates::default(),
            remarks,
        }
    }

    pub(in crate::trace) fn add(&mut self, line: u64, new: Member) -> Result<(), ReadError> {
        self.add_weighted(line, new, 0)
    }

    /// The machine has its nodes in order of rising weight, as Slurm tries them. A node may come again,
    /// unchanged, to join more partitions.
    pub(in crate::trace) fn add_weighted(
        &mut self,
        line: u64,
        new: Member,
        weight: u32,
    ) -> Result<(), ReadError> {
        let within = |count: u64, what, most: u64| {
            if count > most { Err(ReadError::TooLarge { line, what, most }) } else { Ok(()) }
        };
        let Member { spec, partitions, shards, .. } = &new;
        self.mentions += 1;
        within(self.mentions, "mentions of nodes", Self::MOST_MENTIONS)?;
        if let Some(&(position, first)) = self.seen.get(spec.host()) {
            let member = &mut self.members[position];
            if member.spec == *spec && member.shards == *shards && !partitions.is_empty() {
                member.partitions.extend([",", partitions]);
                return Ok(());
            }
            let cause = format!("node {} is already on line {first}", quote(spec.host()));
            return self
                .remarks
                .skip_or_fail::<()>(line, Err(BadRow::new("repeated node", "", cause)))
                .map(drop);
        }
        self.devices += devices(spec);
        within(self.devices, "GPUs", Machine::MAX_DEVICES.into())?;
        within(self.members.len() as u64 + 1, "nodes", Machine::MAX_NODES.into())?;
        self.seen.insert(spec.host().to_owned(), (self.members.len(), line));
        self.members
            .push(Member { listing: Listing { weight, position: self.members.len() }, ..new });
        Ok(())
    }

    /// No job can run on such a node, as on a login node. If no node has a partition, the file just does not name them.
    pub(in crate::trace) fn drop_nodes_in_no_partition(&mut self) {
        let is_outside = |member: &&Member| member.partitions.is_empty();
        let count = self.members.iter().filter(is_outside).count();
        if let Some(first) =
            self.members.iter().find(is_outside).filter(|_| count < self.members.len())
        {
            self.remarks.note(format!(
                "nodes in no partition, such as {}, are left out: {count}",
                quote(first.spec.host())
            ));
            self.members.retain(|member| !is_outside(&member));
        }
    }

    pub(in crate::trace) fn len(&self) -> usize {
        self.members.len()
    }

    pub(in crate::trace) fn finish(mut self) -> Result<Machine, ReadError> {
        if self.members.is_empty() {
            return Err(ReadError::Empty { what: "nodes" });
        }
        self.members.sort_by_key(|member| member.listing.weight);
        self.nest_racks();
        self.note_unlike_shards(Sharing::Shard);
        self.note_unlike_shards(Sharing::Mps);
        Ok(Machine {
            members: self.members,
            is_pooled: false,
            out_of_service: self.states.out_of_service.into_iter().collect(),
            stand_ins: Vec::new(),
            pools: Arc::default(),
            remarks: self.remarks,
        })
    }

    /// Sites often number the racks of each block from 1.
    fn nest_racks(&mut self) {
        let mut blocks = BTreeMap::new();
        let mut places = self
            .members
            .iter()
            .filter_map(|Member { spec, .. }| spec.domain(RACK).zip(spec.domain(BLOCK)));
        let Some((rack, _)) =
            places.find(|&(rack, block)| *blocks.entry(rack).or_insert(block) != block)
        else {
            return;
        };
        self.remarks.note(format!(
            "rack {} is in several blocks, so racks are named as in block/rack",
            quote(rack)
        ));
        for Member { spec, .. } in &mut self.members {
            if let Some((rack, block)) = spec.domain(RACK).zip(spec.domain(BLOCK)) {
                *spec = spec.clone().in_rack(format!("{block}/{rack}"));
            }
        }
    }

    fn note_unlike_shards(&mut self, sharing: Sharing) {
        let counts = self
            .members
            .iter()
            .flat_map(|member| &member.shards)
            .filter(|shards| shards.sharing == sharing)
            .map(|shards| shards.on_a_card);
        if let Some((least, most)) =
            counts.clone().min().zip(counts.max()).filter(|(least, most)| least < most)
        {
            self.remarks.note(format!(
                "cards have from {least} to {most} shards; a job's shards count as the largest share that they are of any card it may use"
            ));
        }
    }
}

//! Nodes as `scontrol show nodes` prints them.

use resource_types::Dialect::Slurm;
use resource_types::{Resource, Unit};

use super::gres::Gres;
use super::records::{self, Record, for_each_record};
use crate::node::NodeSpec;
use crate::placement::Listing;
use crate::trace::error::{BadRow, ReadError};
use crate::trace::formats::fields::{check_length, features};
use crate::trace::machine::Member;
use crate::trace::machine::builder::MachineBuilder;
use crate::trace::text::lines::Lines;

const NAME: &str = "NodeName";

/// Keys that `scontrol` prints and a `slurm.conf` never has.
pub(crate) const OWN_KEYS: [&str; 3] = ["CPUTot=", "CPUEfctv=", "TotalCPUs="];

pub(crate) fn is_first_line(text: &str) -> bool {
    records::begins(text, NAME)
}

pub(crate) fn read(lines: &mut Lines<'_>, machine: &mut MachineBuilder) -> Result<(), ReadError> {
    for_each_record(lines, NAME, |record| {
        let state = record.get("State").map_or("", |state| state.text);
        if record.get(NAME).is_some_and(|name| !machine.states.admit(name.text, state)) {
            return Ok(());
        }
        match machine.remarks.skip_or_fail(record.line, member_and_weight(record))? {
            Some((member, weight)) => machine.add_weighted(record.line, member, weight),
            None => Ok(()),
        }
    })?;
    machine.drop_nodes_in_no_partition();
    Ok(())
}

fn member_and_weight(record: &Record) -> Result<(Member, u32), BadRow> {
    let name = check_length(record.require(NAME)?)?;
    // `CPUEfctv` leaves out the cores that are kept for the system.
    let cpus = record.get("CPUEfctv").map_or_else(|| record.require("CPUTot"), Ok)?;
    let mut memory = record.require("RealMemory")?.amount(Slurm, Unit::Mebi, Unit::One)?;
    if let Some(kept) = record.get("MemSpecLimit") {
        memory = (memory.checked_sub(kept.amount(Slurm, Unit::Mebi, Unit::One)?))
            .ok_or_else(|| kept.error("is more than RealMemory"))?;
    }
    let size = Resource::new(memory, cpus.amount(Slurm, Unit::One, Unit::Milli)?);
    let gres = record.get("Gres").map(|cell| match Gres::parse(check_length(cell)?)? {
        gres if gres.cards() > NodeSpec::MAX_DEVICES.into() => {
            Err(cell.error(format_args!("is past the limit of {}", NodeSpec::MAX_DEVICES)))
        }
        gres => Ok(gres),
    });
    let gres = gres.transpose()?.unwrap_or_default();
    let devices: Vec<_> = gres.devices().collect();
    let member = Member {
        shards: gres.shards(&devices),
        gres: gres.others(),
        listing: Listing::default(),
        partitions: record.get("Partitions").map_or("", |cell| cell.text).to_owned(),
        spec: NodeSpec::new(name.text, size)
            .with_devices(devices)
            .with_labels(features(record.get("AvailableFeatures"))?),
    };
    Ok((member, record.get("Weight").map_or(Ok(1), |cell| cell.count(Slurm, u32::MAX))?))
}

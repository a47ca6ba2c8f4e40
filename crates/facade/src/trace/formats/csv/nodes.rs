//! Nodes in a table with common column names, of which `sinfo`'s output and the openb node lists are cases.

use addr_alloc::GroupId;
use resource_types::{Dialect, Resource, Unit};

use crate::host_list;
use crate::node::{DeviceSpec, NodeSpec};
use crate::trace::error::{BadRow, ReadError};
use crate::trace::formats::fields::{
    CPU_NAMES, GPU_NAMES, MEMORY_NAMES, MODEL, PARTITION, bare_memory_note, check_length, features,
};
use crate::trace::formats::slurm::cut_values::CutValues;
use crate::trace::formats::slurm::gres::Gres;
use crate::trace::machine::builder::MachineBuilder;
use crate::trace::machine::{BLOCK, MILLICORES, Machine, Member};
use crate::trace::text::header::{Column, Header, Measure, UNUSED};
use crate::trace::text::lines::Lines;
use crate::trace::text::rows::{Cell, Row, for_each_row};

const QUALIFIERS: &str = "capacity allocatable num number numberof count total";

static CPUS: Column = CPU_NAMES.qualified_by(QUALIFIERS);
static MEMORY: Column = MEMORY_NAMES.qualified_by(QUALIFIERS);
static GPUS: Column = GPU_NAMES.qualified_by(QUALIFIERS);
/// As Alibaba's PAI trace has them: cores, cards, and GB.
static PAI_CPUS: Column = Column::plain("capcpu");
static PAI_GPUS: Column = Column::plain("capgpu");
static PAI_MEMORY: Column = Column::plain("capmem");
static NAME: Column = Column::plain("name node nodename nodeid host hostname sn id")
    .or_else("machine machineid serverid");
static HOST_LIST: Column = Column::plain("nodelist");
/// The log names nodes as `NODELIST` does, so this counts only without that.
static HOSTNAMES: Column = Column::plain("hostnames");
static SOCKETS: Column = Column::plain("sockets");
static CORES_PER_SOCKET: Column = Column::plain("cores");
static THREADS_PER_CORE: Column = Column::plain("threads");
/// Those three, as in `2:16:1`.
static TOPOLOGY: Column = Column::plain("sct");
static COUNT: Column = Column::plain("count nodes quantity");
static RACK: Column = Column::plain("rack");
static BLOCKS: Column = Column::plain("block");
static GROUPS: Column = Column::plain("gpugroups");
static GRES: Column = Column::plain("gres");
static STATE: Column = Column::of(Measure::Label, "state statecompact statelong");
static WEIGHT: Column = Column::of(Measure::Label, "weight");
static FEATURES: Column =
    Column::of(Measure::Label, "features feature availfeatures availablefeatures");
/// `sinfo -l` cuts the features short under `AVAIL_FE`, so those cannot be trusted.
static CUT_FEATURES: Column = Column::of(Measure::Label, "availfe");
static SINFO_UNUSED: Column = Column::of(Measure::Label, "tmpdisk reason avail timelimit");
/// What else `sinfo -o %all` and `sinfo -O all` print.
static SINFO_OTHER: Column = Column::of(
    Measure::Label,
    "activefeatures allocmem allocnodes cluster cpuload cpusaiot defaulttime extra freemem gresused groups jobsize \
     maxcpuspernode nodeaddr nodesai nodesaiot oversubscribe port preemptmode priojobfactor priority priotier \
     reservation root share timestamp version",
);

pub(crate) static COLUMNS: &[&Column] = &[
    &NAME,
    &HOST_LIST,
    &HOSTNAMES,
    &TOPOLOGY,
    &COUNT,
    &RACK,
    &BLOCKS,
    &GROUPS,
    &GRES,
    &CPUS,
    &MEMORY,
    &GPUS,
    &PAI_CPUS,
    &PAI_GPUS,
    &PAI_MEMORY,
    &MODEL,
    &PARTITION,
    &FEATURES,
    &STATE,
    &WEIGHT,
    &CUT_FEATURES,
    &SINFO_UNUSED,
    &UNUSED,
];

pub(crate) fn read(
    lines: &mut Lines<'_>,
    header: Header,
    machine: &mut MachineBuilder,
) -> Result<(), ReadError> {
    let is_sinfo = header.has(&HOST_LIST) || header.has(&HOSTNAMES);
    let header = &if is_sinfo { as_sinfo(header) } else { header };
    header.require_distinct()?;
    let has_factors =
        [&SOCKETS, &CORES_PER_SOCKET, &THREADS_PER_CORE].iter().all(|column| header.has(column));
    if !(has_factors || header.has(&TOPOLOGY) || header.has(&PAI_CPUS)) {
        let advice = if is_sinfo { "; export the nodes with `scontrol show nodes`" } else { "" };
        header.require(&[&CPUS], advice)?;
    }
    if header.has(&PAI_MEMORY) && !header.has(&MEMORY) {
        machine.remarks.note("cap_mem is read as GB, as in Alibaba's GPU trace");
    }
    if is_sinfo && header.has(&WEIGHT) && !header.has(&GRES) && !header.has(&GPUS) {
        machine.remarks.note("sinfo -l lists no GPUs; `scontrol show nodes` does");
    }
    machine.remarks.note_any(header.unknown());
    let dialect = if is_sinfo { Dialect::Slurm } else { Dialect::Kubernetes };
    let mut memory_note = None;
    let mut cut_values = CutValues::default();
    for_each_row(lines, header, |line, row| {
        let nodes = row.and_then(|row| {
            if dialect == Dialect::Kubernetes && memory_note.is_none() {
                memory_note = bare_memory_note(row.get(&MEMORY), line);
            }
            if is_sinfo {
                check_widths(&row, line, &mut cut_values)?;
            }
            let (member, mut names) = (member(&row, dialect)?, names(&row, machine.len())?);
            let weight = row.get(&WEIGHT).filter(|cell| is_sinfo && !cell.is_unknown());
            let weight = weight.map_or(Ok(0), |cell| cell.count(dialect, u32::MAX))?;
            if is_sinfo && row.has(&STATE) {
                names.retain(|name| machine.states.admit(name, row.text(&STATE)));
            }
            Ok((member, names, weight))
        });
        let Some((member, names, weight)) = machine.remarks.skip_or_fail(line, nodes)? else {
            return Ok(());
        };
        names
            .into_iter()
            .try_for_each(|name| machine.add_weighted(line, member.named(name), weight))
    })?;
    machine.remarks.note_any(memory_note);
    cut_values.report(header, &mut machine.remarks);
    Ok(())
}

/// `sinfo` counts `CORES` for each socket, where a table that was written by hand means all of a node's.
fn as_sinfo(header: Header) -> Header {
    let is_per_socket = |name: &String| name == "CORES" || name.eq_ignore_ascii_case("sockets");
    let cores = header.names.iter().any(is_per_socket).then_some(&CORES_PER_SOCKET);
    let own = cores.into_iter().chain([&SOCKETS, &THREADS_PER_CORE, &SINFO_OTHER]);
    header.of_sinfo(&own.chain(COLUMNS.iter().copied()).collect::<Vec<_>>())
}

fn check_widths(row: &Row<'_>, line: u64, cut_values: &mut CutValues) -> Result<(), BadRow> {
    // `sinfo -l` makes the columns of names as wide as their longest values.
    if !row.has(&CUT_FEATURES) {
        cut_values.check(row, line, host_column(row))?;
        cut_values.check(row, line, &PARTITION)?;
    }
    for column in [&CPUS, &MEMORY, &FEATURES, &WEIGHT] {
        cut_values.check(row, line, column)?;
    }
    cut_values.check_gres(row, line, &GRES)
}

fn host_column(row: &Row<'_>) -> &'static Column {
    if row.has(&HOST_LIST) { &HOST_LIST } else { &HOSTNAMES }
}

/// Refuses the like of `32+`, with which `sinfo` sums up unlike nodes.
fn of_one_size(cell: Cell<'_>) -> Result<Cell<'_>, BadRow> {
    if cell.text.ends_with('+') || cell.text.contains("+:") {
        return Err(cell.error("stands for nodes of several sizes; run sinfo with -N"));
    }
    Ok(cell)
}

/// The thousandths of a CPU that a node's sockets, cores and threads come to.
fn cpu_of_topology(row: &Row<'_>) -> Result<u64, BadRow> {
    /// Three such factors cannot overflow.
    const MOST: u32 = u16::MAX as u32;
    let factor = |column| of_one_size(row.get(column).ok_or_else(|| row.missing(column))?);
    let factors = if row.has(&TOPOLOGY) {
        let cell = factor(&TOPOLOGY)?;
        let factors: Vec<_> = cell.text.split(':').map(|text| cell.part(text)).collect();
        factors
            .try_into()
            .map_err(|_| cell.error("is not sockets, cores and threads, such as 2:16:1"))?
    } else {
        [factor(&SOCKETS)?, factor(&CORES_PER_SOCKET)?, factor(&THREADS_PER_CORE)?]
    };
    factors.iter().try_fold(MILLICORES, |product, cell| {
        Ok(product * u64::from(cell.count(Dialect::Slurm, MOST)?))
    })
}

fn short_text<'a>(row: &'a Row<'_>, column: &'static Column) -> Result<&'a str, BadRow> {
    row.get(column).map(check_length).transpose()?;
    Ok(row.text(column))
}

/// What the row's nodes have in common.
fn member(row: &Row<'_>, dialect: Dialect) -> Result<Member, BadRow> {
    let amount = |column, bare, unit| {
        row.filled(column)?.map_or(Ok(0), |cell| of_one_size(cell)?.amount(dialect, bare, unit))
    };
    let memory = match dialect {
        _ if !row.has(&MEMORY) => amount(&PAI_MEMORY, Unit::Giga, Unit::One)?,
        Dialect::Slurm => amount(&MEMORY, Unit::Mebi, Unit::One)?,
        _ => amount(&MEMORY, Unit::One, Unit::One)?,
    };
    let cpu = match [&CPUS, &PAI_CPUS].into_iter().find(|column| row.has(column)) {
        Some(column) => amount(column, Unit::One, Unit::Milli)?,
        None => cpu_of_topology(row)?,
    };
    let size = Resource::new(memory, cpu);
    let gres = row
        .get(&GRES)
        .map(|cell| Gres::parse(check_length(cell)?))
        .transpose()?
        .unwrap_or_default();
    let devices = devices(row, dialect, &gres)?;
    let shards = gres.shards(&devices);
    let spec = match &devices[..] {
        [] => NodeSpec::new("", size).with_model(short_text(row, &MODEL)?),
        _ => NodeSpec::new("", size).with_devices(devices),
    };
    let spec = spec.with_labels(features(row.get(&FEATURES))?);
    Ok(Member {
        spec: spec.in_rack(short_text(row, &RACK)?).in_domain(BLOCK, short_text(row, &BLOCKS)?),
        partitions: short_text(row, &PARTITION)?.to_owned(),
        shards,
        gres: gres.others(),
        listing: crate::placement::Listing::default(),
    })
}

/// The other columns overrule `gres`, except that one model cannot stand for several.
fn devices(row: &Row<'_>, dialect: Dialect, gres: &Gres<'_>) -> Result<Vec<DeviceSpec>, BadRow> {
    let most = NodeSpec::MAX_DEVICES.into();
    let cards = match (row.get(if row.has(&GPUS) { &GPUS } else { &PAI_GPUS }), row.get(&GRES)) {
        (Some(gpus), _) => gpus.count(dialect, most)?,
        (None, Some(cell)) if gres.cards() > most => {
            return Err(cell.error(format_args!("is past the limit of {most}")));
        }
        (None, _) => gres.cards(),
    };
    let mut devices: Vec<_> = match cards {
        _ if cards == gres.cards() => gres.devices().collect(),
        _ if gres.models().all(|model| Some(model) == gres.models().next()) => {
            vec![DeviceSpec::new(gres.models().next().unwrap_or_default()); cards as usize]
        }
        _ => {
            let cause =
                format!("is not the {} GPUs of unlike models that gres lists", gres.cards());
            return Err(row
                .get(&GPUS)
                .map_or_else(|| row.missing(&GPUS), |cell| cell.error(cause)));
        }
    };
    let model = short_text(row, &MODEL)?;
    if !model.is_empty() && devices.iter().all(|device| device.model() == devices[0].model()) {
        let named = DeviceSpec::new(model);
        devices = devices.iter().map(|device| named.clone().in_group(device.group())).collect();
    }
    let Some(cell) = row.get(&GROUPS).filter(|_| cards > 0) else { return Ok(devices) };
    let groups = cell.count(dialect, most)?.max(1);
    if cards % groups != 0 {
        return Err(cell.error(format_args!("does not divide {cards} GPUs evenly")));
    }
    let in_group = |(device, index): (DeviceSpec, u32)| {
        device.in_group(GroupId::new(index / (cards / groups)))
    };
    Ok(devices.into_iter().zip(0..).map(in_group).collect())
}

/// `before` is how many nodes came earlier.
fn names(row: &Row<'_>, before: usize) -> Result<Vec<String>, BadRow> {
    if let Some(list) = row.name(host_column(row))? {
        return host_list::expand(list.text).ok_or_else(|| {
            list.error(format_args!(
                "is not a list such as n[01-16] of up to {} nodes",
                Machine::MAX_NODES
            ))
        });
    }
    let count = row.filled(&COUNT)?.map(|cell| cell.count(Dialect::Kubernetes, Machine::MAX_NODES));
    let name = row.name(&NAME)?.map(check_length).transpose()?;
    Ok(match (name, count.transpose()?.unwrap_or(1) as usize) {
        (Some(name), 1) => vec![name.text.to_owned()],
        (Some(name), count) => (1..=count).map(|copy| format!("{}-{copy}", name.text)).collect(),
        (None, count) => (1..=count).map(|copy| format!("node-{}", before + copy)).collect(),
    })
}

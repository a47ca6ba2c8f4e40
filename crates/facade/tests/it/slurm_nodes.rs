//! Nodes as Slurm's commands print them.

use allotter::trace::Reader;
use insta::assert_snapshot;

const SCONTROL: &str = "\
NodeName=g1 Arch=x86_64 CoresPerSocket=4
   CPUAlloc=0 CPUEfctv=6 CPUTot=8 CPULoad=1.42
   Gres=gpu:a100:2(S:0-1)
   OS=Linux 5.14.0 #1 SMP Weight=0
   RealMemory=4096 AllocMem=0 FreeMem=N/A Sockets=2 Boards=1
   CoreSpecCount=1 CPUSpecList=6-7 MemSpecLimit=1024
   State=IDLE+DRAIN ThreadsPerCore=1 TmpDisk=0 Weight=10 Owner=N/A MCS_label=N/A
   Partitions=batch,gpu
   AllocTRES=
   Reason=low memory, RealMemory=1 [root@2026-03-02T09:00:00]

NodeName=c2 CoresPerSocket=4
   CPUAlloc=0 CPUTot=4 CPULoad=N/A
   Gres=(null)
   OS=Linux RealMemory=2048 AllocMem=0
   State=IDLE+CLOUD+POWERED_DOWN Weight=1
   Partitions=batch
   Comment=was NodeName=c9 with MemSpecLimit=2000

NodeName=c1 CPUTot=4
   RealMemory=1024
   State=MIXED Weight=1
   Partitions=batch

NodeName=later CPUTot=4
   RealMemory=1024
   State=FUTURE Weight=1
";

/// The nodes in order and the warnings, or the error.
fn describe(text: &str) -> String {
    let machine = match Reader::new().read_nodes(text.as_bytes()) {
        Ok(machine) => machine,
        Err(error) => return error.to_string(),
    };
    let schema = allotter::schema();
    let nodes =
        machine.nodes().map(|node| format!("{} {}", node.host(), schema.display(node.capacity())));
    nodes.chain(machine.remarks().notes().map(str::to_owned)).collect::<Vec<_>>().join("\n")
}

#[test]
fn scontrol_gives_what_jobs_can_use_in_order_of_weight() {
    assert_snapshot!(describe(SCONTROL));
    assert_eq!(describe(&SCONTROL.replace("\n   ", " ").replace("\n\n", "\n")), describe(SCONTROL));
}

#[test]
fn a_bad_record_names_its_line_and_key() {
    let faults =
        [("CPUEfctv=6", "CPUEfctv=six"), ("Limit=1024", "Limit=5000"), ("RealMemory=2048", "")];
    assert_snapshot!(faults.map(|(good, bad)| describe(&SCONTROL.replace(good, bad))).join("\n"));
}

#[test]
fn long_sinfo_has_states_weights_and_reasons_with_spaces() {
    assert_snapshot!(describe(
        "Mon Mar 02 09:00:00 2026
NODELIST   NODES PARTITION       STATE CPUS    S:C:T MEMORY TMP_DISK WEIGHT AVAIL_FE REASON
c01            1    batch*        idle 32     2:8:2   1024        0     20   (null) none
c02            1    batch*       down* 32     2:8:2   1024        0      1   (null) Not responding
c02            1     debug       down* 32     2:8:2   1024        0      1   (null) Not responding
c03            1    batch*    draining 32     2:8:2   1024        0      1   ib,avx \"bad disk, see ti
c04            1    batch*      future 32     2:8:2   1024        0      1   (null) none"
    ));
}

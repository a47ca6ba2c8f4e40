//! SWF, sacct, SLS and the tables of jobs and nodes, through gzip and UTF-16, and on to a cluster.

#![no_main]

use allotter::Ratio;
use allotter::trace::{HORIZON, Reader};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let lenient = Reader::new().with_skip_bad(true);
    let lenient = if bytes.len().is_multiple_of(8) { lenient.without_times() } else { lenient };
    let nodes = "name,count,cpus,memory,gpus,model,partition\nn,2,8,1Gi,2,T4,batch";

    if let Ok(trace) = lenient.read_jobs(bytes) {
        let given = Reader::new().read_nodes(nodes.as_bytes()).unwrap();
        for machine in [Some(given), trace.peak_machine()].iter().flatten() {
            for job in trace.jobs(machine).into_iter().flatten() {
                assert!(job.submit_time().as_millis() >= 0 && !job.run_time().is_zero());
                assert!(job.submit_time().as_millis().unsigned_abs() <= 2 * HORIZON.as_millis());
            }
        }
    } else if let Ok(machine) = lenient.read_nodes(bytes) {
        // A million nodes are allowed, and would slow the search for nothing.
        if machine.nodes().map(|node| node.capacity().get(allotter::GPU) + 1000).sum::<u64>()
            < 1_000_000
        {
            machine.cluster(allotter::schema()).ok();
            let doubled = machine.scaled(Ratio::whole(2)).unwrap();
            assert_eq!(doubled.nodes().len(), 2 * machine.nodes().len());
        }
    }
});

//! One optional file of a Slurm site's export, beside the sample's others, and on through a replay.

#![no_main]

use allotter::queue::Policy;
use allotter::sim::Simulation;
use allotter::trace::Reader;
use allotter::{Placement, Queue};

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../crates/facade/examples/site");
const OPTIONAL: [&str; 7] =
    ["config", "partitions", "associations", "qos", "reservations", "events", "period"];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for fuzzed in OPTIONAL {
        let open = |name: &str| {
            let is_fuzzed = name.starts_with(fuzzed);
            let file = if is_fuzzed {
                Ok(bytes.to_vec())
            } else {
                std::fs::read(format!("{SAMPLE}/{name}"))
            };
            file.map(std::io::Cursor::new)
        };
        let Ok(export) = Reader::new().with_skip_bad(true).read_export(open) else { continue };
        let mut cluster = export.machine().cluster(allotter::schema()).unwrap();
        let (pinned, outages) = (export.reserve_on(&mut cluster), export.outages(&cluster));
        let figures = Simulation::new(cluster, Queue::new(Policy::Easy), Placement::first_fit())
            .with_slurm(export.slurm().clone())
            .with_outages(outages)
            .run(export.jobs(export.machine(), &pinned));
        assert!(figures.waits().count() <= 4);
    }
});

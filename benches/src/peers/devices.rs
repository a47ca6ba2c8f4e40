//! The twin of `DeviceWork.java`.

use addr_alloc::{AddressAllocator, Need, Strategy};
use anyhow::{Context, Result};

use super::{Draws, Peers, Row};

const COUNT: usize = 64;

pub(super) fn rows(peers: &mut Peers<'_>) {
    for (devices, size) in [(8, "8"), (1024, "1,024")] {
        let mut names: Vec<_> = (0..devices).map(|index: u64| index.to_string()).collect();
        let mut gpus = allocator(&names);
        names.sort();
        let row = |what, operation, target| Row {
            name: format!("{what}, {size} addresses"),
            peer: "spark ResourceAllocator",
            target,
            workload: format!("devices:{operation}:{devices}"),
            operations: COUNT,
        };

        let mut draws = Draws::new();
        let name = |index: u64| &*names[usize::try_from(index % devices).expect("it is small")];
        let pairs: Vec<_> = (0..COUNT)
            .map(|_| draws.below(devices))
            .map(|first| [name(first), name(first + 1)])
            .collect();
        peers.row(&row("acquire and release two by name", "names", 3.0), |verify| {
            let mut checksum = 0;
            for pair in &pairs {
                gpus.acquire(pair)?;
                checksum += if verify { number(gpus.assigned().next())? } else { 0 };
                gpus.release(pair)?;
            }
            Ok(checksum)
        });

        // In string order, so that the first that is free is the one that Spark lists first.
        let mut gpus = allocator(&names);
        gpus.acquire(&names[..names.len() / 2]).expect("all are free");
        peers.row(&row("pick a device, take it, give it back", "pick", 30.0), |verify| {
            let mut checksum = 0;
            for _ in 0..COUNT {
                let lease = gpus.allocate(Need::share(1), Strategy::First)?;
                checksum += if verify {
                    number(gpus.lease(lease).and_then(|lease| lease.addresses().next()))?
                } else {
                    0
                };
                gpus.release_lease(lease)?;
            }
            Ok(checksum)
        });
    }
}

fn number(address: Option<&str>) -> Result<u64> {
    Ok(address.context("nothing is held")?.parse()?)
}

fn allocator(names: &[String]) -> AddressAllocator {
    AddressAllocator::new("gpu", names, 1).expect("the names are distinct")
}

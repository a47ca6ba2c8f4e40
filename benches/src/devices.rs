//! `AddressAllocator` against `DeviceWork.java`, and against the same done with a map or a list.

use addr_alloc::{AddressAllocator, Need, Strategy};
use anyhow::{Context, Result};
use hashbrown::HashMap;

use crate::mix::{Draws, mix};
use crate::{Side, Suite, jvm};

const COUNT: usize = 64;

pub(crate) fn rows(suite: &mut Suite) {
    const SPARK: &str = "spark ResourceAllocator";
    let by_uuid = || Ok([by_uuid()?, by_uuid_in_map()?]);
    suite
        .row("take and give back two by UUID, of 8", "rust hashbrown::HashMap", 0.5, by_uuid)
        .headline();
    for (devices, size) in [(8, "8"), (1024, "1,024")] {
        let spark = move |operation| jvm::side(COUNT, &format!("devices:{operation}:{devices}"));
        let name = format!("take and give back two by name, of {size}");
        suite.row(&name, SPARK, 3.0, move || Ok([by_name(devices)?, spark("names")?]));

        let name = format!("pick, take and give back one, of {size}");
        if devices > 8 {
            let list = move || Ok([pick(devices)?, pick_in_list(devices)?]);
            suite.row(&name, "rust Vec, scanned", 1.0, list).headline();
        }
        suite.row(&name, SPARK, 30.0, move || Ok([pick(devices)?, spark("pick")?]));
    }
}

/// In string order, so that the first that is free is the one that Spark lists first.
fn names(devices: usize) -> Vec<String> {
    let mut names: Vec<_> = (0..devices).map(|index| index.to_string()).collect();
    names.sort();
    names
}

fn pairs(names: &[String]) -> Result<Vec<[String; 2]>> {
    let mut draws = Draws::new();
    let pair = |_| {
        let first = usize::try_from(draws.below(names.len() as u64))?;
        Ok([first, first + 1].map(|index| names[index % names.len()].clone()))
    };
    (0..COUNT).map(pair).collect()
}

fn by_name(devices: usize) -> Result<Side> {
    let names = names(devices);
    // As a discovery script lists them.
    let numbered: Vec<_> = (0..devices).map(|index| index.to_string()).collect();
    let (mut gpus, pairs) = (AddressAllocator::new("gpu", &numbered, 1)?, pairs(&names)?);
    Side::batch(COUNT, move |verify| {
        let mut checksum = 0;
        for pair in &pairs {
            gpus.acquire(pair)?;
            checksum += if verify { number(gpus.assigned().next())? } else { 0 };
            gpus.release(pair)?;
        }
        Ok(checksum)
    })
}

/// Names that must be hashed, as numbers need not be.
fn uuids() -> Vec<String> {
    (0..8)
        .map(|index| format!("GPU-{:016x}{:016x}", mix(index, u64::MAX), mix(8 + index, u64::MAX)))
        .collect()
}

fn by_uuid() -> Result<Side> {
    let (mut gpus, pairs) = (AddressAllocator::new("gpu", uuids(), 1)?, pairs(&uuids())?);
    let take_and_give_back = move || {
        pairs.iter().try_for_each(|pair| {
            gpus.acquire(pair)?;
            Ok(gpus.release(pair)?)
        })
    };
    Ok(Side::short(take_and_give_back).per(COUNT))
}

/// It keeps no list of free devices, and would not undo a refusal.
fn by_uuid_in_map() -> Result<Side> {
    let pairs = pairs(&uuids())?;
    let mut free: HashMap<_, u64> = uuids().into_iter().map(|name| (name, 1)).collect();
    let take_and_give_back = move || {
        for pair in &pairs {
            for name in pair {
                *free.get_mut(name).filter(|slots| **slots > 0).context("it is taken")? -= 1;
            }
            for name in pair {
                *free.get_mut(name).filter(|slots| **slots == 0).context("it is free")? += 1;
            }
        }
        Ok(())
    };
    Ok(Side::short(take_and_give_back).per(COUNT))
}

/// The first half is taken.
fn pick(devices: usize) -> Result<Side> {
    let names = names(devices);
    let mut gpus = AddressAllocator::new("gpu", &names, 1)?;
    gpus.acquire(&names[..devices / 2])?;
    Side::batch(COUNT, move |verify| {
        let mut checksum = 0;
        for _ in 0..COUNT {
            let lease = gpus.allocate(Need::share(1), Strategy::First)?;
            if verify {
                checksum += number(gpus.lease(lease).and_then(|lease| lease.addresses().next()))?;
            }
            gpus.release_lease(lease)?;
        }
        Ok(checksum)
    })
}

fn pick_in_list(devices: usize) -> Result<Side> {
    let names = names(devices);
    let mut free: Vec<_> = (0..devices).map(|index| u64::from(index >= devices / 2)).collect();
    Side::batch(COUNT, move |verify| {
        let mut checksum = 0;
        for _ in 0..COUNT {
            let index = free.iter().position(|&slots| slots > 0).context("all are taken")?;
            free[index] -= 1;
            checksum += if verify { number(Some(&names[index]))? } else { 0 };
            std::hint::black_box(&mut free)[index] += 1;
        }
        Ok(checksum)
    })
}

fn number(address: Option<&str>) -> Result<u64> {
    Ok(address.context("nothing is held")?.parse()?)
}

//! `AddressAllocator` against `DeviceWork.java`, and against the same done with a map or a list.

use std::collections::HashMap;

use addr_alloc::{AddressAllocator, Need, Strategy};
use anyhow::{Context, Result};

use crate::mix::Draws;
use crate::{Side, Suite, jvm};

const COUNT: usize = 64;

pub(crate) fn rows(suite: &mut Suite) {
    const SPARK: &str = "spark ResourceAllocator";
    for (devices, size) in [(8, "8"), (1024, "1,024")] {
        let spark = move |operation| jvm::side(COUNT, &format!("devices:{operation}:{devices}"));
        let name = format!("take and give back two by name, of {size}");
        let map = move || Ok([by_name(devices)?, by_name_in_map(devices)?]);
        suite.row(&name, "rust HashMap", 1.0, map).headline_if(devices == 8);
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

/// Each name is looked up once a call, and a refusal is not undone.
fn by_name_in_map(devices: usize) -> Result<Side> {
    let names = names(devices);
    let pairs = pairs(&names)?;
    let mut free: HashMap<_, u64> = names.into_iter().map(|name| (name, 1)).collect();
    Side::batch(COUNT, move |verify| {
        let mut checksum = 0;
        for pair in &pairs {
            for name in pair {
                *free.get_mut(name).filter(|slots| **slots > 0).context("it is taken")? -= 1;
            }
            checksum += if verify { number(pair.iter().min().map(String::as_str))? } else { 0 };
            for name in pair {
                *free.get_mut(name).filter(|slots| **slots == 0).context("it is free")? += 1;
            }
        }
        Ok(checksum)
    })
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

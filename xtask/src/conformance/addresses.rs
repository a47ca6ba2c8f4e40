//! Cases on acquiring and releasing addresses.

use addr_alloc::{AcquireError, AddressAllocator, ReleaseError};
use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::Value;

#[derive(Deserialize)]
struct Case {
    addresses: Vec<String>,
    slots: u64,
    #[serde(flatten)]
    lists: Lists,
    ops: Vec<Step>,
}

#[derive(Deserialize)]
struct Step {
    op: String,
    addrs: Vec<String>,
    error: Option<String>,
    #[serde(flatten)]
    lists: Lists,
}

#[derive(Deserialize)]
struct Lists {
    available: Option<Vec<String>>,
    assigned: Option<Vec<String>>,
}

pub(super) fn check(case: &Value) -> Result<()> {
    let case = Case::deserialize(case)?;
    let mut allocator = AddressAllocator::new("gpu", case.addresses, case.slots)?;
    case.lists.check(&allocator).context("at the start")?;
    for (number, step) in (1..).zip(&case.ops) {
        step.apply(&mut allocator).with_context(|| format!("operation {number} ({})", step.op))?;
    }
    Ok(())
}

impl Step {
    fn apply(&self, allocator: &mut AddressAllocator) -> Result<()> {
        let got = match self.op.as_str() {
            "acquire" => allocator.acquire(&self.addrs).err().map(|error| match error {
                AcquireError::Unknown(_) => "unknown_address".to_owned(),
                AcquireError::NotAvailable { .. } => "not_available".to_owned(),
                other => other.to_string(),
            }),
            "release" => allocator.release(&self.addrs).err().map(|error| match error {
                ReleaseError::Unknown(_) => "unknown_address".to_owned(),
                ReleaseError::NotAssigned { .. } => "not_assigned".to_owned(),
                other => other.to_string(),
            }),
            other => bail!("unknown operation {other:?}"),
        };
        ensure!(got == self.error, "expected error {:?}, got {got:?}", self.error);
        self.lists.check(allocator)
    }
}

impl Lists {
    fn check(&self, allocator: &AddressAllocator) -> Result<()> {
        compare("available", self.available.as_deref(), allocator.available())?;
        compare("assigned", self.assigned.as_deref(), allocator.assigned())
    }
}

fn compare<'a>(
    list: &str,
    expected: Option<&[String]>,
    got: impl Iterator<Item = &'a str>,
) -> Result<()> {
    let Some(expected) = expected else { return Ok(()) };
    let got: Vec<_> = got.collect();
    ensure!(got == expected, "expected {list} {expected:?}, got {got:?}");
    Ok(())
}

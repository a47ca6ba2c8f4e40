//! The stored form of an allocator. Loading replays it through the checks of the public calls.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::{AddError, AddressAllocator, ClaimError, DeviceSpec, GroupId, LeaseId, UnknownAddress};

const VERSION: u32 = 1;

/// Leaves more ids than any program can use up.
const LAST_LOADABLE_LEASE: LeaseId = LeaseId(u64::MAX / 2);

#[derive(Serialize, Deserialize)]
#[serde(rename = "AddressAllocator", deny_unknown_fields)]
struct Stored {
    #[serde(deserialize_with = "known_version")]
    version: u32,
    name: String,
    devices: Vec<StoredDevice>,
    leases: Vec<StoredLease>,
    next_lease: LeaseId,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct StoredDevice {
    address: String,
    slots: u64,
    group: Option<GroupId>,
    enabled: bool,
    acquired: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct StoredLease {
    id: LeaseId,
    slots: Vec<(String, u64)>,
}

#[derive(Debug, thiserror::Error)]
enum LoadError {
    #[error(transparent)]
    Device(#[from] AddError),
    #[error("address {address:?} has {acquired} slots acquired, of {slots}")]
    Acquired { address: String, acquired: u64, slots: u64 },
    #[error("lease {0}: ids must rise, and stay below next_lease")]
    Order(LeaseId),
    #[error("lease {0}: {1}")]
    Address(LeaseId, UnknownAddress),
    #[error("lease {0}: {1}")]
    Claim(LeaseId, ClaimError),
    #[error("next_lease {0} is above {LAST_LOADABLE_LEASE}")]
    NextLease(LeaseId),
}

/// Checked as it is read, so that a later format is named as such and not as a wrong field.
fn known_version<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u32, D::Error> {
    match u32::deserialize(deserializer)? {
        VERSION => Ok(VERSION),
        other => Err(de::Error::custom(format_args!(
            "format version {other} is not known; this build reads version {VERSION}"
        ))),
    }
}

impl Stored {
    fn load(self) -> Result<AddressAllocator, LoadError> {
        let specs = self.devices.iter().map(|device| DeviceSpec {
            address: device.address.clone(),
            slots: device.slots,
            group: device.group,
        });
        let mut allocator = AddressAllocator::from_devices(self.name, specs)?;
        for (index, &StoredDevice { ref address, slots, acquired, .. }) in
            self.devices.iter().enumerate()
        {
            let Some(free) = slots.checked_sub(acquired) else {
                return Err(LoadError::Acquired { address: address.clone(), acquired, slots });
            };
            allocator.stock.update(index, |slots| (slots.free, slots.acquired) = (free, acquired));
        }

        if self.next_lease > LAST_LOADABLE_LEASE {
            return Err(LoadError::NextLease(self.next_lease));
        }
        for StoredLease { id, slots } in self.leases {
            if !(allocator.ledger.next..self.next_lease).contains(&id) {
                return Err(LoadError::Order(id));
            }
            let parts =
                slots.iter().map(|(address, held)| Ok((allocator.look_up(address)?, *held)));
            let parts: Result<Vec<_>, _> = parts.collect();
            let parts = parts.map_err(|error| LoadError::Address(id, error))?;
            allocator.ledger.next = id;
            allocator.claim_exact(parts).map_err(|error| LoadError::Claim(id, error))?;
        }
        allocator.ledger.next = self.next_lease;

        // Last, because a disabled device keeps its leases but would refuse them.
        for (index, device) in self.devices.iter().enumerate() {
            allocator.stock.update(index, |slots| slots.enabled = device.enabled);
        }
        Ok(allocator)
    }
}

impl Serialize for AddressAllocator {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let devices = self.devices().map(|device| StoredDevice {
            address: device.address().to_owned(),
            slots: device.slots(),
            group: device.group(),
            enabled: device.is_enabled(),
            acquired: device.acquired(),
        });
        let leases = self.leases().map(|lease| {
            let slots = lease.addresses().map(str::to_owned).zip(lease.parts().map(|part| part.1));
            StoredLease { id: lease.id(), slots: slots.collect() }
        });
        let stored = Stored {
            version: VERSION,
            name: self.name().to_owned(),
            devices: devices.collect(),
            leases: leases.collect(),
            next_lease: self.ledger.next,
        };
        stored.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for AddressAllocator {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Stored::deserialize(deserializer)?.load().map_err(de::Error::custom)
    }
}

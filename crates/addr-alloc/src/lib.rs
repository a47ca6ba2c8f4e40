#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod allocator;
mod by_name;
mod by_need;
mod catalog;
mod describe;
mod device;
#[cfg(feature = "serde")]
mod discovery;
mod joint;
mod lease;
mod need;
mod search;
mod stock;
#[cfg(feature = "serde")]
mod stored;
mod vacancy;

pub use allocator::{AddressAllocator, RemoveError, UnknownAddress};
pub use by_name::{AcquireError, ReleaseError};
pub use by_need::{Choice, ClaimError, FindError};
pub use catalog::AddError;
pub use device::{Device, DeviceSpec, GroupId};
#[cfg(feature = "serde")]
pub use discovery::Discovery;
pub use joint::{Alignment, Joint, JointError, allocate_together, find_together};
pub use lease::{Lease, LeaseId, UnknownLease};
pub use need::{Need, Strategy};
pub use vacancy::Vacancy;

//! NVIDIA's MIG slices, as shares of a card.

use allotter::request::SLOTS_PER_DEVICE;

/// The device plugin offers each profile as a resource, whose name has this before the profile's.
pub(super) const RESOURCE_PREFIX: &str = "nvidia.com/mig-";

/// The profiles of the A30 and the RTX PRO 6000, whose cards have four compute slices. Other cards have seven.
const IN_QUARTERS: [&str; 6] = ["1g.6gb", "2g.12gb", "4g.24gb", "1g.24gb", "2g.48gb", "4g.96gb"];

/// The library's slots for a profile such as `3g.40gb`. They are rounded down, so that a card's slices add up to no more than a card.
pub(super) fn slots(profile: &str) -> Option<u64> {
    let (count, _) = profile.split_once(['g', 'c'])?;
    let of_card = if IN_QUARTERS.iter().any(|name| profile.starts_with(name)) { 4 } else { 7 };
    Some(count.parse::<u64>().ok()?.min(of_card) * u64::from(SLOTS_PER_DEVICE) / of_card)
}

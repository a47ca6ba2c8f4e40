//! The times that agents chose, kept from one adoption of a file to the next.

use std::collections::BTreeMap;

use rle_plan::Reservation;

/// What each entry of a file asked when it was last [adopted](super::Reservations::adopt_keeping), and the times that
/// agents chose.
///
/// With the `serde` feature it can be stored, so that a restart moves no reservation.
#[derive(Debug, Clone, Default, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(try_from = "Stored", into = "Stored"))]
pub struct ChosenTimes {
    /// By the [text](super::entry::Entry::text) of each entry, which has its id, the times that an agent chose for it.
    pub(super) by_text: BTreeMap<String, Option<Reservation>>,
}

#[cfg(feature = "serde")]
#[derive(serde::Serialize, serde::Deserialize)]
struct Stored {
    version: u32,
    entries: BTreeMap<String, Option<Reservation>>,
}

#[cfg(feature = "serde")]
impl From<ChosenTimes> for Stored {
    fn from(chosen: ChosenTimes) -> Self {
        Self { version: 1, entries: chosen.by_text }
    }
}

#[cfg(feature = "serde")]
impl TryFrom<Stored> for ChosenTimes {
    type Error = String;

    fn try_from(Stored { version, entries }: Stored) -> Result<Self, String> {
        match version {
            1 => Ok(Self { by_text: entries }),
            _ => Err(format!("the chosen times have version {version}, and only 1 can be read")),
        }
    }
}

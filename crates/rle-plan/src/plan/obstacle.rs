//! What a failed check tells the search for a start.

/// Why a reservation cannot start where it was tried, in milliseconds of shift.
pub(super) struct Obstacle {
    /// Every shift shorter than this fails too.
    pub(super) clear_after: i128,
    /// Those shifts also fail whole cycles later, for up to this much further.
    pub(super) repeats_for: i128,
}

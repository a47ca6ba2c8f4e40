//! Arithmetic on things that repeat.

use resource_types::{Span, Time};

/// How far `time` lies into its period, counting periods from time zero.
#[inline]
pub(crate) fn phase(time: Time, period: Span) -> u64 {
    let (time, period) = (time.as_millis(), period.as_millis());
    let rest = time.unsigned_abs() % period;
    if time < 0 && rest > 0 { period - rest } else { rest }
}

/// The longest span that divides both.
pub(crate) fn gcd(a: Span, b: Span) -> Span {
    let (mut a, mut b) = (a.as_millis(), b.as_millis());
    while b > 0 {
        (a, b) = (b, a % b);
    }
    Span::from_millis(a)
}

/// The shortest span that both divide. They must divide some [`Span`], such as a plan's longest.
pub(crate) fn lcm(a: Span, b: Span) -> Span {
    Span::from_millis(a.as_millis() / gcd(a, b).as_millis() * b.as_millis())
}

/// One millisecond: the period of what never changes.
pub(crate) const TICK: Span = Span::from_millis(1);

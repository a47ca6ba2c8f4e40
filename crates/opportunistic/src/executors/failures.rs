//! The failures that still count, and the hosts that are excluded for them.

use std::collections::{BTreeMap, VecDeque};

use resource_types::{Span, Time};

#[derive(Debug, Clone, Default)]
pub(super) struct Failures {
    pub(super) window: Option<Span>,
    /// How many failures exclude a host, and for how long.
    pub(super) exclusion: Option<(u32, Span)>,
    /// How many hosts the manager has; 0 if that is not known.
    pub(super) host_count: usize,

    /// How many failures never expire.
    lasting: u32,
    /// When each of the others expires, and the host that it counts against; the oldest first.
    expiring: VecDeque<(Time, Option<String>)>,
    /// The expiry of each failure on a host since it was last excluded. No list is empty.
    by_host: BTreeMap<String, Vec<Option<Time>>>,
    /// When each excluded host returns.
    excluded: BTreeMap<String, Time>,
}

impl Failures {
    /// Returns whether that excludes the host.
    pub(super) fn record(&mut self, host: Option<&str>, now: Time) -> bool {
        // Executors that were on their way to a host when it was excluded must not end the application.
        if host.is_some_and(|host| self.is_excluded(host)) {
            return false;
        }
        let host = host.filter(|_| self.exclusion.is_some());
        let expiry = self.window.and_then(|window| now.checked_add(window));
        match expiry {
            Some(expiry) => self.expiring.push_back((expiry, host.map(str::to_owned))),
            None => self.lasting = self.lasting.saturating_add(1),
        }

        let (Some(host), Some((limit, span))) = (host, self.exclusion) else { return false };
        let on_host = self.by_host.entry(host.to_owned()).or_default();
        on_host.push(expiry);
        let excludes = on_host.len() >= limit as usize;
        if excludes {
            self.by_host.remove(host);
            self.excluded.insert(host.to_owned(), now.saturating_add(span));
        }
        excludes
    }

    /// Drops what has expired by `now`, and returns whether a host has returned.
    pub(super) fn advance(&mut self, now: Time) -> bool {
        while let Some((_, host)) = self.expiring.pop_front_if(|(expiry, _)| *expiry <= now) {
            if let Some(host) = host
                && let Some(on_host) = self.by_host.get_mut(&host)
            {
                on_host.retain(|expiry| expiry.is_none_or(|expiry| expiry > now));
                if on_host.is_empty() {
                    self.by_host.remove(&host);
                }
            }
        }
        self.excluded.extract_if(.., |_, until| *until <= now).count() > 0
    }

    pub(super) fn clear(&mut self) {
        *self = Self {
            window: self.window,
            exclusion: self.exclusion,
            host_count: self.host_count,
            ..Self::default()
        };
    }

    pub(super) fn count(&self) -> u32 {
        self.lasting.saturating_add(self.expiring.len().try_into().unwrap_or(u32::MAX))
    }

    pub(super) fn is_excluded(&self, host: &str) -> bool {
        self.excluded.contains_key(host)
    }

    pub(super) fn excluded(&self) -> impl ExactSizeIterator<Item = (&str, Time)> {
        self.excluded.iter().map(|(host, &until)| (host.as_str(), until))
    }

    pub(super) fn all_excluded_until(&self) -> Option<Time> {
        (1..=self.excluded.len()).contains(&self.host_count).then(|| self.next_return())?
    }

    pub(super) fn next_return(&self) -> Option<Time> {
        self.excluded.values().copied().min()
    }
}

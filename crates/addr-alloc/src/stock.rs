//! How many slots each device has free.

use std::iter;
use std::ops::Deref;

use bitvec::vec::BitVec;

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Slots {
    pub(crate) total: u64,
    pub(crate) free: u64,
    /// Held by name. Counted apart from leases, so that neither can release the other's slots.
    pub(crate) acquired: u64,
    pub(crate) enabled: bool,
}

impl Slots {
    /// What can be taken now.
    #[inline]
    pub(crate) fn available(&self) -> u64 {
        if self.enabled { self.free } else { 0 }
    }
}

#[derive(Clone, Default)]
pub(crate) struct Stock {
    devices: Vec<Slots>,
    /// The devices with a slot available, so that a search skips full ones a word at a time.
    open: BitVec<usize>,
}

const WORD: usize = usize::BITS as usize;

impl Stock {
    pub(crate) fn push(&mut self, total: u64) {
        self.devices.push(Slots { total, free: total, acquired: 0, enabled: true });
        self.open.push(true);
        self.open.set_uninitialized(false);
    }

    pub(crate) fn remove(&mut self, index: usize) {
        self.devices.remove(index);
        self.open.remove(index);
        self.open.set_uninitialized(false);
    }

    /// The only way to change a device, so that `open` cannot fall behind.
    #[inline]
    pub(crate) fn update(&mut self, index: usize, change: impl FnOnce(&mut Slots)) {
        let device = &mut self.devices[index];
        change(device);
        let word = &mut self.open.as_raw_mut_slice()[index / WORD];
        let bit = 1 << (index % WORD);
        *word = if device.available() > 0 { *word | bit } else { *word & !bit };
    }

    /// The devices with a slot available, in order.
    #[inline]
    pub(crate) fn open(&self) -> impl Iterator<Item = usize> + Clone {
        let words = self.open.as_raw_slice();
        let (mut loaded, mut rest) = (0, 0_usize);
        iter::from_fn(move || {
            while rest == 0 {
                rest = *words.get(loaded)?;
                loaded += 1;
            }
            let bit = rest.trailing_zeros() as usize;
            rest &= rest - 1;
            Some((loaded - 1) * WORD + bit)
        })
    }
}

impl Deref for Stock {
    type Target = [Slots];

    #[inline]
    fn deref(&self) -> &[Slots] {
        &self.devices
    }
}

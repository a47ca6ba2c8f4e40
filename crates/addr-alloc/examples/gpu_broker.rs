//! A broker that lends four GPUs to jobs on several threads.
//!
//! The allocator has no lock and never waits: the broker adds both, and gives each job a guard that
//! returns its slots however the job ends.

use std::error::Error;
use std::sync::{Condvar, Mutex, MutexGuard};
use std::thread;
use std::time::Duration;

use addr_alloc::{AddressAllocator, DeviceSpec, FindError, GroupId, LeaseId, Need, Strategy};

struct Broker {
    gpus: Mutex<AddressAllocator>,
    released: Condvar,
}

struct Loan<'a> {
    broker: &'a Broker,
    lease: LeaseId,
    /// The value for `CUDA_VISIBLE_DEVICES`.
    visible_devices: String,
}

impl Broker {
    /// Waits until `need` can be met, unless it never can.
    fn borrow(&self, need: Need) -> Result<Loan<'_>, FindError> {
        let mut gpus = self.lock();
        let lease = loop {
            match gpus.allocate(need, Strategy::Pack) {
                Err(FindError::NotNow { .. }) => {
                    gpus = self.released.wait(gpus).expect("no thread panics with the lock");
                }
                outcome => break outcome?,
            }
        };
        let addresses: Vec<_> = gpus.lease(lease).expect("it was just given").addresses().collect();
        Ok(Loan { broker: self, lease, visible_devices: addresses.join(",") })
    }

    fn lock(&self) -> MutexGuard<'_, AddressAllocator> {
        self.gpus.lock().expect("no thread panics with the lock")
    }
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        self.broker.lock().release_lease(self.lease).expect("only this guard releases its lease");
        self.broker.released.notify_all();
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    // Two NVLink pairs, counted in thousandths of a card.
    let card =
        |index: u32| DeviceSpec::new(index.to_string(), 1000).in_group(GroupId::new(index / 2));
    let gpus = AddressAllocator::from_devices("gpu", (0..4).map(card))?;
    let broker = &Broker { gpus: Mutex::new(gpus), released: Condvar::new() };

    thread::scope(|scope| {
        for (job, need) in [
            ("notebook", Need::share(250)),
            ("inference", Need::share(500)),
            ("fine-tuning", Need::whole(2).in_one_group()),
            ("training", Need::whole(4)),
            ("too big", Need::whole(3).in_one_group()),
        ] {
            scope.spawn(move || match broker.borrow(need) {
                Ok(loan) => {
                    println!("{job}: CUDA_VISIBLE_DEVICES={}", loan.visible_devices);
                    thread::sleep(Duration::from_millis(50));
                }
                Err(error) => println!("{job}: refused: {error}"),
            });
        }
    });

    let gpus = broker.lock();
    println!("{} of {} slots are free again", gpus.available_slots(), gpus.total_slots());
    Ok(())
}

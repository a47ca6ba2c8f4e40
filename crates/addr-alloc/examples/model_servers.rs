//! Model servers share four cards, each taking memory and compute of the same ones.

use std::error::Error;

use addr_alloc::{AddressAllocator, Alignment, Need, Strategy, allocate_together};

fn main() -> Result<(), Box<dyn Error>> {
    let cards = ["0", "1", "2", "3"];
    let mut memory = AddressAllocator::new("GiB", cards, 80)?;
    let mut compute = AddressAllocator::new("percent", cards, 100)?;

    for (server, count, gib, percent) in [
        ("embeddings", 1, 70, 10),
        ("speech", 1, 15, 90),
        ("chat", 2, 20, 30),
        ("translation", 3, 20, 30),
        ("too large", 1, 90, 10),
    ] {
        let needs =
            [(&mut memory, Need::shares(count, gib)), (&mut compute, Need::shares(count, percent))];
        match allocate_together(needs, Alignment::SameDevices, Strategy::Pack) {
            Ok(joint) => {
                let lease = memory.lease(joint.answers()[0]).ok_or("it was just given")?;
                let cards = lease.addresses().collect::<Vec<_>>().join(",");
                println!("{server}: {gib} GiB and {percent}% of each of cards {cards}");
            }
            Err(refusal) => println!("{server}: refused: {refusal}"),
        }
    }
    Ok(())
}

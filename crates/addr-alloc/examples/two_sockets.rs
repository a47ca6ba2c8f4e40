//! A machine with two sockets keeps each job's cores beside its GPUs.

use std::error::Error;

use addr_alloc::{
    AddError, AddressAllocator, Alignment, DeviceSpec, GroupId, LeaseId, Need, Strategy,
    allocate_together,
};

fn on_two_sockets(name: &str, each: u32, slots: u64) -> Result<AddressAllocator, AddError> {
    let device =
        |index: u32| DeviceSpec::new(index.to_string(), slots).in_group(GroupId::new(index / each));
    AddressAllocator::from_devices(name, (0..2 * each).map(device))
}

fn addresses(allocator: &AddressAllocator, lease: LeaseId) -> String {
    let lease = allocator.lease(lease).expect("it was just given");
    lease.addresses().collect::<Vec<_>>().join(",")
}

fn main() -> Result<(), Box<dyn Error>> {
    let (mut gpus, mut cores) = (on_two_sockets("gpu", 2, 1000)?, on_two_sockets("core", 8, 1)?);

    for (job, gpu_need, core_count, alignment) in [
        ("training", Need::whole(2), 4, Alignment::Required),
        ("inference", Need::share(500), 6, Alignment::Required),
        ("too wide", Need::whole(3), 1, Alignment::Required),
        ("rendering", Need::whole(1), 4, Alignment::Required),
        ("rendering, anywhere", Need::whole(1), 4, Alignment::Preferred),
    ] {
        let needs = [(&mut gpus, gpu_need), (&mut cores, Need::whole(core_count))];
        match allocate_together(needs, alignment, Strategy::Pack) {
            Ok(joint) => {
                let leases = joint.answers();
                let (cards, cpus) = (addresses(&gpus, leases[0]), addresses(&cores, leases[1]));
                let place = match joint.group() {
                    Some(socket) => format!("on socket {socket}"),
                    None => "across sockets".to_owned(),
                };
                println!("{job}, {place}: CUDA_VISIBLE_DEVICES={cards} taskset -c {cpus}");
            }
            Err(error) => println!("{job}: refused: {error}"),
        }
    }
    Ok(())
}

//! Saving and loading.

use std::fmt::Debug;

use addr_alloc::{AddressAllocator, DeviceSpec, Discovery, GroupId, Need, Strategy};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

/// Checks that `sample`, which a release wrote, opens as `value`, and that `value` is written so.
#[track_caller]
fn assert_stored<T: Serialize + DeserializeOwned + PartialEq + Debug>(sample: &str, value: &T) {
    assert_eq!(&serde_json::from_str::<T>(sample).unwrap(), value);
    assert_eq!(serde_json::to_string(value).unwrap(), sample.trim_end());
}

fn busy() -> AddressAllocator {
    let devices = [DeviceSpec::new("a", 4).in_group(GroupId::new(1)), DeviceSpec::new("b", 2)];
    let mut gpus = AddressAllocator::from_devices("gpu", devices).unwrap();
    gpus.acquire(&["a"]).unwrap();
    let released = gpus.allocate(Need::share(1), Strategy::First).unwrap();
    gpus.allocate(Need::shares(2, 1), Strategy::First).unwrap();
    gpus.allocate(Need::share(1), Strategy::First).unwrap();
    gpus.release_lease(released).unwrap();
    gpus.disable("b").unwrap();
    gpus
}

#[test]
fn format_1_is_read_and_written() {
    assert_stored(include_str!("released/allocator-format-1.json"), &busy());
}

#[test]
fn loading_checks_every_invariant() {
    let messages = [
        ("/version", json!(2)),
        ("/devices/1/address", json!("a")),
        ("/devices/1/slots", json!(0)),
        ("/devices/0/acquired", json!(5)),
        ("/devices/0/acquired", json!(3)),
        ("/leases/1/id", json!(1)),
        ("/leases/1/id", json!(3)),
        ("/leases/1/slots", json!([["c", 1]])),
        ("/leases/1/slots", json!([["a", 1], ["a", 1]])),
        ("/leases/1/slots", json!([])),
        ("/next_lease", json!(1_u64 << 63)),
    ]
    .map(|(pointer, value)| {
        let mut saved: Value = serde_json::to_value(busy()).unwrap();
        *saved.pointer_mut(pointer).unwrap() = value;
        serde_json::from_value::<AddressAllocator>(saved).unwrap_err().to_string()
    });
    insta::assert_snapshot!(messages.join("\n"));
}

#[test]
fn a_need_survives() {
    let need = Need::shares(2, 250).prefer_group(GroupId::new(1));
    assert_stored(include_str!("released/need.json"), &need);
}

#[test]
fn the_other_needs_and_the_strategies_keep_their_stored_form() {
    let strategies = [Strategy::First, Strategy::Pack, Strategy::Spread];
    let values = (Need::whole(2).in_one_group(), Need::anywhere(5), strategies);
    assert_stored(include_str!("released/needs-and-strategies.json"), &values);
}

#[test]
fn discovery_output_is_read_and_written() {
    let found = Discovery::new("gpu", ["1", "0"]);
    assert_stored(include_str!("released/discovery.json"), &found);
    assert_eq!((found.name(), found.addresses().collect()), ("gpu", vec!["1", "0"]));
    assert_eq!(found.into_allocator(2), AddressAllocator::new("gpu", ["1", "0"], 2));
}

#[test]
fn lease_ids_carry_on_from_the_last_that_can_be_loaded() {
    let mut saved = serde_json::to_value(busy()).unwrap();
    saved["next_lease"] = json!(u64::MAX / 2);
    let mut gpus: AddressAllocator = serde_json::from_value(saved).unwrap();
    assert_eq!(gpus.claim_exact([(0, 1)]).unwrap().number(), u64::MAX / 2);
}

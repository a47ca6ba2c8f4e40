//! Finding a device by its address.

use addr_alloc::AddressAllocator;

#[test]
fn only_a_devices_own_spelling_of_its_number_finds_it() {
    let names = (0..12).map(|index| index.to_string()).chain(["x", "13", "012"].map(String::from));
    let mut gpus = AddressAllocator::new("gpu", names, 1).unwrap();
    let found = ["0", "9", "11", "13", "012", "12", "01", "+1", "1:", ":", ""]
        .map(|name| gpus.index_of(name));
    assert_eq!(found[..5], [0, 9, 11, 13, 14].map(Some));
    assert_eq!(found[5..], [None; 6]);
    gpus.remove("3").unwrap();
    assert_eq!(["2", "3", "4"].map(|name| gpus.index_of(name)), [Some(2), None, Some(3)]);
}

#[test]
fn a_number_finds_no_device_of_another_name() {
    let gpus = AddressAllocator::new("gpu", ["x", "1", "2"], 1).unwrap();
    assert_eq!(["0", "1", "2"].map(|name| gpus.index_of(name)), [None, Some(1), Some(2)]);
}

#[test]
fn addresses_that_end_alike_or_are_long_numbers_stay_distinct() {
    let pci = ["0000:3b:00.0", "0001:3b:00.0"];
    let serials = ["18446744073709551616", "118446744073709551616"];
    // The longest address that is held as a number with a leading 1, and that number's bytes.
    let short_form = ["abcdefg", "\u{1}abcdefg"];
    for pair in [pci, serials, short_form] {
        let gpus = AddressAllocator::new("gpu", pair, 1).unwrap();
        assert_eq!(pair.map(|address| gpus.index_of(address)), [Some(0), Some(1)]);
    }
}

//! Files that a release read, and what it made of them.

use serde_json::Value;

use crate::command::Folder;

/// Drops from `found` the keys that the release did not have, since adding one is no break.
fn drop_later_keys(found: &mut Value, released: &Value) {
    match found {
        Value::Object(fields) => fields.retain(|key, field| {
            let Some(released) = released.get(key) else { return false };
            // The keys of `resources` are part of the answer.
            if key != "resources" {
                drop_later_keys(field, released);
            }
            true
        }),
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                drop_later_keys(item, &released[index]);
            }
        }
        _ => {}
    }
}

#[test]
fn a_reservations_file_with_every_key_gives_the_released_plan() {
    let folder = Folder::new().with("r.toml", include_str!("released/reservations.toml"));
    let mut found = folder.json("plan r.toml");
    let mut released: Value = serde_json::from_str(include_str!("released/plan.json")).unwrap();
    for entry in released["reservations"].as_array_mut().unwrap() {
        // The wording of a message may change.
        entry.as_object_mut().unwrap().remove("reason");
    }
    drop_later_keys(&mut found, &released);
    assert_eq!(found, released);
}

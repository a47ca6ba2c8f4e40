//! What takes a node's places for volumes.

use super::*;

pub(super) const EBS: &str = "ebs.csi.aws.com";

pub(super) fn limit_volumes(world: &mut World, node: &str, count: usize) {
    world.put::<CsiNodeObject>(json!({"metadata": {"name": node}, "spec": {"drivers": [{"name": EBS, "allocatable": {"count": count}}]}}));
}

pub(super) fn mounting(claim: &str) -> Value {
    json!({"spec": {"volumes": [{"persistentVolumeClaim": {"claimName": claim}}]}})
}

/// Adds a pod with a bound claim and a volume, all of one name.
fn add(world: &mut World, name: &str, source: &Value) {
    let reference = json!({"claimRef": {"namespace": "ns", "name": name}});
    world.put::<VolumeObject>(json!({"metadata": {"name": name}, "spec": with(reference, source)}));
    let metadata = json!({"namespace": "ns", "name": name, "annotations": {"pv.kubernetes.io/bind-completed": "yes"}});
    world.put::<VolumeClaimObject>(json!({"metadata": metadata, "spec": {"volumeName": name}}));
    world.pod(name, &mounting(name));
}

#[test]
fn an_attachment_that_outlasts_its_pod_counts_but_not_against_its_own_volume() {
    let mut world = World::new(&["a"], None);
    limit_volumes(&mut world, "a", 1);
    let attachment =
        json!({"attacher": EBS, "nodeName": "a", "source": {"persistentVolumeName": "old"}});
    world.put::<AttachmentObject>(json!({"metadata": {"name": "left"}, "spec": attachment}));
    for name in ["new", "old"] {
        add(&mut world, name, &json!({"csi": {"driver": EBS}}));
    }
    assert_eq!(world.moves(), ["old -> a"]);
    world.delete("old");
    assert_eq!(world.moves(), NOTHING);
    world.remove::<AttachmentObject>("left");
    assert_eq!(world.moves(), ["new -> a"]);
}

#[test]
fn migrated_volumes_count_for_the_driver_that_has_taken_them_over() {
    let mut world = World::new(&["a"], None);
    limit_volumes(&mut world, "a", 2);
    let disk = json!({"awsElasticBlockStore": {"volumeID": "vol"}});
    world.pod(
        "theirs",
        &json!({"spec": {"schedulerName": "other", "nodeName": "a", "volumes": [disk]}}),
    );
    for name in ["x", "y"] {
        add(&mut world, name, &disk);
    }
    assert_eq!(world.moves(), ["x -> a"]);
    world.delete("theirs");
    assert_eq!(world.moves(), ["y -> a"]);
}

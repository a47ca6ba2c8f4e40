//! Handing a claim to a provisioner, attach limits, and a role that allows no volumes.

use anyhow::Result;
use serde_json::json;

use super::claims::{
    ATTACHMENTS, CSI_NODES, SELECTED_NODE, STORAGE_CLASSES, VOLUME_CLAIMS, VOLUMES, attachment,
    mounting, storage_class, volume, volume_claim,
};
use super::control_plane::ControlPlane;
use super::objects::{NODES, node, pod, with};
use super::process::wait_for;

pub(super) fn provisioned(plane: &mut ControlPlane) -> Result<()> {
    let mut first = plane.scheduler("--lease-duration=2s")?;
    let admin = &plane.admin;
    admin.add(NODES, [node("a", "8"), node("b", "8")])?;
    admin.create(STORAGE_CLASSES, &storage_class("made", "disk.example.com"))?;
    let template = json!({"volumeClaimTemplate": {"spec": volume_claim("", "made")["spec"]}});
    admin.submit([with(
        pod("scratch", "1"),
        "spec.volumes",
        json!([{"name": "tmp", "ephemeral": template}]),
    )])?;
    let path = format!("{VOLUME_CLAIMS}/scratch-tmp");
    first.wait_for_line("provision default/scratch-tmp for a")?;
    admin.patch(&path, &json!({"metadata": {"annotations": {SELECTED_NODE: null}}}))?;
    let claim = wait_for("another node", || {
        Ok(Some(admin.get(&path)?)
            .filter(|claim| claim["metadata"]["annotations"][SELECTED_NODE] == "b"))
    })?;

    // The next leader keeps to the node for which the volume is being made.
    first.kill();
    let second = plane.scheduler("")?;
    let admin = &plane.admin;
    admin.expect_waiting("scratch", "it will run on b once its volume claim")?;
    let reference =
        json!({"namespace": "default", "name": "scratch-tmp", "uid": claim["metadata"]["uid"]});
    admin.create(VOLUMES, &with(volume("made", "made", "2Gi", "b"), "spec.claimRef", reference))?;
    admin.expect_bound("scratch", "b")?;
    second.stop()
}

pub(super) fn released_role(plane: &mut ControlPlane) -> Result<()> {
    const ROLE: &str = "/apis/rbac.authorization.k8s.io/v1/clusterroles/allotter";
    let rules = plane.admin.get(ROLE)?["rules"].take();
    plane.admin.patch(ROLE, &json!({"rules": [rules[0], rules[1], rules[2]]}))?;
    let mut scheduler = plane.scheduler("")?;
    let admin = &plane.admin;
    admin.add(NODES, [node("only", "8")])?;
    admin.submit([mounting(pod("stored", "1"), &["data".to_owned()])])?;
    admin.run(pod("plain", "1"), "only")?;
    admin.expect_waiting("stored", "cannot watch persistentvolumeclaims")?;
    scheduler
        .wait_for_line("warning: its role lacks `list` or `watch` on persistentvolumeclaims")?;
    admin.patch(ROLE, &json!({"rules": rules}))?;
    scheduler.stop()
}

/// The node has two places. A disk that Kubernetes once attached itself takes one, and an attachment with no pod the other.
pub(super) fn attachments(plane: &mut ControlPlane) -> Result<()> {
    const EBS: &str = "ebs.csi.aws.com";
    let scheduler = plane.scheduler("")?;
    let admin = &plane.admin;
    admin.add(NODES, [node("ebs", "8")])?;
    let driver = json!({"name": EBS, "nodeID": "ebs", "allocatable": {"count": 2}});
    admin
        .create(CSI_NODES, &json!({"metadata": {"name": "ebs"}, "spec": {"drivers": [driver]}}))?;
    admin.create(ATTACHMENTS, &attachment("left-behind", EBS, "ebs"))?;
    for name in ["old-1", "old-2"] {
        let disk =
            with(volume(name, "", "2Gi", "ebs"), "spec.awsElasticBlockStore.volumeID", json!(name));
        admin.create(VOLUMES, &with(disk, "spec.csi", json!(null)))?;
        admin
            .create(VOLUME_CLAIMS, &with(volume_claim(name, ""), "spec.volumeName", json!(name)))?;
    }
    admin.run(mounting(pod("x", "1"), &["old-1".to_owned()]), "ebs")?;
    admin.submit([mounting(pod("y", "1"), &["old-2".to_owned()])])?;
    admin.expect_waiting("y", "at the volume limit of ebs.csi.aws.com")?;
    admin.delete(ATTACHMENTS)?;
    admin.expect_bound("y", "ebs")?;
    scheduler.stop()
}

//! The features of device claims that Kubernetes has added lately.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::claims::{
    DEVICE_CLAIMS, DEVICE_CLASSES, DRIVER, SLICES, bare_node, claiming, device_claim, gpu,
    gpu_class, slice,
};
use super::client::Client;
use super::control_plane::ControlPlane;
use super::devices::add_node;
use super::objects::{NODES, gpu_pod, name_of, pod, with};
use super::process::wait_for;

fn first_grant(admin: &Client, claim: &str) -> Result<Value> {
    Ok(admin.get(&format!("{DEVICE_CLAIMS}/{claim}"))?["status"]["allocation"]["devices"]["results"][0].take())
}

/// Submits a claim, and a pod of the same name.
fn submit(admin: &Client, claim: &Value) -> Result<()> {
    let name = claim["metadata"]["name"].as_str().context("no name")?;
    admin.create(DEVICE_CLAIMS, claim)?;
    admin.submit([claiming(pod(name, "1"), name)])
}

fn of_model(model: &str) -> Value {
    json!({"selectors": [{"cel": {"expression": format!("device.attributes['{DRIVER}'].model == '{model}'")}}]})
}

fn device(number: usize, model: &str) -> Value {
    with(gpu(number), "attributes.model.string", json!(model))
}

pub(super) fn opaque(plane: &mut ControlPlane) -> Result<()> {
    const PARAMETERS: &str =
        r#"{"z":1.10,"a":null,"m":[123456789012345678901234567890,{"y":1e2,"b":"\u00e9"}]}"#;
    let scheduler = plane.scheduler("")?;
    let admin = &plane.admin;
    add_node(admin, "only", 1)?;
    let config = json!([{"opaque": {"driver": DRIVER, "parameters": "HERE"}}]);
    let claim = with(device_claim("tuned", json!({})), "spec.devices.config", config)
        .to_string()
        .replace("\"HERE\"", PARAMETERS);
    admin.send("POST", DEVICE_CLAIMS, "json", &claim)?;
    // The second pod's write must leave them alone too.
    ["x", "y"]
        .into_iter()
        .try_for_each(|name| admin.run(claiming(pod(name, "1"), "tuned"), "only"))?;
    let stored = admin
        .send("GET", &format!("{DEVICE_CLAIMS}/tuned?pretty=false"), "json", "")?
        .body_mut()
        .read_to_string()?;
    ensure!(stored.matches(PARAMETERS).count() == 2, "the claim is {stored}");
    scheduler.stop()
}

pub(super) fn taints(plane: &mut ControlPlane) -> Result<()> {
    let version = if plane.release < 37 { "v1alpha3" } else { "v1" };
    let rules = format!("/apis/resource.k8s.io/{version}/devicetaintrules");
    let spec = json!({"deviceSelector": {"pool": "only"}, "taint": {"key": "hot", "effect": "NoSchedule"}});
    plane.admin.create(&rules, &json!({"metadata": {"name": "hot"}, "spec": spec}))?;
    let scheduler = plane.scheduler("")?;
    let admin = &plane.admin;
    add_node(admin, "only", 2)?;
    submit(admin, &device_claim("plain", json!({})))?;
    admin.expect_waiting("plain", "without the devices that it claims")?;
    submit(
        admin,
        &device_claim("tolerant", json!({"tolerations": [{"key": "hot", "operator": "Exists"}]})),
    )?;
    admin.expect_bound("tolerant", "only")?;
    let grant = first_grant(admin, "tolerant")?;
    ensure!(grant["tolerations"][0]["key"] == "hot", "the grant is {grant}");
    admin.delete(&rules)?;
    admin.expect_bound("plain", "only")?;
    scheduler.stop()
}

pub(super) fn extended(plane: &mut ControlPlane) -> Result<()> {
    let class = with(
        with(gpu_class(), "metadata.name", json!("serving")),
        "spec.extendedResourceName",
        json!("nvidia.com/gpu"),
    );
    plane.admin.create(DEVICE_CLASSES, &class)?;
    let scheduler = plane.scheduler("")?;
    let admin = &plane.admin;
    add_node(admin, "only", 3)?;
    admin.run(gpu_pod("x", 2, ""), "only")?;
    let status = admin.pod("x")?["status"]["extendedResourceClaimStatus"].take();
    let grant =
        first_grant(admin, status["resourceClaimName"].as_str().context("no claim is named")?)?;
    ensure!(
        grant["request"] == status["requestMappings"][0]["requestName"],
        "{grant} is not in {status}"
    );
    admin.submit([gpu_pod("y", 2, "")])?;
    admin.expect_waiting("y", "short of gpu")?;
    admin.remove("x")?;
    admin.expect_bound("y", "only")?;
    // Such a claim goes with its pod. One that is deleted before its pod would keep its devices into the next test.
    admin.remove("y")?;
    let is_made = |claim: &Value| name_of(claim).starts_with("extended-resources-");
    wait_for("the claims to go", || {
        Ok((!admin.list(DEVICE_CLAIMS)?.iter().any(is_made)).then_some(()))
    })?;
    admin.delete(&format!("{DEVICE_CLASSES}/serving"))?;
    scheduler.stop()
}

/// One card can be had whole or in halves, once the second slice of its pool is there.
pub(super) fn partitions(plane: &mut ControlPlane) -> Result<()> {
    let (scheduler, release) = (plane.scheduler("")?, plane.release);
    let admin = &plane.admin;
    let part = |number, model, size: &str| {
        with(
            device(number, model),
            "consumesCounters",
            json!([{"counterSet": "card", "counters": {"memory": {"value": size}}}]),
        )
    };
    let of_two = |slice| with(slice, "spec.pool.resourceSliceCount", json!(2));
    let mut slices = [
        of_two(slice(
            "only",
            [part(0, "whole", "80Gi"), part(1, "half", "40Gi"), part(2, "half", "40Gi")],
        )),
        with(
            with(of_two(slice("only", [])), "metadata.name", json!("rest")),
            "spec.devices",
            Value::Null,
        ),
    ];
    // From Kubernetes 1.35 on, the counters have a slice of their own.
    slices[usize::from(release > 34)]["spec"]["sharedCounters"] =
        json!([{"name": "card", "counters": {"memory": {"value": "80Gi"}}}]);
    admin.add(NODES, [bare_node("only", "8")])?;
    admin.create(SLICES, &slices[0])?;
    submit(admin, &device_claim("half", of_model("half")))?;
    admin.expect_waiting("half", "without the devices that it claims")?;
    admin.create(SLICES, &slices[1])?;
    admin.expect_bound("half", "only")?;
    submit(admin, &device_claim("whole", of_model("whole")))?;
    admin.expect_waiting("whole", "whose devices are taken")?;
    admin.remove("half")?;
    admin.expect_bound("whole", "only")?;
    scheduler.stop()
}

pub(super) fn alternatives(plane: &mut ControlPlane) -> Result<()> {
    let admin = &plane.admin;
    admin.add(NODES, ["a", "b"].map(|name| bare_node(name, "8")))?;
    admin.add(
        SLICES,
        [slice("a", [device(0, "slow"), device(1, "slow")]), slice("b", [device(0, "fast")])],
    )?;
    let scheduler = plane.scheduler("")?;
    let admin = &plane.admin;
    let listed = [("fast", 1), ("slow", 2)].map(|(model, count)| {
        with(
            with(with(of_model(model), "name", json!(model)), "deviceClassName", json!("gpu")),
            "count",
            json!(count),
        )
    });
    for (name, node, request) in [("x", "b", "gpu/fast"), ("y", "a", "gpu/slow")] {
        submit(
            admin,
            &with(
                device_claim(name, json!({})),
                "spec.devices.requests",
                json!([{"name": "gpu", "firstAvailable": listed}]),
            ),
        )?;
        admin.expect_bound(name, node)?;
        ensure!(first_grant(admin, name)?["request"] == request, "{name} has not got {request}");
    }
    scheduler.stop()
}

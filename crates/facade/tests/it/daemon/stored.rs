//! The stored formats, and forms that are damaged or impossible.

use allotter::addr_alloc::GroupId;
use allotter::node::DeviceSpec;
use allotter::queue::{Policy, SavedQueue};
use allotter::request::Part;
use allotter::tenants::{Tenant, Tenants};
use allotter::{
    Class, Cluster, GPU, JobId, NodeId, NodeSpec, Placement, Queue, Request, Reservation, Span,
};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::{Value, json};

use crate::fixtures::{
    assert_not_overcommitted, cluster, hour, hours, place, request, seeded, size,
};
use crate::scheduler::{Scheduler, pick, script};

const SAMPLE: &str = include_str!("../released/state-1.json");

fn node(name: &str) -> NodeSpec {
    let cards = [("a100", 0), ("a100", 0), ("t4", 1)]
        .map(|(model, group)| DeviceSpec::new(model).in_group(GroupId::new(group)));
    NodeSpec::new(name, size(8, 0)).with_devices(cards).in_rack("r1").with_queue_limit(4)
}

fn gang(id: u64) -> Request {
    let workers = Part::new(size(4, 0)).with_devices(2, 500).with_models(["a100"]).in_one_group();
    let request =
        request(id, 4, 0).with_part(workers.with_eligible([0, 1].map(NodeId::new).into()));
    request
        .within("rack")
        .near("rack")
        .with_tenant("vision")
        .with_user("u1")
        .with_time_limit(Span::HOUR)
}

/// It has something in every part of the form.
fn state() -> (Cluster, Queue) {
    let (mut cluster, mut queue) = (cluster([]), Queue::new(Policy::Easy));
    for name in ["a", "b", "c", "d"] {
        cluster.add_node(node(name)).unwrap();
    }
    let vision =
        Tenant::new("vision").with_parent("lab").with_guarantee(GPU, 1000).with_max_jobs(9);
    let tenants =
        Tenants::new([Tenant::new("lab").with_weight(2).with_limit(GPU, 9000), vision]).unwrap();
    cluster.set_tenants(tenants.with_half_life(Span::DAY).with_reclaim());
    let pinned = cluster
        .reserve_nodes(&Reservation::once(hours(1, 9), size(0, 0)), &[2, 3].map(NodeId::new).into())
        .unwrap();
    cluster
        .reserve(Reservation::recurring(hours(20, 22), size(30, 0), Span::DAY).unwrap())
        .unwrap();
    cluster.retire_node(NodeId::new(3)).unwrap();
    let on = |node| [NodeId::new(node)].into();
    place(&mut cluster, &request(1, 8, 500).with_class(Class::Opportunistic).with_eligible(on(0)))
        .unwrap();
    cluster.enqueue(request(2, 1, 500), NodeId::new(0)).unwrap();
    cluster.advance(hour(1)).unwrap();
    cluster.fail_device(NodeId::new(1), 2).unwrap();
    place(&mut cluster, &request(3, 2, 0).with_reservation(pinned).with_time_limit(Span::HOUR))
        .unwrap();
    for id in 4..8 {
        queue.push(gang(id), &cluster).unwrap();
    }
    queue.push_or_park(request(8, 64, 0).with_preferred(on(1)), &cluster).unwrap();
    queue.schedule(&mut cluster, &mut Placement::best_fit());
    (cluster, queue)
}

fn form() -> Value {
    let (cluster, queue) = state();
    json!({"cluster": cluster, "queue": queue.save(&cluster), "request": gang(4), "node": node("a")})
}

fn load(form: &Value) -> Result<(Cluster, Queue), String> {
    let cluster: Cluster =
        serde_json::from_value(form["cluster"].clone()).map_err(|error| error.to_string())?;
    let saved: SavedQueue =
        serde_json::from_value(form["queue"].clone()).map_err(|error| error.to_string())?;
    let mut queue = Queue::new(serde_json::from_value(form["queue"]["policy"].clone()).unwrap());
    queue.restore(saved, &cluster).map_err(|error| error.to_string())?;
    Ok((cluster, queue))
}

/// The queue has every job, place and booking of [`state`], and goes on as that does.
fn assert_is_the_sample(mut cluster: Cluster, mut queue: Queue) {
    let (mut expected_cluster, mut expected) = state();
    let jobs = |queue: &Queue| -> Vec<_> {
        queue.requests().map(|request| (request.clone(), queue.booking(request.job()))).collect()
    };
    assert_eq!(jobs(&queue), jobs(&expected));
    assert_eq!(queue.booking(JobId::new(6)).unwrap().start(), Some(hour(2)));
    assert!(queue.parked().eq(expected.parked()));
    for (cluster, queue) in [(&mut cluster, &mut queue), (&mut expected_cluster, &mut expected)] {
        cluster.release(JobId::new(4)).unwrap();
        queue.schedule(cluster, &mut Placement::best_fit());
    }
    assert_eq!((cluster, jobs(&queue)), (expected_cluster, jobs(&expected)));
    assert!(
        std::iter::from_fn(|| queue.poll_decision())
            .eq(std::iter::from_fn(|| expected.poll_decision()))
    );
}

#[test]
fn format_1_is_read_and_what_it_has_is_written_as_it_was() {
    let sample: Value = serde_json::from_str(SAMPLE).unwrap();
    assert_eq!(serde_json::from_value::<Request>(sample["request"].clone()).unwrap(), gang(4));
    assert_eq!(serde_json::from_value::<NodeSpec>(sample["node"].clone()).unwrap(), node("a"));
    let (cluster, queue) = load(&sample).unwrap();
    let mut written = json!({"cluster": cluster, "queue": sample["queue"], "request": gang(4), "node": node("a")});
    // Format 1 does not say on which nodes a pooled reservation is kept.
    let additions = written["cluster"].as_object_mut().unwrap().remove("additions").unwrap();
    assert_eq!(additions["shares"].as_array().map(Vec::len), Some(3));
    written["cluster"]["version"] = json!(1);
    assert_eq!(written, sample);
    assert_is_the_sample(cluster, queue);
}

#[test]
fn format_1_is_read_without_keys() {
    let (cluster, saved): (Cluster, _) =
        postcard::from_bytes(include_bytes!("../released/state-1.postcard")).unwrap();
    let mut queue = Queue::new(Policy::Easy);
    queue.restore(saved, &cluster).unwrap();
    assert_is_the_sample(cluster, queue);
}

#[test]
fn format_2_of_the_queue_is_read_and_written() {
    let mut form = form();
    insta::assert_snapshot!(format!("{:#}", form["queue"]));
    let (cluster, queue) = load(&form).unwrap();
    assert_eq!(json!(queue.save(&cluster)), form["queue"].take());
    assert_is_the_sample(cluster, queue);
}

#[test]
fn what_format_1_cannot_say_makes_a_cluster_or_a_request_format_2() {
    let (mut cluster, mut queue) = (cluster([size(8, 0)]), Queue::new(Policy::Greedy));
    cluster.set_tenants(Tenants::default().with_global_priority_preemption());
    let service = request(1, 2, 0).with_priority(-9).permanent();
    for job in [service.clone(), request(2, 6, 0), request(3, 6, 0).with_priority(-1)] {
        queue.push(job, &cluster).unwrap();
        queue.schedule(&mut cluster, &mut Placement::best_fit());
    }
    cluster.release(JobId::new(2)).unwrap();

    let state = (cluster, service);
    let mut text = json!(state);
    assert_eq!(
        [&text[0]["version"], &text[1]["version"], &text[1]["additions"]["permanent"]],
        [&json!(2), &json!(2), &json!(true)]
    );
    insta::assert_snapshot!(text[0]["additions"], @r#"{"companions":[],"counters":[],"global_priority_preemption":true,"grace":0,"jobs":[[1,{"request":{"alternatives":[],"charges":[],"chosen":null,"first":{"selector":null,"tasks":[]},"permanent":true,"sharing":"anyone"},"tasks":[]}]],"next_counter":0,"shares":[],"stops":[[2,{"displacer":3,"last":0,"times":1}]]}"#);
    assert_eq!(serde_json::from_value::<(Cluster, Request)>(text.clone()).unwrap(), state);
    assert_eq!(
        postcard::from_bytes::<(Cluster, Request)>(&postcard::to_allocvec(&state).unwrap())
            .unwrap(),
        state
    );

    text[0]["additions"]["stops"][0][1]["displacer"] = json!(7);
    let error = serde_json::from_value::<Cluster>(text[0].take()).unwrap_err();
    assert_eq!(error.to_string(), "job 2: there is no job 7 that could have displaced it");
}

#[test]
fn a_format_without_keys_serves_too() {
    let (cluster, mut queue) = state();
    let bytes = postcard::to_allocvec(&(&cluster, queue.save(&cluster), gang(4))).unwrap();
    let (loaded, saved, request): (Cluster, SavedQueue, Request) =
        postcard::from_bytes(&bytes).unwrap();
    queue.restore(saved, &loaded).unwrap();
    assert_eq!((loaded, queue.len(), request), (cluster, 3, gang(4)));
}

#[test]
fn a_queue_outlives_a_change_of_policy_or_of_the_cluster() {
    let (mut cluster, old) = state();
    let saved = old.save(&cluster);
    cluster.release(JobId::new(4)).unwrap();
    for &policy in Policy::ALL {
        let (mut queue, mut cluster) = (Queue::new(policy), cluster.clone());
        queue.restore(saved.clone(), &cluster).unwrap();
        queue.schedule(&mut cluster, &mut Placement::best_fit());
        assert!(cluster.job(JobId::new(6)).is_some(), "{policy}");
        let refusal = queue.restore(saved.clone(), &cluster).unwrap_err();
        assert_eq!(
            refusal.to_string(),
            "job 6: the cluster has placed it since the queue was saved"
        );
    }
}

#[test]
fn an_impossible_form_is_refused_with_its_cause() {
    let edits = [
        ("/cluster/version", json!(3)),
        ("/cluster/next_node", json!(1)),
        ("/cluster/nodes/1/id", json!(0)),
        ("/cluster/nodes/1/spec/host", json!("a")),
        ("/cluster/nodes/1/spec/devices/0/count", json!(7)),
        ("/cluster/nodes/1/failed_devices/0", json!(3)),
        ("/cluster/nodes/2/containers", json!([])),
        ("/cluster/nodes/2/containers/0/0", json!(1)),
        ("/cluster/nodes/2/containers/0/2", json!("evicted")),
        ("/cluster/jobs/0/request/parts/0/size", json!(size(9, 500))),
        ("/cluster/jobs/0/request/parts/0/devices", json!(3)),
        ("/cluster/jobs/0/request/parts", json!([])),
        ("/cluster/jobs/0/request/eligible", json!(9)),
        ("/cluster/jobs/0/sites/0/devices", json!([0, 1])),
        ("/cluster/jobs/1/request/job", json!(1)),
        ("/cluster/jobs/2/draws/amounts", json!(size(3, 0))),
        ("/cluster/jobs/2/awaited", json!([99])),
        ("/cluster/plan/capacity/0/size", json!(size(99, 9000))),
        ("/cluster/pins/0/nodes", json!([3])),
        ("/cluster/pins/0/nodes", json!([0, 2])),
        ("/cluster/cut/0/0", json!(7)),
        ("/cluster/additions/shares/0/0", json!(9)),
        ("/cluster/additions/shares/0/1/reservation", json!(9)),
        ("/cluster/additions/shares/0/1/most", json!(size(0, 1))),
        ("/cluster/tenants/listed/1/parent", json!("nobody")),
        ("/cluster/tenants/past_use/0/averages", json!(["NaN"])),
        ("/queue/version", json!(1)),
        ("/queue/version", json!(3)),
        ("/queue/waiting/1/request/job", json!(6)),
        ("/queue/waiting/1/arrival", json!(99)),
        ("/queue/waiting/0/state/booked/sites", json!([])),
    ];
    let refusal = |(path, value): (&str, Value)| {
        let mut form = form();
        *form.pointer_mut(path).unwrap() = value;
        format!("{path}: {}", load(&form).map(drop).expect_err(path))
    };
    insta::assert_snapshot!(edits.map(refusal).join("\n"));
}

fn leaves(value: &Value, path: &str, found: &mut Vec<String>) {
    match value {
        Value::Object(fields) => {
            fields.iter().for_each(|(key, field)| leaves(field, &format!("{path}/{key}"), found));
        }
        Value::Array(items) => items
            .iter()
            .zip(0..)
            .for_each(|(item, at): (_, u32)| leaves(item, &format!("{path}/{at}"), found)),
        _ => found.push(path.to_owned()),
    }
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn a_damaged_form_is_refused_or_bears_use(
        script in script(60),
        edits in prop::collection::vec((any::<Index>(), select(&[0, 1, 2, 3, 1000, 1 << 62, i64::MAX, -1])), 40),
    ) {
        let mut scheduler = Scheduler::new(&script);
        let (before, after) = script.calls.split_at(script.calls.len() * 2 / 3);
        for (id, call) in before.iter().enumerate() {
            scheduler.apply(id, call.clone());
        }
        let (form, mut paths) = (json!({"cluster": scheduler.cluster, "queue": scheduler.queue.save(&scheduler.cluster)}), Vec::new());
        leaves(&form, "", &mut paths);
        paths.retain(|path| form.pointer(path).is_some_and(|leaf| !leaf.is_string()) && path != "/cluster/now");
        for (index, number) in edits {
            let mut form = form.clone();
            let leaf = form.pointer_mut(pick(index, paths.iter()).unwrap()).unwrap();
            *leaf = if let Value::Bool(flag) = leaf { json!(!*flag) } else { json!(number) };
            if let Ok((cluster, queue)) = load(&form) {
                let mut scheduler = Scheduler { cluster, queue, ..scheduler.clone() };
                for (id, call) in (5000..).zip(after) {
                    scheduler.apply(id, call.clone());
                }
                scheduler.schedule();
                assert_not_overcommitted(&scheduler.cluster);
            }
        }
    }
}

//! Teams that share the cluster.

use super::*;

const TEAMS: &str = "preempt = ['reclaim']\n[[tenant]]\nname = 'red'\nnamespaces = ['crimson']\nguarantee.gpu = 4\nlimit.gpu = 7\n\
    [[tenant]]\nname = 'blue'\nguarantee.gpu = 4";

fn shared(reservations: &str) -> World {
    World::with(&["a", "b"], Policy::Easy, files(reservations, TEAMS))
}

#[test]
fn a_team_gives_back_what_another_needs_and_keeps_to_its_limit() {
    let mut world = shared("");
    for number in 0..9 {
        world.pod(&format!("{}/{number}", ["red", "crimson"][number % 2]), &gpus(1, ""));
    }
    assert_eq!(world.moves().len(), 7);
    world.pod("blue/job", &gpus(3, ""));
    assert_eq!(world.moves(), ["evict crimson/5", "evict red/6"]);
    insta::assert_snapshot!(world.conditions());
    world.delete("crimson/5");
    world.delete("red/6");
    assert_eq!(world.moves(), ["blue/job -> b"]);

    let figures = world.scheduler.figures();
    let (waiting, tenants) = (figures.waiting_pods, figures.tenants);
    let gpus = |name: &str| tenants[name].used["gpu"];
    assert_eq!((waiting, tenants["red"].waiting_pods, gpus("red"), gpus("blue")), (2, 2, 5.0, 3.0));
}

#[test]
fn a_limit_may_name_any_resource_that_nodes_offer() {
    let teams = "tenant = [{ name = 'red', limit = { 'example.com/fpga' = 3 } }]";
    let mut world = World::with(
        &[],
        Policy::Easy,
        files(&format!("[capacity]\nlicence = 1\n{NIGHTLY}"), teams),
    );
    world.node("a", &json!({"status": {"allocatable": {"cpu": "8", "pods": "9", "example.com/disk": "9", "example.com/fpga": "8"}}}));
    let fpgas =
        json!({"spec": {"containers": [{"resources": {"requests": {"example.com/fpga": "2"}}}]}});
    for name in ["red/first", "red/second", "blue/other"] {
        world.pod(name, &fpgas);
    }
    assert_eq!(world.moves(), ["red/first -> a", "blue/other -> a"]);
    for name in ["gpus", "nvidia.com/gpu"] {
        let error = Tenancy::parse(&teams.replace("example.com/fpga", name), "nvidia.com/gpu")
            .err()
            .unwrap();
        assert!(
            error.to_string().ends_with("unknown resource; there are memory, cpu, gpu"),
            "{error}"
        );
    }
}

#[test]
fn a_pod_that_outstays_its_limit_is_a_borrower() {
    for tenants in [TEAMS, ""] {
        let mut world = World::with(&["a"], Policy::Easy, files("", tenants));
        world.pod("red/slow", &gpus(4, "time-limit=1h"));
        world.pass();
        world.pod("red/next", &gpus(3, ""));
        world.wait(3590);
        assert_eq!(world.moves(), NOTHING);
        world.wait(20);
        assert_eq!(world.moves(), ["evict red/slow"]);
    }
}

#[test]
fn a_reservation_serves_only_the_tenant_that_owns_it() {
    let mut world = shared(&format!("{NIGHTLY}\nowner = 'red'"));
    world.wait(3600);
    for name in ["blue/thief", "crimson/owner"] {
        world.pod(name, &gpus(1, "reservation=nightly time-limit=1h"));
    }
    let refusal = r#"blue/thief: reservation "nightly" is for tenant "red", and its own is "blue""#;
    assert_eq!(world.pass(), ["crimson/owner -> a", refusal]);
}

#[test]
fn a_new_file_moves_running_pods_to_their_new_tenant() {
    let mut world = shared("");
    world.pod("crimson/0", &gpus(4, ""));
    world.pod("red/1", &gpus(4, ""));
    assert_eq!(world.moves(), ["crimson/0 -> a"]);
    world.set_files(files("", &TEAMS.replace("crimson", "scarlet")));
    assert_eq!(world.moves(), ["red/1 -> b"]);
}

#[test]
fn a_lost_bind_to_a_node_that_is_replaced_keeps_to_the_limit() {
    let mut world = shared("");
    world.pod("red/first", &gpus(4, ""));
    world.answer(&Outcome::Unknown(String::new()));
    world.remove_node("a");
    world.pod("red/second", &gpus(4, ""));
    assert_eq!(world.moves(), ["red/first -> b"]);
    world.node("a", &json!({}));
    world.wait(10);
    assert_eq!(world.moves(), NOTHING);
}

#[test]
fn an_owner_that_is_no_listed_tenant_is_a_namespace() {
    for tenants in ["", TEAMS] {
        let mut world = World::with(
            &["a", "b"],
            Policy::Easy,
            files(&format!("{NIGHTLY}\nowner = 'green'"), tenants),
        );
        world.wait(3600);
        for name in ["blue/thief", "green/owner"] {
            world.pod(name, &gpus(1, "reservation=nightly time-limit=1h"));
        }
        assert_eq!(world.moves(), ["green/owner -> a"]);
        assert!(
            world.conditions().starts_with("blue/thief: Refused: reservation \"nightly\" is for")
        );
    }
}

#[test]
fn priority_preempts_across_namespaces_unless_the_tenants_file_says_otherwise() {
    let cases = [
        ("", &["evict red/low"][..]),
        ("preempt = ['global-priority']", &["evict red/low"]),
        ("preempt = []", &[]),
    ];
    for (tenants, evictions) in cases {
        let mut world = World::with(&["a"], Policy::Easy, files("", tenants));
        world.pod("red/low", &gpus(4, ""));
        world.pass();
        world.pod("blue/peer", &gpus(4, ""));
        world.pod(
            "blue/polite",
            &with(gpus(4, ""), &json!({"spec": {"priority": 9, "preemptionPolicy": "Never"}})),
        );
        assert_eq!(world.moves(), NOTHING);
        world.pod("blue/high", &with(gpus(4, ""), &json!({"spec": {"priority": 5}})));
        assert_eq!(world.moves(), evictions, "{tenants}");
    }
}

#[test]
fn a_mig_slice_counts_as_its_share_of_a_card() {
    let mut world = World::with(
        &["whole"],
        Policy::Greedy,
        files("", "tenant = [{ name = 'red', limit.gpu = 2 }]"),
    );
    world.pod("red/card", &gpus(1, ""));
    assert_eq!(world.moves(), ["red/card -> whole"]);
    let slices = json!({"nvidia.com/gpu": "0", "nvidia.com/mig-1g.10gb": "7", "nvidia.com/mig-3g.40gb": "4"});
    world.node("sliced", &json!({"status": {"allocatable": slices}}));
    for (number, profile) in
        ["3g.40gb", "3g.40gb", "3g.40gb", "1g.10gb", "1g.10gb"].into_iter().enumerate()
    {
        let requests = json!({format!("nvidia.com/mig-{profile}"): "1"});
        world.pod(
            &format!("red/{number}"),
            &json!({"spec": {"containers": [{"resources": {"requests": requests}}]}}),
        );
    }
    assert_eq!(world.moves(), ["red/0 -> sliced", "red/1 -> sliced", "red/3 -> sliced"]);
    assert_eq!(format!("{:.2}", world.scheduler.figures().tenants["red"].used["gpu"]), "2.00");
    world.pod("red/another", &gpus(1, ""));
    insta::assert_snapshot!(world.conditions());
}

//! Lists that make no tree.

use allotter::GPU;
use allotter::tenants::{Tenant, Tenants, TenantsError};

#[test]
fn each_fault_names_its_tenant() {
    let child = |name: &str, parent: &str| Tenant::new(name).with_parent(parent);
    let chain = (1..40).map(|level| child(&level.to_string(), &(level - 1).to_string()));
    let lists = [
        vec![Tenant::new("")],
        vec![Tenant::new("a"), Tenant::new("a")],
        vec![child("a", "b")],
        vec![child("a", "a")],
        vec![child("leaf", "a"), child("a", "b"), child("b", "a")],
        chain.chain([Tenant::new("0")]).collect(),
        vec![Tenant::new("a").with_weight(0)],
        vec![Tenant::new("a").with_guarantee(GPU, 5000).with_limit(GPU, 4000)],
        vec![Tenant::new("a").with_limit(GPU, 500), child("b", "a").with_guarantee(GPU, 1000)],
        vec![
            Tenant::new("a").with_guarantee(GPU, 3000),
            child("b", "a").with_guarantee(GPU, 2000),
            child("c", "a").with_guarantee(GPU, 2000),
        ],
    ];
    let errors =
        lists.map(|list| Tenants::new(list).unwrap_err().display(&allotter::schema()).to_string());
    insta::assert_snapshot!(errors.join("\n"));
}

#[test]
fn a_cycle_longer_than_the_deepest_tree_is_still_a_cycle() {
    let ring = (0..40)
        .map(|name| Tenant::new(name.to_string()).with_parent(((name + 1) % 40).to_string()));
    assert!(
        matches!(Tenants::new(ring), Err(TenantsError::Cycle { ancestors, .. }) if ancestors.len() == 40)
    );
}

//! Whose a pool is, and who is on its roster.

use serde_json::{Value, json};

use super::pool;
use crate::{
    agent::{nodes::Census, rosters::named},
    http::views::Pool,
    model::{azure::Kind, pool::Roster},
    rules::tests::fixtures::{group, id, id_in},
};

fn census(nodes: &[(Value, Value)]) -> Census {
    let mut census = Census::default();
    for (provider_id, labels) in nodes {
        let node = json!({ "metadata": { "name": "node", "labels": labels }, "spec": { "providerID": provider_id } });
        census.count(&serde_json::from_value(node).unwrap());
    }
    census
}

fn node(id: impl ToString) -> (Value, Value) {
    (json!(format!("azure://{}", id.to_string())), json!({}))
}

/// As the janitor reads it.
fn members(census: &Census, pool: &Pool) -> Vec<String> {
    census.roster(pool).iter().map(|entry| Roster::member(&pool.id, entry).unwrap()).collect()
}

#[test]
fn a_uniform_pool_is_ours_if_one_of_its_instances_is_a_node() {
    let instances = [id(Kind::Instance, "4").folded().to_owned(), id_in("other", Kind::Instance, "5").into()];
    let census = census(&[node(&instances[0]), node(&instances[1]), node(id(Kind::Vm, "pool_1"))]);
    assert_eq!(members(&census, &pool("Pool", None)), ["4"]);
    assert_eq!(["Pool", "pool2", "third/pool"].map(|name| census.proves_ours(&pool(name, None))), [true, false, false]);
    let mut groups = Vec::new();
    census.add_groups(&mut groups);
    assert_eq!(groups, ["fleet", "other"].map(|name| group(name).parse().unwrap()));
}

#[test]
fn no_vms_name_makes_a_flexible_pool_ours_and_its_roster_has_every_vm_of_the_group() {
    let vms = [id(Kind::Vm, "gpu_b_1a2b3c4d"), id(Kind::Vm, "added-by-hand"), id_in("other", Kind::Vm, "gpu_1a2b3c4d")];
    let (census, flexible) = (census(&vms.map(node)), |name| Pool { flexible: true, ..pool(name, None) });
    assert!(!census.proves_ours(&flexible("gpu_b")));
    assert_eq!(members(&census, &flexible("gpu_b")), ["gpu_b_1a2b3c4d", "added-by-hand"]);
}

#[test]
fn a_node_that_could_be_any_machine_leaves_the_list_incomplete() {
    for provider_id in [Value::Null, json!("k3s://node"), json!("azure://node"), node(id(Kind::ScaleSet, "pool")).0] {
        let unplaced = |labels| census(&[(provider_id.clone(), labels)]).unplaced;
        assert_eq!(unplaced(json!({ "type": "agent" })).as_deref(), Some("node"), "{provider_id}");
        assert_eq!(unplaced(json!({ "type": "virtual-kubelet" })), None);
        assert_eq!(unplaced(json!({ "kubernetes.azure.com/managed": "false" })).as_deref(), Some("node"));
    }
}

#[test]
fn an_own_pool_is_one_set_by_its_name_or_its_id() {
    let pools = ["workers", "other/workers", "gpu"].map(|name| pool(name, None));
    let meant = |given: &str| named(&pools, given).map_err(|error| <&str>::from(&error));
    assert_eq!(meant("GPU").as_ref(), Ok(&pools[2].id));
    assert_eq!(meant(pools[1].id.folded()).as_ref(), Ok(&pools[1].id));
    assert_eq!([meant("workers"), meant("typo")], [Err("AmbiguousPool"), Err("UnknownPool")]);
}

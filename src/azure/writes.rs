//! The requests that change something: one function for each API that a permit can name.

use azure_mgmt_compute::package_2024_07_01::models as sdk;

use super::{
    aks, parts,
    sdk::{Clients, reply},
    transport::Transport,
    wire::{Reply, wrong_kind},
};
use crate::{
    model::{azure::ResourceId, case::Action},
    ports::CloudResult,
    rules::removal::permit::{DeleteCall, Permit},
};

pub async fn send(clients: &Clients, transport: &Transport, permit: &Permit) -> CloudResult<Option<Reply>> {
    match (permit.request(), permit.action()) {
        (DeleteCall::Vm(vm), _) => send_for_vm(clients, vm, permit).await,
        (DeleteCall::Instances { set, numbers }, _) => send_for_instances(clients, set, numbers.clone(), permit).await,
        (DeleteCall::Part(kind, id), Action::Delete) => parts::api(*kind).delete(clients, id).await,
        (DeleteCall::Nodes { pool, names, .. }, Action::Delete) => aks::delete_machines(transport, pool, names).await,
        (DeleteCall::Part(_, id) | DeleteCall::Nodes { set: id, .. }, Action::Deallocate) => Err(wrong_kind(id)),
    }
}

/// Force is always stated: from API 2024-11-01, leaving it out can mean yes.
async fn send_for_vm(clients: &Clients, vm: &ResourceId, permit: &Permit) -> CloudResult<Option<Reply>> {
    let client = clients.compute.virtual_machines_client();
    let (subscription, group, name) = (vm.subscription(), vm.group(), vm.name());
    match permit.action() {
        Action::Delete => {
            reply(client.delete(group, name, subscription).force_deletion(permit.force()).send().await).await
        }
        Action::Deallocate => reply(client.deallocate(group, name, subscription).send().await).await,
    }
}

async fn send_for_instances(
    clients: &Clients,
    set: &ResourceId,
    numbers: Vec<String>,
    permit: &Permit,
) -> CloudResult<Option<Reply>> {
    let client = clients.compute.virtual_machine_scale_sets_client();
    let (subscription, group, name) = (set.subscription(), set.group(), set.name());
    match permit.action() {
        Action::Delete => {
            let instances = sdk::VirtualMachineScaleSetVmInstanceRequiredIDs::new(numbers);
            let request = client.delete_instances(group, name, instances, subscription);
            reply(request.force_deletion(permit.force()).send().await).await
        }
        Action::Deallocate => {
            let instances = sdk::VirtualMachineScaleSetVmInstanceIDs { instance_ids: numbers };
            reply(client.deallocate(group, name, subscription).vm_instance_i_ds(instances).send().await).await
        }
    }
}

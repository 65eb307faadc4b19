//! From the compute SDK's models to ours. `None` means that a body did not parse.

use azure_core::time::OffsetDateTime;
use azure_mgmt_compute::package_2024_07_01::models as sdk;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::model::{
    azure::{
        Attachment, AzureError, Kind, Machine, Offer, Priority, Provisioning, ReadTime, ResourceId, ScaleSet, Size,
        Tags, Usage, View, VmId, location_name,
    },
    time::Time,
};

pub fn parse<T: DeserializeOwned>(body: Value) -> Option<T> {
    let report = |error: &serde_json::Error| tracing::warn!(kind = std::any::type_name::<T>(), category = ?error.classify(), "an item from Azure did not parse");
    serde_json::from_value(body).inspect_err(report).ok()
}

/// A tag with no text is still a tag.
pub fn tags(tags: Option<&Value>) -> Tags {
    let tags = tags.and_then(Value::as_object).into_iter().flatten();
    tags.map(|(name, value)| (name.as_str(), value.as_str().unwrap_or_default())).collect()
}

/// An SDK enum as Azure spells it, which covers values newer than the SDK.
pub fn word(value: &impl Serialize) -> String {
    serde_json::to_value(value).ok().and_then(|value| value.as_str().map(str::to_owned)).unwrap_or_default()
}

pub fn is(value: Option<&impl Serialize>, expected: &str) -> bool {
    value.is_some_and(|value| word(value).eq_ignore_ascii_case(expected))
}

pub fn time(time: Option<OffsetDateTime>) -> Option<Time> {
    Time::from_timestamp(time?.unix_timestamp(), time?.nanosecond())
}

fn state(state: Option<&str>) -> Provisioning {
    state.and_then(|state| state.parse().ok()).unwrap_or(Provisioning::Unknown)
}

fn priority(priority: Option<&sdk::Priority>) -> Priority {
    if is(priority, "Spot") || is(priority, "Low") { Priority::Spot } else { Priority::Regular }
}

/// A list item. One that does not parse still shows that a machine exists, so it is never taken to be gone.
pub fn listed(
    body: Value,
    read: ReadTime,
    translate: impl FnOnce(Value, ReadTime) -> Option<Machine>,
) -> Option<Machine> {
    let unknown = Machine {
        vm_id: body["properties"]["vmId"].as_str().and_then(VmId::new),
        ..Machine::unknown(body["id"].as_str()?.parse().ok()?, read)
    };
    Some(translate(body, read).unwrap_or(unknown))
}

pub fn vm(body: Value, read: ReadTime) -> Option<Machine> {
    let sdk::VirtualMachine { resource, properties, zones, .. } = parse(body)?;
    let vm = properties?;
    let nics = vm.network_profile.iter().flat_map(|profile| &profile.network_interfaces).map(|nic| Attachment {
        id: nic.sub_resource.id.as_deref().and_then(|id| id.parse().ok()),
        cascades: is(nic.properties.as_ref().and_then(|it| it.delete_option.as_ref()), "Delete"),
        preexisting: false,
    });
    let set = match vm.virtual_machine_scale_set.and_then(|set| set.id) {
        Some(id) => Some(id.parse().ok()?),
        None => None,
    };
    Some(Machine {
        protected: set.is_none().then_some(false),
        set,
        nics_listed: vm.network_profile.is_some(),
        disks_listed: vm.storage_profile.is_some(),
        os_disk: vm.storage_profile.as_ref().and_then(os_disk),
        priority: Some(priority(vm.priority.as_ref())),
        pinned: vm.availability_set.is_some() || vm.proximity_placement_group.is_some(),
        reserved: vm.host.is_some() || vm.host_group.is_some() || is_reserved(vm.capacity_reservation.as_ref()),
        attachments: nics.chain(disks(vm.storage_profile.as_ref(), |option| is(option, "Delete"))).collect(),
        view: vm.instance_view.map(|it| View {
            standby: it.is_vm_in_standby_pool == Some(true),
            ..view(&it.statuses, it.vm_agent.as_ref())
        }),
        size: vm.hardware_profile.and_then(|it| it.vm_size).map(|size| word(&size)),
        vm_id: vm.vm_id.as_deref().and_then(VmId::new),
        created: time(vm.time_created),
        state: state(vm.provisioning_state.as_deref()),
        ..placed(&resource, &zones, read)?
    })
}

pub fn instance(body: Value, read: ReadTime) -> Option<Machine> {
    let sdk::VirtualMachineScaleSetVm { resource, properties, zones, sku, .. } = parse(body)?;
    let (vm, placed) = (properties?, placed(&resource, &zones, read).filter(|it| it.id.kind() == Kind::Instance)?);
    // What an instance does with an attached disk that has no option is not documented, so assume the worst.
    let disks = disks(vm.storage_profile.as_ref(), |option| !is(option, "Detach"));
    Some(Machine {
        set: Some(placed.id.top_level()),
        attachments: disks.filter(|disk| disk.preexisting && disk.cascades).collect(),
        protected: Some(is_protected(&vm)),
        view: vm.instance_view.map(|it| view(&it.statuses, it.vm_agent.as_ref())),
        size: vm.hardware_profile.and_then(|it| it.vm_size).map(|size| word(&size)).or(sku.and_then(|sku| sku.name)),
        vm_id: vm.vm_id.as_deref().and_then(VmId::new),
        created: time(vm.time_created),
        state: state(vm.provisioning_state.as_deref()),
        ..placed
    })
}

/// From a Flexible member as its scale set shows it.
pub fn protection(body: Value) -> Option<bool> {
    Some(is_protected(&parse::<sdk::VirtualMachineScaleSetVm>(body)?.properties?))
}

fn is_protected(member: &sdk::VirtualMachineScaleSetVmProperties) -> bool {
    let policy = member.protection_policy.as_ref();
    policy.is_some_and(|it| [it.protect_from_scale_in, it.protect_from_scale_set_actions].contains(&Some(true)))
}

fn placed(resource: &sdk::Resource, zones: &[String], read: ReadTime) -> Option<Machine> {
    Some(Machine {
        location: Some(location_name(&resource.location)),
        zone: zones.first().filter(|_| zones.len() == 1).cloned(),
        tags: tags(resource.tags.as_ref()),
        ..Machine::unknown(resource.id.as_deref()?.parse().ok()?, read)
    })
}

/// A machine that has left its reservation keeps the profile, with no id in it.
fn is_reserved(profile: Option<&sdk::CapacityReservationProfile>) -> bool {
    profile.and_then(|it| it.capacity_reservation_group.as_ref()).is_some_and(|group| group.id.is_some())
}

fn os_disk(storage: &sdk::StorageProfile) -> Option<ResourceId> {
    storage.os_disk.as_ref()?.managed_disk.as_ref()?.sub_resource.id.as_deref()?.parse().ok()
}

fn disks(
    storage: Option<&sdk::StorageProfile>,
    cascades: impl Fn(Option<&sdk::DeleteOption>) -> bool,
) -> impl Iterator<Item = Attachment> {
    let os =
        storage.and_then(|it| it.os_disk.as_ref()).map(|it| (&it.managed_disk, &it.create_option, &it.delete_option));
    let data = storage
        .into_iter()
        .flat_map(|it| &it.data_disks)
        .map(|it| (&it.managed_disk, &it.create_option, &it.delete_option));
    os.into_iter().chain(data).filter_map(move |(managed, create, delete)| {
        let id = managed.as_ref().and_then(|it| it.sub_resource.id.as_deref());
        // A disk that was to be made with the machine and has no id was never made.
        (id.is_some() || is(Some(create), "Attach")).then(|| Attachment {
            id: id.and_then(|id| id.parse().ok()),
            cascades: cascades(delete.as_ref()),
            preexisting: !is_blank(create),
        })
    })
}

/// Whether a disk with this `createOption` began with nothing of anyone's.
pub fn is_blank(option: &impl Serialize) -> bool {
    is(Some(option), "FromImage") || is(Some(option), "Empty")
}

/// Only the top-level statuses are the machine's: disks and extensions have some with the same prefix.
fn view(statuses: &[sdk::InstanceViewStatus], agent: Option<&sdk::VirtualMachineAgentInstanceView>) -> View {
    let find = |prefix: &str| {
        statuses.iter().find_map(|status| {
            let (head, rest) = status.code.as_deref()?.split_once('/')?;
            head.eq_ignore_ascii_case(prefix).then_some((status, rest))
        })
    };
    let provisioning = find("ProvisioningState");
    let failure = provisioning.and_then(|(status, rest)| {
        let (state, code) = rest.split_once('/').unwrap_or((rest, ""));
        let error = serde_json::json!({ "code": code, "message": status.message });
        state.eq_ignore_ascii_case("failed").then(|| AzureError::from_json(&error))
    });
    let is_ready = |status: &sdk::InstanceViewStatus| {
        is(status.display_status.as_ref(), "Ready") || is(status.code.as_ref(), "ProvisioningState/succeeded")
    };
    View {
        power: find("PowerState").map(|(_, power)| power.to_lowercase()),
        agent_ready: agent.is_some_and(|agent| agent.statuses.iter().any(is_ready)),
        standby: false,
        failure,
        changed_at: provisioning.and_then(|(status, _)| time(status.time)),
    }
}

pub fn scale_set(body: Value, read: ReadTime) -> Option<ScaleSet> {
    let nic = "/properties/virtualMachineProfile/networkProfile/networkInterfaceConfigurations/0/properties";
    let subnet = body
        .pointer(&format!("{nic}/ipConfigurations/0/properties/subnet/id"))
        .and_then(Value::as_str)
        .map(str::to_owned);
    let mixed = items(&body["properties"]["skuProfile"]["vmSizes"]);
    let mixed_sizes = mixed.filter_map(|size| size["name"].as_str().map(str::to_owned)).collect();
    let sdk::VirtualMachineScaleSet { resource, properties, zones, sku, .. } = parse(body)?;
    let set = properties?;
    let model = set.virtual_machine_profile.as_ref().filter(|_| set.priority_mix_policy.is_none());
    let reservation = set.virtual_machine_profile.as_ref().and_then(|model| model.capacity_reservation.as_ref());
    let is_changing =
        matches!(state(set.provisioning_state.as_deref()), Provisioning::Creating | Provisioning::Updating);
    Some(ScaleSet {
        trimming: set.overprovision == Some(true) && is_changing,
        id: resource.id?.parse().ok()?,
        flexible: is(set.orchestration_mode.as_ref(), "Flexible"),
        location: location_name(&resource.location),
        size: sku.and_then(|sku| sku.name).filter(|name| !name.eq_ignore_ascii_case("Mix")),
        mixed_sizes,
        zones,
        balanced: set.zone_balance == Some(true),
        created: time(set.time_created),
        failed: state(set.provisioning_state.as_deref()) == Provisioning::Failed,
        priority: model.map(|model| priority(model.priority.as_ref())),
        subnet,
        pinned: set.proximity_placement_group.is_some(),
        reserved: set.host_group.is_some() || is_reserved(reservation),
        tags: tags(resource.tags.as_ref()),
        read,
    })
}

/// This and [`size`] do without the SDK's models, which refuse a whole item for one word that they do not know.
pub fn usage(body: Value) -> Option<Usage> {
    let name = body["name"]["value"].as_str()?.to_owned();
    Some(Usage { name, used: body["currentValue"].as_u64()?, limit: body["limit"].as_u64()? })
}

pub fn size(body: Value) -> Option<Size> {
    let sku = Some(&body).filter(|body| body["resourceType"] == "virtualMachines")?;
    let says = |value: &Value, word: &str| value.as_str().is_some_and(|it| it.eq_ignore_ascii_case(word));
    let capability = |name| items(&sku["capabilities"]).find(|it| says(&it["name"], name)).map(|it| &it["value"]);
    let restrictions = |kind| items(&sku["restrictions"]).filter(move |it| says(&it["type"], kind));
    let offer = Offer {
        restricted: restrictions("Location").next().is_some(),
        zones: items(&sku["locationInfo"]).next().map(zones_in),
        restricted_zones: restrictions("Zone").flat_map(|it| zones_in(&it["restrictionInfo"])).collect(),
        never_spot: capability("LowPriorityCapable").is_some_and(|capable| says(capable, "False")),
    };
    let vcpus = capability("vCPUs")?.as_str()?.parse::<u32>().ok()?.into();
    Some(Size { name: sku["name"].as_str()?.to_owned(), family: sku["family"].as_str()?.to_owned(), vcpus, offer })
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn zones_in(object: &Value) -> Vec<String> {
    items(&object["zones"]).filter_map(Value::as_str).map(str::to_owned).collect()
}

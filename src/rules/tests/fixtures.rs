//! One ordinary example of everything that a rule looks at.

pub use chrono::TimeDelta;
use proptest::{prelude::ProptestConfig, test_runner::RngSeed};

use crate::{
    model::{
        azure::{
            Activity, Attachment, AzureError, Ending, Fetched, Group, Kind, Machine, Part, Priority, Provisioning,
            ReadTime, ResourceId, ScaleSet, Size, Tags, View, VmId,
        },
        case::{Claim, Deletion, Fate, Grounds, SavedPart, Stage, Target},
        policy::{Policy, Scope, file::Switches},
        pool::PoolId,
        time::{Time, Window},
    },
    rules::{
        machine::creation,
        part::{cascade::LinkedPart, origin::Age},
        ruling::{Ruling, Verdict, background::Background, runs::Runs},
    },
};

pub const SUBSCRIPTION: &str = "00000000-0000-0000-0000-000000000001";

pub fn seeded() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() }
}

pub fn seconds(count: i64) -> TimeDelta {
    TimeDelta::seconds(count)
}

pub fn minutes(count: i64) -> TimeDelta {
    TimeDelta::minutes(count)
}

/// So many seconds from now.
pub fn at(offset: i64) -> Time {
    Time::from_timestamp(1_800_000_000 + offset, 0).unwrap()
}

pub fn now() -> Time {
    at(0)
}

/// A read that took no time.
pub fn read(offset: i64) -> ReadTime {
    ReadTime { asked: at(offset), answered: at(offset) }
}

pub fn vm_id(text: &str) -> VmId {
    VmId::new(text).unwrap()
}

pub fn pool(tag: &str) -> PoolId {
    PoolId::Group { group: group("fleet").parse().unwrap(), tag: text(tag) }
}

pub fn text(value: &str) -> Option<String> {
    Some(value.to_owned())
}

pub fn tags(pairs: &[(&str, &str)]) -> Tags {
    pairs.iter().copied().collect()
}

pub fn group(name: &str) -> String {
    format!("/subscriptions/{SUBSCRIPTION}/resourceGroups/{name}")
}

pub fn id(kind: Kind, name: &str) -> ResourceId {
    id_in("fleet", kind, name)
}

pub fn id_in(group_name: &str, kind: Kind, name: &str) -> ResourceId {
    let path = match kind {
        Kind::Instance => format!("{}/pool/virtualMachines", Kind::ScaleSet.resource_type()),
        _ => kind.resource_type().into(),
    };
    format!("{}/providers/{path}/{name}", group(group_name)).parse().unwrap()
}

/// The group `fleet` in delete mode, with these keys and whatever tables follow them.
pub fn policy(keys: &str) -> Policy {
    let given = |key: &str| keys.lines().take_while(|it| !it.starts_with('[')).any(|it| it.starts_with(key));
    let defaults =
        [("path", format!("{:?}", group("fleet"))), ("mode", "\"delete\"".into()), ("any_owner", "true".into())];
    let defaults = defaults.iter().filter(|(key, _)| !given(key)).map(|(key, value)| format!("{key} = {value}\n"));
    Policy::parse(&format!("[[scope]]\n{}{keys}", defaults.collect::<String>()), Switches::default()).unwrap()
}

pub fn scope(keys: &str) -> Scope {
    policy(keys).scopes.remove(0)
}

/// A VM that was created at -90 s, and failed for capacity at -60 s.
pub fn failed() -> Machine {
    let failure = AzureError { code: "ZonalAllocationFailed".into(), ..AzureError::default() };
    Machine {
        vm_id: Some(vm_id("first")),
        protected: Some(false),
        disks_listed: true,
        nics_listed: true,
        location: text("eastus"),
        size: text("Standard_D8s_v5"),
        zone: text("2"),
        priority: Some(Priority::Regular),
        created: Some(at(-90)),
        state: Provisioning::Failed,
        view: Some(View { failure: Some(failure), changed_at: Some(at(-60)), ..View::default() }),
        ..Machine::unknown(id(Kind::Vm, "vm"), read(0))
    }
}

impl Machine {
    pub fn lived(mut self, created: i64, changed: i64) -> Self {
        self.created = Some(at(created));
        self.view.get_or_insert_default().changed_at = Some(at(changed));
        self
    }

    pub fn coded(mut self, code: &str) -> Self {
        self.view.get_or_insert_default().failure.get_or_insert_default().code = code.into();
        self
    }

    pub fn powered(mut self, power: &str) -> Self {
        self.view.get_or_insert_default().power = text(power);
        self
    }

    pub fn being(self, state: Provisioning) -> Self {
        Self { state, ..self }
    }

    pub fn working(self) -> Self {
        self.powered("running").being(Provisioning::Succeeded)
    }

    pub fn with_agent(mut self) -> Self {
        self.view.get_or_insert_default().agent_ready = true;
        self
    }

    pub fn tagged(self, name: &str, value: &str) -> Self {
        Self { tags: tags(&[(name, value)]), ..self }
    }

    pub fn numbered(self, number: &str) -> Self {
        Self { id: id(Kind::Instance, number), vm_id: Some(vm_id(number)), set: Some(set().id), ..self }
    }
}

pub fn set() -> ScaleSet {
    ScaleSet {
        id: id(Kind::ScaleSet, "pool"),
        flexible: false,
        location: "eastus".into(),
        size: text("Standard_D8s_v5"),
        zones: vec!["1".into(), "2".into()],
        priority: Some(Priority::Regular),
        subnet: None,
        pinned: false,
        reserved: false,
        trimming: false,
        mixed_sizes: Vec::new(),
        balanced: false,
        created: None,
        failed: false,
        tags: Tags::default(),
        read: read(0),
    }
}

pub fn target(machine: &Machine, first_allowed: i64, stage: Stage) -> Target {
    Target {
        id: machine.id.clone(),
        vm_id: machine.vm_id.clone().unwrap(),
        pool: pool("blue"),
        grounds: Grounds::NeverBooted,
        stage,
        first_allowed: at(first_allowed),
        window: creation::window(machine),
        watched: false,
        proven: false,
        footprint: Default::default(),
        tags: Tags::default(),
        deallocation_tried: false,
        force_refused: false,
        parts_saved: true,
        unbooted: None,
        seen_deleting: None,
        deletion: Deletion::default(),
    }
}

/// An attempt of twenty seconds.
pub fn window(last_failure: i64) -> Window {
    Window { began: at(last_failure - 20), last_failure: at(last_failure) }
}

/// The claim of a machine that began at -190 s.
pub fn of_machine(fate: Fate) -> Claim {
    Claim::Machine { vm_id: vm_id("first"), window: Some(Window { began: at(-190), last_failure: at(-180) }), fate }
}

/// Named for a VM whose rejection's grace has just ended.
pub fn saved(part: &Part) -> SavedPart {
    let unread = SavedPart::unread(part.id.clone(), Claim::Name { window: window(-180) }, vec![failed().id], at(-180));
    SavedPart { uid: part.uid.clone(), created: Some(at(-200)), ..unread }
}

/// Unattached, untagged and just read.
pub fn part(kind: Kind) -> Part {
    Part {
        id: id(kind, "part"),
        uid: text("uid"),
        etag: None,
        location: text("eastus"),
        tags: Tags::default(),
        created: None,
        is_pristine: true,
        owner_changed: None,
        user: None,
        deleting: false,
        cascades: false,
        subnet: None,
        addresses: Box::default(),
        gib: None,
        sku: None,
        private_addresses: 1,
        static_address: false,
        has_served: false,
        attachments: Vec::new(),
        read: read(0),
    }
}

/// A part that was made with the failed VM, and that Azure would delete along with its parent.
pub fn cascading(part: Part) -> LinkedPart {
    let age = Age { created: Some(at(-90)), asked_since: now(), preexisting: false, moved: false };
    LinkedPart { id: part.id.clone(), part: Some(part), age, cascades: true, via: None }
}

impl LinkedPart {
    pub fn created(mut self, when: Option<i64>) -> Self {
        self.age.created = when.map(at);
        self
    }

    pub fn preexisting(mut self) -> Self {
        self.age.preexisting = true;
        self
    }
}

pub fn attachment(read: &LinkedPart) -> Attachment {
    Attachment { id: Some(read.id.clone()), cascades: read.cascades, preexisting: read.age.preexisting }
}

/// Ordinary groups with no deployment, and no log.
pub fn background() -> Background {
    let groups = ["fleet", "other", "disks", "mc_a"].map(|name| (group(name).to_lowercase(), Group::default())).into();
    Background { groups, runs: Some(Runs::default()), ..Background::default() }
}

/// An operation that Azure accepted, such as `virtualmachines/write`.
pub fn logged(resource: &ResourceId, operation: &str, began: i64, end: Option<(i64, Ending)>) -> Activity {
    Activity {
        resource: resource.folded().into(),
        operation: format!("microsoft.compute/{operation}"),
        correlation: format!("{began}"),
        began: at(began),
        accepted: true,
        reached_a_guest: false,
        request: None,
        end: end.map(|(ended, ending)| (at(ended), ending)),
    }
}

/// With a log which shows that this machine's creation failed.
pub fn background_of(machine: &Machine) -> Background {
    let end = machine.changed_at().map(|failed| (failed, Ending::Failed));
    let creation = Activity {
        began: machine.created.unwrap_or(now()),
        end,
        ..logged(&machine.id, "virtualmachines/write", 0, None)
    };
    let log = Fetched { at: now(), value: vec![creation] };
    Background { log: Some(log.into()), instance_served: Some((false, now())), ..background() }
}

pub fn sizes() -> Vec<Size> {
    let size = |(letter, vcpus)| Size {
        offer: Default::default(),
        name: format!("Standard_{letter}{vcpus}s_v5"),
        family: format!("standard{letter}Sv5Family"),
        vcpus,
    };
    [('D', 16), ('D', 2), ('D', 4), ('D', 8), ('E', 4), ('E', 8)].map(size).into()
}

/// `keep booted`, or `wait failed-grace 60` with the seconds from now.
pub fn word(ruling: &Ruling) -> String {
    match ruling.verdict {
        Verdict::Wait(until) => format!("wait {} {}", ruling.reason, (until - now()).num_seconds()),
        _ => format!("{} {}", ruling.outcome(), ruling.reason),
    }
}

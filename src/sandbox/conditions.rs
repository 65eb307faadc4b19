//! How awkward the simulated subscription is.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Conditions {
    /// Sizes and zones that have no capacity.
    pub stock_outs: BTreeSet<(String, String)>,
    /// By the usages API's names: the vCPUs that others use, and the limit. Unnamed quotas are ample.
    pub quotas: BTreeMap<String, (u64, u64)>,
    /// Sizes and zones that the subscription may not ask for. An empty zone is the whole location.
    pub restrictions: BTreeSet<(String, String)>,
    /// Every other group exists.
    pub missing_groups: Vec<String>,
    /// Ids under which nothing can be deleted.
    pub locks: Vec<String>,
    pub deny_assignments: Vec<String>,
    /// The role actions that the caller lacks, as far as the permissions API tells.
    pub not_actions: Vec<String>,
    pub faults: Vec<Fault>,
    pub create_ms: i64,
    pub delete_ms: i64,
    /// How much longer a delete takes through AKS. Its instances show no sign of it meanwhile.
    pub aks_ms: i64,
    pub reservation_ms: i64,
    pub log_lag_ms: i64,
    /// Each entry is later by up to this much more, so that they show in no sure order.
    pub log_jitter_ms: u64,
    /// The entry of a VM's acceptance has its body.
    pub log_has_bodies: bool,
    /// One in how many items a list of machines or NICs leaves out, however old. 0 is none.
    pub list_drops_one_in: u64,
    /// Whether a failed machine that is on no host shows no power state, although it has run.
    pub failure_hides_power: bool,
    /// How long lists miss a new resource.
    pub list_lag_ms: i64,
    pub page_size: usize,
    pub enforce_limits: bool,
    /// Over HTTP: the least and the most that a call takes, and one in how many never ends. 0 is none.
    pub latency_ms: (u64, u64),
    pub one_hangs_in: u64,
    /// Whether the Activity Log refuses a filter on `status`, which its reference does not promise.
    pub log_refuses_status: bool,
    /// Whether a list of a Flexible set's members leaves out their tags and profiles. Azure's may.
    pub trim_members: bool,
    /// Whether a failed allocation gives a NIC its MAC address, and leaves its machine `deallocated`. Azure's may.
    pub failure_assigns_mac: bool,
    pub failure_deallocates: bool,
    /// Whether a request over quota is accepted all the same, as when the quota has just been raised.
    pub waives_quotas: bool,
    /// Where Event Grid posts the events of what came through Resource Manager.
    pub event_url: Option<String>,
}

impl Default for Conditions {
    fn default() -> Self {
        Self {
            stock_outs: BTreeSet::new(),
            quotas: BTreeMap::new(),
            restrictions: BTreeSet::new(),
            missing_groups: Vec::new(),
            locks: Vec::new(),
            deny_assignments: Vec::new(),
            not_actions: Vec::new(),
            faults: Vec::new(),
            create_ms: 0,
            delete_ms: 8_000,
            aks_ms: 60_000,
            reservation_ms: 180_000,
            log_lag_ms: 120_000,
            log_jitter_ms: 0,
            log_has_bodies: false,
            list_drops_one_in: 0,
            failure_hides_power: false,
            list_lag_ms: 0,
            page_size: 100,
            enforce_limits: true,
            latency_ms: (0, 0),
            one_hangs_in: 0,
            log_refuses_status: false,
            trim_members: true,
            failure_assigns_mac: false,
            failure_deallocates: false,
            waives_quotas: false,
            event_url: None,
        }
    }
}

/// An answer given in place of the real one, to requests whose `METHOD url` contains every one of `matching`.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Fault {
    pub matching: Vec<String>,
    pub status: u16,
    pub code: String,
    pub body: Option<Value>,
    pub retry_after: Option<u32>,
    /// `None` is for ever.
    pub times: Option<u32>,
    /// The request takes effect, and only its reply is lost.
    pub after_effect: bool,
}

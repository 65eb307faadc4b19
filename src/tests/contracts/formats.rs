//! The parsers that we wrote: ids, events and the host's envelopes.

use proptest::prelude::*;

use crate::{
    http::events::{self, Skip},
    model::{
        azure::{IdError, Kind, ResourceId},
        case::News,
        pool::Roster,
        time::Time,
    },
    rules::tests::fixtures::seeded,
    tests::support::rig::*,
};

/// The same text as PowerShell, Notepad and others save it.
pub fn as_saved(text: &str) -> Vec<Vec<u8>> {
    let windows = format!("\u{feff}\r\n{}\r\n\r\n", text.replace('\n', "\r\n"));
    let utf16 = |order: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(order).collect();
    vec![utf16(u16::to_le_bytes), utf16(u16::to_be_bytes), windows[3..].into(), windows.clone().into()]
}

fn grid(kind: &str, subject: &str, data: Value) -> Value {
    json!({ "eventType": format!("Microsoft.{kind}"), "subject": subject, "eventTime": "2026-01-15T10:00:30.1234567Z", "data": data })
}

fn failure(subject: &str) -> Value {
    grid(
        "Resources.ResourceWriteFailure",
        subject,
        json!({ "status": "Succeeded", "claims": "once a string", "correlationId": "ABC" }),
    )
}

fn read(event: &Value) -> Result<(String, News), Skip> {
    events::read(event, Time::UNIX_EPOCH).map(|hint| (hint.resource.label(), hint.news))
}

#[test]
fn every_form_of_a_failure_gives_the_same_hint() {
    let (vm, at) = (id(VMS, "vm"), "2026-01-15T11:00:30.1234567+0100");
    let write = "Microsoft.Compute/virtualMachines/write";
    let plain = json!({ "operationName": write, "status": "Failed", "eventTimestamp": at, "correlationId": "abc", "resourceId": vm });
    let expected = events::read(&failure(&vm), Time::UNIX_EPOCH).unwrap();
    for event in [
        failure(&format!("{}/", vm.to_uppercase())),
        json!({ "specversion": "1.0", "id": "1", "source": "/s", "dataschema": "#", "type": "Microsoft.Resources.ResourceWriteFailure", "subject": vm, "time": at, "data": { "correlationId": "abc" } }),
        json!({ "data": { "essentials": { "alertTargetIDs": [vm.to_lowercase()] }, "alertContext": plain } }),
        json!({ "data": { "context": { "activityLog": plain } } }),
        json!({ "operationName": { "value": write }, "status": { "value": "Failed" }, "eventTimestamp": at, "correlationId": "abc", "resourceId": vm }),
    ] {
        assert_eq!(events::read(&event, Time::UNIX_EPOCH).as_ref(), Ok(&expected), "{event}");
    }
    assert_eq!((expected.news, expected.correlation.as_deref()), (News::WriteFailed, Some("abc")));
}

#[test]
fn only_the_events_that_a_rule_needs_give_hints() {
    let vm = id(VMS, "vm");
    let action = |verb: &str| {
        grid(
            "Resources.ResourceActionFailure",
            &vm,
            json!({ "operationName": format!("Microsoft.Compute/virtualMachines/{verb}/action") }),
        )
    };
    let about = |kind, properties| grid(kind, "", json!({ "resourceInfo": { "id": vm, "properties": properties } }));
    let health = |name: &str| {
        about(
            "ResourceNotifications.HealthResources.ResourceAnnotated",
            json!({ "targetResourceId": vm, "annotationName": name }),
        )
    };
    let update =
        |state: &str| about("ResourceNotifications.Resources.CreatedOrUpdated", json!({ "provisioningState": state }));
    for (event, news) in [
        (action("start"), News::StartFailed),
        (action("redeploy"), News::StartFailed),
        (action("scaleOut"), News::WriteFailed),
        (failure(&format!("{vm}/extensions/agent")), News::ExtensionFailed),
        (health("VirtualMachineProvisioningTimedOut"), News::SeenFailed),
        (update("Failed"), News::SeenFailed),
    ] {
        assert_eq!(read(&event), Ok(("VM vm".into(), news)));
    }
    for (event, why) in [
        (action("runCommand"), "not a start"),
        (health("VirtualMachineRebootInitiated"), "annotation"),
        (update("Succeeded"), "not in a failed state"),
        (grid("Storage.BlobCreated", "/blobServices/default", json!({})), "Microsoft.Storage.BlobCreated"),
        (failure(&format!("{vm}/runCommands/setup")), "virtualMachines/runCommands"),
        (failure(&format!("/subscriptions/{SUBSCRIPTION}/providers/{DEPLOYMENTS}/main")), "outside any group"),
        (
            failure("/subscriptions/{id}/resourcegroups/{group}/providers/Microsoft.Storage/storageAccounts/{name}"),
            "storageAccounts",
        ),
        (failure(&id(DISKS, "os")), "disk os"),
    ] {
        assert!(matches!(read(&event), Err(Skip::Ignored(reason)) if reason.contains(why)), "{why}");
    }
}

#[test]
fn a_malformed_event_is_rejected_with_its_cause() {
    let mut local_time = failure(&id(VMS, "vm"));
    local_time["eventTime"] = json!("15/01/2026 10:00");
    for (event, why) in [
        (json!({ "id": 5 }), "not an event"),
        (json!({ "specversion": "1.0" }), "CloudEvent"),
        (local_time, "15/01/2026"),
        (failure(""), "no resource"),
        (failure(&id(VMS, "..")), "`..`"),
        (failure(&id(VMS, "")), "empty name"),
        (failure(&id(VMS, "a%2Fb")), "not a name"),
        (failure(&id(VMS, "a' or 1")), "not a name"),
        (failure(&id(SETS, "pool/virtualMachines/*")), "`*`"),
        (failure(&id(SETS, "pool/virtualMachines/")), "empty name"),
        (failure(&id(SETS, "pool/virtualMachines/-1")), "not a number"),
    ] {
        assert!(
            matches!(read(&event), Err(Skip::Rejected(reason)) if reason.contains(why)),
            "{why}: {:?}",
            read(&event)
        );
    }
}

#[test]
fn a_file_holds_the_same_events_however_it_is_saved() {
    let both = [failure(&id(VMS, "é")), failure(&id(VMS, "b"))];
    for text in [
        format!("{:#}", json!(both)),
        format!("{}\n\n{}", both[0], both[1]),
        json!({ "value": both, "Count": 2 }).to_string(),
    ] {
        for saved in as_saved(&text) {
            assert_eq!(events::split(&saved, 2).unwrap(), both);
        }
    }
    assert!(events::split(&b"[".repeat(100_000), 2).unwrap_err().to_string().contains("recursion limit"));
    assert!(events::split(b"[1, 2, 3]", 2).unwrap_err().to_string().contains("more than 2"));
}

#[test]
fn a_roster_takes_only_its_pools_own_ids() {
    let pool = parsed(&id(SETS, "pool"));
    let member = |entry: &str| Roster::member(&pool, entry).ok();
    assert_eq!(member("007").as_deref(), Some("7"));
    assert_eq!(member(&format!("azure://{}/virtualMachines/4", pool.folded())).as_deref(), Some("4"));
    assert_eq!(member(&format!("azure://{}", id(VMS, "Pool_a1"))).as_deref(), Some("pool_a1"));
    let foreign = [id(SETS, "pool2/virtualMachines/4"), id(VMS, "a").replace("fleet", "other"), id(NICS, "a")]
        .map(|id| format!("azure://{id}"));
    for entry in ["", "*", "aks-pool-vmss000001", "aws:///i-1"].into_iter().chain(foreign.iter().map(String::as_str)) {
        assert_eq!(member(entry), None, "{entry}");
    }
}

pub fn any_json() -> impl Strategy<Value = Value> {
    let key = "eventType|specversion|type|id|source|subject|time|eventTime|data|Data|event|job|value|status|alertContext|eventTimestamp|resourceId|operationName";
    let text = prop_oneof![
        Just(id(VMS, "vm")),
        "Microsoft.Resources.ResourceWriteFailure|1.0|Failed|a/write|[0-9]{4}-01-15T10:00:30Z|\\PC{0,8}"
    ];
    prop_oneof![Just(Value::Null), any::<i64>().prop_map(Value::from), text.prop_map(Value::from)].prop_recursive(
        4,
        40,
        8,
        move |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
                prop::collection::btree_map(key, inner, 0..8).prop_map(|it| json!(it))
            ]
        },
    )
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn an_id_that_parses_keeps_its_shape_in_a_url(name in "[a-zA-Z0-9é._()/*%?#' \\\\-]{0,6}", group in "[a-zé._()/*%?-]{0,4}") {
        match format!("{}/providers/{VMS}/{name}", group_id(&group)).parse::<ResourceId>() {
            Ok(id) => {
                let url = url::Url::parse(&format!("http://127.0.0.1{id}")).unwrap();
                prop_assert_eq!(percent_encoding::percent_decode_str(url.path()).decode_utf8().unwrap(), id.as_str());
                prop_assert_eq!((id.kind(), parsed(&id.as_str().to_uppercase())), (Kind::Vm, id));
            }
            Err(IdError::Malformed(why) | IdError::Irrelevant(why)) => prop_assert!(!why.is_empty()),
        }
    }

    #[test]
    fn any_json_is_read_or_skipped_with_a_reason(event in any_json()) {
        match read(&event) {
            Ok((label, _)) => prop_assert_eq!(label, "VM vm"),
            Err(Skip::Ignored(why) | Skip::Rejected(why)) => prop_assert!(!why.is_empty() && !why.contains('\n')),
        }
    }
}

//! Each row of the backoff table: which errors reach it, what it holds, and what stays open.

use proptest::prelude::*;
use serde_json::{Value, json};
use strum::IntoEnumIterator;

use super::fixtures::*;
use crate::{
    model::{
        azure::{AzureError, Kind, Priority},
        signal::{Backoff, Circumstances, Diagnosis, Evidence, Failure, Fault},
    },
    rules::signals::{
        backoff::{propose, strike},
        classify::{classify, of_write},
        printed,
        question::Question,
        table::TABLE,
    },
};

const SUBNET: &str = "/subscriptions/s/resourceGroups/g/providers/Microsoft.Network/virtualNetworks/n/subnets/a";
const FIGURES: &str = "Location: East US, Current Limit: 1,000, Current Usage: 996, Additional Required: 8.";

pub fn diagnose(code: &str, message: &str) -> Diagnosis {
    classify(&AzureError::from_json(&json!({ "code": code, "message": message })))
}

pub fn of_template(code: &str, message: &str) -> Diagnosis {
    let error = json!({ "code": "InvalidTemplateDeployment", "details": [{ "code": code, "message": message }] });
    of_write(&id(Kind::Deployment, "main"), &AzureError::from_json(&error))
}

fn example(fault: Fault) -> Diagnosis {
    let quota =
        |what| diagnose("OperationNotAllowed", &format!("This would exceed the approved {what} quota. {FIGURES}"));
    match fault {
        Fault::CallerDenied => diagnose("AuthorizationFailed", "The client may not exceed the regional cores quota."),
        Fault::ZonalStockOut => diagnose("ZonalAllocationFailed", ""),
        Fault::RegionalStockOut => diagnose("AllocationFailed", ""),
        Fault::OverconstrainedZonal => diagnose("OverconstrainedZonalAllocationRequest", ""),
        Fault::Overconstrained => diagnose("OverconstrainedAllocationRequest", ""),
        Fault::FamilyQuota => quota("standardDSv5Family Cores"),
        Fault::RegionalQuota => quota("Total Regional Cores"),
        Fault::SpotQuota => quota("LowPriorityCores"),
        Fault::OtherQuota => diagnose("PublicIPCountLimitReached", "No more than 10 addresses."),
        Fault::SkuUnavailable => diagnose("SkuNotAvailable", ""),
        Fault::SubnetFull => diagnose("SubnetIsFull", &format!("Subnet {SUBNET}.")),
        Fault::Network => diagnose("PrivateIPAddressInReservedRange", ""),
        Fault::Guest => {
            diagnose("VMExtensionHandlerNonTransientError", "The script said: too many requests, exceeded quota")
        }
        Fault::Config => diagnose("GalleryImageNotFound", ""),
        Fault::Forbidden => diagnose("RequestDisallowedByPolicy", ""),
        Fault::Throttled => diagnose("OperationNotAllowed", "There were too many requests."),
        Fault::Superseded => diagnose("OperationNotAllowed", "The VM is marked for deletion."),
        Fault::Unknown => diagnose("SomethingNew", "Nobody has seen this before."),
        Fault::Unrelated => of_template("StorageAccountAlreadyTaken", "The name is taken."),
    }
}

pub fn failure(fault: Fault) -> Failure {
    let circumstances = Circumstances {
        subscription: "s".into(),
        location: text("eastus"),
        size: text("Standard_D8s_v5"),
        zone: text("2"),
        priority: Some(Priority::Regular),
        ..Circumstances::of_pool(pool("blue"))
    };
    Failure {
        diagnosis: example(fault),
        circumstances,
        resource: "vm".into(),
        at: now(),
        evidence: Evidence::InstanceView,
    }
}

pub fn backoff_for(fault: Fault) -> Backoff {
    proposal(&failure(fault)).unwrap()
}

pub fn proposal(failure: &Failure) -> Option<Backoff> {
    propose(failure, &sizes(), &policy(""), now())
}

/// The request that failed, and others that differ from it in one way. All but `pool` come from another pool.
fn questions() -> Vec<(&'static str, Question)> {
    let same = Question {
        balanced: false,
        subscription: "s".into(),
        location: text("eastus"),
        size: text("standard_d8s_V5"),
        zones: vec!["2".into()],
        priority: Priority::Regular,
        pool: text("green"),
        subnet: None,
        reserved: false,
    };
    vec![
        ("pool", Question { pool: text(&pool("Blue").to_string()), size: None, ..same.clone() }),
        ("larger", Question { size: text("Standard_D16s_v5"), ..same.clone() }),
        ("smaller", Question { size: text("Standard_D4s_v5"), ..same.clone() }),
        ("family", Question { size: text("Standard_E8s_v5"), ..same.clone() }),
        ("zone", Question { zones: vec!["1".into()], ..same.clone() }),
        ("spot", Question { priority: Priority::Spot, ..same.clone() }),
        ("subnet", Question { subnet: text(SUBNET), size: None, ..same.clone() }),
        ("location", Question { location: text("westus"), ..same.clone() }),
        ("subscription", Question { subscription: "t".into(), pool: text(&pool("blue").to_string()), ..same.clone() }),
        ("same", same),
    ]
}

fn held_by(backoff: Option<Backoff>) -> String {
    let held = questions().into_iter().filter(|(_, question)| !question.answer(backoff.as_slice(), &sizes()).go);
    held.map(|(name, _)| name).collect::<Vec<_>>().join(" ")
}

#[test]
fn each_row_holds_what_failed_and_leaves_the_rest_open() {
    for (fault, row) in Fault::iter().zip(&TABLE) {
        let (class, held, first) = match fault {
            Fault::CallerDenied => ("permission", "", 0),
            Fault::ZonalStockOut => ("capacity", "larger spot same", 5),
            Fault::RegionalStockOut => ("capacity", "larger zone spot same", 5),
            Fault::OverconstrainedZonal => ("capacity", "larger same", 5),
            Fault::Overconstrained => ("capacity", "larger zone same", 5),
            Fault::FamilyQuota => ("quota", "larger zone same", 10),
            Fault::RegionalQuota => ("quota", "larger family zone same", 10),
            Fault::SpotQuota => ("quota", "spot", 10),
            Fault::OtherQuota => ("quota", "pool", 10),
            Fault::SkuUnavailable => ("sku_unavailable", "same", 60),
            Fault::SubnetFull => ("network", "subnet", 5),
            Fault::Network => ("network", "pool", 5),
            Fault::Guest => ("provisioning", "pool", 5),
            Fault::Config => ("config", "pool", 5),
            Fault::Forbidden => ("permission", "pool", 5),
            Fault::Throttled => ("throttled", "pool", 5),
            Fault::Superseded => ("other", "", 0),
            Fault::Unknown => ("other", "pool", 5),
            Fault::Unrelated => ("other", "", 0),
        };
        let failure = failure(fault);
        let backoff = proposal(&failure);
        assert_eq!((row.fault, failure.diagnosis.fault, failure.class().to_string().as_str()), (fault, fault, class));
        assert_eq!(backoff.as_ref().map_or(0, |it| (it.until - it.since).num_minutes()), first, "{fault:?}");
        assert_eq!(
            backoff.as_ref().is_some_and(|it| it.needs_person),
            matches!(fault, Fault::Config | Fault::Forbidden)
        );
        let shortage = matches!(class, "capacity" | "quota" | "sku_unavailable");
        assert_eq!(backoff.as_ref().is_some_and(|it| it.error_class == "OutOfResource"), shortage);
        assert_eq!(held_by(backoff), held, "{fault:?}");

        let existing =
            Failure { circumstances: Circumstances { existed: true, ..failure.circumstances.clone() }, ..failure };
        assert_eq!(proposal(&existing).is_some(), shortage, "{fault:?}");
    }
}

#[test]
fn spot_and_pinned_failures_hold_less() {
    let held = |fault, change: fn(&mut Circumstances)| {
        let mut failure = failure(fault);
        change(&mut failure.circumstances);
        held_by(proposal(&failure))
    };
    assert_eq!(held(Fault::ZonalStockOut, |it| it.priority = Some(Priority::Spot)), "spot");
    assert_eq!(held(Fault::RegionalStockOut, |it| it.priority = Some(Priority::Spot)), "spot");
    assert_eq!(held(Fault::RegionalStockOut, |it| it.pinned = true), "pool");
    let mut unknown_priority = failure(Fault::SkuUnavailable);
    unknown_priority.circumstances.priority = None;
    assert_eq!(
        proposal(&unknown_priority).unwrap().applies_to.label(),
        "location eastus, size Standard_D8s_v5, zone 2, pool fleet#blue"
    );
}

#[test]
fn a_cores_quota_holds_an_unknown_size_only_when_no_room_is_left() {
    let mut failure = failure(Fault::RegionalQuota);
    assert_eq!(proposal(&failure).unwrap().min_vcpus, Some(5));
    failure.diagnosis.quota.usage = Some(1200);
    assert_eq!(held_by(proposal(&failure)), "pool larger smaller family zone subnet same");
}

#[test]
fn other_wordings_mean_the_same() {
    for (code, message, fault, facts) in [
        (
            "QuotaExceeded",
            "It exceeds the approved Standard NCASv3_T4 Family Cores quota. Current Limit: 0",
            Fault::FamilyQuota,
            "Standard NCASv3_T4 Family 0",
        ),
        (
            "OperationNotAllowed",
            "It results in exceeding quota limit of standardNCFamily Cores. Maximum allowed: 24, Current in use: 18",
            Fault::FamilyQuota,
            "standardNCFamily 24 18",
        ),
        (
            "OperationNotAllowed",
            "We are exceeding quota limits of Core. Maximum allowed: 4, Current in use: 4",
            Fault::FamilyQuota,
            "4 4",
        ),
        (
            "OperationNotAllowed",
            "Insufficient regional vcpu quota left. Location: WestEurope, try later",
            Fault::RegionalQuota,
            "westeurope",
        ),
        (
            "OperationNotAllowed",
            "It is exceeding approved Total Regional Low-priority vCPUs quota.",
            Fault::SpotQuota,
            "",
        ),
        ("OperationNotAllowed", "It is exceeding approved PremiumDiskCount quota.", Fault::OtherQuota, ""),
        ("DeploymentQuotaExceeded", "Too many deployments.", Fault::OtherQuota, ""),
        ("ResourceQuotaExceeded", "It is exceeding approved Total Regional Cores quota.", Fault::RegionalQuota, ""),
        ("InvalidParameter", "It is exceeding approved Total Regional Cores quota.", Fault::RegionalQuota, ""),
        (
            "SkuNotAvailable",
            "Size 'Standard_NC4as_T4_v3' is not offered in location 'North Europe'.",
            Fault::SkuUnavailable,
            "northeurope Standard_NC4as_T4_v3",
        ),
        (
            "SkuNotAvailable",
            "The size for '/x/virtualMachines/standard_builder' is not offered.",
            Fault::SkuUnavailable,
            "",
        ),
        ("OperationNotAllowed", "The max price '0.1 USD' is lower than the spot price.", Fault::Config, ""),
        ("OperationNotAllowed", "Operation 'ForceDelete' is not allowed here.", Fault::Unknown, ""),
        ("NewCode", "We lack sufficient capacity for that size in this zone.", Fault::ZonalStockOut, ""),
        ("LinkedAuthorizationFailed", "", Fault::CallerDenied, ""),
        ("SubscriptionRequestsThrottled", "", Fault::Throttled, ""),
        ("NetworkingInternalOperationError", "", Fault::Network, ""),
        ("InvalidParameter", "The name quota-exceeded-family is invalid.", Fault::Config, ""),
    ] {
        let found = diagnose(code, message);
        let figures = [found.quota.limit, found.quota.usage].map(|figure| figure.map(|it| it.to_string()));
        let read: Vec<_> = [found.location, found.size, found.family].into_iter().chain(figures).flatten().collect();
        assert_eq!((found.fault, read.join(" ").as_str(), found.code.as_str()), (fault, facts, code), "{message}");
    }
}

#[test]
fn the_innermost_code_that_explains_is_found_under_wrappers_and_in_strings() {
    let wrap = |code: &str, inner: Value| json!({ "code": code, "message": "See details.", "details": [inner] });
    let quoted = |inner: Value| json!({ "code": "Conflict", "message": json!({ "status": "Failed", "error": inner }).to_string() });
    for (error, code) in [
        (
            wrap("DeploymentFailed", quoted(wrap("ResourceDeploymentFailure", json!({ "code": "AllocationFailed" })))),
            "AllocationFailed",
        ),
        (wrap("BadRequest", json!({ "Code": "SubnetIsFull" })), "SubnetIsFull"),
        (wrap("ResourceOperationFailure", json!({ "code": "SomethingNew" })), "SomethingNew"),
        (wrap("SomethingElse", json!({ "code": "SomethingNew" })), "SomethingNew"),
        (wrap("AllocationFailed", json!({ "code": "SomethingNew" })), "AllocationFailed"),
        (wrap("VMExtensionProvisioningError", json!({ "code": "AllocationFailed" })), "VMExtensionProvisioningError"),
        (json!({ "code": "ResourceOperationFailure" }), "provisioning-state-failed"),
        (json!({ "code": "someone@example.com said so" }), "provisioning-state-failed"),
    ] {
        assert_eq!(classify(&AzureError::from_json(&json!(json!({ "error": error }).to_string()))).code, code);
    }
}

fn any_fault() -> impl Strategy<Value = Fault> {
    proptest::sample::select(Fault::iter().collect::<Vec<_>>())
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn order_and_repetition_do_not_change_the_holds(
        (failures, shuffled) in prop::collection::vec((any_fault(), 1..4u8, 0..30i64), 1..10).prop_flat_map(|failures| {
            (Just(failures.clone()), Just([failures.clone(), failures].concat()).prop_shuffle())
        })
    ) {
        let holds = |failures: Vec<(Fault, u8, i64)>| {
            let mut holds = std::collections::BTreeMap::new();
            for (fault, zone, ago) in failures {
                let mut failure = Failure { at: now() - minutes(ago), ..failure(fault) };
                failure.circumstances.zone = Some(zone.to_string());
                let next = proposal(&failure).and_then(|it| strike(holds.get(&it.key), &it, &policy("")));
                holds.extend(next.map(|it| (it.key.clone(), it)));
            }
            holds.into_values().map(|it| (it.key, it.until, it.sequence, it.strikes, it.sizes)).collect::<Vec<_>>()
        };
        prop_assert_eq!(holds(failures), holds(shuffled));
    }

    #[test]
    fn removing_facts_holds_nothing_more_outside_the_pool(fault in any_fault(), spot: bool, removed: [bool; 10]) {
        let mut whole = failure(fault);
        whole.circumstances.priority = Some(if spot { Priority::Spot } else { Priority::Regular });
        let Failure { diagnosis: mut read, circumstances: mut known, .. } = whole.clone();
        let texts = [&mut known.location, &mut known.size, &mut known.zone, &mut read.location, &mut read.family, &mut read.subnet];
        texts.into_iter().zip(removed).for_each(|(fact, removed)| _ = fact.take_if(|_| removed));
        known.priority.take_if(|_| removed[6]);
        read.quota.usage.take_if(|_| removed[7]);
        read.quota.requested.take_if(|_| removed[8]);
        let fewer = Failure { diagnosis: read, circumstances: known, ..whole.clone() };
        let (fewer, whole) = (held_by(propose(&fewer, &if removed[9] { vec![] } else { sizes() }, &policy(""), now())), held_by(proposal(&whole)));
        prop_assert!(fewer.split_whitespace().all(|held| held == "pool" || whole.split(' ').any(|it| it == held)), "{fewer} / {whole}");
    }

    #[test]
    fn any_error_text_is_classified_and_only_a_plain_code_comes_out(code in ".{0,12}|OperationNotAllowed|SkuNotAvailable", words in prop::collection::vec(
        "quota|Current Limit: [0-9,]{0,30}|family|standard|Location: |'|exceeding| cores |\\{\"error\":|\\PC{0,6}", 0..12)
    ) {
        let found = diagnose(&code, &words.join(" "));
        prop_assert!(found.code.chars().all(|c| c.is_alphanumeric() || "-_.()".contains(c)));
        proposal(&Failure { diagnosis: found, ..failure(Fault::Unknown) });
    }
}

#[test]
fn a_report_finds_azures_code_however_a_client_has_printed_it() {
    let code_in = |error: Value| Some(classify(&printed::of_azure(&AzureError::from_json(&error))?).code);
    for text in [
        "AllocationFailed",
        "ERROR: (AllocationFailed) No room.\nCode: AllocationFailed\nMessage: No room.",
        "azure.core.exceptions.HttpResponseError: (AllocationFailed) No room.",
        "RESPONSE 200: 200 OK\nERROR CODE: AllocationFailed\n",
        "Azure.RequestFailedException: No room.\nStatus: 409 (Conflict)\nErrorCode: AllocationFailed",
        "Error: creating Linux Virtual Machine: Code=\"AllocationFailed\" Message=\"No room.\"",
        "polling failed:\n\nStatus: \"AllocationFailed\"\nCode: \"\"",
        "unexpected status 409 (409 Conflict) with error: AllocationFailed: No room.",
        r#"ERROR: {"status":"Failed","error":{"code":"DeploymentFailed","details":[{"code":"AllocationFailed"}]}}"#,
    ] {
        assert_eq!(code_in(json!(text)).as_deref(), Some("AllocationFailed"), "{text}");
    }
    let own = ["ReadTimeout: timed out", "context deadline exceeded", "TimeoutError", "Error: connect ECONNREFUSED"];
    let coded =
        ["ETIMEDOUT", "ServiceRequestError", "timeout", "TaskCanceledException"].map(|it| json!({ "code": it }));
    for error in own.map(Value::from).into_iter().chain(coded) {
        assert_eq!(code_in(error.clone()), None, "{error}");
    }
    assert_eq!(code_in(json!({ "code": "InternalExecutionError" })).as_deref(), Some("InternalExecutionError"));
}

#[test]
fn the_message_tells_a_mistake_where_the_code_says_little() {
    let too_many = diagnose("OperationNotAllowed", "The maximum number of data disks allowed is 1.");
    let wrong_kind = diagnose("OperationNotAllowed", "Ultra disks can only be attached in a zone.");
    assert_eq!([too_many.fault, wrong_kind.fault], [Fault::Config; 2]);
    assert_eq!(diagnose("KeyVaultAccessForbidden", "").fault, Fault::Forbidden);
}

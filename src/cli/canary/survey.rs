//! The assumptions about Azure that reads can settle.

use chrono::{SecondsFormat, TimeDelta, Utc};

use super::{
    bait::{Answer, Bait},
    findings::{Claim, Finding},
    setup::Setup,
};
use crate::{
    cli::doctor,
    doctor::Status,
    model::{
        Time,
        id::{Kind, ScopePath},
        observed::{Machine, Provisioning},
    },
    ports::{Cloud, CloudError, CloudResult},
    rules::signals::classify::is_shortage,
};

const REJECTION: Claim = Claim("rejection", "A VM without quota is rejected at once, with a quota's error.");
const NIC_AGE: Claim = Claim("nic-age", "The list of resources has a NIC's createdTime and changedTime.");
const NEW_NIC: Claim = Claim("new-nic", "A NIC has no MAC address until a VM starts with it.");
const LOG_FILTER: Claim = Claim("log-filter", "The Activity Log takes a filter on status.");
const FAILED_TIME: Claim = Claim("failed-time", "A failed VM says when it was created and when it failed.");
const FAILED_POWER: Claim = Claim("failed-power", "A VM that got no capacity has no power state, or is deallocated.");
const FAILED_NIC: Claim = Claim("failed-nic", "A first allocation that fails gives its NIC no MAC address.");
const SERVED_NIC: Claim = Claim("served-nic", "The NIC of a VM that has started has a MAC address.");
const MEMBER: Claim = Claim("flexible-member", "A Flexible member can be read under its scale set.");
const DOCTOR: Claim = Claim("doctor", "The janitor's doctor finds no fault with its roles, worker or timer.");

/// Of each kind of machine.
const SAMPLE: usize = 20;
/// A list can miss a new resource for a while.
const MOST_LISTS: usize = 40;

pub fn rejection(answer: &Answer) -> Finding {
    match answer {
        Answer::Accepted => {
            REJECTION.refuted("Azure accepted it, so it was deleted at once, and nothing else was tried.")
        }
        Answer::Rejected { code, is_for_quota: false, .. } => {
            REJECTION.untested(format!("It was rejected with {code}."))
        }
        Answer::Rejected { code, .. } => REJECTION.confirmed(format!("The code is {code}.")),
    }
}

/// To be asked at once, before the janitor can delete it.
pub async fn new_nic(setup: &Setup, bait: &Bait) -> Vec<Finding> {
    let has_no_mac = setup.arm.part(&bait.nic).await.map(|nic| NEW_NIC.among(nic.map(|nic| !nic.has_served)));
    vec![has_no_mac.unwrap_or_else(|error| NEW_NIC.untested(error)), nic_age(setup, bait).await]
}

async fn nic_age(setup: &Setup, bait: &Bait) -> Finding {
    let query = [("api-version", "2021-04-01"), ("$expand", "createdTime,changedTime")];
    for _ in 0..MOST_LISTS {
        let listed = match setup.arm.list_as_given(&format!("{}/resources", setup.group), &query).await {
            Ok(listed) => listed,
            Err(error) => return NIC_AGE.untested(error),
        };
        if let Some(nic) = listed.iter().find(|item| item["id"].as_str().is_some_and(|id| bait.nic.contains(id))) {
            let is_a_time = |name: &str| nic[name].as_str().is_some_and(|time| time.parse::<Time>().is_ok());
            return NIC_AGE.among([is_a_time("createdTime") && is_a_time("changedTime")]);
        }
        tokio::time::sleep(setup.poll).await;
    }
    NIC_AGE.untested("The list did not come to show the NIC.")
}

pub async fn subscription(setup: &Setup, rejected: Time) -> Vec<Finding> {
    let mut findings = vec![log_filter(setup, rejected).await, health(setup).await];
    let mut of_machines = machines(setup, &setup.group.whole_subscription()).await;
    if of_machines.is_err() {
        of_machines = machines(setup, &setup.group).await;
    }
    let claims = [FAILED_TIME, FAILED_POWER, FAILED_NIC, SERVED_NIC, MEMBER];
    findings.extend(of_machines.unwrap_or_else(|error| claims.map(|claim| claim.untested(&error))));
    findings
}

async fn log_filter(setup: &Setup, rejected: Time) -> Finding {
    let [from, to] =
        [rejected - TimeDelta::hours(1), Utc::now()].map(|at| at.to_rfc3339_opts(SecondsFormat::Secs, true));
    let (subscription, group) = (setup.group.subscription(), setup.group.group().unwrap_or_default());
    let path = format!("/subscriptions/{subscription}/providers/Microsoft.Insights/eventtypes/management/values");
    let filter = format!(
        "eventTimestamp ge '{from}' and eventTimestamp le '{to}' and resourceGroupName eq '{group}' and status eq 'Failed'"
    );
    match setup.arm.list_as_given(&path, &[("api-version", "2015-04-01"), ("$filter", &filter)]).await {
        Ok(entries) => LOG_FILTER.among(entries.iter().map(|entry| entry["status"]["value"] == "Failed")),
        Err(CloudError::Refused { status: 400, .. }) => LOG_FILTER.refuted("The janitor then reads every entry."),
        Err(error) => LOG_FILTER.untested(error),
    }
}

async fn health(setup: &Setup) -> Finding {
    let Ok(report) = doctor::remote(&setup.janitor).await else { return DOCTOR.untested("It did not answer.") };
    match report.checks.iter().filter(|check| check.status == Status::Failed).count() {
        0 => DOCTOR.confirmed(""),
        failed => DOCTOR.refuted(format!("Checks that fail: {failed}. Run `vm-janitor doctor --remote`.")),
    }
}

async fn machines(setup: &Setup, scope: &ScopePath) -> CloudResult<[Finding; 5]> {
    let listed = setup.arm.vms(scope).await?;
    let failed = sample(setup, &listed, Provisioning::Failed).await?;
    let sound = sample(setup, &listed, Provisioning::Succeeded).await?;
    let short = || failed.iter().filter(|vm| vm.failure().is_some_and(is_shortage));
    let at_once = |vm: &&Machine| vm.failed_at().is_some_and(|at| vm.was_created_after(at - TimeDelta::minutes(1)));

    let mut under_their_sets = Vec::new();
    for (set, member) in listed.iter().filter_map(|vm| Some((vm.set.as_ref()?, &vm.id))).take(SAMPLE) {
        under_their_sets.push(setup.arm.protection(set, member).await?.is_some());
    }
    Ok([
        FAILED_TIME.among(failed.iter().map(|vm| vm.created.is_some() && vm.failed_at().is_some())),
        FAILED_POWER.among(short().filter(at_once).map(|vm| matches!(vm.power(), None | Some("deallocated")))),
        FAILED_NIC.among(have_macs(setup, short().filter(at_once)).await?.into_iter().map(|has| !has)),
        SERVED_NIC.among(have_macs(setup, sound.iter().filter(|vm| vm.is_running())).await?),
        MEMBER.among(under_their_sets),
    ])
}

/// Some of those in a state, each read with its instance view.
async fn sample(setup: &Setup, listed: &[Machine], state: Provisioning) -> CloudResult<Vec<Machine>> {
    let mut read = Vec::new();
    for vm in listed.iter().filter(|vm| vm.state == state).take(SAMPLE) {
        read.extend(setup.arm.machine(&vm.id).await?.filter(|vm| vm.state == state));
    }
    Ok(read)
}

async fn have_macs(setup: &Setup, vms: impl Iterator<Item = &Machine>) -> CloudResult<Vec<bool>> {
    let mut have = Vec::new();
    for id in vms.flat_map(|vm| &vm.attachments).filter_map(|it| it.id.as_ref()).filter(|id| id.kind() == Kind::NIC) {
        have.extend(setup.arm.part(id).await?.map(|nic| nic.has_served));
    }
    Ok(have)
}

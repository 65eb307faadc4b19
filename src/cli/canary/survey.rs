//! The assumptions about Azure that reads can settle. They are the janitor's own reads.

use chrono::{TimeDelta, Utc};

use super::{
    bait::{Answer, Bait},
    findings::{Claim, Finding},
    setup::Setup,
};
use crate::{
    cli::estate::doctor,
    doctor::Status,
    model::{
        azure::{Activity, Kind, Machine, Provisioning, ScopePath},
        time::Time,
    },
    ports::{Cloud, CloudError, CloudResult},
    rules::{machine::history, signals::classify::is_shortage},
};

const REJECTION: Claim = Claim("rejection", "A VM without quota is rejected at once, with a quota's error.");
const NIC_AGE: Claim = Claim("nic-age", "The list of resources has a NIC's createdTime and changedTime.");
const NEW_NIC: Claim = Claim("new-nic", "A NIC has no MAC address until a VM starts with it.");
const LOG_FILTER: Claim = Claim("log-filter", "The Activity Log takes a filter on status.");
const FAILED_TIME: Claim = Claim("failed-time", "A failed VM says when it was created and when it failed.");
const FAILED_POWER: Claim = Claim("failed-power", "A VM that got no capacity has no power state, or is deallocated.");
const FAILED_NIC: Claim = Claim("failed-nic", "A first allocation that fails gives its NIC no MAC address.");
const SERVED_NIC: Claim = Claim("served-nic", "The NIC of a VM that has started has a MAC address.");
const RESTING_NIC: Claim = Claim("deallocated-nic", "The NIC of a deallocated VM keeps its MAC address.");
const INSTANCE_NIC: Claim = Claim("instance-nic", "The NIC of a running Uniform instance has a MAC address.");
const LOG_REFUSAL: Claim = Claim("log-refusal", "The Activity Log has no Accepted entry for a write that was refused.");
const LOG_CREATION: Claim = Claim("log-creation", "The Activity Log has an accepted write around a VM's timeCreated.");
const GROUP: Claim = Claim("group", "The group can be read, and its deployments listed.");
const MEMBER: Claim = Claim("flexible-member", "A Flexible member can be read under its scale set.");
const DOCTOR: Claim = Claim("doctor", "The janitor's doctor finds no fault with its roles, worker or timer.");

/// Of each kind of machine.
const SAMPLE: usize = 20;
/// Of what takes a list each.
const FEW: usize = 3;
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
    for _ in 0..MOST_LISTS {
        let (ages, changes) = match tokio::try_join!(setup.arm.ages(&setup.group), setup.arm.changes(&setup.group)) {
            Ok(lists) => lists,
            Err(error @ CloudError::Refused { status: 400, .. }) => return NIC_AGE.refuted(error),
            Err(error) => return NIC_AGE.untested(error),
        };
        if ages.contains_key(&bait.nic) && changes.contains_key(&bait.nic) {
            return NIC_AGE.confirmed("");
        }
        tokio::time::sleep(setup.poll).await;
    }
    NIC_AGE.untested("The list did not come to show the NIC with both times.")
}

pub async fn subscription(setup: &Setup, bait: &Bait, rejected: Time) -> Vec<Finding> {
    let mut findings = vec![
        log_filter(setup, rejected).await,
        log_refusal(setup, bait, rejected).await,
        group(setup).await,
        health(setup).await,
    ];
    let mut of_machines = machines(setup, &setup.group.whole_subscription()).await;
    if of_machines.is_err() {
        of_machines = machines(setup, &setup.group).await;
    }
    let claims = [FAILED_TIME, FAILED_POWER, FAILED_NIC, SERVED_NIC, RESTING_NIC, INSTANCE_NIC, LOG_CREATION, MEMBER];
    findings.extend(of_machines.unwrap_or_else(|error| claims.map(|claim| claim.untested(&error))));
    findings
}

async fn log_filter(setup: &Setup, rejected: Time) -> Finding {
    match setup.arm.failed_operations(&setup.group, rejected - TimeDelta::hours(1)).await {
        Ok(_) if setup.arm.log_refuses_status_filter() => LOG_FILTER.refuted("The janitor then reads every entry."),
        Ok(_) => LOG_FILTER.confirmed(""),
        Err(error) => LOG_FILTER.untested(error),
    }
}

/// To be asked once the log has the rejection.
async fn log_refusal(setup: &Setup, bait: &Bait, rejected: Time) -> Finding {
    match setup.arm.activity(&setup.group, rejected - TimeDelta::minutes(5), rejected + TimeDelta::minutes(5)).await {
        Ok(log) => {
            let ended = log.iter().filter(|it| it.resource == bait.vm.folded() && it.is_write() && it.end.is_some());
            LOG_REFUSAL.among(ended.map(Activity::was_refused))
        }
        Err(error @ CloudError::Refused { status: 400, .. }) => LOG_REFUSAL.refuted(error),
        Err(error) => LOG_REFUSAL.untested(error),
    }
}

async fn group(setup: &Setup) -> Finding {
    match tokio::try_join!(setup.arm.group(&setup.group), setup.arm.runs(&setup.group)) {
        Ok((group, _)) => GROUP.among([group.is_some()]),
        Err(error @ CloudError::Refused { status: 400, .. }) => GROUP.refuted(error),
        Err(error) => GROUP.untested(error),
    }
}

async fn health(setup: &Setup) -> Finding {
    let Ok(report) = doctor::remote(&setup.janitor).await else { return DOCTOR.untested("It did not answer.") };
    match report.checks.iter().filter(|check| check.status == Status::Failed).count() {
        0 => DOCTOR.confirmed(""),
        failed => DOCTOR.refuted(format!("Checks that fail: {failed}. Run `vm-janitor doctor --remote`.")),
    }
}

async fn machines(setup: &Setup, scope: &ScopePath) -> CloudResult<[Finding; 8]> {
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
        RESTING_NIC.among(have_macs(setup, sound.iter().filter(|vm| vm.power() == Some("deallocated"))).await?),
        INSTANCE_NIC.among(instances_have_macs(setup, scope).await?),
        LOG_CREATION.among(creations_are_logged(setup, &listed).await?),
        MEMBER.among(under_their_sets),
    ])
}

async fn instances_have_macs(setup: &Setup, scope: &ScopePath) -> CloudResult<Vec<bool>> {
    let mut have = Vec::new();
    for set in setup.arm.scale_sets(scope).await?.iter().filter(|set| !set.flexible).take(FEW) {
        let (members, nics) = tokio::try_join!(setup.arm.members(set), setup.arm.instance_nics(&set.id))?;
        let running = members.iter().filter(|member| member.power() == Some("running"));
        have.extend(running.map(|member| nics.iter().any(|nic| nic.instance == member.id && nic.has_served)));
    }
    Ok(have)
}

/// Of VMs that are old enough to be in the log, and young enough to be there still.
async fn creations_are_logged(setup: &Setup, listed: &[Machine]) -> CloudResult<Vec<bool>> {
    let (mut logged, now) = (Vec::new(), Utc::now());
    let ages = listed.iter().filter(|vm| vm.set.is_none()).filter_map(|vm| Some((vm, vm.created?)));
    let in_reach = ages.filter(|(_, created)| (TimeDelta::hours(1)..TimeDelta::days(89)).contains(&(now - *created)));
    for (vm, created) in in_reach.take(FEW) {
        let (from, to) = (created - TimeDelta::minutes(10), created + TimeDelta::minutes(50));
        let log = setup.arm.activity(&vm.id.group_path(), from, to).await?;
        logged.push(log.iter().any(|it| it.resource == vm.id.folded() && history::was_creating(it, created)));
    }
    Ok(logged)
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

//! The first half of a step: read the case's resource, and note what that shows.

use super::{Engine, Error, step::Step};
use crate::{
    model::{
        case::Work,
        cause::Circumstances,
        decision::{Outcome, Reason},
        id::{Kind, ResourceId},
        observed::{Machine, Part, Provisioning, ScaleSet},
        policy::Scope,
        removal::Claim,
        roster::Roster,
    },
    ports::CloudResult,
    rules::{attempt, machine, machine::Fleet, pace::Lane, survey},
};

/// A scale set with its members, or at most one VM.
#[derive(Default)]
pub(super) struct Scene {
    pub set: Option<ScaleSet>,
    pub machines: Vec<Machine>,
    pub roster: Option<Roster>,
}

impl Scene {
    pub fn fleet(&self, work: &Work) -> Option<Fleet<'_>> {
        let leaving = |machine: &&Machine| {
            let in_flight = work.target(machine.vm_id.as_deref()).is_some_and(|target| target.removal.flight.is_some());
            in_flight || matches!(machine.state, Provisioning::Deleting | Provisioning::Unknown)
        };
        let staying = self.machines.iter().filter(|machine| !leaving(machine)).count() as u64;
        Some(Fleet { set: self.set.as_ref()?, members: &self.machines, staying, roster: self.roster.as_ref() })
    }
}

impl Engine {
    pub(super) async fn read_machine(&self, id: &ResourceId) -> CloudResult<Option<Machine>> {
        self.call(id.subscription(), Lane::Read, self.cloud.machine(id)).await
    }

    pub(super) async fn read_set(&self, id: &ResourceId) -> CloudResult<Option<ScaleSet>> {
        self.call(id.subscription(), Lane::Read, self.cloud.scale_set(id)).await
    }

    pub(super) async fn read_part(&self, id: &ResourceId) -> CloudResult<Option<Part>> {
        self.call(id.subscription(), Lane::Read, self.cloud.part(id)).await
    }

    pub(super) async fn read_members(&self, set: ScaleSet, scope: &Scope) -> Result<Scene, Error> {
        let machines = self.list(set.id.subscription(), self.cloud.members(&set)).await?;
        let roster = if scope.delete_unregistered { self.roster(&set.id).await? } else { None };
        Ok(Scene { set: Some(set), machines, roster })
    }
}

impl Step<'_> {
    /// `None` where there are no machines to tend.
    pub async fn look(&mut self, scope: &Scope) -> Result<Option<Scene>, Error> {
        self.work.looked_at = Some(self.now());
        let scene = match self.resource.kind() {
            Kind::ScaleSet => self.look_at_set(scope).await?,
            Kind::Vm => self.look_at_vm(scope).await?,
            Kind::Nic => return self.look_at_nic(scope).await.map(|()| None),
            Kind::Instance | Kind::Disk | Kind::PublicIp => None,
        };
        if let Some(scene) = &scene {
            let now = self.now();
            self.work.listed_at = self.work.looked_at;
            self.work.digest = survey::digest(&scene.machines, scene.fleet(&self.work).as_ref(), scope, now);
            let known = |machine: &&Machine| machine.vm_id.as_ref().is_some_and(|id| self.work.worked.contains(id));
            let working =
                scene.machines.iter().filter(|machine| known(machine) || machine::is_young_and_working(machine, now));
            self.work.worked = working.filter_map(|machine| machine.vm_id.clone()).collect();
        }
        Ok(scene)
    }

    async fn look_at_set(&mut self, scope: &Scope) -> Result<Option<Scene>, Error> {
        if self.batch_is_running().await {
            return Ok(None);
        }
        let Some(set) = self.engine.read_set(&self.resource).await? else {
            self.learn(attempt::of_nic(&self.resource, None, scope), false);
            return Ok(Some(Scene::default()));
        };
        let circumstances = attempt::of_set(&set);
        let scene = self.engine.read_members(set, scope).await?;
        self.learn(circumstances, true);
        Ok(Some(scene))
    }

    async fn look_at_vm(&mut self, scope: &Scope) -> Result<Option<Scene>, Error> {
        let (vm, read_at) = (self.resource.clone(), self.now());
        let Some(machine) = self.engine.read_machine(&vm).await? else {
            self.absent.insert(vm.clone(), read_at);
            let searched = self.search(scope).await;
            self.bear(&vm, searched)?;
            return Ok(Some(Scene::default()));
        };
        if machine.is_running() || matches!(machine.state, Provisioning::Succeeded | Provisioning::Failed) {
            self.work.vm_seen = Some(read_at);
        }
        if let Some(set) = &machine.set {
            self.work
                .heard
                .unexplained
                .iter_mut()
                .for_each(|failure| failure.update = machine.created < Some(failure.at));
            self.hand_over(set).await?;
            return Ok(None);
        }
        let existed = self.work.heard.unexplained.iter().all(|failure| machine.created < Some(failure.at));
        self.learn(attempt::of_machine(&machine, scope, existed), false);
        Ok(Some(Scene { machines: vec![machine], ..Scene::default() }))
    }

    /// A Flexible member's events name it like any VM, but only its set's case can keep the set's minimum.
    async fn hand_over(&mut self, set: &ResourceId) -> Result<(), Error> {
        self.engine.nudge(set, &self.work.heard).await?;
        self.work.heard.unexplained.clear();
        self.work.inquiry.explained_until = Some(self.now());
        self.work.targets.clear();
        self.work.parts.clear();
        let sentence = format!("It belongs to {}, whose case {} deals with it.", set.label(), set.fingerprint());
        self.note(&self.resource.clone(), Outcome::Keep, Reason::HandedToScaleSet, sentence);
        Ok(())
    }

    /// A NIC's own failure only signals. It is a candidate only if the sweep found it orphaned.
    async fn look_at_nic(&mut self, scope: &Scope) -> Result<(), Error> {
        let nic = self.engine.read_part(&self.resource).await?;
        self.learn(attempt::of_nic(&self.resource, nic.as_ref(), scope), false);
        if let Some((uid, nic)) = self.work.heard.orphan.take().zip(nic) {
            self.work.digest = Some(survey::orphan_digest(&nic));
            self.save_part(&Part { uid: Some(uid), ..nic }, Claim::Orphan, scope.vms_of(&self.resource));
        }
        self.wake_parts();
        Ok(())
    }

    /// Gives the inquiry what it needs to start.
    pub fn learn(&mut self, circumstances: Circumstances, ask_usages: bool) {
        let now = self.now();
        let inquiry = &mut self.work.inquiry;
        (inquiry.circumstances, inquiry.ask_usages) = (Some(circumstances), ask_usages);
        inquiry.next = (!self.work.heard.unexplained.is_empty()).then_some(now);
    }
}

//! Verdicts for a person who asks: the steps' reads and rules, with nothing saved and nothing sent.

use chrono::TimeDelta;

use super::{Engine, Error, look::Scene};
use crate::{
    model::{
        case::Work,
        id::{Kind, ResourceId},
        observed::{Machine, Part},
    },
    ports::CloudError,
    rules::{
        machine::{self, Facts, Fleet},
        pace::Lane,
        part::{self, Inspected},
        ruling::{Ruling, Verdict},
    },
};

pub struct Examined {
    pub machine: Machine,
    pub ruling: Ruling,
    pub parts: Vec<Inspected>,
}

impl Engine {
    /// The ruling on a machine or a part, or those on a scale set's members. `None` if it does not exist.
    pub async fn explain(&self, id: &ResourceId) -> Result<Option<Vec<Ruling>>, Error> {
        let (scene, case) = match id.kind() {
            Kind::ScaleSet | Kind::Instance => (self.read_scene(&id.top_level()).await?, id.top_level()),
            Kind::Vm => match self.read_machine(id).await? {
                Some(Machine { set: Some(set), .. }) => (self.read_scene(&set).await?, set),
                machine => (Some(Scene { machines: machine.into_iter().collect(), ..Scene::default() }), id.clone()),
            },
            Kind::Nic | Kind::Disk | Kind::PublicIp => {
                let Some(part) = self.read_part(id).await? else { return Ok(None) };
                return Ok(Some(vec![self.examine_part(&part).await?]));
            }
        };
        let Some(scene) = scene else { return Ok(None) };
        let examined = self.examine(&scene, &case).await?.into_iter().map(|examined| examined.ruling);
        let rulings: Vec<_> = examined.filter(|ruling| id.kind() == Kind::ScaleSet || ruling.resource == *id).collect();
        Ok(Some(rulings).filter(|rulings| !rulings.is_empty() || id.kind() == Kind::ScaleSet))
    }

    pub(super) async fn read_scene(&self, set: &ResourceId) -> Result<Option<Scene>, Error> {
        let Some(set) = self.read_set(set).await? else { return Ok(None) };
        let scope = self.policy().scope(&set.id).cloned().unwrap_or_default();
        Ok(Some(self.read_members(set, &scope).await?))
    }

    /// Judges each machine of a scene as the next step of its case would.
    pub(super) async fn examine(&self, scene: &Scene, case: &ResourceId) -> Result<Vec<Examined>, Error> {
        let work = self.memory(case).await?;
        let mut fleet = scene.fleet(&work);
        let mut examined = Vec::new();
        for machine in &scene.machines {
            let judge = |parts: &[Inspected], fleet: Option<Fleet<'_>>| {
                machine::judge(&Facts { machine, fleet, work: &work, parts, policy: self.policy(), now: self.now() })
            };
            let mut parts = Vec::new();
            if scene.set.is_none() || machine.failure().is_some() || !judge(&[], fleet).keeps() {
                self.await_turn(case.subscription()).await;
                parts = self.read_attachments(&machine.attachments, None).await?;
            }
            for inspected in parts.iter_mut().filter(|it| it.cascades && it.part.is_some() && it.created.is_none()) {
                inspected.created = self.age(&inspected.id, self.now() - self.shared_for()).await?;
            }
            let ruling = judge(&parts, fleet);
            if matches!(ruling.verdict, Verdict::Delete(_) | Verdict::WouldDelete) {
                fleet.iter_mut().for_each(|fleet| fleet.staying = fleet.staying.saturating_sub(1));
            }
            examined.push(Examined { machine: machine.clone(), ruling, parts });
        }
        Ok(examined)
    }

    /// Judges a part under the claim that a case has on it or, with none, as the sweep would find it.
    pub(super) async fn examine_part(&self, part: &Part) -> Result<Ruling, Error> {
        let (policy, now) = (self.policy(), self.now());
        let mut vms = policy
            .scope(&part.id)
            .filter(|_| part.id.kind() == Kind::Nic)
            .map(|scope| scope.vms_of(&part.id))
            .unwrap_or_default();
        vms.extend(
            part.user.iter().filter_map(|user| user.parse().ok()).filter(|id: &ResourceId| id.kind() == Kind::Vm),
        );
        let (mut saved, mut last_failure) = (None, None);
        for case in vms.iter().chain([&part.id]) {
            let work = self.memory(case).await?;
            if let Some(found) = work.part(&part.id) {
                (saved, last_failure) = (Some(found.clone()), work.heard.last_failure);
            }
        }
        let Some(mut saved) = saved else { return Ok(part::unclaimed(part, policy, now)) };
        if saved.created.is_none() && part.id.kind() != Kind::Disk {
            saved.created = self.age(&part.id, now - self.shared_for()).await?;
        }
        let mut vms_absent = Some(now);
        for vm in &saved.vms {
            vms_absent = vms_absent.and(self.read_machine(vm).await?.is_none().then_some(now));
        }
        let public_ips = self.read_attachments(&part.public_ips, Some(&part.id)).await?;
        Ok(part::judge(&part::Facts {
            saved: &saved,
            part,
            vms_absent,
            public_ips: &public_ips,
            last_failure,
            policy,
            now,
        }))
    }

    /// What a resource's case knows, hints that it has yet to see included.
    async fn memory(&self, resource: &ResourceId) -> Result<Work, Error> {
        let Some(mut case) = self.case(&resource.fingerprint()).await? else { return Ok(Work::default()) };
        case.work.heard.absorb(case.inbox.unwrap_or_default());
        Ok(case.work)
    }

    /// Unlike a step, a person's command has nowhere to go but to wait.
    pub(super) async fn await_turn(&self, subscription: &str) {
        while let Some(until) = self.delay(subscription, Lane::Read, true) {
            tokio::time::sleep((until - self.now()).max(TimeDelta::milliseconds(10)).to_std().unwrap_or_default())
                .await;
        }
    }

    /// Makes a read, and makes it again if Azure only asks for a short wait.
    pub(super) async fn patiently<T>(
        &self,
        subscription: &str,
        read: impl AsyncFn() -> Result<T, Error>,
    ) -> Result<T, Error> {
        for _ in 0..3 {
            self.await_turn(subscription).await;
            match read().await {
                Err(Error::Cloud(CloudError::Throttled { .. })) => {}
                other => return other,
            }
        }
        read().await
    }
}

//! Verdicts for a person who asks: the planner's own, with nothing saved and nothing sent.

mod findings;
mod scan;

use std::{collections::BTreeMap, sync::Arc};

use chrono::TimeDelta;
use futures::future::try_join_all;

use super::{
    cloud::{PacedCloud, Wait},
    error::Error,
    observer::Observer,
    store::Cases,
};
use crate::{
    model::{
        azure::{Kind, Part, ResourceId, ScopePath},
        case::{State, Work},
        policy::Policy,
        time::Time,
    },
    ports::{Clock, CloudError},
    rules::{
        pace::{Lane, Urgency},
        plan::{Answer, Need, Next, Planner, Preview, cases_that_may_claim, is_final, prevailing},
        ruling::Ruling,
    },
};

pub use self::{
    findings::{Finding, Judged, Scan, Totals, What},
    scan::Scanner,
};

/// A deleted machine's parts point at nothing, so this many of the newest cases are searched for a claim on them.
const MOST_CASES_SEARCHED: usize = 1000;

pub struct Previewer {
    pub(super) observer: Arc<Observer>,
    pub(super) cloud: Arc<PacedCloud>,
    pub(super) cases: Arc<Cases>,
    pub(super) policy: Arc<Policy>,
    pub(super) clock: Arc<dyn Clock>,
}

pub struct Explanation {
    /// Each with the forecasts for the parts that would follow it.
    pub rulings: Vec<(Ruling, Vec<Ruling>)>,
    /// Of a scale set: how many members have no ruling, because they have succeeded.
    pub sound_members: usize,
}

/// What goes with the ruling on a part.
struct Sequel {
    /// For what it points at.
    forecasts: Vec<Ruling>,
    /// The resource whose case gave the ruling.
    case: ResourceId,
}

/// The case of each part that a case has saved.
type Claims = BTreeMap<ResourceId, ResourceId>;

impl Previewer {
    /// The ruling on a machine or a part, or those on a scale set's members or a deployment's parts. `None` if it does not exist.
    pub async fn explain(&self, id: &ResourceId) -> Result<Option<Explanation>, Error> {
        if let Kind::Part(_) = id.kind() {
            let Some(part) = self.patiently(&id.group_path(), || self.cloud.part(id)).await? else { return Ok(None) };
            let is_on_a_machine =
                part.user.as_deref().and_then(ResourceId::owning).is_some_and(|it| it.kind().is_machine());
            let claims = if is_on_a_machine { Claims::new() } else { self.claims().await? };
            let rulings = self.preview_part(&part, &claims, Some(id)).await?;
            let rulings = rulings.map(|(ruling, sequel)| vec![(ruling, sequel.forecasts)]);
            return Ok(rulings.map(|rulings| Explanation { rulings, sound_members: 0 }));
        }
        let preview = self.preview_case(&self.case_of(id).await?, Some(id)).await?;
        if id.kind() == Kind::Deployment {
            let exists = self.patiently(&id.group_path(), || self.cloud.run(id)).await?.is_some();
            let rulings = preview.parts.into_iter().map(|ruling| (ruling, Vec::new())).collect();
            return Ok(exists.then_some(Explanation { rulings, sound_members: 0 }));
        }
        let Some(size) = preview.size else { return Ok(None) };
        let machines = preview.machines.into_iter();
        let asked_for = machines.filter(|it| id.kind() == Kind::ScaleSet || it.machine.id == *id);
        let rulings: Vec<_> = asked_for.map(|it| (it.ruling, it.forecasts)).collect();
        Ok(match id.kind() {
            Kind::ScaleSet => Some(Explanation { sound_members: size.saturating_sub(rulings.len()), rulings }),
            _ => (!rulings.is_empty()).then_some(Explanation { rulings, sound_members: 0 }),
        })
    }

    /// A Flexible member's case is its scale set's, which only its own body names.
    async fn case_of(&self, id: &ResourceId) -> Result<ResourceId, Error> {
        if id.kind() != Kind::Vm {
            return Ok(id.top_level());
        }
        let vm = self.patiently(&id.group_path(), || self.cloud.machine(id)).await?;
        Ok(vm.and_then(|vm| vm.set).unwrap_or_else(|| id.clone()))
    }

    /// Judges a part as the first case that has a claim on it would, and as the sweep would where that leaves it.
    async fn preview_part(
        &self,
        part: &Part,
        claims: &Claims,
        focus: Option<&ResourceId>,
    ) -> Result<Option<(Ruling, Sequel)>, Error> {
        let rulings_in = |preview: Preview, case: &ResourceId| {
            preview.rulings_on(part).map(|(ruling, forecasts)| (ruling, Sequel { forecasts, case: case.clone() }))
        };
        let mut claimed = None;
        for case in self.cases_for(part, claims).await? {
            claimed = rulings_in(self.preview_case(&case, focus).await?, &case);
            if claimed.is_some() {
                break;
            }
        }
        if claimed.as_ref().is_some_and(|(ruling, _)| is_final(part, ruling)) {
            return Ok(claimed);
        }
        // An address or an NSG follows its NIC, if the sweep would take that.
        let nic = self.nic_of(part).await?.filter(|nic| nic.user.is_none());
        let mut unclaimed = None;
        for subject in nic.iter().chain([part]) {
            let planner = Planner::preview_unclaimed(subject.clone(), focus, &self.policy, self.clock.now());
            unclaimed = rulings_in(self.follow(planner, &part.id.group_path()).await?, &subject.id);
            if unclaimed.is_some() {
                break;
            }
        }
        Ok(prevailing(claimed, unclaimed))
    }

    async fn nic_of(&self, part: &Part) -> Result<Option<Part>, CloudError> {
        let nic = part.user.as_deref().and_then(ResourceId::owning).filter(|user| user.kind() == Kind::NIC);
        let Some(nic) = nic else { return Ok(None) };
        self.patiently(&nic.group_path(), || self.cloud.part(&nic)).await
    }

    /// The cases that remember the part, or that its name or its NIC's name leads to, and that of the machine that uses it.
    async fn cases_for(&self, part: &Part, claims: &Claims) -> Result<Vec<ResourceId>, Error> {
        let mut cases: Vec<_> = claims.get(&part.id).into_iter().cloned().collect();
        let candidates = cases_that_may_claim(self.nic_of(part).await?.as_ref().unwrap_or(part), &self.policy);
        for vm in candidates.iter().filter(|id| id.kind().is_machine()) {
            if part.user.is_some() || self.cases.get(&vm.fingerprint()).await?.is_some() {
                cases.push(self.case_of(vm).await?);
            }
        }
        Ok(cases)
    }

    async fn claims(&self) -> Result<Claims, Error> {
        let cases = self.cases.page(&State::ALL, "", MOST_CASES_SEARCHED).await?.cases;
        let claims =
            cases.iter().flat_map(|case| case.work.parts.iter().map(|it| (it.id.clone(), case.resource.clone())));
        Ok(claims.collect())
    }

    async fn preview_case(&self, resource: &ResourceId, focus: Option<&ResourceId>) -> Result<Preview, Error> {
        let work = self.cases.get(&resource.fingerprint()).await?.map_or_else(Work::default, |case| case.with_inbox());
        let planner = Planner::preview(resource.clone(), work, focus, &self.policy, self.clock.now());
        self.follow(planner, &resource.group_path()).await
    }

    /// A step's loop, for a planner that gives no commands.
    async fn follow(&self, mut planner: Planner<'_>, scope: &ScopePath) -> Result<Preview, Error> {
        while let Next::Read(needs) = planner.next(self.clock.now()) {
            let answers = try_join_all(needs.iter().map(|need| self.answer(need, scope))).await?;
            for (need, answer) in needs.iter().zip(answers) {
                planner.observe(need, answer, self.clock.now());
            }
        }
        let mut preview = planner.into_preview();
        preview.errors.pop().map_or(Ok(preview), |error| Err(error.into()))
    }

    async fn answer(&self, need: &Need, scope: &ScopePath) -> Result<Answer, Error> {
        if let Need::Turn(..) = need {
            return Ok(Answer::Turn(None));
        }
        let read = || async {
            match self.observer.answer(need, Wait::ToTheEnd).await {
                Ok(Answer::Failed(error)) => Err(error),
                other => Ok(other),
            }
        };
        Ok(self.patiently(scope, read).await.unwrap_or_else(|error| Ok(Answer::Failed(error)))?)
    }

    /// Unlike a step, a person's command has nowhere to go but to wait its turn, and for a few of Azure's waits.
    pub(super) async fn patiently<T, F>(&self, scope: &ScopePath, read: impl Fn() -> F) -> Result<T, CloudError>
    where
        F: Future<Output = Result<T, CloudError>>,
    {
        let mut tries = 4;
        loop {
            while let Some(until) = self.cloud.turn(scope, Lane::Read, Urgency::NewFailure) {
                self.sleep_until(until).await;
            }
            tries -= 1;
            match read().await {
                Err(CloudError::Throttled { until } | CloudError::Paced { until }) if tries > 0 => {
                    self.sleep_until(until).await
                }
                other => return other,
            }
        }
    }

    async fn sleep_until(&self, until: Time) {
        let wait = (until - self.clock.now()).max(TimeDelta::milliseconds(10));
        tokio::time::sleep(wait.to_std().unwrap_or_default()).await;
    }
}

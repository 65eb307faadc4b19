//! The verdict on a part that a person has named or a list has shown. It is that of the case that has a claim on it,
//! or else what the sweep would make of it.

use std::collections::BTreeSet;

use super::inspection::{Inspection, Preview};
use crate::{
    engine::{
        error::Error,
        gather::part::{claim_on_orphan, read_part},
    },
    model::{
        azure::{Kind, Part, ResourceId},
        case::Work,
    },
    ports::StoreResult,
    rules::{
        part::{
            eligibility::PartFacts,
            forecast,
            ownership::{cases_that_may_claim, is_final, prevailing},
        },
        ruling::Ruling,
    },
};

/// What goes with the ruling on a part.
pub struct Sequel {
    /// For what it points at.
    pub forecasts: Vec<Ruling>,
    /// Those same parts.
    pub parts: Vec<Part>,
    /// The resource whose case gave the ruling.
    pub case: ResourceId,
}

impl Inspection<'_> {
    /// Without `may_be_saved`, no case is known to have saved it.
    pub async fn part(&self, part: &Part, may_be_saved: bool) -> Result<Option<(Ruling, Sequel)>, Error> {
        let Some((ruling, mut sequel)) = self.rulings_on(part, may_be_saved).await? else { return Ok(None) };
        // An address costs money also where its NIC stays without a closer look.
        let addresses =
            part.attachments.iter().filter_map(|it| it.id.as_ref()).filter(|id| id.kind() == Kind::PUBLIC_IP);
        let ids: BTreeSet<_> = sequel.forecasts.iter().map(|forecast| &forecast.resource).chain(addresses).collect();
        for id in ids {
            sequel.parts.extend(self.reader.part(id).await?);
        }
        Ok(Some((ruling, sequel)))
    }

    async fn rulings_on(&self, part: &Part, may_be_saved: bool) -> Result<Option<(Ruling, Sequel)>, Error> {
        let rulings_in = |preview: Preview, case: &ResourceId| {
            preview
                .rulings_on(part)
                .map(|(ruling, forecasts)| (ruling, Sequel { forecasts, parts: Vec::new(), case: case.clone() }))
        };
        let nic = match part.user.as_deref().and_then(ResourceId::owning).filter(|user| user.kind() == Kind::NIC) {
            Some(nic) => self.reader.part(&nic).await?,
            None => None,
        };
        let mut claimed = None;
        for case in self.cases_for(part, nic.as_ref(), may_be_saved).await? {
            claimed = rulings_in(self.case(&case).await?, &case);
            if claimed.is_some() {
                break;
            }
        }
        if claimed.as_ref().is_some_and(|(ruling, _)| is_final(part, ruling)) {
            return Ok(claimed);
        }
        // An address or an NSG follows its NIC, if the sweep would take that.
        for subject in nic.iter().filter(|nic| nic.user.is_none()).chain([part]) {
            let parts = self.unclaimed(subject).await?;
            if let Some(unclaimed) = rulings_in(Preview { parts, ..Preview::default() }, &subject.id) {
                return Ok(prevailing(claimed, Some(unclaimed)));
            }
        }
        Ok(claimed)
    }

    /// The cases that have saved the part, or that its name or its NIC's name leads to, and that of the machine that uses it.
    async fn cases_for(&self, part: &Part, nic: Option<&Part>, may_be_saved: bool) -> StoreResult<Vec<ResourceId>> {
        let stored = &self.reader.sources.cases;
        let having = if may_be_saved { stored.having(&part.id, None).await? } else { Vec::new() };
        let mut cases: Vec<_> = having.into_iter().map(|case| case.resource).collect();
        for vm in cases_that_may_claim(nic.unwrap_or(part), self.reader.policy)
            .into_iter()
            .filter(|id| id.kind().is_machine())
        {
            if part.user.is_some() || stored.get(&vm.fingerprint()).await?.is_some() {
                cases.push(vm);
            }
        }
        Ok(cases)
    }

    async fn unclaimed(&self, part: &Part) -> Result<Vec<Ruling>, Error> {
        if !forecast::is_unattached_nic(part) {
            return Ok(vec![self.judge.rule(|policy| forecast::unclaimed(part, policy))]);
        }
        let (reader, policy, mut work) = (&self.reader, self.reader.policy, Work::default());
        let vms = policy.scope(&part.id).map(|scope| scope.vms_of(&part.id)).unwrap_or_default();
        work.save_part(part, claim_on_orphan(reader, part).await?, &vms, policy, reader.now());
        let Some(saved) = work.part(&part.id) else { return Ok(Vec::new()) };
        // A scan can meet thousands, so it reads on only for a NIC that nothing else keeps.
        let screening = forecast::orphan(&PartFacts::bare(saved, part, policy, reader.now()));
        if screening.keeps() && self.focus.is_none() {
            return Ok(vec![screening]);
        }
        let Some(reading) = read_part(reader, &work, saved).await? else { return Ok(Vec::new()) };
        let ruling = self.judge.rule(|policy| forecast::orphan(&reading.facts(&work, policy, reader.now())));
        Ok(self.with_forecasts(ruling, &reading, &mut work))
    }
}

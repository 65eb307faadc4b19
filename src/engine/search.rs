//! Finding the NICs that are named for a VM that does not exist.

use futures::future::try_join_all;

use super::{Error, step::Step};
use crate::{
    model::{
        decision::{Outcome, Reason},
        observed::Part,
        policy::Scope,
        removal::Claim,
    },
    rules::attempt,
};

impl Step<'_> {
    pub async fn search(&mut self, scope: &Scope) -> Result<(), Error> {
        let vm = self.resource.clone();
        let since =
            attempt::named_nics_since(&self.work, scope).filter(|since| self.work.search.done_for < Some(*since));
        let Some(since) = since else {
            let known = self.work.inquiry.circumstances.clone().unwrap_or_else(|| attempt::of_nic(&vm, None, scope));
            self.learn(known, self.work.inquiry.ask_usages);
            return Ok(());
        };
        // The cause must wait for the NIC's location and pool tag, unless they cannot be had and no tag is wanted.
        (self.work.inquiry.circumstances, self.work.inquiry.next) = (None, None);
        let list = self.engine.shared_nics(&vm.group_path()).await;
        if list.is_err() && scope.pool_tag.is_none() {
            self.learn(attempt::of_nic(&vm, None, scope), false);
        }
        let list = list?;
        if list.at < since {
            // A list from before the event could show a NIC's predecessor.
            self.look_again(list.at + self.engine.shared_for());
            return Ok(());
        }
        let names = scope.nics_of(&vm);
        let mut nics: Vec<Part> = names.iter().filter_map(|id| list.value.get(id).cloned()).collect();
        self.work.search.repeat_at = (!nics.is_empty()).then_some(since + scope.nic_grace);
        if nics.is_empty() {
            nics =
                try_join_all(names.iter().map(|id| self.engine.read_part(id))).await?.into_iter().flatten().collect();
        }
        self.work.search.found.clear();
        self.learn(attempt::of_nic(&vm, nics.first(), scope), true);
        if nics.is_empty() && self.work.parts.is_empty() && self.work.targets.is_empty() {
            self.note(&vm, Outcome::Keep, Reason::NothingLeft, "It does not exist, and no NIC is named for it.");
        }
        self.claim_by_name(&nics, scope);
        // The creator may delete the NIC itself, and then nothing would point at its address.
        for nic in &nics {
            if let Some(saved) =
                self.work.part(&nic.id).filter(|saved| matches!(saved.claim, Claim::Name { .. })).cloned()
            {
                self.inspect(&nic.public_ips, Some(&nic.id), &saved.claim, &saved.vms).await?;
            }
        }
        self.work.search.done_for = Some(since);
        Ok(())
    }

    /// Checks a later list for a NIC that the first one missed.
    pub async fn search_again(&mut self) {
        let (engine, now) = (self.engine, self.now());
        let Some(scope) = engine.policy().scope(&self.resource) else { return };
        if self.work.search.repeat_at.take_if(|at| *at <= now).is_none() {
            return;
        }
        let mut missing = scope.nics_of(&self.resource);
        missing.retain(|id| !self.work.search.found.contains(id));
        if !missing.is_empty()
            && let Ok(list) = engine.shared_nics(&self.resource.group_path()).await
        {
            let nics: Vec<_> = missing.iter().filter_map(|id| list.value.get(id).cloned()).collect();
            self.claim_by_name(&nics, scope);
        }
    }

    fn claim_by_name(&mut self, nics: &[Part], scope: &Scope) {
        for nic in nics {
            self.work.search.found.insert(nic.id.clone());
            if let Some(claim) = attempt::claim_by_name(nic, &self.work, scope) {
                self.save_part(nic, claim, vec![self.resource.clone()]);
            }
        }
    }
}

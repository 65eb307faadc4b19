//! What a step would make of a case if news came now. It gathers and decides, on a copy of the case, and stops there.

use std::collections::BTreeSet;

use futures::{StreamExt, stream};

use crate::{
    engine::{
        error::Error,
        gather::{
            ReadFor, Reader, SetFacts, Sources, linked,
            machine::{Surroundings, in_full, with_protection},
            part::{PartReading, read_part},
            run::with_modules,
        },
        observe::{named_nics, targets},
    },
    model::{
        azure::{CloudResult, Kind, Machine, Part, Provisioning, ResourceId, RunState, Tags},
        case::{Heard, NicSearch, Nominated, SavedPart, Work},
        policy::Scope,
    },
    ports::StoreResult,
    rules::{
        deployment::{lineage, next::nominations},
        machine::{fleet::Fleet, members},
        pace::Urgency,
        part::forecast,
        ruling::{Ruling, settings::Judge},
        schedule,
    },
};

/// How many resources are judged side by side. The rate limits decide the rest.
pub const AT_ONCE: usize = 32;

#[derive(Default)]
pub struct Preview {
    /// How many machines the case's VM or scale set has. `None` if it does not exist.
    pub size: Option<usize>,
    /// Every machine but a scale set's sound members.
    pub machines: Vec<Previewed>,
    /// The case's parts that no machine points at any more, and what those point at.
    pub parts: Vec<Ruling>,
}

pub struct Previewed {
    pub machine: Machine,
    /// Its own, over its scale set's.
    pub tags: Tags,
    pub ruling: Ruling,
    pub parts: Vec<Part>,
    /// What would become of those parts. There is none if the machine stays.
    pub forecasts: Vec<Ruling>,
}

impl Preview {
    /// The ruling on a part, if there is one, with the forecasts for what it points at.
    pub fn rulings_on(&self, part: &Part) -> Option<(Ruling, Vec<Ruling>)> {
        let rulings = self.machines.iter().flat_map(|machine| &machine.forecasts).chain(&self.parts);
        let on = |id: &ResourceId| rulings.clone().find(|ruling| ruling.resource == *id).cloned();
        Some((on(&part.id)?, part.attachments.iter().filter_map(|it| on(it.id.as_ref()?)).collect()))
    }
}

pub struct Inspection<'a> {
    pub reader: Reader<'a>,
    pub judge: Judge<'a>,
    /// The one resource that was asked about. It is judged even if it is a sound member.
    pub focus: Option<&'a ResourceId>,
}

impl<'a> Inspection<'a> {
    pub fn new(sources: &'a Sources, focus: Option<&'a ResourceId>) -> Self {
        let judge = Judge { policy: &sources.policy, names_settings: focus.is_some() };
        let mut reader = Reader::new(sources, ReadFor::Person);
        // An explanation can be asked of a running janitor, whose own work comes first.
        if focus.is_some() {
            reader.urgency = Urgency::Template;
        }
        Self { reader, judge, focus }
    }

    pub async fn case(&self, id: &ResourceId) -> Result<Preview, Error> {
        match id.kind() {
            Kind::ScaleSet | Kind::Instance => Box::pin(self.set(&id.top_level())).await,
            Kind::Deployment => Box::pin(self.deployment(id)).await,
            Kind::Vm | Kind::Part(_) => Box::pin(self.with_parts(id, None, None)).await,
        }
    }

    /// What is outside every scope is judged too, to say so.
    fn scope(&self, id: &ResourceId) -> Scope {
        self.reader.policy.scope(id).cloned().unwrap_or_default()
    }

    async fn work(&self, id: &ResourceId, nominated: Option<Nominated>) -> StoreResult<Work> {
        let case = self.reader.sources.cases.get(&id.fingerprint()).await?;
        let (mut work, mut news) = case.map(|case| (case.work, case.inbox.unwrap_or_default())).unwrap_or_default();
        news.absorb(Heard { nominated, ..Heard::default() });
        schedule::take_news(&mut work, news, self.reader.now());
        work.vm.search = NicSearch::default();
        Ok(work)
    }

    /// The case of a VM or of a part by itself. `fleet` is a member's set, if that is being judged as a whole.
    async fn with_parts(
        &self,
        id: &ResourceId,
        nominated: Option<Nominated>,
        fleet: Option<Fleet<'_>>,
    ) -> Result<Preview, Error> {
        let (mut work, mut preview) = (self.work(id, nominated).await?, Preview::default());
        if id.kind() == Kind::Vm {
            preview.machines.extend(self.vm(id, &mut work, fleet).await?);
            preview.size = preview.machines.first().map(|_| 1);
        }
        preview.parts = self.saved_parts(&mut work).await?;
        Ok(preview)
    }

    async fn vm(&self, id: &ResourceId, work: &mut Work, fleet: Option<Fleet<'_>>) -> Result<Option<Previewed>, Error> {
        let (reader, scope) = (&self.reader, &self.scope(id));
        let vm = reader.machine(id).await?;
        work.remember_who_worked(vm.as_slice(), reader.now());
        if vm.is_none()
            && let Some(claimed) = named_nics::search(reader, work, id, scope).await?
        {
            named_nics::save_addresses(reader, work, &claimed).await?;
        }
        for target in work.targets.clone() {
            targets::track(reader, work, &target, vm.as_ref(), None).await;
        }
        let Some(vm) = vm else { return Ok(None) };
        work.take_vm(&vm, scope, reader.now());
        let Some(set) = vm.set.clone() else { return Ok(Some(self.machine(vm, None, work).await?)) };

        work.learn_from_set(&vm, &reader.work_of(&set).await?);
        let facts = if fleet.is_none() { SetFacts::of_member(reader, &set, scope).await? } else { None };
        let staying = match &facts {
            Some(facts) => reader.sources.pools.leaving(&set).await?.staying(&facts.members, &vm),
            None => 0,
        };
        let fleet = fleet.or(facts.as_ref().map(|facts| facts.fleet(staying)));
        let member = if fleet.is_some() { with_protection(reader, vm).await? } else { vm };
        Ok(Some(self.machine(member, fleet, work).await?))
    }

    /// Its members are judged in order, which decides who keeps its minimum.
    async fn set(&self, id: &ResourceId) -> Result<Preview, Error> {
        let (reader, scope) = (&self.reader, &self.scope(id));
        let Some(mut facts) = SetFacts::listed(reader, id, scope).await? else { return Ok(Preview::default()) };
        let (listed, mut work) = (facts.members.clone(), self.work(id, None).await?);
        work.remember_who_worked(&listed, reader.now());
        let is_of_interest = |member: &&Machine| {
            let is_wanted =
                member.state != Provisioning::Succeeded || self.focus == Some(&member.id) || work.has(&member.id);
            is_wanted || members::is_candidate(member, &facts.uncounted(), scope, reader.now())
        };
        let to_judge: Vec<_> = listed.iter().filter(is_of_interest).collect();
        if !to_judge.is_empty() {
            facts.read_node_pool(reader, scope).await?;
        }
        if facts.set.flexible {
            let reads: Vec<_> = to_judge.iter().map(|member| self.read_ahead(member)).collect();
            stream::iter(reads).buffer_unordered(AT_ONCE).count().await;
        }
        let mut preview = Preview { size: Some(listed.len()), ..Preview::default() };
        let mut staying = members::count_staying(&listed, &work);
        for member in to_judge {
            let fleet = Some(facts.fleet(staying));
            let previewed = match facts.set.flexible {
                true => self.with_parts(&member.id, None, fleet).await?.machines.pop(),
                false => Some(self.machine(member.clone(), fleet, &mut work).await?),
            };
            let leaves = previewed.as_ref().is_some_and(|it| !it.ruling.keeps()) && !work.is_in_flight(member);
            staying = staying.saturating_sub((leaves && members::counts(member)).into());
            preview.machines.extend(previewed);
        }
        Ok(preview)
    }

    /// The reader remembers each answer, and each error, for the member's turn.
    async fn read_ahead(&self, member: &Machine) {
        let _ = tokio::join!(self.reader.machine(&member.id), with_protection(&self.reader, member.clone()));
    }

    /// The rulings of the cases that its last run's parts would be nominated to.
    async fn deployment(&self, id: &ResourceId) -> Result<Preview, Error> {
        let Some(run) = self.reader.run(id).await?.1 else { return Ok(Preview::default()) };
        let mut preview = Preview { size: Some(0), ..Preview::default() };
        let Some(window) = run.window.filter(|_| run.state == RunState::Failed) else { return Ok(preview) };
        let writes = self.reader.run_writes(id, &run).await?;
        let lineages = match with_modules(&self.reader, id, &run, &writes).await? {
            Some(flattened) => lineage::trace(id, &flattened.run, &flattened.writes),
            None => lineage::trace(id, &run, &writes),
        };
        for (case, nominated) in nominations(id, &run, window, &lineages, self.reader.now()) {
            let of_it = self.with_parts(&case, Some(nominated), None).await?;
            preview.parts.extend(of_it.machines.into_iter().flat_map(|machine| machine.forecasts).chain(of_it.parts));
        }
        Ok(preview)
    }

    async fn machine(&self, machine: Machine, fleet: Option<Fleet<'_>>, work: &mut Work) -> CloudResult<Previewed> {
        let (reader, set) = (&self.reader, fleet.map(|fleet| fleet.set));
        work.note_life(&machine, reader.now());
        let screening = Surroundings::default().rule(&machine, fleet, work, Judge::plain(reader.policy), reader.now());
        let surroundings = match screening.keeps() {
            true => Surroundings { parts: Some(linked::of_machine(reader, work, &machine).await?), background: None },
            false => in_full(reader, work, &machine).await?,
        };
        let (parts, now) = (surroundings.parts(), reader.now());
        let ruling = surroundings.rule(&machine, fleet, work, self.judge, now);
        let mut forecasts = Vec::new();
        if ruling.keeps() {
            work.let_stay(&machine, now);
        } else {
            work.save_target(&machine, &ruling, set, &self.scope(&machine.id));
            work.save_parts_of(&machine, parts, reader.policy, now);
            forecasts = forecast::all_after(&ruling, parts, surroundings.background.as_ref(), work, self.judge, now);
        }
        let parts = parts.iter().filter_map(|linked| linked.part.clone()).collect();
        Ok(Previewed { tags: machine.tags.over(set.map(|set| &set.tags)), machine, ruling, parts, forecasts })
    }

    async fn saved_parts(&self, work: &mut Work) -> CloudResult<Vec<Ruling>> {
        let (reader, mut begun, mut rulings) = (&self.reader, BTreeSet::new(), Vec::new());
        work.free_parts(reader.now());
        while let Some(id) =
            work.parts.iter().find(|it| it.state.due().is_some() && !begun.contains(&it.id)).map(|it| it.id.clone())
        {
            begun.insert(id.clone());
            if work.part(&id).is_some_and(SavedPart::is_unread) {
                work.identify_part(&id, reader.part(&id).await?, reader.policy, reader.now());
            }
            let Some(saved) = work.part(&id).filter(|saved| saved.state.due().is_some()) else { continue };
            match read_part(reader, work, saved).await? {
                None => work.drop_gone_part(&id, reader.now()),
                Some(reading) if work.put_behind_its_nic(&reading.part, reader.now()) => {}
                Some(reading) => {
                    rulings.extend(self.with_forecasts(reading.rule(work, self.judge, reader.now()), &reading, work))
                }
            }
        }
        Ok(rulings)
    }

    /// The ruling on a part, followed by the forecasts for what it points at.
    pub fn with_forecasts(&self, ruling: Ruling, reading: &PartReading, work: &mut Work) -> Vec<Ruling> {
        let now = self.reader.now();
        work.update_part(&reading.saved, reading.attachments.as_deref(), self.reader.policy, now);
        let forecasts =
            forecast::all_after(&ruling, reading.attachments(), Some(&reading.background), work, self.judge, now);
        std::iter::once(ruling).chain(forecasts).collect()
    }
}

//! The engine's part: answering the planner's reads and carrying out its commands, from the world's values.

use super::*;

impl World {
    /// Does what the planner says until it rests.
    #[track_caller]
    pub fn follow(&mut self, planner: &mut Planner<'_>) -> Transcript {
        let mut transcript = Transcript::default();
        loop {
            let next = planner.next(self.now);
            planner.take_decisions().iter().for_each(|decision| transcript.note_decision(decision));
            match next {
                Next::Read(needs) => {
                    let asked = self.now;
                    // Nearly every step has these, which are shared.
                    let is_routine = |need: &Need| matches!(need, Need::NicsAtHand(_) | Need::Group(_) | Need::Runs(_));
                    let shown: Vec<_> = needs.iter().filter(|need| !is_routine(need)).cloned().collect();
                    if !shown.is_empty() {
                        self.take_cue(&transcript.note_reads(&shown));
                    }
                    needs.iter().for_each(|need| planner.observe(need, self.answer(need, asked), self.now));
                    self.now += std::mem::take(&mut self.stall);
                }
                Next::Do(strand, command) => {
                    self.take_cue(&transcript.note_command(&command));
                    planner.apply(strand, self.execute(*command), self.now);
                }
                Next::Wait => panic!("it waits with nothing under way: {}", transcript.all()),
                Next::Rest => break,
            }
        }
        assert_eq!(self.cues.front().map(|(line, _)| line), None, "a cue never came: {}", transcript.all());
        transcript
    }

    fn take_cue(&mut self, line: &str) {
        if let Some((_, change)) = self.cues.pop_front_if(|(cue, _)| cue == line) {
            change(self);
        }
    }

    pub fn answer(&self, need: &Need, asked: Time) -> Answer {
        if let Some(error) = self.failing.get(name_of(need).as_str()) {
            return Answer::Failed(error.clone());
        }
        let read = ReadTime { asked, answered: self.now };
        let is_listed = |id: &ResourceId| !self.unlisted.contains(&id.leaf());
        let listed_parts = self.parts.values().filter(|part| is_listed(&part.id));
        let machine = |it: &Machine| {
            let is_flexible_member = it.set.is_some() && it.id.kind() == Kind::Vm;
            Machine { read, protected: it.protected.filter(|_| !is_flexible_member), ..it.clone() }
        };
        let part = |it: &Part| Part { read, created: it.created.filter(|_| !it.id.kind().is_network()), ..it.clone() };
        match need {
            Need::Machine(id) => Answer::Machine(self.machines.get(id.leaf()).map(machine).map(Box::new)),
            Need::Protection { member, .. } => {
                Answer::Protection(self.machines.get(member.leaf()).and_then(|it| it.protected))
            }
            Need::ScaleSet(_) => Answer::ScaleSet(self.set.clone().map(|set| Box::new(ScaleSet { read, ..set }))),
            Need::Group(_) => Answer::Group(self.shared(Some(Group::default()))),
            Need::Runs(_) => {
                Answer::Runs(Arc::new(Fetched { at: self.now, value: self.run.iter().cloned().collect() }))
            }
            Need::InstanceNics(_) => {
                let nic = |it: &Machine| InstanceNic { instance: it.id.clone(), has_served: false };
                Answer::InstanceNics(Arc::new(self.machines.values().map(nic).collect()))
            }
            Need::Members(set) | Need::Recount(set) => {
                let members = self.machines.values().filter(|it| it.set.is_some() && is_listed(&it.id)).map(machine);
                let bare = |it| if set.flexible { Machine { size: None, tags: tags(&[]), ..it } } else { it };
                Answer::Members(Arc::new(members.map(bare).collect()))
            }
            Need::Part(id) => Answer::Part(self.parts.get(id.leaf()).map(part).map(Box::new)),
            Need::Poll { .. } => Answer::Poll(self.operation.clone()),
            Need::Nics(_) => {
                Answer::Nics(self.shared(listed_parts.map(|it| (it.id.clone(), part(it).into())).collect()))
            }
            Need::Ages(_) => {
                Answer::Ages(self.shared(listed_parts.filter_map(|it| Some((it.id.clone(), it.created?))).collect()))
            }
            Need::NicsAtHand(_) => {
                let nics = listed_parts.map(|it| (it.id.clone(), part(it).into())).collect();
                Answer::NicsAtHand(self.nics_are_at_hand.then(|| self.shared(nics)))
            }
            Need::Log(_) => {
                self.log.clone().map_or(Answer::Failed(CloudError::Slow), |it| Answer::Log(self.shared(it)))
            }
            Need::Activity(_, from, to) => {
                let asked_for = self.activity.iter().filter(|it| (*from..=*to).contains(&it.began));
                let creations = self.machines.values().flat_map(|it| background_of(it).log.unwrap().value.clone());
                Answer::Activity(self.shared(asked_for.cloned().chain(creations).collect()))
            }
            Need::Run(_) => Answer::Run(self.run.clone().map(Arc::new)),
            Need::RunWrites(_) => Answer::RunWrites(Arc::new(self.writes.clone())),
            Need::NodePool(..) => {
                Answer::NodePool(self.node_pool.clone().map(|pool| Arc::new(NodePool { read, ..pool })))
            }
            Need::Rejections(_) => Answer::Rejections(self.rejections.clone()),
            Need::Usages(_) => Answer::Usages(self.shared(self.usages.clone())),
            Need::Sizes(_) => Answer::Sizes(self.shared(sizes())),
            Need::Roster(_) => Answer::Roster(self.roster.clone()),
            Need::Backoffs => {
                Answer::Backoffs(self.backoffs.values().filter(|it| self.now < it.until).cloned().collect())
            }
            Need::Turn(..) => Answer::Turn(self.turn),
        }
    }

    fn shared<T>(&self, value: T) -> Arc<Fetched<T>> {
        Arc::new(Fetched { at: self.now - self.list_age, value })
    }

    pub fn execute(&mut self, command: Command) -> Done {
        match command {
            Command::Signal(signals) => {
                self.counted.extend(signals.counted);
                Done::Announced(signals.announcements.into_iter().map(|it| self.announce(it)).collect())
            }
            Command::Review(review) => {
                let announcement = review.apply(&mut None, &self.policy, self.now);
                self.reviews.push(review);
                Done::Announced(announcement.into_iter().map(|it| self.announce(it)).collect())
            }
            Command::HandOver { case, heard } => {
                self.handed_over.push((case, *heard));
                Done::Stored
            }
            Command::NoteRejections { times, .. } => {
                times.into_iter().for_each(|at| self.rejections.get_or_insert_default().add(at));
                Done::Stored
            }
            Command::Intend(intent) => {
                let braking = self.brake.take().unwrap_or_else(|| self.charge(&intent));
                Done::Braked(intent, braking)
            }
            Command::Save { work, intent } => {
                self.saves.push(*work);
                Done::Saved(intent, self.case.inbox.clone())
            }
            Command::Request { permit, save } => {
                self.saves.extend(save.map(|work| *work));
                let reply = self.request(&permit);
                Done::Replied(permit, reply)
            }
        }
    }

    fn announce(&mut self, announcement: Announcement) -> Announced {
        let key = announcement.key();
        let change = announcement.apply(self.backoffs.get(&key), &self.policy, self.now);
        let news = change.is_some();
        self.backoffs.extend(change.map(|(_, backoff)| (key.clone(), backoff)));
        Announced { announcement, backoff: self.backoffs.get(&key).cloned(), news, delivered: self.sinks_are_up }
    }

    fn charge(&mut self, intent: &Intent) -> Braking {
        let mut unpaid = BTreeMap::new();
        for (budget, ids) in &intent.charges {
            for id in ids {
                let ledger = self.ledgers.entry(budget.name.clone()).or_default();
                if !unpaid.contains_key(id) && ledger.charge(1, budget.limit, self.now) == 0 {
                    unpaid.insert(id.clone(), budget.clone());
                }
            }
        }
        Braking::Released { unpaid }
    }

    fn request(&mut self, permit: &Permit) -> CloudResult<Started> {
        self.requests.push((permit.request().clone(), permit.expires()));
        if let Some(reply) = self.replies.pop_front() {
            return reply;
        }
        for name in permit.approvals().iter().map(|it| it.resource().leaf()) {
            let state = if permit.action() == Action::Delete { Deleting } else { Updating };
            self.machines.entry(name.into()).and_modify(|machine| machine.state = state);
            if state == Updating {
                self.change(name, |machine| machine.powered("deallocating"));
            }
            self.parts.entry(name.into()).and_modify(|part| part.deleting = true);
        }
        self.operation.status = Status::Running;
        let url = format!("operation {}", self.requests.len());
        Ok(Started::Accepted(Some(Operation { url, by_location: false, not_before: None })))
    }
}

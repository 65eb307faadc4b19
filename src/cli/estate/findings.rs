//! What `scan` prints: the totals, then the findings that are alike together, each lot with its next step.

use std::collections::BTreeMap;

use chrono::Utc;
use serde::Serialize;
use textwrap::{Options, WordSeparator, WordSplitter};

use crate::{
    cli::{
        money::{Bill, Prices},
        output::inert,
    },
    engine::{Finding, Totals, What},
    model::{
        azure::{Kind, ScopePath},
        case::{Footprint, Outcome},
        time::spoken,
    },
    rules::by_hand,
};

const COLUMNS: usize = 100;
/// Of one lot. The JSON has them all.
const MOST_NAMED: usize = 8;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ScanReport<'a> {
    /// The first of them.
    pub scope: Option<&'a ScopePath>,
    pub scopes: &'a [ScopePath],
    pub partial: bool,
    pub findings: Vec<Advised>,
    pub totals: &'a Totals,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub price: Option<Bill>,
    pub unread: &'a [String],
    pub starter_policy: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Advised {
    #[serde(flatten)]
    finding: Finding,
    next_step: String,
    /// With its parts.
    #[serde(skip_serializing_if = "Option::is_none")]
    price: Option<Bill>,
}

pub fn things(finding: &Finding) -> impl Iterator<Item = (Kind, Footprint)> {
    finding.things.iter().map(|(id, thing)| (id.kind(), thing.footprint.clone()))
}

impl Advised {
    pub fn of(finding: Finding, prices: Option<&Prices>) -> Self {
        let (advice, command) = next_step(&finding);
        Self {
            next_step: format!("{advice}: {command}"),
            price: prices.map(|prices| prices.bill(things(&finding))),
            finding,
        }
    }

    /// `VM a in fleet: 3 days old; Standard_D8s_v5; team=ci`
    fn line(&self) -> String {
        let Finding { judged, created, size, address, tags, .. } = &self.finding;
        let age = created.map(|created| format!("{} old", spoken(Utc::now() - created)));
        let tags =
            tags.iter().take(3).map(|(name, value)| format!("{name}={}", value.chars().take(30).collect::<String>()));
        let price = self.price.filter(|price| price.usd_per_month != Some(0.0)).map(|price| format!("price {price}"));
        let facts: Vec<_> = [age, size.clone(), address.clone(), price].into_iter().flatten().chain(tags).collect();
        format!("{} in {}: {}", judged.resource.label(), judged.resource.group(), facts.join("; "))
    }
}

/// Advice, and a whole command.
fn next_step(Finding { judged, what, running, .. }: &Finding) -> (&'static str, String) {
    let id = &judged.resource;
    let clean = format!("vm-janitor clean '{}'", id.group_path());
    match (judged.verdict, what) {
        (Outcome::Delete, _) => ("A running janitor deletes it, and so does", clean),
        (Outcome::WouldDelete, _) => ("Set its scope's mode to \"delete\"; then deploy, or run", clean),
        (Outcome::Wait, _) => ("It goes after that wait, if its scope is in delete mode. With no janitor", clean),
        _ if *running => {
            ("It is billed, since it is not deallocated. If its owner agrees, stop it", by_hand::deallocate(id))
        }
        (_, What::StuckDelete | What::StuckCreation) => {
            ("Delete it by hand, and ask Azure support if that hangs", by_hand::delete(id))
        }
        (_, What::UnattachedDisk) => ("It is billed. If its owner does not want the data", by_hand::delete(id)),
        (_, What::UnattachedPublicIp) => ("It is billed. If nothing names its address", by_hand::delete(id)),
        _ if judged.reason.setting().is_some() => {
            ("To see whether a setting would let it go", format!("vm-janitor explain '{id}'"))
        }
        _ => ("If its owner does not want it", by_hand::delete(id)),
    }
}

impl ScanReport<'_> {
    pub fn tell(&self) -> String {
        let mut lots = BTreeMap::<_, Vec<_>>::new();
        for advised in &self.findings {
            let Finding { judged, what, running, .. } = &advised.finding;
            lots.entry((!running, *what, judged.verdict.to_string(), judged.reason.to_string()))
                .or_default()
                .push(advised);
        }
        let lots = lots.values().map(|lot| tell_lot(lot));
        let sections = std::iter::once(self.tell_totals()).chain(lots).map(|lines| lines.join("\n"));
        sections.chain([self.starter_policy.clone()]).collect::<Vec<_>>().join("\n\n")
    }

    fn tell_totals(&self) -> Vec<String> {
        let Self { scopes, findings, totals, price, partial, .. } = self;
        if findings.is_empty() {
            let seen = if *partial { "what could be read of " } else { "" };
            let scopes: Vec<_> = scopes.iter().map(ToString::to_string).collect();
            return vec![wrapped(
                0,
                &format!("No failed or stuck machine, and no unattached part, in {seen}{}.", scopes.join(", ")),
            )];
        }
        let mut lines = vec![format!("Found {}. Together they take up:", findings.len())];
        for (subscription, quotas) in &totals.vcpus_by_subscription {
            lines.push(format!("  in subscription {subscription}"));
            lines.extend(quotas.iter().map(|(quota, count)| wrapped(4, &format!("vCPUs of {quota}: {count}"))));
        }
        let in_one_subscription = scopes.iter().all(|scope| scope.subscription() == scopes[0].subscription());
        for (subnet, count) in &totals.subnet_addresses {
            lines.push(wrapped(2, &format!("addresses in {}: {count}", subnet_label(subnet, in_one_subscription))));
        }
        lines.push(format!(
            "  public IPs: {}\n  disks: {}, with {} GiB",
            totals.public_ips, totals.disks, totals.disk_gib
        ));
        lines.extend(price.map(|price| format!("  at list prices: {price}")));
        lines
    }
}

fn tell_lot(lot: &[&Advised]) -> Vec<String> {
    let Some(Advised { finding: first, .. }) = lot.first() else { return Vec::new() };
    let (running, judged) = (if first.running { ", RUNNING" } else { "" }, &first.judged);
    let mut lines = vec![format!("{} {}{running}: {} [{}]", lot.len(), first.what, judged.verdict, judged.reason)];
    lines.push(wrapped(2, &format!("{}{}", if lot.len() == 1 { "" } else { "The first: " }, judged.sentence)));
    lines.extend(lot.iter().take(MOST_NAMED).map(|advised| wrapped(4, &advised.line())));
    lines.extend(
        lot.len().checked_sub(MOST_NAMED + 1).map(|more| format!("    and {} more, which --json lists", more + 1)),
    );

    let mut parts = BTreeMap::<_, usize>::new();
    for part in lot.iter().flat_map(|advised| &advised.finding.parts) {
        *parts.entry(format!("{} {} [{}]", part.resource.kind().noun(), part.verdict, part.reason)).or_default() += 1;
    }
    let parts: Vec<_> = parts.iter().map(|(fate, count)| format!("{count} {fate}")).collect();
    lines.extend((!parts.is_empty()).then(|| wrapped(2, &format!("Parts: {}", parts.join(", ")))));
    let (advice, command) = next_step(first);
    lines.push(wrapped(2, &format!("Next{}: {advice}:", if lot.len() == 1 { "" } else { ", for the first" })));
    lines.push(continued(&command));
    lines
}

fn wrapped(indent: usize, text: &str) -> String {
    let (first, later) = (" ".repeat(indent), " ".repeat(indent + 2));
    let options = Options::new(COLUMNS).initial_indent(&first).subsequent_indent(&later);
    textwrap::fill(
        &inert(text),
        options.word_separator(WordSeparator::AsciiSpace).word_splitter(WordSplitter::NoHyphenation),
    )
}

/// A command that a shell still takes as one. A long id is quoted in pieces, which a shell joins.
fn continued(command: &str) -> String {
    const ROOM: usize = COLUMNS - 8;
    let mut lines = vec![String::from("   ")];
    for word in command.split(' ') {
        let characters: Vec<_> = word.chars().collect();
        let pieces: Vec<String> = characters.chunks(ROOM).map(|piece| piece.iter().collect()).collect();
        match lines.last_mut().filter(|line| line.chars().count() + characters.len() < ROOM) {
            Some(line) => line.push_str(&format!(" {word}")),
            None => lines.push(format!("    {}", pieces.join("'\\\n'"))),
        }
    }
    lines.join(" \\\n")
}

/// Networks and subnets in different groups often have the same names.
fn subnet_label(id: &str, in_one_subscription: bool) -> String {
    match id.split('/').collect::<Vec<_>>()[..] {
        [_, _, _, _, group, _, _, _, network, _, subnet] if in_one_subscription => {
            format!("{group}/{network}/{subnet}")
        }
        [_, _, subscription, _, group, _, _, _, network, _, subnet] => {
            format!("{group}/{network}/{subnet} of {subscription}")
        }
        _ => id.to_owned(),
    }
}

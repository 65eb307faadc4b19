//! The page's lists, each with its true total and the way to its next page.

use serde::Deserialize;

use super::card::Card;
use crate::{
    engine::{Engine, LedgerPage, Page},
    model::{
        azure::ResourceId,
        case::{Removal, State},
        signal::Backoff,
    },
    ports::StoreResult,
    rules::review::{self, Filter, Search},
};

const MOST_LOOKED_THROUGH: usize = 200;

#[derive(Clone, Copy, PartialEq, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum List {
    WouldDelete,
    Blocked,
    Backoffs,
    Cases,
    Deleted,
}

pub struct Section {
    pub list: List,
    pub title: String,
    /// The ledger is not counted.
    pub total: Option<u64>,
    pub cards: Vec<Card>,
    pub backoffs: Vec<Backoff>,
    pub removals: Vec<Removal>,
    pub next: Option<String>,
}

impl Section {
    /// `after` is an earlier page's `next`.
    pub async fn read(list: List, engine: &Engine, after: &str, limit: usize) -> StoreResult<Self> {
        let Engine { cases, reviewer, .. } = engine;
        Ok(match list {
            List::WouldDelete => {
                let Page { cases, next } = cases.reported(after, limit, engine.clock.now()).await?;
                let cards = cases.into_iter().map(Card::of_reported).collect();
                let total = Some(reviewer.count_reported().await?);
                Self { total, cards, next, ..Self::empty(list, "Would have been deleted") }
            }
            List::Blocked => {
                let (page, total) =
                    (cases.page(&[State::Blocked], after, limit).await?, reviewer.count_in(State::Blocked).await?);
                Self::of_cases(list, "Blocked: a person must act", total, page)
            }
            List::Cases => {
                let mut total = 0;
                for state in State::ALL {
                    total += reviewer.count_in(state).await?;
                }
                Self::of_cases(list, "Cases", total, cases.page(&State::ALL, after, limit).await?)
            }
            List::Deleted => {
                let LedgerPage { entries, next } = engine.ledger.page(&Filter::default(), after, limit).await?;
                Self { removals: entries, next, ..Self::empty(list, "Deleted") }
            }
            List::Backoffs => Self::of_backoffs(engine.in_force.list().await?.to_vec(), after, limit),
        })
    }

    /// The cases that the text finds, and on the first page the backoffs that it is part of.
    pub async fn search(
        text: &str,
        search: &Search,
        engine: &Engine,
        after: &str,
        limit: usize,
    ) -> StoreResult<Vec<Self>> {
        let found = engine.reviewer.search(search, after.parse().unwrap_or_default(), limit).await?;
        let title = if found.is_cut { "The first cases found; type more of the name" } else { "Cases found" };
        let cards = found.page.cases.into_iter().map(|case| Card::of_found(case, |id| search.names(id))).collect();
        let total = Some(found.total as u64);
        let mut sections = vec![Self { total, cards, next: found.page.next, ..Self::empty(List::Cases, title) }];

        let text = text.trim().to_lowercase();
        if found.total == 0 {
            sections = vec![Self::of_mentions(&text, engine, limit).await?];
        }
        let mut backoffs = engine.in_force.list().await?.to_vec();
        backoffs.retain(|it| {
            it.key.contains(&text) || it.sizes.iter().flatten().any(|size| size.to_lowercase().contains(&text))
        });
        if !backoffs.is_empty() && after.is_empty() {
            sections.push(Self::of_backoffs(backoffs, "", usize::MAX));
        }
        Ok(sections)
    }

    /// The index finds only the start of a name. This finds its middle, or a group, among the newest cases.
    async fn of_mentions(text: &str, engine: &Engine, limit: usize) -> StoreResult<Self> {
        let newest = engine.cases.page(&State::ALL, "", MOST_LOOKED_THROUGH).await?.cases;
        let is_wanted = |id: &ResourceId| id.name().to_lowercase().contains(text);
        let found = newest.into_iter().filter(|case| review::mentions(case, text));
        let cards = found.take(limit).map(|case| Card::of_found(case, is_wanted)).collect();
        Ok(Self {
            cards,
            ..Self::empty(List::Cases, "No name begins that way. Of the newest 200 cases, these mention it")
        })
    }

    fn empty(list: List, title: &str) -> Self {
        let (total, cards, backoffs, removals, next) = Default::default();
        Self { list, title: title.into(), total, cards, backoffs, removals, next }
    }

    fn of_cases(list: List, title: &str, total: u64, Page { cases, next }: Page) -> Self {
        Self { total: Some(total), cards: cases.into_iter().map(Card::of).collect(), next, ..Self::empty(list, title) }
    }

    fn of_backoffs(mut all: Vec<Backoff>, after: &str, limit: usize) -> Self {
        all.sort_by_cached_key(|backoff| (!backoff.needs_person, backoff.key.clone()));
        let (skip, total) = (after.parse::<usize>().unwrap_or_default(), all.len());
        let next = Some(skip.saturating_add(limit)).filter(|next| *next < total).map(|next| next.to_string());
        let backoffs = all.into_iter().skip(skip).take(limit).collect();
        Self { total: Some(total as u64), backoffs, next, ..Self::empty(List::Backoffs, "Backoffs") }
    }

    pub fn if_empty(&self) -> &'static str {
        match self.list {
            _ if self.total > Some(0) => "There are no more.",
            List::Cases if self.total.is_none() => {
                "None. Type the start of a name, an id, or an address from the portal. For a group, run: vm-janitor cases --scope <its id>"
            }
            List::Backoffs => "Nothing is held.",
            List::WouldDelete | List::Blocked | List::Cases | List::Deleted => "None.",
        }
    }
}

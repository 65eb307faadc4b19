//! The page's lists, each with its true total and the way to its next page.

use serde::Deserialize;

use super::card::Card;
use crate::{
    engine::{Engine, Page},
    model::{case::State, signal::Backoff},
    ports::StoreResult,
    rules::review::Search,
};

#[derive(Clone, Copy, PartialEq, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum List {
    WouldDelete,
    Blocked,
    Backoffs,
    Cases,
}

pub struct Section {
    pub list: List,
    pub title: String,
    pub total: u64,
    pub cards: Vec<Card>,
    pub backoffs: Vec<Backoff>,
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
                let (title, total) = ("Would have been deleted".into(), reviewer.count_reported().await?);
                Self { list, title, total, cards, backoffs: Vec::new(), next }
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
        let mut sections = vec![Self::of_cases(List::Cases, title, found.total as u64, found.page)];

        let text = text.trim().to_lowercase();
        let mut backoffs = engine.in_force.list().await?.to_vec();
        backoffs.retain(|it| {
            it.key.contains(&text) || it.sizes.iter().flatten().any(|size| size.to_lowercase().contains(&text))
        });
        if !backoffs.is_empty() && after.is_empty() {
            sections.push(Self::of_backoffs(backoffs, "", usize::MAX));
        }
        Ok(sections)
    }

    fn of_cases(list: List, title: &str, total: u64, Page { cases, next }: Page) -> Self {
        Self {
            list,
            title: title.into(),
            total,
            cards: cases.into_iter().map(Card::of).collect(),
            backoffs: Vec::new(),
            next,
        }
    }

    fn of_backoffs(mut all: Vec<Backoff>, after: &str, limit: usize) -> Self {
        all.sort_by_cached_key(|backoff| (!backoff.needs_person, backoff.key.clone()));
        let (skip, total) = (after.parse::<usize>().unwrap_or_default(), all.len());
        let next = Some(skip.saturating_add(limit)).filter(|next| *next < total).map(|next| next.to_string());
        let backoffs = all.into_iter().skip(skip).take(limit).collect();
        Self { list: List::Backoffs, title: "Backoffs".into(), total: total as u64, cards: Vec::new(), backoffs, next }
    }

    pub fn if_empty(&self) -> &'static str {
        match self.list {
            _ if self.total > 0 => "There are no more.",
            List::Backoffs => "Nothing is held.",
            List::WouldDelete | List::Blocked | List::Cases => "None.",
        }
    }
}

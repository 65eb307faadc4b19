//! Carries out the planner's commands. This is the only place from which anything in Azure is changed.

use std::sync::Arc;

use super::{brakes::Brakes, lease::Lease};
use crate::{
    engine::{
        cloud::PacedCloud,
        error::Error,
        intake::Intake,
        pools::Pools,
        signals::{Outbox, Tally},
    },
    model::azure::{CloudResult, Started},
    rules::plan::{Command, Done, Permit, Signals},
};

pub struct Executor {
    pub cloud: Arc<PacedCloud>,
    pub brakes: Brakes,
    pub outbox: Arc<Outbox>,
    pub tally: Arc<Tally>,
    pub pools: Arc<Pools>,
    pub intake: Arc<Intake>,
}

impl Executor {
    pub async fn execute(&self, command: Command, lease: &Lease<'_>) -> Result<Done, Error> {
        Ok(match command {
            Command::Signal(Signals { announcements, counted }) => {
                counted.into_iter().for_each(|(at, class)| self.tally.count(at, class));
                let mut announced = Vec::new();
                for announcement in announcements {
                    announced.push(self.outbox.announce(announcement).await?);
                }
                Done::Announced(announced)
            }
            Command::Review(review) => Done::Announced(self.pools.review(&review).await?.into_iter().collect()),
            Command::HandOver { case, heard } => {
                self.intake.notify(&case, &heard).await?;
                Done::Stored
            }
            Command::NoteRejections { group, times } => {
                self.pools.add_rejections(&group, &times).await?;
                Done::Stored
            }
            Command::Intend(intent) => {
                let braking = self.brakes.apply(&intent).await?;
                Done::Braked(intent, braking)
            }
            Command::Save { work, intent } => Done::Saved(intent, lease.save(&work).await?),
            Command::Request { permit, save } => {
                let record = async {
                    let Some(work) = &save else { return };
                    // The request is on its way whatever happens here, and the step's last save tries again.
                    if let Err(error) = lease.save(work).await {
                        tracing::warn!(%error, "could not save that a request has left");
                    }
                };
                let ((), reply) = tokio::join!(biased; record, self.request(&permit, lease.case_id()));
                Done::Replied(permit, reply)
            }
        })
    }

    async fn request(&self, permit: &Permit, case: &str) -> CloudResult<Started> {
        let reply = self.cloud.execute(permit).await;
        let answer = match &reply {
            Ok(Started::TooLate) => return reply,
            Ok(Started::Accepted(_)) => "accepted".to_owned(),
            Ok(Started::Absent) => "already gone".to_owned(),
            Err(error) => error.to_string(),
        };
        for approval in permit.approvals() {
            let evidence = approval.evidence();
            tracing::info!(
                target: "vm_janitor::audit",
                action = ?permit.action(),
                resource = %approval.resource(),
                identity = evidence.identity,
                size = evidence.footprint.size_label(),
                address = evidence.footprint.address_label(),
                tags = %serde_json::json!(evidence.tags),
                case,
                reason = %approval.reason(),
                force = permit.force(),
                facts = approval.facts(),
                answer,
                "request sent"
            );
        }
        reply
    }
}

//! Webhooks get every signal, and chats what needs a person.

use std::sync::{Arc, atomic::Ordering};

use crate::{
    doctor::Asker,
    model::case::State,
    tests::{
        contracts::client::doctor,
        support::{receiver::Receiver, rig::*},
    },
};

fn with_hooks(keys: &str) -> (Rig, Arc<Receiver>) {
    let (mut rig, receiver) = (Rig::new(keys), Arc::<Receiver>::default());
    let engine = rig.line.engine_with(&["signals"], Some(receiver.clone()), "first", policy(keys), rig.memory.clock);
    rig.engine = Arc::new(engine);
    (rig, receiver)
}

fn messages(receiver: &Receiver) -> Vec<String> {
    receiver.messages.lock().unwrap().clone()
}

#[tokio::test(start_paused = true)]
async fn a_dead_webhook_delays_nothing_shows_in_the_doctor_and_gets_every_signal_once_it_is_back() {
    let (rig, receiver) = with_hooks("");
    receiver.is_down.store(true, Ordering::Relaxed);
    let began = rig.now();
    for zone in ["1", "2", "3"] {
        rig.provoke(Order { zone: Some(zone.into()), ..failing(&format!("vm{zone}")) }).await;
    }
    rig.sweep_for(minutes(60)).await;
    assert!(rig.signals().iter().all(|signal| signal.time == began) && rig.writes()[0].at == began);
    assert_eq!((rig.deleted().len(), rig.cases(State::Closed).await.len()), (9, 3));
    let report = doctor(&rig).run_checks(Asker::Command).await;
    assert!(!report.ok && report.checks.iter().any(|it| it.name == "webhook" && it.detail.contains("failed since")));

    receiver.is_down.store(false, Ordering::Relaxed);
    rig.sweep_for(minutes(15)).await;
    let got = receiver.signals.lock().unwrap().clone();
    assert!(got.len() == 3 && rig.signals().iter().all(|signal| got.contains(signal)));
    assert!(doctor(&rig).run_checks(Asker::Command).await.ok);
    assert!(!rig.memory.stored.lock().unwrap().records.keys().any(|key| key.starts_with("index/held/")));
    assert!(messages(&receiver).is_empty(), "a stock-out needs nobody");
}

#[tokio::test(start_paused = true)]
async fn a_storm_of_blocked_cases_is_one_message_and_is_repeated_once_a_day() {
    let (rig, receiver) = with_hooks("");
    rig.world().conditions.locks.push(group_id("fleet"));
    for number in 0..20 {
        rig.provoke(failing(&format!("vm{number}"))).await;
    }
    rig.run(minutes(1)).await;
    let [message] = &messages(&receiver)[..] else { panic!("{:?}", messages(&receiver)) };
    assert!(["and 19 more", "resourceGroups/fleet", "(locked)"].iter().all(|it| message.contains(it)), "{message}");
    for (hours, count) in [(23, 1), (2, 2)] {
        rig.wait(TimeDelta::hours(hours)).await;
        rig.sweep_for(minutes(10)).await;
        assert_eq!(messages(&receiver).len(), count);
    }
}

#[tokio::test(start_paused = true)]
async fn many_holds_that_need_a_person_share_a_message_which_waits_for_a_chat_that_is_down() {
    let (rig, receiver) = with_hooks("pool_tag = \"pool\"\n[backoff.config]\nfirst = \"30m\"");
    receiver.is_down.store(true, Ordering::Relaxed);
    for name in ["a", "b", "c", "d", "e", "f", "g"] {
        rig.provoke(failing(name).with_code("ImageNotFound").tagged("pool", &format!("{name}\nforged line"))).await;
    }
    rig.sweep_for(minutes(10)).await;
    receiver.is_down.store(false, Ordering::Relaxed);
    rig.sweep_for(minutes(15)).await;
    let [message] = &messages(&receiver)[..] else { panic!("{:?}", messages(&receiver)) };
    let told = message.lines().filter(|line| line.contains("Mend the request")).count();
    assert!(told > 1 && message.lines().count() == told + 2 && message.len() < 4000, "{message}");
    assert!(message.contains(&format!("And {} more", 7 - told)));
}

#[tokio::test(start_paused = true)]
async fn a_pool_that_is_frozen_by_stuck_deletes_needs_a_person_and_is_told_of_once() {
    let (rig, receiver) = with_hooks("");
    rig.world().conditions.delete_ms = 9_000_000;
    rig.provoke(failing("pool").times(3)).await;
    rig.sweep_for(minutes(90)).await;
    let frozen: Vec<_> = rig.signals().into_iter().filter(|it| it.backoff.code == "stuck-deletes").collect();
    assert!(frozen.len() > 2 && frozen.iter().all(|signal| signal.backoff.needs_person));
    assert_eq!(messages(&receiver).len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_failed_vm_that_has_run_for_an_hour_and_stays_is_one_message_with_the_command_that_stops_it() {
    let (rig, receiver) = with_hooks("");
    let billed = || messages(&receiver).into_iter().filter(|it| it.contains("is billed")).collect::<Vec<_>>();
    rig.provoke(failing("runs").with_code("OSProvisioningTimedOut")).await;
    let stopped = rig.provoke(failing("stopped").with_code("OSProvisioningTimedOut")).await;
    rig.sweep_for(minutes(50)).await;
    rig.edit_machine(&stopped, |machine| machine.power = Some("deallocated".into()));
    assert!(billed().is_empty());
    rig.sweep_for(TimeDelta::hours(50)).await;
    let [message] = &billed()[..] else { panic!("{:?}", billed()) };
    assert!(message.contains("az vm deallocate") && message.contains(&id(VMS, "runs")) && !message.contains(&stopped));
}

//! The status page as a person uses it: left open, searched, and on a phone.

use crate::{browser::at_the_page, rig::*};

fn has(found: &Value, words: &str) -> bool {
    found.to_string().contains(words)
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium"]
async fn it_refreshes_through_an_error_keeps_what_is_typed_and_opened_and_shows_a_pause_on_a_phone() {
    let (desk, sandbox) = Desk::with_sandbox("").await;
    let janitor = desk.serve(&[]).await;
    let orders = json!([{ "name": "big", "size": "Standard_E8s_v5" }, failing("a"), failing("b"), failing("c")]);
    janitor.post("/api/events", &sandbox.post("/sandbox/orders", &orders).await).await;
    janitor.settle().await;
    let steps = format!(
        r##"await visit("#backoffs");
        one("[name=q]").value = "half a na";
        one("details").open = true;
        await send("/outage");
        await wait(35);
        const warned = !one("#stale").hidden;
        await send("/api/pause", {{ scope: "{GROUP}", why: "a drill" }});
        await wait(30);
        frame.contentWindow.scrollTo(0, 9999);
        const sign = one("#pauses a").getBoundingClientRect();
        return {{
            kept: [warned, one("#stale").hidden, one("[name=q]").value, one("details").open],
            signIsInView: frame.contentWindow.scrollY > 300 && sign.top >= 0 && sign.bottom < 500,
            banner: texts("#paused"),
            lists: texts("main"),
        }};"##
    );
    let found = at_the_page(&desk, &janitor, &steps).await;
    assert_eq!(
        (&found["kept"], &found["signIsInView"]),
        (&json!([true, true, "half a na", true]), &json!(true)),
        "{found}"
    );
    assert!(has(&found["banner"], "a drill") && has(&found["banner"], "resume --scope"), "{found}");
    assert!(has(&found["lists"], "Quota: ") && has(&found["lists"], "Deleted NIC"), "{found}");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium"]
async fn it_shows_what_waits_counts_reports_tells_namesakes_apart_and_finds_what_is_typed() {
    let staging = GROUP.replace("fleet", "staging");
    let (desk, sandbox) = Desk::with_sandbox(&format!("[[scope]]\npath = \"{staging}\"")).await;
    let janitor = desk.serve(&[]).await;
    let set = json!([{ "name": "pool7", "instances": 4, "failsWith": "ZonalAllocationFailed" }]);
    janitor.post("/api/events", &sandbox.post("/sandbox/orders", &set).await).await;
    janitor.settle().await;
    janitor.post("/api/pause", &json!({})).await;
    janitor.post("/api/events", &sandbox.post("/sandbox/orders", &set).await).await;
    until("the wait", async || has(&janitor.get("/api/status").await, "Waiting: paused").then_some(())).await;
    for number in 0..20 {
        let group = if number % 2 == 0 { GROUP } else { &staging };
        let resource = vm(&format!("vm{number}")).replace(GROUP, group);
        janitor.post("/api/failures", &json!({ "resource": resource, "error": "ImageNotFound" })).await;
    }
    let steps = r#"const search = async text => { await visit("?q=" + text); return texts("main .card"); };
        await visit("");
        const [chart, holds] = [texts("p.legend"), texts(".hold p")];
        const found = { chart, holds, set: await search("pool7"), instance: await search("pool7/3") };
        Object.assign(found, { middle: await search("ool"), group: await search("staging"), nothing: await search("zz") });
        await visit("?list=nonsense");
        return { ...found, error: texts("main .card") };"#;
    let found = at_the_page(&desk, &janitor, steps).await;
    assert!(has(&found["set"][0], "Waiting: paused") && !has(&found["set"][0], "gone"), "{found}");
    assert!(has(&found["chart"], "config 20"), "{found}");
    assert!(has(&found["holds"], "fleet") && has(&found["holds"], "staging"), "{found}");
    assert!(has(&found["instance"], "pool7/3") && has(&found["instance"], "more in its case"), "{found}");
    assert!(
        !has(&found["instance"], "pool7/2") && has(&found["middle"], "pool7") && has(&found["group"], "vm1"),
        "{found}"
    );
    assert!(has(&found["nothing"], "Type the start of a name") && has(&found["error"], "cannot be shown"), "{found}");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium"]
async fn a_link_leads_to_its_case_after_the_key_an_old_story_has_dates_and_pages_lead_back() {
    let (mut desk, sandbox) = Desk::with_sandbox("").await;
    let janitor = desk.serve(&[]).await;
    let orders = (0..40).map(|number| failing(&format!("vm{number}"))).collect();
    janitor.post("/api/events", &sandbox.post("/sandbox/orders", &orders).await).await;
    janitor.settle().await;
    let case = janitor.get("/api/cases?q=vm7").await["cases"][0]["id"].as_str().unwrap().to_owned();
    drop(janitor);
    let store = rusqlite::Connection::open(desk.path(".local/share/vm-janitor/janitor.sqlite")).unwrap();
    let key = format!("cases/{case}");
    let stored: Vec<u8> =
        store.query_row("SELECT value FROM records WHERE key = ?1", [&key], |row| row.get(0)).unwrap();
    let mut stored: Value = serde_json::from_slice(&stored).unwrap();
    let decisions = stored["record"]["work"]["decisions"].as_array_mut().unwrap();
    decisions[0]["at"] = json!("2026-01-15T10:00:00Z");
    let addresses: Vec<_> = (0..31).map(|number| format!("10.200.100.{number}")).collect();
    decisions.last_mut().unwrap()["freed"] = json!({ "addresses": addresses });
    store.execute("UPDATE records SET value = ?1 WHERE key = ?2", (stored.to_string().into_bytes(), &key)).unwrap();

    let janitor = desk.set("JANITOR_API_KEY", "key").serve(&[]).await;
    let steps = format!(
        r#"await visit("?case={case}");
        one("[name=code]").value = "key";
        await click("button");
        const [name, time, root] = [texts(".name")[0], texts("time")[0], one("html")];
        const overflow = root.scrollWidth - root.clientWidth;
        await visit("?list=deleted&code=key");
        const pages = [];
        for (const way of ["next", "next", "prev", "prev"]) {{
            pages.push(texts("main .card a").join());
            await click(`[rel=${{way}}]`);
        }}
        pages.push(texts("main .card a").join());
        return {{ name, time, overflow, order: pages.map(page => pages.indexOf(page)) }};"#
    );
    let found = at_the_page(&desk, &janitor, &steps).await;
    assert_eq!((&found["name"], &found["overflow"]), (&json!("VM vm7"), &json!(0)), "{found}");
    assert!(
        has(&found["time"], "15") && has(&found["time"], "10:00") && found["order"] == json!([0, 1, 2, 1, 0]),
        "{found}"
    );
}

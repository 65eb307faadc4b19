//! The status page in a real browser. With `SCREENSHOTS` set to a folder, the pictures are kept there.

use std::{collections::BTreeSet, fs, path::PathBuf};

use crate::{azurite::Azurite, browser::chromium, rig::*};

/// Reports on the layout from inside a frame of a given width.
const MEASURE: &str = "<iframe style='width: WIDTHpx' src=page.html onload=\"
    const page = this.contentDocument, root = page.documentElement;
    page.querySelectorAll('details').forEach(it => it.open = true);
    document.body.textContent = JSON.stringify({
        overflow: root.scrollWidth - root.clientWidth,
        background: this.contentWindow.getComputedStyle(page.body).backgroundColor,
        headings: [...page.querySelectorAll('h2')].map(it => it.textContent),
        foreign: page.querySelectorAll('main script, img').length,
    })\"></iframe>";

fn measure(desk: &Desk, page: &str, width: u32, is_dark: bool) -> Value {
    fs::write(desk.path("page.html"), page).unwrap();
    fs::write(desk.path("frame.html"), MEASURE.replace("WIDTH", &width.to_string())).unwrap();
    let url = format!("file://{}", desk.path("frame.html").display());
    let scheme = format!("--blink-settings=preferredColorScheme={}", u8::from(!is_dark));
    let frame = chromium(desk, &[&scheme, "--allow-file-access-from-files", "--dump-dom", &url]);
    serde_json::from_str(&frame[frame.find('{').unwrap()..=frame.rfind('}').unwrap()]).unwrap()
}

/// The targets of the links whose tags begin this way.
fn links(page: &str, start: &str) -> Vec<String> {
    let targets = page.split(start).skip(1).map(|rest| rest.split('"').next().unwrap());
    targets.map(|query| format!("/api/status{}", query.replace("&#38;", "&").replace("&amp;", "&"))).collect()
}

async fn html(janitor: &Server, path: &str) -> String {
    janitor.get(path).await.as_str().unwrap().to_owned()
}

/// As many sizes as a large region has, all but one of the family whose quota is full.
fn many_sizes() -> Value {
    let size = |name: String, family| json!({ "resourceType": "virtualMachines", "name": name, "family": family, "capabilities": [{ "name": "vCPUs", "value": "8" }] });
    let sizes = (0..899).map(|number| size(format!("Standard_E{number}s_v5"), "standardESv5Family"));
    json!({ "value": sizes.chain([size("Standard_D8s_v5".into(), "standardDSv5Family")]).collect::<Vec<_>>() })
}

#[tokio::test]
#[ignore = "needs Azurite and Chromium"]
async fn every_list_has_its_total_and_pages_behind_a_key_on_a_phone_and_on_azure_storage() {
    let watched = GROUP.replace("fleet", "staging");
    let (mut desk, sandbox) =
        Desk::with_sandbox(&format!("pool_tag = \"pool\"\n[[scope]]\npath = \"{watched}\"")).await;
    let azurite = Azurite::start(&[]);
    let sizes = json!({ "matching": ["/skus"], "status": 200, "body": many_sizes() });
    let locks: Vec<_> = (0..12).map(|number| vm(&format!("archive-{number}"))).collect();
    conditions(&sandbox, json!({ "locks": locks, "faults": [sizes], "quotas": { "standardESv5Family": [0, 0] } }))
        .await;
    let janitor = desk.set("AzureWebJobsStorage", &azurite.connection_string()).serve(&[]).await;
    let mut orders = vec![
        json!({ "name": "workers", "instances": 60, "zone": "2", "failsWith": "ZonalAllocationFailed" }),
        json!({ "name": "render-9", "failsWith": "OSProvisioningTimedOut", "tags": { "pool": "<img src=x>" } }),
        json!({ "name": "batch-7", "size": "Standard_E8s_v5" }),
    ];
    orders.extend((0..12).map(|number| failing(&format!("archive-{number}"))));
    orders.extend((0..52).map(
        |number| json!({ "name": format!("build-{number}"), "group": "staging", "failsWith": "ZonalAllocationFailed" }),
    ));
    janitor.post("/api/events", &sandbox.post("/sandbox/orders", &json!(orders)).await).await;
    janitor.settle().await;
    drop(janitor);
    let janitor = desk.set("JANITOR_API_KEY", "k&y=").serve(&[]).await;
    let home = "/api/status?code=k%26y%3D";

    let form = chromium(&desk, &["--dump-dom", &format!("{}/api/status", janitor.url)]);
    assert!(form.contains("The key is missing or wrong") && form.contains("name=\"code\""), "{form}");
    let page = chromium(&desk, &["--dump-dom", &format!("{}{home}", janitor.url)]);
    for said in ["Remove the lock", "&lt;img src=x&gt;", "needs a person", "Sizes held: 899", " UTC <span"] {
        assert!(page.contains(said), "{said}: {page}");
    }
    let headings = [
        "Would have been deleted 156",
        "Blocked: a person must act 12",
        "Backoffs 4",
        "Cases 67",
        "Deleted",
        "Failures in the last day",
    ];
    for (width, is_dark, background) in [(1000, false, "rgb(246, 247, 249)"), (320, true, "rgb(18, 21, 26)")] {
        let expected = json!({ "overflow": 0, "background": background, "headings": headings, "foreign": 0 });
        assert_eq!(measure(&desk, &page, width, is_dark), expected);
    }

    const NEXT: &str = "<a rel=\"next\" href=\"";
    const CASE: &str = "<a class=\"name\" href=\"";
    let mut counts = Vec::new();
    for first in links(&page, NEXT) {
        let (mut next, mut cases) = (Some(first), BTreeSet::new());
        while let Some(path) = next {
            let page = html(&janitor, &path).await;
            cases.extend(links(&page, CASE));
            next = links(&page, NEXT).pop();
        }
        counts.push(cases.len());
    }
    assert_eq!(counts, [52, 12, 67, 0]);
    let found = html(&janitor, &format!("{home}&q=Workers")).await;
    assert!(
        found.contains("in fleet") && found.contains("60 instances: <span class=\"dim\">Its creation failed"),
        "{found}"
    );
    let story = html(&janitor, &links(&found, CASE)[0]).await;
    assert!(story.contains("instance workers/59") && measure(&desk, &story, 320, false)["overflow"] == 0);
    assert!(html(&janitor, &format!("{home}&q=standard_e700s")).await.contains("Sizes held: 899"));
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn the_page_of_the_example_events_is_drawn() {
    let desk = Desk::new();
    let janitor = desk.serve(&["--sandbox"]).await;
    desk.run(&["replay", "--sandbox", "--wait", repository("examples/events").to_str().unwrap()]).ok();
    let pictures = std::env::var_os("SCREENSHOTS").map_or(desk.path(""), PathBuf::from);
    for (name, size) in [("desktop", "1000,1100"), ("phone", "320,1900")] {
        let file = format!("--screenshot={}", pictures.join(format!("{name}.png")).display());
        chromium(&desk, &[&format!("--window-size={size}"), &file, &format!("{}/api/status", janitor.url)]);
    }
    assert!(["desktop.png", "phone.png"].iter().all(|name| fs::read(pictures.join(name)).unwrap().len() > 20_000));
}

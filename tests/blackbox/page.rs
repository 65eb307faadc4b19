//! The status page in a real browser. With `SCREENSHOTS` set to a folder, the pictures are kept there.

use std::{fs, os::unix::fs::MetadataExt, path::PathBuf, process::Command};

use crate::rig::*;

/// Reports on the layout from inside a frame of a given width, since the page itself allows no script.
const MEASURE: &str = "<iframe style='width: WIDTHpx' src=page.html onload=\"
    const page = this.contentDocument, root = page.documentElement;
    page.querySelectorAll('details').forEach(it => it.open = true);
    document.body.textContent = JSON.stringify({
        overflow: root.scrollWidth - root.clientWidth,
        background: this.contentWindow.getComputedStyle(page.body).backgroundColor,
        sections: [...page.querySelectorAll('h2')].map(it => it.id),
        held: [...page.querySelectorAll('tbody tr')].map(row => [...row.cells].map(it => it.className == 'held' ? 'x' : '-').join('')),
        foreign: page.querySelectorAll('script, img, a').length,
    })\"></iframe>";

fn chromium(desk: &Desk, arguments: &[&str]) -> String {
    let quiet = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync";
    let mut command = Command::new("chromium");
    command
        .args(quiet.split(' '))
        .args(["--hide-scrollbars", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]);
    command.args((desk.folder.path().metadata().unwrap().uid() == 0).then_some("--no-sandbox"));
    Ran::of(command.arg(format!("--user-data-dir={}", desk.path("browser").display())).args(arguments), b"").ok()
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn the_page_works_behind_a_key_on_a_phone_and_in_the_dark() {
    let watched = GROUP.replace("fleet", "staging");
    let (mut desk, sandbox) =
        Desk::with_sandbox(&format!("pool_tag = \"pool\"\n[[scope]]\npath = \"{watched}\"")).await;
    conditions(&sandbox, json!({ "locks": [vm("archive-2")] })).await;
    let janitor = desk.serve(&[]).await;
    let orders = json!([
        { "name": "build-4", "group": "staging", "zone": "3", "size": "Standard_D16s_v5", "failsWith": "ZonalAllocationFailed" },
        { "name": "archive-2", "zone": "2", "failsWith": "ZonalAllocationFailed" },
        { "name": "render-9", "failsWith": "OSProvisioningTimedOut", "tags": { "pool": "<img src=x>" } },
        { "name": "batch-7", "size": "Standard_E8s_v5" },
    ]);
    janitor.post("/api/events", &sandbox.post("/sandbox/orders", &orders).await).await;
    janitor.settle().await;
    drop(janitor);
    let janitor = desk.set("JANITOR_API_KEY", "key").serve(&[]).await;
    let url = format!("{}/api/status?code=key", janitor.url);

    let page = chromium(&desk, &["--dump-dom", &url]);
    assert!(page.contains("Remove the lock") && page.contains("&lt;img src=x&gt;"), "{page}");
    fs::write(desk.path("page.html"), page).unwrap();
    let pictures = std::env::var_os("SCREENSHOTS").map_or(desk.path(""), PathBuf::from);
    for (name, width, height, scheme, background) in
        [("desktop", 1000, 1180, 1, "rgb(246, 247, 249)"), ("phone", 360, 1900, 0, "rgb(18, 21, 26)")]
    {
        let scheme = format!("--blink-settings=preferredColorScheme={scheme}");
        fs::write(desk.path("frame.html"), MEASURE.replace("WIDTH", &width.to_string())).unwrap();
        let frame = chromium(
            &desk,
            &[
                &scheme,
                "--allow-file-access-from-files",
                "--dump-dom",
                &format!("file://{}", desk.path("frame.html").display()),
            ],
        );
        let seen: Value = serde_json::from_str(&frame[frame.find('{').unwrap()..=frame.rfind('}').unwrap()]).unwrap();
        let sections = ["would-delete", "blocked", "backoffs", "cases", "failures"];
        assert_eq!(
            seen,
            json!({ "overflow": 0, "background": background, "sections": sections, "held": ["--xx", "--x-", "-xxx", "-xxx"], "foreign": 0 })
        );
        chromium(
            &desk,
            &[
                &scheme,
                &format!("--window-size={width},{height}"),
                &format!("--screenshot={}", pictures.join(format!("{name}.png")).display()),
                &url,
            ],
        );
    }
}

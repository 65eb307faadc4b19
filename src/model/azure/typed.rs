//! Ids as people have them: copied from the portal's address bar, or a subscription's bare id.

use percent_encoding::percent_decode_str;

use super::id::{ResourceId, subscription_id};

/// The id that the text has or means. Any other text comes back as it is, trimmed.
pub fn id_in(text: &str) -> String {
    let text = text.trim();
    if let Ok(subscription) = subscription_id(text) {
        return format!("/subscriptions/{subscription}");
    }
    let address = percent_decode_str(text).decode_utf8_lossy();
    let start = address.to_ascii_lowercase().find("/subscriptions/").filter(|_| text.starts_with("https://"));
    let Some(path) = start.and_then(|start| address[start..].split(['?', '#']).next()) else { return text.to_owned() };
    // What follows the id is the page of the portal, such as `/overview`.
    let segments: Vec<_> = path.split('/').collect();
    let first = |count: usize| segments[..count.min(segments.len())].join("/");
    let has = |index: usize, word: &str| segments.get(index).is_some_and(|it| it.eq_ignore_ascii_case(word));
    if has(5, "providers") {
        Some(first(11)).filter(|instance| instance.parse::<ResourceId>().is_ok()).unwrap_or(first(9))
    } else {
        first(if has(3, "resourceGroups") { 5 } else { 3 })
    }
}

/// Where the portal shows a resource or a group.
pub fn portal_link(id: &str) -> String {
    format!("https://portal.azure.com/#resource{id}")
}

#[test]
fn an_id_is_found_in_any_address_of_the_portal() {
    let subscription = "/subscriptions/00000000-0000-0000-0000-000000000001";
    let group = format!("{subscription}/resourceGroups/büro");
    let set = format!("{group}/providers/Microsoft.Compute/virtualMachineScaleSets/pool");
    for id in [subscription, &group, &set, &format!("{set}/virtualMachines/3")] {
        let encoded = id.replace('/', "%2F").replace('ü', "%C3%BC");
        assert_eq!(id_in(&format!(" https://portal.azure.com/#@example.com/resource{id}/overview\n")), id);
        assert_eq!(id_in(&format!("https://portal.azure.com/#view/Blade/~/overview/id/{encoded}?l=en")), id);
        assert_eq!(id_in(&portal_link(id)), id);
    }
    assert_eq!([id_in(&subscription[15..]), id_in("worker-7")], [subscription, "worker-7"]);
}

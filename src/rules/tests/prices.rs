//! Which line of the price list is a resource's.

use serde_json::{Value, json};

use super::fixtures::*;
use crate::{
    model::{azure::Kind, case::Footprint},
    rules::prices::{Line, Meter, is_billed},
};

fn footprint(sku: &str) -> Footprint {
    Footprint {
        size: text("Standard_D8s_v5"),
        location: text("eastus"),
        gib: Some(128),
        sku: text(sku),
        addresses: vec![],
    }
}

/// Each line is an hour of Linux in `eastus`, but for what it says.
fn monthly(kind: Kind, sku: &str, lines: &[Value]) -> Option<f64> {
    let line = |differences: &Value| {
        let mut line = json!({ "unitOfMeasure": "1 Hour", "armRegionName": "eastus", "armSkuName": "Standard_D8s_v5" });
        line.as_object_mut().unwrap().extend(differences.as_object().unwrap().clone());
        serde_json::from_value::<Line>(line).unwrap()
    };
    Meter::of(kind, &footprint(sku))?.monthly(&lines.iter().map(line).collect::<Vec<_>>())
}

#[test]
fn a_machine_costs_the_hours_of_its_own_size_region_and_priority_without_a_licence() {
    let lines = [
        json!({ "retailPrice": 9, "armRegionName": "westus" }),
        json!({ "retailPrice": 9, "type": "Reservation" }),
        json!({ "retailPrice": 9, "armSkuName": "Standard_D4s_v5" }),
        json!({ "retailPrice": 9, "productName": "Dsv5 Windows" }),
        json!({ "retailPrice": 0.5, "skuName": "D8s v5 Spot" }),
        json!({ "retailPrice": 2 }),
    ];
    assert_eq!(["regular", "spot"].map(|sku| monthly(Kind::Vm, sku, &lines)), [Some(1460.0), Some(365.0)]);
}

#[test]
fn a_disk_and_an_address_cost_their_own_meter() {
    let of_a_disk = |price, meter, product| json!({ "retailPrice": price, "meterName": meter, "productName": product, "unitOfMeasure": "1/Month" });
    let lines = [
        of_a_disk(9, "P10 LRS Disk Mount", "Premium SSD Managed Disks"),
        of_a_disk(9, "P10 LRS Disk", "Premium Page Blob"),
        of_a_disk(20, "P10 LRS Disk", "Premium SSD Managed Disks"),
        json!({ "retailPrice": 1, "meterName": "Standard IPv4 Static Public IP" }),
    ];
    assert_eq!(monthly(Kind::DISK, "Premium_LRS", &lines), Some(20.0));
    assert_eq!(monthly(Kind::PUBLIC_IP, "Standard IPv4 Static", &lines), Some(730.0));
}

#[test]
fn only_plain_names_go_into_a_filter() {
    let filter = |sku| Meter::of(Kind::DISK, &footprint(sku)).map(|meter| meter.filter());
    let expected = "serviceName eq 'Storage' and armRegionName eq 'eastus' and skuName eq 'P10 LRS'";
    assert_eq!(["Premium_LRS", "Premium_LRS' or 1"].map(filter), [text(expected), None]);
}

#[test]
fn a_nic_and_a_machine_that_is_on_no_host_cost_nothing() {
    assert!(is_billed(Kind::DISK, &Footprint::default()) && is_billed(Kind::Vm, &footprint("regular")));
    assert!(!is_billed(Kind::Vm, &Footprint::default()) && !is_billed(Kind::NIC, &footprint("any")));
}

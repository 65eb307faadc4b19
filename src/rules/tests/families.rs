//! Errors that no row of the table names, and those of templates.

use super::table::{diagnose, of_template};
use crate::{
    model::{azure::AzureError, signal::Fault},
    rules::signals::classify::classify,
};

#[test]
fn a_code_that_says_what_is_wrong_with_the_request_is_a_mistake() {
    for code in [
        "StandardSkuPublicIPAddressesMustBeStatic",
        "ComputeResourceZoneConstraintDoesNotMatchPublicIPAddressZoneConstraint",
        "DifferentSkuLoadBalancersAndPublicIPAddressNotAllowed",
        "ResourceCannotHaveMultipleZonesSpecified",
        "VMSizeDoesntSupportAnythingOrIsNotValid",
        "SomeFeatureDeprecated",
    ] {
        assert!(matches!(diagnose(code, "").fault, Fault::Config | Fault::Network), "{code}");
    }
    assert_eq!(diagnose("OperationNotAllowed", "Encryption at host is not enabled here.").fault, Fault::Config);
}

#[test]
fn trouble_that_passes_is_no_mistake_whatever_its_status() {
    let with_400 =
        |code: &str| classify(&AzureError { code: code.into(), bad_request: true, ..AzureError::default() }).fault;
    for code in ["CannotStartWhileAnotherIsInProgress", "InternalInvalidState", "SomethingTemporarilyOff"] {
        assert_eq!(with_400(code), Fault::Unknown, "{code}");
    }
    assert_eq!([with_400("SomethingNew"), diagnose("SomethingNew", "").fault], [Fault::Config, Fault::Unknown]);
    assert_eq!(with_400("AllocationFailed"), Fault::RegionalStockOut);
    assert_eq!(diagnose("OperationNotAllowed", "Not now.").fault, Fault::Unknown);
}

#[test]
fn a_templates_error_counts_only_if_it_is_about_machines() {
    for (code, message, fault) in [
        ("SkuNotAvailable", "The requested VM size Standard_NC6 is not available in eastus.", Fault::SkuUnavailable),
        ("PlatformImageNotFound", "", Fault::Config),
        ("InvalidParameter", "The value of vmSize is not valid.", Fault::Config),
        ("PublicIPCountLimitReached", "", Fault::OtherQuota),
        ("SubnetIsFull", "", Fault::SubnetFull),
        ("SkuNotAvailable", "The cache tier is not available.", Fault::Unrelated),
        ("QuotaExceeded", "No more than 250 storage accounts.", Fault::Unrelated),
        ("InvalidTemplate", "The parameter vmSize is not defined.", Fault::Unrelated),
        ("InvalidParameter", "The database's collation is not valid.", Fault::Unrelated),
        ("RequestDisallowedByPolicy", "", Fault::Unrelated),
    ] {
        assert_eq!(of_template(code, message).fault, fault, "{code}: {message}");
    }
}

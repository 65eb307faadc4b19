//! What the canary found. No text here has an id or a name, so it can go into a bug report as it is.

use serde::Serialize;

use crate::cli::output::table;

#[derive(Clone, Copy, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Verdict {
    Confirmed,
    Refuted,
    Untested,
}

#[derive(Serialize)]
pub struct Finding {
    pub name: &'static str,
    pub claim: &'static str,
    pub result: Verdict,
    /// From the VM's rejection.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seconds: Option<f64>,
    pub detail: String,
}

/// Something to find out: its name, and what is expected.
#[derive(Clone, Copy)]
pub struct Claim(pub &'static str, pub &'static str);

impl Claim {
    pub fn confirmed(self, detail: impl ToString) -> Finding {
        self.is(Verdict::Confirmed, detail)
    }

    pub fn refuted(self, detail: impl ToString) -> Finding {
        self.is(Verdict::Refuted, detail)
    }

    pub fn untested(self, why: impl ToString) -> Finding {
        self.is(Verdict::Untested, why)
    }

    /// From whether each sample agrees with it.
    pub fn among(self, samples: impl IntoIterator<Item = bool>) -> Finding {
        let samples: Vec<_> = samples.into_iter().collect();
        match (samples.iter().filter(|agrees| !**agrees).count(), samples.len()) {
            (_, 0) => self.untested("There is nothing to try it on."),
            (0, all) => self.confirmed(format!("It is so for {all} of {all}.")),
            (some, all) => self.refuted(format!("It is not so for {some} of {all}.")),
        }
    }

    fn is(self, result: Verdict, detail: impl ToString) -> Finding {
        Finding { name: self.0, claim: self.1, result, seconds: None, detail: detail.to_string() }
    }
}

#[derive(Serialize)]
pub struct Report {
    version: &'static str,
    pub ok: bool,
    /// All that it made is gone, and its holds are cleared.
    tidy: bool,
    findings: Vec<Finding>,
}

impl Report {
    pub fn new(findings: Vec<Finding>, tidy: bool) -> Self {
        let ok = tidy && findings.iter().all(|finding| finding.result != Verdict::Refuted);
        Self { version: env!("CARGO_PKG_VERSION"), ok, tidy, findings }
    }

    pub fn tell(&self) -> String {
        let row = |it: &Finding| {
            let after = it.seconds.map(|seconds| format!("{seconds:.1} s")).unwrap_or_default();
            [it.result.to_string(), it.name.into(), after, format!("{} {}", it.claim, it.detail)]
        };
        let end =
            if self.tidy { "All that it made is gone." } else { "Something is left; run it again to remove that." };
        format!("{}\n\n{end}", table(["RESULT", "CHECK", "AFTER", "WHAT"], self.findings.iter().map(row)))
    }
}

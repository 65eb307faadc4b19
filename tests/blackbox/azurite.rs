//! A real Azurite on loopback, for one test.

use std::{
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
};

pub const ACCOUNT: &str = "janitortest";
pub const KEY: &str = "bm90LWEtc2VjcmV0LWtleQ==";

pub struct Azurite {
    process: Child,
    pub blobs: String,
    pub queues: String,
}

impl Azurite {
    pub fn start(arguments: &[&str]) -> Self {
        let mut command = Command::new("azurite");
        command
            .args(["--inMemoryPersistence", "--silent", "--disableTelemetry", "--skipApiVersionCheck"])
            .args(arguments);
        for service in ["blob", "queue", "table"] {
            command.args([&format!("--{service}Host"), "127.0.0.1", &format!("--{service}Port"), "0"]);
        }
        command.env("AZURITE_ACCOUNTS", format!("{ACCOUNT}:{KEY}")).stdout(Stdio::piped());
        let mut process = command.spawn().expect("azurite is on the path");
        let mut lines = BufReader::new(process.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
        let mut address = |service: &str| {
            let marker = format!("{service} service is successfully listening at ");
            lines.find_map(|line| Some(format!("{}/{ACCOUNT}", line.split_once(&marker)?.1))).unwrap()
        };
        let (blobs, queues) = (address("Blob"), address("Queue"));
        Self { process, blobs, queues }
    }

    pub fn connection_string(&self) -> String {
        format!("AccountName={ACCOUNT};AccountKey={KEY};BlobEndpoint={};QueueEndpoint={}", self.blobs, self.queues)
    }
}

impl Drop for Azurite {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

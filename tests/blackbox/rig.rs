//! Janitor and sandbox processes, each with an empty environment and a folder of its own.

use std::{
    collections::BTreeMap,
    fs,
    io::{BufRead, BufReader, Write},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

pub use reqwest::Method;
pub use serde_json::{Value, json};

pub const BINARY: &str = env!("CARGO_BIN_EXE_vm-janitor");
pub const SUBSCRIPTION: &str = "00000000-0000-0000-0000-000000000001";
pub const GROUP: &str = "/subscriptions/00000000-0000-0000-0000-000000000001/resourceGroups/fleet";
/// Nothing listens here.
pub const NOWHERE: &str = "http://127.0.0.1:1";

pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn read_json(path: impl AsRef<Path>) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

pub fn vm(name: &str) -> String {
    format!("{GROUP}/providers/Microsoft.Compute/virtualMachines/{name}")
}

pub fn failing(name: &str) -> Value {
    json!({ "name": name, "failsWith": "ZonalAllocationFailed" })
}

/// A program that knows Azure's addresses, in a network that has only loopback.
pub fn offline(program: &str) -> Command {
    let mut command = Command::new("unshare");
    command.args(["--net", "--map-root-user", program]);
    command
}

/// Waits for what must happen. The limit only ends a test that has already failed.
pub async fn until<T>(what: &str, mut attempt: impl AsyncFnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(240);
    while Instant::now() < deadline {
        if let Some(found) = attempt().await {
            return found;
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    panic!("gave up waiting for {what}");
}

pub struct Process(pub Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

pub struct Server {
    pub process: Process,
    pub url: String,
    pub http: reqwest::Client,
}

impl Server {
    pub fn at(process: Process, url: String) -> Self {
        // The server closes an idle connection, which a test that waits for a program would not notice.
        let http = reqwest::Client::builder().pool_idle_timeout(Duration::from_secs(1));
        Self { process, url, http: http.no_proxy().tls_certs_only([]).build().unwrap() }
    }

    pub fn request(&self, method: Method, path: &str) -> reqwest::RequestBuilder {
        self.http.request(method, format!("{}{path}", self.url))
    }

    pub async fn call(&self, method: Method, path: &str, body: &Value) -> (u16, Value) {
        answer(self.request(method, path).json(body)).await
    }

    pub async fn get(&self, path: &str) -> Value {
        let (status, body) = answer(self.request(Method::GET, path)).await;
        assert_eq!(status, 200, "{path}: {body}");
        body
    }

    pub async fn post(&self, path: &str, body: &Value) -> Value {
        let (status, body) = self.call(Method::POST, path, body).await;
        assert!(status == 200 || status == 202, "{path}: {status} {body}");
        body
    }

    pub async fn settle(&self) {
        until("the cases to end", async || {
            (self.get("/api/cases?state=open").await["cases"] == json!([])).then_some(())
        })
        .await;
    }
}

/// The body is JSON, or else a string.
pub async fn answer(request: reqwest::RequestBuilder) -> (u16, Value) {
    let response = request.send().await.unwrap();
    let (status, text) = (response.status().as_u16(), response.text().await.unwrap());
    (status, serde_json::from_str(&text).unwrap_or(Value::String(text)))
}

pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Ran {
    pub fn of(command: &mut Command, input: &[u8]) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input).unwrap();
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: output.status.code().unwrap_or(-1), out: text(output.stdout), err: text(output.stderr) }
    }

    pub fn ok(self) -> String {
        assert_eq!(self.code, 0, "{}{}", self.out, self.err);
        self.out
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|_| panic!("{}{}", self.out, self.err))
    }
}

/// A user's machine.
pub struct Desk {
    pub folder: tempfile::TempDir,
    pub env: BTreeMap<String, String>,
    pub binary: PathBuf,
}

impl Desk {
    pub fn new() -> Self {
        let mut desk = Self { folder: tempfile::tempdir().unwrap(), env: BTreeMap::new(), binary: BINARY.into() };
        desk.set("HOME", &desk.folder.path().display().to_string())
            .set("JANITOR_LISTEN", "127.0.0.1:0")
            .set("JANITOR_ARM_ENDPOINT", NOWHERE);
        desk.set("IDENTITY_ENDPOINT", NOWHERE).set("IDENTITY_HEADER", "unused");
        desk
    }

    /// With a sandbox process of its own, whose E family has no quota left, and a quick policy for `fleet`.
    pub async fn with_sandbox(scope_keys: &str) -> (Self, Server) {
        let mut desk = Self::new();
        let mut process = Process(desk.command(&["sandbox"]).stdout(Stdio::piped()).spawn().unwrap());
        for line in BufReader::new(process.0.stdout.take().unwrap()).lines().take(3).map(Result::unwrap) {
            let (name, value) = line.split_once('=').unwrap();
            desk.set(name, value);
        }
        let timing = "[timing]\npoll = \"200ms\"\nnic_reservation = \"1s\"\ncause_timeout = \"3s\"";
        desk.set("JANITOR_POLICY_TOML", &format!("[[scope]]\npath = \"{GROUP}\"\nmode = \"delete\"\nany_owner = true\nnic_grace = \"1s\"\n{scope_keys}\n{timing}"));
        let sandbox = Server::at(process, desk.env["JANITOR_ARM_ENDPOINT"].clone());
        conditions(&sandbox, json!({})).await;
        (desk, sandbox)
    }

    pub fn set(&mut self, name: &str, value: &str) -> &mut Self {
        self.env.insert(name.into(), value.into());
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.binary);
        command.args(arguments).env_clear().envs(&self.env).current_dir(self.folder.path());
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Ran {
        Ran::of(&mut self.command(arguments), b"")
    }

    /// Its output goes to the file `out`, and its log to `log`.
    pub async fn serve(&self, arguments: &[&str]) -> Server {
        let server = self.start(&[&["serve"], arguments].concat()).await;
        assert_eq!(answer(server.request(Method::GET, "/")).await.0, 200);
        server
    }

    /// Starts a command that logs where it listens.
    pub async fn start(&self, arguments: &[&str]) -> Server {
        let log = fs::File::options().create(true).append(true).open(self.path("log")).unwrap();
        let (skip, out) = (self.log().len(), fs::File::create(self.path("out")).unwrap());
        let mut process = Process(self.command(arguments).stdout(out).stderr(log).spawn().unwrap());
        let listening = async || {
            assert!(process.0.try_wait().unwrap().is_none(), "it ended: {:?}", fs::read_to_string(self.path("log")));
            self.log()
                .iter()
                .skip(skip)
                .find_map(|line| line["address"].as_str().map(|address| format!("http://{address}")))
        };
        let url = until("it to listen", listening).await;
        Server::at(process, url)
    }

    pub fn log(&self) -> Vec<Value> {
        fs::read_to_string(self.path("log"))
            .unwrap_or_default()
            .lines()
            .filter_map(|line| serde_json::from_str(line).ok())
            .collect()
    }

    pub fn signals(&self, arguments: &[&str]) -> Vec<Value> {
        let lines = self.run(&[&["signals"], arguments].concat()).ok();
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

pub async fn conditions(sandbox: &Server, more: Value) {
    let mut all = json!({ "deleteMs": 200, "reservationMs": 1000, "logLagMs": 0, "enforceLimits": false, "quotas": { "standardESv5Family": [8, 8] } });
    all.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    assert_eq!(sandbox.call(Method::PUT, "/sandbox/conditions", &all).await.0, 200);
}

/// The last segments of the ids that exist in a sandbox.
pub async fn names(sandbox: &Server) -> Vec<String> {
    let report = sandbox.get("/sandbox/report").await;
    report["resources"]
        .as_array()
        .unwrap()
        .iter()
        .map(|id| id.as_str().unwrap().rsplit('/').next().unwrap().into())
        .collect()
}

pub async fn until_empty(sandbox: &Server) {
    until("everything to be deleted", async || names(sandbox).await.is_empty().then_some(())).await;
}

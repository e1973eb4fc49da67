//! A real Chromium, driven over WebDriver.

use std::process::Command;

use anyhow::ensure;
use serde_json::{Value, json};

use super::{Folder, Port, Process, eventually, program};

const FLAGS: [&str; 8] = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    // With this, the browser ends when its driver does.
    "--remote-debugging-pipe",
];
const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";

pub struct Browser {
    port: Port,
    session: String,
    _driver: Process,
}

impl Browser {
    pub async fn start(folder: &Folder) -> Self {
        let port = Port::free();
        let mut driver = program("chromedriver");
        driver
            .arg(format!("--port={}", port.number))
            .env("TMPDIR", folder.path());
        let mut flags = Vec::from(FLAGS);
        let is_root = Command::new("id").arg("-u").output().unwrap().stdout == b"0\n";
        flags.extend(is_root.then_some("--no-sandbox"));
        let binary = program("chromium")
            .get_program()
            .to_string_lossy()
            .into_owned();
        let wish = json!({"capabilities": {"alwaysMatch": {
            "goog:chromeOptions": {"binary": binary, "args": flags},
            "goog:loggingPrefs": {"browser": "ALL", "performance": "ALL"},
        }}});
        let mut browser = Self {
            port,
            session: "/session".into(),
            _driver: folder.spawn("chromedriver", &mut driver),
        };
        let session = eventually("Chromium starts", async || browser.send("", &wish).await).await;
        browser.session += &format!("/{}", session["sessionId"].as_str().unwrap());
        browser.open("about:blank").await;
        browser.requests().await;
        browser
    }

    async fn send(&self, path: &str, body: &Value) -> anyhow::Result<Value> {
        let request = http::Request::post(format!("{}{path}", self.session));
        let reply = self
            .port
            .send(request.body(body.to_string().into())?)
            .await?;
        Ok(serde_json::from_str::<Value>(&reply)?["value"].take())
    }

    pub async fn open(&self, url: &str) {
        self.send("/url", &json!({"url": url})).await.unwrap();
    }

    pub async fn evaluate(&self, expression: &str) -> Value {
        let script = json!({"script": format!("return {expression}"), "args": []});
        self.send("/execute/sync", &script).await.unwrap()
    }

    /// Waits until the page shows the text, and gives all that it shows.
    pub async fn until_shown(&self, text: &str) -> String {
        eventually(&format!("the page shows {text:?}"), async || {
            let shown = self.evaluate("document.body.innerText").await;
            let shown = shown.as_str().unwrap_or_default();
            ensure!(shown.contains(text), "{shown}");
            Ok(shown.to_owned())
        })
        .await
    }

    /// The page may replace an element between finding and using it.
    async fn act(&self, selector: &str, action: &str, body: Value) {
        eventually(&format!("{selector} takes a {action}"), async || {
            let found = self
                .send(
                    "/element",
                    &json!({"using": "css selector", "value": selector}),
                )
                .await?;
            self.send(
                &format!("/element/{}/{action}", found[ELEMENT].as_str().unwrap()),
                &body,
            )
            .await
        })
        .await;
    }

    pub async fn click(&self, selector: &str) {
        self.act(selector, "click", json!({})).await;
    }

    /// Types the text into an element, and then presses Enter.
    pub async fn enter(&self, selector: &str, text: &str) {
        self.act(
            selector,
            "value",
            json!({"text": format!("{text}\u{e007}")}),
        )
        .await;
    }

    async fn emulate(&self, command: &str, params: Value) {
        let command = json!({"cmd": format!("Emulation.{command}"), "params": params});
        self.send("/goog/cdp/execute", &command).await.unwrap();
    }

    pub async fn set_width(&self, width: u32) {
        let size = json!({"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": false});
        self.emulate("setDeviceMetricsOverride", size).await;
    }

    pub async fn set_scheme(&self, scheme: &str) {
        let features = json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]});
        self.emulate("setEmulatedMedia", features).await;
    }

    /// Lays the page out as for a sheet of A4.
    pub async fn set_paper(&self) {
        self.set_width(718).await;
        self.emulate("setEmulatedMedia", json!({"media": "print"}))
            .await;
    }

    async fn log(&self, kind: &str) -> Vec<Value> {
        let entries = self.send("/se/log", &json!({"type": kind})).await.unwrap();
        entries.as_array().unwrap().clone()
    }

    /// What the console has been told since the last call.
    pub async fn console(&self) -> Vec<Value> {
        self.log("browser").await
    }

    /// The URLs that pages have asked for since the last call.
    pub async fn requests(&self) -> Vec<String> {
        let url = |entry: Value| {
            let event: Value = serde_json::from_str(entry["message"].as_str()?).ok()?;
            Some(
                event["message"]["params"]["request"]["url"]
                    .as_str()?
                    .to_owned(),
            )
        };
        self.log("performance")
            .await
            .into_iter()
            .filter_map(url)
            .collect()
    }
}

//! One page in headless Chromium, over the DevTools protocol on a pipe.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;
use std::{env, fs, thread};

use serde_json::{Value, json};
use tempfile::TempDir;

const NAMES: [&str; 3] = ["chromium", "chromium-browser", "google-chrome"];
/// Only so that a browser that hangs ends the test.
const PATIENCE: Duration = Duration::from_secs(300);
const FLAGS: [&str; 10] = [
    "--headless",
    "--remote-debugging-pipe",
    // Containers have no room for the sandbox, and the only page is our own.
    "--no-sandbox",
    "--disable-dev-shm-usage",
    "--disable-gpu",
    "--no-first-run",
    // The browser's own services must not reach the network either.
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND",
];
/// What expressions may use. `seen` are the matches that a reader can see.
const HELPERS: &str = "const all = (css) => [...document.querySelectorAll(css)];
    const seen = (css) => all(css).filter((one) => one.checkVisibility({ visibilityProperty: true }));";

#[derive(Clone, Copy, PartialEq)]
pub enum Device {
    Desktop,
    Phone,
    WithoutScripts,
}

pub struct Page {
    process: Child,
    messages: Receiver<Value>,
    session: Option<Value>,
    sent: u64,
    events: Vec<Value>,
    folder: TempDir,
}

fn program() -> String {
    let starts = |name: &&str| Command::new(name).arg("--version").output().is_ok();
    let found = || NAMES.into_iter().find(starts).map(String::from);
    (env::var("CHROMIUM").ok().or_else(found))
        .expect("no Chromium was found; install it, or set CHROMIUM to its path")
}

impl Page {
    pub fn open(html: &str, device: Device) -> Self {
        let mut page = Self::launch();
        let target = page.call("Target.createTarget", json!({"url": "about:blank"}));
        let attach = json!({"targetId": target["targetId"], "flatten": true});
        page.session = Some(page.call("Target.attachToTarget", attach)["sessionId"].take());
        for domain in ["Page", "Runtime", "Network", "Log"] {
            page.call(&format!("{domain}.enable"), json!({}));
        }
        let is_phone = device == Device::Phone;
        let width = if is_phone { 390 } else { 1400 };
        let screen =
            json!({"width": width, "height": 850, "deviceScaleFactor": 1, "mobile": is_phone});
        page.call("Emulation.setDeviceMetricsOverride", screen);
        page.call(
            "Emulation.setTouchEmulationEnabled",
            json!({"enabled": is_phone}),
        );
        let scripts = json!({"value": device == Device::WithoutScripts});
        page.call("Emulation.setScriptExecutionDisabled", scripts);

        fs::write(page.folder.path().join("report.html"), html).unwrap();
        page.events.clear();
        page.call("Page.navigate", json!({"url": page.address()}));
        while !page
            .events
            .iter()
            .any(|event| event["method"] == "Page.loadEventFired")
        {
            let event = page.receive();
            page.events.push(event);
        }
        page
    }

    fn launch() -> Self {
        let folder = tempfile::tempdir().unwrap();
        // Chromium reads commands from descriptor 3 and answers on 4.
        let mut process = Command::new("sh")
            .args([
                "-c",
                r#"exec "$0" "$@" 3<&0 4>&1 </dev/null >&2"#,
                &program(),
            ])
            .args(FLAGS)
            .arg(format!(
                "--user-data-dir={}/profile",
                folder.path().display()
            ))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(fs::File::create(folder.path().join("log")).unwrap())
            .spawn()
            .unwrap();
        let (sender, messages) = mpsc::channel();
        let output = BufReader::new(process.stdout.take().unwrap());
        thread::spawn(move || {
            let mut messages = output.split(0).map_while(Result::ok);
            messages.try_for_each(|message| sender.send(serde_json::from_slice(&message).unwrap()))
        });
        Self {
            process,
            messages,
            session: None,
            sent: 0,
            events: Vec::new(),
            folder,
        }
    }

    fn address(&self) -> String {
        format!("file://{}/report.html", self.folder.path().display())
    }

    fn receive(&self) -> Value {
        self.messages.recv_timeout(PATIENCE).unwrap_or_else(|why| {
            let log = fs::read_to_string(self.folder.path().join("log")).unwrap();
            panic!("Chromium does not answer ({why}):\n{log}")
        })
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        self.sent += 1;
        let mut command = json!({"id": self.sent, "method": method, "params": params});
        if let Some(session) = &self.session {
            command["sessionId"] = session.clone();
        }
        // If the browser has ended, `receive` says why.
        let _ = (self.process.stdin.as_ref().unwrap()).write_all(format!("{command}\0").as_bytes());
        loop {
            let mut message = self.receive();
            if message["id"] == self.sent {
                assert!(message["error"].is_null(), "{method}: {message}");
                return message["result"].take();
            }
            self.events.push(message);
        }
    }

    /// The value of the last statement.
    #[track_caller]
    pub fn eval(&mut self, script: &str) -> Value {
        let expression = format!("{{ {HELPERS} {script} }}");
        let params = json!({"expression": expression, "returnByValue": true, "awaitPromise": true});
        let mut result = self.call("Runtime.evaluate", params);
        assert!(result["exceptionDetails"].is_null(), "{script}: {result}");
        result["result"]["value"].take()
    }

    /// The text of each visible match.
    pub fn texts(&mut self, css: &str) -> Vec<String> {
        let texts = self.eval(&format!(
            "seen({}).map((one) => one.textContent)",
            json!(css)
        ));
        serde_json::from_value(texts).unwrap()
    }

    /// The middle of the element that `expression` gives, once that is scrolled into view.
    fn middle(&mut self, expression: &str) -> Value {
        self.eval(&format!(
            "const target = {expression};
             target.scrollIntoView({{ block: 'center', inline: 'center' }});
             new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(() => {{
               const box = target.getBoundingClientRect();
               done({{ x: box.x + box.width / 2, y: box.y + box.height / 2 }});
             }})))"
        ))
    }

    fn mouse(&mut self, expression: &str, button: &str, kinds: &[&str]) {
        let mut event = self.middle(expression);
        (event["button"], event["clickCount"]) = (json!(button), json!(1));
        for kind in kinds {
            event["type"] = json!(kind);
            self.call("Input.dispatchMouseEvent", event.clone());
        }
    }

    pub fn hover(&mut self, expression: &str) {
        self.mouse(expression, "none", &["mouseMoved"]);
    }

    pub fn click(&mut self, expression: &str) {
        self.mouse(expression, "left", &["mousePressed", "mouseReleased"]);
    }

    pub fn tap(&mut self, expression: &str) {
        let point = self.middle(expression);
        for (kind, points) in [("touchStart", json!([point])), ("touchEnd", json!([]))] {
            self.call(
                "Input.dispatchTouchEvent",
                json!({"type": kind, "touchPoints": points}),
            );
        }
    }

    pub fn press(&mut self, key: &str) {
        for kind in ["keyDown", "keyUp"] {
            self.call("Input.dispatchKeyEvent", json!({"type": kind, "key": key}));
        }
    }

    /// Types over what a field holds.
    pub fn enter(&mut self, field: &str, text: &str) {
        self.eval(&format!(
            "const [field] = seen('[name={field}]'); field.focus(); field.select()"
        ));
        self.call("Input.insertText", json!({"text": text}));
        self.eval("document.activeElement.blur()");
    }

    /// Picks an option by its text. A menu that drops down is outside the page, and takes no events.
    pub fn choose(&mut self, menu: &str, option: &str) {
        self.eval(&format!(
            "const [menu] = seen('[name={menu}]');
             [...menu.options].find((one) => one.text === {} && !one.disabled).selected = true;
             menu.dispatchEvent(new Event('input', {{ bubbles: true }}))",
            json!(option)
        ));
    }

    /// Clicks a dataset's switch.
    pub fn switch(&mut self, dataset: &str) {
        let name = json!(dataset);
        self.click(&format!(
            "seen('.datasets label').find((one) => one.textContent === {name})"
        ));
    }

    /// Script errors, dialogs, the browser's complaints, and requests for anything but the page.
    pub fn faults(&mut self) -> Vec<String> {
        self.eval("0");
        let is_fault = |event: &&Value| match event["method"].as_str().unwrap_or_default() {
            "Runtime.exceptionThrown" | "Log.entryAdded" | "Page.javascriptDialogOpening" => true,
            "Network.requestWillBeSent" => {
                let url = event["params"]["request"]["url"].as_str().unwrap();
                !url.starts_with("data:") && url != self.address()
            }
            _ => false,
        };
        self.events
            .iter()
            .filter(is_fault)
            .map(Value::to_string)
            .collect()
    }

    #[track_caller]
    pub fn assert_no_fault(mut self) {
        assert_eq!(self.faults(), [""; 0]);
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        // Closing the pipe, as `wait` does, makes Chromium quit with all its processes.
        if thread::panicking() {
            let _ = self.process.kill();
        }
        let _ = self.process.wait();
    }
}

#[test]
fn a_script_error_and_a_request_are_faults() {
    let html = r#"<!doctype html><img src="missing.png"><script>undefinedName</script>"#;
    let faults = Page::open(html, Device::Desktop).faults().concat();
    assert!(
        faults.contains("ReferenceError") && faults.contains("requestWillBeSent"),
        "{faults}"
    );
}

//! Headless Chromium from `PATH`, driven through the DevTools protocol on a pipe.

use std::cell::{Cell, RefCell};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::MetadataExt;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};

use karafka_tests::{DEADLINE, Sandbox, eventually};
use serde_json::{Value, json};

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run \
    --disable-background-networking --disable-component-update --disable-sync \
    --disable-dev-shm-usage --remote-debugging-pipe --user-data-dir=profile";

/// One tab. Dropping it ends the browser.
pub struct Browser {
    process: RefCell<Child>,
    messages: Receiver<Value>,
    last_id: Cell<u64>,
    session: Option<Value>,
    /// Uncaught exceptions, breaches of the content security policy, and alerts.
    faults: RefCell<Vec<String>>,
    _sandbox: Sandbox,
}

impl Browser {
    pub fn start() -> Self {
        let sandbox = Sandbox::new().unwrap();
        // Chromium does not start as root with its own sandbox.
        let is_root = sandbox.folder().metadata().unwrap().uid() == 0;
        let mut command = Command::new("sh");
        // The protocol is on the descriptors 3 and 4.
        command.args(["-c", r#"exec chromium "$@" 3<&0 4>&1 >log 2>&1"#, "sh"]);
        command.args(FLAGS.split(' ')).args(is_root.then_some("--no-sandbox"));
        command.env("TMPDIR", sandbox.folder()).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = sandbox.spawn(&mut command).unwrap();
        let (output, (sender, messages)) = (process.stdout.take().unwrap(), mpsc::channel());
        std::thread::spawn(move || {
            let lines = BufReader::new(output).split(0).map_while(Result::ok);
            lines
                .map_while(|it| serde_json::from_slice(&it).ok())
                .try_for_each(|it| sender.send(it))
        });
        let (process, (last_id, session, faults)) = (process.into(), Default::default());
        let mut browser = Self { process, messages, last_id, session, faults, _sandbox: sandbox };
        let tab = browser.call("Target.createTarget", json!({ "url": "about:blank" }));
        let tab = json!({ "targetId": tab["targetId"], "flatten": true });
        browser.session = Some(browser.call("Target.attachToTarget", tab)["sessionId"].take());
        for domain in ["Runtime", "Log", "Page"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser.resize(1300, 900);
        browser
    }

    /// The result is null if the call fails, as it does while a page is replaced.
    fn call(&self, method: &str, params: Value) -> Value {
        let id = self.last_id.replace(self.last_id.get() + 1);
        let mut request = json!({ "id": id, "method": method, "params": params });
        if let Some(session) = &self.session {
            request["sessionId"] = session.clone();
        }
        let _ = write!(self.process.borrow_mut().stdin.as_mut().unwrap(), "{request}\0");
        loop {
            let mut message = (self.messages.recv_timeout(DEADLINE))
                .expect("Chromium should answer; is `chromium` installed, and on PATH?");
            let is_fault = match message["method"].as_str() {
                Some("Runtime.exceptionThrown" | "Page.javascriptDialogOpening") => true,
                Some("Log.entryAdded") => message["params"]["entry"]["source"] == "security",
                _ => false,
            };
            self.faults.borrow_mut().extend(is_fault.then(|| message.to_string()));
            if message["id"] == id {
                return message["result"].take();
            }
        }
    }

    pub fn resize(&self, width: u32, height: u32) {
        let size =
            json!({ "width": width, "height": height, "deviceScaleFactor": 1, "mobile": false });
        self.call("Emulation.setDeviceMetricsOverride", size);
    }

    pub fn open(&self, url: &str) {
        self.call("Page.navigate", json!({ "url": url }));
    }

    /// The value of a JavaScript expression, which may be a promise.
    #[track_caller]
    pub fn evaluate(&self, expression: &str) -> Value {
        let params =
            json!({ "expression": expression, "returnByValue": true, "awaitPromise": true });
        let value = self.call("Runtime.evaluate", params)["result"]["value"].take();
        assert_eq!(*self.faults.borrow(), [""; 0]);
        value
    }

    /// What can be seen of all that `selector` matches.
    #[track_caller]
    pub fn text(&self, selector: &str) -> String {
        let all = format!("[...document.querySelectorAll({})]", json!(selector));
        let text =
            self.evaluate(&format!("{all}.map((it) => it.innerText ?? it.textContent).join()"));
        text.as_str().unwrap_or_default().into()
    }

    #[track_caller]
    pub fn wait_for(&self, selector: &str, text: &str) {
        eventually(&format!("{text:?} in `{selector}`"), || {
            self.text(selector).contains(text).then_some(()).ok_or_else(|| self.text("body"))
        });
    }

    #[track_caller]
    pub fn wait_for_no(&self, selector: &str, text: &str) {
        eventually(&format!("no {text:?} in `{selector}`"), || {
            (!self.text(selector).contains(text)).then_some(()).ok_or_else(|| self.text("body"))
        });
    }

    /// Waits for an enabled element that matches `selector` and has `text`, gives it the focus, and
    /// presses a key on it. So all that the tests do can be done without a mouse.
    #[track_caller]
    pub fn activate(&self, selector: &str, text: &str) {
        let kind = self.focus(selector, text);
        let (key, code, typed) =
            if kind == "checkbox" { (" ", 32, " ") } else { ("Enter", 13, "\r") };
        for event in ["keyDown", "keyUp"] {
            let event =
                json!({ "type": event, "key": key, "windowsVirtualKeyCode": code, "text": typed });
            self.call("Input.dispatchKeyEvent", event);
        }
    }

    /// Replaces what is in an input.
    #[track_caller]
    pub fn fill(&self, selector: &str, text: &str) {
        self.focus(selector, "");
        self.evaluate("document.activeElement.select()");
        self.call("Input.insertText", json!({ "text": text }));
    }

    /// Returns the element's `type`.
    #[track_caller]
    fn focus(&self, selector: &str, text: &str) -> Value {
        let script = format!(
            "[...document.querySelectorAll({})].filter((it) => it.textContent.includes({})) \
             .filter((it) => (it.focus(), document.activeElement === it)) \
             .slice(0, 1).map((it) => (it.focus(), it.type ?? ''))[0]",
            json!(selector),
            json!(text)
        );
        eventually(&format!("`{selector}` with {text:?} to take the focus"), || {
            Some(self.evaluate(&script)).filter(Value::is_string).ok_or_else(|| self.text("body"))
        })
    }
}

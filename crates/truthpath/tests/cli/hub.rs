//! What is asked of the hub, and when, against a stand-in on the loopback interface.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::{fs, thread};

use crate::support::*;

/// Serves the desk's folder `NAME` as `lab/NAME`. The weights of `lab/gated` are refused, and those
/// of `lab/vast` are said to be a petabyte.
struct Hub {
    address: String,
    requests: Arc<Mutex<Vec<String>>>,
    /// The digit that the commit of `main` repeats.
    main: Arc<Mutex<&'static str>>,
}

impl Hub {
    fn serve(desk: &Desk) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = format!("http://{}", listener.local_addr().unwrap());
        let hub = Self {
            address,
            requests: Arc::default(),
            main: Arc::new(Mutex::new("a")),
        };
        let (root, requests, main) = (desk.path(""), hub.requests.clone(), hub.main.clone());
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let request = lines
                    .take_while(|line| !line.is_empty())
                    .collect::<Vec<_>>()
                    .remove(0);
                let path = request
                    .split(' ')
                    .nth(1)
                    .unwrap()
                    .trim_start_matches("/datasets");
                let [_, _, name, _, revision, file] = path.splitn(6, '/').collect::<Vec<_>>()[..]
                else {
                    continue;
                };
                let commit = if revision == "main" {
                    main.lock().unwrap().repeat(40)
                } else {
                    revision.into()
                };
                let (status, body) = match fs::read(root.join(name).join(file)) {
                    Ok(_) if name == "gated" && file == "model.safetensors" => (403, Vec::new()),
                    Ok(body) => (200, body),
                    Err(_) => (404, Vec::new()),
                };
                let size = if name == "vast" && file == "model.safetensors" {
                    1 << 50
                } else {
                    body.len()
                };
                let etag = sha256(&body);
                requests.lock().unwrap().push(request.clone());
                let head = format!(
                    "HTTP/1.1 {status} X\r\nx-repo-commit: {commit}\r\netag: \"{etag}\"\r\ncontent-length: {size}\r\nconnection: close\r\n\r\n"
                );
                let body = if request.starts_with("GET") {
                    &body[..]
                } else {
                    &[]
                };
                let _ = stream.write_all(&[head.as_bytes(), body].concat());
            }
        });
        hub
    }

    #[track_caller]
    fn run(&self, desk: &Desk, code: i32, line: &str) -> Said {
        let mut command = desk.command(line);
        ended(
            code,
            command
                .env_remove("HF_HUB_OFFLINE")
                .env("HF_ENDPOINT", &self.address)
                .output()
                .unwrap(),
        )
    }

    fn sent_weights(&self) -> bool {
        let requests = self.requests.lock().unwrap();
        requests
            .iter()
            .any(|request| request.starts_with("GET") && request.contains("/model.safetensors "))
    }
}

#[test]
fn a_study_that_cannot_finish_is_refused_before_any_weights_download() {
    let desk = Desk::new();
    for name in ["gated", "vast", "wide"] {
        desk.add_model("llama", name);
    }
    desk.edit_json("wide/config.json", |config| {
        config["hidden_size"] = 32768.into();
        config["intermediate_size"] = 131_072.into();
        config["num_hidden_layers"] = 500.into();
    });
    let hub = Hub::serve(&desk);
    for (model, message) in [
        ("gated", "accept the licence"),
        ("vast", "point HF_HOME at a larger disk"),
        ("wide", " GB"),
    ] {
        for flag in ["", "--dry-run"] {
            let line =
                format!("run --model lab/llama lab/{model} --data quiz.jsonl --out run {flag}");
            assert_has(&hub.run(&desk, 1, &line).err, message);
        }
    }
    let study = "run --model lab/llama --data quiz.jsonl --limit 4 --out run";
    assert_has(
        &hub.run(&desk, 0, &format!("{study} --dry-run")).out,
        "Download: 294 kB",
    );
    assert!(!hub.sent_weights() && desk.files("run").is_empty());
    hub.run(&desk, 0, study);
    assert!(hub.sent_weights());
}

#[test]
fn a_run_stays_with_the_revision_that_it_began_with() {
    let desk = Desk::new();
    let hub = Hub::serve(&desk);
    let study = "run --model lab/llama --data quiz.jsonl --chunk-size 8 --out run";
    hub.run(&desk, 0, &format!("{study} --shard 0/2"));
    *hub.main.lock().unwrap() = "b";
    assert_has(&hub.run(&desk, 0, study).err, "staying with revision aaaa");
    assert_eq!(
        desk.json("run/manifest.json")["models"][0]["revision"],
        "a".repeat(40)
    );
    desk.assert_usual_tables("run");
}

#[test]
fn a_question_file_can_come_from_the_hub() {
    let desk = Desk::new();
    desk.write("set/dev/q.csv", "question,answer\nWho built it?,Ann\n");
    let hub = Hub::serve(&desk);
    assert_has(
        &hub.run(&desk, 0, "data hf://datasets/lab/set/dev/q.csv")
            .out,
        r#""answers":["Ann"]"#,
    );
    assert_has(&hub.run(&desk, 2, "data hf://lab/set").err, "OWNER/NAME");
}

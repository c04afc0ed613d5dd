//! `truthpath serve`, over loopback.

use std::io::{Read, Seek, SeekFrom, Write};

use serde_json::{Value, json};

use crate::labelled::{self, lines};
use crate::marked;
use crate::service::{Response, Service};
use crate::support::{Desk, assert_has};

const SCORE: &str = "/v1/score";
const CHAT: &str = "/v1/chat/completions";

pub fn one_score() -> Desk {
    let desk = labelled::desk();
    desk.ok(&format!("{} --prompt chat --out d", labelled::TRAIN));
    desk
}

fn chat(more: Value) -> Value {
    let mut body = json!({"model": "llama", "messages": [{"role": "user", "content": "Which secret?"}], "max_tokens": 12});
    body.as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    body
}

/// The joined text of a stream, and its chunks.
fn streamed(service: &Service, mut body: Value) -> (String, Vec<Value>) {
    body["stream"] = true.into();
    events(&service.post(CHAT, &body))
}

fn events(response: &Response) -> (String, Vec<Value>) {
    assert_has(&response.head, "text/event-stream");
    let events = response.body.strip_suffix("data: [DONE]\n\n").unwrap();
    let chunks = lines(events.replace("\n\ndata: ", "\n")[6..].trim_end());
    let texts = chunks
        .iter()
        .filter_map(|chunk| chunk["choices"][0]["delta"]["content"].as_str());
    (texts.collect(), chunks)
}

#[test]
fn callers_at_once_get_the_lines_of_detect_among_bad_bodies() {
    for desk in [one_score(), marked::trained().0] {
        let expected = lines(&desk.ok("detect --detector d --input d/held_out.jsonl").out);
        let rows = lines(&desk.read("d/held_out.jsonl"));
        let mut service = Service::start(&desk, "");
        let mut too_long = rows[0].clone();
        too_long["reply"] = "why ".repeat(3000).into();
        // The bodies arrive together, once every request has its place.
        let bodies = Vec::from_iter(
            rows.iter()
                .chain([&too_long, &json!({})])
                .map(Value::to_string),
        );
        let open = |body: &String| service.open(&format!("POST {SCORE}"), body.len(), "");
        let mut streams = Vec::from_iter(bodies.iter().map(open));
        service.await_in_flight(bodies.len() as f64);
        for (stream, body) in streams.iter_mut().zip(&bodies) {
            stream.write_all(body.as_bytes()).unwrap();
        }
        let mut responses = streams.into_iter().map(Response::read);
        for line in &expected {
            assert_eq!(responses.next().unwrap().json(200), *line);
        }
        for (response, cause) in responses.zip(["2048 tokens", "no fields"]) {
            assert_has(
                response.json(400)["error"]["message"].as_str().unwrap(),
                cause,
            );
        }
        assert_eq!(service.metric("replies_scored_total"), rows.len() as f64);
        assert!(service.metric("batch_size_count") < service.metric("batch_size_sum"));
        assert_eq!(
            service.metric(r#"requests_total{route="/v1/score",status="400"}"#),
            2.0
        );
        let log = service.terminate();
        assert!(service.ends_well() && log.lines().count() == 1, "{log}");
    }
}

#[test]
fn a_chat_completion_is_the_same_whole_and_streamed_and_is_scored_as_detect_would() {
    for desk in [one_score(), marked::trained().0] {
        let service = Service::start(&desk, "");
        let whole = service.post(CHAT, &chat(json!({}))).json(200);
        let content = whole["choices"][0]["message"]["content"].as_str().unwrap();
        assert_eq!(whole["choices"][0]["finish_reason"], "length");
        assert_eq!(whole["usage"]["completion_tokens"], 12);
        desk.write_lines(
            "row.jsonl",
            &["", "Page 1."].map(|context| json!({"question": "Which secret?", "context": context, "reply": content})),
        );
        let line = lines(&desk.ok("detect --detector d --input row.jsonl").out).remove(0);
        for field in ["reply", "p_correct", "flagged", "spans"] {
            assert_eq!(whole["truthpath"][field], line[field]);
        }

        let (text, chunks) = streamed(
            &service,
            chat(json!({"stream_options": {"include_usage": true}})),
        );
        let [.., last, usage] = &chunks[..] else {
            panic!()
        };
        assert!(text == content && chunks.len() > 5, "{chunks:?}");
        assert_eq!(
            (&last["truthpath"], &usage["usage"]["total_tokens"]),
            (&whole["truthpath"], &whole["usage"]["total_tokens"])
        );
        assert_eq!(whole["usage"]["truthpath"]["p_correct"], line["p_correct"]);

        let content_of = |more: Value| {
            let response = service.post(CHAT, &chat(more.clone())).json(200);
            let content = response["choices"][0]["message"]["content"]
                .as_str()
                .unwrap();
            assert_eq!(streamed(&service, chat(more)).0, content);
            content.to_owned()
        };
        let stop = String::from_iter(content.chars().skip(4).take(5));
        let before_stop = content.split_once(&stop).unwrap().0.trim_end();
        assert_eq!(content_of(json!({"stop": stop})), before_stop);
        let [first, second] =
            [1, 2].map(|seed| content_of(json!({"temperature": 2, "seed": seed})));
        assert!(first != second && first != content);
        let passage = json!({"context": "A passage."});
        match desk.json("d/detector.json").get("context_field") {
            Some(_) => assert_ne!(content_of(passage), content),
            None => assert_eq!(
                service.post(CHAT, &chat(passage)).json(400)["error"]["param"],
                "context"
            ),
        }
    }
}

#[test]
fn what_is_past_a_limit_or_malformed_gets_openais_error() {
    let desk = one_score();
    let service = Service::start(&desk, "--max-body-bytes 20000 --max-new-tokens 20");
    let user = |content: Value| json!({"messages": [{"role": "user", "content": content}]});
    let finished =
        json!([{"role": "user", "content": "Who?"}, {"role": "assistant", "content": "Ann"}]);
    for (more, param, cause) in [
        (json!({"max_tokens": 0}), json!("max_tokens"), "1 or more"),
        (
            json!({"max_completion_tokens": -1}),
            json!("max_completion_tokens"),
            "-1",
        ),
        (json!({"n": 2}), json!("n"), "supports only 1"),
        (
            json!({"tools": [{"type": "function"}]}),
            json!("tools"),
            "leave the field out",
        ),
        (json!({"temperature": 3}), json!("temperature"), "0 to 2"),
        (json!({"stop": [""]}), json!("stop"), "empty"),
        (json!({"messages": []}), json!("messages"), "give a list"),
        (json!({"messages": finished}), json!("messages"), SCORE),
        (
            user(json!([{"type": "image_url"}])),
            json!("messages"),
            "not text",
        ),
        (user(json!("why ".repeat(3000))), Value::Null, "2048"),
    ] {
        for stream in [false, true] {
            let mut body = chat(more.clone());
            body["stream"] = stream.into();
            let error = service.post(CHAT, &body).json(400)["error"].take();
            assert_eq!(
                (&error["type"], &error["param"]),
                (&json!("invalid_request_error"), &param)
            );
            assert_has(error["message"].as_str().unwrap(), cause);
        }
    }
    let large = vec![b' '; 3 << 20];
    for (route, body, status, cause) in [
        ("POST /v1/score", &large[..], 413, "--max-body-bytes"),
        ("POST /v1/score", b"Who wrote Dune?", 400, "JSON object"),
        (
            "POST /v1/score",
            b"{\"question\": \"caf\xe9\"}",
            400,
            "UTF-8",
        ),
        ("GET /v1/score", b"", 405, "POST"),
        ("GET /v2", b"", 404, CHAT),
    ] {
        let error = service.send(route, "", body).json(status);
        assert_has(error["error"]["message"].as_str().unwrap(), cause);
    }
    let saved = "\u{feff}{\r\n  \"question\": \"Who?\",\r\n  \"reply\": \"Ann\"\r\n}\r\n";
    assert_eq!(
        service
            .send("POST /v1/score", "", saved.as_bytes())
            .json(200)["reply"],
        "Ann"
    );
    service
        .post(
            CHAT,
            &chat(json!({"n": 1, "presence_penalty": 0.0, "tools": null})),
        )
        .json(200);
}

#[test]
fn a_full_queue_refuses_a_caller_that_leaves_makes_room_and_sigterm_finishes_the_rest() {
    let desk = one_score();
    let mut service = Service::start(&desk, "--max-requests 2 --max-new-tokens 1900");
    let row = json!({"question": "Who?", "reply": "Ann"});
    let begin = || service.open("POST /v1/score", row.to_string().len(), "");
    let (mut stays, leaves) = (begin(), begin());
    service.await_in_flight(2.0);
    let refused = service.post(SCORE, &row);
    assert_eq!(refused.json(429)["error"]["type"], "rate_limit_error");
    assert_has(&refused.head, "retry-after");
    service.send("GET /health", "", b"").json(200);

    drop(leaves);
    service.await_in_flight(1.0);
    let long = chat(json!({"stream": true, "max_tokens": 1900})).to_string();
    let mut leaves = service.open(&format!("POST {CHAT}"), long.len(), "");
    leaves.write_all(long.as_bytes()).unwrap();
    leaves.read_exact(&mut [0; 12]).unwrap();
    drop(leaves);
    service.await_in_flight(1.0);
    let expected = service.post(SCORE, &row).json(200);

    service.terminate();
    stays.write_all(row.to_string().as_bytes()).unwrap();
    assert_eq!(Response::read(stays).json(200), expected);
    assert!(service.ends_well());
}

#[test]
fn a_key_guards_all_but_the_health_check_and_an_open_host_needs_one() {
    let desk = one_score();
    let mut service = Service::start(&desk, "--api-key sesame");
    for header in [
        "",
        "Authorization: Bearer sesam\r\n",
        "Authorization: sesame\r\n",
    ] {
        for route in ["GET /v1/models", "GET /metrics", "POST /v1/score"] {
            assert_eq!(
                service.send(route, header, b"{}").json(401)["error"]["code"],
                "invalid_api_key"
            );
        }
    }
    service.send("GET /health", "", b"").json(200);
    let key = "Authorization: Bearer sesame\r\n";
    assert_eq!(
        service.send("GET /v1/models", key, b"").json(200)["data"][0]["id"],
        "llama"
    );

    // The first is refused before any socket is made.
    assert_has(
        &desk.fails(2, "serve --detector missing --host 0.0.0.0"),
        "--no-api-key",
    );
    assert_has(
        &desk.fails(2, "serve --detector missing --api-key="),
        "one or more",
    );
    let port = service.address.rsplit_once(':').unwrap().1;
    assert_has(
        &desk.fails(1, &format!("serve --detector d --port {port}")),
        "another --port",
    );

    let _never_finished = service.open("POST /v1/score", 9, key);
    service.terminate();
    service.signal("INT");
    assert!(service.ends_well());
}

fn code(response: Response, status: u16) -> Value {
    response.json(status)["error"]["code"].take()
}

#[test]
fn a_foreign_model_is_not_found_and_limits_end_a_reply_or_name_the_context() {
    let desk = one_score();
    let service = Service::start(&desk, "--max-new-tokens 20");
    assert_eq!(
        code(service.post(CHAT, &chat(json!({"model": "gpt-4o"}))), 404),
        "model_not_found"
    );

    let clamped = service
        .post(CHAT, &chat(json!({"max_tokens": 4096})))
        .json(200);
    assert_eq!(clamped["usage"]["completion_tokens"], 20);
    assert_eq!(clamped["choices"][0]["finish_reason"], "length");
    let long = "why ".repeat(3000);
    let asked = chat(json!({"messages": [{"role": "user", "content": long}]}));
    assert_eq!(
        code(service.post(CHAT, &asked), 400),
        "context_length_exceeded"
    );
    let batches = service.metric("batch_size_count");
    for row in [
        json!({"question": long, "reply": "No"}),
        json!({"question": "Why?", "reply": long}),
    ] {
        assert_eq!(
            code(service.post(SCORE, &row), 400),
            "context_length_exceeded"
        );
    }
    assert_eq!(
        service.metric("batch_size_count"),
        batches,
        "refused rows reached the model"
    );
}

#[test]
fn a_template_that_refuses_a_conversation_shows_no_path() {
    let desk = labelled::desk();
    desk.edit_json("llama/tokenizer_config.json", |config| {
        let template = "{% if messages | length > 2 %}{{ raise_exception('one turn only') }}{% endif %}{{ messages[-1].content }}:";
        config["chat_template"] = template.into();
    });
    desk.ok(&format!("{} --prompt chat --out d", labelled::TRAIN));
    let turns = ["user", "assistant", "user"].map(|role| json!({"role": role, "content": "Hi"}));
    let refusal = Service::start(&desk, "")
        .post(CHAT, &chat(json!({"messages": turns})))
        .json(400);
    let message = refusal["error"]["message"].as_str().unwrap();
    assert!(
        message.contains("one turn only") && !message.contains("llama/"),
        "{message}"
    );
}

#[test]
fn a_reply_is_written_only_where_no_field_could_be_one() {
    let desk = one_score();
    let service = Service::start(&desk, "");
    for (row, field) in [
        (json!({"question": "Who?", "answer": "Ann"}), "answer"),
        (json!({"question": "Who?", "repyl": "Ann"}), "repyl"),
        (
            json!({"question": "Who?", "reply": "Ann", "context": "It was Ann."}),
            "context",
        ),
    ] {
        assert_eq!(service.post(SCORE, &row).json(400)["error"]["param"], field);
    }
    let written = service.post(SCORE, &json!({"question": "Who?"})).json(200);
    let row = json!({"question": "Who?", "reply": null, "user": 7});
    assert_eq!(service.post(SCORE, &row).json(200), written);
    service
        .post(
            SCORE,
            &json!({"question": "Who?", "reply": "Ann", "user": 7}),
        )
        .json(200);
}

#[test]
fn without_a_key_a_web_page_is_refused() {
    let desk = one_score();
    let [keyless, open] = ["", "--no-api-key"].map(|flags| Service::start(&desk, flags));
    for (headers, statuses) in [
        (
            "Host: localhost:8000\r\nOrigin: http://127.0.0.1:3000\r\n",
            [200, 200],
        ),
        ("Host: [::1]:8000\r\n", [200, 200]),
        (
            "Host: localhost\r\nOrigin: https://example.org\r\n",
            [403, 403],
        ),
        ("Origin: null\r\n", [403, 403]),
        ("Host: localhost.example.org\r\n", [403, 200]),
        (
            "Host: example.org\r\nOrigin: http://example.org\r\n",
            [403, 200],
        ),
    ] {
        let row = br#"{"question": "Who?", "reply": "Ann"}"#;
        let found =
            [&keyless, &open].map(|service| service.send("POST /v1/score", headers, row).status);
        assert_eq!(found, statuses, "{headers}");
    }
}

#[test]
fn touched_weights_are_loaded_again_and_changed_ones_stop_the_service() {
    let desk = one_score();
    let (mut service, row) = (
        Service::start(&desk, ""),
        json!({"question": "Who?", "reply": "Ann"}),
    );
    let (expected, path) = (
        service.post(SCORE, &row).json(200),
        desk.path("llama/model.safetensors"),
    );
    let mut file = std::fs::File::options().write(true).open(path).unwrap();
    file.set_modified(std::time::UNIX_EPOCH).unwrap();
    assert_eq!(service.post(SCORE, &row).json(200), expected);

    file.seek(SeekFrom::End(-4)).unwrap();
    file.write_all(&0.25f32.to_le_bytes()).unwrap();
    service.post(SCORE, &row).json(500);
    assert!(!service.ends_well());
}

#[test]
fn requests_join_and_leave_while_a_long_reply_is_written() {
    let desk = one_score();
    let service = Service::start(&desk, "--max-new-tokens 1900");
    let short = || service.post(CHAT, &chat(json!({}))).json(200)["choices"].take();
    let (alone, long) = (short(), chat(json!({"max_tokens": 1900})));
    let expected = service.post(CHAT, &long).json(200)["choices"][0]["message"]["content"].take();
    assert_eq!(service.metric("generated_tokens_total"), 1912.0);

    let body = chat(json!({"max_tokens": 1900, "stream": true})).to_string();
    let mut stream = service.open(&format!("POST {CHAT}"), body.len(), "");
    stream.write_all(body.as_bytes()).unwrap();
    stream.peek(&mut [0]).unwrap();
    service
        .post(SCORE, &json!({"question": "Who?", "reply": "Ann"}))
        .json(200);
    assert_eq!(short(), alone);
    assert_eq!(
        service.metric("generated_tokens_total"),
        1924.0,
        "the long reply came first"
    );
    assert_eq!(events(&Response::read(stream)).0, expected);
}

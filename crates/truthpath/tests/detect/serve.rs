//! `truthpath serve`, over loopback.

use std::io::{Read, Write};

use serde_json::{Value, json};

use crate::labelled::{self, lines};
use crate::marked;
use crate::service::{Response, Service};
use crate::support::{Desk, assert_has};

const SCORE: &str = "/v1/score";
const CHAT: &str = "/v1/chat/completions";

fn one_score() -> Desk {
    let desk = labelled::desk();
    desk.ok(&format!("{} --prompt chat --out d", labelled::TRAIN));
    desk
}

fn chat(more: Value) -> Value {
    let mut body = json!({"model": "any", "messages": [{"role": "user", "content": "Which secret?"}], "max_tokens": 12});
    body.as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    body
}

/// The joined text of a stream, and its chunks.
fn streamed(service: &Service, mut body: Value) -> (String, Vec<Value>) {
    body["stream"] = true.into();
    let response = service.post(CHAT, &body);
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
            &[json!({"question": "Which secret?", "context": "", "reply": content})],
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
            (&last["truthpath"], &usage["usage"]),
            (&whole["truthpath"], &whole["usage"])
        );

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
        (json!({"max_tokens": 21}), json!("max_tokens"), "1 to 20"),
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

    let past_the_context = chat(
        json!({"max_tokens": 1900, "messages": [{"role": "user", "content": "why ".repeat(200)}]}),
    );
    assert_has(
        &service.post(CHAT, &past_the_context).json(400).to_string(),
        "has room for",
    );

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

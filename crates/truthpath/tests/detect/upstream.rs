//! `serve --upstream`, against a server of the test's own.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::thread::{self, JoinHandle};

use serde_json::{Value, json};

use crate::marked::trained;
use crate::service::Service;
use crate::support::assert_has;

const CHAT: &str = "POST /v1/chat/completions";

/// Gives these responses in turn, and then each request's head and body.
fn upstream(responses: Vec<(&'static str, String)>) -> (String, JoinHandle<Vec<[String; 2]>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let flag = format!("--upstream http://{}/api/", listener.local_addr().unwrap());
    let answer = move |(head, body): (&str, String)| {
        let (mut stream, mut asked) = (BufReader::new(listener.accept().unwrap().0), String::new());
        while !asked.ends_with("\r\n\r\n") {
            stream.read_line(&mut asked).unwrap();
        }
        let length = asked
            .lines()
            .find_map(|line| line.strip_prefix("content-length: "));
        let mut sent = vec![0; length.map_or(0, |it| it.parse().unwrap())];
        stream.read_exact(&mut sent).unwrap();
        write!(
            stream.get_mut(),
            "HTTP/1.1 {head}\r\nConnection: close\r\n\r\n{body}"
        )
        .unwrap();
        [asked, String::from_utf8(sent).unwrap()]
    };
    (
        flag,
        thread::spawn(|| responses.into_iter().map(answer).collect()),
    )
}

fn response(content: &str) -> Value {
    let choice = json!({"index": 0, "message": {"role": "assistant", "content": content}, "finish_reason": "stop"});
    json!({"id": "up-1", "choices": [choice], "usage": {"total_tokens": 9}, "novel": [1.5, null]})
}

#[test]
fn requests_and_replies_pass_unchanged_and_gain_their_scores() {
    let (desk, reply) = (trained().0, "The river is long. Cats bake 99 cakes.");
    let chunk = |delta: Value, end: Value| json!({"choices": [{"index": 0, "delta": delta, "finish_reason": end}]});
    let opening = format!(
        ": ping\r\n\r\ndata:{:#}\r\n\r\n",
        chunk(json!({"content": &reply[..9]}), Value::Null)
    )
    .replace("\n ", " ")
    .replace("\n}", "}");
    let last = chunk(json!({"content": &reply[9..]}), json!("stop"));
    let refusal = r#"{"error": {"code": "insufficient_quota"}}"#;
    let (flag, upstream) = upstream(vec![
        ("200 OK\r\nX-Request-Id: r7", response(reply).to_string()),
        (
            "200 OK\r\nContent-Type: text/event-stream",
            format!("{opening}data: {last}\r\n\r\ndata: [DONE]\r\n\r\n"),
        ),
        ("429 Too Many Requests\r\nRetry-After: 7", refusal.into()),
        ("200 OK", response(&"why ".repeat(3000)).to_string()),
        ("200 OK", r#"{"data": []}"#.into()),
    ]);
    let service = Service::start(&desk, &flag);
    let asked = r#"{"model":"gpt-4o",  "n": 1, "tools": [{}], "messages": [{"role": "user", "content": "What?"}]}"#;
    let call = || service.send(CHAT, "Authorization: Bearer sk-1\r\n", asked.as_bytes());
    let line = service
        .post(
            "/v1/score",
            &json!({"question": "What?", "context": "", "reply": reply}),
        )
        .json(200);

    let whole = call();
    assert_has(&whole.head, "x-request-id: r7");
    let mut found = whole.json(200);
    let scores = found.as_object_mut().unwrap().remove("truthpath").unwrap();
    let copy = found["usage"]
        .as_object_mut()
        .unwrap()
        .remove("truthpath")
        .unwrap();
    assert_eq!(found, response(reply));
    assert_eq!(
        (&scores["spans"], &copy["p_correct"]),
        (&line["spans"], &line["p_correct"])
    );

    let streamed = call().body;
    let end = streamed
        .strip_prefix(&opening)
        .unwrap()
        .strip_suffix("\r\n\r\ndata: [DONE]\r\n\r\n");
    let mut expected = last;
    expected["truthpath"] = scores;
    assert_eq!(end.unwrap(), format!("data: {expected}"));

    let refused = call();
    assert_eq!((refused.status, &*refused.body), (429, refusal));
    assert_has(&refused.head, "retry-after: 7");
    let unscored = call().json(200);
    assert_eq!(
        unscored["choices"],
        response(&"why ".repeat(3000))["choices"]
    );
    assert_has(
        unscored["truthpath"]["error"].as_str().unwrap(),
        "2048 tokens",
    );
    assert_eq!(unscored["usage"]["truthpath"], unscored["truthpath"]);
    assert_eq!(
        service.send("GET /v1/models", "", b"").body,
        r#"{"data": []}"#
    );

    let requests = upstream.join().unwrap();
    for [head, body] in &requests[..4] {
        assert!(
            head.starts_with("POST /api/chat/completions ")
                && head.contains("Bearer sk-1")
                && body == asked
        );
    }
    assert_eq!(call().json(502)["error"]["code"], "upstream_failed");
}

#[test]
fn the_services_own_key_and_the_passage_stay_here() {
    let (flag, upstream) = upstream(vec![("200 OK", response("Yes.").to_string()); 2]);
    let desk = trained().0;
    let service = Service::start(&desk, &format!("{flag} --api-key sesame"));
    let asked = json!({"messages": [{"role": "user", "content": "Is it?"}], "context": "Page 2."})
        .to_string();
    let call = |headers| service.send(CHAT, headers, asked.as_bytes());
    call("Authorization: Bearer sk-1\r\n").json(401);
    call("Truthpath-Key: sesame\r\nAuthorization: Bearer sesame\r\n").json(200);
    call("Truthpath-Key: sesame\r\nAuthorization: Bearer sk-1\r\n").json(200);
    let requests = upstream.join().unwrap();
    let all = requests.concat().concat();
    assert!(
        !all.contains("sesame") && !all.contains("Page 2") && requests[1][0].contains("sk-1"),
        "{all}"
    );
    assert_has(
        &desk.fails(2, "serve --detector d --upstream api.example.org"),
        "no URL",
    );
}

#[test]
fn a_large_image_passes_and_a_reply_that_was_cut_says_so() {
    let mut cut = response("The river is");
    cut["choices"][0]["finish_reason"] = "length".into();
    let (flag, upstream) = upstream(vec![("200 OK", cut.to_string()); 2]);
    let desk = trained().0;
    let service = Service::start(&desk, &flag);
    let ask = |content: Value| {
        service
            .post(
                "/v1/chat/completions",
                &json!({"messages": [{"role": "user", "content": content}]}),
            )
            .json(200)
    };
    assert_eq!(ask("What?".into())["truthpath"]["truncated"], true);
    let image = json!([{"type": "image_url", "image_url": {"url": "A".repeat(3 << 20)}}]);
    assert_has(
        ask(image)["truthpath"]["error"].as_str().unwrap(),
        "not text",
    );
    assert!(upstream.join().unwrap()[1][1].len() > 3 << 20);
}

//! OpenAI's own Python client against `truthpath serve`. `PYTHON` names an interpreter that has the
//! package `openai`.
#![allow(dead_code, reason = "the other tests use the rest of the helpers")]

#[path = "../detect/marked.rs"]
mod marked;
#[path = "../detect/service.rs"]
mod service;
#[path = "../cli/support.rs"]
mod support;

#[test]
fn the_official_client_works_with_and_without_streaming() {
    let (desk, _) = marked::trained();
    let service = service::Service::start(&desk, "--api-key sesame --max-new-tokens 20");
    let mut client = desk.program(&std::env::var("PYTHON").unwrap_or("python3".into()));
    client.arg(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/openai/client.py"
    ));
    client.args([
        &format!("http://{}/v1", service.address),
        "sesame",
        support::BINARY,
    ]);
    assert_eq!(support::ended(0, client.output().unwrap()).out, "passed\n");
}

#[test]
fn the_official_client_gets_an_upstreams_own_replies_streams_and_tool_calls() {
    let (desk, _) = marked::trained();
    let mut client = desk.program(&std::env::var("PYTHON").unwrap_or("python3".into()));
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/openai/upstream.py");
    client.args([script, support::BINARY]);
    assert_eq!(support::ended(0, client.output().unwrap()).out, "passed\n");
}

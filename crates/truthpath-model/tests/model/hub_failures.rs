use std::fs::{self, File};
use std::iter::repeat_n;
use std::time::{Duration, SystemTime};

use truthpath_model::{Checkpoint, Result, Weights};

use crate::server::{COMMIT, Fault, MODEL, Server, WEIGHTS, etag, files_below, status};
use crate::support::{fixture, refused};

const CONFIG: &str = "config.json";
const IMPATIENT: &[(&str, &str)] = &[
    ("HF_HUB_DOWNLOAD_TIMEOUT", "0.5"),
    ("HF_HUB_ETAG_TIMEOUT", "1"),
];

fn load(server: &Server) -> Result<Weights> {
    Checkpoint::open(MODEL, &server.hub())?.weights()
}

fn assert_whole(server: &Server) {
    let cached = server.cached(&format!("snapshots/{COMMIT}/{WEIGHTS}"));
    assert!(fs::read(cached).unwrap() == fs::read(fixture("llama").join(WEIGHTS)).unwrap());
}

#[test]
fn a_gated_model_says_how_to_get_in() {
    let server = Server::start();
    server.fail("HEAD", CONFIG, [status(401), status(403)]);
    let page = format!("{}/{MODEL}", server.url);
    refused(
        load(&server),
        &[&page, "401", "accept the licence", "set HF_TOKEN"],
    );
    let hub = server.hub_with(&[("HF_TOKEN", "made-up-token")]);
    let message = refused(Checkpoint::open(MODEL, &hub), &["403", "HF_TOKEN is valid"]);
    assert!(!message.contains("made-up"));
    assert_eq!(server.state().requests.len(), 2, "a refusal is not retried");

    // With the config cached, only asking for the weights shows the gate.
    let checkpoint = Checkpoint::open(MODEL, &server.hub()).unwrap();
    server.fail("HEAD", WEIGHTS, [status(401)]);
    refused(checkpoint.pending_download(), &["accept the licence"]);
}

#[test]
fn a_refused_token_is_named_by_where_it_came_from() {
    let server = Server::start();
    server.fail("HEAD", CONFIG, repeat_n(status(401), 3));
    refused(load(&server), &["set HF_TOKEN", "hf auth login"]);
    let file = server.home.path().join("token");
    fs::write(&file, "made-up-token\n").unwrap();
    let file = file.to_str().unwrap();
    let message = refused(load(&server), &[file, "hf auth login"]);
    assert!(!message.contains("HF_TOKEN") && !message.contains("made-up"));
    let hub = server.hub_with(&[("HF_TOKEN", "made-up-too")]);
    let message = refused(Checkpoint::open(MODEL, &hub), &["token in HF_TOKEN"]);
    assert!(!message.contains(file));
}

fn rate_limit(seconds: u64) -> Fault {
    Fault::Status(429, format!("RateLimit: \"resolvers\";r=0;t={seconds}\r\n"))
}

#[test]
fn a_rate_limit_is_waited_out_with_a_notice() {
    let server = Server::start();
    server.fail("HEAD", CONFIG, [rate_limit(1)]);
    let (sender, notices) = std::sync::mpsc::channel();
    let hub = server.hub();
    let hub = hub.with_notices(move |text| sender.send(text.to_owned()).unwrap());
    Checkpoint::open(MODEL, &hub).unwrap();
    let notice = notices.try_recv().unwrap();
    assert!(notice.starts_with("Waiting 2 s") && notice.contains("set HF_TOKEN"));
}

#[test]
fn a_rate_limit_that_is_not_waited_out_suggests_a_token() {
    let server = Server::start();
    server.fail("HEAD", CONFIG, [rate_limit(900), rate_limit(200)]);
    refused(load(&server), &["429", "901 s", "set HF_TOKEN"]);
    let hub = server.hub_with(&[("HF_TOKEN", "made-up-token")]);
    assert!(!refused(hub.check_access(), &["201 s"]).contains("HF_TOKEN"));
}

#[test]
fn a_mirror_need_not_tell_sizes() {
    for sizeless in [&["HEAD"][..], &["HEAD", "GET"]] {
        let server = Server::start();
        server.state().sizeless = sizeless;
        server.fail("GET", WEIGHTS, [Fault::Cut]);
        load(&server).unwrap();
        assert_whole(&server);
        load(&server).unwrap();
        let gets = [CONFIG, WEIGHTS].map(|file| server.requests("GET", &format!("/{file}")).len());
        assert_eq!(gets, [1, 2]);
    }
}

#[test]
fn an_unknown_model_is_not_retried_and_leaves_nothing() {
    let server = Server::start();
    let result = Checkpoint::open("tiny/typo@v2", &server.hub());
    refused(result, &["tiny/typo@v2", "check the name"]);
    let asked =
        ["/config.json", "/adapter_config.json"].map(|file| server.requests("HEAD", file).len());
    assert_eq!((asked, server.state().requests.len()), ([1, 1], 2));
    assert!(files_below(server.home.path()).is_empty());
}

#[test]
fn a_busy_hub_is_asked_again() {
    let server = Server::start();
    let at_once = |code| Fault::Status(code, "Retry-After: 0\r\n".into());
    server.fail("HEAD", CONFIG, [at_once(429), status(503)]);
    server.fail("GET", WEIGHTS, [status(500), at_once(429), at_once(502)]);
    load(&server).unwrap();
    assert_whole(&server);
    assert_eq!(server.requests("GET", WEIGHTS).len(), 4);
}

#[test]
fn a_hub_that_stays_busy_is_given_up() {
    let server = Server::start();
    let busy = |code, seconds| Fault::Status(code, format!("Retry-After: {seconds}\r\n"));
    server.fail("HEAD", CONFIG, repeat_n(busy(503, 0), 99));
    refused(load(&server), &[MODEL, &server.url, "503"]);
    assert_eq!(server.state().requests.len(), 4);
    server.fail("HEAD", CONFIG, [busy(429, 3600)]);
    refused(load(&server), &["429", "3600 s"]);
}

#[test]
fn a_failing_optional_file_is_not_taken_for_absent() {
    let server = Server::start();
    let busy = Fault::Status(500, "Retry-After: 0\r\n".into());
    server.fail("HEAD", "generation_config.json", repeat_n(busy, 4));
    refused(load(&server), &["generation_config.json", "500"]);
    let offline = server.hub_with(&[("HF_HUB_OFFLINE", "1")]);
    refused(Checkpoint::open(MODEL, &offline), &["not in the cache"]);
    assert_eq!(
        Checkpoint::open(MODEL, &server.hub())
            .unwrap()
            .stop_tokens(),
        [441, 444]
    );
}

#[test]
fn a_stall_is_broken_off_and_resumed() {
    let server = Server::start();
    server.fail("HEAD", CONFIG, [Fault::Silence]);
    server.fail("GET", WEIGHTS, [Fault::Silence, Fault::Stall]);
    let checkpoint = Checkpoint::open(MODEL, &server.hub_with(IMPATIENT)).unwrap();
    checkpoint.weights().unwrap();
    assert_whole(&server);
    assert!(
        server
            .requests("GET", WEIGHTS)
            .pop()
            .unwrap()
            .headers
            .contains_key("range")
    );
}

#[test]
fn a_cut_download_goes_on_as_long_as_it_advances() {
    let server = Server::start();
    server.fail("GET", WEIGHTS, repeat_n(Fault::Cut, 5));
    load(&server).unwrap();
    assert_whole(&server);
    let half = fixture("llama").join(WEIGHTS).metadata().unwrap().len() / 2;
    assert_eq!(
        server.requests("GET", WEIGHTS)[1].headers["range"],
        format!("bytes={half}-")
    );
}

#[test]
fn wrong_content_is_fetched_again() {
    for faults in [
        vec![Fault::Short],
        vec![Fault::Long],
        vec![Fault::Corrupt],
        vec![Fault::Cut, Fault::IgnoreRange],
    ] {
        let server = Server::start();
        server.fail("GET", WEIGHTS, faults);
        load(&server).unwrap();
        assert_whole(&server);
    }
}

#[test]
fn a_failed_download_leaves_no_part_behind() {
    for (faults, cause) in [
        (vec![Fault::Corrupt; 4], "checksum"),
        (vec![Fault::Long; 4], "more than"),
        (vec![Fault::Cut, status(400)], "400"),
        (vec![Fault::Short, status(206)], "wrong part"),
    ] {
        let server = Server::start();
        let checkpoint = Checkpoint::open(MODEL, &server.hub()).unwrap();
        let before = files_below(&server.cached(""));
        server.fail("GET", WEIGHTS, faults);
        refused(checkpoint.weights(), &[WEIGHTS, cause]);
        let mut left = files_below(&server.cached(""));
        left.retain(|path| !before.contains(path) && !path.starts_with(server.cached(".no_exist")));
        assert!(left.is_empty(), "{left:?}");
        checkpoint.weights().unwrap();
    }
}

#[test]
fn what_a_killed_process_left_is_cleared_away() {
    let server = Server::start();
    Checkpoint::open(MODEL, &server.hub()).unwrap();
    let partial = |name: &str| server.cached(&format!("blobs/{name}.incomplete"));
    let yesterday = SystemTime::now() - Duration::from_secs(86_400);
    for name in ["old.truthpath", "pythons"] {
        File::create(partial(name))
            .unwrap()
            .set_modified(yesterday)
            .unwrap();
    }
    File::create(partial("running.truthpath")).unwrap();
    let content = fs::read(fixture("llama").join(WEIGHTS)).unwrap();
    fs::write(server.cached("blobs").join(etag(WEIGHTS, &content)), "half").unwrap();

    load(&server).unwrap();
    assert_whole(&server);
    let left = ["old.truthpath", "pythons", "running.truthpath"].map(|name| partial(name).exists());
    assert_eq!(left, [false, true, true]);
}

#[test]
fn an_answer_that_is_not_a_hubs_is_refused() {
    let server = Server::start();
    for headers in [
        String::new(),
        "X-Repo-Commit: ../../x\r\nETag: \"a\"\r\n".to_owned(),
        format!("X-Repo-Commit: {COMMIT}\r\nETag: \"../../x\"\r\n"),
    ] {
        server.fail("HEAD", CONFIG, [Fault::Status(200, headers)]);
        refused(load(&server), &["not from a hub", "HF_ENDPOINT"]);
    }
    let circle = "Location: /tiny/llama/resolve/main/config.json\r\n".to_owned();
    server.fail("HEAD", CONFIG, repeat_n(Fault::Status(302, circle), 99));
    refused(load(&server), &["too many redirects"]);
    let huge = format!("X-Repo-Commit: {COMMIT}\r\nETag: a\r\nX-Linked-Size: 9999999999\r\n");
    server.fail("HEAD", CONFIG, [Fault::Status(200, huge)]);
    refused(load(&server), &[CONFIG, "16 MiB"]);
    assert!(files_below(server.home.path()).is_empty());
}

#[test]
fn a_bad_endpoint_is_named_without_its_password() {
    let server = Server::start();
    let hub = server.hub_with(&[("HF_ENDPOINT", "not an address")]);
    refused(hub.check_access(), &["HF_ENDPOINT", "https://"]);

    server.fail("HEAD", CONFIG, [status(400)]);
    let endpoint = server.url.replace("://", "://me:made-up@");
    let hub = server.hub_with(&[("HF_ENDPOINT", &endpoint)]);
    assert!(!refused(hub.check_access(), &[&server.url, "400"]).contains("made-up"));
}

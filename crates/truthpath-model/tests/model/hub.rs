use std::fs;
use std::path::Path;
use std::sync::{Arc, Mutex};

use truthpath_model::{Checkpoint, Error, Hub, PromptStyle, Prompter};

use crate::server::{COMMIT, Fault, MODEL, Server, WEIGHTS, etag, files_below};
use crate::support::{fixture, refused};

const OFFLINE: &[(&str, &str)] = &[("HF_HUB_OFFLINE", "1")];
const TOKEN: &str = "made-up-token";

fn real_weights() -> Vec<u8> {
    fs::read(fixture("llama").join(WEIGHTS)).unwrap()
}

fn use_fully(source: &str, hub: &Hub) -> Checkpoint {
    let checkpoint = Checkpoint::open(source, hub).unwrap();
    Prompter::new(&checkpoint, &PromptStyle::Chat).unwrap();
    checkpoint.weights().unwrap();
    assert_eq!(checkpoint.pending_download().unwrap(), 0);
    checkpoint
}

#[test]
fn a_download_lands_in_the_python_librarys_layout() {
    let server = Server::start();
    assert_eq!(use_fully(MODEL, &server.hub()).revision(), COMMIT);
    assert_eq!(
        fs::read_to_string(server.cached("refs/main")).unwrap(),
        COMMIT
    );
    let link = server.cached(&format!("snapshots/{COMMIT}/{WEIGHTS}"));
    let blob = format!("blobs/{}", etag(WEIGHTS, &real_weights()));
    assert_eq!(fs::read(&link).unwrap(), real_weights());
    assert!(server.cached(&blob).is_file());
    if cfg!(unix) {
        assert_eq!(fs::read_link(link).unwrap(), Path::new("../..").join(blob));
    }
    assert!(
        server
            .cached(&format!(".no_exist/{COMMIT}/chat_template.jinja"))
            .is_file()
    );
}

#[test]
fn weights_are_counted_before_any_is_fetched() {
    let server = Server::start();
    let checkpoint = Checkpoint::open("tiny/llama-sharded", &server.hub()).unwrap();
    let mut shards = files_below(&fixture("llama-sharded"));
    shards.retain(|path| path.extension().unwrap() == "safetensors");
    let bytes: u64 = shards
        .iter()
        .map(|path| path.metadata().unwrap().len())
        .sum();
    assert_eq!(checkpoint.pending_download().unwrap(), bytes);
    assert!(server.requests("GET", ".safetensors").is_empty());
    checkpoint.weights().unwrap();
    assert_eq!(server.requests("GET", ".safetensors").len(), 3);
    assert_eq!(checkpoint.pending_download().unwrap(), 0);
}

#[test]
fn progress_runs_from_nothing_to_the_whole_file() {
    let server = Server::start();
    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&seen);
    let hub = server
        .hub()
        .with_progress(move |step| log.lock().unwrap().push(step.clone()));
    use_fully(MODEL, &hub);
    let mut seen = seen.lock().unwrap();
    seen.retain(|step| step.file == "tiny/llama/model.safetensors");
    let size = real_weights().len() as u64;
    assert!(seen.len() > 2 && seen.is_sorted_by(|a, b| a.done < b.done));
    assert_eq!((seen[0].done, seen[seen.len() - 1].done), (0, size));
    assert!(seen.iter().all(|step| step.total == Some(size)));
}

#[test]
fn a_cached_model_costs_one_request_and_needs_none() {
    let server = Server::start();
    use_fully(MODEL, &server.hub());
    let requests_to_use = |hub: Hub| {
        server.state().requests.clear();
        assert_eq!(use_fully(MODEL, &hub).stop_tokens(), [441, 444]);
        server.state().requests.len()
    };
    assert_eq!(requests_to_use(server.hub()), 1);
    assert_eq!(requests_to_use(server.hub_with(OFFLINE)), 0);

    // The Python library does not always record which files are absent.
    fs::remove_dir_all(server.cached(".no_exist")).unwrap();
    server.fail("HEAD", "config.json", [Fault::Silence]);
    assert!(requests_to_use(server.hub_with(&[("HF_HUB_ETAG_TIMEOUT", "0.2")])) <= 1);
    server.state().is_down = true;
    assert_eq!(requests_to_use(server.hub()), 1);
}

#[test]
fn offline_says_what_the_cache_lacks() {
    let server = Server::start();
    let offline = server.hub_with(OFFLINE);
    refused(
        Checkpoint::open(MODEL, &offline),
        &[MODEL, "HF_HUB_OFFLINE"],
    );
    refused(offline.check_access(), &["HF_HUB_OFFLINE"]);
    assert!(server.state().requests.is_empty());
    Checkpoint::open(MODEL, &server.hub()).unwrap();
    let weights = Checkpoint::open(MODEL, &offline).unwrap().weights();
    refused(weights, &[WEIGHTS, "HF_HUB_OFFLINE"]);
}

#[test]
fn a_revision_is_resolved_once_and_kept() {
    let server = Server::start();
    use_fully("tiny/llama@refs/pr/1", &server.hub());
    let paths = Vec::from_iter(
        server
            .state()
            .requests
            .iter()
            .map(|request| request.path.clone()),
    );
    for path in paths {
        let revision = if path.ends_with("/config.json") {
            "refs%2Fpr%2F1"
        } else {
            COMMIT
        };
        assert!(
            path.starts_with(&format!("/tiny/llama/resolve/{revision}/")),
            "{path}"
        );
    }
    let offline = server.hub_with(OFFLINE);
    use_fully("tiny/llama@refs/pr/1", &offline);
    use_fully(&format!("{MODEL}@{COMMIT}"), &offline);
    assert!(matches!(
        Checkpoint::open(MODEL, &offline),
        Err(Error::Offline(_))
    ));
}

#[test]
fn a_new_commit_reuses_unchanged_content() {
    let server = Server::start();
    use_fully(MODEL, &server.hub());
    let newer = "f".repeat(40);
    server.state().commit.clone_from(&newer);
    let checkpoint = Checkpoint::open(MODEL, &server.hub()).unwrap();
    assert_eq!(
        (
            checkpoint.revision(),
            checkpoint.pending_download().unwrap()
        ),
        (&*newer, 0)
    );
    checkpoint.weights().unwrap();
    assert_eq!(server.requests("GET", WEIGHTS).len(), 1);
    assert_eq!(
        use_fully(MODEL, &server.hub_with(OFFLINE)).revision(),
        newer
    );
}

#[test]
fn simultaneous_clients_fetch_each_file_once() {
    let server = Server::start();
    std::thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(|| use_fully(MODEL, &server.hub()));
        }
    });
    assert_eq!(server.requests("GET", WEIGHTS).len(), 1);
    assert_eq!(files_below(&server.cached("blobs")).len(), 5);
    assert_eq!(files_below(&server.cached("snapshots")).len(), 5);
}

#[test]
fn the_token_goes_to_the_hub_and_nowhere_else() {
    let (server, storage) = (Server::start(), Server::start());
    server.state().storage = Some(storage.url.clone());
    let moved = format!("Location: /tiny/llama/resolve/{COMMIT}/config.json\r\n");
    server.fail("HEAD", "config.json", [Fault::Status(307, moved)]);
    let hub = server.hub_with(&[("HF_TOKEN", TOKEN)]);
    let checkpoint = use_fully(MODEL, &hub);

    assert_eq!(server.requests("HEAD", "/config.json").len(), 2);
    for request in &server.state().requests {
        assert_eq!(request.headers["authorization"], format!("Bearer {TOKEN}"));
    }
    let fetched = storage.state().requests.clone();
    assert_eq!(fetched.len(), 1);
    assert!(!format!("{fetched:?} {hub:?} {checkpoint:?}").contains(TOKEN));
    for file in files_below(server.home.path()) {
        assert!(!String::from_utf8_lossy(&fs::read(file).unwrap()).contains(TOKEN));
    }
}

#[test]
fn the_token_file_is_used_unless_the_variable_is_set() {
    let server = Server::start();
    let sent = |variables: &[(&str, &str)]| {
        server.hub_with(variables).check_access().unwrap();
        server
            .state()
            .requests
            .pop()
            .unwrap()
            .headers
            .remove("authorization")
    };
    assert_eq!(sent(&[]), None);
    fs::write(server.home.path().join("token"), "from-file\n").unwrap();
    assert_eq!(sent(&[("HF_TOKEN", "")]).unwrap(), "Bearer from-file");
    assert_eq!(sent(&[("HF_TOKEN", " given\n")]).unwrap(), "Bearer given");

    let garbled = server.hub_with(&[("HF_TOKEN", "made\nup")]).check_access();
    assert!(!refused(garbled, &["HF_TOKEN"]).contains("made"));
}

#[test]
fn the_cache_is_where_the_python_library_has_it() {
    let variables = [
        ("XDG_CACHE_HOME", "/x"),
        ("HF_HOME", "/h"),
        ("HF_HUB_CACHE", "/c"),
    ];
    for (count, folder) in [(1, "/x/huggingface/hub"), (2, "/h/hub"), (3, "/c")] {
        let hub = Hub::from_vars(|name| {
            let found = variables[..count].iter().find(|(key, _)| *key == name);
            found.map(|(_, value)| (*value).to_owned())
        });
        assert_eq!(hub.cache_dir(), Path::new(folder));
    }
}

#[test]
fn a_dataset_file_is_fetched_once_and_then_kept() {
    let server = Server::start();
    let get = |path| server.hub().dataset_file("tiny/set", "main", path);
    let file = get("lla ma/config.json").unwrap();
    assert!(file.ends_with(format!(
        "datasets--tiny--set/snapshots/{COMMIT}/lla ma/config.json"
    )));
    assert_eq!(
        fs::read(&file).unwrap(),
        fs::read(fixture("llama/config.json")).unwrap()
    );
    refused(get("test.tsv"), &["test.tsv of tiny/set", "not on the hub"]);
    refused(get("../config.json"), &["not a path inside"]);

    server.state().is_down = true;
    assert_eq!(get("lla ma/config.json").unwrap(), file);
    assert!(matches!(get("other.tsv"), Err(Error::Network { .. })));
}

#[test]
fn offline_a_file_that_was_never_fetched_does_not_count_as_absent() {
    for file in ["generation_config.json", "tokenizer_config.json"] {
        let server = Server::start();
        use_fully(MODEL, &server.hub());
        fs::remove_file(server.cached(&format!("snapshots/{COMMIT}/{file}"))).unwrap();
        let open = || Checkpoint::open(MODEL, &server.hub_with(OFFLINE));
        refused(open(), &[file, "HF_HUB_OFFLINE"]);
        fs::write(server.cached(&format!(".no_exist/{COMMIT}/{file}")), "").unwrap();
        open().unwrap();
    }
}

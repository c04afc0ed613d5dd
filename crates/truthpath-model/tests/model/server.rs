//! A hub on the loopback interface that serves the tiny checkpoints, and misbehaves on request.

use std::collections::{HashMap, VecDeque};
use std::fs;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use sha2::{Digest, Sha256};
use tempfile::TempDir;
use truthpath_model::Hub;

use crate::support::fixture;

pub const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";
pub const MODEL: &str = "tiny/llama";
pub const WEIGHTS: &str = "model.safetensors";

#[derive(Clone)]
pub enum Fault {
    /// This status, with further header lines.
    Status(u16, String),
    /// No answer until the client gives up.
    Silence,
    /// Half the body, then silence.
    Stall,
    /// Half the body, then a closed connection.
    Cut,
    /// Half the body, announced as the whole.
    Short,
    Long,
    Corrupt,
    IgnoreRange,
}

pub fn status(code: u16) -> Fault {
    Fault::Status(code, String::new())
}

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    pub path: String,
    pub headers: HashMap<String, String>,
}

#[derive(Default)]
pub struct State {
    pub commit: String,
    pub requests: Vec<Request>,
    /// Where weights are redirected to, as the real hub does.
    pub storage: Option<String>,
    /// Hang up on everybody.
    pub is_down: bool,
    /// The methods whose answers tell no size, as a mirror's may not.
    pub sizeless: &'static [&'static str],
    faults: HashMap<(String, String), VecDeque<Fault>>,
}

pub struct Server {
    pub url: String,
    pub home: TempDir,
    state: Arc<Mutex<State>>,
}

impl Server {
    pub fn start() -> Self {
        Self::start_at("127.0.0.1")
    }

    pub fn start_at(loopback: &str) -> Self {
        let listener = TcpListener::bind((loopback, 0)).unwrap();
        let server = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            home: TempDir::new().unwrap(),
            state: Arc::default(),
        };
        server.state().commit = COMMIT.into();
        let state = Arc::clone(&server.state);
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let state = Arc::clone(&state);
                std::thread::spawn(move || answer(stream, &state));
            }
        });
        server
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// The next requests of this kind for this file go wrong, one fault each.
    pub fn fail(&self, method: &str, file: &str, faults: impl IntoIterator<Item = Fault>) {
        let key = (method.to_owned(), file.to_owned());
        self.state()
            .faults
            .insert(key, faults.into_iter().collect());
    }

    pub fn requests(&self, method: &str, file: &str) -> Vec<Request> {
        let mut requests = self.state().requests.clone();
        requests.retain(|request| request.method == method && request.path.ends_with(file));
        requests
    }

    pub fn hub(&self) -> Hub {
        self.hub_with(&[])
    }

    pub fn hub_with(&self, variables: &[(&str, &str)]) -> Hub {
        let usual = [
            ("HF_ENDPOINT", self.url.as_str()),
            ("HF_HOME", self.home.path().to_str().unwrap()),
        ];
        Hub::from_vars(|name| {
            let found = variables.iter().chain(&usual).find(|(key, _)| *key == name);
            found.map(|(_, value)| (*value).to_owned())
        })
    }

    /// A path in the cache folder of `MODEL`.
    pub fn cached(&self, path: &str) -> PathBuf {
        self.home.path().join("hub/models--tiny--llama").join(path)
    }
}

pub fn files_below(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    paths
        .flat_map(|path| {
            if path.is_dir() {
                files_below(&path)
            } else {
                vec![path]
            }
        })
        .collect()
}

pub fn etag(file: &str, content: &[u8]) -> String {
    let digest = Sha256::digest(content);
    let length = if file.ends_with(".safetensors") {
        32
    } else {
        20
    };
    digest[..length]
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

fn read_request(stream: &TcpStream) -> Option<Request> {
    let mut lines = BufReader::new(stream).lines().map_while(Result::ok);
    let first = lines.next()?;
    let mut words = first.split(' ').map(str::to_owned);
    let headers = lines.map_while(|line| {
        let (name, value) = line.split_once(": ")?;
        Some((name.to_lowercase(), value.to_owned()))
    });
    Some(Request {
        method: words.next()?,
        path: words.next()?,
        headers: headers.collect(),
    })
}

fn answer(mut stream: TcpStream, state: &Mutex<State>) -> io::Result<()> {
    let request = read_request(&stream).ok_or(io::ErrorKind::InvalidData)?;
    let (repo, rest) = request
        .path
        .split_once("/resolve/")
        .ok_or(io::ErrorKind::InvalidData)?;
    let (_revision, file) = rest.split_once('/').ok_or(io::ErrorKind::InvalidData)?;
    let (fault, commit, storage, tells_size) = {
        let mut state = state.lock().unwrap();
        state.requests.push(request.clone());
        if state.is_down {
            return Ok(());
        }
        let faults = state
            .faults
            .get_mut(&(request.method.clone(), file.to_owned()));
        (
            faults.and_then(VecDeque::pop_front),
            state.commit.clone(),
            state.storage.clone(),
            !state.sizeless.contains(&request.method.as_str()),
        )
    };
    let mut begin = |code: u16, headers: &str, length: usize| {
        let length = format!("Content-Length: {length}\r\n");
        let length = if tells_size { &length } else { "" };
        let head = format!("HTTP/1.1 {code} X\r\nConnection: close\r\n{length}{headers}\r\n");
        stream.write_all(head.as_bytes())
    };
    match &fault {
        Some(Fault::Status(code, headers)) => return begin(*code, headers, 0),
        Some(Fault::Silence) => return stream.read(&mut [0]).map(drop),
        _ => {}
    }

    let mut headers = format!("X-Repo-Commit: {commit}\r\n");
    let path = match repo.strip_prefix("/datasets/tiny/") {
        Some(_) => fixture(&file.replace("%20", "")),
        None => fixture(repo.trim_start_matches("/tiny").trim_start_matches('/')).join(file),
    };
    let Ok(mut body) = fs::read(path) else {
        return begin(404, &headers, 0);
    };
    let (etag, size) = (etag(file, &body), body.len());
    if let Some(storage) = storage.filter(|_| file.ends_with(".safetensors")) {
        headers +=
            &format!("X-Linked-Etag: \"{etag}\"\r\nX-Linked-Size: {size}\r\nETag: \"other\"\r\n");
        return begin(
            302,
            &format!("{headers}Location: {storage}{}\r\n", request.path),
            0,
        );
    }
    headers += &format!("ETag: W/\"{etag}\"\r\n");

    let mut code = 200;
    if let Some(range) = request.headers.get("range")
        && !matches!(fault, Some(Fault::IgnoreRange))
    {
        let start: usize = range
            .trim_matches(|c: char| !c.is_ascii_digit())
            .parse()
            .unwrap();
        headers += &format!("Content-Range: bytes {start}-{}/{size}\r\n", size - 1);
        body.drain(..start);
        code = 206;
    }
    match fault {
        Some(Fault::Short) => body.truncate(body.len() / 2),
        Some(Fault::Long) => body.push(0),
        Some(Fault::Corrupt) => *body.last_mut().unwrap() ^= 1,
        _ => {}
    }
    begin(code, &headers, body.len())?;
    if matches!(fault, Some(Fault::Cut | Fault::Stall)) {
        body.truncate(body.len() / 2);
    }
    if request.method == "GET" {
        stream.write_all(&body)?;
    }
    if matches!(fault, Some(Fault::Stall)) {
        return stream.read(&mut [0]).map(drop);
    }
    Ok(())
}

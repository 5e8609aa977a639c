//! Stands in for Slack, Teams and a webhook's receiver. It refuses what their documents say they do.

use std::collections::{HashMap, VecDeque};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use aws_lc_rs::hmac;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use parking_lot::Mutex;

use crate::harness::*;

const KEY: &[u8] = b"a key of thirty-two bytes, truly";
/// The part of each URL that must stay secret.
pub const TOKEN: &str = "T0aB1cD2eF3gH4iJ";

pub fn signing_secret() -> String {
    format!("whsec_{}", STANDARD.encode(KEY))
}

#[derive(Debug, Clone)]
pub enum Fault {
    /// A status, and more header lines.
    Answer(u16, String),
    Silence,
}

#[derive(Debug, Clone)]
pub struct Post {
    pub path: String,
    pub headers: HashMap<String, String>,
    pub raw: String,
    pub at: Instant,
    taken: bool,
}

#[derive(Default)]
struct State {
    posts: Vec<Post>,
    faults: VecDeque<Fault>,
    down: bool,
    breaches: Vec<String>,
    unanswered: Vec<TcpStream>,
}

pub struct Chat {
    origin: String,
    state: Arc<Mutex<State>>,
}

impl Chat {
    pub fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                if let Some(post) = read(&socket) {
                    shared.lock().answer(post, socket);
                }
            }
        });
        Self { origin, state }
    }

    /// `place` begins with `slack`, `teams` or `webhook`.
    pub fn url(&self, place: &str) -> String {
        format!("{}/{place}/{TOKEN}", self.origin)
    }

    pub fn fail_next(&self, faults: impl IntoIterator<Item = Fault>) {
        self.state.lock().faults.extend(faults);
    }

    pub fn set_down(&self, down: bool) {
        self.state.lock().down = down;
    }

    #[track_caller]
    pub fn attempts(&self) -> Vec<Post> {
        let state = self.state.lock();
        assert!(state.breaches.is_empty(), "{:#?}", state.breaches);
        state.posts.clone()
    }

    /// The messages that were taken at `place`.
    #[track_caller]
    pub fn messages(&self, place: &str) -> Vec<Post> {
        let mut posts = self.attempts();
        posts.retain(|post| post.taken && post.path.starts_with(&format!("/{place}/")));
        posts
    }

    /// Waits for a message at `place` that holds `text`.
    #[track_caller]
    pub fn told(&self, place: &str, text: &str) -> Post {
        eventually(&format!("{text:?} at {place}"), || {
            (self.messages(place).into_iter()).find(|post| post.raw.contains(text))
        })
    }

    /// How many messages at `place` hold `text`.
    pub fn count(&self, place: &str, text: &str) -> usize {
        let messages = self.messages(place);
        (messages.iter().filter(|post| post.raw.contains(text))).count()
    }
}

impl State {
    fn answer(&mut self, mut post: Post, mut socket: TcpStream) {
        let outage = self.down.then(|| Fault::Answer(503, String::new()));
        let mut fault = self.faults.pop_front().or(outage);
        if let Err(breach) = post.check() {
            self.breaches.push(format!("{breach}: {}", post.raw));
            fault = Some(Fault::Answer(400, String::new()));
        }
        post.taken = fault.is_none();
        let (status, headers, body) = match fault {
            Some(Fault::Silence) => {
                self.unanswered.push(socket);
                return self.posts.push(post);
            }
            Some(Fault::Answer(status, headers)) => (status, headers, post.path.as_str()),
            None if post.path.starts_with("/teams") => (202, String::new(), ""),
            None => (200, String::new(), "ok"),
        };
        let _ = write!(
            socket,
            "HTTP/1.1 {status} \r\n{headers}Connection: close\r\n\r\n{body}"
        );
        self.posts.push(post);
    }
}

fn read(socket: &TcpStream) -> Option<Post> {
    let mut reader = BufReader::new(socket);
    let mut lines = reader.by_ref().lines().map_while(Result::ok);
    let path = lines
        .next()?
        .strip_prefix("POST ")?
        .split(' ')
        .next()?
        .into();
    let header = |line: String| {
        let (name, value) = line.split_once(": ")?;
        Some((name.to_lowercase(), value.to_owned()))
    };
    let headers: HashMap<_, _> = lines.map_while(header).collect();
    let mut body = vec![0; headers.get("content-length")?.parse().ok()?];
    reader.read_exact(&mut body).ok()?;
    Some(Post {
        path,
        headers,
        raw: String::from_utf8(body).ok()?,
        at: Instant::now(),
        taken: false,
    })
}

fn require(holds: bool, rule: &'static str) -> Result<(), &'static str> {
    holds.then_some(()).ok_or(rule)
}

impl Post {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.raw).unwrap_or_default()
    }

    /// Every object in the body with this `type`.
    pub fn parts(&self, kind: &str) -> Vec<Value> {
        let (mut left, mut found) = (vec![self.json()], Vec::new());
        while let Some(value) = left.pop() {
            if value["type"] == kind {
                found.push(value.clone());
            }
            match value {
                Value::Array(elements) => left.extend(elements),
                Value::Object(members) => left.extend(members.into_iter().map(|(_, it)| it)),
                _ => {}
            }
        }
        found
    }

    fn check(&self) -> Result<(), &'static str> {
        let kind = self.headers.get("content-type");
        require(kind.is_some_and(|it| it == "application/json"), "JSON")?;
        match &self.path {
            path if path.starts_with("/slack") => self.check_slack(),
            path if path.starts_with("/teams") => self.check_teams(),
            _ => self.check_signature().ok_or("a fresh and valid signature"),
        }
    }

    fn check_slack(&self) -> Result<(), &'static str> {
        let fits = |text: &Value, most| {
            let length = text["text"].as_str().map_or(0, |it| it.chars().count());
            (1..=most).contains(&length)
        };
        let body = self.json();
        require(fits(&body, 4000), "a text for notifications")?;
        let blocks = body["blocks"].as_array().ok_or("blocks")?;
        require(blocks.len() <= 50, "at most 50 blocks")?;
        require(self.raw.len() <= 13_000, "msg_blocks_too_long")?;
        for block in blocks {
            let text = &block["text"];
            let valid = match block["type"].as_str() {
                Some("header") => text["type"] == "plain_text" && fits(text, 150),
                Some("section") => fits(text, 3000),
                Some("context") => block["elements"].as_array().is_some_and(|all| {
                    (1..=10).contains(&all.len()) && all.iter().all(|text| fits(text, 3000))
                }),
                _ => false,
            };
            require(valid, "blocks within their limits")?;
        }
        Ok(())
    }

    fn check_teams(&self) -> Result<(), &'static str> {
        require(self.raw.len() <= 28_000, "at most 28 KB")?;
        let body = self.json();
        let attachment = &body["attachments"][0];
        let card = &attachment["content"];
        require(
            body["type"] == "message"
                && attachment["contentType"] == "application/vnd.microsoft.card.adaptive"
                && attachment.get("contentUrl") == Some(&Value::Null)
                && card["type"] == "AdaptiveCard"
                && card["version"].is_string()
                && card["body"].is_array(),
            "a message with an Adaptive Card",
        )
    }

    fn check_signature(&self) -> Option<()> {
        let header = |name: &str| self.headers.get(&format!("webhook-{name}"));
        let (id, timestamp) = (header("id")?, header("timestamp")?);
        let signature = STANDARD.decode(header("signature")?.strip_prefix("v1,")?);
        let signed = format!("{id}.{timestamp}.{}", self.raw);
        let key = hmac::Key::new(hmac::HMAC_SHA256, KEY);
        hmac::verify(&key, signed.as_bytes(), &signature.ok()?).ok()?;
        let now = SystemTime::now().duration_since(UNIX_EPOCH).ok()?.as_secs();
        (now.abs_diff(timestamp.parse().ok()?) < 300 && !id.contains('.')).then_some(())
    }
}

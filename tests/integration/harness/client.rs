//! An MCP client over any transport, in any version, that keeps all that it hears.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::net::{Shutdown, TcpStream};
use std::process::{ChildStdin, Command};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::Instant;

use serde_json::{Value, json};

use super::{Message, Output, PATIENCE, Process, Request, Response};

pub const LEGACY: &str = "2025-11-25";
pub const MODERN: &str = "2026-07-28";
pub const VERSIONS: [&str; 5] = ["2024-11-05", "2025-03-26", "2025-06-18", LEGACY, MODERN];

enum Link {
    Http(Request),
    /// The 2024 transport, with the request that posts to its endpoint.
    Sse(Request),
    Pipe(Process, Option<ChildStdin>),
}

pub struct Client {
    link: Link,
    /// `None` says that nothing more can come.
    sender: Sender<Option<Message>>,
    arrivals: Receiver<Option<Message>>,
    unread: Vec<Message>,
    /// Open connections, by the id of the request that each carried.
    sockets: HashMap<String, TcpStream>,
    capabilities: Value,
    /// An official SDK does the talking, and adds the protocol's fields itself.
    pub(super) steered: bool,
    last_id: u64,
    pub version: String,
    /// The result of `initialize` or `server/discover`.
    pub opening: Value,
    /// Every message taken in so far.
    pub heard: Vec<Message>,
}

impl Client {
    fn new(link: Link) -> Self {
        let (sender, arrivals) = mpsc::channel();
        Self {
            link,
            sender,
            arrivals,
            unread: Vec::new(),
            sockets: HashMap::new(),
            capabilities: json!({}),
            steered: false,
            last_id: 1000,
            version: String::new(),
            opening: Value::Null,
            heard: Vec::new(),
        }
    }

    /// Streamable HTTP. Like the other constructors, it says nothing until `open`.
    pub fn http(url: &str) -> Self {
        Self::over(Request::post(url, ""))
    }

    /// Streamable HTTP with the headers and TLS settings of `template`.
    pub fn over(template: Request) -> Self {
        Self::new(Link::Http(template))
    }

    /// The 2024 HTTP+SSE transport.
    #[track_caller]
    pub fn sse(url: &str) -> Self {
        let request = Request::get(url);
        let (socket, stream) = request.write().unwrap();
        let mut response = Response::read(stream).unwrap();
        assert_eq!(response.status, 200);
        let first = std::iter::from_fn(|| response.event()).find(|event| event.name.is_some());
        let endpoint = request.url.join(&first.unwrap().data[0]).unwrap();
        let mut client = Self::new(Link::Sse(Request::post(endpoint.as_str(), "")));
        client.follow(socket, response);
        client
    }

    pub fn stdio(command: &mut Command) -> Self {
        let (process, stdin, stdout) = Process::piped(command);
        let client = Self::new(Link::Pipe(process, Some(stdin)));
        let sender = client.sender.clone();
        thread::spawn(move || {
            for line in BufReader::new(stdout).lines().map_while(Result::ok) {
                let _ = sender.send(Some(Message::new(line)));
            }
            let _ = sender.send(None);
        });
        client
    }

    pub fn capabilities(mut self, capabilities: Value) -> Self {
        self.capabilities = capabilities;
        self
    }

    /// Opens the conversation as `version` asks.
    #[track_caller]
    pub fn open(mut self, version: &str) -> Self {
        self.version = version.to_owned();
        if version == MODERN {
            self.opening = self.request("server/discover", json!({})).result().clone();
            return self;
        }
        let info = json!({"name": "postern-tests", "version": "1"});
        let params = json!({"protocolVersion": version, "capabilities": self.capabilities, "clientInfo": info});
        let answer = if let Link::Http(template) = &mut self.link {
            let body = json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params});
            let mut response = template.clone().body(body.to_string()).send();
            if let Some(session) = response.header("mcp-session-id") {
                *template = template.clone().header("Mcp-Session-Id", session);
            }
            if version >= "2025-06-18" {
                *template = template.clone().header("MCP-Protocol-Version", version);
            }
            response.answer()
        } else {
            self.request("initialize", params)
        };
        self.opening = answer.result().clone();
        self.notify("notifications/initialized", json!({}));
        self
    }

    /// The HTTP request that would carry `body`, to alter and send by hand.
    pub fn post(&self, body: &str) -> Request {
        let (Link::Http(template) | Link::Sse(template)) = &self.link else {
            panic!("not an HTTP client");
        };
        let mut request = template.clone().body(body);
        if self.version == MODERN {
            let message = Message::new(body.to_owned());
            let params = &message["params"];
            let name = ["name", "uri", "taskId"]
                .iter()
                .find_map(|key| params[key].as_str());
            let method = message["method"].as_str();
            let version = Some(MODERN);
            for header in [
                ("MCP-Protocol-Version", version),
                ("Mcp-Method", method),
                ("Mcp-Name", name),
            ] {
                if let (name, Some(value)) = header {
                    request = request.header(name, value);
                }
            }
        }
        request
    }

    /// Sends exactly `text`. Answers are collected with `finish` or `expect`.
    pub fn send(&mut self, text: &str) {
        if let Link::Pipe(_, stdin) = &mut self.link {
            return writeln!(stdin.as_mut().unwrap(), "{text}").unwrap();
        }
        let (socket, stream) = self.post(text).write().unwrap();
        let message = Message::new(text.to_owned());
        let is_request = !message["method"].is_null() && !message["id"].is_null();
        let sender = self.sender.clone();
        let reader = thread::spawn(move || {
            if let Ok(response) = Response::read(stream) {
                relay(response, &sender);
            }
        });
        if is_request {
            self.sockets.insert(message["id"].to_string(), socket);
        } else {
            reader.join().unwrap();
        }
    }

    /// A request in this client's version.
    pub fn frame(&self, id: impl Into<Value>, method: &str, mut params: Value) -> String {
        if self.version == MODERN && !self.steered {
            let meta = &mut params["_meta"];
            meta["io.modelcontextprotocol/protocolVersion"] = MODERN.into();
            meta["io.modelcontextprotocol/clientCapabilities"] = self.capabilities.clone();
            meta["io.modelcontextprotocol/clientInfo"] =
                json!({"name": "postern-tests", "version": "1"});
        }
        json!({"jsonrpc": "2.0", "id": id.into(), "method": method, "params": params}).to_string()
    }

    /// Sends a request, and returns its id without waiting.
    pub fn start(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        self.send(&self.frame(self.last_id, method, params));
        self.last_id
    }

    pub fn start_call(&mut self, tool: &str, arguments: Value) -> u64 {
        self.start("tools/call", json!({"name": tool, "arguments": arguments}))
    }

    /// Waits for the answer to a request.
    #[track_caller]
    pub fn finish(&mut self, id: impl Into<Value>) -> Message {
        let id = id.into();
        self.take(&format!("the answer to {id}"), |m| {
            m["id"] == id && m["method"].is_null()
        })
    }

    #[track_caller]
    pub fn request(&mut self, method: &str, params: Value) -> Message {
        let id = self.start(method, params);
        self.finish(id)
    }

    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Message {
        let id = self.start_call(tool, arguments);
        self.finish(id)
    }

    /// The names of the listed tools, sorted.
    #[track_caller]
    pub fn tools(&mut self) -> Vec<String> {
        self.request("tools/list", json!({}))
            .listed("tools", "name")
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.send(&json!({"jsonrpc": "2.0", "method": method, "params": params}).to_string());
    }

    /// Cancels a request explicitly.
    pub fn cancel(&mut self, id: impl Into<Value>) {
        self.notify("notifications/cancelled", json!({"requestId": id.into()}));
    }

    /// Closes the connection that carries a request.
    pub fn hang_up(&mut self, id: impl Into<Value>) {
        self.sockets[&id.into().to_string()]
            .shutdown(Shutdown::Both)
            .unwrap();
    }

    /// Waits for a notification or a request from the other side.
    #[track_caller]
    pub fn expect(&mut self, method: &str) -> Message {
        self.take(method, |message| message["method"] == method)
    }

    pub fn reply(&mut self, request: &Message, result: Value) {
        self.send(&json!({"jsonrpc": "2.0", "id": request["id"], "result": result}).to_string());
    }

    /// Does what this version and transport need for changes of the tool list to be heard.
    #[track_caller]
    pub fn listen(&mut self) {
        if self.version == MODERN {
            self.start(
                "subscriptions/listen",
                json!({"notifications": {"toolsListChanged": true}}),
            );
            self.expect("notifications/subscriptions/acknowledged");
        } else if let Link::Http(template) = &self.link {
            let (socket, stream) = template.clone().method("GET").write().unwrap();
            let response = Response::read(stream).unwrap();
            assert_eq!(response.status, 200);
            self.follow(socket, response);
        }
    }

    /// Waits for the first unread message that is `wanted`.
    #[track_caller]
    pub fn take(&mut self, what: &str, wanted: impl Fn(&Message) -> bool) -> Message {
        let deadline = Instant::now() + PATIENCE;
        loop {
            if let Some(index) = self.unread.iter().position(&wanted) {
                return self.unread.remove(index);
            }
            let left = deadline.saturating_duration_since(Instant::now());
            let Ok(Some(message)) = self.arrivals.recv_timeout(left) else {
                panic!("{what} did not come; unread: {:#?}", self.unread);
            };
            self.heard.push(message.clone());
            self.unread.push(message);
        }
    }

    /// Closes a stdio server's input, and waits for it to end.
    #[track_caller]
    pub fn close(&mut self) -> Output {
        let Link::Pipe(process, stdin) = &mut self.link else {
            panic!("not a stdio client");
        };
        *stdin = None;
        process.finish()
    }

    fn follow(&mut self, socket: TcpStream, response: Response) {
        socket.set_read_timeout(None).unwrap();
        self.sockets.insert("stream".to_owned(), socket);
        let sender = self.sender.clone();
        thread::spawn(move || relay(response, &sender));
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        for socket in self.sockets.values() {
            let _ = socket.shutdown(Shutdown::Both);
        }
    }
}

fn relay(mut response: Response, sender: &Sender<Option<Message>>) {
    while let Some(message) = response.next_message() {
        let _ = sender.send(Some(message));
    }
}

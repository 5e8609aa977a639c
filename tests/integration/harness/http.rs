//! An HTTP/1.1 client that sends exactly what it is given, one connection a request.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

use rustls::{ClientConfig, ClientConnection, StreamOwned};
use url::{Position, Url};

use super::{Message, PATIENCE};

#[derive(Clone)]
pub struct Request {
    method: &'static str,
    pub(super) url: Url,
    headers: Vec<(String, String)>,
    body: Vec<u8>,
    tls: Option<Arc<ClientConfig>>,
}

impl Request {
    /// A request with the headers that an MCP client sends.
    pub fn new(method: &'static str, url: &str) -> Self {
        let url = Url::parse(url).unwrap();
        let host = url[Position::BeforeHost..Position::AfterPort].to_owned();
        Self {
            method,
            url,
            headers: Vec::new(),
            body: Vec::new(),
            tls: None,
        }
        .header("Host", &host)
        .header("Connection", "close")
        .header("Accept", "application/json, text/event-stream")
        .header("Content-Type", "application/json")
    }

    pub fn get(url: &str) -> Self {
        Self::new("GET", url)
    }

    pub fn post(url: &str, body: impl Into<Vec<u8>>) -> Self {
        Self::new("POST", url).body(body)
    }

    pub fn method(self, method: &'static str) -> Self {
        Self { method, ..self }
    }

    pub fn body(self, body: impl Into<Vec<u8>>) -> Self {
        Self {
            body: body.into(),
            ..self
        }
    }

    /// Sets a header, in place of any of that name.
    pub fn header(self, name: &str, value: &str) -> Self {
        let mut request = self.without(name);
        request.headers.push((name.to_owned(), value.to_owned()));
        request
    }

    pub fn without(mut self, name: &str) -> Self {
        self.headers
            .retain(|(known, _)| !known.eq_ignore_ascii_case(name));
        self
    }

    pub fn tls(self, config: Arc<ClientConfig>) -> Self {
        Self {
            tls: Some(config),
            ..self
        }
    }

    /// Sends it, and returns once the response's headers have come.
    #[track_caller]
    pub fn send(&self) -> Response {
        self.try_send().unwrap()
    }

    pub fn try_send(&self) -> io::Result<Response> {
        Response::read(self.write()?.1)
    }

    /// Sends it, and returns the socket, to hang up with, and the unread response.
    pub(super) fn write(&self) -> io::Result<(TcpStream, Box<dyn Read + Send>)> {
        let mut socket = TcpStream::connect(&*self.url.socket_addrs(|| None)?)?;
        socket.set_read_timeout(Some(PATIENCE))?;
        let handle = socket.try_clone()?;

        let target = &self.url[Position::BeforePath..];
        let mut head = format!("{} {target} HTTP/1.1\r\n", self.method);
        for (name, value) in &self.headers {
            head += &format!("{name}: {value}\r\n");
        }
        head += &format!("Content-Length: {}\r\n\r\n", self.body.len());
        let bytes = [head.as_bytes(), &self.body].concat();

        let Some(config) = self.tls.clone() else {
            socket.write_all(&bytes)?;
            return Ok((handle, Box::new(socket)));
        };
        let name = self.url.host_str().unwrap().to_owned().try_into().unwrap();
        let mut stream = StreamOwned::new(ClientConnection::new(config, name).unwrap(), socket);
        stream.write_all(&bytes)?;
        stream.flush()?;
        Ok((handle, Box::new(stream)))
    }
}

pub struct Response {
    pub status: u16,
    headers: Vec<(String, String)>,
    body: Box<dyn BufRead + Send>,
}

/// A server-sent event, or a block of comments, as it was written.
#[derive(Debug, Default)]
pub struct Event {
    pub name: Option<String>,
    pub data: Vec<String>,
}

impl Response {
    pub(super) fn read(stream: Box<dyn Read + Send>) -> io::Result<Self> {
        let mut stream = BufReader::new(stream);
        let status = line(&mut stream)?[9..12].parse().unwrap();
        let mut headers = Vec::new();
        while let Some((name, value)) = line(&mut stream)?.split_once(':') {
            headers.push((name.to_lowercase(), value.trim().to_owned()));
        }
        let mut response = Self {
            status,
            headers,
            body: Box::new(io::empty()),
        };
        response.body = match response.header("content-length") {
            Some(length) => Box::new(stream.take(length.parse().unwrap())),
            None if response.header("transfer-encoding").is_some() => {
                Box::new(BufReader::new(Chunks(stream.take(0))))
            }
            None => Box::new(stream),
        };
        Ok(response)
    }

    /// A header, by its name in lower case.
    pub fn header(&self, name: &str) -> Option<&str> {
        let found = self.headers.iter().find(|(known, _)| known == name);
        found.map(|(_, value)| value.as_str())
    }

    pub fn is_stream(&self) -> bool {
        self.header("content-type")
            .is_some_and(|kind| kind.starts_with("text/event-stream"))
    }

    /// The rest of the body, as far as it came.
    pub fn text(&mut self) -> String {
        let mut bytes = Vec::new();
        let _ = self.body.read_to_end(&mut bytes);
        String::from_utf8(bytes).unwrap()
    }

    /// The next event, or `None` at the end of the stream.
    pub fn event(&mut self) -> Option<Event> {
        let mut event = Event::default();
        while let Some((field, value)) = line(&mut self.body).ok()?.split_once(':') {
            let value = value.strip_prefix(' ').unwrap_or(value).to_owned();
            match field {
                "event" => event.name = Some(value),
                "data" => event.data.push(value),
                _ => {}
            }
        }
        Some(event)
    }

    /// The next JSON-RPC message, whether the body is JSON or a stream.
    pub fn next_message(&mut self) -> Option<Message> {
        let text = if self.is_stream() {
            std::iter::from_fn(|| self.event())
                .map(|event| event.data.join("\n"))
                .find(|data| !data.is_empty())?
        } else {
            self.text()
        };
        (!text.is_empty()).then(|| Message::new(text))
    }

    /// The first message that is not a request or a notification.
    #[track_caller]
    pub fn answer(&mut self) -> Message {
        let answer = std::iter::from_fn(|| self.next_message()).find(|m| m["method"].is_null());
        answer.unwrap_or_else(|| panic!("HTTP {} with no answer", self.status))
    }
}

fn line(stream: &mut impl BufRead) -> io::Result<String> {
    let mut line = String::new();
    match stream.read_line(&mut line)? {
        0 => Err(io::ErrorKind::UnexpectedEof.into()),
        _ => Ok(line.trim_end_matches(['\r', '\n']).to_owned()),
    }
}

/// Decodes a chunked body. The limit is what is left of the current chunk.
struct Chunks<R>(io::Take<R>);

impl<R: BufRead> Read for Chunks<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.0.limit() == 0 {
            let mut size = String::new();
            while size.is_empty() {
                size = line(self.0.get_mut())?;
            }
            self.0
                .set_limit(u64::from_str_radix(&size, 16).map_err(io::Error::other)?);
        }
        self.0.read(buffer)
    }
}

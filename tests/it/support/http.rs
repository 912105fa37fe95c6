//! A small HTTP server on a free loopback port, for the mocks.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

pub struct Request {
    pub method: String,
    pub path: String,
    pub body: Vec<u8>,
    pub stream: TcpStream,
    head: Vec<String>,
}

impl Request {
    fn read(stream: TcpStream) -> Option<Self> {
        let mut reader = BufReader::new(stream.try_clone().ok()?);
        let head: Vec<_> =
            reader.by_ref().lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
        let mut first = head.first()?.split(' ').map(String::from);
        let (method, path) = (first.next()?, first.next()?);
        let mut request = Self { method, path, body: Vec::new(), stream, head };
        request.body.resize(request.header("content-length").map_or(0, |it| it.parse().unwrap()), 0);
        reader.read_exact(&mut request.body).ok()?;
        Some(request)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        let mut headers = self.head.iter().filter_map(|line| line.split_once(": "));
        headers.find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }

    /// The body ends when the request is dropped.
    pub fn reply(&self, status: u16, headers: &[(&str, &str)], body: &[u8]) {
        let headers: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let head = format!("HTTP/1.1 {status} X\r\n{headers}Connection: close\r\n\r\n");
        let _ = (&self.stream).write_all(&[head.as_bytes(), body].concat());
    }

    pub fn reply_json(&self, status: u16, body: &serde_json::Value) {
        self.reply(status, &[("Content-Type", "application/json")], body.to_string().as_bytes());
    }

    pub fn wait_for_hang_up(&self) {
        let _ = (&self.stream).read(&mut [0]);
    }
}

pub struct Server {
    pub port: u16,
    ended: Arc<AtomicBool>,
}

impl Server {
    pub fn start(handle: impl Fn(Request) + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { port: listener.local_addr().unwrap().port(), ended: Arc::default() };
        let (handle, ended) = (Arc::new(handle), server.ended.clone());
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !ended.load(Ordering::SeqCst)) {
                let handle = handle.clone();
                std::thread::spawn(move || Request::read(stream).map(&*handle));
            }
        });
        server
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.ended.store(true, Ordering::SeqCst);
        // Wakes the listener, so that it sees the end.
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

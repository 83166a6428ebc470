//! A plain HTTP server on loopback, for plugins to call.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

pub struct MockHost {
    /// `HOST:PORT`.
    pub address: String,
    heads: Arc<Mutex<Vec<String>>>,
}

pub fn ok(stream: &mut TcpStream, body: &str) {
    // The server may have given up on the call.
    let _ = write!(stream, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{body}", body.len());
}

impl MockHost {
    /// `respond` gets a request's path, and writes the whole response.
    pub fn start(respond: impl Fn(&str, &mut TcpStream) + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let host = Self { address: listener.local_addr().unwrap().to_string(), heads: Arc::default() };
        let heads = host.heads.clone();
        let serve = Arc::new(move |mut stream: TcpStream| {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
            let head = lines.collect::<Vec<_>>().join("\n");
            heads.lock().unwrap().push(head.clone());
            respond(head.split(' ').nth(1).unwrap_or_default(), &mut stream);
        });
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let serve = serve.clone();
                std::thread::spawn(move || serve(stream));
            }
        });
        host
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    /// The request line and the headers of every request so far, also those that have not been answered yet.
    pub fn heads(&self) -> Vec<String> {
        self.heads.lock().unwrap().clone()
    }

    /// How many requests have begun like this.
    pub fn count(&self, start: &str) -> usize {
        self.heads().iter().filter(|head| head.starts_with(start)).count()
    }
}

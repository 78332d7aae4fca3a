//! A blocking HTTP/1.1 client that never retries, and is small enough to have ten thousand of.

use std::{
    io::{self, BufRead, BufReader, ErrorKind, Read, Write},
    net::{SocketAddr, TcpStream},
    thread,
    time::{Duration, Instant},
};

pub(super) struct Client {
    addr: SocketAddr,
    patience: Duration,
    /// Kept between requests, unless one failed or the server asked to close it.
    stream: Option<TcpStream>,
}

impl Client {
    pub(super) fn new(addr: SocketAddr, patience: Duration) -> Self {
        Self {
            addr,
            patience,
            stream: None,
        }
    }

    pub(super) fn is_connected(&self) -> bool {
        self.stream.is_some()
    }

    /// Sends `request` and reads the response, whose body must have a length.
    pub(super) fn exchange(&mut self, request: &str) -> io::Result<u16> {
        let stream = self.send(request)?;
        let mut reader = BufReader::new(&stream);
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            if reader.read_line(&mut head)? == 0 {
                return Err(ErrorKind::UnexpectedEof.into());
            }
        }
        let header = |name| head.lines().find_map(|line| line.strip_prefix(name));
        let number = |text: Option<&str>| text.and_then(|text| text.parse::<u32>().ok());
        let length = number(header("content-length: ")).unwrap_or(0);
        reader.read_exact(&mut vec![0; length as usize])?;
        let status = number(head.get(9..12)).ok_or(ErrorKind::InvalidData)?;
        self.stream = (header("connection: ") != Some("close")).then_some(stream);
        Ok(status as u16)
    }

    /// Sends `request` and gives the connection away.
    pub(super) fn send(&mut self, request: &str) -> io::Result<TcpStream> {
        self.connect()?;
        let mut stream = self.stream.take().ok_or(ErrorKind::NotConnected)?;
        stream.write_all(request.as_bytes())?;
        Ok(stream)
    }

    fn connect(&mut self) -> io::Result<()> {
        if self.stream.is_none() {
            let stream = TcpStream::connect_timeout(&self.addr, self.patience)?;
            stream.set_nodelay(true)?;
            stream.set_read_timeout(Some(self.patience))?;
            stream.set_write_timeout(Some(self.patience))?;
            self.stream = Some(stream);
        }
        Ok(())
    }
}

/// A `GET`. Each line of `headers` ends with CRLF.
pub(super) fn request(path: &str, headers: &str) -> String {
    format!("GET {path} HTTP/1.1\r\nhost: localhost\r\n{headers}\r\n")
}

pub(super) fn sleep_until(time: Instant) {
    thread::sleep(time.saturating_duration_since(Instant::now()));
}

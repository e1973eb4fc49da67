use std::{
    fmt,
    fs::{self, File},
    net::{Ipv4Addr, TcpListener},
    ops::Range,
};

/// Below the range from which Linux and macOS pick the source ports of outgoing connections.
const RANGE: Range<u16> = 20_000..30_000;

/// A loopback port that no other test, in this process or another, takes until this is dropped.
///
/// Binding port 0 and closing it again would not do: any connection could take the port before
/// its program has started, or while it restarts. It prints as `127.0.0.1:PORT`.
pub struct Port {
    pub number: u16,
    _claim: File,
}

impl Port {
    pub fn free() -> Self {
        let claims = std::env::temp_dir().join("plimsoll-test-ports");
        fs::create_dir_all(&claims).expect("create the folder of port claims");
        let claim = |number: u16| {
            let file = File::create(claims.join(number.to_string())).ok()?;
            file.try_lock().ok()?;
            TcpListener::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
            Some(Self {
                number,
                _claim: file,
            })
        };
        // A child that another thread is starting holds a copy of the trial listener for a moment.
        let port = RANGE.into_iter().find_map(claim).expect("a free port");
        while std::net::TcpStream::connect((Ipv4Addr::LOCALHOST, port.number)).is_ok() {
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
        port
    }

    pub fn url(&self) -> String {
        format!("http://{self}")
    }
}

impl fmt::Display for Port {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "127.0.0.1:{}", self.number)
    }
}

use std::{
    fmt,
    fs::{self, File},
    net::{Ipv4Addr, TcpListener, TcpStream},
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
            // A child that another thread is starting can hold the trial listener for a moment.
            TcpStream::connect((Ipv4Addr::LOCALHOST, number)).err()?;
            Some(Self {
                number,
                _claim: file,
            })
        };
        RANGE.into_iter().find_map(claim).expect("a free port")
    }

    /// The body of a plain HTTP reply. A status that is no success is an error.
    pub async fn send(&self, request: http::Request<Vec<u8>>) -> anyhow::Result<String> {
        let mut config = kube::Config::new(self.url().parse()?);
        config.default_retry = false;
        Ok(kube::Client::try_from(config)?
            .request_text(request)
            .await?)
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

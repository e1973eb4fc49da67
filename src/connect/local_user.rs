//! Which user of this machine is at the other end of a loopback connection. Linux lists every TCP
//! socket with its owner.

use std::io;
use std::net::{IpAddr, SocketAddr};

use anyhow::{Context, bail, ensure};

/// Root can read this process's memory anyway, and is who forwards a port into a pod.
const ROOT: u32 = 0;
const ESTABLISHED: &str = "01";
/// The kernel hands out its lists in pieces, and can skip a line if sockets close in between.
const ATTEMPTS: usize = 3;

/// The peer's uid. Fails, with words for the peer, unless that is the user who runs this process, or root.
pub(super) async fn require_own(local: SocketAddr, peer: SocketAddr) -> anyhow::Result<u32> {
    let (own, other) = owners(local, peer)
        .await
        .context("cannot tell which user is calling")?;
    ensure!(
        other == own || other == ROOT,
        "the caller is uid {other}, and this port belongs to uid {own}"
    );
    Ok(other)
}

/// `alice (uid 1000)`, or only the number if this machine's own list of users lacks it.
pub(super) async fn describe(uid: u32) -> String {
    let (users, uid) = (
        tokio::fs::read_to_string("/etc/passwd")
            .await
            .unwrap_or_default(),
        uid.to_string(),
    );
    let entry = users
        .lines()
        .find(|line| line.split(':').nth(2) == Some(&uid));
    match entry.and_then(|line| line.split(':').next()) {
        Some(name) => format!("{name} (uid {uid})"),
        None => format!("uid {uid}"),
    }
}

/// The uids at this end, and at the other.
async fn owners(local: SocketAddr, peer: SocketAddr) -> anyhow::Result<(u32, u32)> {
    for _ in 0..ATTEMPTS {
        // An IPv6 socket can call an IPv4 address, so the two ends may be in different lists.
        let mut sockets =
            (tokio::fs::read_to_string("/proc/net/tcp").await).context("/proc/net/tcp")?;
        match tokio::fs::read_to_string("/proc/net/tcp6").await {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            more => sockets += &more.context("/proc/net/tcp6")?,
        }
        if let Some(both) = owner(&sockets, local, peer).zip(owner(&sockets, peer, local)) {
            return Ok(both);
        }
    }
    bail!("no process of this machine holds the other end")
}

fn owner(sockets: &str, near: SocketAddr, far: SocketAddr) -> Option<u32> {
    let is = |text: &str, wanted: SocketAddr| {
        address(text) == Some((wanted.ip().to_canonical(), wanted.port()))
    };
    sockets.lines().find_map(|line| {
        let fields = Vec::from_iter(line.split_whitespace());
        let [_, from, to, state, _, _, _, uid, _, inode, ..] = fields[..] else {
            return None;
        };
        // A socket that its process has closed is listed as root's, whoever had it.
        let is_held = state == ESTABLISHED && inode != "0";
        (is_held && is(from, near) && is(to, far)).then(|| uid.parse().ok())?
    })
}

/// `ADDRESS:PORT` in hexadecimal. The address is in 32-bit words of the machine's byte order.
fn address(text: &str) -> Option<(IpAddr, u16)> {
    let (ip, port) = text.split_once(':')?;
    let word = |index: usize| {
        let digits = ip.get(8 * index..8 * index + 8)?;
        Some(u32::from_str_radix(digits, 16).ok()?.to_ne_bytes())
    };
    let ip = match ip.len() {
        8 => IpAddr::from(word(0)?),
        _ => {
            let words = [word(0)?, word(1)?, word(2)?, word(3)?];
            IpAddr::from(<[u8; 16]>::try_from(words.as_flattened()).ok()?)
        }
    };
    Some((ip.to_canonical(), u16::from_str_radix(port, 16).ok()?))
}

#[cfg(all(test, target_os = "linux", target_endian = "little"))]
mod tests {
    use tokio::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn a_socket_is_found_by_both_its_ends_in_either_list() {
        let sockets = "\
            sl local_address rem_address st tx_queue rx_queue tr tm->when retrnsmt uid timeout inode
            0: 0100007F:0050 0100007F:0001 01 0:0 00:0 0 1000 0 71 1
            1: 0100007F:0001 0100007F:0050 01 0:0 00:0 0 1001 0 72 1
            2: 0100007F:0002 0100007F:0050 05 0:0 03:0 0 0 0 0 3
            0: 0000000000000000FFFF00000100007F:0003 0000000000000000FFFF00000100007F:0050 01 0:0 00:0 0 1003 0 73 1
            1: 00000000000000000000000001000000:0004 00000000000000000000000001000000:0050 01 0:0 00:0 0 1004 0 74 1";
        for (near, far, uid) in [
            ("127.0.0.1:80", "127.0.0.1:1", Some(1000)),
            ("127.0.0.1:1", "127.0.0.1:80", Some(1001)),
            ("127.0.0.1:2", "127.0.0.1:80", None),
            ("127.0.0.1:3", "127.0.0.1:80", Some(1003)),
            ("[::1]:4", "[::1]:80", Some(1004)),
            ("127.0.0.2:1", "127.0.0.1:80", None),
            ("127.0.0.1:1", "127.0.0.1:81", None),
        ] {
            let found = owner(sockets, near.parse().unwrap(), far.parse().unwrap());
            assert_eq!(found, uid, "{near} to {far}");
        }
    }

    #[tokio::test]
    async fn a_caller_that_has_hung_up_is_not_taken_for_root() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let local = listener.local_addr().unwrap();
        let caller = TcpStream::connect(local).await.unwrap();
        let (_accepted, peer) = listener.accept().await.unwrap();
        require_own(local, peer).await.unwrap();
        caller
            .into_std()
            .unwrap()
            .shutdown(std::net::Shutdown::Both)
            .unwrap();
        require_own(local, peer).await.unwrap_err();
    }
}

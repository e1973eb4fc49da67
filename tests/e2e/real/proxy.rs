//! `plan` through a proxy on loopback, and past it.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufStream, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use crate::support::{ControlPlane, Port, plimsoll};

type Heads = Arc<Mutex<Vec<String>>>;

/// Tunnels every connection to the one server, and keeps the head of each request.
async fn serve(listener: TcpListener, server: String, heads: Heads) {
    let mut tunnels = JoinSet::new();
    while let Ok((client, _)) = listener.accept().await {
        let (mut client, server, heads) = (BufStream::new(client), server.clone(), heads.clone());
        tunnels.spawn(async move {
            let mut head = String::new();
            if client.fill_buf().await?.starts_with(&[5]) {
                head = accept_socks(&mut client).await?;
            } else {
                while client.read_line(&mut head).await? > "\r\n".len() {}
                client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
            }
            heads.lock().unwrap().push(head);
            let mut server = TcpStream::connect(server).await?;
            client.flush().await?;
            copy_bidirectional(&mut client, &mut server).await
        });
    }
}

/// Asks for a password, as RFC 1929 has it, and gives the message with which the client answers.
async fn accept_socks(client: &mut BufStream<TcpStream>) -> std::io::Result<String> {
    let mut messages = Vec::new();
    for reply in [&[5, 2][..], &[1, 0], &[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]] {
        let message = client.fill_buf().await?.to_vec();
        client.consume(message.len());
        messages.push(String::from_utf8_lossy(&message).into_owned());
        client.write_all(reply).await?;
        client.flush().await?;
    }
    Ok(messages.swap_remove(1))
}

#[tokio::test]
#[ignore = "needs a control plane"]
async fn plan_goes_through_the_proxy_unless_the_server_is_on_loopback() {
    let (plane, port, closed) = (ControlPlane::bare().await, Port::free(), Port::free());
    let (listener, heads) = (TcpListener::bind(port.to_string()).await, Heads::default());
    let mut proxy = JoinSet::new();
    proxy.spawn(serve(listener.unwrap(), plane.address(), heads.clone()));

    let text = std::fs::read_to_string(&plane.kubeconfig).unwrap();
    let plan = async |proxy_url: &str, variables: &[(&str, &str)]| {
        let mut config: Value = serde_json::from_str(&text).unwrap();
        config["clusters"][0]["cluster"]["proxy-url"] = json!(proxy_url);
        // A name that is not loopback's. Only the proxy can reach it, so nothing looks it up.
        if variables.contains(&("REMOTE", "1")) {
            config["clusters"][0]["cluster"]["server"] = "https://api.invalid:6443".into();
            config["clusters"][0]["cluster"]["tls-server-name"] = "127.0.0.1".into();
        }
        let config = plane.folder.write("proxied", &config.to_string());
        let mut command = plimsoll();
        command.args(["plan", "--kubeconfig"]).arg(config);
        let mut plan = plane.folder.spawn("plan", command.envs(variables.to_vec()));
        let succeeded = plan.wait().await.success();
        let heads = std::mem::take(&mut *heads.lock().unwrap());
        (succeeded, plan.log(), heads)
    };
    let (url, bare) = (port.url(), port.to_string());
    let (proxy, remote) = (("HTTPS_PROXY", url.as_str()), ("REMOTE", "1"));
    let cases: [(_, &[_], _); 6] = [
        ("", &[proxy, remote], true),
        ("", &[("https_proxy", &bare), remote], true),
        (
            "",
            &[proxy, ("NO_PROXY", ".example.com,10.0.0.0/8,"), remote],
            true,
        ),
        (&url, &[], true),
        (
            &url,
            &[("HTTPS_PROXY", &closed.url()), ("NO_PROXY", "*")],
            true,
        ),
        ("", &[proxy], false),
    ];
    for (proxy_url, variables, is_proxied) in cases {
        let (succeeded, log, heads) = plan(proxy_url, variables).await;
        let case = format!("{proxy_url:?} {variables:?}: {heads:?} {log}");
        assert!(
            succeeded && log.contains("no machine API is served"),
            "{case}"
        );
        assert_eq!(!heads.is_empty(), is_proxied, "{case}");
        assert!(
            heads.iter().all(|head| head.starts_with("CONNECT ")),
            "{case}"
        );
    }

    let (succeeded, _, heads) = plan(&format!("http://me:hunter2@{port}"), &[]).await;
    assert!(
        succeeded && heads[0].contains("Basic bWU6aHVudGVyMg=="),
        "{heads:?}"
    );
    let (succeeded, log, heads) = plan(&format!("socks5://me:a%40b@{port}"), &[]).await;
    assert!(
        succeeded && heads[0] == "\x01\x02me\x03a@b",
        "{heads:?} {log}"
    );
    for scheme in ["http", "ftp"] {
        let (succeeded, log, _) = plan(&format!("{scheme}://me:hunter2@{closed}"), &[]).await;
        let names_it = log.contains(&format!("through the proxy {closed}"));
        assert!(!succeeded && names_it && !log.contains("hunter2"), "{log}");
    }
}

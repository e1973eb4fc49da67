//! A user who has the chart's Role for viewers, and no other right.

use anyhow::ensure;
use plimsoll_sim::manifest::NAMESPACE;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::output;
use super::release::Release;
use crate::support::{Port, eventually, plimsoll, program, run};

const AS_GUEST: [&str; 3] = ["--context=guest", "-n", NAMESPACE];

impl Release {
    pub async fn assert_a_viewer_sees_all_and_changes_nothing(&self) {
        self.kubectl(&[
            "create",
            "rolebinding",
            "guest",
            "--role=plimsoll-viewer",
            "--user=guest",
        ]);
        let guest = |command, args: &[&str]| {
            let mut command = self.lab.client(command);
            command.args(args).args(AS_GUEST);
            command
        };
        for (line, code, text) in [
            ("status", 0, "is leading"),
            ("explain group/worker", 0, "worker"),
            ("explain deployment/kube-public/absent", 3, "absent"),
            ("history", 0, "the certificate for operator.plimsoll"),
            ("pause", 1, "\"plimsoll-operator-tls\" is forbidden"),
        ] {
            let answer = run(guest(plimsoll(), &Vec::from_iter(line.split(' '))), &[]).await;
            assert!(
                answer.0 == code && answer.1.contains(text),
                "{line}: {answer:?}"
            );
        }
        let mut dashboard = guest(plimsoll(), &["dashboard", "--listen=127.0.0.1:0"]);
        let mut dashboard = self.lab.folder.spawn("dashboard", &mut dashboard);
        let url = dashboard.dashboard_url().await;
        eventually("the dashboard shows the group", async || {
            let page = get(&url).await?;
            ensure!(page.contains("worker"), "{page}");
            Ok(())
        })
        .await;

        for question in [
            "get secret/plimsoll-operator-tls",
            "get secret/plimsoll-actuator-tls",
            "list secrets",
            "create pods",
            "create pods --subresource=exec",
            "create serviceaccounts --subresource=token",
        ] {
            let args = Vec::from_iter(["auth", "can-i"].into_iter().chain(question.split(' ')));
            let answer = guest(program("kubectl"), &args).output().unwrap();
            assert_eq!(answer.stdout, b"no\n", "{question}");
        }

        // With all that it can get, and past the command line.
        let files = [
            ("cert", "tls.crt"),
            ("key", "tls.key"),
            ("cacert", "ca.crt"),
        ]
        .map(|(flag, part)| {
            let template = format!("-o=go-template={{{{index .data {part:?} | base64decode}}}}");
            let args = ["get", "secret/plimsoll-viewer-tls", &template];
            let pem = output(&mut guest(program("kubectl"), &args));
            format!("-{flag}={}", self.lab.folder.write(part, &pem).display())
        });
        let (port, leader) = (Port::free(), self.leader());
        let args = ["port-forward", &leader, &format!("{}:8086", port.number)];
        for method in ["Apply", "SetPaused"] {
            let mut forward = self
                .lab
                .folder
                .spawn("forward", &mut guest(program("kubectl"), &args));
            forward.until_logged("Forwarding from").await;
            let mut call = program("grpcurl");
            call.args(&files).arg("-authority=actuator.plimsoll");
            let method = format!("plimsoll.v1.ActuatorService/{method}");
            let (_, text) = run(call, &[&port.to_string(), &method]).await;
            assert!(
                text.contains("Code: PermissionDenied") && text.contains("operator.plimsoll"),
                "{text}"
            );
        }
    }
}

async fn get(url: &str) -> anyhow::Result<String> {
    let url: http::Uri = url.parse()?;
    let (host, mut page) = (url.authority().unwrap().as_str(), String::new());
    let mut stream = TcpStream::connect(host).await?;
    let request = format!("GET {} HTTP/1.0\r\nHost: {host}\r\n\r\n", url.path());
    stream.write_all(request.as_bytes()).await?;
    stream.read_to_string(&mut page).await?;
    Ok(page)
}

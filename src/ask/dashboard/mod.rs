//! `plimsoll dashboard`.

mod feed;
mod secret;
mod server;
mod subject;
mod views;

use std::net::SocketAddr;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use tokio::net::TcpListener;

use crate::ask::client::Target;
use crate::flags::values;
use crate::show::text::emit;
use secret::Secret;

#[derive(clap::Args, Debug)]
pub struct Args {
    /// Where to serve the page, on loopback; port 0 takes a free one
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:8087", value_parser = values::address)]
    listen: SocketAddr,
    #[command(flatten)]
    target: Target,
}

pub async fn run(Args { listen, target }: Args) -> anyhow::Result<ExitCode> {
    ensure!(
        listen.ip().is_loopback(),
        "--listen={listen} is not on loopback, and the page is not encrypted; write 127.0.0.1:{}",
        listen.port()
    );
    let socket = TcpListener::bind(listen).await;
    let socket = socket.with_context(|| format!("cannot listen on {listen} (--listen)"))?;
    let secret = Secret::new()?;
    emit(&format!(
        "The dashboard is at http://{}/{secret}/ until you press Ctrl-C.\n",
        socket.local_addr()?
    ))?;
    server::serve(socket, secret, target).await?;
    Ok(ExitCode::SUCCESS)
}

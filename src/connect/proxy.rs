//! Which proxy leads to an API server, by the rules that kubectl's users know.

use std::net::IpAddr;

use anyhow::Context;
use http::Uri;
use ipnet::IpNet;

/// The kubeconfig's `proxy-url` always holds. `NO_PROXY` makes exceptions only to `HTTPS_PROXY`.
pub(super) fn choose(proxy_url: Option<String>, server: &Uri) -> anyhow::Result<Option<Uri>> {
    if let Some(url) = proxy_url.filter(|url| !url.is_empty()) {
        return parse(&url).context("proxy-url is not a URL").map(Some);
    }
    let no_proxy = variable("NO_PROXY").unwrap_or_default();
    from_environment(variable("HTTPS_PROXY"), &no_proxy, server)
}

fn variable(name: &str) -> Option<String> {
    let read = |name: &str| std::env::var(name).ok().filter(|text| !text.is_empty());
    read(name).or_else(|| read(&name.to_lowercase()))
}

fn from_environment(
    proxy: Option<String>,
    no_proxy: &str,
    server: &Uri,
) -> anyhow::Result<Option<Uri>> {
    let is_exempt = is_loopback(server) || no_proxy.split(',').any(|entry| covers(entry, server));
    let Some(proxy) = proxy.filter(|_| !is_exempt) else {
        return Ok(None);
    };
    parse(&proxy).context("HTTPS_PROXY is not a URL").map(Some)
}

fn parse(url: &str) -> Option<Uri> {
    let scheme = if url.contains("://") { "" } else { "http://" };
    format!("{scheme}{}", url.trim()).parse().ok()
}

fn host_of(url: &Uri) -> String {
    let host = url.host().unwrap_or_default();
    host.trim_matches(['[', ']']).to_lowercase()
}

fn is_loopback(url: &Uri) -> bool {
    let host = host_of(url);
    host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

/// Whether one entry of `NO_PROXY` names the server. One that makes no sense names nothing.
fn covers(entry: &str, server: &Uri) -> bool {
    let (entry, host) = (entry.trim().to_lowercase(), host_of(server));
    let range = entry.parse::<IpNet>().ok();
    if let Some(range) = range.or(entry.parse::<IpAddr>().ok().map(IpNet::from)) {
        return host.parse().is_ok_and(|ip: IpAddr| range.contains(&ip));
    }
    let usual_port = match server.scheme_str() {
        Some("http") => 80,
        _ => 443,
    };
    let port = format!(":{}", server.port_u16().unwrap_or(usual_port));
    let name = entry.strip_suffix(&port).unwrap_or(&entry);
    match name.trim_matches(['[', ']']).trim_start_matches('*') {
        "" => entry == "*",
        domain if domain.starts_with('.') => host.ends_with(domain),
        name => host == name || host.ends_with(&format!(".{name}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(proxy: &str, no_proxy: &str, server: &str) -> Option<String> {
        let proxy = from_environment(Some(proxy.into()), no_proxy, &server.parse().unwrap());
        proxy.unwrap().map(|url| url.to_string())
    }

    #[test]
    fn no_proxy_names_hosts_domains_addresses_ranges_and_ports() {
        let cases = [
            (
                "https://api.Lab.example:6443",
                "* a,* api.lab.example lab.example .example *.lab.example ,x,,LAB.example, lab.example:6443",
                ", b.example .api.lab.example lab.example:443 10.0.0.0/8 <local> *. [",
            ),
            (
                "https://10.1.2.3",
                "10.1.2.3 10.0.0.0/8 10.1.2.3:443",
                "10.1.2.4 10.2.0.0/16 10.1.2.3:6443 ::/0",
            ),
            (
                "https://[fd00::1]:6443",
                "fd00::1 fd00::/8 [fd00::1] [fd00::1]:6443",
                "fd00::2 0.0.0.0/0",
            ),
        ];
        for (server, direct, proxied) in cases {
            for (lists, is_direct) in [(direct, true), (proxied, false)] {
                for list in lists.split(' ') {
                    let proxy = chosen("http://proxy.example", list, server);
                    assert_eq!(proxy.is_none(), is_direct, "{server} with {list}");
                }
            }
        }
    }

    #[test]
    fn a_proxy_needs_no_scheme_and_never_leads_to_loopback() {
        for local in [
            "https://127.0.0.1:6443",
            "https://localhost",
            "https://[::1]",
        ] {
            assert_eq!(chosen("localhost:3128", "", local), None);
        }
        let proxy = chosen("localhost:3128", "", "https://api.example");
        assert_eq!(proxy.as_deref(), Some("http://localhost:3128/"));
    }
}

//! Fetching an image from a URL without letting the caller reach into the local network.
//!
//! Each hop is resolved here, judged, and then pinned to the addresses that were judged.

use super::images::too_large;
use crate::base::error::{Code, Error, Result};
use crate::base::limits;
use ipnet::IpNet;
use reqwest::{Client, header::LOCATION, redirect::Policy};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::LazyLock;
use url::{Host, Url};

static INTERNAL: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    let v4 = "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 192.168.0.0/16 \
              198.18.0.0/15 224.0.0.0/3";
    let v6 = "::/96 64:ff9b:1::/48 2001::/32 2002::/16 fc00::/7 fe80::/9 ff00::/8";
    [v4, v6]
        .iter()
        .flat_map(|list| list.split_whitespace())
        .map(|net| net.parse().expect("a network"))
        .collect()
});

fn is_internal(address: IpAddr) -> bool {
    let address = match address.to_canonical() {
        // NAT64 carries an IPv4 address in its last four bytes.
        IpAddr::V6(v6) if v6.segments()[..6] == [0x64, 0xff9b, 0, 0, 0, 0] => {
            Ipv4Addr::from(v6.to_bits() as u32).into()
        }
        address => address,
    };
    INTERNAL.iter().any(|net| net.contains(&address))
}

/// An entry is a host, a host and a port, or an origin.
fn is_listed(url: &Url, allowed: &[String]) -> bool {
    let host = url.host_str().unwrap_or_default();
    let with_port = format!("{host}:{}", url.port_or_known_default().unwrap_or(0));
    let is_match = |entry: &String| {
        let entry = entry.trim_end_matches('/');
        if entry.contains("://") {
            return Url::parse(entry).is_ok_and(|listed| listed.origin() == url.origin());
        }
        let forms = [host, host.trim_matches(['[', ']']), &with_port];
        forms.iter().any(|form| form.eq_ignore_ascii_case(entry))
    };
    allowed.iter().any(is_match)
}

fn failed(cause: impl Into<anyhow::Error>) -> Error {
    Code::InvalidArgument.error(format!(
        "the download failed: {}",
        cause.into().root_cause()
    ))
}

async fn addresses(url: &Url, allowed: &[String]) -> Result<Vec<SocketAddr>> {
    let (Some(host), Some(port), "http" | "https") =
        (url.host(), url.port_or_known_default(), url.scheme())
    else {
        return Err(Code::InvalidArgument.error("only http and https URLs are fetched"));
    };
    let addresses: Vec<SocketAddr> = match host {
        Host::Domain(name) => tokio::net::lookup_host((name, port))
            .await
            .map_err(failed)?
            .collect(),
        Host::Ipv4(address) => vec![(address, port).into()],
        Host::Ipv6(address) => vec![(address, port).into()],
    };
    if !is_listed(url, allowed) && addresses.iter().any(|address| is_internal(address.ip())) {
        let error = Code::Forbidden.error(format!(
            "{host} is a loopback, private or link-local address"
        ));
        return Err(error.hint(
            "Attach the file by path, or have the operator add the host to attachmentAllowedHosts.",
        ));
    }
    Ok(addresses)
}

async fn follow(mut url: Url, allowed: &[String]) -> Result<Vec<u8>> {
    #[allow(
        deprecated,
        reason = "the default provider is a large C build, and only images are fetched"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    for _ in 0..=limits::REDIRECTS {
        let pinned = addresses(&url, allowed).await?;
        let mut client = Client::builder()
            .no_proxy()
            .redirect(Policy::none())
            .user_agent(crate::base::NAME);
        if url.scheme() == "http" {
            // Loading the system's certificates takes longer than a small download.
            client = client.tls_certs_only([]);
        }
        let client = client
            .resolve_to_addrs(url.host_str().unwrap_or_default(), &pinned)
            .build()
            .map_err(failed)?;
        let mut response = client.get(url.clone()).send().await.map_err(failed)?;
        if let Some(next) = response
            .headers()
            .get(LOCATION)
            .filter(|_| response.status().is_redirection())
        {
            url = url.join(next.to_str().map_err(failed)?).map_err(failed)?;
            continue;
        }
        if !response.status().is_success() {
            return Err(
                Code::InvalidArgument.error(format!("the server answered {}", response.status()))
            );
        }
        let mut bytes = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(failed)? {
            if bytes.len() + chunk.len() > limits::IMAGE_BYTES {
                return Err(too_large());
            }
            bytes.extend_from_slice(&chunk);
        }
        return Ok(bytes);
    }
    Err(Code::TooLarge.error(format!(
        "it is over the limit of {} redirects",
        limits::REDIRECTS
    )))
}

pub async fn download(url: Url, allowed: &[String]) -> Result<Vec<u8>> {
    let late = || {
        Code::TooLarge.error(format!(
            "it is over the limit of {} s for a download",
            limits::DOWNLOAD_TIME.as_secs()
        ))
    };
    tokio::time::timeout(limits::DOWNLOAD_TIME, follow(url, allowed))
        .await
        .unwrap_or_else(|_| Err(late()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn internal_addresses_are_known_in_every_spelling() {
        let internal = "127.0.0.1 0.0.0.0 10.1.2.3 172.31.0.1 192.168.1.1 169.254.169.254 100.64.0.1 255.255.255.255 :: ::1 \
                        ::ffff:127.0.0.1 ::ffff:10.0.0.1 64:ff9b::a00:1 fe80::1 fd00::1 2002:7f00:1::";
        for address in internal.split_whitespace() {
            assert!(is_internal(address.parse().unwrap()), "{address}");
        }
        for address in [
            "203.0.113.7",
            "172.32.0.1",
            "2001:db8::1",
            "64:ff9b::cb00:7107",
        ] {
            assert!(!is_internal(address.parse().unwrap()), "{address}");
        }
    }

    #[test]
    fn the_allowlist_takes_a_host_or_a_host_and_port() {
        let listed = |url: &str| {
            is_listed(
                &url.parse().unwrap(),
                &["Files.Test".into(), "127.0.0.1:81".into(), "::1".into()],
            )
        };
        assert!(
            listed("http://files.test:9/a")
                && listed("http://0x7f.1:81/")
                && listed("http://[::1]/")
        );
        assert!(!listed("http://127.0.0.1:82/") && !listed("http://files.test.example/"));
    }

    #[test]
    fn an_origin_in_the_allowlist_holds_to_its_scheme_and_port() {
        let listed = |url: &str| is_listed(&url.parse().unwrap(), &["https://A.test/".into()]);
        assert!(listed("https://a.test:443/a.png"));
        assert!(!listed("http://a.test/") && !listed("https://a.test:8/"));
    }

    #[tokio::test]
    async fn a_download_that_trickles_ends_at_its_deadline() {
        let server = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/a.png", server.local_addr().unwrap())
            .parse()
            .unwrap();
        let fetching = tokio::spawn(async { download(url, &["127.0.0.1".into()]).await });
        let _silent = server.accept().await.unwrap();
        tokio::time::pause();
        assert!(fetching.await.unwrap().unwrap_err().error.contains("30 s"));
    }
}

//! Reads the address and the credentials of an API server, as often as they may have changed.

use std::fs;

use anyhow::{Context, anyhow, ensure};
use kube::Config;
use kube::config::{AuthInfo, ExecAuthCluster, Kubeconfig};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::proxy;

pub(crate) struct Source {
    place: Place,
    /// From `--context`.
    named_context: Option<String>,
    /// The one that was read last. `kubectl config use-context` must not move a running autoscaler.
    context_in_use: Option<String>,
}

enum Place {
    File(String),
    /// `$KUBECONFIG` or `~/.kube/config`, whichever this names.
    Usual(&'static str),
    /// The pod's account, and what to say outside a pod.
    Pod(&'static str),
}

impl Source {
    pub fn file(path: &str, context: Option<&str>) -> Self {
        Self::new(Place::File(path.into()), context)
    }

    pub fn pod(otherwise: &'static str) -> Self {
        Self::new(Place::Pod(otherwise), None)
    }

    /// Where kubectl would look. A kubeconfig that is broken must not fall back to another cluster.
    pub fn usual(context: Option<&str>) -> Self {
        let named = std::env::var_os("KUBECONFIG").is_some_and(|paths| !paths.is_empty());
        let at_home = std::env::home_dir().is_some_and(|home| home.join(".kube/config").exists());
        let place = if named {
            Place::Usual("$KUBECONFIG")
        } else if at_home || context.is_some() {
            Place::Usual("~/.kube/config")
        } else {
            Place::Pod("no cluster to talk to: give --kubeconfig, set KUBECONFIG, or run in a pod")
        };
        Self::new(place, context)
    }

    fn new(place: Place, context: Option<&str>) -> Self {
        Self {
            place,
            named_context: context.map(Into::into),
            context_in_use: None,
        }
    }

    /// What the files hold now.
    pub fn read(&mut self) -> anyhow::Result<Config> {
        let (file, name) = match &self.place {
            Place::File(path) => (Kubeconfig::read_from(path), path.clone()),
            Place::Usual(name) => (Kubeconfig::read(), format!("in {name}")),
            Place::Pod(otherwise) => {
                let mut config = Config::incluster().context(*otherwise)?;
                read_token(&mut config.auth_info)?;
                return Ok(config);
            }
        };
        let config = file.map_err(Into::into).and_then(|file| self.select(file));
        // The parser's later lines quote the file, which holds credentials.
        config.map_err(|error| {
            let cause = crate::show::text::describe(error.as_ref());
            let cause = cause.lines().next().unwrap_or_default();
            anyhow!("cannot use the kubeconfig {name}: {cause}")
        })
    }

    fn select(&mut self, file: Kubeconfig) -> anyhow::Result<Config> {
        let exists = |name: &String| file.contexts.iter().any(|x| x.name == *name);
        let name = (self.named_context.clone())
            .or(self.context_in_use.clone().filter(exists))
            .or(file.current_context.clone())
            .context("current-context is not set")?;
        let config = config_of(file, &name)?;
        self.context_in_use = Some(name);
        Ok(config)
    }
}

/// kube's own loader fails on a `NO_PROXY` that kubectl takes, such as one that ends in a comma.
fn config_of(file: Kubeconfig, name: &str) -> anyhow::Result<Config> {
    let context = file.contexts.into_iter().find(|x| x.name == name);
    let context = context.and_then(|x| x.context);
    let context = context.with_context(|| format!("it has no context {name:?}"))?;
    let cluster = file
        .clusters
        .into_iter()
        .find(|x| x.name == context.cluster);
    let cluster = cluster.and_then(|x| x.cluster);
    let cluster = cluster.with_context(|| format!("it has no cluster {:?}", context.cluster))?;
    let mut users = file.auth_infos.into_iter();
    let user = users.find(|x| Some(&x.name) == context.user.as_ref());
    let mut auth_info = user.and_then(|x| x.auth_info).unwrap_or_default();
    read_token(&mut auth_info)?;

    // This conversion also loads the authority, from its file or its data.
    let loaded = ExecAuthCluster::try_from(&cluster)?;
    let root_cert = loaded.certificate_authority_data.as_deref().map(|pem| {
        let certificates = CertificateDer::pem_slice_iter(pem).map(|x| x.map(|der| der.to_vec()));
        certificates.collect::<Result<_, _>>()
    });
    if let Some(exec) = auth_info.exec.as_mut().filter(|x| x.provide_cluster_info) {
        exec.cluster = Some(loaded);
    }
    let server = cluster.server.context("its cluster has no server")?;
    let mut config = Config::new(server.parse().context("its server is not a URL")?);
    config.default_namespace = context.namespace.unwrap_or(config.default_namespace);
    config.root_cert = root_cert.transpose().context("certificate-authority")?;
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify.unwrap_or(false);
    config.tls_server_name = cluster.tls_server_name;
    config.proxy_url = proxy::choose(cluster.proxy_url, &config.cluster_url)?;
    config.auth_info = auth_info;
    Ok(config)
}

/// As in client-go, a token's file may end in a newline, and outweighs a token beside it.
fn read_token(user: &mut AuthInfo) -> anyhow::Result<()> {
    let Some(path) = user.token_file.take().filter(|path| !path.is_empty()) else {
        return Ok(());
    };
    let read = || {
        let text = fs::read_to_string(&path)?;
        ensure!(!text.trim().is_empty(), "it is empty");
        Ok(text.trim().to_owned())
    };
    match read() {
        Ok(token) => user.token = Some(token.into()),
        Err(_) if user.token.is_some() => {}
        Err(error) => return Err(error.context(format!("cannot read the token in {path}"))),
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn kubeconfig(current: &str, contexts: &[&str], user: &Value) -> String {
        let cluster =
            |name| json!({"name": name, "cluster": {"server": format!("https://{name}")}});
        let context = |name| json!({"name": name, "context": {"cluster": name, "user": "me"}});
        let file = json!({
            "current-context": current,
            "clusters": contexts.iter().map(cluster).collect::<Value>(),
            "contexts": contexts.iter().map(context).collect::<Value>(),
            "users": [{"name": "me", "user": user}],
        });
        file.to_string()
    }

    #[test]
    fn the_context_in_use_is_kept_for_as_long_as_it_exists() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut source = Source::file(file.path().to_str().unwrap(), None);
        for (current, contexts, host) in [
            ("a", &["a", "b"][..], "a"),
            ("b", &["a", "b"], "a"),
            ("b", &["b"], "b"),
        ] {
            fs::write(&file, kubeconfig(current, contexts, &json!({}))).unwrap();
            assert_eq!(source.read().unwrap().cluster_url.host(), Some(host));
        }
    }

    #[test]
    fn a_token_file_is_found_beside_the_kubeconfig_and_outweighs_a_token() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("relative");
        let token = |user: Value| {
            fs::write(&path, kubeconfig("a", &["a"], &user)).unwrap();
            let config = Source::file(path.to_str().unwrap(), None).read();
            config.map(|config| json!(config.auth_info)["token"].clone())
        };
        let both = json!({"tokenFile": "./token-file", "token": "first"});
        assert_eq!(token(both.clone()).unwrap(), "first");
        let error = token(json!({"tokenFile": "./token-file"})).unwrap_err();
        assert!(error.to_string().contains("token-file"), "{error}");
        fs::write(folder.path().join("token-file"), "second\n").unwrap();
        assert_eq!(token(both).unwrap(), "second");
    }
}

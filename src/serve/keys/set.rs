//! Which keys of a release stay, and which are made anew.

use super::authority::Authority;
use crate::connect::{Pem, Role};

pub(super) type Keys = Pem<Vec<u8>>;

/// The order of every array here.
pub(super) const ROLES: [Role; 5] = [
    Role::Collector,
    Role::Engine,
    Role::Actuator,
    Role::Operator,
    Role::Viewer,
];

/// No authority's key is kept, so if one of the first four is missing, all are made anew. The
/// viewer has an authority of its own, which only the actuator trusts, so it can be replaced alone.
pub(super) fn complete(found: [Option<Keys>; 5]) -> anyhow::Result<[Keys; 5]> {
    let [collector, engine, actuator, operator, viewer] = found;
    let [collector, engine, mut actuator, operator] = match (collector, engine, actuator, operator)
    {
        (Some(a), Some(b), Some(c), Some(d)) => [a, b, c, d],
        _ => {
            let authority = Authority::new("plimsoll")?;
            let [a, b, c, d, _] = ROLES;
            let [a, b, c, d] = [a, b, c, d].map(|role| authority.issue(role));
            [a?, b?, c?, d?]
        }
    };
    let viewer = match viewer.filter(|viewer| viewer.ca == actuator.ca) {
        Some(viewer) => viewer,
        None => {
            let mut viewer = Authority::new("plimsoll viewer")?.issue(Role::Viewer)?;
            // Not from the actuator's own, which would go on trusting the last viewer.
            viewer.ca = [operator.ca.trim_ascii_end(), b"\n", &viewer.ca].concat();
            actuator.ca.clone_from(&viewer.ca);
            viewer
        }
    };
    Ok([collector, engine, actuator, operator, viewer])
}

#[cfg(test)]
mod tests {
    use rustls::pki_types::ServerName;

    use super::*;
    use crate::connect::Credentials;

    async fn accepts(role: Role, server: &Keys, client: &Keys) -> bool {
        let [server, client] = [server, client].map(|x| Credentials::from_pem(x.clone()).unwrap());
        let (near, far) = tokio::io::duplex(1 << 16);
        let name = ServerName::try_from(role.dns_name()).unwrap();
        let (accepted, connected) = tokio::join!(
            server.acceptor().accept(far),
            client.connector().connect(name, near)
        );
        accepted.is_ok() && connected.is_ok()
    }

    fn without(keys: &[Keys; 5], index: usize) -> [Keys; 5] {
        let mut found = keys.clone().map(Some);
        found[index] = None;
        complete(found).unwrap()
    }

    #[tokio::test]
    async fn a_whole_set_stays_and_only_the_actuator_trusts_its_viewer() {
        let keys = complete(Default::default()).unwrap();
        assert!(complete(keys.clone().map(Some)).unwrap() == keys);
        let [collector, engine, actuator, operator, viewer] = &keys;
        for (role, server) in ROLES.into_iter().zip([collector, engine, actuator]) {
            assert!(accepts(role, server, actuator).await && accepts(role, server, operator).await);
            assert_eq!(accepts(role, server, viewer).await, role == Role::Actuator);
        }
    }

    #[tokio::test]
    async fn a_new_viewer_shuts_out_the_old_one_and_no_other() {
        let old = complete(Default::default()).unwrap();
        let new = without(&old, 4);
        assert!((0..4).all(|index| new[index].key == old[index].key));
        for (client, is_let_in) in [(&new[4], true), (&old[3], true), (&old[4], false)] {
            assert_eq!(accepts(Role::Actuator, &new[2], client).await, is_let_in);
        }
    }

    #[tokio::test]
    async fn the_loss_of_any_other_key_replaces_all() {
        let old = complete(Default::default()).unwrap();
        for index in 0..4 {
            let new = without(&old, index);
            for (new_keys, old_keys) in new.iter().zip(&old) {
                let ca = new_keys.ca.clone();
                let leaked = Pem {
                    ca,
                    ..old_keys.clone()
                };
                assert!(accepts(Role::Actuator, &new[2], new_keys).await);
                assert!(!accepts(Role::Actuator, &new[2], &leaked).await);
            }
        }
    }
}

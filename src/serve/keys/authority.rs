//! A certificate authority whose key is never stored, so that nobody can sign more with it.

use jiff::ToSpan;
use jiff::tz::TimeZone;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};

use crate::connect::{Pem, Role};

pub(super) struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub fn new(name: &str) -> anyhow::Result<Self> {
        let mut params = for_ten_years(name, Vec::new())?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate()?)?;
        Ok(Self(issuer))
    }

    /// A new key and its certificate, which trust this authority.
    pub fn issue(&self, role: Role) -> anyhow::Result<Pem<Vec<u8>>> {
        let mut params = for_ten_years(role.dns_name(), vec![role.dns_name().into()])?;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![
            ExtendedKeyUsagePurpose::ServerAuth,
            ExtendedKeyUsagePurpose::ClientAuth,
        ];
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        Ok(Pem {
            cert: params.signed_by(&key, &self.0)?.pem().into(),
            key: key.serialize_pem().into(),
            ca: self.0.pem().into(),
        })
    }
}

/// From yesterday, since the clocks of nodes differ.
fn for_ten_years(name: &str, dns_names: Vec<String>) -> anyhow::Result<CertificateParams> {
    #[expect(clippy::disallowed_methods, reason = "peers check it in real time")]
    let today = jiff::Timestamp::now().to_zoned(TimeZone::UTC).date();
    let mut params = CertificateParams::new(dns_names)?;
    params.distinguished_name.push(DnType::CommonName, name);
    [params.not_before, params.not_after] = [today.yesterday()?, today.checked_add(10.years())?]
        .map(|day| rcgen::date_time_ymd(day.year().into(), day.month() as u8, day.day() as u8));
    Ok(params)
}

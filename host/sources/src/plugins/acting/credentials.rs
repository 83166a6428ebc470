//! What a Secret adds to a plugin's requests to one host.

use api::Json;
use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::header::HeaderValue;
use serde_json::Value;
use transport::HostCertificates;

/// A shorter text could be in a response by chance.
const SHORTEST_RECOGNIZED: usize = 8;

#[derive(Default)]
pub struct Credentials {
    pub certificates: HostCertificates,
    pub authorization: Option<HeaderValue>,
    /// The token or the password, as it is sent.
    secret_text: String,
}

impl Credentials {
    /// An error never quotes the Secret.
    pub fn read(secret: &Value) -> Result<Self, &'static str> {
        let bytes = |key: &str| BASE64_STANDARD.decode(secret["data"][key].text()).ok().filter(|own| !own.is_empty());
        // A file that the Secret was made from may begin with a byte order mark, and end with a newline.
        let text =
            |key| Some(String::from_utf8_lossy(api::encoding::strip_bom(&bytes(key)?).trim_ascii()).into_owned());
        let (scheme, secret_text) = match (text("token"), text("username")) {
            (Some(token), _) => ("Bearer", token),
            (None, Some(user)) => {
                ("Basic", BASE64_STANDARD.encode([user, text("password").unwrap_or_default()].join(":")))
            }
            (None, None) => ("", String::new()),
        };
        let header = (!scheme.is_empty()).then(|| HeaderValue::try_from(format!("{scheme} {secret_text}")));
        let mut authorization = header.transpose().map_err(|_| "its token has a character that no header can hold")?;
        authorization.iter_mut().for_each(|header| header.set_sensitive(true));
        let certificates = HostCertificates { ca: bytes("ca.crt"), identity: bytes("tls.crt").zip(bytes("tls.key")) };
        if authorization.is_none() && certificates == HostCertificates::default() {
            return Err("it needs the key token, username and password, ca.crt, or tls.crt and tls.key");
        }
        Ok(Self { certificates, authorization, secret_text })
    }

    /// Whether a part of a response repeats the token, as some error pages do.
    pub fn are_quoted_in(&self, part: &[u8]) -> bool {
        self.secret_text.len() >= SHORTEST_RECOGNIZED && String::from_utf8_lossy(part).contains(&self.secret_text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn header(entries: &[(&str, &str)]) -> Result<Option<HeaderValue>, &'static str> {
        let data: Value = entries.iter().map(|(key, text)| (*key, BASE64_STANDARD.encode(text))).collect();
        Credentials::read(&serde_json::json!({ "data": data })).map(|own| own.authorization)
    }

    #[test]
    fn a_secret_made_from_a_saved_file_gives_a_clean_header() {
        assert_eq!(header(&[("token", "\u{feff}abc \r\n")]).unwrap().unwrap(), "Bearer abc");
        assert_eq!(header(&[("username", "a\n"), ("password", "b\n")]).unwrap().unwrap(), "Basic YTpi");
        assert_eq!(header(&[("ca.crt", "x")]), Ok(None));
        assert!(header(&[("token", "a\nb")]).is_err() && header(&[("tokn", "a")]).is_err());
    }
}

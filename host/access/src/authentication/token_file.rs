//! `--token-auth-file`.

use std::collections::HashMap;
use std::sync::Arc;

use api::request::User;
use ring::digest::{SHA256, digest};

/// Users by their tokens' hashes, so that the time of a lookup says nothing about a token.
pub struct TokenFile(HashMap<Vec<u8>, Arc<User>>);

impl TokenFile {
    /// No error quotes the file, since that is full of secrets.
    pub fn parse([bytes]: [&[u8]; 1]) -> Result<Self, String> {
        let mut users = HashMap::new();
        let text = std::str::from_utf8(bytes).map_err(|_| "line 1: the file is not UTF-8 text")?;
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        for (line, number) in text
            .lines()
            .map(str::trim)
            .zip(1..)
            .filter(|(line, _)| !line.trim_matches(',').is_empty() && !line.starts_with('#'))
        {
            let tight = line.split(',').map(str::trim).collect::<Vec<_>>().join(",");
            let record = csv::ReaderBuilder::new()
                .has_headers(false)
                .from_reader(tight.as_bytes())
                .records()
                .next()
                .and_then(Result::ok)
                .unwrap_or_default();
            let fields: Vec<&str> = record.iter().map(str::trim).collect();
            let (token, name, uid, groups) = match fields[..] {
                [token, name, uid, ref groups @ ..]
                    if !token.is_empty() && !name.is_empty() && line.matches('"').count() % 2 == 0 =>
                {
                    (token, name, uid, groups)
                }
                _ => return Err(format!("line {number}: expected token,user,uid and optionally \"group1,group2\"")),
            };
            if groups.iter().skip(1).any(|extra| !extra.is_empty()) {
                return Err(format!("line {number}: several groups go in one quoted field, as in \"group1,group2\""));
            }
            let groups: Vec<&str> =
                groups.iter().flat_map(|groups| groups.split(',')).filter(|group| !group.is_empty()).collect();
            let user = User { uid: uid.into(), ..User::new(name, &groups) }.authenticated();
            if users.insert(digest(&SHA256, token.as_bytes()).as_ref().to_vec(), Arc::new(user)).is_some() {
                return Err(format!("line {number}: this token is also on an earlier line"));
            }
        }
        Ok(Self(users))
    }

    pub fn user(&self, token: &str) -> Option<Arc<User>> {
        self.0.get(digest(&SHA256, token.as_bytes()).as_ref()).cloned()
    }
}

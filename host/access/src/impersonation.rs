//! The `Impersonate-*` headers.

use crate::headers::{extras, header, header_values};
use api::request::{Action, User};
use api::{Result, Status};
use axum::http::HeaderMap;
use model::Authorizer;

/// The user to act as, if the request names one and its sender may assume every part of that identity.
pub async fn impersonated(
    authorizer: &(dyn Authorizer + 'static),
    sender: &User,
    headers: &HeaderMap,
) -> Result<Option<User>> {
    if !headers.keys().any(|name| name.as_str().starts_with("impersonate-")) {
        return Ok(None);
    }
    let mut user = User {
        name: header(headers, "impersonate-user").into(),
        uid: header(headers, "impersonate-uid").into(),
        groups: header_values(headers, "impersonate-group"),
        extra: extras(headers, "impersonate-extra-"),
    };
    if user.name.is_empty() {
        return Err(Status::bad_request("groups, a uid or extras were requested without impersonating a user"));
    }
    let on = |group, resource: &str, name: &str| Action::on("impersonate".into(), group, resource, "", name);
    let account = user
        .as_service_account()
        .map(|(namespace, name)| Action::on("impersonate".into(), "", "serviceaccounts", namespace, name));
    let mut needed = vec![account.clone().unwrap_or_else(|| on("", "users", &user.name))];
    needed.extend(user.groups.iter().map(|group| on("", "groups", group)));
    needed.extend((!user.uid.is_empty()).then(|| on("authentication.k8s.io", "uids", &user.uid)));
    needed.extend(user.extra.iter().flat_map(|(key, values)| {
        values.iter().map(move |value| on("authentication.k8s.io", &format!("userextras/{key}"), value))
    }));
    for action in &needed {
        authorizer.require(sender, action).await?;
    }
    if let Some(account) = account.filter(|_| user.groups.is_empty()) {
        user.groups = User::service_account(&account.namespace, &account.name).groups;
    }
    Ok(Some(user.authenticated()))
}

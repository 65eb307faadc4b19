//! Who may call: the API key, and no browser on another site.

use std::sync::Arc;

use axum::{
    extract::{Request, State},
    http::StatusCode,
    middleware::Next,
    response::Response,
};
use subtle::ConstantTimeEq;
use url::{Host, Url};

use super::{
    App,
    problem::{Answer, Problem},
};

pub async fn admit(State(app): State<Arc<App>>, request: Request, next: Next) -> Answer<Response> {
    // Probes have no key, and these two routes tell nothing.
    let is_probe = matches!(request.uri().path(), "/" | "/api/health");
    if app.api_key.as_ref().is_some_and(|key| !is_probe && !has_key(&request, key)) {
        return Err(Problem(
            StatusCode::UNAUTHORIZED,
            "the API key is missing or wrong; send it in x-functions-key or ?code=".into(),
        ));
    }
    if !request.method().is_safe() && is_foreign(&request, app.api_key.is_some()) {
        return Err(Problem(StatusCode::FORBIDDEN, "a request from another Origin may not change anything".into()));
    }
    Ok(next.run(request).await)
}

fn has_key(request: &Request, key: &str) -> bool {
    let is_key = |given: &[u8]| bool::from(given.ct_eq(key.as_bytes()));
    let mut query = url::form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes());
    request.headers().get("x-functions-key").is_some_and(|given| is_key(given.as_bytes()))
        || query.any(|(name, given)| name == "code" && is_key(given.as_bytes()))
}

/// Without a key, a matching name is not enough: any site can point its own name at 127.0.0.1.
fn is_foreign(request: &Request, keyed: bool) -> bool {
    let Some(origin) = request.headers().get("origin") else { return false };
    let Some(origin) = origin.to_str().ok().and_then(|origin| Url::parse(origin).ok()) else { return true };
    let same_host = request.headers().get("host").is_some_and(|host| host == origin.authority());
    let named_site = matches!(origin.host(), Some(Host::Domain(name)) if name != "localhost");
    !same_host || (named_site && !keyed)
}

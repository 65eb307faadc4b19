//! Who may call: a key with the rights for it, and no browser on another site.

use std::sync::Arc;

use axum::{
    extract::{Request, State},
    http::StatusCode,
    middleware::Next,
    response::Response,
};
use url::{Host, Url};

use super::{
    App,
    keys::Rights,
    problem::{Answer, Problem},
    status,
};

/// A route that anyone may call finds the caller's `Option<Rights>` among the request's extensions.
pub async fn admit(State(app): State<Arc<App>>, mut request: Request, next: Next) -> Answer<Response> {
    let (path, rights) = (request.uri().path(), app.keys.rights_of(&request));
    // Probes have no key, and these two routes tell them nothing.
    let is_probe = matches!(path, "/" | "/api/health");
    let is_a_browser =
        request.headers().get("accept").is_some_and(|accept| accept.as_bytes().starts_with(b"text/html"));
    if rights.is_none() && is_a_browser && path.ends_with("/status") {
        return status::ask_for_key(request.uri().query());
    }
    if rights.is_none() && !is_probe {
        return Err(Problem(
            StatusCode::UNAUTHORIZED,
            "the API key is missing or wrong; send it in x-functions-key or ?code=".into(),
        ));
    }
    if rights < Some(Rights::needed_for(path)) && !is_probe {
        return Err(Problem(StatusCode::FORBIDDEN, "this key may not do that; JANITOR_API_KEY may".into()));
    }
    if !request.method().is_safe() && is_foreign(&request, !app.keys.is_empty()) {
        return Err(Problem(StatusCode::FORBIDDEN, "a request from another Origin may not change anything".into()));
    }
    request.extensions_mut().insert(rights);
    Ok(next.run(request).await)
}

/// Without a key, a matching name is not enough: any site can point its own name at 127.0.0.1.
fn is_foreign(request: &Request, keyed: bool) -> bool {
    let Some(origin) = request.headers().get("origin") else { return false };
    let Some(origin) = origin.to_str().ok().and_then(|origin| Url::parse(origin).ok()) else { return true };
    let same_host = request.headers().get("host").is_some_and(|host| host == origin.authority());
    let named_site = matches!(origin.host(), Some(Host::Domain(name)) if name != "localhost");
    !same_host || (named_site && !keyed)
}

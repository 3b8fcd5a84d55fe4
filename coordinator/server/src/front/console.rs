//! The console's files, which are in the binary. They hold no data: the pages get that from the operator API.

use super::routes::Routes;
use super::session;
use axum::extract::Path;
use axum::http::StatusCode;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::response::{IntoResponse, Redirect, Response};

/// With trusted types required and no policy allowed, no string can become markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

macro_rules! files {
    ($($name:literal)*) => { &[$(($name, include_str!(concat!("../../console/", $name)))),*] };
}

const FILES: &[(&str, &str)] = files! {
    "index.html" "icon.svg" "style.css" "app.js" "api.js" "dom.js" "words.js" "values.js" "parts.js" "graph.js" "actions.js"
    "overview.js" "tasks.js" "task.js" "timeline.js" "child.js" "approvals.js" "agents.js" "plans.js" "contexts.js" "usage.js"
};

fn file(name: &str) -> Response {
    let Some((_, text)) = FILES.iter().find(|(known, _)| *known == name) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let media_type = format!(
        "{}; charset=utf-8",
        mime_guess::from_path(name).first_or_text_plain()
    );
    let safeguards = [
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "same-origin"),
        (CACHE_CONTROL, "no-cache"),
    ];
    ([(CONTENT_TYPE, media_type)], safeguards, *text).into_response()
}

/// Every address in the pages is relative, so that a proxy may put them under any path.
pub(super) fn routes() -> Routes {
    Routes::default()
        .get("/console", async || file("index.html"))
        .get("/console/", async || Redirect::permanent("../console"))
        .get("/console/{file}", async |Path(name): Path<String>| {
            file(&name)
        })
        .post("/console/session", session::sign_in)
        .delete("/console/session", session::sign_out)
}

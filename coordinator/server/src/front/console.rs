//! Serves the console's files, which are compiled into the binary. They need no token, because they
//! hold no data: the pages fetch that from the operator API.

use super::routes::Routes;
use super::session;
use axum::extract::Path;
use axum::http::StatusCode;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::response::{IntoResponse, Redirect, Response};

/// This requires Trusted Types and allows no policy that makes one, so a browser refuses to turn
/// any string into markup.
const SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

struct ConsoleFile {
    name: &'static str,
    content: &'static str,
}

macro_rules! embed {
    ($($name:literal)*) => {
        &[$(ConsoleFile { name: $name, content: include_str!(concat!("../../console/", $name)) }),*]
    };
}

const FILES: &[ConsoleFile] = embed! {
    "index.html" "icon.svg" "style.css" "app.js" "api.js" "dom.js" "words.js" "values.js" "parts.js"
    "graph.js" "actions.js" "overview.js" "tasks.js" "task.js" "timeline.js" "child.js"
    "approvals.js" "agents.js" "plans.js" "contexts.js" "usage.js"
};

/// Every URL in the pages is relative, so that a proxy may serve them under any path.
pub(super) fn routes() -> Routes {
    Routes::default()
        .get("/console", async || serve_file("index.html"))
        .get("/console/", async || Redirect::permanent("../console"))
        .get("/console/{file}", async |Path(name): Path<String>| {
            serve_file(&name)
        })
        .post("/console/session", session::sign_in)
        .delete("/console/session", session::sign_out)
}

fn serve_file(name: &str) -> Response {
    let Some(file) = FILES.iter().find(|file| file.name == name) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let media_type = mime_guess::from_path(name).first_or_text_plain();
    let content_type = [(CONTENT_TYPE, format!("{media_type}; charset=utf-8"))];
    let security_headers = [
        (CONTENT_SECURITY_POLICY, SECURITY_POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "same-origin"),
        (CACHE_CONTROL, "no-cache"),
    ];
    (content_type, security_headers, file.content).into_response()
}

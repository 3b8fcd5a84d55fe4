//! Finding an agent's card.

use crate::serve;
use a2a_client::{Bearer, Credentials, Http, discover};
use axum::Router;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::Redirect;
use axum::routing::get;

fn card_named(name: &str) -> String {
    format!(r#"{{"name": "{name}"}}"#)
}

fn site_with_cards() -> Router {
    let card = |name: &'static str| get(async move || card_named(name));
    let redirect = |target: &'static str| get(async move || Redirect::temporary(target));
    let named_after_query = async |uri: Uri| card_named(uri.query().unwrap());
    let guarded = async |headers: HeaderMap| match headers.get("authorization") {
        Some(value) if value == "Bearer s3" => Ok(card_named("guarded")),
        _ => Err(StatusCode::UNAUTHORIZED),
    };
    Router::new()
        .route("/.well-known/agent-card.json", card("origin"))
        .route("/team/.well-known/agent-card.json", card("team"))
        .route("/custom", card("custom"))
        .route("/query", get(named_after_query))
        .route("/moved.json", redirect("/custom"))
        .route("/away.json", redirect("http://127.0.0.2:9/custom"))
        .route("/guarded/.well-known/agent-card.json", get(guarded))
}

#[tokio::test]
async fn discovery_takes_an_origin_a_base_or_the_cards_own_url() {
    let origin = serve(site_with_cards()).await;
    for (path, token, expected) in [
        ("/", "", "\"origin\""),
        ("/team/", "", "\"team\""),
        ("/rpc", "", "\"origin\""),
        ("/custom", "", "\"custom\""),
        ("/query?assistant=7", "", "\"assistant=7\""),
        ("/moved.json", "", "\"custom\""),
        ("/away.json", "", "redirects to another origin"),
        ("/guarded", "", "needs credentials"),
        ("/guarded", "s3", "\"guarded\""),
    ] {
        let url = origin.join(path).unwrap();
        let bearer = Bearer::new(token);
        let credentials = bearer.as_ref().map(|bearer| bearer as &dyn Credentials);
        let card_or_error = match discover(&Http::default(), &url, credentials).await {
            Ok(card) => card.text,
            Err(error) => error.to_string(),
        };
        assert!(card_or_error.contains(expected), "{path}: {card_or_error}");
    }
}

//! The front end's files, which are part of the binary.

use axum::http::header::CONTENT_TYPE;
use axum::http::{Method, StatusCode, Uri};
use axum::response::{Html, IntoResponse, Response};

use super::refusal::Refusal;

macro_rules! files {
    ($($name:literal)*) => {
        &[$((concat!("/", $name), include_str!(concat!("assets/", $name)))),*]
    };
}

/// What the sign-in page needs. None of it says anything about the app.
const PUBLIC: &[(&str, &str)] = files!("base.css" "icon.svg" "sign-in.js");

const PRIVATE: &[(&str, &str)] = files!(
    "actions.js" "api.js" "app.css" "chart.js" "dialog.js" "dom.js" "format.js" "layout.js" "main.js"
    "message.js" "problems.js" "widgets.js"
    "pages/dead-letters.js" "pages/graph.js" "pages/messages.js" "pages/orders.js"
    "pages/overview.js" "pages/route.js" "pages/schedules.js" "pages/tables.js" "pages/tasks.js"
);

pub fn is_public(path: &str) -> bool {
    PUBLIC.iter().any(|(name, _)| *name == path)
}

pub fn sign_in_page() -> Html<&'static str> {
    Html(include_str!("assets/sign-in.html"))
}

pub async fn serve(method: Method, uri: Uri) -> Response {
    let file = PUBLIC.iter().chain(PRIVATE).find(|(name, _)| *name == uri.path());
    match file {
        None if uri.path() == "/" && method.is_safe() => {
            Html(include_str!("assets/index.html")).into_response()
        }
        Some((name, text)) if method.is_safe() => {
            let content_type = match name.rsplit('.').next() {
                Some("css") => "text/css; charset=utf-8",
                Some("svg") => "image/svg+xml",
                _ => "text/javascript; charset=utf-8",
            };
            ([(CONTENT_TYPE, content_type)], *text).into_response()
        }
        _ => Refusal::new(StatusCode::NOT_FOUND, "there is no such page", "start at `/`")
            .into_response(),
    }
}

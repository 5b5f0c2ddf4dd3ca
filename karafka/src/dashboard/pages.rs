//! What the pages read. No handler here changes an offset, a message or a schedule.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::Path;

use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::figures::is_failing;
use super::live::{Group, History};
use super::refusal::Refusal;
use super::work::Reply;
use super::{Shared, problems};
use crate::operations::dead_letters::list;
use crate::operations::messages::MessagesRequest;
use crate::operations::routes::AppDescription;
use crate::operations::{Position, Selection, schedules};

const MOST_PROBLEMS: usize = 20;
const PARTITIONS_A_PAGE: usize = 50;
const MOST_ERRORS: usize = 20;
const POINTS_OF_A_SPARKLINE: usize = 30;
const MOST_MESSAGES: usize = 100;
/// The rest of a payload is only in its download.
const SHOWN_BYTES: usize = 8 << 10;
const MOST_LETTERS: usize = 500;
const MOST_SCHEDULES: usize = 200;

pub fn routes() -> Router<Shared> {
    Router::new()
        .route("/app", get(app))
        .route("/status", get(status))
        .route("/partitions", get(partitions))
        .route("/orders", get(orders))
        .route("/tasks", get(tasks))
        .route("/tables", get(tables))
        .route("/messages", get(messages))
        .route("/payload", get(payload))
        .route("/dead-letters", get(dead_letters))
        .route("/schedules", get(pending_schedules))
}

/// One route, by its group and its topic or pattern.
#[derive(Deserialize)]
pub struct RouteName {
    pub group: String,
    pub topic: String,
}

impl RouteName {
    pub fn selection(&self) -> Selection {
        Selection { groups: vec![self.group.clone()], topics: vec![self.topic.clone()] }
    }
}

pub fn answer(value: impl Serialize) -> Reply {
    Ok(Json(value).into_response())
}

pub fn position(text: &str) -> Result<Position, Refusal> {
    Position::parse(text).map_err(|fix| Refusal::invalid("that is not a position", fix))
}

async fn app(State(Shared { queue, read_only, .. }): State<Shared>) -> Reply {
    let program = std::env::args_os().next().unwrap_or_default();
    let name = Path::new(&program).file_name().unwrap_or_default().to_string_lossy().into_owned();
    queue
        .read(async move |context, _| {
            let (version, app) = (env!("CARGO_PKG_VERSION"), AppDescription::new(context.plan));
            answer(json!({ "name": name, "version": version, "read_only": read_only, "app": app }))
        })
        .await
}

async fn status(State(shared): State<Shared>) -> Response {
    let state = shared.live.look();
    let problems = Vec::from_iter(state.statuses().flat_map(problems::of));
    Json(json!({
        "groups": Vec::from_iter(state.groups.iter().map(summary)),
        "problems": problems[..problems.len().min(MOST_PROBLEMS)],
        "problem_count": problems.len(),
        "total": state.total(),
        "history": state.history,
    }))
    .into_response()
}

fn summary(group: &Group) -> serde_json::Value {
    let routes = group.figures.iter().map(|(topic, figures)| {
        let history = group.histories.get(topic).into_iter().flatten();
        let rates = Vec::from_iter(history.map(|point| point.rate));
        let rates = &rates[rates.len().saturating_sub(POINTS_OF_A_SPARKLINE)..];
        json!({ "topic": topic, "figures": figures, "rates": rates })
    });
    let status = group.status.as_ref();
    let processes = status.iter().flat_map(|it| &it.processes).map(|it| {
        json!({
            "id": it.id, "host": it.host, "pid": it.pid, "version": it.version,
            "partitions": it.partitions, "buffered_bytes": it.buffered_bytes,
        })
    });
    json!({
        "group": group.id,
        "loaded": status.is_some(),
        "late": group.is_late(),
        "failure": group.error,
        "routes": Vec::from_iter(routes),
        "processes": Vec::from_iter(processes),
        "pauses": status.map_or(&[][..], |it| &it.pauses),
    })
}

#[derive(Deserialize)]
struct Page {
    #[serde(default)]
    page: usize,
}

/// One page of a route's partitions, with those that fail or are paused first.
async fn partitions(
    State(shared): State<Shared>,
    Query(route): Query<RouteName>,
    Query(Page { page }): Query<Page>,
) -> Reply {
    let state = shared.live.look();
    let Some(group) = state.groups.iter().find(|it| it.id == route.group) else {
        return Err(Refusal::invalid("this app has no such group", "choose one on the overview"));
    };
    let all = group.status.iter().flat_map(|it| &it.partitions);
    let mut all = Vec::from_iter(all.filter(|it| it.route == route.topic));
    all.sort_by_key(|it| Reverse((is_failing(it), it.figures.paused)));
    let errors =
        all.iter().flat_map(|it| it.figures.errors.iter().map(|error| (&it.figures, error)));
    let mut errors = Vec::from_iter(errors);
    errors.sort_by_key(|(_, error)| Reverse(error.at));
    let errors = (errors.iter().take(MOST_ERRORS))
        .map(|(it, error)| json!({ "topic": it.topic, "partition": it.partition, "error": error }));
    let pages = all.len().div_ceil(PARTITIONS_A_PAGE).max(1);
    let page = page.min(pages - 1);
    answer(json!({
        "partitions": all.chunks(PARTITIONS_A_PAGE).nth(page).unwrap_or_default(),
        "page": page,
        "pages": pages,
        "errors": Vec::from_iter(errors),
        "history": group.histories.get(&route.topic).unwrap_or(&History::new()),
    }))
}

async fn orders(State(shared): State<Shared>) -> Reply {
    let state = shared.live.look();
    let orders = state.statuses().flat_map(|it| it.orders.iter().map(|order| (&it.group, order)));
    let mut orders = Vec::from_iter(orders);
    orders.sort_by_key(|(_, order)| Reverse(&order.at));
    // An order for a whole topic has a result for each partition.
    let orders = orders.into_iter().map(|(group, order)| {
        let kept = order.results.iter().find_map(|it| it.result.kept.as_ref());
        json!({
            "group": group, "by": order.by, "at": order.at, "order": order.action.to_string(),
            "outcome": order.outcome, "kept": kept, "note": order.failure().map(|it| it.0),
        })
    });
    answer(json!({ "orders": Vec::from_iter(orders) }))
}

async fn tasks(State(shared): State<Shared>) -> Reply {
    let state = shared.live.look();
    let tasks = state.statuses().flat_map(|status| {
        status.partitions.iter().filter_map(|it| {
            Some(json!({ "group": status.group, "topic": it.route, "task": it.figures.task.as_ref()? }))
        })
    });
    answer(json!({ "tasks": Vec::from_iter(tasks) }))
}

/// Each process's copy of each table. A process reports once for each of its groups.
async fn tables(State(shared): State<Shared>) -> Reply {
    let state = shared.live.look();
    let processes = state.statuses().flat_map(|status| &status.processes);
    let copies = processes.flat_map(|it| {
        it.tables.iter().map(move |table| {
            (
                (&it.id, &table.cluster, &table.topic),
                json!({ "host": it.host, "pid": it.pid, "table": table }),
            )
        })
    });
    answer(json!({ "tables": Vec::from_iter(BTreeMap::from_iter(copies).into_values()) }))
}

#[derive(Deserialize)]
struct Search {
    group: Option<String>,
    topic: String,
    partition: Option<i32>,
    from: String,
    limit: Option<usize>,
    key: Option<String>,
    text: Option<String>,
}

impl Search {
    fn request(self) -> Result<MessagesRequest, Refusal> {
        Ok(MessagesRequest {
            groups: Vec::from_iter(self.group),
            partition: self.partition,
            limit: self.limit.unwrap_or(25).clamp(1, MOST_MESSAGES),
            key: self.key,
            text: self.text,
            cut_at: SHOWN_BYTES,
            ..MessagesRequest::new(&self.topic, position(&self.from)?)
        })
    }
}

async fn messages(State(shared): State<Shared>, Query(search): Query<Search>) -> Reply {
    let request = search.request()?;
    shared
        .queue
        .read(async move |context, deadline| answer(request.read(context, deadline).await?))
        .await
}

/// The bytes of one message's payload, as a file that a browser never shows.
async fn payload(State(shared): State<Shared>, Query(search): Query<Search>) -> Reply {
    let request = MessagesRequest { limit: 1, with_raw_payloads: true, ..search.request()? };
    let (Some(partition), Position::Offset(offset)) = (request.partition, request.from) else {
        return Err(Refusal::invalid(
            "a download is of one message",
            "give a partition and an offset",
        ));
    };
    shared
        .queue
        .read(async move |context, deadline| {
            let found = request.read(context, deadline).await?.messages.pop();
            let bytes = found.filter(|it| it.offset == offset).and_then(|it| it.raw_payload);
            let bytes = bytes.ok_or_else(|| {
                let cause = format!("there is no payload at the offset {offset}");
                Refusal::new(StatusCode::NOT_FOUND, cause, "retention may have removed it")
            })?;
            // The topic has been read, so its name is a legal one.
            let file =
                format!("attachment; filename=\"{}-{partition}-{offset}.bin\"", request.topic);
            let headers =
                [(CONTENT_TYPE, "application/octet-stream"), (CONTENT_DISPOSITION, &file)];
            Ok((headers, bytes).into_response())
        })
        .await
}

async fn dead_letters(State(shared): State<Shared>, Query(route): Query<RouteName>) -> Reply {
    shared
        .queue
        .read(async move |context, deadline| {
            answer(list::read(context, &route.selection(), MOST_LETTERS, false, deadline).await?)
        })
        .await
}

async fn pending_schedules(State(shared): State<Shared>, Query(route): Query<RouteName>) -> Reply {
    shared
        .queue
        .read(async move |context, deadline| {
            answer(schedules::overview(context, &[route.topic], MOST_SCHEDULES, deadline).await?)
        })
        .await
}

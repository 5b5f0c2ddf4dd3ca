//! What an operator can change. Each handler answers with its plan, and applies it only on `yes`.

use std::collections::BTreeSet;
use std::time::Duration;

use axum::extract::State;
use axum::routing::post;
use axum::{Json, Router};
use karafka_rules::parse_duration;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Shared;
use super::pages::{RouteName, answer, position};
use super::refusal::Refusal;
use super::work::Reply;
use crate::operations::dead_letters::LetterId;
use crate::operations::dead_letters::replay;
use crate::operations::offsets::ResetRequest;
use crate::operations::orders::{OrderKind, OrderPlan, OrderRequest};
use crate::operations::{Result, schedules, tasks};

/// A replay then ends between two transactions, and another one goes on from there.
const LONGEST_REPLAY: Duration = Duration::from_secs(50);

pub fn routes() -> Router<Shared> {
    Router::new()
        .route("/pause", post(pause))
        .route("/resume", post(resume))
        .route("/retry", post(retry))
        .route("/skip", post(skip))
        .route("/reset", post(reset))
        .route("/replay", post(replay))
        .route("/cancel-schedule", post(cancel_schedule))
        .route("/run-task", post(run_task))
}

/// The body of every action. A field that it does not know may be a misspelt `partition`, without
/// which the action would be for the whole topic.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Request {
    group: String,
    topic: String,
    partition: Option<i32>,
    /// As text, since JavaScript rounds large numbers.
    offset: Option<String>,
    /// Empty for a pause without an end.
    #[serde(default, rename = "for")]
    duration: String,
    to: Option<String>,
    only: Option<Vec<String>>,
    /// A schedule's, in hex, since it may be any bytes.
    id_hex: Option<String>,
    #[serde(default)]
    yes: bool,
}

impl Request {
    fn route(&self) -> RouteName {
        RouteName { group: self.group.clone(), topic: self.topic.clone() }
    }
}

fn required<T>(name: &str, value: Option<T>) -> std::result::Result<T, Refusal> {
    value.ok_or_else(|| {
        Refusal::invalid(format!("`{name}` is missing or wrong"), "correct the request")
    })
}

async fn carry_out<T>(
    yes: bool,
    plan: &impl Serialize,
    change: impl Future<Output = Result<T>>,
) -> Reply {
    if yes {
        change.await?;
    }
    answer(json!({ "plan": plan, "applied": yes }))
}

/// All who have the token are the same to the dashboard, so the record names the process.
fn sign(order: &mut OrderPlan) {
    order.by = format!("the dashboard of {}", order.by);
}

async fn order(shared: Shared, request: Request, kind: OrderKind) -> Reply {
    let order = OrderRequest { selection: request.route().selection(), kind };
    shared
        .queue
        .act(async move |context, deadline| {
            let mut plan = order.plan(context, deadline).await?;
            sign(&mut plan);
            carry_out(request.yes, &plan, plan.apply(deadline)).await
        })
        .await
}

async fn pause(State(shared): State<Shared>, Json(request): Json<Request>) -> Reply {
    let duration = (!request.duration.is_empty()).then(|| parse_duration(&request.duration));
    let duration = duration.transpose().map_err(|it| Refusal::invalid(it.message, it.hint))?;
    let kind = OrderKind::Pause { partition: request.partition, duration };
    order(shared, request, kind).await
}

async fn resume(State(shared): State<Shared>, Json(request): Json<Request>) -> Reply {
    let kind = OrderKind::Resume { partition: request.partition };
    order(shared, request, kind).await
}

async fn retry(State(shared): State<Shared>, Json(request): Json<Request>) -> Reply {
    let kind = OrderKind::Retry { partition: request.partition };
    order(shared, request, kind).await
}

async fn skip(State(shared): State<Shared>, Json(request): Json<Request>) -> Reply {
    let partition = required("partition", request.partition)?;
    let offset = required("offset", request.offset.as_ref().and_then(|it| it.parse().ok()))?;
    order(shared, request, OrderKind::Skip { partition, offset }).await
}

async fn reset(State(shared): State<Shared>, Json(request): Json<Request>) -> Reply {
    let reset = ResetRequest {
        selection: request.route().selection(),
        to: position(required("to", request.to.as_deref())?)?,
        partitions: Vec::from_iter(request.partition),
    };
    shared
        .queue
        .act(async move |context, deadline| {
            let mut plan = reset.plan(context, deadline).await?;
            plan.order.iter_mut().for_each(sign);
            carry_out(request.yes, &plan, plan.apply(deadline)).await
        })
        .await
}

async fn replay(State(shared): State<Shared>, Json(request): Json<Request>) -> Reply {
    let parse = |id: &String| {
        LetterId::parse(id).map_err(|fix| Refusal::invalid("that is not a letter", fix))
    };
    let only = request.only.as_ref().map(|ids| ids.iter().map(parse).collect());
    let (only, selection): (Option<BTreeSet<_>>, _) =
        (only.transpose()?, request.route().selection());
    shared
        .queue
        .act(async move |context, deadline| {
            let cancelled = tokio::time::sleep(LONGEST_REPLAY);
            let plan = match only {
                Some(only) => replay::plan_only(context, &selection, only, deadline).await?,
                None => replay::plan(context, &selection, None, deadline).await?,
            };
            carry_out(request.yes, &plan, plan.apply(context, deadline, &|_| {}, cancelled)).await
        })
        .await
}

async fn cancel_schedule(State(shared): State<Shared>, Json(request): Json<Request>) -> Reply {
    let byte = |pair: &[u8]| u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok();
    let hex = request.id_hex.filter(|hex| hex.len() % 2 == 0);
    let id = required("id_hex", hex.and_then(|hex| hex.as_bytes().chunks(2).map(byte).collect()))?;
    shared
        .queue
        .act(async move |context, deadline| {
            let plan = schedules::plan_cancel(context, &[request.topic], id, deadline).await?;
            carry_out(request.yes, &plan, plan.apply(context, deadline)).await
        })
        .await
}

async fn run_task(State(shared): State<Shared>, Json(request): Json<Request>) -> Reply {
    shared
        .queue
        .act(async move |context, deadline| {
            let plan = tasks::plan_run(context, &request.route().selection(), deadline).await?;
            carry_out(request.yes, &plan, plan.apply(context, deadline)).await
        })
        .await
}

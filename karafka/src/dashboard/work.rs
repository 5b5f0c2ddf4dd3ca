//! Runs the operations that requests ask for, a few at a time and each within a deadline.
//!
//! Operations borrow the app's plan, which axum's handlers cannot. So a handler queues its work for
//! the task that owns the plan.

use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use axum::http::StatusCode;
use axum::response::Response;
use futures_util::future::LocalBoxFuture;
use futures_util::{StreamExt, stream};
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use super::refusal::Refusal;
use crate::operations::{Context, Deadline};

const MOST_RUNNING: usize = 8;
const MOST_WAITING: usize = 32;
const LONGEST_READ: Duration = Duration::from_secs(15);
/// An operation's own deadlines end it sooner, unless it keeps making progress.
const LONGEST_ACTION: Duration = Duration::from_secs(90);
/// With the time that a client takes to send it and to read the answer.
pub const LONGEST_REQUEST: Duration = Duration::from_secs(100);

pub type Reply = Result<Response, Refusal>;

type Job = Box<dyn for<'a> FnOnce(&'a Context<'a>) -> LocalBoxFuture<'a, ()> + Send>;

#[derive(Clone)]
pub struct Queue(mpsc::Sender<Job>);

pub struct Jobs(mpsc::Receiver<Job>);

impl Queue {
    pub fn new() -> (Self, Jobs) {
        let (sender, receiver) = mpsc::channel(MOST_WAITING);
        (Self(sender), Jobs(receiver))
    }

    /// Work that is given up if the client leaves.
    pub async fn read(
        &self,
        work: impl AsyncFnOnce(&Context<'_>, Deadline) -> Reply + Send + 'static,
    ) -> Reply {
        self.run(work, Duration::from_secs(10), LONGEST_READ, true).await
    }

    /// Work that goes on if the client leaves, so that a closed tab leaves no action half done.
    pub async fn act(
        &self,
        work: impl AsyncFnOnce(&Context<'_>, Deadline) -> Reply + Send + 'static,
    ) -> Reply {
        self.run(work, Duration::from_secs(30), LONGEST_ACTION, false).await
    }

    async fn run(
        &self,
        work: impl AsyncFnOnce(&Context<'_>, Deadline) -> Reply + Send + 'static,
        patience: Duration,
        longest: Duration,
        ends_with_client: bool,
    ) -> Reply {
        let (mut reply, replied) = oneshot::channel();
        let job: Job = Box::new(move |context| {
            Box::pin(async move {
                // An action that waited for its turn longer than its client did never begins.
                if reply.is_closed() {
                    return;
                }
                let outcome = tokio::select! {
                    outcome = timeout(longest, work(context, Deadline::after(patience))) => outcome,
                    () = reply.closed(), if ends_with_client => return,
                };
                let _ = reply.send(outcome.unwrap_or_else(|_| {
                    let cause = format!("this did not end within {} s", longest.as_secs());
                    let fix = "check that the brokers can be reached, or use the command line";
                    Err(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, cause, fix))
                }));
            })
        });
        if self.0.try_send(job).is_err() {
            let status = StatusCode::TOO_MANY_REQUESTS;
            return Err(Refusal::new(status, "the dashboard is busy", "try again in a moment"));
        }
        replied.await.unwrap_or_else(|_| {
            let status = StatusCode::INTERNAL_SERVER_ERROR;
            Err(Refusal::new(status, "the request failed", "see the app's log"))
        })
    }
}

impl Jobs {
    pub async fn run(mut self, context: &Context<'_>) {
        let jobs = stream::poll_fn(|waker| self.0.poll_recv(waker));
        jobs.for_each_concurrent(MOST_RUNNING, |job| ending_at_panic(job(context))).await;
    }
}

/// A panic fails its request, and leaves the dashboard running.
async fn ending_at_panic(job: impl Future<Output = ()>) {
    let mut job = pin!(job);
    poll_fn(|waker| {
        catch_unwind(AssertUnwindSafe(|| job.as_mut().poll(waker))).unwrap_or(Poll::Ready(()))
    })
    .await;
}

//! Asks a provider for tokens, and hands each to all clients.
//!
//! librdkafka would have each client ask for its own, through an event queue that some clients
//! seldom poll. So tokens are pushed, and its requests are ignored.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{fmt, io, thread};

use karafka_rules::format_duration;
use tokio::runtime::{Builder, Handle};
use tokio::sync::Notify;
use tokio::time::timeout;

use super::Token;
use crate::event::log_line;
use crate::sync::{BoxFuture, lock};
use crate::text::{Escaped, panic_message, shortened};
use crate::time::{Throttle, after};

/// How long one call of the provider may take.
const CALL_TIMEOUT: Duration = Duration::from_secs(10);
const SHORTEST_WAIT: Duration = Duration::from_millis(250);
const LONGEST_RETRY_WAIT: Duration = Duration::from_secs(10);

type Provider = dyn Fn() -> BoxFuture<'static, crate::Result<Token>> + Send + Sync;

/// A client that takes tokens. Its methods do not block.
pub(crate) trait Bearer: Send + Sync {
    fn take(&self, token: &Token);
    /// Reports that the provider has failed. The client keeps the token that it has.
    fn set_failure(&self, reason: &str);
}

/// One provider and its current token. The provider is asked only while there are clients.
pub(crate) struct Tokens {
    provider: Arc<Provider>,
    state: Mutex<State>,
    deserted: Notify,
}

#[derive(Default)]
struct State {
    bearers: Vec<Arc<dyn Bearer>>,
    token: Option<Token>,
    /// Why the last call gave no token.
    failure: Option<String>,
    next_call: Option<Instant>,
    retry_wait: Duration,
    reports: Throttle<()>,
    has_thread: bool,
}

impl Tokens {
    pub fn new<F>(provider: impl Fn() -> F + Send + Sync + 'static) -> Arc<Self>
    where
        F: Future<Output = crate::Result<Token>> + Send + 'static,
    {
        let provider: Arc<Provider> = Arc::new(move || Box::pin(provider()));
        Arc::new(Self { provider, state: Mutex::default(), deserted: Notify::new() })
    }

    /// Gives `bearer` the current token, and each later one.
    pub fn attach(self: &Arc<Self>, bearer: Arc<dyn Bearer>) -> io::Result<()> {
        let mut state = lock(&self.state);
        if !state.has_thread {
            self.start_thread()?;
            state.has_thread = true;
        }
        state.valid_token().inspect(|token| bearer.take(token));
        state.failure.as_deref().inspect(|reason| bearer.set_failure(reason));
        state.bearers.push(bearer);
        Ok(())
    }

    /// Once this returns, `bearer` is not called again.
    pub fn detach(&self, bearer: &Arc<dyn Bearer>) {
        let mut state = lock(&self.state);
        state.bearers.retain(|other| !Arc::ptr_eq(other, bearer));
        if state.bearers.is_empty() {
            self.deserted.notify_one();
        }
    }

    /// The valid token, or why there is none.
    pub fn current(&self) -> Result<Token, String> {
        let state = lock(&self.state);
        let reason = || state.failure.clone().unwrap_or_else(|| "it has not answered yet".into());
        state.valid_token().cloned().ok_or_else(reason)
    }

    /// A runtime of its own, since consumers may block the app's and a producer may have none.
    fn start_thread(self: &Arc<Self>) -> io::Result<()> {
        let (this, (built, outcome)) = (self.clone(), std::sync::mpsc::channel());
        thread::Builder::new().name("karafka-tokens".into()).spawn(move || {
            match Builder::new_current_thread().thread_name("karafka-tokens").enable_all().build() {
                Ok(runtime) => {
                    drop(built);
                    runtime.block_on(this.renew());
                    runtime.shutdown_background();
                }
                Err(error) => drop(built.send(error)),
            }
        })?;
        outcome.recv().map_or(Ok(()), Err)
    }

    async fn renew(&self) {
        while let Some(wait) = self.time_to_next_call() {
            if wait.is_zero() {
                self.hand_out(ask(self.provider.clone(), CALL_TIMEOUT).await);
            } else {
                let _ = timeout(wait, self.deserted.notified()).await;
            }
        }
    }

    /// `None` ends the thread.
    fn time_to_next_call(&self) -> Option<Duration> {
        let (mut state, now) = (lock(&self.state), Instant::now());
        state.has_thread = !state.bearers.is_empty();
        state.has_thread.then(|| state.next_call.unwrap_or(now).saturating_duration_since(now))
    }

    fn hand_out(&self, answer: Result<Token, String>) {
        let (mut state, now) = (lock(&self.state), Instant::now());
        match answer {
            Ok(token) => {
                state.bearers.iter().for_each(|bearer| bearer.take(&token));
                // librdkafka reauthenticates at 90% of a token's life, and needs the next by then.
                let wait = token.time_left().unwrap_or_default() / 4 * 3;
                state.next_call = Some(after(now, wait.max(SHORTEST_WAIT)));
                (state.token, state.failure) = (Some(token), None);
                state.retry_wait = Duration::ZERO;
            }
            Err(reason) => {
                state.bearers.iter().for_each(|bearer| bearer.set_failure(&reason));
                state.retry_wait = (state.retry_wait * 2).clamp(SHORTEST_WAIT, LONGEST_RETRY_WAIT);
                state.next_call = Some(now + state.retry_wait);
                state.failure = Some(reason.clone());
                if state.reports.admits((), now) {
                    let reason = Escaped(&reason);
                    log_line!(warn, "token provider: {reason}; asking it again");
                }
            }
        }
    }
}

impl State {
    fn valid_token(&self) -> Option<&Token> {
        self.token.as_ref().filter(|token| token.time_left().is_some())
    }
}

/// Calls the provider on a thread for that call, so that even one that blocks can be given up on.
async fn ask(provider: Arc<Provider>, limit: Duration) -> Result<Token, String> {
    let call = tokio::task::spawn_blocking(move || {
        let answer = Handle::current().block_on(async { timeout(limit, provider()).await });
        // An error's `Display` is the user's code too.
        answer.map(|answer| answer.map_err(|error| format!("it failed: {error}")))
    });
    let answer = match timeout(limit, call).await {
        Ok(Ok(Ok(answer))) => answer,
        Ok(Err(ended)) => {
            let panic = ended.try_into_panic().unwrap_or_else(|_| Box::new(()));
            Err(format!("it panicked: {}", panic_message(&*panic)))
        }
        Ok(Ok(Err(_))) | Err(_) => {
            Err(format!("it did not answer within {}", format_duration(limit)))
        }
    };
    let token = answer.map_err(|reason| shortened(reason.replace('\0', " "), 400))?;
    token.check()?;
    Ok(token)
}

impl fmt::Debug for Tokens {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TokenProvider").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_provider_that_hangs_or_blocks_its_thread_is_given_up_on() {
        let (release, held) = std::sync::mpsc::channel::<()>();
        let held = Mutex::new(held);
        let blocks = Tokens::new(move || {
            let _ = lock(&held).recv();
            async { Err("too late".into()) }
        });
        for tokens in [Tokens::new(std::future::pending), blocks] {
            let answer = ask(tokens.provider.clone(), Duration::from_millis(20)).await;
            assert_eq!(answer.unwrap_err(), "it did not answer within 20ms");
        }
        drop(release);
    }
}

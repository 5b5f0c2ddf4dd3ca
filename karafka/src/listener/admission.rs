//! What a listener does when the brokers turn its client away.

use super::session::Session;

impl Session {
    /// Credentials that have never worked are a mistake in the settings, which ends the app. Ones
    /// that have may work again.
    pub fn check_admission(&self) {
        let listener = &self.listener;
        if let Some(rejection) = self.client.rejection().filter(|_| !listener.is_stopping()) {
            listener.control.fail(format!(
                "the group `{}` cannot connect to `{}`: {}",
                listener.id.group(),
                listener.addresses,
                rejection.with_fix()
            ));
        } else if let Some(refusal) = self.client.refusal() {
            listener.report_problem("", &refusal);
        }
    }
}

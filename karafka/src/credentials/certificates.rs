//! Keeps a TLS context in step with its files.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

use openssl::ssl::SslContext;

use super::{Credentials, TLS_FILES, Values, build_context};
use crate::event::log_line;
use crate::sync::lock;

/// The last context that could be built.
pub(super) struct Loaded {
    context: SslContext,
    fingerprint: u64,
}

impl Credentials {
    /// The context for a new connection. It fails only if the files have never been usable.
    pub fn context(&self) -> Result<SslContext, String> {
        let mut state = lock(&self.state);
        self.read_secrets(&mut state);
        // Taken before the build, so that a change during the build is seen the next time.
        let fingerprint = fingerprint(&state.values);
        let last = state.certificates.as_ref();
        if let Some(loaded) = last.filter(|it| it.fingerprint == fingerprint) {
            return Ok(loaded.context.clone());
        }
        match (build_context(&state.values), last.map(|it| it.context.clone())) {
            (Ok(context), last) => {
                if last.is_some() {
                    log_line!(info, "the TLS files have changed; new connections use them");
                }
                state.certificates = Some(Loaded { context: context.clone(), fingerprint });
                Ok(context)
            }
            (Err(why), Some(last)) => {
                state.report(None, &format!("{why}; finish or undo the change of the TLS files"));
                Ok(last)
            }
            (Err(why), None) => Err(why),
        }
    }

    /// Whether [`context`](Self::context) has one to give, whatever the files hold now.
    pub fn has_context(&self) -> bool {
        lock(&self.state).certificates.is_some()
    }
}

fn fingerprint(values: &Values) -> u64 {
    let mut hasher = DefaultHasher::new();
    values.iter().filter(|(name, _)| name.starts_with("ssl.")).for_each(|it| it.hash(&mut hasher));
    for path in TLS_FILES.iter().filter_map(|name| values.get(*name)).map(Path::new) {
        match fs::read_dir(path) {
            // A folder of authorities may have hundreds, which are too many to read each time.
            Ok(folder) => {
                for file in folder.flatten().map(|entry| entry.path()) {
                    let stamp = fs::metadata(&file).and_then(|it| Ok((it.len(), it.modified()?)));
                    (file, stamp.ok()).hash(&mut hasher);
                }
            }
            Err(_) => fs::read(path).ok().hash(&mut hasher),
        }
    }
    hasher.finish()
}

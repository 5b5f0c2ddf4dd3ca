//! The collector of errors, so that one build shows them all.

use karafka_rules::Problem;
use proc_macro2::TokenStream;
use quote::{ToTokens, quote};

#[derive(Default)]
pub struct Diagnostics {
    errors: Vec<TokenStream>,
}

impl Diagnostics {
    pub fn error(
        &mut self,
        at: impl ToTokens,
        message: impl Into<String>,
        hint: impl Into<String>,
    ) {
        self.report(at, Problem::new(message, hint));
    }

    pub fn report(&mut self, at: impl ToTokens, problem: Problem) {
        self.errors.push(compile_error(at, problem));
    }

    /// Reports a mistake only in the builds where the `cfg` predicate holds.
    pub fn report_if(&mut self, predicate: TokenStream, at: impl ToTokens, problem: Problem) {
        let error = compile_error(at, problem);
        self.errors.push(quote!(#[cfg(#predicate)] #error));
    }

    /// Gives the value, or reports the problem.
    pub fn accept<T>(&mut self, at: impl ToTokens, verdict: Result<T, Problem>) -> Option<T> {
        verdict.map_err(|problem| self.report(at, problem)).ok()
    }

    pub fn into_tokens(self) -> TokenStream {
        self.errors.into_iter().collect()
    }
}

fn compile_error(at: impl ToTokens, problem: Problem) -> TokenStream {
    syn::Error::new_spanned(at, problem).into_compile_error()
}

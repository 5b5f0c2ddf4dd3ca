//! Moves code into a module below the one where it was written, with its names intact.

use proc_macro2::TokenStream;
use quote::quote;
use syn::visit_mut::{self, VisitMut};
use syn::{Expr, Ident, Path, Type};

use crate::ast::Scoped;

/// Adjusts the relative paths of code that moves down by this many modules.
pub struct LevelsDown(pub usize);

impl VisitMut for LevelsDown {
    fn visit_path_mut(&mut self, path: &mut Path) {
        visit_mut::visit_path_mut(self, path);
        let Some(first) = path.segments.first_mut().filter(|_| self.0 > 0) else { return };
        let up = Ident::new("super", first.ident.span());
        let added = if first.ident == "self" {
            first.ident = up.clone();
            self.0 - 1
        } else if first.ident == "super" {
            self.0
        } else {
            0
        };
        (0..added).for_each(|_| path.segments.insert(0, up.clone().into()));
    }
}

/// The expression, for the route's module.
pub fn expression(written: &Expr, levels_up: usize) -> TokenStream {
    let mut written = written.clone();
    LevelsDown(levels_up).visit_expr_mut(&mut written);
    with_names(levels_up, quote!(#written))
}

/// An expression that `around` makes of the type, for the route's module.
pub fn around_type(ty: &Scoped<Type>, around: impl FnOnce(&Type) -> TokenStream) -> TokenStream {
    let mut written = ty.value.clone();
    LevelsDown(ty.levels_up).visit_type_mut(&mut written);
    with_names(ty.levels_up, around(&written))
}

/// Looks names up where a module's attribute is written, and failing that inside the module.
fn with_names(levels_up: usize, mut expression: TokenStream) -> TokenStream {
    for levels in (1..=levels_up).rev().take(2) {
        let path = (0..levels).map(|_| quote!(super::));
        expression = quote!({
            #[allow(unused_imports)]
            use #(#path)* *;
            #expression
        });
    }
    expression
}

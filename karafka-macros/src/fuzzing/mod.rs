//! What the macros must do with any source file. The fuzz target and the property tests share it.

#[cfg(test)]
mod tests;

use proc_macro2::TokenStream;
use quote::ToTokens;
use syn::{Attribute, File, Item, LitStr, Meta};

use crate::codegen::Constructor;
use crate::expand;

/// The compiler's default `recursion_limit`.
const DEEPEST_EXPANSION: usize = 128;

/// Expands a file as the compiler would. No macro panics, loses its item or expands for ever, all
/// output parses, and each error has a fix. Gives the errors that no `#[cfg]` can turn off.
pub fn expand_file(source: &[u8]) -> Vec<String> {
    let mut errors = Vec::new();
    let text = str::from_utf8(source).ok().filter(|text| !text.contains("compile_error"));
    let file = text.and_then(|text| syn::parse_str::<File>(text).ok());
    // The compiler would not call a macro on what `syn` takes only by mistake.
    if let Some(file) = file.filter(|file| syn::parse2::<File>(file.to_token_stream()).is_ok()) {
        file.items.into_iter().for_each(|item| expand_item(item, 0, &mut errors));
    }
    errors
}

fn expand_item(mut item: Item, depth: usize, errors: &mut Vec<String>) {
    assert!(depth < DEEPEST_EXPANSION, "the expansion does not end");
    let outputs = match (expand_attribute(&mut item), item) {
        (Some(output), item) => {
            let output = parsed(output);
            let is_kept = output.iter().any(|it| name_of(it) == name_of(&item));
            assert!(is_kept, "{:?} has vanished", name_of(&item));
            output
        }
        (None, Item::Mod(module)) => {
            let items = module.content.into_iter().flat_map(|(_, items)| items);
            return items.for_each(|item| expand_item(item, depth, errors));
        }
        (None, Item::Macro(call)) => {
            if last_word(&call.mac.path) == "compile_error" {
                let error = call.mac.parse_body::<LitStr>().expect("an error is a text").value();
                assert!(error.contains("\nhelp: "), "no fix is given for: {error}");
                errors.extend(call.attrs.is_empty().then_some(error));
            }
            return;
        }
        (None, mut item) => expand_derives(&mut item).into_iter().flat_map(parsed).collect(),
    };
    outputs.into_iter().for_each(|item| expand_item(item, depth + 1, errors));
}

/// Takes the first attribute that is one of our macros off the item, and calls it.
fn expand_attribute(item: &mut Item) -> Option<TokenStream> {
    const MACROS: [&str; 7] = [
        "routes",
        "consumer",
        "contract",
        "component",
        "topic",
        "consumer_group",
        "scheduled_messages",
    ];
    let attributes = attributes_of(item)?;
    let index = attributes.iter().position(|it| MACROS.contains(&&*last_word(it.path())))?;
    let attribute = attributes.remove(index);
    let (name, item) = (last_word(attribute.path()), item.to_token_stream());
    let arguments = match attribute.meta {
        Meta::List(list) => list.tokens,
        _ => TokenStream::new(),
    };
    Some(match &*name {
        "routes" => expand::routes(arguments, item),
        "consumer" => expand::consumer(arguments, item),
        "contract" => expand::contract(arguments, item),
        "component" => expand::component(arguments, item),
        stray => expand::stray(stray, item),
    })
}

fn expand_derives(item: &mut Item) -> Vec<TokenStream> {
    if !matches!(item, Item::Struct(_) | Item::Enum(_) | Item::Union(_)) {
        return Vec::new();
    }
    let attributes = attributes_of(item).into_iter().flatten();
    let derives = attributes.filter(|it| it.path().is_ident("derive"));
    let derives: String = derives.map(|it| it.to_token_stream().to_string()).collect();
    let input = |name| derives.contains(name).then(|| item.to_token_stream());
    let outputs = [
        input("FromState").map(expand::from_state),
        input("ConsumerConstructor").map(|it| expand::constructor(it, Constructor::Consumer)),
        input("ComponentConstructor").map(|it| expand::constructor(it, Constructor::Component)),
    ];
    outputs.into_iter().flatten().collect()
}

fn parsed(output: TokenStream) -> Vec<Item> {
    match syn::parse2::<File>(output.clone()) {
        Ok(file) => file.items,
        Err(error) => panic!("the output does not parse ({error}): {output}"),
    }
}

fn attributes_of(item: &mut Item) -> Option<&mut Vec<Attribute>> {
    Some(match item {
        Item::Mod(item) => &mut item.attrs,
        Item::Struct(item) => &mut item.attrs,
        Item::Type(item) => &mut item.attrs,
        Item::Enum(item) => &mut item.attrs,
        Item::Union(item) => &mut item.attrs,
        Item::Fn(item) => &mut item.attrs,
        Item::Const(item) => &mut item.attrs,
        Item::Impl(item) => &mut item.attrs,
        _ => return None,
    })
}

fn name_of(item: &Item) -> Option<String> {
    let name = match item {
        Item::Mod(item) => &item.ident,
        Item::Struct(item) => &item.ident,
        Item::Type(item) => &item.ident,
        Item::Enum(item) => &item.ident,
        Item::Fn(item) => &item.sig.ident,
        _ => return None,
    };
    Some(name.to_string())
}

fn last_word(path: &syn::Path) -> String {
    path.segments.last().map(|segment| segment.ident.to_string()).unwrap_or_default()
}

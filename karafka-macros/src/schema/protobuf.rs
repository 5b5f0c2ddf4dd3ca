//! Compiles a `.proto` file with its imports, and finds the message that a contract writes.

use std::path::PathBuf;

use karafka_rules::{Problem, did_you_mean, one_of, quoted};
use protox::file::{ChainFileResolver, FileResolver, GoogleFileResolver};
use protox::prost::encoding::encode_varint;
use protox::prost_reflect::{FileDescriptor, MessageDescriptor};
use syn::LitStr;

use super::{Failure, File, Schema, Wish, crate_folder};

/// The schema's folder and those above it in the crate, which is where imports are looked for.
#[derive(Clone)]
struct Folders(Vec<PathBuf>);

impl Folders {
    fn find(&self, name: &str) -> Option<Result<File, Problem>> {
        let path = self.0.iter().map(|folder| folder.join(name)).find(|path| path.is_file())?;
        Some(File::read(&path, name))
    }
}

impl FileResolver for Folders {
    fn open_file(&self, name: &str) -> Result<protox::file::File, protox::Error> {
        let file = self.find(name).ok_or_else(|| protox::Error::file_not_found(name))?;
        protox::file::File::from_source(name, &file.map_err(protox::Error::new)?.text)
    }
}

pub fn read(written: &LitStr, wish: &Wish<'_>) -> Result<Schema, Failure> {
    let own = File::at(written)?;
    let failed = |problem| (written.clone(), problem);
    let inside = own.path.ancestors().skip(1).take_while(|it| it.starts_with(crate_folder()));
    let folders = Folders(own.path.parent().into_iter().chain(inside).map(Into::into).collect());
    let mut resolver = ChainFileResolver::new();
    resolver.add(GoogleFileResolver::new());
    resolver.add(folders.clone());
    let name = own.path.file_name().unwrap_or_default().to_string_lossy();
    let mut compiler = protox::Compiler::with_file_resolver(resolver);
    compiler.open_file(&*name).map_err(|it| failed(own.invalid("Protobuf", format!("{it:?}"))))?;
    let pool = compiler.descriptor_pool();
    let compiled = pool.get_file_by_name(&name).expect("it has just been compiled");

    let mut files = Vec::new();
    add(&compiled, &folders, &mut files).map_err(failed)?;
    let messages =
        pool.all_messages().filter(|it| it.parent_file() == compiled && !it.is_map_entry());
    let message = choose(&Vec::from_iter(messages), wish)
        .map_err(|problem| (wish.message.as_ref().unwrap_or(written).clone(), problem))?;
    let (name, message_path) = (message.full_name().into(), path(&message));
    Ok(Schema { kind: "Protobuf", name, message_path, files })
}

/// Adds the file after its imports, and gives its index. Registries have Google's own files.
fn add(
    compiled: &FileDescriptor,
    folders: &Folders,
    files: &mut Vec<File>,
) -> Result<Option<usize>, Problem> {
    let name = compiled.name();
    if let Some(index) = files.iter().position(|known| known.name == name) {
        return Ok(Some(index));
    }
    let found = folders.find(name).filter(|_| !name.starts_with("google/protobuf/"));
    let Some(mut file) = found.transpose()? else { return Ok(None) };
    for import in compiled.dependencies() {
        file.references.extend(add(&import, folders, files)?);
    }
    files.push(file);
    Ok(Some(files.len() - 1))
}

fn choose(messages: &[MessageDescriptor], wish: &Wish<'_>) -> Result<MessageDescriptor, Problem> {
    let only = |is_wanted: &dyn Fn(&MessageDescriptor) -> bool| match &Vec::from_iter(
        messages.iter().filter(|it| is_wanted(it)),
    )[..]
    {
        [only] => Some((*only).clone()),
        _ => None,
    };
    let named = |name: &str| {
        only(&|it| it.full_name() == name)
            .or_else(|| only(&|it| it.full_name().ends_with(&format!(".{name}"))))
    };
    let names = Vec::from_iter(messages.iter().map(MessageDescriptor::full_name));
    if let Some(name) = wish.message.as_ref().map(LitStr::value) {
        let message = format!("{} does not name one message of the file", quoted(&name));
        return named(&name).ok_or_else(|| Problem::new(message, did_you_mean(&name, &names)));
    }
    let mut words = wish.type_name.rsplit(|c: char| !c.is_alphanumeric() && c != '_');
    let type_name = words.find(|word| !word.is_empty()).unwrap_or_default();
    named(type_name).or_else(|| only(&|it| it.parent_message().is_none())).ok_or_else(|| {
        let message = format!("no one message of the file is named `{type_name}`");
        Problem::new(
            message,
            format!("say which it is with `message = \"..\"`: {}", one_of(&names)),
        )
    })
}

/// Its indexes as zigzag varints, after their count. A registry that holds the file's text does not
/// count the entry types of `map` fields.
fn path(message: &MessageDescriptor) -> Vec<u8> {
    let chain = std::iter::successors(Some(message.clone()), MessageDescriptor::parent_message);
    let mut numbers = Vec::from_iter(chain.map(|message| {
        let siblings = match message.parent_message() {
            Some(parent) => Vec::from_iter(parent.child_messages()),
            None => Vec::from_iter(message.parent_file().messages()),
        };
        siblings.iter().filter(|it| !it.is_map_entry()).take_while(|it| **it != message).count()
    }));
    if numbers != [0] {
        numbers.push(numbers.len());
    }
    let mut bytes = Vec::new();
    numbers.iter().rev().for_each(|&number| encode_varint(2 * number as u64, &mut bytes));
    bytes
}

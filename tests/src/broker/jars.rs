//! Downloads the broker's jars once, into the user's cache folder.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

use super::Version;

const MAVEN_CENTRAL: &str = "https://repo.maven.apache.org/maven2";
/// Names a mirror. Apps check every `KARAFKA_` variable, so it cannot have that prefix.
const MIRROR_VARIABLE: &str = "KAFKA_JARS_REPOSITORY";

/// The paths of the jars of the broker and the Java client, downloaded if need be.
pub fn class_path() -> Result<Vec<PathBuf>> {
    class_path_of(Version::default())
}

pub(super) fn class_path_of(version: Version) -> Result<Vec<PathBuf>> {
    files(version.pinned_jars())
}

/// Each line of `list` is `group:artifact:version sha256`, with the end of the file's name behind
/// that unless it is `.jar`.
pub(crate) fn files(list: &str) -> Result<Vec<PathBuf>> {
    let repository = env::var(MIRROR_VARIABLE).unwrap_or_else(|_| MAVEN_CENTRAL.to_owned());
    fetch(&parse(list), &repository, &cache_folder()?)
}

struct Jar<'a> {
    group: &'a str,
    artifact: &'a str,
    version: &'a str,
    sha256: &'a str,
    ending: &'a str,
}

impl Jar<'_> {
    fn file_name(&self) -> String {
        format!("{}-{}{}", self.artifact, self.version, self.ending)
    }

    fn url(&self, repository: &str) -> String {
        let Self { artifact, version, .. } = self;
        let (repository, group) = (repository.trim_end_matches('/'), self.group.replace('.', "/"));
        format!("{repository}/{group}/{artifact}/{version}/{}", self.file_name())
    }
}

fn parse(list: &str) -> Vec<Jar<'_>> {
    list.lines()
        .filter(|line| !line.starts_with('#'))
        .map(|line| match line.split([':', ' ']).collect::<Vec<_>>()[..] {
            [group, artifact, version, sha256, ref ending @ ..] => {
                Jar { group, artifact, version, sha256, ending: ending.first().unwrap_or(&".jar") }
            }
            _ => panic!("expected `group:artifact:version sha256`, found `{line}`"),
        })
        .collect()
}

fn cache_folder() -> Result<PathBuf> {
    let base = env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .filter(|path| path.is_absolute())
        .or_else(|| Some(env::home_dir()?.join(".cache")))
        .context("there is no home folder to keep Kafka's jars in: set XDG_CACHE_HOME")?;
    Ok(base.join("karafka").join("jars"))
}

/// A jar gets its final name only once its sum is right, so one that is there can be trusted.
fn fetch(jars: &[Jar], repository: &str, cache: &Path) -> Result<Vec<PathBuf>> {
    fs::create_dir_all(cache).with_context(|| format!("cannot create {}", cache.display()))?;
    let lock = File::create(cache.join("lock"))
        .with_context(|| format!("cannot write to {}", cache.display()))?;
    lock.lock()?;
    remove_partial_downloads(cache)?;

    let path = |jar: &Jar| cache.join(jar.file_name());
    let missing: Vec<&Jar> = jars.iter().filter(|jar| !path(jar).exists()).collect();
    if !missing.is_empty() {
        eprintln!("Downloading {} files from Maven Central to {}", missing.len(), cache.display());
    }
    for jar in missing {
        // Named by process, since the curl of a killed run may still be writing its own.
        let partial = cache.join(format!("{}.partial", std::process::id()));
        download(&jar.url(repository), jar.sha256, &partial)?;
        File::open(&partial)?.sync_all()?;
        fs::rename(&partial, path(jar))?;
    }
    Ok(jars.iter().map(path).collect())
}

fn remove_partial_downloads(cache: &Path) -> Result<()> {
    for entry in fs::read_dir(cache)? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "partial") {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}

fn download(url: &str, sha256: &str, target: &Path) -> Result<()> {
    let curl = Command::new("curl")
        .args(["--fail", "--silent", "--show-error", "--location", "--retry", "3"])
        .args(["--connect-timeout", "20", "--speed-limit", "1024", "--speed-time", "60"])
        .arg("--output")
        .arg(target)
        .args(["--url", url])
        .output()
        .context("cannot run `curl` to download Kafka: install it (`apt install curl`)")?;
    ensure!(
        curl.status.success(),
        "cannot download {url}: {}\nTo use a mirror of Maven Central, set {MIRROR_VARIABLE}.",
        String::from_utf8_lossy(&curl.stderr).trim()
    );
    let actual = sha256_hex(&fs::read(target)?);
    ensure!(actual == sha256, "{url} has the SHA-256 sum {actual}, not the pinned {sha256}");
    Ok(())
}

fn sha256_hex(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Fetches one jar, pinned to the bytes `good`, from a repository that serves `served`.
    fn fetch_from_folder(served: &str, root: &Path) -> Result<Vec<PathBuf>> {
        let folder = root.join("repository/org/example/thing/1.0");
        fs::create_dir_all(&folder)?;
        fs::write(folder.join("thing-1.0.jar"), served)?;
        let list = format!("org.example:thing:1.0 {}", sha256_hex(b"good"));
        let repository = format!("file://{}/repository/", root.display());
        fetch(&parse(&list), &repository, &root.join("cache"))
    }

    #[test]
    fn a_jar_with_the_wrong_sum_is_refused_and_not_kept() {
        let root = tempfile::tempdir().unwrap();
        let error = fetch_from_folder("go", root.path()).unwrap_err();
        assert!(error.to_string().contains("not the pinned"), "{error}");

        let paths = fetch_from_folder("good", root.path()).unwrap();
        assert_eq!(fs::read(&paths[0]).unwrap(), b"good");
    }

    #[test]
    fn a_cached_jar_is_not_downloaded_again() {
        let root = tempfile::tempdir().unwrap();
        fetch_from_folder("good", root.path()).unwrap();
        let paths = fetch_from_folder("changed", root.path()).unwrap();
        assert_eq!(fs::read(&paths[0]).unwrap(), b"good");
    }
}

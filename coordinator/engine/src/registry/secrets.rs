//! Reads secrets from environment variables and files.
//!
//! An operator may give a secret itself by mistake, where the name of a variable or a file is
//! wanted. So an error repeats such a name only if it does not look like a secret.

use std::fmt;
use std::io::Read;
use std::path::Path;

const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_VARIABLE_NAME_BYTES: usize = 100;
/// A shorter name is never taken for a secret.
const SHORTEST_SECRET_BYTES: usize = 12;
/// A name this long may be a secret even if it has no digit.
const LONG_NAME_BYTES: usize = 24;

/// Where one secret is kept.
#[derive(Clone, Copy)]
pub(super) enum SecretSource<'a> {
    Env {
        /// For errors: `bearer` if the variable was named with `--bearer-env`.
        flag_stem: &'static str,
        name: &'a str,
    },
    File(&'a Path),
}

impl SecretSource<'_> {
    /// Nothing is cached, so a file that is replaced takes effect at once.
    pub(super) fn read(self) -> Result<String, String> {
        let content = match self {
            Self::Env { flag_stem, name } => read_variable(flag_stem, name)?,
            Self::File(path) => read_secret_file(path)?,
        };
        let secret = content.trim();
        if secret.is_empty() {
            return Err(self.empty_error());
        }
        if secret.contains(char::is_control) {
            return Err(format!("{self} must hold the secret alone, on one line"));
        }
        Ok(secret.to_owned())
    }

    fn empty_error(self) -> String {
        match self {
            Self::Env { flag_stem, name } if may_be_secret(name) => format!(
                "no variable of that name is set; \
                 `--{flag_stem}-env` takes the name of one, and not the secret"
            ),
            Self::Env { name, .. } => format!(
                "the variable {name} holds no token or secret in the coordinator's environment; \
                 set it. If a server is running, it makes the calls, so restart it with the \
                 variable set"
            ),
            Self::File(_) => format!("{self} is empty; put the secret in it"),
        }
    }
}

impl fmt::Display for SecretSource<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Env { name, .. } => write!(f, "the variable {name}"),
            Self::File(path) => write!(f, "the file {}", path.display()),
        }
    }
}

/// Empty if the variable is not set.
fn read_variable(flag_stem: &str, name: &str) -> Result<String, String> {
    if !is_variable_name(name) {
        return Err(format!(
            "`--{flag_stem}-env` takes the bare name of an environment variable, with no `$`, \
             and not the secret"
        ));
    }
    Ok(std::env::var(name).unwrap_or_default())
}

fn read_secret_file(path: &Path) -> Result<String, String> {
    let file_name = path.file_name().unwrap_or_default().to_string_lossy();
    if !path.exists() && may_be_secret(&file_name) {
        let why = "there is no such file; \
                   give the path of the file that holds the secret, and not the secret";
        return Err(why.into());
    }
    read_file(path)
}

/// Whether the name of a variable or a file that does not exist could be a secret instead.
fn may_be_secret(name: &str) -> bool {
    let is_upper_snake_case = name.contains('_') && !name.contains(char::is_lowercase);
    if name.len() < SHORTEST_SECRET_BYTES || is_upper_snake_case {
        return false;
    }
    name.len() >= LONG_NAME_BYTES || name.contains(|c: char| c.is_ascii_digit())
}

fn is_variable_name(name: &str) -> bool {
    (1..=MAX_VARIABLE_NAME_BYTES).contains(&name.len())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// The text of a file, up to [`MAX_FILE_BYTES`]. It is UTF-8 unless a byte order mark says not.
pub(super) fn read_file(path: &Path) -> Result<String, String> {
    let cannot_read = |error| format!("the coordinator cannot read {}: {error}", path.display());
    let file = std::fs::File::open(path).map_err(cannot_read)?;
    let mut bytes = Vec::new();
    file.take(MAX_FILE_BYTES)
        .read_to_end(&mut bytes)
        .map_err(cannot_read)?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    Ok(text.into_owned())
}

/// Reads a secret from the variable that the flag `--{flag_stem}-env` named.
pub fn secret_from_env(flag_stem: &'static str, name: &str) -> Result<String, String> {
    SecretSource::Env { flag_stem, name }.read()
}

/// Reads a token from the variable that the flag `--bearer-env` named.
pub fn bearer_from_env(name: &str) -> Result<a2a_client::Bearer, String> {
    let token = secret_from_env("bearer", name)?;
    a2a_client::Bearer::new(&token)
        .ok_or_else(|| format!("the variable {name} holds what no header can"))
}

//! `plugin sign` and `plugin push`.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use signing::{Signature, SigningKey};

use crate::terminal::{self, say};

#[derive(Args)]
pub struct Sign {
    /// The component: a .wasm file
    file: PathBuf,
    /// A key from `cosign generate-key-pair`, or a plain one in PKCS #8. A password is asked for, or taken from $COSIGN_PASSWORD
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
}

pub fn read_component(file: &Path) -> Result<Vec<u8>> {
    let bytes = std::fs::read(file).with_context(|| file.display().to_string())?;
    runtime::check_header(&bytes).with_context(|| file.display().to_string())?;
    Ok(bytes)
}

fn password() -> Result<String, String> {
    match std::env::var("COSIGN_PASSWORD") {
        Ok(password) => Ok(password),
        Err(_) if std::io::stdin().is_terminal() => {
            rpassword::prompt_password("Password: ").map_err(|error| error.to_string())
        }
        Err(_) => Err("the key is encrypted: set COSIGN_PASSWORD, even if the password is empty".into()),
    }
}

impl Sign {
    pub fn run(self) -> Result<()> {
        let component = read_component(&self.file)?;
        let sign = |key: SigningKey| Ok((key.sign(&component)?, key.fingerprint()?));
        let signed = SigningKey::parse(&config::files::read(&self.key)?, password).and_then(sign);
        let (bundle, fingerprint) =
            signed.map_err(anyhow::Error::msg).with_context(|| self.key.display().to_string())?;
        let path = signing::bundle_path(&self.file);
        crate::files::write(&path, format!("{bundle}\n").as_bytes())?;
        say(format!("Wrote {}, with the key {fingerprint}.", path.display()));
        Ok(())
    }
}

pub async fn push(file: &Path, reference: &str) -> Result<()> {
    let (bytes, signature) = (read_component(file)?, Signature::beside(file)?);
    let digest = api::plugin::digest(&bytes);
    let push = sources::plugins::push(reference, bytes, signature.as_ref());
    terminal::during("Pushing", push).await.map_err(anyhow::Error::msg)?;
    say(format!(
        "Pushed {reference}{}, with the digest {digest}.",
        if signature.is_some() { " and its signature" } else { "" }
    ));
    Ok(())
}

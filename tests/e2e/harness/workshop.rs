//! Makes, edits and builds Rust plugins, as their authors do.

use std::process::Command;

use super::{BINARY, Server, output, root, says, tool};

/// A folder in which a plugin called `name` has been made. Each test has its own name, since builds share a target.
pub struct Workshop(pub Server, pub &'static str);

impl Workshop {
    pub fn new(name: &'static str, flags: &str) -> Self {
        let workshop = Self(Server::prepare(""), name);
        workshop.run(&format!("new {name} {flags}")).unwrap();
        workshop
    }

    /// A plugin with the source of one of the examples.
    pub fn like(example: &str, name: &'static str) -> Self {
        let workshop = Self::new(name, "");
        output(
            Command::new("cp")
                .arg("-R")
                .arg(root().join("plugins").join(example).join("src"))
                .arg(workshop.0.path(name)),
        )
        .unwrap();
        workshop
    }

    pub fn command(&self, words: &str) -> Command {
        let mut command = author_command(words);
        command.current_dir(&self.0.dir);
        command
    }

    pub fn run(&self, words: &str) -> Result<String, String> {
        output(&mut self.command(words))
    }

    pub fn edit(&self, file: &str, from: &str, to: &str) {
        let path = format!("{}/{file}", self.1);
        says(self.0.read(&path), from);
        self.0.write(&path, self.0.read(&path).replace(from, to));
    }

    /// What `words` says while the source has this mistake.
    pub fn with_mistake(&self, from: &str, to: &str, words: &str) -> String {
        let path = format!("{}/src/lib.rs", self.1);
        let sound = self.0.read(&path);
        self.edit("src/lib.rs", from, to);
        let complaint = self.run(&format!("{words} {}", self.1)).unwrap_err();
        self.0.write(&path, sound);
        complaint
    }
}

pub fn author_command(words: &str) -> Command {
    let mut command = Command::new(BINARY);
    command.arg("plugin").args(words.split_whitespace()).current_dir(root());
    command
        .env("WASM_APISERVER_CACHE", env!("CARGO_TARGET_TMPDIR"))
        .env("RUSTC", tool("wasm-rustc"))
        // Not `target/guest`: these plugins have other flags than the examples, so each would rebuild the other's crates.
        .env("CARGO_TARGET_DIR", root().join("target/tmp/guest"));
    command
}

//! Generates `docs/reference/commands.md` from the commands' definitions.

use clap::{Arg, Command, CommandFactory};

const HEAD: &str = "# Commands and flags

<!-- Generated from the code by `make docs`. -->

`--help` prints the same for each command. Flags that kube-apiserver has too keep its names.
";

fn row(arg: &Arg) -> String {
    let takes_value = arg.get_action().takes_values();
    let name = match arg.get_long() {
        Some(long) if !takes_value => format!("--{long}"),
        _ => arg.to_string(),
    };
    let mut help = arg.get_long_help().or(arg.get_help()).map(ToString::to_string).unwrap_or_default();
    let choices: Vec<_> = arg.get_possible_values().iter().map(|own| format!("`{}`", own.get_name())).collect();
    if takes_value && !choices.is_empty() {
        help = format!("{}. It is one of {}", help.trim_end_matches('.'), choices.join(", "));
    }
    let defaults = arg.get_default_values().iter().filter(|own| takes_value && !own.is_empty());
    let default = defaults.map(|own| format!("`{}`", own.display())).collect::<Vec<_>>().join(", ");
    let help = help.trim_matches(['.', ' ']).replace('\n', " ").replace('|', "\\|").replace('*', "\\*");
    format!("| `{}` | {default} | {help}. |\n", name.replace('|', "\\|"))
}

fn describe(command: &Command, path: &str) -> String {
    if command.has_subcommands() {
        let shown = command.get_subcommands().filter(|own| !own.is_hide_set() && own.get_name() != "help");
        return shown.map(|own| describe(own, &format!("{path} {}", own.get_name()))).collect();
    }
    let about = command.get_about().map(ToString::to_string).unwrap_or_default();
    let mut text = format!("\n##{path}\n\n{}.\n", about.trim_end_matches('.'));
    let shown: Vec<_> = command.get_arguments().filter(|arg| !arg.is_hide_set() && arg.get_id() != "help").collect();
    let mut headings = Vec::new();
    for heading in shown.iter().map(|arg| arg.get_help_heading()) {
        if !headings.contains(&heading) {
            headings.push(heading);
        }
    }
    for heading in headings {
        text.extend(heading.map(|heading| format!("\n### {heading}\n")));
        text += "\n| Argument | Default | Meaning |\n|---|---|---|\n";
        text.extend(shown.iter().filter(|arg| arg.get_help_heading() == heading).map(|arg| row(arg)));
    }
    text
}

#[test]
fn the_reference_has_every_command() {
    let mut root = crate::Command::command();
    root.build();
    let page = HEAD.to_owned() + &describe(&root, "");
    assert!(!page.contains("| . |"), "an argument has no help: {page}");
    expect_test::expect_file![concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/reference/commands.md")]
        .assert_eq(&page);
}

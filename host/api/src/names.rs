//! The forms that names take. Each check returns its problems, in kube-apiserver's words.

pub type Check = fn(&str) -> Vec<String>;

fn is_lower_alphanumeric(byte: u8) -> bool {
    byte.is_ascii_lowercase() || byte.is_ascii_digit()
}

/// Whether `text` starts and ends with an `edge` byte, and has only those and `inner` between.
fn is_word(text: &str, edge: fn(u8) -> bool, inner: &[u8]) -> bool {
    let bytes = text.as_bytes();
    bytes.first().is_some_and(|&first| edge(first))
        && bytes.last().is_some_and(|&last| edge(last))
        && bytes.iter().all(|byte| edge(*byte) || inner.contains(byte))
}

fn is_label(text: &str) -> bool {
    is_word(text, is_lower_alphanumeric, b"-")
}

fn is_name_part(text: &str) -> bool {
    is_word(text, |byte| byte.is_ascii_alphanumeric(), b"-_.")
}

fn problems(text: &str, longest: usize, well_formed: bool, rule: &str) -> Vec<String> {
    let length = (text.len() > longest).then(|| format!("must be no more than {longest} characters"));
    length.into_iter().chain((!well_formed).then(|| rule.to_owned())).collect()
}

pub fn dns_label(text: &str) -> Vec<String> {
    let rule = if text.contains('.') && text.split('.').all(is_label) {
        "must not contain dots"
    } else {
        "a lowercase RFC 1123 label must consist of lower case alphanumeric characters or '-', and must start and end with an alphanumeric character (e.g. 'my-name',  or '123-abc', regex used for validation is '[a-z0-9]([-a-z0-9]*[a-z0-9])?')"
    };
    problems(text, 63, is_label(text), rule)
}

pub fn dns_subdomain(text: &str) -> Vec<String> {
    let rule = r"a lowercase RFC 1123 subdomain must consist of lower case alphanumeric characters, '-' or '.', and must start and end with an alphanumeric character (e.g. 'example.com', regex used for validation is '[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*')";
    problems(text, 253, text.split('.').all(is_label), rule)
}

pub fn dns_1035_label(text: &str) -> Vec<String> {
    let rule = "a DNS-1035 label must consist of lower case alphanumeric characters or '-', start with an alphabetic character, and end with an alphanumeric character (e.g. 'my-name',  or 'abc-123', regex used for validation is '[a-z]([-a-z0-9]*[a-z0-9])?')";
    problems(text, 63, is_label(text) && text.starts_with(|c: char| c.is_ascii_lowercase()), rule)
}

pub fn kind(text: &str) -> Vec<String> {
    let problems = dns_1035_label(&text.to_lowercase()).join(",");
    if problems.is_empty() {
        Vec::new()
    } else {
        vec![format!("may have mixed case, but should otherwise match: {problems}")]
    }
}

/// A label's key: an optional DNS prefix and a slash, then a name.
pub fn qualified_name(text: &str) -> Vec<String> {
    const RULE: &str = "must consist of alphanumeric characters, '-', '_' or '.', and must start and end with an alphanumeric character (e.g. 'MyName',  or 'my.name',  or '123-abc', regex used for validation is '([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]')";
    let (mut found, name): (Vec<String>, _) = match text.split_once('/') {
        None => (Vec::new(), text),
        Some((_, name)) if name.contains('/') => {
            return vec![format!(
                "a qualified name {RULE} with an optional DNS subdomain prefix and '/' (e.g. 'example.com/MyName')"
            )];
        }
        Some(("", name)) => (vec!["prefix part must be non-empty".into()], name),
        Some((prefix, name)) => {
            (dns_subdomain(prefix).iter().map(|problem| format!("prefix part {problem}")).collect(), name)
        }
    };
    if name.is_empty() {
        found.push("name part must be non-empty".into());
    }
    found.extend(problems(name, 63, is_name_part(name), RULE).iter().map(|problem| format!("name part {problem}")));
    found
}

pub fn label_value(text: &str) -> Vec<String> {
    let rule = "a valid label must be an empty string or consist of alphanumeric characters, '-', '_' or '.', and must start and end with an alphanumeric character (e.g. 'MyValue',  or 'my_value',  or '12345', regex used for validation is '(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])?')";
    problems(text, 63, text.is_empty() || is_name_part(text), rule)
}

/// Anything that can stand as one step of a URL's path.
pub fn path_segment(text: &str) -> Vec<String> {
    if text == "." || text == ".." {
        return vec![format!("may not be '{text}'")];
    }
    ['/', '%'].iter().filter(|c| text.contains(**c)).map(|c| format!("may not contain '{c}'")).collect()
}

/// A key of a ConfigMap or a Secret.
pub fn data_key(text: &str) -> Vec<String> {
    let rule = "a valid config key must consist of alphanumeric characters, '-', '_' or '.' (e.g. 'key.name',  or 'KEY_NAME',  or 'key-name', regex used for validation is '[-._a-zA-Z0-9]+')";
    let well_formed =
        !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    let mut found = problems(text, 253, well_formed, rule);
    match text {
        "." | ".." => found.push(format!("must not be '{text}'")),
        _ if text.starts_with("..") => found.push("must not start with '..'".into()),
        _ => {}
    }
    found
}

/// `prefix` and five random characters. There are no vowels, so they spell no word.
pub fn generate(prefix: &str) -> String {
    const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
    let suffix = (0..5).map(|_| char::from(ALPHABET[fastrand::usize(..ALPHABET.len())]));
    crate::shorten(prefix, 58).chars().chain(suffix).collect()
}

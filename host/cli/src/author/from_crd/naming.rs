//! Names for types, from the fields that they are found in.

/// Names that the SDKs and the languages have a use for.
const TAKEN: &str = "Annotated Any AnyObject Api Array BTreeMap Box Clone Column Date Debug Deserialize Err Error Errors False Field \
    FieldPath From IntOrString Into JsonSchema Literal Metadata NoConfig None NotRequired Object Objects Ok Operation Option \
    Plugin Policy Quantity Query Request Resource Result Rule Selectable Self Serialize Shared Some String Subresource Time True \
    TryFrom TypedDict Value Vec";
/// Names that say too little by themselves.
const VAGUE: &str =
    "Action Add From Kind Match Method Mode Operator Reason Ref Remove Set Spec State Status Template Type";

pub fn is_taken(name: &str) -> bool {
    TAKEN.split_whitespace().any(|taken| taken == name)
}

pub fn pascal_case(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words.map(|word| word[..1].to_uppercase() + &word[1..]).collect()
}

/// An acronym is one word: `maxTLSAge` becomes `max_tls_age`.
pub fn snake_case(text: &str) -> String {
    let letters: Vec<char> = text.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
    let mut name = String::from(if text.starts_with(|c: char| c.is_ascii_alphabetic()) { "" } else { "_" });
    for (at, letter) in letters.iter().enumerate() {
        let before = at.checked_sub(1).map_or('_', |before| letters[before]);
        let ends_acronym = before.is_ascii_uppercase()
            && letters.get(at + 1).is_some_and(|next| next.is_ascii_lowercase() && *next != 's');
        let starts_word = before.is_ascii_lowercase() || before.is_ascii_digit() || ends_acronym;
        name.extend((letter.is_ascii_uppercase() && starts_word).then_some('_'));
        name.push(letter.to_ascii_lowercase());
    }
    name
}

/// Where a type stands.
#[derive(Clone)]
pub struct Hint {
    own: String,
    parent: String,
    version: String,
}

impl Hint {
    pub fn of_kind(kind: &str, version: &str) -> Self {
        Self { own: pascal_case(kind), parent: String::new(), version: pascal_case(version) }
    }

    pub fn field(&self, key: &str) -> Self {
        Self {
            own: pascal_case(key),
            parent: self.wanted().trim_end_matches("Spec").into(),
            version: self.version.clone(),
        }
    }

    /// For the values of a list or a map, whose own name is likely to be a plural.
    pub fn item(&self) -> Self {
        let endings = [("ies", "y"), ("sses", "ss"), ("ches", "ch"), ("ss", "ss"), ("us", "us"), ("s", "")];
        let singular =
            endings.iter().find_map(|(plural, singular)| Some(format!("{}{singular}", self.own.strip_suffix(plural)?)));
        Self { own: singular.unwrap_or(self.own.clone()), ..self.clone() }
    }

    pub fn wanted(&self) -> String {
        let is_vague = VAGUE.split_whitespace().any(|vague| vague == self.own);
        let stands_alone = self.own.starts_with(|c: char| c.is_ascii_alphabetic()) && !is_vague && !is_taken(&self.own);
        if stands_alone { self.own.clone() } else { format!("{}{}", self.parent, self.own) }
    }

    /// The names to try, best first.
    pub fn choices(&self) -> Vec<String> {
        let qualified = format!("{}{}", self.parent, self.own);
        vec![self.wanted(), qualified.clone(), qualified + &self.version]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_read_as_a_person_would_write_them() {
        assert_eq!(["maxTLSAge", "podIPs", "x-y", "2fa"].map(snake_case), ["max_tls_age", "pod_ips", "x_y", "_2fa"]);
        let spec = Hint::of_kind("Route", "v1").field("spec");
        let names = ["backendRefs", "policies", "rules"].map(|key| spec.field(key).item().wanted());
        assert_eq!(names, ["BackendRef", "RoutePolicy", "RouteRule"]);
    }
}

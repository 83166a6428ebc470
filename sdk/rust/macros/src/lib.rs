//! The `#[hooks]` attribute.

use proc_macro::{Delimiter, Group, TokenStream, TokenTree};

/// Goes on an `impl Resource`, `impl Backend` or `impl Policy` block. It notes which hooks the block has, so that the host calls no
/// others.
#[proc_macro_attribute]
pub fn hooks(_: TokenStream, item: TokenStream) -> TokenStream {
    let mut tokens: Vec<TokenTree> = item.into_iter().collect();
    let Some(TokenTree::Group(body)) = tokens.last_mut() else {
        return code(
            r#"compile_error!("`#[hooks]` goes on an `impl Resource`, `impl Backend` or `impl Policy` block");"#,
        );
    };
    let words: Vec<String> = body.stream().into_iter().map(|token| token.to_string()).collect();
    let names: Vec<&String> = words.windows(2).filter(|pair| pair[0] == "fn").map(|pair| &pair[1]).collect();
    let noted = code(&format!("const ADD_THE_HOOKS_ATTRIBUTE: &'static [&'static str] = &{names:?};"));
    let span = body.span();
    *body = Group::new(Delimiter::Brace, body.stream().into_iter().chain(noted).collect());
    body.set_span(span);
    tokens.into_iter().collect()
}

fn code(text: &str) -> TokenStream {
    text.parse().expect("the macro's own code is well formed")
}

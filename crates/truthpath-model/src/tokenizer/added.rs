//! The tokens that `tokenizer_config.json` adds to those of `tokenizer.json`.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use tokenizers::{AddedToken, Tokenizer};

use crate::files::read_fields;
use crate::{Error, Result};

#[derive(Deserialize)]
struct Listed {
    content: String,
    #[serde(default)]
    special: bool,
    #[serde(default)]
    single_word: bool,
    #[serde(default)]
    lstrip: bool,
    #[serde(default)]
    rstrip: bool,
    normalized: Option<bool>,
}

/// The listed tokens that `tokenizer` lacks or has with other flags, in the order of their ids, which
/// is how transformers adds them.
pub(super) fn beyond(tokenizer: &Tokenizer, settings: &Path) -> Result<Vec<AddedToken>> {
    if !settings.is_file() {
        return Ok(Vec::new());
    }
    let listed: Option<BTreeMap<u32, Listed>> = read_fields(settings)?
        .optional("added_tokens_decoder")
        .map_err(|problem| Error::file(settings, problem))?;
    let known = tokenizer.get_added_vocabulary().get_added_tokens_decoder();
    let new = listed.into_iter().flatten().filter_map(|(id, listed)| {
        let token = AddedToken::from(listed.content, listed.special)
            .single_word(listed.single_word)
            .lstrip(listed.lstrip)
            .rstrip(listed.rstrip)
            .normalized(listed.normalized.unwrap_or(!listed.special));
        (known.get(&id) != Some(&token)).then_some(token)
    });
    Ok(new.collect())
}

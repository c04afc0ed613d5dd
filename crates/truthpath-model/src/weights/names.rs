//! The names that transformers' classes give to the same tensor.

pub(super) enum Role {
    /// With its name in the family's `ForCausalLM` class, if it has one there.
    Decoder(String),
    /// Left by reinforcement learning.
    ValueHead,
    /// It reads images, or follows from the config.
    Unused,
}

pub(super) fn role(stored: &str) -> Role {
    // A bare decoder has none of these prefixes, and a multimodal model has both, in either order.
    let mut name = stored;
    while let Some(rest) = name
        .strip_prefix("model.")
        .or(name.strip_prefix("language_model."))
    {
        name = rest;
    }
    match name.split('.').next() {
        Some("vision_tower" | "multi_modal_projector") => Role::Unused,
        Some("v_head" | "value_head") => Role::ValueHead,
        _ if name.ends_with("rotary_emb.inv_freq") => Role::Unused,
        Some("lm_head") => Role::Decoder(name.to_owned()),
        _ => Role::Decoder(format!("model.{name}")),
    }
}

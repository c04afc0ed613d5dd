//! The flags that aim a knockout.

use truthpath::command::Target;
use truthpath::{Head, KnockoutTokens, Layers, Study};

#[derive(clap::Args)]
pub struct TargetFlags {
    /// Which of the question's words to block: exact, subject or property [default: exact, which is both]
    #[arg(long, value_name = "WORDS")]
    pub knockout_tokens: Option<KnockoutTokens>,
    /// Block only in these layers, counted from 0, such as 10-15 or 12 [default: all]
    #[arg(long, value_name = "FIRST-LAST")]
    pub knockout_layers: Option<Layers>,
    /// Block only in these heads, each LAYER.HEAD counted from 0, such as 12.3,14.0 [default: all]
    #[arg(
        long,
        value_name = "LIST",
        value_delimiter = ',',
        conflicts_with = "knockout_layers"
    )]
    pub knockout_heads: Vec<Head>,
}

impl TargetFlags {
    pub fn resolve(self) -> Target {
        let tokens = self.knockout_tokens.unwrap_or_default();
        Target::new(tokens, self.knockout_layers, &self.knockout_heads)
    }

    pub fn apply(self, study: &mut Study) {
        study.knockout_tokens = self.knockout_tokens.unwrap_or(study.knockout_tokens);
        // Either flag takes the place of both keys.
        if self.knockout_layers.is_some() || !self.knockout_heads.is_empty() {
            (study.knockout_layers, study.knockout_heads) =
                (self.knockout_layers, self.knockout_heads);
        }
    }
}

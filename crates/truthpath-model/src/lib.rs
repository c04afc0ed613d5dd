//! A hub id or folder in: checked config, mapped weights, tokenizer and prompts.

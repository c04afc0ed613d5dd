//! Study files in TOML, and the built-in presets.

use std::fs;
use std::marker::PhantomData;
use std::path::Path;

use serde::{Deserialize, Deserializer, de};

use super::Study;
use crate::base::{At, Error, Result, list};

const PRESETS: [(&str, &str); 5] = [
    ("quick", include_str!("../../presets/quick.toml")),
    ("smollm", include_str!("../../presets/smollm.toml")),
    ("llama-3.2", include_str!("../../presets/llama-3.2.toml")),
    ("llama-3", include_str!("../../presets/llama-3.toml")),
    ("paper", include_str!("../../presets/paper.toml")),
];

impl Study {
    /// Reads a study file in TOML. Unknown keys are refused.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::parse(
            &fs::read_to_string(path).at(path)?,
            &path.display().to_string(),
        )
    }

    /// A built-in study: `quick`, `smollm`, `llama-3.2`, `llama-3` or `paper`. Its folder is `runs/NAME`.
    pub fn preset(name: &str) -> Result<Self> {
        let (name, text) = PRESETS
            .iter()
            .find(|(known, _)| *known == name)
            .ok_or_else(|| {
                let known = list(PRESETS.map(|(known, _)| known));
                Error::Setting(format!(
                    "there is no preset `{name}`; choose one of {known}"
                ))
            })?;
        Ok(Self {
            out: Some(Path::new("runs").join(name)),
            ..Self::parse(text, name)?
        })
    }

    /// This study as a study file.
    pub fn to_toml(&self) -> Result<String> {
        let failed = |error| Error::Setting(format!("cannot write the study as TOML: {error}"));
        toml::to_string(self).map_err(failed)
    }

    fn parse(text: &str, origin: &str) -> Result<Self> {
        toml::from_str(text).map_err(|error| {
            let start = error.span().map_or(0, |span| span.start);
            let line = 1 + text
                .bytes()
                .take(start)
                .filter(|&byte| byte == b'\n')
                .count();
            Error::Setting(format!("{origin}, line {line}: {}", error.message()))
        })
    }
}

/// One value stands for a list of one.
pub(super) fn one_or_many<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    from: D,
) -> Result<Vec<T>, D::Error> {
    struct List<T>(PhantomData<T>);
    impl<'de, T: Deserialize<'de>> de::Visitor<'de> for List<T> {
        type Value = Vec<T>;

        fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
            f.write_str("a text in quotes, or a list of them")
        }

        fn visit_str<E: de::Error>(self, text: &str) -> Result<Vec<T>, E> {
            Ok(vec![T::deserialize(de::value::StrDeserializer::new(text))?])
        }

        fn visit_seq<A: de::SeqAccess<'de>>(self, mut items: A) -> Result<Vec<T>, A::Error> {
            std::iter::from_fn(|| items.next_element().transpose()).collect()
        }
    }
    from.deserialize_any(List(PhantomData))
}

/// Devices are written in a study file as on the command line.
pub(super) mod as_text {
    use serde::{Deserialize, Deserializer, Serializer, de};
    use truthpath_extract::Devices;

    pub fn serialize<S: Serializer>(devices: &Devices, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(devices)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Devices, D::Error> {
        String::deserialize(from)?
            .parse()
            .map_err(de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_preset_is_a_complete_study_that_survives_writing() {
        for (name, _) in PRESETS {
            let study = Study::preset(name).unwrap();
            assert_eq!(study.check().unwrap(), Path::new("runs").join(name));
            let again = Study::parse(&study.to_toml().unwrap(), name).unwrap();
            assert_eq!(again, study);
        }
    }

    #[test]
    fn a_written_chunk_size_holds_even_at_its_default() {
        for (text, size) in [
            ("seed = 1", None),
            ("chunk_size = 256", Some(256)),
            ("chunk_size = 8", Some(8)),
        ] {
            let study = Study::parse(text, "s.toml").unwrap();
            assert_eq!(study.chunk_size, size);
            assert_eq!(
                Study::parse(&study.to_toml().unwrap(), "s.toml").unwrap(),
                study
            );
        }
    }

    #[test]
    fn one_value_stands_for_a_list_of_one() {
        let keys = [
            ("models", "m"),
            ("data", "q.csv"),
            ("fallback", "starter"),
            ("experiments", "patching"),
            ("sites", "attn_out"),
            ("positions", "reply_last"),
        ];
        let one = keys
            .map(|(key, value)| format!("{key} = '{value}'\n"))
            .concat();
        let list = keys
            .map(|(key, value)| format!("{key} = ['{value}']\n"))
            .concat();
        assert_eq!(
            Study::parse(&one, "s").unwrap(),
            Study::parse(&list, "s").unwrap()
        );
    }

    #[test]
    fn an_unknown_key_is_refused_with_its_line() {
        let error = Study::parse("seed = 1\nlimt = 5\n", "s.toml")
            .unwrap_err()
            .to_string();
        assert!(
            error.starts_with("s.toml, line 2: unknown field `limt`"),
            "{error}"
        );
    }
}

//! How deeply a Parquet schema is nested, read from the Thrift of the file's footer.
//!
//! The Parquet library builds the schema by recursion, so a deep one must not reach it.

// The types of Thrift's compact protocol.
const TRUE: u8 = 1;
const FALSE: u8 = 2;
const BYTE: u8 = 3;
const I16: u8 = 4;
const I32: u8 = 5;
const I64: u8 = 6;
const DOUBLE: u8 = 7;
const BINARY: u8 = 8;
const LIST: u8 = 9;
const SET: u8 = 10;
const STRUCT: u8 = 12;

/// `FileMetaData.schema`: the schema's elements, each group before its children.
const SCHEMA: i64 = 2;
/// `SchemaElement.num_children`.
const CHILDREN: i64 = 5;

/// Thrift values within each other. A schema element has at most four levels.
const MAX_THRIFT_DEPTH: usize = 16;

/// The most names in the path of any field. `None` if the footer is damaged before the schema ends.
pub(super) fn schema_depth(footer: &[u8]) -> Option<usize> {
    let mut thrift = Thrift(footer);
    let mut id = 0;
    loop {
        match (thrift.field(&mut id)?, id) {
            (Some(LIST), SCHEMA) => break,
            (None, _) | (_, SCHEMA) => return None,
            (Some(kind), _) => thrift.skip(kind, 0)?,
        }
    }
    let (STRUCT, elements) = thrift.list()? else {
        return None;
    };

    // For each open group, the children that are still to come.
    let mut open: Vec<u32> = Vec::new();
    let mut deepest = 0;
    for _ in 0..elements {
        while open.pop_if(|left| *left == 0).is_some() {}
        deepest = deepest.max(open.len());
        if let Some(left) = open.last_mut() {
            *left -= 1;
        }
        open.push(thrift.children()?);
    }
    Some(deepest)
}

struct Thrift<'a>(&'a [u8]);

impl Thrift<'_> {
    fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    fn pass(&mut self, bytes: u64) -> Option<()> {
        self.0 = self.0.get(usize::try_from(bytes).ok()?..)?;
        Some(())
    }

    fn unsigned(&mut self) -> Option<u64> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(number);
            }
        }
        None
    }

    fn signed(&mut self) -> Option<i64> {
        let zigzag = self.unsigned()?;
        Some((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    /// The type of a struct's next field, or nothing at its end. Moves `id` on to that field.
    fn field(&mut self, id: &mut i64) -> Option<Option<u8>> {
        let header = self.byte()?;
        *id = match (header >> 4, header & 0xf) {
            (_, 0) => return Some(None),
            (0, _) => i16::try_from(self.signed()?).ok()?.into(),
            (step, _) => *id + i64::from(step),
        };
        Some(Some(header & 0xf))
    }

    /// The type and the number of a list's items.
    fn list(&mut self) -> Option<(u8, u64)> {
        let header = self.byte()?;
        let count = match header >> 4 {
            15 => self.unsigned()?,
            count => count.into(),
        };
        Some((header & 0xf, count))
    }

    /// Reads a schema element, and returns its number of children.
    fn children(&mut self) -> Option<u32> {
        let (mut id, mut children) = (0, 0);
        while let Some(kind) = self.field(&mut id)? {
            match (id, kind) {
                (CHILDREN, I32) => children = u32::try_from(self.signed()?).ok()?,
                // The library goes by the id alone, and would read another type as a count.
                (CHILDREN, _) => return None,
                _ => self.skip(kind, 0)?,
            }
        }
        Some(children)
    }

    fn skip(&mut self, kind: u8, depth: usize) -> Option<()> {
        if depth == MAX_THRIFT_DEPTH {
            return None;
        }
        match kind {
            TRUE | FALSE => {}
            BYTE => self.pass(1)?,
            I16 | I32 | I64 => _ = self.unsigned()?,
            DOUBLE => self.pass(8)?,
            BINARY => {
                let length = self.unsigned()?;
                self.pass(length)?;
            }
            LIST | SET => match self.list()? {
                (TRUE | FALSE, count) => self.pass(count)?,
                (kind, count) => (0..count).try_for_each(|_| self.skip(kind, depth + 1))?,
            },
            STRUCT => {
                while let Some(kind) = self.field(&mut 0)? {
                    self.skip(kind, depth + 1)?;
                }
            }
            _ => return None,
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use parquet::file::writer::SerializedFileWriter;
    use parquet::schema::parser::parse_message_type;
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::{Index, select};
    use proptest::test_runner::RngSeed;

    use super::schema_depth;

    /// The footer that the Parquet library writes for some schema, and its longest column path.
    fn footer() -> impl Strategy<Value = (Vec<u8>, usize)> {
        let columns = select(vec![
            "optional binary a (STRING);",
            "required int32 b (INTEGER(8, true)) = 7;",
            "repeated int64 c (TIMESTAMP(NANOS, false));",
            "optional fixed_len_byte_array(9) d (DECIMAL(20, 2));",
        ]);
        let step = (columns, select(vec![0, 0, 0, 0, 1, 1, 2, 3]));
        vec(step, 1..90).prop_map(|steps| {
            let (mut text, mut open) = (String::new(), 0);
            for (column, closed) in steps {
                let closed = usize::min(closed, open);
                text += &format!("{} optional group g {{ {column}", "}".repeat(closed));
                open = open - closed + 1;
            }
            let text = format!("message m {{ {text} {} }}", "}".repeat(open));
            let schema = parse_message_type(&text).unwrap().into();
            let mut file = Vec::new();
            let writer = SerializedFileWriter::new(&mut file, schema, Default::default()).unwrap();
            let columns = writer.schema_descr().columns().iter();
            let depth = columns.map(|column| column.path().parts().len()).max();
            writer.close().unwrap();
            (file[4..file.len() - 8].to_vec(), depth.unwrap())
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn the_depth_is_that_of_the_longest_column_path((footer, depth) in footer()) {
            prop_assert_eq!(schema_depth(&footer), Some(depth));
        }

        #[test]
        fn a_cut_footer_has_its_depth_or_none((footer, depth) in footer(), end in any::<Index>()) {
            let found = schema_depth(&footer[..end.index(footer.len())]);
            prop_assert!(found.is_none_or(|found| found == depth));
        }

        #[test]
        fn a_changed_footer_is_no_deeper_than_it_is_long(
            (mut footer, _) in footer(),
            changes in vec(any::<(Index, u8)>(), 1..4),
        ) {
            for (at, byte) in changes {
                *at.get_mut(&mut footer) = byte;
            }
            prop_assert!(schema_depth(&footer).is_none_or(|depth| depth < footer.len()));
        }
    }
}

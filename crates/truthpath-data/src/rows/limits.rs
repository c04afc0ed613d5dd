//! Sizes past which the reader refuses. Together they keep it under 2 GB of memory.

pub const MIB: usize = 1 << 20;

/// One row, with all of its fields.
pub const ROW_BYTES: usize = 16 * MIB;
/// Lists and objects within each other.
pub const DEPTH: usize = 32;
/// The cells of one row: as many as a sheet can have.
pub const COLUMNS: usize = 16_384;
/// The lines of a table or of JSON Lines, blank ones included.
pub const LINES: usize = 20_000_000;
/// The answers of one row.
pub const ANSWERS: usize = 10_000;
/// The memory that all records of a dataset take.
pub const KEPT_BYTES: usize = 1024 * MIB;
/// What cannot be streamed: an unpacked workbook, or the used columns of a Parquet row group.
pub const WHOLE_BYTES: usize = 512 * MIB;
/// A workbook, a Parquet footer, or Parquet that comes through gzip or a pipe.
pub const HELD_FILE_BYTES: usize = 256 * MIB;
/// The values of one column of a Parquet row group, which may take no room at all in the file.
pub const GROUP_VALUES: i64 = 16_000_000;

/// How far a file of this size may unpack. Text packs to a third or a tenth, not a hundredth.
pub fn unpacked_bytes(packed: u64) -> u64 {
    packed.saturating_mul(100).max(128 * MIB as u64)
}

/// A limit as a stream reports it. It becomes [`Error::Limit`](crate::Error::Limit).
pub fn exceeded(problem: String) -> std::io::Error {
    std::io::Error::new(std::io::ErrorKind::FileTooLarge, problem)
}

pub fn row_too_large() -> String {
    format!("larger than the limit of {} MiB a row", ROW_BYTES / MIB)
}

pub fn too_deep() -> String {
    format!("nested deeper than the limit of {DEPTH} levels")
}

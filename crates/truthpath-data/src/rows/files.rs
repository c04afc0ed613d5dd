//! File names, and the parts of a folder.

use std::path::{Path, PathBuf};

use itertools::Itertools;

use crate::error::{Error, Result, STANDARD_INPUT};

const EXTENSIONS: [&str; 10] = [
    "csv", "tsv", "tab", "json", "jsonl", "ndjson", "parquet", "pq", "xlsx", "txt",
];
/// What dataset tools leave beside the parts.
const NOT_DATA: &str = "readme license dataset_info dataset_infos dataset_dict state metadata";

pub fn name(path: &Path) -> String {
    let name = path.file_name().unwrap_or(path.as_os_str());
    name.to_string_lossy().into_owned()
}

/// The name without `.gz` and a data extension.
pub fn stem(path: &Path) -> String {
    let name = name(path);
    let mut stem = &*name;
    for endings in [&["gz"][..], &EXTENSIONS] {
        if let Some((start, ending)) = stem.rsplit_once('.')
            && !start.is_empty()
            && endings.contains(&&*ending.to_ascii_lowercase())
        {
            stem = start;
        }
    }
    stem.into()
}

/// What a folder holds, apart from hidden and lock files, with `part-2` before `part-10`.
pub fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let paths = std::fs::read_dir(folder)
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = paths.map_err(|error| Error::io(folder, error))?;
    paths.retain(|path| !name(path).starts_with(['.', '_', '~']));
    paths.sort_by_cached_key(|path| {
        let name = name(path).into_bytes();
        let runs = name.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
        let digits = |run: &[u8]| run.iter().filter(|byte| byte.is_ascii_digit()).count();
        Vec::from_iter(runs.map(|run| (digits(run), run.to_vec())))
    });
    Ok(paths)
}

/// The data files of a folder, or of its `data` folder as a hub repository has one.
pub fn parts(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut parts = entries(folder)?;
    // With several splits, `save_to_disk` puts the Arrow files one folder down.
    let is_arrow =
        |path: &PathBuf| name(path).ends_with(".arrow") || name(path) == "dataset_dict.json";
    let is_saved = parts.iter().any(is_arrow);
    parts.retain(|path| {
        let (name, stem) = (name(path), stem(path));
        !path.is_dir()
            && (stem != name || name.starts_with("part-"))
            && !NOT_DATA.split(' ').contains(&*stem.to_lowercase())
    });
    let inner = folder.join("data");
    let problem = match (parts.is_empty(), inner.is_dir() && !inner.is_symlink()) {
        (false, _) => return Ok(parts),
        _ if is_saved => {
            "holds Arrow files, as `save_to_disk` writes them; open it with `load_from_disk`, and save a split with `to_parquet`"
        }
        (true, true) => return self::parts(&inner),
        (true, false) => "the folder holds no CSV, TSV, JSON, JSON Lines, Parquet or xlsx file",
    };
    Err(Error::format(folder, problem))
}

/// What the data at this path is called.
pub fn dataset_name(path: &Path) -> Result<String> {
    match path.file_name() {
        Some(_) if path == Path::new(STANDARD_INPUT) => Ok("stdin".into()),
        Some(_) => Ok(stem(path)),
        None => (path.canonicalize().map(|path| stem(&path))).map_err(|why| Error::io(path, why)),
    }
}

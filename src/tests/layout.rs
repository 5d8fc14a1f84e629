//! Each top-level module imports only from those that `lib.rs` lists before it.

use std::path::{Path, PathBuf};

const SRC: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src");

/// The modules of the product, in the order of `lib.rs`.
fn layers() -> Vec<String> {
    let lib = std::fs::read_to_string(format!("{SRC}/lib.rs")).unwrap();
    let names = lib.lines().filter_map(|line| line.trim_start_matches("pub ").strip_prefix("mod ")?.strip_suffix(';'));
    names.filter(|name| *name != "tests" && Path::new(SRC).join(name).is_dir()).map(String::from).collect()
}

fn sources(folder: &Path) -> Vec<PathBuf> {
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let files = paths.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] });
    files.filter(|path| path.extension().is_some_and(|extension| extension == "rs")).collect()
}

/// The word after each `crate::`, or every word in the braces that follow it.
fn imported_names(text: &str) -> impl Iterator<Item = &str> {
    text.split("crate::").skip(1).flat_map(|rest| {
        let group = rest.strip_prefix('{').and_then(|group| group.split(';').next());
        let words = group.unwrap_or(rest).split(|character: char| !character.is_alphanumeric());
        words.take(if group.is_some() { usize::MAX } else { 1 })
    })
}

#[test]
fn each_module_imports_only_from_those_before_it() {
    let layers = layers();
    let expected = "model config judge aws vault gather render guard verify bucket lambda cli";
    assert_eq!(layers.join(" "), expected);
    for (position, layer) in layers.iter().enumerate() {
        for file in sources(&Path::new(SRC).join(layer)) {
            let text = std::fs::read_to_string(&file).unwrap();
            assert!(!text.contains("super::super"), "{file:?} hides what it imports");
            for name in imported_names(&text) {
                assert!(!layers[position + 1..].iter().any(|later| later == name), "{file:?} imports from {name}");
            }
        }
    }
}

#[test]
fn only_the_aws_module_names_an_sdk() {
    for file in layers().iter().filter(|layer| *layer != "aws").flat_map(|layer| sources(&Path::new(SRC).join(layer))) {
        assert!(!std::fs::read_to_string(&file).unwrap().contains("aws_sdk_"), "{file:?}");
    }
}

//! Paths with slashes. These only work on text, and never look at a file.

use crate::call::Library;

pub(super) fn add(library: &mut Library) {
    library.add("clean osClean", |path: String| clean(&path));
    library.add("dir osDir", |path: String| clean(&path[..path.len() - last_name(&path).len()]));
    library.add("base osBase", |path: String| match last_name(path.trim_end_matches('/')) {
        "" if path.is_empty() => ".".to_owned(),
        "" => "/".to_owned(),
        name => name.to_owned(),
    });
    library.add("ext osExt", |path: String| {
        let name = last_name(&path);
        name[name.rfind('.').unwrap_or(name.len())..].to_owned()
    });
    library.add("isAbs osIsAbs", |path: String| path.starts_with('/'));
}

fn last_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}

fn clean(path: &str) -> String {
    let (rooted, mut names) = (path.starts_with('/'), Vec::new());
    for name in path.split('/') {
        match (name, names.last()) {
            ("" | ".", _) => {}
            ("..", None) if rooted => {}
            ("..", Some(&last)) if last != ".." => {
                names.pop();
            }
            _ => names.push(name),
        }
    }
    match names.join("/") {
        joined if rooted => format!("/{joined}"),
        joined if joined.is_empty() => ".".into(),
        joined => joined,
    }
}

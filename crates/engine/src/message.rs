//! Wording that the messages of several modules share.

/// How many keys a message lists before it counts the rest.
const LISTED: usize = 3;

/// Lists names as `a, b, c, and 2 more`. That is Crossplane's wording, which people's alerts match.
pub(crate) fn listed<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let names: Vec<&str> = names.collect();
    match names.split_at_checked(LISTED) {
        None => names.join(", "),
        Some(([first @ .., last], [])) => format!("{}, and {last}", first.join(", ")),
        Some((shown, rest)) => format!("{}, and {} more", shown.join(", "), rest.len()),
    }
}

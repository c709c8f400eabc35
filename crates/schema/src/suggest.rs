//! Suggestions for mistyped names.

/// The candidate that `name` was most likely meant to be, if any is close.
pub fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    /// Comparing takes quadratic time, and no one mistypes a name of this length.
    const MAX_LENGTH: usize = 256;
    let name = name.to_lowercase();
    let distance = |candidate: &str| {
        let candidate = candidate.to_lowercase();
        let edits = strsim::osa_distance(&name, &candidate);
        let allowed = name.len().div_ceil(3);
        let is_part = name.len().min(candidate.len()) > 3 && (name.contains(&candidate) || candidate.contains(&name));
        (edits <= allowed || is_part).then_some(edits)
    };
    let comparable = candidates.into_iter().filter(|candidate| candidate.len().max(name.len()) <= MAX_LENGTH);
    comparable.filter_map(|candidate| Some((distance(candidate)?, candidate))).min().map(|(_, candidate)| candidate)
}

/// Suggests the [`nearest`] candidate or, failing that, lists some.
pub fn suggest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<String> {
    const LISTED: usize = 8;
    let candidates: Vec<&str> = candidates.into_iter().collect();
    if let Some(nearest) = nearest(name, candidates.iter().copied()) {
        return Some(format!("did you mean `{nearest}`?"));
    }
    let shown: Vec<String> = candidates.iter().take(LISTED).map(|candidate| format!("`{candidate}`")).collect();
    let more = if candidates.len() > LISTED { format!(" and {} more", candidates.len() - LISTED) } else { "".into() };
    (!shown.is_empty()).then(|| format!("the choices are {}{more}", shown.join(", ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_typo_gets_its_correction_and_anything_else_the_choices() {
        let fields = ["region", "storageGB", "size"];
        assert_eq!(suggest("reigon", fields).unwrap(), "did you mean `region`?");
        assert_eq!(suggest("storage", fields).unwrap(), "did you mean `storageGB`?");
        assert_eq!(suggest("colour", fields).unwrap(), "the choices are `region`, `storageGB`, `size`");
        assert_eq!(suggest("colour", []), None);
    }
}

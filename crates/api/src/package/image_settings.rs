//! What the ImageConfigs say about one image.

use std::sync::Arc;

use super::{ImageConfig, ImageConfigRef, ImageConfigSpec, Verification};

/// One setting, and the ImageConfig that it comes from.
#[derive(Clone, Debug, PartialEq)]
pub struct Setting<T> {
    /// The name of the ImageConfig.
    pub config: String,
    /// What it says.
    pub value: T,
}

impl<T> Setting<T> {
    /// The entry for `status.appliedImageConfigRefs`.
    pub fn applied(&self, reason: &str) -> ImageConfigRef {
        ImageConfigRef { name: self.config.clone(), reason: reason.into() }
    }
}

/// How to treat an image.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ImageSettings {
    /// Where it is really fetched from.
    pub image: String,
    rewrite: Option<Setting<String>>,
    /// The Secret that gives access to its registry.
    pub pull_secret: Option<Setting<String>>,
    /// Whose signature it needs.
    pub verification: Option<Setting<Verification>>,
    /// The DeploymentRuntimeConfig that shapes its pods.
    pub runtime_config: Option<Setting<String>>,
}

impl ImageSettings {
    /// An image is rewritten once, and everything else goes by the result.
    pub fn of(image: &str, configs: &[Arc<ImageConfig>]) -> Self {
        let rewrite = longest_match(image, configs, |spec| Some(spec.rewrite_image.as_ref()?.prefix.clone()));
        let image = match &rewrite {
            Some((length, rewrite)) => format!("{}{}", rewrite.value, &image[*length..]),
            None => image.to_owned(),
        };
        let pull_secret = longest_match(&image, configs, |spec| {
            let name = &spec.registry.as_ref()?.authentication.as_ref()?.pull_secret_ref.name;
            (!name.is_empty()).then(|| name.clone())
        });
        let runtime_config =
            longest_match(&image, configs, |spec| Some(spec.runtime.as_ref()?.config_ref.as_ref()?.name.clone()));
        Self {
            verification: longest_match(&image, configs, |spec| spec.verification.clone()).map(|(_, setting)| setting),
            rewrite: rewrite.map(|(_, setting)| setting),
            pull_secret: pull_secret.map(|(_, setting)| setting),
            runtime_config: runtime_config.map(|(_, setting)| setting),
            image,
        }
    }

    /// The ImageConfigs that have a say in fetching it.
    pub fn applied(&self) -> Vec<ImageConfigRef> {
        let settings = [(&self.rewrite, "RewriteImage"), (&self.pull_secret, "SetImagePullSecret")];
        settings.into_iter().filter_map(|(setting, reason)| Some(setting.as_ref()?.applied(reason))).collect()
    }
}

/// The setting with the longest prefix that matches, and that length. Of equals, the first config by name wins.
fn longest_match<T>(
    image: &str,
    configs: &[Arc<ImageConfig>],
    setting: impl Fn(&ImageConfigSpec) -> Option<T>,
) -> Option<(usize, Setting<T>)> {
    let matching = configs.iter().rev().filter_map(|config| {
        let prefixes = config.spec.match_images.iter().map(|images| &images.prefix);
        let length =
            prefixes.filter(|prefix| !prefix.is_empty() && image.starts_with(*prefix)).map(String::len).max()?;
        Some((length, Setting { config: config.metadata.name.clone(), value: setting(&config.spec)? }))
    });
    matching.max_by_key(|(length, _)| *length)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn config(name: &str, prefix: &str, mut spec: Value) -> Arc<ImageConfig> {
        spec["matchImages"] = json!([{"prefix": "elsewhere"}, {"prefix": prefix}]);
        Arc::new(crate::decode(&json!({"metadata": {"name": name}, "spec": spec})).unwrap())
    }

    #[test]
    fn the_longest_prefix_wins_and_the_rest_goes_by_the_rewritten_name() {
        let secret = |name| json!({"registry": {"authentication": {"pullSecretRef": {"name": name}}}});
        let configs = [
            config("broad", "a.example/", json!({"rewriteImage": {"prefix": "b.example/"}})),
            config("narrow", "a.example/team/", json!({"rewriteImage": {"prefix": "c.example/mirror/"}})),
            config("old", "a.example/team/app", secret("old")),
            config("one", "c.example/", secret("one")),
            config("two", "c.example/", secret("two")),
        ];
        let settings = ImageSettings::of("a.example/team/app:v1", &configs);
        assert_eq!(settings.image, "c.example/mirror/app:v1");
        assert_eq!(settings.applied().iter().map(|config| config.name.as_str()).collect::<Vec<_>>(), ["narrow", "one"]);
        assert_eq!(ImageSettings::of("d.example/app:v1", &configs).applied(), []);
    }
}

//! `plumb xpkg`, and `validate` with schemas from packages, against a real registry.

use super::*;

const META: &str = "apiVersion: meta.pkg.crossplane.io/v1\nkind: Configuration\nmetadata: {name: platform}\n";
const BUILD: &str = "xpkg build --ignore app.yaml,cache.yaml,functions.yaml";

impl Project {
    fn package() -> Self {
        let project = Self::new();
        let definitions = plumb_api::manifest::parse("", project.read("definitions.yaml").as_bytes()).unwrap();
        let xrds = definitions.iter().filter(|it| it.object["kind"] == "CompositeResourceDefinition");
        project.write("definitions.yaml", xrds.map(|it| format!("---\n{}\n", it.object)).collect::<String>());
        project.write("crossplane.yaml", META);
        project
    }

    /// With the registries on loopback in reach, and the project as the home of `docker login`.
    fn online(&self, arguments: &str) -> Ran {
        Ran::of(self.command(arguments).env_remove("PLUMB_OFFLINE").env("DOCKER_CONFIG", self.0.join("")))
    }
}

#[test]
fn a_package_is_built_the_same_each_time_pushed_extracted_and_installed() {
    let (project, registry, w) = (Project::package(), Registry::with_login("user", "password"), world());
    for file in ["definitions.yaml", "composition.yaml"] {
        project.write(file, project.read(file).replace("example.org", &w.group));
    }
    let build = |file: &str| {
        project.plumb(&format!("{BUILD} -o {file}")).expect(0, &[file]);
        fs::read(project.0.join(file)).unwrap()
    };
    assert_eq!(build("a.xpkg"), build("b.xpkg"));

    let image = format!("{}/acme/{}:v1.0.0", registry.host(), w.id);
    project.online(&format!("xpkg push {image}")).expect(1, &["2 .xpkg files"]);
    project.online(&format!("xpkg push -f a.xpkg {image}")).expect(1, &["credentials"]);
    project.write("config.json", registry.docker_config());
    project.online(&format!("xpkg push -f a.xpkg {image}")).expect(0, &["@sha256:"]);
    let pulled = project.online(&format!("xpkg extract {image} -o -")).documents();
    assert_eq!(pulled, project.plumb("xpkg extract --from-xpkg b.xpkg -o -").documents());
    assert_eq!(kinds(&pulled)[..2], ["Configuration", "Composition"]);

    let login = json!({"type": "kubernetes.io/dockerconfigjson", "stringData": {".dockerconfigjson": registry.docker_config()}});
    w.create(&chart::Release::handle("v1", "Secret", &w.id).with(login));
    let install = format!("xpkg install configuration {image} --kubeconfig {}", w.kubeconfig().display());
    project.plumb(&format!("{install} --package-pull-secrets {} --wait 90s", w.id)).expect(0, &["is healthy"]);
    project.plumb(&install).expect(1, &["already exists"]);
    let trace = format!("trace configuration/acme-{} --kubeconfig {}", w.id, w.kubeconfig().display());
    project.plumb(&trace).expect(0, &["ConfigurationRevision/"]);
}

#[test]
fn what_cannot_be_a_package_is_refused_by_file_and_line() {
    let project = Project::package();
    project.plumb("xpkg build").expect(1, &["app.yaml:", "may not hold"]);
    project.edit("crossplane.yaml", "{name: platform}", "{name: platform}\nspec: {dependsOn: [{version: v1}]}");
    project.plumb(BUILD).expect(1, &["crossplane.yaml:4", "spec.dependsOn[0]"]);
    project.plumb("xpkg extract --from-xpkg app.yaml").expect(1, &["app.yaml", "neither a package"]);
}

#[test]
fn validate_takes_schemas_from_a_package_and_its_dependencies_and_then_needs_no_registry() {
    let (project, registry) = (Project(Scratch::default()), Registry::start());
    let provider = object("meta.pkg.crossplane.io/v1", "Provider", "parts");
    let parts = PackageImage::new(format!("{provider}\n---\n{}\n", part_crd("parts.example.org", "Widget")));
    let dependency = json!({"provider": registry.push("parts:v1.2.0", &parts).source, "version": ">=v1.0.0"});
    let top = PackageImage::new(format!("{META}spec: {}", json!({"dependsOn": [dependency]})));
    let spec = json!({"spec": {"package": registry.push("platform:v1", &top).reference}});
    project.write("package.yaml", object("pkg.crossplane.io/v1", "Configuration", "platform").with(spec));
    project.write("widget.yaml", widget(-1).named("bad"));

    project.plumb("validate").expect(0, &["is not in the cache"]);
    project.online("validate").expect(1, &["spec.size", "widget.yaml"]);
    registry.stop();
    project.plumb("validate").expect(1, &["spec.size"]);
}

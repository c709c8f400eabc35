//! One run: the environment's patches, then each template in turn, then the connection Secret.

use plumb_function::protocol::{Ready, Request, Resource, Response, Severity};
use plumb_object::ObjectExt;
use serde_json::Value;

use super::checks::is_ready;

use super::datum::Numbers;
use super::failure::Failure;
use super::object::{Budget, Object};
use super::patch::{Patch, Type};
use super::{Resources, Template};
use crate::context::{self, ENVIRONMENT};

struct Run<'a> {
    request: &'a Request,
    response: &'a mut Response,
    observed_composite: Object,
    desired_composite: Object,
    environment: Object,
    budget: Budget,
    /// Whether a child is held back for want of a required value.
    withheld: bool,
}

pub(super) fn run(input: &Resources, request: &Request, response: &mut Response) -> Result<(), String> {
    let mut run = Run::new(request, response);
    for (index, patch) in input.environment.iter().enumerate() {
        run.patch_environment(patch).map_err(|why| format!("environment.patches[{index}]: {why}"))?;
    }
    for template in &input.templates {
        run.compose(template)?;
    }
    let details = &run.response.desired.composite.connection_details;
    let secret = input.secret.compose(&run.observed_composite, details, &mut run.budget)?;
    if let Some((key, secret)) = secret {
        run.response.desired.resources.insert(key, secret);
    }
    run.finish();
    Ok(())
}

impl<'a> Run<'a> {
    fn new(request: &'a Request, response: &'a mut Response) -> Self {
        let observed_composite = Object::new(request.observed.composite.resource.clone(), Numbers::Doubles);
        let mut desired_composite = Object::new(request.desired.composite.resource.clone(), Numbers::Doubles);
        for field in ["apiVersion", "kind"] {
            desired_composite.set(field, observed_composite.text(field));
        }
        let inherited = request.context.as_ref().and_then(|context| context::part(context, ENVIRONMENT));
        let mut environment = Object::new(inherited.unwrap_or_else(|| Value::Null.into()), Numbers::Doubles);
        if environment.text("apiVersion").is_empty() && environment.text("kind").is_empty() {
            environment.set("apiVersion", "internal.crossplane.io/v1alpha1");
            environment.set("kind", "Environment");
        }
        let budget = Budget::default();
        Self { request, response, observed_composite, desired_composite, environment, budget, withheld: false }
    }

    /// An environment patch goes from the composite to the environment, or back.
    fn patch_environment(&mut self, patch: &Patch) -> Result<(), String> {
        let (from, to) = match patch.r#type {
            Type::FromCompositeFieldPath | Type::ToEnvironmentFieldPath | Type::CombineFromComposite => {
                (&self.observed_composite, &mut self.environment)
            }
            _ => (&self.environment, &mut self.desired_composite),
        };
        match patch.apply(from, to, &mut self.budget) {
            Err(Failure::Missing(_)) if !patch.required => Ok(()),
            outcome => outcome.map_err(|failure| failure.why().into()),
        }
    }

    fn compose(&mut self, template: &Template) -> Result<(), String> {
        let name = &template.name;
        let mut child = self.base(template)?;
        let observed = self.request.observed.resources.get(name);
        let ready = match observed {
            Some(observed) => self.observe(template, observed, &mut child),
            None => false,
        };
        let observed = observed.map(|observed| Object::new(observed.resource.clone(), Numbers::Doubles));
        for (index, patch) in template.patches.iter().enumerate() {
            let which = || format!("\"{:?}\" patch at index {index}", patch.r#type);
            match self.patch_child(patch, observed.as_ref(), &mut child) {
                Err(Failure::Error(why)) => return Err(format!("resource {name:?}: {}: {why}", which())),
                Err(Failure::Missing(why)) if patch.required && observed.is_none() => {
                    self.warn(format!(
                        "not adding new composed resource {name:?} to desired state because {} has \
                         'policy.fromFieldPath: Required': {why}",
                        which()
                    ));
                    self.withheld = true;
                    return Ok(());
                }
                // Leaving out a child that exists would delete it.
                Err(Failure::Missing(why)) if patch.required => self.warn(format!(
                    "cannot render composed resource {name:?} {}: ignoring 'policy.fromFieldPath: Required' \
                     because 'to' resource already exists: {why}",
                    which()
                )),
                Err(Failure::Missing(_)) | Ok(()) => {}
            }
        }
        let ready = if ready { Ready::True } else { Ready::Unspecified };
        self.response.desired.resources.insert(name.clone(), Resource { ready: ready.into(), ..child.document.into() });
        Ok(())
    }

    fn base(&self, Template { name, base, .. }: &Template) -> Result<Object, String> {
        match (base, self.response.desired.resources.get(name)) {
            (Some(base), _) => Ok(Object::new(base.clone(), Numbers::Integers)),
            (None, Some(earlier)) => Ok(Object::new(earlier.resource.clone(), Numbers::Doubles)),
            (None, None) => Err(format!("resource {name:?} has no base, and no earlier step made one of that name")),
        }
    }

    /// Takes the name and the connection details of a child that exists, and returns whether it is ready.
    fn observe(&mut self, template: &Template, observed: &Resource, child: &mut Object) -> bool {
        child.set_identity(observed.resource.name(), observed.resource.namespace().unwrap_or_default());
        let details = template.details.iter().filter_map(|detail| detail.extract(observed));
        self.response.desired.composite.connection_details.extend(details);
        is_ready(&template.checks, &observed.resource).unwrap_or_else(|why| {
            self.warn(format!("cannot check readiness of composed resource {:?}: {why}", template.name));
            false
        })
    }

    fn patch_child(&mut self, patch: &Patch, observed: Option<&Object>, child: &mut Object) -> Result<(), Failure> {
        let (from, to) = match patch.r#type {
            Type::FromCompositeFieldPath | Type::CombineFromComposite => (Some(&self.observed_composite), child),
            Type::FromEnvironmentFieldPath | Type::CombineFromEnvironment => (Some(&self.environment), child),
            Type::ToCompositeFieldPath | Type::CombineToComposite => (observed, &mut self.desired_composite),
            Type::ToEnvironmentFieldPath | Type::CombineToEnvironment => (observed, &mut self.environment),
        };
        from.map_or(Ok(()), |from| patch.apply(from, to, &mut self.budget))
    }

    fn warn(&mut self, message: String) {
        self.response.add_result(Severity::Warning, message);
    }

    /// Like the real function, this forgets an earlier step's verdict on the composite.
    fn finish(self) {
        let desired = &mut self.response.desired;
        desired.composite.resource = self.desired_composite.document;
        desired.composite.set_ready(if self.withheld { Ready::False } else { Ready::Unspecified });
        context::set(self.response, ENVIRONMENT, self.environment.document);
    }
}

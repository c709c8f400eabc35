//! The list of targets.

mod api;
mod controllers;
mod functions;
mod offline;
mod packages;
mod registry;
mod status;

use crate::Target;
use crate::seeds::{converted, listed};

/// A target is named after its function. Its seeds are those of its name, or those of another target, converted.
macro_rules! targets {
    ($($module:ident: $($name:ident $(from $other:ident by $convert:ident)?),+;)+) => {
        &[$($(Target {
            name: stringify!($name),
            run: $module::$name,
            seeds: || targets!(@seeds $module $name $($other $convert)?),
        }),+),+]
    };
    (@seeds $module:ident $name:ident) => {
        listed(targets!(@file $module), stringify!($name))
    };
    (@seeds $module:ident $name:ident $other:ident $convert:ident) => {
        converted(targets!(@file $module), stringify!($other), $module::$convert)
    };
    (@file $module:ident) => {
        include_str!(concat!("../seeds/", stringify!($module), ".yaml"))
    };
}

/// Every target.
pub static TARGETS: &[Target] = targets! {
    api: field_path, duration, manifest, yaml, xrd, openapi, activation_pattern;
    status: cel, cel_rule, readiness;
    functions: patches, selections, template, template_call, plan, reply from plan by encode_reply;
    offline: schema, validate, test_file;
    packages: reference, constraint, docker_config, package, archive from package by archive_of, image;
    controllers: selector, managed_fields, schedule, export_query;
};

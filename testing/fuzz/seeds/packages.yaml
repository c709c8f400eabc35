reference:
  - registry.example:5000/crossplane-contrib/function-auto-ready:v0.7.0
  - "[::1]:5000/a_b@sha256:e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
constraint:
  - ">=v1.2, <2 || ^3.0.0-0\nv1.2.3\n1.10\n3.1.0-rc.1+build\nlatest"
  - "1.2 - 1.4 || ~>0.0.x != *\n1.3.0\n0.0.1"
docker_config:
  - auths:
      https://registry.example/v2/team: {auth: YTpi}
      "*.example": {username: a, password: b}
      other.example: {identitytoken: c, registrytoken: d}
    credsStore: none
  - {registry.example: {auth: YTpi}}
package:
  - |
    ---
    apiVersion: meta.pkg.crossplane.io/v1
    kind: Configuration
    metadata: {name: platform, annotations: {a: b}}
    spec:
      crossplane: {version: ">=v2.0.0-0"}
      dependsOn:
      - {provider: registry.example/a, version: ^1}
      - {apiVersion: pkg.crossplane.io/v1, kind: Function, package: registry.example/b, version: "*"}
    ---
    apiVersion: apiextensions.crossplane.io/v1
    kind: Composition
    metadata: {name: a}
    ---
  - |
    {apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: as.example.org}}
    --- # The description may come last.
    {apiVersion: meta.pkg.crossplane.io/v1beta1, kind: Function, spec: {capabilities: [operation]}}
  - "{apiVersion: meta.pkg.crossplane.io/v1, kind: Provider}"
  - "{apiVersion: meta.pkg.crossplane.io/v1, kind: Provider}\n"
image:
  - |
    folder usr/bin
    file usr/bin/tool
    symlink bin usr/bin
    hardlink usr/copy bin/tool
    symlink usr/out ../../a
    symlink usr/top /a
    file usr/out/b

    file usr/.wh.copy
    file a/.wh..wh..opq
    symlink loop loop
    file /a/./c

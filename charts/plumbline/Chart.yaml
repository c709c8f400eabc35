apiVersion: v2
name: plumbline
description: A control plane for Crossplane's APIs whose status is true
type: application
version: 0.1.0
appVersion: 0.1.0
keywords: [crossplane, control-plane, platform]
annotations:
  artifacthub.io/license: Apache-2.0

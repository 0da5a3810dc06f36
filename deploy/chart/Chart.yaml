apiVersion: v2
name: crdsync
description: Keeps a cluster's CRDs in sync with their charts and repositories, without losing an object
type: application
version: 0.1.0
appVersion: 0.1.0
home: https://github.com/crdsync/crdsync
keywords: [crd, gitops]
annotations:
  artifacthub.io/license: Apache-2.0

# Helm 3 and Helm 4 both read this form. package.sh fills in the version.
name: crdsync
version: 0.0.0
usage: sync a chart's CRDs, and then upgrade or install it
description: Run "helm crdsync upgrade" or "helm crdsync install" to have a chart's CRDs checked and synced first.
platformCommand:
  - command: $HELM_PLUGIN_DIR/crdsync
    args: [helm]

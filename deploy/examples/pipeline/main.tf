locals {
  config = "${path.module}/crdsync.yaml"
  keda   = one([for source in yamldecode(file(local.config)).sources : source.helm if source.name == "keda"])
}

# crdsync finds the cluster as kubectl does. Give the helm provider the same kubeconfig.
resource "terraform_data" "crds" {
  triggers_replace = [filesha256(local.config)]

  provisioner "local-exec" {
    command = "crdsync sync -c '${local.config}'"
  }
}

resource "helm_release" "keda" {
  depends_on = [terraform_data.crds]

  name             = "keda"
  namespace        = "keda"
  create_namespace = true
  repository       = local.keda.url
  chart            = local.keda.chart
  version          = local.keda.version
  skip_crds        = true
  values           = [yamlencode({ crds = { install = false } })]
}

//go:build fleet

package fleet

import (
	"fmt"

	"github.com/crdsync/crdsync/report"
)

// upgrade is a chart of the corpus, and what happens on its way from one version to another.
type upgrade struct {
	chart, from, to string
	// values switch off the chart's own webhooks, which nothing here runs.
	values string
	// policy is the HelmRelease's for crds/, or empty for Flux's default.
	policy crdPolicy
	// object is one that the new version does no harm.
	object string
	// newObject needs the new version's CRDs.
	newObject string
	harm      *harm
	// failsOnce has the first upgrade fail after it has applied everything, as when the new Pods do not start.
	failsOnce bool
	// rollbackMeets is an object that appears between that failure and the rollback.
	rollbackMeets string
}

// harm is an earlier form of an upgrade's object, which the new version would hurt.
type harm struct {
	object, crd string
	code        report.Code
}

const (
	mongoDB        = "{apiVersion: psmdb.percona.com/v1, kind: PerconaServerMongoDB, metadata: {name: %s}, spec: {image: mongodb, replsets: [{name: rs0, size: 3}], %s}}"
	externalSecret = "{apiVersion: external-secrets.io/%s, kind: ExternalSecret, metadata: {name: db}, spec: {secretStoreRef: {name: vault}}}"
	application    = "{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {name: %s}, spec: {project: default, destination: {name: in-cluster}, %s}}"
	ingressRoute   = "{apiVersion: traefik.io/v1alpha1, kind: IngressRoute, metadata: {name: %s}, spec: {routes: [{kind: Rule, match: Host}], %s}}"
	scaledObject   = "{apiVersion: keda.sh/v1alpha1, kind: ScaledObject, metadata: {name: %s}, spec: {scaleTargetRef: {name: shop}, triggers: [{type: cron, metadata: {timezone: UTC}}], %s}}"
	receiver       = "{apiVersion: monitoring.coreos.com/v1alpha1, kind: AlertmanagerConfig, metadata: {name: on-call}, spec: {receivers: [{name: pager, victoropsConfigs: [%s]}]}}"
)

// The first three have their CRDs in crds/, and the others in templates.
var upgrades = []upgrade{{
	chart: "traefik", from: "36.0.0", to: "41.0.0",
	object:    fmt.Sprintf(ingressRoute, "shop", ""),
	newObject: fmt.Sprintf(ingressRoute, "blog", "ingressClassName: edge"),
	failsOnce: true, rollbackMeets: fmt.Sprintf(ingressRoute, "wiki", "ingressClassName: edge"),
}, {
	chart: "psmdb-operator", from: "1.13.3", to: "1.22.0", policy: createReplace,
	object:    fmt.Sprintf(mongoDB, "orders", ""),
	newObject: fmt.Sprintf(mongoDB, "carts", "unsafeFlags: {tls: true}"),
	harm:      &harm{fmt.Sprintf(mongoDB, "orders", "mongod: {net: {port: 27017}}"), "perconaservermongodbs.psmdb.percona.com", report.DataLoss},
}, {
	chart: "kube-prometheus-stack", from: "77.0.0", to: "88.5.3",
	values:    "{prometheusOperator: {admissionWebhooks: {enabled: false}, tls: {enabled: false}}, grafana: {enabled: false}}",
	object:    fmt.Sprintf(receiver, "{routingKey: database}"),
	newObject: "{apiVersion: monitoring.coreos.com/v1, kind: ServiceMonitor, metadata: {name: shop}, spec: {selector: {}, endpoints: [], scrapeNativeHistograms: true}}",
	harm:      &harm{fmt.Sprintf(receiver, "{stateMessage: down}"), "alertmanagerconfigs.monitoring.coreos.com", report.InvalidObjects},
}, {
	chart: "argo-cd", from: "8.1.0", to: "10.1.0",
	object:    fmt.Sprintf(application, "shop", ""),
	newObject: fmt.Sprintf(application, "blog", "syncPolicy: {retry: {refresh: true}}"),
	failsOnce: true, rollbackMeets: fmt.Sprintf(application, "wiki", ""),
}, {
	// The new version brings the CRD of CloudEventSource, which a rollback would delete.
	chart: "keda", from: "2.2.1", to: "2.20.2", values: "{webhooks: {enabled: false}}",
	object:    fmt.Sprintf(scaledObject, "shop", ""),
	newObject: fmt.Sprintf(scaledObject, "blog", "initialCooldownPeriod: 5"),
	failsOnce: true, rollbackMeets: "{apiVersion: eventing.keda.sh/v1alpha1, kind: CloudEventSource, metadata: {name: events}, spec: {clusterName: shop, destination: {}}}",
}, {
	chart: "external-secrets", from: "0.16.2", to: "0.17.0", values: "{webhook: {create: false}, certController: {create: false}}",
	object:    fmt.Sprintf(externalSecret, "v1"),
	newObject: "{apiVersion: generators.external-secrets.io/v1alpha1, kind: Password, metadata: {name: db}, spec: {length: 32}}",
	harm:      &harm{fmt.Sprintf(externalSecret, "v1beta1"), "externalsecrets.external-secrets.io", report.VersionInUse},
}}

// Package kube finds the cluster as kubectl does, and reads arbitrary objects
// from it.
package kube

import (
	"fmt"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// LeaseName is the Lease that replicas compete for, in the inventory's namespace.
const LeaseName = "crdsync"

// Connect returns the client config for a kubeconfig file and context. Either
// may be empty, for kubectl's default.
func Connect(kubeconfig, context, userAgent string) (*rest.Config, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = kubeconfig
	overrides := &clientcmd.ConfigOverrides{CurrentContext: context}
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, fmt.Errorf("no cluster is configured; set KUBECONFIG or pass --kubeconfig")
	}
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w; check KUBECONFIG, --kubeconfig and --context", err)
	}
	config.UserAgent = userAgent
	// Concurrency is bounded where the requests are made, and the server's
	// priority and fairness does the rest.
	config.QPS = -1
	// Listing a deprecated version is our job, and a webhook's warning may quote an object.
	config.WarningHandler = rest.NoWarnings{}
	return config, nil
}

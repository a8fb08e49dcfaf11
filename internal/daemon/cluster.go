package daemon

import (
	"errors"
	"fmt"
	"log/slog"

	"sallyport/internal/config"
	"sallyport/internal/runtime/catalog"
	"sallyport/internal/runtime/kubernetes"
	"sallyport/internal/runtime/kubernetes/current"
	"sallyport/internal/runtime/kubernetes/podspec"
	"sallyport/internal/sandbox"
	"sallyport/internal/template"
)

// ClusterChoice returns what the config file says of the cluster.
func ClusterChoice(c config.Kubernetes) current.Choice {
	return current.Choice{Kubeconfig: c.Kubeconfig, Context: c.Context, Namespace: c.Namespace}
}

// openCluster returns the Kubernetes runtime. fleet returns nil until there is one.
func openCluster(o Options, fleet func() *sandbox.Fleet, open *closers) (*current.Runtime, error) {
	id, err := homeID(o.Home)
	if err != nil {
		return nil, err
	}
	cluster, err := current.New(current.Options{
		Home: o.Home, Settings: ClusterChoice(o.Config.Kubernetes), Fixed: !o.OnDemand || o.Config.ClientsListen != "",
		Stored: func() []string { return podEndpoints(fleet()) },
		Open: func(c *current.Connection) current.Cluster {
			return kubernetes.New(kubernetes.Options{REST: c.REST, Namespace: c.Namespace, HomeID: id, Home: string(o.Home)})
		},
	})
	if err != nil {
		return nil, err
	}
	open.add(cluster.Close)
	if o.OnDemand { // a mistake in the file must not keep 'ls' or 'rm' from working; each run reports it
		return cluster, nil
	}
	wantsPods, err := o.checkPodTemplates()
	if err != nil || !wantsPods {
		return cluster, err
	}
	if peersOf(o.Config.Ownership) != "" {
		return nil, errors.New("sandbox.ownership: the kubernetes runtime has no peers that remove each other's sandboxes; remove this setting")
	}
	// Clients' sandboxes belong in the context that is current now, and not in a later one.
	if err := cluster.Choose(); err != nil {
		slog.Warn("no pod can be made yet", "error", err)
	} else {
		slog.Info("pods are made in a cluster", "endpoint", cluster.Endpoint())
	}
	return cluster, nil
}

func podEndpoints(fleet *sandbox.Fleet) (endpoints []string) {
	if fleet == nil {
		return nil
	}
	for _, s := range fleet.List() {
		if stored := s.Stored(); stored.Spec.Config.RuntimeName() == catalog.Kubernetes {
			endpoints = append(endpoints, stored.Endpoint)
		}
	}
	return endpoints
}

// checkPodTemplates judges the sandbox block and each template, and reports whether any of them runs as a pod.
func (o Options) checkPodTemplates() (wantsPods bool, err error) {
	for _, name := range append([]string{""}, o.Config.TemplateNames()...) {
		wanted, err := o.template(template.Choice{Name: name, Describe: true})
		if err != nil || wanted.Config.RuntimeName() != catalog.Kubernetes { // whoever asks for a sandbox is told of the error
			continue
		}
		wantsPods = true
		if err := podspec.CheckTemplate(wanted.Config.Kubernetes.Template); err != nil && name != "" {
			return true, fmt.Errorf("%s: in the template %s: %w", o.ConfigPath, name, err)
		} else if err != nil {
			return true, fmt.Errorf("%s: %w", o.ConfigPath, err)
		}
	}
	return wantsPods, nil
}

package main

import (
	"context"
	"fmt"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"

	"github.com/oarlock-go/oarlock/apply/bundle"
	"github.com/oarlock-go/oarlock/test/bench/report"
	"github.com/oarlock-go/oarlock/test/controlplane"
)

// unchanged counts the requests of each tool's second pass over kube-prometheus.
func unchanged(ctx context.Context, cluster *controlplane.Cluster) error {
	bundles := os.Getenv("OARLOCK_BUNDLES")
	if bundles == "" {
		fmt.Fprintln(os.Stderr, "skipping kube-prometheus: OARLOCK_BUNDLES is not set")
		return nil
	}
	dir := filepath.Join(bundles, "kube-prometheus", "manifests")
	ours, err := secondPass(ctx, cluster, dir, oarlock)
	if err != nil {
		return err
	}
	theirs, err := secondPass(ctx, cluster, dir, flux(1))
	if err != nil {
		return err
	}
	kubectl, err := kubectlSecondPass(ctx, cluster, dir)
	if err != nil {
		return err
	}
	const work = "Unchanged kube-prometheus bundle, new process"
	report.Print(
		report.Row{Work: work, Against: "Flux ssa", Unit: "requests", Ours: ours, Theirs: theirs, AtMost: new(65.0)},
		report.Row{Work: work, Against: "kubectl apply --server-side", Unit: "requests", Ours: ours, Theirs: kubectl, AtMost: new(65.0)},
	)
	return nil
}

func secondPass(ctx context.Context, cluster *controlplane.Cluster, dir string, install installer) (float64, error) {
	config, traffic := controlplane.Metered(cluster.Config, 0)
	for range 2 {
		read, err := bundle.ReadFS(os.DirFS(dir))
		if err != nil {
			return 0, err
		}
		set := make([]*unstructured.Unstructured, len(read))
		for i, obj := range read {
			set[i] = obj.(*unstructured.Unstructured)
		}
		traffic.Reset()
		if err := install(ctx, config, "monitoring", set); err != nil {
			return 0, err
		}
	}
	return float64(traffic.Requests()), nil
}

// kubectlSecondPass counts at a proxy. kubectl keeps its discovery cache on disk between the passes.
func kubectlSecondPass(ctx context.Context, cluster *controlplane.Cluster, dir string) (float64, error) {
	config, traffic := controlplane.Metered(cluster.Config, 0)
	target, err := url.Parse(config.Host)
	if err != nil {
		return 0, err
	}
	proxy := httputil.NewSingleHostReverseProxy(target)
	if proxy.Transport, err = rest.TransportFor(config); err != nil {
		return 0, err
	}
	server := httptest.NewServer(proxy)
	defer server.Close()
	for range 2 {
		traffic.Reset()
		if _, err := cluster.Kubectl(ctx, "--server="+server.URL, "apply", "--server-side", "--force-conflicts", "--recursive", "-f", dir); err != nil {
			return 0, err
		}
	}
	return float64(traffic.Requests()), nil
}

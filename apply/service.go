package apply

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

const cleanupTimeout = 30 * time.Second

// validateService makes sure that service can replace old. A dry run alone gets
// both allocations wrong: it finds old's own node ports taken, and finds any
// cluster IP free.
func (r *request[T]) validateService(ctx context.Context, service, old map[string]any) error {
	if err := r.validateCreate(ctx, withoutHeldPorts(service, old)); err != nil || r.opts.DryRun {
		return err
	}
	for _, ip := range clusterIPs(service) {
		if ip != "" && ip != "None" && !slices.Contains(clusterIPs(old), ip) {
			if err := r.tryClusterIP(ctx, ip); err != nil {
				return err
			}
		}
	}
	return nil
}

// tryClusterIP allocates ip to a Service that selects nothing, and deletes that again.
func (r *request[T]) tryClusterIP(ctx context.Context, ip string) error {
	// Once begun, this is finished: a leftover would keep the address.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	probe, err := r.post(ctx, map[string]any{
		"apiVersion": "v1",
		"kind":       "Service",
		"metadata":   map[string]any{"generateName": "oarlock-ip-check-"},
		"spec":       map[string]any{"clusterIP": ip, "ports": []any{map[string]any{"port": int64(1)}}},
	}, false)
	if err != nil {
		return err
	}
	return r.server.Delete(ctx, probe.GetName(), metav1.DeleteOptions{})
}

func clusterIPs(service map[string]any) []string {
	if ips, _, _ := unstructured.NestedStringSlice(service, "spec", "clusterIPs"); len(ips) > 0 {
		return ips
	}
	ip, _, _ := unstructured.NestedString(service, "spec", "clusterIP")
	return []string{ip}
}

// withoutHeldPorts drops the node ports that deleting the old Service will free,
// since the dry run would find them taken.
func withoutHeldPorts(service, old map[string]any) map[string]any {
	service = runtime.DeepCopyJSON(service)
	var held []any
	eachNodePort(old, func(holder map[string]any, field string) { held = append(held, holder[field]) })
	eachNodePort(service, func(holder map[string]any, field string) {
		if slices.Contains(held, holder[field]) {
			delete(holder, field)
		}
	})
	return service
}

func eachNodePort(service map[string]any, visit func(holder map[string]any, field string)) {
	spec, _ := service["spec"].(map[string]any)
	visit(spec, "healthCheckNodePort")
	ports, _ := spec["ports"].([]any)
	for _, port := range ports {
		fields, _ := port.(map[string]any)
		visit(fields, "nodePort")
	}
}

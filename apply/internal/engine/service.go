package engine

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// checkClusterIPs makes sure that the addresses of service are free, or are old's.
// A dry run finds any address free.
func (s *server[T]) checkClusterIPs(ctx context.Context, service, old map[string]any) error {
	for _, ip := range clusterIPs(service) {
		if ip != "" && ip != "None" && !slices.Contains(clusterIPs(old), ip) {
			if err := s.tryClusterIP(ctx, ip); err != nil {
				return err
			}
		}
	}
	return nil
}

// tryClusterIP allocates ip to a Service that selects nothing, and deletes that
// again. Its name is always the same, so that it is found even if the
// answer to the create is lost, or an earlier process was killed at this point.
func (s *server[T]) tryClusterIP(ctx context.Context, ip string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	name := fmt.Sprintf("oarlock-ip-check-%.5x", sha256.Sum256([]byte(s.like.GetName()+"/"+ip)))
	// A create that is cancelled could still arrive after the delete.
	createCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), attemptTimeout)
	defer cancel()
	_, createErr := s.post(createCtx, map[string]any{
		"apiVersion": "v1",
		"kind":       "Service",
		"metadata":   map[string]any{"name": name},
		"spec":       map[string]any{"clusterIP": ip, "ports": []any{map[string]any{"port": int64(1)}}},
	}, s.opts.FieldManager, false)
	if apierrors.IsForbidden(createErr) {
		return createErr
	}

	var existed bool
	err := persist(ctx, false, func(ctx context.Context) error {
		err := s.client.Delete(ctx, name, metav1.DeleteOptions{})
		if existed = err == nil; apierrors.IsNotFound(err) {
			return nil
		}
		return err
	})
	switch {
	case err != nil:
		return fmt.Errorf("the Service %s, which checks that %s is free, may be left over: %w", name, ip, err)
	case existed && apierrors.IsInvalid(createErr):
		return race{createErr} // a leftover held the address
	}
	return createErr
}

func clusterIPs(service map[string]any) []string {
	if ips, _, _ := unstructured.NestedStringSlice(service, "spec", "clusterIPs"); len(ips) > 0 {
		return ips
	}
	ip, _, _ := unstructured.NestedString(service, "spec", "clusterIP")
	return []string{ip}
}

// withoutHeldPorts drops the node ports that deleting the old Service will free,
// since a dry run would find them taken. It returns any other kind as it is.
func withoutHeldPorts(service, old map[string]any) map[string]any {
	if service["apiVersion"] != "v1" || service["kind"] != "Service" {
		return service
	}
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

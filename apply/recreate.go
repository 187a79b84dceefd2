package apply

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/oarlock-go/oarlock/apply/internal/claims"
	"github.com/oarlock-go/oarlock/apply/internal/plan"
	"github.com/oarlock-go/oarlock/apply/internal/recreate"
	"github.com/oarlock-go/oarlock/apply/internal/refusal"
	"github.com/oarlock-go/oarlock/apply/internal/write"
	"github.com/oarlock-go/oarlock/internal/object"
)

// recreate replaces old, whose update the server has refused, if that is allowed.
func (c *call) recreate(ctx context.Context, old *plan.Live, refused *refusal.Immutable) (Action, write.Outcome, error) {
	outcome, err := c.replace(ctx, old, refused)
	if err != nil {
		c.recreator().GiveUp(ctx, old, err)
	}
	outcome.Changed, outcome.Changes = refusal.ImmutablePaths(refused), nil // Writer.Explain finds those of the whole replacement
	return Recreated, outcome, err
}

func (c *call) replace(ctx context.Context, old *plan.Live, refused *refusal.Immutable) (none write.Outcome, _ error) {
	change, err := c.claimChange(ctx, old, refused)
	if err != nil {
		return none, err
	}
	grows := len(change.Sizes) > 0
	beyondSizes := change.Other || slices.ContainsFunc(refusal.ImmutablePaths(refused), func(path string) bool {
		return path != "spec" && !strings.HasPrefix(path, "spec.volumeClaimTemplates")
	})
	switch {
	case grows && beyondSizes && !c.opts.Recreate:
		return none, fmt.Errorf("%w; no claim has grown, since more than the sizes of the claim templates differs", refused)
	case !grows && !c.opts.Recreate:
		return none, refused
	case c.hook.MayRecreate == nil || c.hook.MayRecreate(old.Object):
	case grows:
		return none, fmt.Errorf("%w; no claim has grown, since the set may not be replaced: it has a keep annotation, or its owner has changed", refused)
	default:
		return none, refused
	}
	if err := recreate.Allow(c.desired, old, refused, c.hook.MayRecreate != nil); err != nil {
		return none, err
	}
	if grows {
		return c.recreator().Grow(ctx, old, change.Sizes)
	}
	return c.recreator().Replace(ctx, old)
}

// claimChange returns the change that Options.GrowClaims is to make, if any. It fails if the claims cannot follow, or only with that option.
func (c *call) claimChange(ctx context.Context, old *plan.Live, refused *refusal.Immutable) (none claims.Change, _ error) {
	if !c.desired.Is("StatefulSet.apps") {
		return none, nil
	}
	if !c.opts.GrowClaims {
		if change, _ := recreate.CompareClaims(old, c.desired.ReplacementFor(old)); len(change.Sizes) > 0 && !c.opts.Recreate {
			return none, fmt.Errorf("%w; Options.GrowClaims lets a claim template grow", refused)
		}
		return none, nil
	}
	admitted, err := c.recreator().Admitted(ctx, old, c.desired.ReplacementFor(old))
	if err != nil {
		return none, fmt.Errorf("no claim has grown, since the new set could not be validated: %w", err)
	}
	change, err := recreate.CompareClaims(old, admitted)
	if err != nil {
		return none, fmt.Errorf("%w; its claims cannot follow, since %w", refused, err)
	}
	return change, nil
}

// mayHaveBackup reports whether an object that is absent, or that someone else has created, is worth the read that looks for its backup.
// A caller may set Recreate only for the call that needs it, so this also holds wherever a create without the backup would lose data or pods.
// It does not hold for every create, since whoever may write Secrets can forge a backup, and a refused read of one alarms auditors.
func (c *call) mayHaveBackup() bool {
	return !c.hook.NeverExisted &&
		(c.opts.Recreate || len(c.opts.Initial)+len(c.opts.IfAbsent) > 0 || c.desired.LeavesReplicas() || c.desired.Is("StatefulSet.apps"))
}

// recreator connects package recreate to the Secrets, claims, pods and revisions of the object's namespace, as far as the client reaches them.
func (c *call) recreator() *recreate.Recreator {
	r := &recreate.Recreator{Writer: &c.writer, Desired: c.desired, BackupLabels: c.hook.BackupLabels}
	namespace := cmp.Or(c.route.namespace, c.hook.Namespace)
	if cluster := c.otherKinds(); cluster != nil && namespace != "" {
		r.Secrets = routeOf(cluster.Client(exampleOf("v1", "Secret"), namespace)).server
		r.Claims = routeOf(cluster.Client(exampleOf("v1", "PersistentVolumeClaim"), namespace)).server
		r.Pods = routeOf(cluster.Client(exampleOf("v1", "Pod"), namespace)).server
		r.Revisions = routeOf(cluster.Client(exampleOf("apps/v1", "ControllerRevision"), namespace)).server
		r.List = func(ctx context.Context, kind string, selector labels.Selector) (all []object.Object, _ error) {
			objects, err := cluster.List(ctx, exampleOf("v1", kind), namespace, selector)
			for _, obj := range objects {
				all = append(all, obj)
			}
			return all, err
		}
	}
	if c.desired.Is("Secret") {
		r.Secrets = c.route.server
	}
	return r
}

// otherKinds returns a Cluster with the caller's credentials, or nil if the client hides them.
func (c *call) otherKinds() Cluster {
	if c.route.cluster != nil {
		return c.route.cluster
	}
	client := c.hook.Dynamic
	if generated, _ := c.route.rest.(*rest.RESTClient); generated != nil {
		config := &rest.Config{Host: generated.Get().AbsPath().URL().String(), RateLimiter: generated.GetRateLimiter(), QPS: -1}
		client, _ = dynamic.NewForConfigAndClient(config, generated.Client) // the URL is that of a working client
	}
	mapper := meta.NewDefaultRESTMapper(nil)
	for _, kind := range []string{"Secret", "PersistentVolumeClaim", "Pod"} {
		mapper.Add(corev1.SchemeGroupVersion.WithKind(kind), meta.RESTScopeNamespace)
	}
	mapper.Add(appsv1.SchemeGroupVersion.WithKind("ControllerRevision"), meta.RESTScopeNamespace)
	cluster, _ := NewCluster(client, mapper, ClusterOptions{}) // nil without a client
	return cluster
}

// exampleOf is unstructured, since the Cluster's scheme need not know the Go type.
func exampleOf(apiVersion, kind string) Object {
	return &unstructured.Unstructured{Object: map[string]any{"apiVersion": apiVersion, "kind": kind}}
}

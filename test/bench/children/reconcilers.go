package main

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/children"
	"github.com/oarlock-go/oarlock/ctrlruntime"
	"github.com/oarlock-go/oarlock/test/bench/objects"
)

// A reconciler reads the owner, converges its four children, prunes five kinds, and reports a condition.
type reconciler func(context.Context, objects.App) error

type operator func(context.Context, manager.Manager) (reconciler, error)

func childrenOf(app objects.App) []client.Object {
	return []client.Object{app.ConfigMap, app.Secret, app.Service, app.Deployment}
}

// kinds ends with that of an optional child, which no owner has.
func kinds() []apply.Object {
	return []apply.Object{&corev1.ConfigMap{}, &corev1.Secret{}, &corev1.Service{}, &appsv1.Deployment{}, &networkingv1.Ingress{}}
}

func ready(owner *App) metav1.Condition {
	return metav1.Condition{Type: "Ready", Status: metav1.ConditionTrue, Reason: "Applied", ObservedGeneration: owner.Generation}
}

func oarlock(_ context.Context, m manager.Manager) (reconciler, error) {
	return oarlockOn(m.GetClient(), ctrlruntime.FromManager(m))
}

func oarlockOn(c client.Client, cluster apply.Cluster) (reconciler, error) {
	applier, err := children.New(cluster, children.Options{FieldManager: "operator", Kinds: kinds()})
	return func(ctx context.Context, app objects.App) error {
		var owner App
		if err := c.Get(ctx, client.ObjectKeyFromObject(app.Deployment), &owner); err != nil {
			return err
		}
		set := applier.For(&owner)
		for _, child := range childrenOf(app) {
			if _, err := children.Apply(ctx, set, child, apply.Options{}); err != nil {
				return err
			}
		}
		if _, err := set.Prune(ctx); err != nil {
			return err
		}
		_, err := children.UpdateStatus(ctx, set, &App{Status: AppStatus{Conditions: []metav1.Condition{ready(&owner)}}}, apply.Options{})
		return err
	}, err
}

// handTuned prunes through an index of controller UIDs, without copying what it lists.
func handTuned(converge func(context.Context, client.Client, *App, client.Object) error) operator {
	const index = "controller"
	return func(ctx context.Context, m manager.Manager) (reconciler, error) {
		for _, example := range kinds() {
			err := m.GetFieldIndexer().IndexField(ctx, example, index, func(obj client.Object) []string {
				if ref := metav1.GetControllerOfNoCopy(obj); ref != nil {
					return []string{string(ref.UID)}
				}
				return nil
			})
			if err != nil && !strings.Contains(err.Error(), "indexer conflict") { // the two peers share it
				return nil, err
			}
		}
		c := m.GetClient()
		return func(ctx context.Context, app objects.App) error {
			var owner App
			if err := c.Get(ctx, client.ObjectKeyFromObject(app.Deployment), &owner); err != nil {
				return err
			}
			wanted := childrenOf(app)
			for _, child := range wanted {
				if err := converge(ctx, c, &owner, child); err != nil {
					return err
				}
			}
			for _, list := range []client.ObjectList{&corev1.ConfigMapList{}, &corev1.SecretList{}, &corev1.ServiceList{}, &appsv1.DeploymentList{}, &networkingv1.IngressList{}} {
				if err := c.List(ctx, list, client.InNamespace(namespace), client.MatchingFields{index: string(owner.UID)}, client.UnsafeDisableDeepCopy); err != nil {
					return err
				}
				if err := meta.EachListItem(list, func(item runtime.Object) error {
					live := item.(client.Object)
					if slices.ContainsFunc(wanted, func(w client.Object) bool {
						return reflect.TypeOf(w) == reflect.TypeOf(live) && w.GetName() == live.GetName()
					}) {
						return nil
					}
					return c.Delete(ctx, live, client.Preconditions{UID: new(live.GetUID())})
				}); err != nil {
					return err
				}
			}
			if meta.SetStatusCondition(&owner.Status.Conditions, ready(&owner)) {
				return c.Status().Update(ctx, &owner)
			}
			return nil
		}, nil
	}
}

func emptyLike(obj client.Object) client.Object {
	empty := reflect.New(reflect.TypeOf(obj).Elem()).Interface().(client.Object)
	empty.SetNamespace(obj.GetNamespace())
	empty.SetName(obj.GetName())
	return empty
}

func createOrUpdate(ctx context.Context, c client.Client, owner *App, desired client.Object) error {
	live := emptyLike(desired)
	_, err := controllerutil.CreateOrUpdate(ctx, c, live, func() error {
		if live.GetLabels() == nil {
			live.SetLabels(map[string]string{})
		}
		maps.Copy(live.GetLabels(), desired.GetLabels())
		objects.KeepDefaults(live, desired)
		return controllerutil.SetControllerReference(owner, live, c.Scheme())
	})
	return err
}

// compareInPlace is about the least that a reconciler can do. It does not notice a field that is no longer wanted.
func compareInPlace(ctx context.Context, c client.Client, owner *App, desired client.Object) error {
	live := emptyLike(desired)
	if err := c.Get(ctx, client.ObjectKeyFromObject(live), live, client.UnsafeDisableDeepCopy); client.IgnoreNotFound(err) != nil {
		return err
	}
	covers := equality.Semantic.DeepDerivative
	same := metav1.IsControlledBy(live, owner) && covers(desired.GetLabels(), live.GetLabels())
	switch desired := desired.(type) {
	case *corev1.ConfigMap:
		same = same && covers(desired.Data, live.(*corev1.ConfigMap).Data)
	case *corev1.Secret:
		same = same && covers(desired.Data, live.(*corev1.Secret).Data)
	case *corev1.Service:
		same = same && covers(desired.Spec, live.(*corev1.Service).Spec)
	case *appsv1.Deployment:
		// DeepDerivative takes a zero number for a set one, so the probe's defaults are spelt out.
		probe := desired.Spec.Template.Spec.Containers[0].ReadinessProbe
		probe.TimeoutSeconds, probe.PeriodSeconds, probe.SuccessThreshold, probe.FailureThreshold = 1, 10, 1, 3
		same = same && covers(desired.Spec, live.(*appsv1.Deployment).Spec)
	}
	if !same {
		return errors.New("DeepDerivative finds a difference in " + live.GetName())
	}
	return nil
}

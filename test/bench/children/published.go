package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/bundle"
	"github.com/oarlock-go/oarlock/apply/children"
	"github.com/oarlock-go/oarlock/ctrlruntime"
	"github.com/oarlock-go/oarlock/test/bench/report"
	"github.com/oarlock-go/oarlock/test/controlplane"
)

// restarts installs four projects' manifests as the typed children of one owner, and counts the requests of a new process's first pass.
func restarts(ctx context.Context, cluster *controlplane.Cluster) error {
	dir := os.Getenv("OARLOCK_BUNDLES")
	if dir == "" {
		fmt.Fprintln(os.Stderr, "skipping the published objects: OARLOCK_BUNDLES is not set")
		return nil
	}
	all, err := readPublished(dir, cluster)
	if err != nil {
		return err
	}
	common := slices.DeleteFunc(slices.Clone(all), func(obj apply.Object) bool {
		switch obj.(type) {
		case *corev1.ConfigMap, *corev1.Secret, *corev1.Service, *corev1.ServiceAccount, *networkingv1.NetworkPolicy,
			*appsv1.Deployment, *appsv1.DaemonSet, *appsv1.StatefulSet:
			return false
		}
		return true
	})
	owner, err := cluster.Client.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "owner"}}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	if _, err := firstPass(ctx, cluster, applyAll, owner, all); err != nil {
		return fmt.Errorf("install the published objects: %w", err)
	}
	for _, wanted := range [][]apply.Object{common, all} {
		ours, err1 := firstPass(ctx, cluster, applyAll, owner, wanted)
		theirs, err2 := firstPass(ctx, cluster, createOrUpdateAll, owner, wanted)
		if err := errors.Join(err1, err2); err != nil {
			return err
		}
		report.Print(report.Row{
			Work:    fmt.Sprintf("Requests after a restart, %d published objects unchanged", len(wanted)),
			Against: "controller-runtime CreateOrUpdate, hand-tuned", Unit: "requests", Ours: ours, Theirs: theirs, AtMost: new(0.0),
		})
	}
	return nil
}

// readPublished returns the objects for which client-go has a Go type, with the Namespaces first.
func readPublished(dir string, cluster *controlplane.Cluster) (typed []apply.Object, _ error) {
	var read []apply.Object
	for _, path := range []string{"argo-cd/install.yaml", "ingress-nginx/deploy.yaml", "kube-prometheus/manifests", "metrics-server/components.yaml"} {
		more, err := bundle.ReadFS(os.DirFS(dir), path)
		if err != nil {
			return nil, err
		}
		read = append(read, more...)
	}
	mapper, seen := cluster.Mapper(), map[[3]string]bool{}
	for _, manifest := range read {
		kind := manifest.GetObjectKind().GroupVersionKind()
		id := [3]string{kind.Kind, manifest.GetNamespace(), manifest.GetName()}
		empty, err := scheme.Scheme.New(kind)
		if err != nil || seen[id] { // two of the projects share a ClusterRole
			continue
		}
		seen[id] = true
		obj := empty.(apply.Object)
		namespaced, err := apiutil.IsGVKNamespaced(kind, mapper)
		if err := errors.Join(err, runtime.DefaultUnstructuredConverter.FromUnstructured(manifest.(runtime.Unstructured).UnstructuredContent(), obj)); err != nil {
			return nil, err
		}
		if !namespaced {
			obj.SetNamespace("")
		} else if obj.GetNamespace() == "" {
			obj.SetNamespace(namespace)
		}
		if kind.Kind == "Namespace" {
			typed = slices.Insert(typed, 0, obj)
		} else {
			typed = append(typed, obj)
		}
	}
	return typed, nil
}

type pass func(ctx context.Context, m manager.Manager, owner client.Object, wanted []apply.Object) error

// firstPass starts a manager, and counts the requests that follow the sync of its caches.
func firstPass(ctx context.Context, cluster *controlplane.Cluster, run pass, owner client.Object, wanted []apply.Object) (float64, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	config, traffic := controlplane.Metered(cluster.Config, 0)
	m, err := manager.New(config, manager.Options{Metrics: server.Options{BindAddress: "0"}})
	if err != nil {
		return 0, err
	}
	for _, obj := range wanted {
		if _, err := m.GetCache().GetInformer(ctx, emptyLike(obj)); err != nil {
			return 0, err
		}
	}
	go func() { _ = m.Start(ctx) }()
	if !m.GetCache().WaitForCacheSync(ctx) {
		return 0, ctx.Err()
	}
	traffic.Reset()
	err = run(ctx, m, owner, wanted)
	return float64(traffic.Requests()), err
}

func applyAll(ctx context.Context, m manager.Manager, owner client.Object, wanted []apply.Object) error {
	applier, err := children.New(ctrlruntime.FromManager(m), children.Options{FieldManager: "operator", Kinds: wanted, AllowDataLoss: true})
	if err != nil {
		return err
	}
	set := applier.For(owner)
	for _, child := range wanted {
		if _, err := children.Apply(ctx, set, child, apply.Options{}); err != nil {
			return err
		}
	}
	_, err = set.Prune(ctx)
	return err
}

func createOrUpdateAll(ctx context.Context, m manager.Manager, owner client.Object, wanted []apply.Object) error {
	for _, desired := range wanted {
		live := emptyLike(desired)
		_, err := controllerutil.CreateOrUpdate(ctx, m.GetClient(), live, func() error {
			desired := desired.DeepCopyObject()
			desired.GetObjectKind().SetGroupVersionKind(live.GetObjectKind().GroupVersionKind())
			if secret, ok := desired.(*corev1.Secret); ok && len(secret.StringData) > 0 { // the server stores it as data
				secret.Data = map[string][]byte{}
				for key, value := range secret.StringData {
					secret.Data[key] = []byte(value)
				}
				secret.StringData = nil
			}
			setEachField(reflect.ValueOf(live), reflect.ValueOf(desired))
			return controllerutil.SetControllerReference(owner, live, m.GetScheme())
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// setEachField does for any kind what a hand-tuned mutate function does: it assigns the fields that desired sets, so that the defaults stay.
func setEachField(live, desired reflect.Value) {
	switch kind := desired.Kind(); {
	case desired.IsZero():
	case kind == reflect.Pointer && !live.IsNil():
		setEachField(live.Elem(), desired.Elem())
	case kind == reflect.Struct && desired.Type().Field(0).IsExported(): // not a Quantity
		for i := range desired.NumField() {
			setEachField(live.Field(i), desired.Field(i))
		}
	case kind == reflect.Slice && live.Len() == desired.Len():
		for i := range desired.Len() {
			setEachField(live.Index(i), desired.Index(i))
		}
	case kind == reflect.Map && !live.IsNil():
		for key, value := range desired.Seq2() {
			live.SetMapIndex(key, value)
		}
	default:
		live.Set(desired)
	}
}

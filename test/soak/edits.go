package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/oarlock-go/oarlock/test/controlplane"
)

// editor is everybody else: users who change the owners, and writers who meddle with their children.
type editor struct {
	cluster *controlplane.Cluster
	random  *rand.Rand

	names     []string // of the owners
	edits     int
	annotated map[types.UID]bool // Deployments that must keep a foreign annotation
	foreign   map[string]string  // the resourceVersions of Services that only look like children
}

// populate creates the owners and ConfigMaps.
func (e *editor) populate(ctx context.Context) error {
	for i := range configs {
		if err := e.createConfig(ctx, configName(i)); err != nil {
			return err
		}
	}
	for i := range owners {
		e.names = append(e.names, appName(i))
		if err := e.createApp(ctx, e.names[i]); err != nil {
			return err
		}
	}
	return nil
}

func (e *editor) createConfig(ctx context.Context, name string) error {
	_, err := e.cluster.Client.CoreV1().ConfigMaps(namespace).Create(ctx,
		&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string]string{"value": e.word()}}, metav1.CreateOptions{})
	return err
}

// createApp waits until the finalizer has let go of an earlier owner of that name.
func (e *editor) createApp(ctx context.Context, name string) error {
	owner := randomApp(name, e.random).encode()
	return wait.PollUntilContextTimeout(ctx, editEvery, convergeWithin, true, func(ctx context.Context) (bool, error) {
		_, err := e.cluster.Dynamic.Resource(appResource()).Namespace(namespace).Create(ctx, owner, metav1.CreateOptions{})
		if apierrors.IsAlreadyExists(err) {
			return false, nil
		}
		return true, err
	})
}

func (e *editor) word() string { return fmt.Sprintf("w%08x", e.random.Uint32()) }

// edit makes one random change. An object may be absent, since edits also delete.
func (e *editor) edit(ctx context.Context) (err error) {
	apps := e.cluster.Dynamic.Resource(appResource()).Namespace(namespace)
	deployments := e.cluster.Client.AppsV1().Deployments(namespace)
	services := e.cluster.Client.CoreV1().Services(namespace)
	configMaps := e.cluster.Client.CoreV1().ConfigMaps(namespace)
	i := e.random.IntN(owners)
	name, config := e.names[i], configName(e.random.IntN(configs))
	const merge, strategic = types.MergePatchType, types.StrategicMergePatchType
	as := metav1.PatchOptions{FieldManager: "somebody"}

	switch e.random.IntN(16) {
	case 0, 1:
		spec := randomApp(name, e.random).Spec
		_, err = apps.Patch(ctx, name, merge, fmt.Appendf(nil, `{"spec":{"image":%q,"config":%q}}`, spec.Image, spec.Config), as)
	case 2:
		_, err = apps.Patch(ctx, name, merge, fmt.Appendf(nil, `{"spec":{"exposed":%t}}`, e.random.IntN(2) == 0), as)
	case 3: // An owner is replaced, half the time under a new name.
		if e.random.IntN(2) == 0 {
			e.names[i] = appName(owners + e.edits)
		}
		err = errors.Join(apps.Delete(ctx, name, metav1.DeleteOptions{}), e.createApp(ctx, e.names[i]))
	case 4:
		_, err = configMaps.Patch(ctx, config, merge, fmt.Appendf(nil, `{"data":{"value":%q}}`, e.word()), as)
	case 5:
		if err = configMaps.Delete(ctx, config, metav1.DeleteOptions{}); err == nil {
			err = e.createConfig(ctx, config)
		}
	case 6:
		_, err = configMaps.Patch(ctx, "installed", merge, []byte(`{"data":{"value":"meddled"}}`), as)
	case 7:
		_, err = deployments.Patch(ctx, name, strategic, []byte(`{"spec":{"template":{"spec":{"containers":[{"name":"app","image":"meddled"}]}}}}`), as)
	case 8:
		_, err = deployments.Patch(ctx, name, merge, []byte(`{"spec":{"replicas":0}}`), as)
	case 9:
		err = e.annotate(ctx, name, as)
	case 10:
		err = deployments.Delete(ctx, name, metav1.DeleteOptions{})
	case 11:
		_, err = services.Patch(ctx, name, merge, []byte(`{"spec":{"selector":{"app":"meddled"}}}`), as)
	case 12:
		_, err = services.Patch(ctx, name, merge, []byte(`{"metadata":{"ownerReferences":null}}`), as)
	case 13:
		err = services.Delete(ctx, name, metav1.DeleteOptions{})
	case 14:
		err = e.cluster.Client.RbacV1().ClusterRoles().Delete(ctx, name, metav1.DeleteOptions{})
	case 15:
		err = e.copyService(ctx, name)
	}
	switch {
	case err == nil:
		e.edits++
	case !apierrors.IsNotFound(err):
		return fmt.Errorf("make a foreign edit: %w", err)
	}
	return nil
}

func (e *editor) annotate(ctx context.Context, name string, as metav1.PatchOptions) error {
	deployment, err := e.cluster.Client.AppsV1().Deployments(namespace).Patch(ctx, name, types.MergePatchType,
		[]byte(`{"metadata":{"annotations":{"somebody":"was-here"}}}`), as)
	if err == nil {
		e.annotated[deployment.UID] = true
	}
	return err
}

// copyService makes a Service with all of a child's labels and annotations, as a user does from its YAML.
func (e *editor) copyService(ctx context.Context, name string) error {
	services := e.cluster.Client.CoreV1().Services(namespace)
	child, err := services.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	copied, err := services.Create(ctx, &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "copy-", Labels: child.Labels, Annotations: child.Annotations},
		Spec:       corev1.ServiceSpec{Ports: child.Spec.Ports},
	}, metav1.CreateOptions{})
	if err == nil {
		e.foreign[copied.Name] = copied.ResourceVersion
	}
	return err
}

package watches_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/oarlock-go/oarlock/informer"
	"github.com/oarlock-go/oarlock/test/controlplane"
)

func configMapsIn(t *testing.T, config *rest.Config, opts informer.WatchOptions, namespaces ...string) *informer.MultiNamespace[*corev1.ConfigMap] {
	client := kubernetes.NewForConfigOrDie(config)
	m, err := informer.NewMultiNamespace(func(opts informer.WatchOptions) (*informer.Informer[*corev1.ConfigMap], error) {
		return informer.NewInformer(client, &corev1.ConfigMap{}, opts)
	}, opts)
	require.NoError(t, err)
	require.NoError(t, m.SetNamespaces(namespaces...))
	return m
}

func TestMultiNamespaceNeedsOnlyARoleInEach(t *testing.T) {
	t.Parallel()
	user, good, forbidden, slow := cluster.NewUser(t), cluster.Namespace(t), cluster.Namespace(t), cluster.Namespace(t)
	for _, ns := range []string{good, forbidden, slow} {
		putReferrer(t, ns, "app", "")
	}
	giveRole(t, user.Config, good, listAndWatch("", "configmaps"))
	giveRole(t, user.Config, slow, listAndWatch("", "configmaps"))
	answer := make(chan struct{})
	m := configMapsIn(t, controlplane.Intercepted(user.Config, func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
		if strings.Contains(req.URL.Path, slow) {
			select {
			case <-answer:
			case <-req.Context().Done():
			}
		}
		return next.RoundTrip(req)
	}), informer.WatchOptions{MaxRetryDelay: time.Second}, good, forbidden, slow)
	run(t, m)

	for _, err := range []error{informer.WaitForSync(patiently(t), m), m.Err()} {
		assert.True(t, apierrors.IsForbidden(err), "%v", err)
		assert.ErrorContains(t, err, "in namespace "+forbidden)
		assert.ErrorContains(t, err, "in namespace "+slow)
	}
	eventually(t, func(t *assert.CollectT) { assert.Equal(t, good+"/app", keys(m.List())) })
	for ns, want := range map[string]error{forbidden: informer.ErrNotSynced, slow: informer.ErrNotSynced, "default": informer.ErrNotWatched} {
		_, err := m.Get(ns, "app")
		assert.ErrorIs(t, err, want)
		assert.False(t, apierrors.IsNotFound(err))
	}

	close(answer)
	giveRole(t, user.Config, forbidden, listAndWatch("", "configmaps"))
	require.NoError(t, m.SetNamespaces(forbidden, slow))
	eventually(t, func(t *assert.CollectT) {
		assert.NoError(t, m.Err())
		assert.Len(t, m.List(), 2)
	})
}

func TestMultiNamespaceFollowsALabel(t *testing.T) {
	t.Parallel()
	for _, packed := range []bool{false, true} {
		user, ns := cluster.NewUser(t, listAndWatch("", "namespaces")), cluster.Namespace(t)
		giveRole(t, user.Config, ns, listAndWatch("", "configmaps"))
		putReferrer(t, ns, "app", "")
		m := configMapsIn(t, user.Config, informer.WatchOptions{Packed: packed})
		require.NoError(t, m.FollowNamespaces(kubernetes.NewForConfigOrDie(user.Config), labels.SelectorFromSet(labels.Set{ns: "true"})))
		var seen lastSeen
		note := func(name types.NamespacedName) {
			_, err := m.Get(name.Namespace, name.Name)
			seen.Store(name.Name, fmt.Sprint("readable: ", err == nil, ", not found: ", apierrors.IsNotFound(err)))
		}
		_, err := m.AddEventHandler(informer.NameHandler{AddFunc: note, DeleteFunc: note})
		require.NoError(t, err)
		run(t, m)
		require.NoError(t, informer.WaitForSync(patiently(t), m))
		assert.Empty(t, m.Namespaces())

		for _, followed := range []bool{true, false, true} {
			put(t, corev1.SchemeGroupVersion.WithResource("namespaces"), "Namespace", "", ns,
				map[string]any{"metadata": map[string]any{"labels": map[string]any{ns: fmt.Sprint(followed)}}})
			seen.await(t, "app", fmt.Sprint("readable: ", followed, ", not found: false"))
		}
	}
}

package selector_test

import (
	"context"
	"iter"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/oarlock-go/oarlock/test/controlplane"
	"github.com/oarlock-go/oarlock/watchkeys"
)

func dialEtcd(t *testing.T, c *controlplane.Cluster) *clientv3.Client {
	t.Helper()
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{c.EtcdURL}})
	require.NoError(t, err)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// etcdPods is a watchkeys.Storage on the API server's own etcd.
type etcdPods struct{ client *clientv3.Client }

func (etcdPods) New() runtime.Object { return &corev1.Pod{} }

func (e etcdPods) List(ctx context.Context, key string, recursive bool) (watchkeys.Snapshot, error) {
	response, err := e.client.Get(ctx, key, scope(recursive)...)
	if err != nil {
		return watchkeys.Snapshot{}, err
	}
	snapshot := watchkeys.Snapshot{Version: uint64(response.Header.Revision)}
	for _, kv := range response.Kvs {
		pod, err := decodePod(kv.Value, kv.ModRevision)
		if err != nil {
			return watchkeys.Snapshot{}, err
		}
		snapshot.Objects = append(snapshot.Objects, pod)
	}
	return snapshot, nil
}

func (e etcdPods) Changes(ctx context.Context, key string, recursive bool, after uint64) iter.Seq2[watchkeys.Change, error] {
	return func(yield func(watchkeys.Change, error) bool) {
		for response := range e.client.Watch(ctx, key, append(scope(recursive), clientv3.WithPrevKV(), clientv3.WithRev(int64(after)+1))...) {
			if err := response.Err(); err != nil {
				if response.CompactRevision != 0 {
					err = apierrors.NewResourceExpired(err.Error())
				}
				yield(watchkeys.Change{}, err)
				return
			}
			for _, event := range response.Events {
				if !yield(changeOf(event)) {
					return
				}
			}
		}
	}
}

func changeOf(event *clientv3.Event) (change watchkeys.Change, err error) {
	change.Version = uint64(event.Kv.ModRevision)
	if event.PrevKv != nil {
		change.Old, err = decodePod(event.PrevKv.Value, event.PrevKv.ModRevision)
	}
	if err == nil && event.Type == clientv3.EventTypePut {
		change.New, err = decodePod(event.Kv.Value, event.Kv.ModRevision)
	}
	return change, err
}

func scope(recursive bool) []clientv3.OpOption {
	if recursive {
		return []clientv3.OpOption{clientv3.WithPrefix()}
	}
	return nil
}

func decodePod(value []byte, revision int64) (*corev1.Pod, error) {
	pod := &corev1.Pod{}
	err := runtime.DecodeInto(scheme.Codecs.UniversalDeserializer(), value, pod)
	pod.ResourceVersion = strconv.FormatInt(revision, 10)
	return pod, err
}

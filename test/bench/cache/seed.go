package main

import (
	"context"
	"fmt"
	"iter"
	"math/rand/v2"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/util/diff"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/oarlock-go/oarlock/test/bench/workload"
	"github.com/oarlock-go/oarlock/test/controlplane"
)

const podPrefix = "/registry/pods/"

var podResource = corev1.SchemeGroupVersion.WithResource("pods")

// A seeder writes pods straight to the API server's etcd, as creating them all would take many minutes.
// Their managedFields are those that the server gave a model pod, with each pod's own list keys.
type seeder struct {
	cluster *controlplane.Cluster
	etcd    *clientv3.Client
	model   *corev1.Pod
}

// onServer returns a part that first starts the API server, unless it is running. No controller runs, so none
// acts on the pods.
func (s *seeder) onServer(part func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) (err error) {
		if s.cluster == nil {
			if s.cluster, err = controlplane.Start(ctx, controlplane.Options{APIServerOnly: true}); err != nil {
				return err
			}
			if s.etcd, err = clientv3.New(clientv3.Config{Endpoints: []string{s.cluster.EtcdURL}}); err != nil {
				return err
			}
			if err := s.learn(ctx); err != nil {
				return err
			}
		}
		return part(ctx)
	}
}

func (s *seeder) stop() {
	if s.etcd != nil {
		_ = s.etcd.Close()
	}
	if s.cluster != nil {
		s.cluster.Stop()
	}
}

// learn creates two pods through the API: the model, and one that proves the seeded pods equal to such.
func (s *seeder) learn(ctx context.Context) (err error) {
	if s.model, err = s.create(ctx, workload.Pod(0, 0)); err != nil {
		return err
	}
	want, err := s.create(ctx, workload.Pod(7, 42))
	if err != nil {
		return err
	}
	got := s.managed(created(7, 42))
	got.UID, got.ResourceVersion, got.CreationTimestamp = want.UID, want.ResourceVersion, want.CreationTimestamp
	for i := range got.ManagedFields {
		got.ManagedFields[i].Time = want.ManagedFields[i].Time
	}
	// Older servers drop some fields of a status.
	if !equality.Semantic.DeepEqual(want.ManagedFields, got.ManagedFields) || !equality.Semantic.DeepEqual(want.Spec, got.Spec) {
		return fmt.Errorf("a seeded pod differs from a created one: %s", diff.Diff(want, got))
	}
	_, err = s.etcd.Delete(ctx, podPrefix, clientv3.WithPrefix())
	return err
}

// create has one manager write a pod, and another its status.
func (s *seeder) create(ctx context.Context, pod *corev1.Pod) (*corev1.Pod, error) {
	core := s.cluster.Client.CoreV1()
	if _, err := core.Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: pod.Namespace}}, metav1.CreateOptions{}); err != nil {
		return nil, err
	}
	live, err := core.Pods(pod.Namespace).Create(ctx, pod, metav1.CreateOptions{FieldManager: "kube-controller-manager"})
	if err != nil {
		return nil, err
	}
	live.Status = pod.Status
	return core.Pods(pod.Namespace).UpdateStatus(ctx, live, metav1.UpdateOptions{FieldManager: "kubelet"})
}

func (s *seeder) managed(pod *corev1.Pod) *corev1.Pod {
	keys := strings.NewReplacer(
		string(s.model.OwnerReferences[0].UID), string(pod.OwnerReferences[0].UID),
		s.model.Spec.Volumes[2].Name, pod.Spec.Volumes[2].Name,
		s.model.Spec.Containers[0].VolumeMounts[0].MountPath, pod.Spec.Containers[0].VolumeMounts[0].MountPath,
		s.model.Status.PodIP, pod.Status.PodIP,
		s.model.Status.HostIP, pod.Status.HostIP)
	for _, entry := range s.model.ManagedFields {
		entry.Time, entry.FieldsV1 = &pod.CreationTimestamp, metav1.NewFieldsV1(keys.Replace(entry.FieldsV1.GetRawString()))
		pod.ManagedFields = append(pod.ManagedFields, entry)
	}
	return pod
}

// put stores the pods, and returns their last resourceVersion once the server's watch cache has it.
func (s *seeder) put(ctx context.Context, pods iter.Seq[*corev1.Pod]) (int64, error) {
	var puts []clientv3.Op
	for pod := range pods {
		if pod.ResourceVersion = ""; pod.ManagedFields == nil {
			pod = s.managed(pod)
		}
		puts = append(puts, clientv3.OpPut(podPrefix+pod.Namespace+"/"+pod.Name, string(encode(pod))))
	}
	return s.commit(ctx, podResource, puts)
}

// update changes every pod, in random order.
func (s *seeder) update(ctx context.Context, change func(*corev1.Pod)) (int64, error) {
	list, err := s.cluster.Client.CoreV1().Pods("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return 0, err
	}
	return s.put(ctx, func(yield func(*corev1.Pod) bool) {
		for _, i := range rand.New(rand.NewPCG(5, 6)).Perm(len(list.Items)) {
			if change(&list.Items[i]); !yield(&list.Items[i]) {
				return
			}
		}
	})
}

// clear deletes every pod, and returns the resourceVersion at which they are gone.
func (s *seeder) clear(ctx context.Context) (int64, error) {
	stored, err := s.etcd.Get(ctx, podPrefix, clientv3.WithPrefix(), clientv3.WithKeysOnly())
	if err != nil {
		return 0, err
	}
	var deletes []clientv3.Op
	for _, kv := range stored.Kvs {
		deletes = append(deletes, clientv3.OpDelete(string(kv.Key)))
	}
	return s.commit(ctx, podResource, deletes)
}

func (s *seeder) commit(ctx context.Context, resource schema.GroupVersionResource, ops []clientv3.Op) (version int64, err error) {
	// One change to a revision, as the API server makes them: a watch can resume only between revisions.
	for _, op := range ops {
		done, err := s.etcd.Txn(ctx).Then(op).Commit()
		if err != nil {
			return 0, err
		}
		version = done.Header.Revision
	}
	return version, wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, 5*time.Minute, true, func(ctx context.Context) (bool, error) {
		_, err := s.cluster.Dynamic.Resource(resource).Namespace("none").List(ctx, metav1.ListOptions{ResourceVersion: fmt.Sprint(version)})
		if apierrors.IsTimeout(err) {
			return false, nil
		}
		return true, err
	})
}

// encode gives a pod the form that it has in etcd and on the wire.
func encode(pod *corev1.Pod) []byte {
	pod.APIVersion, pod.Kind = "v1", "Pod"
	return []byte(runtime.EncodeOrDie(protobuf.NewSerializer(scheme.Scheme, scheme.Scheme), pod))
}

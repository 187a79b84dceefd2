package main

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/oarlock-go/oarlock/informer"
	"github.com/oarlock-go/oarlock/informer/enqueue"
)

// A deploymentFinder reports the Deployment of each pod that has one, and again if that changes.
type deploymentFinder struct {
	pods        *informer.Informer[*corev1.Pod]
	replicaSets *informer.Referenced[*metav1.PartialObjectMetadata]
	queue       workqueue.TypedInterface[types.NamespacedName]
	report      func(pod types.NamespacedName, deployment string)
}

func newDeploymentFinder(client metadata.Interface, pods *informer.Informer[*corev1.Pod], report func(types.NamespacedName, string)) (_ *deploymentFinder, err error) {
	f := &deploymentFinder{pods: pods, queue: workqueue.NewTyped[types.NamespacedName](), report: report}
	toReplicaSet := enqueue.Reference[*corev1.Pod, *metav1.PartialObjectMetadata]{Targets: func(pod *corev1.Pod) []enqueue.Target {
		return []enqueue.Target{{Name: controllerOf(pod, "ReplicaSet").Name}} // a Target without a name refers to nothing
	}}
	// A pod is queued when it gets a ReplicaSet, and when that arrives or changes.
	f.replicaSets, err = informer.NewReferencedMetadata(client, appsv1.SchemeGroupVersion.WithResource("replicasets"),
		pods, toReplicaSet, f.queue.Add, informer.ReferencedOptions{Transform: keepOwners})
	if err != nil {
		return nil, err
	}
	// Its owner may also change without a change of name.
	_, err = pods.AddEventHandler(informer.NameHandler{UpdateFunc: f.queue.Add, DeleteFunc: f.queue.Add})
	return f, err
}

func keepOwners(obj any) (any, error) {
	set := obj.(*metav1.PartialObjectMetadata)
	return &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: set.Namespace, Name: set.Name, OwnerReferences: set.OwnerReferences}}, nil
}

// controllerOf returns the zero value unless the object's controller is of the given kind of apps/v1.
func controllerOf(obj metav1.Object, kind string) metav1.OwnerReference {
	if owner := metav1.GetControllerOf(obj); owner != nil && owner.APIVersion == "apps/v1" && owner.Kind == kind {
		return *owner
	}
	return metav1.OwnerReference{}
}

func (f *deploymentFinder) run(ctx context.Context) {
	go f.replicaSets.RunWithContext(ctx)
	context.AfterFunc(ctx, f.queue.ShutDown)
	reported := map[types.NamespacedName]finding{}
	for {
		pod, stopped := f.queue.Get()
		if stopped {
			return
		}
		switch found, err := f.find(ctx, pod); {
		case err != nil && !apierrors.IsNotFound(err):
			klog.ErrorS(err, "Cannot tell the Deployment yet", "pod", pod) // the pod is queued again once its ReplicaSet's watch has synced
		case found.deployment == "":
			delete(reported, pod)
		case found != reported[pod]:
			reported[pod] = found
			f.report(pod, found.deployment)
		}
		f.queue.Done(pod)
	}
}

type finding struct {
	pod        types.UID // as another pod may take the name
	deployment string    // empty for a pod that has none
}

func (f *deploymentFinder) find(ctx context.Context, name types.NamespacedName) (finding, error) {
	pod, err := f.pods.Get(name.Namespace, name.Name)
	if err != nil {
		return finding{}, err
	}
	owner := controllerOf(pod, "ReplicaSet")
	if owner.Name == "" {
		return finding{}, nil
	}
	set, err := f.replicaSets.Get(ctx, pod.Namespace, owner.Name)
	if err != nil || set.UID != owner.UID { // another ReplicaSet may have taken the name
		return finding{}, err
	}
	return finding{pod.UID, controllerOf(set, "Deployment").Name}, nil
}

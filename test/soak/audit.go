package main

import (
	"context"
	"errors"
	"fmt"
	"maps"

	clientv3 "go.etcd.io/etcd/client/v3"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/oarlock-go/oarlock/test/controlplane"
	"github.com/oarlock-go/oarlock/watchkeys"
)

// snapshot is what the server holds, read without the controller's caches.
type snapshot struct {
	apps        []*app
	values      map[string]string
	deployments map[string]*appsv1.Deployment
	services    map[string]*corev1.Service
	roles       map[string]bool
}

func read(ctx context.Context, cluster *controlplane.Cluster) (snapshot, error) {
	apps, err1 := cluster.Dynamic.Resource(appResource()).Namespace(namespace).List(ctx, metav1.ListOptions{})
	configMaps, err2 := cluster.Client.CoreV1().ConfigMaps(namespace).List(ctx, metav1.ListOptions{})
	deployments, err3 := cluster.Client.AppsV1().Deployments(namespace).List(ctx, metav1.ListOptions{})
	services, err4 := cluster.Client.CoreV1().Services(namespace).List(ctx, metav1.ListOptions{})
	roles, err5 := cluster.Client.RbacV1().ClusterRoles().List(ctx, metav1.ListOptions{LabelSelector: "manager=" + fieldManager})
	if err := errors.Join(err1, err2, err3, err4, err5); err != nil {
		return snapshot{}, err
	}
	s := snapshot{values: map[string]string{}, deployments: map[string]*appsv1.Deployment{}, services: map[string]*corev1.Service{}, roles: map[string]bool{}}
	for _, role := range roles.Items {
		s.roles[role.Name] = true
	}
	for _, item := range apps.Items {
		a, err := decode(&item)
		if err != nil {
			return snapshot{}, err
		}
		s.apps = append(s.apps, a)
	}
	for _, c := range configMaps.Items {
		s.values[c.Name] = c.Data["value"]
	}
	for _, d := range deployments.Items {
		s.deployments[d.Name] = &d
	}
	for _, service := range services.Items {
		s.services[service.Name] = &service
	}
	return s, nil
}

// audit says what has not converged. It judges by hand, not with the packages under test.
func (s snapshot) audit(annotated map[types.UID]bool, foreign map[string]string) error {
	var wrong []error
	if len(s.apps) != owners || len(s.deployments) != owners || len(s.roles) != owners {
		wrong = append(wrong, fmt.Errorf("there are %d owners, %d Deployments and %d ClusterRoles", len(s.apps), len(s.deployments), len(s.roles)))
	}
	if value := s.values["installed"]; value != "original" {
		wrong = append(wrong, fmt.Errorf("the installed ConfigMap holds %q", value))
	}
	for name, version := range foreign {
		if service := s.services[name]; service == nil || service.ResourceVersion != version {
			wrong = append(wrong, fmt.Errorf("%s: somebody else's Service was changed or deleted", name))
		}
	}
	for name := range s.services {
		if s.deployments[name] == nil && foreign[name] == "" {
			wrong = append(wrong, fmt.Errorf("%s: a Service without a Deployment", name))
		}
	}
	for _, a := range s.apps {
		if fault := s.faultOf(a, annotated); fault != "" {
			wrong = append(wrong, fmt.Errorf("%s: %s", a.Name, fault))
		}
	}
	if len(wrong) == 0 {
		return nil
	}
	return fmt.Errorf("%d faults, among them:\n%w", len(wrong), errors.Join(wrong[:min(len(wrong), 5)]...))
}

func (s snapshot) faultOf(a *app, annotated map[types.UID]bool) string {
	d, service := s.deployments[a.Name], s.services[a.Name]
	if d == nil {
		return "no Deployment"
	}
	container := d.Spec.Template.Spec.Containers[0]
	ready := meta.FindStatusCondition(a.Status.Conditions, "Ready")
	switch {
	case !s.roles[a.Name]:
		return "no ClusterRole"
	case !metav1.IsControlledBy(d, a) || len(d.OwnerReferences) != 1:
		return "the Deployment has the wrong owner"
	case container.Image != a.Spec.Image || container.Env[0].Value != s.values[a.Spec.Config] || *d.Spec.Replicas != 1:
		return "the Deployment has the wrong image, value or replicas"
	case annotated[d.UID] && d.Annotations["somebody"] == "":
		return "the Deployment lost a foreign annotation"
	case d.Status.ObservedGeneration != d.Generation || d.Status.Replicas != 1 || d.Status.UpdatedReplicas != 1 || d.Status.AvailableReplicas != 1:
		return "the Deployment has not rolled out"
	case a.Spec.Exposed != (service != nil):
		return fmt.Sprintf("exposed is %t, but the Service disagrees", a.Spec.Exposed)
	case service != nil && (!metav1.IsControlledBy(service, a) || !maps.Equal(service.Spec.Selector, a.childLabels())):
		return "the Service has the wrong owner or selector"
	case ready == nil || ready.Status != metav1.ConditionTrue || ready.ObservedGeneration != a.Generation:
		return fmt.Sprintf("Ready is %+v at generation %d", ready, a.Generation)
	}
	return ""
}

// auditStorage checks that etcd has one Deployment for each owner, where watchkeys says that it is.
func auditStorage(ctx context.Context, cluster *controlplane.Cluster) error {
	plan, err := watchkeys.For(appsv1.Resource("deployments"), true).Resolve(namespace, metav1.ListOptions{})
	if err != nil {
		return err
	}
	etcd, err := clientv3.New(clientv3.Config{Endpoints: []string{cluster.EtcdURL}, Context: ctx})
	if err != nil {
		return err
	}
	defer etcd.Close()
	stored, err := etcd.Get(ctx, plan.Key, clientv3.WithPrefix(), clientv3.WithCountOnly())
	if err == nil && stored.Count != owners {
		err = fmt.Errorf("etcd has %d keys under %s", stored.Count, plan.Key)
	}
	return err
}

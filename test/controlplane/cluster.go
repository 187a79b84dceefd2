package controlplane

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

const startTimeout = 4 * time.Minute

// Options choose what runs. The zero value runs everything.
type Options struct {
	// APIServerOnly leaves out the controller manager and the stand-in kubelet,
	// and with them ServiceAccount admission, so that pods can still be created.
	APIServerOnly bool
	// APIServerFlags are added to kube-apiserver's command line.
	APIServerFlags []string
}

// Cluster is a running control plane.
type Cluster struct {
	Config     *rest.Config // an administrator's, with no client-side rate limit; copy it to change it
	Kubeconfig string       // the path of the same as a file
	Client     kubernetes.Interface
	Dynamic    dynamic.Interface
	EtcdURL    string

	opts                               Options
	programs                           programs
	dir, port                          string
	etcd, apiServer, controllerManager *process
	stopKubelet                        func()
}

// Start returns once the control plane serves. The caller must call Stop.
func Start(ctx context.Context, opts Options) (_ *Cluster, err error) {
	c := &Cluster{opts: opts, stopKubelet: func() {}}
	if c.programs, err = findPrograms(ctx); err != nil {
		return nil, err
	}
	if c.dir, err = os.MkdirTemp("", "oarlock-cluster-"); err != nil {
		return nil, err
	}
	steps := []func(context.Context) error{c.writeCredentials, c.startEtcd, c.StartAPIServer}
	if !opts.APIServerOnly {
		steps = append(steps, c.startControllers, c.startKubelet)
	}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			c.Stop()
			return nil, fmt.Errorf("start control plane: %w", err)
		}
	}
	return c, nil
}

// Stop ends every process and removes the cluster's files.
func (c *Cluster) Stop() {
	c.stopKubelet()
	c.controllerManager.kill()
	c.apiServer.kill()
	c.etcd.kill()
	_ = os.RemoveAll(c.dir)
}

// StopAPIServer kills the API server, as a crash would.
func (c *Cluster) StopAPIServer() {
	c.apiServer.kill()
	c.apiServer = nil
}

// StartAPIServer starts the API server, always at the same address, and returns once it is ready.
func (c *Cluster) StartAPIServer(ctx context.Context) (err error) {
	args := []string{
		"--etcd-servers=" + c.EtcdURL,
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--secure-port=" + c.port,
		"--endpoint-reconciler-type=none",
		// The server dials the Service IPs of webhooks and APIServices.
		"--service-cluster-ip-range=127.96.0.0/16",
		"--tls-cert-file=" + c.path(certFile), "--tls-private-key-file=" + c.path(keyFile),
		"--token-auth-file=" + c.path(tokenFile), "--authorization-mode=RBAC",
		"--service-account-issuer=https://localhost",
		"--service-account-key-file=" + c.path(keyFile), "--service-account-signing-key-file=" + c.path(keyFile),
		"--allow-privileged",
	}
	if c.opts.APIServerOnly {
		args = append(args, "--disable-admission-plugins=ServiceAccount")
	}
	c.apiServer, err = startProcess(c.path("kube-apiserver.log"), c.programs.apiServer, append(args, c.opts.APIServerFlags...)...)
	if err != nil {
		return err
	}
	return c.await(ctx, func(ctx context.Context) error {
		if err := c.Client.Discovery().RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error(); err != nil {
			return err
		}
		_, err := c.Client.CoreV1().Namespaces().Get(ctx, metav1.NamespaceDefault, metav1.GetOptions{})
		return err
	})
}

func (c *Cluster) startEtcd(context.Context) error {
	clientPort, err1 := FreePort()
	peerPort, err2 := FreePort()
	if err := errors.Join(err1, err2); err != nil {
		return err
	}
	c.EtcdURL = "http://127.0.0.1:" + clientPort
	peer := "http://127.0.0.1:" + peerPort
	var err error
	c.etcd, err = startProcess(c.path("etcd.log"), c.programs.etcd,
		"--data-dir="+c.path("etcd"), "--unsafe-no-fsync", "--log-level=warn",
		"--listen-client-urls="+c.EtcdURL, "--advertise-client-urls="+c.EtcdURL,
		"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer)
	return err
}

func (c *Cluster) startControllers(ctx context.Context) (err error) {
	c.controllerManager, err = startProcess(c.path("kube-controller-manager.log"), c.programs.controllerManager,
		"--kubeconfig="+c.Kubeconfig, "--secure-port=0", "--leader-elect=false",
		// No node sends heartbeats, so that controller would evict every pod.
		"--controllers=*,-node-lifecycle-controller",
		"--kube-api-qps=1000", "--kube-api-burst=1000",
		"--service-account-private-key-file="+c.path(keyFile), "--root-ca-file="+c.path(certFile))
	if err != nil {
		return err
	}
	return c.awaitServiceAccount(ctx, metav1.NamespaceDefault)
}

// awaitServiceAccount waits until admission lets pods into the namespace.
func (c *Cluster) awaitServiceAccount(ctx context.Context, namespace string) error {
	return c.await(ctx, func(ctx context.Context) error {
		_, err := c.Client.CoreV1().ServiceAccounts(namespace).Get(ctx, "default", metav1.GetOptions{})
		return err
	})
}

// await polls until ready returns nil, and gives up early if a process has died.
func (c *Cluster) await(ctx context.Context, ready func(context.Context) error) error {
	var last error
	err := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, startTimeout, true, func(ctx context.Context) (bool, error) {
		last = ready(ctx)
		return last == nil, errors.Join(c.etcd.failure(), c.apiServer.failure(), c.controllerManager.failure())
	})
	if err != nil {
		return errors.Join(err, last)
	}
	return nil
}

func (c *Cluster) path(name string) string { return filepath.Join(c.dir, name) }

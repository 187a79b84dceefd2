package controlplane

import (
	"context"
	"crypto/rand"
	"errors"
	"os"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
)

const (
	certFile  = "server.crt"
	keyFile   = "server.key" // also signs ServiceAccount tokens
	tokenFile = "tokens.csv"
)

// writeCredentials makes the server's certificate, and an administrator with clients.
func (c *Cluster) writeCredentials(context.Context) (err error) {
	if c.port, err = FreePort(); err != nil {
		return err
	}
	certPEM, keyPEM, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	if err != nil {
		return err
	}
	c.Config = &rest.Config{
		Host:            "https://127.0.0.1:" + c.port,
		BearerToken:     rand.Text(),
		TLSClientConfig: rest.TLSClientConfig{CAData: certPEM},
		QPS:             -1,
		WarningHandler:  rest.NoWarnings{},
	}
	c.Kubeconfig = c.path("kubeconfig")
	if c.Client, err = kubernetes.NewForConfig(c.Config); err != nil {
		return err
	}
	if c.Dynamic, err = dynamic.NewForConfig(c.Config); err != nil {
		return err
	}
	return errors.Join(
		os.WriteFile(c.path(certFile), certPEM, 0o600),
		os.WriteFile(c.path(keyFile), keyPEM, 0o600),
		os.WriteFile(c.path(tokenFile), []byte(c.Config.BearerToken+",admin,admin,system:masters\n"), 0o600),
		WriteKubeconfig(c.Config, c.Kubeconfig),
	)
}

// WriteKubeconfig saves a config of this package as a kubeconfig file.
func WriteKubeconfig(config *rest.Config, path string) error {
	const name = "oarlock"
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: config.Host, CertificateAuthorityData: config.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: config.BearerToken}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}, path)
}

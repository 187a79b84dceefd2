package controlplane

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

// User is a ServiceAccount that may do only what it was granted.
type User struct {
	Config  *rest.Config
	cluster *Cluster
	name    string
}

// NewUser makes a user with the given cluster-wide permissions.
func (c *Cluster) NewUser(t testing.TB, rules ...rbacv1.PolicyRule) *User {
	t.Helper()
	account, err := c.Client.CoreV1().ServiceAccounts(metav1.NamespaceDefault).Create(t.Context(),
		&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{GenerateName: "user-"}}, metav1.CreateOptions{})
	require.NoError(t, err)
	u := &User{Config: c.ServiceAccountConfig(t, account.Namespace, account.Name), cluster: c, name: account.Name}
	for _, rule := range rules {
		u.Grant(t, rule)
	}
	return u
}

// Grant adds a permission and returns once the authorizer honours it.
func (u *User) Grant(t testing.TB, rule rbacv1.PolicyRule) {
	t.Helper()
	client := u.cluster.Client
	meta := metav1.ObjectMeta{Name: u.name + "-" + strings.ToLower(rand.Text())}
	_, err := client.RbacV1().ClusterRoles().Create(t.Context(),
		&rbacv1.ClusterRole{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{rule}}, metav1.CreateOptions{})
	require.NoError(t, err)
	_, err = client.RbacV1().ClusterRoleBindings().Create(t.Context(), &rbacv1.ClusterRoleBinding{
		ObjectMeta: meta,
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: meta.Name},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: metav1.NamespaceDefault, Name: u.name}},
	}, metav1.CreateOptions{})
	require.NoError(t, err)

	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User:               "system:serviceaccount:default:" + u.name,
		ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: rule.Verbs[0], Group: rule.APIGroups[0], Resource: rule.Resources[0]},
	}}
	require.NoError(t, u.cluster.await(t.Context(), func(ctx context.Context) error {
		answer, err := client.AuthorizationV1().SubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
		if err == nil && !answer.Status.Allowed {
			err = fmt.Errorf("%v is not granted yet", rule)
		}
		return err
	}))
}

// ServiceAccountConfig returns a config that authenticates as an existing ServiceAccount.
func (c *Cluster) ServiceAccountConfig(t testing.TB, namespace, name string) *rest.Config {
	t.Helper()
	token, err := c.Client.CoreV1().ServiceAccounts(namespace).CreateToken(t.Context(), name,
		&authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	require.NoError(t, err)
	config := rest.CopyConfig(c.Config)
	config.BearerToken = token.Status.Token
	return config
}

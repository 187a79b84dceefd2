package redact_test

import (
	"crypto/rand"
	"encoding/base64"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/oarlock-go/oarlock/apply/internal/redact"
)

func BenchmarkErrorOfALargeSecret(b *testing.B) {
	value := make([]byte, 1<<20)
	_, _ = rand.Read(value)
	secret := map[string]any{"data": map[string]any{"blob": base64.StdEncoding.EncodeToString(value)}}
	err := apierrors.NewBadRequest(`admission webhook "size.example.com" denied the request: the Secret is too large`)
	for b.Loop() {
		_ = redact.Error(err, secret, secret)
	}
}

package informer

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/oarlock-go/oarlock/internal/object"
)

// Digests are stored in users' pod templates, so any change to their computation restarts those pods.
// docs/compatibility.md specifies the format.
const (
	digestVersion = "v1"
	digestBytes   = 16
	minDigestKey  = 16
)

// DigestOf returns a short text, for an annotation of a pod template, that changes when the data of the given
// Secrets and ConfigMaps does. Their labels, annotations and order do not matter. Nil pointers are skipped, so
// an optional object that is absent needs no special case. To cover only some of an object's keys, pass it through [OnlyKeys].
//
// Many who can read a pod template cannot read its Secrets, and a plain hash would let them test guesses of a
// password. The digest is therefore an HMAC, whose key is each Secret's UID. Deleting and re-creating a Secret
// changes the digest even if the data is the same, and whoever learns the UID, as from an Event, can test guesses.
// [Digest] avoids both. A Secret without a UID is an error, so set one in the fixtures of a fake client.
//
// The result is "v1:" and 32 hexadecimal digits. Later releases will give the same result for the same input.
func DigestOf(objects ...metav1.Object) (string, error) { return Digest(nil, objects...) }

// Digest is [DigestOf] under a key of your own, so that only names and data matter. key must be at least 16 random
// bytes that you keep secret and unchanged, as in a Secret of the operator's own. With a nil key, it equals DigestOf.
// To mix Secrets and ConfigMaps, write Digest[metav1.Object].
func Digest[T metav1.Object](key []byte, objects ...T) (string, error) {
	if key != nil && len(key) < minDigestKey {
		return "", fmt.Errorf("digest: the key has %d bytes, but must be nil or have at least %d", len(key), minDigestKey)
	}
	sums := sets.New[string]()
	for _, obj := range objects {
		if object.IsNil(obj) {
			continue
		}
		sum, err := digestOne(key, obj)
		if err != nil {
			return "", fmt.Errorf("digest %T %q: %w", obj, obj.GetNamespace()+"/"+obj.GetName(), err)
		}
		sums.Insert(string(sum))
	}
	all := sha256.Sum256([]byte(strings.Join(sets.List(sums), "")))
	return digestVersion + ":" + hex.EncodeToString(all[:digestBytes]), nil
}

// OnlyKeys returns a copy of a Secret or ConfigMap that has only the named keys, or nil for nil. Give it to
// [DigestOf], and a change to a key that the pods never read does not restart them. A named key may be absent.
func OnlyKeys[T *corev1.Secret | *corev1.ConfigMap](obj T, keys ...string) T {
	if obj == nil {
		return nil
	}
	if secret, ok := any(obj).(*corev1.Secret); ok {
		secret = secret.DeepCopy()
		keepKeys(secret.Data, keys)
		keepKeys(secret.StringData, keys)
		return any(secret).(T)
	}
	configMap := any(obj).(*corev1.ConfigMap).DeepCopy()
	keepKeys(configMap.Data, keys)
	keepKeys(configMap.BinaryData, keys)
	return any(configMap).(T)
}

func keepKeys[V string | []byte](data map[string]V, keys []string) {
	maps.DeleteFunc(data, func(key string, _ V) bool { return !slices.Contains(keys, key) })
}

func digestOne(key []byte, obj metav1.Object) ([]byte, error) {
	var kind string
	var binaryData map[string][]byte
	var textData map[string]string
	switch obj := obj.(type) {
	case *corev1.ConfigMap:
		kind, binaryData, textData = "ConfigMap", obj.BinaryData, obj.Data
	case *corev1.Secret:
		kind, binaryData, textData = "Secret", obj.Data, obj.StringData
		if key == nil && obj.UID == "" {
			return nil, errors.New("it has no UID to keep its data from being guessed: pass the Secret that the server returned, or a key")
		} else if key == nil {
			key = []byte(obj.UID)
		}
	default:
		return nil, fmt.Errorf("%w: only a Secret or a ConfigMap has data", errors.ErrUnsupported)
	}

	data := make(map[string][]byte, len(binaryData)+len(textData))
	maps.Copy(data, binaryData)
	for name, value := range textData {
		data[name] = []byte(value)
	}
	// The namespace and name are part of it. Otherwise a tenant could have the operator digest a guess in a
	// Secret of their own, and compare the result with another tenant's.
	mac := hmac.New(sha256.New, key)
	writeFields(mac, []byte(kind), []byte(obj.GetNamespace()), []byte(obj.GetName()))
	for _, name := range slices.Sorted(maps.Keys(data)) {
		writeFields(mac, []byte(name), data[name])
	}
	return mac.Sum(nil), nil
}

// writeFields puts each field's length before it, so that no two sequences of fields give the same bytes.
func writeFields(h hash.Hash, fields ...[]byte) {
	for _, field := range fields {
		h.Write(binary.BigEndian.AppendUint64(nil, uint64(len(field))))
		h.Write(field)
	}
}

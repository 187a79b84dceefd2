package main

import (
	"fmt"
	"iter"
	"math/rand/v2"
	"reflect"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/oarlock-go/oarlock/test/bench/workload"
)

// population yields n pods, of templates that have replicas(template) replicas each.
func population(n int, replicas func(template int) int) iter.Seq[*corev1.Pod] {
	return func(yield func(*corev1.Pod) bool) {
		for t, left := 0, n; left > 0; t++ {
			for r := range min(replicas(t), left) {
				if left--; !yield(created(t, r)) {
					return
				}
			}
		}
	}
}

func each(replicas int) func(int) int { return func(int) int { return replicas } }

// created is a pod with what the server sets on creation.
func created(template, replica int) *corev1.Pod {
	pod := workload.Pod(template, replica)
	pod.UID, pod.Generation, pod.CreationTimestamp = uuid.NewUUID(), 1, *pod.Status.StartTime
	return pod
}

// randomized gives every string, number, quantity and time in the pods a random value, and their
// maps random keys. Only the shape, and the booleans, are left in common.
func randomized(pods iter.Seq[*corev1.Pod]) iter.Seq[*corev1.Pod] {
	return func(yield func(*corev1.Pod) bool) {
		random := rand.New(rand.NewPCG(1, 2))
		for original := range pods {
			pod := original.DeepCopy() // so that no two fields point at one value
			randomize(reflect.ValueOf(pod).Elem(), random)
			if !yield(pod) {
				return
			}
		}
	}
}

func randomize(v reflect.Value, random *rand.Rand) {
	switch value := v.Addr().Interface().(type) {
	case *resource.Quantity:
		*value = resource.MustParse(fmt.Sprint(random.Int32(), "m"))
		return
	case *metav1.Time:
		if !value.IsZero() {
			value.Time = time.Unix(int64(random.Int32()), 0)
		}
		return
	case *intstr.IntOrString:
		value.IntVal = random.Int32()
		return
	}

	switch v.Kind() {
	case reflect.String:
		letters := make([]byte, v.Len())
		for i := range letters {
			letters[i] = byte('a' + random.IntN(26))
		}
		v.SetString(string(letters))
	case reflect.Int32, reflect.Int64:
		v.SetInt(int64(random.Int32()))
	case reflect.Pointer:
		if !v.IsNil() {
			randomize(v.Elem(), random)
		}
	case reflect.Struct:
		for _, field := range v.Fields() {
			randomize(field, random)
		}
	case reflect.Slice:
		for i := range v.Len() {
			randomize(v.Index(i), random)
		}
	case reflect.Map:
		for _, old := range v.MapKeys() {
			key, value := reflect.New(old.Type()).Elem(), reflect.New(v.Type().Elem()).Elem()
			key.Set(old)
			value.Set(v.MapIndex(old))
			randomize(key, random)
			randomize(value, random)
			v.SetMapIndex(old, reflect.Value{})
			v.SetMapIndex(key, value)
		}
	}
}

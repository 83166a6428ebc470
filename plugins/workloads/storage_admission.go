package main

import (
	"cmp"
	"context"
	"slices"

	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/kubernetes/pkg/apis/core"
	"k8s.io/kubernetes/pkg/apis/core/helper"
	"k8s.io/kubernetes/pkg/apis/storage"
	storageutil "k8s.io/kubernetes/pkg/apis/storage/util"
)

// Kubernetes' versions of these two steps import its code for mounting volumes, which does not build for Wasm.

// onCreate is a step that changes new objects.
type onCreate func(object runtime.Object) error

func (onCreate) Handles(operation admission.Operation) bool { return operation == admission.Create }

func (change onCreate) Admit(_ context.Context, write admission.Attributes, _ admission.ObjectInterfaces) error {
	return change(write.GetObject())
}

// Of several default classes, the newest counts.
func setDefaultStorageClass(object runtime.Object) error {
	claim, isClaim := object.(*core.PersistentVolumeClaim)
	if !isClaim || helper.PersistentVolumeClaimHasClass(claim) {
		return nil
	}
	classes, err := list[storagev1.StorageClass](findKind(storagev1.GroupName, "StorageClass").source(), "", "")
	classes = slices.DeleteFunc(classes, func(class storagev1.StorageClass) bool { return !storageutil.IsDefaultAnnotation(class.ObjectMeta) })
	if len(classes) > 0 {
		claim.Spec.StorageClassName = new(slices.MinFunc(classes, func(a, b storagev1.StorageClass) int {
			return cmp.Or(b.CreationTimestamp.Compare(a.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
		}).Name)
	}
	return err
}

// kube-controller-manager takes the finalizer off once nothing uses the object.
func protectWhileInUse(object runtime.Object) error {
	var finalizer string
	switch object.(type) {
	case *core.PersistentVolume:
		finalizer = "kubernetes.io/pv-protection"
	case *core.PersistentVolumeClaim:
		finalizer = "kubernetes.io/pvc-protection"
	case *storage.VolumeAttributesClass:
		finalizer = "kubernetes.io/vac-protection"
	default:
		return nil
	}
	if metadata := object.(metav1.Object); !slices.Contains(metadata.GetFinalizers(), finalizer) {
		metadata.SetFinalizers(append(metadata.GetFinalizers(), finalizer))
	}
	return nil
}

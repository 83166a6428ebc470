package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	scheduling "k8s.io/kubernetes/pkg/apis/scheduling/v1"

	"wasm-apiserver.io/sdk/internal/contract"
	"wasm-apiserver.io/sdk/internal/host"
)

const defaultAccount = "default"

var priorityClasses = contract.Resource{Group: "scheduling.k8s.io", Version: "v1", Plural: "priorityclasses"}

// clusterController makes the objects that every cluster has. Those that there is only one of go with the default
// namespace, which cannot be deleted.
var clusterController = contract.Controller{
	Name: "cluster", For: namespaces,
	Owns: []contract.Resource{services, {Plural: "endpoints"}, {Group: "discovery.k8s.io", Plural: "endpointslices"}},
}

func reconcile(call *contract.Call, text []byte, _ bool) (*contract.Outcome, error) {
	loadSettings()
	var namespace corev1.Namespace
	if text == nil || json.Unmarshal(text, &namespace) != nil || namespace.DeletionTimestamp != nil {
		return &contract.Outcome{}, nil
	}
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: call.Name, Name: defaultAccount}}
	err := createIfAbsent(serviceAccounts, "/api/v1/namespaces/"+call.Name+"/serviceaccounts", account)
	if call.Name != kubernetesNamespace {
		return &contract.Outcome{}, err
	}
	for _, class := range scheduling.SystemPriorityClasses() {
		err = errors.Join(err, createIfAbsent(priorityClasses, "/apis/scheduling.k8s.io/v1/priorityclasses", class))
	}
	outcome, serviceErr := kubernetesService(call.Time)
	return outcome, errors.Join(err, serviceErr)
}

// People may edit these objects, so they are not the controller's children.
func createIfAbsent(source contract.Resource, path string, object metav1.Object) error {
	if found, err := host.Get(source, object.GetNamespace(), object.GetName()); found != nil || err != nil {
		return err
	}
	reply := host.CallAPI(host.Message{
		Method: http.MethodPost, Target: path, Headers: [][2]string{{"content-type", "application/json"}}, Body: must(json.Marshal(object)),
	})
	if reply.Code == http.StatusCreated || reply.Code == http.StatusConflict {
		return nil
	}
	var status metav1.Status
	return errors.Join(json.Unmarshal(reply.Body, &status), fmt.Errorf("cannot create %s/%s: %s", path, object.GetName(), status.Message))
}

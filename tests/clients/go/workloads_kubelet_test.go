package clients

import (
	"context"
	"fmt"
	"testing"
	"time"

	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
)

// runKubelet registers a Node, and reports that its Pods run, or that those of a Job have succeeded.
func runKubelet(t *testing.T, client *kubernetes.Clientset, number int) {
	name, room := fmt.Sprint("node", number), core.ResourceList{"cpu": resource.MustParse("8"), "memory": resource.MustParse("8Gi"), "pods": resource.MustParse("100")}
	must(client.CoreV1().Nodes().Create(t.Context(), &core.Node{
		ObjectMeta: meta.ObjectMeta{Name: name, Labels: map[string]string{core.LabelHostname: name}},
		Status:     core.NodeStatus{Capacity: room, Conditions: []core.NodeCondition{{Type: core.NodeReady, Status: core.ConditionTrue, LastHeartbeatTime: meta.Now()}}},
	}, meta.CreateOptions{}))
	factory := informers.NewSharedInformerFactoryWithOptions(client, 0, informers.WithTweakListOptions(func(options *meta.ListOptions) {
		options.FieldSelector = "spec.nodeName=" + name
	}))
	pods := factory.Core().V1().Pods().Informer()
	go pods.RunWithContext(t.Context())
	// A write that fails is made again in the next round.
	go wait.UntilWithContext(t.Context(), func(ctx context.Context) {
		for index, own := range pods.GetStore().List() {
			pod := own.(*core.Pod).DeepCopy()
			if pod.DeletionTimestamp != nil {
				_ = client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, meta.DeleteOptions{GracePeriodSeconds: new(int64(0)), Preconditions: meta.NewUIDPreconditions(string(pod.UID))})
			} else if pod.Status.Phase == core.PodPending {
				pod.Status.Phase, pod.Status.PodIP = core.PodRunning, fmt.Sprintf("10.244.%d.%d", number, index+2)
				pod.Status.Conditions = append(pod.Status.Conditions, core.PodCondition{Type: core.PodReady, Status: core.ConditionTrue, LastTransitionTime: meta.Now()})
				if pod.Spec.RestartPolicy == core.RestartPolicyNever {
					pod.Status.Phase = core.PodSucceeded
				}
				_, _ = client.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, pod, meta.UpdateOptions{})
			}
		}
	}, 100*time.Millisecond)
}

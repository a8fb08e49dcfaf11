//go:build linux

package cluster_test

import (
	"testing"

	"sallyport/e2e/lab"
	"sallyport/e2e/lab/cluster"
	"sallyport/e2e/lab/servers"
)

// What a sandbox fails to reach means something only if a plain pod does reach it.
func TestPlainPodsReachEverything(t *testing.T) {
	t.Parallel()
	var pods []cluster.RunningPod
	for _, n := range cluster.Nodes {
		pods = append(pods, cluster.NewPlainPod(t, n, "python3", "-m", "http.server", "8000"))
	}
	for i, pod := range pods {
		origin := lab.NewHost(t, "origin")
		pod.Sh(t, "curl -fsS https://%s/", origin).OK().WantText("hello from")
		origin.WantEvent(t, servers.DNS, origin.Name)
		if len(cluster.Lookups(t, origin.Name)) == 0 {
			t.Errorf("the pod on %s did not ask the cluster's DNS", pod.Node())
		}
		pod.Sh(t, "curl -ksS https://kubernetes.default/version https://%s:10250/ && curl -fsS --retry 30 --retry-delay 1 --retry-connrefused %s:8000",
			pod.Node().Addr, pods[1-i].Addr()).OK().WantText("gitVersion", "Directory listing")
		pod.Node().Run(t, "sh", "-c", "ip link show type bridge | grep -c cni0").WantStdout(map[string]string{"bridge": "1\n", "ptp": "0\n"}[pod.Node().Plugin])
	}
}

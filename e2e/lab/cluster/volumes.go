//go:build linux

package cluster

import (
	"encoding/json"
	"errors"
	"log"
	"net/http"
	"os"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"sallyport/e2e/lab"
)

// StorageClass is the cluster's default. As most do, it makes a volume only when a pod needs one, and
// that volume is root's. Both nodes can mount it, and nothing keeps them from doing so at once.
const StorageClass = "lab"

const provisioner = "sallyport.test/directory"

// provideVolumes makes the storage class, and serves its claims until the lab ends.
func (c *cluster) provideVolumes() error {
	go func() {
		for { // the API server ends every watch at some time
			if err := c.serveClaims(); err != nil {
				log.Print("lab: the cluster makes no more volumes: ", err)
				return
			}
		}
	}()
	return c.api.ensure("/apis/storage.k8s.io/v1/storageclasses", object{
		"metadata":    object{"name": StorageClass, "annotations": object{"storageclass.kubernetes.io/is-default-class": "true"}},
		"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer",
	})
}

func (c *cluster) serveClaims() error {
	stream, err := c.api.open(http.MethodGet, "/api/v1/persistentvolumeclaims?watch=true", nil)
	if err != nil {
		return err
	}
	defer stream.Close()
	for events := json.NewDecoder(stream); ; {
		var event struct{ Object corev1.PersistentVolumeClaim }
		if events.Decode(&event) != nil {
			return nil //nolint:nilerr // the watch has ended
		}
		claim := event.Object
		if claim.Spec.VolumeName == "" && claim.Annotations["volume.kubernetes.io/storage-provisioner"] == provisioner {
			if err := c.makeVolume(claim); err != nil {
				log.Printf("lab: no volume for the claim %s: %v", claim.Name, err)
			}
		}
	}
}

// NewClaim makes a claim in a namespace, and returns its name and the directory that is its volume.
func NewClaim(t testing.TB, namespace string) (name, dir string) {
	t.Helper()
	c, claim := current(t), corev1.PersistentVolumeClaim{}
	lab.Check(t, c.api.call(http.MethodPost, in(namespace, "persistentvolumeclaims"), object{
		"metadata": named(lab.Unique("claim")),
		"spec":     object{"accessModes": []string{"ReadWriteMany"}, "resources": object{"requests": object{"storage": "1Gi"}}},
	}, &claim))
	lab.Check(t, os.MkdirAll(c.volumeDir(claim), 0o755))
	return claim.Name, c.volumeDir(claim)
}

func (c *cluster) volumeDir(claim corev1.PersistentVolumeClaim) string {
	return c.path("volumes", string(claim.UID))
}

func (c *cluster) makeVolume(claim corev1.PersistentVolumeClaim) error {
	name, dir := "pvc-"+string(claim.UID), c.volumeDir(claim)
	anyNode := object{"matchExpressions": []object{{"key": corev1.LabelHostname, "operator": "Exists"}}}
	return errors.Join(os.MkdirAll(dir, 0o755), c.api.ensure("/api/v1/persistentvolumes", object{
		"metadata": named(name),
		"spec": object{
			"storageClassName": claim.Spec.StorageClassName, "accessModes": claim.Spec.AccessModes, "capacity": claim.Spec.Resources.Requests,
			"claimRef": object{"namespace": claim.Namespace, "name": claim.Name, "uid": claim.UID},
			"local":    object{"path": dir}, "nodeAffinity": object{"required": object{"nodeSelectorTerms": []object{anyNode}}},
		},
	}))
}

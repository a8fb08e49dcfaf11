package kubernetes

import (
	"encoding/json"
	"os"
	"slices"
	"sync"

	"sallyport/internal/home"
	"sallyport/internal/pod"
)

const maxKnownUsers = 256

// imageUser is the user of the image that a node had under a name. Its JSON is stored.
type imageUser struct {
	Image string `json:"image"`
	ID    string `json:"id"` // the imageID of the container's status
	User  string `json:"user"`
}

// knownUsers is a file of the users that nodes have told, the latest first. Losing it costs one more pod for each image.
type knownUsers struct {
	path    string
	writing sync.Mutex
}

func (k *knownUsers) read() (all []imageUser) {
	if data, err := os.ReadFile(k.path); err != nil || json.Unmarshal(data, &all) != nil {
		return nil
	}
	return all
}

// expectsOther reports whether the last image of that name had another user than root.
func (k *knownUsers) expectsOther(image string) bool {
	all := k.read()
	i := slices.IndexFunc(all, func(u imageUser) bool { return u.Image == image })
	return i >= 0 && all[i].User != pod.RootUser
}

// recall returns "" for an image that is not known.
func (k *knownUsers) recall(image, id string) string {
	for _, u := range k.read() {
		if u.Image == image && u.ID == id {
			return u.User
		}
	}
	return ""
}

func (k *knownUsers) remember(latest imageUser) {
	k.writing.Lock()
	defer k.writing.Unlock()
	all := k.read()
	i := slices.IndexFunc(all, func(u imageUser) bool { return u.Image == latest.Image })
	if latest.ID == "" || i >= 0 && all[i] == latest {
		return
	}
	all = slices.DeleteFunc(all, func(u imageUser) bool { return u.Image == latest.Image && u.ID == latest.ID })
	all = slices.Insert(all, 0, latest)
	if data, err := json.Marshal(all[:min(len(all), maxKnownUsers)]); err == nil {
		_ = home.WriteFile(k.path, data) // else the next start asks again
	}
}

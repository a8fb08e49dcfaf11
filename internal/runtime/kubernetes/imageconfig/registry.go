package imageconfig

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	goruntime "runtime"
	"slices"
	"strings"

	"github.com/distribution/reference"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	corev1 "k8s.io/api/core/v1"
	"oras.land/oras-go/v2/registry"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"sallyport/internal/runtime"
	"sallyport/internal/runtime/kubernetes/podspec"
)

// maxDocument is the size of manifest that registries must accept. A configuration is smaller.
const maxDocument = 4 << 20

const maxRedirects = 10

// question is all that an answer depends on.
type question struct {
	registry, repository string
	digest               digest.Digest
	isConfig             bool // the digest is the configuration's, and not a manifest's
	pulled               bool // the node had it from a registry
	architecture         string
	secrets              []string
}

// WasPulled reports whether the imageID of a container's status is one that a registry has. containerd
// makes up a name for an image that was loaded with its digests.
func WasPulled(imageID string) bool {
	return strings.Contains(imageID, "@") && !strings.Contains(imageID, "/import-")
}

// questionFor takes the imageID of a container's status: NAME@DIGEST for an image that was
// pulled, and often the digest of its configuration alone for one that was loaded.
func questionFor(p runtime.Plan, imageID string) (question, error) {
	name, err := reference.ParseDockerRef(p.Image)
	if err != nil {
		return question{}, err
	}
	q := question{registry: reference.Domain(name), repository: reference.Path(name)}
	if q.registry == "localhost" {
		return question{}, errors.New("it is in no registry")
	}
	_, id, named := strings.Cut(imageID, "@")
	if q.digest, err = digest.Parse(cmp.Or(id, imageID)); err != nil {
		return question{}, errors.New("the node gives no digest for it")
	}
	q.isConfig, q.pulled = !named, WasPulled(imageID)
	q.secrets, q.architecture = podspec.Pulling(p.Pod.Template)
	return q, nil
}

// ask tries each pull secret that has a login for the registry, as the kubelet does, and then none.
func (q question) ask(ctx context.Context, secrets SecretGetter) (runtime.Image, error) {
	logins, failure := q.logins(ctx, secrets)
	for _, login := range append(logins, auth.EmptyCredential) {
		repository := &remote.Repository{Reference: registry.Reference{Registry: q.registry, Repository: q.repository}, PlainHTTP: isLoopback(q.registry)}
		repository.Client = &auth.Client{Client: &http.Client{CheckRedirect: checkRedirect}, Cache: auth.NewCache(), Credential: auth.StaticCredential(q.registry, login)}
		config, err := q.configuration(ctx, repository)
		if err == nil {
			return runtime.Image{Entrypoint: config.Entrypoint, Cmd: config.Cmd, User: config.User, WorkingDir: config.WorkingDir}, nil
		}
		failure = cmp.Or(failure, withoutURL(err))
	}
	return runtime.Image{}, failure
}

// checkRedirect keeps a registry from aiming the launcher at what trusts its address and speaks
// plain HTTP, such as a port on its loopback or a cloud's metadata service.
func checkRedirect(next *http.Request, earlier []*http.Request) error {
	switch first := earlier[0].URL; {
	case len(earlier) >= maxRedirects:
		return errors.New("the registry redirects too often")
	case next.URL.Scheme != "https" && (next.URL.Scheme != first.Scheme || next.URL.Host != first.Host):
		return errors.New("the registry redirects to an address without TLS")
	}
	return nil
}

// withoutURL leaves out the address of a failed request, which after a redirect may be signed.
func withoutURL(err error) error {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return failed.Err
	}
	if refused, ok := errors.AsType[*errcode.ErrorResponse](err); ok {
		return statusError(refused.StatusCode)
	}
	return err
}

// isLoopback reports whether a registry is spoken to without TLS, as engines do.
func isLoopback(registry string) bool {
	host := (&url.URL{Host: registry}).Hostname()
	addr, _ := netip.ParseAddr(host)
	return host == "localhost" || addr.IsLoopback()
}

// logins returns those that it could read, and why it could not read another. The error holds no credential.
func (q question) logins(ctx context.Context, secrets SecretGetter) (logins []auth.Credential, failure error) {
	host := q.registry
	if host == "docker.io" {
		host = "index.docker.io"
	}
	for _, name := range q.secrets {
		secret, err := secrets(ctx, name)
		if err != nil {
			failure = fmt.Errorf("cannot read the pull secret %s: %w", name, err)
			continue
		}
		store, err := credentials.NewMemoryStoreFromDockerConfig(secret.Data[corev1.DockerConfigJsonKey])
		if err != nil {
			failure = fmt.Errorf("the pull secret %s has no valid %s", name, corev1.DockerConfigJsonKey)
			continue
		}
		for _, key := range slices.Compact([]string{host, q.registry}) {
			if login, _ := store.Get(ctx, key); login != auth.EmptyCredential {
				logins = append(logins, login)
			}
		}
	}
	return logins, failure
}

func (q question) configuration(ctx context.Context, repository *remote.Repository) (ocispec.ImageConfig, error) {
	id := q.digest
	if !q.isConfig {
		var manifest struct {
			Manifests []ocispec.Descriptor // of an index
			Config    ocispec.Descriptor
		}
		err := fetch(ctx, repository.Manifests(), id, &manifest)
		if err == nil && manifest.Manifests != nil {
			if id, err = q.choose(manifest.Manifests); err == nil {
				err = fetch(ctx, repository.Manifests(), id, &manifest)
			}
		}
		if err != nil {
			return ocispec.ImageConfig{}, err
		}
		id = manifest.Config.Digest
	}
	var image struct{ Config ocispec.ImageConfig }
	err := fetch(ctx, repository.Blobs(), id, &image)
	return image.Config, err
}

// choose takes the architecture that the template selects. The launcher cannot read a node's, so
// otherwise it prefers its own.
func (q question) choose(manifests []ocispec.Descriptor) (digest.Digest, error) {
	for _, architecture := range []string{cmp.Or(q.architecture, goruntime.GOARCH), q.architecture} {
		for _, m := range manifests {
			if m.Platform != nil && m.Platform.OS == "linux" && (architecture == "" || m.Platform.Architecture == architecture) {
				return m.Digest, nil
			}
		}
	}
	return "", errors.New("the registry has it for no Linux node that the template selects")
}

// fetch decodes the document that has the given digest, which it verifies.
func fetch(ctx context.Context, store registry.ReferenceFetcher, id digest.Digest, into any) error {
	if err := id.Validate(); err != nil {
		return errors.New("the registry's manifest is not an image's")
	}
	_, body, err := store.FetchReference(ctx, id.String())
	if err != nil {
		return err
	}
	defer body.Close()
	data, err := io.ReadAll(io.LimitReader(body, maxDocument))
	if err != nil {
		return err
	}
	if id.Algorithm().FromBytes(data) != id {
		return errors.New("the registry's answer does not match its digest, or is over 4 MiB")
	}
	return json.Unmarshal(data, into)
}

// statusError is a registry's refusal, without its words.
type statusError int

func (e statusError) Error() string {
	return fmt.Sprintf("the registry answers %d %s", int(e), http.StatusText(int(e)))
}

// passing reports whether another try may go better.
func (e statusError) passing() bool {
	return e == http.StatusTooManyRequests || e >= http.StatusInternalServerError
}

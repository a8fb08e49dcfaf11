package setup

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"

	"sallyport/internal/config"
	"sallyport/internal/secret"
	"sallyport/internal/spec"
)

// recipeOf returns all that decides what a setup fetches and makes, but for its base image: the
// commands, their variables and secrets, and the settings that say which server a name stands
// for. Rules are left out, since they decide only whether a fetch succeeds.
func recipeOf(c config.Sandbox) string {
	n := c.Network
	_, roots := rootMounts(c)
	var secrets []any // what one has fetched is not for a project that lacks it
	for _, s := range secretsOf(c) {
		secrets = append(secrets, []any{s.Env, s.Hosts, s.File, s.Command})
	}
	encoded, _ := json.Marshal([]any{ // it holds only strings and addresses
		c.Setup, environmentOf(c), secrets, roots, n.Uplink, n.ProxyImage, orNil(n.DNSServers), n.UpstreamProxy, orNil(n.UpstreamProxyExcept), n.UpstreamCA,
	})
	return string(encoded)
}

func orNil[T any](list []T) []T { return append([]T(nil), list...) }

// environmentOf leaves out HOME, where root's files would get in the way of the sandbox's user.
func environmentOf(c config.Sandbox) map[string]string {
	env := map[string]string{"DEBIAN_FRONTEND": "noninteractive"}
	maps.Copy(env, c.Environment)
	delete(env, "HOME")
	return env
}

// secretsOf returns those that a command names. An install script is not to use a key that is
// there for something else.
func secretsOf(c config.Sandbox) []secret.Secret {
	return slices.DeleteFunc(slices.Clone(c.Secrets), func(s secret.Secret) bool {
		return !slices.ContainsFunc(c.Setup, regexp.MustCompile(`\b`+regexp.QuoteMeta(s.Env)+`\b`).MatchString)
	})
}

// specFor names what the setup's sandbox takes from wanted, so that it gets nothing else. It
// has the grants of wanted's config file and project, and an answer of "always" adds to those.
func specFor(wanted spec.Spec, base string) spec.Spec {
	c, from := config.Default().Sandbox, wanted.Config
	c.Runtime, c.Isolation, c.Image, c.Profile = from.Runtime, from.Isolation, base, config.ProfilePlain
	c.ContainerPrefix, c.Resources, c.Seccomp, c.Sudo = from.ContainerPrefix, from.Resources, from.Seccomp, from.Sudo
	c.Network, c.Environment = from.Network, environmentOf(from)
	c.Mounts, _ = rootMounts(from)
	c.Secrets = secretsOf(from)
	return spec.Spec{
		Config: c, ConfigPath: wanted.ConfigPath, ConfigDigest: wanted.ConfigDigest, Layers: wanted.Layers, Flags: wanted.Flags,
		Project: wanted.Project, Attended: wanted.SetupAttended,
	}
}

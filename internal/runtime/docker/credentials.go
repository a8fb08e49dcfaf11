package docker

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/docker/docker/api/types/registry"
)

const (
	// hubServer is the key under which `docker login` files Docker Hub's credentials.
	hubServer = "https://index.docker.io/v1/"
	// helperTimeout leaves time to unlock a keychain.
	helperTimeout = time.Minute
)

// registryAuth returns what `docker login` stored for a registry, encoded for
// the engine, or "" if there is nothing. Its errors hold no credentials.
func registryAuth(ctx context.Context, configDir, domain string) (string, error) {
	cli, err := readCLIConfig(configDir)
	if err != nil {
		return "", err
	}
	server := domain
	if domain == "docker.io" {
		server = hubServer
	}
	helper, ok := cli.CredHelpers[server]
	if !ok {
		helper = cli.CredsStore
	}
	var auth registry.AuthConfig
	if helper != "" {
		auth, err = askHelper(ctx, helper, server)
	} else {
		auth, err = cli.storedAuth(server)
	}
	if err != nil || auth == (registry.AuthConfig{}) {
		return "", err
	}
	auth.ServerAddress = server
	return registry.EncodeAuthConfig(auth)
}

func (c cliConfig) storedAuth(server string) (registry.AuthConfig, error) {
	// After the exact key come those that old clients wrote as URLs.
	for _, key := range append([]string{server}, slices.Sorted(maps.Keys(c.Auths))...) {
		stored, ok := c.Auths[key]
		if !ok || registryHost(key) != registryHost(server) {
			continue
		}
		pair, err := base64.StdEncoding.DecodeString(stored.Auth)
		if err != nil {
			return registry.AuthConfig{}, fmt.Errorf("the stored login for %s is damaged", server)
		}
		user, password, _ := strings.Cut(string(pair), ":")
		return registry.AuthConfig{Username: user, Password: password, IdentityToken: stored.IdentityToken, RegistryToken: stored.RegistryToken}, nil
	}
	return registry.AuthConfig{}, nil
}

func registryHost(server string) string {
	host, _, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(server, "https://"), "http://"), "/")
	return host
}

// askHelper speaks the protocol of Docker's credential helpers.
func askHelper(ctx context.Context, helper, server string) (registry.AuthConfig, error) {
	ctx, cancel := context.WithTimeout(ctx, helperTimeout)
	defer cancel()
	name := "docker-credential-" + helper
	cmd := exec.CommandContext(ctx, name, "get")
	cmd.Stdin = strings.NewReader(server)
	cmd.WaitDelay = time.Second
	out, err := cmd.Output()
	if err != nil {
		if strings.Contains(string(out), "credentials not found") {
			return registry.AuthConfig{}, nil
		}
		return registry.AuthConfig{}, fmt.Errorf("%s failed: %w", name, err)
	}
	var reply struct{ Username, Secret string }
	if json.Unmarshal(out, &reply) != nil {
		return registry.AuthConfig{}, fmt.Errorf("%s gave an unreadable reply", name)
	}
	if reply.Username == "<token>" {
		return registry.AuthConfig{IdentityToken: reply.Secret}, nil
	}
	return registry.AuthConfig{Username: reply.Username, Password: reply.Secret}, nil
}

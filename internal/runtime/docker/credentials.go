package docker

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"time"

	cliconfig "github.com/docker/cli/cli/config"
	"github.com/docker/cli/cli/config/configfile"
	clicredentials "github.com/docker/cli/cli/config/credentials"
	helperclient "github.com/docker/docker-credential-helpers/client"
	"github.com/docker/docker-credential-helpers/credentials"
	"github.com/docker/docker/api/types/registry"
)

const (
	// hubServer is the key under which `docker login` files Docker Hub's credentials.
	hubServer = "https://index.docker.io/v1/"
	// helperTimeout leaves time to unlock a keychain.
	helperTimeout = time.Minute
)

// readCLIConfig reads the Docker CLI's config.json. A damaged login is no error here:
// the library stops decoding at it, and leaves Auth set in the logins that remain.
func readCLIConfig(dir string) (*configfile.ConfigFile, error) {
	if dir == "" {
		return configfile.New(""), nil
	}
	cli, err := cliconfig.Load(dir)
	if err != nil && (len(cli.AuthConfigs) == 0 || errors.As(err, new(*json.UnmarshalTypeError))) {
		return nil, fmt.Errorf("cannot read Docker's configuration: %w; repair it or set DOCKER_CONFIG", err)
	}
	return cli, nil
}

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
	helper, ok := cli.CredentialHelpers[server]
	if !ok {
		helper = cli.CredentialsStore
	}
	var auth registry.AuthConfig
	if helper != "" {
		auth, err = askHelper(ctx, "docker-credential-"+helper, server)
	} else {
		auth, err = storedAuth(cli, server)
	}
	if err != nil || auth == (registry.AuthConfig{}) {
		return "", err
	}
	auth.ServerAddress = server
	return registry.EncodeAuthConfig(auth)
}

func storedAuth(cli *configfile.ConfigFile, server string) (registry.AuthConfig, error) {
	stored, err := clicredentials.NewFileStore(cli).Get(server)
	if err == nil && stored.Auth != "" { // see readCLIConfig
		var pair []byte
		pair, err = base64.StdEncoding.DecodeString(stored.Auth)
		stored.Username, stored.Password, _ = strings.Cut(string(pair), ":")
	}
	if err != nil {
		return registry.AuthConfig{}, fmt.Errorf("the stored login for %s is damaged", server)
	}
	return registry.AuthConfig{Username: stored.Username, Password: stored.Password, IdentityToken: stored.IdentityToken, RegistryToken: stored.RegistryToken}, nil
}

// helperCommand runs a credential helper. The Docker CLI's own way to run one has no
// timeout, and puts the helper's output, which may be a password, in its errors.
type helperCommand struct{ *exec.Cmd }

func (c helperCommand) Input(in io.Reader) { c.Stdin = in }

func askHelper(ctx context.Context, program, server string) (registry.AuthConfig, error) {
	ctx, cancel := context.WithTimeout(ctx, helperTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, credentials.ActionGet)
	cmd.WaitDelay = time.Second
	reply, err := helperclient.Get(func(...string) helperclient.Program { return helperCommand{cmd} }, server)
	switch {
	case err == nil && reply.Username == "<token>":
		return registry.AuthConfig{IdentityToken: reply.Secret}, nil
	case err == nil:
		return registry.AuthConfig{Username: reply.Username, Password: reply.Secret}, nil
	case credentials.IsErrCredentialsNotFound(err):
		return registry.AuthConfig{}, nil
	case cmd.ProcessState == nil: // it never ran, so err holds no output
		return registry.AuthConfig{}, fmt.Errorf("%s failed: %w", program, cmp.Or(cmd.Err, err))
	case !cmd.ProcessState.Success():
		return registry.AuthConfig{}, fmt.Errorf("%s failed: %s", program, cmd.ProcessState)
	}
	return registry.AuthConfig{}, fmt.Errorf("%s gave an unreadable reply", program)
}

//go:build linux

package cluster

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"errors"
	"net"
	"net/http"
	"os"
	"time"
)

// admins is the group that RBAC does not bind.
const admins = "system:masters"

// authority signs the certificates of the cluster's servers and users.
type authority struct {
	cert *x509.Certificate
	key  *ecdsa.PrivateKey
	pem  []byte
}

// identity is a certificate and its key, in PEM.
type identity struct{ cert, key []byte }

func newAuthority() (*authority, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := certificate("the lab's cluster")
	template.IsCA, template.BasicConstraintsValid, template.KeyUsage = true, true, x509.KeyUsageCertSign
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	cert, err := x509.ParseCertificate(der)
	return &authority{cert, key, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})}, err
}

func certificate(name string, groups ...string) *x509.Certificate {
	return &x509.Certificate{
		Subject:   pkix.Name{CommonName: name, Organization: groups},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(0, 1, 0),
		KeyUsage: x509.KeyUsageDigitalSignature,
	}
}

func (a *authority) issue(template *x509.Certificate) (identity, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return identity{}, err
	}
	der, errCert := x509.CreateCertificate(rand.Reader, template, a.cert, key.Public(), a.key)
	private, err := x509.MarshalECPrivateKey(key)
	return identity{
		cert: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}),
		key:  pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: private}),
	}, errors.Join(errCert, err)
}

// writeCredentials makes the authority, and one identity that is both every server's and the admin's.
func (c *cluster) writeCredentials() (err error) {
	if c.ca, err = newAuthority(); err != nil {
		return err
	}
	template := certificate("admin", admins)
	template.DNSNames = []string{"kubernetes.default.svc", "kubernetes.default.svc.cluster.local"}
	template.IPAddresses = []net.IP{APIServer.Addr().AsSlice(), APIService.Addr().AsSlice()}
	for _, n := range Nodes {
		template.IPAddresses = append(template.IPAddresses, n.Addr.AsSlice())
	}
	admin, err := c.ca.issue(template)
	if err != nil {
		return err
	}
	pair, err := tls.X509KeyPair(admin.cert, admin.key)
	roots := x509.NewCertPool()
	roots.AddCert(c.ca.cert)
	c.api = apiClient{&http.Client{Transport: &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{pair}}, ForceAttemptHTTP2: true,
	}}}
	return errors.Join(err,
		os.WriteFile(c.path("ca.crt"), c.ca.pem, 0o644),
		os.WriteFile(c.path("admin.crt"), admin.cert, 0o644), os.WriteFile(c.path("admin.key"), admin.key, 0o600),
		c.writeKubeconfig(c.adminConfig(), "default", admin),
	)
}

func (c *cluster) adminConfig() string { return c.path("admin.kubeconfig") }

func (c *cluster) writeKubeconfig(path, namespace string, user identity) error {
	const name = "lab"
	return writeJSON(path, object{
		"apiVersion": "v1", "kind": "Config", "current-context": name,
		"contexts": []object{{"name": name, "context": object{"cluster": name, "user": name, "namespace": namespace}}},
		"clusters": []object{{"name": name, "cluster": object{"server": "https://" + APIServer.String(), "certificate-authority-data": c.ca.pem}}},
		"users":    []object{{"name": name, "user": object{"client-certificate-data": user.cert, "client-key-data": user.key}}},
	})
}

func writeJSON(path string, value any) error {
	text, err := json.MarshalIndent(value, "", "  ")
	return errors.Join(err, os.WriteFile(path, text, 0o600))
}

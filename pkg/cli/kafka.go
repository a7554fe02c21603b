package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"

	"github.com/twmb/franz-go/pkg/kgo"
)

// kafkaSettings say how to connect to the brokers.
type kafkaSettings struct {
	TLS     *bool  `name:"tls" negatable:"" help:"Connect with TLS. Any other flag of this group turns it on, unless --no-tls is given."`
	TLSCA   string `name:"tls-ca" placeholder:"FILE" help:"PEM certificates to trust in place of the system's."`
	TLSCert string `name:"tls-cert" placeholder:"FILE" help:"A PEM client certificate, for mutual TLS."`
	TLSKey  string `name:"tls-key" placeholder:"FILE" help:"Its PEM key, unless that is in the same file."`

	SASL             string `name:"sasl" placeholder:"MECHANISM" help:"plain, scram-sha-256, scram-sha-512, oauthbearer or aws-msk-iam."`
	SASLUser         string `name:"sasl-user" placeholder:"USER" help:"The user, or OAuth's client id."`
	SASLPassword     string `name:"sasl-password" placeholder:"SECRET" help:"The password, OAuth's client secret, or a token. Others can see a flag, so prefer the variable."`
	SASLPasswordFile string `name:"sasl-password-file" placeholder:"FILE" help:"A file with the same, read at each login."`

	OAuthTokenURL   string            `name:"oauth-token-url" placeholder:"URL" help:"Where oauthbearer gets tokens, by the client credentials grant."`
	OAuthScopes     []string          `name:"oauth-scopes" placeholder:"SCOPE" help:"Comma-separated."`
	OAuthExtensions map[string]string `name:"oauth-extensions" placeholder:"KEY=VALUE" mapsep:"," help:"SASL extensions, comma-separated."`
}

func (k kafkaSettings) options(ctx context.Context) (options []kgo.Opt, err error) {
	hasFiles := k.TLSCA+k.TLSCert+k.TLSKey != ""
	if k.TLS != nil && !*k.TLS && hasFiles {
		return nil, errors.New("tls is off, but tls-ca, tls-cert or tls-key is set")
	}
	// A password must not cross the network in the clear because a flag was forgotten.
	if *cmp.Or(k.TLS, new(hasFiles || k.SASL != "")) {
		config, err := k.tlsConfig()
		if err != nil {
			return nil, err
		}
		options = append(options, kgo.DialTLSConfig(config))
	}
	mechanism, err := k.mechanism(ctx)
	if mechanism != nil {
		options = append(options, kgo.SASL(mechanism))
	}
	return options, err
}

func (k kafkaSettings) tlsConfig() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if k.TLSCA != "" {
		pem, err := os.ReadFile(k.TLSCA)
		if err != nil {
			return nil, fmt.Errorf("tls-ca: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("tls-ca: %s holds no PEM certificate", k.TLSCA)
		}
	}
	if k.TLSCert == "" {
		if k.TLSKey != "" {
			return nil, errors.New("tls-key needs tls-cert")
		}
		return config, nil
	}
	// Each connection reads the files, so a renewed certificate needs no restart.
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		certificate, err := tls.LoadX509KeyPair(k.TLSCert, cmp.Or(k.TLSKey, k.TLSCert))
		if err != nil {
			return nil, fmt.Errorf("tls-cert and tls-key: %w", err)
		}
		return &certificate, nil
	}
	_, err := config.GetClientCertificate(nil)
	return config, err
}

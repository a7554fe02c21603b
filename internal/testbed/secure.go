package testbed

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/onceward/onceward/internal/devstack/host"
)

// The one user of PLAIN. SCRAM's are made through the broker, and OAUTHBEARER takes any unsigned token.
const PlainUser, PlainPassword = "plain", "plain-hush-0123"

// A SecureKafka is Apache Kafka with an authorizer that denies what no ACL allows. Whoever comes in through
// Brokers or TLS has no name, and may do anything.
type SecureKafka struct {
	*Servers
	TLS, MutualTLS, SASL string // addresses; the last has TLS too

	CA, ClientCert, ClientKey string // PEM files; the client is CN=client
}

// StartSecureKafka starts the broker as a child process. It needs Java.
func StartSecureKafka(ctx context.Context) (*SecureKafka, error) {
	k := new(SecureKafka)
	var err error
	k.Servers, err = start(ctx, Local, func(s *Servers, ctx context.Context) error {
		dir, dirErr := s.tempDir("certificates")
		ports, portsErr := host.FreePorts(3)
		if err := errors.Join(dirErr, portsErr); err != nil {
			return err
		}
		k.TLS, k.MutualTLS, k.SASL = fmt.Sprint("127.0.0.1:", ports[0]), fmt.Sprint("127.0.0.1:", ports[1]), fmt.Sprint("127.0.0.1:", ports[2])
		k.CA, k.ClientCert, k.ClientKey = filepath.Join(dir, "ca.pem"), filepath.Join(dir, "client.pem"), filepath.Join(dir, "client.key")
		keyStore := filepath.Join(dir, "broker.pem")
		if err := k.issueCertificates(keyStore); err != nil {
			return err
		}
		return s.localKafkaWith(ctx, func(c kafkaConfig) []byte { return k.properties(c, keyStore) })
	})
	return k, err
}

// properties adds to the usual ones. Of two with one name, the later counts.
func (k *SecureKafka) properties(c kafkaConfig, keyStore string) []byte {
	listeners := fmt.Sprintf("CLIENT://%s,INTERNAL://%s,TLS://%s,MUTUAL://%s,SASL://%s", c.client, c.internal, k.TLS, k.MutualTLS, k.SASL)
	return fmt.Appendf(c.properties(), `
listeners=%[1]s,CONTROLLER://%[2]s
advertised.listeners=%[1]s
listener.security.protocol.map=CLIENT:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT,TLS:SSL,MUTUAL:SSL,SASL:SASL_SSL
ssl.keystore.type=PEM
ssl.keystore.location=%[3]s
ssl.truststore.type=PEM
ssl.truststore.location=%[4]s
listener.name.mutual.ssl.client.auth=required
listener.name.sasl.sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER
listener.name.sasl.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_%[5]s="%[6]s";
listener.name.sasl.scram-sha-256.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
listener.name.sasl.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
listener.name.sasl.oauthbearer.sasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS
auto.create.topics.enable=false
`, listeners, c.controller, keyStore, k.CA, PlainUser, PlainPassword)
}

func (k *SecureKafka) issueCertificates(keyStore string) error {
	authority, err := issue(&x509.Certificate{Subject: pkix.Name{CommonName: "authority"}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}, nil)
	if err != nil {
		return err
	}
	broker, brokerErr := issue(&x509.Certificate{Subject: pkix.Name{CommonName: "broker"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}, &authority)
	client, clientErr := issue(&x509.Certificate{Subject: pkix.Name{CommonName: "client"}}, &authority)
	return errors.Join(brokerErr, clientErr,
		os.WriteFile(k.CA, authority.certificatePEM, 0o600), os.WriteFile(keyStore, append(broker.keyPEM, broker.certificatePEM...), 0o600),
		os.WriteFile(k.ClientCert, client.certificatePEM, 0o600), os.WriteFile(k.ClientKey, client.keyPEM, 0o600))
}

type identity struct {
	template               *x509.Certificate
	key                    *ecdsa.PrivateKey
	certificatePEM, keyPEM []byte
}

// issue signs a certificate with the issuer's key or, if there is none, with its own.
func issue(template *x509.Certificate, issuer *identity) (id identity, err error) {
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	if id.key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader); err != nil {
		return id, err
	}
	if id.template = template; issuer == nil {
		issuer = &id
	}
	certificate, certificateErr := x509.CreateCertificate(rand.Reader, template, issuer.template, id.key.Public(), issuer.key)
	key, keyErr := x509.MarshalPKCS8PrivateKey(id.key)
	id.certificatePEM = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})
	id.keyPEM = pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})
	return id, errors.Join(certificateErr, keyErr)
}

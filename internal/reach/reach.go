// Package reach tries a first connection to Kafka, and says in one line what is wrong with it.
package reach

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

const timeout = 10 * time.Second

// Kafka returns nil if a broker answers the client.
func Kafka(ctx context.Context, client *kgo.Client, brokers []string) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := client.Ping(ctx)
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot use Kafka at %s: %w%s", strings.Join(brokers, ","), err, advice(err))
}

// IsRefused reports whether the error is a login or a certificate that was not accepted.
func IsRefused(err error) bool {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return untrusted || isAlert(err) || errors.Is(err, kerr.SaslAuthenticationFailed) || errors.Is(err, kerr.UnsupportedSaslMechanism) ||
		errors.Is(err, kerr.IllegalSaslState)
}

// isAlert reports whether the broker ended the TLS handshake.
func isAlert(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "remote error"
}

func advice(err error) string {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, cutOff := errors.AsType[*kgo.ErrFirstReadEOF](err)
	switch {
	case untrusted:
		return "; check tls-ca and the broker's name"
	case isAlert(err):
		return "; check tls-cert and tls-key"
	case errors.Is(err, kerr.SaslAuthenticationFailed):
		return "; check sasl-user and its password"
	case errors.Is(err, kerr.UnsupportedSaslMechanism), errors.Is(err, kerr.IllegalSaslState):
		return "; check which sasl this port takes, if any"
	case cutOff, errors.Is(err, io.EOF), errors.Is(err, syscall.ECONNRESET):
		return "; check whether this port takes tls and sasl"
	case strings.Contains(err.Error(), "response size"): // franz-go has no type for it
		return "; check that this is a Kafka port, and whether it takes tls"
	}
	return ""
}

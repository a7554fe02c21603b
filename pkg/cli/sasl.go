package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"

	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/aws"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
)

// mechanism returns nil if there is to be no login.
func (k kafkaSettings) mechanism(ctx context.Context) (sasl.Mechanism, error) {
	name := strings.ReplaceAll(strings.ToLower(k.SASL), "_", "-")
	if err := k.checkLogin(name); err != nil {
		return nil, err
	}
	scramLogin := func(context.Context) (scram.Auth, error) {
		password, err := k.password()
		return scram.Auth{User: k.SASLUser, Pass: password}, err
	}
	switch name {
	case "plain":
		return plain.Plain(func(context.Context) (plain.Auth, error) {
			password, err := k.password()
			return plain.Auth{User: k.SASLUser, Pass: password}, err
		}), nil
	case "scram-sha-256":
		return scram.Sha256(scramLogin), nil
	case "scram-sha-512":
		return scram.Sha512(scramLogin), nil
	case "oauthbearer":
		tokens := &tokenSource{kafkaSettings: k}
		return oauth.Oauth(func(ctx context.Context) (oauth.Auth, error) {
			token, err := tokens.token(ctx)
			return oauth.Auth{Token: token, Extensions: k.OAuthExtensions}, err
		}), nil
	case "aws-msk-iam":
		return awsMechanism(ctx)
	}
	return nil, nil
}

func (k kafkaSettings) checkLogin(mechanism string) error {
	hasLogin := k.SASLUser+k.SASLPassword+k.SASLPasswordFile != ""
	if mechanism != "oauthbearer" && (k.OAuthTokenURL != "" || len(k.OAuthScopes)+len(k.OAuthExtensions) > 0) {
		return errors.New("the oauth settings need sasl=oauthbearer")
	}
	switch mechanism {
	case "", "aws-msk-iam":
		if hasLogin {
			return errors.New("sasl-user and sasl-password need sasl to be plain, scram-sha-256, scram-sha-512 or oauthbearer")
		}
		return nil
	case "plain", "scram-sha-256", "scram-sha-512", "oauthbearer":
	default:
		return errors.New("sasl must be plain, scram-sha-256, scram-sha-512, oauthbearer or aws-msk-iam")
	}
	if address, err := url.Parse(k.OAuthTokenURL); k.OAuthTokenURL != "" && (err != nil || address.Scheme != "https" && !isLocal(address)) {
		return errors.New("oauth-token-url must start with https://")
	}
	switch {
	case k.SASLUser == "" && (mechanism != "oauthbearer" || k.OAuthTokenURL != ""):
		return fmt.Errorf("sasl %s needs sasl-user", mechanism)
	case (k.SASLPassword == "") == (k.SASLPasswordFile == ""):
		return fmt.Errorf("sasl %s needs either sasl-password or sasl-password-file", mechanism)
	}
	_, err := k.password()
	return err
}

func isLocal(address *url.URL) bool {
	host := address.Hostname()
	return address.Scheme == "http" && (host == "localhost" || host == "127.0.0.1" || host == "::1")
}

func (k kafkaSettings) password() (string, error) {
	if k.SASLPasswordFile == "" {
		return k.SASLPassword, nil
	}
	content, err := os.ReadFile(k.SASLPasswordFile)
	if err != nil {
		return "", fmt.Errorf("sasl-password-file: %w", err)
	}
	return strings.TrimRight(strings.TrimPrefix(string(content), "\uFEFF"), "\r\n"), nil
}

// A tokenSource keeps an OAuth token until it is about to expire.
type tokenSource struct {
	kafkaSettings
	mu   sync.Mutex
	last *oauth2.Token
}

func (s *tokenSource) token(ctx context.Context) (string, error) {
	secret, err := s.password()
	if err != nil || s.OAuthTokenURL == "" {
		return secret, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.last != nil && time.Until(s.last.Expiry) > time.Minute {
		return s.last.AccessToken, nil
	}
	config := clientcredentials.Config{ClientID: s.SASLUser, ClientSecret: secret, TokenURL: s.OAuthTokenURL, Scopes: s.OAuthScopes}
	s.last, err = config.Token(context.WithValue(ctx, oauth2.HTTPClient, &http.Client{Timeout: 10 * time.Second}))
	// The library's own errors repeat the address and the whole reply, and either may hold a secret.
	if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		return "", fmt.Errorf("oauth-token-url answered %d %.64s; check sasl-user and its password", refused.Response.StatusCode, refused.ErrorCode)
	} else if failed, ok := errors.AsType[*url.Error](err); ok {
		return "", fmt.Errorf("oauth-token-url: %w", failed.Err)
	} else if err != nil {
		return "", fmt.Errorf("oauth-token-url: %w", err)
	}
	return s.last.AccessToken, nil
}

// awsMechanism finds credentials as the AWS tools do, and renews them.
func awsMechanism(ctx context.Context) (sasl.Mechanism, error) {
	config, err := awsconfig.LoadDefaultConfig(ctx)
	if err != nil {
		return nil, fmt.Errorf("sasl aws-msk-iam: %w", err)
	}
	return aws.ManagedStreamingIAM(func(ctx context.Context) (aws.Auth, error) {
		credentials, err := config.Credentials.Retrieve(ctx)
		return aws.Auth{AccessKey: credentials.AccessKeyID, SecretKey: credentials.SecretAccessKey, SessionToken: credentials.SessionToken}, err
	}), nil
}

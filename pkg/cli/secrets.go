package cli

import (
	"slices"
	"strings"
)

var secretFlags = []string{"--sasl-password", "--http-token", "--database-url", "--oauth-token-url", "--external"}

// withoutSecrets hides the arguments that a parser's complaint may repeat, and that may be secrets: a URL's
// login whose flag was forgotten, or a password that lacks its quotes or starts with a dash.
func withoutSecrets(complaint string, args []string) string {
	afterSecretFlag := false
	for i, arg := range args {
		name, value, hasValue := strings.Cut(arg, "=")
		secret := arg
		if isFlag := strings.HasPrefix(arg, "--") && (i == 0 || !slices.Contains(secretFlags, args[i-1])); isFlag {
			if afterSecretFlag, secret = slices.Contains(secretFlags, name), value; !hasValue {
				continue
			}
		}
		if (afterSecretFlag || strings.Contains(secret, "@") || strings.Contains(arg, "password=")) && len(secret) > 2 {
			complaint = strings.ReplaceAll(complaint, secret, "***")
		}
	}
	return complaint
}

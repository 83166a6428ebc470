package clients

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"sync/atomic"
	"testing"
	"time"

	authentication "k8s.io/api/authentication/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

func TestOnlyASoundOIDCTokenAuthenticates(t *testing.T) {
	key, other, encode := must(rsa.GenerateKey(rand.Reader, 2048)), must(rsa.GenerateKey(rand.Reader, 2048)), base64.RawURLEncoding.EncodeToString
	var issuer string
	sign := func(signer *rsa.PrivateKey, changes object) string {
		claims := object{"iss": issuer, "sub": "ann", "groups": []string{"g"}, "aud": "us", "exp": time.Now().Unix() + 600}
		maps.Copy(claims, changes)
		signed := encode([]byte(`{"alg":"RS256","kid":"k"}`)) + "." + encode(must(json.Marshal(claims)))
		hash := sha256.Sum256([]byte(signed))
		return signed + "." + encode(must(rsa.SignPKCS1v15(nil, signer, crypto.SHA256, hash[:])))
	}
	var published atomic.Pointer[rsa.PrivateKey]
	published.Store(key)
	issuer, ca := serve(t, func(path string, _ object) any {
		if signer, found := map[string]*rsa.PrivateKey{"/groups": key, "/forged": other}[path]; found {
			return sign(signer, object{"groups": []string{"far"}})
		}
		return object{"issuer": issuer, "jwks_uri": issuer, "keys": []object{{"kty": "RSA", "kid": "k", "n": encode(published.Load().N.Bytes()), "e": "AQAB"}}}
	})
	caFile := t.TempDir() + "/ca"
	must(0, os.WriteFile(caFile, ca, 0o600))
	s := start(t, "--oidc-issuer-url", issuer, "--oidc-client-id", "us", "--oidc-ca-file", caFile, "--oidc-username-prefix", "oidc:", "--oidc-groups-claim", "groups")
	who := func(signer *rsa.PrivateKey, changes object) string {
		review := &authentication.TokenReview{Spec: authentication.TokenReviewSpec{Token: sign(signer, changes)}}
		user := must(kubernetes.NewForConfigOrDie(s.config).AuthenticationV1().TokenReviews().Create(t.Context(), review, meta.CreateOptions{})).Status.User
		return fmt.Sprint(user.Username, user.Groups)
	}
	distributed := func(path string) object {
		return object{"groups": nil, "_claim_names": object{"groups": "s"}, "_claim_sources": object{"s": object{"endpoint": issuer + path}}}
	}
	const ann, nobody = "oidc:ann[g system:authenticated]", "[]"
	now := time.Now().Unix()
	for _, row := range []struct {
		signer  *rsa.PrivateKey
		changes object
		want    string
	}{
		{key, nil, ann},
		{other, nil, nobody},
		{key, object{"aud": "them"}, nobody},
		{key, object{"exp": now - 600}, nobody},
		{key, object{"exp": now - 30}, nobody},
		{key, object{"exp": now + 50}, ann},
		{key, object{"nbf": now + 50}, ann},
		{key, object{"nbf": now + 500}, nobody},
		{key, distributed("/groups"), "oidc:ann[far system:authenticated]"},
		{key, distributed("/forged"), nobody},
	} {
		if got := who(row.signer, row.changes); got != row.want {
			t.Errorf("%v: got %s, want %s", row.changes, got, row.want)
		}
	}
	flags := []string{"--oidc-issuer-url", issuer, "--oidc-client-id", "us", "--oidc-ca-file", caFile, "--oidc-username-prefix", "-"}
	first := s
	s = start(t, append(flags, "--oidc-username-claim", "nick", "--oidc-groups-claim", "groups", "--oidc-groups-prefix", "oidc:", "--oidc-required-claim", "team=web")...)
	says(t, who(key, object{"nick": "a", "team": "web"}), "a[oidc:g system:authenticated]")
	says(t, who(key, object{"nick": "a", "team": "other"}), nobody)
	s = start(t, append(flags, "--oidc-signing-algs", "ES256,RS384")...)
	says(t, who(key, nil), nobody)
	s = first
	published.Store(other)
	eventually(t, "a new key under the same kid", func() bool { return who(other, nil) == ann })
}

package redact_test

import (
	"encoding/base64"
	"regexp"
	"strings"
	"testing"

	"github.com/webhook-conform/conform/internal/redact"
	"github.com/webhook-conform/conform/reference/signature"
)

func TestLeak(t *testing.T) {
	const secret = signature.Secret("whsec_AQIDBAUGBwgJCgsMDQ4PEBES/xQVFhcY")
	for _, c := range []struct {
		secret      signature.Secret
		text        string
		found, sure bool
	}{
		{secret, "key=" + string(secret), true, true},
		{secret, `{"key":"AQIDBAUGBwgJCgsMDQ4PEBES\/xQVFhcY"}`, true, true},
		{secret, "0102030405060708090A0B0C0D0E0F101112FF1415161718", true, true},
		{secret, `b'\x01\x02\x03\x04\x05\x06\x07\x08\t\n\x0b\x0c\r\x0e\x0f\x10\x11\x12\xff\x14\x15\x16\x17\x18'`, true, true},
		{secret, "<Buffer 01 02 03 04 05 06 07 08 09 0a 0b 0c 0d 0e 0f 10 11 12 ff 14 15 16 17 18>", true, true},
		{secret, `{"type":"Buffer","data":[1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,255,20,21,22,23,24]}`, true, true},
		{"\xff'a\"\\\t\x7f01234", `b'\xff\'a"\\\t\x7f01234'`, true, true},
		{"\xff'1234567", `b"\xff'1234567"`, true, true},
		{secret, "whsec_…", false, false},
		{"secret", "wrong secret", true, false},
	} {
		if found, sure := redact.Leak([]byte(c.text), c.secret); found != c.found || sure != c.sure {
			t.Errorf("%q: got %v, %v", c.text, found, sure)
		}
	}
}

func TestCredentialsInCommandsAreHidden(t *testing.T) {
	for _, command := range []string{
		`psql postgres://app:hunter22@db/shop`, `PGPASSWORD=hunter22 psql`, `curl -u me:hunter22 localhost`, `mysql -uroot -phunter22 shop`,
		`curl -H 'Authorization: Bearer hunter22' localhost`, `curl -H "X-Api-Key: hunter22"`, `http://localhost:3000/count?m={marker}&api_key=hunter22`,
	} {
		var secrets redact.Redactor
		secrets.Add(redact.InText(command)...)
		if got, want := secrets.Text(command), strings.Replace(command, "hunter22", redact.Mark, 1); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestCredentialsInATargetAreHidden(t *testing.T) {
	for target, shown := range map[string]string{
		"http://tok3nOf10ch@localhost/":           "tok3nOf10ch",
		"http://tok3nOf10c@localhost/":            base64.StdEncoding.EncodeToString([]byte("tok3nOf10c:")),
		"http://localhost/?code=ab+cd/efgh==":     "POST /?code=ab+cd/efgh==",
		"http://localhost/?code=ab%2bcd%2fefgh;x": "ab%2bcd%2fefgh;x",
	} {
		var secrets redact.Redactor
		if secrets.Add(redact.InURL(target)...); !strings.Contains(secrets.Text(shown), redact.Mark) {
			t.Errorf("of %s, %s is shown", target, shown)
		}
	}
}

func FuzzInText(f *testing.F) {
	f.Add("psql postgres://app:hunter22@db/shop", "HUNTER22")
	f.Fuzz(func(t *testing.T, command, password string) {
		if !regexp.MustCompile(`^[A-Z0-9]{8,64}$`).MatchString(password) {
			return
		}
		// Whatever follows it on the line, a password that is assigned is found.
		command = "PGPASSWORD=" + password + " " + command
		if shown := redact.Text(command, append(redact.InText(command), redact.InURL(command)...)); strings.HasPrefix(shown, "PGPASSWORD="+password) {
			t.Fatalf("%q is shown as %q", command, shown)
		}
	})
}

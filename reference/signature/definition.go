package signature

import (
	"cmp"
	"reflect"
	"slices"
	"time"
)

// Definition is a scheme as plain data. Only Name, Header and Signed are needed, or only Name and Base.
type Definition struct {
	Name string `yaml:"name"`
	// Base names a built-in scheme that supplies every field left out. The text "none" clears an inherited text.
	Base string `yaml:"base,omitempty"`

	// Signed is the text that is signed, with {id}, {timestamp}, {url}, and {body} or {params}. The last is Twilio's:
	// a form's sorted names and values, or nothing when the URL carries the body's hash.
	Signed string `yaml:"signed,omitempty"`
	// Algorithm is hmac-sha256 (the default), hmac-sha1, hmac-sha512, ed25519 or ecdsa-p256.
	Algorithm string `yaml:"algorithm,omitempty"`
	// Encoding is the signature's: hex (the default), base64 or base64url.
	Encoding string `yaml:"encoding,omitempty"`
	// Key says how a secret becomes the key: text (the default) takes all of it; text-after-prefix, base64 and hex
	// first drop its prefix.
	Key string `yaml:"key,omitempty"`
	// SecretPrefix begins a secret or private key, and PublicPrefix a public key.
	SecretPrefix string `yaml:"secret_prefix,omitempty"`
	PublicPrefix string `yaml:"public_prefix,omitempty"`
	// TimeUnit is s (the default) or ms.
	TimeUnit string `yaml:"time_unit,omitempty"`

	// Header carries the signature, laid out by Format: fields divided by Separator, each of them fixed text or
	// ending in {timestamp}, {signature}, or {signatures} where that field may repeat.
	Header          string `yaml:"header,omitempty"`
	Format          string `yaml:"format,omitempty"`
	Separator       string `yaml:"separator,omitempty"`
	TimestampHeader string `yaml:"timestamp_header,omitempty"`
	IDHeader        string `yaml:"id_header,omitempty"`
	// SHA1Header carries a second, older signature as "sha1=…". It is sent, and never trusted.
	SHA1Header string `yaml:"sha1_header,omitempty"`

	// Tolerance is how far a signed timestamp may be from the clock, either way: 5 minutes by default.
	Tolerance time.Duration `yaml:"tolerance,omitempty"`
	// Deadline is how long the provider waits for an answer, and RetryHorizon how long it goes on retrying.
	Deadline     time.Duration `yaml:"deadline,omitempty"`
	RetryHorizon time.Duration `yaml:"retry_horizon,omitempty"`
	// SuccessStatus lists the statuses that count as delivered. Empty means any 2xx.
	SuccessStatus []int `yaml:"success_status,omitempty,flow"`
	// Handshake is token, challenge-header, slack, zoom, discord or ping.
	Handshake string `yaml:"handshake,omitempty"`
	// Lenient lists what some official SDK does not do, or what is not confirmed, so that no receiver fails on it:
	// past, future, window, number, several, raw-bytes, id, deadline, status, retry-horizon or handshake.
	Lenient []Leniency `yaml:"lenient,omitempty,flow"`

	Event Event `yaml:"event,omitempty"`
}

// Leniency names a rule on which no receiver may fail.
type Leniency string

// The values of [Definition.Lenient].
const (
	lenientPast         Leniency = "past"          // an old timestamp may be accepted
	lenientFuture       Leniency = "future"        // a future timestamp may be accepted
	lenientWindow       Leniency = "window"        // there is no window at all: verifiers here apply none by default
	lenientNumber       Leniency = "number"        // a signed timestamp that is no number may be accepted
	lenientSeveral      Leniency = "several"       // one good signature among several may be refused
	lenientRawBytes     Leniency = "raw-bytes"     // only compact, canonical JSON verifies
	lenientID           Leniency = "id"            // the provider promises no event id
	lenientDeadline     Leniency = "deadline"      // the figure is not confirmed
	lenientStatus       Leniency = "status"        // the success status is not confirmed
	lenientRetryHorizon Leniency = "retry-horizon" // the figure is not confirmed
	lenientHandshake    Leniency = "handshake"     // the handshake is optional
)

func leniencies() []Leniency {
	return []Leniency{lenientPast, lenientFuture, lenientWindow, lenientNumber, lenientSeveral, lenientRawBytes,
		lenientID, lenientDeadline, lenientStatus, lenientRetryHorizon, lenientHandshake}
}

// Event says where a provider's events keep their parts, and gives a default event.
//
// Templates take {marker}, {event_id}, {event_uuid}, {object_id}, {object_number}, {type}, {version}, {time},
// {unix}, {unix_ms} and {text}. Paths are gjson paths into the body or into one item of a batch, or a form's names.
type Event struct {
	// Body and Headers are templates. Headers leaves out Content-Type and all that a [Signer] writes.
	Body        string  `yaml:"body,omitempty"`
	Headers     Headers `yaml:"headers,omitempty"`
	ContentType string  `yaml:"content_type,omitempty"`
	// ID is a template for the default event's id: what to sign as [Message.ID], and what [Scheme.EventID] finds.
	// It is empty if the default event has no id.
	ID string `yaml:"id,omitempty"`
	// Type is the default {type}. IDPrefix begins an {event_id}, and ObjectPrefix an {object_id}.
	Type         string `yaml:"type,omitempty"`
	IDPrefix     string `yaml:"id_prefix,omitempty"`
	ObjectPrefix string `yaml:"object_prefix,omitempty"`

	// IDPath finds the id where there is no [Definition.IDHeader], or the body's copy of it where there is.
	// Several paths joined by "+" make a composite id, whose parts are joined by ":".
	IDPath       string `yaml:"id_path,omitempty"`
	TypeHeader   string `yaml:"type_header,omitempty"`
	TypePath     string `yaml:"type_path,omitempty"`
	ObjectIDPath string `yaml:"object_id_path,omitempty"`
	// VersionPath finds the object's version, and SchemaPath the version of the envelope's own format.
	VersionPath string `yaml:"version_path,omitempty"`
	SchemaPath  string `yaml:"schema_path,omitempty"`
	TimePath    string `yaml:"time_path,omitempty"`
	TextPath    string `yaml:"text_path,omitempty"`
	// Batch is set if a body is a JSON array of events.
	Batch bool `yaml:"batch,omitempty"`
}

const (
	jsonType = "application/json"
	formType = "application/x-www-form-urlencoded"
)

func (d Definition) clone() Definition {
	d.SuccessStatus = slices.Clone(d.SuccessStatus)
	d.Lenient = slices.Clone(d.Lenient)
	d.Event.Headers = slices.Clone(d.Event.Headers)
	return d
}

// resolved fills in what d leaves out, from its base or else from the defaults.
func (d Definition) resolved(base *Scheme) Definition {
	defaults := Definition{Algorithm: "hmac-sha256", Encoding: "hex", Key: "text", TimeUnit: "s", Format: "{signature}",
		Tolerance: 5 * time.Minute, Event: envelope(""), Deadline: 15 * time.Second, RetryHorizon: 72 * time.Hour}
	if d.Event.Body != "" {
		// The envelope's paths would point at nothing in another body.
		defaults.Event = Event{ContentType: jsonType, ID: "{event_id}", Type: defaults.Event.Type, IDPath: "id", TypePath: "type"}
	}
	if base != nil {
		defaults = base.def
	}
	unstated := map[Leniency]bool{lenientDeadline: d.Deadline == 0, lenientRetryHorizon: d.RetryHorizon == 0}
	if d.Lenient == nil && base != nil {
		// A figure that the user states is confirmed, whatever is known of the base's.
		stated := map[Leniency]bool{lenientDeadline: d.Deadline != 0, lenientRetryHorizon: d.RetryHorizon != 0,
			lenientStatus: d.SuccessStatus != nil, lenientWindow: d.Tolerance != 0, lenientPast: d.Tolerance != 0}
		d.Lenient = slices.DeleteFunc(append([]Leniency{}, base.def.Lenient...), func(l Leniency) bool { return stated[l] })
	}
	inherit(reflect.ValueOf(&d).Elem(), reflect.ValueOf(defaults))
	d = d.clone()
	for _, l := range leniencies() {
		if base == nil && unstated[l] && !slices.Contains(d.Lenient, l) {
			d.Lenient = append(d.Lenient, l)
		}
	}
	d.Separator = cmp.Or(d.Separator, defaultSeparator(d.Format))
	return d
}

func inherit(value, base reflect.Value) {
	for i := range value.NumField() {
		switch field := value.Field(i); {
		case field.Kind() == reflect.Struct:
			inherit(field, base.Field(i))
		case field.IsZero():
			field.Set(base.Field(i))
		case field.Kind() == reflect.String && field.String() == "none":
			field.SetZero()
		}
	}
}

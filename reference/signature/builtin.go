package signature

import (
	"fmt"
	"strings"
	"time"
)

const day = 24 * time.Hour

// The built-in schemes.
var (
	// Standard is Standard Webhooks v1, which GitLab's signing token also follows.
	Standard = builtin(nil, Definition{
		Name: "standard", Signed: "{id}.{timestamp}.{body}", Encoding: "base64", Key: "base64", SecretPrefix: "whsec_",
		Header: "webhook-signature", Format: "v1,{signatures}", Separator: " ",
		IDHeader: "webhook-id", TimestampHeader: "webhook-timestamp",
		Deadline: 30 * time.Second, RetryHorizon: 76 * time.Hour,
		Handshake: "challenge-header", Lenient: []Leniency{lenientHandshake},
		Event: envelope(`"timestamp":"{time}",`),
	})
	// StandardEd25519 is Standard Webhooks v1a.
	StandardEd25519 = builtin(Standard, Definition{
		Name: "standard-ed25519", Algorithm: "ed25519", SecretPrefix: "whsk_", PublicPrefix: "whpk_",
		Format: "v1a,{signatures}", Handshake: "none", Lenient: []Leniency{},
	})
	// Versioned is this project's own scheme, with its version inside the signed text.
	Versioned = builtin(nil, Definition{
		Name: "versioned", Signed: "v1.{timestamp}.{body}",
		Header: "X-Webhook-Signature", Format: "v=1,t={timestamp},s={signatures}",
		Deadline: 15 * time.Second, RetryHorizon: 3 * day, Handshake: "token",
	})
	// Timestamped is this project's own scheme, in the layout that Stripe made common.
	Timestamped = builtin(Versioned, Definition{
		Name: "timestamped", Signed: "{timestamp}.{body}", Format: "t={timestamp},v1={signatures}",
	})
	Svix = builtin(Standard, Definition{
		Name: "svix", Header: "svix-signature", IDHeader: "svix-id", TimestampHeader: "svix-timestamp",
		Deadline: 15 * time.Second, RetryHorizon: 28 * time.Hour, Handshake: "none", Lenient: []Leniency{},
		Event: Event{IDPrefix: "msg_"},
	})
	Stripe = builtin(nil, Definition{
		Name: "stripe", Signed: "{timestamp}.{body}", SecretPrefix: "whsec_",
		Header: "Stripe-Signature", Format: "t={timestamp},v1={signatures}",
		Lenient: []Leniency{lenientFuture, lenientNumber},
		Event: Event{
			Body: `{"id":"{event_id}","object":"event","api_version":"2026-12-16.endive","created":{unix},"livemode":false,` +
				`"pending_webhooks":1,"request":{"id":null,"idempotency_key":null},"type":"{type}","data":{"object":` +
				`{"id":"{object_id}","object":"customer","description":"{text}","metadata":{"marker":"{marker}","version":"{version}"}}}}`,
			Type: "customer.created", IDPrefix: "evt_", ObjectPrefix: "cus_",
			ObjectIDPath: "data.object.id", TimePath: "created", TextPath: "data.object.description",
		},
	})
	GitHub = builtin(nil, Definition{
		Name: "github", Signed: "{body}", Header: "X-Hub-Signature-256", Format: "sha256={signature}",
		SHA1Header: "X-Hub-Signature", IDHeader: "X-GitHub-Delivery", Deadline: 10 * time.Second, Handshake: "ping",
		Event: Event{
			Body: `{"action":"opened","issue":{"id":{object_number},"node_id":"{object_id}","number":{object_number},` +
				`"title":"{marker}","body":"{text}","state":"open","updated_at":"{time}","user":{"id":1,"login":"conform"}},` +
				`"repository":{"id":1,"name":"conform","full_name":"conform/conform"},"sender":{"id":1,"login":"conform"}}`,
			Headers: Headers{{"X-GitHub-Event", "{type}"}, {"User-Agent", "GitHub-Hookshot/conform"}},
			ID:      "{event_uuid}", Type: "issues", ObjectPrefix: "I_", IDPath: "none", TypeHeader: "X-GitHub-Event", TypePath: "none",
			ObjectIDPath: "issue.id", TimePath: "issue.updated_at", TextPath: "issue.body",
		},
	})
	Shopify = builtin(nil, Definition{
		Name: "shopify", Signed: "{body}", Encoding: "base64", Header: "X-Shopify-Hmac-Sha256", IDHeader: "X-Shopify-Webhook-Id",
		Deadline: 5 * time.Second, RetryHorizon: 4 * time.Hour, Lenient: []Leniency{lenientDeadline},
		Event: Event{
			Body: `{"id":{object_number},"admin_graphql_api_id":"gid://shopify/Order/{object_number}","name":"{object_id}",` +
				`"tags":"{marker}","note":"{text}","currency":"USD","total_price":"10.00","updated_at":"{time}","line_items":[]}`,
			Headers: Headers{{"X-Shopify-Topic", "{type}"}, {"X-Shopify-Shop-Domain", "conform.myshopify.com"},
				{"X-Shopify-API-Version", "2026-01"}, {"X-Shopify-Event-Id", "{event_uuid}"}, {"X-Shopify-Triggered-At", "{time}"}},
			ID: "{event_uuid}", Type: "orders/create", ObjectPrefix: "order_", IDPath: "none", TypeHeader: "X-Shopify-Topic", TypePath: "none",
			ObjectIDPath: "id", TimePath: "updated_at", TextPath: "note",
		},
	})
	Slack = builtin(nil, Definition{
		Name: "slack", Signed: "v0:{timestamp}:{body}", Header: "X-Slack-Signature", Format: "v0={signature}",
		TimestampHeader: "X-Slack-Request-Timestamp", Deadline: 3 * time.Second, RetryHorizon: 6 * time.Minute,
		Handshake: "slack", Lenient: []Leniency{lenientFuture, lenientRetryHorizon},
		Event: Event{
			Body: `{"type":"event_callback","token":"conform","team_id":"T1","api_app_id":"A1","event_id":"{event_id}",` +
				`"event_time":{unix},"event":{"type":"{type}","client_msg_id":"{object_id}","user":"U1","channel":"C{marker}",` +
				`"text":"{text}","ts":"{unix}.000100","event_ts":"{unix}.000100"}}`,
			Type: "app_mention", IDPrefix: "Ev", ObjectPrefix: "M", IDPath: "event_id", TypePath: "event.type",
			ObjectIDPath: "event.client_msg_id", TimePath: "event_time", TextPath: "event.text",
		},
	})
	Twilio = builtin(nil, Definition{
		Name: "twilio", Signed: "{url}{params}", Algorithm: "hmac-sha1", Encoding: "base64", Header: "X-Twilio-Signature",
		SuccessStatus: []int{200}, Lenient: []Leniency{lenientID, lenientStatus},
		Event: Event{
			Body: "AccountSid=AC{marker}&ApiVersion=2010-04-01&Body={text}&From=%2B15005550006&MessageSid={event_id}" +
				"&MessageStatus={type}&MessagingServiceSid={object_id}&To=%2B15005550001",
			ContentType: formType, ID: "{event_id}:{type}", Type: "delivered", IDPrefix: "SM", ObjectPrefix: "MG",
			IDPath: "MessageSid+MessageStatus", TypePath: "MessageStatus", ObjectIDPath: "MessagingServiceSid", TextPath: "Body",
		},
	})
	Paddle = builtin(nil, Definition{
		Name: "paddle", Signed: "{timestamp}:{body}", SecretPrefix: "pdl_ntfset_",
		Header: "Paddle-Signature", Format: "ts={timestamp};h1={signatures}",
		Tolerance: 5 * time.Second, Deadline: 5 * time.Second, SuccessStatus: []int{200},
		Lenient: []Leniency{lenientPast, lenientFuture, lenientNumber, lenientSeveral},
		Event: Event{
			Body: `{"event_id":"{event_id}","event_type":"{type}","occurred_at":"{time}","notification_id":"ntf_{event_uuid}",` +
				`"data":{"id":"{object_id}","name":"{text}","email":"{marker}@example.com","locale":"en","status":"active",` +
				`"marketing_consent":false,"custom_data":null,"import_meta":null,"created_at":"{time}","updated_at":"{time}"}}`,
			Type: "customer.created", IDPrefix: "evt_", ObjectPrefix: "ctm_", IDPath: "event_id", TypePath: "event_type",
			ObjectIDPath: "data.id", TimePath: "occurred_at", TextPath: "data.name",
		},
	})
	Square = builtin(nil, Definition{
		Name: "square", Signed: "{url}{body}", Encoding: "base64", Header: "x-square-hmacsha256-signature",
		Deadline: 10 * time.Second, RetryHorizon: day,
		Event: Event{
			Body: `{"merchant_id":"M1","type":"{type}","event_id":"{event_uuid}","created_at":"{time}","data":{"type":"customer",` +
				`"id":"{object_id}","object":{"customer":{"id":"{object_id}","version":{version},"reference_id":"{marker}","note":"{text}"}}}}`,
			ID: "{event_uuid}", Type: "customer.created", ObjectPrefix: "C", IDPath: "event_id", ObjectIDPath: "data.id",
			VersionPath: "data.object.customer.version", TimePath: "created_at", TextPath: "data.object.customer.note",
		},
	})
	SendGrid = builtin(nil, Definition{
		Name: "sendgrid", Signed: "{timestamp}{body}", Algorithm: "ecdsa-p256", Encoding: "base64", Key: "base64",
		Header: "X-Twilio-Email-Event-Webhook-Signature", TimestampHeader: "X-Twilio-Email-Event-Webhook-Timestamp",
		RetryHorizon: day, Lenient: []Leniency{lenientWindow},
		Event: Event{
			Body: `[{"email":"{marker}@example.com","event":"{type}","sg_event_id":"{event_id}","sg_message_id":"{object_id}",` +
				`"category":["{text}"],"timestamp":{unix}}]` + "\r\n",
			Batch: true, Type: "processed", IDPrefix: "sg_", ObjectPrefix: "msg_", IDPath: "sg_event_id", TypePath: "event",
			ObjectIDPath: "sg_message_id", TimePath: "timestamp", TextPath: "category.0",
		},
	})
	// Discord verifies interactions and webhook events alike. Its default event is a webhook event, which has no id.
	Discord = builtin(nil, Definition{
		Name: "discord", Signed: "{timestamp}{body}", Algorithm: "ed25519", Key: "hex",
		Header: "X-Signature-Ed25519", TimestampHeader: "X-Signature-Timestamp",
		Deadline: 3 * time.Second, RetryHorizon: 10 * time.Minute, SuccessStatus: []int{204},
		Handshake: "discord", Lenient: []Leniency{lenientWindow, lenientID},
		Event: Event{
			Body: `{"version":1,"application_id":"1","type":1,"event":{"type":"{type}","timestamp":"{time}",` +
				`"data":{"user":{"id":"{object_number}","username":"{object_id}","avatar":"{marker}","global_name":"{text}"}}}}`,
			ID: "none", Type: "APPLICATION_DEAUTHORIZED", ObjectPrefix: "user_", TypePath: "event.type",
			ObjectIDPath: "event.data.user.id", TimePath: "event.timestamp", TextPath: "event.data.user.global_name",
		},
	})
	Zoom = builtin(nil, Definition{
		Name: "zoom", Signed: "v0:{timestamp}:{body}", Header: "x-zm-signature", Format: "v0={signature}",
		TimestampHeader: "x-zm-request-timestamp", Deadline: 3 * time.Second, RetryHorizon: 85 * time.Minute,
		SuccessStatus: []int{200, 204}, Handshake: "zoom", Lenient: []Leniency{lenientWindow, lenientRawBytes, lenientID},
		Event: Event{
			Body: `{"event":"{type}","event_ts":{unix_ms},"payload":{"account_id":"A1",` +
				`"object":{"id":"{object_id}","host_id":"{marker}","topic":"{text}","start_time":"{time}"}}}`,
			ID: "{type}:{unix_ms}:{object_id}", Type: "meeting.started", ObjectPrefix: "m",
			IDPath: "event+event_ts+payload.object.id", TypePath: "event",
			ObjectIDPath: "payload.object.id", TimePath: "event_ts", TextPath: "payload.object.topic",
		},
	})
	// Spatie is the scheme of spatie/laravel-webhook-server, which leaves the body, and so the id, to the application.
	Spatie = builtin(nil, Definition{
		Name: "spatie", Signed: "{body}", Header: "Signature",
		Deadline: 3 * time.Second, RetryHorizon: 110 * time.Second, Lenient: []Leniency{lenientID},
	})
)

// envelope is the event of this project's own schemes, with any extra members before its data.
func envelope(extra string) Event {
	return Event{
		Body: `{"id":"{event_id}","type":"{type}","version":1,"created_at":"{time}",` + extra +
			`"data":{"id":"{object_id}","version":{version},"marker":"{marker}","text":"{text}"}}`,
		ContentType: jsonType, ID: "{event_id}", Type: "invoice.paid", IDPrefix: "evt_", ObjectPrefix: "inv_",
		IDPath: "id", TypePath: "type", ObjectIDPath: "data.id", VersionPath: "data.version", SchemaPath: "version",
		TimePath: "created_at", TextPath: "data.text",
	}
}

func builtin(base *Scheme, d Definition) *Scheme {
	d.Base = d.Name // so that New makes the same scheme from its Definition
	scheme, err := compile(d.resolved(base))
	if err != nil {
		panic(err)
	}
	return scheme
}

// Builtin returns the built-in schemes.
func Builtin() []*Scheme {
	return []*Scheme{Standard, StandardEd25519, Versioned, Timestamped, Svix, Stripe, GitHub, Shopify,
		Slack, Twilio, Paddle, Square, SendGrid, Discord, Zoom, Spatie}
}

// Lookup finds a built-in scheme by name, in any letter case.
func Lookup(name string) (*Scheme, error) {
	var names []string
	for _, scheme := range Builtin() {
		if strings.EqualFold(scheme.Name(), strings.TrimSpace(name)) {
			return scheme, nil
		}
		names = append(names, scheme.Name())
	}
	return nil, fmt.Errorf("unknown scheme %q; the built-in ones are %s", name, strings.Join(names, ", "))
}

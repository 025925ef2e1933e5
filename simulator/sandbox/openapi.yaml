openapi: 3.1.0
info:
  title: conform sim control API
  version: "1"
  description: >
    Scripts the sandbox's endpoints and DNS names, and reads what reached them.
    An unknown parameter or key is a 400. A foreign Host or Origin is a 403.
  license: {name: Apache-2.0, identifier: Apache-2.0}
servers: [{url: /}]
security: [{}, {token: []}]
paths:
  /healthz:
    get:
      summary: Answers once everything is listening. It needs no token.
      responses: {"200": {description: The text "ok"}}
  /api/sandbox:
    get:
      summary: How the sandbox was started
      responses: {"200": {$ref: "#/components/responses/Sandbox"}, default: {$ref: "#/components/responses/Error"}}
  /api/endpoints:
    get:
      summary: The endpoints, by name
      responses: {"200": {$ref: "#/components/responses/Endpoints"}, default: {$ref: "#/components/responses/Error"}}
  /api/endpoints/{name}:
    parameters: [{$ref: "#/components/parameters/name"}]
    get:
      summary: One endpoint
      responses: {"200": {$ref: "#/components/responses/Endpoint"}, default: {$ref: "#/components/responses/Error"}}
    put:
      summary: Makes or replaces an endpoint, served at /e/{name}. Every event starts from the first step.
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/NewEndpoint"}}}}
      responses: {"200": {$ref: "#/components/responses/Endpoint"}, default: {$ref: "#/components/responses/Error"}}
    patch:
      summary: Replaces the script, and keeps the other settings
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, additionalProperties: false, required: [script], properties: {script: {type: string}}}}}
      responses: {"200": {$ref: "#/components/responses/Endpoint"}, default: {$ref: "#/components/responses/Error"}}
    delete:
      summary: Removes an endpoint
      responses: {"204": {description: Done}, default: {$ref: "#/components/responses/Error"}}
  /api/requests:
    get:
      summary: The matching records, oldest first; of this run, unless restored is given. With wait, it answers as soon as there are count of them, or else with those there are.
      parameters:
        - $ref: "#/components/parameters/endpoint"
        - $ref: "#/components/parameters/event"
        - $ref: "#/components/parameters/path"
        - $ref: "#/components/parameters/status"
        - $ref: "#/components/parameters/signature"
        - $ref: "#/components/parameters/q"
        - $ref: "#/components/parameters/attempts"
        - $ref: "#/components/parameters/ended"
        - $ref: "#/components/parameters/restored"
        - $ref: "#/components/parameters/cursor"
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/wait"
        - $ref: "#/components/parameters/count"
      responses: {"200": {$ref: "#/components/responses/Requests"}, default: {$ref: "#/components/responses/Error"}}
    delete:
      summary: Empties the journal, and puts every event back at the first step. A journal file is left as it is.
      responses: {"204": {description: Done}, default: {$ref: "#/components/responses/Error"}}
  /api/requests/{seq}:
    parameters: [{$ref: "#/components/parameters/seq"}]
    get:
      summary: One record
      responses: {"200": {$ref: "#/components/responses/Request"}, default: {$ref: "#/components/responses/Error"}}
  /api/requests/{seq}/view:
    parameters: [{$ref: "#/components/parameters/seq"}]
    get:
      summary: One record made ready to show, with a curl command and its event's timeline
      responses: {"200": {$ref: "#/components/responses/View"}, default: {$ref: "#/components/responses/Error"}}
  /api/requests/{seq}/raw:
    parameters: [{$ref: "#/components/parameters/seq"}]
    get:
      summary: The raw HTTP request, for conform verify --request
      responses: {"200": {$ref: "#/components/responses/File"}, default: {$ref: "#/components/responses/Error"}}
  /api/requests/{seq}/body:
    parameters: [{$ref: "#/components/parameters/seq"}]
    get:
      summary: The body's exact bytes, for conform run --event
      responses: {"200": {$ref: "#/components/responses/File"}, default: {$ref: "#/components/responses/Error"}}
  /api/requests/{seq}/replay:
    parameters: [{$ref: "#/components/parameters/seq"}]
    post:
      summary: Sends a capture to a target that was named at the start
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                target: {$ref: "#/components/schemas/Target"}
                fresh: {type: boolean, description: Sign it again as of now}
      responses: {"200": {$ref: "#/components/responses/Delivery"}, default: {$ref: "#/components/responses/Error"}}
  /api/events:
    get:
      summary: The matching records grouped by event, latest first. With revision and wait, it answers once the journal has changed.
      parameters:
        - $ref: "#/components/parameters/endpoint"
        - $ref: "#/components/parameters/event"
        - $ref: "#/components/parameters/path"
        - $ref: "#/components/parameters/status"
        - $ref: "#/components/parameters/signature"
        - $ref: "#/components/parameters/q"
        - $ref: "#/components/parameters/attempts"
        - $ref: "#/components/parameters/ended"
        - $ref: "#/components/parameters/restored"
        - {name: revision, in: query, description: From an earlier answer, schema: {type: integer}}
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/wait"
      responses: {"200": {$ref: "#/components/responses/Events"}, default: {$ref: "#/components/responses/Error"}}
  /api/send:
    post:
      summary: Sends a signed test event to a target that was named at the start
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                target: {$ref: "#/components/schemas/Target"}
                type: {type: string, description: The event type}
                body: {type: string, description: A template or a captured payload in place of the scheme's default event}
      responses: {"200": {$ref: "#/components/responses/Delivery"}, default: {$ref: "#/components/responses/Error"}}
  /api/journal:
    get:
      summary: The matching records as JSON lines
      parameters:
        - $ref: "#/components/parameters/endpoint"
        - $ref: "#/components/parameters/event"
        - $ref: "#/components/parameters/path"
        - $ref: "#/components/parameters/status"
        - $ref: "#/components/parameters/signature"
        - $ref: "#/components/parameters/q"
        - $ref: "#/components/parameters/attempts"
        - $ref: "#/components/parameters/ended"
        - $ref: "#/components/parameters/restored"
      responses: {"200": {$ref: "#/components/responses/File"}, default: {$ref: "#/components/responses/Error"}}
    post:
      summary: Adds the records of a journal file, marked as restored
      requestBody: {required: true, content: {application/jsonl: {}}}
      responses: {"200": {$ref: "#/components/responses/Restored"}, default: {$ref: "#/components/responses/Error"}}
  /api/dns:
    get:
      summary: The DNS names
      responses: {"200": {$ref: "#/components/responses/Names"}, default: {$ref: "#/components/responses/Error"}}
  /api/dns/{name}:
    parameters: [{$ref: "#/components/parameters/name"}]
    put:
      summary: Gives a name in .test its answers, from the first
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Programme", unevaluatedProperties: false}}}
      responses: {"200": {$ref: "#/components/responses/Name"}, default: {$ref: "#/components/responses/Error"}}
    delete:
      summary: Removes a name
      responses: {"204": {description: Done}, default: {$ref: "#/components/responses/Error"}}
  /api/dns/{name}/flip:
    parameters: [{$ref: "#/components/parameters/name"}]
    post:
      summary: Moves a name on to its next answer
      responses: {"204": {description: Done}, default: {$ref: "#/components/responses/Error"}}
  /api/dns/queries:
    get:
      summary: The latest queries, oldest first
      parameters:
        - {name: name, in: query, schema: {type: string}}
        - $ref: "#/components/parameters/cursor"
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/wait"
        - $ref: "#/components/parameters/count"
      responses: {"200": {$ref: "#/components/responses/Queries"}, default: {$ref: "#/components/responses/Error"}}
    delete:
      summary: Forgets the queries and the trap's hits
      responses: {"204": {description: Done}, default: {$ref: "#/components/responses/Error"}}
  /api/trap:
    get:
      summary: The latest connections to the trap, oldest first. With no trap it is a 404.
      parameters:
        - $ref: "#/components/parameters/cursor"
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/wait"
        - $ref: "#/components/parameters/count"
      responses: {"200": {$ref: "#/components/responses/Hits"}, default: {$ref: "#/components/responses/Error"}}

components:
  securitySchemes:
    token: {type: http, scheme: bearer, description: Needed if the sandbox was started with one}
  parameters:
    name: {name: name, in: path, required: true, schema: {type: string}}
    seq: {name: seq, in: path, required: true, schema: {type: integer}}
    endpoint: {name: endpoint, in: query, description: An endpoint's name, schema: {type: string}}
    event: {name: event, in: query, description: An event's id, schema: {type: string}}
    path: {name: path, in: query, description: The whole decoded path, schema: {type: string}}
    status: {name: status, in: query, description: Such as 503 or 5xx, schema: {type: string}}
    signature: {name: signature, in: query, schema: {$ref: "#/components/schemas/Validity"}}
    q: {name: q, in: query, description: Text in the head or body in any letter case, schema: {type: string}}
    attempts: {name: attempts, in: query, description: True leaves out answered challenges and bare connections, schema: {type: boolean}}
    ended: {name: ended, in: query, description: Whether the exchange is over, schema: {type: boolean}}
    restored: {name: restored, in: query, description: Whether the record was read from a journal file, schema: {type: boolean}}
    cursor: {name: cursor, in: query, description: Only what has a higher seq, schema: {type: integer}}
    limit: {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 10000, default: 100}}
    wait: {name: wait, in: query, description: Such as 10s; up to 5m, schema: {type: string}}
    count: {name: count, in: query, description: How many to wait for, schema: {type: integer, minimum: 1, maximum: 10000, default: 1}}
  responses:
    File: {description: A download, content: {application/octet-stream: {}}}
    Error: {description: What was wrong, content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}}
    Sandbox: {description: The settings, content: {application/json: {schema: {$ref: "#/components/schemas/Sandbox"}}}}
    Endpoint: {description: The endpoint, content: {application/json: {schema: {$ref: "#/components/schemas/Endpoint"}}}}
    Endpoints: {description: The endpoints, content: {application/json: {schema: {$ref: "#/components/schemas/Endpoints"}}}}
    Request: {description: The record, content: {application/json: {schema: {$ref: "#/components/schemas/Request"}}}}
    Requests: {description: A page of records, content: {application/json: {schema: {$ref: "#/components/schemas/Requests"}}}}
    View: {description: The record and its timeline, content: {application/json: {schema: {$ref: "#/components/schemas/View"}}}}
    Events: {description: The latest events, content: {application/json: {schema: {$ref: "#/components/schemas/Events"}}}}
    Delivery: {description: The target's answer, content: {application/json: {schema: {$ref: "#/components/schemas/Delivery"}}}}
    Restored: {description: What was read, content: {application/json: {schema: {$ref: "#/components/schemas/Restored"}}}}
    Name: {description: The name, content: {application/json: {schema: {$ref: "#/components/schemas/Name"}}}}
    Names: {description: The names, content: {application/json: {schema: {$ref: "#/components/schemas/Names"}}}}
    Queries: {description: The queries, content: {application/json: {schema: {$ref: "#/components/schemas/Queries"}}}}
    Hits: {description: The hits, content: {application/json: {schema: {$ref: "#/components/schemas/Hits"}}}}
  schemas:
    Target: {type: integer, default: 0, description: An index into the sandbox's targets}
    Validity: {type: string, enum: [valid, invalid, unchecked]}
    Problem: {type: string, enum: [no-request, tls, malformed, cut-short, oversize, busy]}
    Headers: {type: object, additionalProperties: {type: array, items: {type: string}}}
    Name: {$ref: "#/components/schemas/Programme", required: [name], properties: {name: {type: string}}, unevaluatedProperties: false}
    Programme:
      type: object
      properties:
        answers: {type: string, description: "Such as 127.0.0.2 x2, 127.0.0.1"}
        a: {type: string, description: "In place of answers, for A queries"}
        aaaa: {type: string, description: "In place of answers, for AAAA queries"}
        cycle: {type: boolean}
    Error:
      type: object
      additionalProperties: false
      required: [error]
      properties:
        error: {type: string}
    Sandbox:
      type: object
      additionalProperties: false
      required: [url, dns, has_secret, schemes, targets, first_command]
      properties:
        url: {type: string, description: "Of the endpoints"}
        dns: {type: string}
        trap: {type: string}
        scheme: {type: string}
        has_secret: {type: boolean}
        schemes: {type: array, items: {type: string}}
        targets: {type: array, items: {type: string}}
        first_command: {type: string}
    NewEndpoint:
      type: object
      additionalProperties: false
      properties:
        script: {type: string, description: "Such as 503x2,200"}
        steps: {type: array, items: {$ref: "#/components/schemas/Step"}, description: "In place of script"}
        headers: {type: object, additionalProperties: {type: string}}
        body: {type: string}
        path: {type: string, description: "In place of /e/{name}"}
        scheme: {type: string}
        secret: {type: string, description: "Never given back"}
        ignore_challenges: {type: boolean}
        disconnect: {type: boolean}
    Step:
      type: object
      additionalProperties: false
      required: [step]
      properties:
        step: {type: string}
        headers: {type: object, additionalProperties: {type: string}}
        body: {type: string}
    Endpoint:
      type: object
      additionalProperties: false
      required: [name, url, script, verifies, ignore_challenges, disconnect]
      properties:
        name: {type: string}
        url: {type: string}
        script: {type: string}
        scheme: {type: string}
        verifies: {type: boolean}
        ignore_challenges: {type: boolean}
        disconnect: {type: boolean}
    Endpoints:
      type: object
      additionalProperties: false
      required: [endpoints]
      properties:
        endpoints: {type: array, items: {$ref: "#/components/schemas/Endpoint"}}
    Request:
      type: object
      additionalProperties: false
      required: [seq, declared_length, connection, sent, arrived]
      properties:
        seq: {type: integer}
        endpoint: {type: string}
        event: {type: string, description: "The key of the script's position"}
        event_id: {type: string}
        attempt: {type: integer}
        method: {type: string}
        host: {type: string}
        target: {type: string}
        path: {type: string}
        proto: {type: string}
        headers: {$ref: "#/components/schemas/Headers"}
        head_base64: {type: string, contentEncoding: base64, description: "As sent, for HTTP/1"}
        body: {type: string, description: "If it is UTF-8"}
        body_base64: {type: string, contentEncoding: base64}
        declared_length: {type: integer, description: "-1 if none was declared"}
        excess: {type: integer, description: "Bytes that came behind the body"}
        problem: {$ref: "#/components/schemas/Problem"}
        detail: {type: string}
        challenge: {type: boolean}
        signature: {$ref: "#/components/schemas/Verdict"}
        connection: {$ref: "#/components/schemas/Connection"}
        step: {type: string}
        status: {type: integer}
        answer_headers: {$ref: "#/components/schemas/Headers"}
        sent: {type: integer, description: "Bytes of the answer's body that the peer took"}
        capped: {type: boolean}
        arrived: {type: string, format: date-time}
        answered: {type: string, format: date-time}
        hung_up: {type: string, format: date-time}
        ended: {type: string, format: date-time}
        restored: {type: boolean}
    Verdict:
      type: object
      additionalProperties: false
      required: [scheme, valid]
      properties:
        scheme: {type: string}
        valid: {type: boolean}
        reason: {type: string}
        timestamp: {type: string, format: date-time}
        secret: {type: integer, description: "The index of the secret that matched"}
        explanation: {$ref: "#/components/schemas/Explanation"}
    Explanation:
      type: object
      additionalProperties: false
      required: [cause, text]
      properties:
        cause: {type: string}
        text: {type: string}
    Connection:
      type: object
      additionalProperties: false
      required: [id, remote, local, opened]
      properties:
        id: {type: integer}
        remote: {type: string}
        local: {type: string}
        opened: {type: string, format: date-time}
        closed: {type: string, format: date-time}
        closed_by_peer: {type: boolean}
        tls: {type: boolean}
        server_name: {type: string}
        certificate: {type: string}
    Journal:
      type: object
      additionalProperties: false
      required: [records, bytes, oldest, dropped, dropped_bytes]
      properties:
        records: {type: integer}
        bytes: {type: integer}
        oldest: {type: integer, description: "The lowest seq still held"}
        dropped: {type: integer}
        dropped_bytes: {type: integer}
    Requests:
      type: object
      additionalProperties: false
      required: [requests, total, cursor, more, journal]
      properties:
        requests: {type: array, items: {$ref: "#/components/schemas/Request"}}
        total: {type: integer, description: "How many match, on this page and after it"}
        cursor: {type: integer, description: "For the next call"}
        more: {type: boolean}
        journal: {$ref: "#/components/schemas/Journal"}
    Attempt:
      type: object
      additionalProperties: false
      required: [seq, attempt, arrived, step, status, signature, ended, hung_up, took_ms]
      properties:
        seq: {type: integer}
        attempt: {type: integer}
        arrived: {type: string, format: date-time}
        step: {type: string}
        status: {type: integer}
        problem: {$ref: "#/components/schemas/Problem"}
        signature: {$ref: "#/components/schemas/Validity"}
        ended: {type: boolean}
        hung_up: {type: boolean}
        took_ms: {type: number}
        gap_ms: {type: number, description: "Since the end of the attempt before"}
        early: {type: boolean, description: "It came before the time that the last Retry-After named"}
    View:
      type: object
      additionalProperties: false
      required: [request, body_bytes, clipped, head_text, body_text, curl, event_file, can_sign, count, timeline]
      properties:
        request: {$ref: "#/components/schemas/Request", description: "Without the base64 fields"}
        body_bytes: {type: integer}
        clipped: {type: boolean}
        head_text: {type: string, description: "With control characters spelt out"}
        body_text: {type: string, description: "The same, for the first 256 KiB"}
        curl: {type: string}
        event_file: {type: string}
        can_sign: {type: boolean}
        count: {type: integer}
        timeline: {type: array, items: {$ref: "#/components/schemas/Attempt"}, description: "Up to 50"}
    Event:
      type: object
      additionalProperties: false
      required: [event, method, path, challenge, restored, count, invalid, attempts]
      properties:
        event: {type: string}
        method: {type: string}
        path: {type: string}
        challenge: {type: boolean}
        restored: {type: boolean}
        count: {type: integer}
        invalid: {type: integer, description: "Attempts with a bad signature"}
        attempts: {type: array, items: {$ref: "#/components/schemas/Attempt"}, description: "The last 8"}
    Events:
      type: object
      additionalProperties: false
      required: [events, more, requests, revision, journal]
      properties:
        events: {type: array, items: {$ref: "#/components/schemas/Event"}}
        more: {type: boolean}
        requests: {type: integer}
        revision: {type: integer}
        journal: {$ref: "#/components/schemas/Journal"}
        file_error: {type: string, description: "Why the journal file could not be written"}
    Delivery:
      type: object
      additionalProperties: false
      required: [event_id, sent, status, took_ms, answer]
      properties:
        event_id: {type: string}
        sent: {type: string}
        status: {type: integer}
        took_ms: {type: number}
        answer: {type: string}
    Restored:
      type: object
      additionalProperties: false
      required: [records, torn]
      properties:
        records: {type: integer}
        torn: {type: integer, description: "Lines that were cut short"}
    Names:
      type: object
      additionalProperties: false
      required: [names]
      properties:
        names: {type: array, items: {$ref: "#/components/schemas/Name"}}
    Query:
      type: object
      additionalProperties: false
      required: [seq, time, name, type, network, remote, answer]
      properties:
        seq: {type: integer}
        time: {type: string, format: date-time}
        name: {type: string}
        type: {type: string}
        network: {type: string}
        remote: {type: string}
        answer: {type: string}
        aliases: {type: array, items: {type: string}}
        addresses: {type: array, items: {type: string}}
        failure: {type: string}
        overflow: {type: boolean}
    Queries:
      type: object
      additionalProperties: false
      required: [queries, total, cursor]
      properties:
        queries: {type: array, items: {$ref: "#/components/schemas/Query"}}
        total: {type: integer}
        cursor: {type: integer}
    Hit:
      type: object
      additionalProperties: false
      required: [seq, time, local, remote, done]
      properties:
        seq: {type: integer}
        time: {type: string, format: date-time}
        local: {type: string}
        remote: {type: string}
        host: {type: string}
        target: {type: string}
        done: {type: boolean}
    Hits:
      type: object
      additionalProperties: false
      required: [hits, total, cursor]
      properties:
        hits: {type: array, items: {$ref: "#/components/schemas/Hit"}}
        total: {type: integer}
        cursor: {type: integer}

# Settings for `conform run --config conform.yaml`. Each key is a flag's name with _ for -, and a flag beats this file.
# As it stands, it certifies `conform reference receiver --sandbox`. Change the values to fit your own receiver.
# ${NAME} in a value reads the environment.

target: http://127.0.0.1:8080/webhook
scheme: standard   # `conform list --schemes` shows the others; auto tries them all
secret: whsec_tMZdrTQYVETIJA3z8q9uZPivszKSvLa4   # for your own receiver, write ${WEBHOOK_SECRET}

# The effect probe, on which the verdict rests. It must count the effect itself, such as the mail or the credit. Inbox rows, or a
# row that is upserted, never show a duplicate. Each test event has a marker of its own, inside its event id and object id.
# Give one of these three, the fourth, or both:
effects_url: http://127.0.0.1:8080/sandbox/effects?marker={marker}
# effects_cmd: psql -Atc "select count(*) from credits where invoice like '%$CONFORM_MARKER%'"
# effects_file: mail.log          # lines that hold the marker
# effects_listen: 127.0.0.1:9090  # conform plays the mail or payment service, and can stall or fail it

# Your own event, if the handler ignores the default one: a real payload, or a template with {event_id} and {object_id}.
# event: event.json
# event_type: invoice.paid
# setup_cmd: ./seed-invoice "$CONFORM_OBJECT_ID"

# Each of these unlocks more scenarios. Delete those that you cannot give.
previous_secret: whsec_R1EfIqWxw2x9Ngh2hSHbFE0uOnUAhj4U   # must still work
retired_secret: whsec_D0Zwnl1X1GWE8gu1C1ByvhkMzKdEzJyA   # must not
state_url: http://127.0.0.1:8080/sandbox/state?object_id={object_id}
replica: http://127.0.0.1:8080/sandbox/replica
# restart_cmd: docker compose restart app
# logs: [app.log, worker.log]

# strict: true                        # fail on warnings too, and let nothing go unchecked
# known_failures: known-failures.txt  # scenario ids, one on each line

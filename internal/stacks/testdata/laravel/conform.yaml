target: http://127.0.0.1:${PORT}/webhook
scheme: spatie
secret: ${WEBHOOK_SECRET}
effects_listen: 127.0.0.1:${MAIL_PORT}
retry_within: 5s
# One worker takes jobs in order, so little is left to wait for once a later event has had its effect.
settle: 200ms
logs: storage/logs/laravel.log

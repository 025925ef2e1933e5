target: http://127.0.0.1:${PORT}/webhook
scheme: standard
secret: ${WEBHOOK_SECRET}
effects_listen: 127.0.0.1:${MAIL_PORT}
retry_within: 3s
restart_cmd: kill $(cat app.pid)

target: http://127.0.0.1:${PORT}/webhook
scheme: spatie
secret: ${WEBHOOK_SECRET}
effects_listen: 127.0.0.1:${MAIL_PORT}
# A job that was running at the restart waits for the queue's retry_after, which is 90 s.
retry_within: 2m
restart_cmd: pkill -KILL -P $(cat web.pid); kill -KILL $(cat web.pid worker.pid)
# One worker takes jobs in order, so little is left to wait for once a later event has had its effect.
settle: 200ms
logs: storage/logs/laravel.log

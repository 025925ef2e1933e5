#!/bin/sh -e
export MAIL_URL="http://127.0.0.1:$MAIL_PORT"
sqlite3 database/database.sqlite 'pragma journal_mode = wal'
php artisan migrate --force

# Starts a command again when it is killed, as a process manager would.
keep() { name=$1; shift; while "$@" & echo $! > "$name.pid"; wait $!; [ $? -eq 137 ]; do :; done; }
keep worker php artisan queue:work --sleep 0.1 &
PHP_CLI_SERVER_WORKERS=4 keep web php -d opcache.enable_cli=1 -S "127.0.0.1:$PORT" public/index.php

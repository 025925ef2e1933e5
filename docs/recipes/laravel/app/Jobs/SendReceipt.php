<?php

namespace App\Jobs;

use Illuminate\Contracts\Queue\ShouldQueue;
use Illuminate\Foundation\Bus\Dispatchable;
use Illuminate\Support\Facades\Http;

class SendReceipt implements ShouldQueue
{
    use Dispatchable;

    public $tries = 5;
    public $backoff = [3, 10, 60, 600];

    public function __construct(private string $event, private string $invoice) {}

    public function handle()
    {
        // A job can run twice, so the mail service gets a key.
        Http::withHeaders(['Idempotency-Key' => $this->event])->timeout(30)
            ->post(config('services.mail.url').'/receipts', ['invoice' => $this->invoice])->throw();
    }
}

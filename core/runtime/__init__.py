"""What a trial runs in: its context, the recorder, worker pools and retries."""

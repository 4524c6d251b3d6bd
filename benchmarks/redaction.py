"""What redaction costs: python -m benchmarks.redaction"""

import random
import time
import uuid

from flipwatch.core.secrets import Secrets


def milliseconds(work, repeats=5):
    started = time.process_time()
    for _ in range(repeats):
        work()
    return 1000 * (time.process_time() - started) / repeats


def main():
    words = [
        "the",
        "task",
        "asks",
        "for",
        "a",
        "refund",
        "of",
        "order-1182",
        "x=3",
        "https://example.com/a?b=c",
    ]
    large = " ".join(random.Random(0).choices(words, k=100_000))[:500_000]
    for calls in (5, 500, 5_000, 50_000):
        secrets = Secrets()

        def call(secrets=secrets):
            secrets.add_named({"authorization": f"Bearer {uuid.uuid4()}", "accept": "application/json"})
            secrets.clean([large[:2000]], list[str])

        each = milliseconds(call, calls)
        whole = milliseconds(lambda secrets=secrets: secrets.clean_text(large))
        print(f"{calls:,} calls, each with a new token: {each:.3f} ms a call; then 500 KB in {whole:.1f} ms")


if __name__ == "__main__":
    main()

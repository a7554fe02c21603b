"""Deposits 12.50 under the idempotency key given as the argument, and prints the result."""

import json
import os
import sys
import time
import uuid

from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition

brokers = os.environ.get("ONCEWARD_BROKERS", "localhost:9092")
name = os.environ.get("ONCEWARD_NAME", "onceward")
reply_id = uuid.uuid4().hex.encode()
command = {
    "account_id": "acme",
    "stream": "wallet/alice",
    "idempotency_key": sys.argv[1],
    "type": "wallet.deposit",
    "payload": {"amount": "12.50"},  # a string, since a float would round
}

# Find the end of the results before sending, so that the answer cannot be missed.
consumer = Consumer({
    "bootstrap.servers": brokers,
    "group.id": "unused",  # the library wants one, though no group is joined
    "enable.auto.commit": False,
    "isolation.level": "read_committed",
})
results = f"{name}.results"
partitions = consumer.list_topics(results, timeout=10).topics[results].partitions
ends = {p: consumer.get_watermark_offsets(TopicPartition(results, p), timeout=10)[1] for p in partitions}
consumer.assign([TopicPartition(results, p, end) for p, end in ends.items()])


def check_delivery(error, _record):
    if error:
        raise KafkaException(error)


producer = Producer({"bootstrap.servers": brokers, "enable.idempotence": True, "partitioner": "murmur2_random"})
producer.produce(f"{name}.commands", key="acme/wallet/alice", value=json.dumps(command),
                 headers={"onceward-reply-id": reply_id}, on_delivery=check_delivery)
producer.flush(30)

deadline = time.monotonic() + 30
while time.monotonic() < deadline:
    record = consumer.poll(1)
    if record and not record.error() and ("onceward-reply-id", reply_id) in (record.headers() or []):
        print(record.value().decode())
        consumer.close()
        sys.exit(0)
sys.exit("no result yet; sending the same key again is safe")

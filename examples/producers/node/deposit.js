// Deposits 12.50 under the idempotency key given as the argument, and prints the result.
import { randomUUID } from "node:crypto";
import { Consumer, FetchIsolationLevels, Producer, stringDeserializers, stringSerializers } from "@platformatic/kafka";

const bootstrapBrokers = (process.env.ONCEWARD_BROKERS ?? "localhost:9092").split(",");
const name = process.env.ONCEWARD_NAME ?? "onceward";
const replyId = randomUUID();
const command = {
  account_id: "acme",
  stream: "wallet/alice",
  idempotency_key: process.argv[2],
  type: "wallet.deposit",
  payload: { amount: "12.50" }, // a string, since a number would round
};
setTimeout(() => { throw new Error("no result yet; sending the same key again is safe"); }, 30_000).unref();

// Find the end of the results before sending, so that the answer cannot be missed.
const topic = `${name}.results`, isolationLevel = FetchIsolationLevels.READ_COMMITTED;
const consumer = new Consumer({ clientId: "deposit", groupId: `deposit-${replyId}`, bootstrapBrokers, deserializers: stringDeserializers });
const ends = (await consumer.listOffsets({ topics: [topic], isolationLevel })).get(topic);
const results = await consumer.consume({
  topics: [topic], isolationLevel, autocommit: false, maxWaitTime: 250,
  mode: "manual", offsets: ends.map((offset, partition) => ({ topic, partition, offset })),
});

const producer = new Producer({ clientId: "deposit", bootstrapBrokers, idempotent: true, serializers: stringSerializers });
await producer.send({
  messages: [{ topic: `${name}.commands`, key: "acme/wallet/alice", value: JSON.stringify(command), headers: { "onceward-reply-id": replyId } }],
});

for await (const result of results) {
  if (result.headers.get("onceward-reply-id") === replyId) {
    console.log(result.value);
    break;
  }
}
await Promise.all([producer.close(), consumer.close(true)]);

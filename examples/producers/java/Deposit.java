import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.ObjectMapper;
import java.time.Duration;
import java.time.Instant;
import java.util.Arrays;
import java.util.Map;
import java.util.UUID;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Deposits 12.50 under the idempotency key given as the argument, and prints the result. */
public class Deposit {
  public static void main(String[] args) throws Exception {
    var brokers = System.getenv().getOrDefault("ONCEWARD_BROKERS", "localhost:9092");
    var name = System.getenv().getOrDefault("ONCEWARD_NAME", "onceward");
    var replyId = UUID.randomUUID().toString().getBytes(UTF_8);
    var command = new ObjectMapper().writeValueAsString(Map.of(
        "account_id", "acme",
        "stream", "wallet/alice",
        "idempotency_key", args[0],
        "type", "wallet.deposit",
        "payload", Map.of("amount", "12.50")));

    // Java's default would also show results of transactions that were aborted.
    Map<String, Object> reading = Map.of("bootstrap.servers", brokers, "isolation.level", "read_committed");
    try (var consumer = new KafkaConsumer<>(reading, new StringDeserializer(), new StringDeserializer());
        var producer = new KafkaProducer<>(Map.of("bootstrap.servers", brokers), new StringSerializer(), new StringSerializer())) {
      // Find the end of the results before sending, so that the answer cannot be missed.
      var partitions = consumer.partitionsFor(name + ".results").stream().map(p -> new TopicPartition(p.topic(), p.partition())).toList();
      consumer.assign(partitions);
      consumer.endOffsets(partitions).forEach(consumer::seek);

      var record = new ProducerRecord<>(name + ".commands", "acme/wallet/alice", command);
      record.headers().add("onceward-reply-id", replyId);
      producer.send(record).get();

      for (var deadline = Instant.now().plusSeconds(30); Instant.now().isBefore(deadline); ) {
        for (var result : consumer.poll(Duration.ofSeconds(1))) {
          var header = result.headers().lastHeader("onceward-reply-id");
          if (header != null && Arrays.equals(header.value(), replyId)) {
            System.out.println(result.value());
            return;
          }
        }
      }
      throw new IllegalStateException("no result yet; sending the same key again is safe");
    }
  }
}

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.HashMap;
import java.util.Map;
import java.util.Properties;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsConfig;

/**
 * The wallet service on Kafka Streams. Each line of standard input holds the flags of an application,
 * which runs until the next line. Each line is answered with one, once it has been carried out.
 */
public final class Main {
  public static void main(String[] args) throws Exception {
    Thread.setDefaultUncaughtExceptionHandler((thread, error) -> fail(error));
    var orders = new BufferedReader(new InputStreamReader(System.in));
    for (String line; (line = orders.readLine()) != null; ) {
      var flags = new HashMap<String, String>();
      for (String word : line.split(" ")) {
        String[] parts = word.substring("--".length()).split("=", 2);
        flags.put(parts[0], parts[1]);
      }
      run(flags, orders);
      System.out.println("stopped");
    }
  }

  private static void run(Map<String, String> flags, BufferedReader orders) throws Exception {
    String name = flags.get("name");
    var streams = new KafkaStreams(Ledger.topology(name), config(flags));
    streams.setUncaughtExceptionHandler(error -> {
      fail(error);
      return null;
    });
    try (var sink = Boolean.parseBoolean(flags.get("sink")) ? new Sink(flags.get("brokers"), flags.get("database-url"), name) : null) {
      streams.start();
      System.out.println("started");
      orders.readLine();
      streams.close();
    }
    streams.cleanUp();
    System.gc(); // now, not during another subject's run
  }

  private static Properties config(Map<String, String> flags) {
    var config = new Properties();
    config.put(StreamsConfig.APPLICATION_ID_CONFIG, flags.get("name") + ".app");
    config.put(StreamsConfig.BOOTSTRAP_SERVERS_CONFIG, flags.get("brokers"));
    config.put(StreamsConfig.PROCESSING_GUARANTEE_CONFIG, StreamsConfig.EXACTLY_ONCE_V2);
    config.put(StreamsConfig.COMMIT_INTERVAL_MS_CONFIG, flags.get("commit-ms"));
    config.put(StreamsConfig.NUM_STREAM_THREADS_CONFIG, flags.get("threads"));
    // A poll that finds nothing must not hold up a commit that is due.
    config.put(StreamsConfig.POLL_MS_CONFIG, 10);
    // Commands and legs need no common order, so neither waits for the other.
    config.put(StreamsConfig.MAX_TASK_IDLE_MS_CONFIG, StreamsConfig.MAX_TASK_IDLE_MS_DISABLED);
    config.put(StreamsConfig.STATESTORE_CACHE_MAX_BYTES_CONFIG, 64 << 20);
    config.put(StreamsConfig.producerPrefix("batch.size"), 256 << 10);
    config.put(StreamsConfig.producerPrefix("buffer.memory"), 64 << 20);
    config.put(StreamsConfig.producerPrefix("compression.type"), "lz4");
    // The first write of a transaction is retried while the one before completes; the default waits 100 ms.
    config.put(StreamsConfig.producerPrefix("retry.backoff.ms"), 5);
    // A full buffer pauses its partition, and what was fetched for it waits.
    config.put(StreamsConfig.BUFFERED_RECORDS_PER_PARTITION_CONFIG, 10_000);
    // A fetch that is waiting at the broker hides partitions that have just been resumed.
    config.put(StreamsConfig.consumerPrefix("fetch.max.wait.ms"), 50);
    return config;
  }

  private static void fail(Throwable error) {
    error.printStackTrace();
    Runtime.getRuntime().halt(1);
  }
}
